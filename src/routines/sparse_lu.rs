//! Sparse LU with partial pivoting, of a square matrix that is compressed by the colours of its columns.
//!
//! The factors have no size that is known in advance, so they cannot be arrays of a program. Instead each thread
//! keeps its last ones, and a solve with an equal matrix uses them again.

use super::layout::by_columns_mut;
use crate::error::{Error, Result};
use crate::ir::{DType, Data, Stored};
use faer::linalg::solvers::Solve;
use faer::sparse::linalg::LuError;
use faer::sparse::linalg::solvers::{Lu, SymbolicLu};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMat};
use std::cell::RefCell;

thread_local! {
    static LAST: RefCell<Option<Factored>> = const { RefCell::new(None) };
}

struct Factored {
    table: Vec<i32>,
    pattern: SymbolicSparseColMat<usize>,
    /// For each entry in the order of the columns, its position in the compressed matrix.
    sources: Vec<usize>,
    symbolic: SymbolicLu<usize>,
    entries: Vec<f64>,
    /// `None` if the matrix is singular or not finite.
    factors: Option<Lu<usize, f64>>,
}

/// Solves with a matrix or its transpose. The solution is NaN if the matrix is singular or not finite.
///
/// The `operands` are the entries, the right side of length `n`, and the column of each entry, or −1 if it is
/// not stored. Entry `i` is in row `i mod n`.
pub(crate) fn solve_compressed(operands: Vec<Data>, transposed: bool) -> Result<Data> {
    let Ok([entries, right, table]) = <[Data; 3]>::try_from(operands) else {
        unreachable!("it takes three operands")
    };
    let (dtype, table) = (right.dtype(), i32::view(&table));
    let (entries, mut solution) = (entries.cast(DType::F64)?, right.cast(DType::F64)?);
    let (n, x) = (solution.len(), f64::view_mut(&mut solution));

    let kept = LAST.take().filter(|last| last.pattern.nrows() == n && last.table == table);
    let mut last = kept.map_or_else(|| Factored::analysed(table, n), Ok)?;
    last.factor(f64::view(&entries))?;
    match &last.factors {
        Some(factors) if transposed => factors.solve_transpose_in_place(by_columns_mut(x, n)),
        Some(factors) => factors.solve_in_place(by_columns_mut(x, n)),
        None => x.fill(f64::NAN),
    }
    LAST.set(Some(last));
    solution.cast(dtype)
}

impl Factored {
    /// Finds the order of the columns that keeps the factors sparse.
    fn analysed(table: &[i32], n: usize) -> Result<Self> {
        let mut sources = Vec::from_iter((0..table.len()).filter(|&entry| table[entry] >= 0));
        sources.sort_unstable_by_key(|&entry| (table[entry], entry % n));
        let start = |column| sources.partition_point(|&entry| (table[entry] as usize) < column);
        let rows = sources.iter().map(|entry| entry % n).collect();
        let pattern =
            SymbolicSparseColMat::new_checked(n, n, (0..=n).map(start).collect(), None, rows);
        let symbolic = SymbolicLu::try_new(pattern.as_ref()).map_err(|_| no_memory(table.len()))?;
        let (table, entries, factors) = (table.to_vec(), Vec::new(), None);
        Ok(Self { table, pattern, sources, symbolic, entries, factors })
    }

    fn factor(&mut self, entries: &[f64]) -> Result<()> {
        if self.entries == entries {
            return Ok(());
        }
        (self.entries, self.factors) = (entries.to_vec(), None);
        let values = Vec::from_iter(self.sources.iter().map(|&entry| entries[entry]));
        if values.iter().all(|value| value.is_finite()) {
            let matrix = SparseColMatRef::new(self.pattern.as_ref(), &values);
            self.factors = match Lu::try_new_with_symbolic(self.symbolic.clone(), matrix) {
                Ok(factors) => Some(factors),
                Err(LuError::SymbolicSingular { .. }) => None,
                Err(LuError::Generic(_)) => return Err(no_memory(values.len())),
            };
        }
        Ok(())
    }
}

/// faer does not say how much it asked for. The factors take at least as much as the matrix's `entries`.
fn no_memory(entries: usize) -> Error {
    Error::OutOfHostMemory { needed: (entries * size_of::<(f64, usize)>()) as u64 }
}
