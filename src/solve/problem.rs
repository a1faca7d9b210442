//! A typed least-squares problem, as the plain numbers that the iteration works on.

use super::marquardt::Problem;
use crate::error::Site;
use crate::hi::{HiType, Lower, numbers, sizes, tangent_layout};
use crate::ir::DType;
use crate::transform::Jit;

/// The Jacobian has the structure of the residuals, with a leading axis of parameters.
pub(super) struct Typed<'a, X: Lower, R: Lower> {
    pub at: Site,
    pub residuals: Jit<X, R, Function<'a, X, R>>,
    pub jacobian: Jit<X, R, Function<'a, X, R>>,
}

type Function<'a, X, R> = &'a dyn Fn(&X) -> R;

impl<X: HiType, R: Lower> Problem for Typed<'_, X, R> {
    type Point = X;

    fn epsilon(&self, x: &X) -> f64 {
        if self.residuals.computes_in(DType::F32, x) { DType::F32 } else { DType::F64 }.epsilon()
    }

    fn residuals(&self, x: &X) -> Vec<f64> {
        numbers(&self.residuals.call(x), self.at).concat()
    }

    fn columns(&self, x: &X) -> Vec<Vec<f64>> {
        let (n, parts) = (tangent_layout(x).len(), numbers(&self.jacobian.call(x), self.at));
        let column = |j: usize| {
            parts.iter().flat_map(move |part| &part[j * part.len() / n..][..part.len() / n])
        };
        (0..n).map(|j| column(j).copied().collect()).collect()
    }

    fn sizes(&self, x: &X) -> Vec<f64> {
        let sizes = sizes(x, 1.0 / 1024.0, self.at).concat().into_iter();
        sizes.map(|size| if size.is_finite() { size } else { 0.0 }).collect()
    }

    fn retract(&self, x: &X, step: &[f64]) -> (X, Vec<f64>) {
        let moved = x.retract(&tangent_layout(x).with_numbers(step.iter().copied()));
        let taken = numbers(&x.local(&moved), self.at).concat();
        (moved, taken)
    }
}
