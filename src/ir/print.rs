//! Programs as text, one step a line. The alternate form, `{:#}`, adds each step's source line.

use super::{DType, Primitive, Program, Slice, Type, Var};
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
            Self::Constant(literal) => write!(f, "{}", literal.value()),
            Self::Unary(op) => f.write_str(&snake_case(op)),
            Self::Binary(op) => f.write_str(&snake_case(op)),
            Self::Compare(op) => f.write_str(&snake_case(op)),
            Self::Select => f.write_str("select"),
            Self::Cast(_) => f.write_str("cast"),
            Self::StopGradient { .. } => f.write_str("stop_gradient"),
            Self::Reshape(_) => f.write_str("reshape"),
            Self::Broadcast(_) => f.write_str("broadcast"),
            Self::Permute(axes) => write!(f, "permute{axes:?}"),
            Self::Slice(Slice { axis, start, step, .. }) => {
                write!(f, "slice[axis {axis}, start {start}, step {step}]")
            }
            Self::Concat { axis } => write!(f, "concat[axis {axis}]"),
            Self::Sum(axes) => write!(f, "sum{axes:?}"),
            Self::MatMul { absorbing: false } => f.write_str("matmul"),
            Self::MatMul { absorbing: true } => f.write_str("matmul_absorbing"),
            Self::Scan(scan) => {
                let direction = if scan.sweep.reverse { ", reverse" } else { "" };
                let (length, carries, streams) = (scan.sweep.length, scan.carries, scan.streams);
                write!(f, "scan[length {length}, carries {carries}, streams {streams}{direction}]")
            }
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
            if let Primitive::Scan(scan) = &step.primitive {
                f.write_str(" ")?;
                scan.body.print(f, depth + 1)?;
            }
            if f.alternate() {
                write!(f, "  // {}", step.site)?;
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
