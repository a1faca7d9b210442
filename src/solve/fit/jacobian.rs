//! The Jacobian on the host, as the dense panels of its pattern.

use crate::solve::dense::{add_multiple, dot, ratio};
use crate::sparsity::Pattern;
use std::ops::Range;
use std::sync::Arc;

pub(super) struct Jacobian {
    pub pattern: Arc<Pattern>,
    pub entries: Vec<f64>,
}

impl Jacobian {
    /// Calls `f` with the number, the rows and the entries of each column of each panel.
    #[inline]
    pub fn for_each_column(&mut self, mut f: impl FnMut(usize, Range<usize>, &mut [f64])) {
        let entries = &mut self.entries;
        self.pattern.for_each_column(|column, rows, place| f(column, rows, &mut entries[place]));
    }

    /// The norm of each column, free of overflow. It is not finite if an entry is not.
    pub fn norms(&mut self) -> Vec<f64> {
        let mut largest = vec![f64::MIN_POSITIVE; self.pattern.columns()];
        self.for_each_column(|j, _, entries| {
            largest[j] = entries
                .iter()
                .fold(largest[j], |most, x| if x.abs() > most { x.abs() } else { most });
        });
        let (scales, mut sums) =
            (Vec::from_iter(largest.iter().map(|x| x.recip())), vec![0.0; largest.len()]);
        self.for_each_column(|j, _, entries| {
            sums[j] += entries.iter().map(|x| (x * scales[j]).powi(2)).sum::<f64>()
        });
        largest.iter().zip(sums).map(|(largest, sum)| largest * sum.sqrt()).collect()
    }

    /// A divisor of zero clears its column.
    pub fn divide_columns(&mut self, divisors: &[f64]) {
        self.for_each_column(|j, _, entries| {
            entries.iter_mut().for_each(|x| *x = ratio(*x, divisors[j]))
        });
    }

    /// `J·step`.
    pub fn times(&self, step: &[f64]) -> Vec<f64> {
        let mut image = vec![0.0; self.pattern.rows()];
        self.pattern.for_each_column(|j, rows, place| {
            add_multiple(&mut image[rows], step[j], &self.entries[place])
        });
        image
    }

    /// `Jᵀ·vector`.
    pub fn along(&self, vector: &[f64]) -> Vec<f64> {
        let mut image = vec![0.0; self.pattern.columns()];
        self.pattern
            .for_each_column(|j, rows, place| image[j] += dot(&self.entries[place], &vector[rows]));
        image
    }
}
