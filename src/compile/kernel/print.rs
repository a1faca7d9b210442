//! Kernels as text, one instruction a line. The lane axes are `i`, `j`, `k`, …, and the trip is `t`.

use super::{Access, Kernel, Mapping, Op, Span};
use crate::ir::Primitive;
use std::fmt::{self, Display, Formatter};

/// Its name alone.
impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let variant = format!("{self:?}");
        let name = variant.split(|letter: char| !letter.is_alphanumeric()).next();
        f.write_str(&name.unwrap_or_default().to_lowercase())
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "stride {}, length {}", self.stride, self.length)
    }
}

fn lane(axis: usize) -> String {
    if axis < 6 { char::from(b'i' + axis as u8).into() } else { format!("i{axis}") }
}

impl Display for Mapping {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Some(axis) = self.vector_axis else { return f.write_str("in scalars") };
        write!(f, "in blocks of {} × {} lanes along {}", self.vectors, self.width(), lane(axis))?;
        self.row_axis.iter().try_for_each(|&axis| write!(f, ", in rows along {}", lane(axis)))?;
        self.inner.iter().try_for_each(|&axis| write!(f, ", each over all {}", lane(axis)))
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let name = |axis: usize| if axis == self.lanes.len() { "t".into() } else { lane(axis) };
        let element =
            |Access { operand, index }: &Access| format!("${operand}[{}]", index.spelled(name));
        writeln!(f, "lanes {:?} {{", self.lanes)?;
        let mut depth = 1;
        for (position, instruction) in self.instructions.iter().enumerate() {
            let (op, is_inside) = (&instruction.op, self.body.contains(&position));
            if is_inside && position == self.body.start {
                writeln!(f, "    for t in 0..{} {{", self.trips)?;
            }
            let opens = matches!(op, Op::If | Op::While(_));
            depth -= usize::from(*op == Op::End);
            f.write_str(&"    ".repeat(depth + usize::from(is_inside)))?;
            depth += usize::from(opens);
            if !(op.writes() || opens || matches!(op, Op::Stop(_) | Op::Write(..) | Op::End)) {
                write!(f, "r{position}: {} = ", instruction.dtype)?;
            }
            match op {
                Op::Constant(literal) => write!(f, "{}", Primitive::Constant(*literal)),
                Op::Index(index) | Op::Stop(index) => write!(f, "{op} {}", index.spelled(name)),
                Op::Load(access) | Op::Store(access) => write!(f, "{op} {}", element(access)),
                Op::Gather(access, span) | Op::Scatter(access, span) => {
                    write!(f, "{op} {}, {span},", element(access))
                }
                Op::Read(first, span) | Op::Write(first, span) => {
                    write!(f, "{op} {first}, {span},")
                }
                Op::Local(length) => write!(f, "{op} of {length}"),
                Op::Rotate(shift) => write!(f, "{op} by {shift}"),
                _ => write!(f, "{op}"),
            }?;
            instruction.args.iter().try_for_each(|reg| write!(f, " r{}", reg.0))?;
            instruction.guard.iter().try_for_each(|reg| write!(f, " if r{}", reg.0))?;
            f.write_str(if is_inside && position + 1 == self.body.end {
                "\n    }\n"
            } else {
                "\n"
            })?;
        }
        f.write_str("}")
    }
}
