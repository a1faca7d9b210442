//! Linear algebra and `einsum`.

use crate::harness::{Random, assert_near, check, failure, numbers, on_every_device};
use covector::units::*;
use covector::*;

#[test]
fn units_follow() {
    let stiffness = Array::from([[4.0, 2.0], [2.0, 5.0]]) * NEWTON / M;
    let stretch: Length = stiffness.solve(Array::from([8.0, 12.0]) * NEWTON);
    check(&stretch, &[1.0, 2.0]);
    check(&(stiffness.inverse() * NEWTON / M), &[5.0 / 16.0, -0.125, -0.125, 0.25]);
    let root: Length = (&stiffness / (NEWTON / M) * M * M).cholesky();
    check(&root, &[2.0, 0.0, 1.0, 2.0]);
    let torque: Energy = (Array::from([1.0, 0.0, 0.0]) * M)
        .cross(Array::from([[0.0, 2.0, 0.0], [0.0, 0.0, 3.0]]) * NEWTON);
    check(&torque, &[0.0, 0.0, 2.0, 0.0, -3.0, 0.0]);
    let area: Area = stretch.outer(&stretch).trace();
    check(&area, &[5.0]);
    check(&stretch.diag(), &[1.0, 0.0, 0.0, 2.0]);
    check(&<Array>::arange(6).reshape([2, 3]).diagonal(), &[0.0, 4.0]);
}

#[test]
fn solves_leave_no_residual_and_batches_broadcast() {
    let mut random = Random(4);
    for (a, b) in [
        (&[40, 40][..], &[40, 3][..]),
        (&[2, 1, 9, 9], &[3, 9, 2]),
        (&[1, 1], &[1, 1]),
        (&[0, 2, 2], &[2, 2]),
    ] {
        let (a, b) = (random.array(a, -1.0, 1.0), random.array(b, -1.0, 1.0));
        on_every_device(|| {
            let image = a.matmul(a.solve(&b));
            assert_near(&numbers(&image), &numbers(&b.broadcast(image.shape())), 1e-11, "a·x");
        });
    }
}

#[test]
fn a_matrix_that_is_singular_only_by_rounding_is_singular() {
    let magic = Array::from([
        [16.0, 2.0, 3.0, 13.0],
        [5.0, 11.0, 10.0, 8.0],
        [9.0, 7.0, 6.0, 12.0],
        [4.0, 14.0, 15.0, 1.0],
    ]);
    on_every_device(|| {
        for a in [(<Array>::arange(9).reshape([3, 3]) + 1.0) * 0.1, magic.clone()] {
            assert!(failure(|| a.inverse()).contains("singular"));
            assert!(failure(|| a.cast::<f32>().inverse()).contains("singular"));
        }
        assert!(failure(|| Array::full([2, 2], 2.0).cholesky()).contains("not positive definite"));
        // Small is not singular.
        check(
            &(Array::from([[1e-200, 0.0], [0.0, 1e100]]).inverse().slice(s![0, 0]) * 1e-200),
            &[1.0],
        );
        assert!(failure(|| Array::from([[f64::NAN, 1.0], [1.0, 1.0]]).inverse()).contains("NaN"));
    });
}

/// The determinant is a polynomial, here written out by cofactors.
fn by_cofactors(a: &Array) -> Array {
    let n = a.shape()[0];
    let minor = |j: usize| concat(1, [a.slice(s![1.., ..j]), a.slice(s![1.., j + 1..])]);
    let term = |j: usize| (-1_f64).powi(j as i32) * a.slice(s![0, j]) * by_cofactors(&minor(j));
    if n == 0 { Array::scalar(1.0) } else { (0..n).map(term).sum() }
}

#[test]
fn determinants_differentiate_at_every_rank() {
    let direction = Random(1).array(&[4, 4], -1.0, 1.0);
    let derivatives = |f: fn(&Array) -> Array, a: &Array| {
        [f(a), grad(f, a), hvp(f, a, &direction)].map(|x| numbers(&x)).concat()
    };
    for rank in 0..=4 {
        let factor = |seed| Random(seed).array(&[4, rank], -3.0, 3.0).round();
        let a = factor(2).matmul(factor(3).transpose());
        let expected = with_device(Device::Reference, || derivatives(by_cofactors, &a));
        on_every_device(|| {
            assert_near(&derivatives(Array::det, &a), &expected, 1e-11, &format!("rank {rank}"))
        });
    }
}

#[test]
fn determinants_do_not_overflow_on_the_way() {
    on_every_device(|| {
        let a = Array::from([1e200, -1e200, 1e-200, 1e-200]).diag();
        check(&a.det(), &[-1.0]);
        check(&(Array::from([1e200, 1e200, 1e-200]).diag().det() / 1e200), &[1.0]);
        let large = Array::from([[3.0_f32, 3.0], [3.0, 3.125]]) * 2_f64.powi(63);
        assert_eq!(large.det().item(), 0.375 * 2_f32.powi(126));
        assert!(grad(|a| a.slogdet().1, <Array>::ones([3, 3])).is_nan().all().item());
        let (sign, logarithm) =
            stack(0, [a.abs().maximum(Array::eye(4) * 1e200), a.clone(), a.zeros_like()]).slogdet();
        check(&sign, &[1.0, -1.0, 0.0]);
        check(&logarithm, &[800.0 * 10_f64.ln(), 0.0, f64::NEG_INFINITY]);
        check(&<Array>::zeros([0, 0]).det(), &[1.0]);
    });
}

#[test]
fn einsum_matches_what_it_abbreviates() {
    let mut random = Random(6);
    let [a, b, c, v] =
        [&[2, 3, 4][..], &[2, 4, 3], &[3, 3], &[3]].map(|shape| random.array(shape, -1.0, 1.0));
    let pairs = [
        (einsum("bij,bjk->bik", (&a, &b)), a.matmul(&b)),
        (einsum("...ij,...jk", (&a, &b)), a.matmul(&b)),
        (einsum("...ij,jk->k...i", (&b, &c)), b.matmul(&c).permute([2, 0, 1])),
        (einsum("ji", &c), c.transpose()),
        (einsum("ii", &c), c.trace()),
        (einsum("i i -> i", &c), c.diagonal()),
        (einsum("ijk->j", &a), a.sum_axes([0, 2])),
        (einsum("iji->ji", &c.outer(&v)), c.transpose() * &v),
        (einsum("i,j", (&v, &v)), v.outer(&v)),
        (einsum("ij,ij->j", (&c, v.insert_axis(0))), (&c * &v).sum_axis(0)),
        (einsum("i,ij,j,->", (&v, &c, &v, 2.0)), 2.0 * v.matmul(&c).matmul(&v)),
        (einsum("bij,bji,i->b", (&a, &b, &v)), (a.matmul(&b).diagonal() * &v).sum_axis(1)),
    ];
    for (i, (got, expected)) in pairs.iter().enumerate() {
        assert_eq!(got.shape(), expected.shape(), "formula {i}");
        assert_near(&numbers(got), &numbers(expected), 1e-14, &format!("formula {i}"));
    }
}
