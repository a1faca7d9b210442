//! Gives a listing's values registers, in one pass, and assembles it.
//!
//! When registers run out, the value that is needed furthest ahead moves to the frame (Belady's rule).
//! A value that is read beyond a label or a jump goes there as soon as it is made, and stays.

use super::host::Assembler;
use super::isa::Encoder;
use super::listing::{
    Address, Arg, Args, Condition, General, Home, Line, Listing, Opcode, Operand, Value,
};
use smallvec::SmallVec;

pub(super) struct Assembled {
    pub code: Vec<u8>,
    pub frame_bytes: usize,
    /// Those of the longest loop that holds no other, or of all the code if it has none.
    pub loop_instructions: usize,
}

/// The first `reserved` bytes of the frame are not its to use.
pub(super) fn assemble(listing: &Listing, reserved: usize) -> Assembled {
    let mut allocator = Allocator::new(listing, reserved);
    // The labels since the end of the last loop, each with the instructions before it.
    let (mut starts, mut longest) = (Vec::new(), None);
    for line in &listing.lines {
        match *line {
            Line::Instruction(opcode, ref args) => allocator.instruction(opcode, args.clone()),
            Line::Assign { to, from } => allocator.assign(to, from),
            Line::Label(label) => {
                allocator.forget_registers();
                allocator.assembler.place(label);
                starts.push((label.0, allocator.assembler.instructions()));
            }
            Line::Jump(condition, label) => {
                allocator.forget_registers();
                allocator.assembler.jump(condition, label);
                if let Some(&(_, start)) = starts.iter().rfind(|(own, _)| *own == label.0) {
                    longest = longest.max(Some(allocator.assembler.instructions() - start));
                    starts.clear();
                }
            }
            Line::Exit(label) => allocator.assembler.jump(Condition::NotZero, label),
            Line::Skip(label) => {
                allocator.remember_registers();
                allocator.assembler.jump(Condition::Zero, label);
            }
            Line::Join(label) => {
                allocator.restore_registers();
                allocator.assembler.place(label);
            }
        }
    }
    let loop_instructions = longest.unwrap_or(allocator.assembler.instructions());
    Assembled {
        code: allocator.assembler.finish(),
        frame_bytes: allocator.frame_bytes,
        loop_instructions,
    }
}

#[derive(Default, Clone)]
struct State {
    /// The lines that have yet to read it, last to first.
    reads: SmallVec<[u32; 4]>,
    register: Option<usize>,
    memory: Option<Address>,
    /// Whether it keeps its place in memory, or its register, for good.
    is_settled: bool,
}

struct Allocator {
    assembler: Assembler,
    bytes: usize,
    values: Vec<State>,
    /// What is in each register that is free to allocate. Those with fixed contents come after.
    occupants: Vec<Option<Value>>,
    /// The registers that the present instruction reads.
    locked: u32,
    /// At the last `Skip`: each value in a register, which register, and whether it was in memory too.
    remembered: Vec<(Value, usize, bool)>,
    /// The values that have been made since then.
    made: Vec<Value>,
    free_slots: Vec<Address>,
    frame_bytes: usize,
}

impl Allocator {
    fn new(listing: &Listing, reserved: usize) -> Self {
        let state = |home: &Home| match *home {
            Home::Any => State::default(),
            Home::Memory(at) => State { memory: Some(at), is_settled: true, ..State::default() },
            Home::Register(r) => State { register: Some(r), is_settled: true, ..State::default() },
        };
        let mut values: Vec<_> = listing.homes.iter().map(state).collect();
        let pinned = values.iter().filter_map(|state| state.register).min();

        let mut next_boundary = u32::MAX;
        for (position, line) in listing.lines.iter().enumerate().rev() {
            match line {
                Line::Instruction(_, args) => {
                    if let Some(Value(made)) = args.first().and_then(|arg| arg.written()) {
                        let last = values[made].reads.first();
                        values[made].is_settled = last.is_some_and(|&last| last > next_boundary);
                    }
                    let reads = args.iter().filter_map(|arg| arg.read());
                    reads.for_each(|value| values[value.0].reads.push(position as u32));
                }
                Line::Assign { from, .. } => values[from.0].reads.push(position as u32),
                Line::Label(_) | Line::Jump(..) => next_boundary = position as u32,
                Line::Exit(_) | Line::Skip(_) | Line::Join(_) => {}
            }
        }
        Self {
            assembler: Assembler::new(listing.bytes),
            bytes: listing.bytes,
            values,
            occupants: vec![None; pinned.unwrap_or(listing.registers())],
            locked: 0,
            remembered: Vec::new(),
            made: Vec::new(),
            free_slots: Vec::new(),
            frame_bytes: reserved,
        }
    }

    fn instruction(&mut self, mut opcode: Opcode, mut args: Args) {
        let reads: SmallVec<[Value; 4]> = args.iter().filter_map(|arg| arg.read()).collect();
        reads.iter().for_each(|&value| self.start_reading(value));
        let in_memory = |value: Value| self.values[value.0].register.is_none();
        Assembler::commute(&mut opcode, &mut args, in_memory, |value| self.is_dead(value));

        let mut operands: SmallVec<[Operand; 4]> = SmallVec::new();
        for &arg in &args {
            operands.push(match arg {
                Arg::Read(value, bytes) => Operand::Vector(self.fetch(value), bytes),
                Arg::Fixed(operand) => operand,
                // These are filled in below, once the others have moved.
                Arg::Source(_) | Arg::Write(..) | Arg::Replace(..) => Operand::Byte(0),
            });
        }
        for (operand, arg) in operands.iter_mut().zip(&args) {
            if let Arg::Source(value) = *arg {
                *operand = self.locate(value);
            }
        }
        let written = match args.first() {
            Some(&Arg::Write(value, bytes)) => {
                let dying = reads.iter().find_map(|&read| self.take_if_dead(read));
                Some((value, dying.unwrap_or_else(|| self.vacate()), bytes))
            }
            Some(&Arg::Replace(value, old)) => Some((value, self.disposable(old), self.bytes)),
            _ => None,
        };
        if let Some((_, register, bytes)) = written {
            operands[0] = Operand::Vector(register, bytes);
        }
        self.assembler.emit(opcode, &operands);

        self.locked = 0;
        reads.iter().for_each(|&value| self.release_if_dead(value));
        if let Some((value, register, _)) = written {
            self.occupy(register, value);
            self.made.push(value);
            if self.values[value.0].is_settled {
                self.save(value);
            }
            self.release_if_dead(value);
        }
    }

    fn assign(&mut self, to: Value, from: Value) {
        self.start_reading(from);
        match self.values[to.0].memory {
            Some(home) => {
                let source = Operand::Vector(self.fetch(from), self.bytes);
                self.assembler.copy(Operand::Memory(home), source);
                self.evict(to);
            }
            None => self.assembler.copy(self.locate(to), self.locate(from)),
        }
        self.locked = 0;
        self.release_if_dead(from);
    }

    fn forget_registers(&mut self) {
        for value in self.occupants.iter_mut().filter_map(Option::take) {
            self.values[value.0].register = None;
        }
    }

    fn remember_registers(&mut self) {
        let occupied = (0..).zip(&self.occupants).filter_map(|(r, value)| Some(((*value)?, r)));
        let entry = |(value, r): (Value, usize)| (value, r, self.values[value.0].memory.is_some());
        self.remembered = occupied.map(entry).collect();
        self.made.clear();
    }

    /// Puts everything back where it was at the `Skip`. What has been made since means nothing if that was
    /// taken, so it can stay in any register that is not needed for this.
    fn restore_registers(&mut self) {
        let mut remembered = std::mem::take(&mut self.remembered);
        remembered.retain(|(value, ..)| !self.values[value.0].reads.is_empty());
        for register in 0..self.occupants.len() {
            let owner = remembered.iter().find(|entry| entry.1 == register).map(|entry| entry.0);
            if let Some(value) = self.occupants[register]
                && owner.map_or(!self.made.contains(&value), |owner| owner != value)
            {
                self.save(value);
                self.evict(value);
            }
        }
        for (value, register, was_in_memory) in remembered {
            if self.values[value.0].register.is_none() {
                self.assembler.copy(Operand::Vector(register, self.bytes), self.locate(value));
                self.occupy(register, value);
            }
            if !was_in_memory {
                self.free_slots.extend(self.values[value.0].memory.take());
            }
        }
    }

    fn start_reading(&mut self, value: Value) {
        let state = &mut self.values[value.0];
        state.reads.pop();
        self.locked |= state.register.map_or(0, |register| 1 << register);
    }

    fn is_pinned(&self, value: Value) -> bool {
        self.values[value.0].register.is_some_and(|register| register >= self.occupants.len())
    }

    fn is_dead(&self, value: Value) -> bool {
        self.values[value.0].reads.is_empty() && !self.is_pinned(value)
    }

    fn locate(&self, value: Value) -> Operand {
        match self.values[value.0] {
            State { register: Some(register), .. } => Operand::Vector(register, self.bytes),
            State { memory, .. } => Operand::Memory(memory.expect("a live value is somewhere")),
        }
    }

    fn fetch(&mut self, value: Value) -> usize {
        self.values[value.0].register.unwrap_or_else(|| {
            let register = self.vacate();
            self.assembler.copy(Operand::Vector(register, self.bytes), self.locate(value));
            self.occupy(register, value);
            register
        })
    }

    /// A register that holds `value`, and may be overwritten.
    fn disposable(&mut self, value: Value) -> usize {
        self.take_if_dead(value).unwrap_or_else(|| {
            let register = self.vacate();
            self.assembler.copy(Operand::Vector(register, self.bytes), self.locate(value));
            register
        })
    }

    /// Empties a register that the present instruction does not use, and locks it.
    fn vacate(&mut self) -> usize {
        let next_read = |value: Value| self.values[value.0].reads.last().copied();
        let mut unlocked = (0..self.occupants.len()).filter(|r| self.locked & 1 << r == 0);
        let empty = unlocked.clone().find(|&r| self.occupants[r].is_none());
        let furthest = || unlocked.by_ref().max_by_key(|&r| self.occupants[r].and_then(next_read));
        let register = empty.or_else(furthest).expect("an instruction has few operands");
        if let Some(value) = self.occupants[register] {
            self.save(value);
            self.evict(value);
        }
        self.locked |= 1 << register;
        register
    }

    fn occupy(&mut self, register: usize, value: Value) {
        self.occupants[register] = Some(value);
        self.values[value.0].register = Some(register);
    }

    fn evict(&mut self, value: Value) -> Option<usize> {
        self.values[value.0].register.take().inspect(|&register| self.occupants[register] = None)
    }

    fn take_if_dead(&mut self, value: Value) -> Option<usize> {
        if self.is_dead(value) { self.evict(value) } else { None }
    }

    fn release_if_dead(&mut self, value: Value) {
        self.take_if_dead(value);
        if self.is_dead(value) && !self.values[value.0].is_settled {
            self.free_slots.extend(self.values[value.0].memory.take());
        }
    }

    /// Makes sure that a value in a register is in memory too.
    fn save(&mut self, value: Value) {
        if self.values[value.0].memory.is_some() {
            return;
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.frame_bytes += self.bytes;
            Address::new(General::Frame, (self.frame_bytes - self.bytes) as i32)
        });
        self.assembler.copy(Operand::Memory(slot), self.locate(value));
        self.values[value.0].memory = Some(slot);
    }
}
