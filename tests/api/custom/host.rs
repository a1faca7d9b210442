//! Plain Rust as a step of a program.

use super::rules::everywhere;
use crate::harness::{check, failure, on_every_device};
use covector::ndarray::{ArrayD, ArrayViewD, Axis};
use covector::units::*;
use covector::*;
use std::cell::Cell;

#[primitive(jvp = |(quarters, x), _, (_, dx)| wave(quarters + 1, x) * dx)]
fn wave(quarters: i32, x: &Array) -> Array {
    on_host(
        move |x| x.mapv(|x| (x + f64::from(quarters) * std::f64::consts::FRAC_PI_2).sin()),
        x,
        x,
    )
}

#[test]
fn host_code_with_a_rule_works_under_every_transform() {
    let x = Array::from([0.3, -1.1, 0.8]);
    let run = |f| jit(|x| everywhere(f, x))(&x);
    let expected = with_device(Device::Reference, || run(Array::sin).to_vec());
    on_every_device(|| check(&run(|x| wave(0, x)), &expected));
}

#[test]
fn arrays_of_any_type_size_and_layout_go_in_and_out() {
    let f = jit(|(x, keep): &(Length, Array<bool>)| {
        let like = (x.clone(), Array::<i64>::zeros([]), Array::<f32>::zeros([0]));
        let (masked, count, _) = on_host(
            |(x, keep)| {
                let masked = (&x * &keep.mapv(f64::from)).reversed_axes();
                (
                    masked,
                    keep.iter().filter(|&&keep| keep).count() as i64,
                    ndarray::Array1::<f32>::zeros(0),
                )
            },
            &(x.transpose() + 1.0 * M, keep.transpose()),
            &like,
        );
        (2.0 * masked, count)
    });
    on_every_device(|| {
        for rows in [0, 2, 3000] {
            let x = <Array>::arange(rows * 3).reshape([rows, 3]);
            let (masked, count) = f(&(&x * M, x.greater(1.5)));
            check(&masked, &x.greater(1.5).select(2.0 * (&x + 1.0), 0.0).to_vec());
            assert_eq!(count.item(), (3 * rows as i64 - 2).max(0));
        }
    });
}

#[test]
fn host_code_without_a_rule_for_a_mode_says_which_to_add() {
    #[primitive(jvp = |_, _, dx| sums(dx))]
    fn sums(x: &Array) -> Array {
        let running = |x: ArrayViewD<f64>| {
            let mut sums = x.to_owned();
            sums.accumulate_axis_inplace(Axis(0), |&before, own| *own += before);
            sums
        };
        on_host(running, x, x)
    }
    let x = Array::from([1.0, 2.0]);
    check(&jacfwd(sums, &x), &[1.0, 0.0, 1.0, 1.0]);
    let message = failure(|| jacrev(sums, &x));
    assert!(
        message.starts_with("`sums` has no reverse-mode derivative")
            && message.contains("`vjp` rule"),
        "{message}"
    );

    let bare = |x: &Array| on_host(|x| x.to_owned(), x, x);
    let message = failure(|| jvp(bare, &x, &x));
    assert!(message.starts_with("`on_host` runs code that has no derivative"), "{message}");
    check(&grad(|x| bare(x).less(1.5).select(x, 0.0).sum(), &x), &[1.0, 0.0]);
}

#[test]
fn a_batch_rule_takes_all_rows_in_one_call() {
    thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });
    fn double(x: &Array) -> Array {
        on_host(|x| (CALLS.set(CALLS.get() + 1), 2.0 * &x).1, x, x)
    }
    #[primitive(jvp = |_, _, dx| 2.0 * dx, batch = batched)]
    fn batched(x: &Array) -> Array {
        double(x)
    }
    let x = <Array>::arange(6).reshape([2, 3]);
    for (f, calls) in [(double as fn(&Array) -> Array, 6), (batched, 1)] {
        CALLS.set(0);
        check(&vmap(|row| vmap(f, row), &x), &[0.0, 2.0, 4.0, 6.0, 8.0, 10.0]);
        assert_eq!(CALLS.get(), calls);
    }
    check(&grad(|x| vmap(batched, x).square().sum(), &x), &(8.0 * &x).to_vec());
}

#[test]
fn its_errors_reach_the_caller_but_not_from_a_branch_that_is_not_taken() {
    let root = |x: &Array| {
        let checked = |x: ArrayViewD<f64>| {
            if x.iter().any(|&x| x < 0.0) { Err("a negative number") } else { Ok(x.sqrt()) }
        };
        on_host(checked, x, x)
    };
    let x = Array::from([4.0, -1.0]);
    on_every_device(|| {
        let message = failure(|| root(&x));
        assert!(
            message.starts_with("`on_host` failed: a negative number") && message.contains(file!()),
            "{message}"
        );
        check(&vmap(|x| cond(&x.less(0.0), || x.clone(), || root(x)), &x), &[2.0, -1.0]);
        let message = failure(|| on_host(|_| ArrayD::<f64>::zeros(vec![3]), &x, &x));
        assert!(message.contains("returned the shape [3], but `like` has [2]"), "{message}");
    });
    let message = find_nan(|| on_host(|x| x.sqrt(), &x, &x)).unwrap_err().to_string();
    assert!(message.starts_with("`on_host` first made a NaN"), "{message}");
}

#[test]
fn host_code_may_use_covector_itself() {
    let inner = |x: &Array| on_host(|x| Array::from(x).square().to_ndarray(), x, x);
    let x = Array::scalar(3.0);
    on_every_device(|| {
        // Reading runs the host code while the gradient's trace is open.
        let f = |y: &Array| if inner(&(&x + 1.0)).equal(16.0).item() { 2.0 * y } else { y.clone() };
        check(&grad(f, &x), &[2.0]);
    });
}

#[test]
fn code_that_captures_nothing_compiles_once_and_other_code_is_never_confused() {
    let plus = |x: &Array, n: f64| on_host(move |x| &x + n, x, x);
    let negated = |x: &Array| on_host(|x| -&x, x, x);
    let x = Array::from([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    with_device(Device::Cpu, || {
        check(&jit(|x| (plus(x, 1.0) - plus(x, 10.0)).sum())(&x), &[-63.0]);
        negated(&x);
        assert_eq!(measure(|| negated(&x)).1.compilations, 0);
    });
}
