//! The other processes that hold parts of one problem.

use super::dense::norm;
use super::space::refuse;
use crate::error::{Result, Site, checked};
use std::cell::Cell;

/// Every process calls these in the same order, and gets the same bits.
pub(crate) trait Peers {
    /// The numbers of every process, in order. Their lengths may differ.
    fn gather(&self, mine: &[f64]) -> Vec<Vec<f64>>;

    /// Whether it was never asked to share the problem.
    fn is_alone(&self) -> bool {
        false
    }
}

/// A process with the whole problem.
pub(super) struct Alone;

impl Peers for Alone {
    fn gather(&self, mine: &[f64]) -> Vec<Vec<f64>> {
        vec![mine.to_vec()]
    }

    fn is_alone(&self) -> bool {
        true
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

    /// The norm of a vector, of which this process has one part.
    pub(super) fn norm(&self, part: &[f64]) -> f64 {
        self.norms(&[norm(part)])[0]
    }

    /// The norm of each of several vectors, from those of this process's parts.
    pub(super) fn norms(&self, mine: &[f64]) -> Vec<f64> {
        let all = self.gather(mine);
        (0..mine.len()).map(|i| norm(all.iter().map(|norms| &norms[i]))).collect()
    }
}

/// Runs `f` on all `peers`, so that if it fails on one, it fails on all. Otherwise the rest would go on
/// exchanging with whatever that one does next.
pub(super) fn together<T>(
    operation: &'static str,
    at: Site,
    peers: &dyn Peers,
    f: impl FnOnce(&dyn Peers) -> T,
) -> Result<T> {
    if peers.is_alone() {
        return checked(|| f(peers));
    }
    let watched = Watched { operation, at, peers, has_heard: Cell::new(false) };
    let outcome = checked(|| (f(&watched), watched.gather(&[])).0);
    if let Err(error) = &outcome
        && !watched.has_heard.get()
    {
        peers.gather(&Vec::from_iter(error.to_string().bytes().chain([1]).map(f64::from)));
    }
    outcome
}

/// Each message ends in 0, or else it is the text of an error and ends in 1.
struct Watched<'a> {
    operation: &'static str,
    at: Site,
    peers: &'a dyn Peers,
    has_heard: Cell<bool>,
}

impl Peers for Watched<'_> {
    fn gather(&self, mine: &[f64]) -> Vec<Vec<f64>> {
        let mut all = self.peers.gather(&[mine, &[0.0]].concat());
        for (rank, message) in all.iter_mut().enumerate() {
            if message.pop() == Some(1.0) {
                self.has_heard.set(true);
                let bytes = Vec::from_iter(message.iter().map(|&byte| byte as u8));
                let cause = String::from_utf8_lossy(&bytes);
                refuse(self.operation, self.at, format!("ends, since rank {rank} failed: {cause}"));
            }
        }
        all
    }
}
