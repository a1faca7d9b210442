//! The linear solve in the derivative of a large fit.

use super::NAME;
use super::host::flags;
use super::problem::Problem;
use super::residuals::{Given, Residuals};
use crate::array::Array;
use crate::hi::Floats;
use crate::ir::{kept, merged};
use crate::run::{Closure, Leaf};
use crate::solve::dense::{Conjugates, add_multiple, dot};
use crate::solve::driver::on_host;
use crate::solve::implicit::root::AtRoot;
use crate::solve::peers::Alone;
use crate::solve::space::flat;
use crate::solve::staged::{Staged, filled};
use crate::transform::{jvp, trace_function};
use std::sync::Arc;

/// Solves with the Hessian by conjugate gradients on the host, with the factor of `JᵀJ` as their
/// preconditioner. The start of what is `given` is the minimum, and only the `interior` coordinates move.
pub(super) fn preconditioned(
    residuals: &Arc<Residuals>,
    (given, interior): (Given, Floats),
    root: &AtRoot,
    right: &[Leaf],
) -> Vec<Leaf> {
    let step = &given.start.space.step;
    let (Closure { program, captured }, _) =
        trace_function(NAME, |x| jvp(root.equations, &root.origin, x).1, step);
    let key = (residuals.clone(), Arc::new(Staged::new(program)));
    let (residuals, hessian) = key.clone();
    let run = move |(given, interior, captured, right): &(Given, Floats, Floats, Floats)| {
        let (x, at) = (&given.start, residuals.at);
        let problem = Problem::new(&residuals, given, flags(interior, x), &Alone);
        let whole = |part: &[f64]| {
            x.step(&merged(&problem.free, &mut part.iter().copied(), &vec![0.0; x.len()]))
        };
        let times = |part: &[f64]| {
            kept(
                &flat(&Floats(hessian.call(whole(part).0.iter().chain(&captured.0))), at),
                &problem.free,
            )
        };
        let right = kept(&flat(right, at), &problem.free);
        let model = problem.trial(x.clone()).and_then(|point| problem.trial_model(&point));
        let solution = model.and_then(|model| {
            conjugate_gradients(&times, &model.preconditioner(), &right, problem.epsilon)
        });
        whole(&solution.unwrap_or_else(|| vec![f64::NAN; right.len()]))
    };
    let quick = (Floats(filled(&step.types, 0.0)), Array::from_leaf(root.extras[0].clone()));
    let operands = (given.clone(), interior, Floats(captured), Floats(right.to_vec()));
    root.unless_failed(right, &on_host(given.start.space.at, key, quick, &operands, run).0)
}

/// `None` if the matrix is not positive definite, or they do not converge.
fn conjugate_gradients(
    times: &dyn Fn(&[f64]) -> Vec<f64>,
    precondition: &dyn Fn(&[f64]) -> Vec<f64>,
    right: &[f64],
    epsilon: f64,
) -> Option<Vec<f64>> {
    const MOST_STEPS: usize = 500;
    let (mut x, mut search) =
        (vec![0.0; right.len()], Conjugates::new(right.to_vec(), precondition));
    let goal = epsilon.powf(1.125) * search.square;
    for _ in 0..MOST_STEPS {
        if search.square <= goal {
            return Some(x);
        }
        let image = times(&search.direction);
        let curvature =
            Some(dot(&search.direction, &image)).filter(|&curvature| curvature > 0.0)?;
        let length = search.square / curvature;
        add_multiple(&mut x, length, &search.direction);
        search.turn(length, &image);
    }
    None
}
