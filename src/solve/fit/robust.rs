//! Losses that give outliers less weight than their squares would.

/// What a residual costs, in place of its square `z²`, where `z` is the residual over the scale.
///
/// All are close to `z²` for small residuals.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
}
