//! Minima, differentiated as roots of the gradient.
//!
//! A parameter that is fixed moves with its start, and one at a bound moves with that bound. The gradient is
//! taken by the others.

use super::root::{AtRoot, Inverse, step_to_root};
use crate::array::{Array, Float};
use crate::composite::greatest;
use crate::hi::{Floats, HiType, Linear};
use crate::ir::{DType, Decomposition, Factors, Value};
use crate::run::{Leaf, apply};
use crate::solve::ConjugateGradient;
use crate::solve::bounds::Bounds;
use crate::solve::space::masked;
use crate::solve::staged::filled;
use crate::solve::unknowns::Unknowns;
use crate::transform::{hvp, jvp, stop_gradient, value_and_grad};
use std::sync::Arc;

/// With more parameters than this, the Hessian only multiplies vectors.
pub(in crate::solve) const LARGEST_DENSE: usize = 512;

/// A loss of either precision.
pub(in crate::solve) struct AnyLoss<'a, X> {
    pub function: &'a dyn Fn(&X) -> Leaf,
    pub dtype: DType,
}

impl<X: HiType<Tangent = Floats>> AnyLoss<'_, X> {
    fn typed<E: Float>(&self) -> impl Fn(&X) -> Array<E> {
        |x| Array::from_leaf((self.function)(x))
    }

    pub fn value_and_gradient(&self, x: &X) -> (Leaf, Floats) {
        fn untyped<E: Float>((value, gradient): (Array<E>, Floats)) -> (Leaf, Floats) {
            (value.leaf().clone(), gradient)
        }
        match self.dtype {
            DType::F32 => untyped(value_and_grad(self.typed::<f32>(), x)),
            _ => untyped(value_and_grad(self.typed::<f64>(), x)),
        }
    }

    pub fn curvature(&self, x: &X, direction: &Floats) -> Floats {
        match self.dtype {
            DType::F32 => hvp(self.typed::<f32>(), x, direction),
            _ => hvp(self.typed::<f64>(), x, direction),
        }
    }
}

/// A point that a solver has `found`, and what held it there.
pub(in crate::solve) struct Minimum<'a> {
    pub found: &'a Unknowns,
    pub start: &'a Unknowns,
    /// 1 for each coordinate that is not fixed, and 0 for the rest. It is empty if none is fixed.
    pub free: &'a [Leaf],
    pub bounds: &'a Bounds,
}

impl Minimum<'_> {
    /// 1 for each coordinate that is neither fixed nor at a bound. It is empty if nothing can be.
    pub fn interior(&self) -> Vec<Leaf> {
        if self.bounds.is_empty() {
            return self.free.to_vec();
        }
        let ([down, up], ones) =
            (self.bounds.sides(self.found), filled(&self.found.space.step.types, 1.0));
        let free = masked(&Floats(ones), self.free).0;
        apply(free.iter().chain(&down.add(&up).0), |_, values| {
            let (free, touches) = values.split_at(free.len());
            free.iter()
                .zip(touches)
                .map(|(free, touches)| free.unless(!touches.equal(0.0), 0.0))
                .collect()
        })
    }

    /// The same point, as a function of whatever the `loss` captures. The first of the `extras` says whether
    /// the solver converged.
    pub fn differentiable(
        &self,
        loss: &AnyLoss<Unknowns>,
        inverse: Arc<Inverse>,
        extras: &[Leaf],
    ) -> Unknowns {
        let (space, mask) = (&self.found.space, self.interior());
        let mut base = stop_gradient(self.found);
        if !self.free.is_empty() {
            let shift = stop_gradient(self.start).local(self.start);
            base = base.retract(&shift.sub(&masked(&shift, self.free)));
        }
        let base = self.bounds.project(base);
        let moved = |step: &Floats| base.retract(&masked(step, &mask));
        let along = AnyLoss { function: &|step| (loss.function)(&moved(step)), dtype: loss.dtype };
        // The equation of a coordinate that is held says that its step is zero.
        let equations = |step: &Floats| {
            let gradient = along.value_and_gradient(step).1;
            if mask.is_empty() { gradient } else { gradient.add(&step.sub(&masked(step, &mask))) }
        };
        moved(&step_to_root((space.name, space.at), &equations, &space.step.types, inverse, extras))
    }
}

/// An [`Inverse`] of a Hessian that may be singular, as it is where the loss has a symmetry. It gives NaN if the
/// right side has a part in the null space, since that derivative does not exist.
pub(in crate::solve) fn dense_hessian(root: &AtRoot, right: &[Leaf]) -> Vec<Leaf> {
    root.unless_failed(right, &root.densely(right, shifted_solve))
}

/// Factors the equilibrated matrix with a little added to its diagonal, and refines the solution.
fn shifted_solve<'b>(matrix: Value<'b>, right: Value<'b>) -> Value<'b> {
    const REFINEMENTS: usize = 3;
    let (epsilon, roots) = (matrix.dtype().epsilon(), matrix.diagonal().abs().sqrt());
    let roots = roots.unless(roots.equal(0.0), 1.0).as_column();
    let (matrix, right) = (matrix / roots / roots.adjoint(), right / roots);
    let lu = Decomposition::Lu.of(matrix + 64.0 * epsilon * matrix.identity_like());
    let factors = Factors::Lu { lower: lu[0], upper: lu[0], order: lu[1] };
    let residual = |x: Value<'b>| right - matrix.matmul(x, false);
    let first = factors.substitute(right, false, false);
    let x = (0..REFINEMENTS).fold(first, |x, _| x + factors.substitute(residual(x), false, false));
    let is_solved = greatest(&[residual(x)]).at_most(epsilon.cbrt() * greatest(&[right]));
    (x / roots).unless(!is_solved, f64::NAN)
}

/// The same by conjugate gradients. The extras after the first are the scales of the parameters.
pub(in crate::solve) fn iterative_hessian(root: &AtRoot, right: &[Leaf]) -> Vec<Leaf> {
    let scaled = |x: &Floats| x.zip(crate::ir::Binary::Mul, &Floats(root.extras[1..].to_vec()));
    let times = |x: &Floats| scaled(&jvp(root.equations, &root.origin, &scaled(x)).1);
    let count: usize = root.types.iter().map(|ty| ty.len()).sum();
    let solver = ConjugateGradient::new().max_iterations(1000 + 20 * count);
    let found = solver.try_solve(times, &scaled(&Floats(right.to_vec())), &root.origin);
    let (converged, solution) = (found.status.converged(), scaled(&found.parameters).0);
    let solution = apply([converged.leaf()].into_iter().chain(&solution), |_, values| {
        values[1..].iter().map(|x| x.unless(!values[0], f64::NAN)).collect()
    });
    root.unless_failed(right, &solution)
}
