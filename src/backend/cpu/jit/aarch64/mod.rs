//! 64-bit Arm, with its 128-bit vectors (NEON), which every such processor has.

mod arithmetic;
mod assembler;
mod control;
mod memory;
mod opcodes;

pub(super) use assembler::Assembler;

use super::listing::{Arg, Home, Line, Listing, Operand, Value};
use assembler::{Opcode, X};

/// A kernel's function, which takes a frame and a pool of constants.
pub(super) type Entry = unsafe extern "C" fn(*mut u64, *const u64);

const VECTOR_BYTES: usize = 16;

/// The size of the widest vectors that this processor has.
pub(crate) fn widest_vector() -> Option<usize> {
    Some(VECTOR_BYTES)
}

impl From<X> for Arg {
    fn from(register: X) -> Self {
        Self::Fixed(Operand::Special(register))
    }
}

/// A value in a register. No instruction but a load takes one from memory.
fn read(value: Value) -> Arg {
    Arg::Read(value, VECTOR_BYTES)
}

/// The shapes that instructions come in.
impl Listing {
    fn push(&mut self, opcode: Opcode, args: &[Arg]) {
        self.lines.push(Line::Instruction(opcode, args.into()));
    }

    /// An instruction whose first operand is a new value.
    fn make(&mut self, opcode: Opcode, args: &[Arg]) -> Value {
        let result = self.value(Home::Any);
        self.push(opcode, &[&[Arg::Write(result, VECTOR_BYTES)], args].concat());
        result
    }

    /// An instruction that overwrites its first operand, which starts as `old`.
    fn replace(&mut self, opcode: Opcode, old: Value, args: &[Arg]) -> Value {
        let result = self.value(Home::Any);
        self.push(opcode, &[&[Arg::Replace(result, old)], args].concat());
        result
    }

    fn unary(&mut self, word: u32, x: Value) -> Value {
        self.make(Opcode::Registers(word), &[read(x)])
    }

    fn binary(&mut self, word: u32, a: Value, b: Value) -> Value {
        self.make(Opcode::Registers(word), &[read(a), read(b)])
    }

    fn ternary(&mut self, word: u32, [old, a, b]: [Value; 3]) -> Value {
        self.replace(Opcode::Registers(word), old, &[read(a), read(b)])
    }
}
