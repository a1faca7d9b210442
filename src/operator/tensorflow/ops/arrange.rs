//! Operations that move, repeat, join and pad elements.

use super::Domain::Any;
use super::Kernel::{self, One};
use super::shapes::permutation;
use super::{Call, axes_of, replaced};
use crate::ir::{DType, Shape, Value};
use crate::operator::tensorflow::problem::{Outcome, ensure};
use crate::operator::tensorflow::tensor::{
    LONGEST_LIST, Tensor, axis_among, check_shape, shape_of,
};

pub fn find(op: &str) -> Option<Kernel> {
    Some(One(match op {
        "Reshape" => reshape,
        "Squeeze" => squeeze,
        "ExpandDims" => |c| c.operands().and_then(|[x, axis]| expanded(x, axis.integer()?)),
        "Transpose" => |c| {
            let [x, order] = c.operands()?;
            let order = permutation(order)?;
            ensure!(order.len() == x.rank(), "{order:?} is not an order of the axes of {x}");
            Ok(x.map(|x| x.permute(&order)))
        },
        "ReverseV2" => |c| {
            let [x, axes] = c.operands()?;
            let axes = axes_of(x, &axes.integers()?)?;
            Ok(x.map(|x| axes.iter().copied().fold(x, Value::flip)))
        },
        "Roll" => roll,
        "Tile" => tile,
        "ConcatV2" => |c| {
            let (axis, parts) = c.operands.split_last().ok_or("it has no operands")?;
            concat(parts, axis.integer()?)
        },
        "Pack" => |c| {
            let axis = c.def.integer("axis").unwrap_or(0);
            let parts =
                c.operands.iter().map(|x| expanded(x, axis)).collect::<Outcome<Vec<_>>>()?;
            concat(&Vec::from_iter(&parts), axis)
        },
        "DynamicStitch" => stitch,
        "Pad" => |c| {
            let [x, widths] = c.operands()?;
            let widths = margins(x.rank(), widths)?;
            Ok(x.map(|x| widths.iter().zip(0..).fold(x, |x, (&[a, b], axis)| x.pad(axis, a, b))))
        },
        "PadV2" => pad_with_value,
        "MirrorPad" => |c| {
            let [x, widths] = c.operands()?;
            Ok(mirror(c, x.shape(), margins(x.rank(), widths)?)?(x))
        },
        "MirrorPadGrad" => |c| {
            let [g, widths] = c.operands()?;
            let widths = margins(g.rank(), widths)?;
            let inner = g.shape().iter().zip(&widths).map(|(n, [a, b])| n.saturating_sub(a + b));
            let x = Tensor::filled(g.kind(), &Shape::from_iter(inner), 0.0);
            g.pulled_back(&x, mirror(c, x.shape(), widths)?)
        },
        _ => return None,
    }))
}

fn reshape(call: &Call) -> Outcome<Tensor> {
    let [x, sizes] = call.operands()?;
    let given = sizes.integers()?;
    let mut sizes = given.clone();
    let open = sizes.iter().position(|&size| size == -1);
    open.inspect(|&axis| sizes[axis] = 1);
    let mut shape = shape_of(&sizes)?;
    if let Some(axis) = open {
        // Lengths of zero are left out on both sides, where there are any in the new shape.
        let is_empty = shape.contains(&0);
        let size =
            |shape: &[usize]| shape.iter().filter(|&&n| n > 0 || !is_empty).product::<usize>();
        shape[axis] = size(x.shape()) / size(&shape);
    }
    ensure!(shape.iter().product::<usize>() == x.len(), "it cannot reshape {x} to {given:?}");
    Ok(x.reshape(&shape))
}

fn squeeze(call: &Call) -> Outcome<Tensor> {
    let [x] = call.operands()?;
    let named = axes_of(x, call.def.integers("squeeze_dims").unwrap_or_default())?;
    ensure!(named.iter().all(|&axis| x.shape()[axis] == 1), "it cannot squeeze {named:?} of {x}");
    let goes = |axis| if named.is_empty() { x.shape()[axis] == 1 } else { named.contains(&axis) };
    Ok(x.reshape(&Shape::from_iter((0..x.rank()).filter(|&a| !goes(a)).map(|a| x.shape()[a]))))
}

fn expanded(x: &Tensor, axis: i64) -> Outcome<Tensor> {
    let axis = axis_among(x.rank() + 1, axis)?;
    Ok(x.map(|x| x.insert_axis(axis)))
}

fn roll(call: &Call) -> Outcome<Tensor> {
    let [x, shifts, axes] = call.operands()?;
    ensure!(shifts.len() == axes.len(), "it has {} shifts for {} axes", shifts.len(), axes.len());
    let mut turns = vec![0; x.rank()];
    for (shift, axis) in shifts.integers()?.into_iter().zip(axes.integers()?) {
        let axis = x.axis(axis)?;
        let len = x.shape()[axis].max(1);
        turns[axis] = (turns[axis] + shift.rem_euclid(len as i64) as usize) % len;
    }
    Ok(x.map(|x| turns.iter().zip(0..).fold(x, |x, (&turn, axis)| x.roll(axis, turn))))
}

fn tile(call: &Call) -> Outcome<Tensor> {
    let [x, copies] = call.operands()?;
    let copies = copies.as_shape()?;
    ensure!(copies.len() == x.rank(), "it cannot tile {x} by {copies:?}");
    let each = |lengths: fn(usize, usize) -> Vec<usize>| {
        Shape::from_iter(copies.iter().zip(x.shape()).flat_map(|(&k, &n)| lengths(k, n)))
    };
    let (apart, repeated, whole) =
        (each(|_, n| vec![1, n]), each(|k, n| vec![k, n]), each(|k, n| vec![k * n]));
    check_shape(&whole)?;
    Ok(x.map(|x| x.reshape(&apart).broadcast(&repeated).reshape(&whole)))
}

fn concat(parts: &[&Tensor], axis: i64) -> Outcome<Tensor> {
    Any.check(parts)?;
    let (first, axis) = (parts[0], parts[0].axis(axis)?);
    for part in parts {
        let across = |x: &Tensor| replaced(x.shape(), axis, &[]);
        let fits = part.rank() == first.rank() && across(part) == across(first);
        ensure!(fits, "it cannot join {first} and {part} along axis {axis}");
    }
    Ok(Tensor::merge(parts, |parts| Value::concat(parts, axis)))
}

/// `result[indices[m][i…]] = data[m][i…]`, where the last to write a row wins. Other rows are zero.
fn stitch(call: &Call) -> Outcome<Tensor> {
    let (indices, data) = call.operands.split_at(call.operands.len() / 2);
    ensure!(indices.len() == data.len(), "it needs data for each list of indices");
    Any.check(data)?;
    let row = data[0].shape().get(indices[0].rank()..).unwrap_or_default();
    let mut rows = vec![Tensor::filled(data[0].kind(), &[&[1], row].concat(), 0.0)];
    let (mut sources, mut count) = (Vec::new(), 0);
    for (indices, data) in indices.iter().zip(data) {
        ensure!(data.shape() == [indices.shape(), row].concat(), "{data} does not fit {indices}");
        for index in indices.integers()? {
            let at = usize::try_from(index).ok().filter(|&at| at < LONGEST_LIST);
            let at = at.ok_or_else(|| format!("the index {index} is out of range"))?;
            count += 1;
            sources.resize(sources.len().max(at + 1), 0);
            sources[at] = count;
        }
        rows.push(data.reshape(&[&[indices.len()], row].concat()));
    }
    let (table, sources) = (concat(&Vec::from_iter(&rows), 0)?, Tensor::list(DType::I32, sources));
    Ok(Tensor::compute([&table, &sources], |[table, sources]| {
        table.map(|x| x.take(0, sources.re()))
    }))
}

fn pad_with_value(call: &Call) -> Outcome<Tensor> {
    let [x, widths, fill] = call.operands()?;
    Any.check(&[x, fill])?;
    ensure!(fill.rank() == 0, "it pads with one number, not {fill}");
    let widths = margins(x.rank(), widths)?;
    check_shape(&Shape::from_iter(x.shape().iter().zip(&widths).map(|(n, [a, b])| a + n + b)))?;
    Ok(Tensor::merge(&[x, fill], |values| {
        widths.iter().zip(0..).fold(values[0], |x, (&[before, after], axis)| {
            let margin =
                |n| (n > 0).then(|| values[1].broadcast(&replaced(&x.shape(), axis, &[n])));
            let parts = [margin(before), Some(x), margin(after)].into_iter().flatten();
            Value::concat(&Vec::from_iter(parts), axis)
        })
    }))
}

/// The padding before and after each of `count` axes.
pub fn margins(count: usize, widths: &Tensor) -> Outcome<Vec<[usize; 2]>> {
    ensure!(widths.shape() == [count, 2], "the paddings {widths} do not fit {count} axes");
    let length = |width| shape_of(&[width]).map(|shape| shape[0]);
    widths.integers()?.chunks(2).map(|pair| Ok([length(pair[0])?, length(pair[1])?])).collect()
}

/// The function that pads a tensor of this `shape` with its own mirror image.
fn mirror(
    call: &Call,
    shape: &[usize],
    widths: Vec<[usize; 2]>,
) -> Outcome<impl Fn(&Tensor) -> Tensor + use<>> {
    let edge = match call.def.text("mode").unwrap_or_default() {
        "REFLECT" => 1,
        "SYMMETRIC" => 0,
        other => return Err(format!("the mode `{other}` is not supported")),
    };
    let fits = |(&n, pair): (&usize, &[usize; 2])| pair.iter().all(|&w| w == 0 || w + edge <= n);
    ensure!(
        shape.iter().zip(&widths).all(fits),
        "the paddings {widths:?} are wider than {shape:?}"
    );
    Ok(move |x: &Tensor| {
        x.map(|x| {
            widths.iter().zip(0..).fold(x, |x, (&[before, after], axis)| {
                let image = |x, width| (width > 0).then(|| Value::narrow(x, axis, edge, width));
                let (head, tail) =
                    (image(x, before).map(|x| x.flip(axis)), image(x.flip(axis), after));
                Value::concat(&Vec::from_iter([head, Some(x), tail].into_iter().flatten()), axis)
            })
        })
    })
}
