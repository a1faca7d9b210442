//! The parameters of a solver, without their type.

use super::bounds::Bounds;
use super::space::{attempt, flat, stays_inside};
use super::staged::{Staged, filled};
use crate::error::{Site, blaming};
use crate::hi::{Floats, HiType, Layout, Lower, flatten, sizes, tangent_layout};
use crate::ir::Type;
use crate::run::Leaf;
use std::sync::Arc;

/// What a [`HiType`] says of its values: how a step moves one, and the step between two.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Space {
    pub point: Vec<Type>,
    pub step: Layout<usize>,
    pub retract: Staged,
    local: Staged,
    /// The solver, and the line that called it.
    pub name: &'static str,
    pub at: Site,
}

#[derive(Clone)]
pub(super) struct Unknowns {
    pub space: Arc<Space>,
    pub arrays: Vec<Leaf>,
}

impl Unknowns {
    pub fn of<X: HiType>(name: &'static str, at: Site, x: &X) -> Self {
        let ((point, arrays), step) = (flatten(x), blaming(at, || tangent_layout(x)));
        let raise = |arrays: &[Leaf]| point.raise::<X>(arrays.iter().cloned());
        let retract = Staged::trace(name, at, &[&point.types[..], &step.types].concat(), |all| {
            let moved = raise(all).retract(&step.raise(all[arrays.len()..].iter().cloned()));
            point.leaves_of(name, &moved)
        });
        let local = Staged::trace(name, at, &[&point.types[..]; 2].concat(), |all| {
            flatten(&raise(all).local(&raise(&all[arrays.len()..]))).1
        });
        let step = Layout { meta: step.types.len(), types: step.types };
        Self {
            space: Arc::new(Space { point: point.types, step, retract, local, name, at }),
            arrays,
        }
    }

    /// Another point of the same space.
    pub fn with(&self, arrays: Vec<Leaf>) -> Self {
        Self { space: self.space.clone(), arrays }
    }

    /// The number of coordinates of a step.
    pub fn len(&self) -> usize {
        self.space.step.len()
    }

    pub fn step(&self, numbers: &[f64]) -> Floats {
        self.space.step.with_numbers(numbers.iter().copied())
    }

    /// The point within the `bounds` that `step` leads to, and the step that this is once it has been
    /// rounded and clipped. `None` if it fails, or [leaves the space](stays_inside).
    pub fn moved(&self, step: &[f64], bounds: &Bounds) -> Option<(Self, Vec<f64>)> {
        let outcome = attempt(|| {
            let moved = bounds.project(self.retract(&self.step(step)));
            let taken = self.step_to(&moved);
            (moved, taken)
        });
        outcome.filter(|(_, taken)| stays_inside(taken))
    }

    pub fn step_to(&self, other: &Self) -> Vec<f64> {
        flat(&self.local(other), self.space.at)
    }

    /// The magnitude of each coordinate, to which its rounding error is proportional.
    pub fn magnitudes(&self) -> Vec<f64> {
        let sizes = sizes(self, SHRINKAGE, self.space.at).concat().into_iter();
        sizes.map(|size| if size.is_finite() { size } else { 0.0 }).collect()
    }
}

/// The share by which a point is shrunk to find its [magnitudes](Unknowns::magnitudes).
pub(super) const SHRINKAGE: f64 = 1.0 / 1024.0;

impl Lower for Unknowns {
    type Meta = Arc<Space>;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Arc<Space> {
        leaves.extend_from_slice(&self.arrays);
        self.space.clone()
    }

    fn raise(space: &Arc<Space>, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self { space: space.clone(), arrays: leaves.take(space.point.len()).collect() }
    }
}

impl HiType for Unknowns {
    type Tangent = Floats;

    fn retract(&self, step: &Floats) -> Self {
        self.with(self.space.retract.call(self.arrays.iter().chain(&step.0)))
    }

    fn local(&self, other: &Self) -> Floats {
        Floats(self.space.local.call(self.arrays.iter().chain(&other.arrays)))
    }

    fn zero_tangent(&self) -> Floats {
        Floats(filled(&self.space.step.types, 0.0))
    }
}
