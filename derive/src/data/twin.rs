//! A struct of plain numbers, and its twin made of arrays.

use super::model::{Field, Model, binding};
use super::parts;
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::parse_quote;
use syn::spanned::Spanned;

pub fn twin(model: &Model) -> TokenStream {
    let (name, twin_name) = (&model.name, format_ident!("{}Twin", model.name));
    // A bound on a concrete type would only repeat an error that its field gets.
    let mut generics = match model.generics.params.is_empty() {
        true => model.generics.clone(),
        false => model.bounded(quote!(Twin)),
    };
    // The standard derives ask this of each parameter.
    for parameter in model.generics.type_params().map(|own| &own.ident) {
        let standard = parse_quote!(#parameter: ::core::clone::Clone + ::core::fmt::Debug + ::core::cmp::PartialEq);
        generics.make_where_clause().predicates.push(standard);
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let (plain, twin) = (quote!(#name #arguments), quote!(#twin_name #arguments));

    let item =
        parts::item(model, &twin_name, &generics, &|field @ Field { ty, features, .. }| {
            let features = proc_macro2::Literal::usize_unsuffixed(*features);
            match field.is_moving() {
                true => (
                    quote!(#[hi(features = #features)]),
                    quote_spanned!(ty.span()=> <#ty as ::covector::Twin>::Twin),
                ),
                false => (quote!(#[hi(static)]), quote!(#ty)),
            }
        });
    let converted = |from: &syn::Ident, to: &syn::Ident, method: TokenStream| {
        let arms = model.variants.iter().map(|variant| {
            let value = variant.build(to, |i, field| match (binding("own", i), &field.ty) {
                (own, ty) if field.is_moving() => quote!(<#ty as ::covector::Twin>::#method(#own)),
                (own, _) => field.kept(&own),
            });
            let pattern = variant.pattern(from, "own");
            quote!(#pattern => #value)
        });
        quote!(match _value { #(#arms),* })
    };
    let (there, back) =
        (converted(name, &twin_name, quote!(twin)), converted(&twin_name, name, quote!(from_twin)));
    let conversions = [(&plain, &twin, quote!(twin)), (&twin, &plain, quote!(from_twin))].map(
        |(from, to, method)| {
            quote! {
                #[automatically_derived]
                impl #parameters ::core::convert::From<#from> for #to #bounds {
                    #[track_caller]
                    fn from(value: #from) -> Self {
                        <#plain as ::covector::Twin>::#method(&value)
                    }
                }

                #[automatically_derived]
                impl #parameters ::core::convert::From<&#from> for #to #bounds {
                    #[track_caller]
                    fn from(value: &#from) -> Self {
                        <#plain as ::covector::Twin>::#method(value)
                    }
                }
            }
        },
    );
    let (visibility, doc) = (&model.visibility, format!("The differentiable twin of [`{name}`]."));
    quote! {
        #[doc = #doc]
        #[derive(::core::clone::Clone, ::core::fmt::Debug, ::core::cmp::PartialEq, ::covector::HiType)]
        #[allow(missing_docs)]
        #visibility #item

        #[automatically_derived]
        impl #parameters ::covector::Twin for #plain #bounds {
            type Twin = #twin;
            type Lists = ::covector::__private::Separate;

            fn twin(&self) -> #twin {
                let _value = self;
                #there
            }

            fn from_twin(_value: &#twin) -> Self {
                #back
            }
        }

        #(#conversions)*

        #[automatically_derived]
        impl #parameters ::covector::__private::Lend for #twin #bounds {}

        #[automatically_derived]
        impl #parameters ::covector::HostArguments for #twin #bounds {
            type Views<'_views> = #plain;

            fn views(
                meta: &<Self as ::covector::Lower>::Meta,
                arrays: &mut ::covector::__private::Lent<'_>,
            ) -> #plain {
                ::covector::Twin::from_twin(&arrays.value::<Self>(meta))
            }
        }

        #[automatically_derived]
        impl #parameters ::covector::__private::Append<#twin> for #plain #bounds {
            fn append(self, arrays: &mut ::covector::__private::Returned) -> ::core::result::Result<(), ::std::string::String> {
                arrays.value(&::covector::Twin::twin(&self))
            }
        }
    }
}
