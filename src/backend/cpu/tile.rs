//! Cuts a kernel's lanes into tiles, and moves a tile between memory and a register.

use crate::compile::Affine;
use crate::ir::{Shape, strides};
use std::ops::Range;

/// Consecutive lanes: part of one row of the innermost axis, or several whole rows.
#[derive(Default)]
pub(super) struct Tile {
    /// The position of its first lane among all lanes.
    first: usize,
    pub len: usize,
    row_len: usize,
    /// The coordinates of each row's first lane, one after another.
    rows: Vec<usize>,
    rank: usize,
}

impl Tile {
    /// Starts again, with a tile that stands for every lane at once.
    pub fn reset(&mut self, lanes: &[usize]) {
        (self.first, self.len, self.rank) = (0, 0, lanes.len());
    }

    /// Moves on to the next tile of at most `capacity` lanes, if there is one.
    pub fn advance(&mut self, lanes: &[usize], capacity: usize) -> bool {
        self.first += self.len;
        let (left, row) =
            (lanes.iter().product::<usize>() - self.first, lanes.last().map_or(1, |&n| n));
        self.row_len = (row - self.first % row).min(capacity);
        self.len =
            if row <= capacity { (capacity / row * row).min(left) } else { self.row_len.min(left) };
        self.rows.clear();
        if self.rank > 1 && self.len > 0 {
            let mut at: Shape =
                strides(lanes).iter().zip(lanes).map(|(s, n)| self.first / s % n).collect();
            for _ in 0..self.len / self.row_len {
                self.rows.extend_from_slice(&at);
                for axis in (0..self.rank - 1).rev() {
                    at[axis] = if at[axis] + 1 < lanes[axis] { at[axis] + 1 } else { 0 };
                    if at[axis] > 0 {
                        break;
                    }
                }
            }
        }
        self.len > 0
    }

    /// The position that `index` gives for lane 0 on a trip.
    pub fn origin(&self, index: &Affine, trip: usize) -> isize {
        index.offset + index.stride(self.rank) * trip as isize
    }

    /// Calls `f` with the lanes, first position and stride of each evenly spaced run.
    #[inline]
    pub fn runs(
        &self,
        index: &Affine,
        stride: Option<isize>,
        origin: isize,
        mut f: impl FnMut(Range<usize>, usize, isize),
    ) {
        if let Some(stride) = stride {
            return f(0..self.len, (origin + stride * self.first as isize) as usize, stride);
        }
        for (row, at) in self.rows.chunks_exact(self.rank).enumerate() {
            let start = (origin + index.at(at) - index.offset) as usize;
            f(row * self.row_len..(row + 1) * self.row_len, start, index.stride(self.rank - 1));
        }
    }
}

#[inline]
pub(super) fn gather<T: Copy>(lanes: &mut [T], memory: &[T], start: usize, stride: isize) {
    match stride {
        0 => lanes.fill(memory[start]),
        1 => lanes.copy_from_slice(&memory[start..][..lanes.len()]),
        _ => {
            lanes.iter_mut().zip(positions(start, stride)).for_each(|(lane, at)| *lane = memory[at])
        }
    }
}

#[inline]
pub(super) fn scatter<T: Copy>(lanes: &[T], memory: &mut [T], start: usize, stride: isize) {
    match stride {
        1 => memory[start..][..lanes.len()].copy_from_slice(lanes),
        _ => lanes.iter().zip(positions(start, stride)).for_each(|(lane, at)| memory[at] = *lane),
    }
}

#[inline]
pub(super) fn positions(start: usize, stride: isize) -> impl Iterator<Item = usize> {
    (0..).map(move |i| start.wrapping_add_signed(i * stride))
}
