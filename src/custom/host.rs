//! Plain Rust on ndarray views, as a step of a traced program.

use crate::array::{Array, Element};
use crate::backend::allocation::collected;
use crate::error::Error;
use crate::hi::{Lower, flatten};
use crate::ir::{Data, Host, Primitive, Shape, Stored, Type};
use crate::run::{apply, untraced};
use crate::unit::Unit;
use ndarray::{ArrayViewD, Dimension};
use std::fmt::Display;
use std::panic::Location;

/// Runs `f` on views of the arrays of `x`, even under `jit`, in a loop or between Vulkan kernels.
///
/// The result has the types, units and shapes of `like`, whose numbers are not read. Both sides are
/// in SI base units. `f` must be a pure function: a call may be dropped, merged with another or
/// repeated. It may return a `Result`, whose error ends the program.
///
/// To differentiate it, call it from a [`primitive`](macro@crate::primitive) that has a rule. Under
/// `vmap` it is called once for each row, unless that primitive has a `batch` rule.
///
/// ```
/// use covector::{Array, jit, on_host};
///
/// let gamma = jit(|x: &Array| on_host(|x| x.mapv(libm::tgamma), x, x) + 1.0);
/// assert_eq!(gamma(&Array::from([3.0, 5.0])).to_vec(), [3.0, 25.0]);
/// ```
#[track_caller]
pub fn on_host<X: HostArguments, Y: Lower, R: HostResults<Y>, F>(f: F, x: &X, like: &Y) -> Y
where
    F: Fn(X::Views<'_>) -> R + Send + Sync + 'static,
{
    let (at, (arguments, leaves), (results, _)) = (Location::caller(), flatten(x), flatten(like));
    let (types, expected) = (arguments.types, results.types.clone());
    let run = move |operands: Vec<Data>| {
        let mut arrays = Vec::new();
        let returned = untraced(|| f(X::views(&mut types.iter().zip(&operands))));
        returned.append(&mut arrays).map_err(|problem| Error::Host { problem, at })?;
        let checked = |((shape, data), ty): ((Shape, Data), &Type)| match shape == ty.shape {
            true => Ok(data),
            false => Err(Error::Host {
                problem: format!("it returned the shape {shape:?}, but `like` has {:?}", ty.shape),
                at,
            }),
        };
        arrays.into_iter().zip(&expected).map(checked).collect()
    };
    let host = Primitive::Host(Host::new(&results.types, run).running::<F>(at));
    results.raise(apply(&leaves, |builder, x| builder.push(host, x)))
}

/// What [`on_host`] can lend as views: an array, or a tuple of these. This trait is sealed.
pub trait HostArguments: Lower + Lend {
    /// An `ArrayViewD` in place of each array.
    type Views<'v>;

    #[doc(hidden)]
    fn views<'v>(arrays: &mut impl Iterator<Item = (&'v Type, &'v Data)>) -> Self::Views<'v>;
}

pub trait Lend {}

/// What the code given to [`on_host`] may return for a `Y`: an owned ndarray or one element for an
/// array, a tuple of these for a tuple, or any of them in a `Result`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "host code cannot return `{Self}` for `{Y}`",
    note = "return an owned `ndarray::Array` of the same element type for each array"
)]
pub trait HostResults<Y>: Append<Y> {}
impl<Y, R: Append<Y>> HostResults<Y> for R {}

pub trait Append<Y> {
    fn append(self, arrays: &mut Vec<(Shape, Data)>) -> Result<(), String>;
}

impl<E, U> Lend for Array<E, U> {}

impl<E: Element, U: Unit> HostArguments for Array<E, U> {
    type Views<'v> = ArrayViewD<'v, E>;

    fn views<'v>(arrays: &mut impl Iterator<Item = (&'v Type, &'v Data)>) -> Self::Views<'v> {
        let (ty, data) = arrays.next().expect("one for each array");
        ArrayViewD::from_shape(&*ty.shape, E::view(data))
            .expect("as many elements as the shape has")
    }
}

impl<E: Element, D: Dimension, U> Append<Array<E, U>> for ndarray::Array<E, D> {
    fn append(self, arrays: &mut Vec<(Shape, Data)>) -> Result<(), String> {
        let elements = collected(self.iter().copied()).map_err(|error| error.to_string())?;
        arrays.push((self.shape().into(), E::wrap(elements)));
        Ok(())
    }
}

impl<Y, R: Append<Y>, Problem: Display> Append<Y> for Result<R, Problem> {
    fn append(self, arrays: &mut Vec<(Shape, Data)>) -> Result<(), String> {
        self.map_err(|problem| problem.to_string())?.append(arrays)
    }
}

macro_rules! elements {
    ($($E:ty),*) => {$(
        impl<U> Append<Array<$E, U>> for $E {
            fn append(self, arrays: &mut Vec<(Shape, Data)>) -> Result<(), String> {
                arrays.push((Shape::new(), Stored::wrap(vec![self])));
                Ok(())
            }
        }
    )*};
}
elements!(f32, f64, i32, i64, bool);

macro_rules! tuples {
    ($(($($T:ident $R:ident $i:tt),*))*) => {$(
        impl<$($T),*> Lend for ($($T,)*) {}

        impl<$($T: HostArguments),*> HostArguments for ($($T,)*) {
            type Views<'v> = ($($T::Views<'v>,)*);

            fn views<'v>(arrays: &mut impl Iterator<Item = (&'v Type, &'v Data)>) -> Self::Views<'v> {
                ($($T::views(arrays),)*)
            }
        }

        impl<$($T, $R: Append<$T>),*> Append<($($T,)*)> for ($($R,)*) {
            fn append(self, arrays: &mut Vec<(Shape, Data)>) -> Result<(), String> {
                $(self.$i.append(arrays)?;)*
                Ok(())
            }
        }
    )*};
}

tuples! {
    (A P 0, B Q 1)
    (A P 0, B Q 1, C R 2)
    (A P 0, B Q 1, C R 2, D S 3)
    (A P 0, B Q 1, C R 2, D S 3, E T 4)
    (A P 0, B Q 1, C R 2, D S 3, E T 4, F U 5)
}
