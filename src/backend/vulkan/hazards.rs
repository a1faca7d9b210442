//! Which dispatches need a barrier between them.

use rustc_hash::FxHashMap;

/// The slots that the dispatches since the last barrier touch, each with whether one writes it.
#[derive(Default)]
pub(super) struct Hazards(FxHashMap<usize, bool>);

impl Hazards {
    /// Takes in a launch with these `uses`, and says whether a barrier must come before it: if it writes what is touched, or
    /// touches what is written.
    pub fn conflict_with(&mut self, uses: impl Iterator<Item = (usize, bool)> + Clone) -> bool {
        let conflicts = uses.clone().any(|(slot, writes)| {
            self.0.get(&slot).is_some_and(|&is_written| writes || is_written)
        });
        if conflicts {
            self.0.clear();
        }
        uses.for_each(|(slot, writes)| *self.0.entry(slot).or_default() |= writes);
        conflicts
    }
}
