//! The matrix product for processors with AVX2 or AVX-512.
//!
//! Panels of the right operand are packed into a second-level cache. A tile of the result, 6 rows by 2 or 4
//! vectors, stays in registers while its terms go by, and meets each entry of the left operand as a broadcast.
//! The tile is written in assembly, so that unoptimised builds are fast too.
//!
//! Each entry is a chain of fused multiply-adds over [`TERMS`] terms at a time. So it is in matrixmultiply,
//! and the two give the same bits.
#![allow(unsafe_code, reason = "it runs assembly")]

use ndarray::{ArrayView2, ArrayViewMut2, LinalgScalar, s};
use std::arch::asm;
use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
use std::cell::RefCell;
use std::ptr::copy_nonoverlapping;

const TILE_ROWS: usize = 6;
/// Fewer rows do not repay packing the right operand in this way.
const LEAST_ROWS: usize = 3 * TILE_ROWS;
const TERMS: usize = 256;
/// The lines of the right operand that are packed together, for each term.
const PACKED_LINES: usize = 32;
/// The lines in one row of a panel or of a tile.
pub(super) const AVX2: usize = 1;
pub(super) const AVX512: usize = 4;

/// A cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

thread_local! {
    static PACKED: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) };
}

/// The first entry of a matrix, and the elements from row to row and from column to column.
#[derive(Clone, Copy)]
pub(super) struct Strided<T> {
    first: *mut T,
    steps: [isize; 2],
}

impl<T> Strided<T> {
    fn of(matrix: &ArrayView2<T>) -> Self {
        Self { first: matrix.as_ptr().cast_mut(), steps: [0, 1].map(|axis| matrix.strides()[axis]) }
    }

    fn transposed(self) -> Self {
        Self { first: self.first, steps: [self.steps[1], self.steps[0]] }
    }

    #[inline(always)]
    fn at(self, row: usize, column: usize) -> Self {
        let offset = row as isize * self.steps[0] + column as isize * self.steps[1];
        Self { first: self.first.wrapping_offset(offset), steps: self.steps }
    }
}

/// Memory that will be needed soon. A share of it is prefetched before each tile, so that it arrives while
/// the tiles are being computed.
struct Upcoming {
    next: *const i8,
    lines_per_tile: usize,
}

impl Upcoming {
    /// As much as a `block` takes, from `lead` of its rows further on, if those rows follow each other.
    fn after<T>(block: Strided<T>, [rows, columns]: [usize; 2], lead: usize, tiles: usize) -> Self {
        let lines = (rows * columns * size_of::<T>()).div_ceil(size_of::<Line>() * tiles);
        let is_dense = block.steps == [columns as isize, 1];
        Self {
            next: block.at(lead, 0).first.cast(),
            lines_per_tile: if is_dense { lines } else { 0 },
        }
    }

    fn prefetch_share(&mut self) {
        for _ in 0..self.lines_per_tile {
            // SAFETY: a prefetch reads nothing that a program can see, and any address will do.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(self.next) };
            self.next = self.next.wrapping_add(size_of::<Line>());
        }
    }
}

/// A float whose zero is all zero bits, with a tile whose rows have this many `LINES`.
pub(super) trait Tiled<const LINES: usize>: LinalgScalar {
    fn is_supported() -> bool;

    /// Writes the product of `left` and `panel` to `result`, or adds it if it `accumulates`.
    ///
    /// # Safety
    /// The tile [is supported](Self::is_supported). There is at least one term. `left` has [`TILE_ROWS`] rows of
    /// `terms` entries, `panel` has a row for each term, and `result` has rows whose entries are adjacent.
    unsafe fn tile(
        result: Strided<Self>,
        left: Strided<Self>,
        panel: *const u8,
        terms: usize,
        accumulates: bool,
    );
}

/// A row of the panel is in the first registers, and then comes the `broadcast` entry of the left operand.
/// Each row of the tile lists where that entry is, and the register of the sum for each vector of the panel.
macro_rules! tiled {
    (
        $float:ty, $scalar:literal, $packed:literal, $lines:ident, [$($feature:tt)*], $size:literal, $bytes:literal,
        panel [$($source:literal)*], broadcast $broadcast:literal,
        $($entry:literal [$($vector:literal: $sum:literal),*],)* clobbers [$($clobber:tt)*]
    ) => {
        impl Tiled<$lines> for $float {
            fn is_supported() -> bool {
                $(is_x86_feature_detected!($feature))&&*
            }

            $(#[target_feature(enable = $feature)])*
            unsafe fn tile(
                result: Strided<Self>,
                left: Strided<Self>,
                panel: *const u8,
                terms: usize,
                accumulates: bool,
            ) {
                const BYTES: isize = size_of::<$float>() as isize;
                // SAFETY: it touches just what the caller has vouched for, and declares what it overwrites.
                unsafe {
                    asm!(
                        $($(concat!("vxorps ", $size, $sum, ", ", $size, $sum, ", ", $size, $sum),)*)*
                        ".p2align 6",
                        "2:",
                        $(concat!("vmovaps ", $size, $source, ", [{panel} + ", $bytes, " * ", $source, "]"),)*
                        $(
                            concat!("vbroadcast", $scalar, " ", $size, $broadcast, ", [", $entry, "]"),
                            $(concat!("vfmadd231", $packed, " ", $size, $sum, ", ", $size, $vector, ", ", $size, $broadcast),)*
                        )*
                        "add {panel}, {panel_row}",
                        "add {upper}, {term}",
                        "add {lower}, {term}",
                        "dec {terms}",
                        "jnz 2b",
                        $(
                            "test {accumulates}, {accumulates}",
                            "jz 3f",
                            $(concat!("vadd", $packed, " ", $size, $sum, ", ", $size, $sum, ", [{result} + ", $bytes, " * ", $vector, "]"),)*
                            "3:",
                            $(concat!("vmovups [{result} + ", $bytes, " * ", $vector, "], ", $size, $sum),)*
                            "add {result}, {result_row}",
                        )*
                        "vzeroupper",
                        panel = inout(reg) panel => _,
                        panel_row = const $lines * size_of::<Line>(),
                        upper = inout(reg) left.first => _,
                        lower = inout(reg) left.at(3, 0).first => _,
                        row = in(reg) BYTES * left.steps[0],
                        term = in(reg) BYTES * left.steps[1],
                        terms = inout(reg) terms => _,
                        result = inout(reg) result.first => _,
                        result_row = in(reg) BYTES * result.steps[0],
                        accumulates = in(reg) usize::from(accumulates),
                        $(out($clobber) _,)*
                        options(nostack),
                    );
                }
            }
        }
    };
    ($float:ty, $scalar:literal, $packed:literal) => {
        tiled!(
            $float, $scalar, $packed, AVX2, ["avx2" "fma"], "ymm", 32, panel [0 1], broadcast 2,
            "{upper}" [0: 4, 1: 5],
            "{upper} + {row}" [0: 6, 1: 7],
            "{upper} + 2 * {row}" [0: 8, 1: 9],
            "{lower}" [0: 10, 1: 11],
            "{lower} + {row}" [0: 12, 1: 13],
            "{lower} + 2 * {row}" [0: 14, 1: 15],
            clobbers ["ymm0" "ymm1" "ymm2" "ymm3" "ymm4" "ymm5" "ymm6" "ymm7"
                "ymm8" "ymm9" "ymm10" "ymm11" "ymm12" "ymm13" "ymm14" "ymm15"]
        );
        tiled!(
            $float, $scalar, $packed, AVX512, ["avx512f" "avx512dq"], "zmm", 64, panel [0 1 2 3], broadcast 4,
            "{upper}" [0: 8, 1: 9, 2: 10, 3: 11],
            "{upper} + {row}" [0: 12, 1: 13, 2: 14, 3: 15],
            "{upper} + 2 * {row}" [0: 16, 1: 17, 2: 18, 3: 19],
            "{lower}" [0: 20, 1: 21, 2: 22, 3: 23],
            "{lower} + {row}" [0: 24, 1: 25, 2: 26, 3: 27],
            "{lower} + 2 * {row}" [0: 28, 1: 29, 2: 30, 3: 31],
            clobbers ["zmm0" "zmm1" "zmm2" "zmm3" "zmm4" "zmm5" "zmm6" "zmm7"
                "zmm8" "zmm9" "zmm10" "zmm11" "zmm12" "zmm13" "zmm14" "zmm15"
                "zmm16" "zmm17" "zmm18" "zmm19" "zmm20" "zmm21" "zmm22" "zmm23"
                "zmm24" "zmm25" "zmm26" "zmm27" "zmm28" "zmm29" "zmm30" "zmm31"]
        );
    };
}
tiled!(f32, "ss", "ps");
tiled!(f64, "sd", "pd");

/// The entries in one row of a panel or of a tile.
const fn width<T, const LINES: usize>() -> usize {
    LINES * size_of::<Line>() / size_of::<T>()
}

/// Overwrites `result`, unless the processor or the shapes do not suit. Says whether it did.
pub(super) fn multiply<T: Tiled<LINES>, const LINES: usize>(
    result: &mut ArrayViewMut2<T>,
    left: &ArrayView2<T>,
    right: &ArrayView2<T>,
) -> bool {
    let ((rows, columns), terms) = (result.dim(), left.ncols());
    assert_eq!((left.dim(), right.dim()), ((rows, terms), (terms, columns)));
    // A wide tile that is far from full would lose to matrixmultiply's narrower one.
    let width = width::<T, LINES>();
    let is_wasteful = LINES > 1 && 4 * columns.next_multiple_of(width) > 5 * columns;
    if !T::is_supported()
        || is_wasteful
        || rows < LEAST_ROWS
        || terms == 0
        || !result.is_standard_layout()
    {
        return false;
    }
    let together = PACKED_LINES / LINES * width;
    PACKED.with_borrow_mut(|packed| {
        packed.resize(PACKED_LINES * TERMS, Line([0; 64]));
        for term in (0..terms).step_by(TERMS) {
            let some_terms = term..terms.min(term + TERMS);
            for column in (0..columns).step_by(together) {
                let some_columns = column..columns.min(column + together);
                let right = right.slice(s![some_terms.clone(), some_columns.clone()]);
                pack::<T, LINES>(packed, &right);
                let (block, left) = (
                    result.slice_mut(s![.., some_columns]),
                    left.slice(s![.., some_terms.clone()]),
                );
                // SAFETY: the processor, the rows, the terms and the layout have been checked above.
                unsafe {
                    multiply_block::<T, LINES>(block, &left, Strided::of(&right), packed, term > 0)
                };
            }
        }
    });
    true
}

/// Writes each panel of `block` row by row, with zeros after the last column. It reads
/// along whichever axis is contiguous.
fn pack<T: Tiled<LINES>, const LINES: usize>(packed: &mut [Line], block: &ArrayView2<T>) {
    let ((terms, columns), width) = (block.dim(), width::<T, LINES>());
    let (whole, panels) = (columns / width, columns.div_ceil(width));
    packed[whole * terms * LINES..panels * terms * LINES].fill(Line([0; 64]));
    let (from, first) = (Strided::of(block), packed.as_mut_ptr().cast::<T>());
    let panel = |number: usize| Strided {
        first: first.wrapping_add(number * terms * width),
        steps: [width as isize, 1],
    };
    let by_lines = if from.steps[1] == 1 { whole } else { 0 };
    // SAFETY: each copy is of entries in `block`, to the panels that have just been found to be in `packed`.
    unsafe {
        for term in 0..terms {
            let lines = Strided { steps: [width as isize, 1], ..from.at(term, 0) };
            let to = Strided { steps: [(terms * width) as isize, 1], ..panel(0).at(term, 0) };
            copy(lines, to, [by_lines, width]);
        }
        for number in by_lines..panels {
            let shape = [width.min(columns - number * width), terms];
            copy(from.at(0, number * width).transposed(), panel(number).transposed(), shape);
        }
    }
}

/// Copies a matrix row by row. It is inlined, since `columns` is often a constant.
///
/// # Safety
/// Both matrices have this shape, and do not overlap.
#[inline(always)]
unsafe fn copy<T: Copy>(from: Strided<T>, to: Strided<T>, [rows, columns]: [usize; 2]) {
    for row in 0..rows {
        let (mut source, mut target) = (from.at(row, 0).first, to.at(row, 0).first);
        // SAFETY: the caller has vouched for each entry.
        unsafe {
            if from.steps[1] == 1 && to.steps[1] == 1 {
                copy_nonoverlapping(source, target, columns);
                continue;
            }
            let mut left = columns;
            while left > 0 {
                *target = *source;
                source = source.wrapping_offset(from.steps[1]);
                target = target.wrapping_offset(to.steps[1]);
                left -= 1;
            }
        }
    }
}

/// Multiplies `left` by the panels that have been `packed` from `right`.
///
/// # Safety
/// The tile is supported. The matrices have the same rows, at least [`TILE_ROWS`], and `left` has
/// from 1 to [`TERMS`] columns. Entries in a row of `result` are adjacent.
unsafe fn multiply_block<T: Tiled<LINES>, const LINES: usize>(
    mut result: ArrayViewMut2<T>,
    left: &ArrayView2<T>,
    right: Strided<T>,
    packed: &[Line],
    accumulates: bool,
) {
    let ((rows, columns), terms) = (result.dim(), left.ncols());
    let (width, pitch) = (width::<T, LINES>(), result.strides()[0]);
    let (result, left) =
        (Strided { first: result.as_mut_ptr(), steps: [pitch, 1] }, Strided::of(left));
    let mut strip = std::mem::MaybeUninit::<[[T; TILE_ROWS]; TERMS]>::uninit();
    let mut spare = [[Line([0; 64]); LINES]; TILE_ROWS];
    let spare = Strided { first: spare.as_mut_ptr().cast::<T>(), steps: [width as isize, 1] };
    // Rows of the result and of `left` are needed a few tiles on, and further terms only by the next block.
    let tiles = rows.div_ceil(TILE_ROWS) * columns.div_ceil(width);
    let mut upcoming = [
        Upcoming::after(result, [rows, columns], 2 * TILE_ROWS, tiles),
        Upcoming::after(left, [rows, terms], 2 * TILE_ROWS, tiles),
        Upcoming::after(left.transposed(), [terms, rows], terms, tiles),
        Upcoming::after(right, [terms, columns], terms, tiles),
    ];
    for row in (0..rows).step_by(TILE_ROWS) {
        // The last tile overlaps the one before, and keeps only its new rows.
        let repeated = (row + TILE_ROWS).saturating_sub(rows);
        let mut entries = left.at(row - repeated, 0);
        // Terms that lie far apart would crowd a few sets of the cache, for each panel again.
        if left.steps[1].abs() > 1 && columns > width {
            let strip =
                Strided { first: strip.as_mut_ptr().cast(), steps: [1, TILE_ROWS as isize] };
            // SAFETY: these rows are in `left`, and the strip has room for all their terms.
            unsafe { copy(entries.transposed(), strip.transposed(), [terms, TILE_ROWS]) };
            entries = strip;
        }
        for (panel, column) in packed.chunks_exact(terms * LINES).zip((0..columns).step_by(width)) {
            let (target, panel) = (result.at(row, column), panel.as_ptr().cast());
            upcoming.iter_mut().for_each(Upcoming::prefetch_share);
            let shape = [TILE_ROWS - repeated, width.min(columns - column)];
            // SAFETY: `entries` has a tile's rows. A whole tile lies in `result`. Any other is made in
            // `spare`, and only its part of that `shape` is copied from and to `result`.
            unsafe {
                if shape == [TILE_ROWS, width] {
                    T::tile(target, entries, panel, terms, accumulates);
                    continue;
                }
                let part = spare.at(repeated, 0);
                if accumulates {
                    copy(target, part, shape);
                }
                T::tile(spare, entries, panel, terms, accumulates);
                copy(part, target, shape);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ndarray::{Array2, ShapeBuilder, linalg::general_mat_mul};

    fn check<T: Tiled<LINES> + From<f32> + PartialEq, const LINES: usize>(
        sizes: &[(usize, usize, usize)],
    ) {
        let matrix = |rows: usize, columns: usize, by_columns: bool| {
            let entry =
                |(i, j): (usize, usize)| T::from(((7 * i + 13 * j) as f32).sin()) / T::from(3.0);
            Array2::from_shape_fn((rows, columns).set_f(by_columns), entry)
        };
        for (rows, terms, columns) in sizes.iter().copied().filter(|_| T::is_supported()) {
            for layout in 0..8 {
                let (left, right) =
                    (matrix(rows, terms, layout & 1 > 0), matrix(terms, columns, layout & 2 > 0));
                let step = if layout & 4 > 0 { -1 } else { 1 };
                let (left, right) = (left.slice(s![..;step, ..]), right.slice(s![.., ..;step]));
                let [mut got, mut expected] = [(); 2].map(|()| matrix(rows, columns, false));
                general_mat_mul(T::one(), &left, &right, T::zero(), &mut expected);
                assert!(multiply::<T, LINES>(&mut got.view_mut(), &left, &right));
                assert!(got == expected, "{rows} by {terms} by {columns}, layout {layout}");
            }
        }
    }

    #[test]
    fn it_gives_the_bits_of_matrixmultiply() {
        // The sizes leave part of a tile, of a panel, of the packed panels and of the terms.
        let narrow = [(18, 1, 1), (19, 300, 37), (23, 5, 275), (24, 256, 16)];
        check::<f32, AVX2>(&narrow);
        check::<f64, AVX2>(&narrow);
        let wide = [(18, 1, 64), (19, 300, 61), (23, 5, 565), (24, 256, 128)];
        check::<f32, AVX512>(&wide);
        check::<f64, AVX512>(&wide);
    }
}
