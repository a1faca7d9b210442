//! Rigid motions in three dimensions.

use super::rotation::{composition, dot};
use super::series::{cotangent_defect, sinc, sine_defect};
use super::{Rotation, RotationVector, expect_shape};
use covector::units::{Inverse, Length, Metre};
use covector::{Array, Float, HiType, Linear, Lower};
use std::ops::Mul;

/// A rotation and then a translation: where a body is, and which way it faces.
///
/// A step is a twist in the body's own frame: `p.retract(&t)` is `p · exp(t)`. So a constant twist
/// moves along a screw.
///
/// ```
/// use covector::types::{Pose, Twist};
/// use covector::units::*;
/// use covector::{Array, HiType};
///
/// // Driving half of a circle of radius 1 m.
/// let half = std::f64::consts::PI;
/// let turn = Twist { rotation: Array::from([0.0, 0.0, half]), translation: Array::from([half, 0.0, 0.0]) * M };
/// assert_eq!(format!("{:.1}", Pose::identity().retract(&turn).translation()), "[0.0, 2.0, 0.0] m");
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
pub struct Pose<E: Float = f64> {
    rotation: Rotation<E>,
    #[hi(features = 1)]
    translation: Array<E, Metre>,
}

/// A step from a [`Pose`] or a [`Pose2`](super::Pose2).
#[derive(Debug, Clone, PartialEq, Linear)]
#[hi(dual = Wrench)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Twist<R = Array, T = Length> {
    /// A rotation vector, or in the plane an angle.
    pub rotation: R,
    /// The path, as seen from the body while it turns.
    #[hi(features = 1)]
    pub translation: T,
}

/// A gradient by a [`Pose`], in the body's frame.
#[derive(Debug, Clone, PartialEq, Linear)]
#[hi(dual = Twist)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Wrench<R = Array, T = Array<f64, Inverse<Metre>>> {
    /// For an energy, a torque.
    pub rotation: R,
    /// For an energy, a force.
    #[hi(features = 1)]
    pub translation: T,
}

impl<E: Float> Pose<E> {
    /// From rotations, and a translation of three numbers for each.
    #[track_caller]
    pub fn new(rotation: Rotation<E>, translation: Array<E, Metre>) -> Self {
        expect_shape("Pose::new", translation.shape(), &rotation.vector_shape());
        Self { rotation, translation }
    }

    /// No motion.
    pub fn identity() -> Self {
        Self::new(Rotation::identity(), Array::zeros([3]))
    }

    /// The exponential map: where a body gets to by following each twist.
    #[track_caller]
    pub fn from_twist(twist: &Twist<Array<E>, Array<E, Metre>>) -> Self {
        Self::new(Rotation::from_vector(&twist.rotation), Self::chord(twist))
    }

    /// The logarithm: the twists that lead here, and turn by at most π.
    #[track_caller]
    pub fn to_twist(&self) -> Twist<Array<E>, Array<E, Metre>> {
        let (rotation, chord) = (self.rotation.to_vector(), &self.translation);
        let across = chord.cross(&rotation);
        let inward = across.cross(&rotation) * cotangent_defect(&dot(&rotation, &rotation));
        Twist { translation: chord + 0.5 * across + inward, rotation }
    }

    /// Which way it faces.
    pub fn rotation(&self) -> &Rotation<E> {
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

    /// The straight line from the start of a twist's path `v` to its end:
    /// `v + (1 − cos θ)/θ² · ω×v + (θ − sin θ)/θ³ · ω×(ω×v)`.
    #[track_caller]
    fn chord(
        Twist { rotation, translation }: &Twist<Array<E>, Array<E, Metre>>,
    ) -> Array<E, Metre> {
        expect_shape("a twist's translation", translation.shape(), rotation.shape());
        let (square, across) = (dot(rotation, rotation), translation.cross(rotation));
        let versine = 0.5 * sinc(&(0.25 * &square)).square();
        translation - &across * versine + across.cross(rotation) * sine_defect(&square)
    }
}

impl<E: Float> HiType for Pose<E> {
    type Tangent = Twist<Array<E>, Array<E, Metre>>;

    fn retract(&self, step: &Self::Tangent) -> Self {
        let rotation = self.rotation.retract(&RotationVector(step.rotation.clone()));
        Self { rotation, translation: self.apply(&Self::chord(step)) }
    }

    /// The translations are subtracted first, so that poses far from the origin lose no digits.
    fn local(&self, other: &Self) -> Self::Tangent {
        let (back, offset) = (self.rotation.inverse(), self.translation.local(&other.translation));
        Self { translation: back.apply(&offset), rotation: back.product(&other.rotation) }
            .to_twist()
    }
}

composition!(Pose);
