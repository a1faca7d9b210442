//! The graph in which two blocks of columns are neighbours if they share a row. It is the pattern of `JᵀJ`.

use super::Pattern;

pub(crate) struct Graph {
    /// Where the neighbours of each block start, then where the last end.
    pub starts: Vec<usize>,
    /// In increasing order. Each block is among its own.
    pub neighbours: Vec<u32>,
}

impl Graph {
    /// Without the rows that have more than `widest` entries.
    pub fn of(pattern: &Pattern, widest: usize) -> Self {
        let narrow = || pattern.panels().enumerate().filter(|(_, panel)| panel.width() <= widest);
        let count = pattern.block_starts.len() - 1;
        // The groups that meet each block, by a counting sort.
        let mut firsts = vec![0; count + 2];
        narrow()
            .flat_map(|(_, panel)| panel.blocks)
            .for_each(|&block| firsts[block as usize + 2] += 1);
        (2..firsts.len()).for_each(|i| firsts[i] += firsts[i - 1]);
        let mut groups = vec![0; pattern.blocks.len()];
        for (group, panel) in narrow() {
            for &block in panel.blocks {
                groups[firsts[block as usize + 1]] = group as u32;
                firsts[block as usize + 1] += 1;
            }
        }

        let (mut starts, mut neighbours) = (vec![0], Vec::new());
        let mut seen_from = vec![usize::MAX; count];
        for block in 0..count {
            let panels = groups[firsts[block]..firsts[block + 1]].iter();
            let met = panels.flat_map(|&group| pattern.panel(group as usize).blocks).copied();
            let is_new =
                |&other: &u32| std::mem::replace(&mut seen_from[other as usize], block) != block;
            neighbours.extend(met.chain([block as u32]).filter(is_new));
            neighbours[starts[block]..].sort_unstable();
            starts.push(neighbours.len());
        }
        Self { starts, neighbours }
    }

    pub fn neighbours(&self, block: u32) -> &[u32] {
        &self.neighbours[self.starts[block as usize]..self.starts[block as usize + 1]]
    }

    /// A colour for each column, which no other column in any of its rows has. This is the greedy method of
    /// Curtis, Powell and Reid, with the blocks that have the most neighbours first.
    pub fn colours(&self, pattern: &Pattern) -> Vec<u32> {
        const NONE: u32 = u32::MAX;
        let mut order = Vec::from_iter(0..self.starts.len() as u32 - 1);
        order.sort_by_key(|&block| std::cmp::Reverse(self.neighbours(block).len()));
        let (mut colours, mut taken_beside) =
            (vec![NONE; pattern.columns()], vec![NONE; pattern.columns()]);
        for block in order {
            let near =
                self.neighbours(block).iter().flat_map(|&other| &colours[pattern.block(other)]);
            near.filter(|&&colour| colour != NONE)
                .for_each(|&colour| taken_beside[colour as usize] = block);
            let unused = (0..).filter(|&colour| taken_beside[colour as usize] != block);
            colours[pattern.block(block)]
                .iter_mut()
                .zip(unused)
                .for_each(|(to, colour)| *to = colour);
        }
        colours
    }
}
