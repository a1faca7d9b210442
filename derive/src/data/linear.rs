//! The traits of a vector space, for a type whose moving fields are its type parameters.

use super::model::{Field, Model, Role, binding};
use super::{chart, lower};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse_quote;
use syn::spanned::Spanned;

pub fn vector_space(model: &Model) -> TokenStream {
    let name = &model.name;
    let tangent = model.with(name, |own| quote!(<#own as ::covector::HiType>::Tangent));
    let items = [
        lower::lower(model),
        chart::hi_type(model, model, &tangent),
        linear(model),
        one_unit(model),
    ];

    let own = model.with(name, ToTokens::to_token_stream);
    let generics = super::for_macro(&model.bounded(quote!(Linear)));
    quote! {
        #(#items)*
        ::covector::__linear_operators!(#own, #generics);
    }
}

fn linear(model: &Model) -> TokenStream {
    let (name, generics) = (&model.name, model.bounded(quote!(Linear)));
    let (generics, arguments, bounds) = generics.split_for_impl();
    let dual_name = model.dual.as_ref().map_or(name.to_token_stream(), ToTokens::to_token_stream);
    let dual_type = model.with(&dual_name, |own| quote!(<#own as ::covector::Linear>::Dual<__Y>));
    let blocks_type = model.with(name, |own| quote!(<#own as ::covector::Linear>::Blocks<__X>));
    let dual = mapped(model, &dual_name, |own, field| match &field.role {
        Role::Moving => Some(quote!(::covector::Linear::dual(#own, _output))),
        Role::Static(Some(dual)) => {
            let ty = &field.ty;
            Some(quote!(::core::convert::identity::<fn(&#ty) -> #ty>(#dual)(#own)))
        }
        Role::Static(None) | Role::Marker => None,
    });
    let blocks = mapped(model, name, |own, field| {
        field.is_moving().then(|| quote!(::covector::Linear::blocks(#own, _rows)))
    });
    let twice = model.with(name, |own| quote!(::covector::Scaled<#own, ::covector::units::One>));
    let returns = model.dual.as_ref().map(|dual| {
        quote_spanned! {dual.span()=>
            const _: () = {
                fn _the_dual_of_the_dual_is_the_type_itself #generics (x: &#name #arguments) -> #twice #bounds {
                    ::covector::Linear::times(x, 1.0)
                }
            };
        }
    });
    quote! {
        #[automatically_derived]
        impl #generics ::covector::Linear for #name #arguments #bounds {
            type Dual<__Y: ::covector::Scalar> = #dual_type;
            type Blocks<__X: ::covector::Linear> = #blocks_type;

            fn dual<__Y: ::covector::Scalar>(&self, _output: &__Y) -> <Self as ::covector::Linear>::Dual<__Y> {
                #dual
            }

            fn blocks<__X: ::covector::Linear>(
                &self,
                _rows: &mut impl ::core::iter::Iterator<Item = __X>,
            ) -> <Self as ::covector::Linear>::Blocks<__X> {
                #blocks
            }
        }

        #returns
    }
}

fn one_unit(model: &Model) -> TokenStream {
    let (name, mut generics) = (&model.name, model.bounded(quote!(OneUnit<__U>)));
    generics.params.push(parse_quote!(__U));
    let ((generics, _, bounds), (_, arguments, _)) =
        (generics.split_for_impl(), model.generics.split_for_impl());
    quote! {
        #[automatically_derived]
        impl #generics ::covector::OneUnit<__U> for #name #arguments #bounds {}
    }
}

/// A struct of one array is a scalar if that is.
pub fn scalar(model: &Model) -> Option<TokenStream> {
    let [Field { member, .. }] = model.moving().collect::<Vec<_>>()[..] else { return None };
    let (name, generics) = (&model.name, model.bounded(quote!(Scalar)));
    let (generics, arguments, bounds) = generics.split_for_impl();
    let per_type = model.with(name, |own| quote!(<#own as ::covector::Scalar>::Per<__E, __U>));
    let per = mapped(model, name, |own, field| {
        field.is_moving().then(|| quote!(::covector::Scalar::per(#own, _slope)))
    });
    Some(quote! {
        #[automatically_derived]
        impl #generics ::covector::Scalar for #name #arguments #bounds {
            type Per<__E: ::covector::Float, __U: ::covector::units::Unit> = #per_type;

            fn per<__E: ::covector::Float, __U: ::covector::units::Unit>(
                &self,
                _slope: &::covector::Array<__E, __U>,
            ) -> Self::Per<__E, __U> {
                #per
            }

            fn unit(&self) -> ::covector::units::RuntimeUnit {
                ::covector::Scalar::unit(&self.#member)
            }
        }
    })
}

/// `self` as a `target`, with each field that `change` gives a new value for.
fn mapped(
    model: &Model,
    target: &impl ToTokens,
    change: impl Fn(&syn::Ident, &Field) -> Option<TokenStream>,
) -> TokenStream {
    let arms = model.variants.iter().map(|variant| {
        let value = variant.build(target, |i, field| {
            let own = binding("own", i);
            change(&own, field).unwrap_or_else(|| field.kept(&own))
        });
        let pattern = variant.pattern(&quote!(Self), "own");
        quote!(#pattern => #value)
    });
    quote!(match self { #(#arms),* })
}
