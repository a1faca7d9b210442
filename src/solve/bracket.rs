//! A root of a function of one number, between two points at which its signs differ.
//!
//! The search is Chandrupatla's: it interpolates the inverse function by a parabola where that is monotonic,
//! and bisects otherwise.

use super::implicit::root::AtRoot;
use super::implicit::{detached, with_derivatives, without_derivative};
use super::{Outcome, Stop, Stops};
use crate::array::{Array, Float};
use crate::custom::ScalarFunction;
use crate::error::{blaming, user_site, wrong_shape};
use crate::hi::Argument;
use crate::hi::Floats;
use crate::ir::{DType, Loop, Sweep, Value};
use crate::run::{Leaf, apply, is_overloading};
use crate::transform::stop_gradient;
use crate::unit::{One, Unit};
use std::sync::Arc;

const NAME: &str = "Bracket";
/// Bisection alone takes any bracket of `f64` to neighbouring numbers in a quarter of these.
const MOST_STEPS: f64 = 8400.0;
/// A step has moved towards a pole if it multiplied the function's magnitude by more than this.
const POLE_GROWTH: f64 = 1.25;

/// Two scalars between which a continuous function changes its sign. The search for its root cannot leave them.
///
/// ```
/// use covector::solve::Bracket;
/// use covector::units::*;
/// use covector::grad;
///
/// // The depth at which a ball of radius 1 m displaces a volume.
/// let cap = |depth: &Length| std::f64::consts::PI * depth.square() * (1.0 * M - depth / 3.0);
/// let depth = |volume: &Volume| Bracket::new(&(0.0 * M), &(2.0 * M)).solve(|depth| cap(depth) - volume);
///
/// let half = cap(&(1.0 * M));
/// assert_eq!(format!("{:.6}", depth(&half)), "1.000000 m");
/// assert_eq!(format!("{:.4}", grad(depth, &half) * M * M), "0.3183");
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Bracket<E: Float = f64, U: Unit = One> {
    ends: [Array<E, U>; 2],
    tolerance: Array<E, U>,
}

impl<E: Float, U: Unit> Bracket<E, U> {
    /// The ends may come in either order.
    ///
    /// # Panics
    /// Unless they are finite scalars.
    #[track_caller]
    pub fn new(from: impl Argument<Array<E, U>>, to: impl Argument<Array<E, U>>) -> Self {
        let (from, to) = (&*from.lend(), &*to.lend());
        if from.ndim() > 0 || to.ndim() > 0 {
            let problem = "the ends must be scalars; `vmap` over more";
            wrong_shape(NAME, &[from.shape(), to.shape()], problem);
        }
        let from = from.refuse_where(&!(to - from).is_finite(), NAME, "needs finite ends");
        Self { ends: [from, to.clone()], tolerance: Array::zeros([]) }
    }

    /// Ends the search once the root is known to within this `distance`. By default it goes on to the last digits.
    ///
    /// # Panics
    /// Unless that is a scalar, and not negative.
    #[track_caller]
    pub fn tolerance(self, distance: impl Argument<Array<E, U>>) -> Self {
        let distance = &*distance.lend();
        if distance.ndim() > 0 {
            wrong_shape(NAME, &[distance.shape()], "the tolerance must be a scalar");
        }
        let is_wrong = !distance.greater_equal(distance.zeros_like());
        let problem = "needs a tolerance that is not negative";
        Self { tolerance: distance.refuse_where(&is_wrong, NAME, problem), ..self }
    }

    /// The root of `f`, as a function of whatever that captures. It works under every transform.
    ///
    /// # Panics
    /// Unless `f` gives a scalar, and wherever [`try_solve`](Self::try_solve) would not converge.
    #[track_caller]
    pub fn solve<V: Unit>(&self, f: impl FnOnce(&Array<E, U>) -> Array<E, V>) -> Array<E, U> {
        let (Outcome { parameters, status, .. }, is_bracketed) = self.search(f);
        let unbracketed = "needs a function whose signs at the two ends differ, and are not NaN";
        let lost = "found no root, since the function has a NaN or a pole between the ends";
        let root = parameters.refuse_where(&!&is_bracketed, NAME, unbracketed);
        root.refuse_where(&(is_bracketed & !status.converged()), NAME, lost)
    }

    /// The same with a status in place of a panic. It is `Stalled` if the signs at the ends are equal or change
    /// at a pole, and `NotFinite` if the function gave a NaN. The value is the width of the last bracket.
    #[track_caller]
    pub fn try_solve<V: Unit>(
        &self,
        f: impl FnOnce(&Array<E, U>) -> Array<E, V>,
    ) -> Outcome<Array<E, U>, U> {
        self.search(f).0
    }

    /// With whether the signs at the ends differ.
    #[track_caller]
    fn search<V: Unit>(
        &self,
        f: impl FnOnce(&Array<E, U>) -> Array<E, V>,
    ) -> (Outcome<Array<E, U>, U>, Array<bool>) {
        let (function, shape) = ScalarFunction::new(NAME, E::DTYPE, |x| {
            let y = f(&Array::from_leaf(x));
            (vec![y.leaf().clone()], y.shape().to_vec())
        });
        if !shape.is_empty() {
            wrong_shape(NAME, &[&shape], "the function must give a scalar; `vmap` over more");
        }
        let call @ (_, at) = (NAME, user_site());
        let settings = [&self.ends[0], &self.ends[1], &self.tolerance].map(|x| x.leaf().clone());
        let Floats(operands) = stop_gradient(&Floats([&settings[..], &function.captured].concat()));
        let Floats(results) = detached(call, || {
            Floats(blaming(at, || {
                apply(&operands, |_, x| chandrupatla(&function, [x[0], x[1]], x[2], &x[3..]).into())
            }))
        });
        let [root, status, steps, width, is_bracketed] =
            std::array::from_fn(|i| results[i].clone());
        let (status, root) = (Stops::from_codes(status), Array::<E, U>::from_leaf(root));
        let extras = [status.converged().leaf().clone()];
        let parameters = if is_overloading() {
            // The step to the root has no unit, so it is a share of the range, which may have one.
            let range = stop_gradient(&(&self.ends[1] - &self.ends[0])).retyped::<One>();
            let point = |share: &Array<E>| root.retyped::<One>() + share * &range;
            let equation = |share: &Array<E>| function.call(point(share).leaf());
            let (none, inverse) = (Array::zeros([]), Arc::new(over_slope));
            point(&with_derivatives(call, &equation, &none, inverse, &extras)).retyped()
        } else {
            let equation = |x: &Array<E, U>| function.call(x.leaf());
            with_derivatives(call, &equation, &root, Arc::new(over_slope), &extras)
        };
        let value = without_derivative(
            call,
            "its last bracket",
            &function.captured,
            Array::from_leaf(width),
        );
        (
            Outcome { parameters, status, iterations: Array::from_leaf(steps), value },
            Array::from_leaf(is_bracketed),
        )
    }
}

fn over_slope(root: &AtRoot, right: &[Leaf]) -> Vec<Leaf> {
    root.unless_failed(right, &root.densely(right, |slope, right| right / slope))
}

/// A point, and the function's value there.
#[derive(Clone, Copy)]
struct Sample<'b> {
    x: Value<'b>,
    y: Value<'b>,
}

impl<'b> Sample<'b> {
    fn unless(self, condition: Value<'b>, other: Self) -> Self {
        Self { x: self.x.unless(condition, other.x), y: self.y.unless(condition, other.y) }
    }
}

/// The root lies between the `newest` sample and the `opposite` one. The `dropped` one is beyond the newest.
#[derive(Clone, Copy)]
struct Samples<'b> {
    newest: Sample<'b>,
    opposite: Sample<'b>,
    dropped: Sample<'b>,
}

impl<'b> Samples<'b> {
    fn from_values(values: &[Value<'b>]) -> Self {
        let [newest, opposite, dropped] =
            [0, 2, 4].map(|i| Sample { x: values[i], y: values[i + 1] });
        Self { newest, opposite, dropped }
    }

    /// The carries of the loop: whether it goes on, the number of `steps`, and the samples.
    fn carries(self, steps: Value<'b>, tolerance: Value<'b>) -> Vec<Value<'b>> {
        let goes_on = self.is_bracket() & !self.is_narrow(tolerance) & steps.less(MOST_STEPS);
        let samples = [self.newest, self.opposite, self.dropped].map(|sample| [sample.x, sample.y]);
        [&[goes_on, steps], samples.as_flattened()].concat()
    }

    fn best(self) -> Sample<'b> {
        self.newest.unless(self.opposite.y.abs().less(self.newest.y.abs()), self.opposite)
    }

    /// A NaN makes this false.
    fn is_bracket(self) -> Value<'b> {
        (self.newest.y.sign() * self.opposite.y.sign()).at_most(0.0)
    }

    /// The shortest step that is worth taking.
    fn resolution(self, tolerance: Value<'b>) -> Value<'b> {
        (tolerance.dtype().epsilon() * self.best().x.abs()).maximum(0.5 * tolerance)
    }

    fn is_narrow(self, tolerance: Value<'b>) -> Value<'b> {
        let width = (self.newest.x - self.opposite.x).abs();
        width.at_most(2.0 * self.resolution(tolerance)) | self.best().y.equal(0.0)
    }

    fn next_point(self, tolerance: Value<'b>) -> Value<'b> {
        let Self { newest: a, opposite: b, dropped: c } = self;
        let (place, height) = ((a.x - b.x) / (c.x - b.x), (a.y - b.y) / (c.y - b.y));
        let is_monotonic =
            (height * height).less(place) & ((1.0 - height) * (1.0 - height)).less(1.0 - place);
        let interpolated = (b.x - a.x) * (a.y / (b.y - a.y)) * (c.y / (b.y - c.y))
            + (c.x - a.x) * (a.y / (c.y - a.y)) * (b.y / (c.y - b.y));
        let x =
            a.x + (0.5 * (b.x - a.x)).unless(is_monotonic & interpolated.is_finite(), interpolated);
        let margin = self.resolution(tolerance);
        x.maximum(a.x.minimum(b.x) + margin).minimum(a.x.maximum(b.x) - margin)
    }

    fn with(self, newest: Sample<'b>) -> Self {
        let has_crossed = newest.y.less(0.0) ^ self.newest.y.less(0.0);
        Self {
            newest,
            opposite: self.opposite.unless(has_crossed, self.newest),
            dropped: self.newest.unless(has_crossed, self.opposite),
        }
    }
}

/// A `tolerance` above zero, so that the search for a root at zero ends.
fn positive<'b>(tolerance: Value<'b>, [from, to]: [Value<'b>; 2]) -> Value<'b> {
    let least = tolerance.dtype().least_normal();
    // `overload` may give the ends a unit, which a plain number would lack.
    match is_overloading() {
        true => tolerance.maximum(least.sqrt() * (to - from).abs()),
        false => tolerance.maximum(2.0 * least),
    }
}

/// The best point, its status, the number of steps, the last width, and whether the signs at the `ends` differ.
fn chandrupatla<'b>(
    function: &ScalarFunction,
    ends: [Value<'b>; 2],
    tolerance: Value<'b>,
    captured: &[Value<'b>],
) -> [Value<'b>; 5] {
    let (builder, tolerance) = (tolerance.builder, positive(tolerance, ends));
    let [from, to] = ends.map(|x| Sample { x, y: function.inline(x, captured)[0] });
    let first = Samples { newest: from, opposite: to, dropped: from };
    let carries = &first.carries(builder.index(0), tolerance);
    let operands = Loop { carries, streams: &[], captured: &[&[tolerance], captured].concat() };
    let results = builder.scan(Sweep::WHILE, operands, |_, step| {
        let (samples, tolerance) = (Samples::from_values(&step.carries[2..]), step.captured[0]);
        let x = samples.next_point(tolerance);
        let y = function.inline(x, &step.captured[1..])[0];
        samples.with(Sample { x, y }).carries(step.carries[1] + 1.0, tolerance)
    });

    let last = Samples::from_values(&results[2..]);
    let is_pole = from.y.abs().maximum(to.y.abs()).less(last.best().y.abs())
        & (POLE_GROWTH * last.dropped.y.abs()).less(last.newest.y.abs());
    let status = Stop::Stalled.unless(&[
        (last.is_bracket() & last.is_narrow(tolerance) & !is_pole, Stop::Converged),
        (last.newest.y.is_nan() | last.opposite.y.is_nan(), Stop::NotFinite),
        (!results[1].less(MOST_STEPS), Stop::IterationLimit),
    ]);
    let width = (last.newest.x - last.opposite.x).abs().cast(DType::F64);
    [last.best().x, status, results[1], width, first.is_bracket()]
}
