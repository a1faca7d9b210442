//! `square` and `powi` reach rules of their own, which know that both factors are one number.

use crate::harness::{check, on_every_device};
use covector::*;
use measured::Measured;

/// A mean, and its standard deviation to first order.
#[derive(HiType)]
struct Uncertain(Array, Array);

impl ArrayLike for Uncertain {
    type Element = f64;
    const ELEMENTWISE: bool = true;
}

#[rules]
impl Uncertain {
    fn lift(x: &Array) -> Self {
        Self(x.clone(), x.zeros_like())
    }

    fn mul(&self, other: &Self) -> Self {
        Self(&self.0 * &other.0, (&self.1 * &other.0).hypot(&self.0 * &other.1))
    }

    fn powi(op: &Operation, x: &Self) -> Self {
        let (power, exponent): (Array, _) = (op.apply([&x.0]), op.exponent().unwrap());
        Self(power.clone(), (f64::from(exponent) * power / &x.0).abs() * &x.1)
    }
}

/// It has no rule for `mul`, nor for `powi`.
#[derive(HiType)]
struct Span(Array, Array);

impl ArrayLike for Span {
    type Element = f64;
    const ELEMENTWISE: bool = true;
}

#[rules]
impl Span {
    fn square(&self) -> Self {
        Self(
            self.0.maximum(0.0).minimum(&self.1).square(),
            self.0.square().maximum(self.1.square()),
        )
    }
}

#[test]
fn a_rule_for_powi_serves_every_power_under_every_transform() {
    let x = Uncertain(Array::scalar(2.0), Array::scalar(0.5));
    let through = |f: &dyn Fn(&Array) -> Array, expected: [f64; 2]| {
        let y: Uncertain = overload(f, &x);
        check(&stack(0, [y.0, y.1]), &expected);
    };
    let cube = jit(Array::powi::<3>);
    on_every_device(|| {
        through(&|x| x.square(), [4.0, 2.0]);
        through(&|x| x.powi::<-2>(), [0.25, 0.125]);
        through(&|x| x * x, [4.0, 2_f64.sqrt()]);
        check(&cube(&x.0), &[8.0]);
        through(&cube, [8.0, 6.0]);
        through(&|x| vmap(Array::powi::<3>, &x.reshape([1])).reshape([]), [8.0, 6.0]);
        through(&|x| iterate(|x| (x.square(), ()), x, 2).0, [16.0, 16.0]);
        through(&|x| value_and_grad(Array::powi::<3>, x).0, [8.0, 6.0]);
        through(&|x| grad(Array::powi::<3>, x), [12.0, 6.0]);
        let slope = grad(|x| overload::<_, Uncertain>(Array::powi::<3>, x).1, &x);
        check(&stack(0, [slope.0, slope.1]), &[6.0, 12.0]);
    });
}

#[test]
fn a_power_without_a_rule_is_made_of_squares_and_products() {
    let span = Span(Array::scalar(-1.0), Array::scalar(2.0));
    let measured = Measured(Array::scalar(2.0), Array::scalar(0.0));
    on_every_device(|| {
        let y: Span = overload(Array::powi::<4>, &span);
        check(&stack(0, [y.0, y.1]), &[0.0, 16.0]);
        check(&overload::<_, Measured>(Array::powi::<5>, &measured).0, &[32.0]);
    });
}
