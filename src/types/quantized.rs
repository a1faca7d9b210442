//! Floats that are stored as integers.

use super::{epsilon, refuse_any};
use covector::{Array, Error, Float, HiType, Lower, primitive};

/// Integer codes and one scale, whose steps and gradients are floats.
///
/// Rounding has no slope, so derivatives pass straight through it. A step is kept beside the codes
/// until it is rounded into them, so that many small ones add up. Before the first step, that float
/// array takes no memory.
///
/// ```
/// use covector::types::Quantized;
/// use covector::{Array, grad};
///
/// let weights = Quantized::new(&Array::from([0.9, -3.0]), 3);
/// assert_eq!(weights.codes().to_vec(), [1, -3]);
/// assert_eq!(grad(|w: &Quantized| w.value().square().sum(), &weights).to_vec(), [2.0, -6.0]);
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
#[hi(validate = Self::validate)]
pub struct Quantized<E: Float = f64> {
    codes: Array<i32>,
    scale: Array<E>,
    /// The steps taken since the codes were made. Integers could not carry a tangent.
    offset: Array<E>,
    bits: u32,
}

impl<E: Float> Quantized<E> {
    /// Rounds `x` to signed codes of so many `bits`, the greatest of which is its greatest magnitude.
    ///
    /// # Panics
    /// Unless there are 2 to 24 bits, and `x` is finite.
    #[primitive(jvp = |_, _, (dx, ())| dx.clone())]
    pub fn new(x: &Array<E>, bits: u32) -> Self {
        if !(2..=24).contains(&bits) {
            Error::argument("Quantized::new", format!("needs 2 to 24 bits, not {bits}")).raise();
        }
        let x = x.refuse_where(&!x.is_finite(), "Quantized::new", "needs finite numbers");
        let (top, levels) = (x.abs().flatten().pad([(0, 1)]).max(), greatest_code(bits));
        let codes = (&x / top.equal(0.0).select(1.0, &top) * levels).round().cast();
        Self { codes, scale: top / levels, offset: x.zeros_like(), bits }
    }

    /// The numbers that it stands for: the codes times the scale, and any steps since.
    #[track_caller]
    pub fn value(&self) -> Array<E> {
        // The rows of a `vmap` or a scan each have their own scale.
        let mut rows = self.scale.shape().to_vec();
        rows.resize(self.codes.ndim(), 1);
        self.codes.cast::<E>() * self.scale.reshape(rows) + &self.offset
    }

    /// The integers.
    pub fn codes(&self) -> &Array<i32> {
        &self.codes
    }

    /// The number that a code of 1 stands for.
    pub fn scale(&self) -> &Array<E> {
        &self.scale
    }

    /// With its steps rounded into new codes.
    #[track_caller]
    #[must_use]
    pub fn rounded(&self) -> Self {
        Self::new(&self.value(), self.bits)
    }

    fn validate(&mut self) -> Result<(), &'static str> {
        let is_wrong = self.scale.less(0.0) | !self.scale.is_finite();
        refuse_any(is_wrong, "its scale is negative or not finite")?;
        // A GPU's division may be 2.5 rounding errors off, which shows in the longest `f32` codes.
        let greatest = greatest_code(self.bits) * (1.0 + 3.0 * epsilon::<f32>());
        refuse_any(self.codes.cast::<f64>().abs().greater(greatest), "a code has too many bits")
    }
}

fn greatest_code(bits: u32) -> f64 {
    f64::from((1 << (bits - 1)) - 1)
}

impl<E: Float> HiType for Quantized<E> {
    type Tangent = Array<E>;

    fn retract(&self, step: &Array<E>) -> Self {
        Self { offset: self.offset.retract(step), ..self.clone() }
    }

    fn local(&self, other: &Self) -> Array<E> {
        self.value().local(&other.value())
    }
}
