//! The Levenberg-Marquardt iteration, on plain numbers.
//!
//! The Jacobian's columns and the residuals are scaled to norm 1, so every quantity here is a
//! pure ratio, and nothing depends on the units of the problem.

use super::Stop;
use super::triangle::{Triangle, norm};

const FIRST_DAMPING: f64 = 1e-4;
const LEAST_DAMPING: f64 = f64::EPSILON * f64::EPSILON;
/// This trace of damping ignores the directions that only rounding error determines.
const RANK_DAMPING: f64 = 1e-20;

pub(super) trait Problem {
    type Point;
    /// The relative rounding error of its least precise arithmetic.
    fn epsilon(&self, x: &Self::Point) -> f64;
    fn residuals(&self, x: &Self::Point) -> Vec<f64>;
    /// The residuals' derivative by each parameter.
    fn columns(&self, x: &Self::Point) -> Vec<Vec<f64>>;
    /// The magnitude of each parameter, to which its rounding error is proportional.
    fn sizes(&self, x: &Self::Point) -> Vec<f64>;
    /// The point that `step` leads to, and the step that this is once it has been rounded.
    fn retract(&self, x: &Self::Point, step: &[f64]) -> (Self::Point, Vec<f64>);
}

pub(super) struct Settings {
    pub max_iterations: usize,
    pub tolerance: f64,
}

pub(super) struct Outcome<X> {
    pub point: X,
    pub stop: Stop,
    pub iterations: usize,
    pub evaluations: usize,
    pub rms: f64,
}

/// The linear model of the residuals at one point. Its gains are fractions of the sum of squares.
struct Model {
    triangle: Triangle,
    /// The norm of the residuals.
    size: f64,
    column_norms: Vec<f64>,
    /// The cosine of the angle between each column and the residuals.
    cosines: Vec<f64>,
}

impl Model {
    /// `None` if the Jacobian is not finite.
    fn new(columns: &[Vec<f64>], residuals: &[f64]) -> Option<Self> {
        let (size, column_norms) = (norm(residuals), columns.iter().map(norm).collect::<Vec<_>>());
        if !column_norms.iter().all(|norm| norm.is_finite()) {
            return None;
        }
        let (mut triangle, mut cosines) = (Triangle::new(columns.len()), vec![0.0; columns.len()]);
        let mut equation = Vec::new();
        for (i, residual) in residuals.iter().enumerate() {
            equation.clear();
            equation.extend(
                columns.iter().zip(&column_norms).map(|(column, &norm)| ratio(column[i], norm)),
            );
            cosines
                .iter_mut()
                .zip(&equation)
                .for_each(|(sum, entry)| *sum += entry * (residual / size));
            equation.push(-residual / size);
            triangle.add(&mut equation);
        }
        Some(Self { triangle, size, column_norms, cosines })
    }

    /// The best step, when each parameter is damped as if its column had the norm in `scales`.
    fn step(&self, damping: f64, scales: &[f64]) -> Vec<f64> {
        let weight = |(&scale, &norm): (&f64, &f64)| ratio(scale, norm).max(1.0) * damping.sqrt();
        let scaled = self.triangle.solve(scales.iter().zip(&self.column_norms).map(weight));
        scaled
            .iter()
            .zip(&self.column_norms)
            .map(|(&s, &norm)| ratio(s * self.size, norm))
            .collect()
    }

    fn gain(&self, step: &[f64]) -> f64 {
        let scaled =
            step.iter().zip(&self.column_norms).map(|(step, norm)| step * norm / self.size);
        self.triangle.gain(&scaled.collect::<Vec<_>>())
    }

    /// Whether what the slopes promise is no more than rounding error could hide.
    ///
    /// Each slope is measured against the `largest` norm that its column has had, so that a column
    /// which vanishes at a minimum, as that of `x² + 1` does, counts as flat.
    fn is_flat(&self, largest: &[f64], sizes: &[f64], epsilon: f64) -> bool {
        let effects: Vec<_> =
            sizes.iter().zip(&self.column_norms).map(|(x, norm)| x * norm).collect();
        let hidden = epsilon.sqrt() + 16.0 * epsilon * norm(&effects) / self.size;
        let mut slopes = self.cosines.iter().zip(&self.column_norms).zip(largest);
        slopes.all(|((cosine, &norm), &largest)| (cosine * ratio(norm, largest)).powi(2) <= hidden)
    }
}

/// A parameter with no effect has a column of zeros, and takes no step.
fn ratio(value: f64, column_norm: f64) -> f64 {
    if column_norm == 0.0 { 0.0 } else { value / column_norm }
}

struct Search<'a, P: Problem> {
    problem: &'a P,
    x: P::Point,
    residuals: Vec<f64>,
    damping: f64,
    evaluations: usize,
}

impl<P: Problem> Search<'_, P> {
    /// Takes a step that lowers the sum of squares, shortening it until it does or is too short to.
    fn descend(&mut self, model: &Model, scales: &[f64]) -> bool {
        let mut growth = 4.0;
        loop {
            let step = model.step(self.damping, scales);
            let (trial, taken) = self.problem.retract(&self.x, &step);
            if taken.iter().all(|&change| change == 0.0) {
                return false;
            }
            let residuals = self.problem.residuals(&trial);
            self.evaluations += 1;

            // This is NaN if a trial residual is, and then the step is refused.
            let term =
                |(old, new): (&f64, &f64)| (old - new) / model.size * ((old + new) / model.size);
            let gain: f64 = self.residuals.iter().zip(&residuals).map(term).sum();
            let quality = gain / model.gain(&taken).abs();
            if quality > 1e-4 {
                let factor = (1.0 - (2.0 * quality.min(1.0) - 1.0).powi(3)).max(0.1);
                (self.x, self.residuals) = (trial, residuals);
                self.damping = (self.damping * factor).max(LEAST_DAMPING);
                return true;
            }
            // A step that overflows says nothing about the shorter ones.
            let overflowed = step.iter().any(|change| change.is_infinite());
            if !(model.gain(&step) > f64::EPSILON || overflowed) {
                return false;
            }
            (self.damping, growth) = (self.damping * growth, growth * 2.0);
        }
    }

    fn rms(&self) -> f64 {
        norm(&self.residuals) / (self.residuals.len() as f64).sqrt()
    }
}

/// An `Err` says what is wrong with the problem.
pub(super) fn minimise<P: Problem>(
    problem: &P,
    x: P::Point,
    settings: &Settings,
    mut progress: impl FnMut(usize, f64),
) -> Result<Outcome<P::Point>, String> {
    let residuals = problem.residuals(&x);
    if residuals.is_empty() {
        return Err("needs at least one residual".into());
    }
    if let Some(i) = residuals.iter().position(|residual| !residual.is_finite()) {
        return Err(format!(
            "needs finite residuals at the start, but number {i} is {}",
            residuals[i]
        ));
    }
    let mut search = Search { problem, x, residuals, damping: FIRST_DAMPING, evaluations: 1 };
    let (mut iterations, mut largest, mut scales) = (0, Vec::new(), Vec::new());

    let stop = loop {
        if norm(&search.residuals) == 0.0 {
            break Stop::Converged;
        }
        let Some(model) = Model::new(&problem.columns(&search.x), &search.residuals) else {
            break Stop::NotDifferentiable;
        };
        let norms = &model.column_norms;
        if norms.iter().all(|&norm| norm == 0.0) {
            break Stop::Stalled;
        }
        if model.gain(&model.step(RANK_DAMPING, norms)) <= settings.tolerance {
            break Stop::Converged;
        }
        if iterations == settings.max_iterations {
            break Stop::IterationLimit;
        }
        // A parameter whose effect has faded stays damped as before, so that it cannot run away,
        // unless the steps have gone so well that this is all the damping there is left.
        if search.damping == LEAST_DAMPING {
            scales.clear();
        }
        for memory in [&mut largest, &mut scales] {
            memory.resize(norms.len(), 0.0);
            memory.iter_mut().zip(norms).for_each(|(old, norm)| *old = norm.max(*old));
        }
        if !search.descend(&model, &scales) {
            // Neither that memory nor the damping so far may be what ends the fit.
            (scales, search.damping) = (norms.clone(), RANK_DAMPING);
            if !search.descend(&model, &scales) {
                let flat =
                    model.is_flat(&largest, &problem.sizes(&search.x), problem.epsilon(&search.x));
                break if flat { Stop::Converged } else { Stop::Stalled };
            }
        }
        iterations += 1;
        progress(iterations, search.rms());
    };
    let rms = search.rms();
    Ok(Outcome { point: search.x, stop, iterations, evaluations: search.evaluations, rms })
}
