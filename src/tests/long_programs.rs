//! Nothing recurses on a program's length: long chains of each kind run on a thread's default stack.

use super::on_every_device;
use crate::operator::Operator;
use crate::*;

const LENGTH: usize = 12_000;

fn on_a_small_stack(check: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

/// `step`, applied `count` times.
fn repeated(x: &Array, count: usize, step: impl Fn(&Array) -> Array) -> Array {
    (0..count).fold(x.clone(), |x, _| step(&x))
}

fn running_sums(x: &Array) -> Array {
    scan(|sum: &Array, row: &Array| sum + row, x.index_axis(0, 0).zeros_like(), x)
}

#[test]
fn appending_and_prepending() {
    on_a_small_stack(|| {
        on_every_device(|| {
            let grown = jit(|x: &Array| {
                repeated(x, LENGTH / 2, |all| concat(0, [-x, concat(0, [all, x])]))
            });
            let expected = [vec![-2.0; LENGTH / 2], vec![2.0; LENGTH / 2 + 1]].concat();
            assert_eq!(grown(&Array::from([2.0])).to_vec(), expected);
        })
    });
}

#[test]
fn a_derivative_that_falls_back_to_its_exact_form() {
    on_a_small_stack(|| {
        let f = |x: &Array| repeated(&x.sqrt(), LENGTH / 4, |y| -y.abs().flip(0)).index_axis(0, 0);
        assert_eq!(grad(f, Array::from([4.0, 0.0])).to_vec(), [-0.25, 0.0]);
    });
}

#[test]
fn the_gradient_of_appending() {
    on_a_small_stack(|| {
        let f = |x: &Array| repeated(x, LENGTH / 2, |all| concat(0, [all, x])).square().sum();
        assert_eq!(grad(f, Array::from([0.5])).item(), (LENGTH / 2 + 1) as f64);
    });
}

#[test]
fn views_of_the_rows_that_a_loop_writes() {
    on_a_small_stack(|| {
        on_every_device(|| {
            let turned = jit(|x: &Array| repeated(&running_sums(x), LENGTH + 1, Array::transpose));
            assert_eq!(
                turned(&Array::from([[1.0, 2.0], [3.0, 4.0]])).to_vec(),
                [1.0, 4.0, 2.0, 6.0]
            );
        })
    });
}

/// Only the CPU fuses loops, and the reference would copy the array for each view.
#[test]
fn views_on_both_sides_of_a_loop_that_is_fused() {
    on_a_small_stack(|| {
        let (rows, turned) = (1 << 14, |x: &Array| repeated(x, LENGTH, Array::transpose));
        let total = jit(|x: &Array| turned(&running_sums(&turned(x))).sum());
        let total = with_device(Device::Cpu, || total(&Array::ones([rows, 2])));
        assert_eq!(total.item(), (rows * (rows + 1)) as f64);
    });
}

#[test]
fn arithmetic_under_each_transform() {
    on_a_small_stack(|| {
        on_every_device(|| {
            let f = |x: &Array| repeated(x, LENGTH / 2, |y| x - -y);
            let (x, slope) = (Array::scalar(2.0), (LENGTH / 2 + 1) as f64);
            let all = jit(|x: &Array| (grad(f, x), jvp(f, x, x).1, vmap(f, &x.insert_axis(0))));
            let (gradient, change, mapped) = all(&x);
            assert_eq!(
                [gradient, change, mapped].map(|y| y.item()),
                [slope, 2.0 * slope, 2.0 * slope]
            );
        })
    });
}

#[test]
fn loops_and_branches_one_after_another() {
    on_a_small_stack(|| {
        on_every_device(|| {
            let step = |y: &Array| {
                let counted = iterate(|y: &Array| (y + 1.0, ()), y, 2).0;
                cond(&y.less(0.0), || -y, || checkpoint(|| &counted - 1.0))
            };
            let count = jit(|x: &Array| repeated(x, LENGTH / 8, step));
            assert_eq!(count(&Array::scalar(0.0)).item(), (LENGTH / 8) as f64);
        })
    });
}

#[test]
fn reading_a_traced_value_at_the_end_of_a_chain() {
    on_a_small_stack(|| {
        let scaled = |x: &Array| x * repeated(&Array::scalar(0.0), LENGTH, |y| y + 1.0).item();
        assert_eq!(grad(scaled, Array::scalar(1.0)).item(), LENGTH as f64);
    });
}

#[test]
fn a_chain_of_operators_is_called_and_dropped() {
    on_a_small_stack(|| {
        let (same, flipped) = (Operator::new(Array::clone), Operator::new(|x: &Array| x.flip(0)));
        let long = (0..10 * LENGTH).fold(flipped, |all, _| same.chain(&all).chain(&same));
        assert_eq!(long(&Array::from([1.0, 2.0])).to_vec(), [2.0, 1.0]);
    });
}
