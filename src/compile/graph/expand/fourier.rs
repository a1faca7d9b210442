//! The Fourier transform as a few maps, one for each factor of its length.
//!
//! With `n = r·m`, `j = m·j₁ + j₂`, `k = k₁ + r·k₂` and `ω = exp(−2πi/n)`:
//!
//! ```text
//! y[k₁, j₂] = ω^(k₁·j₂) · Σ ω^(m·k₁·j₁) · x[j₁, j₂]      a short sum, which is one kernel
//! X[k₁, k₂] = the transform of y along j₂                 of length m
//! ```
//!
//! A length with a large prime factor becomes a convolution of a convenient length (Bluestein).

use crate::composite::Planes;
use crate::ir::{Binary, Builder, DType, Fourier, Value};
use std::f64::consts::FRAC_PI_2;

/// A sum of this many terms is still written out.
const RADIX: usize = 8;
/// The largest prime that is summed directly.
const LARGEST_PRIME: usize = 61;

pub(super) fn by_stages(fourier: Fourier, [re, im]: [Value; 2]) -> Vec<Value> {
    let (shape, axis) = (re.shape(), fourier.axis);
    let (length, origin) = (shape[axis], fourier.origin(shape[axis]));
    let flat = [shape[..axis].iter().product(), length, shape[axis + 1..].iter().product()];
    // Exchanging the planes before and after conjugates the kernel.
    let swapped = |z| if fourier.inverse { Planes::swapped(z) } else { z };
    let x = swapped(Planes { re, im }).map(|x| x.reshape(&flat).roll(1, length - origin));
    let y = factors(length).map_or_else(|| as_convolution(x), |factors| stages(x, &factors));
    swapped(y).map(|y| y.roll(1, origin).reshape(&shape)).both().into()
}

/// Factors as near to [`RADIX`] as may be, unless one is too large.
fn factors(mut length: usize) -> Option<Vec<usize>> {
    let mut factors = Vec::new();
    while length > 1 {
        let mut candidates = (2..=RADIX).rev().chain(RADIX + 1..=LARGEST_PRIME);
        let factor = candidates.find(|&factor| length.is_multiple_of(factor))?;
        factors.push(factor);
        length /= factor;
    }
    Some(factors)
}

/// The transform along the middle of three axes.
fn stages<'b>(x: Planes<'b>, factors: &[usize]) -> Planes<'b> {
    let (builder, shape) = (x.re.builder, x.re.shape());
    let (outer, length, inner) = (shape[0], shape[1], shape[2]);
    let roots = roots(builder, x.re.dtype(), length);
    let power = |exponents: Value<'b>| roots.map(|table| table.take(0, exponents));

    // The axes are: outer, the next digit of j, its other digits, the digits of k so far, inner.
    let stage = |(x, done): (Planes<'b>, usize), &radix: &usize| {
        let rest = length / done / radix;
        let (k, j) = (builder.iota(radix), builder.iota(rest));
        let products = k.insert_axis(1) * k;
        let reduced = products - products / radix as f64 * radix as f64;
        let butterfly = power(reduced * (length / radix) as f64);
        let terms = x.map(|x| x.reshape(&[outer, radix, rest, 1, done * inner]))
            * butterfly.map(|w| w.reshape(&[radix, 1, radix, 1]));
        let sums = terms.map(|terms| terms.sum(&[1]));
        let twiddles = || power(j.insert_axis(1) * k * done as f64).map(|w| w.insert_axis(2));
        (if rest > 1 { sums * twiddles() } else { sums }, done * radix)
    };
    factors.iter().fold((x, 1), stage).0.map(|y| y.reshape(&shape))
}

/// `2jk = j² + k² − (k − j)²`, so with the chirp `c[j] = ω^(j²/2)`, `X = c · (c·x ⊛ c̄)`.
fn as_convolution(x: Planes) -> Planes {
    let (builder, length) = (x.re.builder, x.re.shape()[1]);
    let padded = (2 * length - 1).next_power_of_two();
    let factors = factors(padded).expect("a power of two");
    let chirp = turned(square_modulo(builder.iota(length), 2 * length), 2 * length, x.re.dtype())
        .map(|c| c.reshape(&[1, length, 1]));

    let wrapped = chirp.conj().map(|c| {
        let negative = c.narrow(1, 1, length - 1).flip(1);
        Value::concat(&[c.pad(1, 0, padded + 1 - 2 * length), negative], 1)
    });
    let signal = (x * chirp).map(|x| x.pad(1, 0, padded - length));
    let product = stages(signal, &factors) * stages(wrapped, &factors).map(|w| w / padded as f64);
    stages(product.swapped(), &factors).swapped().map(|y| y.narrow(1, 0, length)) * chirp
}

/// `j² mod modulus`, for `j` below that, by doubling so that nothing overflows.
fn square_modulo(j: Value, modulus: usize) -> Value {
    let wrap = |x| Value::unless(x, !x.less(modulus as f64), x - modulus as f64);
    (0..=modulus.ilog2()).rev().fold(j.full_like(0.0), |rest, bit| {
        wrap(wrap(rest + rest) + j * (j.binary(Binary::ShiftRight, f64::from(bit)) & 1.0))
    })
}

fn roots(builder: &Builder, dtype: DType, length: usize) -> Planes<'_> {
    turned(builder.iota(length), length, dtype)
}

/// `exp(−2πi·k/n)`. Whole quarter turns are taken off as integers, so they are exact.
fn turned(k: Value, n: usize, dtype: DType) -> Planes {
    let quarters = (k * 4.0 + (n / 2) as f64) / n as f64;
    let angle = (k * 4.0 - quarters * n as f64).cast(dtype) * (FRAC_PI_2 / n as f64);
    let near = Planes { re: angle.cos(), im: -angle.sin() };
    let odd = near.unless((quarters & 1.0).equal(1.0), Planes { re: near.im, im: -near.re });
    odd.unless((quarters & 2.0).equal(2.0), -odd)
}
