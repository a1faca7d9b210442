//! The kernel: scalar code that runs once for each lane, with at most one loop.

pub(super) mod builder;
mod elementary;
pub(super) mod lower;
mod print;
mod verify;

use super::Affine;
use crate::ir::{DType, Fault, Literal, Shape};
use smallvec::SmallVec;
use std::ops::Range;

/// The result of the instruction at this position.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Reg(pub u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Lanes are independent but for [`Op::Rotate`], and none reads an element that it or another has written.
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
    /// The result is only looked at where this is true. It may be skipped elsewhere.
    pub guard: Option<Reg>,
}

/// An element of one of the kernel's operands. The axes are the lanes, then the loop.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub operand: usize,
    pub index: Affine,
}

/// What every back end must implement. Elementary functions are written with these.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Constant(Literal),
    /// The value of an affine function, as an `i32`.
    Index(Affine),
    Load(Access),
    /// `index`: a load from `index · stride` further on. The index is first brought below `length`.
    Gather {
        access: Access,
        stride: usize,
        length: usize,
    },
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

impl Op {
    pub fn access(&self) -> Option<&Access> {
        match self {
            Self::Load(access) | Self::Store(access) | Self::Gather { access, .. } => Some(access),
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
            Self::Load(access) | Self::Store(access) | Self::Gather { access, .. } => Some(access),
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

    /// The operations that one lane usually takes.
    pub fn operations(&self) -> usize {
        let is_usual = |instruction: &Instruction| {
            instruction.guard.is_none() && !matches!(instruction.op, Op::Constant(_))
        };
        let usual =
            self.instructions.iter().enumerate().filter(|(_, instruction)| is_usual(instruction));
        usual.map(|(position, _)| if self.body.contains(&position) { self.trips } else { 1 }).sum()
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
        let mut reached: Vec<_> = self.instructions.iter().map(source).collect();
        loop {
            let mut settled = true;
            for (position, instruction) in self.instructions.iter().enumerate() {
                reached[position] |=
                    pass(instruction) && instruction.reads().any(|reg| reached[reg.index()]);
                if instruction.op == Op::Update && reached[position] {
                    settled &= std::mem::replace(&mut reached[instruction.args[0].index()], true);
                }
            }
            if settled {
                return reached;
            }
        }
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
        let mut live = vec![false; instructions.len()];
        for (position, instruction) in instructions.iter().enumerate().rev() {
            if live[position] || matches!(instruction.op, Op::Store(_) | Op::Update | Op::Stop(_)) {
                live[position] = true;
                instruction.reads().for_each(|reg| live[reg.index()] = true);
            }
        }
        let mut phases: Vec<Phase> = Vec::with_capacity(instructions.len());
        for instruction in instructions {
            let moves = instruction.op.index().is_some_and(|index| index.stride(lanes.len()) != 0);
            let latest = instruction.reads().map(|reg| phases[reg.index()]).max();
            phases.push(match (&instruction.op, latest.unwrap_or(Phase::Before)) {
                (Op::Carry, _) => Phase::Carry,
                (Op::Stop(_), _) => Phase::Stop,
                (Op::Update, _) => Phase::Update,
                (_, Phase::Update | Phase::After) => Phase::After,
                (_, Phase::Before) if !moves => Phase::Before,
                _ => Phase::Body,
            });
        }
        let mut order: Vec<_> = (0..instructions.len()).filter(|&old| live[old]).collect();
        order.sort_by_key(|&old| phases[old]);
        let mut names = vec![Reg(0); instructions.len()];
        order.iter().enumerate().for_each(|(new, &old)| names[old] = Reg(new as u32));
        let renamed = |&old: &usize| {
            let mut instruction = instructions[old].clone();
            let reads = instruction.args.iter_mut().chain(&mut instruction.guard);
            reads.for_each(|reg| *reg = names[reg.index()]);
            instruction
        };
        let start_of = |phase| order.partition_point(|&old| phases[old] < phase);
        let body = start_of(Phase::Carry)..start_of(Phase::After);
        Self { lanes, trips, body, instructions: order.iter().map(renamed).collect() }
    }
}
