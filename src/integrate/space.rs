//! The steps of a state of any type, as plain arrays that a solver can combine.
//!
//! A Runge-Kutta method adds up slopes that it found at different states. Where steps do not commute,
//! as with rotations, that sum is only of second order. So each slope is first carried into the chart
//! of the step's first state, as in Munthe-Kaas's methods. For arrays that adds no operation.

use crate::array::{Array, Float};
use crate::error::{Site, blaming, user_site};
use crate::hi::{Floats, HiType, Layout, Lower, Rate, flatten, scaled, tangent_layout};
use crate::ir::Value;
use crate::run::apply;
use crate::transform::jvp;
use crate::unit::{Inverse, Unit};

/// The tangents of states like one `X`. A *slope* is the arrays of such a tangent per SI unit of time.
pub(super) struct Space<X: HiType> {
    operation: &'static str,
    pub site: Site,
    pub tangent: Layout<<X::Tangent as Lower>::Meta>,
}

impl<X: HiType> Space<X> {
    #[track_caller]
    pub fn of(operation: &'static str, x: &X) -> Self {
        Self { operation, site: user_site(), tangent: tangent_layout(x) }
    }

    /// The arrays of a `rate`, which must have the tangent's structure and shapes.
    pub fn slope<T: Unit>(&self, rate: &Rate<X, T>) -> Floats {
        let (layout, _) = flatten(&scaled::<X::Tangent, Inverse<T>>(&self.tangent.zeros()));
        Floats(blaming(self.site, || layout.leaves_of_vector(self.operation, rate)))
    }

    pub fn moved(&self, x: &X, step: &Floats) -> X {
        blaming(self.site, || x.retract(&self.tangent.raise(step.0.clone())))
    }

    /// How fast `origin.local(x)` changes while `x` moves at this `slope`.
    pub fn seen_from(&self, origin: &X, x: &X, slope: &Floats) -> Floats {
        let seen = |step: &X::Tangent| origin.local(&x.retract(step));
        let (zero, slope) =
            (self.tangent.zeros::<X::Tangent>(), self.tangent.raise(slope.0.clone()));
        Floats::of(&blaming(self.site, || jvp(seen, &zero, &slope).1))
    }
}

/// The step `duration · Σ weights[i] · slopes[i]`, in each array's own precision.
pub(super) fn combined<E: Float>(
    duration: &Array<E>,
    weights: &[f64],
    slopes: &[&Floats],
) -> Floats {
    let (arrays, leaves) = (slopes[0].0.len(), slopes.iter().flat_map(|slope| &slope.0));
    Floats(apply([duration.leaf()].into_iter().chain(leaves), |_, values| {
        let step = |array: usize| {
            let terms = values[1 + array..].iter().step_by(arrays).zip(weights);
            let terms = terms.filter_map(|(&x, &weight)| match weight {
                0.0 => None,
                1.0 => Some(x),
                _ => Some(x * weight),
            });
            let sum = terms.reduce(|sum: Value, term| sum + term).expect("a weight is not zero");
            sum * values[0].cast(sum.dtype())
        };
        (0..arrays).map(step).collect()
    }))
}
