//! Taking a value apart and putting it together: `Lower`, and `Overload`, which has the same shape.
//!
//! Metadata is nested pairs, since the standard traits stop at tuples of twelve. An enum's is the
//! name of the variant, then an option for each variant.

use super::model::{Field, Model, Role, Style, Variant, binding};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse_quote;
use syn::spanned::Spanned;

pub fn lower(model: &Model) -> TokenStream {
    let (name, generics) = (&model.name, model.bounded(quote!(Lower)));
    let (generics, arguments, bounds) = generics.split_for_impl();
    let of_field = |Field { ty, role, .. }: &Field| match role {
        Role::Moving => quote!(<#ty as ::covector::Lower>::Meta),
        Role::Static(_) => quote_spanned!(ty.span()=> ::covector::__private::Static<#ty>),
        Role::Marker => quote!(()),
    };
    let variants = model.variants.iter().map(|own| nested(own.fields.iter().map(of_field)));
    let meta = match model.variants[0].name {
        Some(_) => nested(
            [quote!(&'static str)]
                .into_iter()
                .chain(variants.map(|meta| quote!(::core::option::Option<#meta>))),
        ),
        None => quote!(#(#variants)*),
    };
    let lowered = apart(model, quote!(Lower::lower));
    let raised = model.validated(together(model, quote!(Lower::raise)));
    let (labelled, moving) = (labelled(model), model.moving().map(|field| &field.ty));
    // `Batched` has methods of the same names.
    let arrange = (!model.is_batched_record).then(|| arrange(model));
    quote! {
        #arrange

        #[automatically_derived]
        #[allow(clippy::unused_unit)]
        impl #generics ::covector::Lower for #name #arguments #bounds {
            type Meta = #meta;
            const CHECK_UNITS: () = { #(let () = <#moving as ::covector::Lower>::CHECK_UNITS;)* };

            fn lower(&self, _pieces: &mut ::std::vec::Vec<::covector::Leaf>) -> <Self as ::covector::Lower>::Meta {
                #lowered
            }

            fn raise(
                _meta: &<Self as ::covector::Lower>::Meta,
                _pieces: &mut impl ::core::iter::Iterator<Item = ::covector::Leaf>,
            ) -> Self {
                #raised
            }

            fn label_leaves(&self, _labels: &mut ::covector::__private::Labels) {
                #labelled
            }
        }
    }
}

/// The binder defers the bound, so that a field that is not `Lower` is reported only once.
fn arrange(model: &Model) -> TokenStream {
    let (name, mut generics) = (&model.name, model.generics.clone());
    generics
        .make_where_clause()
        .predicates
        .push(parse_quote!(for<'_deferred> Self: ::covector::Lower));
    let (generics, arguments, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #generics ::covector::Arrange for #name #arguments #bounds {}
    }
}

/// For a parts type, each of whose fields is a parameter.
pub fn overload(model: &Model) -> TokenStream {
    let (name, generics) = (&model.name, model.bounded(quote!(Overload)));
    let (generics, arguments, bounds) = generics.split_for_impl();
    let plain = model.with(name, |own| quote!(#own::Plain));
    let (split, joined) =
        (apart(model, quote!(Overload::to_items)), together(model, quote!(Overload::from_items)));
    quote! {
        #[automatically_derived]
        #[allow(clippy::unused_unit)]
        impl #generics ::covector::Overload for #name #arguments #bounds {
            type Plain = #plain;

            fn to_items(
                &self,
                _pieces: &mut ::std::vec::Vec<::covector::__private::Item>,
            ) -> <<Self as ::covector::Overload>::Plain as ::covector::Lower>::Meta {
                #split
            }

            fn from_items(
                _meta: &<<Self as ::covector::Overload>::Plain as ::covector::Lower>::Meta,
                _pieces: &mut impl ::core::iter::Iterator<Item = ::covector::__private::Item>,
            ) -> Self {
                #joined
            }
        }
    }
}

/// Names each field. The one field of a wrapper goes by the wrapper's name.
fn labelled(model: &Model) -> TokenStream {
    let arms = model.variants.iter().map(|variant| {
        let fields = variant.fields.iter().enumerate().map(|(i, field)| {
            let (own, key) = (binding("own", i), field.key());
            let label = match field.role {
                Role::Moving if field.features == 0 => quote!(::covector::Lower::label_leaves(#own, _labels)),
                Role::Moving => {
                    let count = field.features;
                    quote!(_labels.with_features(#count, &|_labels| ::covector::Lower::label_leaves(#own, _labels)))
                }
                Role::Static(_) => quote!(_labels.fixed(#own)),
                Role::Marker => return quote!(),
            };
            match (variant.style, variant.fields.len()) {
                (Style::Tuple, 1) => quote!(#label;),
                _ => quote!(_labels.field(#key, &|_labels| #label);),
            }
        });
        let name = variant.name.iter().map(ToString::to_string);
        let pattern = variant.pattern(&quote!(Self), "own");
        quote!(#pattern => { #(_labels.variant(#name);)* #(#fields)* })
    });
    quote!(match self { #(#arms)* })
}

/// The metadata of `self`, where `method` gives that of a moving field.
fn apart(model: &Model, method: TokenStream) -> TokenStream {
    let arms = model.variants.iter().map(|variant| {
        let fields = variant.fields.iter().enumerate().map(|(i, field)| {
            let own = binding("own", i);
            match field.role {
                Role::Moving => quote!(::covector::#method(#own, _pieces)),
                Role::Static(_) => {
                    quote!(::covector::__private::Static(::core::clone::Clone::clone(#own)))
                }
                Role::Marker => quote!(()),
            }
        });
        let label = variant.name.as_ref().map(ToString::to_string).to_token_stream();
        let meta =
            among(model, variant, label, nested(fields), quote!(::core::option::Option::None));
        let pattern = variant.pattern(&quote!(Self), "own");
        quote!(#pattern => #meta)
    });
    quote!(match self { #(#arms),* })
}

/// The value with `_meta`, where `method` gives a moving field.
fn together(model: &Model, method: TokenStream) -> TokenStream {
    let arms = model.variants.iter().map(|variant| {
        let metas = (0..variant.fields.len()).map(|i| binding("meta", i).into_token_stream());
        let pattern = among(model, variant, quote!(_), nested(metas), quote!(_));
        let value = variant.build(&quote!(Self), |i, field| {
            let meta = binding("meta", i);
            match field.role {
                Role::Moving => quote!(::covector::#method(#meta, _pieces)),
                Role::Static(_) => quote!(::core::clone::Clone::clone(&#meta.0)),
                Role::Marker => field.kept(&meta),
            }
        });
        quote!(#pattern => #value,)
    });
    let none = model.variants[0]
        .name
        .as_ref()
        .map(|_| quote!(_ => ::core::unreachable!("it has a variant")));
    quote!(match _meta { #(#arms)* #none })
}

/// The whole of the metadata, from the `own` of one variant and what stands for the `others`.
fn among(
    model: &Model,
    variant: &Variant,
    label: TokenStream,
    own: TokenStream,
    others: TokenStream,
) -> TokenStream {
    if variant.name.is_none() {
        return own;
    }
    let options = model.variants.iter().map(|each| match each.name == variant.name {
        true => quote!(::core::option::Option::Some(#own)),
        false => others.clone(),
    });
    nested([label].into_iter().chain(options))
}

fn nested(items: impl DoubleEndedIterator<Item = TokenStream>) -> TokenStream {
    items.rfold(quote!(()), |rest, first| quote!((#first, #rest)))
}
