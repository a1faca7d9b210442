//! The noise of residuals, as the user describes it.

use super::whitening::{Matrix, Whitening};
use super::{NAME, Robust};
use crate::array::{Array, Float, Operand};
use crate::error::wrong_shape;
use crate::hi::{Argument, Cotangent, Covariance, Layout, Linear, LinearMap, precision};
use crate::hi::{check_paired, converted, flatten, same_structure};
use crate::ir::{DType, Value};
use crate::run::{Leaf, apply};
use crate::unit::One;

/// How noisy some residuals of type `R` are, and what their outliers cost.
///
/// A matrix describes one *block*, such as the two coordinates of a pixel or the twist between two poses. The
/// residuals may have further leading axes, along which their blocks are independent. The matrix may have those
/// axes too, to give each block its own.
///
/// ```
/// use covector::solve::{LeastSquares, NoiseModel, Robust};
/// use covector::units::*;
/// use covector::Array;
///
/// let seen = Array::from([[0.9, 2.0], [1.1, 2.0], [1.0, 1.9], [1.0, 2.1], [40.0, 30.0]]) * M;
/// let correlations = Array::from([[1.0, 0.5], [0.5, 1.0]]);
/// let noise = NoiseModel::from_covariance_matrix(&correlations, &(Array::ones([2]) * 10.0 * CM));
/// let noise = noise.robust(Robust::Cauchy, 3.0);
///
/// let fit = LeastSquares::new().fit_with_noise(|x: &Length| x - &seen, &noise, &Length::zeros([2]))?;
/// assert_eq!(format!("{:.2}", fit.parameters), "[1.00, 2.00] m");
/// # Ok::<(), covector::Error>(())
/// ```
#[must_use]
pub struct NoiseModel<R: Linear> {
    /// That of one block, or of the σ.
    layout: Layout<R::Meta>,
    whitening: Whitening,
}

impl<R: Linear> NoiseModel<R> {
    /// Independent noise. Each array of `sigma` broadcasts to its residual, and each number is a block.
    pub fn from_sigma(sigma: impl Argument<R>) -> Self {
        let sigma = &*sigma.lend();
        let (layout, scales) = flatten(sigma);
        Self {
            layout,
            whitening: Whitening { arrays: scales.len(), scales, matrix: None, robust: None },
        }
    }

    /// From the covariance of one block, or from a stack of those, such as `vmap` gives.
    #[track_caller]
    pub fn from_covariance(covariance: &Covariance<R>) -> Self {
        check_paired("from_covariance", &covariance.range().types, &covariance.domain().types);
        Self::from_blocks(covariance.range(), &flatten(covariance).1, false)
    }

    /// The same from the inverse of the covariance.
    #[track_caller]
    pub fn from_information(information: &LinearMap<Cotangent<R>, R>) -> Self {
        check_paired("from_information", &information.range().types, &information.domain().types);
        Self::from_blocks(information.domain(), &flatten(information).1, true)
    }

    /// From plain numbers: the covariance of a block's elements `i` and `j` is `matrix[.., i, j]` times their
    /// `scales`. Those have the shapes of one block, and may be its units or its standard deviations.
    #[track_caller]
    pub fn from_covariance_matrix<E: Float>(matrix: &Array<E>, scales: &R) -> Self {
        Self::from_matrix(matrix.leaf(), scales, false)
    }

    /// The same for the inverse of the covariance, which is `matrix[.., i, j]` over the two `scales`.
    #[track_caller]
    pub fn from_information_matrix<E: Float>(matrix: &Array<E>, scales: &R) -> Self {
        Self::from_matrix(matrix.leaf(), scales, true)
    }

    /// Gives less weight to each block that is more than `scale` standard deviations long. That length does
    /// not depend on the axes in which the block is written.
    pub fn robust(mut self, loss: Robust, scale: impl Operand<f64, Unit = One>) -> Self {
        self.whitening.robust = Some((loss, scale.to_leaf(DType::F64)));
        self
    }

    pub(super) fn elementwise(mut self) -> Self {
        self.whitening.matrix.iter_mut().for_each(|matrix| matrix.is_elementwise = true);
        self
    }

    #[track_caller]
    fn from_matrix(entries: &Leaf, scales: &R, is_information: bool) -> Self {
        let mut model = Self::from_sigma(scales);
        let (size, block) = (model.layout.len(), model.layout.types.clone());
        if !entries.shape().ends_with(&[size; 2]) {
            let problem = format!(
                "the scales have {size} numbers, so its last two axes must have that length"
            );
            wrong_shape("NoiseModel", &[entries.shape()], problem);
        }
        let entries = entries.clone();
        model.whitening.matrix =
            Some(Matrix { entries, block, is_information, is_elementwise: false });
        model
    }

    #[track_caller]
    fn from_blocks(layout: &Layout<R::Meta>, blocks: &[Leaf], is_information: bool) -> Self {
        let block = layout.types.clone();
        let matrix = (!block.is_empty()).then(|| {
            let entries = apply(blocks, |_, blocks| {
                let stack = &blocks[0].shape()[..blocks[0].rank() - 2 * block[0].shape.len()];
                let rows = block.iter().zip(blocks.chunks(block.len())).map(|(ty, blocks)| {
                    let parts = blocks.iter().zip(&block).map(|(x, column)| {
                        x.cast(precision(&block))
                            .reshape(&[stack, &[ty.len(), column.len()]].concat())
                    });
                    Value::concat(&Vec::from_iter(parts), stack.len() + 1)
                });
                vec![Value::concat(&Vec::from_iter(rows), stack.len())]
            });
            Matrix { entries: entries[0].clone(), block, is_information, is_elementwise: false }
        });
        let whitening =
            Whitening { scales: Vec::new(), matrix, arrays: layout.types.len(), robust: None };
        Self { layout: layout.clone(), whitening }
    }
}

impl<R: Linear> Clone for NoiseModel<R> {
    fn clone(&self) -> Self {
        Self { layout: self.layout.clone(), whitening: self.whitening.clone() }
    }
}

/// A [`NoiseModel`] of residuals `R`, or a tuple of those for a tuple of residuals. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the noise of residuals of type `{R}`",
    note = "give a `NoiseModel` of that type, or for a tuple of residuals a tuple of models"
)]
pub trait NoiseOf<R>: Models<R> {}
impl<R, N: Models<R>> NoiseOf<R> for N {}

pub trait Models<R> {
    fn whitenings(&self) -> Vec<Whitening>;

    /// The arrays of the `residuals`, in the units of the noise.
    fn arrays(&self, residuals: &R) -> Vec<Leaf>;
}

impl<R: Linear> Models<R> for NoiseModel<R> {
    fn whitenings(&self) -> Vec<Whitening> {
        vec![self.whitening.clone()]
    }

    fn arrays(&self, residuals: &R) -> Vec<Leaf> {
        let (layout, leaves) = flatten(residuals);
        if self.whitening.matrix.is_none() {
            same_structure(NAME, "residuals and σ as", &layout.meta, &self.layout.meta);
        }
        same_structure(NAME, "array count", &leaves.len(), &self.layout.types.len());
        converted(&self.layout, residuals)
    }
}

macro_rules! tuples {
    ($(($($N:ident $R:ident $i:tt),*))*) => {$(
        impl<$($R, $N: Models<$R>),*> Models<($($R,)*)> for ($($N,)*) {
            fn whitenings(&self) -> Vec<Whitening> {
                [$(self.$i.whitenings()),*].concat()
            }

            fn arrays(&self, residuals: &($($R,)*)) -> Vec<Leaf> {
                [$(self.$i.arrays(&residuals.$i)),*].concat()
            }
        }
    )*};
}

tuples! {
    (A P 0, B Q 1)
    (A P 0, B Q 1, C R 2)
    (A P 0, B Q 1, C R 2, D S 3)
    (A P 0, B Q 1, C R 2, D S 3, E T 4)
    (A P 0, B Q 1, C R 2, D S 3, E T 4, F U 5)
}

impl<R: Linear> std::fmt::Debug for NoiseModel<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("NoiseModel").field("block", &self.layout.types).finish_non_exhaustive()
    }
}
