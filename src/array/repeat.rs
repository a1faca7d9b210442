//! Mirroring, shifting, padding and repeating.

use super::{Array, AxisIndex, Element, check_size};
use crate::error::wrong_shape;
use crate::ir::Shape;
use crate::unit::Unit;
use std::iter::repeat_n;

impl<E: Element, U: Unit> Array<E, U> {
    /// One axis in reverse order.
    #[track_caller]
    pub fn flip(&self, axis: impl AxisIndex) -> Self {
        let axis = self.axis("flip", axis);
        self.map(|x| x.flip(axis))
    }

    /// Moves each element `shift` places along an axis. What leaves one end enters at the other.
    #[track_caller]
    pub fn roll(&self, axis: impl AxisIndex, shift: isize) -> Self {
        let axis = self.axis("roll", axis);
        let length = self.shape()[axis];
        self.map(|x| x.roll(axis, shift.checked_rem_euclid(length as isize).unwrap_or(0) as usize))
    }

    /// Adds zeros: for each axis, so many before it and so many after.
    #[track_caller]
    pub fn pad(&self, widths: impl AsRef<[(usize, usize)]>) -> Self {
        let widths = widths.as_ref();
        if widths.len() != self.ndim() {
            wrong_shape(
                "pad",
                &[self.shape()],
                format!("{widths:?} must have a pair for each axis"),
            );
        }
        let padded = |(&(before, after), length): (&(usize, usize), &usize)| {
            length.saturating_add(before).saturating_add(after)
        };
        check_size("pad", &widths.iter().zip(self.shape()).map(padded).collect::<Shape>());
        self.map(|x| {
            widths
                .iter()
                .enumerate()
                .fold(x, |x, (axis, &(before, after))| x.pad(axis, before, after))
        })
    }

    /// Repeats the whole array so many `times` along each axis. As in NumPy, the two align on the
    /// right.
    #[track_caller]
    pub fn tile(&self, times: impl AsRef<[usize]>) -> Self {
        let rank = self.ndim().max(times.as_ref().len());
        let aligned = |list: &[usize]| {
            repeat_n(1, rank - list.len()).chain(list.iter().copied()).collect::<Shape>()
        };
        let pairs: Vec<_> =
            aligned(times.as_ref()).into_iter().zip(aligned(self.shape())).collect();
        let shape: Shape =
            pairs.iter().map(|(times, length)| times.saturating_mul(*length)).collect();
        check_size("tile", &shape);
        let once: Shape = pairs.iter().flat_map(|&(_, length)| [1, length]).collect();
        let repeated: Shape = pairs.iter().flat_map(|&(times, length)| [times, length]).collect();
        self.map(|x| x.reshape(&once).broadcast(&repeated).reshape(&shape))
    }
}
