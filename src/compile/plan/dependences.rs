//! How early in a list of tasks a further one may go.

use rustc_hash::FxHashMap;

/// For each slot, the first position that comes after its writers, and after its readers.
///
/// Until slots are shared, launches that write one slot write different parts of it, so they need no order.
#[derive(Default)]
pub(super) struct Dependences(FxHashMap<usize, [usize; 2]>);

impl Dependences {
    /// The first position for a task with these [uses](super::Task::uses).
    pub fn earliest(&self, uses: &[(usize, bool)]) -> usize {
        let after = |(slot, writes): &(usize, bool)| Some(self.0.get(slot)?[usize::from(*writes)]);
        uses.iter().filter_map(after).max().unwrap_or(0)
    }

    /// Notes that a task with these `uses` has been put at `position`.
    pub fn record(&mut self, uses: &[(usize, bool)], position: usize) {
        for &(slot, writes) in uses {
            let after = &mut self.0.entry(slot).or_default()[usize::from(!writes)];
            *after = (position + 1).max(*after);
        }
    }
}
