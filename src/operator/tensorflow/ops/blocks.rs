//! Operations that move blocks of space to the batch or the channels, and back.
//!
//! TensorFlow writes a dilated convolution as a plain one between `SpaceToBatchND` and its inverse.

use super::Call;
use super::Kernel::{self, One};
use crate::ir::Shape;
use crate::operator::tensorflow::problem::{Outcome, ensure};
use crate::operator::tensorflow::tensor::{Tensor, check_shape, shape_of};

pub fn find(op: &str) -> Option<Kernel> {
    Some(One(match op {
        "SpaceToBatchND" => space_to_batch,
        "BatchToSpaceND" => batch_to_space,
        "SpaceToDepth" => |c| with_channels_last(c, space_to_depth),
        "DepthToSpace" => |c| with_channels_last(c, depth_to_space),
        _ => return None,
    }))
}

/// The tensor, the block's length along each axis after the first, and the margins of those axes.
fn operands<'a>(call: &Call<'a>) -> Outcome<(&'a Tensor, Shape, Vec<[usize; 2]>)> {
    let [x, block, margins] = call.operands()?;
    let block = block.as_shape()?;
    ensure!(block.len() < x.rank() && !block.contains(&0), "the block {block:?} does not fit {x}");
    let margins = super::arrange::margins(block.len(), margins)?;
    Ok((x, block, margins))
}

/// `[batch, n₁·b₁, …, rest…]`, once padded, becomes `[b₁·…·batch, n₁, …, rest…]`.
fn space_to_batch(call: &Call) -> Outcome<Tensor> {
    let (x, block, margins) = operands(call)?;
    let (batch, count) = (x.shape()[0], block.len());
    let (mut split, mut result) = (vec![batch], vec![batch * block.iter().product::<usize>()]);
    for ((length, [before, after]), &step) in x.shape()[1..].iter().zip(&margins).zip(&block) {
        let padded = before + length + after;
        ensure!(padded % step == 0, "the block {block:?} does not divide {x} once it is padded");
        split.extend([padded / step, step]);
        result.push(padded / step);
    }
    [&mut split, &mut result].into_iter().for_each(|shape| shape.extend(&x.shape()[1 + count..]));
    check_shape(&split)?;
    let [within, among] = [2, 1].map(|first| (first..=2 * count).step_by(2));
    let order = Shape::from_iter(within.chain([0]).chain(among).chain(2 * count + 1..split.len()));
    Ok(x.map(|x| {
        let padded = margins.iter().zip(1..).fold(x, |x, (&[a, b], axis)| x.pad(axis, a, b));
        padded.reshape(&split).permute(&order).reshape(&result)
    }))
}

/// The inverse of [`space_to_batch`], which crops where that pads.
fn batch_to_space(call: &Call) -> Outcome<Tensor> {
    let (x, block, margins) = operands(call)?;
    let (size, count) = (block.iter().product::<usize>(), block.len());
    ensure!(x.shape()[0] % size == 0, "the block {block:?} does not divide the batch of {x}");
    let mut joined = x.shape().to_vec();
    joined[0] /= size;
    let split = [&block[..], &joined].concat();
    for ((length, [before, after]), step) in joined[1..].iter_mut().zip(&margins).zip(&block) {
        *length *= step;
        ensure!(before + after <= *length, "the crops {margins:?} are wider than the result");
    }
    check_shape(&split)?;
    let pairs = (0..count).flat_map(|axis| [count + 1 + axis, axis]);
    let order =
        Shape::from_iter([count].into_iter().chain(pairs).chain(2 * count + 1..split.len()));
    Ok(x.map(|x| {
        let whole = x.reshape(&split).permute(&order).reshape(&joined);
        margins
            .iter()
            .zip(1..)
            .fold(whole, |x, (&[a, b], axis)| x.narrow(axis, a, joined[axis] - a - b))
    }))
}

/// The shapes before and after the third and the fourth of six axes change places.
type Exchange = Option<([usize; 6], [usize; 4])>;

fn space_to_depth([n, h, w, c]: [usize; 4], b: usize) -> Exchange {
    (h % b == 0 && w % b == 0).then(|| ([n, h / b, b, w / b, b, c], [n, h / b, w / b, b * b * c]))
}

fn depth_to_space([n, h, w, c]: [usize; 4], b: usize) -> Exchange {
    (c % (b * b) == 0).then(|| ([n, h, w, b, b, c / (b * b)], [n, h * b, w * b, c / (b * b)]))
}

fn with_channels_last(call: &Call, shapes: fn([usize; 4], usize) -> Exchange) -> Outcome<Tensor> {
    let [x] = call.operands()?;
    let (channels, block) = (call.channel_axis(x)?, call.def.integer("block_size").unwrap_or(0));
    let side = shape_of(&[block, block])?[0];
    ensure!(x.rank() == 4 && side > 0, "blocks of {block} do not fit {x}");
    let images = x.map(|x| x.move_axis(channels, 3));
    let (split, result) = shapes(std::array::from_fn(|axis| images.shape()[axis]), side)
        .ok_or_else(|| format!("blocks of {block} do not divide {x}"))?;
    check_shape(&split)?;
    Ok(images.map(|x| x.reshape(&split).move_axis(2, 3).reshape(&result).move_axis(3, channels)))
}
