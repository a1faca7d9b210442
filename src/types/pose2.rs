//! Rigid motions in the plane.
//!
//! A body that follows a twist `(θ, v)` moves along an arc. The chord of that arc is `v`, turned by `θ/2`
//! and shortened by the factor `sin(θ/2) / (θ/2)`.

use super::rotation::composition;
use super::series::{sinc, sinc_within_quarter_turn};
use super::{Rotation2, RotationVector, Twist, expect_shape};
use covector::units::Metre;
use covector::{Array, Float, HiType, Lower};
use std::ops::Mul;

/// A rotation in the plane and then a translation, with the conventions of [`Pose`](super::Pose).
///
/// A step is a [`Twist`] in the body's own frame. Its `rotation` has one angle for each pose, with no
/// trailing axis, and its `translation` has two numbers.
///
/// ```
/// use covector::types::{Pose2, Twist};
/// use covector::units::*;
/// use covector::{Array, HiType};
///
/// // Driving a quarter of a circle of radius 1 m.
/// let angle = std::f64::consts::FRAC_PI_2;
/// let turn = Twist { rotation: Array::scalar(angle), translation: Array::from([angle, 0.0]) * M };
/// assert_eq!(format!("{:.1}", Pose2::identity().retract(&turn).translation()), "[1.0, 1.0] m");
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
pub struct Pose2<E: Float = f64> {
    rotation: Rotation2<E>,
    #[hi(features = 1)]
    translation: Array<E, Metre>,
}

impl<E: Float> Pose2<E> {
    /// From rotations, and a translation of two numbers for each.
    #[track_caller]
    pub fn new(rotation: Rotation2<E>, translation: Array<E, Metre>) -> Self {
        expect_shape("Pose2::new", translation.shape(), &[rotation.angle.shape(), &[2]].concat());
        Self { rotation, translation }
    }

    /// No motion.
    pub fn identity() -> Self {
        Self::new(Rotation2::identity(), Array::zeros([2]))
    }

    /// The exponential map: where a body gets to by following each twist.
    #[track_caller]
    pub fn from_twist(twist: &Twist<Array<E>, Array<E, Metre>>) -> Self {
        let translation = chord(&Rotation2::identity(), twist);
        Self { rotation: Rotation2::from_angle(&twist.rotation), translation }
    }

    /// The logarithm: the twists that lead here, and turn by at most π.
    #[track_caller]
    pub fn to_twist(&self) -> Twist<Array<E>, Array<E, Metre>> {
        twist_along(&Rotation2::identity(), self.rotation.angle(), &self.translation)
    }

    /// Which way it faces.
    pub fn rotation(&self) -> &Rotation2<E> {
        &self.rotation
    }

    /// Where its origin is.
    pub fn translation(&self) -> &Array<E, Metre> {
        &self.translation
    }

    /// The motion back.
    #[track_caller]
    #[must_use]
    pub fn inverse(&self) -> Self {
        let rotation = self.rotation.inverse();
        Self { translation: -rotation.apply(&self.translation), rotation }
    }

    /// Moves points along the last axis. Leading axes broadcast.
    #[track_caller]
    pub fn apply(&self, point: &Array<E, Metre>) -> Array<E, Metre> {
        self.rotation.apply(point) + &self.translation
    }

    /// This motion after `first`. The operator `*` does the same.
    #[track_caller]
    #[must_use]
    pub fn compose(&self, first: &Self) -> Self {
        Self {
            rotation: &self.rotation * &first.rotation,
            translation: self.apply(&first.translation),
        }
    }
}

/// The straight line from the start of a twist's path to its end, for a body with this first `heading`.
#[track_caller]
fn chord<E: Float>(
    heading: &Rotation2<E>,
    Twist { rotation, translation }: &Twist<Array<E>, Array<E, Metre>>,
) -> Array<E, Metre> {
    expect_shape("a twist's translation", translation.shape(), &[rotation.shape(), &[2]].concat());
    let half = 0.5 * rotation;
    let shortening = sinc(&half.square()).insert_axis(half.ndim());
    Rotation2 { angle: &heading.angle + half }.apply(translation) * shortening
}

/// The inverse of [`chord`], for a `rotation` of at most π.
#[track_caller]
fn twist_along<E: Float>(
    heading: &Rotation2<E>,
    rotation: Array<E>,
    chord: &Array<E, Metre>,
) -> Twist<Array<E>, Array<E, Metre>> {
    let back = -0.5 * &rotation;
    let lengthening = sinc_within_quarter_turn(&back.square()).recip().insert_axis(back.ndim());
    let translation = Rotation2 { angle: back - &heading.angle }.apply(chord) * lengthening;
    Twist { rotation, translation }
}

impl<E: Float> HiType for Pose2<E> {
    type Tangent = Twist<Array<E>, Array<E, Metre>>;

    fn retract(&self, step: &Self::Tangent) -> Self {
        let rotation = self.rotation.retract(&RotationVector(step.rotation.clone()));
        Self { rotation, translation: &self.translation + chord(&self.rotation, step) }
    }

    /// The translations are subtracted first, so that poses far from the origin lose no digits.
    fn local(&self, other: &Self) -> Self::Tangent {
        let RotationVector(rotation) = self.rotation.local(&other.rotation);
        twist_along(&self.rotation, rotation, &self.translation.local(&other.translation))
    }
}

composition!(Pose2);
