//! A fit as a step of a program, and its derivatives.

use super::derivative::preconditioned;
use super::host::{count, fit};
use super::residuals::{Given, Residuals};
use super::{NAME, Noise, Robust};
use crate::array::Array;
use crate::error::{Error, checked, or_fail};
use crate::hi::{Floats, HiType, flatten, packed, precision, unpacked};
use crate::ir::{DType, Value};
use crate::run::{Leaf, apply, is_tracing};
use crate::solve::driver::{check_private, in_double, lanes, on_host, unless_singular};
use crate::solve::implicit::minimum::{AnyLoss, LARGEST_DENSE, Minimum, dense_hessian};
use crate::solve::implicit::root::Inverse;
use crate::solve::implicit::{detached, with_derivatives_of, without_derivative};
use crate::solve::monitor::Progress;
use crate::solve::peers::Alone;
use crate::solve::space::{flat, jacobian, masked};
use crate::solve::staged::filled;
use crate::solve::unknowns::Unknowns;
use crate::solve::{Stop, Stops};
use crate::transform::stop_gradient;
use covector_derive::Lower;
use std::sync::Arc;

#[derive(Lower)]
pub(super) struct Solved {
    pub x: Unknowns,
    pub standard_errors: Floats,
    pub status: Stops,
    pub iterations: Array<i32>,
    pub degrees_of_freedom: Array<i32>,
    /// Half the sum of the losses.
    pub loss: Array,
}

impl Solved {
    /// That of a fit that could not start.
    fn failed(start: &Unknowns) -> Self {
        let standard_errors = Floats(filled(&start.space.step.types, f64::NAN));
        let (status, zero) = (Stops::of(Stop::NotFinite), Array::zeros([]));
        Self {
            x: start.clone(),
            standard_errors,
            status,
            iterations: zero.clone(),
            degrees_of_freedom: zero,
            loss: Array::scalar(f64::NAN),
        }
    }
}

/// The fit, whose parameters have derivatives by all that is `given`.
pub(super) fn solve(
    residuals: &Arc<Residuals>,
    given: &Given,
    tolerance: f64,
    max_iterations: usize,
) -> Solved {
    let (call @ (_, at), held) = ((NAME, residuals.at), stop_gradient(given));
    check_private(NAME, at, &residuals.values.program);
    let (key, own) = ((residuals.clone(), tolerance.to_bits(), max_iterations), residuals.clone());
    let solved = detached(call, || {
        let quick = match is_tracing()
            && residuals.rows() > 0
            && lanes::suits(&residuals.values.program, &held.start)
        {
            true => in_lanes(residuals, &held, tolerance, max_iterations),
            false => (Solved::failed(&held.start), Array::scalar(true)),
        };
        on_host(at, key, quick, &held, move |given| {
            one_lane(&own, given, tolerance, max_iterations)
        })
    });
    if !is_tracing() {
        return solved;
    }
    let minimum = Minimum {
        found: &solved.x,
        start: &given.start,
        free: &given.free.0,
        bounds: &given.bounds,
    };
    let loss = AnyLoss {
        function: &|x| half_loss(residuals, given, x),
        dtype: precision(&residuals.values.outputs()),
    };
    let mut extras = vec![solved.status.converged().leaf().clone()];
    let inverse: Arc<Inverse> = if solved.x.len() <= LARGEST_DENSE {
        Arc::new(dense_hessian)
    } else {
        let (layout, arrays) =
            flatten(&(Given { start: solved.x.clone(), ..held }, Floats(minimum.interior())));
        let residuals = residuals.clone();
        extras.extend(arrays);
        Arc::new(move |root, right| {
            preconditioned(&residuals, layout.raise(root.extras[1..].iter().cloned()), root, right)
        })
    };
    let causes = flatten(given).1;
    let x = match checked(|| minimum.differentiable(&loss, inverse, &extras)) {
        Err(Error::NoDerivative { .. }) => {
            without_derivative(call, "residuals without a reverse mode", &causes, solved.x)
        }
        x => or_fail(x),
    };
    let standard_errors =
        without_derivative(call, "the standard errors", &causes, solved.standard_errors);
    let loss = with_derivatives_of(solved.loss.leaf().clone(), || {
        in_double(&half_loss(residuals, given, &x)).leaf().clone()
    });
    Solved { x, standard_errors, loss: Array::from_leaf(loss), ..solved }
}

fn one_lane(residuals: &Residuals, given: &Given, tolerance: f64, max_iterations: usize) -> Solved {
    let errors = unless_singular(|| flat(&residuals.at(&given.start, &given.data), residuals.at));
    let count = count(residuals, given, &Alone);
    let Some(errors) =
        errors.filter(|errors| count > 0 && errors.iter().all(|error| error.is_finite()))
    else {
        return Solved::failed(&given.start);
    };
    let mut progress = Progress::unwatched(max_iterations);
    let fitted = fit((residuals, given), (errors, count), tolerance, &Alone, &mut progress);
    Solved {
        standard_errors: fitted.x.step(&fitted.uncertainty.deviations()),
        x: fitted.x,
        status: Stops::of(fitted.stop),
        iterations: Array::scalar(progress.iterations() as i32),
        degrees_of_freedom: Array::scalar(fitted.uncertainty.degrees_of_freedom as i32),
        loss: Array::scalar(0.5 * fitted.size * fitted.size),
    }
}

/// One array of residuals as rows of blocks, with its robust loss and that loss's scale.
struct Blocks<'b> {
    errors: Value<'b>,
    robust: Option<(Robust, Value<'b>)>,
}

impl<'b> Blocks<'b> {
    /// From the arrays of the errors, followed by the scales.
    fn all(residuals: &Residuals, values: &[Value<'b>], dtype: DType) -> Vec<Self> {
        let scales = &values[residuals.parts.len()..];
        let blocks =
            residuals.parts.iter().zip(values).zip(scales).map(|((part, errors), scale)| Self {
                errors: errors.cast(dtype).reshape(&[part.rows / part.size, part.size]),
                robust: part.robust.map(|loss| (loss, scale.cast(dtype).reshape(&[]))),
            });
        blocks.collect()
    }

    /// `f` of the loss and the squared length of each block in scales, if there is a loss.
    fn each(&self, f: fn(Robust, Value<'b>) -> Value<'b>) -> Option<Value<'b>> {
        let (loss, scale) = self.robust?;
        let errors = self.errors / scale;
        Some(f(loss, (errors * errors).sum(&[1])))
    }

    fn loss(&self) -> Value<'b> {
        let robust = self
            .each(Robust::cost)
            .zip(self.robust)
            .map(|(costs, (_, scale))| costs.sum(&[0]) * scale * scale);
        robust.unwrap_or_else(|| (self.errors * self.errors).sum(&[0, 1]))
    }

    /// The weight of each residual.
    fn weights(&self) -> Value<'b> {
        let weights =
            self.each(Robust::weights).map_or(self.errors.full_like(1.0), Value::as_column);
        weights.broadcast(&self.errors.shape())
    }
}

fn total<'b>(terms: impl Iterator<Item = Value<'b>>) -> Option<Value<'b>> {
    terms.reduce(|sum, term| sum + term)
}

/// Half the sum of the losses at `x`.
fn half_loss(residuals: &Residuals, given: &Given, x: &Unknowns) -> Leaf {
    let (errors, dtype) = (residuals.at(x, &given.data).0, precision(&residuals.values.outputs()));
    let mut loss = apply(errors.iter().chain(&given.scales.0), |builder, values| {
        let total = total(Blocks::all(residuals, values, dtype).iter().map(Blocks::loss));
        vec![0.5 * total.unwrap_or_else(|| builder.scalar(dtype, 0.0))]
    });
    loss.remove(0)
}

/// The number of residuals that are not left out, as an `i32`.
pub(super) fn traced_count(residuals: &Residuals, given: &Given) -> Leaf {
    let mut count = apply(&given.present.0, |builder, flags| match flags {
        [] => vec![builder.index(residuals.rows())],
        _ => vec![packed(flags, &[], DType::I32).sum(&[0])],
    });
    count.remove(0)
}

/// The quick fit, and the lanes that need the host all the same.
fn in_lanes(
    residuals: &Residuals,
    given: &Given,
    tolerance: f64,
    max_iterations: usize,
) -> (Solved, Array<bool>) {
    let (Given { start, free: Floats(free), bounds, .. }, n) = (given, given.start.len());
    let dtype = precision(residuals.values.outputs().iter().chain(&start.space.step.types));
    let expand = |x: &Unknowns, is_weighted: bool| {
        let moved = |step: &Floats| residuals.at(&x.retract(&masked(step, free)), &given.data);
        let (errors, columns) =
            (residuals.at(x, &given.data).0, jacobian(NAME, moved, &x.zero_tangent()).0);
        apply(columns.iter().chain(&errors).chain(&given.scales.0), |_, values| {
            let blocks = Blocks::all(residuals, &values[columns.len()..], dtype);
            let each = blocks.iter().zip(values).map(|(blocks, columns)| {
                let rows = [blocks.errors.ty().len()];
                let columns = columns.cast(dtype).reshape(&[n, rows[0]]);
                let weighted =
                    if is_weighted { columns * blocks.weights().reshape(&rows) } else { columns };
                let gradient = (weighted * blocks.errors.reshape(&rows)).sum(&[1]);
                [0.5 * blocks.loss(), gradient, (weighted.insert_axis(1) * columns).sum(&[2])]
            });
            each.reduce(|a, b| [0, 1, 2].map(|i| a[i] + b[i])).into_iter().flatten().collect()
        })
    };
    let epsilon = residuals.precision.epsilon();
    let newton = lanes::Newton {
        expand: &|x| expand(x, true),
        dtype,
        free,
        bounds,
        scales: None,
        tolerance,
        epsilon,
        max_iterations,
    };
    let mut found = newton.run(start);
    let free = masked(&Floats(filled(&start.space.step.types, 1.0)), free).0;
    let rank = apply(&free, |_, free| vec![packed(free, &[], DType::I32).sum(&[0])]).remove(0);
    let count = traced_count(residuals, given);
    let is_huber = residuals.noise == Noise::Estimated && residuals.parts[0].robust.is_some();
    let errors = if is_huber { residuals.at(&found.x, &given.data).0 } else { Vec::new() };
    if is_huber {
        found.variances = newton.variances(start, &expand(&found.x, false)[2]);
    }
    let operands = [&found.variances, &found.loss, &count, &rank]
        .into_iter()
        .chain(&errors)
        .chain(&given.scales.0);
    let standard_errors = apply(operands, |_, values| {
        let [variances, loss, m, n] = [0, 1, 2, 3].map(|i| values[i].cast(dtype));
        let sigma = match residuals.noise {
            Noise::Given => loss.full_like(1.0),
            Noise::Estimated if is_huber => {
                huber_sigma(&Blocks::all(residuals, &values[4..], dtype), m, n)
            }
            Noise::Estimated => (2.0 * loss / (m - n)).sqrt(),
        };
        let sigma = if residuals.noise == Noise::Given {
            sigma
        } else {
            sigma.unless(m.at_most(n), f64::NAN)
        };
        unpacked(
            (sigma * variances.sqrt()).unless(variances.equal(0.0), 0.0),
            &start.space.step.types,
        )
    });
    let degrees_of_freedom = Array::<i32>::from_leaf(count) - Array::<i32>::from_leaf(rank);
    let (standard_errors, status) = (Floats(standard_errors), Stops::of(Stop::Converged));
    (
        Solved {
            x: found.x,
            standard_errors,
            status,
            iterations: found.iterations,
            degrees_of_freedom,
            loss: in_double(&found.loss),
        },
        !found.is_minimum,
    )
}

/// Huber's estimate of the noise, as in [`uncertainty`](super::uncertainty), for `m` residuals and `n` parameters.
fn huber_sigma<'b>(blocks: &[Blocks<'b>], m: Value<'b>, n: Value<'b>) -> Value<'b> {
    let joined = |f: &dyn Fn(&Blocks<'b>) -> Option<Value<'b>>| {
        packed(&Vec::from_iter(blocks.iter().filter_map(f)), &[], m.dtype())
    };
    let (pulls, stiffness) =
        (joined(&|x| Some(x.errors * x.weights())), joined(&|x| x.each(Robust::stiffnesses)));
    // Each residual that is left out is a zero, whose stiffness is 1.
    let missing = stiffness.ty().len() as f64 - m;
    let mean = (stiffness.sum(&[0]) - missing) / m;
    let variance = ((stiffness * stiffness).sum(&[0]) - missing) / m - mean * mean;
    let sigma = (1.0 + n / m * variance / (mean * mean)) * pulls.norm(&[0]) / (m - n).sqrt() / mean;
    sigma.unless((mean * m).less((2.0 * n + 1.0).minimum(0.5 * m)), f64::NAN)
}
