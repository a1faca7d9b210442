//! The instructions for each operation that does not touch memory.

use super::super::isa::{Arithmetic, Comparison, Test};
use super::super::listing::{Arg, Args, Listing, Value};
use super::assembler::Masking;
use crate::compile::Op;
use crate::ir::DType::{self, Bool, F32, F64, I32, I64};
use iced_x86::Mnemonic::{self, *};
use iced_x86::Register::K1;

/// The byte that names a comparison in an instruction.
fn predicate(comparison: Comparison) -> Arg {
    Arg::from(match comparison {
        Comparison::Equal => 0_u8,
        Comparison::Less => 1,
        Comparison::LessEqual => 2,
        Comparison::NotEqual => 4,
    })
}

/// The first for elements of 4 bytes, and the second for those of 8.
fn by_size<T>(dtype: DType, short: T, long: T) -> T {
    if dtype.bytes() == 8 { long } else { short }
}

impl Arithmetic for Listing {
    fn selects_per_test(&self) -> usize {
        if self.is_avx512() { 2 } else { 1 }
    }

    fn operate(&mut self, op: &Op, dtype: DType, x: &[Value]) -> Value {
        let pick = |short: Mnemonic, long: Mnemonic| by_size(dtype, short, long);
        let sign = by_size(dtype, 1 << 31, 1 << 63);
        let mnemonic = match (op, dtype) {
            (Op::Add, F32 | F64) => pick(Vaddps, Vaddpd),
            (Op::Sub, F32 | F64) => pick(Vsubps, Vsubpd),
            (Op::Mul, F32 | F64) => pick(Vmulps, Vmulpd),
            (Op::Div, F32 | F64) => pick(Vdivps, Vdivpd),
            (Op::Add, _) => pick(Vpaddd, Vpaddq),
            (Op::Sub, _) => pick(Vpsubd, Vpsubq),
            (Op::Mul, I32) => Vpmulld,
            (Op::And, _) => Vandps,
            (Op::Or, _) => Vorps,
            (Op::Xor, _) => Vxorps,
            _ => INVALID,
        };
        match op {
            _ if mnemonic != INVALID => self.binary(mnemonic, x[0], x[1]),
            Op::Div => self.divide_integers(x[0], x[1]),
            Op::Mul => self.multiply_longs(x[0], x[1]),
            Op::Copy => self.unary(Vmovups, x[0]),
            Op::Sqrt => self.unary(pick(Vsqrtps, Vsqrtpd), x[0]),
            Op::MulAdd => self.ternary(pick(Vfmadd213ps, Vfmadd213pd), [x[0], x[1], x[2]], None),
            Op::Neg if dtype.is_float() => self.with_bits(Vxorps, x[0], dtype, sign),
            Op::Neg => self.negate(dtype, x[0]),
            Op::Not => self.with_bits(Vxorps, x[0], dtype, !0),
            Op::Abs => self.with_bits(Vandps, x[0], dtype, !sign),
            Op::Round if self.is_avx512() => {
                self.with_byte(pick(Vrndscaleps, Vrndscalepd), x[0], 8)
            }
            Op::Round => self.with_byte(pick(Vroundps, Vroundpd), x[0], 8),
            Op::Pow2 | Op::Exponent | Op::Mantissa => self.float_field(op, dtype, x[0]),
            Op::MulAbsorbing => self.unless_zero(pick(Vmulps, Vmulpd), dtype, x, x),
            Op::DivAbsorbing => self.unless_zero(pick(Vdivps, Vdivpd), dtype, x, &x[..1]),
            Op::CopySign if self.is_avx512() => {
                let sign = self.bits(dtype, sign);
                self.ternary(Vpternlogd, [x[0], x[1], sign], Some(0xD8))
            }
            Op::CopySign => {
                let magnitude = self.operate(&Op::Abs, dtype, x);
                let sign = self.with_bits(Vandps, x[1], dtype, sign);
                self.binary(Vorps, magnitude, sign)
            }
            Op::ShiftLeft | Op::ShiftRight => {
                let count = self.with_bits(Vandps, x[1], dtype, 31);
                self.binary(if *op == Op::ShiftLeft { Vpsllvd } else { Vpsrlvd }, x[0], count)
            }
            Op::Select if self.is_avx512() => {
                self.ternary(Vpternlogd, [x[2], x[0], x[1]], Some(0xB8))
            }
            Op::Select => {
                let args = [self.whole(x[2]), Arg::Source(x[1]), self.whole(x[0])];
                self.make(Vblendvps, self.bytes, &args)
            }
            _ => {
                let comparison = Comparison::of(op).expect("the rest touch memory");
                self.mask(Test { comparison, dtype, operands: [x[0], x[1]] })
            }
        }
    }

    fn shift(&mut self, dtype: DType, x: Value, places: i8) -> Value {
        let [short, long] = if places > 0 { [Vpslld, Vpsllq] } else { [Vpsrld, Vpsrlq] };
        self.with_byte(by_size(dtype, short, long), x, places.unsigned_abs())
    }

    /// The divider takes longer over a wider vector.
    fn divide_once(&mut self, dtype: DType, x: &[Value]) -> Value {
        let forms = if x.len() == 1 { [Vsqrtps, Vsqrtpd] } else { [Vdivps, Vdivpd] };
        let args: Args = x.iter().map(|&x| Arg::Read(x, 16)).collect();
        let narrow = self.make(by_size(dtype, forms[0], forms[1]), 16, &args);
        match self.bytes {
            16 => narrow,
            bytes => self.make(
                by_size(dtype, Vbroadcastss, Vbroadcastsd),
                bytes,
                &[Arg::Read(narrow, 16)],
            ),
        }
    }

    fn mask(&mut self, test: Test) -> Value {
        let Test { comparison, dtype, operands: [a, b] } = test;
        if self.is_avx512() {
            self.set_mask_register(test);
            return self.make(by_size(dtype, Vpmovm2d, Vpmovm2q), self.bytes, &[K1.into()]);
        }
        let greater = by_size(dtype, Vpcmpgtd, Vpcmpgtq);
        match comparison {
            _ if dtype.is_float() => {
                let args = [self.whole(a), Arg::Source(b), predicate(comparison)];
                self.make(by_size(dtype, Vcmpps, Vcmppd), self.bytes, &args)
            }
            Comparison::Equal => self.binary(by_size(dtype, Vpcmpeqd, Vpcmpeqq), a, b),
            Comparison::Less => self.binary(greater, b, a),
            Comparison::LessEqual => {
                let exceeds = self.binary(greater, a, b);
                self.operate(&Op::Not, Bool, &[exceeds])
            }
            Comparison::NotEqual => unreachable!("only floats are compared so"),
        }
    }

    fn choose(&mut self, test: Test, then: Value, otherwise: Value) -> Value {
        let Test { comparison, dtype, operands: [a, b] } = test;
        // These give their second operand if the two are equal or unordered, as the choice does.
        if comparison == Comparison::Less && dtype.is_float() {
            if (then, otherwise) == (a, b) {
                return self.binary(by_size(dtype, Vminps, Vminpd), a, b);
            } else if (then, otherwise) == (b, a) {
                return self.binary(by_size(dtype, Vmaxps, Vmaxpd), b, a);
            }
        }
        if !self.is_avx512() {
            let mask = self.mask(test);
            return self.operate(&Op::Select, dtype, &[mask, then, otherwise]);
        }
        self.set_mask_register(test);
        let result = self.binary(by_size(dtype, Vblendmps, Vblendmpd), otherwise, then);
        self.mask_last(Masking::Keep);
        result
    }

    fn cast(&mut self, from: DType, to: DType, x: Value) -> Value {
        let (bytes, half) = (self.bytes, self.bytes / 2);
        let converted = match (from, to) {
            (I64, F64) => self.long_to_double(x),
            (F32 | F64, I64) => {
                let double = self.cast(from, F64, x);
                self.double_to_long(double)
            }
            (I32, F32) => self.unary(Vcvtdq2ps, x),
            (F32, I32) => self.unary(Vcvttps2dq, x),
            (I64, I32) => self.unary(Vmovsldup, x),
            (F32 | I32, F64 | I64) => {
                let packed = self.permute(x, half / 4, |word| 2 * word);
                let long = if to == F64 { Vcvtdq2pd } else { Vpmovsxdq };
                let mnemonic = if from == F32 { Vcvtps2pd } else { long };
                self.make(mnemonic, bytes, &[Arg::Read(packed, half)])
            }
            (F64, F32 | I32) => {
                let mnemonic = if to == F32 { Vcvtpd2ps } else { Vcvttpd2dq };
                let packed = self.make(mnemonic, half, &[self.whole(x)]);
                self.permute(packed, bytes / 4, |word| word / 2)
            }
            _ => self.unary(Vmovups, x),
        };
        if !(from.is_float() && to == I32) {
            return converted;
        }
        // The instruction gives the least integer for NaN, and for a number that is too large.
        let limit = self.number(from, -f64::from(i32::MIN));
        let too_large = self.operate(&Op::LessEqual, from, &[limit, x]);
        let is_number = self.operate(&Op::Equal, from, &[x, x]);
        let saturated = self.binary(Vxorps, converted, too_large);
        self.binary(Vandps, saturated, is_number)
    }
}

impl Listing {
    pub(super) fn with_bits(
        &mut self,
        mnemonic: Mnemonic,
        x: Value,
        dtype: DType,
        bits: u64,
    ) -> Value {
        let constant = self.bits(dtype, bits);
        self.binary(mnemonic, x, constant)
    }

    pub(super) fn with_number(
        &mut self,
        mnemonic: Mnemonic,
        x: Value,
        dtype: DType,
        number: f64,
    ) -> Value {
        let constant = self.number(dtype, number);
        self.binary(mnemonic, x, constant)
    }

    pub(super) fn negate(&mut self, integers: DType, x: Value) -> Value {
        let zero = self.bits(integers, 0);
        self.binary(by_size(integers, Vpsubd, Vpsubq), zero, x)
    }

    /// A binary instruction on `x`, and zero where any of `absorbing` is zero.
    fn unless_zero(
        &mut self,
        op: Mnemonic,
        dtype: DType,
        x: &[Value],
        absorbing: &[Value],
    ) -> Value {
        let zero = self.bits(dtype, 0);
        let test = |x: Value| Test { comparison: Comparison::NotEqual, dtype, operands: [x, zero] };
        if !self.is_avx512() {
            let plain = self.binary(op, x[0], x[1]);
            return absorbing.iter().fold(plain, |result, &factor| {
                let mask = self.mask(test(factor));
                self.binary(Vandps, result, mask)
            });
        }
        for (&factor, masking) in absorbing.iter().zip([Masking::None, Masking::Keep]) {
            self.set_mask_register(test(factor));
            self.mask_last(masking);
        }
        let result = self.binary(op, x[0], x[1]);
        self.mask_last(Masking::Zero);
        result
    }

    pub(super) fn set_mask_register(&mut self, Test { comparison, dtype, operands: [a, b] }: Test) {
        let mnemonic = match dtype {
            F32 => Vcmpps,
            F64 => Vcmppd,
            I32 | Bool => Vpcmpd,
            I64 => Vpcmpq,
        };
        self.push(mnemonic, &[K1.into(), self.whole(a), Arg::Source(b), predicate(comparison)]);
    }
}
