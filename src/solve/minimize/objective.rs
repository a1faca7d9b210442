//! A loss as a function of plain numbers: the steps from a point, each over its scale.

use crate::error::{Error, Result, Site, blaming, checked, fail};
use crate::hi::{Floats, HiType, Tangent, flatten, tangent_layout};
use crate::ir::DType;
use crate::run::{Closure, Leaf};
use crate::solve::bounds::{Blocked, Bound, Bounds, is_pressed};
use crate::solve::dense::{add_multiple, dot, norm, probe};
use crate::solve::implicit::minimum::AnyLoss;
use crate::solve::space::{attempt, flat, refuse, spread};
use crate::solve::staged::{Cached, Staged, types_of};
use crate::solve::unknowns::Unknowns;
use crate::transform::trace_function;
use covector_derive::Lower;
use std::cell::Cell;
use std::sync::Arc;

/// A loss as programs, each of which takes the point and then the data.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Loss {
    pub value: Staged,
    /// It gives the value, followed by the gradient.
    slopes: Staged,
    /// The Hessian times a direction, which it takes last.
    curvature: Cached<Result<Staged>>,
}

#[derive(Clone, Lower)]
pub(super) struct Given {
    pub start: Unknowns,
    /// What the loss captures.
    pub data: Floats,
    pub scales: Floats,
    pub bounds: Bounds,
}

/// Traces a `loss`, once.
pub(super) fn pose<X: HiType>(
    (name, at): (&'static str, Site),
    loss: &dyn Fn(&X) -> Leaf,
    scales: &Tangent<X>,
    bounds: &[Bound<X>],
    typed: &X,
) -> (Arc<Loss>, Given) {
    let start = Unknowns::of(name, at, typed);
    let scales = Floats(blaming(at, || spread(name, &tangent_layout(typed), scales)));
    let bounds = Bounds::new(bounds, typed, &start);
    let (Closure { program, captured }, _) =
        trace_function(name, |x| Floats(vec![loss(x)]), &flatten(typed).0);
    let given = Given { start: bounds.project(start), data: Floats(captured), scales, bounds };
    (Arc::new(Loss::new(Staged::new(program), &given.start)), given)
}

impl Loss {
    fn new(value: Staged, start: &Unknowns) -> Self {
        let (operation, at, result) = (start.space.name, start.space.at, value.outputs().remove(0));
        if !result.shape.is_empty() {
            let (shapes, problem) =
                (vec![result.shape.to_vec()], "the output must be a scalar; `sum` it".into());
            fail(Error::Shape { operation, shapes, problem, at });
        }
        let slopes = Staged::trace(operation, at, &value.inputs(), |inputs| {
            let (point, data) = inputs.split_at(start.arrays.len());
            let (value, gradient) = with_data(&value, data, |loss| {
                loss.value_and_gradient(&start.with(point.to_vec()))
            });
            [vec![value], gradient.0].concat()
        });
        Self { value, slopes, curvature: Cached::default() }
    }

    pub fn epsilon(&self) -> f64 {
        if self.slopes.program.computes_in(DType::F32) { DType::F32 } else { DType::F64 }.epsilon()
    }

    pub fn slopes(&self, x: &Unknowns, data: &Floats) -> Vec<Leaf> {
        self.slopes.call(x.arrays.iter().chain(&data.0))
    }

    /// It is an error if the loss has no second derivative.
    pub fn curvature(&self, like: &Unknowns) -> Result<&Staged> {
        let (space, inputs) = (&like.space, self.value.inputs());
        let product = |all: &[Leaf]| {
            let (point, data) = all[..inputs.len()].split_at(like.arrays.len());
            let direction = Floats(all[inputs.len()..].to_vec());
            with_data(&self.value, data, |loss| {
                loss.curvature(&like.with(point.to_vec()), &direction).0
            })
        };
        let types = [&inputs[..], &types_of(&like.zero_tangent().0)].concat();
        let traced =
            self.curvature.get(|| checked(|| Staged::trace(space.name, space.at, &types, product)));
        traced.as_ref().map_err(Clone::clone)
    }
}

/// Calls `f` with the loss whose `value` has this `data`.
pub(super) fn with_data<T>(
    value: &Staged,
    data: &[Leaf],
    f: impl FnOnce(&AnyLoss<Unknowns>) -> T,
) -> T {
    let function = &|x: &Unknowns| value.call(x.arrays.iter().chain(data)).remove(0);
    f(&AnyLoss { function, dtype: value.outputs()[0].dtype })
}

#[derive(Clone)]
pub(super) struct Iterate {
    pub x: Unknowns,
    pub value: f64,
    /// Times the scales. It is zero for each coordinate that is held.
    pub gradient: Vec<f64>,
    /// Each coordinate that the loss presses against its bound, with its slope.
    pub held: Vec<(usize, f64)>,
    /// It is empty if there are no bounds.
    pub blocked: Vec<Blocked>,
}

impl Iterate {
    pub fn is_finite(&self) -> bool {
        self.value.is_finite() && self.gradient.iter().all(|slope| slope.is_finite())
    }

    /// `vector`, with zeros for the coordinates that are held.
    pub fn released(&self, vector: &[f64]) -> Vec<f64> {
        let mut vector = vector.to_vec();
        self.held.iter().for_each(|&(j, _)| vector[j] = 0.0);
        vector
    }

    /// The gradient, with the slopes that are held too, where those are finite.
    pub fn whole_gradient(&self) -> Vec<f64> {
        let mut gradient = self.gradient.clone();
        self.held
            .iter()
            .filter(|(_, slope)| slope.is_finite())
            .for_each(|&(j, slope)| gradient[j] = slope);
        gradient
    }
}

pub(super) struct Objective<'a> {
    loss: &'a Loss,
    pub given: &'a Given,
    pub at: Site,
    /// The relative rounding error of its least precise arithmetic.
    pub epsilon: f64,
    pub scales: Vec<f64>,
    pub evaluations: Cell<usize>,
    /// Whether the Hessian's products have been exact so far.
    pub is_exact: Cell<bool>,
    /// Whether products alone have failed to settle a question about the Hessian.
    pub needs_matrix: Cell<bool>,
}

impl<'a> Objective<'a> {
    pub fn new(loss: &'a Loss, given: &'a Given) -> Self {
        let (at, epsilon) = (given.start.space.at, loss.epsilon());
        let (evaluations, is_exact, needs_matrix) =
            (Cell::new(0), Cell::new(true), Cell::new(false));
        Self {
            loss,
            given,
            at,
            epsilon,
            scales: flat(&given.scales, at),
            evaluations,
            is_exact,
            needs_matrix,
        }
    }

    /// The iterate at the start. It is an error unless the loss is finite there.
    pub fn first(&self) -> Iterate {
        let first = self.evaluate(self.given.start.clone());
        if !first.value.is_finite() {
            refuse(
                first.x.space.name,
                self.at,
                format!("needs a finite loss at the start, not {}", first.value),
            );
        }
        first
    }

    pub fn evaluate(&self, x: Unknowns) -> Iterate {
        self.evaluations.update(|count| count + 1);
        let numbers = flat(&Floats(self.loss.slopes(&x, &self.given.data)), self.at);
        let (mut gradient, blocked) = (self.scaled(&numbers[1..]), self.given.bounds.blocked(&x));
        let pressed = (0..blocked.len()).filter(|&j| is_pressed(blocked[j], gradient[j]));
        let held = Vec::from_iter(pressed.map(|j| (j, gradient[j])));
        held.iter().for_each(|&(j, _)| gradient[j] = 0.0);
        Iterate { x, value: numbers[0], gradient, held, blocked }
    }

    fn scaled(&self, vector: &[f64]) -> Vec<f64> {
        vector.iter().zip(&self.scales).map(|(x, scale)| x * scale).collect()
    }

    pub fn unscaled(&self, vector: &[f64]) -> Vec<f64> {
        vector.iter().zip(&self.scales).map(|(x, scale)| x / scale).collect()
    }

    /// `None` if the loss or its gradient fails at `x`, or is not finite.
    pub fn trial(&self, x: Unknowns) -> Option<Iterate> {
        attempt(|| self.evaluate(x)).filter(Iterate::is_finite)
    }

    /// The trial at `length` times `direction` from `x`, and that step once it has been rounded and clipped.
    pub fn moved(
        &self,
        x: &Unknowns,
        length: f64,
        direction: &[f64],
    ) -> Option<(Iterate, Vec<f64>)> {
        let step = Vec::from_iter(self.scaled(direction).iter().map(|x| length * x));
        let (x, taken) = x.moved(&step, &self.given.bounds)?;
        Some((self.trial(x)?, self.unscaled(&taken)))
    }

    /// The step back to the start, in the coordinates that are not held.
    pub fn way_back(&self, from: &Iterate) -> Vec<f64> {
        from.released(&self.unscaled(&from.x.step_to(&self.given.start)))
    }

    /// A change in a loss of this `value` that may be rounding error.
    pub fn noise(&self, value: f64) -> f64 {
        64.0 * self.epsilon * value.abs()
    }

    /// The rounding error of the loss near a point: what its slopes do not explain of its change over a few tiny
    /// steps, which go mostly along a `valley`.
    pub fn scatter(&self, at: &Iterate, valley: &[f64]) -> f64 {
        let shares = self.resolution(&at.x).into_iter().zip(probe(valley.len()));
        let mut step = Vec::from_iter(shares.map(|(blur, share)| share * blur));
        add_multiple(&mut step, self.epsilon.sqrt() / norm(valley), valley);
        let trials = [1.0, -2.0, 3.0, -5.0]
            .into_iter()
            .filter_map(|length| self.moved(&at.x, length, &step));
        let unexplained = |(trial, taken): (Iterate, Vec<f64>)| {
            let [near, far] = [at, &trial].map(|end| dot(&end.whole_gradient(), &taken));
            (trial.value - at.value - near.midpoint(far)).abs()
        };
        trials.map(unexplained).fold(0.0, f64::max)
    }

    /// The least step in each parameter that rounding does not blur.
    pub fn resolution(&self, x: &Unknowns) -> Vec<f64> {
        self.unscaled(&x.magnitudes()).iter().map(|size| 16.0 * self.epsilon * size).collect()
    }

    /// The Hessian times a `direction` of length about 1. A coordinate that is held stands apart, and curves up by
    /// its slope, so the tests of a minimum see only the others.
    pub fn curvature(&self, at: &Iterate, direction: &[f64]) -> Option<Vec<f64>> {
        let mut product =
            self.product(&at.x, &at.released(direction), &|product| at.released(product))?;
        for &(j, slope) in &at.held {
            product[j] = direction[j]
                * if slope.is_normal() { slope.abs() } else { at.value.abs().max(1.0) };
        }
        Some(product)
    }

    /// Where the loss has no second derivative, as with some custom rules, it is a difference of gradients.
    fn product(
        &self,
        x: &Unknowns,
        direction: &[f64],
        released: &dyn Fn(&[f64]) -> Vec<f64>,
    ) -> Option<Vec<f64>> {
        let exact = |product: &Staged| {
            let step = x.step(&self.scaled(direction));
            flat(
                &Floats(product.call(x.arrays.iter().chain(&self.given.data.0).chain(&step.0))),
                self.at,
            )
        };
        if self.is_exact.get()
            && let Ok(product) =
                self.loss.curvature(x).and_then(|product| checked(|| released(&exact(product))))
            && product.iter().all(|entry| entry.is_finite())
        {
            return Some(self.scaled(&product));
        }
        self.is_exact.set(false);
        let length = self.epsilon.cbrt();
        let [ahead, behind] =
            [self.moved(x, length, direction)?.0, self.moved(x, -length, direction)?.0];
        let changes = ahead.whole_gradient().into_iter().zip(behind.whole_gradient());
        Some(changes.map(|(a, b)| (a - b) / (2.0 * length)).collect())
    }
}
