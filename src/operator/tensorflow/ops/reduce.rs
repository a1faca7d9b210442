//! Reductions over axes.

use super::Domain::{self, Float, Numeric, Ordered};
use super::Kernel::{self, One};
use super::{Call, axes_of};
use crate::ir::{Binary, Reduction, Value};
use crate::operator::tensorflow::number::Number;
use crate::operator::tensorflow::problem::Outcome;
use crate::operator::tensorflow::tensor::Tensor;

pub fn find(op: &str) -> Option<Kernel> {
    Some(One(match op {
        "Sum" => |c| reduce(c, Numeric, |x, axes| x.map(|x| x.sum(axes))),
        "Max" => |c| reduce(c, Ordered, |x, axes| x.map(|x| extreme(x, Reduction::Max, axes))),
        "Min" => |c| reduce(c, Ordered, |x, axes| x.map(|x| extreme(x, Reduction::Min, axes))),
        "Mean" => |c| reduce(c, Numeric, |x, axes| x.map(|x| mean(x, axes))),
        "Prod" => |c| reduce(c, Numeric, product),
        "Softmax" => |c| along_last(c, |x, axis| x.softmax(axis)),
        "LogSoftmax" => |c| {
            along_last(c, |x, axis| {
                // Large logits would otherwise round the logarithm away.
                let gaps = x - x.stop_gradient(None).max(&[axis]).insert_axis(axis);
                gaps - gaps.exp().sum(&[axis]).log().insert_axis(axis)
            })
        },
        _ => return None,
    }))
}

fn along_last(call: &Call, f: for<'b> fn(Value<'b>, usize) -> Value<'b>) -> Outcome<Tensor> {
    let [x] = call.operands()?;
    Float.check(&[x])?;
    let last = x.axis(-1)?;
    Ok(x.map(|x| f(x, last)))
}

fn reduce(
    call: &Call,
    domain: Domain,
    f: for<'b> fn(Number<'b>, &[usize]) -> Number<'b>,
) -> Outcome<Tensor> {
    let [x, axes] = call.operands()?;
    domain.check(&[x])?;
    let axes = &axes_of(x, &axes.integers()?)?[..];
    let kept = if call.has("keep_dims") { axes } else { &[] };
    Ok(Tensor::compute([x], |[x]| f(x, axes).map(|y| y.restore_axes(kept))))
}

/// Equal extremes share the derivative evenly, as they do in TensorFlow.
fn extreme<'b>(x: Value<'b>, reduction: Reduction, axes: &[usize]) -> Value<'b> {
    if !x.dtype().is_float() {
        return x.reduce(reduction, axes);
    }
    let fixed = x.stop_gradient(None);
    let y = fixed.reduce(reduction, axes);
    let ties = fixed.equal(y.restore_axes(axes));
    let steps = x.binary(Binary::Gap, fixed).unless(!ties, 0.0);
    y + steps.sum(axes) / ties.cast(x.dtype()).sum(axes).maximum(1.0)
}

/// That of integers is rounded towards zero.
pub fn mean<'b>(x: Value<'b>, axes: &[usize]) -> Value<'b> {
    let count: f64 = axes.iter().map(|&axis| x.shape()[axis] as f64).product();
    x.sum(axes) / if x.dtype().is_float() { count } else { count.max(1.0) }
}

/// Multiplies one half by the other until one element is left. So no derivative divides.
fn product<'b>(x: Number<'b>, axes: &[usize]) -> Number<'b> {
    let mut rows = x.map(|x| x.merge_last(axes).move_axis(x.rank() - axes.len(), 0));
    loop {
        let len = rows.re().shape()[0];
        if len == 1 {
            return rows.map(|x| x.row(0));
        }
        let half = len.div_ceil(2).max(1);
        let even = rows.map(|x| x.pad(0, 0, 2 * half - len));
        let even = even.unless(!even.re().positions(0).less(len as f64), even.full_like(1.0));
        rows = even.map(|x| x.narrow(0, 0, half)) * even.map(|x| x.narrow(0, half, half));
    }
}
