//! `f64` division for drivers whose own cannot be trusted.
//!
//! Vulkan promises `f64` only the precision of `f32`. On AMD's GPUs, Mesa computes `a · (1 / b)`, so
//! that 49/49 is not 1 and 1e308/1e308 is 0.

use crate::compile::{Kernel, Op};
use crate::ir::DType;

/// Defines `divide`, which gives the CPU's bits.
pub(super) const ROUTINE: &str = include_str!("division.wgsl");

pub(super) fn divides_f64(kernel: &Kernel) -> bool {
    let mut instructions = kernel.instructions.iter();
    instructions
        .any(|step| step.dtype == DType::F64 && matches!(step.op, Op::Div | Op::DivAbsorbing))
}
