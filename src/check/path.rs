//! Judging one slope near a kink, where no finite difference converges before rounding spoils it.
//!
//! Across a kink too, a function changes by the integral of its derivative. So the derivative is sampled
//! along a short path through the point, and its integral is compared with that change.

use super::ladder::tolerance;
use crate::ir::DType;

/// The intervals on each side of the point.
const INTERVALS: i32 = 32;
/// A path whose rounding error is more than this share of its slopes confirms nothing.
const MOST_NOISE: f64 = 0.05;

pub(super) struct Path {
    /// At each position, the change in each number of the output, and its derivative.
    samples: Vec<[Vec<f64>; 2]>,
    spacing: f64,
    dtype: DType,
}

impl Path {
    /// `sample` gives the changes and the derivatives at a step from the point, unless the function fails there.
    pub fn new(dtype: DType, sample: impl Fn(f64) -> Option<[Vec<f64>; 2]>) -> Option<Self> {
        let spacing = 2_f64.powi(if dtype == DType::F32 { -8 } else { -20 }) / f64::from(INTERVALS);
        let samples = (-INTERVALS..=INTERVALS).map(|i| sample(f64::from(i) * spacing));
        Some(Self { samples: samples.collect::<Option<_>>()?, spacing, dtype })
    }

    /// Whether `slope` is right for the output at this `position`, which has this `size`. `floor` is a
    /// slope that is small for its array.
    pub fn confirms(&self, position: usize, slope: f64, size: f64, floor: f64) -> bool {
        let [changes, slopes] =
            [0, 1].map(|i| Vec::from_iter(self.samples.iter().map(|sample| sample[i][position])));
        let (count, middle) = (slopes.len() - 1, slopes.len() / 2);
        // What the trapezoid rule misses of each interval's mean slope.
        let missed = Vec::from_iter((0..count).map(|i| {
            (changes[i + 1] - changes[i]) / self.spacing - (slopes[i] + slopes[i + 1]) / 2.0
        }));
        // The scatter of those is rounding error, of which only that at the two ends is left in their mean.
        let usual = median(missed.clone());
        let scatter = median(missed.iter().map(|miss| (miss - usual).abs()).collect());
        let noise = 8.0 * scatter.max(self.dtype.epsilon() * size / self.spacing) / count as f64;
        // The rule places a jump of the slope only to within half an interval.
        let jumps: f64 = slopes.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum();
        let allowed = tolerance(self.dtype) * (slope.abs() + floor);

        let steepest = slopes.iter().fold(floor, |steepest, slope| slope.abs().max(steepest));
        let uncertainty = noise + jumps / 2.0 / count as f64;
        let miss = missed.iter().sum::<f64>() / count as f64;
        let (before, after) = (slopes[middle - 1], slopes[middle + 1]);
        uncertainty <= MOST_NOISE * steepest
            && miss.abs() <= allowed + uncertainty
            && (before.min(after) - allowed..=before.max(after) + allowed).contains(&slope)
    }
}

fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}
