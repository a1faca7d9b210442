//! The steps of L-BFGS: a direction from the last few gradients, and a line search along it.

use super::objective::{Iterate, Objective};
use crate::solve::dense::{add_multiple, dot, norm};
use std::collections::VecDeque;

const MOST_TRIALS: usize = 100;

pub(super) struct QuasiNewton {
    /// The newest comes first.
    pairs: VecDeque<Pair>,
    memory: usize,
    /// The length of a step that is tried with no curvature to go by.
    first_length: f64,
}

impl QuasiNewton {
    pub fn new(memory: usize, first_length: f64) -> Self {
        Self { pairs: VecDeque::new(), memory, first_length }
    }

    /// The next iterate, and the step to it. `None` if not even the steepest descent helps.
    pub fn step(&mut self, objective: &Objective, from: &Iterate) -> Option<(Iterate, Vec<f64>)> {
        let length = if self.pairs.is_empty() { self.first_length } else { 1.0 };
        let direction = self.direction(from);
        let Some((next, step)) = line_search(objective, from, &direction, length) else {
            self.pairs.pop_front()?;
            self.pairs.clear();
            return self.step(objective, from);
        };
        let mut change = next.whole_gradient();
        add_multiple(&mut change, -1.0, &from.whole_gradient());
        if let Some(pair) = Pair::new(step.clone(), change) {
            self.pairs.push_front(pair);
            self.pairs.truncate(self.memory);
        }
        Some((next, step))
    }

    /// At bounds, it is that of the coordinates that are not held, less any part that leads straight out.
    fn direction(&self, from: &Iterate) -> Vec<f64> {
        let restricted =
            |Pair { step, change }: &Pair| Pair::new(from.released(step), from.released(change));
        let mut direction = match from.held.is_empty() {
            true => direction(&self.pairs, &from.gradient),
            false => direction(&self.pairs.iter().filter_map(restricted).collect(), &from.gradient),
        };
        let outward = direction
            .iter_mut()
            .zip(&from.blocked)
            .filter(|(x, sides)| sides[usize::from(**x > 0.0)]);
        outward.for_each(|(x, _)| *x = 0.0);
        direction
    }
}

/// A step, and the change in the gradient over it.
struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
}

impl Pair {
    /// `None` unless the loss curves up along the step.
    fn new(step: Vec<f64>, change: Vec<f64>) -> Option<Self> {
        (dot(&step, &change) > f64::EPSILON * norm(&step) * norm(&change))
            .then_some(Self { step, change })
    }
}

/// `−H⁻¹·gradient`, for the `H` that the `pairs` imply, the newest first. With none, it has length 1.
fn direction(pairs: &VecDeque<Pair>, gradient: &[f64]) -> Vec<f64> {
    let mut direction = Vec::from_iter(gradient.iter().map(|slope| -slope));
    let mut shares = Vec::new();
    for Pair { step, change } in pairs {
        shares.push(dot(step, &direction) / dot(step, change));
        add_multiple(&mut direction, -shares[shares.len() - 1], change);
    }
    let curvature = pairs.front().map_or(norm(gradient), |Pair { step, change }| {
        norm(change) * (norm(change) / dot(step, change))
    });
    direction.iter_mut().for_each(|entry| *entry /= curvature);
    for (Pair { step, change }, share) in pairs.iter().zip(shares).rev() {
        let excess = dot(change, &direction) / dot(step, change);
        add_multiple(&mut direction, share - excess, step);
    }
    direction
}

/// A step along `direction` that lowers the loss and flattens its slope: Wolfe's conditions.
///
/// Where the fall is too small to see for rounding error, the slope at the far end vouches for it,
/// as in Hager and Zhang's approximate conditions.
fn line_search(
    objective: &Objective,
    from: &Iterate,
    direction: &[f64],
    mut length: f64,
) -> Option<(Iterate, Vec<f64>)> {
    let first = Some(dot(&from.gradient, direction)).filter(|&slope| slope < 0.0)?;
    let noise = objective.noise(from.value);
    // The minimum is beyond `short`, where the slope is `slope`, and before `long`.
    let (mut short, mut slope, mut long) = (0.0, first, f64::INFINITY);
    let mut best = None;
    for _ in 0..MOST_TRIALS {
        let mut share = 0.25;
        match objective.moved(&from.x, length, direction) {
            Some((_, step)) if step.iter().all(|&change| change == 0.0) => break,
            Some((iterate, step)) => {
                let (rise, last) = (iterate.value - from.value, dot(&iterate.gradient, direction));
                // A step that a bound has clipped promises less.
                let promise = if from.blocked.is_empty() {
                    length * first
                } else {
                    dot(&from.gradient, &step)
                };
                let has_fallen = promise < 0.0 && rise <= 1e-4 * promise;
                if has_fallen || (rise <= noise && last <= -0.8 * first) {
                    if last >= 0.9 * first {
                        return Some((iterate, step));
                    }
                    (short, slope, share) = (length, last, 0.5);
                    best = has_fallen.then_some((iterate, step)).or(best);
                } else {
                    long = length;
                    share =
                        if last > 0.0 { (slope / (slope - last)).clamp(0.1, 0.5) } else { share };
                }
            }
            None => long = length,
        }
        length = if long.is_finite() { short + share * (long - short) } else { 4.0 * length };
        if length <= short * (1.0 + 1e-3) {
            break;
        }
    }
    best
}
