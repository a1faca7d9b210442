//! Sets of blocks, each known by a number, so that an array of them is cheap to rearrange.

pub(super) type Set = u32;

pub(super) const EMPTY: Set = 0;
/// A set that has grown too large to keep.
pub(super) const EVERYTHING: Set = Set::MAX;
/// The most members of all sets together, whatever the budget.
const MOST_MEMBERS: usize = 1 << 27;

/// Two numbers may stand for equal sets. A union that equals one of its parts is that part.
pub(super) struct Sets {
    /// Where each set starts in `members`, then where the last ends.
    starts: Vec<u32>,
    members: Vec<u32>,
    blocks: usize,
    budget: usize,
    scratch: Vec<u32>,
    /// The last union of two sets. Neighbouring elements mostly ask for the same.
    last: [Set; 3],
}

impl Sets {
    /// Once the sets have `budget` members in all, each new one is [`EVERYTHING`].
    pub fn new(blocks: usize, budget: usize) -> Self {
        let starts = [0].into_iter().chain(0..=blocks as u32).collect();
        let members = (0..blocks as u32).collect();
        let budget = budget.min(MOST_MEMBERS);
        Self { starts, members, blocks, budget, scratch: Vec::new(), last: [EMPTY; 3] }
    }

    pub fn single(block: u32) -> Set {
        block + 1
    }

    /// In increasing order. `None` for [`EVERYTHING`].
    #[inline]
    pub fn members(&self, set: Set) -> Option<&[u32]> {
        let start = |set: Set| self.starts[set as usize] as usize;
        (set != EVERYTHING).then(|| &self.members[start(set)..start(set + 1)])
    }

    #[inline]
    pub fn union(&mut self, a: Set, b: Set) -> Set {
        if a == b || a.min(b) == EMPTY {
            return a.max(b);
        }
        if self.last[..2] != [a, b] {
            self.last = [a, b, self.union_of([a, b])];
        }
        self.last[2]
    }

    pub fn union_of(&mut self, parts: impl IntoIterator<Item = Set>) -> Set {
        let mut all = std::mem::take(&mut self.scratch);
        let union = self.collect(&mut parts.into_iter(), &mut all);
        all.clear();
        self.scratch = all;
        union
    }

    #[inline]
    fn collect(&mut self, parts: &mut impl Iterator<Item = Set>, all: &mut Vec<u32>) -> Set {
        if self.members.len() > self.budget {
            return EVERYTHING;
        }
        let (mut previous, mut largest, mut largest_len) = (EMPTY, EMPTY, 0);
        let tidy = |all: &mut Vec<u32>| {
            all.sort_unstable();
            all.dedup();
            all.len()
        };
        for part in parts.filter(|&part| std::mem::replace(&mut previous, part) != part) {
            let Some(members) = self.members(part) else { return EVERYTHING };
            if members.len() > largest_len {
                (largest, largest_len) = (part, members.len());
            }
            all.extend_from_slice(members);
            if all.len() > 4 * self.blocks {
                tidy(all);
            }
        }
        if all.len() == largest_len || tidy(all) == largest_len {
            return largest;
        }
        self.members.extend_from_slice(all);
        self.starts.push(self.members.len() as u32);
        (self.starts.len() - 2) as Set
    }
}
