//! What the emitter asks of an instruction set.
//!
//! [`Arithmetic`], [`Memory`] and [`Control`] choose instructions, and add them to a [`Listing`](super::listing::Listing).
//! [`Encoder`] turns them into bytes, once they have registers. A vector holds a boolean as a lane
//! of all ones or all zeros.

use super::listing::{Address, Args, Condition, Label, Operand, Value, Word};
use crate::compile::{Op, Span};
use crate::ir::DType;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Comparison {
    Equal,
    Less,
    LessEqual,
    /// True of NaN.
    NotEqual,
}

impl Comparison {
    pub fn of(op: &Op) -> Option<Self> {
        match op {
            Op::Equal => Some(Self::Equal),
            Op::Less => Some(Self::Less),
            Op::LessEqual => Some(Self::LessEqual),
            _ => None,
        }
    }
}

/// A comparison that has not been made yet.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub comparison: Comparison,
    pub dtype: DType,
    pub operands: [Value; 2],
}

/// The elements of an array that the first `count` lanes of a vector stand for.
#[derive(Clone, Copy)]
pub(super) struct Elements {
    pub dtype: DType,
    pub first: Address,
    /// In elements.
    pub stride: isize,
    pub count: usize,
}

impl Elements {
    pub fn at(&self, lane: usize) -> Address {
        self.first.plus(lane as isize * self.stride * self.dtype.bytes() as isize)
    }

    pub fn is_one(&self) -> bool {
        self.stride == 0 || self.count == 1
    }

    pub fn is_dense(&self) -> bool {
        self.stride.abs() == 1 && self.dtype != DType::Bool
    }

    /// For dense elements, the lane of the one that is at this position in memory, and the other way round.
    pub fn in_memory_order(&self, position: usize) -> usize {
        if self.stride < 0 { self.count - 1 - position } else { position }
    }
}

pub(super) trait Arithmetic {
    /// The selects that may each repeat a comparison, and still cost less than one mask.
    fn selects_per_test(&self) -> usize;

    /// `op` on arguments whose last has this type.
    fn operate(&mut self, op: &Op, dtype: DType, x: &[Value]) -> Value;

    /// The bits of each element, moved left by `places`, or right if that is negative. Zeros come in.
    fn shift(&mut self, dtype: DType, x: Value, places: i8) -> Value;

    /// A quotient, or a square root of one operand, that is the same in all lanes.
    fn divide_once(&mut self, dtype: DType, x: &[Value]) -> Value;

    /// All ones in the lanes where the test holds.
    fn mask(&mut self, test: Test) -> Value;

    /// `then` where the test holds, and `otherwise` elsewhere.
    fn choose(&mut self, test: Test, then: Value, otherwise: Value) -> Value;

    /// As Rust's `as`.
    fn cast(&mut self, from: DType, to: DType, x: Value) -> Value;
}

/// No method touches a byte outside the elements that it is given, even in a vector that is not full.
pub(super) trait Memory {
    fn load(&mut self, elements: Elements) -> Value;

    fn store(&mut self, elements: Elements, value: Value);

    /// Each lane loads from the span that starts at its element.
    fn gather(&mut self, elements: Elements, index: Value, span: Span) -> Value;

    fn scatter(&mut self, elements: Elements, index: Value, span: Span, value: Value);

    /// The elements to which an `index` leads that is the same in all lanes. It may use [`Borrowed`](super::listing::General::Borrowed).
    fn indexed(&mut self, elements: Elements, index: Value, span: Span) -> Elements;

    fn prefetch(&mut self, address: Address);
}

/// A method that *tests* something leaves a [`Condition`] for the next jump.
pub(super) trait Control {
    /// The number of [`Pointer`](super::listing::General::Pointer)s.
    const POINTERS: usize;

    /// Starts a function that uses this many pointers.
    fn enter(&mut self, pointers: usize);

    fn leave(&mut self, pointers: usize);

    fn copy_word(&mut self, to: Word, from: Word);

    fn set_word(&mut self, to: Word, number: usize);

    /// Adds to a word, and tests the sum.
    fn add_to_word(&mut self, to: Word, number: isize);

    fn test_word(&mut self, word: Word);

    /// Tests whether any lane is true.
    fn test_mask(&mut self, mask: Value);

    /// Tests whether the comparison holds in any lane.
    fn test_comparison(&mut self, test: Test);
}

pub(super) trait Encoder {
    type Opcode: Copy;
    /// A register that only the instruction set knows of.
    type Special: Copy;

    /// The number of vector registers of this size.
    fn registers(bytes: usize) -> usize;

    fn new(bytes: usize) -> Self;

    /// Picks the form of an instruction that overwrites a dead value, and leaves one that is in memory there.
    fn commute(
        opcode: &mut Self::Opcode,
        args: &mut Args,
        in_memory: impl Fn(Value) -> bool,
        is_dead: impl Fn(Value) -> bool,
    );

    fn emit(&mut self, opcode: Self::Opcode, operands: &[Operand]);

    /// Copies a vector, and keeps the outcome of the last test.
    fn copy(&mut self, to: Operand, from: Operand);

    fn place(&mut self, label: Label);

    fn jump(&mut self, condition: Condition, to: Label);

    /// How many there are so far.
    fn instructions(&self) -> usize;

    fn finish(self) -> Vec<u8>;
}
