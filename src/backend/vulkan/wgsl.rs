//! A kernel as WGSL text: one invocation for each lane, and one `let` for each instruction.
//!
//! The number of lanes, the number of trips and the operands' offsets are read at run time, so one
//! shader serves many sizes. The members of a bundle each take a row of the grid, and read whatever
//! they differ in from columns of the table: their offsets first. The parts of a merged launch each take a range of the
//! workgroups.

use super::channel::{GUARD_FIRED, LOOP_CUT_SHORT, UNEXPECTED_SUBGROUP};
use super::columns::Columns;
use super::division;
use super::gpu::Team;
use super::memory::element_bytes;
use super::source::{PUSHED_OFFSETS, Shader, Signature, Source, WORKGROUP};
use super::source::{constant, from_words, words};
use crate::compile::{Access, Affine, Instruction, Kernel, Op, Reg, Span, Table};
use crate::ir::{DType, Literal};
use std::ops::Range;

/// A kernel or the members of a bundle, and which of a launch's operands are the first one's.
pub(super) struct Part<'a> {
    pub members: Vec<&'a Kernel>,
    pub operands: Range<usize>,
}

impl Part<'_> {
    /// The most that any member has.
    fn lanes(&self) -> usize {
        self.members.iter().map(|kernel| kernel.lane_count()).max().unwrap_or(0)
    }
}

/// Those of a launch. Several parts each take whole workgroups.
pub(super) fn lanes(parts: &[Part]) -> usize {
    let multiple = if parts.len() > 1 { WORKGROUP } else { 1 };
    parts.iter().map(|part| part.lanes().next_multiple_of(multiple)).sum()
}

/// For each operand, whether it is written.
pub(super) fn writes(parts: &[Part]) -> Vec<bool> {
    let mut writes = vec![false; parts.last().map_or(0, |part| part.operands.end)];
    for Part { members, operands } in parts {
        let stores = members[0].instructions.iter().filter(|instruction| instruction.op.writes());
        stores
            .filter_map(|store| store.op.access())
            .for_each(|access| writes[operands.start + access.operand] = true);
    }
    writes
}

/// The shader for some `parts`, and the columns that a bundle reads after those of the offsets. Only a sole part may be a
/// bundle, or have checks.
pub(super) fn shader(
    parts: &[Part],
    signature: &Signature,
    piece_bytes: usize,
    team: Team,
    exact_division: bool,
) -> (Shader, Vec<Vec<u32>>) {
    let kernels = || parts.iter().map(|part| part.members[0]);
    let instructions = || kernels().flat_map(|kernel| &kernel.instructions);
    let float64 = instructions().any(|instruction| instruction.dtype == DType::F64)
        || signature.arrays.iter().any(|(dtype, _)| *dtype == DType::F64);
    let writes = writes(parts);
    let is_written = |array| {
        signature.operands.iter().zip(&writes).any(|(&holder, &writes)| writes && holder == array)
    };
    let (mut source, mut tables, mut columns) = (Source::default(), Vec::new(), Vec::new());
    let bindings = source.declare(signature, float64, &is_written, piece_bytes);
    // The memory through which a workgroup rotates values.
    let is_rotated = |dtype: &DType| {
        instructions().any(|it| matches!(it.op, Op::Rotate(_)) && it.dtype == *dtype)
    };
    for dtype in DType::ALL.into_iter().filter(is_rotated).filter(|_| team == Team::Workgroup) {
        source.line(format!("var<workgroup> ring_{dtype}: array<{dtype}, {WORKGROUP}>;"));
    }
    if !exact_division && kernels().any(division::divides_f64) {
        source.text += division::ROUTINE;
    }

    let rotates = kernels().any(Kernel::uses_subgroups);
    let subgroup_size = (rotates && team != Team::Workgroup).then(|| team.lanes());
    source.line(format!("@compute @workgroup_size({WORKGROUP})"));
    let mut head =
        "fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u"
            .to_owned();
    if rotates {
        head += ", @builtin(local_invocation_index) local: u32";
    }
    if subgroup_size.is_some() {
        head += ", @builtin(subgroup_id) subgroup: u32, @builtin(subgroup_size) size: u32";
        head += ", @builtin(subgroup_invocation_id) member: u32, @builtin(num_subgroups) subgroups: u32";
    }
    source.open(head + ")");
    let (invocation, mut start) =
        (format!("launch.first + id.x + id.y * grid.x * {WORKGROUP}u"), 0);
    if parts.len() > 1 {
        source.line(format!("let invocation = {invocation};"));
        source.line("if invocation >= launch.lanes { return; }");
    }
    for part in parts {
        let mut writer =
            Writer::new(part, signature, team, exact_division, &mut source, &mut tables);
        if parts.len() > 1 {
            let (end, trips) =
                (start + part.lanes().next_multiple_of(WORKGROUP), part.members[0].trips);
            writer.block(format!("if invocation >= {start}u && invocation < {end}u"), |w| {
                w.body(
                    &format!("invocation - {start}u"),
                    &format!("{}u", part.lanes()),
                    &format!("{trips}u + launch.zero"),
                )
            });
            start = end;
        } else if writer.columns.is_bundle() {
            let count = writer.columns.number(|kernel| kernel.lane_count() as isize);
            let trips = writer.columns.number(|kernel| kernel.trips as isize);
            writer.body("launch.first + id.x", &count, &trips);
            columns = writer.columns.finish();
        } else {
            writer.body(&invocation, "launch.lanes", "launch.trips");
        }
    }
    source.close();
    let constants =
        tables.iter().flat_map(|table| table.iter().flat_map(|&entry| words(entry))).collect();
    (Shader { text: source.text, constants, bindings, float64, subgroup_size }, columns)
}

/// Writes the code of one part.
struct Writer<'a> {
    kernel: &'a Kernel,
    operands: Range<usize>,
    columns: Columns<'a>,
    signature: &'a Signature,
    last_use: Vec<usize>,
    /// The instructions that are checks. Each has two words in the table, after the operands' offsets.
    checks: Vec<usize>,
    team: Team,
    /// Whether the driver's own `f64` division will do.
    exact_division: bool,
    source: &'a mut Source,
    tables: &'a mut Vec<Table>,
}

impl<'a> Writer<'a> {
    fn new(
        Part { members, operands }: &'a Part,
        signature: &'a Signature,
        team: Team,
        exact_division: bool,
        source: &'a mut Source,
        tables: &'a mut Vec<Table>,
    ) -> Self {
        let (kernel, columns, operands) =
            (members[0], Columns::new(members, operands.len()), operands.clone());
        let mut last_use = vec![0; kernel.instructions.len()];
        for (position, instruction) in kernel.instructions.iter().enumerate() {
            instruction.reads().for_each(|reg| last_use[reg.index()] = position);
        }
        let is_check = |&position: &usize| matches!(kernel.instructions[position].op, Op::Check(_));
        let checks = (0..kernel.instructions.len()).filter(is_check).collect();
        Self {
            kernel,
            operands,
            columns,
            signature,
            last_use,
            checks,
            team,
            exact_division,
            source,
            tables,
        }
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.source.line(line);
    }

    fn block(&mut self, head: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        self.source.open(head);
        body(self);
        self.source.close();
    }

    /// Finds the invocation's lane. Those of a team must all get to each rotation, so a team that has no
    /// lanes does the same as the last one, unless its whole workgroup has none.
    fn lane(&mut self, lane: &str, count: &str) {
        if !self.kernel.uses_subgroups() {
            self.line(format!("let lane = {lane};"));
            return self.line(format!("if lane >= {count} {{ return; }}"));
        }
        self.line(format!("let first = {lane} - local;"));
        self.line(format!("if first >= {count} {{ return; }}"));
        let Team::Subgroup(size) = self.team else { return self.line("let lane = first + local;") };
        let subgroups = WORKGROUP / size;
        self.line(format!("if size != {size}u || subgroups != {subgroups}u {{ table[0] = {UNEXPECTED_SUBGROUP}u; }}"));
        self.line(format!(
            "let lane = min(first + subgroup * {size}u, {count} - {size}u) + member % {size}u;"
        ));
    }

    fn rotate(&mut self, x: &str, dtype: DType, by: usize) -> String {
        let Team::Subgroup(size) = self.team else {
            self.line("workgroupBarrier();");
            self.line(format!("ring_{dtype}[local] = {x};"));
            self.line("workgroupBarrier();");
            return format!("ring_{dtype}[(local - {by}u) % {WORKGROUP}u]");
        };
        // Only 32 bits are sure to be shuffled.
        let shuffle = |x: String| format!("subgroupShuffle({x}, (member - {by}u) % {size}u)");
        match dtype {
            DType::Bool => shuffle(format!("u32({x})")) + " != 0u",
            DType::F32 | DType::I32 => shuffle(x.into()),
            DType::F64 | DType::I64 => {
                let [low, high] =
                    [0, 32].map(|bits| shuffle(format!("u32(bitcast<u64>({x}) >> {bits}u)")));
                format!("bitcast<{dtype}>(u64({low}) | (u64({high}) << 32u))")
            }
        }
    }

    /// The code for one `lane` among a `count` of them, whose loop makes these `trips`.
    fn body(&mut self, lane: &str, count: &str, trips: &str) {
        let Kernel { lanes, body, instructions, .. } = self.kernel;
        self.lane(lane, count);
        for axis in 0..lanes.len() {
            let inner =
                |kernel: &Kernel| kernel.lanes[axis + 1..].iter().product::<usize>() as isize;
            let mut position = String::from("lane");
            if axis + 1 < lanes.len() {
                position += &format!(" / {}", self.columns.number(inner));
            }
            if axis > 0 {
                position +=
                    &format!(" % {}", self.columns.number(|kernel| kernel.lanes[axis] as isize));
            }
            self.line(format!("let i{axis} = {position};"));
        }
        for operand in self.operands.clone() {
            let offset = match operand {
                _ if self.columns.is_bundle() => Columns::entry(operand),
                ..PUSHED_OFFSETS => format!("launch.o{operand}"),
                _ => format!("table[launch.table + {operand}u]"),
            };
            self.line(format!("let o{} = {offset};", operand - self.operands.start));
        }
        // Named, since naga would evaluate an operation on literals by its own rules.
        for (position, instruction) in instructions.iter().enumerate() {
            if let Op::Constant(literal) = instruction.op {
                self.line(format!("let v{position} = {};", constant(literal)));
            }
        }
        self.section(0..body.start);
        if !body.is_empty() {
            for position in body.clone().filter(|&position| instructions[position].op == Op::Carry)
            {
                self.line(format!("var c{position} = {};", name(instructions[position].args[0])));
            }
            self.line("var trip = 0u;");
            self.block(format!("for (; trip < {trips}; trip++)"), |w| w.section(body.clone()));
            let stops = body.clone().find(|&at| matches!(instructions[at].op, Op::Stop(_)));
            let more =
                stops.map_or(String::new(), |stop| format!(" && {} < 0", self.position(stop)));
            self.line(format!("if trip != {trips}{more} {{ table[0] = {LOOP_CUT_SHORT}u; }}"));
        }
        self.section(body.end..instructions.len());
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
        let (kernel, exact_division) = (self.kernel, self.exact_division);
        let quotient = || match (dtype, &kernel.instructions[args[1].index()].op) {
            (DType::F64, _) if !exact_division => format!("divide({}, {})", x[0], x[1]),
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
        let in_local = |first: usize, span: Span| match kernel.instructions[args[1].index()].op {
            Op::Local(1) => x[1].clone(),
            _ => format!("{}[{first}u{}]", x[1], further(span, &x[0])),
        };
        let value = match op {
            Op::Constant(_) => unreachable!("constants are written first"),
            Op::FiniteGuard => {
                let (size, infinity) = (&x[0], constant(Literal::new(*dtype, f64::INFINITY)));
                self.line(format!(
                    "if !(abs({size}) < {infinity}) {{ table[0] = {GUARD_FIRED}u; }}"
                ));
                x[0].clone()
            }
            Op::Store(access) => return self.store(position, access, *dtype, "", &x[0]),
            Op::Scatter(access, span) => {
                return self.store(position, access, *dtype, &further(*span, &x[0]), &x[1]);
            }
            Op::Local(1) => return self.line(format!("var v{position}: {dtype};")),
            Op::Local(length) => {
                return self.line(format!("var v{position}: array<{dtype}, {length}>;"));
            }
            Op::Read(first, span) => in_local(*first, *span),
            Op::Write(first, span) => {
                return self.line(format!("{} = {};", in_local(*first, *span), x[2]));
            }
            Op::If => return self.source.open(format!("if {}", x[0])),
            Op::While(_) => return self.source.open(format!("while {}", x[0])),
            Op::End => return self.source.close(),
            Op::Update => return self.line(format!("c{} = {};", args[0].0, x[1])),
            Op::Stop(_) => {
                return self.line(format!("if {} >= 0 {{ break; }}", self.position(position)));
            }
            Op::Rotate(by) => self.rotate(&x[0], *dtype, *by),
            Op::Index(_) => self.position(position),
            Op::Load(access) => self.load(position, access, *dtype, ""),
            Op::Gather(access, span) => self.load(position, access, *dtype, &further(*span, &x[0])),
            Op::Check(_) => {
                let words = self.signature.operands.len()
                    + 2 * self.checks.partition_point(|&p| p < position);
                let word = |i: usize| format!("table[launch.table + {}u]", words + i);
                // A later trip would fail because this one has, and hide the cause.
                let stop = if kernel.is_ordered() { " return;" } else { "" };
                self.line(format!(
                    "if {} {{ table[1] = 1u; {} = 1u; {} = u32({});{stop} }}",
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

    /// That index, as an `i32`.
    fn position(&self, position: usize) -> String {
        format!("i32(launch.zero{})", self.index(position))
    }

    fn load(&self, position: usize, access: &Access, dtype: DType, further: &str) -> String {
        let at = format!("o{}{}{further}", access.operand, self.index(position));
        let element = self.signature.load(self.operands.start + access.operand, &at);
        if dtype == DType::Bool { element + " != 0u" } else { element }
    }

    fn store(
        &mut self,
        position: usize,
        access: &Access,
        dtype: DType,
        further: &str,
        value: &str,
    ) {
        let value = if dtype == DType::Bool { format!("u32({value})") } else { value.into() };
        let at = format!("o{}{}{further}", access.operand, self.index(position));
        let statement = self.signature.store(self.operands.start + access.operand, &at, &value);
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

/// The term that an `index` adds to the first position of a span.
fn further(Span { stride, length }: Span, index: &str) -> String {
    format!(" + {stride}u * min(u32({index}), {}u)", length - 1)
}

fn index_of(kernel: &Kernel, position: usize) -> &Affine {
    kernel.instructions[position].op.index().expect("the members of a bundle have one form")
}

fn name(reg: Reg) -> String {
    format!("v{}", reg.0)
}
