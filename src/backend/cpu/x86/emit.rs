//! A kernel as one function:
//!
//! ```text
//! what is the same throughout
//! for each row:
//!     what is the same along the row
//!     for each block, and once more for the tail:
//!         before; for each trip: body; after
//! ```

use super::arithmetic::{Comparison, Test};
use super::assembler::{Address, Condition, Operand};
use super::frame::{self, FRAME, LINE};
use super::layout::{Layout, Stream};
use super::listing::{Arg, Home, Line, Listing, Value, bits_of};
use super::memory::Elements;
use super::registers::assemble;
use crate::compile::{Affine, Instruction, Kernel, Op, Reg, Table};
use crate::ir::DType;
use iced_x86::Mnemonic::*;
use iced_x86::Register::{self, *};
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::option::Option::None;

/// For the busiest streams. All but the first four must be restored for the caller.
const POINTERS: [Register; 10] = [R8, R9, R10, R11, RBX, RBP, R12, R13, R14, R15];
const CALLER_SAVED: usize = 4;
/// Holds the pointer of any other stream while it is used.
const BORROWED: Register = RDX;
/// Counts the innermost loop.
const COUNTER: Register = RCX;
const LONG_BODY: usize = 256;

pub(super) struct Function {
    pub code: Vec<u8>,
    pub pool: Vec<u32>,
    pub frame_bytes: usize,
}

pub(super) fn emit(kernel: &Kernel, layout: &Layout) -> Function {
    let mut emitter = Emitter::new(kernel, layout);
    emitter.function();
    let (code, frame_bytes) = assemble(&emitter.listing, emitter.frame_bytes);
    Function { code, pool: emitter.listing.pool, frame_bytes }
}

struct Emitter<'k> {
    kernel: &'k Kernel,
    layout: &'k Layout,
    listing: Listing,
    /// For each instruction, its value in each vector of the block. One that does not vary has one.
    values: Vec<SmallVec<[Value; 4]>>,
    /// For each instruction, whether it is a comparison that the selects which read it make instead.
    is_deferred: Vec<bool>,
    /// The lanes in each vector of the block.
    counts: SmallVec<[usize; 4]>,
    pointers: Vec<Option<Register>>,
    tables: Vec<(Table, Address)>,
    failed: Value,
    frame_bytes: usize,
}

impl<'k> Emitter<'k> {
    fn new(kernel: &'k Kernel, layout: &'k Layout) -> Self {
        let instructions = &kernel.instructions;
        let mut uses = vec![0; layout.streams.len()];
        let mut readers = vec![(0, true); instructions.len()];
        for (position, instruction) in instructions.iter().enumerate() {
            let in_body = |position: usize| kernel.body.contains(&position);
            if let Some(uses) = uses.get_mut(layout.stream_of[position]) {
                *uses +=
                    if in_body(position) { kernel.trips } else { layout.varies[position].into() };
            }
            for (number, read) in instruction.reads().map(Reg::index).enumerate() {
                let is_near = in_body(read) == in_body(position)
                    && layout.varies[read] == layout.varies[position];
                readers[read].0 += 1;
                readers[read].1 &= number == 0 && instruction.op == Op::Select && is_near;
            }
        }
        let mut busiest: Vec<_> = (0..uses.len()).filter(|&stream| uses[stream] > 0).collect();
        busiest.sort_by_key(|&stream| Reverse(uses[stream]));
        let mut pointers = vec![None; uses.len()];
        busiest.into_iter().zip(POINTERS).for_each(|(stream, own)| pointers[stream] = Some(own));

        let mut listing = Listing::new(layout.bytes, layout.lane_bytes);
        let most_readers = if listing.is_avx512() { 2 } else { 1 };
        let is_deferred = |(own, (count, all_select)): (&Instruction, (usize, bool))| {
            Comparison::of(&own.op).is_some() && all_select && count <= most_readers
        };
        Self {
            kernel,
            layout,
            values: vec![SmallVec::new(); instructions.len()],
            is_deferred: instructions.iter().zip(readers).map(is_deferred).collect(),
            counts: SmallVec::new(),
            pointers,
            tables: Vec::new(),
            failed: listing.value(Home::Memory(frame::FAILED)),
            frame_bytes: frame::first_slot(layout.streams.len()),
            listing,
        }
    }

    fn function(&mut self) {
        let Self { kernel, layout, .. } = *self;
        let used = self.pointers.iter().flatten().count();
        let saved = POINTERS.get(CALLER_SAVED..used).unwrap_or_default();
        saved.iter().for_each(|&register| self.listing.push(Push, &[register.into()]));
        for (stream, register) in self.pointers.iter().enumerate() {
            if let Some(register) = *register {
                self.listing.push(Mov, &[register.into(), frame::pointer(stream).into()]);
            }
        }

        let by_row = kernel.varying(|index| index.stride(layout.row_axis) != 0);
        let uniform = || (0..kernel.body.start).filter(|&position| !layout.varies[position]);
        self.section(uniform().filter(|&position| !by_row[position]));
        self.repeat((layout.rows > 1).then_some(frame::ROWS.into()), |emitter| {
            emitter.section(uniform().filter(|&position| by_row[position]));
            emitter.row();
        });

        saved.iter().rev().for_each(|&register| self.listing.push(Pop, &[register.into()]));
        self.listing.push(Vzeroupper, &[]);
        self.listing.push(Ret, &[]);
    }

    fn row(&mut self) {
        let Self { kernel, layout, .. } = *self;
        let (blocks, block_len) = (layout.blocks(), layout.block_len());
        let along = |stream: &Stream| stream.index.stride(layout.vector_axis) * block_len as isize;
        let tail = layout.row_len % block_len;
        let has_both = blocks > 0 && tail > 0;
        if blocks > 0 {
            let has_loop = kernel.trips > 1 && !kernel.body.is_empty();
            let counter = if has_loop { frame::BLOCKS_LEFT.into() } else { COUNTER.into() };
            self.unless_zero(has_both.then_some(frame::BLOCKS), |emitter| {
                emitter.listing.push(Mov, &[RAX.into(), frame::BLOCKS.into()]);
                emitter.listing.push(Mov, &[counter, RAX.into()]);
                emitter.repeat((blocks > 1).then_some(counter), |emitter| {
                    emitter.block(block_len);
                    emitter.advance(along);
                });
            });
        }
        if tail > 0 {
            self.unless_zero(has_both.then_some(frame::WITH_TAIL), |emitter| emitter.block(tail));
        }
        // A call that takes only part of a row takes no other row.
        if layout.rows > 1 {
            self.advance(|stream| {
                stream.index.stride(layout.row_axis) - blocks as isize * along(stream)
            });
        }
    }

    fn block(&mut self, lanes: usize) {
        let Self { kernel, layout, .. } = *self;
        let (body, width) = (kernel.body.clone(), layout.width());
        self.counts = (0..lanes).step_by(width).map(|first| width.min(lanes - first)).collect();
        self.section((0..body.start).filter(|&position| layout.varies[position]));

        let is_carry = |&position: &usize| kernel.instructions[position].op == Op::Carry;
        // Carries take up to half the registers, from the top, unless a long body has more use for them.
        let all = self.listing.registers();
        let mut registers = (if body.len() < LONG_BODY { all / 2 } else { all }..all).rev();
        for carry in body.clone().filter(is_carry) {
            self.values[carry] = (0..self.copies(carry))
                .map(|vector| {
                    let home = registers.next().map_or_else(|| self.slot(), Home::Register);
                    let to = self.listing.value(home);
                    let from = self.value(kernel.instructions[carry].args[0], vector);
                    self.listing.lines.push(Line::Assign { to, from });
                    to
                })
                .collect();
        }

        let steps = body.clone().filter(|position| !is_carry(position));
        if kernel.trips > 1 && !body.is_empty() {
            let per_trip = |stream: &Stream| stream.index.stride(kernel.lanes.len());
            self.listing
                .push(Mov, &[COUNTER.into(), Arg::Fixed(Operand::Long(kernel.trips as i64))]);
            self.repeat(Some(COUNTER.into()), |emitter| {
                emitter.section(steps);
                emitter.advance(per_trip);
            });
            self.advance(|stream| -(kernel.trips as isize) * per_trip(stream));
        } else {
            self.section(steps);
        }
        self.section(body.end..kernel.instructions.len());
    }

    /// Runs `body` unless there is a field, and that is zero.
    fn unless_zero(&mut self, field: Option<Address>, body: impl FnOnce(&mut Self)) {
        let Some(field) = field else { return body(self) };
        let end = self.listing.label();
        self.listing.push(Cmp, &[field.into(), integer(0)]);
        self.listing.lines.push(Line::Jump(Condition::Zero, end));
        body(self);
        self.listing.lines.push(Line::Label(end));
    }

    /// Runs `body` until the counter is down to zero, or once if there is none.
    fn repeat(&mut self, counter: Option<Arg>, body: impl FnOnce(&mut Self)) {
        let Some(counter) = counter else { return body(self) };
        let start = self.listing.label();
        self.listing.lines.push(Line::Label(start));
        body(self);
        self.listing.push(Sub, &[counter, integer(1)]);
        self.listing.lines.push(Line::Jump(Condition::NotZero, start));
    }

    /// Moves each stream by so many elements.
    fn advance(&mut self, elements: impl Fn(&Stream) -> isize) {
        for (number, stream) in self.layout.streams.iter().enumerate() {
            let pointer = self.pointers[number].map_or(frame::pointer(number).into(), Arg::from);
            let bytes = elements(stream) * stream.element_bytes;
            match i32::try_from(bytes) {
                Ok(0) => {}
                Ok(bytes) => self.listing.push(Add, &[pointer, integer(bytes)]),
                Err(_) => {
                    self.listing.push(Mov, &[RAX.into(), Arg::Fixed(Operand::Long(bytes as i64))]);
                    self.listing.push(Add, &[pointer, RAX.into()]);
                }
            }
        }
    }

    fn slot(&mut self) -> Home {
        self.frame_bytes += self.layout.bytes;
        Home::Memory(Address::new(FRAME, (self.frame_bytes - self.layout.bytes) as i32))
    }

    fn section(&mut self, positions: impl Iterator<Item = usize>) {
        let instructions = &self.kernel.instructions;
        let (constants, positions): (Vec<_>, Vec<_>) = positions
            .filter(|&position| !self.is_deferred[position])
            .partition(|&position| matches!(instructions[position].op, Op::Constant(_)));
        constants.into_iter().for_each(|position| self.instruction(position));
        for run in positions.chunk_by(|&a, &b| instructions[a].guard == instructions[b].guard) {
            let guard = instructions[run[0]].guard;
            let join = guard.map(|guard| self.listing.skip_unless(&self.values[guard.index()]));
            run.iter().for_each(|&position| self.instruction(position));
            self.listing.lines.extend(join);
        }
    }

    fn copies(&self, position: usize) -> usize {
        if self.layout.varies[position] { self.counts.len() } else { 1 }
    }

    fn value(&self, reg: Reg, vector: usize) -> Value {
        self.values[reg.index()][if self.layout.varies[reg.index()] { vector } else { 0 }]
    }

    fn instruction(&mut self, position: usize) {
        let values = (0..self.copies(position)).map(|vector| self.compute(position, vector));
        self.values[position] = values.collect();
    }

    /// One instruction, for one vector of the block.
    fn compute(&mut self, position: usize, vector: usize) -> Value {
        let instructions = &self.kernel.instructions;
        let Instruction { op, args, dtype, .. } = &instructions[position];
        let dtype_of = |reg: &Reg| instructions[reg.index()].dtype;
        if *op == Op::Select && self.is_deferred[args[0].index()] {
            let compare = &instructions[args[0].index()];
            let test = Test {
                comparison: Comparison::of(&compare.op).expect("only comparisons are deferred"),
                dtype: dtype_of(&compare.args[0]),
                operands: [0, 1].map(|side| self.value(compare.args[side], vector)),
            };
            return self.listing.choose(
                test,
                self.value(args[1], vector),
                self.value(args[2], vector),
            );
        }
        let x: SmallVec<[Value; 3]> = args.iter().map(|&arg| self.value(arg, vector)).collect();
        let count = if self.layout.varies[position] { self.counts[vector] } else { 1 };
        match op {
            Op::Constant(literal) => self.listing.literal(*literal),
            Op::Index(index) => self.index(position, index, vector),
            Op::Load(_) => {
                let elements = self.elements(position, vector, count);
                self.listing.load(elements)
            }
            Op::Gather { stride, length, .. } => {
                let elements = self.elements(position, vector, count);
                self.listing.gather(elements, x[0], [*stride, *length])
            }
            Op::Store(access) => {
                if vector == 0 || access.index.stride(self.layout.vector_axis) != 0 {
                    let elements = self.elements(position, vector, count);
                    self.listing.store(elements, x[0]);
                }
                x[0]
            }
            Op::Lookup(table) => {
                let elements =
                    Elements { dtype: *dtype, first: self.table(table), stride: 0, count };
                let index = self.listing.cast(*dtype, DType::I32, x[0]);
                self.listing.gather(elements, index, [1, table.len()])
            }
            Op::Check(_) => {
                self.fail_where(x[0], count);
                self.listing.unary(Vmovups, x[2])
            }
            Op::FiniteGuard => {
                // A branch that is never taken costs less than updating the flag in memory. But the
                // register allocator cannot nest one branch in another.
                let gap = self.listing.operate(&Op::Sub, *dtype, &[x[0], x[0]]);
                let is_nan =
                    Test { comparison: Comparison::NotEqual, dtype: *dtype, operands: [gap; 2] };
                let is_guarded = instructions[position].guard.is_some();
                let join = (!is_guarded).then(|| self.listing.skip_unless_it_holds(is_nan));
                let lanes = self.listing.mask(is_nan);
                self.fail_where(lanes, count);
                self.listing.lines.extend(join);
                self.listing.unary(Vmovups, x[0])
            }
            Op::Update => {
                self.listing.lines.push(Line::Assign { to: x[0], from: x[1] });
                x[0]
            }
            Op::Div | Op::Sqrt if !self.layout.varies[position] => {
                self.listing.divide_once(*dtype, &x)
            }
            Op::Last => x[0],
            Op::Cast => self.listing.cast(dtype_of(&args[0]), *dtype, x[0]),
            _ => self.listing.operate(op, args.last().map_or(*dtype, dtype_of), &x),
        }
    }

    /// Records a failure if any of the first `count` lanes is true.
    fn fail_where(&mut self, mask: Value, count: usize) {
        let real = self.listing.first_words(count * self.layout.lane_bytes / 4);
        let failed = self.listing.binary(Vandps, mask, real);
        let from = self.listing.binary(Vorps, failed, self.failed);
        self.listing.lines.push(Line::Assign { to: self.failed, from });
    }

    /// A register that holds the pointer of a stream.
    fn pointer(&mut self, stream: usize) -> Register {
        self.pointers[stream].unwrap_or_else(|| {
            self.listing.push(Mov, &[BORROWED.into(), frame::pointer(stream).into()]);
            BORROWED
        })
    }

    /// What an access touches. It may prefetch what it will touch later.
    fn elements(&mut self, position: usize, vector: usize, count: usize) -> Elements {
        let Self { kernel, layout, .. } = *self;
        let Instruction { op, dtype, .. } = &kernel.instructions[position];
        let (index, number) = (op.index().expect("an access"), layout.stream_of[position]);
        let (stream, stride) = (&layout.streams[number], index.stride(layout.vector_axis));
        let offset =
            index.offset - stream.index.offset + stride * (vector * layout.width()) as isize;
        let first = Address::new(self.pointer(number), 0).plus(offset * stream.element_bytes);

        if let Some(ahead) = layout.prefetches[position]
            && (vector * layout.bytes).is_multiple_of(LINE)
        {
            self.listing.push(Prefetcht0, &[first.plus(ahead).into()]);
        }
        Elements { dtype: *dtype, first, stride, count }
    }

    fn index(&mut self, position: usize, index: &Affine, vector: usize) -> Value {
        let (layout, number) = (self.layout, self.layout.stream_of[position]);
        let pointer = self.pointer(number);
        self.listing.push(Mov, &[frame::SCRATCH.into(), pointer.into()]);
        let start = self.listing.broadcast(DType::I32, frame::SCRATCH);
        let (offset, lane_of) =
            (index.offset - layout.streams[number].index.offset, self.listing.lane_of());
        let lane = |word: usize| (vector * layout.width() + lane_of(word)) as isize;
        let steps = self
            .listing
            .words(|word| (offset + lane(word) * index.stride(layout.vector_axis)) as u32);
        self.listing.binary(Vpaddd, start, steps)
    }

    fn table(&mut self, table: &Table) -> Address {
        if let Some((_, address)) = self.tables.iter().find(|(own, _)| own == table) {
            return *address;
        }
        let words = table.iter().flat_map(|&entry| {
            (0..entry.dtype.bytes() / 4).map(move |word| (bits_of(entry) >> (32 * word)) as u32)
        });
        let address = self.listing.table(words);
        self.tables.push((table.clone(), address));
        address
    }
}

fn integer(value: i32) -> Arg {
    Arg::Fixed(Operand::Integer(value))
}
