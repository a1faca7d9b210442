//! Rotations in the plane.

use super::matrix::rotation_entries;
use super::rotation::composition;
use super::{RotationVector, expect_shape, leading_axes};
use covector::units::Unit;
use covector::{Argument, Array, Float, HiType, Lower, stack};
use std::f64::consts::TAU;
use std::ops::Mul;

/// Rotations in the plane, from the first axis towards the second.
///
/// A step is a [`RotationVector`] of one angle for each rotation, with no trailing axis.
///
/// ```
/// use covector::types::Rotation2;
/// use covector::units::*;
/// use covector::{Array, HiType};
///
/// let heading = |degrees: f64| Rotation2::from_angle(&Array::from(degrees * DEG));
/// assert_eq!(format!("{:.1}", heading(170.0).local(&heading(-170.0)).0.value_in(DEG)), "20.0");
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(bound = ""))]
pub struct Rotation2<E: Float = f64> {
    /// In radians. Whole turns are dropped, since an angle that grew without bound would lose its digits.
    pub(super) angle: Array<E>,
}

impl<E: Float> Rotation2<E> {
    /// No rotation.
    pub fn identity() -> Self {
        Self { angle: Array::zeros([]) }
    }

    /// The exponential map: by each angle, in radians.
    #[track_caller]
    pub fn from_angle(angle: &impl Argument<Array<E>>) -> Self {
        let angle = &*angle.lend();
        Self { angle: without_whole_turns(angle) }
    }

    /// The rotations nearest to the 2 × 2 matrices along the last two axes.
    ///
    /// # Panics
    /// As [`Rotation::from_matrix`](super::Rotation::from_matrix) does.
    #[track_caller]
    pub fn from_matrix(matrix: &Array<E>) -> Self {
        let [[xx, xy], [yx, yy]] = rotation_entries(matrix, |[[a, b], [c, d]]| a * d - b * c);
        Self { angle: (yx - xy).atan2(xx + yy) }
    }

    /// The logarithm: the angles, from −π to π.
    #[track_caller]
    pub fn angle(&self) -> Array<E> {
        without_whole_turns(&self.angle)
    }

    /// The matrices, along the last two axes.
    #[track_caller]
    pub fn matrix(&self) -> Array<E> {
        let (cos, sin, row) = (self.angle.cos(), self.angle.sin(), self.angle.ndim());
        stack(row, [stack(row, [&cos, &-&sin]), stack(row, [sin, cos])])
    }

    /// The rotation back.
    #[track_caller]
    #[must_use]
    pub fn inverse(&self) -> Self {
        Self { angle: -&self.angle }
    }

    /// Rotates vectors along the last axis. Leading axes broadcast.
    #[track_caller]
    pub fn apply<U: Unit>(&self, x: &Array<E, U>) -> Array<E, U> {
        let last = leading_axes("apply", x.shape(), 2).len();
        let (cos, sin) = (self.angle.cos(), self.angle.sin());
        let (x, y) = (x.index_axis(last, 0), x.index_axis(last, 1));
        let rotated = [&x * &cos - &y * &sin, x * sin + y * cos];
        stack(rotated[0].ndim(), rotated)
    }

    /// This rotation after `first`. The operator `*` does the same.
    #[track_caller]
    #[must_use]
    pub fn compose(&self, first: &Self) -> Self {
        Self::from_angle(&(&self.angle + &first.angle))
    }
}

#[track_caller]
fn without_whole_turns<E: Float>(angle: &Array<E>) -> Array<E> {
    angle - TAU * (angle / TAU).round()
}

impl<E: Float> HiType for Rotation2<E> {
    type Tangent = RotationVector<Array<E>>;

    fn retract(&self, step: &Self::Tangent) -> Self {
        expect_shape("retract", step.0.shape(), self.angle.shape());
        Self::from_angle(&(&self.angle + &step.0))
    }

    fn local(&self, other: &Self) -> Self::Tangent {
        expect_shape("local", other.angle.shape(), self.angle.shape());
        RotationVector(without_whole_turns(&(&other.angle - &self.angle)))
    }
}

composition!(Rotation2);
