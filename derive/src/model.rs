//! The user's struct, read and checked.

use syn::{Attribute, Data, DeriveInput, Error, Fields, Member, Result, Type, Visibility};

pub struct Struct<'a> {
    pub input: &'a DeriveInput,
    pub style: &'a Fields,
    pub fields: Vec<Field<'a>>,
}

pub struct Field<'a> {
    pub member: Member,
    pub visibility: &'a Visibility,
    pub ty: &'a Type,
    pub is_static: bool,
}

impl<'a> Struct<'a> {
    pub fn parse(input: &'a DeriveInput) -> Result<Self> {
        let style = match &input.data {
            Data::Struct(data) => &data.fields,
            Data::Enum(data) => return Err(not_a_struct(data.enum_token)),
            Data::Union(data) => return Err(not_a_struct(data.union_token)),
        };
        if let Some(attribute) = input.attrs.iter().find(|attribute| is_ours(attribute)) {
            return Err(Error::new_spanned(attribute, "`#[hi(static)]` goes on a field"));
        }
        let (mut fields, mut errors) = (Vec::new(), Vec::new());
        for (field, member) in style.iter().zip(style.members()) {
            match Field::parse(field, member) {
                Ok(field) => fields.push(field),
                Err(error) => errors.push(error),
            }
        }
        let mut errors = errors.into_iter();
        errors.next().map_or(Ok(Self { input, style, fields }), |mut first| {
            first.extend(errors);
            Err(first)
        })
    }
}

impl<'a> Field<'a> {
    fn parse(field: &'a syn::Field, member: Member) -> Result<Self> {
        let mut is_static = false;
        for attribute in field.attrs.iter().filter(|attribute| is_ours(attribute)) {
            let unknown = |_| Error::new_spanned(attribute, "expected `#[hi(static)]`");
            attribute.parse_args::<syn::Token![static]>().map_err(unknown)?;
            is_static = true;
        }
        if !is_static && is_bare_float(&field.ty) {
            let message = "a bare float cannot be differentiated: make this field an `Array` or a \
                           quantity such as `Length`, or mark it `#[hi(static)]`";
            return Err(Error::new_spanned(&field.ty, message));
        }
        Ok(Self { member, visibility: &field.vis, ty: &field.ty, is_static })
    }
}

fn is_ours(attribute: &Attribute) -> bool {
    attribute.path().is_ident("hi")
}

/// Behind an alias or in a container, a float is refused by the trait bounds instead.
fn is_bare_float(ty: &Type) -> bool {
    matches!(ty, Type::Path(ty) if ty.path.is_ident("f32") || ty.path.is_ident("f64"))
}

fn not_a_struct(keyword: impl quote::ToTokens) -> Error {
    Error::new_spanned(keyword, "`HiType` can be derived only for a struct")
}
