//! The instructions for each operation that does not touch memory.

use super::super::isa::{Arithmetic, Comparison, Test};
use super::super::listing::{Listing, Value};
use super::opcodes::*;
use crate::compile::Op;
use crate::ir::DType::{self, F32, F64, I32, I64};

impl Arithmetic for Listing {
    fn selects_per_test(&self) -> usize {
        1
    }

    fn operate(&mut self, op: &Op, dtype: DType, x: &[Value]) -> Value {
        let by_kind = |float, integer| sized(if dtype.is_float() { float } else { integer }, dtype);
        match op {
            Op::Add => self.binary(by_kind(FADD, ADD), x[0], x[1]),
            Op::Sub => self.binary(by_kind(FSUB, SUB), x[0], x[1]),
            Op::Mul if dtype == I64 => self.multiply_longs(x[0], x[1]),
            Op::Mul => self.binary(by_kind(FMUL, MUL), x[0], x[1]),
            Op::Div if dtype == I32 => self.divide_integers(x[0], x[1]),
            Op::Div => self.binary(sized(FDIV, dtype), x[0], x[1]),
            Op::And => self.binary(AND, x[0], x[1]),
            Op::Or => self.binary(ORR, x[0], x[1]),
            Op::Xor => self.binary(EOR, x[0], x[1]),
            Op::Not => self.unary(NOT, x[0]),
            Op::Copy => self.binary(ORR, x[0], x[0]),
            Op::Neg => self.unary(by_kind(FNEG, NEG), x[0]),
            Op::Abs => self.unary(sized(FABS, dtype), x[0]),
            Op::Sqrt => self.unary(sized(FSQRT, dtype), x[0]),
            Op::Round => self.unary(sized(FRINTN, dtype), x[0]),
            Op::MulAdd => self.ternary(sized(FMLA, dtype), [x[2], x[0], x[1]]),
            Op::Select => self.ternary(BSL, [x[0], x[1], x[2]]),
            Op::Pow2 | Op::Exponent | Op::Mantissa => self.float_field(op, dtype, x[0]),
            Op::MulAbsorbing => self.unless_zero(FMUL, dtype, x, x),
            Op::DivAbsorbing => self.unless_zero(FDIV, dtype, x, &x[..1]),
            Op::CopySign => {
                let sign = self.number(dtype, -0.0);
                self.ternary(BIT, [x[0], x[1], sign])
            }
            // There is one shift by a vector, which goes right for a negative count.
            Op::ShiftLeft | Op::ShiftRight => {
                let low_bits = self.bits(dtype, 31);
                let count = self.binary(AND, x[1], low_bits);
                let count = if *op == Op::ShiftLeft { count } else { self.unary(NEG, count) };
                self.binary(USHL, x[0], count)
            }
            _ => {
                let comparison = Comparison::of(op).expect("the rest touch memory");
                self.mask(Test { comparison, dtype, operands: [x[0], x[1]] })
            }
        }
    }

    fn shift(&mut self, dtype: DType, x: Value, places: i8) -> Value {
        let form = if places > 0 { shl } else { ushr };
        self.unary(form(8 * dtype.bytes() as u32, places.unsigned_abs().into()), x)
    }

    fn divide_once(&mut self, dtype: DType, x: &[Value]) -> Value {
        self.operate(if x.len() == 1 { &Op::Sqrt } else { &Op::Div }, dtype, x)
    }

    fn mask(&mut self, Test { comparison, dtype, operands: [a, b] }: Test) -> Value {
        let [float, integer] = match comparison {
            Comparison::Equal | Comparison::NotEqual => [FCMEQ, CMEQ],
            Comparison::Less => [FCMGT, CMGT],
            Comparison::LessEqual => [FCMGE, CMGE],
        };
        let mask = self.binary(sized(if dtype.is_float() { float } else { integer }, dtype), b, a);
        if comparison == Comparison::NotEqual { self.unary(NOT, mask) } else { mask }
    }

    /// The instructions for a minimum and a maximum treat NaN and the two zeros otherwise, so they do not serve.
    fn choose(&mut self, test: Test, then: Value, otherwise: Value) -> Value {
        let mask = self.mask(test);
        self.ternary(BSL, [mask, then, otherwise])
    }

    /// Conversions to integers saturate and take NaN to 0, as Rust's do.
    fn cast(&mut self, from: DType, to: DType, x: Value) -> Value {
        match (from, to) {
            (I32, F32) | (I64, F64) => self.unary(sized(SCVTF, to), x),
            (F32, I32) | (F64, I64) => self.unary(sized(FCVTZS, to), x),
            (I32, I64) => self.unary(sshr(64, 32), x),
            (I64, I32) => self.binary(TRN1, x, x),
            (F32, F64) => {
                let packed = self.binary(UZP1, x, x);
                self.unary(FCVTL, packed)
            }
            (I32, F64) | (F32, I64) => {
                let wide = if from == I32 { I64 } else { F64 };
                let widened = self.cast(from, wide, x);
                self.cast(wide, to, widened)
            }
            (F64, F32 | I32) => {
                let whole = if to == I32 { self.cast(F64, I64, x) } else { x };
                let packed = self.unary(if to == I32 { SQXTN } else { FCVTN }, whole);
                self.binary(ZIP1, packed, packed)
            }
            _ => self.operate(&Op::Copy, to, &[x]),
        }
    }
}

impl Listing {
    /// The product of the low halves, plus both cross products in the high half.
    fn multiply_longs(&mut self, a: Value, b: Value) -> Value {
        let swapped = self.unary(REV64, b);
        let crossed = self.binary(MUL, a, swapped);
        let middle = self.unary(UADDLP, crossed);
        let high = self.shift(I64, middle, 32);
        let [a, b] = [a, b].map(|x| self.unary(XTN, x));
        self.ternary(UMLAL, [high, a, b])
    }

    /// A binary instruction on `x`, and zero where any of `absorbing` is zero.
    fn unless_zero(&mut self, word: u32, dtype: DType, x: &[Value], absorbing: &[Value]) -> Value {
        let plain = self.binary(sized(word, dtype), x[0], x[1]);
        absorbing.iter().fold(plain, |result, &factor| {
            let is_zero = self.unary(sized(FCMEQ_ZERO, dtype), factor);
            self.binary(BIC, result, is_zero)
        })
    }
}
