//! Fourier transforms.

use super::Complex;
use crate::array::{Array, AxisList, Float};
use crate::composite::Planes;
use crate::error::wrong_shape;
use crate::ir::{Fourier, LONGEST_FOURIER};
use crate::unit::Unit;

impl<E: Float, U: Unit> Complex<Array<E, U>> {
    /// `X[k] = Σ x[j]·exp(−2πi·kj/n)` along each of `axes`, which may have any length up to 2²⁷.
    ///
    /// ```
    /// use covector::{Array, Complex};
    ///
    /// let spectrum = Complex::from(Array::from([1.0, 2.0, 3.0, 4.0])).fft([0]);
    /// assert_eq!(spectrum.re().to_vec(), [10.0, -2.0, -2.0, -2.0]);
    /// assert_eq!(spectrum.im().to_vec(), [0.0, 2.0, 0.0, -2.0]);
    /// ```
    #[track_caller]
    pub fn fft(&self, axes: impl AxisList) -> Self {
        self.transform("fft", &axes.listed(), false, false)
    }

    /// The inverse of [`fft`](Self::fft), which divides by `n`.
    #[track_caller]
    pub fn ifft(&self, axes: impl AxisList) -> Self {
        self.transform("ifft", &axes.listed(), true, false)
    }

    /// The centred, unitary transform of MRI: `X[k] = Σ x[j]·exp(−2πi·(k − c)(j − c)/n) / √n`, where
    /// `c = ⌊n/2⌋`. It is BART's `fft -u`.
    #[track_caller]
    pub fn fft_centred(&self, axes: impl AxisList) -> Self {
        self.transform("fft_centred", &axes.listed(), false, true)
    }

    /// The inverse of [`fft_centred`](Self::fft_centred), which is also its adjoint.
    #[track_caller]
    pub fn ifft_centred(&self, axes: impl AxisList) -> Self {
        self.transform("ifft_centred", &axes.listed(), true, true)
    }

    #[track_caller]
    fn transform(
        &self,
        operation: &'static str,
        axes: &[isize],
        inverse: bool,
        centred: bool,
    ) -> Self {
        let axes = self.re.checked_axes(operation, axes);
        if axes.iter().any(|&axis| self.shape()[axis] > LONGEST_FOURIER) {
            wrong_shape(operation, &[self.shape()], "it takes lengths up to 2²⁷");
        }
        let count: f64 = axes.iter().map(|&axis| self.shape()[axis] as f64).product();
        let divisor = if centred {
            count.sqrt()
        } else if inverse {
            count
        } else {
            1.0
        };
        self.map(|z| {
            let along = |z, &axis| Fourier { axis, inverse, centred }.of(z);
            Planes::from(axes.iter().fold(z.both(), along)).map(|x| x / divisor)
        })
    }
}
