//! Instructions to bytes, through iced-x86.

use super::super::isa;
use super::super::listing::{Arg, Args, Condition, Label, Operand, Value};
use super::{AVX512_BYTES, control};
use iced_x86::{Code, Encoder, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// The first byte of every AVX-512 instruction.
const EVEX: u8 = 0x62;

/// What becomes of the lanes that are off in the mask register `k1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Masking {
    None,
    Keep,
    Zero,
}

/// Vector register `number`, seen as this many `bytes` wide.
fn vector(number: usize, bytes: usize) -> Register {
    let first = match bytes {
        ..=16 => Register::XMM0,
        32 => Register::YMM0,
        _ => Register::ZMM0,
    };
    first + number as u32
}

pub(crate) struct Assembler {
    encoder: Encoder,
    position: usize,
    instructions: usize,
    has_avx512: bool,
    labels: FxHashMap<usize, usize>,
    /// Where each jump ends, and where it goes.
    jumps: Vec<(usize, Label)>,
}

/// A mnemonic, and the class of each operand.
type Form = (Mnemonic, u32, Masking);

thread_local! {
    static ENCODINGS: RefCell<FxHashMap<Form, Code>> = RefCell::default();
}

impl isa::Encoder for Assembler {
    type Opcode = (Mnemonic, Masking);
    type Special = Register;

    fn registers(bytes: usize) -> usize {
        if bytes == AVX512_BYTES { 32 } else { 16 }
    }

    fn new(bytes: usize) -> Self {
        let ((labels, jumps), has_avx512) = (Default::default(), bytes == AVX512_BYTES);
        Self { encoder: Encoder::new(64), position: 0, instructions: 0, has_avx512, labels, jumps }
    }

    fn commute(
        (mnemonic, _): &mut Self::Opcode,
        args: &mut Args,
        in_memory: impl Fn(Value) -> bool,
        is_dead: impl Fn(Value) -> bool,
    ) {
        use Mnemonic::*;
        let is_spare = |value: Value| is_dead(value) && !in_memory(value);
        match (*mnemonic, &args[..]) {
            (
                Vaddps | Vaddpd | Vmulps | Vmulpd | Vandps | Vorps | Vxorps | Vpaddd | Vpmulld,
                &[_, Arg::Read(a, bytes), Arg::Source(b)],
            ) if in_memory(a) => (args[1], args[2]) = (Arg::Read(b, bytes), Arg::Source(a)),
            (
                Vfmadd213ps | Vfmadd213pd,
                &[Arg::Replace(result, a), Arg::Read(b, bytes), Arg::Source(c)],
            ) => {
                let (a, b) = if is_spare(b) || in_memory(a) { (b, a) } else { (a, b) };
                let (forms, [first, second, third]) = match (is_spare(a), in_memory(b)) {
                    (true, false) => ([Vfmadd213ps, Vfmadd213pd], [a, b, c]),
                    (true, true) => ([Vfmadd132ps, Vfmadd132pd], [a, c, b]),
                    (false, _) => ([Vfmadd231ps, Vfmadd231pd], [c, a, b]),
                };
                *mnemonic = forms[usize::from(*mnemonic == Vfmadd213pd)];
                let order =
                    [Arg::Replace(result, first), Arg::Read(second, bytes), Arg::Source(third)];
                args.copy_from_slice(&order);
            }
            _ => {}
        }
    }

    fn copy(&mut self, to: Operand, from: Operand) {
        self.emit((Mnemonic::Vmovups, Masking::None), &[to, from]);
    }

    fn emit(&mut self, (mnemonic, masking): Self::Opcode, operands: &[Operand]) {
        let mut instruction = instruction(operands, masking);
        let classes = operands.iter().fold(0, |classes, &operand| 16 * classes + class(operand));
        instruction.set_code(ENCODINGS.with_borrow_mut(|known| {
            let find = || find(mnemonic, instruction, operands.len());
            *known.entry((mnemonic, classes, masking)).or_insert_with(find)
        }));
        let length = self.encoder.encode(&instruction, 0).expect("it has encoded this form before");
        if cfg!(debug_assertions) && !self.has_avx512 {
            let bytes = self.encoder.take_buffer();
            assert_ne!(bytes[self.position], EVEX, "{} needs AVX-512", mnemonic as u32);
            self.encoder.set_buffer(bytes);
        }
        self.position += length;
        self.instructions += 1;
    }

    fn place(&mut self, label: Label) {
        self.labels.insert(label.0, self.position);
    }

    fn jump(&mut self, condition: Condition, to: Label) {
        let opcode = match condition {
            Condition::Zero => 0x84,
            Condition::NotZero => 0x85,
        };
        let bytes = [0x0F, opcode, 0, 0, 0, 0];
        bytes.into_iter().for_each(|byte| self.encoder.write_u8(byte));
        self.position += bytes.len();
        self.instructions += 1;
        self.jumps.push((self.position, to));
    }

    fn instructions(&self) -> usize {
        self.instructions
    }

    fn finish(mut self) -> Vec<u8> {
        let mut bytes = self.encoder.take_buffer();
        for (end, label) in self.jumps {
            let distance = self.labels[&label.0] as i32 - end as i32;
            bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
        bytes
    }
}

/// An encoding that takes these operands, and that needs AVX-512 only if they all do.
fn find(mnemonic: Mnemonic, mut instruction: Instruction, operands: usize) -> Code {
    // No operand tells a return to a 16-bit address from the usual one.
    let candidates =
        Code::values().filter(|&code| code.mnemonic() == mnemonic && code != Code::Retnw);
    let encodings = candidates.filter_map(|code| {
        let mut encoder = Encoder::new(64);
        instruction.set_code(code);
        let fits =
            instruction.op_count() as usize == operands && encoder.encode(&instruction, 0).is_ok();
        fits.then(|| (encoder.take_buffer()[0] == EVEX, code))
    });
    let found = encodings.min_by_key(|&(is_evex, _)| is_evex).map(|(_, code)| code);
    found.unwrap_or_else(|| unreachable!("{mnemonic:?} has no such form"))
}

/// Operands of one class have the same encodings.
fn class(operand: Operand) -> u32 {
    use Register::*;
    match operand {
        Operand::Vector(number, bytes) => class(Operand::Special(vector(number, bytes))),
        Operand::Special(register) => {
            let firsts = [AL, AX, EAX, RAX, XMM0, XMM16, YMM0, YMM16, ZMM0, K0];
            firsts.partition_point(|&first| first <= register) as u32
        }
        Operand::Memory(_) => 11,
        Operand::Byte(_) => 12,
        Operand::Integer(_) => 13,
        Operand::Long(_) => 14,
    }
}

fn instruction(operands: &[Operand], masking: Masking) -> Instruction {
    let mut instruction = Instruction::default();
    for (position, &operand) in (0..).zip(operands) {
        let kind = match operand {
            Operand::Vector(number, bytes) => {
                instruction.set_op_register(position, vector(number, bytes));
                OpKind::Register
            }
            Operand::Special(register) => {
                instruction.set_op_register(position, register);
                OpKind::Register
            }
            Operand::Memory(address) => {
                instruction.set_memory_base(control::register(address.base));
                if address.scale > 0 {
                    instruction.set_memory_index(Register::RAX);
                    instruction.set_memory_index_scale(address.scale);
                }
                instruction.set_memory_displacement64(i64::from(address.displacement) as u64);
                // The encoder widens this as needed.
                instruction.set_memory_displ_size(1);
                OpKind::Memory
            }
            Operand::Byte(byte) => {
                instruction.set_immediate8(byte);
                OpKind::Immediate8
            }
            Operand::Integer(integer) => {
                instruction.set_immediate32to64(integer.into());
                OpKind::Immediate32to64
            }
            Operand::Long(long) => {
                instruction.set_immediate64(long as u64);
                OpKind::Immediate64
            }
        };
        instruction.set_op_kind(position, kind);
    }
    if masking != Masking::None {
        instruction.set_op_mask(Register::K1);
        instruction.set_zeroing_masking(masking == Masking::Zero);
    }
    instruction
}
