//! The eigenvalues and eigenvectors of symmetric matrices.

use super::apply_many;
use crate::Lower;
use crate::array::{Array, Float};
use crate::error::wrong_shape;
use crate::ir::{Spectrum, Unary, Value};
use crate::run::{Leaf, apply_one};
use crate::transform::linearize;
use crate::unit::{One, Unit};

/// Symmetric matrices as `V·diag(λ)·Vᵀ`. [`Array::eigh`] makes it.
///
/// Where eigenvalues repeat, they share their mean derivative, so any symmetric function of them has the
/// right one. Their vectors have none, and give NaN. Use [`map`](Self::map) for a function of the matrix.
///
/// ```
/// use covector::{Array, grad};
///
/// let root = |a: &Array| a.eigh().map(|values| values.sqrt());
/// let slope = grad(|a| root(a).sum(), &(4.0 * Array::eye(2)));
/// assert_eq!(slope.to_vec(), [0.25; 4]);
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
pub struct Eigh<E: Float = f64, U: Unit = One> {
    #[hi(features = 2)]
    pub(super) matrix: Array<E, U>,
    #[hi(features = 1)]
    pub(super) values: Array<E, U>,
    #[hi(features = 2)]
    pub(super) vectors: Array<E>,
}

impl<E: Float, U: Unit> Array<E, U> {
    /// The eigenvalues and eigenvectors of the mean of each matrix and its transpose.
    ///
    /// # Panics
    /// If a matrix is empty, or has a NaN or an infinity.
    #[track_caller]
    pub fn eigh(&self) -> Eigh<E, U> {
        self.square_size_to_factor("eigh");
        let [values, vectors] = apply_many([self.leaf()], |[a]| {
            let Spectrum { values, left, .. } = a.eigh("eigh");
            [values, left]
        });
        Eigh {
            matrix: self.clone(),
            values: Array::from_leaf(values),
            vectors: Array::from_leaf(vectors),
        }
    }
}

impl<E: Float, U: Unit> Eigh<E, U> {
    /// The eigenvalues, in increasing order along the last axis.
    pub fn values(&self) -> &Array<E, U> {
        &self.values
    }

    /// The eigenvectors, as orthonormal columns. In each, the first entry that is within a tenth of the
    /// largest magnitude is positive.
    pub fn vectors(&self) -> &Array<E> {
        &self.vectors
    }

    /// `V·diag(f(λ))·Vᵀ`, for an `f` that acts on each eigenvalue, or on all alike as a softmax does. Its first
    /// derivative holds where eigenvalues repeat, and higher ones are NaN there.
    #[track_caller]
    pub fn map<V: Unit>(&self, f: impl FnOnce(&Array<E, U>) -> Array<E, V>) -> Array<E, V> {
        self.with_values(images_and_slopes(f, &self.values))
    }

    /// The matrix whose eigenvalues are the `images` of these under a function with such `slopes`.
    #[track_caller]
    pub(super) fn with_values<V: Unit>(&self, [images, slopes]: [Leaf; 2]) -> Array<E, V> {
        let operands =
            [self.matrix.leaf(), self.values.leaf(), self.vectors.leaf(), &images, &slopes];
        Array::from_leaf(apply_one(operands, |[a, values, vectors, images, slopes]| {
            Spectrum { values, left: vectors, right: vectors }.function(a, images, slopes)
        }))
    }
}

/// A function of the sorted `values`, and the slope that each image has as its value parts from its neighbours.
///
/// Between two equal values that is `∂fᵢ/∂λᵢ − ∂fᵢ/∂λⱼ`, which shows when they move in opposite directions.
#[track_caller]
pub(super) fn images_and_slopes<E: Float, U: Unit, V: Unit>(
    f: impl FnOnce(&Array<E, U>) -> Array<E, V>,
    values: &Array<E, U>,
) -> [Leaf; 2] {
    let (images, derivative) = linearize(f, values);
    if images.shape() != values.shape() {
        wrong_shape(
            "map",
            &[values.shape(), images.shape()],
            "the function must give one result for each value",
        );
    }
    let signs = Array::from_leaf(apply_one([values.leaf()], |[values]| alternating(values)));
    let [together, apart] =
        [Array::<E>::ones(values.shape()).retyped(), signs].map(|step| derivative.push(&step));
    let operands = [values.leaf(), together.leaf(), apart.leaf()];
    let slopes = apply_one(operands, |[values, together, apart]| {
        let (last, n) = (values.rank() - 1, values.shape()[values.rank() - 1]);
        if n == 1 {
            return together;
        }
        let pairs = |x| [0, 1].map(|first| Value::narrow(x, last, first, n - 1));
        // This is zero for a function that acts on each value alone.
        let [earlier, later] = pairs(apart * alternating(values) - together);
        let (coupling, [low, high]) = (0.5 * (earlier + later), pairs(values.stop_gradient(None)));
        let sides = |x| {
            let [first, end] = [0, n - 2].map(|at| Value::narrow(x, last, at, 1));
            [Value::concat(&[first, x], last), Value::concat(&[x, end], last)]
        };
        let ([before, after], [gap_before, gap_after]) =
            (sides(coupling), sides((high - low).abs()));
        let coupling = before.unless(gap_after.less(gap_before), after);
        together + coupling.unless(!coupling.is_finite(), 0.0)
    });
    [images.leaf().clone(), slopes]
}

/// 1, −1, 1, … along the last axis.
fn alternating(like: Value) -> Value {
    let halves = 0.5 * like.positions(like.rank() - 1).cast(like.dtype());
    (1.0 - 4.0 * (halves - halves.unary(Unary::Floor))).broadcast(&like.shape())
}
