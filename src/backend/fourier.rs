//! Fourier transforms on the host, through rustfft.

use super::allocation::{collected, probe};
use crate::error::Result;
use crate::ir::Fourier;
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};
use std::iter::repeat_n;
use std::sync::Arc;

/// Lines are transformed so many at a time, so that those along a strided axis share cache lines.
const LINES: usize = 16;

/// One transform of arrays of one shape, which it sees as `[outer, length, inner]`.
pub(super) struct Transform<T> {
    plan: Arc<dyn Fft<T>>,
    origin: usize,
    inner: usize,
}

impl<T: FftNum> Transform<T> {
    pub fn new(fourier: Fourier, shape: &[usize]) -> Result<Self> {
        let length = shape[fourier.axis];
        probe(planning_elements(length).saturating_mul(size_of::<Complex<T>>()))?;
        let direction = if fourier.inverse { FftDirection::Inverse } else { FftDirection::Forward };
        Ok(Self {
            plan: FftPlanner::new().plan_fft(length, direction),
            origin: fourier.origin(length),
            inner: shape[fourier.axis + 1..].iter().product(),
        })
    }

    /// The elements in a slab: one position along the outer axes.
    pub fn slab(&self) -> usize {
        self.plan.len() * self.inner
    }

    /// From some slabs of a real and an imaginary plane to those of another two.
    pub fn run(&self, from: [&[T]; 2], [re, im]: [&mut [T]; 2]) -> Result<()> {
        let (length, zero) = (self.plan.len(), Complex::new(T::zero(), T::zero()));
        let mut lines = collected(repeat_n(zero, length * LINES.min(self.inner)))?;
        let mut scratch = collected(repeat_n(zero, self.plan.get_inplace_scratch_len()))?;
        for slab in (0..re.len()).step_by(self.slab()) {
            for first in (0..self.inner).step_by(LINES) {
                let count = LINES.min(self.inner - first);
                let lines = &mut lines[..count * length];
                self.visit(slab + first, lines, |z, at| {
                    *z = Complex::new(from[0][at], from[1][at])
                });
                self.plan.process_with_scratch(lines, &mut scratch);
                self.visit(slab + first, lines, |z, at| (re[at], im[at]) = (z.re, z.im));
            }
        }
        Ok(())
    }

    /// Calls `f` with each element of `lines`, which begin at the origin, and its place in a plane.
    #[inline(always)]
    fn visit(
        &self,
        start: usize,
        lines: &mut [Complex<T>],
        mut f: impl FnMut(&mut Complex<T>, usize),
    ) {
        let length = self.plan.len();
        let ahead = length - self.origin;
        if self.inner == 1 {
            let (ahead, behind) = lines.split_at_mut(ahead);
            ahead.iter_mut().zip(start + self.origin..).for_each(|(z, at)| f(z, at));
            return behind.iter_mut().zip(start..).for_each(|(z, at)| f(z, at));
        }
        let count = lines.len() / length;
        for row in 0..length {
            let position = if row < self.origin { row + ahead } else { row - self.origin };
            for line in 0..count {
                f(&mut lines[line * length + position], start + row * self.inner + line);
            }
        }
    }
}

/// A bound on the complex numbers that rustfft holds while it plans a transform of this `length`.
///
/// Small factors need only their twiddle factors. A large one may go through Bluestein's convolution,
/// which is up to four times as long, and has its own twiddle factors, kernel and scratch space.
fn planning_elements(length: usize) -> usize {
    let mut large_factors = length;
    for prime in [2, 3, 5, 7, 11] {
        while large_factors > 1 && large_factors.is_multiple_of(prime) {
            large_factors /= prime;
        }
    }
    length.saturating_mul(if large_factors == 1 { 3 } else { 18 })
}
