//! WGSL to SPIR-V, patched so that the driver keeps to IEEE 754.

use naga::back::spv::{self, WriterFlags, ZeroInitializeWorkgroupMemoryMode};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use spirv::{Capability, Decoration, ExecutionMode, Op};

/// `strict_widths` are the float widths for which to ask that NaNs, infinities and −0 be kept.
pub(super) fn compile(wgsl: &str, strict_widths: &[u32]) -> Result<Vec<u32>, String> {
    let module = naga::front::wgsl::parse_str(wgsl).map_err(|error| error.emit_to_string(wgsl))?;
    let capabilities = Capabilities::IMMEDIATES
        | Capabilities::FLOAT64
        | Capabilities::SHADER_INT64
        | Capabilities::SUBGROUP;
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    let info = info.map_err(|error| error.emit_to_string(wgsl))?;
    let options = spv::Options {
        lang_version: (1, 5),
        flags: WriterFlags::empty(),
        zero_initialize_workgroup_memory: ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    let words =
        spv::write_vec(&module, &info, &options, None).map_err(|error| error.to_string())?;
    Ok(make_strict(&words, strict_widths))
}

/// By default a driver may reassociate, fuse, and assume that there are no NaNs.
fn make_strict(module: &[u32], widths: &[u32]) -> Vec<u32> {
    let (header, mut rest) = module.split_at(5);
    let mut instructions = Vec::new();
    while let Some(&first) = rest.first() {
        let (words, later) = rest.split_at(first as usize >> 16);
        instructions.push((Op::from_u32(first & 0xFFFF), words));
        rest = later;
    }
    let encode = |op: Op, operands: &[u32]| {
        [&[(operands.len() as u32 + 1) << 16 | op as u32], operands].concat()
    };
    let rounding = instructions.iter().filter(|(op, _)| {
        matches!(op, Some(Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FNegate | Op::FConvert))
    });
    let decorate = |(_, words): &(_, &[u32])| {
        encode(Op::Decorate, &[words[2], Decoration::NoContraction as u32])
    };
    let mut decorations: Vec<_> = rounding.flat_map(decorate).collect();

    // Each addition goes next to an instruction of its own kind, which keeps the sections in order.
    let mut patched = header.to_vec();
    if !widths.is_empty() {
        patched.extend(encode(Op::Capability, &[Capability::SignedZeroInfNanPreserve as u32]));
    }
    for (op, words) in &instructions {
        match op {
            Some(Op::ExecutionMode) => {
                let mode = ExecutionMode::SignedZeroInfNanPreserve as u32;
                patched.extend(
                    widths
                        .iter()
                        .flat_map(|&width| encode(Op::ExecutionMode, &[words[1], mode, width])),
                );
            }
            Some(Op::Decorate) => patched.append(&mut decorations),
            _ => {}
        }
        patched.extend_from_slice(words);
    }
    patched
}
