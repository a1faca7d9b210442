//! Reading or writing one row of an array in a loop costs that row, and so does its gradient.

use crate::harness::{assert_near, check, compiled_devices, failure, on_every_device};
use covector::*;

const STEPS: usize = 100;

/// Checks `f` against the reference, and that it moves and allocates only a few times the bytes of its table.
#[track_caller]
fn assert_costs_rows(shape: &[usize], f: impl Fn(&Array) -> Array) {
    let (f, len) = (jit(f), shape.iter().product::<usize>());
    let table = (<Array>::arange(len) * 0.7).sin().reshape(shape);
    let expected = with_device(Device::Reference, || f(&table).to_vec());
    for device in compiled_devices() {
        let ((got, profile), usage) =
            with_device(device, || measure(|| profile(|| f(&table).to_vec())));
        assert_near(&got, &expected, 1e-11, &format!("on {device}"));
        let moved: u64 = profile.kernels.iter().map(|kernel| kernel.bytes).sum();
        let [moved, allocated] =
            [moved, usage.bytes_allocated].map(|bytes| bytes / (8 * len as u64));
        assert!(
            moved < 30 && allocated < 10,
            "{moved} and {allocated} tables, on {device}\n{profile}"
        );
    }
}

/// The same for `f` and for the gradient of its squares.
#[track_caller]
fn assert_gradient_costs_rows(shape: &[usize], f: impl Fn(&Array) -> Array) {
    assert_costs_rows(shape, &f);
    assert_costs_rows(shape, |table| grad(|table| f(table).square().sum(), table));
}

fn positions() -> Array<i32> {
    (Array::<i32>::arange(STEPS) * 37).remainder(41)
}

/// A step that mixes its state, which is too long to write out. The host then launches each step.
fn mixed(state: &Array, row: &Array) -> Array {
    (state.roll(0, 1) * 0.9 + row).sin()
}

#[test]
fn updating_the_state() {
    for shape in [&[3000][..], &[100, 30]] {
        assert_gradient_costs_rows(shape, |x| {
            fold(
                |all: &Array, i: &Array<i32>| all.scatter_add(0, i, all.take(0, &(i + 1)).sin()),
                x,
                &positions(),
            )
        });
        assert_gradient_costs_rows(shape, |x| {
            let swap = |all: &Array, i: &Array<i32>| {
                let j = &(i + 3);
                all.put(0, i, all.take(0, j).sin()).put(0, j, all.take(0, i) * all.index_axis(0, 2))
            };
            fold(swap, x, &positions())
        });
    }
}

#[test]
fn filling_a_histogram() {
    assert_gradient_costs_rows(&[3000], |x| {
        fold(
            |sums: &Array, i: &Array<i32>| sums.scatter_add(0, i, x.take(0, i).sin()),
            x.zeros_like(),
            &positions(),
        )
    });
}

#[test]
fn updating_the_state_of_a_loop_that_the_host_repeats() {
    assert_gradient_costs_rows(&[400, 64], |x| {
        fold(
            |all: &Array, i: &Array<i32>| {
                all.put(0, i, mixed(&all.take(0, i), &all.take(0, &(i + 1))))
            },
            x,
            &positions(),
        )
    });
}

#[test]
fn updating_the_state_in_a_while_loop_and_a_branch() {
    assert_costs_rows(&[400, 64], |x| {
        let step = |(all, i): &(Array, Array<i32>)| {
            let row = all.take(0, i);
            (
                cond(
                    &row.sum().less(0.0),
                    || all.put(0, &(i + 1), mixed(&row, &row)),
                    || all.clone(),
                ),
                i + 1,
            )
        };
        while_loop(|(_, i)| i.less(STEPS as i32), step, &(x.clone(), Array::scalar(0))).0
    });
}

#[test]
fn updating_the_state_under_a_select_and_under_vmap() {
    let keep_best = |best: &Array| {
        let step = |best: &Array, i: &Array<i32>| {
            let candidate = best.take(0, &(i + 1));
            candidate.greater(best.take(0, i)).select(best.put(0, i, &candidate), best)
        };
        fold(step, best, &positions())
    };
    assert_costs_rows(&[3000], keep_best);
    assert_costs_rows(&[5, 3000], |rows| vmap(keep_best, rows));
}

#[test]
fn reading_a_captured_table() {
    let zeros = Array::zeros([64]);
    assert_gradient_costs_rows(&[400, 64], |table| {
        fold(|state, i| mixed(state, &table.take(0, i)), &zeros, &positions())
    });
    assert_gradient_costs_rows(&[400, 64], |table| {
        iterate(
            |state: &Array| (mixed(state, &table.index_axis(0, 7)) * table.index_axis(0, 300), ()),
            &zeros,
            STEPS,
        )
        .0
    });
    assert_gradient_costs_rows(&[25_600], |table| {
        fold(|state, i| mixed(state, &table.reshape([400, 64]).take(0, i)), &zeros, &positions())
    });
}

#[test]
fn reading_a_captured_table_in_an_inner_loop() {
    assert_gradient_costs_rows(&[800, 64], |table| {
        let inner = |state: &Array, list: &Array<i32>| {
            fold(|state, i| mixed(state, &table.take(0, i)), state, list)
        };
        fold(inner, Array::zeros([64]), &positions().reshape([20, 5]))
    });
}

#[test]
fn interpolating_in_a_loop() {
    let knots = Array::linspace(-2.0, 2.0, 3000);
    assert_gradient_costs_rows(&[3000], |values| {
        iterate(
            |x: &Array| (0.9 * x + 1e-3 * x.interp(&knots, values), ()),
            Array::scalar(1.3),
            STEPS,
        )
        .0
    });
}

#[test]
fn a_gather_reads_through_views() {
    let (x, row) = (
        <Array>::arange(300_000),
        jit(|x: &Array| x.reshape([100_000, 3]).slice(s![5..]).take(0, &Array::from([2]))),
    );
    for device in compiled_devices() {
        let (got, usage) = with_device(device, || measure(|| row(&x)));
        check(&got, &[21.0, 22.0, 23.0]);
        assert!(usage.bytes_allocated < 1000, "{usage:?}");
    }
}

#[test]
fn put_gives_a_repeated_index_its_last_value() {
    on_every_device(|| {
        for count in [3, 20, 100] {
            let (indices, values) =
                (Array::<i32>::arange(count).remainder(2) * -3, <Array>::arange(count));
            let (mut expected, mut slopes) = (vec![-1.0; 12], vec![0.0; count]);
            for entry in count - 2..count {
                (expected[entry % 2 * 9], slopes[entry]) = (entry as f64, 1.0);
            }
            let put = |values: &Array| (-Array::ones([12])).put(0, &indices, values);
            check(&put(&values), &expected);
            check(&grad(|values| put(values).sum(), &values), &slopes);
        }
        let flags = Array::from([false; 12]).put(0, &Array::from([1, -1]), Array::scalar(true));
        assert_eq!(flags.to_vec(), Vec::from_iter((0..12).map(|i| i == 1 || i == 11)));
        let message = failure(|| <Array>::ones([12]).put(0, &Array::from([3, 12]), 0.0).to_vec());
        assert!(message.contains("`put`") && message.contains("12"), "{message}");
    });
}

#[test]
fn an_update_leaves_its_operand_as_it_was() {
    on_every_device(|| {
        let (x, indices) = (<Array>::arange(20), Array::from([1, 2]));
        let (y, sum) = jit(|x: &Array| {
            let old = x * 1.0 + 1.0;
            let new = old.put(0, &indices, 0.0);
            (new.slice(s![..4]), (old + new).sum())
        })(&x);
        check(&y, &[1.0, 0.0, 0.0, 4.0]);
        check(&sum, &[415.0]);
        check(&x.put(0, &indices, 7.0).slice(s![..3]), &[0.0, 7.0, 7.0]);
        check(&x.slice(s![..3]), &[0.0, 1.0, 2.0]);
    });
}
