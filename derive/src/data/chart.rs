//! `HiType`, field by field.

use super::model::{Field, Model, Role, Style, Variant, binding};
use proc_macro2::TokenStream;
use quote::quote;

/// For `model`, whose `tangent` is an instance of `steps`. That has the same moving fields, and
/// either all the others too or none of them.
pub fn hi_type(model: &Model, steps: &Model, tangent: &TokenStream) -> TokenStream {
    let (name, generics) = (&model.name, model.bounded(quote!(HiType)));
    let (generics, arguments, bounds) = generics.split_for_impl();
    let (own_type, step_type) = (quote!(Self), &steps.name);
    let (mut retracts, mut locals) = (Vec::new(), Vec::new());
    for (variant, step) in model.variants.iter().zip(&steps.variants) {
        // The position in `variant` of each field of `step`.
        let has_all = step.fields.len() == variant.fields.len();
        let fields = variant.fields.iter().enumerate();
        let sources: Vec<_> =
            fields.filter(|(_, f)| has_all || f.is_moving()).map(|(i, _)| i).collect();
        let combined = |method: TokenStream, i: usize, field: &Field| {
            let (own, other) = (binding("own", i), binding("other", i));
            if field.is_moving() {
                // The one field of a wrapper has no name of its own.
                let key = field.key();
                let is_wrapped = matches!((variant.style, variant.fields.len()), (Style::Tuple, 1));
                let entered = (!is_wrapped)
                    .then(|| quote!(let _field = ::covector::__private::InField::new(#key);));
                quote!({ #entered ::covector::HiType::#method(#own, #other) })
            } else {
                field.kept(&own)
            }
        };
        let own = variant.pattern(&own_type, "own");

        let other = step.build(step_type, |i, _| {
            let other = binding("other", sources[i]);
            quote!(#other)
        });
        let checks = has_all.then(|| same_statics("retract", variant));
        let moved = variant.build(&own_type, |i, field| combined(quote!(retract), i, field));
        retracts.push(quote!((#own, #other) => { #checks #moved }));

        let (other, checks) = (variant.pattern(&own_type, "other"), same_statics("local", variant));
        let between = step.build(step_type, |i, field| combined(quote!(local), sources[i], field));
        locals.push(quote!((#own, #other) => { #checks #between }));
    }
    let (unlike_step, unlike_value) =
        (differ("retract", model, steps), differ("local", model, model));
    quote! {
        #[automatically_derived]
        impl #generics ::covector::HiType for #name #arguments #bounds {
            type Tangent = #tangent;

            fn retract(&self, _other: &<Self as ::covector::HiType>::Tangent) -> Self {
                match (self, _other) { #(#retracts)* #unlike_step }
            }

            fn local(&self, _other: &Self) -> <Self as ::covector::HiType>::Tangent {
                match (self, _other) { #(#locals)* #unlike_value }
            }
        }
    }
}

fn same_statics(operation: &str, variant: &Variant) -> TokenStream {
    let statics =
        variant.fields.iter().enumerate().filter(|(_, f)| matches!(f.role, Role::Static(_)));
    let checks = statics.map(|(i, Field { member, .. })| {
        let (own, other) = (binding("own", i), binding("other", i));
        let aspect = format!("the static field `{}` =", quote!(#member));
        quote!(::covector::__private::same_structure(
            #operation,
            #aspect,
            &::covector::__private::Static(#own),
            &::covector::__private::Static(#other),
        );)
    });
    checks.collect()
}

/// The arm for two values of different variants, if there can be such.
fn differ(operation: &str, left: &Model, right: &Model) -> Option<TokenStream> {
    let label = |model: &Model, value: TokenStream| {
        let (name, variants) = (&model.name, model.variants.iter().flat_map(|own| &own.name));
        let labels = variants.clone().map(ToString::to_string);
        quote!(match #value { #(#name::#variants { .. } => #labels),* })
    };
    let (a, b) = (label(left, quote!(self)), label(right, quote!(_other)));
    (left.variants.len() > 1)
        .then(|| quote!(_ => ::covector::__private::other_variant(#operation, #a, #b)))
}
