//! A loss as a function of plain numbers: the steps from a point, each over its scale.

use crate::array::{Array, Float};
use crate::custom::copy;
use crate::error::{Site, blaming, checked};
use crate::hi::{Floats, HiType, Tangent, tangent_layout};
use crate::ir::DType;
use crate::solve::space::{attempt, flat, magnitudes, refuse, retracted, spread};
use crate::transform::{Jit, hvp, value_and_grad};
use crate::unit::Unit;
use std::cell::Cell;

pub(super) struct Iterate<X> {
    pub x: X,
    pub value: f64,
    /// Times the scales.
    pub gradient: Vec<f64>,
}

impl<X: HiType> Iterate<X> {
    pub fn is_finite(&self) -> bool {
        self.value.is_finite() && self.gradient.iter().all(|slope| slope.is_finite())
    }

    pub fn copy(&self) -> Self {
        Self { x: copy(&self.x), value: self.value, gradient: self.gradient.clone() }
    }
}

pub(super) struct Objective<'a, X> {
    pub at: Site,
    /// The relative rounding error of its least precise arithmetic.
    pub epsilon: f64,
    pub scales: Vec<f64>,
    pub evaluations: Cell<usize>,
    /// Whether the Hessian's products have been exact so far.
    pub is_exact: Cell<bool>,
    /// The value, followed by the gradient.
    slopes: &'a dyn Fn(&X) -> Vec<f64>,
    curvature: &'a dyn Fn(&X, &[f64]) -> Vec<f64>,
}

/// Runs `search` on the objective of `loss`, from `start`. The loss is traced once.
pub(super) fn with_objective<X: HiType, E: Float, U: Unit, T>(
    name: &'static str,
    at: Site,
    loss: &dyn Fn(&X) -> Array<E, U>,
    scales: &Tangent<X>,
    start: &X,
    search: impl FnOnce(&Objective<X>, Iterate<X>) -> T,
) -> T {
    let slopes = Jit::new(name, |x: &X| blaming(at, || value_and_grad(loss, x)));
    let curvature = Jit::new(name, |(x, step): &(X, Tangent<X>)| hvp(loss, x, step));
    let layout = tangent_layout(start);
    let objective = Objective {
        at,
        epsilon: if slopes.computes_in(DType::F32, start) { DType::F32 } else { DType::F64 }
            .epsilon(),
        scales: flat(&Floats(blaming(at, || spread(name, &layout, scales))), at),
        evaluations: Cell::new(0),
        is_exact: Cell::new(true),
        slopes: &|x| flat(&slopes.call(x), at),
        curvature: &|x, step| {
            flat(&curvature.call(&(copy(x), layout.with_numbers(step.iter().copied()))), at)
        },
    };
    let start = objective.evaluate(copy(start));
    if !start.value.is_finite() {
        refuse(name, at, format!("needs a finite loss at the start, not {}", start.value));
    }
    search(&objective, start)
}

impl<X: HiType> Objective<'_, X> {
    fn evaluate(&self, x: X) -> Iterate<X> {
        self.evaluations.update(|count| count + 1);
        let numbers = (self.slopes)(&x);
        Iterate { x, value: numbers[0], gradient: self.scaled(&numbers[1..]) }
    }

    fn scaled(&self, vector: &[f64]) -> Vec<f64> {
        vector.iter().zip(&self.scales).map(|(x, scale)| x * scale).collect()
    }

    pub fn unscaled(&self, vector: &[f64]) -> Vec<f64> {
        vector.iter().zip(&self.scales).map(|(x, scale)| x / scale).collect()
    }

    /// `None` if the loss or its gradient fails at `x`, or is not finite.
    pub fn trial(&self, x: X) -> Option<Iterate<X>> {
        attempt(|| self.evaluate(x)).filter(Iterate::is_finite)
    }

    /// The trial at `length` times `direction` from `x`, and that step once it has been rounded.
    pub fn moved(&self, x: &X, length: f64, direction: &[f64]) -> Option<(Iterate<X>, Vec<f64>)> {
        let step = Vec::from_iter(self.scaled(direction).iter().map(|x| length * x));
        let (x, taken) = retracted(x, &step, self.at)?;
        Some((self.trial(x)?, self.unscaled(&taken)))
    }

    pub fn step_between(&self, from: &X, to: &X) -> Vec<f64> {
        self.unscaled(&flat(&from.local(to), self.at))
    }

    /// A change in a loss of this `value` that may be rounding error.
    pub fn noise(&self, value: f64) -> f64 {
        64.0 * self.epsilon * value.abs()
    }

    /// The least step in each parameter that rounding does not blur.
    pub fn resolution(&self, x: &X) -> Vec<f64> {
        let sizes = self.unscaled(&magnitudes(x, self.at));
        sizes.iter().map(|size| 16.0 * self.epsilon * size).collect()
    }

    /// The Hessian times a `direction` of length about 1. Where the loss has no second derivative,
    /// as with some custom rules, it is a difference of gradients.
    pub fn curvature(&self, x: &X, direction: &[f64]) -> Option<Vec<f64>> {
        if self.is_exact.get()
            && let Ok(product) = checked(|| (self.curvature)(x, &self.scaled(direction)))
            && product.iter().all(|entry| entry.is_finite())
        {
            return Some(self.scaled(&product));
        }
        self.is_exact.set(false);
        let length = self.epsilon.cbrt();
        let (ahead, behind) =
            (self.moved(x, length, direction)?.0, self.moved(x, -length, direction)?.0);
        let changes = ahead.gradient.iter().zip(&behind.gradient);
        Some(changes.map(|(a, b)| (a - b) / (2.0 * length)).collect())
    }
}
