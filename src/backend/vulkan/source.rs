//! What the text of every shader has: its bindings, the ways to reach them, and its constants.

use super::memory::element_bytes;
use crate::ir::{DType, Literal};

pub(super) const WORKGROUP: usize = 64;
/// Every device has 32 words of push constants. Five describe the launch, and the rest are the first
/// operands' offsets, which are far quicker to compile there than as loads from the table.
pub(super) const PUSHED_WORDS: usize = 32;
pub(super) const PUSHED_OFFSETS: usize = PUSHED_WORDS - 5;

/// How a kernel's operands are bound.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Signature {
    /// The element type of each array, and the number of pieces that it is in.
    pub arrays: Vec<(DType, usize)>,
    /// For each operand, the array that holds it.
    pub operands: Vec<usize>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Shader {
    pub text: String,
    /// The words that it expects in the table, after the operands' offsets and two words for each check.
    pub constants: Vec<u32>,
    pub bindings: usize,
    pub float64: bool,
    /// The size of subgroup that it relies on, if it shuffles.
    pub subgroup_size: Option<usize>,
}

impl Shader {
    /// One that is not written from a kernel, and that computes on numbers of this `dtype`.
    pub fn of_routine(source: Source, bindings: usize, dtype: DType) -> Self {
        Self {
            text: source.text,
            constants: Vec::new(),
            bindings,
            float64: dtype == DType::F64,
            subgroup_size: None,
        }
    }
}

#[derive(Default)]
pub(super) struct Source {
    pub text: String,
    depth: usize,
}

impl Source {
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text += &"    ".repeat(self.depth);
        self.text += line.as_ref();
        self.text.push('\n');
    }

    pub fn open(&mut self, head: impl AsRef<str>) {
        self.line(format!("{} {{", head.as_ref()));
        self.depth += 1;
    }

    pub fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }

    pub fn block(&mut self, head: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        self.open(head);
        body(self);
        self.close();
    }

    /// The entry point of a routine. Its `body` has the number of its workgroup under this `name`, and `local` within that.
    pub fn main_by_workgroups(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        self.line(format!("@compute @workgroup_size({WORKGROUP})"));
        let head = "fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, \
                    @builtin(local_invocation_index) local: u32)";
        self.block(head, |w| {
            w.line(format!("let {name} = launch.first / {WORKGROUP}u + id.x + id.y * grid.x;"));
            w.line(format!("if {name} >= launch.lanes / {WORKGROUP}u {{ return; }}"));
            body(w);
        });
    }

    /// Begins a shader, and returns the number of its bindings. A dispatch runs the lanes from
    /// `launch.first` up to `launch.lanes`.
    pub fn declare(
        &mut self,
        signature: &Signature,
        float64: bool,
        is_written: &dyn Fn(usize) -> bool,
        piece_bytes: usize,
    ) -> usize {
        if float64 {
            self.line("enable wgpu_f64;");
        }
        let pushed =
            (0..signature.operands.len().min(PUSHED_OFFSETS)).map(|i| format!(", o{i}: u32"));
        let pushed: String = pushed.collect();
        self.line(format!(
            "struct Launch {{ table: u32, first: u32, lanes: u32, trips: u32, zero: u32{pushed} }}"
        ));
        self.line("var<immediate> launch: Launch;");
        self.line("@group(0) @binding(0) var<storage, read_write> table: array<u32>;");
        self.arrays(signature, is_written, piece_bytes)
    }

    /// An array in pieces gets functions that choose the piece.
    fn arrays(
        &mut self,
        signature: &Signature,
        is_written: &dyn Fn(usize) -> bool,
        piece_bytes: usize,
    ) -> usize {
        let mut binding = 1;
        for (array, &(dtype, pieces)) in signature.arrays.iter().enumerate() {
            let written = is_written(array);
            let mode = if written { "read_write" } else { "read" };
            let ty = if dtype == DType::Bool { "u32".into() } else { dtype.to_string() };
            for piece in 0..pieces {
                self.line(format!("@group(0) @binding({binding}) var<storage, {mode}> a{array}_{piece}: array<{ty}>;"));
                binding += 1;
            }
            let length = piece_bytes / element_bytes(dtype);
            let mut choose = |head: String, action: &dyn Fn(String) -> String| {
                self.block(head, |w| {
                    for piece in (1..pieces).rev() {
                        let (start, element) =
                            (piece * length, format!("a{array}_{piece}[i % {length}u]"));
                        w.line(format!("if i >= {start}u {{ {} }}", action(element)));
                    }
                    w.line(action(format!("a{array}_0[i]")));
                });
            };
            if pieces > 1 {
                choose(format!("fn load{array}(i: u32) -> {ty}"), &|element| {
                    format!("return {element};")
                });
            }
            if pieces > 1 && written {
                choose(format!("fn store{array}(i: u32, x: {ty})"), &|element| {
                    format!("{element} = x; return;")
                });
            }
        }
        binding
    }
}

impl Signature {
    /// The element at a position in the array that holds an operand.
    pub fn load(&self, operand: usize, position: &str) -> String {
        match self.operands[operand] {
            array if self.arrays[array].1 > 1 => format!("load{array}({position})"),
            array => format!("a{array}_0[{position}]"),
        }
    }

    pub fn store(&self, operand: usize, position: &str, value: &str) -> String {
        match self.operands[operand] {
            array if self.arrays[array].1 > 1 => format!("store{array}({position}, {value});"),
            array => format!("a{array}_0[{position}] = {value};"),
        }
    }
}

/// The bits of a float, the low word first.
pub(super) fn words(literal: Literal) -> Vec<u32> {
    let bits = literal.value().to_bits();
    match literal.dtype {
        DType::F64 => vec![bits as u32, (bits >> 32) as u32],
        _ => vec![(literal.value() as f32).to_bits()],
    }
}

pub(super) fn from_words(dtype: DType, word: impl Fn(usize) -> String) -> String {
    match dtype {
        DType::F64 => format!("bitcast<f64>(u64({}) | (u64({}) << 32u))", word(0), word(1)),
        _ => format!("bitcast<f32>({})", word(0)),
    }
}

/// Zeros, infinities and NaN are hidden behind a run-time zero, or compilers fold them wrongly.
pub(super) fn constant(literal: Literal) -> String {
    let value = literal.value();
    match literal.dtype {
        DType::Bool => (value != 0.0).to_string(),
        DType::I64 if literal.integer() == i64::MIN => format!("i64({} - 1)", i64::MIN + 1),
        DType::I32 | DType::I64 => format!("{}({})", literal.dtype, literal.integer()),
        DType::F32 if (value as f32).is_normal() => format!("{:?}f", value as f32),
        DType::F64 if value.is_normal() => format!("{value:?}lf"),
        dtype => from_words(dtype, |i| format!("launch.zero | {:#x}u", words(literal)[i])),
    }
}
