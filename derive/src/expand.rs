//! The code that the derive emits: the parts struct, and the traits for it and for the original.

use crate::model::{Field, Struct};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Fields, Generics, Ident, Member, Type, parse_quote, parse_quote_spanned};

pub fn expand(model: &Struct) -> TokenStream {
    let name = &model.input.ident;
    let moving: Vec<_> = model.fields.iter().filter(|field| !field.is_static).collect();
    let parameters: Vec<_> = (0..moving.len()).map(|i| format_ident!("F{i}")).collect();
    let types: Vec<Type> = parameters.iter().map(|parameter| parse_quote!(#parameter)).collect();
    // A tuple struct's parts close the gaps that its static fields leave.
    let fields = moving.iter().zip(&types).enumerate().map(|(position, (field, ty))| Field {
        member: if let Member::Named(_) = field.member {
            field.member.clone()
        } else {
            position.into()
        },
        visibility: field.visibility,
        ty,
        is_static: false,
    });
    let parts = Parts { name: format_ident!("{name}Parts"), fields: fields.collect(), parameters };
    let (parts_name, parameters) = (&parts.name, &parts.parameters);

    let definition = parts.definition(model);
    let for_original = hi_type(name, &model.input.generics, &model.fields, &parts);
    let for_parts = hi_type(parts_name, &parse_quote!(<#(#parameters),*>), &parts.fields, &parts);
    let (linear, conversions) = (parts.linear(), parts.conversions(model, &moving));
    quote! {
        #definition
        #for_original
        #for_parts
        #linear
        #conversions
        ::covector::__linear_operators!(#parts_name [#(#parameters)*]);
    }
}

/// The struct that holds something for each field that is differentiated.
struct Parts<'a> {
    name: Ident,
    parameters: Vec<Ident>,
    fields: Vec<Field<'a>>,
}

impl Parts<'_> {
    fn members(&self) -> Vec<&Member> {
        self.fields.iter().map(|field| &field.member).collect()
    }

    fn definition(&self, model: &Struct) -> TokenStream {
        let (name, parameters, visibility) = (&self.name, &self.parameters, &model.input.vis);
        let fields = self.fields.iter().map(|Field { member, visibility, ty, .. }| match member {
            Member::Named(name) => quote!(#visibility #name: #ty),
            Member::Unnamed(_) => quote!(#visibility #ty),
        });
        let body = match model.style {
            Fields::Named(_) => quote!({ #(#fields),* }),
            Fields::Unnamed(_) => quote!((#(#fields),*);),
            Fields::Unit => quote!(;),
        };
        let doc = format!(
            "A tangent, a cotangent or a level of a Jacobian of [`{}`].",
            model.input.ident
        );
        quote! {
            #[doc = #doc]
            #[derive(::core::clone::Clone, ::core::fmt::Debug)]
            #[allow(missing_docs, dead_code)]
            #visibility struct #name<#(#parameters),*> #body
        }
    }

    fn linear(&self) -> TokenStream {
        let (name, parameters, members) = (&self.name, &self.parameters, self.members());
        quote! {
            #[automatically_derived]
            impl<#(#parameters: ::covector::Linear),*> ::covector::Linear for #name<#(#parameters),*> {
                type Dual<Y: ::covector::Scalar> = #name<#(#parameters::Dual<Y>),*>;
                type Blocks<X: ::covector::Linear> = #name<#(#parameters::Blocks<X>),*>;

                fn dual<Y: ::covector::Scalar>(&self, _output: &Y) -> Self::Dual<Y> {
                    #name { #(#members: self.#members.dual(_output)),* }
                }

                fn blocks<X: ::covector::Linear>(
                    &self,
                    _rows: &mut impl ::core::iter::Iterator<Item = X>,
                ) -> Self::Blocks<X> {
                    #name { #(#members: self.#members.blocks(_rows)),* }
                }
            }

            #[automatically_derived]
            impl<U, #(#parameters: ::covector::OneUnit<U>),*> ::covector::OneUnit<U>
                for #name<#(#parameters),*> {}
        }
    }

    fn conversions(&self, model: &Struct, moving: &[&Field]) -> TokenStream {
        let (name, members, original) = (&self.name, self.members(), &model.input.ident);
        let (generics, arguments, bounds) = model.input.generics.split_for_impl();
        let types = moving.iter().map(|field| field.ty);
        let (parts, original) = (quote!(#name<#(#types),*>), quote!(#original #arguments));
        let own: Vec<_> = moving.iter().map(|field| &field.member).collect();
        let convert = |from, to, into: &[&Member], out_of: &[&Member]| {
            quote! {
                #[automatically_derived]
                impl #generics ::core::convert::From<#from> for #to #bounds {
                    fn from(_value: #from) -> Self {
                        Self { #(#into: _value.#out_of),* }
                    }
                }
            }
        };
        let back = (moving.len() == model.fields.len())
            .then(|| convert(&parts, &original, &own, &members));
        let there = convert(&original, &parts, &members, &own);
        quote!(#there #back)
    }
}

/// `Lower` and `HiType` for a struct with these fields, whose tangent is `parts`.
fn hi_type(name: &Ident, generics: &Generics, fields: &[Field], parts: &Parts) -> TokenStream {
    let lower = lower(name, generics, fields);
    let generics = bounded(generics, fields, &quote!(HiType));
    let (generics, arguments, bounds) = generics.split_for_impl();
    let (fixed, moving): (Vec<_>, Vec<_>) = fields.iter().partition(|field| field.is_static);
    let (parts_name, part) = (&parts.name, parts.members());
    let (member, ty): (Vec<_>, Vec<_>) =
        moving.iter().map(|field| (&field.member, field.ty)).unzip();
    let fixed: Vec<_> = fixed.iter().map(|field| &field.member).collect();
    let aspect = fixed.iter().map(|member| format!("the static field `{}` =", quote!(#member)));
    quote! {
        #lower

        #[automatically_derived]
        impl #generics ::covector::HiType for #name #arguments #bounds {
            type Tangent = #parts_name<#(<#ty as ::covector::HiType>::Tangent),*>;

            fn retract(&self, _step: &Self::Tangent) -> Self {
                Self {
                    #(#member: ::covector::HiType::retract(&self.#member, &_step.#part),)*
                    #(#fixed: ::core::clone::Clone::clone(&self.#fixed),)*
                }
            }

            fn local(&self, _other: &Self) -> Self::Tangent {
                #(::covector::__private::same_structure(
                    "local",
                    #aspect,
                    &::covector::__private::Static(&self.#fixed),
                    &::covector::__private::Static(&_other.#fixed),
                );)*
                #parts_name { #(#part: ::covector::HiType::local(&self.#member, &_other.#member)),* }
            }
        }
    }
}

/// The metadata is nested pairs, since the standard traits stop at tuples of twelve.
fn lower(name: &Ident, generics: &Generics, fields: &[Field]) -> TokenStream {
    let generics = bounded(generics, fields, &quote!(Lower));
    let (generics, arguments, bounds) = generics.split_for_impl();
    let nested = |item: &dyn Fn(usize, &Field) -> TokenStream| {
        fields.iter().enumerate().rfold(quote!(()), |rest, (position, field)| {
            let first = item(position, field);
            quote!((#first, #rest))
        })
    };
    let meta = |position: usize| format_ident!("meta{position}");
    let meta_type = nested(&|_, &Field { ty, is_static, .. }| match is_static {
        true => quote_spanned!(ty.span()=> ::covector::__private::Static<#ty>),
        false => quote!(<#ty as ::covector::Lower>::Meta),
    });
    let lowered = nested(&|_, Field { member, is_static, .. }| match is_static {
        true => quote!(::covector::__private::Static(::core::clone::Clone::clone(&self.#member))),
        false => quote!(::covector::Lower::lower(&self.#member, _leaves)),
    });
    let pattern = nested(&|position, _| meta(position).into_token_stream());
    let raised = fields.iter().enumerate().map(|(position, Field { member, is_static, .. })| {
        let meta = meta(position);
        match is_static {
            true => quote!(#member: ::core::clone::Clone::clone(&#meta.0)),
            false => quote!(#member: ::covector::Lower::raise(#meta, _leaves)),
        }
    });
    quote! {
        #[automatically_derived]
        #[allow(clippy::unused_unit)]
        impl #generics ::covector::Lower for #name #arguments #bounds {
            type Meta = #meta_type;

            fn lower(&self, _leaves: &mut ::std::vec::Vec<::covector::Leaf>) -> Self::Meta {
                #lowered
            }

            fn raise(
                #pattern: &Self::Meta,
                _leaves: &mut impl ::core::iter::Iterator<Item = ::covector::Leaf>,
            ) -> Self {
                Self { #(#raised),* }
            }
        }
    }
}

/// Bounds each field's type, at that type's span, so that an error points to the field.
fn bounded(generics: &Generics, fields: &[Field], bound: &TokenStream) -> Generics {
    let mut generics = generics.clone();
    for &Field { ty, is_static, .. } in fields {
        let bound = if is_static { quote!(__private::StaticField) } else { bound.clone() };
        let bound = bound.into_iter().map(|mut token| {
            token.set_span(ty.span());
            token
        });
        generics
            .make_where_clause()
            .predicates
            .push(parse_quote_spanned!(ty.span()=> #ty: ::covector::#(#bound)*));
    }
    generics
}
