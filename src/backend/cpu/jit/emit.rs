//! A kernel as one function:
//!
//! ```text
//! what is the same throughout
//! for each row:
//!     what is the same along the row
//!     for each block, and once more for the tail:
//!         for each position on the inner axes:
//!             before; for each trip: body; after
//! ```

use super::frame;
use super::isa::{Arithmetic, Comparison, Control, Elements, Memory, Test};
use super::layout::{Layout, Stream};
use super::listing::{
    Address, Condition, General, Home, Label, Line, Listing, Value, Word, bits_of,
};
use super::locals::{self, Storage};
use super::registers::{Assembled, assemble};
use crate::backend::cpu::prepared::LINE;
use crate::compile::{Affine, Instruction, Kernel, Mapping, Op, Reg, Span, Table};
use crate::ir::DType;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cmp::Reverse;

const COUNTER: Word = Word::Register(General::Counter);

pub(super) struct Function {
    pub code: Vec<u8>,
    pub pool: Vec<u32>,
    pub frame_bytes: usize,
    pub loop_instructions: usize,
}

pub(super) fn emit(kernel: &Kernel, layout: &Layout) -> Function {
    let mut emitter = Emitter::new(kernel, layout);
    emitter.function();
    let Assembled { code, frame_bytes, loop_instructions } =
        assemble(&emitter.listing, emitter.frame_bytes);
    Function { code, pool: emitter.listing.pool, frame_bytes, loop_instructions }
}

struct Emitter<'k> {
    kernel: &'k Kernel,
    layout: &'k Layout,
    listing: Listing,
    /// For each instruction, its value in each vector of the block. One that does not vary has one.
    values: Vec<SmallVec<[Value; 4]>>,
    /// For each instruction, whether it is a comparison that the selects which read it make instead.
    is_deferred: Vec<bool>,
    /// For each instruction, whether it differs within a block.
    is_in_block: Vec<bool>,
    /// The lanes in each vector of the block.
    counts: SmallVec<[usize; 4]>,
    pointers: Vec<Option<General>>,
    tables: Vec<(Table, Address)>,
    locals: FxHashMap<usize, Storage>,
    /// For each open region: the position that opened it, and the labels of its first line and of its end.
    regions: Vec<(usize, [Label; 2])>,
    /// Where the function goes when a check has failed, and when a guard has fired.
    exits: [Label; 2],
    frame_bytes: usize,
}

impl<'k> Emitter<'k> {
    fn new(kernel: &'k Kernel, layout: &'k Layout) -> Self {
        let instructions = &kernel.instructions;
        let mut uses = vec![0; layout.streams.len()];
        let (mut readers, repeats) = (vec![(0, true); instructions.len()], kernel.usual_repeats());
        for (position, instruction) in instructions.iter().enumerate() {
            let in_body = |position: usize| kernel.body.contains(&position);
            if let Some(uses) = uses.get_mut(layout.stream_of[position]) {
                *uses += if in_body(position) {
                    repeats[position]
                } else {
                    layout.varies[position].into()
                };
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
        for (stream, number) in busiest.into_iter().zip(0..Listing::POINTERS) {
            pointers[stream] = Some(General::Pointer(number));
        }

        let mut listing = Listing::new(layout.bytes, layout.lane_bytes);
        let (locals, frame_bytes) = locals::place(kernel, layout, &mut listing);
        let most_readers = listing.selects_per_test();
        let is_deferred = |(own, (count, all_select)): (&Instruction, (usize, bool))| {
            Comparison::of(&own.op).is_some() && all_select && count <= most_readers
        };
        Self {
            kernel,
            layout,
            values: vec![SmallVec::new(); instructions.len()],
            is_deferred: instructions.iter().zip(readers).map(is_deferred).collect(),
            is_in_block: kernel.varying(|index| {
                layout
                    .inner
                    .iter()
                    .chain([&layout.vector_axis])
                    .any(|&axis| index.stride(axis) != 0)
            }),
            counts: SmallVec::new(),
            pointers,
            tables: Vec::new(),
            locals,
            regions: Vec::new(),
            exits: [listing.label(), listing.label()],
            frame_bytes,
            listing,
        }
    }

    fn function(&mut self) {
        let Self { kernel, layout, .. } = *self;
        let used = self.pointers.iter().flatten().count();
        self.listing.enter(used);
        for (stream, register) in self.pointers.iter().enumerate() {
            if let Some(register) = *register {
                self.listing
                    .copy_word(Word::Register(register), Word::Memory(frame::pointer(stream)));
            }
        }

        let by_row = kernel.varying(|index| index.stride(layout.row_axis) != 0);
        let uniform =
            Vec::from_iter((0..kernel.body.start).filter(|&position| !self.is_in_block[position]));
        let uniform = || uniform.iter().copied();
        self.section(uniform().filter(|&position| !by_row[position]));
        self.repeat((layout.rows > 1).then_some(Word::Memory(frame::ROWS)), |emitter| {
            emitter.section(uniform().filter(|&position| by_row[position]));
            emitter.row();
        });

        self.listing.lines.push(Line::Label(self.exits[0]));
        self.listing.leave(used);
        if let Some(guard) = kernel.instructions.iter().position(|own| own.op == Op::FiniteGuard) {
            self.listing.lines.push(Line::Label(self.exits[1]));
            self.listing.set_word(Word::Memory(frame::FAILED_AT), guard + 1);
            self.listing.leave(used);
        }
    }

    fn row(&mut self) {
        let Self { kernel, layout, .. } = *self;
        let (blocks, block_len) = (layout.blocks(), layout.block_len());
        let along = |stream: &Stream| stream.index.stride(layout.vector_axis) * block_len as isize;
        let tail = layout.row_len % block_len;
        let has_both = blocks > 0 && tail > 0;
        if blocks > 0 {
            let has_loop = kernel.trips > 1 && !kernel.body.is_empty();
            let counter = if has_loop { Word::Memory(frame::BLOCKS_LEFT) } else { COUNTER };
            self.unless_zero(has_both.then_some(frame::BLOCKS), |emitter| {
                emitter.listing.copy_word(counter, Word::Memory(frame::BLOCKS));
                emitter.repeat((blocks > 1).then_some(counter), |emitter| {
                    emitter.inner_loops(0, block_len);
                    emitter.advance(along);
                });
            });
        }
        if tail > 0 {
            self.unless_zero(has_both.then_some(frame::WITH_TAIL), |emitter| {
                emitter.inner_loops(0, tail)
            });
        }
        // A call that takes only part of a row takes no other row.
        if layout.rows > 1 {
            self.advance(|stream| {
                stream.index.stride(layout.row_axis) - blocks as isize * along(stream)
            });
        }
    }

    /// A block of this many `lanes`, inside the loops over the inner axes from the one at `depth` on.
    fn inner_loops(&mut self, depth: usize, lanes: usize) {
        let Some(&axis) = self.layout.inner.get(depth) else { return self.block(lanes) };
        let (counter, length) =
            (Word::Memory(frame::INNER_LEFT.plus(8 * depth as isize)), self.kernel.lanes[axis]);
        self.listing.set_word(counter, length);
        self.repeat(Some(counter), |emitter| {
            emitter.inner_loops(depth + 1, lanes);
            emitter.advance(|stream| stream.index.stride(axis));
        });
        self.advance(|stream| -(length as isize) * stream.index.stride(axis));
    }

    fn block(&mut self, lanes: usize) {
        let Self { kernel, layout, .. } = *self;
        let (body, width) = (kernel.body.clone(), layout.width());
        self.counts = (0..lanes).step_by(width).map(|first| width.min(lanes - first)).collect();
        self.section(
            Vec::from_iter((0..body.start).filter(|&position| self.is_in_block[position]))
                .into_iter(),
        );

        let is_carry = |&position: &usize| kernel.instructions[position].op == Op::Carry;
        // Carries take up to half the registers, from the top, unless an inner loop has those.
        let has_loop = kernel.instructions.iter().any(|own| matches!(own.op, Op::While(_)));
        let (all, is_short) =
            (self.listing.registers(), body.len() < Mapping::LONG_BODY && !has_loop);
        let mut registers = (if is_short { all / 2 } else { all }..all).rev();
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
            self.listing.set_word(COUNTER, kernel.trips);
            self.repeat(Some(COUNTER), |emitter| {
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
        self.listing.test_word(Word::Memory(field));
        self.listing.lines.push(Line::Jump(Condition::Zero, end));
        body(self);
        self.listing.lines.push(Line::Label(end));
    }

    /// Runs `body` until the counter is down to zero, or once if there is none.
    fn repeat(&mut self, counter: Option<Word>, body: impl FnOnce(&mut Self)) {
        let Some(counter) = counter else { return body(self) };
        let start = self.listing.label();
        self.listing.lines.push(Line::Label(start));
        body(self);
        self.listing.add_to_word(counter, -1);
        self.listing.lines.push(Line::Jump(Condition::NotZero, start));
    }

    /// Moves each stream by a number of `elements`.
    fn advance(&mut self, elements: impl Fn(&Stream) -> isize) {
        for (number, stream) in self.layout.streams.iter().enumerate() {
            let pointer =
                self.pointers[number].map_or(Word::Memory(frame::pointer(number)), Word::Register);
            match elements(stream) * stream.element_bytes {
                0 => {}
                bytes => self.listing.add_to_word(pointer, bytes),
            }
        }
    }

    fn slot(&mut self) -> Home {
        self.frame_bytes += self.layout.bytes;
        Home::Memory(Address::new(General::Frame, (self.frame_bytes - self.layout.bytes) as i32))
    }

    fn section(&mut self, positions: impl Iterator<Item = usize>) {
        let instructions = &self.kernel.instructions;
        let (constants, positions): (Vec<_>, Vec<_>) = positions
            .filter(|&position| !self.is_deferred[position])
            .partition(|&position| matches!(instructions[position].op, Op::Constant(_)));
        constants.into_iter().for_each(|position| self.instruction(position));
        for run in positions.chunk_by(|&a, &b| instructions[a].guard == instructions[b].guard) {
            let guard = instructions[run[0]].guard;
            let join = guard.map(|guard| {
                self.test_any(guard, self.values[guard.index()].clone(), false);
                self.skip_if_none()
            });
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

    /// The lanes that count in a vector of the result of the instruction at `position`.
    fn count(&self, position: usize, vector: usize) -> usize {
        if self.layout.varies[position] { self.counts[vector] } else { 1 }
    }

    /// A `mask` that the instruction `of` gave for a vector, without the lanes past the end of the row.
    fn real_lanes(&mut self, of: Reg, vector: usize, mask: Value) -> Value {
        if !self.layout.varies[of.index()] || self.counts[vector] == self.layout.width() {
            return mask;
        }
        let real = self.listing.first_words(self.counts[vector] * self.layout.lane_bytes / 4);
        self.listing.operate(&Op::And, DType::Bool, &[mask, real])
    }

    /// Tests whether any lane of a block's `masks` is true. Unless it `is_exact`, those past the row may count.
    fn test_any(&mut self, of: Reg, masks: SmallVec<[Value; 4]>, is_exact: bool) {
        let mut any = None;
        for (vector, mask) in masks.into_iter().enumerate() {
            let mask = if is_exact { self.real_lanes(of, vector, mask) } else { mask };
            any = Some(
                any.map_or(mask, |any| self.listing.operate(&Op::Or, DType::Bool, &[any, mask])),
            );
        }
        self.listing.test_mask(any.expect("a block has a vector"));
    }

    /// Starts code that is skipped if the last test found no lane. The result ends it.
    fn skip_if_none(&mut self) -> Line {
        let label = self.listing.label();
        self.listing.lines.push(Line::Skip(label));
        Line::Join(label)
    }

    /// Tests the condition of the region that opens at `position`.
    fn test_region(&mut self, position: usize) {
        let condition = self.kernel.instructions[position].args[0];
        let masks = match self.locals.get(&condition.index()) {
            Some(Storage::Variable(copies)) => copies[..self.copies(position)].into(),
            _ => self.values[condition.index()].clone(),
        };
        self.test_any(condition, masks, true);
    }

    fn instruction(&mut self, position: usize) {
        match self.kernel.instructions[position].op {
            Op::Local(_) => {}
            Op::If | Op::While(_) => {
                let [start, end] = [self.listing.label(), self.listing.label()];
                self.test_region(position);
                self.listing.lines.extend([Line::Jump(Condition::Zero, end), Line::Label(start)]);
                self.regions.push((position, [start, end]));
            }
            Op::End => {
                let (opening, [start, end]) = self.regions.pop().expect("a region is open");
                if self.kernel.instructions[opening].op != Op::If {
                    self.test_region(opening);
                    self.listing.lines.push(Line::Jump(Condition::NotZero, start));
                }
                self.listing.lines.push(Line::Label(end));
            }
            Op::Read(first, span) | Op::Write(first, span) => {
                let values = (0..self.copies(position))
                    .map(|vector| self.local(position, vector, first, span));
                self.values[position] = values.collect();
            }
            _ => {
                let values =
                    (0..self.copies(position)).map(|vector| self.compute(position, vector));
                self.values[position] = values.collect();
            }
        }
    }

    /// A read or a write of a local, for one vector of the block.
    fn local(&mut self, position: usize, vector: usize, first: usize, span: Span) -> Value {
        let Self { kernel, layout, .. } = *self;
        let Instruction { args, dtype, .. } = &kernel.instructions[position];
        let written = args.get(2).map(|&value| self.value(value, vector));
        let copy = if layout.varies[args[1].index()] { vector } else { 0 };
        let start = match (&self.locals[&args[1].index()], written) {
            (Storage::Array(starts), _) => starts[copy].plus((first * layout.bytes) as isize),
            (Storage::Variable(copies), None) => {
                return self.listing.operate(&Op::Copy, *dtype, &[copies[copy]]);
            }
            (Storage::Variable(copies), Some(from)) => {
                self.listing.lines.push(Line::Assign { to: copies[copy], from });
                return from;
            }
        };
        // Lanes are moved whole, whatever their type.
        let dtype = if layout.lane_bytes == 8 { DType::I64 } else { DType::I32 };
        let elements = Elements { dtype, first: start, stride: 1, count: layout.width() };
        let span = Span { stride: span.stride * layout.width(), ..span };
        self.transfer(elements, (args[0], vector), span, written)
    }

    /// Loads from the spans that start at some `elements`, or stores what is `written` there.
    fn transfer(
        &mut self,
        elements: Elements,
        (index, vector): (Reg, usize),
        span: Span,
        written: Option<Value>,
    ) -> Value {
        let (is_shared, index) =
            (span.length == 1 || !self.layout.varies[index.index()], self.value(index, vector));
        let elements =
            if is_shared { self.listing.indexed(elements, index, span) } else { elements };
        match written {
            None if is_shared => return self.listing.load(elements),
            None => return self.listing.gather(elements, index, span),
            Some(value) if is_shared => self.listing.store(elements, value),
            Some(value) => self.listing.scatter(elements, index, span, value),
        }
        index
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
        let count = self.count(position, vector);
        match op {
            Op::Constant(literal) => self.listing.literal(*literal),
            Op::Index(index) => self.index(position, index, vector),
            Op::Load(_) => {
                let elements = self.elements(position, vector, count);
                self.listing.load(elements)
            }
            Op::Gather(_, span) | Op::Scatter(_, span) => {
                let elements = self.elements(position, vector, count);
                self.transfer(elements, (args[0], vector), *span, x.get(1).copied())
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
                self.listing.gather(elements, index, Span { stride: 1, length: table.len() })
            }
            Op::Check(_) => {
                self.check(position, vector, x[0], x[1]);
                self.listing.operate(&Op::Copy, *dtype, &x[2..])
            }
            Op::FiniteGuard => {
                let gap = self.listing.operate(&Op::Sub, *dtype, &[x[0], x[0]]);
                let is_nan =
                    Test { comparison: Comparison::NotEqual, dtype: *dtype, operands: [gap; 2] };
                if self.layout.varies[position] && count < self.layout.width() {
                    let mask = self.listing.mask(is_nan);
                    let mask = self.real_lanes(args[0], vector, mask);
                    self.listing.test_mask(mask);
                } else {
                    self.listing.test_comparison(is_nan);
                }
                self.listing.lines.push(Line::Exit(self.exits[1]));
                self.listing.operate(&Op::Copy, *dtype, &x)
            }
            Op::Update => {
                self.listing.lines.push(Line::Assign { to: x[0], from: x[1] });
                x[0]
            }
            Op::Div | Op::Sqrt if dtype.is_float() && !self.layout.varies[position] => {
                self.listing.divide_once(*dtype, &x)
            }
            Op::Last => x[0],
            Op::Cast => self.listing.cast(dtype_of(&args[0]), *dtype, x[0]),
            _ => self.listing.operate(op, args.last().map_or(*dtype, dtype_of), &x),
        }
    }

    /// Leaves the function if a lane has `failed`, with what the host needs to say why.
    fn check(&mut self, position: usize, vector: usize, failed: Value, detail: Value) {
        let Instruction { args, guard, .. } = &self.kernel.instructions[position];
        assert!(guard.is_none(), "skips do not nest");
        let failed = self.real_lanes(args[0], vector, failed);
        self.listing.test_mask(failed);
        let join = self.skip_if_none();
        for (field, from) in [(frame::FAILED, failed), (frame::SCRATCH, detail)] {
            let to = self.listing.value(Home::Memory(field));
            self.listing.lines.push(Line::Assign { to, from });
        }
        self.listing.set_word(Word::Memory(frame::FAILED_AT), position + 1);
        self.listing.test_mask(failed);
        self.listing.lines.extend([Line::Exit(self.exits[0]), join]);
    }

    /// A register that holds the pointer of a stream.
    fn pointer(&mut self, stream: usize) -> General {
        self.pointers[stream].unwrap_or_else(|| {
            let from = Word::Memory(frame::pointer(stream));
            self.listing.copy_word(Word::Register(General::Borrowed), from);
            General::Borrowed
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
            self.listing.prefetch(first.plus(ahead));
        }
        Elements { dtype: *dtype, first, stride, count }
    }

    fn index(&mut self, position: usize, index: &Affine, vector: usize) -> Value {
        let (layout, number) = (self.layout, self.layout.stream_of[position]);
        let pointer = self.pointer(number);
        self.listing.copy_word(Word::Memory(frame::SCRATCH), Word::Register(pointer));
        let start = self.listing.load(Elements {
            dtype: DType::I32,
            first: frame::SCRATCH,
            stride: 0,
            count: 1,
        });
        let (offset, lane_of) =
            (index.offset - layout.streams[number].index.offset, self.listing.lane_of());
        let lane = |word: usize| (vector * layout.width() + lane_of(word)) as isize;
        let steps = self
            .listing
            .words(|word| (offset + lane(word) * index.stride(layout.vector_axis)) as u32);
        self.listing.operate(&Op::Add, DType::I32, &[start, steps])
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
