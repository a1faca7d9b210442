//! A type from another crate, with a rule from a third.

use crate::harness::{check, failure, on_every_device};
use covector::solve::least_squares;
use covector::units::*;
use covector::*;
use measured::{Measured, Sensitivity, Shift};
use negation as _;

fn measured(mean: f64, sigma: f64) -> Measured {
    Measured(Array::scalar(mean), Array::scalar(sigma))
}

fn both(x: &Measured) -> Array {
    stack(0, [&x.0, &x.1])
}

#[test]
fn it_takes_at_most_fifty_lines() {
    assert!(include_str!("../../outside/measured/src/lib.rs").lines().count() <= 50);
}

#[test]
fn it_works_under_every_transform_on_every_device() {
    let x = measured(2.0, 0.5);
    // Its variance is 9σ², whose slope by log σ is twice that.
    let tripled = |x: &Measured| x.mul(&Measured::lift(&Array::scalar(3.0)));
    let loss = |x: &Measured| (tripled(x).1.square() + x.0.square()) * JOULE;
    let rows = Measured(Array::from([1.0, 2.0]), Array::from([3.0, 4.0]));
    on_every_device(|| {
        let gradient: Sensitivity<Energy> = grad(loss, &x);
        check(&stack(0, [gradient.0, gradient.1]), &[4.0, 4.5]);
        let change: Shift =
            jvp(Measured::exp, &x, &Shift(Array::scalar(1.0), Array::scalar(2.0))).1;
        check(&stack(0, [change.0, change.1]), &[2_f64.exp(), 3.0]);
        let h = hessian(loss, &x);
        check(&stack(0, [&h.0.0, &h.0.1, &h.1.0, &h.1.1]), &[2.0, 0.0, 0.0, 9.0]);

        check(
            &both(&vmap(|row| row.sub(&measured(1.0, 0.0)).log(), &rows.add(&rows))),
            &[0.0, 3_f64.ln(), 18_f64.sqrt(), 32_f64.sqrt() / 3.0],
        );
        check(&both(&jit(tripled)(&x)), &[6.0, 1.5]);
        let sums = |rows: &Measured| scan(Measured::add, measured(0.0, 0.0), rows);
        check(&both(&sums(&rows)), &[1.0, 3.0, 3.0, 5.0]);
        check(&grad(|rows| sums(rows).1.square().sum(), &rows).1, &[36.0, 32.0]);
        let chosen = |x: &Measured| cond(&x.0.less(1.5), || tripled(x), || x.clone());
        check(&grad(|rows| vmap(chosen, rows).0.sum(), &rows).0, &[3.0, 1.0]);

        let target = measured(-4.0, 1e-3);
        let fit = least_squares(|x| target.local(&tripled(x)), &x).unwrap();
        assert!(fit.report.converged());
        check(&both(&fit.parameters), &[-4.0 / 3.0, 1e-3 / 3.0]);
    });
    with_device(Device::Cpu, || check_hitype(&rows)).unwrap();
}

#[test]
fn plain_code_runs_on_it_with_plain_operands_on_either_side() {
    let rows = Measured(Array::from([1.0, 2.0]), Array::from([3.0, 4.0]));
    let f = |x: &Array| {
        let total = fold(|sum, x| sum + x, Array::scalar(1.0), &x.flip(0));
        concat(0, [10.0 - 2.0 * x, (-total * 3.0).insert_axis(0), <Array>::ones([1])])
    };
    on_every_device(|| {
        let y: Measured = overload(f, &rows);
        check(&both(&y), &[8.0, 6.0, -12.0, 1.0, 6.0, 8.0, 15.0, 0.0]);
        let spread = |rows: &Measured| overload::<_, Measured>(f, rows).1.square().sum();
        check(&grad(spread, &rows).1, &[26.0 * 9.0, 26.0 * 16.0]);
    });
}

#[test]
fn a_derivative_inside_needs_only_the_rules_that_it_uses() {
    let slope: Measured = overload(|x: &Array| grad(|x| (2.0 * x).exp(), x), &measured(0.0, 0.1));
    check(&both(&slope), &[2.0, 0.4]);
    // The dead `sin` is never asked for.
    let y: Measured = overload(|x: &Array| (x.sin(), x + 1.0).1, &measured(0.0, 0.1));
    check(&both(&y), &[1.0, 0.1]);
}

#[test]
fn a_custom_derivative_is_not_replayed_on_a_type_that_is_not_linear() {
    let f = |x: &Measured| -> Measured {
        overload(|x: &Array| custom_jvp(Array::exp, |_, y, dx| y * dx, x), x)
    };
    check(&both(&f(&measured(0.0, 0.1))), &[1.0, 0.1]);
    let message = failure(|| grad(|x| f(x).1, measured(0.0, 0.1)));
    assert!(message.contains("cannot be replayed on a `Measured`"), "{message}");
}
