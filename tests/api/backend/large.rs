//! The rewrites that only large arrays get: each must happen, and must agree with the reference.
#![allow(clippy::reversed_empty_ranges, reason = "in a slice, a negative end counts from the back")]

use crate::harness::{Random, assert_near, check_against_reference, numbers};
use covector::*;

type Arrays = Vec<Array>;

/// Checks `f` and the gradient of a weighted sum of it, and returns the CPU's profile of both.
#[track_caller]
fn check_gradient(f: impl Fn(&Arrays) -> Array, x: &Arrays) -> Profile {
    let shape = with_device(Device::Reference, || f(x));
    let weights = Random(99).array(shape.shape(), 0.5, 1.5);
    let both = jit(|x: &Arrays| {
        let (y, pullback) = vjp(&f, x);
        [vec![y], pullback.pull(&weights)].concat()
    });
    check_against_reference(|| both(x));
    with_device(Device::Cpu, || profile(|| both(x))).1
}

/// The elements that were read and written, in arrays of so many.
fn passes(profile: &Profile, len: usize) -> f64 {
    profile.kernels.iter().map(|kernel| kernel.bytes).sum::<u64>() as f64 / (8 * len) as f64
}

fn bytes_allocated(f: impl Fn(&Arrays) -> Array, x: &Arrays) -> usize {
    with_device(Device::Cpu, || measure(|| grad(|x| f(x).sum(), x)).1.bytes_allocated as usize)
}

fn is_tiled(profile: &Profile) -> bool {
    profile.kernels.iter().any(|kernel| kernel.description.contains("tiles of"))
}

fn arrays(shapes: &[&[usize]]) -> Arrays {
    let mut random = Random(7);
    shapes.iter().map(|shape| random.array(shape, -1.0, 1.0)).collect()
}

#[test]
fn a_stencil_does_not_copy_its_padding() {
    let laplacian = |x: &Arrays| {
        let padded = x[0].pad([(1, 1), (2, 1)]);
        padded.slice(s![..-2, 2..-1]) + padded.slice(s![2.., 2..-1]) * &x[1]
            - padded.slice(s![1..-1, ..-3]) * padded.slice(s![1..-1, 3..])
    };
    let profile = check_gradient(laplacian, &arrays(&[&[141, 133], &[]]));
    assert!(passes(&profile, 141 * 133) < 10.0, "{profile}");
}

#[test]
fn chained_shifts_are_one_kernel_and_one_for_the_edges() {
    const STEPS: usize = 10;
    let runge_kutta = |x: &Arrays| {
        let rate = |y: &Array| &x[1] * concat(0, [Array::ones([1]), y.slice(s![..-1])]);
        let step = |y: &Array| {
            let k1 = rate(y);
            let k2 = rate(&(y + 0.05 * &k1));
            let k3 = rate(&(y + 0.05 * &k2));
            let k4 = rate(&(y + 0.1 * &k3));
            (y + 0.1 / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4), ())
        };
        iterate(step, &x[0], STEPS).0
    };
    for length in [500, 16_000] {
        let profile = check_gradient(runge_kutta, &arrays(&[&[length], &[length]]));
        let repeated = profile.kernels.iter().filter(|kernel| kernel.launches >= STEPS as u64);
        assert_eq!(repeated.count(), 4, "{profile}");
        assert!(passes(&profile, length) < 11.0 * STEPS as f64, "{profile}");
    }
}

#[test]
fn a_sum_over_a_tall_grid_runs_along_its_rows() {
    let inside = |x: &Arrays| x[0].slice(s![.., 1..]).square().sum();
    let x = arrays(&[&[600, 301]]);
    let (_, profile) = with_device(Device::Cpu, || profile(|| jit(inside)(&x)));
    let busiest = profile.kernels.iter().max_by_key(|kernel| kernel.bytes).unwrap();
    assert!(busiest.description.contains("[600, "), "{profile}");
}

#[test]
fn a_loop_computes_its_slopes_while_it_waits_for_its_carry() {
    let drift = |x: &Arrays| fold(|c, x| c + 1e-4 * (x - c).tanh(), &x[1], &x[0]);
    let profile = check_gradient(drift, &arrays(&[&[33_000], &[]]));
    assert_eq!(
        profile.kernels.iter().filter(|kernel| kernel.bytes > 33_000).count(),
        2,
        "{profile}"
    );
    assert!(passes(&profile, 33_000) < 5.0, "{profile}");
}

#[test]
fn seeded_pads_rolls_and_slices_of_large_arrays() {
    for seed in 0..8 {
        let shape: &[usize] = [&[17_000][..], &[135, 131], &[27, 26, 28]][seed % 3];
        let f = |x: &Arrays| {
            let (mut random, mut values) = (Random(seed as u64), x.clone());
            for _ in 0..5 {
                let [a, b] = [(); 2].map(|()| values[random.below(values.len())].clone());
                let axis = random.below(shape.len());
                let mut widths = vec![(0, 0); shape.len()];
                widths[axis] = (random.below(3), random.below(3));
                let start = random.below(widths[axis].0 + widths[axis].1 + 1);
                let moved = match random.below(2) {
                    0 => a.roll(axis, random.below(7) as isize - 3),
                    _ => a.pad(widths).slice_axis(axis, start..start + shape[axis]),
                };
                values.push(if random.below(2) == 0 { moved * b } else { moved.sin() - b });
            }
            let last = values.pop().unwrap();
            if seed % 2 == 0 { last } else { (last * values.pop().unwrap()).sum() }
        };
        check_gradient(f, &arrays(&[shape, shape]));
    }
}

#[test]
fn a_sum_over_pairs_stores_no_pairs() {
    let n = 301;
    let energy = |x: &Arrays| {
        let distances = (x[0].insert_axis(1) - &x[0]).square().sum_axis(2).sqrt();
        let i = Array::<i32>::arange(n);
        // The terms that the mask hides are infinite, and their slopes are NaN.
        i.insert_axis(1).less(&i).select(x[1].outer(&x[1]) / distances, 0.0).sum()
    };
    let profile = check_gradient(energy, &arrays(&[&[n, 3], &[n]]));
    assert!(
        is_tiled(&profile) && bytes_allocated(energy, &arrays(&[&[n, 3], &[n]])) < 8 * n * n,
        "{profile}"
    );

    let within_reach = |x: &Arrays| {
        let squares = (x[0].insert_axis(1) - &x[1]).square().sum_axis(2);
        squares.less(0.05).select((-&squares).exp() * squares.cos(), 0.0).sum_axis(1)
    };
    for [rows, columns] in [[290, 333], [70, 1001]] {
        let x = arrays(&[&[rows, 2], &[columns, 2]]);
        check_gradient(within_reach, &x);
        assert!(bytes_allocated(within_reach, &x) < 8 * rows * columns);
    }

    let extremes = |x: &Arrays| {
        let table = (x[0].insert_axis(1) * &x[1]).sin();
        let flipped = (x[0].flip(0).insert_axis(1) - &x[1]).square();
        table.max_axis(0).sum() * table.sum_axis(1)
            + flipped.sum_axis(0).mean() * flipped.min_axis(1)
    };
    check_gradient(extremes, &arrays(&[&[300], &[257]]));
}

#[test]
fn a_loop_takes_in_the_steps_around_it() {
    let n = 33_001;
    let x = arrays(&[&[n], &[n]]);
    let weighted = |x: &Arrays| (&x[1] * (1.0 + 0.01 * &x[0]).cumprod(0)).sum();
    let profile = check_gradient(weighted, &x);
    assert!(passes(&profile, n) < 12.0, "{profile}");
    check_gradient(|x| fold1(|c, x| 0.9 * c + (c * x).tanh() + x, &x[0]), &x);
    let from_the_end = Along::axis(0).reversed();
    check_gradient(
        |x| from_the_end.scan(|h: &Array, a| 0.5 * h * a + 1.0, x[1].mean(), &x[0]) * &x[1],
        &x,
    );
}

#[test]
fn a_sum_that_a_loop_takes_in_stays_accurate() {
    let n = 1 << 20;
    with_device(Device::Cpu, || {
        let singles =
            jit(|x: &Array<f32>| scan(|_: &Array<f32>, x| x.clone(), Array::zeros([]), x).sum());
        assert_eq!(singles(&(Array::ones([n]) * 0.1)).item(), 0.1 * n as f32);
        let doubles = jit(|x: &Array| scan(|_: &Array, x| x.clone(), Array::zeros([]), x).sum());
        assert_eq!(doubles(&(Array::ones([n]) * 0.1)).item(), 0.1 * n as f64);
        assert_eq!(doubles(&(Array::ones([n]) * f64::INFINITY)).item(), f64::INFINITY);
    });
}

#[test]
fn loops_along_any_axis_and_their_gradients_share_tiles() {
    for (axis, shape) in
        [(1, &[131, 1050][..]), (0, &[1050, 131]), (1, &[67, 700, 3]), (2, &[3, 45, 1001])]
    {
        let filtered = |x: &Arrays| {
            let first = x[1].index_axis(axis, 0);
            Along::axis(axis).scan(
                |h: &Array, (a, b)| a * h + b,
                &first,
                &(x[0].clone(), x[1].clone()),
            )
        };
        let x = arrays(&[shape, shape]);
        check_gradient(filtered, &x);
        let profile = check_gradient(|x| filtered(x).square().sum(), &x);
        assert!(shape.len() > 2 || is_tiled(&profile), "{profile}");
    }
}

#[test]
fn an_ensemble_that_shares_parameters_is_two_loops() {
    let swung = |x: &Arrays| {
        let (stiffness, drag) = (x[2].slice(s![0]), x[2].slice(s![1]));
        let step = |(q, v, t): &(Array, Array, Array)| {
            let v = v - 0.1 * &stiffness * q.sin() - 0.01 * &drag * v + 0.01 * t.cos();
            ((q + 0.1 * &v, v, t + 0.1), ())
        };
        let ((q, v, _), ()) = iterate(step, &(x[0].clone(), x[1].clone(), Array::scalar(0.0)), 70);
        (q * v).mean()
    };
    let profile = check_gradient(swung, &arrays(&[&[1111], &[1111], &[2]]));
    assert!(is_tiled(&profile) && profile.kernels.iter().all(|own| own.launches < 5), "{profile}");
}

#[test]
fn a_loop_over_a_grid_keeps_its_states_where_it_makes_them() {
    for steps in [1, 4, 5] {
        let diffused = |x: &Arrays| {
            let step = |(u, v): &(Array, Array)| {
                ((u + &x[1] * (u.roll(0, 1) * v - u.roll(1, -1)), u.clone()), u.sum_axis(0))
            };
            let ((u, v), sums) = iterate(step, &(x[0].clone(), x[0].square()), steps);
            u * v + sums.transpose().sum_axis(1)
        };
        check_gradient(diffused, &arrays(&[&[130, 129], &[]]));
    }
}

#[test]
fn a_stacked_carry_may_come_from_a_routine_or_fill_an_outer_carry() {
    let powers = |x: &Arrays| iterate(|u: &Array| (x[0].matmul(u), ()), &x[0], 3).0;
    check_gradient(powers, &arrays(&[&[32, 32]]));

    let relaxed = |x: &Arrays| {
        let step = |u: &Array, force: &Array| (u.roll(0, 1) + force * u.mean(), u.clone());
        iterate(|path: &Array| (scan_map(step, &x[0], path).1, ()), &x[1], 2).0
    };
    let x = arrays(&[&[40], &[6, 40]]);
    check_gradient(relaxed, &x);
    let [got, expected] =
        [Device::Cpu, Device::Reference].map(|own| with_device(own, || relaxed(&x)));
    assert_near(&numbers(&got), &numbers(&expected), 1e-12, "the path");
}

#[test]
fn a_large_loop_of_one_step_beside_another_short_axis() {
    let once = |x: &Arrays| {
        let rows = Along::axis(1).scan(|h: &Array, a| h * a + 1.0, x[0].index_axis(1, 0), &x[0]);
        rows.reshape([1, 40_000]).sin().sum_axis(0)
    };
    check_gradient(once, &arrays(&[&[1, 1, 40_000]]));
}

#[test]
fn the_jacobian_of_a_sum_of_peaks_is_a_matrix_product() {
    let x = arrays(&[&[3, 40], &[50, 1]]);
    let peaks = |p: &Array| {
        let [height, centre, width] = [0, 1, 2].map(|i| p.index_axis(0, i));
        (height / (1.0 + ((&x[1] - centre) / (width + 2.0)).square())).sum_axis(1)
    };
    let jacobian = jit(|p: &Array| jacfwd(peaks, p).into_blocks());
    check_against_reference(|| vec![jacobian(&x[0])]);
    let kernels = with_device(Device::Cpu, || profile(|| jacobian(&x[0]))).1.kernels;
    assert!(
        kernels.iter().any(|kernel| kernel.description.starts_with("product of")),
        "{kernels:?}"
    );
    // An infinite slope of one peak must not spread to the columns of the others.
    let roots = |p: &Array| (p * x[1].abs()).sqrt().sum_axis(1);
    check_against_reference(|| vec![jacfwd(roots, Array::arange(40)).into_blocks()]);
}
