//! Rotations in three dimensions.

use super::matrix::rotation_entries;
use super::series::{cosine, polynomial, sinc};
use super::{epsilon, expect_shape, leading_axes, refuse_any};
use covector::io::predates_validation;
use covector::units::Unit;
use covector::{Array, Float, HiType, Linear, Lower, concat, stack};
use std::ops::Mul;

/// The steps of the power method in [`Rotation::from_matrix`].
const POWER_STEPS: usize = 2;

/// Rotations, held as unit quaternions `(w, x, y, z)` along the last axis.
///
/// A step is a rotation vector in the rotated frame: `r.retract(&v)` is `r · exp(v)`.
///
/// ```
/// use covector::types::{Moment, Rotation};
/// use covector::units::*;
/// use covector::{Array, grad};
///
/// let (arm, force) = (Array::from([2.0, 0.0, 0.0]) * M, Array::from([0.0, 3.0, 0.0]) * NEWTON);
/// let work = |r: &Rotation| (r.apply(&arm) * &force).sum();
/// let torque: Moment<Energy> = grad(work, &Rotation::identity());
/// assert_eq!(torque.0.value_in(JOULE).to_vec(), [0.0, 0.0, 6.0]);
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
#[hi(validate = Self::validate)]
pub struct Rotation<E: Float = f64> {
    #[hi(features = 1)]
    quaternion: Array<E>,
}

/// A step from a [`Rotation`]: an axis, whose length is the angle in radians. From a
/// [`Rotation2`](super::Rotation2), it is just the angle.
#[derive(Debug, Clone, PartialEq, Linear)]
#[hi(dual = Moment)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RotationVector<A = Array>(pub A);

/// A gradient by a [`Rotation`], in the rotated frame. That of an energy is a torque.
#[derive(Debug, Clone, PartialEq, Linear)]
#[hi(dual = RotationVector)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Moment<A = Array>(pub A);

impl<E: Float> Rotation<E> {
    /// No rotation.
    pub fn identity() -> Self {
        Self { quaternion: Array::from([1.0, 0.0, 0.0, 0.0]).cast() }
    }

    /// The exponential map: about each vector, by its length in radians.
    #[track_caller]
    pub fn from_vector(vector: &Array<E>) -> Self {
        leading_axes("from_vector", vector.shape(), 3);
        let half = 0.5 * vector;
        let square = dot(&half, &half);
        Self::from_parts(&cosine(&square), &(sinc(&square) * half))
    }

    /// From quaternions `(w, x, y, z)` of any length.
    ///
    /// # Panics
    /// If one is zero.
    #[track_caller]
    pub fn from_quaternion(quaternion: &Array<E>) -> Self {
        let last = leading_axes("from_quaternion", quaternion.shape(), 4).len();
        let length = quaternion.norm_axis(last).insert_axis(last);
        let unit = quaternion / &length;
        Self { quaternion: unit.refuse_where(&length.equal(0.0), "from_quaternion", "got a zero") }
    }

    /// The rotations nearest to the 3 × 3 matrices along the last two axes.
    ///
    /// # Panics
    /// If one is a reflection, or an entry of its `MᵀM` is more than 0.01 from the identity's.
    #[track_caller]
    pub fn from_matrix(matrix: &Array<E>) -> Self {
        let [[xx, xy, xz], [yx, yy, yz], [zx, zy, zz]] =
            &rotation_entries(matrix, |[[a, b, c], [d, e, f], [g, h, i]]| {
                a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g)
            });
        // For a rotation this is `4·q·qᵀ`. For any matrix, its leading eigenvector is the quaternion of
        // the nearest rotation, as in Davenport's q-method.
        let [w_x, w_y, w_z, x_y, x_z, y_z] =
            &[zy - yz, xz - zx, yx - xy, xy + yx, xz + zx, yz + zy];
        let table = [
            [&(1.0 + xx + yy + zz), w_x, w_y, w_z],
            [w_x, &(1.0 + xx - yy - zz), x_y, x_z],
            [w_y, x_y, &(1.0 - xx + yy - zz), y_z],
            [w_z, x_z, y_z, &(1.0 - xx - yy + zz)],
        ];
        let last = xx.ndim();
        let rows = table.map(|row| stack(last, row));
        // The row with the largest diagonal entry is far from zero, as in Shepperd's method.
        let (mut largest, mut quaternion) = (table[0][0].clone(), rows[0].clone());
        for i in 1..4 {
            quaternion =
                table[i][i].greater(&largest).insert_axis(last).select(&rows[i], quaternion);
            largest = largest.maximum(table[i][i]);
        }
        // Each step of the power method shrinks the error by about the matrix's distance from a rotation.
        let table = stack(last, rows);
        for _ in 0..POWER_STEPS {
            quaternion = (&table * quaternion.insert_axis(last)).sum_axis(last + 1);
        }
        Self { quaternion: &quaternion / dot(&quaternion, &quaternion).sqrt() }
    }

    /// The unit quaternions. A rotation has two, of opposite signs.
    pub fn quaternion(&self) -> &Array<E> {
        &self.quaternion
    }

    /// The logarithm: the rotation vectors, whose lengths are at most π.
    #[track_caller]
    pub fn to_vector(&self) -> Array<E> {
        const SMALL_TANGENT: f64 = 0.01;
        let (w, v) = self.parts();
        let (sign, square) = (w.less(0.0).select::<E, _, _>(-2.0, 2.0), dot(&v, &v));
        // `atan t / t` as a series in t², the squared tangent of half the angle.
        let series: [_; 8] =
            std::array::from_fn(|k| (-1.0_f64).powi(k as i32) / (2 * k + 1) as f64);
        let (tangent, sine) = (&square / w.square(), square.sqrt());
        let near = 2.0 * polynomial(&tangent, &series) / &w;
        let far = &sign * sine.atan2(0.5 * &sign * &w) / &sine;
        tangent.less(SMALL_TANGENT).select(near, far) * v
    }

    /// The matrices, along the last two axes.
    #[track_caller]
    pub fn matrix(&self) -> Array<E> {
        let last = self.quaternion.ndim() - 1;
        let repeated = Self { quaternion: self.quaternion.insert_axis(last) };
        repeated.apply(&Array::eye(3)).swap_axes(last, last + 1)
    }

    /// The rotation back.
    #[track_caller]
    #[must_use]
    pub fn inverse(&self) -> Self {
        let (w, v) = self.parts();
        Self::from_parts(&w, &-v)
    }

    /// Rotates vectors along the last axis. Leading axes broadcast.
    #[track_caller]
    pub fn apply<U: Unit>(&self, x: &Array<E, U>) -> Array<E, U> {
        let (w, v) = self.parts();
        let twice = 2.0 * x.cross(&v);
        x - &twice * w + twice.cross(v)
    }

    /// This rotation after `first`. The operator `*` does the same.
    #[track_caller]
    #[must_use]
    pub fn compose(&self, first: &Self) -> Self {
        // Errors in the length multiply, so the result is scaled back to 1. That is differentiated
        // like the rest: holding the length constant would spoil second derivatives.
        let product = self.product(first).quaternion;
        Self { quaternion: &product / dot(&product, &product).sqrt() }
    }

    /// The product of the quaternions, whose length is 1 only up to rounding.
    #[track_caller]
    pub(super) fn product(&self, first: &Self) -> Self {
        let ((a, u), (b, v)) = (self.parts(), first.parts());
        Self::from_parts(&(&a * &b - dot(&u, &v)), &(a * &v + b * &u + u.cross(v)))
    }

    /// A quaternion of any length but 0 names a rotation. One that is already of unit length, up to
    /// rounding, keeps its bits.
    fn validate(&mut self) -> Result<(), &'static str> {
        let last = self.quaternion.ndim() - 1;
        let length = self.quaternion.norm_axis(last).insert_axis(last);
        // In a file that predates validation, a length may have drifted all the way to 0. Such a
        // quaternion left every vector as it was.
        let is_zero = length.equal(0.0);
        if !predates_validation() {
            refuse_any(is_zero.clone(), "it has a zero quaternion")?;
        }
        let has_drifted = (&length - 1.0).abs().greater(8.0 * epsilon::<E>()) & length.is_finite();
        let unit = has_drifted.select(&self.quaternion / length, &self.quaternion);
        self.quaternion = is_zero.select(Self::identity().quaternion, unit);
        Ok(())
    }

    /// The shape of a rotation vector for each.
    pub(super) fn vector_shape(&self) -> Vec<usize> {
        [&self.quaternion.shape()[..self.quaternion.ndim() - 1], &[3]].concat()
    }

    /// The real part, which keeps its axis, and the others.
    #[track_caller]
    fn parts(&self) -> (Array<E>, Array<E>) {
        let last = self.quaternion.ndim() - 1;
        (self.quaternion.slice_axis(last, ..1), self.quaternion.slice_axis(last, 1..))
    }

    #[track_caller]
    fn from_parts(w: &Array<E>, v: &Array<E>) -> Self {
        Self { quaternion: concat(w.ndim() - 1, [w, v]) }
    }
}

/// Along the last axis, which stays with length 1.
#[track_caller]
pub(super) fn dot<E: Float>(a: &Array<E>, b: &Array<E>) -> Array<E> {
    let terms = a * b;
    let last = terms.ndim() - 1;
    terms.sum_axis(last).insert_axis(last)
}

impl<E: Float> HiType for Rotation<E> {
    type Tangent = RotationVector<Array<E>>;

    fn retract(&self, step: &Self::Tangent) -> Self {
        expect_shape("retract", step.0.shape(), &self.vector_shape());
        self.compose(&Self::from_vector(&step.0))
    }

    fn local(&self, other: &Self) -> Self::Tangent {
        expect_shape("local", other.quaternion.shape(), self.quaternion.shape());
        RotationVector(self.inverse().product(other).to_vector())
    }
}

/// `*` as `compose`, on owned and borrowed values.
macro_rules! composition {
    ($Group:ident) => {
        composition!($Group: $Group<E>, $Group<E>; $Group<E>, &$Group<E>; &$Group<E>, $Group<E>; &$Group<E>, &$Group<E>);
    };
    ($Group:ident: $($Left:ty, $Right:ty);*) => {$(
        impl<E: Float> Mul<$Right> for $Left {
            type Output = $Group<E>;
            #[track_caller]
            fn mul(self, first: $Right) -> $Group<E> {
                self.compose(&first)
            }
        }
    )*};
}
pub(super) use composition;
composition!(Rotation);
