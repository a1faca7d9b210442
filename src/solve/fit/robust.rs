//! Losses that give outliers less weight than their squares would.

use super::jacobian::Jacobian;
use crate::ir::{Unary, Value};
use crate::solve::dense::{dot, norm};
use std::ops::Range;

/// What a residual costs, in place of its square `z²`, where `z` is the residual over the scale.
///
/// All are close to `z²` for small residuals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Robust {
    /// `z²` up to 1, and `2|z| − 1` beyond. An outlier pulls no harder than a residual of one scale.
    Huber,
    /// `2(√(1 + z²) − 1)`, a smooth form of Huber's loss.
    SoftL1,
    /// `ln(1 + z²)`. A far outlier hardly pulls at all, but there may be several minima.
    Cauchy,
}

impl Robust {
    /// `√ρ(z) / |z|`, by which a residual shrinks so that its square is its cost.
    pub(super) fn shrinkage(self, z: f64) -> f64 {
        let z = z.abs();
        match self {
            _ if z < 1e-8 => 1.0,
            Self::Huber if z <= 1.0 => 1.0,
            Self::Huber => ((2.0 - 1.0 / z) / z).sqrt(),
            Self::SoftL1 => (2.0 / (1.0 + z.hypot(1.0))).sqrt(),
            Self::Cauchy if z < 1e100 => (z * z).ln_1p().sqrt() / z,
            Self::Cauchy => (2.0 * z.ln()).sqrt() / z,
        }
    }

    /// `ψ(z) / z`, where the pull `ψ` is `ρ′ / 2`.
    pub(super) fn weight(self, z: f64) -> f64 {
        match self {
            Self::Huber => z.abs().max(1.0).recip(),
            Self::SoftL1 => z.hypot(1.0).recip(),
            Self::Cauchy => (1.0 + z * z).recip(),
        }
    }

    /// `ψ′(z)`.
    pub(super) fn stiffness(self, z: f64) -> f64 {
        let weight = self.weight(z);
        match self {
            Self::Huber => f64::from(z.abs() <= 1.0),
            Self::SoftL1 => weight.powi(3),
            Self::Cauchy => weight * (2.0 * weight - 1.0),
        }
    }

    /// `ρ`, as steps of a program, from the `squares` of `z`.
    pub(super) fn cost(self, squares: Value) -> Value {
        match self {
            Self::Huber => {
                squares.unless(!squares.at_most(1.0), 2.0 * squares.maximum(1.0).sqrt() - 1.0)
            }
            Self::SoftL1 => 2.0 * squares / (1.0 + (1.0 + squares).sqrt()),
            Self::Cauchy => squares.unary(Unary::Log1p),
        }
    }

    /// The same for [`weight`](Self::weight).
    pub(super) fn weights(self, squares: Value) -> Value {
        1.0 / match self {
            Self::Huber => squares.maximum(1.0).sqrt(),
            Self::SoftL1 => (1.0 + squares).sqrt(),
            Self::Cauchy => 1.0 + squares,
        }
    }

    /// The same for [`stiffness`](Self::stiffness).
    pub(super) fn stiffnesses(self, squares: Value) -> Value {
        let weights = self.weights(squares);
        match self {
            Self::Huber => squares.at_most(1.0).cast(squares.dtype()),
            Self::SoftL1 => weights * weights * weights,
            Self::Cauchy => weights * (2.0 * weights - 1.0),
        }
    }
}

/// One array of residuals, whose `rows` come in blocks of one `size`. A loss sees the length of a whole block.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Part {
    pub rows: usize,
    pub size: usize,
    pub robust: Option<Robust>,
}

/// For each part that has a robust loss: its rows, the size of its blocks, the loss, and its scale.
pub(super) struct Losses(Vec<(Range<usize>, usize, Robust, f64)>);

impl Losses {
    pub fn new(parts: &[Part], scales: &[f64]) -> Self {
        let mut end = 0;
        let robust = parts.iter().zip(scales).filter_map(|(part, &scale)| {
            end += part.rows;
            Some((end - part.rows..end, part.size, part.robust?, scale))
        });
        Self(robust.collect())
    }

    pub fn is_plain(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<(Robust, f64)> {
        self.0.first().map(|&(_, _, loss, scale)| (loss, scale))
    }

    fn blocks(&self) -> impl Iterator<Item = (Range<usize>, Robust, f64)> {
        self.0.iter().flat_map(|&(ref rows, size, loss, scale)| {
            rows.clone().step_by(size).map(move |first| (first..first + size, loss, scale))
        })
    }

    /// The `errors`, shrunk so that their squares sum to the loss, unless that changes none.
    pub fn shrunk(&self, errors: &[f64]) -> Option<Vec<f64>> {
        let mut shrunk = (!self.is_plain()).then(|| errors.to_vec())?;
        for (rows, loss, scale) in self.blocks() {
            let shrinkage = loss.shrinkage(norm(&errors[rows.clone()]) / scale);
            shrunk[rows].iter_mut().for_each(|error| *error *= shrinkage);
        }
        Some(shrunk)
    }

    /// Multiplies the slopes of each block by two `factors`: their part along its errors by the first, and their
    /// part across by the second. Those are functions of its loss and of its length in scales.
    pub fn weigh(
        &self,
        jacobian: &mut Jacobian,
        errors: &[f64],
        factors: impl Fn(Robust, f64) -> [f64; 2],
    ) {
        if self.is_plain() {
            return;
        }
        // At the first row of each block: its size, its length, and the factors.
        let mut blocks = vec![(1, 0.0, [1.0; 2]); errors.len()];
        for (rows, loss, scale) in self.blocks() {
            let length = norm(&errors[rows.clone()]);
            blocks[rows.start] = (rows.len(), length, factors(loss, length / scale));
        }
        jacobian.for_each_column(|_, rows, mut entries| {
            let mut row = rows.start;
            while let Some(slopes) =
                blocks.get(row).and_then(|block| entries.split_off_mut(..block.0))
            {
                let ((size, length, [along, across]), errors) = (blocks[row], &errors[row..]);
                if size == 1 || along == across {
                    slopes.iter_mut().for_each(|slope| *slope *= along);
                } else {
                    let share = (along - across) * (dot(slopes, errors) / length / length);
                    slopes
                        .iter_mut()
                        .zip(errors)
                        .for_each(|(slope, error)| *slope = across * *slope + share * error);
                }
                row += size;
            }
        });
    }
}
