//! The derive macro of `covector`. Use it through that crate.

mod expand;
mod model;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// Makes a struct differentiable, field by field.
///
/// For a struct `State` it implements `Lower` and `HiType`, and defines `StateParts`: a struct with
/// the same field names and a type parameter for each. That one struct is the tangent, the
/// cotangent, and each level of a Jacobian. It has `+`, `-`, and `*` and `/` by a scalar, and
/// converts from `State` (and back, if there are no static fields).
///
/// A field marked `#[hi(static)]` is not differentiated, and is left out of the parts. It must be
/// `Clone + PartialEq + Debug + Send + Sync + 'static`, and `jit` traces again when it changes.
///
/// The struct cannot contain itself, and its fields' types must be as visible as it is.
#[proc_macro_derive(HiType, attributes(hi))]
pub fn derive_hi_type(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    let model = model::Struct::parse(&input);
    model.map_or_else(syn::Error::into_compile_error, |model| expand::expand(&model)).into()
}
