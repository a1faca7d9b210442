//! Judging one slope near a kink, where no finite difference converges before rounding spoils it.
//!
//! Across a kink too, a function changes by the integral of its derivative. So the derivative is sampled
//! along a short path through the point, and its integral is compared with that change.

use super::ladder::tolerance;
use crate::ir::DType;
use std::ops::Range;

/// The intervals on each side of the point.
const INTERVALS: i32 = 32;
/// A path whose rounding error is more than this share of its slopes confirms nothing.
const MOST_NOISE: f64 = 0.25;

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
    /// slope that is small for its array, and `largest` the steepest in it.
    pub fn confirms(
        &self,
        position: usize,
        slope: f64,
        size: f64,
        [floor, largest]: [f64; 2],
    ) -> bool {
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
        let rounding = 8.0 * scatter.max(self.dtype.epsilon() * size / self.spacing);
        let allowed = tolerance(self.dtype) * (slope.abs() + floor);
        // Each side is judged by itself too, since errors on the two sides of a kink may cancel.
        let integrates = |intervals: Range<usize>| {
            // The rule places a jump of the slope only to within half an interval.
            let jumps: f64 = intervals.clone().map(|i| (slopes[i + 1] - slopes[i]).abs()).sum();
            let miss: f64 = missed[intervals.clone()].iter().sum();
            miss.abs() <= allowed * intervals.len() as f64 + rounding + jumps / 2.0
        };
        let steepest = slopes.iter().fold(floor, |steepest, slope| slope.abs().max(steepest));
        let most_noise = (MOST_NOISE * steepest).min(tolerance(self.dtype) * largest.max(steepest));
        let (before, after) = (slopes[middle - 1], slopes[middle + 1]);
        rounding / count as f64 <= most_noise
            && [0..middle, middle..count, 0..count].into_iter().all(integrates)
            && (before.min(after) - allowed..=before.max(after) + allowed).contains(&slope)
    }
}

fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}
