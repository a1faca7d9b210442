//! Programs as text, one step a line. The alternate form, `{:#}`, adds each step's source line.

use super::Combine;
use super::{
    Associative, DType, Fourier, Indexing, Primitive, Program, Recurrence, Slice, Sweep, System,
    Type, Var,
};
use std::fmt::{self, Debug, Display, Formatter};

impl Display for DType {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&snake_case(self))
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.shape.as_slice() {
            [] => write!(f, "{}", self.dtype),
            shape => write!(f, "{}{shape:?}", self.dtype),
        }
    }
}

impl Display for Primitive {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Constant(literal) if literal.dtype.is_integer() => {
                write!(f, "{}", literal.integer())
            }
            Self::Constant(literal) => write!(f, "{}", literal.value()),
            Self::Iota(_) => f.write_str("iota"),
            Self::Check(fault) => write!(f, "check[{}]", fault.operation),
            Self::Unary(op) => f.write_str(&snake_case(op)),
            Self::Binary(op) => f.write_str(&snake_case(op)),
            Self::Compare(op) => f.write_str(&snake_case(op)),
            Self::Select => f.write_str("select"),
            Self::Cast(_) => f.write_str("cast"),
            Self::StopGradient { .. } => f.write_str("stop_gradient"),
            Self::Mark(mark) => write!(f, "{mark}"),
            Self::Reshape(_) => f.write_str("reshape"),
            Self::Broadcast(_) => f.write_str("broadcast"),
            Self::Permute(axes) => write!(f, "permute{axes:?}"),
            Self::Slice(Slice { axis, start, step, .. }) => {
                write!(f, "slice[axis {axis}, start {start}, step {step}]")
            }
            Self::Concat { axis } => write!(f, "concat[axis {axis}]"),
            Self::Reduce(reduction, axes) => write!(f, "{}{axes:?}", snake_case(reduction)),
            Self::Gather(indexing) => write!(f, "gather[{indexing}]"),
            Self::Update(indexing, Combine::Replace) => write!(f, "put[{indexing}]"),
            Self::Update(indexing, Combine::Add) => write!(f, "accumulate[{indexing}]"),
            Self::Scatter(indexing, _) => write!(f, "scatter[{indexing}]"),
            Self::Fourier(Fourier { axis, inverse, centred }) => {
                let inverse = if *inverse { ", inverse" } else { "" };
                write!(f, "fft[axis {axis}{inverse}{}]", if *centred { ", centred" } else { "" })
            }
            Self::Rotate { shift, subgroup_size } => {
                write!(f, "rotate[{shift} of {subgroup_size}]")
            }
            Self::Argsort => f.write_str("argsort"),
            Self::Solve(solve) => {
                f.write_str(if solve.transposed { "solve_transposed" } else { "solve" })?;
                let System::Triangular { upper, unit } = solve.system else { return Ok(()) };
                let unit = if unit { "unit " } else { "" };
                write!(f, "[{unit}{}]", if upper { "upper" } else { "lower" })
            }
            Self::Decomposition(kind) => write!(f, "decompose[{}]", snake_case(kind)),
            Self::MatMul { absorbing: false } => f.write_str("matmul"),
            Self::MatMul { absorbing: true } => f.write_str("matmul_absorbing"),
            Self::Scan(scan) if scan.sweep.conditional => {
                write!(f, "while[carries {}]", scan.carries)
            }
            Self::Scan(scan) => {
                write!(
                    f,
                    "scan[{}, carries {}, streams {}]",
                    scan.sweep, scan.carries, scan.streams
                )
            }
            Self::Associative(Associative(scan)) => {
                write!(f, "associative_scan[{}, carries {}]", scan.sweep, scan.carries)
            }
            Self::Recurrence(Recurrence { sweep, slopes: false, .. }) => {
                write!(f, "sum_scan[{sweep}]")
            }
            Self::Recurrence(Recurrence { sweep, terms: false, .. }) => {
                write!(f, "product_scan[{sweep}]")
            }
            Self::Recurrence(Recurrence { sweep, .. }) => write!(f, "linear_recurrence[{sweep}]"),
            Self::Call(call) if call.branches.len() == 1 => f.write_str("checkpoint"),
            Self::Call(_) => f.write_str("cond"),
            Self::Named(named) => named.fmt(f),
            Self::Host(host) => host.fmt(f),
        }
    }
}

impl Display for Sweep {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let flags =
            [(self.reverse, ", reverse"), (self.parallel, ", parallel"), (self.mapped, ", mapped")];
        write!(f, "length {}", self.length)?;
        flags.iter().filter(|(is_set, _)| *is_set).try_for_each(|(_, name)| f.write_str(name))
    }
}

impl Display for Indexing {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.batch {
            0 => write!(f, "axis {}", self.axis),
            batch => write!(f, "axis {}, batch {batch}", self.axis),
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.print(f, 0)
    }
}

impl Program {
    /// Variables are `a0, a1, …` at the top, `b0, b1, …` in a loop's body, and so on.
    fn print(&self, f: &mut Formatter, depth: usize) -> fmt::Result {
        let letter = char::from(b'a' + (depth % 26) as u8);
        let name = |var: &Var| format!("{letter}{}", var.0);
        let names = |vars: &[Var]| vars.iter().map(name).collect::<Vec<_>>().join(", ");
        let declare = |vars: &[Var]| {
            let declarations = vars.iter().map(|var| format!("{}: {}", name(var), self[*var]));
            declarations.collect::<Vec<_>>().join(", ")
        };
        let indent = "    ".repeat(depth);
        writeln!(f, "|{}| {{", declare(&self.inputs))?;
        for step in &self.steps {
            write!(f, "{indent}    {} = {}", declare(&step.outputs), step.primitive)?;
            if !step.inputs.is_empty() {
                write!(f, " {}", names(&step.inputs))?;
            }
            for program in step.primitive.programs() {
                f.write_str(" ")?;
                program.print(f, depth + 1)?;
            }
            if f.alternate() {
                write!(f, "  // {}", step.source.site)?;
            }
            writeln!(f)?;
        }
        write!(f, "{indent}    {}\n{indent}}}", names(&self.outputs))
    }
}

fn snake_case(variant: &impl Debug) -> String {
    let mut text = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && !text.is_empty() {
            text.push('_');
        }
        text.push(letter.to_ascii_lowercase());
    }
    text
}
