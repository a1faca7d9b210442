//! `cond` and `while_loop`, where rows differ and where a branch would go wrong.

use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::units::*;
use covector::*;

#[test]
fn the_branch_that_is_not_taken_neither_fails_nor_contributes() {
    let table = Array::from([10.0, 20.0]);
    let guarded = |x: &Array| {
        cond(&(x.greater(0.0) & x.less(2.0)), || x.sqrt() * table.take(0, &x.cast::<i32>()), || -x)
    };
    on_every_device(|| {
        let xs = Array::from([-1.0, 1.0, f64::NAN, 7.0, 0.25]);
        let slopes = [-1.0, 10.0, -1.0, -1.0, 10.0];
        check(&vmap(guarded, &xs), &[1.0, 20.0, f64::NAN, -7.0, 5.0]);
        check(&vmap(|x| grad(guarded, x), &xs), &slopes);
        check(&grad(|xs| vmap(guarded, xs).sum(), &xs), &slopes);
        check(&vmap(guarded, &Array::from([5.0, 6.0])), &[-5.0, -6.0]);
        check(
            &vmap(|xs| vmap(guarded, xs), &Array::from([[5.0, 6.0], [1.0, 9.0]])),
            &[-5.0, -6.0, 20.0, -9.0],
        );
        check(&scan_map(|(), x| ((), guarded(x)), (), &Array::from([9.0, 1.0])).1, &[-9.0, 20.0]);

        let floored = |x: &Array| cond(&x.greater(0.0), || x.clone(), || x.zeros_like()).sqrt();
        check(&grad(floored, Array::scalar(-1.0)), &[0.0]);
        check(&jvp(floored, Array::scalar(-1.0), &Array::scalar(1.0)).1, &[0.0]);
    });
}

#[test]
fn a_branch_that_is_taken_still_fails() {
    on_every_device(|| {
        let look_up = |i: &Array<i32>| {
            cond(&i.less(5), || Array::from([1.0]).take(0, i), || Array::scalar(0.0))
        };
        let message = failure(|| vmap(look_up, &Array::from([9, 0, 3])));
        assert!(message.starts_with("`take` got the index 3, for a length of 1"), "{message}");
    });
}

#[test]
fn each_row_of_a_while_loop_stops_by_itself() {
    // It doubles the length until that reaches a metre, and would then read past the table's end.
    let factors = Array::from([2.0, 2.0, 2.0]);
    let grow = |x: &Length| {
        let step = |(x, i): &(Length, Array<i32>)| (x * factors.take(0, i), i + 1);
        while_loop(|(x, _)| x.less(1.0 * M), step, &(x.clone(), Array::scalar(0))).0.square()
    };
    on_every_device(|| {
        let xs = Array::from([0.125, 3.0, 0.5]) * M;
        check(&vmap(grow, &xs), &[1.0, 9.0, 1.0]);
        let slopes: Length = grad(|xs| vmap(grow, xs).sum(), &xs);
        check(&slopes, &[16.0, 6.0, 4.0]);
        check(&vmap(|x| grad(grow, x), &xs), &[16.0, 6.0, 4.0]);
    });
}

#[test]
fn a_row_that_has_stopped_cannot_hang_an_inner_loop() {
    // The inner loop would never end for a count of zero.
    let inner = |n: &Array<i32>| while_loop(|k| k.not_equal(1), |k| k.floor_divide(2), n);
    let countdown = |n: &Array<i32>| while_loop(|n| n.greater(0), |n| n - inner(n), n);
    on_every_device(|| assert_eq!(vmap(countdown, &Array::from([0, 3, -1])).to_vec(), [0, 0, -1]));
}

#[test]
fn a_loop_that_never_runs_raises_no_error() {
    on_every_device(|| {
        let never = |x: &Array| {
            while_loop(|x| x.less(0.0), |x| x + <Array>::zeros([2, 2]).inverse().sum(), x)
        };
        check(&grad(never, Array::scalar(1.0)), &[1.0]);
    });
}

/// Reversing a loop nests more of them, which must not make the compiler's work explode.
#[test]
fn nested_while_loops_have_second_derivatives() {
    let twice = |f: &dyn Fn(&Array) -> Array, x: &Array| {
        while_loop(|(_, i)| i.less(2), |(x, i)| (f(x), i + 1), &(x.clone(), Array::scalar(0))).0
    };
    let (f, one) = (|x: &Array| twice(&|x| twice(&Array::square, x), x), Array::scalar(1.0));
    with_device(Device::Cpu, || {
        check(&hessian(f, &one), &[240.0]);
        check(&grad(|x| grad(f, x), &one), &[240.0]);
    });
}

/// There are 1,024 slots, so this fills several chunks and part of another.
#[test]
fn a_long_while_loop_reverses_as_a_counted_loop_does() {
    let step = |x: &Array, rate: &Array| x + rate * x.cos();
    let counted = |(x, rate): &(Array, Array)| iterate(|x| (step(x, rate), ()), x, 2500).0;
    let conditional = |(x, rate): &(Array, Array)| {
        while_loop(
            |(_, i)| i.less(2500),
            |(x, i)| (step(x, rate), i + 1),
            &(x.clone(), Array::scalar(0)),
        )
        .0
    };
    let point = (Array::scalar(0.1), Array::scalar(1e-3));
    let both = |f: &dyn Fn(&(Array, Array)) -> Array| {
        let (first, second) = (grad(f, &point), grad(|point| grad(f, point).1, &point));
        numbers(&stack(0, [first.0, first.1 * 1e-3, second.0 * 1e-3, second.1 * 1e-6]))
    };
    with_device(Device::Cpu, || {
        assert_near(&both(&conditional), &both(&counted), 1e-11, "the derivatives")
    });
}
