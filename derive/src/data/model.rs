//! The user's type, read and checked. A struct is an enum of one variant.

use crate::{bare, gather, is_bare_float};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Attribute, Data, DeriveInput, Error, Expr, Fields, GenericParam, Generics, Ident, LitInt,
    Member, Path, Result, Token, Type, Visibility, parse_quote_spanned,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Derive {
    Lower,
    HiType,
    Linear,
    Twin,
}

pub struct Model {
    pub name: Ident,
    pub visibility: Visibility,
    pub generics: Generics,
    pub variants: Vec<Variant>,
    pub dual: Option<Path>,
    /// The function that checks a value that has been read from a file.
    pub validate: Option<Expr>,
    /// Whether it is marked `#[tree(batched)]`.
    pub is_batched_record: bool,
}

pub struct Variant {
    /// A struct has none.
    pub name: Option<Ident>,
    pub style: Style,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy)]
pub enum Style {
    Named,
    Tuple,
    Unit,
}

pub struct Field {
    pub member: Member,
    pub visibility: Visibility,
    pub ty: Type,
    pub role: Role,
    /// How many of the last axes of its arrays hold the numbers of one item.
    pub features: usize,
}

pub enum Role {
    Moving,
    /// With the function that gives it in the dual.
    Static(Option<Box<Expr>>),
    /// `PhantomData` in a vector space.
    Marker,
}

impl Model {
    pub fn parse(input: &DeriveInput, derive: Derive) -> Result<Self> {
        let variant = |name: Option<&Ident>, fields: &Fields| {
            let each = |(field, member)| Field::parse(field, member, &input.generics, derive);
            let style = match fields {
                Fields::Named(_) => Style::Named,
                Fields::Unnamed(_) => Style::Tuple,
                Fields::Unit => Style::Unit,
            };
            let fields = gather(fields.iter().zip(fields.members()).map(each))?;
            Ok(Variant { name: name.cloned(), style, fields })
        };
        let variants = match &input.data {
            Data::Struct(data) => vec![variant(None, &data.fields)?],
            Data::Enum(data) if derive == Derive::Linear => {
                return Err(Error::new_spanned(data.enum_token, "a vector space must be a struct"));
            }
            Data::Enum(data) if data.variants.is_empty() => {
                return Err(Error::new_spanned(&input.ident, "this enum has no values"));
            }
            Data::Enum(data) => {
                gather(data.variants.iter().map(|own| match ours(&own.attrs).next() {
                    Some(stray) => {
                        Err(Error::new_spanned(stray, "`#[hi(static)]` goes on a field"))
                    }
                    None => variant(Some(&own.ident), &own.fields),
                }))?
            }
            Data::Union(data) => {
                let message = "a union does not say which arrays it holds; use an enum";
                return Err(Error::new_spanned(data.union_token, message));
            }
        };
        let (name, generics) = (input.ident.clone(), input.generics.clone());
        let (dual, validate) = type_options(input, derive)?;
        let is_batched_record =
            input.attrs.iter().any(|attribute| attribute.path().is_ident("tree"));
        Ok(Self {
            name,
            visibility: input.vis.clone(),
            generics,
            variants,
            dual,
            validate,
            is_batched_record,
        })
    }

    /// The expression `value`, passed through the type's `validate` hook if it has one.
    pub fn validated(&self, value: TokenStream) -> TokenStream {
        match &self.validate {
            Some(hook) => quote!(::covector::io::validated::<Self, _>(#value, #hook)),
            None => value,
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.variants.iter().flat_map(|variant| &variant.fields)
    }

    pub fn moving(&self) -> impl Iterator<Item = &Field> {
        self.fields().filter(|field| field.is_moving())
    }

    /// Its generics, with `bound` on each moving field. An error then points to that field's type.
    pub fn bounded(&self, bound: TokenStream) -> Generics {
        let mut generics = self.generics.clone();
        for Field { ty, role, .. } in self.fields() {
            let bound = match role {
                Role::Moving => bound.clone(),
                Role::Static(_) => quote!(__private::StaticField),
                Role::Marker => continue,
            };
            let bound = bound.into_iter().map(|mut token| {
                token.set_span(ty.span());
                token
            });
            let predicate = parse_quote_spanned!(ty.span()=> #ty: ::covector::#(#bound)*);
            generics.make_where_clause().predicates.push(predicate);
        }
        generics
    }

    /// The type `name` with this one's arguments, and `change` applied to those of moving fields.
    pub fn with(
        &self,
        name: &impl ToTokens,
        change: impl Fn(&Ident) -> TokenStream,
    ) -> TokenStream {
        let arguments = self.generics.params.iter().map(|parameter| match parameter {
            GenericParam::Type(own) if self.moving().any(|f| f.is(&own.ident)) => {
                change(&own.ident)
            }
            GenericParam::Type(own) => own.ident.to_token_stream(),
            GenericParam::Const(own) => own.ident.to_token_stream(),
            GenericParam::Lifetime(own) => own.lifetime.to_token_stream(),
        });
        quote!(#name<#(#arguments),*>)
    }
}

impl Variant {
    /// This variant of the type `name`, with `value` of each field and its position.
    pub fn build(
        &self,
        name: &impl ToTokens,
        value: impl Fn(usize, &Field) -> TokenStream,
    ) -> TokenStream {
        let (variant, members) = (self.name.iter(), self.fields.iter().map(|field| &field.member));
        let values = self.fields.iter().enumerate().map(|(i, field)| value(i, field));
        quote!(#name #(::#variant)* { #(#members: #values),* })
    }

    /// A pattern that binds its fields to the [`binding`]s with this prefix.
    pub fn pattern(&self, name: &impl ToTokens, prefix: &str) -> TokenStream {
        self.build(name, |i, _| binding(prefix, i).into_token_stream())
    }
}

pub fn binding(prefix: &str, position: usize) -> Ident {
    format_ident!("_{prefix}{position}")
}

impl Field {
    fn parse(
        field: &syn::Field,
        member: Member,
        generics: &Generics,
        derive: Derive,
    ) -> Result<Self> {
        let (mut is_static, mut dual, mut features) = (false, None, 0);
        for attribute in ours(&field.attrs) {
            attribute.parse_nested_meta(|option| {
                match option.path.get_ident().map(Ident::to_string).as_deref() {
                    Some("static") => is_static = true,
                    Some("features") => {
                        features = option.value()?.parse::<LitInt>()?.base10_parse()?
                    }
                    Some("dual") if derive == Derive::Linear && is_static => {
                        dual = Some(option.value()?.parse()?);
                    }
                    Some("dual") => {
                        return Err(
                            option.error("`dual` follows `static`, in a `#[derive(Linear)]`")
                        );
                    }
                    _ => return Err(option.error("expected `#[hi(static)]`")),
                }
                Ok(())
            })?;
        }
        let role = match bare(&field.ty) {
            _ if is_static => Role::Static(dual),
            Type::Path(ty) if derive == Derive::Linear && last_name_is(&ty.path, "PhantomData") => {
                Role::Marker
            }
            _ => Role::Moving,
        };
        let field =
            Self { member, visibility: field.vis.clone(), ty: field.ty.clone(), role, features };
        let problem = match field.role {
            Role::Moving if derive != Derive::Twin && is_bare_float(&field.ty) => {
                "a bare float cannot be differentiated: make this field an `Array` or a quantity \
                 such as `Length`, mark it `#[hi(static)]`, or keep the struct and derive `Twin`"
            }
            Role::Moving
                if derive == Derive::Linear
                    && !generics.type_params().any(|p| field.is(&p.ident)) =>
            {
                "this field's unit changes under a gradient, so its type must be a parameter, as in \
                 `struct Step<A = Array>(A)`; or mark it `#[hi(static)]`"
            }
            _ => return Ok(field),
        };
        Err(Error::new_spanned(&field.ty, problem))
    }

    /// Its name, or else its position.
    pub fn key(&self) -> String {
        match &self.member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(position) => position.index.to_string(),
        }
    }

    pub fn is_moving(&self) -> bool {
        matches!(self.role, Role::Moving)
    }

    /// Whether its type is just this parameter.
    fn is(&self, parameter: &Ident) -> bool {
        matches!(bare(&self.ty), Type::Path(ty) if ty.qself.is_none() && ty.path.is_ident(parameter))
    }

    /// For a field that does not move: its value again, from the reference `own`.
    pub fn kept(&self, own: &Ident) -> TokenStream {
        match self.role {
            Role::Marker => quote!(::core::marker::PhantomData),
            _ => quote!(::core::clone::Clone::clone(#own)),
        }
    }
}

/// The type's `dual` and its `validate`.
fn type_options(input: &DeriveInput, derive: Derive) -> Result<(Option<Path>, Option<Expr>)> {
    let (mut dual, mut validate) = (None, None);
    for attribute in ours(&input.attrs) {
        attribute.parse_nested_meta(|option| {
            let problem = match option.path.get_ident().map(Ident::to_string).as_deref() {
                _ if derive == Derive::Twin => "a `Twin` takes `#[hi(…)]` on its fields alone",
                Some("dual") if derive == Derive::Linear && dual.is_none() => {
                    option.input.parse::<Token![=]>()?;
                    dual = Some(option.input.call(Path::parse_mod_style)?);
                    match option.input.peek(Token![<]) {
                        true => "name the dual without its type arguments",
                        false => return Ok(()),
                    }
                }
                Some("validate") if validate.is_none() => {
                    validate = Some(option.value()?.parse()?);
                    return Ok(());
                }
                Some("validate") => "expected one `#[hi(validate = function)]`",
                Some("static") => "`#[hi(static)]` goes on a field",
                _ if derive == Derive::Linear => "expected one `#[hi(dual = Type)]`",
                _ => {
                    "for a tangent of your own, derive `Lower`, implement `HiType`, and put \
                      `#[derive(Linear)] #[hi(dual = …)]` on the tangent and the cotangent"
                }
            };
            Err(option.error(problem))
        })?;
    }
    Ok((dual, validate))
}

fn ours(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("hi"))
}

fn last_name_is(path: &Path, name: &str) -> bool {
    path.segments.last().is_some_and(|segment| segment.ident == name)
}
