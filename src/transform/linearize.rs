//! A derivative as a value, to be applied many times without running the function again.

use super::chart::{Chart, LayoutOf, pull_back};
use super::halves::Halves;
use crate::array::Array;
use crate::autodiff::Mode;
use crate::error::{Result, checked, or_fail};
use crate::hi::{Argument, Cotangent, HiType, Linear, Scalar, flatten};
use crate::ir::Program;
use crate::run::{Leaf, apply};
use std::fmt::{self, Debug, Formatter};

/// The derivative of a function at a point, which takes a step in `X` to one in `Y`.
pub struct Pushforward<X: HiType, Y: HiType> {
    /// From a step and what is stored, to the change.
    program: Program,
    /// What the function computed that its derivative needs, and then what the function captured.
    residuals: Vec<Leaf>,
    step: LayoutOf<X::Tangent>,
    change: LayoutOf<Y::Tangent>,
}

/// The transposed derivative of a function at a point, which takes a gradient at `Y` to one at `X`.
pub struct Pullback<X: HiType, Y: HiType>(Pushforward<X, Y>);

/// The value of `f` at `x`, and its derivative there.
#[track_caller]
pub fn linearize<X: HiType, Y: HiType>(
    f: impl FnOnce(&X) -> Y,
    x: impl Argument<X>,
) -> (Y, Pushforward<X, Y>) {
    let x = &*x.lend();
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
pub fn vjp<X: HiType, Y: HiType>(
    f: impl FnOnce(&X) -> Y,
    x: impl Argument<X>,
) -> (Y, Pullback<X, Y>) {
    let x = &*x.lend();
    let (y, derivative) = Pushforward::new("vjp", Mode::Reverse, f, x);
    (y, Pullback(derivative))
}

/// The value of `f` at `x`, and its derivative in each mode that it has. They differ only where it
/// calls a function with rules of its own.
#[track_caller]
pub(crate) fn both_ways<X: HiType, Y: HiType>(f: &dyn Fn(&X) -> Y, x: &X) -> BothWays<X, Y> {
    let chart = Chart::new("linearize", |x| (f(x), ()), x);
    let modes = [Mode::Linearize, Mode::Reverse].map(|mode| checked(|| chart.derivative(mode)));
    let mut derivatives: Vec<_> = modes.iter().flatten().cloned().collect();
    derivatives.dedup();
    if derivatives.is_empty() {
        or_fail(modes[0].clone());
    }
    let (y, found) = Pushforward::each(&chart, &derivatives);
    let [forward, backward] = modes;
    (
        y,
        forward.map(|_| found[0].clone()),
        backward.map(|_| Pullback(found[found.len() - 1].clone())),
    )
}

type BothWays<X, Y> = (Y, Result<Pushforward<X, Y>>, Result<Pullback<X, Y>>);

impl<X: HiType, Y: HiType> Pushforward<X, Y> {
    #[track_caller]
    fn new(transform: &'static str, mode: Mode, f: impl FnOnce(&X) -> Y, x: &X) -> (Y, Self) {
        let chart = Chart::new(transform, |x| (f(x), ()), x);
        let (y, mut derivatives) = Self::each(&chart, &[chart.derivative(mode)]);
        (y, derivatives.remove(0))
    }

    /// The function's value, and one for each of its `derivatives`. What they share is computed once.
    #[track_caller]
    fn each(chart: &Chart<X, Y>, derivatives: &[Program]) -> (Y, Vec<Self>) {
        let (steps, outputs) = (chart.step.types.len(), chart.outputs.types.len());
        let is_step = Vec::from_iter((0..steps + chart.captured.len()).map(|i| i < steps));
        let halves =
            Vec::from_iter(derivatives.iter().map(|whole| Halves::new(whole, &is_step, outputs)));
        let results = apply(&chart.captured, |builder, captured| {
            let own = |(i, halves): (usize, &Halves)| {
                halves.values().inline(builder, captured).split_off(outputs * i.min(1))
            };
            halves.iter().enumerate().flat_map(own).collect()
        });
        let results = &mut results.into_iter();
        let (y, ()) = chart.outputs.raise(&mut *results);
        let derivative = |halves: Halves| Self {
            residuals: results
                .take(halves.stored())
                .chain(chart.captured.iter().cloned())
                .collect(),
            program: halves.linear(),
            step: chart.step.clone(),
            change: chart.change.clone(),
        };
        (y, halves.into_iter().map(derivative).collect())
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

impl<X: HiType, Y: HiType> Clone for Pushforward<X, Y> {
    fn clone(&self) -> Self {
        let Self { program, residuals, step, change } = self;
        Self {
            program: program.clone(),
            residuals: residuals.clone(),
            step: step.clone(),
            change: change.clone(),
        }
    }
}

impl<X: HiType, Y: HiType> Clone for Pullback<X, Y> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<X: HiType, Y: HiType> Debug for Pushforward<X, Y> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut map = f.debug_struct("Pushforward");
        map.field("from", &self.step.types).field("to", &self.change.types).finish_non_exhaustive()
    }
}

impl<X: HiType, Y: HiType> Debug for Pullback<X, Y> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut map = f.debug_struct("Pullback");
        map.field("from", &self.0.change.types)
            .field("to", &self.0.step.types)
            .finish_non_exhaustive()
    }
}
