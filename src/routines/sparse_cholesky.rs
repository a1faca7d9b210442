//! The supernodal Cholesky factor of a sparse matrix, and the diagonal of its inverse.

use super::layout::{by_columns_mut, workspace, zeros};
use super::triangular::substitute;
use crate::error::{Error, Result};
use faer::dyn_stack::MemStack;
use faer::linalg::matmul::matmul;
use faer::perm::PermRef;
use faer::sparse::linalg::cholesky::supernodal::{
    self, SupernodalLltRef, SymbolicSupernodalCholesky,
};
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, SymbolicCholesky, SymbolicCholeskyRaw, SymmetricOrdering,
    factorize_symbolic_cholesky,
};
use faer::sparse::linalg::{SupernodalThreshold, amd};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Accum, Conj, Mat, MatMut, MatRef, Par, Side};

/// The most entries of a matrix or of its factor, since their positions are 32-bit numbers.
const MOST_ENTRIES: usize = i32::MAX as usize;

fn too_large() -> Error {
    Error::OutOfHostMemory { needed: (MOST_ENTRIES * size_of::<f64>()) as u64 }
}

fn narrowed(starts: &[usize]) -> Result<Vec<u32>> {
    let fits = starts[starts.len() - 1] <= MOST_ENTRIES;
    fits.then(|| starts.iter().map(|&start| start as u32).collect()).ok_or_else(too_large)
}

fn square<'a>(starts: &'a [u32], rows: &'a [u32]) -> SymbolicSparseColMatRef<'a, u32> {
    SymbolicSparseColMatRef::new_checked(starts.len() - 1, starts.len() - 1, starts, None, rows)
}

/// The nodes of a graph in an order of elimination that causes little fill: approximate minimum degree.
pub(crate) fn elimination_order(starts: &[usize], neighbours: &[u32]) -> Result<Vec<u32>> {
    let (starts, n) = (narrowed(starts)?, starts.len() - 1);
    let (mut order, mut positions) = (vec![0; n], vec![0; n]);
    let mut scratch = workspace(amd::order_maybe_unsorted_scratch::<u32>(n, neighbours.len()))?;
    let (graph, stack) = (square(&starts, neighbours), MemStack::new(&mut scratch));
    amd::order_maybe_unsorted(&mut order, &mut positions, graph, amd::Control::default(), stack)
        .map_err(|_| too_large())?;
    Ok(order)
}

/// The pattern of a symmetric matrix and of its factor. Any matrix with that pattern can be factored.
pub(crate) struct SparseCholesky {
    starts: Vec<u32>,
    rows: Vec<u32>,
    symbolic: SymbolicCholesky<u32>,
}

impl SparseCholesky {
    /// From the `rows` of each column in increasing order. Those above the diagonal are ignored.
    pub fn new(starts: &[usize], rows: Vec<u32>) -> Result<Self> {
        let (starts, n) = (narrowed(starts)?, starts.len() - 1);
        // With `SymmetricOrdering::Identity`, faer reads the upper triangle whatever the side.
        let identity = Vec::from_iter(0..n as u32);
        let order = SymmetricOrdering::Custom(PermRef::new_checked(&identity, &identity, n));
        let settings = CholeskySymbolicParams {
            supernodal_flop_ratio_threshold: SupernodalThreshold(-1.0),
            ..Default::default()
        };
        let symbolic =
            factorize_symbolic_cholesky(square(&starts, &rows), Side::Lower, order, settings)
                .map_err(|_| too_large())?;
        Ok(Self { starts, rows, symbolic })
    }

    pub fn entries(&self) -> usize {
        self.rows.len()
    }

    /// The position of a column's first entry, and its rows.
    #[inline]
    pub fn column(&self, j: usize) -> (usize, &[u32]) {
        let start = self.starts[j] as usize;
        (start, &self.rows[start..self.starts[j + 1] as usize])
    }

    fn supernodes(&self) -> &SymbolicSupernodalCholesky<u32> {
        match self.symbolic.raw() {
            SymbolicCholeskyRaw::Supernodal(supernodes) => supernodes,
            SymbolicCholeskyRaw::Simplicial(_) => unreachable!("the threshold is negative"),
        }
    }

    /// The factor of the matrix with these `entries`, unless it is not positive definite.
    pub fn factor(&self, entries: &[f64]) -> Result<Option<Vec<f64>>> {
        let (supernodes, settings) = (self.supernodes(), Default::default());
        let size = supernodal::factorize_supernodal_numeric_llt_scratch::<u32, f64>(
            supernodes,
            Par::Seq,
            settings,
        );
        let (mut scratch, mut factor) = (workspace(size)?, zeros(supernodes.len_val())?);
        let outcome = supernodal::factorize_supernodal_numeric_llt(
            &mut factor,
            SparseColMatRef::new(square(&self.starts, &self.rows), entries),
            Default::default(),
            supernodes,
            Par::Seq,
            MemStack::new(&mut scratch),
            settings,
        );
        Ok(outcome.is_ok().then_some(factor))
    }

    /// The diagonal of a `factor`.
    pub fn pivots(&self, factor: &[f64]) -> Vec<f64> {
        let factor = SupernodalLltRef::new(self.supernodes(), factor);
        let panels = (0..self.supernodes().n_supernodes()).map(|node| factor.supernode(node).val());
        panels.flat_map(|panel| (0..panel.ncols()).map(move |j| panel[(j, j)])).collect()
    }

    /// Multiplies each of the columns in `x` by the inverse of the matrix that has this `factor`.
    pub fn solve(&self, factor: &[f64], x: &mut [f64]) -> Result<()> {
        let x = by_columns_mut(x, self.starts.len() - 1);
        let mut scratch =
            workspace(self.supernodes().solve_in_place_scratch::<f64>(x.ncols(), Par::Seq))?;
        let factor = SupernodalLltRef::new(self.supernodes(), factor);
        factor.solve_in_place_with_conj(Conj::No, x, Par::Seq, MemStack::new(&mut scratch));
        Ok(())
    }

    /// The diagonal of the inverse `Z`, by Takahashi's recurrence, which needs only the entries of `Z` that
    /// lie in the factor's pattern. From the last supernode to the first, with `U = L₂₁·L₁₁⁻¹`:
    ///
    /// ```text
    /// Z₂₁ = −Z₂₂·U            Z₁₁ = L₁₁⁻ᵀ·L₁₁⁻¹ − Uᵀ·Z₂₁
    /// ```
    pub fn inverse_diagonal(&self, factor: Vec<f64>) -> Result<Vec<f64>> {
        let (supernodes, n) = (self.supernodes(), self.starts.len() - 1);
        // Each supernode of the inverse replaces that of the factor.
        let (mut inverse, mut diagonal) = (factor, vec![0.0; n]);
        let (mut owners, mut corner) = (vec![0; n], Vec::new());
        let mut corner_rows: &[u32] = &[];
        for node in (0..supernodes.n_supernodes()).rev() {
            let (start, rows) =
                (supernodes.supernode(node).start(), supernodes.supernode(node).pattern());
            let lower = SupernodalLltRef::new(supernodes, &inverse).supernode(node).val();
            let (width, height) = (lower.ncols(), rows.len());
            owners[start..][..width].fill(node);
            if rows != corner_rows {
                (corner, corner_rows) = (self.corner(&inverse, &owners, rows)?, rows);
            }
            let mut top_inverse = Mat::identity(width, width);
            substitute(lower.subrows(0, width), false, false, top_inverse.as_mut());
            let product =
                |to: MatMut<'_, f64>, how, a: MatRef<'_, f64>, b: MatRef<'_, f64>, sign| {
                    matmul(to, how, a, b, sign, Par::Seq);
                };
            let mut u = Mat::zeros(height, width);
            product(
                u.as_mut(),
                Accum::Replace,
                lower.subrows(width, height),
                top_inverse.as_ref(),
                1.0,
            );

            let first = supernodes.col_ptr_for_val()[node] as usize;
            let panel =
                by_columns_mut(&mut inverse[first..][..(width + height) * width], width + height);
            let (mut top, mut bottom) = panel.split_at_row_mut(width);
            let corner = MatRef::from_column_major_slice(&corner, height, height);
            product(bottom.as_mut(), Accum::Replace, corner, u.as_ref(), -1.0);
            product(
                top.as_mut(),
                Accum::Replace,
                top_inverse.transpose(),
                top_inverse.as_ref(),
                1.0,
            );
            product(top.as_mut(), Accum::Add, u.transpose(), bottom.as_ref(), -1.0);
            (0..width).for_each(|j| diagonal[start + j] = top[(j, j)]);
        }
        Ok(diagonal)
    }

    /// The square of the `inverse` at these `rows`, which is stored in the supernodes that own them.
    fn corner(&self, inverse: &[f64], owners: &[usize], rows: &[u32]) -> Result<Vec<f64>> {
        let (height, mut first) = (rows.len(), 0);
        let (mut corner, mut places) = (zeros(height * height)?, vec![0; height]);
        for run in rows.chunk_by(|&a, &b| owners[a as usize] == owners[b as usize]) {
            let stored = SupernodalLltRef::new(self.supernodes(), inverse);
            let owner = stored.supernode(owners[run[0] as usize]);
            let (panel, mut below) = (owner.val(), 0);
            for (place, &row) in places.iter_mut().zip(rows).skip(first) {
                *place = row as usize - owner.start();
                if *place >= panel.ncols() {
                    below +=
                        owner.pattern()[below..].iter().take_while(|&&other| other < row).count();
                    *place = panel.ncols() + below;
                }
            }
            for j in first..first + run.len() {
                for i in j..height {
                    let entry = panel[(places[i], places[j])];
                    (corner[j * height + i], corner[i * height + j]) = (entry, entry);
                }
            }
            first += run.len();
        }
        Ok(corner)
    }
}
