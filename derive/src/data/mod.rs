//! The derives. `HiType` is `Lower`, a new parts type, and `Linear` for that.

mod chart;
mod linear;
mod lower;
mod model;
mod parts;
mod record;
mod twin;

use model::{Derive, Model};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, GenericParam, Generics, Result};

pub fn lower(input: &DeriveInput) -> Result<TokenStream> {
    Ok(lower::lower(&Model::parse(input, Derive::Lower)?))
}

pub fn linear(input: &DeriveInput) -> Result<TokenStream> {
    let model = Model::parse(input, Derive::Linear)?;
    let (space, scalar) = (linear::vector_space(&model), linear::scalar(&model));
    Ok(quote!(#space #scalar))
}

pub fn record(input: &DeriveInput) -> Result<TokenStream> {
    record::record(input, Model::parse(input, Derive::Lower)?)
}

pub fn twin(input: &DeriveInput) -> Result<TokenStream> {
    Ok(twin::twin(&Model::parse(input, Derive::Twin)?))
}

pub fn hi_type(input: &DeriveInput) -> Result<TokenStream> {
    let model = Model::parse(input, Derive::HiType)?;
    let parts = parts::of(&model);
    let (name, types) = (&parts.name, model.moving().map(|field| &field.ty));
    let tangent = quote!(#name<#(<#types as ::covector::HiType>::Tangent),*>);
    let items = [
        parts::definition(&parts, &model),
        lower::lower(&model),
        chart::hi_type(&model, &parts, &tangent),
        linear::vector_space(&parts),
        lower::overload(&parts),
        parts::conversions(&parts, &model),
    ];
    Ok(quote!(#(#items)*))
}

/// `[[parameters,] [bounds,]]`, as the operator macros take generics.
fn for_macro(generics: &Generics) -> TokenStream {
    let mut parameters = generics.params.clone();
    for parameter in &mut parameters {
        match parameter {
            GenericParam::Type(own) => own.default = None,
            GenericParam::Const(own) => own.default = None,
            GenericParam::Lifetime(_) => {}
        }
    }
    let (parameters, bounds) =
        (parameters.iter(), generics.where_clause.iter().flat_map(|own| &own.predicates));
    quote!([[#(#parameters,)*] [#(#bounds,)*]])
}
