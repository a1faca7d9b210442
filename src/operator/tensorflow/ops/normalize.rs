//! Operations with a parameter for each channel: biases and batch normalisation.

use super::Domain::{Float, Numeric};
use super::Kernel::{self, Many, One};
use super::reduce::mean;
use super::{Call, axes_but};
use crate::composite::deviations;
use crate::ir::Shape;
use crate::operator::tensorflow::problem::{Outcome, ensure};
use crate::operator::tensorflow::tensor::Tensor;
use crate::run::apply;

pub fn find(op: &str) -> Option<Kernel> {
    Some(match op {
        "BiasAdd" => One(|c| {
            let [x, bias] = c.operands()?;
            Numeric.check(&[x, bias])?;
            let others = &other_axes(c, x, &[bias])?;
            Ok(Tensor::merge(&[x, bias], |terms| terms[0] + terms[1].restore_axes(others)))
        }),
        "BiasAddGrad" => One(|c| {
            let [g] = c.operands()?;
            Numeric.check(&[g])?;
            let others = &other_axes(c, g, &[])?;
            Ok(g.map(|g| g.sum(others)))
        }),
        "FusedBatchNormV3" => Many(batch_norm),
        "FusedBatchNormGradV3" => Many(batch_norm_gradient),
        _ => return None,
    })
}

/// The axes of `x` but its channels, for each of which all `parameters` must have an element.
fn other_axes(call: &Call, x: &Tensor, parameters: &[&Tensor]) -> Outcome<Shape> {
    let axis = call.channel_axis(x)?;
    for parameter in parameters {
        ensure!(
            parameter.shape() == [x.shape()[axis]],
            "{parameter} does not fit the channels of {x}"
        );
    }
    Ok(axes_but(x, axis))
}

/// Whether the statistics are the batch's own, and what is added to the variance.
fn settings(call: &Call) -> (bool, f64) {
    (call.def.flag("is_training").unwrap_or(true), call.def.float("epsilon").unwrap_or(1e-4))
}

/// The result; the running mean and variance; the mean and variance that were used; and nothing.
fn batch_norm(call: &Call) -> Outcome<Vec<Tensor>> {
    let operands @ [x, ..] = call.operands::<5>()?;
    Float.check(&operands)?;
    let (is_training, epsilon) = settings(call);
    let rate = call.def.float("exponential_avg_factor").unwrap_or(1.0);
    let is_fresh = is_training && rate == 1.0;
    let others = &other_axes(call, x, &operands[1..if is_fresh { 3 } else { 5 }])?;
    let results = apply(operands.map(Tensor::re), |_, values| {
        let [x, scale, offset, old_mean, old_variance] = std::array::from_fn(|i| values[i]);
        let (centred, used, running) = if is_training {
            let (centred, count) = deviations(x, others);
            let used = [mean(x, others), mean(centred * centred, others)];
            let unbiased = used[1] * (count / (count - 1.0).max(1.0));
            let blend = |old, new| if is_fresh { new } else { (1.0 - rate) * old + rate * new };
            (centred, used, [blend(old_mean, used[0]), blend(old_variance, unbiased)])
        } else {
            let given = [old_mean, old_variance];
            (x - old_mean.restore_axes(others), given, given)
        };
        let gain = scale / (used[1] + epsilon).sqrt();
        let y = centred * gain.restore_axes(others) + offset.restore_axes(others);
        [&[y], &running[..], &used].concat()
    });
    Ok(results.into_iter().map(Tensor::from).chain([Tensor::filled(x.kind(), &[0], 0.0)]).collect())
}

/// The gradients of the argument, the scale and the offset; and twice nothing.
fn batch_norm_gradient(call: &Call) -> Outcome<Vec<Tensor>> {
    let [g, x, scale, used_mean, used_variance, _] = call.operands()?;
    let operands = [g, x, scale, used_mean, used_variance];
    Float.check(&operands)?;
    ensure!(g.shape() == x.shape(), "its gradient is {g}, but must be {x}");
    let (is_training, epsilon) = settings(call);
    let others = &other_axes(call, x, &operands[2..])?;
    let results = apply(operands.map(Tensor::re), |_, values| {
        let (g, x) = (values[0], values[1]);
        let [scale, centre, variance] = [2, 3, 4].map(|i| values[i].restore_axes(others));
        let sharpness = 1.0 / (variance + epsilon).sqrt();
        let normal = (x - centre) * sharpness;
        // The batch's own statistics cancel what would only shift it or stretch it.
        let average = |x| mean(x, others).restore_axes(others);
        let felt = if is_training { g - average(g) - normal * average(g * normal) } else { g };
        vec![felt * (scale * sharpness), (g * normal).sum(others), g.sum(others)]
    });
    let nothing = Tensor::filled(x.kind(), &[0], 0.0);
    Ok(results.into_iter().map(Tensor::from).chain([nothing.clone(), nothing]).collect())
}
