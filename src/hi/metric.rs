//! What a gradient can do: measure a step, or become one through a metric.

use super::algebra::check_paired;
use super::{Layout, Linear, LinearMap, Scalar, converted, flatten, same_structure};
use crate::array::Array;
use crate::error::wrong_shape;
use crate::ir::{Problem, Shape, Value, broadcast_shapes};
use crate::run::{Leaf, apply};
use std::fmt::{self, Debug, Formatter};

/// The change in a plain-number loss along `step`, to first order.
///
/// ```
/// use covector::units::{Length, M};
/// use covector::{grad, pair};
///
/// let gradient = grad(|x: &Length| x.value_in(M).square(), &(3.0 * M));
/// assert_eq!(pair(&gradient, &(0.5 * M)).item(), 3.0);
/// ```
#[track_caller]
pub fn pair<T: Linear>(gradient: &T::Dual<Array>, step: &T) -> Array {
    pair_for(&<Array>::zeros([]), gradient, step)
}

/// [`pair`] for a loss of any unit. Only the type and unit of `loss` matter, not its value.
#[track_caller]
pub fn pair_for<T: Linear, Y: Scalar>(loss: &Y, gradient: &T::Dual<Y>, step: &T) -> Y {
    let (result, (expected, steps)) = (flatten(loss).0, flatten(&step.dual(loss)));
    let (own, dtype) = (flatten(gradient).0, result.types[0].dtype);
    check_paired("pair", &own.types, &expected.types);
    let slopes = converted(&expected, gradient);
    result.raise(apply(slopes.iter().chain(&steps), |builder, values| {
        let terms = values.iter().zip(&values[steps.len()..]).map(|(&slope, &step)| {
            (slope * step).sum(&(0..step.rank()).collect::<Shape>()).cast(dtype)
        });
        vec![terms.reduce(|sum, term| sum + term).unwrap_or_else(|| builder.scalar(dtype, 0.0))]
    }))
}

/// A way to measure steps `T`, which turns a gradient `G` into the step that is steepest by it.
///
/// A gradient is not a step: its units are wrong, and so is the way that it changes with the frame.
///
/// ```
/// use covector::units::*;
/// use covector::{HiType, Linear, Metric, grad};
///
/// let energy = |(x, v): &(Length, Velocity)| 2.0 * NEWTON / M * x.square() + 0.5 * KG * v.square();
/// let state = (3.0 * M, 4.0 * M / S);
///
/// let metric = Metric::from_scales_for(&(4.0 * JOULE), &(1.0 * M, 2.0 * M / S));
/// let (x, v) = state.retract(&metric.step(&grad(energy, &state)).scale(-0.5));
/// assert_eq!(format!("{x}, {v}"), "1.5 m, 2 m/s");
/// ```
pub struct Metric<T: Linear, G: Linear = <T as Linear>::Dual<Array>>(Form<T, G>);

enum Form<T: Linear, G: Linear> {
    Scales { steps: Layout<T::Meta>, gradients: Layout<G::Meta>, scales: Vec<Leaf>, loss: Leaf },
    Hessian(LinearMap<G, T>),
    Covariance(LinearMap<T, G>),
}

impl<T: Linear> Metric<T> {
    /// The diagonal metric in which each of `scales` is a step of length 1: `step = scale²·gradient`.
    ///
    /// Each array of `scales` broadcasts to that of a gradient.
    #[track_caller]
    pub fn from_scales(scales: &T) -> Self {
        Self::from_scales_for(&<Array>::ones([]), scales)
    }
}

impl<T: Linear, G: Linear> Metric<T, G> {
    /// [`from_scales`](Metric::from_scales) for a loss of any unit, of which `loss` is a typical,
    /// positive amount: `step = scale²·gradient / loss`.
    #[track_caller]
    pub fn from_scales_for<Y: Scalar>(loss: &Y, scales: &T) -> Self
    where
        T: Linear<Dual<Y> = G>,
    {
        let (gradients, (steps, scales)) = (flatten(&scales.dual(loss)).0, flatten(scales));
        let loss = flatten(loss).1.remove(0);
        if !loss.shape().is_empty() {
            wrong_shape("from_scales_for", &[loss.shape()], "the loss must be a scalar");
        }
        Self(Form::Scales { steps, gradients, scales, loss })
    }

    /// The metric of a symmetric, positive definite Hessian, whose step is Newton's, negated.
    #[track_caller]
    pub fn from_hessian(hessian: LinearMap<G, T>) -> Self {
        check_paired("from_hessian", &hessian.to.types, &hessian.from.types);
        Self(Form::Hessian(hessian))
    }

    /// The metric that is the inverse of a covariance, whose step is the natural gradient.
    #[track_caller]
    pub fn from_covariance(covariance: LinearMap<T, G>) -> Self {
        check_paired("from_covariance", &covariance.to.types, &covariance.from.types);
        Self(Form::Covariance(covariance))
    }

    /// The step of steepest ascent.
    #[track_caller]
    pub fn step(&self, gradient: &G) -> T {
        match &self.0 {
            Form::Hessian(map) => map.solve(gradient),
            Form::Covariance(map) => map.apply(gradient),
            Form::Scales { steps, gradients, scales, loss } => {
                let each: Formula = |slope, scale, loss| slope * scale / loss * scale;
                steps.raise(rescaled("step", gradients, gradient, scales, loss, each))
            }
        }
    }

    /// The inverse of [`step`](Self::step). Its [`pair`] with another step is their inner product.
    #[track_caller]
    pub fn gradient(&self, step: &T) -> G {
        match &self.0 {
            Form::Hessian(map) => map.apply(step),
            Form::Covariance(map) => map.solve(step),
            Form::Scales { steps, gradients, scales, loss } => {
                let each: Formula = |step, scale, loss| step / scale * loss / scale;
                gradients.raise(rescaled("gradient", steps, step, scales, loss, each))
            }
        }
    }
}

type Formula = for<'b> fn(Value<'b>, Value<'b>, Value<'b>) -> Value<'b>;

/// `each` of an array of `value`, its scale and the loss.
#[track_caller]
fn rescaled<V: Linear>(
    operation: &'static str,
    layout: &Layout<V::Meta>,
    value: &V,
    scales: &[Leaf],
    loss: &Leaf,
    each: Formula,
) -> Vec<Leaf> {
    same_structure(operation, "array count", &scales.len(), &flatten(value).1.len());
    let arrays = converted(layout, value);
    for (array, scale) in arrays.iter().map(Leaf::shape).zip(scales.iter().map(Leaf::shape)) {
        if broadcast_shapes(array, scale).as_deref() != Some(array) {
            wrong_shape(operation, &[array, scale], "each scale must broadcast to its array");
        }
    }
    apply([loss].into_iter().chain(&arrays).chain(scales), |_, values| {
        let (loss, problem) = (values[0], Problem::Stated("needs a positive loss"));
        let loss = loss.check(operation, problem, loss.at_most(0.0), None);
        let pairs = values[1..].iter().zip(&values[1 + arrays.len()..]);
        pairs.map(|(&x, &scale)| each(x, scale, loss.cast(x.dtype()))).collect()
    })
}

impl<T: Linear, G: Linear> Clone for Metric<T, G> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Form::Scales { steps, gradients, scales, loss } => Form::Scales {
                steps: steps.clone(),
                gradients: gradients.clone(),
                scales: scales.clone(),
                loss: loss.clone(),
            },
            Form::Hessian(map) => Form::Hessian(map.clone()),
            Form::Covariance(map) => Form::Covariance(map.clone()),
        })
    }
}

impl<T: Linear, G: Linear> Debug for Metric<T, G> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let form = match self.0 {
            Form::Scales { .. } => "scales",
            Form::Hessian(_) => "a Hessian",
            Form::Covariance(_) => "a covariance",
        };
        write!(f, "Metric(from {form})")
    }
}
