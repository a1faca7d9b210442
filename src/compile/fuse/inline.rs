//! Whether to compute a value wherever it is read, and not to store it.

use super::{Demand, Fuser, LARGE, UNROLLED_TERMS, stands_alone};
use crate::compile::access::sources;
use crate::ir::{Binary, Primitive, Step, Unary, Var};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A value is computed at no more than this many places in the code.
const MOST_COPIES: usize = 16;
const MOST_COPIES_OF_LARGE: usize = 128;
/// In a group of up to this many lanes, repeating work costs less than another kernel.
const FEW_LANES: usize = 16;
/// A [rematerialised](super::rematerialisation) array is computed up to this many times over, rather than stored.
const MOST_REPEATS: usize = 6;

impl<'p> Fuser<'p, '_> {
    /// Whether the step is one quick operation on arrays that are in memory anyway, of which at most one is as
    /// large as its result.
    fn is_slight(&self, step: &Step) -> bool {
        use Binary::{Add, Mul, MulAbsorbing, Sub};
        let is_quick = matches!(
            step.primitive,
            Primitive::Binary(Add | Sub | Mul | MulAbsorbing)
                | Primitive::Unary(Unary::Neg)
                | Primitive::Compare(_)
        );
        let origin = |var: &Var| self.origins[var.index()].map(|origin| &origin.primitive);
        let is_repeated = |var: &Var| {
            self.uniform[var.index()] || matches!(origin(var), Some(Primitive::Broadcast(_)))
        };
        let mut arrays = step.inputs.iter().filter(|var| !is_repeated(var));
        is_quick
            && arrays.next().and_then(origin).is_none_or(stands_alone)
            && arrays.next().is_none()
    }

    /// Computes the step wherever it is read, if that is possible and worthwhile.
    pub(super) fn inline(&mut self, step: &'p Step) -> bool {
        let var = step.outputs[0];
        let demands = &self.demands[var.index()];
        let lanes = |demand: &Demand| self.groups[demand.group].extents.iter().product::<usize>();
        let evaluations: usize = demands.iter().map(lanes).sum();
        let only_moves = step.primitive.is_view()
            || matches!(step.primitive, Primitive::Concat { .. } | Primitive::Iota(_));
        let len = self.program[var].len();
        let is_rematerialised = self.rematerialisable[var.index()];
        let is_large = is_rematerialised || len >= LARGE.get();
        let repeats = (is_rematerialised || is_large && self.is_slight(step))
            && demands.iter().all(|demand| lanes(demand) <= len);
        let most_copies = if is_large { MOST_COPIES_OF_LARGE } else { MOST_COPIES };
        let most_evaluations = len.saturating_mul(if repeats { MOST_REPEATS } else { 1 });
        let thrifty = match demands.len() {
            1 => evaluations <= len.max(FEW_LANES),
            copies => copies <= most_copies && evaluations <= most_evaluations,
        };
        // One operation on two small arrays takes no longer than a load, however many rows of a batch share it.
        let is_shared = is_rematerialised && demands.len() <= most_copies && self.is_slight(step);
        let thrifty = thrifty || is_shared || self.repeats_at_shifts(var);
        let free = self.is_free(step);
        if !(free || only_moves || thrifty && self.terms(step) <= UNROLLED_TERMS.get()) {
            return false;
        }
        let find =
            |d: &Demand| sources(self.program, step, &d.index, &self.groups[d.group].extents);
        let Some(found) = demands.iter().map(find).collect::<Option<Vec<_>>>() else {
            return false;
        };

        let cost = self.cost(step);
        let mut needs: FxHashMap<usize, (usize, SmallVec<[Var; 4]>)> = FxHashMap::default();
        for (demand, sources) in self.demands[var.index()].iter().zip(&found) {
            let (instructions, vars) = needs.entry(demand.group).or_default();
            *instructions += cost;
            vars.extend(sources.iter().map(|(var, _)| *var));
            vars.dedup();
        }
        let freed = self.read_bindings[var.index()] as isize;
        let fits =
            |(&group, (n, vars)): (_, &(_, SmallVec<_>))| self.has_room(group, *n, vars, -freed);
        if !free && !needs.iter().all(fits) {
            return false;
        }
        for (demand, sources) in
            std::mem::take(&mut self.demands[var.index()]).into_iter().zip(found)
        {
            self.groups[demand.group].forget(var);
            self.groups[demand.group].cancel_load();
            self.compute(demand.group, step, demand.index, sources, cost);
        }
        true
    }
}
