//! Convolutions and pools. Each gradient op is the pullback of its own operation.

use super::Domain::Float;
use super::Kernel::{self, One};
use super::{Call, axes_but};
use crate::array::{self, Array, Sliding};
use crate::ir::{DType, Shape};
use crate::operator::tensorflow::problem::{Outcome, ensure};
use crate::operator::tensorflow::tensor::{Tensor, shape_of};
use crate::run::Leaf;

pub fn find(op: &str) -> Option<Kernel> {
    Some(One(match op {
        "Conv2D" | "Conv3D" | "DepthwiseConv2dNative" => |c| {
            let [x, filter] = c.operands()?;
            Ok(Convolution::new(c, x, filter)?.of(x, filter))
        },
        "Conv2DBackpropInput" | "Conv3DBackpropInputV2" | "DepthwiseConv2dNativeBackpropInput" => {
            |c| {
                let [sizes, filter, g] = c.operands()?;
                let x = Tensor::filled(g.kind(), &input_shape(c, sizes, filter, g)?, 0.0);
                let convolution = Convolution::new(c, &x, filter)?;
                g.pulled_back(&x, |x| convolution.of(x, filter))
            }
        }
        "Conv2DBackpropFilter"
        | "Conv3DBackpropFilterV2"
        | "DepthwiseConv2dNativeBackpropFilter" => |c| {
            let [x, sizes, g] = c.operands()?;
            let filter = Tensor::filled(g.kind(), &sizes.as_shape()?, 0.0);
            let convolution = Convolution::new(c, x, &filter)?;
            g.pulled_back(&filter, |filter| convolution.of(x, filter))
        },
        "MaxPool" | "MaxPool3D" => {
            |c| c.operands().and_then(|[x]| Ok(Pool::new(c, x, true)?.of(x)))
        }
        "AvgPool" | "AvgPool3D" => {
            |c| c.operands().and_then(|[x]| Ok(Pool::new(c, x, false)?.of(x)))
        }
        "MaxPoolGrad" | "MaxPool3DGrad" => |c| {
            let [x, _, g] = c.operands()?;
            let pool = Pool::new(c, x, true)?;
            g.pulled_back(x, |x| pool.of(x))
        },
        "AvgPoolGrad" | "AvgPool3DGrad" => |c| {
            let [sizes, g] = c.operands()?;
            let x = Tensor::filled(g.kind(), &sizes.as_shape()?, 0.0);
            let pool = Pool::new(c, &x, false)?;
            g.pulled_back(&x, |x| pool.of(x))
        },
        _ => return None,
    }))
}

/// An attribute with an entry for each axis of `x`. If it is absent, all are 1.
fn per_axis(call: &Call, name: &str, x: &Tensor) -> Outcome<Shape> {
    let list = call.def.integers(name).map_or_else(|| Ok([1].repeat(x.rank()).into()), shape_of)?;
    ensure!(list.len() == x.rank(), "its `{name}` are {list:?}, but it is given {x}");
    Ok(list)
}

/// How a window moves along some `axes` of `x`. Along the others it must do nothing.
fn sliding(call: &Call, x: &Tensor, axes: &[usize]) -> Outcome<Sliding> {
    let along = |name: &str, list: &[usize], idle: usize| {
        let is_idle = |axis| axes.contains(&axis) || list[axis] == idle;
        ensure!((0..x.rank()).all(is_idle), "its `{name}` reach the batch or the channels");
        Ok(Shape::from_iter(axes.iter().map(|&axis| list[axis])))
    };
    let padded = match call.def.text("padding").unwrap_or_default() {
        "VALID" => Sliding::valid(),
        "SAME" => Sliding::same(),
        "EXPLICIT" => {
            let widths = call.def.integers("explicit_paddings").unwrap_or_default();
            ensure!(widths.len() == 2 * x.rank(), "its paddings {widths:?} do not fit {x}");
            let side =
                |first| shape_of(&Vec::from_iter(widths.iter().copied().skip(first).step_by(2)));
            let [before, after] = [0, 1].map(|first| along("paddings", &side(first)?, 0));
            Sliding::padded(Vec::from_iter(before?.into_iter().zip(after?)))
        }
        other => return Err(format!("the padding `{other}` is not supported")),
    };
    let steps = |name| along(name, &per_axis(call, name, x)?, 1);
    Ok(padded.stride(steps("strides")?).dilation(steps("dilations")?))
}

/// `sizes` is the whole shape, or only its height and width.
fn input_shape(call: &Call, sizes: &Tensor, filter: &Tensor, g: &Tensor) -> Outcome<Shape> {
    let mut shape = sizes.as_shape()?;
    if (shape.len(), filter.rank(), g.rank()) == (2, 4, 4) {
        shape.insert(0, g.shape()[0]);
        shape.insert(call.channel_axis(g)?, filter.shape()[2]);
    }
    Ok(shape)
}

struct Convolution {
    sliding: Sliding,
    channel_axis: usize,
    groups: usize,
    /// A depthwise filter of `[…, channels, copies]` acts as one of `[…, 1, channels · copies]`.
    filter_shape: Shape,
}

impl Convolution {
    fn new(call: &Call, x: &Tensor, filter: &Tensor) -> Outcome<Self> {
        Float.check(&[x, filter])?;
        let channel_axis = call.channel_axis(x)?;
        let (channels, mut filter_shape) = (x.shape()[channel_axis], Shape::from(filter.shape()));
        let misfit = || format!("the filter {filter} does not fit {x}");
        let [.., inputs, outputs] = &mut filter_shape[..] else { return Err(misfit()) };
        if call.def.op.starts_with("Depthwise") {
            ensure!(*inputs == channels, "{}", misfit());
            (*inputs, *outputs) = (1, channels * *outputs);
        }
        let fits = filter.rank() == x.rank() && channels.checked_rem(*inputs) == Some(0);
        ensure!(fits && channels > 0, "{}", misfit());
        let groups = channels / *inputs;
        Ok(Self {
            sliding: sliding(call, x, &axes_but(x, channel_axis)[1..])?,
            channel_axis,
            groups,
            filter_shape,
        })
    }

    fn of(&self, x: &Tensor, filter: &Tensor) -> Tensor {
        let (last, filter) = (x.rank() - 1, filter.reshape(&self.filter_shape));
        let y = x.map(|x| x.move_axis(self.channel_axis, last)).map_leaves(|x| match x.dtype() {
            DType::F32 => self.in_precision::<f32>(x, filter.re()),
            _ => self.in_precision::<f64>(x, filter.re()),
        });
        y.map(|y| y.move_axis(last, self.channel_axis))
    }

    fn in_precision<E: array::Float>(&self, x: &Leaf, filter: &Leaf) -> Leaf {
        Array::<E>::from_leaf(x.clone()).conv_in_groups(filter, &self.sliding, self.groups)
    }
}

/// It slides along every axis but the batch, so it can pool channels, wherever they are.
struct Pool {
    sliding: Sliding,
    size: Shape,
    is_max: bool,
}

impl Pool {
    fn new(call: &Call, x: &Tensor, is_max: bool) -> Outcome<Self> {
        Float.check(&[x])?;
        call.channel_axis(x)?;
        let size = per_axis(call, "ksize", x)?;
        ensure!(size[0] == 1, "its `ksize` reaches the batch");
        Ok(Self { sliding: sliding(call, x, &axes_but(x, 0))?, size: size[1..].into(), is_max })
    }

    fn of(&self, x: &Tensor) -> Tensor {
        x.map_leaves(|x| match x.dtype() {
            DType::F32 => self.in_precision::<f32>(x),
            _ => self.in_precision::<f64>(x),
        })
    }

    fn in_precision<E: array::Float>(&self, x: &Leaf) -> Leaf {
        let last = x.shape().len();
        let x = Array::<E>::from_leaf(x.clone()).insert_axis(last);
        let y = match self.is_max {
            true => x.max_pool(&self.size, &self.sliding),
            false => x.mean_pool(&self.size, &self.sliding),
        };
        y.index_axis(last, 0).leaf().clone()
    }
}
