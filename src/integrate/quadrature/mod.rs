//! Adaptive quadrature: its settings and its result.

mod bisection;
mod jumps;
mod peaks;
mod pieces;
mod range;
mod rules;
mod walk;

use super::samples::floats;
use crate::array::{Array, Float};
use crate::custom::ScalarFunction;
use crate::error::{blaming, user_site, wrong_argument, wrong_shape};
use crate::hi::{
    Argument, Floats, Linear, Scaled, converted, flatten, map_leaves, same_structure, scaled,
};
use crate::ir::{DType, Problem, Type, broadcast_shapes};
use crate::run::{Leaf, apply, is_overloading};
use crate::transform::stop_gradient;
use crate::unit::{One, Unit, halves};
use covector::Lower;
use rules::{Settings, integrate};

const NAME: &str = "quad";
const MOST_INTERVALS: usize = 1 << 20;

/// The integral of `f` from one scalar to another, either of which may be infinite.
///
/// It is [`Quadrature::integrate`] with the default settings.
///
/// # Panics
/// As that does, and if the integral does not converge.
///
/// ```
/// use covector::integrate::quad;
/// use covector::units::*;
///
/// let weight = |r: &Length| constants::G * (5.972e24 * KG) * (1.0 * KG) / r.square();
/// let escape: Energy = quad(weight, 6371.0 * KM, f64::INFINITY * M);
/// assert_eq!(format!("{:.2}", escape.value_in(JOULE) / 1e6), "62.56");
/// ```
#[track_caller]
pub fn quad<Y: Linear, E: Float, U: Unit>(
    f: impl FnOnce(&Array<E, U>) -> Y,
    from: impl Argument<Array<E, U>>,
    to: impl Argument<Array<E, U>>,
) -> Scaled<Y, U> {
    Quadrature::new(from, to).integrate(f).converged_value()
}

/// Adaptive quadrature, which halves the interval with the worst error until each number meets its tolerance.
///
/// It works under every transform. A derivative is the integral of the integrand's derivative, with an error control
/// of its own, and is NaN if that fails. It includes that a jump moves.
///
/// ```
/// use covector::integrate::Quadrature;
/// use covector::units::*;
///
/// let current = |t: &Time| 2.0 * AMPERE * (-t / (3.0 * MS)).exp();
/// let charge = Quadrature::new(0.0 * S, f64::INFINITY * S).scale(1.0 * MS).integrate(current);
/// assert_eq!(format!("{:.9}", charge.value), "0.006000000 C");
/// assert!(charge.converged.item() && charge.error.value_in(COULOMB).item() < 1e-10);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Quadrature<E: Float = f64, U: Unit = One> {
    from: Array<E, U>,
    to: Array<E, U>,
    scale: Option<Array<E, U>>,
    relative: Option<f64>,
    max_intervals: usize,
}

/// What a [`Quadrature`] gives.
#[derive(Debug, Clone, PartialEq, Lower)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Integral<I> {
    /// The best estimate, whether or not it has converged.
    pub value: I,
    /// An estimate of the error in each of its numbers, which is usually far too large. It has no derivative.
    pub error: I,
    /// Whether each of those meets the tolerance.
    pub converged: Array<bool>,
}

impl<I: Lower> Integral<I> {
    /// The value.
    ///
    /// # Panics
    /// Unless it has converged.
    #[track_caller]
    pub fn converged_value(&self) -> I {
        let problem = Problem::Stated(
            "did not reach its tolerance; the integral may diverge, or need more intervals, or need to be \
             split at a singularity. `Quadrature::integrate` gives the estimate so far",
        );
        let (layout, leaves) = flatten(&self.value);
        layout.raise(apply([self.converged.leaf()].into_iter().chain(&leaves), |_, x| {
            x[1..]
                .iter()
                .map(|y| y.check(NAME, problem, (!x[0]).align_left(y.rank()), None))
                .collect()
        }))
    }
}

impl<E: Float, U: Unit> Quadrature<E, U> {
    /// Either end may be infinite, and `to` may be below `from`.
    ///
    /// # Panics
    /// Unless they are scalars, and not NaN.
    #[track_caller]
    pub fn new(from: impl Argument<Array<E, U>>, to: impl Argument<Array<E, U>>) -> Self {
        let (from, to) = (&*from.lend(), &*to.lend());
        if from.ndim() > 0 || to.ndim() > 0 {
            let problem = "the ends must be scalars; `vmap` over more";
            wrong_shape(NAME, &[from.shape(), to.shape()], problem);
        }
        let from =
            from.refuse_where(&(from.is_nan() | to.is_nan()), NAME, "got an end that is NaN");
        Self { from, to: to.clone(), scale: None, relative: None, max_intervals: 256 }
    }

    /// For an infinite range, the `distance` from the finite end, or from zero, within which much of the integral lies.
    /// A factor of 1,000 either way does little harm.
    ///
    /// The default is the magnitude of the finite end, and at least 1 for a plain number. If that leaves zero, it is
    /// an error to give none.
    ///
    /// # Panics
    /// Unless it is a finite scalar above zero.
    #[track_caller]
    pub fn scale(self, distance: impl Argument<Array<E, U>>) -> Self {
        let distance = &*distance.lend();
        if distance.ndim() > 0 {
            wrong_shape(NAME, &[distance.shape()], "the scale must be a scalar");
        }
        let is_wrong = !(distance.greater(distance.zeros_like()) & distance.is_finite());
        let problem = "needs a finite scale above zero";
        Self { scale: Some(distance.refuse_where(&is_wrong, NAME, problem)), ..self }
    }

    /// The tolerated error, as a share of each number. The default is 1.5·10⁻⁸, or 3·10⁻⁴ if anything is computed
    /// in `f32`. An error of 20 ε in the integral of the magnitude is always tolerated, so that zero converges.
    ///
    /// # Panics
    /// Unless it is at least 0, and below 1.
    #[track_caller]
    pub fn relative(self, share: f64) -> Self {
        if !(0.0..1.0).contains(&share) {
            wrong_argument(NAME, format!("needs a relative tolerance from 0 to 1, not {share}"));
        }
        Self { relative: Some(share), ..self }
    }

    /// How many intervals it may make from one crossing of a switch to the next, each of which costs 42 evaluations.
    /// The default is 256.
    ///
    /// # Panics
    /// Unless that is from 2 to 2²⁰.
    #[track_caller]
    pub fn max_intervals(self, count: usize) -> Self {
        if !(2..=MOST_INTERVALS).contains(&count) {
            wrong_argument(NAME, format!("takes 2 to {MOST_INTERVALS} intervals, not {count}"));
        }
        Self { max_intervals: count, ..self }
    }

    /// Integrates `f`, which takes one point and may return any vector. Failing to converge is no error.
    ///
    /// # Panics
    /// If the range needs a [`scale`](Self::scale), and has none.
    #[track_caller]
    pub fn integrate<Y: Linear>(
        &self,
        f: impl FnOnce(&Array<E, U>) -> Y,
    ) -> Integral<Scaled<Y, U>> {
        self.run(f, None)
    }

    /// The same, but an `absolute` error is tolerated too. Each of its arrays broadcasts to that of the integral.
    ///
    /// # Panics
    /// Also if one is negative.
    #[track_caller]
    pub fn integrate_within<Y: Linear>(
        &self,
        f: impl FnOnce(&Array<E, U>) -> Y,
        absolute: impl Argument<Scaled<Y, U>>,
    ) -> Integral<Scaled<Y, U>> {
        let absolute = &*absolute.lend();
        self.run(f, Some(absolute))
    }

    #[track_caller]
    fn run<Y: Linear>(
        &self,
        f: impl FnOnce(&Array<E, U>) -> Y,
        absolute: Option<&Scaled<Y, U>>,
    ) -> Integral<Scaled<Y, U>> {
        let (integrand, layout) = ScalarFunction::new(NAME, E::DTYPE, |x| {
            let (layout, leaves) = floats(NAME, &scaled::<Y, U>(&f(&Array::from_leaf(x))));
            (leaves, layout)
        });
        let absolute = match absolute {
            Some(absolute) => {
                check_broadcasts(&flatten(absolute).0.types, &layout.types);
                non_negative(&converted(&layout, absolute))
            }
            None => rules::no_tolerances(&integrand),
        };
        let width = if integrand.program.computes_in(DType::F32) { DType::F32 } else { E::DTYPE };
        let settings = Settings {
            ends: Floats(vec![self.from.leaf().clone(), self.to.leaf().clone()]),
            scale: stop_gradient(&Floats(vec![self.chosen_scale().leaf().clone()])),
            absolute: stop_gradient(&absolute),
            relative: self.relative.unwrap_or(width.epsilon().sqrt()),
            max_intervals: self.max_intervals,
            with_units: is_overloading(),
        };
        let estimate = blaming(user_site(), || integrate(integrand, settings));
        Integral {
            value: layout.raise(estimate.value.0),
            error: layout.raise(stop_gradient(&estimate.error).0),
            converged: estimate.converged,
        }
    }

    #[track_caller]
    fn chosen_scale(&self) -> Array<E> {
        if let Some(scale) = &self.scale {
            return scale.retyped();
        }
        let ends = [&self.from, &self.to].map(Array::retyped::<One>);
        let [from, to] =
            ends.each_ref().map(|end| end.is_finite().select::<E, _, _>(end.abs(), 0.0));
        let scale = from.maximum(to);
        // `overload` may give a unit to any end that is no constant.
        let may_gain_unit = is_overloading() && ends.iter().any(|end| !end.leaf().is_constant());
        if halves::<U>() == halves::<One>() && !may_gain_unit {
            return scale.maximum(1.0);
        }
        let is_missing = scale.equal(0.0) & !(ends[0].is_finite() & ends[1].is_finite());
        let problem = "needs a typical size of its variable for this infinite range; give `Quadrature::scale`";
        scale.refuse_where(&is_missing, NAME, problem)
    }
}

#[track_caller]
fn check_broadcasts(tolerances: &[Type], integrals: &[Type]) {
    same_structure(NAME, "array count", &integrals.len(), &tolerances.len());
    for (tolerance, integral) in tolerances.iter().zip(integrals) {
        if broadcast_shapes(&tolerance.shape, &integral.shape).as_ref() != Some(&integral.shape) {
            let problem = "each absolute tolerance must broadcast to its array of the integral";
            wrong_shape(NAME, &[&integral.shape, &tolerance.shape], problem);
        }
    }
}

#[track_caller]
fn non_negative(tolerances: &[Leaf]) -> Floats {
    let problem = Problem::Stated("needs absolute tolerances that are not negative");
    map_leaves(&Floats(tolerances.into()), |x| x.check(NAME, problem, !(-x).at_most(0.0), None))
}
