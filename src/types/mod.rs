//! Ready-made types whose steps and gradients are of another kind than their values.
//!
//! All but `Unitful` use only the public API, so each is also a worked example of a type of your own.
//!
//! | value | step | gradient |
//! |---|---|---|
//! | [`Unitful`] | the same | the same, in the loss's unit over its own |
//! | [`Probability`] | [`LogOdds`] | [`PerLogOdds`] |
//! | [`Positive`] | [`LogRatio`] | [`PerLogRatio`] |
//! | [`Celsius`] | kelvin | per kelvin |
//! | [`Vector`] | the same | [`Covector`] |
//! | [`Rotation`], [`Rotation2`] | [`RotationVector`] | [`Moment`] |
//! | [`Pose`], [`Pose2`] | [`Twist`] | [`Wrench`] |
//! | [`Quantized`] | floats | floats |

mod celsius;
mod frame;
mod matrix;
mod pose;
mod pose2;
mod positive;
mod probability;
mod quantized;
mod rotation;
mod rotation2;
mod series;

pub use celsius::Celsius;
#[doc(inline)]
pub use covector::__private::{Unitful, UnitfulOperand};
pub use frame::{Covector, FrameChange, Vector};
pub use pose::{Pose, Twist, Wrench};
pub use pose2::Pose2;
pub use positive::{LogRatio, PerLogRatio, Positive};
pub use probability::{LogOdds, PerLogOdds, Probability};
pub use quantized::Quantized;
pub use rotation::{Moment, Rotation, RotationVector};
pub use rotation2::Rotation2;

use covector::{Array, Error, Float};

/// `{}`, `{:e}` and `{:E}` for a type that prints as an array and then a `$suffix`.
macro_rules! prints_as {
    ([$($generics:tt)*] $ty:ty, |$own:ident| $array:expr, $suffix:literal) => {
        prints_as!(@each [$($generics)*] $ty, |$own| $array, $suffix, Display);
        prints_as!(@each [$($generics)*] $ty, |$own| $array, $suffix, LowerExp);
        prints_as!(@each [$($generics)*] $ty, |$own| $array, $suffix, UpperExp);
    };
    (@each [$($generics:tt)*] $ty:ty, |$own:ident| $array:expr, $suffix:literal, $Format:ident) => {
        impl<$($generics)*> std::fmt::$Format for $ty {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                let $own = self;
                std::fmt::$Format::fmt(&$array, f)?;
                f.write_str($suffix)
            }
        }
    };
}
use prints_as;

/// For a `validate` hook: the `problem`, if any element `is_wrong`.
fn refuse_any(is_wrong: Array<bool>, problem: &'static str) -> Result<(), &'static str> {
    if is_wrong.any().item() { Err(problem) } else { Ok(()) }
}

/// The gap between 1 and the next `E`.
fn epsilon<E: Float>() -> f64 {
    if size_of::<E>() == size_of::<f32>() { f32::EPSILON.into() } else { f64::EPSILON }
}

/// Steps never broadcast.
#[track_caller]
fn expect_shape(operation: &'static str, shape: &[usize], expected: &[usize]) {
    if shape != expected {
        Error::argument(operation, format!("needs the shape {expected:?}, not {shape:?}")).raise();
    }
}

/// The axes before the last, which must have this `length`.
#[track_caller]
fn leading_axes<'s>(operation: &'static str, shape: &'s [usize], length: usize) -> &'s [usize] {
    match shape.split_last() {
        Some((&last, leading)) if last == length => leading,
        _ => {
            let problem =
                format!("needs a last axis of length {length}, but got the shape {shape:?}");
            Error::argument(operation, problem).raise()
        }
    }
}
