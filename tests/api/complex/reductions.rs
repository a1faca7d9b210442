//! Sums, products, scans and the matrix product, against loops.

use super::{assert_close, c, check_everywhere, list, noise};
use crate::harness::check;
use covector::num_complex::Complex64;
use covector::*;

#[test]
fn reductions_and_scans_match_loops() {
    fn results<E: Float>(x: &[Complex<Array<E>>]) -> Vec<Complex<Array<E>>> {
        let z = &x[0];
        let running = associative_scan(|a, b| a * b, None, &z.transpose()).transpose();
        let rows = Complex::stack(
            1,
            &[z.sum_axis(1), z.mean_axis(1), z.prod_axis(1), z.norm_axis(1).into()],
        );
        vec![rows, Complex::stack(2, &[z.cumsum(1), z.cumprod(1), running])]
    }
    let z = noise(1, &[2, 5]);
    let (sum, prod) = (|z: &[Complex64]| z.iter().sum(), |z: &[Complex64]| z.iter().product());
    let (mut rows, mut scans) = (Vec::<Complex64>::new(), Vec::new());
    for row in z.to_vec().chunks(5) {
        let norm = row.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
        rows.extend([sum(row), sum(row) * c(0.2, 0.0), prod(row), c(norm, 0.0)]);
        scans.extend((1..=5).flat_map(|n| [sum(&row[..n]), prod(&row[..n]), prod(&row[..n])]));
    }
    check_everywhere((results, results), &[z], &[rows, scans]);
}

#[test]
fn products_of_several_axes_of_nothing_and_of_zeros() {
    let z = noise(1, &[2, 3, 2]);
    let all = z.to_vec();
    let middle = |j| (0..12).filter(|i| i / 2 % 3 == j).map(|i| all[i]).product();
    assert_close(&z.prod_axes([2, 0]), &[0, 1, 2].map(middle), 1e-14, "two axes");
    assert_close(&z.prod(), &[all.iter().product()], 1e-14, "all axes");
    assert_close(&z.prod_axes([]), &all, 0.0, "no axes");

    let none: Complex = Complex::zeros([0, 2]);
    assert_eq!(none.prod_axis(0).to_vec(), [c(1.0, 0.0); 2]);
    assert_eq!(none.cumprod(0).shape(), [0, 2]);
    check(&none.norm(), &[0.0]);
    check(&(list(&[c(3e300, 0.0), c(0.0, 4e300)]).norm() / 1e300), &[5.0]);

    let slopes = grad(|z| z.prod().re().clone(), list(&[c(1.0, 2.0), c(0.0, 0.0), c(0.0, 3.0)]));
    assert_close(&slopes, &[c(0.0, 0.0), c(-6.0, -3.0), c(0.0, 0.0)], 0.0, "at a zero");
}

#[test]
fn sums_of_products_conjugate_nothing() {
    fn results<E: Float>(x: &[Complex<Array<E>>]) -> Vec<Complex<Array<E>>> {
        let (row, column) = (x[0].index_axis(0, 0), x[1].index_axis(1, 0));
        let convolved = row.convolve(&column, &Sliding::valid());
        vec![x[0].matmul(&x[1]), x[0].matmul(x[1].re()), row.outer(&column), convolved]
    }
    let x = [noise(1, &[2, 3]), noise(2, &[3, 4])];
    let [a, b] = x.each_ref().map(Complex::to_vec);
    let product = |right: &dyn Fn(usize) -> Complex64| {
        Vec::from_iter(
            (0..8).map(|i| (0..3).map(|k| a[i / 4 * 3 + k] * right(4 * k + i % 4)).sum()),
        )
    };
    let expected = [
        product(&|i| b[i]),
        product(&|i| b[i].re.into()),
        (0..9).map(|i| a[i / 3] * b[i % 3 * 4]).collect(),
        vec![(0..3).map(|k| a[k] * b[4 * (2 - k)]).sum()],
    ];
    check_everywhere((results, results), &x, &expected);
}
