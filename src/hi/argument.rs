//! The ways to pass a value that a function only reads.

use super::Lower;
use crate::array::{Array, Float};
use crate::unit::{Dimensions, Named, Unit};
use dimensioned::si::SI;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

/// An `X`, borrowed or owned. For a scalar array, a plain number, a [`Named`] unit or a `dimensioned::si` quantity
/// serves too, as does a tuple of up to four plain numbers for one of such arrays. This trait is sealed.
///
/// ```
/// use covector::grad;
/// use covector::units::*;
///
/// assert_eq!(grad(|x| x.square(), 3.0).item(), 6.0);
/// assert_eq!(grad(|x| x.square(), 3.0 * M).to_string(), "6 m");
/// ```
#[diagnostic::on_unimplemented(
    message = "expected `{X}`, but this is `{Self}`",
    note = "a value is made of arrays: use `Array` for numbers, and put `#[derive(HiType)]` on a struct"
)]
pub trait Argument<X> {
    #[doc(hidden)]
    fn lend(&self) -> impl Deref<Target = X>;
}

fn scalars<F: Float, T: From<[Array<F>; N]>, const N: usize>(numbers: [F; N]) -> T {
    numbers.map(Array::scalar).into()
}

macro_rules! arguments {
    ($([$($generics:tt)*] $ty:ty => $X:ty, |$own:ident| $lent:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Argument<$X> for $ty {
            fn lend(&self) -> impl Deref<Target = $X> {
                let $own = self;
                $lent
            }
        }
    )*};
}

arguments! {
    [X: Lower] X => X, |x| x;
    [X: Lower] &X => X, |x| *x;
    [X: Lower] &&X => X, |x| **x;
    [X: Lower] &mut X => X, |x| &**x;
    [X: Lower] &&mut X => X, |x| &***x;
    [X: Lower] &Box<X> => X, |x| &***x;
    [X: Lower] &Rc<X> => X, |x| &***x;
    [X: Lower] &Arc<X> => X, |x| &***x;
    [F: Float] F => Array<F>, |number| Box::new(Array::scalar(*number));
    [F: Float] &F => Array<F>, |number| Box::new(Array::scalar(**number));
    [F: Float] (F, F) => (Array<F>, Array<F>), |numbers| Box::new(scalars((*numbers).into()));
    [F: Float] (F, F, F) => (Array<F>, Array<F>, Array<F>), |numbers| Box::new(scalars((*numbers).into()));
    [F: Float] (F, F, F, F) => (Array<F>, Array<F>, Array<F>, Array<F>), |numbers| Box::new(scalars((*numbers).into()));
    [U: Unit] Named<U> => Array<f64, U>, |unit| Box::new(1.0 * *unit);
    [F: Float, T: Dimensions] SI<F, T> => Array<F, T::Unit>, |quantity| Box::new(Array::from(quantity));
}
