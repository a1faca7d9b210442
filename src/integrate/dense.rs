//! A solution that keeps the interpolant of each step, so that it can be read at any time.

use super::adaptive::interpolated;
use super::event::Occurrences;
use super::trajectory::{TrajectoryReport, void_unless};
use crate::array::{Array, Float};
use crate::composite::search_sorted;
use crate::error::wrong_shape;
use crate::hi::{Argument, HiType, flatten};
use crate::run::apply;
use crate::transform::vmap;
use crate::unit::{One, Unit};

/// The solution of a differential equation at all times of a range, from
/// [`solve_dense`](super::Solver::solve_dense).
///
/// ```
/// use covector::Array;
/// use covector::integrate::DormandPrince;
/// use covector::units::*;
///
/// let solver = DormandPrince::new(1e-9 * KG);
/// let decay = solver.solve_dense(|_, m| -m / S, 1.0 * KG, 0.0 * S, 3.0 * S, 100);
/// assert_eq!(format!("{:.6}", decay.at(1.0 * S)), "0.367879 kg");
/// assert_eq!(format!("{:.3}", decay.at(&(Array::from([2.0, 4.0]) * S))), "[0.135, NaN] kg");
/// ```
#[derive(Debug, Clone, covector::Lower)]
#[non_exhaustive]
pub struct DenseSolution<X: HiType, E: Float = f64, T: Unit = One> {
    /// Whether the solver got to the end of the range, and what it took.
    pub report: TrajectoryReport,
    /// The end of the range, or the time of the event or the failure that ended the run.
    pub end_time: Array<E, T>,
    /// An entry for each event, in the order in which they were given.
    pub events: Vec<Occurrences<X, E, T>>,
    /// Each of the rest has a row for each step. A crossing may end a step before its `length` has passed.
    pub(super) ends: Array<E, T>,
    pub(super) starts: Array<E, T>,
    pub(super) lengths: Array<E, T>,
    pub(super) origins: X,
    /// Those of the interpolant's mean slope, as steps per SI unit of time.
    pub(super) coefficients: Vec<X::Tangent>,
}

impl<X: HiType, E: Float, T: Unit> DenseSolution<X, E, T> {
    /// The state at a scalar time, or a row for each of a vector of times.
    ///
    /// It is NaN outside the range, and past the event or the failure that ended the run.
    ///
    /// # Panics
    /// If the times have more than one axis, or this is a whole batch of solutions from `vmap`.
    #[track_caller]
    pub fn at(&self, time: impl Argument<Array<E, T>>) -> X {
        let time = &*time.lend();
        if self.ends.ndim() != 1 {
            let problem = "this is a batch of solutions; read each inside `vmap`";
            wrong_shape("at", &[self.ends.shape()], problem);
        }
        match time.ndim() {
            0 => self.at_scalar(time),
            1 => vmap(|time| self.at_scalar(time), time),
            _ => wrong_shape("at", &[time.shape()], "the times must be a scalar or a vector"),
        }
    }

    #[track_caller]
    fn at_scalar(&self, time: &Array<E, T>) -> X {
        let (state, origins) = flatten(&self.origins);
        let (tangent, coefficients) =
            (flatten(&self.coefficients[0]).0, flatten(&self.coefficients).1);
        let times = [time, &self.ends, &self.starts, &self.lengths].map(Array::leaf);
        let operands = times.into_iter().chain(&origins).chain(&coefficients);
        let mut results = apply(operands, |_, x| {
            let ([time, ends, starts, lengths], rows) = ([x[0], x[1], x[2], x[3]], &x[4..]);
            let (direction, last) = (lengths.row(0).sign_or_one(), ends.shape()[0] - 1);
            let number = search_sorted(ends * direction, time * direction, false);
            let is_inside =
                number.at_most(last as f64) & (starts.row(0) * direction).at_most(time * direction);
            let number = number.minimum(last as f64);
            let rows = Vec::from_iter(rows.iter().map(|stack| stack.take(0, number)));
            let (origin, flat) = rows.split_at(origins.len());
            let arrays = tangent.types.len();
            let powers =
                (0..self.coefficients.len()).map(|i| flat[i * arrays..][..arrays].to_vec());
            let (start, length) = (starts.take(0, number), lengths.take(0, number));
            let step = interpolated(&Vec::from_iter(powers), time - start, length);
            [&[is_inside], origin, &step].concat()
        })
        .into_iter();
        let is_inside = results.next().expect("it comes first");
        let origin: X = state.raise(&mut results);
        let (layout, arrays) = flatten(&origin.retract(&tangent.raise(results)));
        layout.raise(apply([&is_inside].into_iter().chain(&arrays), |_, x| {
            x[1..].iter().map(|&array| void_unless(x[0], array)).collect()
        }))
    }
}
