//! A derivative as a value, to be applied many times without running the function again.

use super::chart::{Chart, LayoutOf, pull_back};
use crate::array::Array;
use crate::autodiff::Mode;
use crate::hi::{Cotangent, HiType, Linear, Scalar, flatten};
use crate::ir::Program;
use crate::run::{Leaf, apply};

/// The derivative of a function at a point, which takes a step in `X` to one in `Y`.
pub struct Pushforward<X: HiType, Y: HiType> {
    /// From a step and the residuals, to the change.
    program: Program,
    /// What the function computed that its derivative needs.
    residuals: Vec<Leaf>,
    step: LayoutOf<X::Tangent>,
    change: LayoutOf<Y::Tangent>,
}

/// The transposed derivative of a function at a point, which takes a gradient at `Y` to one at `X`.
pub struct Pullback<X: HiType, Y: HiType>(Pushforward<X, Y>);

/// The value of `f` at `x`, and its derivative there.
#[track_caller]
pub fn linearize<X: HiType, Y: HiType>(f: impl FnOnce(&X) -> Y, x: &X) -> (Y, Pushforward<X, Y>) {
    Pushforward::new("linearize", Mode::Linearize, f, x)
}

/// The value of `f` at `x`, and its transposed derivative there: reverse mode.
///
/// ```
/// use covector::units::{Length, M};
/// use covector::{Array, vjp};
///
/// let (_, pullback) = vjp(|x: &Length| x.square(), &(Array::from([1.0, 2.0]) * M));
/// let gradient = pullback.pull(&(Array::from([1.0, 10.0]) / (M * M)));
/// assert_eq!(gradient.to_string(), "[2, 40] m⁻¹");
/// ```
#[track_caller]
pub fn vjp<X: HiType, Y: HiType>(f: impl FnOnce(&X) -> Y, x: &X) -> (Y, Pullback<X, Y>) {
    let (y, derivative) = Pushforward::new("vjp", Mode::Reverse, f, x);
    (y, Pullback(derivative))
}

impl<X: HiType, Y: HiType> Pushforward<X, Y> {
    #[track_caller]
    fn new(transform: &'static str, mode: Mode, f: impl FnOnce(&X) -> Y, x: &X) -> (Y, Self) {
        let chart = Chart::new(transform, |x| (f(x), ()), x);
        let derivative = chart.derivative(mode);
        let is_step: Vec<_> =
            (0..derivative.inputs.len()).map(|i| i < chart.step.types.len()).collect();
        let (value, program) = derivative.partition(&is_step, chart.outputs.types.len());
        let mut results =
            apply(&chart.captured, |builder, captured| value.inline(builder, captured)).into_iter();
        let (y, ()) = chart.outputs.raise(&mut results);
        (y, Self { program, residuals: results.collect(), step: chart.step, change: chart.change })
    }

    /// The change in the output along `tangent`.
    #[track_caller]
    pub fn push(&self, tangent: &X::Tangent) -> Y::Tangent {
        let tangent = self.step.leaves_of_vector("push", tangent);
        let operands = tangent.iter().chain(&self.residuals);
        self.change.raise(apply(operands, |builder, inputs| self.program.inline(builder, inputs)))
    }
}

impl<X: HiType, Y: HiType> Pullback<X, Y> {
    /// The gradient of a plain-number loss at the input, from its gradient at the output.
    #[track_caller]
    pub fn pull(&self, cotangent: &Cotangent<Y>) -> Cotangent<X> {
        self.pull_for(&<Array>::zeros([]), cotangent)
    }

    /// A step of nothing from the output.
    pub(crate) fn zero_change(&self) -> Y::Tangent {
        self.0.change.zeros()
    }

    /// The same for a loss of any unit. Only the type of `loss` matters, not its value.
    #[track_caller]
    pub fn pull_for<L: Scalar>(&self, loss: &L, cotangent: &Cotangent<Y, L>) -> Cotangent<X, L> {
        let Pushforward { program, residuals, step, change } = &self.0;
        let (layout, _) = flatten(&change.zeros::<Y::Tangent>().dual(loss));
        let cotangent = layout.leaves_of_vector("pull", cotangent);
        let gradient = apply(cotangent.iter().chain(residuals), |builder, values| {
            let (cotangent, residuals) = values.split_at(cotangent.len());
            pull_back(builder, program, residuals, cotangent).1
        });
        step.raise::<X::Tangent>(gradient).dual(loss)
    }
}
