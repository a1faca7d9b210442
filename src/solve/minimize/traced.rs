//! A minimisation as a step of a program, and its derivatives.

use super::convergence::ConvergenceTest;
use super::objective::{Given, Loss, Objective, with_data};
use super::search::Search;
use crate::array::Array;
use crate::hi::{Floats, HiType, packed, precision};
use crate::run::{Leaf, apply, is_tracing};
use crate::solve::driver::{check_private, in_double, lanes, on_host, unless_singular};
use crate::solve::implicit::minimum::{
    AnyLoss, LARGEST_DENSE, Minimum, dense_hessian, iterative_hessian,
};
use crate::solve::implicit::root::Inverse;
use crate::solve::implicit::{detached, with_derivatives_of};
use crate::solve::monitor::Progress;
use crate::solve::space::jacobian;
use crate::solve::unknowns::Unknowns;
use crate::solve::{Outcome, Stop, Stops};
use crate::transform::stop_gradient;
use std::sync::Arc;

/// A point, its status, the number of steps to it, and its loss.
type Found = (Unknowns, Stops, Array<i32>, Array);

pub(super) fn solve(search: Search, loss: &Arc<Loss>, given: &Given) -> Outcome<Unknowns> {
    let (space, held) = (&given.start.space, stop_gradient(given));
    check_private(space.name, space.at, &loss.value.program);
    let suits_lanes = is_tracing()
        && lanes::suits(&loss.value.program, &held.start)
        && loss.curvature(&held.start).is_ok();
    let (key, own) = (
        (loss.clone(), search.memory, search.tolerance.to_bits(), search.max_iterations),
        loss.clone(),
    );
    let (mut x, status, iterations, value) = detached((space.name, space.at), || {
        let quick = if suits_lanes {
            in_lanes(search, loss, &held)
        } else {
            (failed(&held), Array::scalar(true))
        };
        on_host(space.at, key, quick, &held, move |given| one_lane(search, &own, given))
    });
    if is_tracing() {
        let inverse: Arc<Inverse> = if x.len() <= LARGEST_DENSE {
            Arc::new(dense_hessian)
        } else {
            Arc::new(iterative_hessian)
        };
        let extras = [vec![status.converged().leaf().clone()], held.scales.0].concat();
        let minimum = Minimum { found: &x, start: &given.start, free: &[], bounds: &given.bounds };
        x = with_data(&loss.value, &given.data.0, |loss| {
            minimum.differentiable(loss, inverse, &extras)
        });
    }
    let value = with_derivatives_of(value.leaf().clone(), || {
        in_double(&loss.value.call(x.arrays.iter().chain(&given.data.0))[0]).leaf().clone()
    });
    Outcome { parameters: x, status, iterations, value: Array::from_leaf(value) }
}

fn failed(given: &Given) -> Found {
    (given.start.clone(), Stops::of(Stop::NotFinite), Array::zeros([]), Array::scalar(f64::NAN))
}

fn one_lane(search: Search, loss: &Loss, given: &Given) -> Found {
    let objective = Objective::new(loss, given);
    let first = unless_singular(|| objective.evaluate(given.start.clone()));
    let Some(mut iterate) = first.filter(|first| first.value.is_finite()) else {
        return failed(given);
    };
    let (mut progress, mut convergence) = (
        Progress::unwatched(search.max_iterations),
        ConvergenceTest::new(&objective, search.tolerance),
    );
    let stop = search.run(&mut progress, &objective, &mut convergence, &mut iterate);
    (
        iterate.x,
        Stops::of(stop),
        Array::scalar(progress.iterations() as i32),
        Array::scalar(iterate.value),
    )
}

/// The quick minimum, and the lanes that need the host all the same.
fn in_lanes(search: Search, loss: &Loss, given: &Given) -> (Found, Array<bool>) {
    let (start, n) = (&given.start, given.start.len());
    let dtype = precision(loss.value.outputs().iter().chain(&start.space.step.types));
    let expand = |x: &Unknowns| -> Vec<Leaf> {
        let hessian = with_data(&loss.value, &given.data.0, |loss| {
            let along = AnyLoss {
                function: &|step: &Floats| (loss.function)(&x.retract(step)),
                dtype: loss.dtype,
            };
            jacobian(start.space.name, |step| along.value_and_gradient(step).1, &x.zero_tangent()).0
        });
        apply(hessian.iter().chain(&loss.slopes(x, &given.data)), |_, values| {
            let (hessian, slopes) = values.split_at(hessian.len());
            vec![
                slopes[0].cast(dtype),
                packed(&slopes[1..], &[], dtype),
                packed(hessian, &[n], dtype),
            ]
        })
    };
    let Search { tolerance, max_iterations, .. } = search;
    let (bounds, scales, epsilon) = (&given.bounds, Some(&given.scales.0[..]), loss.epsilon());
    let found = lanes::Newton {
        expand: &expand,
        dtype,
        free: &[],
        bounds,
        scales,
        tolerance,
        epsilon,
        max_iterations,
    }
    .run(start);
    (
        (found.x, Stops::of(Stop::Converged), found.iterations, in_double(&found.loss)),
        !found.is_minimum,
    )
}
