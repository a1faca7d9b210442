//! The eigenvalues and eigenvectors of symmetric matrices.

use super::apply_many;
use crate::Lower;
use crate::array::{Array, Float};
use crate::error::wrong_shape;
use crate::ir::Spectrum;
use crate::run::{Leaf, apply_one};
use crate::transform::jvp;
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
#[derive(Lower)]
pub struct Eigh<E: Float = f64, U: Unit = One> {
    #[hi(features = 2)]
    pub(super) matrix: Array<E, U>,
    #[hi(features = 1)]
    pub(super) values: Array<E, U>,
    #[hi(features = 2)]
    pub(super) vectors: Array<E>,
}

clone_and_debug!(Eigh: matrix, values, vectors);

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

    /// `V·diag(f(λ))·Vᵀ`, for an `f` that acts on each eigenvalue alone. Its first derivative holds where
    /// eigenvalues repeat, and higher ones are NaN there.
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

/// An element-wise function of the `values`, and its derivative.
#[track_caller]
pub(super) fn images_and_slopes<E: Float, U: Unit, V: Unit>(
    f: impl FnOnce(&Array<E, U>) -> Array<E, V>,
    values: &Array<E, U>,
) -> [Leaf; 2] {
    let (images, slopes) = jvp(f, values, &Array::<E>::ones(values.shape()).retyped());
    if images.shape() != values.shape() {
        wrong_shape(
            "map",
            &[values.shape(), images.shape()],
            "the function must act on each value alone",
        );
    }
    [images, slopes].map(|x| x.leaf().clone())
}
