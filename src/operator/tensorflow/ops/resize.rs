//! Resizing images of `[batch, height, width, channels]`. Each gradient op is a pullback.
//!
//! Positions are found in single precision, as in TensorFlow, since rounding decides which pixel is nearest.

use super::Call;
use super::Domain::{Float, Ordered};
use super::Kernel::{self, One};
use crate::ir::{DType, Data, Shape};
use crate::operator::tensorflow::problem::{Outcome, ensure};
use crate::operator::tensorflow::tensor::{LONGEST_LIST, Tensor, check_shape};
use crate::run::{Leaf, apply_one};

pub fn find(op: &str) -> Option<Kernel> {
    Some(One(match op {
        "ResizeBilinear" => |c| {
            let [x, size] = c.operands()?;
            Ok(Resize::new(c, x, &size.as_shape()?)?.bilinear(x))
        },
        "ResizeNearestNeighbor" => |c| {
            let [x, size] = c.operands()?;
            Ok(Resize::new(c, x, &size.as_shape()?)?.nearest(x))
        },
        "ResizeBilinearGrad" => |c| {
            let [g, x] = c.operands()?;
            Float.check(&[x])?;
            let resize = Resize::new(c, x, g.shape().get(1..3).unwrap_or_default())?;
            g.pulled_back(x, |x| resize.bilinear(x))
        },
        "ResizeNearestNeighborGrad" => |c| {
            let [g, size] = c.operands()?;
            let x = Tensor::filled(g.kind(), &resized(g, &size.as_shape()?)?, 0.0);
            let resize = Resize::new(c, &x, &g.shape()[1..3])?;
            g.pulled_back(&x, |x| resize.nearest(x))
        },
        _ => return None,
    }))
}

/// The shape of `x` with another height and width.
fn resized(x: &Tensor, size: &[usize]) -> Outcome<Shape> {
    let (&[batch, rows, columns, channels], &[height, width]) = (x.shape(), size) else {
        return Err(format!("it cannot resize {x} to {size:?}"));
    };
    let is_valid = [rows, columns, height, width].iter().all(|n| (1..=LONGEST_LIST).contains(n));
    ensure!(is_valid, "it cannot resize {x} to {size:?}: a side has 1 to {LONGEST_LIST} pixels");
    let shape = Shape::from_iter([batch, height, width, channels]);
    // The width changes first.
    check_shape(&[batch, rows, width, channels]).and(check_shape(&shape)).map(|()| shape)
}

struct Resize {
    shape: Shape,
    aligns_corners: bool,
    /// Where in a pixel its centre is: 0.5, or 0 in TensorFlow 1's convention.
    centre: f32,
}

impl Resize {
    fn new(call: &Call, x: &Tensor, size: &[usize]) -> Outcome<Self> {
        Ordered.check(&[x])?;
        let (aligns_corners, is_centred) =
            (call.has("align_corners"), call.has("half_pixel_centers"));
        ensure!(!(aligns_corners && is_centred), "it cannot align both corners and centres");
        Ok(Self { shape: resized(x, size)?, aligns_corners, centre: 0.5 * f32::from(is_centred) })
    }

    /// For each pixel of the result along an `axis`, where its centre is among `length` pixels.
    fn positions(&self, axis: usize, length: usize) -> impl Iterator<Item = f32> {
        let count = self.shape[axis];
        let ends = usize::from(self.aligns_corners && count > 1);
        let scale = (length - ends) as f32 / (count - ends) as f32;
        (0..count).map(move |pixel| (pixel as f32 + self.centre) * scale)
    }

    fn nearest(&self, x: &Tensor) -> Tensor {
        let round = if self.aligns_corners { f32::round } else { f32::floor };
        Tensor::from([2, 1].into_iter().fold(x.re().clone(), |x, axis| {
            let length = x.shape()[axis];
            let nearest = pixels(self.positions(axis, length).map(round), length);
            apply_one([&x, &nearest], |[x, nearest]| x.take(axis, nearest))
        }))
    }

    /// The result is `float32`, whatever `x` is.
    fn bilinear(&self, x: &Tensor) -> Tensor {
        Tensor::from([2, 1].into_iter().fold(x.re().clone(), |x, axis| {
            let length = x.shape()[axis];
            let positions = || self.positions(axis, length).map(|position| position - self.centre);
            let [below, above] =
                [f32::floor, f32::ceil].map(|end| pixels(positions().map(end), length));
            let shares =
                Data::F32(positions().map(|position| position - position.floor()).collect());
            let shares = Leaf::from_data(&[self.shape[axis]], shares);
            apply_one([&x, &below, &above, &shares], |[x, below, above, shares]| {
                let [below, above] = [below, above].map(|end| x.cast(DType::F32).take(axis, end));
                below + (above - below) * shares.align_left(4 - axis)
            })
        }))
    }
}

/// Whole `positions` as indices, clamped to an axis of this `length`.
fn pixels(positions: impl Iterator<Item = f32>, length: usize) -> Leaf {
    let indices = positions.map(|position| (position.max(0.0) as usize).min(length - 1));
    Tensor::list(DType::I32, indices).re().clone()
}
