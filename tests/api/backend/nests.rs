//! Loops, branches and short axes inside kernels: what they compute, and how many launches they take.

use crate::harness::{assert_near, check, compiled_devices, failure, on_every_device};
use covector::*;

/// Checks `f` against the reference, and that it takes at most these launches on the CPU and on Vulkan.
#[track_caller]
fn assert_launches([on_cpu, on_vulkan]: [u64; 2], x: &Array, f: impl Fn(&Array) -> Array) {
    let f = jit(f);
    let expected = with_device(Device::Reference, || f(x).to_vec());
    for device in compiled_devices() {
        let (got, usage) = with_device(device, || measure(|| f(x).to_vec()));
        assert_near(&got, &expected, 1e-11, &format!("on {device}"));
        assert!(usage.cpu_kernels <= on_cpu && usage.dispatches <= on_vulkan, "{usage:?}");
    }
}

/// A square root by Newton's method, which takes more steps for a larger number.
fn root(x: &Array) -> Array {
    while_loop(|r: &Array| (r.square() - x).abs().greater(1e-14 * x), |r| (r + x / r) * 0.5, x)
}

fn count_to(limit: &Array) -> Array {
    let step = |(x, n): &(Array, Array)| (0.5 * x + 0.25 * n, n + 1.0);
    while_loop(|(_, n)| n.less(limit), step, &(limit.clone(), Array::scalar(0.0))).0
}

#[test]
fn a_small_while_loop_makes_no_launch_per_step() {
    assert_launches([4, 20], &Array::scalar(20_000.0), count_to);
}

#[test]
fn an_ensemble_of_while_loops_is_one_kernel() {
    let x = Array::linspace(0.0, 20.0, 101).exp();
    // The other tests the condition for the first time.
    assert_launches([2, 20], &x, |x| vmap(root, x));
    assert_launches([2, 20], &x.slice(s![..99]).reshape([9, 11]), |x| {
        vmap(|row| vmap(root, row), x)
    });
    assert_launches([3, 30], &x, |x| jvp(|x| vmap(root, x), x, &Array::ones([101])).1);
}

#[test]
fn its_gradient_makes_no_launch_per_step() {
    let limits = Array::linspace(100.5, 900.5, 9);
    assert_launches([6, 3000], &limits, |x| vmap(|x| grad(count_to, x), x));
    assert_launches([8, 3000], &limits, |x| grad(|x| vmap(count_to, x).square().sum(), x));
    on_every_device(|| {
        let (x, scale) = (Array::from([4.0, 25.0, 1e6]), Array::scalar(4.0));
        check(&grad(|scale| vmap(|x| root(&(x * scale)), &x).sum(), &scale), &[1007.0 / 4.0]);
    });
}

#[test]
fn nested_loops_and_branches_are_one_kernel() {
    let inner = |x: &Array| iterate(|y: &Array| (0.9 * y + 0.1 * y.cos(), ()), x, 20).0;
    let outer = |x: &Array| {
        let step = |y: &Array| (cond(&y.less(1.0), || inner(y) + 1.5, || 0.5 * y), ());
        iterate(step, x, 30).0
    };
    assert_launches([3, 3], &Array::scalar(0.3), outer);
    assert_launches([3, 3], &Array::linspace(0.0, 3.0, 37), |x| vmap(outer, x));
}

#[test]
fn a_lane_that_has_ended_cannot_fail_and_one_that_has_not_does() {
    on_every_device(|| {
        let table = <Array>::arange(20);
        let sum_below = |limit: &Array<i32>| {
            let step =
                |(sum, i): &(Array, Array<i32>)| (sum + table.take(0, &(i + 20 - limit)), i + 1);
            while_loop(|(_, i)| i.less(limit), step, &(Array::scalar(0.0), Array::scalar(0))).0
        };
        check(&vmap(sum_below, &Array::from([1, 3, 0, 20, 2])), &[19.0, 54.0, 0.0, 190.0, 37.0]);
        let message = failure(|| vmap(sum_below, &Array::from([1, 47, 2])).to_vec());
        assert!(message.contains("-27"), "{message}");
    });
}

#[test]
fn a_failed_check_ends_a_loop_that_would_not_end() {
    on_every_device(|| {
        let (table, first) = (<Array>::ones([20]), (Array::scalar(1.0), Array::scalar(0)));
        let step = |(_, i): &(Array, Array<i32>)| (table.take(0, i), i + 1);
        let message = failure(|| while_loop(|(x, _)| x.greater(0.0), step, &first).0.item());
        assert!(message.contains("`take`") && message.contains("20"), "{message}");
    });
}

#[test]
fn a_table_is_checked_once_and_only_if_a_step_reads_it() {
    let descend = |knots: &Array, x: &Array| {
        while_loop(
            |x: &Array| x.greater(0.2),
            |x| x - 0.05 + 0.01 * x.interp(knots, &knots.sin()),
            x,
        )
    };
    for count in [200, 2000] {
        let knots = Array::linspace(0.0, 7.0, count);
        assert_launches([14, 30], &Array::linspace(0.0, 6.0, 50), |x| {
            vmap(|x| descend(&knots, x), x)
        });
    }
    on_every_device(|| {
        let unsorted = Array::from([0.0, 1.0, 3.0, 2.0]);
        check(&vmap(|x| descend(&unsorted, x), &Array::from([0.1, 0.0])), &[0.1, 0.0]);
        let message =
            failure(|| vmap(|x| descend(&unsorted, x), &Array::from([0.1, 1.0])).to_vec());
        assert!(message.contains("entry 3"), "{message}");
    });
}

#[test]
fn geometry_under_vmap_is_one_kernel() {
    let turn = |a: &Array| {
        let (unit, b) = (a / a.norm(), Array::from([0.3, -0.2, 0.9]));
        unit.cross(&b) + &unit * (&unit * b).sum()
    };
    let points = (<Array>::arange(600) * 0.7).sin().reshape([200, 3]);
    assert_launches([1, 1], &points, |points| vmap(turn, points));
    // The other makes the identity that seeds the rows.
    assert_launches([2, 4], &points, |points| vmap(|a| jacrev(turn, a).into_blocks(), points));
}

#[test]
fn a_loss_inside_a_loop_leaves_it_its_lanes() {
    let loss = |rows: &Array| {
        let step = |(state, total): &(Array, Array), row: &Array| {
            let state = (state * row).tanh() + row;
            let term = state.exp().sum().log();
            (state, total + term)
        };
        fold(step, &(Array::zeros([40]), Array::scalar(0.0)), rows).1
    };
    let rows = (<Array>::arange(8000) * 0.7).sin().reshape([200, 40]);
    assert_launches([8, 8], &rows, loss);
    assert_launches([12, 12], &rows, |rows| grad(loss, rows));
}

#[test]
fn a_value_that_only_decides_a_branch_gives_a_loop_no_tangents() {
    let climb = |height: &Array| {
        let step = |(x, best): &(Array, Array)| {
            let next = (x + 1.0, height - x.square());
            cond(&next.1.greater(best), || next.clone(), || (x + 2.0, best.clone()))
        };
        while_loop(|(x, _)| x.less(9.0), step, &(Array::scalar(-3.0), -height)).0
    };
    let (height, one) = (Array::scalar(20.0), Array::scalar(1.0));
    let slope = |height: &Array| jvp(|height| climb(height) * height, height, &one).1;
    on_every_device(|| check(&slope(&height), &[9.0]));
    // The condition and the two values.
    let program = listing(slope, &height).to_string();
    assert!(program.contains("while[carries 3]"), "{program}");
}

#[test]
fn the_gradient_of_an_ensemble_of_short_loops_does_not_copy_its_checkpoints() {
    let x = Array::linspace(2.0, 9.0, 300);
    for device in compiled_devices() {
        let slopes = || grad(|x| vmap(root, x).sum(), &x).to_vec();
        let (got, profile) = with_device(device, || profile(slopes));
        assert_near(&got, &(0.5 / x.sqrt()).to_vec(), 1e-12, &format!("on {device}"));
        let moved: u64 = profile.kernels.iter().map(|kernel| kernel.bytes).sum();
        assert!(moved < 8 * 300 * 1024, "{profile}");
    }
}
