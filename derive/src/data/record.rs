//! Conversion to and from a tree, with a key for each field.

use super::model::{Field, Model, Role};
use crate::{bare, gather};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Data, DeriveInput, Error, LitInt, Result, Type};

pub fn record(input: &DeriveInput, mut model: Model) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "a `Record` must be a struct"));
    };
    let is_batched = is_batched(&input.attrs)?;
    let features = gather(data.fields.iter().map(|field| features(&field.attrs)))?;
    for field in model.variants[0].fields.iter_mut().filter(|field| is_inert(&field.ty)) {
        field.role = Role::Static(None);
    }
    let keys: Vec<_> = model.fields().map(Field::key).collect();
    let values = model.fields().map(|field| match (&field.member, field.is_moving()) {
        (member, true) => quote!(&self.#member),
        (member, false) => {
            quote!(&::covector::tree::Other::new(::core::clone::Clone::clone(&self.#member)))
        }
    });
    let loaded =
        model.variants[0].build(&quote!(Self), |i, field| match (&keys[i], field.is_moving()) {
            (key, true) => quote!(_fields.field(#key)?),
            (key, false) => quote!(_fields.other(#key)?),
        });
    let loaded = model.validated(loaded);
    let needs =
        model.fields().zip(&keys).map(|(field, key)| match (&field.ty, field.is_moving()) {
            (ty, true) => quote!(_needs.field::<#ty>(_at, #key)),
            (_, false) => quote!(_needs.other(_at, #key)),
        });

    let mut generics = model.bounded(quote!(tree::ToTree));
    let readable = model.bounded(quote!(tree::FromTree)).where_clause;
    generics
        .make_where_clause()
        .predicates
        .extend(readable.into_iter().flat_map(|own| own.predicates));
    let (name, count, (own, arguments, bounds)) =
        (&model.name, keys.len(), generics.split_for_impl());
    let batched = is_batched.then(|| {
        let (record, generics) =
            (model.with(name, ToTokens::to_token_stream), super::for_macro(&generics));
        quote! {
            #[automatically_derived]
            impl #own ::covector::tree::Batched for #name #arguments #bounds {}
            ::covector::__batched_operators!(#record, #generics);
        }
    });
    Ok(quote! {
        #[automatically_derived]
        impl #own ::covector::tree::ToTree for #name #arguments #bounds {
            fn store(&self, _at: &::covector::tree::Path, _entries: &mut ::covector::tree::__private::Entries) {
                #(_entries.put_field(_at, #keys, #features, #values);)*
            }
        }

        #[automatically_derived]
        impl #own ::covector::tree::FromTree for #name #arguments #bounds {
            fn load(_tree: &::covector::Tree, _at: &::covector::tree::Path) -> ::covector::Result<Self> {
                let _keys: [&str; #count] = [#(#keys),*];
                let _fields = ::covector::tree::__private::Fields::new(_tree, _at, &_keys)?;
                ::core::result::Result::Ok(#loaded)
            }

            fn describe(_at: &::covector::tree::Path, _needs: &mut ::covector::tree::__private::Needs) {
                #(#needs;)*
            }
        }

        #[automatically_derived]
        impl #own ::covector::tree::Record for #name #arguments #bounds {
            const IS_BATCHED: bool = #is_batched;
        }

        #batched
    })
}

/// A count or a flag is no part of the arithmetic, as it is no part of a derivative.
fn is_inert(ty: &Type) -> bool {
    let names = "bool char u8 u16 u32 u64 usize i8 i16 i32 i64 isize";
    match bare(ty) {
        Type::Path(ty) => names.split(' ').any(|name| ty.path.is_ident(name)),
        other => matches!(other, Type::Reference(_)),
    }
}

fn is_batched(attributes: &[Attribute]) -> Result<bool> {
    let mut is_batched = false;
    for attribute in ours(attributes) {
        attribute.parse_nested_meta(|option| {
            is_batched = option.path.is_ident("batched");
            if is_batched { Ok(()) } else { Err(option.error("expected `#[tree(batched)]`")) }
        })?;
    }
    Ok(is_batched)
}

fn features(attributes: &[Attribute]) -> Result<usize> {
    let mut features = 0;
    for attribute in ours(attributes) {
        attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("features") {
                return Err(option.error("expected `#[tree(features = N)]`"));
            }
            features = option.value()?.parse::<LitInt>()?.base10_parse()?;
            Ok(())
        })?;
    }
    Ok(features)
}

fn ours(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("tree"))
}
