//! x86 instructions on as many vector values as they like, before those have registers.

use super::assembler::{Address, Condition, Label, Masking, Operand};
use super::frame::{self, POOL};
use crate::ir::{DType, Literal};
use iced_x86::{Mnemonic, Register};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The contents of a vector register. Each is written once, unless it has a fixed [`Home`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Value(pub usize);

#[derive(Debug, Clone, Copy)]
pub(super) enum Home {
    /// Wherever the allocator puts it.
    Any,
    Memory(Address),
    Register(usize),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Arg {
    /// So many bytes of a register are written, and the rest cleared.
    Write(Value, usize),
    Read(Value, usize),
    /// A whole vector, which may be in memory.
    Source(Value),
    /// A register that holds the second value before, and the first afterwards.
    Replace(Value, Value),
    Fixed(Operand),
}

impl Arg {
    pub fn read(self) -> Option<Value> {
        match self {
            Self::Read(value, _) | Self::Source(value) | Self::Replace(_, value) => Some(value),
            Self::Write(..) | Self::Fixed(_) => None,
        }
    }

    pub fn written(self) -> Option<Value> {
        if let Self::Write(value, _) | Self::Replace(value, _) = self { Some(value) } else { None }
    }
}

impl From<Register> for Arg {
    fn from(register: Register) -> Self {
        Self::Fixed(Operand::Register(register))
    }
}

impl From<Address> for Arg {
    fn from(address: Address) -> Self {
        Self::Fixed(Operand::Memory(address))
    }
}

impl From<u8> for Arg {
    fn from(byte: u8) -> Self {
        Self::Fixed(Operand::Byte(byte))
    }
}

pub(super) type Args = SmallVec<[Arg; 4]>;

pub(super) enum Line {
    Instruction(Mnemonic, Args, Masking),
    /// Changes a value that has a fixed home.
    Assign {
        to: Value,
        from: Value,
    },
    /// No value stays in a register of the allocator's across a label or a jump.
    Label(Label),
    Jump(Condition, Label),
    /// Goes to the `Join` if the zero flag is set, which is usual and costs no registers.
    Skip(Label),
    Join(Label),
}

pub(super) struct Listing {
    pub lines: Vec<Line>,
    pub homes: Vec<Home>,
    /// The constants, each a whole vector.
    pub pool: Vec<u32>,
    /// The size of a vector, and of a lane in it. A narrower element is repeated to fill its lane.
    pub bytes: usize,
    pub lane_bytes: usize,
    constants: FxHashMap<SmallVec<[u32; 16]>, Value>,
    labels: usize,
}

impl Listing {
    pub fn new(bytes: usize, lane_bytes: usize) -> Self {
        let (lines, homes, pool, constants) = Default::default();
        Self { lines, homes, pool, bytes, lane_bytes, constants, labels: 0 }
    }

    /// Narrower vectors are always written in AVX2.
    pub fn is_avx512(&self) -> bool {
        self.bytes == frame::LINE
    }

    pub fn registers(&self) -> usize {
        if self.is_avx512() { 32 } else { 16 }
    }

    pub fn value(&mut self, home: Home) -> Value {
        self.homes.push(home);
        Value(self.homes.len() - 1)
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    pub fn push(&mut self, mnemonic: Mnemonic, args: &[Arg]) {
        self.lines.push(Line::Instruction(mnemonic, args.into(), Masking::None));
    }

    /// Makes the last instruction obey the mask register.
    pub fn mask_last(&mut self, masking: Masking) {
        if let Some(Line::Instruction(_, _, own)) = self.lines.last_mut() {
            *own = masking;
        }
    }

    /// An instruction whose first operand is a new value of so many `bytes`.
    pub fn make(&mut self, mnemonic: Mnemonic, bytes: usize, args: &[Arg]) -> Value {
        let result = self.value(Home::Any);
        let args = [Arg::Write(result, bytes)].into_iter().chain(args.iter().copied());
        self.lines.push(Line::Instruction(mnemonic, args.collect(), Masking::None));
        result
    }

    /// The whole of a value, in a register.
    pub fn whole(&self, value: Value) -> Arg {
        Arg::Read(value, self.bytes)
    }

    pub fn unary(&mut self, mnemonic: Mnemonic, x: Value) -> Value {
        self.make(mnemonic, self.bytes, &[Arg::Source(x)])
    }

    pub fn binary(&mut self, mnemonic: Mnemonic, a: Value, b: Value) -> Value {
        self.make(mnemonic, self.bytes, &[self.whole(a), Arg::Source(b)])
    }

    /// An instruction that overwrites the first of its three inputs.
    pub fn ternary(
        &mut self,
        mnemonic: Mnemonic,
        [a, b, c]: [Value; 3],
        byte: Option<u8>,
    ) -> Value {
        let result = self.value(Home::Any);
        let args = [Arg::Replace(result, a), self.whole(b), Arg::Source(c)];
        let args = args.into_iter().chain(byte.map(Arg::from)).collect();
        self.lines.push(Line::Instruction(mnemonic, args, Masking::None));
        result
    }

    pub fn with_byte(&mut self, mnemonic: Mnemonic, x: Value, byte: u8) -> Value {
        self.make(mnemonic, self.bytes, &[self.whole(x), byte.into()])
    }

    /// Appends whole vectors to the pool.
    pub fn table(&mut self, words: impl IntoIterator<Item = u32>) -> Address {
        let address = Address::new(POOL, 4 * self.pool.len() as i32);
        self.pool.extend(words);
        self.pool.resize(self.pool.len().next_multiple_of(self.bytes / 4), 0);
        address
    }

    /// A constant, given by each of its 32-bit words.
    pub fn words(&mut self, word: impl Fn(usize) -> u32) -> Value {
        let words: SmallVec<_> = (0..self.bytes / 4).map(word).collect();
        self.constants.get(&words).copied().unwrap_or_else(|| {
            let address = self.table(words.iter().copied());
            let value = self.value(Home::Memory(address));
            self.constants.insert(words, value);
            value
        })
    }

    /// A constant with these bits in every element of a type.
    pub fn bits(&mut self, dtype: DType, bits: u64) -> Value {
        self.words(|word| (bits >> if dtype.bytes() == 8 { word % 2 * 32 } else { 0 }) as u32)
    }

    pub fn literal(&mut self, literal: Literal) -> Value {
        self.bits(literal.dtype, bits_of(literal))
    }

    pub fn number(&mut self, dtype: DType, number: f64) -> Value {
        self.literal(Literal::new(dtype, number))
    }

    /// The lane that a 32-bit word of a vector is in.
    pub fn lane_of(&self) -> impl Fn(usize) -> usize + use<> {
        let lane_words = self.lane_bytes / 4;
        move |word| word / lane_words
    }

    /// Each of the first `count` words of the result is word `source(word)` of `x`.
    pub fn permute(&mut self, x: Value, count: usize, source: impl Fn(usize) -> usize) -> Value {
        if (0..count).all(|word| source(word) == word) {
            return x;
        }
        let source = |word: usize| source(word.min(count - 1)) as u32;
        if self.bytes == 16 {
            let order = (0..4).map(|word| source(word) << (2 * word)).sum::<u32>();
            return self.with_byte(Mnemonic::Vpshufd, x, order as u8);
        }
        let order = self.words(source);
        self.binary(Mnemonic::Vpermd, order, x)
    }
}

/// As a register holds it, where a true lane is all ones.
pub(super) fn bits_of(literal: Literal) -> u64 {
    match literal.dtype {
        DType::F32 => (literal.value() as f32).to_bits().into(),
        DType::Bool => u64::from(literal.value() != 0.0).wrapping_neg(),
        DType::F64 | DType::I32 | DType::I64 => literal.bits,
    }
}
