//! TensorFlow's operations, in terms of ours.
//!
//! Each module has a function `find`, which is its table. To support another operation, add a line
//! to one. A kernel checks its operands first, because a step on the wrong ones would panic.

mod arrange;
mod blocks;
mod linear;
mod normalize;
mod pointwise;
mod reduce;
mod resize;
mod shapes;
mod slices;
mod windows;

use super::problem::{Outcome, ensure};
use super::proto::NodeDef;
use super::tensor::{Kind, Tensor, check_shape};
use crate::ir::{DType, Shape, broadcast_shapes};

#[derive(Clone, Copy)]
pub enum Kernel {
    One(fn(&Call) -> Outcome<Tensor>),
    Many(fn(&Call) -> Outcome<Vec<Tensor>>),
}

pub fn find(op: &str) -> Option<Kernel> {
    let tables = [
        arrange::find,
        blocks::find,
        linear::find,
        normalize::find,
        pointwise::find,
        reduce::find,
        resize::find,
        shapes::find,
        slices::find,
        windows::find,
    ];
    tables.iter().find_map(|find| find(op))
}

impl Kernel {
    pub fn run(self, def: &NodeDef, operands: &[&Tensor]) -> Outcome<Vec<Tensor>> {
        let call = Call { def, operands };
        let results = match self {
            Self::One(kernel) => vec![kernel(&call)?],
            Self::Many(kernel) => kernel(&call)?,
        };
        results.iter().try_for_each(|result| check_shape(result.shape()))?;
        Ok(results)
    }
}

/// A node with its operands.
pub struct Call<'a> {
    def: &'a NodeDef,
    operands: &'a [&'a Tensor],
}

impl<'a> Call<'a> {
    fn operands<const N: usize>(&self) -> Outcome<[&'a Tensor; N]> {
        let given = self.operands.len();
        self.operands.try_into().map_err(|_| format!("it takes {N} operands, but has {given}"))
    }

    /// A flag that is off unless it is given.
    fn has(&self, flag: &str) -> bool {
        self.def.flag(flag).unwrap_or(false)
    }

    /// The axis of `x` that `data_format` gives to the channels.
    fn channel_axis(&self, x: &Tensor) -> Outcome<usize> {
        ensure!(x.rank() >= 2, "{x} has no batch and channels");
        match self.def.text("data_format") {
            None | Some("NHWC" | "NDHWC") => Ok(x.rank() - 1),
            Some("NCHW" | "NCDHW") => Ok(1),
            Some(other) => Err(format!("the data format `{other}` is not supported")),
        }
    }
}

/// The element types that an operation takes.
#[derive(Clone, Copy)]
enum Domain {
    Any,
    /// All but booleans.
    Numeric,
    /// Integers and real floats.
    Ordered,
    /// Floats, real or complex.
    Inexact,
    Float,
    Boolean,
}

impl Domain {
    /// There must be some `tensors`, all of one kind, and that in this domain.
    fn check(self, tensors: &[&Tensor]) -> Outcome<()> {
        let kind @ Kind { dtype, is_complex } = tensors.first().ok_or("it has no operands")?.kind();
        for other in tensors {
            ensure!(other.kind() == kind, "it cannot mix {kind} and {}", other.kind());
        }
        let is_taken = match self {
            Self::Any => true,
            Self::Numeric => dtype != DType::Bool,
            Self::Ordered => dtype != DType::Bool && !is_complex,
            Self::Inexact => dtype.is_float(),
            Self::Float => dtype.is_float() && !is_complex,
            Self::Boolean => dtype == DType::Bool,
        };
        ensure!(is_taken, "it cannot take {kind}");
        Ok(())
    }
}

/// The shape to which all of `shapes` broadcast.
fn broadcast(shapes: &[&[usize]]) -> Outcome<Shape> {
    let common = shapes.iter().try_fold(Shape::new(), |all, next| broadcast_shapes(&all, next));
    let common = common.ok_or_else(|| format!("the shapes {shapes:?} do not broadcast"))?;
    check_shape(&common).map(|()| common)
}

/// The axes of `x` that `list` names, in order and each once.
fn axes_of(x: &Tensor, list: &[i64]) -> Outcome<Shape> {
    let mut axes = list.iter().map(|&axis| x.axis(axis)).collect::<Outcome<Shape>>()?;
    axes.sort_unstable();
    axes.dedup();
    Ok(axes)
}

/// Every axis of `x` but one.
fn axes_but(x: &Tensor, kept: usize) -> Shape {
    (0..x.rank()).filter(|&axis| axis != kept).collect()
}

/// `shape`, with other `lengths` in place of that of `axis`.
fn replaced(shape: &[usize], axis: usize, lengths: &[usize]) -> Vec<usize> {
    [&shape[..axis], lengths, &shape[axis + 1..]].concat()
}
