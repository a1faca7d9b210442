//! Every primitive, and so every rule, against the laws.

use super::laws::{Function, check_laws};
use crate::harness::{Random, compiled_devices};
use covector::*;

/// `name: [shapes of the inputs] in low..high, |inputs| function;`
///
/// A composite of steps that other cases take to Vulkan may say `name on Cpu`, to spare the shaders.
macro_rules! cases {
    ($($name:ident $(on $device:ident)?: [$($shape:tt),*] in $range:expr, |$($x:ident),*| $body:expr;)*) => {$(
        #[test]
        fn $name() {
            struct Case;
            impl Function for Case {
                fn call<E: Float>(&self, inputs: &[Array<E>]) -> Array<E> {
                    let [$($x),*] = inputs else { unreachable!() };
                    $body
                }
            }
            let (mut random, range) = (Random(1), $range);
            let inputs = vec![$(random.array(&$shape, range.start, range.end)),*];
            let only: &[Device] = &[$(Device::$device)?];
            let devices = if only.is_empty() { compiled_devices() } else { only.into() };
            check_laws(stringify!($name), &Case, inputs, &devices);
        }
    )*};
}

cases! {
    neg: [[5]] in -2.0..2.0, |x| -x;
    abs: [[5]] in -2.0..2.0, |x| x.abs();
    rounding: [[9]] in -3.0..3.0, |x| stack(0, [x.sign(), x.floor(), x.ceil(), x.round()]) * x;
    sqrt: [[5]] in 0.5..4.0, |x| x.sqrt();
    cbrt: [[5]] in 0.5..4.0, |x| x.cbrt() - (-x).cbrt();
    exp: [[5]] in -2.0..2.0, |x| x.exp();
    expm1: [[5]] in -2.0..2.0, |x| x.expm1();
    log: [[5]] in 0.5..4.0, |x| x.log();
    log1p: [[5]] in -0.5..4.0, |x| x.log1p();
    log2: [[5]] in 0.5..4.0, |x| x.log2();
    log10: [[5]] in 0.5..4.0, |x| x.log10();
    sin: [[5]] in -7.0..7.0, |x| x.sin();
    cos: [[5]] in -7.0..7.0, |x| x.cos();
    tan: [[5]] in -1.2..1.2, |x| x.tan();
    asin: [[5]] in -0.9..0.9, |x| x.asin();
    acos: [[5]] in -0.9..0.9, |x| x.acos();
    atan: [[5]] in -4.0..4.0, |x| x.atan();
    sinh: [[5]] in -2.0..2.0, |x| x.sinh();
    cosh: [[5]] in -2.0..2.0, |x| x.cosh();
    tanh: [[5]] in -2.0..2.0, |x| x.tanh();
    asinh: [[5]] in -4.0..4.0, |x| x.asinh();
    acosh: [[5]] in 1.2..4.0, |x| x.acosh();
    atanh: [[5]] in -0.9..0.9, |x| x.atanh();
    special: [[5]] in -3.0..3.0, |x| stack(0, [x.sigmoid(), x.softplus(), x.erf(), x.logaddexp(x.flip(0))]);
    lgamma: [[4]] in 0.2..0.8, |x| (x + Array::from([-3, 0, 2, 40]).cast::<E>()).lgamma();
    integer_powers: [[5]] in 0.5..2.0, |x| stack(0, [x.powi::<0>(), x.powi::<5>(), x.powi::<-2>(), x.recip()]);

    add_and_sub: [[2, 1], [3]] in -2.0..2.0, |a, b| (a + b) * (a - b);
    mul: [[2, 1, 3], [4, 1]] in -2.0..2.0, |a, b| a * b;
    div: [[3], [2, 3]] in 0.5..2.0, |a, b| a / b;
    pow: [[4], [4]] in 0.5..3.0, |a, b| a.pow(b);
    atan2: [[8], [8]] in -2.0..2.0, |a, b| a.atan2(b);
    hypot: [[4], [4]] in -2.0..2.0, |a, b| a.hypot(b);
    remainder: [[4], [4]] in 0.5..2.0, |a, b| (a - 9.0).remainder(b) * a.floor_divide(0.3) + a.lerp(b, a - 0.5);
    maximum: [[8], [8]] in -2.0..2.0, |a, b| a.maximum(b).square();
    minimum: [[8], [8]] in -2.0..2.0, |a, b| a.minimum(b).square();
    select: [[8], [8]] in -2.0..2.0, |a, b| {
        let condition = (a.less(b) & !a.greater_equal(0.5)) | b.less_equal(-1.0) | a.equal(b);
        condition.select(a * b, b.square())
    };
    absorbing_quotients: [[6], [6]] in 0.5..2.0, |a, b| (a.maximum(b) / a).minimum(1.2) / b;
    cast: [[4]] in -2.0..2.0, |x| x.cast::<f64>().square().cast::<E>() + x.greater(0.0).cast::<E>();

    reshape: [[2, 6]] in -2.0..2.0, |x| x.transpose().reshape([4, 3]).square();
    broadcast: [[3, 1]] in -2.0..2.0, |x| x.square().broadcast([2, 3, 4]).reshape([4, 6]);
    permute: [[2, 3, 4]] in -2.0..2.0, |x| x.permute([2, 0, 1]).square();
    slice: [[5, 8]] in -2.0..2.0, |x| x.slice(s![1..4, 1..;3]) * x.slice(s![..;-2, 2..7;-2]) * x.slice(s![-1, 5..]);
    concatenate: [[2, 3], [2, 1]] in -2.0..2.0, |a, b| concat(1, [a, &b.square(), a, &a.slice(s![.., ..0])]).square();
    short_sums: [[2, 3, 4]] in -2.0..2.0, |x| x.square().sum_axes([0, 2]) * x.mean_axis(0).sum_axis(1);
    long_sums: [[20, 3, 301]] in -1.0..1.0, |x| x.square().sum_axes([0, 2]) * x.mean() + x.sum_axis(0).mean();
    norm: [[3, 4]] in -2.0..2.0, |x| x.norm_axis(1) * x.norm();
    small_products: [[2, 1, 2, 3], [4, 3, 2], [3]] in -2.0..2.0, |a, b, v| a.matmul(b) * v.matmul(v) + v.matmul(b).sum();
    large_products: [[2, 17, 20], [19, 20]] in -1.0..1.0, |a, b| a.matmul(b.slice(s![..;-1]).transpose());
    shared_products: [[2, 1, 3, 9, 8], [4, 3, 8, 10]] in -1.0..1.0, |a, b| a.matmul(b).square();
    absorbing_products: [[17, 20], [20, 20]] in -1.0..1.0, |a, b| a.square().maximum(0.3).matmul(b).maximum(-20.0).square();

    scan_in_one_kernel: [[3], [6, 3], []] in -1.0..1.0, |first, xs, w| {
        let (last, ys) = scan_map(|c, x| (c * w + x * c.square(), c * x), first, xs);
        ys + last
    };
    scan_of_kernels: [[20], [5, 20], [20, 20]] in -0.4..0.4, |first, xs, w| {
        let (last, ys) = scan_map(|c, x| (w.matmul(c) * c + x, c.sum()), first, xs);
        ys.insert_axis(1) * last
    };
    scan_with_late_dependence: [[2], [2]] in 0.5..1.0, |a, b| {
        let start = (a.clone(), b.zeros_like(), b.clone(), b.clone());
        let ((.., last, _), ()) = iterate(|(p, q, r, fixed)| ((q * r, p.clone(), q + fixed, fixed.clone()), ()), &start, 5);
        last
    };
    nested_scans: [[2], [3, 4, 2], [2]] in -0.7..0.7, |first, xs, w| {
        let inner = |c: &Array<E>, row: &Array<E>| scan_map(|c, x| (c * w + x, c * x), c, row);
        let (last, ys) = scan_map(|c, row| { let (c, ys) = inner(c, row); (c.square(), ys) }, first, xs);
        ys * last
    };
    extrema: [[3, 11]] in -2.0..2.0, |x| x.max_axis(1).square() * x.min() + x.clamp(-1.0, 1.0).cummin(1).mean();
    gathers: [[10, 2], [3]] in -2.0..2.0, |x, y| {
        let indices = Array::from([9, 0, 9]);
        (x.scatter_add(0, &indices, y.insert_axis(1)).square().take(0, &indices) * x.sort(0).slice(s![..3])).sum_axis(1)
    };
    put: [[10, 2], [3], [12]] in -2.0..2.0, |x, y, z| {
        let (few, many) = (Array::from([9, 0, -1]), Array::from([3, 1, 3, 0, 7, 7, 2, 9, 3, 1, 8, 4]));
        x.put(0, &few, y.insert_axis(1).sin()).square() * x.put(0, &many, z.insert_axis(1))
    };
    interp: [[4], [10], [10]] in 0.1..1.0, |x, gaps, ys| (5.0 * x).interp(&gaps.cumsum(0), ys);
    solve: [[3, 2], [3, 3]] in -1.0..1.0, |b, a| (a + 3.0 * Array::eye(3).flip(0)).solve(b) + (b.matmul(b.transpose()) + Array::eye(3)).solve(b);
    determinants: [[4, 4]] in -1.0..1.0, |a| a.det() + (a + 3.0 * Array::eye(4)).slogdet().1;
    products: [[3], [2, 3]] in -1.0..1.0, |a, b| einsum("ij,j,kj->ik", (a.cross(b), a, a.diag()));

    fold_of_matrices: [[3, 2, 2]] in -1.0..1.0, |xs| fold1(|c, x| c.matmul(x).transpose() + c, xs);
    long_scan_of_a_pair: [[130], []] in -0.9..0.9, |xs, w| {
        let start = (w.clone(), w.zeros_like());
        Along::axis(0).reversed().scan(|(p, q), x| (0.5 * w * q + x, 0.25 * p * x), &start, xs).1
    };
    associative_with_large_elements: [[130, 5]] in -0.05..0.05, |xs| {
        associative_scan(|a, b| a + b + a.slice(s![..1]) * b, None, xs).slice(s![..;43])
    };
    segments: [[6], []] in 0.5..1.5, |xs, w| {
        let (ids, compound) = (Segments::from_ids(&Array::from([2, 0, 2, 0, 0, 2]), 3), |a: &Array<E>, b: &Array<E>| a + b + w * a * b);
        segment_reduce(compound, &Array::zeros([]), &segment_scan(compound, None, &(0.2 * xs), &ids), &ids)
    };
    branches: [[3], [3]] in -1.0..1.0, |a, b| {
        let look_up = || a.take(0, &b.argmax()) * b;
        checkpoint(|| cond(&a.sum().less(b.sum()), look_up, || a.square()) * cond(&a.sum().less(b.sum()), || b * a, look_up))
    };
    conditional_loop: [[], [2]] in 0.6..0.9, |x, w| while_loop(|(x, _)| x.less(2.0), |(x, y)| (1.5 * x, y * w + x), &(x.clone(), w.clone())).1;

    empty_arrays: [[0, 3], [3]] in -1.0..1.0, |none, x| {
        let (last, ys) = scan_map(|c, row| (c * row, c.clone()), x, none);
        last.square() + (none * ys).sum_axis(0) + none.transpose().matmul(none).sum() + x.slice(s![2..2]).sum()
    };
}

/// The complex array whose parts are the two rows of `x`.
fn joined<E: Float>(x: &Array<E>) -> Complex<Array<E>> {
    Complex::new(x.index_axis(0, 0), x.index_axis(0, 1))
}

fn parts<E: Float>(results: &[Complex<Array<E>>]) -> Array<E> {
    concat(0, results.iter().flat_map(|z| [z.re().flatten(), z.im().flatten()]))
}

cases! {
    complex_arithmetic: [[2, 3], [2, 3]] in -2.0..2.0, |a, b| parts(&[joined(a) * joined(a).conj().exp() / joined(b)]);
    complex_polar on Cpu: [[2, 6], [2, 6]] in -2.0..2.0, |a, b| {
        let (z, w) = (joined(a), joined(b));
        parts(&[Complex::polar(z.arg(), w.abs()), z.sign(), z.pow(&w), z.powi::<-3>(), z.sigmoid(), z.norm().into()])
    };
    complex_logarithms on Cpu: [[2, 8]] in -2.0..2.0, |x| {
        let z = joined(x);
        parts(&[z.sqrt(), z.expm1(), z.log(), z.log1p(), z.log2(), z.log10()])
    };
    complex_circular on Cpu: [[2, 8]] in -1.3..1.3, |x| {
        let z = joined(x);
        parts(&[z.sin(), z.cos(), z.tan(), z.asin(), z.acos(), z.atan()])
    };
    complex_hyperbolic on Cpu: [[2, 8]] in -1.3..1.3, |x| {
        let z = joined(x);
        parts(&[z.sinh(), z.cosh(), z.tanh(), z.asinh(), z.acosh(), z.atanh()])
    };
    complex_on_the_axes on Cpu: [[2, 1]] in 0.0..0.0, |x| {
        let axes = Complex::<Array>::new(Array::from([0.5, -0.5, 0.0, 0.0, 0.0]), Array::from([0.0, 0.0, 0.5, -0.5, 0.0]));
        let z = joined(x) + axes.cast::<E>();
        let off = z.slice(s![..4]);
        parts(&[z.exp(), z.sin(), z.cosh(), z.tanh(), z.asin(), z.atanh(), z.log1p(), z.sigmoid(), off.recip(), off.sign()])
    };
    complex_products on Cpu: [[2, 3, 4], [2, 4, 2]] in -1.0..1.0, |a, b| {
        let (z, w) = (joined(a), joined(b));
        parts(&[z.matmul(&w), z.prod_axis(1), w.cumprod(0), z.cumsum(1).square()])
    };

    fourier: [[2, 3, 4]] in -1.0..1.0, |x| parts(&[joined(x).fft_centred([0]).square().ifft([1])]);
    fourier_of_one_part on Cpu: [[67], [2, 67]] in -1.0..1.0, |x, y| {
        Complex::new(x, y).ifft([1]).im() * Complex::from(x.clone()).fft([0]).re() + Complex::new(0.0, x).fft([0]).im()
    };
    fourier_in_a_loop on Cpu: [[2, 5], [3, 5]] in -1.0..1.0, |first, xs| {
        let (last, steps) = scan_map(|z, x| (z.fft_centred([0]) * x, z.ifft([0])), joined(first), xs);
        parts(&[fold(|z, _| z.fft([0]), &last, xs), steps])
    };

    conv_1d: [[6, 2], [2, 2, 2]] in -1.0..1.0, |x, kernel| x.conv(kernel, &Sliding::same().stride([2]).dilation([2]));
    conv_2d on Cpu: [[2, 5, 6, 3], [3, 2, 3, 4]] in -1.0..1.0, |x, kernel| {
        x.conv(kernel, &Sliding::padded([(1, 2), (0, 1)]).stride([2, 1]).dilation([1, 2])).square()
    };
    convolve_3d on Cpu: [[3, 4, 3], [2, 3, 2]] in -1.0..1.0, |x, kernel| x.convolve(kernel, &Sliding::full().stride([2])).square();
    pools: [[5, 1]] in -1.0..1.0, |x| x.max_pool([3], &Sliding::same().stride([2])) * x.mean_pool([2], &Sliding::same());
    pools_3d on Cpu: [[2, 4, 5, 3, 2]] in -1.0..1.0, |x| {
        let sliding = Sliding::same().stride([1, 2, 2]).dilation([2, 1, 1]);
        x.max_pool([2, 3, 2], &sliding) * x.mean_pool([2, 3, 2], &sliding)
    };
}
