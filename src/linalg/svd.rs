//! The singular value decomposition.

use super::apply_many;
use super::eigh::images_and_slopes;
use crate::Lower;
use crate::array::{Array, Float};
use crate::ir::Spectrum;
use crate::run::apply_one;
use crate::unit::{One, Unit};

/// Matrices of `m × n` as `U·diag(σ)·Vᵀ`, with `min(m, n)` singular values. [`Array::svd`] makes it.
///
/// Repeated values have derivatives as in [`Eigh`](super::Eigh).
///
/// ```
/// use covector::Array;
///
/// let svd = Array::from([[0.0, -2.0], [3.0, 0.0]]).svd();
/// assert_eq!(svd.values().to_vec(), [3.0, 2.0]);
/// let nearest_rotation = svd.map(|values| Array::ones(values.shape()));
/// assert!((nearest_rotation - Array::from([[0.0, -1.0], [1.0, 0.0]])).norm().item() < 1e-15);
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
pub struct Svd<E: Float = f64, U: Unit = One> {
    #[hi(features = 2)]
    matrix: Array<E, U>,
    #[hi(features = 1)]
    values: Array<E, U>,
    #[hi(features = 2)]
    u: Array<E>,
    #[hi(features = 2)]
    v: Array<E>,
}

impl<E: Float, U: Unit> Array<E, U> {
    /// The thin singular value decomposition of each matrix.
    ///
    /// # Panics
    /// If a matrix is empty, or has a NaN or an infinity.
    #[track_caller]
    pub fn svd(&self) -> Svd<E, U> {
        self.size_to_factor("svd");
        let [values, u, v] = apply_many([self.leaf()], |[a]| {
            let Spectrum { values, left, right } = a.svd("svd");
            [values, left, right]
        });
        let [u, v] = [u, v].map(Array::from_leaf);
        Svd { matrix: self.clone(), values: Array::from_leaf(values), u, v }
    }
}

impl<E: Float, U: Unit> Svd<E, U> {
    /// The singular values, in decreasing order along the last axis.
    pub fn values(&self) -> &Array<E, U> {
        &self.values
    }

    /// The left singular vectors, as orthonormal columns.
    pub fn u(&self) -> &Array<E> {
        &self.u
    }

    /// The right singular vectors, as orthonormal columns, with the signs of
    /// [`Eigh::vectors`](super::Eigh::vectors). NumPy gives the transpose of this.
    pub fn v(&self) -> &Array<E> {
        &self.v
    }

    /// `U·diag(f(σ))·Vᵀ`, with derivatives as in [`Eigh::map`](super::Eigh::map).
    #[track_caller]
    pub fn map<V: Unit>(&self, f: impl FnOnce(&Array<E, U>) -> Array<E, V>) -> Array<E, V> {
        let [images, slopes] = images_and_slopes(f, &self.values);
        let operands = [
            self.matrix.leaf(),
            self.values.leaf(),
            self.u.leaf(),
            self.v.leaf(),
            &images,
            &slopes,
        ];
        Array::from_leaf(apply_one(operands, |[a, values, left, right, images, slopes]| {
            Spectrum { values, left, right }.function(a, images, slopes)
        }))
    }
}
