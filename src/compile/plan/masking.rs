//! Masking: work that only one side of a `select` needs is guarded by its condition, so that it is skipped
//! for vectors in which no lane takes that side.
//!
//! A sum of selected terms, as over the pairs with `i < j`, first becomes a selection of sums. The gradient
//! of such a sum has the same mask, applied after its products.
//!
//! ```text
//! total + select(mask, term, 0)   →   select(mask, total + term, total)
//! ```

use super::Plan;
use crate::compile::kernel::dependences;
use crate::compile::{Instruction, Kernel, Op, Reg, Target, costs};
use crate::ir::DType;
use rustc_hash::FxHashMap;

/// The lanes in which a condition has one value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Mask {
    condition: Reg,
    holds: bool,
}

/// Where the value of an instruction is needed.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Nowhere,
    Under(Mask),
    Everywhere,
}

pub(crate) fn skip_masked_work(plan: &mut Plan, _: &Target) -> bool {
    let rewrite = |kernel: &mut Kernel| with_guards(kernel).map(|guarded| *kernel = guarded);
    plan.kernels.iter_mut().filter_map(rewrite).count() > 0
}

/// `None` if nothing is worth skipping.
fn with_guards(kernel: &Kernel) -> Option<Kernel> {
    kernel.instructions.iter().find(|instruction| instruction.is_branch)?;
    let selecting = selecting_sums(kernel);
    let kernel = selecting.as_ref().unwrap_or(kernel);
    let (all, stretches) = (&kernel.instructions, stretches(kernel));
    let mut arms: FxHashMap<(Mask, usize), Vec<usize>> = FxHashMap::default();
    for (position, need) in needs(all, &stretches).into_iter().enumerate() {
        if let Need::Under(mask) = need {
            arms.entry((mask, stretches[position])).or_default().push(position);
        }
    }
    let is_worthwhile = |(_, members): &(_, Vec<usize>)| {
        let unguarded = members.iter().map(|&at| &all[at]).filter(|each| each.guard.is_none());
        unguarded.map(|each| costs::arithmetic(&each.op)).sum::<usize>() >= costs::BRANCH.get()
    };
    let mut arms = Vec::from_iter(arms.into_iter().filter(is_worthwhile));
    arms.sort_by_key(|(_, members)| members[0]);
    arms.first()?;

    let mut order = Reordering::new(all);
    arms.iter().for_each(|((mask, _), members)| order.gather(members, *mask));
    let (mut code, mut guards) = (Rewriting::new(all), FxHashMap::default());
    for position in order.positions {
        let mut instruction = code.renamed(position);
        if let Some(Mask { condition, holds }) = order.masks[position] {
            let condition = code.names[condition.index()];
            let mut shared = |op: Op, args: &[Reg]| {
                let key = (op.clone(), args.to_vec(), stretches[position]);
                *guards.entry(key).or_insert_with(|| code.add(op, args, DType::Bool))
            };
            let mask = if holds { condition } else { shared(Op::Not, &[condition]) };
            // A rare path's own guard means nothing if the mask has skipped it.
            instruction.guard =
                Some(instruction.guard.map_or(mask, |rare| shared(Op::And, &[mask, rare])));
        }
        code.define(position, instruction);
    }
    Some(Kernel::new(kernel.lanes.clone(), kernel.trips, &code.instructions))
}

/// The kernel with the masks of its terms moved to the ends of its sums, if it has any.
///
/// A sum that starts at +0 is never −0, so adding a zero of either sign would leave it as it is.
fn selecting_sums(kernel: &Kernel) -> Option<Kernel> {
    let all = &kernel.instructions;
    let is_zero = |reg: Reg| matches!(all[reg.index()].op, Op::Constant(x) if x.is(0.0));
    // For each value, a mask outside which it is a zero.
    let mut masks: Vec<Option<Mask>> = Vec::with_capacity(all.len());
    for Instruction { op, args, guard, is_branch, .. } in all {
        let mask = |arg: usize| masks[args[arg].index()];
        masks.push(match op {
            _ if guard.is_some() => None,
            Op::Select if *is_branch && is_zero(args[2]) => {
                Some(Mask { condition: args[0], holds: true })
            }
            Op::Select if *is_branch && is_zero(args[1]) => {
                Some(Mask { condition: args[0], holds: false })
            }
            Op::Neg | Op::Cast => mask(0),
            Op::Add | Op::Sub => mask(0).filter(|_| mask(0) == mask(1)),
            _ => None,
        });
    }
    // A sum is in a carry, or in an element that is loaded and stored again.
    let mut is_sum = vec![false; all.len()];
    for end in &all[kernel.body.clone()] {
        let (Op::Update | Op::Store(_), Some(next)) = (&end.op, end.args.last()) else { continue };
        let Instruction { op: Op::Add, args, guard: None, .. } = &all[next.index()] else {
            continue;
        };
        is_sum[next.index()] |= masks[args[1].index()].is_some()
            && match &all[args[0].index()] {
                Instruction { op: Op::Carry, args: first, .. } => {
                    end.op == Op::Update && end.args[0] == args[0] && is_zero(first[0])
                }
                so_far => stores_back(so_far, end),
            };
    }
    if !is_sum.contains(&true) || kernel.is_ordered() {
        return None;
    }

    // Beside each masked value is what it would be without its mask.
    let (mut code, mut bare) = (Rewriting::new(all), vec![Reg(0); all.len()]);
    for (position, Instruction { op, args, dtype, .. }) in all.iter().enumerate() {
        let mut instruction = code.renamed(position);
        let bare_args = Vec::from_iter(args.iter().map(|arg| bare[arg.index()]));
        match masks[position] {
            Some(mask) if *op == Op::Select => {
                bare[position] = instruction.args[if mask.holds { 1 } else { 2 }]
            }
            Some(_) => bare[position] = code.add(op.clone(), &bare_args, *dtype),
            None if is_sum[position] => {
                let (so_far, term) = (instruction.args[0], bare_args[1]);
                // The two sums of a pair's force have opposite terms.
                let next = match code.instructions[term.index()].clone() {
                    Instruction { op: Op::Neg, args, guard: None, .. } => {
                        code.add(Op::Sub, &[so_far, args[0]], *dtype)
                    }
                    _ => code.add(Op::Add, &[so_far, term], *dtype),
                };
                let Mask { condition, holds } = masks[args[1].index()].expect("it is masked");
                let [then, otherwise] = if holds { [next, so_far] } else { [so_far, next] };
                (instruction.op, instruction.is_branch) = (Op::Select, true);
                instruction.args = [code.names[condition.index()], then, otherwise][..].into();
            }
            None => {}
        }
        code.define(position, instruction);
    }
    Some(Kernel::new(kernel.lanes.clone(), kernel.trips, &code.instructions))
}

fn stores_back(load: &Instruction, store: &Instruction) -> bool {
    matches!((&load.op, &store.op), (Op::Load(from), Op::Store(to)) if from == to)
}

/// For each instruction, the number of its stretch of straight code. A guard stays within one.
fn stretches(Kernel { instructions, body, .. }: &Kernel) -> Vec<usize> {
    let numbers = instructions.iter().enumerate().scan(0, |stretch, (position, instruction)| {
        let is_bound = [body.start, body.end].contains(&position)
            || matches!(instruction.op, Op::If | Op::While(_) | Op::End);
        *stretch += usize::from(is_bound);
        Some(*stretch)
    });
    numbers.collect()
}

/// Where each instruction is needed. Guards do not nest, so the outermost `select` decides.
fn needs(all: &[Instruction], stretches: &[usize]) -> Vec<Need> {
    let (dependences, mut needs) = (dependences(all), vec![Need::Nowhere; all.len()]);
    let mut is_stored_back = vec![false; all.len()];
    for (position, instruction @ Instruction { op, args, .. }) in all.iter().enumerate().rev() {
        let need = match (op, needs[position]) {
            (Op::Store(_), _) => {
                changed_lanes(all, instruction).map_or(Need::Everywhere, |(mask, load)| {
                    is_stored_back[load.index()] = true;
                    Need::Under(mask)
                })
            }
            (
                Op::Check(_)
                | Op::FiniteGuard
                | Op::Carry
                | Op::Update
                | Op::Last
                | Op::Constant(_),
                _,
            ) => Need::Everywhere,
            _ if op.is_ordered() || op.access().is_some() && !is_stored_back[position] => {
                Need::Everywhere
            }
            // Under the mask it would be computed for lanes, or on trips, that can now share it.
            (_, Need::Under(Mask { condition, .. }))
                if !dependences[position].covers(dependences[condition.index()]) =>
            {
                Need::Everywhere
            }
            (_, need) => need,
        };
        needs[position] = need;
        for (number, read) in instruction.reads().map(Reg::index).enumerate() {
            let side = || Mask { condition: args[0], holds: number == 1 };
            let demand = match need {
                _ if stretches[read] != stretches[position] => Need::Everywhere,
                Need::Under(mask) if mask.condition.index() != read => need,
                Need::Everywhere if instruction.is_branch && number > 0 => {
                    if is_usual(all, side()) { Need::Everywhere } else { Need::Under(side()) }
                }
                _ => Need::Everywhere,
            };
            let agrees = needs[read] == Need::Nowhere || needs[read] == demand;
            needs[read] = if agrees { demand } else { Need::Everywhere };
        }
    }
    needs
}

/// If a store puts back what a load found there, but for the lanes of a mask: that mask and that load.
fn changed_lanes(all: &[Instruction], store: &Instruction) -> Option<(Mask, Reg)> {
    let Instruction { is_branch: true, args, .. } = &all[store.args[0].index()] else {
        return None;
    };
    let side = [1, 2].into_iter().find(|&side| stores_back(&all[args[side].index()], store))?;
    Some((Mask { condition: args[0], holds: side == 2 }, args[side]))
}

/// Whether a mask only leaves out a special case: a NaN, or two numbers that happen to be equal.
fn is_usual(all: &[Instruction], Mask { condition, holds }: Mask) -> bool {
    let Instruction { op, args, .. } = &all[condition.index()];
    *op == Op::Equal && (args[0] == args[1]) == holds
}

/// An order of instructions in which those under one mask are together, so that one test skips them.
struct Reordering<'k> {
    all: &'k [Instruction],
    positions: Vec<usize>,
    /// For each instruction, its place in `positions`, and its mask once it has been gathered.
    places: Vec<usize>,
    masks: Vec<Option<Mask>>,
}

impl<'k> Reordering<'k> {
    fn new(all: &'k [Instruction]) -> Self {
        let positions = Vec::from_iter(0..all.len());
        Self { all, places: positions.clone(), positions, masks: vec![None; all.len()] }
    }

    /// Moves the `members` down to the last of them, or to their condition. Their readers follow them.
    fn gather(&mut self, members: &[usize], mask: Mask) {
        let places = || members.iter().map(|&member| self.places[member]);
        let first = places().min().expect("there are members");
        let last = places().fold(self.places[mask.condition.index()], usize::max);
        members.iter().for_each(|&member| self.masks[member] = Some(mask));
        // Members and their readers wait. The map says of each whether it is a member.
        let (mut placed, mut waiting) = (Vec::new(), [Vec::new(), Vec::new()]);
        let mut is_member = FxHashMap::default();
        for &position in &self.positions[first..=last] {
            let (instruction, op) = (&self.all[position], &self.all[position].op);
            let reads = instruction.reads().chain(self.masks[position].map(|mask| mask.condition));
            let waits_for: Option<bool> =
                reads.filter_map(|reg| is_member.get(&reg.index()).copied()).min();
            let joins = members.binary_search(&position).is_ok();
            let stays = op.is_ordered() || matches!(op, Op::Check(_) | Op::Gather(..));
            if joins && waits_for == Some(false) || stays && waits_for.is_some() {
                waiting.iter_mut().for_each(|waiting| placed.append(waiting));
                is_member.clear();
            }
            if joins || waits_for.is_some() && !stays {
                waiting[usize::from(!joins)].push(position);
                is_member.insert(position, joins);
            } else {
                placed.push(position);
            }
        }
        for (place, position) in (first..).zip(placed.into_iter().chain(waiting.concat())) {
            (self.positions[place], self.places[position]) = (position, place);
        }
    }
}

/// New code, with the new name of each old instruction.
struct Rewriting<'k> {
    old: &'k [Instruction],
    instructions: Vec<Instruction>,
    names: Vec<Reg>,
}

impl<'k> Rewriting<'k> {
    fn new(old: &'k [Instruction]) -> Self {
        Self { old, instructions: Vec::new(), names: vec![Reg(0); old.len()] }
    }

    fn renamed(&self, position: usize) -> Instruction {
        self.old[position].renamed(&self.names)
    }

    fn define(&mut self, position: usize, instruction: Instruction) {
        self.names[position] = Reg(self.instructions.len() as u32);
        self.instructions.push(instruction);
    }

    fn add(&mut self, op: Op, args: &[Reg], dtype: DType) -> Reg {
        self.instructions.push(Instruction {
            op,
            args: args.into(),
            dtype,
            guard: None,
            is_branch: false,
        });
        Reg(self.instructions.len() as u32 - 1)
    }
}
