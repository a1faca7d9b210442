//! A kernel as WGSL text: one invocation for each lane, and one `let` for each instruction.
//!
//! The number of lanes, the number of trips and the operands' offsets are read at run time, so one
//! shader serves many sizes. The members of a bundle each take a row of the grid, and read whatever
//! they differ in from columns of the table: their offsets first.

use super::columns::Columns;
use super::memory::element_bytes;
use crate::compile::{Access, Affine, Instruction, Kernel, Op, Reg, Table};
use crate::ir::{DType, Literal};
use std::ops::Range;

pub(super) const WORKGROUP: usize = 64;
/// Every device has 32 words of push constants. Four describe the launch, and the rest are the first
/// operands' offsets, which are far quicker to compile there than as loads from the table.
pub(super) const PUSHED_WORDS: usize = 32;
pub(super) const PUSHED_OFFSETS: usize = PUSHED_WORDS - 4;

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
    /// The instructions that are checks. Each has two words in the table, after the operands' offsets.
    pub checks: Vec<usize>,
    /// The words that it expects after those.
    pub constants: Vec<u32>,
    pub bindings: usize,
    pub float64: bool,
}

/// The shader for a kernel or a bundle, and the columns that it reads after those of the offsets.
pub(super) fn shader(
    members: &[&Kernel],
    signature: &Signature,
    piece_bytes: usize,
) -> (Shader, Vec<Vec<u32>>) {
    let kernel = members[0];
    let mut last_use = vec![0; kernel.instructions.len()];
    for (position, instruction) in kernel.instructions.iter().enumerate() {
        instruction.reads().for_each(|reg| last_use[reg.index()] = position);
    }
    let is_check = |&position: &usize| matches!(kernel.instructions[position].op, Op::Check(_));
    let checks = (0..kernel.instructions.len()).filter(is_check).collect();
    let mut writer = Writer {
        kernel,
        columns: Columns::new(members, signature.operands.len()),
        signature,
        last_use,
        checks,
        text: String::new(),
        depth: 0,
        tables: Vec::new(),
    };
    let float64 = kernel.instructions.iter().any(|instruction| instruction.dtype == DType::F64)
        || signature.arrays.iter().any(|(dtype, _)| *dtype == DType::F64);
    if float64 {
        writer.line("enable wgpu_f64;");
    }
    let pushed = (0..signature.operands.len().min(PUSHED_OFFSETS)).map(|i| format!(", o{i}: u32"));
    let pushed: String = pushed.collect();
    writer
        .line(format!("struct Launch {{ table: u32, lanes: u32, trips: u32, zero: u32{pushed} }}"));
    writer.line("var<immediate> launch: Launch;");
    writer.line("@group(0) @binding(0) var<storage, read_write> table: array<u32>;");
    let bindings = writer.arrays(piece_bytes);
    writer.main();
    let constants = writer
        .tables
        .iter()
        .flat_map(|table| table.iter().flat_map(|&entry| words(entry)))
        .collect();
    let Writer { text, checks, columns, .. } = writer;
    (Shader { text, checks, constants, bindings, float64 }, columns.finish())
}

struct Writer<'a> {
    kernel: &'a Kernel,
    columns: Columns<'a>,
    signature: &'a Signature,
    last_use: Vec<usize>,
    checks: Vec<usize>,
    text: String,
    depth: usize,
    tables: Vec<Table>,
}

impl Writer<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text += &"    ".repeat(self.depth);
        self.text += line.as_ref();
        self.text.push('\n');
    }

    fn block(&mut self, head: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        self.line(format!("{} {{", head.as_ref()));
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.line("}");
    }

    /// Declares the bindings and returns their number. An array in pieces gets functions that
    /// choose the piece.
    fn arrays(&mut self, piece_bytes: usize) -> usize {
        let mut binding = 1;
        for (array, &(dtype, pieces)) in self.signature.arrays.iter().enumerate() {
            let writes = |i: &Instruction| matches!(&i.op, Op::Store(a) if self.signature.operands[a.operand] == array);
            let written = self.kernel.instructions.iter().any(writes);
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

    fn main(&mut self) {
        let Kernel { lanes, body, instructions, .. } = self.kernel;
        self.line(format!("@compute @workgroup_size({WORKGROUP})"));
        let head = "fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u)";
        self.block(head, |w| {
            let (lane, count, trips) = match w.columns.is_bundle() {
                true => (
                    "id.x".into(),
                    w.columns.number(|own| own.lane_count() as isize),
                    w.columns.number(|own| own.trips as isize),
                ),
                false => (
                    format!("id.x + id.y * grid.x * {WORKGROUP}u"),
                    "launch.lanes".into(),
                    "launch.trips".into(),
                ),
            };
            w.line(format!("let lane = {lane};"));
            w.line(format!("if lane >= {count} {{ return; }}"));
            for axis in 0..lanes.len() {
                let inner = |own: &Kernel| own.lanes[axis + 1..].iter().product::<usize>() as isize;
                let mut position = String::from("lane");
                if axis + 1 < lanes.len() {
                    position += &format!(" / {}", w.columns.number(inner));
                }
                if axis > 0 {
                    position += &format!(" % {}", w.columns.number(|own| own.lanes[axis] as isize));
                }
                w.line(format!("let i{axis} = {position};"));
            }
            for operand in 0..w.signature.operands.len() {
                let offset = match operand {
                    _ if w.columns.is_bundle() => Columns::entry(operand),
                    ..PUSHED_OFFSETS => format!("launch.o{operand}"),
                    _ => format!("table[launch.table + {operand}u]"),
                };
                w.line(format!("let o{operand} = {offset};"));
            }
            // Named, since naga would evaluate an operation on literals by its own rules.
            for (position, instruction) in instructions.iter().enumerate() {
                if let Op::Constant(literal) = instruction.op {
                    w.line(format!("let v{position} = {};", constant(literal)));
                }
            }
            w.section(0..body.start);
            if !body.is_empty() {
                for position in
                    body.clone().filter(|&position| instructions[position].op == Op::Carry)
                {
                    w.line(format!("var c{position} = {};", name(instructions[position].args[0])));
                }
                w.line("var trip = 0u;");
                w.block(format!("for (; trip < {trips}; trip++)"), |w| w.section(body.clone()));
                w.line(format!("if trip != {trips} {{ table[0] = 1u; }}"));
            }
            w.section(body.end..instructions.len());
        });
    }

    /// Guarded instructions go in an `if`, and what is used after it is declared before it.
    fn section(&mut self, range: Range<usize>) {
        let instructions = &self.kernel.instructions;
        let positions: Vec<_> =
            range.filter(|&p| !matches!(instructions[p].op, Op::Constant(_))).collect();
        for run in positions.chunk_by(|&a, &b| instructions[a].guard == instructions[b].guard) {
            let Some(guard) = instructions[run[0]].guard else {
                run.iter().for_each(|&position| self.statement(position, "let "));
                continue;
            };
            let escapes = |w: &Self, position: usize| w.last_use[position] > run[run.len() - 1];
            for &position in run {
                if escapes(self, position) {
                    self.line(format!("var v{position}: {};", instructions[position].dtype));
                }
            }
            self.block(format!("if {}", name(guard)), |w| {
                run.iter().for_each(|&position| {
                    w.statement(position, if escapes(w, position) { "" } else { "let " })
                });
            });
        }
    }

    fn statement(&mut self, position: usize, keyword: &str) {
        let Instruction { op, args, dtype, .. } = &self.kernel.instructions[position];
        let x: Vec<_> = args.iter().copied().map(name).collect();
        let (word, fraction, bias) =
            if *dtype == DType::F32 { ("u32", 23, 127) } else { ("u64", 52, 1023) };
        let bits = |x: &str| format!("bitcast<{word}>({x})");
        let float = |bits: String| format!("bitcast<{dtype}>({bits})");
        let infix = |symbol: &str| format!("{} {symbol} {}", x[0], x[1]);
        let absorbing = |value: String, absorbed: String| {
            format!("select({value}, {}, {absorbed})", constant(Literal::new(*dtype, 0.0)))
        };
        // Vulkan promises an `f32` quotient only for divisors up to 2¹²⁶. NVIDIA gives 0 past that.
        let quotient = || match (dtype, &self.kernel.instructions[args[1].index()].op) {
            (_, Op::Constant(divisor)) if divisor.value().abs() < 1e37 => infix("/"),
            (DType::F32, _) => {
                let scale = format!("select(1f, 0.25f, abs({}) > 1e37f)", x[1]);
                format!("({} * {scale}) / ({} * {scale})", x[0], x[1])
            }
            _ => infix("/"),
        };
        // An addition that no compiler can see through keeps a bit operation apart from a select.
        // LLVM 15 miscompiles a select between a three-way one and its own operand, on AVX-512.
        let bitwise = |expression: String| match dtype {
            DType::Bool => expression,
            _ => format!("({expression}) + {dtype}(launch.zero)"),
        };
        // For the same reason, this adds the sign where it could set it.
        let copysign = |size: &str, sign: &str| {
            let top = 8 * element_bytes(*dtype) - 1;
            float(format!(
                "{} + (({} >> {top}u) << ({top}u + launch.zero))",
                bits(size),
                bits(sign)
            ))
        };
        let value = match op {
            Op::Constant(_) => unreachable!("constants are written first"),
            Op::Store(access) => return self.store(position, access, *dtype, &x[0]),
            Op::Update => return self.line(format!("c{} = {};", args[0].0, x[1])),
            Op::Index(_) => format!("i32(launch.zero{})", self.index(position)),
            Op::Load(access) => self.load(position, access, *dtype, ""),
            Op::Gather { access, stride, length } => self.load(
                position,
                access,
                *dtype,
                &format!(" + {stride}u * min(u32({}), {}u)", x[0], length - 1),
            ),
            Op::Check(_) => {
                let words = self.signature.operands.len()
                    + 2 * self.checks.partition_point(|&p| p < position);
                let word = |i: usize| format!("table[launch.table + {}u]", words + i);
                self.line(format!(
                    "if {} {{ table[1] = 1u; {} = 1u; {} = u32({}); }}",
                    x[0],
                    word(0),
                    word(1),
                    x[1]
                ));
                x[2].clone()
            }
            Op::Carry => format!("c{position}"),
            Op::Last => format!("c{}", self.kernel.instructions[args[0].index()].args[0].0),
            Op::Copy => x[0].clone(),
            Op::Cast => format!("{dtype}({})", x[0]),
            Op::Neg => format!("-({})", x[0]),
            Op::Abs => format!("abs({})", x[0]),
            Op::Sqrt => format!("sqrt({})", x[0]),
            // Without AVX-512, Mesa 22 rounds an `f64` as if it had the digits of an `f32`. Adding 2⁵²
            // leaves no room for a fraction.
            Op::Round if *dtype == DType::F64 => {
                let (size, shifter) =
                    (format!("abs({})", x[0]), constant(Literal::new(*dtype, 2_f64.powi(52))));
                let nearest = copysign(&format!("({size} + {shifter}) - {shifter}"), &x[0]);
                format!("select({}, {nearest}, {size} < {shifter})", x[0])
            }
            Op::Round => format!("round({})", x[0]),
            Op::Pow2 => float(format!("{word}(u32(i32({}) + {bias})) << {fraction}u", x[0])),
            Op::Exponent => {
                format!("{dtype}(i32(u32(({} << 1u) >> {}u)) - {bias})", bits(&x[0]), fraction + 1)
            }
            Op::Mantissa => {
                let (mask, one) = ((1_u64 << fraction) - 1, (bias as u64) << fraction);
                float(format!("({} & {word}({mask:#x})) | {word}({one:#x})", bits(&x[0])))
            }
            Op::CopySign => copysign(&format!("abs({})", x[0]), &x[1]),
            Op::Lookup(table) => self.lookup(table, *dtype, &x[0]),
            Op::Add => infix("+"),
            Op::Sub => infix("-"),
            Op::Mul => infix("*"),
            Op::Div => quotient(),
            Op::MulAdd => format!("fma({}, {}, {})", x[0], x[1], x[2]),
            Op::MulAbsorbing => absorbing(infix("*"), format!("({} == 0) | ({} == 0)", x[0], x[1])),
            Op::DivAbsorbing => absorbing(quotient(), format!("{} == 0", x[0])),
            Op::Less => infix("<"),
            Op::LessEqual => infix("<="),
            Op::Equal => infix("=="),
            Op::And => bitwise(infix("&")),
            Op::Or => bitwise(infix("|")),
            Op::Xor if *dtype == DType::Bool => infix("!="),
            Op::Xor => bitwise(infix("^")),
            Op::Not if *dtype == DType::Bool => format!("!{}", x[0]),
            Op::Not => bitwise(format!("~{}", x[0])),
            Op::ShiftLeft => format!("{} << u32({})", x[0], x[1]),
            Op::ShiftRight => format!("i32(u32({}) >> u32({}))", x[0], x[1]),
            Op::Select => format!("select({}, {}, {})", x[2], x[1], x[0]),
        };
        self.line(format!("{keyword}v{position} = {value};"));
    }

    /// The terms of the index of the instruction at `position`, each with its sign.
    fn index(&self, position: usize) -> String {
        let lanes = self.kernel.lanes.len();
        let variables = (0..lanes).map(|axis| format!("i{axis}")).chain(["trip".into()]);
        let strides = variables.enumerate().map(|(axis, variable)| {
            self.columns.term(|own| index_of(own, position).stride(axis), &variable)
        });
        let strides: String = strides.collect();
        strides + &self.columns.term(|own| index_of(own, position).offset, "")
    }

    /// The array that an access is in, whether that is in pieces, and the position there.
    fn locate(&self, position: usize, Access { operand, .. }: &Access) -> (usize, bool, String) {
        let array = self.signature.operands[*operand];
        (array, self.signature.arrays[array].1 > 1, format!("o{operand}{}", self.index(position)))
    }

    fn load(&self, position: usize, access: &Access, dtype: DType, further: &str) -> String {
        let element = match self.locate(position, access) {
            (array, true, position) => format!("load{array}({position}{further})"),
            (array, false, position) => format!("a{array}_0[{position}{further}]"),
        };
        if dtype == DType::Bool { element + " != 0u" } else { element }
    }

    fn store(&mut self, position: usize, access: &Access, dtype: DType, value: &str) {
        let value = if dtype == DType::Bool { format!("u32({value})") } else { value.into() };
        let statement = match self.locate(position, access) {
            (array, true, position) => format!("store{array}({position}, {value});"),
            (array, false, position) => format!("a{array}_0[{position}] = {value};"),
        };
        let ignored = (0..self.kernel.lanes.len()).filter(|&axis| access.index.stride(axis) == 0);
        match ignored.map(|axis| format!("i{axis} == 0u")).collect::<Vec<_>>().join(" && ").as_str()
        {
            "" => self.line(statement),
            first => self.line(format!("if {first} {{ {statement} }}")),
        }
    }

    /// The position depends on data, so it is clamped: a stray read can crash a driver.
    fn lookup(&mut self, table: &Table, dtype: DType, position: &str) -> String {
        if !self.tables.contains(table) {
            self.tables.push(table.clone());
        }
        let earlier = self.tables.iter().take_while(|other| *other != table);
        let earlier: usize = earlier.map(|other| other.len() * words(other[0]).len()).sum();
        let (start, size, last) = (
            self.signature.operands.len() + 2 * self.checks.len() + earlier,
            words(table[0]).len(),
            table.len() - 1,
        );
        let word = |i| {
            format!(
                "table[launch.table + {}u + {size}u * min(u32({position}), {last}u)]",
                start + i
            )
        };
        from_words(dtype, word)
    }
}

fn index_of(kernel: &Kernel, position: usize) -> &Affine {
    kernel.instructions[position].op.index().expect("the members of a bundle have one form")
}

fn name(reg: Reg) -> String {
    format!("v{}", reg.0)
}

/// The bits of a float, the low word first.
fn words(literal: Literal) -> Vec<u32> {
    let bits = literal.value().to_bits();
    match literal.dtype {
        DType::F64 => vec![bits as u32, (bits >> 32) as u32],
        _ => vec![(literal.value() as f32).to_bits()],
    }
}

fn from_words(dtype: DType, word: impl Fn(usize) -> String) -> String {
    match dtype {
        DType::F64 => format!("bitcast<f64>(u64({}) | (u64({}) << 32u))", word(0), word(1)),
        _ => format!("bitcast<f32>({})", word(0)),
    }
}

/// Zeros, infinities and NaN are hidden behind a run-time zero, or compilers fold them wrongly.
fn constant(literal: Literal) -> String {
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
