//! Sums and masks in shapes that no workload has: what they compute, and what they store.

use crate::harness::{Random, bytes_allocated, check, check_against_reference, on_every_device};
use covector::*;

/// The energy of softened point masses. `keep` leaves one of each pair.
fn energy(points: &Array, keep: impl Fn(Array<bool>, Array) -> Array) -> Array {
    let squares = (points.insert_axis(1) - points).square().sum_axis(2);
    let i = Array::<i32>::arange(points.shape()[0]);
    -keep(i.insert_axis(1).less(&i), (squares + 0.1).sqrt().recip()).sum()
}

fn selected(mask: Array<bool>, terms: Array) -> Array {
    mask.select(terms, 0.0)
}

fn multiplied(mask: Array<bool>, terms: Array) -> Array {
    mask.cast::<f64>() * terms
}

fn is_in_tiles<T>(f: impl FnOnce() -> T) -> bool {
    let kernels = with_device(Device::Cpu, || profile(f)).1.kernels;
    kernels.iter().any(|kernel| kernel.description.contains("tiles of"))
}

#[test]
fn sums_along_both_axes_of_a_stored_matrix_store_no_terms() {
    let random = &mut Random(1);
    let matrix = random.array(&[700, 650], -1.0, 1.0);
    let factors = (random.array(&[650], -1.0, 1.0), random.array(&[700, 1], -1.0, 1.0));
    let slopes = || grad(|(scale, shift)| (&matrix * scale + shift).tanh().sum(), &factors);
    check_against_reference(|| <[_; 2]>::from(slopes()).into());
    assert!(bytes_allocated(slopes) < 8 * matrix.len() / 10);
}

#[test]
fn a_sum_over_pairs_takes_one_pass_at_any_size_and_under_vmap() {
    let forces = jit(|points: &Array| value_and_grad(|points| energy(points, selected), points));
    for shape in [&[127, 3][..], &[250, 6], &[5, 127, 3]] {
        let points = Random(2).array(shape, -1.0, 1.0);
        let run = || if shape.len() == 2 { forces(&points) } else { vmap(&forces, &points) };
        check_against_reference(|| <[_; 2]>::from(run()).into());
        assert!(is_in_tiles(run), "{shape:?}");
    }
}

#[test]
fn rows_of_a_batch_do_not_store_the_pairs_that_they_share() {
    let (masses, points) =
        (Random(3).array(&[400], 0.5, 1.5), Random(4).array(&[3, 400, 3], -1.0, 1.0));
    let weighted = |mask: Array<bool>, terms| selected(mask, masses.outer(&masses) * terms);
    let forces =
        jit(|all: &Array| vmap(|points| grad(|points| energy(points, weighted), points), all));
    assert!(bytes_allocated(|| forces(&points)) < 8 * 400 * 400 / 2);
}

#[test]
fn distances_between_long_rows_leave_few_partial_sums() {
    let rows = Random(5).array(&[200, 257], -1.0, 1.0);
    let distances = jit(|rows: &Array| (rows.insert_axis(1) - rows).square().sum_axis(2));
    assert!(bytes_allocated(|| distances(&rows)) < 8 * 200 * 200 * 8);
}

#[test]
fn the_gradient_of_a_product_with_a_mask_is_that_of_a_select() {
    let points = Random(6).array(&[70, 3], -1.0, 1.0);
    let expected = with_device(Device::Reference, || grad(|x| energy(x, selected), &points));
    on_every_device(|| check(&grad(|x| energy(x, multiplied), &points), &expected.to_vec()));
    // Its last step before the sums is then a `select`, which a kernel can branch on.
    let selects = |keep: fn(Array<bool>, Array) -> Array| {
        let program = listing(|x: &Array| grad(|x| energy(x, keep), x), &points).to_string();
        program.lines().filter(|line| line.contains("f64[70, 70, 3] = select")).count()
    };
    assert!(selects(selected) > 0 && selects(multiplied) >= selects(selected));
}

#[test]
fn a_mask_that_multiplies_a_nan_leaves_it_in_the_value() {
    let x = Array::linspace(-1.0, 4.0, 501);
    let roots = |x: &Array| multiplied(x.greater(0.5), x.sqrt() / (1.0 + x.square())).sum();
    on_every_device(|| {
        let (value, slopes) = value_and_grad(roots, &x);
        assert!(value.item().is_nan());
        check(&slopes.take(0, &Array::from([0, 100, 200])), &[0.0, 0.0, -0.25]);
    });
}

#[test]
fn costly_sides_of_selects_are_right_wherever_they_are_skipped() {
    // Runs in which no lane takes a side, in which all do, and in which they differ.
    let x = concat(0, [Array::linspace(-3.0, 3.0, 300), Random(7).array(&[77], -3.0, 3.0)]);
    let piecewise = |x: &Array| {
        let inner = x.less(-2.0).select(x.cos().exp(), (-x).log() / x.cosh());
        let first = x.less(0.0).select(inner, x.sqrt().atan());
        x.greater(1.0).select((&first * x).tanh(), first.erf())
    };
    check_against_reference(|| {
        let (total, slopes) = value_and_grad(|x| piecewise(x).sum(), &x);
        let carried =
            scan(|carry: &Array, x| piecewise(&(0.1 * carry + x)), Array::scalar(0.0), &x);
        vec![total, slopes, carried]
    });
}

#[test]
fn norms_are_right_when_only_some_lanes_need_scaling() {
    let scales = Array::from(Vec::from_iter((0..150).map(|row| match row {
        40 => 2_f64.powi(-1000),
        100..135 => 2_f64.powi(1000),
        _ => 1.0,
    })));
    let rows = scales.insert_axis(1) * Array::from([3.0, 4.0]);
    on_every_device(|| {
        let (norms, slopes) = vmap(|row| value_and_grad(Array::norm, row), &rows);
        check(&(norms / &scales), &[5.0; 150]);
        check(&slopes, &[0.6, 0.8].repeat(150));
    });
}

#[test]
fn pairs_of_a_few_points_are_not_written_out_past_the_length_of_a_kernel() {
    let forces =
        jit(|all: &Array| vmap(|points| value_and_grad(|x| energy(x, selected), points), all));
    for count in [7, 9, 11] {
        let all = Random(8).array(&[500, count, 3], -1.0, 1.0);
        let (_, profile) = with_device(Device::Cpu, || profile(|| forces(&all)));
        let operations = |kernel: &&KernelProfile| {
            kernel.description.split(' ').next().and_then(|count| count.parse::<usize>().ok())
        };
        let long = profile.kernels.iter().filter(|kernel| operations(kernel) > Some(400)).count();
        assert_eq!(long, usize::from(count == 7), "{profile}");
    }
}
