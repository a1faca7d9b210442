//! A type written by hand, whose tangent is not itself.

use crate::harness::{check, failure, on_every_device};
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

/// Components whose index is up or down, which is known at run time and flips under a gradient.
#[derive(Linear)]
struct Indexed<A> {
    components: A,
    #[hi(static, dual = |up| !up)]
    up: bool,
}

#[test]
fn metadata_may_change_under_the_gradient() {
    let x = Indexed { components: Array::from([1.0, 2.0]), up: true };
    let gradient = grad(|x| x.components.square().sum(), &x);
    assert_eq!((gradient.components.to_vec(), gradient.up), (vec![2.0, 4.0], false));
    check(&pair(&gradient, &x), &[10.0]);
    assert!(failure(|| &x - &gradient).contains("the static field `up` = false"));
    assert!(failure(|| pair(&x, &x)).contains("the static field `up`"));
    assert_eq!(check_hitype(&x), Ok(()));
}

#[test]
fn a_value_is_built_and_read_under_any_trace() {
    let f = |x: &Array| Positive(x.exp()).0.square();
    let (x, e) = (Array::scalar(0.0), 1_f64.exp());
    check(&jit(|x| grad(|x| jvp(f, x, &Array::scalar(1.0)).1, x))(&x), &[4.0]);
    check(
        &vmap(|x| cond(&x.less(1.0), || f(x), || x.clone()), &Array::from([0.5, 2.0])),
        &[e, 2.0],
    );
    check(&while_loop(|x| x.less(2.0), f, &x), &[e * e]);
    check(&overload::<_, Array>(|x| fold(|_, x| f(x), x, &Array::from([0.5])), &x), &[e]);
}
