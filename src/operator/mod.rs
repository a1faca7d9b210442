//! Non-linear operators, as in BART: functions with a value, a derivative and its adjoint, which
//! are composed and then inverted.
//!
//! ```
//! use covector::operator::{At, GaussNewton, Operator};
//! use covector::Array;
//!
//! let decay = Operator::new(|(rate, times): &(Array, Array)| (-rate * times).exp());
//! let sampled = decay.fix(At::<1>, &Array::from([1.0, 2.0, 3.0]));
//!
//! let data = sampled(&Array::scalar(0.7));
//! let rate = GaussNewton::new(40).solve(&sampled, &data, &Array::scalar(0.0));
//! assert!((rate.item() - 0.7).abs() < 1e-9);
//! ```

mod block_diagonal;
mod chain;
mod combinators;
mod gauss_newton;
mod linearization;
mod probe;
mod slots;
#[cfg(feature = "tensorflow")]
pub mod tensorflow;

pub use combinators::Dense;
pub use gauss_newton::GaussNewton;
pub use linearization::Linearization;
pub use probe::{adjoint_error, largest_eigenvalue};
pub use slots::{At, Order, Slot};

use crate::custom::custom_vjp;
use crate::hi::{Cotangent, HiType};
use std::any::type_name;
use std::fmt::{self, Debug, Formatter};
use std::ops::Deref;
use std::sync::Arc;

/// A differentiable function from `X` to `Y`, as a value that is cheap to clone and has no state.
///
/// Several inputs or outputs are a tuple, a `Vec` or a struct. It is called as `operator(&x)`, under
/// any transform, and `&*operator` is a closure.
pub struct Operator<X, Y> {
    function: Arc<dyn Fn(&X) -> Y + Send + Sync>,
    /// The operators that it applies in turn, if it was made by chaining.
    chain: Option<Arc<chain::Chain>>,
}

impl<X: HiType + 'static, Y: HiType + 'static> Operator<X, Y> {
    /// Its derivatives are those of `f`.
    pub fn new(f: impl Fn(&X) -> Y + Send + Sync + 'static) -> Self {
        Self { function: Arc::new(f), chain: None }
    }

    /// `backward(x, y, gradient)` is its adjoint at `x`, where its value is `y`. Its derivative is the
    /// transpose of that, which must then be linear in the gradient, as for [`custom_vjp`].
    pub fn from_backward(
        f: impl Fn(&X) -> Y + Send + Sync + 'static,
        backward: impl Fn(&X, &Y, &Cotangent<Y>) -> Cotangent<X> + Send + Sync + 'static,
    ) -> Self {
        Self::new(move |x| custom_vjp(&f, &backward, x))
    }

    /// Its value and its derivative at `x`.
    #[track_caller]
    pub fn linearize(&self, x: &X) -> Linearization<X, Y> {
        Linearization::new(&**self, x)
    }
}

impl<X, Y> Deref for Operator<X, Y> {
    type Target = dyn Fn(&X) -> Y + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.function
    }
}

impl<X, Y> Clone for Operator<X, Y> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), chain: self.chain.clone() }
    }
}

impl<X, Y> Debug for Operator<X, Y> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "Operator<{}, {}>", type_name::<X>(), type_name::<Y>())
    }
}
