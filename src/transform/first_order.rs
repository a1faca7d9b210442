//! Gradients and directional derivatives.

use super::chart::{Chart, pull_back};
use crate::autodiff::Mode;
use crate::error::{Error, Site, fail};
use crate::hi::{Argument, Cotangent, HiType, Linear, Lower, Scalar, map_leaves};
use crate::run::apply;
use std::panic::Location;

/// The gradient of a scalar function at `x`. Its unit is the output's over the input's.
///
/// ```
/// use covector::grad;
/// use covector::units::{Energy, Force, Length, M, NEWTON};
///
/// let energy = |x: &Length| -> Energy { 0.5 * (4.0 * NEWTON / M) * x.square() };
/// let force: Force = -grad(energy, &(3.0 * M));
/// assert_eq!(force.to_string(), "-12 N");
/// ```
#[track_caller]
pub fn grad<X: HiType, Y: HiType<Tangent: Scalar>>(
    f: impl FnOnce(&X) -> Y,
    x: impl Argument<X>,
) -> Cotangent<X, Y> {
    let () = <Cotangent<X, Y>>::CHECK_UNITS;
    let x = &*x.lend();
    gradient("grad", Location::caller(), |x| (f(x), ()), x, false).1
}

/// The value of a scalar function at `x`, and its gradient there.
#[track_caller]
pub fn value_and_grad<X: HiType, Y: HiType<Tangent: Scalar>>(
    f: impl FnOnce(&X) -> Y,
    x: impl Argument<X>,
) -> (Y, Cotangent<X, Y>) {
    let () = <Cotangent<X, Y>>::CHECK_UNITS;
    let x = &*x.lend();
    let (outputs, gradient) =
        gradient("value_and_grad", Location::caller(), |x| (f(x), ()), x, true);
    (outputs.expect("asked for").0, gradient)
}

/// [`value_and_grad`] of a function that returns something else beside its loss.
#[track_caller]
pub fn value_and_grad_aux<X: HiType, Y: HiType<Tangent: Scalar>, A: Lower>(
    f: impl FnOnce(&X) -> (Y, A),
    x: impl Argument<X>,
) -> ((Y, A), Cotangent<X, Y>) {
    let () = <Cotangent<X, Y>>::CHECK_UNITS;
    let x = &*x.lend();
    let (outputs, gradient) = gradient("value_and_grad_aux", Location::caller(), f, x, true);
    (outputs.expect("asked for"), gradient)
}

/// `at` is the user's line, which `#[track_caller]` cannot bring through `hessian`'s closure.
#[track_caller]
pub(super) fn gradient<X: HiType, Y: HiType<Tangent: Scalar>, A: Lower>(
    transform: &'static str,
    at: Site,
    f: impl FnOnce(&X) -> (Y, A),
    x: &X,
    with_outputs: bool,
) -> (Option<(Y, A)>, Cotangent<X, Y>) {
    let chart = Chart::new(transform, f, x);
    let loss = &chart.change.types[0];
    if !loss.shape.is_empty() {
        let problem = "the output must be a scalar; `sum` it, or use `jacrev`".into();
        fail(Error::Shape { operation: transform, shapes: vec![loss.shape.to_vec()], problem, at });
    }
    let derivative = chart.derivative(Mode::Reverse);
    let mut results = apply(&chart.captured, |builder, captured| {
        let (outputs, gradient) =
            pull_back(builder, &derivative, captured, &[builder.full(loss, 1.0)]);
        if with_outputs { [gradient, outputs].concat() } else { gradient }
    })
    .into_iter();
    let gradient =
        chart.step.raise::<X::Tangent>(&mut results).dual(&chart.change.zeros::<Y::Tangent>());
    (with_outputs.then(|| chart.outputs.raise(results)), gradient)
}

/// The value of `f` at `x`, and its derivative along `tangent`, in forward mode.
#[track_caller]
pub fn jvp<X: HiType, Y: HiType>(
    f: impl FnOnce(&X) -> Y,
    x: impl Argument<X>,
    tangent: &X::Tangent,
) -> (Y, Y::Tangent) {
    let x = &*x.lend();
    forward("jvp", f, x, tangent)
}

#[track_caller]
pub(super) fn forward<X: HiType, Y: HiType>(
    transform: &'static str,
    f: impl FnOnce(&X) -> Y,
    x: &X,
    tangent: &X::Tangent,
) -> (Y, Y::Tangent) {
    let chart = Chart::new(transform, |x| (f(x), ()), x);
    let (tangent, derivative) =
        (chart.step.leaves_of_vector(transform, tangent), chart.derivative(Mode::Forward));
    let operands = tangent.iter().chain(&chart.captured);
    let mut results =
        apply(operands, |builder, inputs| derivative.inline(builder, inputs)).into_iter();
    let (y, ()) = chart.outputs.raise(&mut results);
    (y, chart.change.raise(results))
}

/// The same value, which every derivative treats as a constant.
#[track_caller]
pub fn stop_gradient<X: Lower>(x: &X) -> X {
    map_leaves(x, |value| value.stop_gradient(None))
}
