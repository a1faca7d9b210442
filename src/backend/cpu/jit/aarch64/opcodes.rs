//! The instructions that the emitter uses, as in part C4 of the Arm Architecture Reference Manual, with zeros for their
//! registers. Each is one word, so a table takes less code than calls to an encoder would.

use crate::ir::DType;

/// The form of an instruction on four 32-bit elements for the elements of `dtype`.
pub(super) fn sized(word: u32, dtype: DType) -> u32 {
    word | u32::from(dtype.bytes() == 8) << 22
}

// On four floats or integers, unless they are `sized`.
pub(super) const FADD: u32 = 0x4E20_D400;
pub(super) const FSUB: u32 = 0x4EA0_D400;
pub(super) const FMUL: u32 = 0x6E20_DC00;
pub(super) const FDIV: u32 = 0x6E20_FC00;
pub(super) const FMLA: u32 = 0x4E20_CC00;
pub(super) const FNEG: u32 = 0x6EA0_F800;
pub(super) const FABS: u32 = 0x4EA0_F800;
pub(super) const FSQRT: u32 = 0x6EA1_F800;
pub(super) const FRINTN: u32 = 0x4E21_8800;
pub(super) const FCMEQ: u32 = 0x4E20_E400;
pub(super) const FCMEQ_ZERO: u32 = 0x4EA0_D800;
pub(super) const FCMGE: u32 = 0x6E20_E400;
pub(super) const FCMGT: u32 = 0x6EA0_E400;
pub(super) const SCVTF: u32 = 0x4E21_D800;
pub(super) const FCVTZS: u32 = 0x4EA1_B800;
pub(super) const ADD: u32 = 0x4EA0_8400;
pub(super) const SUB: u32 = 0x6EA0_8400;
pub(super) const NEG: u32 = 0x6EA0_B800;
pub(super) const CMEQ: u32 = 0x6EA0_8C00;
pub(super) const CMGE: u32 = 0x4EA0_3C00;
pub(super) const CMGT: u32 = 0x4EA0_3400;
pub(super) const CMTST: u32 = 0x4EA0_8C00;

// On four 32-bit elements.
pub(super) const MUL: u32 = 0x4EA0_9C00;
pub(super) const USHL: u32 = 0x6EA0_4400;
pub(super) const UMIN: u32 = 0x6EA0_6C00;
pub(super) const UMAXP: u32 = 0x6EA0_A400;
pub(super) const UZP1: u32 = 0x4E80_1800;
pub(super) const ZIP1: u32 = 0x4E80_3800;
pub(super) const TRN1: u32 = 0x4E80_2800;
pub(super) const REV64: u32 = 0x4EA0_0800;

// Between two 64-bit elements and the low 32-bit ones.
pub(super) const FCVTL: u32 = 0x0E61_7800;
pub(super) const FCVTN: u32 = 0x0E61_6800;
pub(super) const XTN: u32 = 0x0EA1_2800;
pub(super) const SQXTN: u32 = 0x0EA1_4800;
pub(super) const UMLAL: u32 = 0x2EA0_8000;
/// The sum of each pair of 32-bit elements.
pub(super) const UADDLP: u32 = 0x6EA0_2800;

// On bits.
pub(super) const AND: u32 = 0x4E20_1C00;
pub(super) const BIC: u32 = 0x4E60_1C00;
pub(super) const ORR: u32 = 0x4EA0_1C00;
pub(super) const EOR: u32 = 0x6E20_1C00;
pub(super) const NOT: u32 = 0x6E20_5800;
pub(super) const BSL: u32 = 0x6E60_1C00;
pub(super) const BIT: u32 = 0x6EA0_1C00;
pub(super) const BIF: u32 = 0x6EE0_1C00;
/// `EXT` by eight bytes, which swaps the halves of one register.
pub(super) const EXT_HALF: u32 = 0x6E00_4000;

pub(super) fn shl(element_bits: u32, places: u32) -> u32 {
    0x4F00_5400 | (element_bits + places) << 16
}

pub(super) fn ushr(element_bits: u32, places: u32) -> u32 {
    0x6F00_0400 | (2 * element_bits - places) << 16
}

pub(super) fn sshr(element_bits: u32, places: u32) -> u32 {
    0x4F00_0400 | (2 * element_bits - places) << 16
}

/// `UMOV` of a 32-bit element to a general register.
pub(super) fn umov_word(position: usize) -> u32 {
    0x0E04_3C00 | (position as u32) << 19
}
/// The same for the low 64 bits.
pub(super) const UMOV_LOW: u32 = 0x4E08_3C00;

// Loads and stores with an offset, as `STUR` and `LDUR`.
pub(super) const STORE_GENERAL: u32 = 0xF800_0000;
pub(super) const PREFETCH: u32 = 0xF880_0000;
/// Turns a store into its load, and these into their forms with a scaled offset and with one in a register.
pub(super) const LOAD: u32 = 1 << 22;
pub(super) const SCALED_OFFSET: u32 = 1 << 24;
pub(super) const REGISTER_OFFSET: u32 = 0x0020_6800;

/// The store of the low `bytes` of a vector.
pub(super) fn store_low(bytes: usize) -> u32 {
    if bytes == 16 { 0x3C80_0000 } else { 0x3C00_0000 | bytes.ilog2() << 30 }
}

/// `ST1` of the element of this `size` that starts `offset` bytes into a vector. It takes no offset in memory.
pub(super) fn store_element(size: usize, offset: usize) -> u32 {
    let kind = match size {
        1 => 0,
        4 => 0x8000,
        _ => 0x8400,
    };
    0x0D00_0000 | kind | (offset as u32 / 8) << 30 | (offset as u32 % 8) << 10
}

/// `LD1R`, which fills a vector with one element of this `size`.
pub(super) fn load_repeated(size: usize) -> u32 {
    0x4D40_C000 | size.ilog2() << 10
}

// On general registers. An immediate has 12 bits, from bit 10.
pub(super) const ADD_IMMEDIATE: u32 = 0x9100_0000;
pub(super) const ADD_SHIFTED: u32 = 0x8B00_0000;
/// Turn an addition into a subtraction, and into one that sets the flags.
pub(super) const SUBTRACT: u32 = 1 << 30;
pub(super) const SET_FLAGS: u32 = 1 << 29;
pub(super) const MADD: u32 = 0x9B00_0000;
pub(super) const MOVZ: u32 = 0xD280_0000;
pub(super) const MOVN: u32 = 0x9280_0000;
pub(super) const MOVK: u32 = 0xF280_0000;

// `STP` and `LDP` that push a pair on the stack and pop it: of general registers, and of the low halves of vectors.
pub(super) const PUSH_POP_GENERAL: [u32; 2] = [0xA9BF_03E0, 0xA8C1_03E0];
pub(super) const PUSH_POP_VECTORS: [u32; 2] = [0x6DBF_03E0, 0x6CC1_03E0];

pub(super) const B: u32 = 0x1400_0000;
pub(super) const B_EQ: u32 = 0x5400_0000;
pub(super) const B_NE: u32 = 0x5400_0001;
pub(super) const RET: u32 = 0xD65F_03C0;
