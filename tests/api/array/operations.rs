//! Values, against ndarray and against arithmetic done by hand.

use crate::harness::{Random, assert_near, check, numbers, on_every_device};
use covector::ndarray::{self, Axis, Ix2, NewAxis, ShapeBuilder};
use covector::units::*;
use covector::{Array, concat, grad, jit, listing, s, stack, value_and_grad, vmap};

#[test]
fn constructors() {
    on_every_device(|| {
        check(&Array::eye(2), &[1.0, 0.0, 0.0, 1.0]);
        check(&(Array::arange(3) + Array::ones([3]) + Array::full([1], 0.5)), &[1.5, 2.5, 3.5]);
        assert_eq!(Array::from([[1, 2, 3].map(f64::from); 2]).shape(), [2, 3]);
        assert_eq!(Array::full([2], true).to_vec(), [true, true]);
        assert!(Length::zeros([4, 0]).is_empty());
    });
}

#[test]
fn numbers_and_arrays_go_on_either_side() {
    on_every_device(|| {
        let mut x = Array::from([1.0, 2.0]);
        check(&(1.0 - 6.0 / &x + 2.0 * &x - &x / 2.0), &[-3.5, 1.0]);
        check(
            &(x.insert_axis(1) * Array::from([1.0, 10.0, 100.0])),
            &[1.0, 10.0, 100.0, 2.0, 20.0, 200.0],
        );
        let before = x.clone();
        x += 1.0;
        x *= &before;
        x -= &before;
        x /= 2.0;
        check(&x, &[0.5, 2.0]);
        check(&before, &[1.0, 2.0]);
    });
}

#[test]
fn comparisons_follow_ieee() {
    let (a, b) =
        (Array::from([1.0, 2.0, 3.0, f64::NAN, -0.0]), Array::from([2.0, 2.0, 2.0, f64::NAN, 0.0]));
    on_every_device(|| {
        let results = [
            a.less(&b),
            a.less_equal(&b),
            a.greater(&b),
            a.greater_equal(&b),
            a.equal(&b),
            a.not_equal(&b),
        ];
        let text = results.map(|mask| {
            mask.to_vec().iter().map(|&bit| if bit { '1' } else { '0' }).collect::<String>()
        });
        assert_eq!(text, ["10000", "11001", "00100", "01101", "01001", "10110"]);
        assert_eq!(jit(|a: &Array| !a.less(2.0))(&a).to_vec(), [false, true, true, true, false]);
        assert_eq!((a.is_nan().any().item(), a.is_finite().all().item()), (true, false));
    });
}

#[test]
fn constants_are_not_folded_against_ieee() {
    let x = Array::from([f64::INFINITY, f64::NAN, -0.0, -1.0]);
    let f = |x: &Array| {
        [x * 0.0, x + 0.0, x - x, x / x, (x + 1e30) - 1e30, <Array>::zeros([4]) * f64::INFINITY]
    };
    let expected = [
        "[NaN, NaN, -0, -0]",
        "[inf, NaN, 0, -1]",
        "[NaN, NaN, 0, 0]",
        "[NaN, NaN, NaN, 1]",
        "[inf, NaN, 0, 0]",
        "[NaN, NaN, NaN, NaN]",
    ];
    on_every_device(|| {
        assert_eq!(jit(f)(&x).map(|y| y.to_string()), expected);
        check(
            &jit(|x: &Array| x.cast::<f32>().cast::<f64>() - x)(&Array::scalar(16_777_217.0)),
            &[-1.0],
        );
        check(&jit(|(): &()| (<Array>::ones([]) + 1.0).exp().exp().exp())(&()), &[f64::INFINITY]);
    });
}

#[test]
fn any_ndarray_layout_converts() {
    let base =
        ndarray::Array3::from_shape_fn((2, 3, 4).f(), |(i, j, k)| (100 * i + 10 * j + k) as f32);
    let row = ndarray::arr1(&[1.0, 2.0]);
    let views = [
        base.view(),
        base.t(),
        base.slice(s![.., ..;-1, 1..;2]),
        row.broadcast((3, 1, 2)).unwrap(),
    ];
    on_every_device(|| {
        for view in views {
            assert_eq!((Array::from(view) * 2.0).to_ndarray(), (&view * 2.0).into_dyn());
        }
    });
}

#[test]
fn slices_match_ndarray() {
    let x = <Array>::arange(60).reshape([3, 4, 5]);
    let host = x.to_ndarray().into_dimensionality::<ndarray::Ix3>().unwrap();
    macro_rules! same {
        ($($parts:expr),*) => {$(
            assert_eq!(x.slice($parts).to_ndarray(), host.slice($parts).into_dyn());
        )*};
    }
    on_every_device(|| {
        same!(
            s![1, .., -2],
            s![..;-1, 1..3, ..;2],
            s![NewAxis, -2.., 0..4;-3, NewAxis, ..-1;-2],
            s![3.., ..0;-1, ..;9]
        );
        assert_eq!(x.index_axis(1, 2).to_ndarray(), host.index_axis(Axis(1), 2).into_dyn());
        assert_eq!(
            x.slice(s![1]).slice_axis(1, 3..).to_ndarray(),
            host.slice(s![1, .., 3..]).into_dyn()
        );
    });
}

#[test]
fn joining() {
    let (a, b) =
        (Array::from([[1.0, 2.0], [3.0, 4.0]]) * M, Array::from([[5.0, 6.0], [7.0, 8.0]]) * M);
    on_every_device(|| {
        check(&concat(1, [&a, &b]), &[1.0, 2.0, 5.0, 6.0, 3.0, 4.0, 7.0, 8.0]);
        check(&stack(2, [&a, &b]), &[1.0, 5.0, 2.0, 6.0, 3.0, 7.0, 4.0, 8.0]);
        let many: Vec<_> = (0..700).map(f64::from).collect();
        check(&stack(0, many.iter().map(|&i| Array::scalar(i))), &many);
        assert_eq!(concat(0, [Array::from([true]), Array::from([false])]).to_vec(), [true, false]);
    });
}

#[test]
fn matrix_products_match_ndarray() {
    for [m, k, n] in [[1, 1, 1], [2, 3, 4], [33, 130, 17], [1, 5000, 1], [300, 20, 1]] {
        let (a, b) = (Random(1).array(&[m, k], -1.0, 1.0), Random(2).array(&[k, n], -1.0, 1.0));
        let [left, right] = [&a, &b].map(|x| x.to_ndarray().into_dimensionality::<Ix2>().unwrap());
        let expected: Vec<_> = left.dot(&right).iter().copied().collect();
        on_every_device(|| assert_near(&numbers(&a.matmul(&b)), &expected, 1e-13, "the product"));
    }
    let (matrices, vector) = (<Array>::zeros([5, 2, 3]), <Array>::zeros([3]));
    assert_eq!(matrices.matmul(&vector).shape(), [5, 2]);
    assert_eq!(vector.matmul(matrices.permute([0, 2, 1])).shape(), [5, 2]);
    assert_eq!(vector.matmul(&vector).ndim(), 0);
}

#[test]
fn batches_of_products_broadcast() {
    let (a, b) =
        (Random(1).array(&[2, 1, 3, 9, 8], -1.0, 1.0), Random(2).array(&[4, 3, 8, 10], -1.0, 1.0));
    on_every_device(|| {
        let terms = a.insert_axis(5) * b.insert_axis(2);
        assert_eq!(a.matmul(&b).shape(), [2, 4, 3, 9, 10]);
        check(&a.matmul(&b), &numbers(&terms.sum_axis(4)));
    });
}

#[test]
fn a_shared_matrix_has_one_gradient_for_the_whole_batch() {
    let (w, xs) = (<Array>::zeros([300, 300]), <Array>::zeros([77, 300]));
    let loss = |w: &Array| {
        vmap(|x| (w.matmul(x) * x.matmul(w)).sum(), &xs).sum() + w.matmul(xs.insert_axis(2)).sum()
    };
    let text = listing(|w| grad(loss, w), &w).to_string();
    assert!(text.contains("matmul") && !text.contains("[77, 300, 300]"), "{text}");
}

#[test]
fn a_norm_neither_overflows_nor_vanishes() {
    on_every_device(|| {
        for size in [1e-300, 1e-150, 1.0, 1e150, 1e300] {
            let (norm, slope) = value_and_grad(Array::norm, Array::from([3.0 * size, 4.0 * size]));
            check(&concat(0, [norm.flatten() / size, slope]), &[5.0, 0.6, 0.8]);
        }
        let sizes = Array::from([1e-36_f32, 1e-20, 1e-14, 1e15, 1e20, 1e37]);
        let norms = (Array::from([[3.0_f32], [4.0]]) * &sizes).norm_axis(0);
        assert_near(&numbers(&(norms / &sizes)), &[5.0; 6], 1e-6, "the norms");
    });
}

#[test]
fn sums_are_exact_at_every_block_boundary() {
    on_every_device(|| {
        for n in [0, 1, 8, 9, 127, 128, 129, 256, 257, 16_383, 16_384, 16_385, 70_001] {
            assert_eq!(
                <Array>::arange(n).sum().item(),
                (n * n.saturating_sub(1) / 2) as f64,
                "{n} terms"
            );
        }
        let x = <Array>::arange(300 * 7 * 130).reshape([300, 7, 130]);
        for axis in 0..3 {
            assert_eq!(x.sum_axis(axis).to_ndarray(), x.to_ndarray().sum_axis(Axis(axis)));
        }
    });
}

#[test]
fn printing() {
    let x = Array::from([[1.5, 2.0], [3e12, 4e-7]]) * KM;
    assert_eq!(x.to_string(), "[[1500, 2000],\n [3e15, 0.00039999999999999996]] m");
    assert_eq!(format!("{:.1}", x.slice(s![0]).display_in(KM)), "[1.5, 2.0] km");
    assert_eq!(format!("{:.2?}", 6.0221e23 / MOLE), "6.02e23 mol⁻¹");
    assert_eq!((Array::scalar(0.1_f32) * S).to_string(), "0.1 s");
    assert_eq!(Array::from([true, false]).to_string(), "[true, false]");
    assert_eq!((90.0 * DEG).display_in(DEG).to_string(), "90°");
    assert!(<Array>::arange(10_000).to_string().contains("4, ..., 9995"));
}
