//! Whether a point is a minimum.
//!
//! A small gradient or a short step proves nothing: both are found on plateaus, at saddles and along
//! narrow valleys. So the distance to the minimum is measured, as the length of Newton's step.

use super::objective::{Iterate, Objective};
use crate::hi::HiType;
use crate::solve::dense::{Cholesky, Pivoted, add_multiple, dot, norm, probe, ratio};
use crate::solve::monitor::Monitor;
use crate::solve::space::names;
use crate::solve::{Solution, Stop};
use crate::unit::Unit;

/// With more parameters than this, the Hessian is not formed.
const DENSE: usize = 100;
const CONJUGATE_STEPS: usize = 200;

pub(super) struct ConvergenceTest<'a, X> {
    objective: &'a Objective<'a, X>,
    tolerance: f64,
    /// The last measurement showed that there is no hope until the gradient is this small.
    hopeful_below: f64,
    /// The loss was seen to go on falling to this, past a point where it was level.
    beyond: f64,
    undetermined: Vec<bool>,
}

impl<'a, X: HiType> ConvergenceTest<'a, X> {
    pub fn new(objective: &'a Objective<'a, X>, tolerance: f64) -> Self {
        let undetermined = vec![false; objective.scales.len()];
        Self {
            objective,
            tolerance,
            hopeful_below: f64::INFINITY,
            beyond: f64::INFINITY,
            undetermined,
        }
    }

    /// Whether the `step` between two places has arrived. It measures only when that seems likely.
    pub fn has_arrived(&mut self, from: &Iterate<X>, to: &Iterate<X>, step: &[f64]) -> bool {
        let mut change = to.gradient.clone();
        add_multiple(&mut change, -1.0, &from.gradient);
        let slope = norm(&to.gradient);
        slope < self.hopeful_below
            && slope * norm(step) < self.tolerance * norm(&change)
            && self.is_minimum(to, self.tolerance)
    }

    /// The reason to give when no step helps. Rounding error may then excuse a greater distance.
    pub fn stuck(&mut self, iterate: &Iterate<X>) -> Stop {
        let excused = self.tolerance.max(self.objective.epsilon.cbrt());
        if self.is_minimum(iterate, excused) { Stop::Converged } else { Stop::Stalled }
    }

    /// The reason to give when the steps are used up.
    pub fn spent(&mut self, iterate: &Iterate<X>) -> Stop {
        if self.is_minimum(iterate, self.tolerance) {
            Stop::Converged
        } else {
            Stop::IterationLimit
        }
    }

    pub fn solution<U: Unit>(
        &self,
        iterate: Iterate<X>,
        stop: Stop,
        monitor: &Monitor<X, U>,
    ) -> Solution<X, U> {
        let undetermined = names(&iterate.x.zero_tangent(), &self.undetermined);
        let report =
            monitor.report(stop, self.objective.evaluations.get(), iterate.value, undetermined);
        Solution { parameters: iterate.x, report }
    }

    fn is_minimum(&mut self, iterate: &Iterate<X>, tolerance: f64) -> bool {
        let n = iterate.gradient.len();
        let step = if n <= DENSE {
            self.dense_step(iterate, tolerance)
        } else {
            self.conjugate_step(iterate)
        };
        let resolution = self.objective.resolution(&iterate.x);
        let excess = step.as_ref().map_or(f64::INFINITY, |step| {
            let shares =
                step.iter().zip(resolution).map(|(x, blur)| ratio(x.abs(), tolerance + blur));
            shares.fold(0.0, f64::max)
        });
        self.hopeful_below = norm(&iterate.gradient) * excess.recip().clamp(1e-3, 0.5);
        let step = step.filter(|step| excess <= 1.0 && norm(step).is_finite());
        if let Some(value) = step.as_ref().and_then(|step| self.past_inflection(iterate, step)) {
            self.beyond = self.beyond.min(value);
        }
        let flat = step.filter(|_| iterate.value < self.beyond).and_then(|step| {
            // A valley's floor is level only at the very bottom, so its shape is taken there.
            let bottom = self.objective.moved(&iterate.x, 1.0, &step).map(|(bottom, _)| bottom);
            let x = &bottom.as_ref().unwrap_or(iterate).x;
            if n <= DENSE { self.dense_flats(x, norm(&step)) } else { self.probed_flats(x) }
        });
        let Some(flat) =
            flat.filter(|flat| flat.is_empty() || flat.contains(&false) || self.is_curved(iterate))
        else {
            return false;
        };
        self.undetermined = flat;
        true
    }

    /// The loss far past Newton's `step`, if it is still falling there, as `x³` is past 0.
    fn past_inflection(&self, iterate: &Iterate<X>, step: &[f64]) -> Option<f64> {
        let falls = |length: f64| {
            let (far, taken) = self.objective.moved(&iterate.x, length, step)?;
            (dot(&far.gradient, &taken) < 0.0 && far.value <= iterate.value).then_some(far.value)
        };
        // The second move is long enough for its slope not to be rounding error.
        let (near, far) = (64.0, self.objective.epsilon.cbrt() / norm(step));
        if near < far && far.is_finite() && falls(near).is_some() { falls(far) } else { None }
    }

    fn is_curved(&self, iterate: &Iterate<X>) -> bool {
        let image = self.objective.curvature(&iterate.x, &probe(iterate.gradient.len()));
        image.is_some_and(|image| norm(&image) > 0.0)
    }

    fn hessian(&self, x: &X) -> Option<Hessian> {
        let n = self.objective.scales.len();
        let column =
            |j| self.objective.curvature(x, &Vec::from_iter((0..n).map(|i| f64::from(i == j))));
        let columns: Vec<_> = (0..n).map(column).collect::<Option<_>>()?;
        let root = |(j, column): (usize, &Vec<f64>)| {
            if column[j] > 0.0 { column[j].sqrt() } else { norm(column).sqrt() }
        };
        let roots = Vec::from_iter(columns.iter().enumerate().map(root));
        let entry = |i: usize, j: usize| {
            ratio(ratio(columns[i][j].midpoint(columns[j][i]), roots[i]), roots[j])
        };
        let balanced = (0..n).map(|j| (0..n).map(|i| entry(i, j)).collect()).collect();
        let exponent = if self.objective.is_exact.get() { 1.0 } else { 2.0 / 3.0 };
        Some(Hessian { balanced, roots, epsilon: self.objective.epsilon.powf(exponent) })
    }

    /// Newton's step. `None` if the loss slopes in a direction in which it does not curve.
    fn dense_step(&self, iterate: &Iterate<X>, tolerance: f64) -> Option<Vec<f64>> {
        let Hessian { balanced, roots, epsilon } = self.hessian(&iterate.x)?;
        let over_roots =
            |x: &[f64]| Vec::from_iter(x.iter().zip(&roots).map(|(&x, &root)| ratio(-x, root)));
        let right = over_roots(&iterate.gradient);
        let step = Pivoted::new(balanced.clone(), right, epsilon).solution();
        let is_level = |((row, root), slope): ((&Vec<f64>, &f64), &f64)| {
            (slope + root * dot(row, &step)).abs()
                <= (tolerance * root * root).max(epsilon.sqrt() * slope.abs())
        };
        let is_level = balanced.iter().zip(&roots).zip(&iterate.gradient).all(is_level);
        is_level.then(|| over_roots(&step).iter().map(|x| -x).collect())
    }

    /// The parameters that move along a level direction. `None` if the loss curves down in any.
    fn dense_flats(&self, x: &X, last_step: f64) -> Option<Vec<bool>> {
        let Hessian { balanced, epsilon, .. } = self.hessian(x)?;
        let (n, noise) = (balanced.len(), epsilon.sqrt().max(last_step * last_step));
        Cholesky::new(n, |i, j| balanced[i][j] + f64::from(i == j) * 16.0 * noise, 0.0).ok()?;
        let factor = Pivoted::new(balanced, vec![0.0; n], epsilon.powf(2.0 / 3.0));
        Some(factor.inverse().iter().map(Option::is_none).collect())
    }

    /// Newton's step, by conjugate gradients. `None` if they find no upward curve to follow.
    fn conjugate_step(&self, iterate: &Iterate<X>) -> Option<Vec<f64>> {
        let slope = norm(&iterate.gradient);
        let mut residual = Vec::from_iter(iterate.gradient.iter().map(|&g| ratio(-g, slope)));
        let (mut step, mut direction) = (vec![0.0; residual.len()], residual.clone());
        for _ in 0..CONJUGATE_STEPS {
            let (square, length) = (dot(&residual, &residual), norm(&direction));
            if square < 1e-6 {
                break;
            }
            let unit = Vec::from_iter(direction.iter().map(|x| x / length));
            let image = self.objective.curvature(&iterate.x, &unit)?;
            let distance =
                Some(dot(&unit, &image)).filter(|&c| c > 0.0).map(|c| square / length / c)?;
            add_multiple(&mut step, distance * slope, &unit);
            add_multiple(&mut residual, -distance, &image);
            let kept = dot(&residual, &residual) / square;
            direction.iter_mut().zip(&residual).for_each(|(d, r)| *d = r + kept * *d);
        }
        Some(step)
    }

    /// The parameters that have no effect. `None` if the loss curves down along one probe.
    fn probed_flats(&self, x: &X) -> Option<Vec<bool>> {
        let probe = probe(self.objective.scales.len());
        let image = self.objective.curvature(x, &probe)?;
        (dot(&probe, &image) >= 0.0).then(|| image.iter().map(|&entry| entry == 0.0).collect())
    }
}

/// `H[i][j]` is `roots[i] · balanced[i][j] · roots[j]`, with the relative error `epsilon`.
struct Hessian {
    balanced: Vec<Vec<f64>>,
    roots: Vec<f64>,
    epsilon: f64,
}
