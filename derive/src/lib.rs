//! The macros of `covector`. Use them through that crate.

mod data;
mod primitive;
mod rules;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, Result, parse_macro_input};

/// Makes a struct or an enum differentiable, field by field.
///
/// For `State` it implements `Lower` and `HiType`, and defines `StateParts`, with the same fields
/// and variants and a type parameter for each field. That one type is the tangent, the cotangent, and
/// each level of a Jacobian. It has `+`, `-`, and `*` and `/` by a scalar, and converts from `State`
/// (and back, if there are no static fields).
///
/// A field marked `#[hi(static)]` is not differentiated, and is left out of the parts. It must be
/// `Clone + PartialEq + Debug + Send + Sync + 'static`, and `jit` traces again when it changes. An
/// enum's variant is static in the same way.
///
/// It implements `Arrange` too, which indexes and joins all fields at once. That refuses the last `N` axes of a
/// field marked `#[hi(features = N)]`.
///
/// With `#[hi(validate = function)]` on the type, each value that is read from a file is given to
/// that `fn(&mut Self) -> Result<(), impl Display>`, which may mend it or refuse it.
///
/// The type cannot contain itself, and its fields' types must be as visible as it is.
#[proc_macro_derive(HiType, attributes(hi))]
pub fn derive_hi_type(input: TokenStream) -> TokenStream {
    finish(data::hi_type(&parse_macro_input!(input as DeriveInput)))
}

/// Gives a struct or an enum of plain numbers a differentiable twin, and leaves it as it is.
///
/// For `Planet` it defines `PlanetTwin`, which derives [`HiType`](macro@HiType) and has the same fields, each as its own
/// twin: `f64` becomes `Array`, and `si::Meter<f64>` becomes `Length`. The trait `Twin` lists the others. `From` converts
/// both ways, and `on_host` lends a twin to plain Rust code as the original.
///
/// A field marked `#[hi(static)]` keeps its type, and is not differentiated.
#[proc_macro_derive(Twin, attributes(hi))]
pub fn derive_twin(input: TokenStream) -> TokenStream {
    finish(data::twin(&parse_macro_input!(input as DeriveInput)))
}

/// Implements `Lower` and `Arrange`, for a type that has its own `HiType` or is never differentiated.
///
/// It takes `#[hi(static)]`, `#[hi(features = …)]` and `#[hi(validate = …)]` as [`HiType`](macro@HiType) does.
#[proc_macro_derive(Lower, attributes(hi))]
pub fn derive_lower(input: TokenStream) -> TokenStream {
    finish(data::lower(&parse_macro_input!(input as DeriveInput)))
}

/// Makes a struct a vector space, to serve as a tangent or a cotangent.
///
/// `#[hi(dual = Other)]` names the struct that its gradients are, which must have the same fields and
/// type parameters, and name this one in return. Without that it is its own dual.
///
/// The type of each field is a type parameter, since its unit differs from one gradient to the next.
/// The exceptions are `PhantomData`, and `#[hi(static)]` fields. A static field is copied to the dual,
/// or with `#[hi(static, dual = f)]` is `f(&field)` there.
///
/// The struct gets `+`, `-`, and `*` and `/` by a scalar. With a single array it can be a loss's
/// tangent.
#[proc_macro_derive(Linear, attributes(hi))]
pub fn derive_linear(input: TokenStream) -> TokenStream {
    finish(data::linear(&parse_macro_input!(input as DeriveInput)))
}

/// Converts a struct to and from a `Tree`, with a key for each field.
///
/// A field is an array, another `Record`, a `Tree`, or an `Option` or a `Vec` of those. A `Vec` of numbers
/// is one array. Text, lists of texts, integers, flags and `#[hi(static)]` fields ride along.
/// The readers of files call its `#[hi(validate = …)]`, as they do a [`HiType`](macro@HiType)'s.
///
/// With `#[tree(batched)]` the struct is also `Batched`, and has `+ - * / %` and negation. The shape
/// of each field is then the batch shape, followed by as many axes as its `#[tree(features = N)]` says.
#[proc_macro_derive(Record, attributes(hi, tree))]
pub fn derive_record(input: TokenStream) -> TokenStream {
    finish(data::record(&parse_macro_input!(input as DeriveInput)))
}

/// Makes a function or a method one operation, with its own rules.
///
/// Let `X` be its argument, or the tuple of its arguments, and `Y` its result. All are `HiType`s. Each
/// option is a function, or a closure that captures nothing:
///
/// | option | signature | gives |
/// |---|---|---|
/// | `jvp` | `(&X, &Y, &Tangent<X>) -> Tangent<Y>` | the change in the result |
/// | `vjp` | `(&X, &Y, &Cotangent<Y>) -> Cotangent<X>` | the gradient of a plain-number loss |
/// | `batch` | `(&X) -> Y` | the results, where each array has a further leading axis |
///
/// Either derivative gives the other, if it is linear and runs no host code on its last argument.
/// Without either, the body is differentiated. A rule may call the primitive itself.
#[proc_macro_attribute]
pub fn primitive(options: TokenStream, item: TokenStream) -> TokenStream {
    beside(item.clone(), primitive::expand(options.into(), item.into()))
}

/// Registers each function of an `impl` block as a [`rule`](macro@rule) for `overload`.
///
/// They stay ordinary methods. Each is the rule for the operation of its name, unless a `#[rule(…)]`
/// on it says otherwise. A generic block lists its types: `#[rules(E = f32 | f64)]`.
#[proc_macro_attribute]
pub fn rules(options: TokenStream, item: TokenStream) -> TokenStream {
    beside(item.clone(), rules::expand_block(options.into(), item.into()))
}

/// Registers a function as what `overload` does for an operation on its parameters' types.
///
/// Any crate may do so, for any type. The parameters are references to `ArrayLike` values and to plain
/// arrays, after an optional `&Operation`.
///
/// | form | is the rule for |
/// |---|---|
/// | `#[rule]` | the operation with the function's name |
/// | `#[rule(sin, cos)]` | these operations |
/// | `#[rule(primitive = path)]` | a `#[primitive]`, with a parameter for each array that it takes |
/// | `#[rule(E = f32 \| f64)]` | each of these values of a type parameter |
///
/// The rule `lift` takes a plain array to the type. With it, a rule between values of the type also
/// serves where any of them is plain.
#[proc_macro_attribute]
pub fn rule(options: TokenStream, item: TokenStream) -> TokenStream {
    beside(item.clone(), rules::expand_function(options.into(), item.into()))
}

/// Checks the names of a rule's operations against the library's table. It is not part of the public API.
#[doc(hidden)]
#[proc_macro]
pub fn checked_rule(input: TokenStream) -> TokenStream {
    finish(rules::checked_rule(input.into()))
}

fn finish(expansion: Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(Error::into_compile_error).into()
}

/// After an error the `item` stays, so that its uses raise no further ones.
fn beside(item: TokenStream, expansion: Result<proc_macro2::TokenStream>) -> TokenStream {
    let item = expansion.is_err().then_some(item);
    item.into_iter().chain([finish(expansion)]).collect()
}

/// All the values, or else all the errors.
fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let (mut values, mut errors) = (Vec::new(), None::<Error>);
    for result in results {
        match (result, &mut errors) {
            (Ok(value), _) => values.push(value),
            (Err(error), Some(errors)) => errors.combine(error),
            (Err(error), None) => errors = Some(error),
        }
    }
    errors.map_or(Ok(values), Err)
}

/// The type without the brackets around it, which are invisible if it came from a `macro_rules!`.
fn bare(ty: &syn::Type) -> &syn::Type {
    match ty {
        syn::Type::Group(inner) => bare(&inner.elem),
        syn::Type::Paren(inner) => bare(&inner.elem),
        other => other,
    }
}

/// Behind an alias or in a container, a float is refused by the trait bounds instead.
fn is_bare_float(ty: &syn::Type) -> bool {
    matches!(bare(ty), syn::Type::Path(ty) if ty.path.is_ident("f32") || ty.path.is_ident("f64"))
}
