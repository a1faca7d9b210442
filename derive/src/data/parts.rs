//! The type that holds something for each field that is differentiated.

use super::model::{Field, Model, Role, Style, Variant, binding};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Generics, Ident, Member, parse_quote};

pub fn of(model: &Model) -> Model {
    let parameters: Vec<_> = (0..model.moving().count()).map(|i| format_ident!("F{i}")).collect();
    let mut unused = parameters.iter();
    let variants = model.variants.iter().map(|variant| {
        let moving = variant.fields.iter().filter(|field| field.is_moving()).enumerate();
        let fields = moving.zip(&mut unused).map(|((position, field), parameter)| Field {
            // In a Jacobian, the last axes are those of its argument.
            features: 0,
            // A tuple closes the gaps that its static fields leave.
            member: match field.member {
                Member::Named(_) => field.member.clone(),
                Member::Unnamed(_) => position.into(),
            },
            visibility: field.visibility.clone(),
            ty: parse_quote!(#parameter),
            role: Role::Moving,
        });
        Variant { name: variant.name.clone(), style: variant.style, fields: fields.collect() }
    });
    Model {
        name: format_ident!("{}Parts", model.name),
        visibility: model.visibility.clone(),
        variants: variants.collect(),
        is_batched_record: false,
        generics: parse_quote!(<#(#parameters),*>),
        dual: None,
        validate: None,
    }
}

pub fn definition(parts: &Model, original: &Model) -> TokenStream {
    let item =
        item(parts, &parts.name, &parts.generics, &|field| (quote!(), field.ty.to_token_stream()));
    let doc = format!("A tangent, a cotangent or a level of a Jacobian of [`{}`].", original.name);
    let serde = cfg!(feature = "serde").then(|| {
        quote! {
            #[derive(::covector::__private::serde::Serialize, ::covector::__private::serde::Deserialize)]
            #[serde(crate = "::covector::__private::serde")]
        }
    });
    let visibility = &parts.visibility;
    quote! {
        #[doc = #doc]
        #[derive(::core::clone::Clone, ::core::fmt::Debug, ::core::cmp::PartialEq)]
        #serde
        #[allow(missing_docs, dead_code)]
        #visibility #item
    }
}

/// A struct or an enum with the fields of `model`. `declared` gives the attributes and the type of each.
pub fn item(
    model: &Model,
    name: &Ident,
    generics: &Generics,
    declared: &dyn Fn(&Field) -> (TokenStream, TokenStream),
) -> TokenStream {
    let bodies = model.variants.iter().map(|variant| {
        let fields = variant.fields.iter().map(|field| {
            let ((attributes, ty), visibility) = (declared(field), &field.visibility);
            match &field.member {
                Member::Named(name) => quote!(#attributes #visibility #name: #ty),
                Member::Unnamed(_) => quote!(#attributes #visibility #ty),
            }
        });
        match variant.style {
            Style::Named => quote!({ #(#fields),* }),
            Style::Tuple => quote!((#(#fields),*)),
            Style::Unit => quote!(),
        }
    });
    let (names, bounds) =
        (model.variants.iter().map(|variant| &variant.name), &generics.where_clause);
    match &model.variants[0] {
        Variant { name: Some(_), .. } => {
            quote!(enum #name #generics #bounds { #(#names #bodies),* })
        }
        Variant { style: Style::Named, .. } => quote!(struct #name #generics #bounds #(#bodies)*),
        _ => quote!(struct #name #generics #(#bodies)* #bounds;),
    }
}

/// From the original, and back to it if nothing is lost.
pub fn conversions(parts: &Model, original: &Model) -> TokenStream {
    let (generics, arguments, bounds) = original.generics.split_for_impl();
    let (parts_name, name) = (&parts.name, &original.name);
    let types = original.moving().map(|field| &field.ty);
    let (parts_type, own_type) = (quote!(#parts_name<#(#types),*>), quote!(#name #arguments));
    let (wholes, pieces): (Vec<_>, Vec<_>) = (original.variants.iter().zip(&parts.variants))
        .map(|(whole, part)| {
            let moving: Vec<_> =
                (0..whole.fields.len()).filter(|&i| whole.fields[i].is_moving()).collect();
            let part = part.build(parts_name, |i, _| binding("own", moving[i]).into_token_stream());
            (whole.pattern(name, "own"), part)
        })
        .unzip();
    let convert = |from, to, patterns: &[TokenStream], values: &[TokenStream]| {
        quote! {
            #[automatically_derived]
            impl #generics ::core::convert::From<#from> for #to #bounds {
                fn from(value: #from) -> Self {
                    match value { #(#patterns => #values),* }
                }
            }
        }
    };
    let there = convert(&own_type, &parts_type, &wholes, &pieces);
    let back = original
        .fields()
        .all(Field::is_moving)
        .then(|| convert(&parts_type, &own_type, &pieces, &wholes));
    quote!(#there #back)
}
