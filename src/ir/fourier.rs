//! The discrete Fourier transform, as a primitive on the two planes of a complex array.

use super::{Primitive, Value};

/// Twice this, padded to a power of two, still leaves room for the `i32` arithmetic of its phases.
pub(crate) const LONGEST_FOURIER: usize = 1 << 27;

/// `X[k] = Σ x[j]·exp(−2πi·(k − c)(j − c)/n)` along `axis`, with no scale factor.
///
/// The operands and the results are the real and the imaginary plane.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Fourier {
    pub axis: usize,
    /// The exponent has the other sign, which makes it the adjoint.
    pub inverse: bool,
    /// Whether `c` is `⌊n/2⌋`. If not, it is 0.
    pub centred: bool,
}

impl Fourier {
    pub fn adjoint(self) -> Self {
        Self { inverse: !self.inverse, ..self }
    }

    /// The position that counts as zero, on an axis of this `length`.
    pub fn origin(self, length: usize) -> usize {
        if self.centred { length / 2 } else { 0 }
    }

    pub fn of(self, planes: [Value; 2]) -> [Value; 2] {
        if planes[0].shape()[self.axis] == 1 || planes[0].ty().len() == 0 {
            return planes;
        }
        let results = planes[0].builder.push(Primitive::Fourier(self), &planes);
        [results[0], results[1]]
    }
}
