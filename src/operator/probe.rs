//! What a linear function shows of itself on random vectors. They are the same on every call.

use crate::array::Array;
use crate::composite::{inner_product, length};
use crate::control::iterate;
use crate::error::wrong_argument;
use crate::hi::{Cotangent, Linear, Lower, OneUnit, check_paired, flatten, numbers};
use crate::ir::DType;
use crate::random::Key;
use crate::run::apply;
use crate::unit::{Quotient, Unit};
use std::panic::Location;

const ADJOINT_TRIALS: u64 = 3;

/// Normal numbers, in the structure and shapes of `like`.
fn random<T: Linear>(like: &T, seed: u64) -> T {
    let layout = flatten(like).0;
    layout.raise(layout.types.iter().zip(0_i32..).map(|(ty, number)| {
        let key = Key::new(seed).fold_in::<i32>(number);
        match ty.dtype {
            DType::F32 => key.normal::<f32>(&ty.shape).leaf().clone(),
            _ => key.normal::<f64>(&ty.shape).leaf().clone(),
        }
    }))
}

/// The adjoint test: `|⟨y, A·x⟩ − ⟨Aᴴ·y, x⟩|` for random `x` with the shapes of `like`, over the size
/// that such a sum has. It is a few rounding errors if `adjoint` is that of `linear`.
///
/// An adjoint that is supplied as a backward pass defines the derivative too, and so passes even if
/// it is wrong; [`check_grads`](crate::check_grads) finds that.
#[track_caller]
pub fn adjoint_error<T: Linear, S: Linear>(
    linear: impl Fn(&T) -> S,
    adjoint: impl Fn(&Cotangent<S>) -> Cotangent<T>,
    like: &T,
) -> f64 {
    let (mut gap, mut size) = (0.0_f64, 0.0_f64);
    for trial in 0..ADJOINT_TRIALS {
        let x = random(like, 2 * trial);
        let image = linear(&x);
        let y = random(&image.dual(&<Array>::zeros([])), 2 * trial + 1);
        let (left, right) = (products(&y, &image), products(&adjoint(&y), &x));
        gap = gap.hypot(left.iter().sum::<f64>() - right.iter().sum::<f64>());
        size = left.iter().chain(&right).fold(size, |size, &term| size.hypot(term));
    }
    if gap == 0.0 { 0.0 } else { gap / size }
}

#[track_caller]
fn products(a: &impl Lower, b: &impl Lower) -> Vec<f64> {
    check_paired("adjoint_error", &flatten(a).0.types, &flatten(b).0.types);
    let (a, b) = (numbers(a, Location::caller()).concat(), numbers(b, Location::caller()).concat());
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

/// The eigenvalue of greatest magnitude of a self-adjoint `linear` function, such as a
/// [`normal`](super::Linearization::normal) operator, on vectors with the shapes of `like`.
///
/// It is the estimate after so many `iterations` of the power method, which approaches it from within.
/// If both `λ` and `−λ` are eigenvalues, it is either. Its derivatives are those of that estimate.
#[track_caller]
pub fn largest_eigenvalue<T, G, U: Unit, V: Unit>(
    linear: impl Fn(&T) -> G,
    like: &T,
    iterations: usize,
) -> Array<f64, Quotient<V, U>>
where
    T: Linear + OneUnit<U>,
    G: Linear + OneUnit<V>,
{
    let layout = flatten(like).0;
    if iterations == 0 || layout.len() == 0 {
        wrong_argument("largest_eigenvalue", "needs at least one iteration, and one number");
    }
    let image = |x: &T| {
        let (own, leaves) = flatten(&linear(x));
        check_paired("largest_eigenvalue", &own.types, &layout.types);
        leaves
    };
    let normalised = |leaves: Vec<_>| {
        layout.raise::<T>(apply(&leaves, |_, x| {
            let length = length(x);
            let length = length.unless(length.equal(0.0), 1.0);
            x.iter()
                .zip(&layout.types)
                .map(|(&x, ty)| (x / length.cast(x.dtype())).cast(ty.dtype))
                .collect()
        }))
    };
    let start = normalised(flatten(&random(like, 0)).1);
    let (x, ()) = iterate(|x| (normalised(image(x)), ()), &start, iterations - 1);
    let mut estimate = apply(&[flatten(&x).1, image(&x)].concat(), |_, values| {
        let (x, image) = values.split_at(values.len() / 2);
        // The Rayleigh quotient would average two eigenvalues that differ only in sign.
        let size = length(image).cast(DType::F64);
        vec![size.unless(inner_product(x, image).less(0.0), -size)]
    });
    Array::from_leaf(estimate.remove(0))
}
