//! Operations that no instruction set has, written once with those that all have.

use super::isa::Arithmetic;
use super::listing::{Listing, Value};
use crate::compile::Op;
use crate::ir::DType::{self, F32, F64, I32, I64};

impl Listing {
    /// Whether `op` is emitted, from arguments of one type to a result of another.
    pub fn is_supported(op: &Op, from: DType, to: DType) -> bool {
        match op {
            Op::Div | Op::ShiftLeft | Op::ShiftRight => from != I64,
            // By way of `f64` it would round twice.
            Op::Cast => (from, to) != (I64, F32),
            _ => true,
        }
    }

    /// The quotient of two `i32`s is never so near an integer that an `f64` rounds it to that.
    pub fn divide_integers(&mut self, a: Value, b: Value) -> Value {
        let wide = [a, b].map(|x| self.cast(I32, F64, x));
        let quotient = self.operate(&Op::Div, F64, &wide);
        self.cast(F64, I32, quotient)
    }

    /// `Pow2`, `Exponent` or `Mantissa`, which set or read the fields of a float's bits.
    pub fn float_field(&mut self, op: &Op, dtype: DType, x: Value) -> Value {
        let (fraction, bias): (i8, _) = if dtype == F32 { (23, 127.0) } else { (52, 1023.0) };
        // Adding this to a small number leaves its nearest integer in the lowest bits.
        let shifter = (1_u64 << fraction) as f64;
        let with = |listing: &mut Self, op: Op, x: Value, number: f64| {
            let constant = listing.number(dtype, number);
            listing.operate(&op, dtype, &[x, constant])
        };
        match op {
            Op::Pow2 => {
                let biased = with(self, Op::Add, x, shifter + bias);
                self.shift(dtype, biased, fraction)
            }
            Op::Exponent => {
                let magnitude = self.operate(&Op::Abs, dtype, &[x]);
                let biased = self.shift(dtype, magnitude, -fraction);
                let shifted = with(self, Op::Or, biased, shifter);
                with(self, Op::Sub, shifted, shifter + bias)
            }
            _ => {
                let field = self.bits(dtype, (1 << fraction) - 1);
                let digits = self.operate(&Op::And, dtype, &[x, field]);
                with(self, Op::Or, digits, 1.0)
            }
        }
    }
}
