//! The other processes that hold parts of one problem.

use super::dense::norm;

/// Every process calls these in the same order, and gets the same bits.
pub(crate) trait Peers {
    /// The numbers of every process, in order. Their lengths may differ.
    fn gather(&self, mine: &[f64]) -> Vec<Vec<f64>>;
}

/// A process with the whole problem.
pub(super) struct Alone;

impl Peers for Alone {
    fn gather(&self, mine: &[f64]) -> Vec<Vec<f64>> {
        vec![mine.to_vec()]
    }
}

impl dyn Peers + '_ {
    pub(super) fn sums(&self, mine: &[f64]) -> Vec<f64> {
        let all = self.gather(mine);
        (0..mine.len()).map(|i| all.iter().map(|terms| terms[i]).sum()).collect()
    }

    pub(super) fn sum(&self, mine: f64) -> f64 {
        self.sums(&[mine])[0]
    }

    pub(super) fn any(&self, mine: bool) -> bool {
        self.sum(f64::from(mine)) > 0.0
    }

    /// The norm of each vector, of which this process has one part.
    pub(super) fn norms<'a>(&self, parts: impl IntoIterator<Item = &'a Vec<f64>>) -> Vec<f64> {
        let mine = Vec::from_iter(parts.into_iter().map(norm));
        let all = self.gather(&mine);
        (0..mine.len()).map(|i| norm(all.iter().map(|norms| &norms[i]))).collect()
    }
}
