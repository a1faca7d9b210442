//! Plain Rust on ndarray views, as a step of a traced program.

use crate::array::{Array, Element, Float, ForeignElement};
use crate::backend::allocation::collected;
use crate::error::{Error, Result, checked};
use crate::hi::{Layout, Lower, flatten};
use crate::ir::{Data, Host, Primitive, Shape, Stored, Type};
use crate::run::{Leaf, Purpose, apply, untraced};
use crate::unit::{Dimensions, Unit};
use dimensioned::si::SI;
use ndarray::{ArrayViewD, Dimension};
use std::fmt::Display;
use std::panic::Location;
use std::sync::Arc;

/// Runs `f` on views of the arrays of `x`, even under `jit`, in a loop or between Vulkan kernels.
///
/// The result has the types, units and shapes of `like`, whose numbers are not read. Both sides are
/// in SI base units. `f` must be a pure function: a call may be dropped, merged with another or
/// repeated. It may return a `Result`, whose error ends the program.
///
/// The twin of a struct is lent as that struct, which `f` may also return: see [`Twin`](macro@crate::Twin).
///
/// To differentiate it, call it from a [`primitive`](macro@crate::primitive) that has a rule, or use
/// [`on_host_differenced`](super::on_host_differenced). Under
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
    let run = HostFunction::new::<X, Y, R, F>(f, arguments, &results).run;
    let host =
        Primitive::Host(Host::new(&results.types, move |operands| run(operands)).running::<F>(at));
    results.raise(apply(&leaves, |builder, x| builder.push(host, x)))
}

/// Host code without its Rust types.
#[derive(Clone)]
pub(super) struct HostFunction {
    pub run: Arc<Run>,
    pub arguments: Vec<Type>,
    pub results: Vec<Type>,
}

type Run = dyn Fn(Vec<Data>) -> Result<Vec<Data>> + Send + Sync;

impl HostFunction {
    #[track_caller]
    pub fn new<X: HostArguments, Y: Lower, R: HostResults<Y>, F>(
        f: F,
        x: Layout<X::Meta>,
        like: &Layout<Y::Meta>,
    ) -> Self
    where
        F: Fn(X::Views<'_>) -> R + Send + Sync + 'static,
    {
        let (at, arguments, expected) = (Location::caller(), x.types.clone(), like.types.clone());
        let run = move |operands: Vec<Data>| {
            let mut returned = Returned(Vec::new());
            let outcome = untraced(|| {
                let views = checked(|| X::views(&x.meta, &mut Lent(x.types.iter().zip(&operands))));
                f(views.map_err(|error| error.to_string())?).append(&mut returned)
            });
            outcome
                .and_then(|()| returned.checked(&expected))
                .map_err(|problem| Error::Host { problem, at })
        };
        Self { run: Arc::new(run), arguments, results: like.types.clone() }
    }
}

/// What [`on_host`] can lend: an array, the twin of a struct, or a tuple of these. This trait is sealed.
pub trait HostArguments: Lower + Lend {
    /// An `ArrayViewD` in place of each array, and the struct in place of its twin.
    type Views<'v>;

    #[doc(hidden)]
    fn views<'v>(meta: &Self::Meta, arrays: &mut Lent<'v>) -> Self::Views<'v>;
}

/// The sealed part of `HostArguments`.
pub trait Lend {}

/// The arguments of a call that have not been taken yet.
pub struct Lent<'v>(std::iter::Zip<std::slice::Iter<'v, Type>, std::slice::Iter<'v, Data>>);

impl Lent<'_> {
    /// A copy of the next ones, as a `T`.
    pub fn value<T: Lower>(&mut self, meta: &T::Meta) -> T {
        T::raise(
            meta,
            &mut self.0.by_ref().map(|(ty, data)| Leaf::from_data(&ty.shape, data.clone())),
        )
    }
}

/// What the code given to [`on_host`] may return for a `Y`. For an array that is an owned ndarray, a `Vec` or one
/// element, with or without dimensioned's units; for a twin, its struct; and for a tuple, a tuple of these. Any of them may
/// be in a `Result`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "host code cannot return `{Self}` for `{Y}`",
    note = "return an owned `ndarray::Array` of the same element type for each array"
)]
pub trait HostResults<Y>: Append<Y> {}
impl<Y, R: Append<Y>> HostResults<Y> for R {}

/// The sealed part of `HostResults`.
pub trait Append<Y> {
    /// Adds its arrays, or says what went wrong.
    fn append(self, arrays: &mut Returned) -> Result<(), String>;
}

/// The results of a call so far.
pub struct Returned(Vec<(Shape, Data)>);

impl Returned {
    /// Adds the arrays of `value`.
    pub fn value(&mut self, value: &impl Lower) -> Result<(), String> {
        for leaf in flatten(value).1 {
            let data = leaf.read(Purpose::Compute, Location::caller(), Data::clone);
            self.0.push((leaf.shape().into(), data.map_err(|error| error.to_string())?));
        }
        Ok(())
    }

    fn elements<'a, C: ForeignElement + 'a>(
        &mut self,
        shape: &[usize],
        elements: impl IntoIterator<Item = &'a C>,
    ) -> Result<(), String> {
        let numbers =
            collected(elements.into_iter().map(C::to_si)).map_err(|error| error.to_string())?;
        self.0.push((shape.into(), Stored::wrap(numbers)));
        Ok(())
    }

    fn checked(self, expected: &[Type]) -> Result<Vec<Data>, String> {
        if self.0.len() != expected.len() {
            return Err(format!(
                "it returned {} arrays, but `like` has {}",
                self.0.len(),
                expected.len()
            ));
        }
        let fitting = |((shape, data), ty): ((Shape, Data), &Type)| match shape == ty.shape {
            true => Ok(data),
            false => Err(format!("it returned the shape {shape:?}, but `like` has {:?}", ty.shape)),
        };
        self.0.into_iter().zip(expected).map(fitting).collect()
    }
}

impl<E, U> Lend for Array<E, U> {}

impl<E: Element, U: Unit> HostArguments for Array<E, U> {
    type Views<'v> = ArrayViewD<'v, E>;

    fn views<'v>((): &(), arrays: &mut Lent<'v>) -> Self::Views<'v> {
        let (ty, data) = arrays.0.next().expect("one for each array");
        ArrayViewD::from_shape(&*ty.shape, E::view(data))
            .expect("as many elements as the shape has")
    }
}

/// Plain numbers serve for any unit, and quantities for their own.
macro_rules! results {
    ($([$($generics:tt)*] $Element:ty => $Y:ty;)*) => {$(
        results!(@one [$($generics)*] $Element => $Y, |own| &[], [own]);
        results!(@one [$($generics)*] Vec<$Element> => $Y, |own| &[own.len()], own);
        results!(@one [$($generics)*, D: Dimension] ndarray::Array<$Element, D> => $Y, |own| own.shape(), own);
    )*};
    (@one [$($generics:tt)*] $R:ty => $Y:ty, |$own:ident| $shape:expr, $elements:expr) => {
        impl<$($generics)*> Append<$Y> for $R {
            fn append(self, arrays: &mut Returned) -> Result<(), String> {
                let $own = &self;
                arrays.elements($shape, $elements)
            }
        }
    };
}

results! {
    [E: Element, U] E => Array<E, U>;
    [E: Float, T: Dimensions] SI<E, T> => Array<E, T::Unit>;
}

results! {
    @one [E: Float, D: Dimension, T: Dimensions] SI<ndarray::Array<E, D>, T> => Array<E, T::Unit>,
    |own| own.value_unsafe.shape(), &own.value_unsafe
}

impl<Y, R: Append<Y>, Problem: Display> Append<Y> for Result<R, Problem> {
    fn append(self, arrays: &mut Returned) -> Result<(), String> {
        self.map_err(|problem| problem.to_string())?.append(arrays)
    }
}

macro_rules! tuples {
    ($(($($T:ident $R:ident $i:tt),*))*) => {$(
        impl<$($T),*> Lend for ($($T,)*) {}

        impl<$($T: HostArguments),*> HostArguments for ($($T,)*) {
            type Views<'v> = ($($T::Views<'v>,)*);

            fn views<'v>(meta: &Self::Meta, arrays: &mut Lent<'v>) -> Self::Views<'v> {
                ($($T::views(&meta.$i, arrays),)*)
            }
        }

        impl<$($T, $R: Append<$T>),*> Append<($($T,)*)> for ($($R,)*) {
            fn append(self, arrays: &mut Returned) -> Result<(), String> {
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
