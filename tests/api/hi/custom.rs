//! A type written by hand, whose tangent is not itself.

use crate::harness::{check, on_every_device};
use covector::solve::least_squares;
use covector::*;

/// A positive number, whose steps are logarithms of ratios.
struct Positive(Array);

impl Lower for Positive {
    type Meta = ();

    fn lower(&self, leaves: &mut Vec<Leaf>) {
        self.0.lower(leaves);
    }

    fn raise(meta: &(), leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self(Array::raise(meta, leaves))
    }
}

impl HiType for Positive {
    type Tangent = Array;

    fn retract(&self, step: &Array) -> Self {
        Self(&self.0 * step.exp())
    }

    fn local(&self, other: &Self) -> Array {
        (&other.0 / &self.0).log()
    }
}

#[test]
fn derivatives_are_taken_in_the_types_chart() {
    let (x, one) = (Positive(Array::scalar(3.0)), Array::scalar(1.0));
    let square = |x: &Positive| x.0.square();
    // The logarithm of 1 + x, as a function of that of x, has slope x / (1 + x).
    let shift = |x: &Positive| Positive(&x.0 + 1.0);
    on_every_device(|| {
        check(&grad(square, &x), &[18.0]);
        check(&hessian(square, &x), &[36.0]);
        check(&jvp(shift, &x, &one).1, &[0.75]);
        check(&vjp(shift, &x).1.pull(&one), &[0.75]);
        check(&hessian(shift, &x), &[3.0 / 16.0]);
        check(&grad(|x| grad(shift, x), &x), &[3.0 / 16.0]);
        check(&least_squares(|x| square(x) - 1e-6, &x).unwrap().parameters.0, &[1e-3]);
    });
}
