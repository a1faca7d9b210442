//! Instructions to words. An address or a number that an instruction cannot hold goes through a scratch register.

use super::super::isa;
use super::super::listing::{Address, Arg, Args, Condition, Label, Operand, Value};
use super::opcodes::*;
use super::{VECTOR_BYTES, control, read};
use rustc_hash::FxHashMap;

/// A general register.
#[derive(Debug, Clone, Copy)]
pub(crate) struct X(pub u32);

/// The assembler's own scratch registers, for an address and for a number.
const BASE: X = X(16);
const OFFSET: X = X(17);

/// An instruction, and what its operands are.
#[derive(Clone, Copy)]
pub(crate) enum Opcode {
    /// Up to three registers, the result first.
    Registers(u32),
    /// A register, and an address from which it takes so many `bytes`.
    Transfer { word: u32, bytes: usize },
    /// A register, and an address that the instruction needs whole in another.
    Element(u32),
    /// A general register that is set to an address.
    AddressOf,
    /// A general register that is set to a number.
    Number(i64),
    /// A general register to which a number is added. The flags tell of the sum.
    Add(i64),
}

#[derive(Default)]
pub(crate) struct Assembler {
    /// All but the jumps, whose lengths are not known yet.
    words: Vec<u32>,
    /// Each with the number of words before it.
    jumps: Vec<(usize, Condition, Label)>,
    /// The words and the jumps before each label.
    labels: FxHashMap<usize, (usize, usize)>,
}

/// The words that a conditional branch can span.
const BRANCH_REACH: usize = 1 << 18;

impl isa::Encoder for Assembler {
    type Opcode = Opcode;
    type Special = X;

    fn registers(_: usize) -> usize {
        32
    }

    fn new(_: usize) -> Self {
        Self::default()
    }

    /// A select has three forms, each of which overwrites another operand.
    fn commute(
        opcode: &mut Opcode,
        args: &mut Args,
        _: impl Fn(Value) -> bool,
        is_dead: impl Fn(Value) -> bool,
    ) {
        if let (
            Opcode::Registers(BSL),
            &[Arg::Replace(result, mask), Arg::Read(then, _), Arg::Read(otherwise, _)],
        ) = (*opcode, &args[..])
            && !is_dead(mask)
        {
            let (word, old, new) =
                if is_dead(then) { (BIF, then, otherwise) } else { (BIT, otherwise, then) };
            *opcode = Opcode::Registers(word);
            args.copy_from_slice(&[Arg::Replace(result, old), read(new), read(mask)]);
        }
    }

    fn emit(&mut self, opcode: Opcode, operands: &[Operand]) {
        let number = |operand: &Operand| match *operand {
            Operand::Vector(number, _) => number as u32,
            Operand::Special(X(number)) => number,
            _ => unreachable!("that operand is a register"),
        };
        let first = || number(&operands[0]);
        match (opcode, operands) {
            (Opcode::Registers(word), _) => {
                let fields = operands
                    .iter()
                    .zip([0, 5, 16])
                    .map(|(operand, place)| number(operand) << place);
                self.words.push(fields.fold(word, |word, field| word | field));
            }
            (Opcode::Transfer { word, bytes }, &[_, Operand::Memory(address)]) => {
                self.transfer(word | first(), bytes as i32, address);
            }
            (Opcode::Element(word), &[_, Operand::Memory(address)]) => {
                let base = self.base(address);
                let whole = if address.displacement == 0 {
                    base
                } else {
                    self.sum(BASE, base, address.displacement.into(), 0)
                };
                self.words.push(word | whole.0 << 5 | first());
            }
            (Opcode::AddressOf, &[_, Operand::Memory(address)]) => {
                let base = self.base(address);
                self.sum(X(first()), base, address.displacement.into(), 0);
            }
            (Opcode::Number(value), _) => self.set(X(first()), value),
            (Opcode::Add(value), _) => _ = self.sum(X(first()), X(first()), value, SET_FLAGS),
            _ => unreachable!("its second operand is an address"),
        }
    }

    fn copy(&mut self, to: Operand, from: Operand) {
        let transfer = |direction| Opcode::Transfer {
            word: store_low(VECTOR_BYTES) | direction,
            bytes: VECTOR_BYTES,
        };
        match (to, from) {
            (Operand::Memory(_), _) => self.emit(transfer(0), &[from, to]),
            (_, Operand::Memory(_)) => self.emit(transfer(LOAD), &[to, from]),
            _ => self.emit(Opcode::Registers(ORR), &[to, from, from]),
        }
    }

    fn place(&mut self, label: Label) {
        self.labels.insert(label.0, (self.words.len(), self.jumps.len()));
    }

    fn jump(&mut self, condition: Condition, to: Label) {
        self.jumps.push((self.words.len(), condition, to));
    }

    fn instructions(&self) -> usize {
        self.words.len() + self.jumps.len()
    }

    /// In a function that a conditional branch cannot span, each jump is a branch round an unconditional one.
    fn finish(self) -> Vec<u8> {
        let length = if self.instructions() < BRANCH_REACH { 1 } else { 2 };
        let (mut code, mut copied) = (Vec::new(), 0);
        for &(position, condition, label) in &self.jumps {
            code.extend(&self.words[std::mem::replace(&mut copied, position)..position]);
            let (words, jumps) = self.labels[&label.0];
            let distance = (words + length * jumps).wrapping_sub(code.len() + length - 1) as u32;
            let [taken, not_taken] = match condition {
                Condition::Zero => [B_EQ, B_NE],
                Condition::NotZero => [B_NE, B_EQ],
            };
            match length {
                1 => code.push(taken | (distance & 0x7_FFFF) << 5),
                _ => code.extend([not_taken | 2 << 5, B | distance & 0x3FF_FFFF]),
            }
        }
        code.iter().chain(&self.words[copied..]).flat_map(|word| word.to_le_bytes()).collect()
    }
}

impl Assembler {
    /// A register that holds the address, but for its displacement.
    fn base(&mut self, address: Address) -> X {
        let (base, index) = (control::register(address.base), control::INDEX);
        match address.scale {
            0 => return base,
            scale if scale.is_power_of_two() => {
                self.words
                    .push(ADD_SHIFTED | index.0 << 16 | scale.ilog2() << 10 | base.0 << 5 | BASE.0);
            }
            scale => {
                self.set(OFFSET, scale.into());
                self.words.push(MADD | OFFSET.0 << 16 | base.0 << 10 | index.0 << 5 | BASE.0);
            }
        }
        BASE
    }

    fn transfer(&mut self, word: u32, bytes: i32, address: Address) {
        let (word, offset) = (word | self.base(address).0 << 5, address.displacement);
        let form = if offset % bytes == 0 && (0..4096).contains(&(offset / bytes)) {
            SCALED_OFFSET | ((offset / bytes) as u32) << 10
        } else if (-256..256).contains(&offset) {
            (offset as u32 & 0x1FF) << 12
        } else {
            self.set(OFFSET, offset.into());
            REGISTER_OFFSET | OFFSET.0 << 16
        };
        self.words.push(word | form);
    }

    /// Sets `to` to `from + number`, and returns it.
    fn sum(&mut self, to: X, from: X, number: i64, flags: u32) -> X {
        let addition = match u32::try_from(number.unsigned_abs()) {
            Ok(size @ ..4096) => ADD_IMMEDIATE | if number < 0 { SUBTRACT } else { 0 } | size << 10,
            _ => {
                self.set(OFFSET, number);
                ADD_SHIFTED | OFFSET.0 << 16
            }
        };
        self.words.push(addition | flags | from.0 << 5 | to.0);
        to
    }

    /// The lowest 16 bits come with zeros or ones above them, and then each other 16 that differ from those.
    fn set(&mut self, to: X, number: i64) {
        let part = |position: u32| (number >> (16 * position)) as u32 & 0xFFFF;
        let (first, filler) = if number < 0 { (MOVN, 0xFFFF) } else { (MOVZ, 0) };
        self.words.push(first | (part(0) ^ filler) << 5 | to.0);
        let others = (1..4).filter(|&position| part(position) != filler);
        self.words
            .extend(others.map(|position| MOVK | position << 21 | part(position) << 5 | to.0));
    }
}
