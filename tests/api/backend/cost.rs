//! Programs whose obvious way of running costs far too much, by counting bytes.

use crate::harness::{
    Random, assert_near, bytes_allocated, check_against_reference, compiled_devices, numbers,
};
use covector::*;

/// The calls of the CPU's routine.
fn matrix_products<T>(f: impl FnOnce() -> T) -> u64 {
    let kernels = with_device(Device::Cpu, || profile(f)).1.kernels;
    let products = kernels.iter().filter(|kernel| kernel.description.starts_with("product"));
    products.map(|kernel| kernel.launches).sum()
}

#[test]
fn einsum_multiplies_a_vector_in_before_two_matrices_meet() {
    let (n, random) = (100, &mut Random(1));
    let (matrix, vector) = (&random.array(&[n, n], -1.0, 1.0), &random.array(&[n], -1.0, 1.0));
    let thrice = matrix.matmul(matrix.matmul(matrix.matmul(vector)));
    let spellings: [&dyn Fn() -> Array; 3] = [
        &|| einsum("ij,jk,kl,l->i", (matrix, matrix, matrix, vector)),
        &|| einsum("kl,ij,l,jk->i", (matrix, matrix, vector, matrix)),
        &|| einsum("l,ij,jk,kl->i", (vector, matrix, matrix, matrix)),
    ];
    for spelling in spellings {
        assert_near(&numbers(&spelling()), &numbers(&thrice), 1e-12, "the product");
        assert!(bytes_allocated(spelling) < 8 * n * n);
    }
}

#[test]
fn a_profile_adds_up_the_launches_of_a_loop_and_of_the_profiles_inside_it() {
    let matrix = Random(2).array(&[32, 32], -0.1, 0.1);
    let powers = |steps| iterate(|power: &Array| (matrix.matmul(power), ()), &matrix, steps);
    let products = |profile: &Profile| {
        let kernel = profile.kernels.iter().find(|kernel| kernel.description.contains("product"));
        kernel.map(|kernel| (kernel.launches, kernel.bytes))
    };
    let each = 3 * 32 * 32 * 8;
    let (inner, outer) = with_device(Device::Cpu, || {
        profile(|| {
            powers(6);
            profile(|| powers(9)).1
        })
    });
    assert_eq!((products(&inner), products(&outer)), (Some((9, 9 * each)), Some((15, 15 * each))));
    assert!(
        outer.kernels.iter().map(|kernel| kernel.time).sum::<std::time::Duration>()
            <= outer.elapsed
    );
}

#[test]
fn a_convolution_and_its_gradients_do_not_store_their_windows() {
    let random = &mut Random(3);
    let blur = (random.array(&[512, 512], 0.0, 1.0), random.array(&[31, 31], 0.0, 1.0));
    let blurred = |(image, kernel): &(Array, Array)| image.convolve(kernel, &Sliding::same());
    assert!(bytes_allocated(|| blurred(&blur)) < 8 * 8 * blur.0.len());
    assert!(bytes_allocated(|| grad(|x| blurred(x).square().sum(), &blur)) < 16 * 8 * blur.0.len());

    let layer = (random.array(&[4, 96, 96, 8], 0.0, 1.0), random.array(&[9, 9, 8, 4], 0.0, 1.0));
    let loss = |(x, kernel): &(Array, Array)| x.conv(kernel, &Sliding::same()).square().sum();
    assert!(bytes_allocated(|| grad(loss, &layer)) < 20 * 8 * layer.0.len());
}

/// The sizes leave a last block that is short, along the batch or along either spatial axis.
#[test]
fn a_convolution_in_blocks_is_the_sum_of_its_shifted_taps() {
    for (shape, [height, width, outputs], stride) in [
        ([37, 22, 22, 8], [3, 3, 4], 1),
        ([2, 331, 131, 16], [3, 4, 5], 2),
        ([1, 2, 30_011, 4], [2, 5, 4], 1),
        ([1, 411, 403, 2], [9, 3, 1], 1),
    ] {
        let random = &mut Random(4);
        let x = (
            random.array(&shape, -1.0, 1.0),
            random.array(&[height, width, shape[3], outputs], -1.0, 1.0),
        );
        let by_taps = |(x, kernel): &(Array, Array)| {
            let tap = |tap: usize| {
                let (row, column) = (tap / width, tap % width);
                let (rows, columns) =
                    (row..=shape[1] - height + row, column..=shape[2] - width + column);
                x.slice(s![.., rows; stride, columns; stride, ..]).matmul(kernel.slice(s![
                    row,
                    column,
                    ..,
                    ..
                ]))
            };
            (0..height * width).map(tap).sum::<Array>()
        };
        let by_conv = |(x, kernel): &(Array, Array)| {
            x.conv(kernel, &Sliding::valid().stride([stride as usize]))
        };
        let results = |f: &dyn Fn(&(Array, Array)) -> Array| {
            let (y, pullback) = vjp(f, &x);
            let (by_signal, by_kernel) = pullback.pull(&y.sin());
            [y, by_signal, by_kernel].map(|result| numbers(&result))
        };
        let expected = with_device(Device::Cpu, || results(&by_taps));
        for device in compiled_devices() {
            for (got, expected) in with_device(device, || results(&by_conv)).iter().zip(&expected) {
                assert_near(got, expected, 1e-11, &format!("{shape:?} on {device}"));
            }
        }
    }
}

type Clusters = (Array, Array);

fn squared_distances((points, centres): &Clusters) -> Array {
    (points.insert_axis(1) - centres).square().sum_axis(2)
}

#[test]
fn the_gradient_of_a_minimum_scatters_only_the_chosen_terms() {
    let random = &mut Random(5);
    let x = (random.array(&[200, 9], 0.0, 1.0), random.array(&[40, 9], 0.0, 1.0));
    let spellings: [&dyn Fn(&Clusters) -> Array; 6] = [
        &|x| squared_distances(x).min_axis(1),
        &|(p, c)| vmap(|centre| (p - centre).norm_axis(1), c).min_axis(0),
        &|(p, c)| vmap(|point| vmap(|centre| (point - centre).matmul(point - centre), c).min(), p),
        &|(p, c)| einsum("nkd,nkd->nk", (p.insert_axis(1) - c, p.insert_axis(1) - c)).min_axis(1),
        &|(p, c)| (c.square().sum_axis(1) - 2.0 * p.matmul(c.transpose())).min_axis(1),
        &|(p, c)| (-(p.insert_axis(1) - c).abs().sum_axis(2)).exp().max_axis(1),
    ];
    for (number, nearest) in spellings.into_iter().enumerate() {
        let slope = |x: &Clusters| grad(|x| nearest(x).square().sum(), x);
        let derivatives = jit(|x: &Clusters| {
            let ((a, b), (c, d)) = jvp(slope, x, &(x.0.sin(), x.1.cos()));
            vec![a, b, c, d]
        });
        check_against_reference(|| derivatives(&x));
        let profile = with_device(Device::Cpu, || profile(|| slope(&x))).1;
        let is_scatter = |kernel: &KernelProfile| kernel.description == "scatter of 200 into 40";
        assert!(profile.kernels.iter().any(is_scatter), "spelling {number}:\n{profile}");
        assert!(bytes_allocated(|| slope(&x)) < 8 * 200 * 40 * 9 / 2, "spelling {number}");
    }
}

#[test]
fn a_scattered_gradient_goes_to_the_first_tie_or_nan() {
    let random = &mut Random(6);
    let (points, distinct) = (random.array(&[300, 2], 0.0, 1.0), random.array(&[15, 2], 0.0, 1.0));
    let slope = |centres: &Array| {
        grad(|c| squared_distances(&(points.clone(), c.clone())).min_axis(1).sum(), centres)
    };
    let twice = concat(0, [&distinct, &distinct]);
    let broken = concat(0, [twice.clone(), Array::ones([2, 2]) * f64::NAN]);
    check_against_reference(|| vec![slope(&twice), slope(&broken)]);
    with_device(Device::Cpu, || {
        assert_eq!(slope(&twice).slice(s![15.., ..]).abs().sum().item(), 0.0);
        let is_nan = numbers(&slope(&broken)).into_iter().map(f64::is_nan);
        assert!(is_nan.eq((0..64).map(|i| i / 2 == 30)));
    });
}

#[test]
fn a_product_with_a_diagonal_matrix_is_no_matrix_product_but_has_its_nans() {
    let (n, random) = (70, &mut Random(7));
    let mut entries = numbers(&random.array(&[n, n], -1.0, 1.0));
    (entries[5 * n + 2], entries[9 * n + 1]) = (f64::INFINITY, f64::NAN);
    let x = (random.array(&[n], 1.0, 2.0), Array::from_vec([n, n], entries));
    let products = jit(|(scales, matrix): &(Array, Array)| {
        vec![scales.diag().matmul(matrix), matrix.matmul(scales.diag())]
    });
    check_against_reference(|| products(&x));
    assert_eq!(matrix_products(|| products(&x)), 0);
}

#[test]
fn the_gradient_of_a_shift_before_a_matrix_product_is_no_further_product() {
    let random = &mut Random(8);
    let x = (random.array(&[3, 1, 16], 0.0, 1.0), random.array(&[3, 16, 16], 0.0, 1.0));
    let points = random.array(&[200, 16], 0.0, 1.0);
    let slope = || grad(|(mean, factor)| (&points - mean).matmul(factor).square().sum(), &x);
    check_against_reference(|| <[_; 2]>::from(slope()).into());
    assert_eq!(matrix_products(slope), 2);
}

#[test]
fn a_matrix_of_pairs_times_a_vector_is_not_stored() {
    let x = Random(9).array(&[500], 0.0, 1.0);
    let smoothed = jit(|x: &Array| vec![(-(x.insert_axis(1) - x).square()).exp().matmul(x)]);
    check_against_reference(|| smoothed(&x));
    assert!(bytes_allocated(|| smoothed(&x)) < 8 * 500 * 500 / 4);
}

#[test]
fn forces_between_pairs_are_not_stored_in_a_loop_nor_with_stored_couplings() {
    for n in [70, 250] {
        let random = &mut Random(10);
        let (start, couplings) = (random.array(&[n, 3], 0.0, 1.0), random.array(&[n, n], 0.0, 1.0));
        let energy = |x: &Array| {
            let squares = squared_distances(&(x.clone(), x.clone()));
            let i = Array::<i32>::arange(n);
            i.insert_axis(1).less(&i).select(&couplings / (squares + 0.1).sqrt(), 0.0).sum()
        };
        let relaxed = || vec![iterate(|x: &Array| (x - 1e-3 * grad(energy, x), ()), &start, 3).0];
        check_against_reference(relaxed);
        assert!(bytes_allocated(relaxed) < 2 * 8 * n * n, "{n} bodies");
    }
}

#[test]
fn the_gradient_of_a_polynomial_at_many_points_reads_them_once_for_several_coefficients() {
    let (n, random) = (5000, &mut Random(11));
    let (points, coefficients) = (random.array(&[n], -1.0, 1.0), random.array(&[43], -1.0, 1.0));
    for along in [Along::axis(0), Along::axis(0).reversed()] {
        let horner = |sum: &Array, coefficient: &Array| sum * &points + coefficient;
        let misfit = |c: &Array| along.fold(horner, points.zeros_like(), c).square().sum();
        check_against_reference(|| vec![grad(misfit, &coefficients)]);
        let profile = with_device(Device::Cpu, || profile(|| grad(misfit, &coefficients))).1;
        let bytes: u64 = profile.kernels.iter().map(|kernel| kernel.bytes).sum();
        assert!((bytes as usize) < 2 * 43 * 8 * n, "{profile}");
    }
}

/// The first batch is shorter than each matrix has tiles, the second is longer, and the third is written out.
#[test]
fn a_batch_of_sums_over_pairs_takes_one_pass_for_both_axes() {
    for (batch, n) in [(9, 1300), (9, 141), (5, 141)] {
        let random = &mut Random(12);
        let x = (random.array(&[batch, n, 2], 0.0, 1.0), random.array(&[batch, 133, 2], 0.0, 1.0));
        let energy = |x: &Clusters| {
            let squares = squared_distances(x);
            squares.less(0.3).select((-&squares).exp(), 0.0).sum()
        };
        let all = || {
            let (value, (by_point, by_centre)) = vmap(|x| value_and_grad(energy, x), &x);
            vec![value, by_point, by_centre]
        };
        let all = jit(|(): &()| all());
        check_against_reference(|| all(&()));
        let profile = with_device(Device::Cpu, || profile(|| all(&()))).1;
        assert!(
            profile.kernels.iter().any(|kernel| kernel.description.contains("tiles of")),
            "{profile}"
        );
    }
}
