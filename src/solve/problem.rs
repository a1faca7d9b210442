//! A typed least-squares problem, as the plain numbers that the iteration works on.

use super::marquardt::Problem;
use crate::backend::Data;
use crate::error::{Site, or_fail};
use crate::hi::{HiType, Lower, flatten, map_leaves, tangent_layout};
use crate::ir::{DType, Type};
use crate::run::{Leaf, Purpose};
use crate::transform::Jit;

/// The Jacobian has the structure of the residuals, with a leading axis of parameters.
pub(super) struct Typed<'a, X: Lower, R: Lower> {
    pub at: Site,
    pub residuals: Jit<X, R, Function<'a, X, R>>,
    pub jacobian: Jit<X, R, Function<'a, X, R>>,
}

type Function<'a, X, R> = &'a dyn Fn(&X) -> R;

impl<X: Lower, R: Lower> Typed<'_, X, R> {
    /// The elements of each array.
    fn read(&self, value: &impl Lower) -> Vec<Vec<f64>> {
        let read = |leaf: &Leaf| or_fail(leaf.read(Purpose::Compute, self.at, Data::to_f64s));
        flatten(value).1.iter().map(read).collect()
    }
}

impl<X: HiType, R: Lower> Problem for Typed<'_, X, R> {
    type Point = X;

    fn epsilon(&self, x: &X) -> f64 {
        if self.residuals.computes_in(DType::F32, x) { f32::EPSILON.into() } else { f64::EPSILON }
    }

    fn residuals(&self, x: &X) -> Vec<f64> {
        self.read(&self.residuals.call(x)).concat()
    }

    fn columns(&self, x: &X) -> Vec<Vec<f64>> {
        let (n, parts) = (tangent_layout(x).len(), self.read(&self.jacobian.call(x)));
        let column = |j: usize| {
            parts.iter().flat_map(move |part| &part[j * part.len() / n..][..part.len() / n])
        };
        (0..n).map(|j| column(j).copied().collect()).collect()
    }

    /// Found by stretching every stored number a little, which works for any chart.
    fn sizes(&self, x: &X) -> Vec<f64> {
        const STRETCH: f64 = 1.0 / 1024.0;
        let stretched =
            map_leaves(
                x,
                |value| if value.dtype().is_float() { value * (1.0 - STRETCH) } else { value },
            );
        let size = |step: f64| if step.is_finite() { step.abs() / STRETCH } else { 0.0 };
        self.read(&x.local(&stretched)).concat().into_iter().map(size).collect()
    }

    fn retract(&self, x: &X, step: &[f64]) -> (X, Vec<f64>) {
        let (layout, mut step) = (tangent_layout(x), step.iter().copied());
        let leaf = |ty: &Type| {
            Leaf::from_data(&ty.shape, Data::from_f64s(ty.dtype, step.by_ref().take(ty.len())))
        };
        let moved = x.retract(&layout.raise(layout.types.iter().map(leaf)));
        let taken = self.read(&x.local(&moved)).concat();
        (moved, taken)
    }
}
