//! The kernel: scalar code that runs once for each lane.
//!
//! It has at most one *main loop*, whose trips are an axis of its affine accesses. Inside that, `If` and
//! `While` open *regions*, which nest. A value leaves a region, or a trip round one, through a `Local`.

pub(super) mod builder;
mod elementary;
pub(super) mod lower;
mod mapping;
mod print;
mod verify;

pub(crate) use mapping::Mapping;

use super::Affine;
use super::affine::AxisSet;
use crate::ir::{DType, Fault, Literal, Shape};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::ops::{BitOr, Range};

/// The result of the instruction at this position.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Reg(pub u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Lanes are independent but for [`Op::Rotate`], and none reads an element that another has written.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub lanes: Shape,
    /// How often the instructions in `body` run. They start with the `Carry`s and end with the
    /// `Update`s; those before and after them run once.
    pub trips: usize,
    pub body: Range<usize>,
    pub instructions: Vec<Instruction>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Instruction {
    pub op: Op,
    pub args: SmallVec<[Reg; 4]>,
    /// The type of the result, or of the value that is stored.
    pub dtype: DType,
    /// The result is only looked at where this is true, and a store changes nothing elsewhere. So it may be
    /// skipped there.
    pub guard: Option<Reg>,
    /// Whether it is a `Select` of the program's, so that either side may go unused. Those in elementary
    /// functions only deal with special cases.
    pub is_branch: bool,
}

/// An element of one of the kernel's operands. The axes are the lanes, then the loop.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub operand: usize,
    pub index: Affine,
}

/// One of `length` elements that are `stride` apart, chosen by an index that is first brought below `length`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub stride: usize,
    pub length: usize,
}

impl Span {
    /// One element, whatever the index.
    pub const SINGLE: Self = Self { stride: 0, length: 1 };

    /// How far the last element is from the first.
    pub fn reach(self) -> usize {
        self.stride * (self.length - 1)
    }
}

/// What every back end must implement. Elementary functions are written with these.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Constant(Literal),
    /// The value of an affine function, as an `i32`.
    Index(Affine),
    Load(Access),
    /// `index`: a load from the span that starts at the access.
    Gather(Access, Span),
    /// `index, value`: a store to that span, which later gathers of this lane see.
    Scatter(Access, Span),
    /// An array of this length that the lane has to itself. Its elements start unspecified.
    Local(usize),
    /// `index, local`: a load from the span that starts at this position.
    Read(usize, Span),
    /// `index, local, value`: a store to that span.
    Write(usize, Span),
    /// `condition`: opens a region, which runs where that holds. Lanes that share a vector with such a
    /// lane may run it too, so its code must leave those as they are.
    If,
    /// `local`: the same for a region that repeats while that boolean is true, for at most this many trips.
    While(usize),
    /// Closes the innermost region.
    End,
    /// `failed, detail, value`: the value. The run ends with the fault if any lane has failed.
    Check(Fault),
    /// Along a lane axis that the access ignores, all lanes have the same value, and one stores it.
    Store(Access),
    /// `first`: a value that changes from trip to trip.
    Carry,
    /// `carry, next`, where `next` is not itself a `Carry`.
    Update,
    /// `update`: the carry after the last trip.
    Last,
    /// Ends the lane's loop, before a trip on which the index is not negative.
    Stop(Affine),
    /// The value in the lane that is this many places earlier, cyclically within its subgroup.
    Rotate(usize),
    /// The value. The run ends unless it is finite in every lane, so that the exact form of a derivative runs.
    FiniteGuard,
    Copy,
    Cast,
    Neg,
    Abs,
    Sqrt,
    /// To the nearest integer, ties to even.
    Round,
    /// 2 to the power of an integer, in the range of normal numbers.
    Pow2,
    /// ⌊log₂ |x|⌋, for a normal number.
    Exponent,
    /// |x| / 2^exponent, for a normal number.
    Mantissa,
    /// The entry at an integer position; the last entry for a position out of range.
    Lookup(Table),
    Add,
    Sub,
    Mul,
    Div,
    /// `a · b + c`, with one rounding or with two.
    MulAdd,
    /// Zero if either factor is.
    MulAbsorbing,
    /// Zero if the numerator is.
    DivAbsorbing,
    /// `magnitude, sign`.
    CopySign,
    Less,
    LessEqual,
    Equal,
    Not,
    And,
    Or,
    Xor,
    ShiftLeft,
    /// Fills with zeros.
    ShiftRight,
    /// `condition, then, otherwise`.
    Select,
}

pub(crate) type Table = std::sync::Arc<[Literal]>;

/// The trips that a loop is taken to make, if it is not known to make fewer.
const USUAL_TRIPS: usize = 1 << 12;

impl Op {
    /// Whether it writes to an operand.
    pub fn writes(&self) -> bool {
        matches!(self, Self::Store(_) | Self::Scatter(..))
    }

    /// How far past its access it may touch an operand.
    pub fn reach(&self) -> usize {
        if let Self::Gather(_, span) | Self::Scatter(_, span) = self { span.reach() } else { 0 }
    }

    /// Whether it bounds a region, or has to do with memory that the lane reads back. It can then
    /// be neither moved nor merged with its like.
    pub fn is_ordered(&self) -> bool {
        use Op::*;
        matches!(self, Scatter(..) | Local(_) | Read(..) | Write(..) | If | While(_) | End)
    }

    pub fn access(&self) -> Option<&Access> {
        match self {
            Self::Load(access) | Self::Store(access) => Some(access),
            Self::Gather(access, _) | Self::Scatter(access, _) => Some(access),
            _ => None,
        }
    }

    /// How it depends on the lane and the trip, apart from its arguments.
    pub fn index(&self) -> Option<&Affine> {
        match self {
            Self::Index(index) | Self::Stop(index) => Some(index),
            _ => self.access().map(|access| &access.index),
        }
    }

    pub(super) fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Self::Load(access) | Self::Store(access) => Some(access),
            Self::Gather(access, _) | Self::Scatter(access, _) => Some(access),
            _ => None,
        }
    }

    pub(super) fn index_mut(&mut self) -> Option<&mut Affine> {
        match self {
            Self::Index(index) | Self::Stop(index) => Some(index),
            _ => self.access_mut().map(|access| &mut access.index),
        }
    }
}

impl Instruction {
    /// The registers that must be computed first.
    pub fn reads(&self) -> impl Iterator<Item = Reg> {
        self.args.iter().copied().chain(self.guard)
    }

    /// The same on other registers, given the new name of each.
    pub(super) fn renamed(&self, names: &[Reg]) -> Self {
        let mut instruction = self.clone();
        let reads = instruction.args.iter_mut().chain(&mut instruction.guard);
        reads.for_each(|reg| *reg = names[reg.index()]);
        instruction
    }

    /// The carry or the local that it changes.
    fn changes(&self) -> Option<Reg> {
        match self.op {
            Op::Update => Some(self.args[0]),
            Op::Write(..) => Some(self.args[1]),
            _ => None,
        }
    }
}

impl Kernel {
    pub fn lane_count(&self) -> usize {
        self.lanes.iter().product()
    }

    /// The lengths of the lane axes, then the trips.
    pub fn extents(&self) -> Shape {
        self.lanes.iter().copied().chain([self.trips]).collect()
    }

    /// Whether its lanes exchange values. They then come in whole subgroups.
    pub fn uses_subgroups(&self) -> bool {
        self.instructions.iter().any(|instruction| matches!(instruction.op, Op::Rotate(_)))
    }

    /// Whether it has any instruction that [is ordered](Op::is_ordered).
    pub fn is_ordered(&self) -> bool {
        self.instructions.iter().any(|instruction| instruction.op.is_ordered())
    }

    /// The positions of each region, from its opening to its `End`. Inner ones come first.
    pub fn regions(&self) -> Vec<Range<usize>> {
        let (mut open, mut regions) = (Vec::new(), Vec::new());
        for (position, instruction) in self.instructions.iter().enumerate() {
            match instruction.op {
                Op::If | Op::While(_) => open.push(position),
                Op::End => regions.extend(open.pop().map(|start| start..position + 1)),
                _ => {}
            }
        }
        regions
    }

    /// For each instruction, how often a lane runs it, if no `While` makes more than `most` trips.
    pub fn repeats(&self, most: usize) -> Vec<usize> {
        let mut repeats = vec![1; self.instructions.len()];
        repeats[self.body.clone()].fill(self.trips);
        for region in self.regions() {
            if let Op::While(trips) = self.instructions[region.start].op {
                let more = |count: &mut usize| *count = count.saturating_mul(trips.min(most));
                repeats[region].iter_mut().for_each(more);
            }
        }
        repeats
    }

    /// For each instruction, about how often a lane runs it. That is never, if it is guarded.
    pub fn usual_repeats(&self) -> Vec<usize> {
        let usual = |(instruction, repeats): (&Instruction, usize)| match instruction {
            Instruction { op: Op::Constant(_), .. } | Instruction { guard: Some(_), .. } => 0,
            _ => repeats.min(self.trips.max(USUAL_TRIPS)),
        };
        self.instructions.iter().zip(self.repeats(USUAL_TRIPS)).map(usual).collect()
    }

    /// The operations that one lane usually takes.
    pub fn operations(&self) -> usize {
        self.usual_repeats().into_iter().sum()
    }

    /// For each instruction, whether it depends on an index that `moves`.
    pub fn varying(&self, moves: impl Fn(&Affine) -> bool) -> Vec<bool> {
        self.reached(|instruction| instruction.op.index().is_some_and(&moves), |_| true)
    }

    /// For each instruction, whether it is a `source`, or reads one through instructions that `pass` it on.
    pub(super) fn reached(
        &self,
        source: impl Fn(&Instruction) -> bool,
        pass: impl Fn(&Instruction) -> bool,
    ) -> Vec<bool> {
        propagated(&self.instructions, source, pass)
    }

    /// Removes unused instructions, and moves out of the loop whatever does not depend on it.
    pub fn new(lanes: Shape, trips: usize, instructions: &[Instruction]) -> Self {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        enum Phase {
            Before,
            Carry,
            Stop,
            Body,
            Update,
            After,
        }
        let live = live(instructions);
        let updated: FxHashSet<_> = (instructions.iter())
            .filter_map(|instruction| match &instruction.op {
                Op::Scatter(access, _) => Some(access.operand),
                _ => None,
            })
            .collect();
        let (mut phases, mut depth) = (Vec::<Phase>::with_capacity(instructions.len()), 0);
        for instruction in instructions {
            let op = &instruction.op;
            let stays = match op {
                Op::Constant(_) | Op::Index(_) | Op::Load(_) => false,
                Op::Gather(access, _) if updated.contains(&access.operand) => true,
                _ => depth > 0 || op.is_ordered(),
            };
            depth += i32::from(matches!(op, Op::If | Op::While(_))) - i32::from(*op == Op::End);
            let moves = op.index().is_some_and(|index| index.stride(lanes.len()) != 0);
            let latest = instruction.reads().map(|reg| phases[reg.index()]).max();
            phases.push(match (op, latest.unwrap_or(Phase::Before)) {
                (Op::Carry, _) => Phase::Carry,
                (Op::Stop(_), _) => Phase::Stop,
                (Op::Update, _) => Phase::Update,
                (_, Phase::Update | Phase::After) => Phase::After,
                (_, Phase::Before) if !moves && !stays => Phase::Before,
                _ => Phase::Body,
            });
        }
        let mut order: Vec<_> = (0..instructions.len()).filter(|&old| live[old]).collect();
        order.sort_by_key(|&old| phases[old]);
        let mut names = vec![Reg(0); instructions.len()];
        order.iter().enumerate().for_each(|(new, &old)| names[old] = Reg(new as u32));
        let renamed = |&old: &usize| instructions[old].renamed(&names);
        let start_of = |phase| order.partition_point(|&old| phases[old] < phase);
        let body = start_of(Phase::Carry)..start_of(Phase::After);
        Self { lanes, trips, body, instructions: order.iter().map(renamed).collect() }
    }
}

/// For each instruction, the axes along which it varies.
pub(super) fn dependences(instructions: &[Instruction]) -> Vec<AxisSet> {
    let axes =
        |instruction: &Instruction| instruction.op.index().map_or(AxisSet::NONE, Affine::axes);
    propagated(instructions, axes, |_| true)
}

/// For each instruction, its `source` joined with those of all that it reads, through instructions that `pass` them on.
fn propagated<T: Copy + PartialEq + BitOr<Output = T>>(
    instructions: &[Instruction],
    source: impl Fn(&Instruction) -> T,
    pass: impl Fn(&Instruction) -> bool,
) -> Vec<T> {
    let mut reached: Vec<_> = instructions.iter().map(source).collect();
    loop {
        let mut has_changed = false;
        for (position, instruction) in instructions.iter().enumerate() {
            if pass(instruction) {
                let join = |all: T, reg: Reg| all | reached[reg.index()];
                reached[position] = instruction.reads().fold(reached[position], join);
            }
            if let Some(changed) = instruction.changes() {
                let joined = reached[changed.index()] | reached[position];
                has_changed |= std::mem::replace(&mut reached[changed.index()], joined) != joined;
            }
        }
        if !has_changed {
            return reached;
        }
    }
}

/// For each instruction, whether anything that the kernel writes depends on it.
fn live(instructions: &[Instruction]) -> Vec<bool> {
    let mut writes = vec![SmallVec::<[usize; 2]>::new(); instructions.len()];
    let mut pending = Vec::new();
    for (position, Instruction { op, args, .. }) in instructions.iter().enumerate() {
        match op {
            Op::Write(..) => writes[args[1].index()].push(position),
            Op::Store(_) | Op::Scatter(..) | Op::Update | Op::Stop(_) => pending.push(position),
            Op::If | Op::While(_) | Op::End => pending.push(position),
            _ => {}
        }
    }
    let mut live = vec![false; instructions.len()];
    while let Some(position) = pending.pop() {
        if !std::mem::replace(&mut live[position], true) {
            pending.extend(instructions[position].reads().map(Reg::index));
            pending.extend(&writes[position]);
        }
    }
    live
}
