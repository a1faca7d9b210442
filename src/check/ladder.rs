//! Judging one slope by finite differences over ever shorter steps.
//!
//! A long step may jump over a feature, and a short one drowns in rounding. So one step must match,
//! and no run of steps may agree on something else.

use crate::ir::DType;

/// So many estimates in a row that agree are taken to have converged.
const PLATEAU: usize = 4;

/// The share of a slope by which a right one may differ from its estimate.
pub(super) fn tolerance(dtype: DType) -> f64 {
    if dtype == DType::F32 { 5e-3 } else { 1e-6 }
}

pub(super) struct Ladder {
    /// Each step and its estimate, from the longest.
    rungs: Vec<(f64, f64)>,
    /// The rounding error of the output.
    noise: f64,
    tolerance: f64,
}

impl Ladder {
    /// For an output of this `size`, computed in `dtype`.
    pub fn new(rungs: impl Iterator<Item = (f64, f64)>, size: f64, dtype: DType) -> Self {
        let rungs: Vec<_> = rungs.filter(|(_, estimate)| estimate.is_finite()).collect();
        // An output that is small by cancellation has more error than its size suggests. The
        // shortest steps that differ at all show how much.
        let gaps = rungs.windows(2).map(|pair| (pair[0].1 - pair[1].1).abs() * pair[1].0);
        let seen = gaps.rev().filter(|&gap| gap > 0.0).take(rungs.len() / 4 + 1);
        let noise = seen.fold(dtype.epsilon() * size, f64::max);
        Self { rungs, noise, tolerance: tolerance(dtype) }
    }

    /// `floor` is a slope that is small for this array.
    ///
    /// A step's rounding error counts against it, and only that of the longest is forgiven. So a
    /// step that is too short to change the output cannot confirm a slope of zero.
    pub fn confirms(&self, slope: f64, floor: f64) -> bool {
        let Some(&(longest, first)) = self.rungs.first() else { return false };
        let scale = if slope == 0.0 { 1e-6 * first.abs() } else { slope.abs() };
        let allowed = self.tolerance * (scale + floor) + 8.0 * self.noise / longest;
        let matches = |&(step, estimate): &(f64, f64)| {
            (estimate - slope).abs() + self.noise / step <= allowed
        };
        let Some(matched) = self.rungs.iter().position(matches) else { return false };
        let refutes = |run: &[(f64, f64)]| {
            let is_near =
                |value: f64, share: f64| (value - run[0].1).abs() <= share * run[0].1.abs();
            run[0].1 != 0.0 && run.iter().all(|rung| is_near(rung.1, 0.01)) && !is_near(slope, 0.05)
        };
        slope.is_finite() && !self.rungs[matched..].windows(PLATEAU).any(refutes)
    }

    /// The estimate that is nearest to the one before it, in proportion.
    pub fn steadiest(&self) -> f64 {
        let gap = |pair: &&[(f64, f64)]| (pair[0].1 / pair[1].1 - 1.0).abs();
        let steadiest = self.rungs.windows(2).min_by(|a, b| gap(a).total_cmp(&gap(b)));
        steadiest.map_or(f64::NAN, |pair| pair[1].1)
    }
}
