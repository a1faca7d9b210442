//! Kernels as text, one instruction a line. The lane axes are `i`, `j`, `k`, …, and the trip is `t`.

use super::{Access, Kernel, Op};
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

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let name = |axis: usize| match axis {
            _ if axis == self.lanes.len() => "t".into(),
            ..6 => char::from(b'i' + axis as u8).into(),
            _ => format!("i{axis}"),
        };
        let element =
            |Access { operand, index }: &Access| format!("${operand}[{}]", index.spelled(name));
        writeln!(f, "lanes {:?} {{", self.lanes)?;
        for (position, instruction) in self.instructions.iter().enumerate() {
            let (op, is_inside) = (&instruction.op, self.body.contains(&position));
            if is_inside && position == self.body.start {
                writeln!(f, "    for t in 0..{} {{", self.trips)?;
            }
            f.write_str(if is_inside { "        " } else { "    " })?;
            if !matches!(op, Op::Store(_) | Op::Stop(_)) {
                write!(f, "r{position}: {} = ", instruction.dtype)?;
            }
            match op {
                Op::Constant(literal) => write!(f, "{}", Primitive::Constant(*literal)),
                Op::Index(index) | Op::Stop(index) => write!(f, "{op} {}", index.spelled(name)),
                Op::Load(access) | Op::Store(access) => write!(f, "{op} {}", element(access)),
                Op::Gather { access, stride, length } => {
                    write!(f, "{op} {}, stride {stride}, length {length},", element(access))
                }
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
