//! Positions in a buffer, as affine functions of a kernel's axes.

use crate::ir::{Shape, strides};
use smallvec::SmallVec;
use std::ops::BitOr;

/// `offset + Σ strides[axis] · coordinate[axis]`. Trailing zeros are left out, so `==` is exact.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    pub offset: isize,
    strides: SmallVec<[isize; 4]>,
}

impl Affine {
    pub fn new(offset: isize, strides: impl IntoIterator<Item = isize>) -> Self {
        let mut strides: SmallVec<_> = strides.into_iter().collect();
        while strides.last() == Some(&0) {
            strides.pop();
        }
        Self { offset, strides }
    }

    pub fn constant(offset: isize) -> Self {
        Self::new(offset, [])
    }

    /// The position of each element in a row-major array of this shape.
    pub fn row_major(shape: &[usize]) -> Self {
        Self::new(0, strides(shape).iter().map(|&stride| stride as isize))
    }

    /// `stride · coordinate[axis]`.
    pub fn along(axis: usize, stride: isize) -> Self {
        Self::new(0, (0..=axis).map(|a| if a == axis { stride } else { 0 }))
    }

    pub fn stride(&self, axis: usize) -> isize {
        self.strides.get(axis).copied().unwrap_or(0)
    }

    /// Without the zeros at the end.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// Those that it moves along.
    pub(super) fn axes(&self) -> AxisSet {
        (0..self.strides.len()).filter(|&axis| self.strides[axis] != 0).collect()
    }

    pub fn is_constant(&self) -> bool {
        self.strides.is_empty()
    }

    /// Whether it runs through consecutive positions over a box, in row-major order.
    pub fn is_contiguous(&self, extents: &[usize]) -> bool {
        let layout = Self::row_major(extents);
        (0..extents.len())
            .all(|axis| extents[axis] == 1 || self.stride(axis) == layout.stride(axis))
    }

    pub fn shifted(&self, by: isize) -> Self {
        Self { offset: self.offset + by, strides: self.strides.clone() }
    }

    /// `self + factor · other`.
    pub fn plus(&self, factor: isize, other: &Self) -> Self {
        let axes = 0..self.strides.len().max(other.strides.len());
        let strides = axes.map(|axis| self.stride(axis) + factor * other.stride(axis));
        Self::new(self.offset + factor * other.offset, strides)
    }

    pub fn at(&self, coordinates: &[usize]) -> isize {
        let terms = self.strides.iter().zip(coordinates).map(|(s, &c)| s * c as isize);
        self.offset + terms.sum::<isize>()
    }

    /// As text, such as `3 + 4i - j`, given the `name` of each axis.
    pub fn spelled(&self, name: impl Fn(usize) -> String) -> String {
        let term = |(axis, &stride): (usize, &isize)| match stride {
            0 => None,
            1 => Some(name(axis)),
            -1 => Some(format!("-{}", name(axis))),
            _ => Some(format!("{stride}{}", name(axis))),
        };
        let offset = (self.offset != 0 || self.is_constant()).then(|| self.offset.to_string());
        let terms = offset.into_iter().chain(self.strides.iter().enumerate().filter_map(term));
        Vec::from_iter(terms).join(" + ").replace("+ -", "- ")
    }

    /// The same function of new axes, given each old coordinate in terms of them.
    pub fn substitute(&self, coordinates: &[Affine]) -> Self {
        let terms = self.strides.iter().zip(coordinates);
        terms.fold(Self::constant(self.offset), |sum, (&stride, axis)| sum.plus(stride, axis))
    }

    /// The least and greatest values over a box that is not empty.
    pub fn range(&self, extents: &[usize]) -> (isize, isize) {
        let spans = self.strides.iter().zip(extents).map(|(s, &n)| s * (n as isize - 1));
        spans
            .fold((self.offset, self.offset), |(lo, hi), span| (lo + span.min(0), hi + span.max(0)))
    }

    /// The coordinates in `shape` of this row-major position, if they are affine over the box.
    ///
    /// One step along each axis fixes the only candidate. It is right if it stays within `shape`.
    pub fn unflatten(&self, shape: &[usize], extents: &[usize]) -> Option<Vec<Affine>> {
        let coordinate = |(&stride, &length): (&usize, &usize)| {
            let digit = |position: isize| position / stride as isize % length as isize;
            let first = digit(self.offset);
            let step =
                |(s, &n): (&isize, &usize)| if n > 1 { digit(self.offset + s) - first } else { 0 };
            let coordinate = Self::new(first, self.strides.iter().zip(extents).map(step));
            let (lo, hi) = coordinate.range(extents);
            (lo >= 0 && hi < length as isize).then_some(coordinate)
        };
        strides(shape).iter().zip(shape).map(coordinate).collect()
    }
}

/// Some axes of a kernel. It has fewer than 64, since nearly all are longer than 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct AxisSet(u64);

impl AxisSet {
    pub const NONE: Self = Self(0);

    pub fn only(axis: usize) -> Self {
        Self(1 << axis)
    }

    pub fn has(self, axis: usize) -> bool {
        self.covers(Self::only(axis))
    }

    pub fn covers(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..(u64::BITS - self.0.leading_zeros()) as usize).filter(move |&axis| self.has(axis))
    }

    /// The new axes that these move along, given each old coordinate in terms of them.
    pub fn substitute(self, coordinates: &[Affine]) -> Self {
        self.iter().fold(Self::NONE, |all, axis| all | coordinates[axis].axes())
    }
}

impl BitOr for AxisSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        axes.into_iter().map(Self::only).fold(Self::NONE, BitOr::bitor)
    }
}

/// Drops axes of length 1, and merges neighbours that all `accesses` cross as if they were one.
///
/// Returns the new extents, and a substitution from the old axes that is valid for those accesses.
pub(super) fn coalesce(extents: &[usize], accesses: &[&Affine]) -> (Shape, Vec<Affine>) {
    let mut merged = Shape::new();
    let mut substitution = vec![Affine::default(); extents.len()];
    let mut previous: Option<usize> = None;
    for (axis, &extent) in extents.iter().enumerate().filter(|(_, extent)| **extent != 1) {
        let continues = |outer: &usize| {
            accesses.iter().all(|a| a.stride(*outer) == a.stride(axis) * extent as isize)
        };
        match previous.filter(continues) {
            Some(outer) => {
                *merged.last_mut().expect("the outer axis") *= extent;
                substitution[outer] = Affine::default();
            }
            None => merged.push(extent),
        }
        substitution[axis] = Affine::along(merged.len() - 1, 1);
        previous = Some(axis);
    }
    (merged, substitution)
}
