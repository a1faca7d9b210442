//! The shaders of a stable radix sort, eight bits at a time from the least significant. `radix.wgsl` has its stages.
//!
//! The device itself skips a pass whose digit never varies, and all of them if the keys are in order. So small or sorted
//! indices cost little, and the host never waits.

use super::memory::element_bytes;
use super::source::{Shader, Signature, Source, WORKGROUP};
use crate::compile::RadixSort;
use crate::ir::DType;

/// The operands after the keys: the result, then those of [`RadixSort::scratch`].
const ARRAYS: [&str; 7] =
    ["result", "spare", "result_bits", "spare_bits", "counts", "totals", "flags"];
/// An invocation adds up the counts of this many tiles, until a whole workgroup shares a digit.
const TILES_EACH: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    Clear,
    Survey,
    Count,
    Accumulate,
    Distribute,
}

/// The dispatches in order, each with the words that it reads after its operands' offsets.
pub(super) fn stages(sort: RadixSort, keys: DType) -> impl Iterator<Item = (Stage, [u32; 3])> {
    let pass =
        |place| [Stage::Count, Stage::Accumulate, Stage::Distribute].map(|stage| (stage, place));
    let all = [(Stage::Clear, 0), (Stage::Survey, 0)]
        .into_iter()
        .chain((0..element_bytes(keys)).flat_map(pass));
    all.map(move |(stage, place)| {
        (stage, [sort.length, place, sharers(sort)].map(|word| word as u32))
    })
}

/// The invocations that share the counts of one digit.
fn sharers(sort: RadixSort) -> usize {
    sort.tiles().div_ceil(TILES_EACH).next_power_of_two().min(WORKGROUP)
}

impl Stage {
    /// Its invocations, and the entries that each of them handles.
    pub fn extents(self, sort: RadixSort) -> [usize; 2] {
        match self {
            Self::Clear => [WORKGROUP, 1],
            Self::Accumulate => [
                sort.rows * RadixSort::DIGITS * sharers(sort),
                sort.tiles().div_ceil(sharers(sort)),
            ],
            _ => [sort.rows * sort.tiles() * WORKGROUP, RadixSort::TILE / WORKGROUP],
        }
    }
}

pub(super) fn shader(stage: Stage, signature: &Signature, piece_bytes: usize) -> Shader {
    let (mut w, dtype) = (Source::default(), signature.arrays[0].0);
    let is_written = |array| signature.operands[1..].contains(&array);
    let bindings = w.declare(signature, dtype == DType::F64, &is_written, piece_bytes);
    let bytes = element_bytes(dtype);
    let constants = [
        ("WORKGROUP", WORKGROUP),
        ("TILE", RadixSort::TILE),
        ("DIGITS", RadixSort::DIGITS),
        ("PASSES", bytes),
    ];
    constants.iter().for_each(|(name, value)| w.line(format!("const {name} = {value}u;")));
    w.line(format!(
        "fn parameter(i: u32) -> u32 {{ return table[launch.table + {}u + i]; }}",
        1 + ARRAYS.len()
    ));
    for (operand, name) in (1..).zip(ARRAYS) {
        let at = format!("launch.o{operand} + i");
        w.line(format!(
            "fn read_{name}(i: u32) -> u32 {{ return bitcast<u32>({}); }}",
            signature.load(operand, &at)
        ));
        w.line(format!(
            "fn write_{name}(i: u32, x: u32) {{ {} }}",
            signature.store(operand, &at, "bitcast<i32>(x)")
        ));
    }

    w.line(format!("alias Key = u{};", 8 * bytes));
    w.block("fn sortable(at: u32) -> Key", |w| {
        w.line(format!("let bits = bitcast<Key>({});", signature.load(0, "launch.o0 + at")));
        w.line(format!("let sign = Key(1) << {}u;", 8 * bytes - 1));
        if !dtype.is_float() {
            return w.line("return bits ^ sign;");
        }
        // The two zeros are equal, and every NaN comes last.
        let infinity = if dtype == DType::F32 {
            f32::INFINITY.to_bits().into()
        } else {
            f64::INFINITY.to_bits()
        };
        w.line("let size = bits & ~sign;");
        w.line("let signed_size = select(sign + size, sign - size, bits >= sign);");
        w.line(format!("return select(signed_size, ~Key(0), size > Key({infinity:#x}));"));
    });
    w.text += include_str!("radix.wgsl");

    let function = match stage {
        Stage::Clear => "clear",
        Stage::Survey => "survey",
        Stage::Count => "count",
        Stage::Accumulate => "accumulate",
        Stage::Distribute => "distribute",
    };
    w.main_by_workgroups("unit", |w| w.line(format!("{function}(unit, local);")));
    Shader::of_routine(w, bindings, dtype)
}
