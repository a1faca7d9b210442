//! What a solver returns, and how a failure shows in it.

use crate::array::Array;
use crate::hi::{flatten, without_tangent};
use crate::ir::{Binary, Builder, DType, Shape, Type, Value};
use crate::run::apply;
use covector::Lower;
use std::fmt::{self, Display, Formatter};

/// The solution of a differential equation.
///
/// From the first time that the solver failed to reach, every float of the state is NaN.
#[derive(Debug, Clone, Lower)]
#[non_exhaustive]
pub struct Trajectory<X: Lower> {
    /// The state at each of the times, along a new leading axis. The first is the starting state.
    pub states: X,
    /// The state at the last time.
    pub end: X,
    /// Whether the solver got there, and what it took.
    pub report: TrajectoryReport,
}

/// How a solver fared. It is made of arrays, so under `vmap` it has an entry for each lane.
#[derive(Debug, Clone, Lower)]
#[hi(validate = Self::validate)]
#[non_exhaustive]
pub struct TrajectoryReport {
    code: Array<i32>,
    /// The number of steps taken.
    pub steps: Array<i32>,
    /// The number of further steps that were tried, and found too long.
    pub rejected: Array<i32>,
}
without_tangent!(TrajectoryReport);

/// Why a solver stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It reached the last time.
    Finished,
    /// A state, a rate or a time was NaN or infinite.
    NotFinite,
    /// The shortest step that rounding allows missed the tolerance, as it does at a singularity.
    StepTooSmall,
    /// It tried the most steps allowed between two times, as it may for a stiff equation.
    StepLimit,
}

impl Status {
    /// In the order of their codes.
    const ALL: [Self; 4] = [Self::Finished, Self::NotFinite, Self::StepTooSmall, Self::StepLimit];

    pub(super) fn code(self) -> i32 {
        self as i32
    }
}

impl Display for Status {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Finished => "finished",
            Self::NotFinite => "stopped at a NaN or an infinity",
            Self::StepTooSmall => "stopped where even the shortest step misses the tolerance",
            Self::StepLimit => "reached the step limit; the equation may be stiff",
        })
    }
}

impl TrajectoryReport {
    /// Whether the last time was reached. Unlike [`status`](Self::status), it works inside any transform.
    #[track_caller]
    pub fn finished(&self) -> Array<bool> {
        self.code.equal(Status::Finished.code())
    }

    /// Why the solver stopped.
    ///
    /// # Panics
    /// Where [`Array::item`] would: for several lanes, or inside `jit`, `vmap` or a loop.
    #[track_caller]
    pub fn status(&self) -> Status {
        Status::ALL[self.code.item() as usize]
    }

    /// The status of each lane of a report that `vmap` has returned, in row-major order.
    #[track_caller]
    pub fn statuses(&self) -> Vec<Status> {
        self.code.to_vec().into_iter().map(|code| Status::ALL[code as usize]).collect()
    }

    fn validate(&mut self) -> Result<(), &'static str> {
        let is_known = |code: &i32| Status::ALL.iter().any(|status| status.code() == *code);
        self.code.to_vec().iter().all(is_known).then_some(()).ok_or("its status is unknown")
    }
}

/// What a solver's loop over the intervals leaves.
pub(super) struct Run<X> {
    /// The state, and the code of the status, after each interval.
    pub later: (X, Array<i32>),
    pub end: X,
    pub steps: Array<i32>,
    pub rejected: Array<i32>,
}

impl<X: Lower> Run<X> {
    #[track_caller]
    pub fn trajectory(self, start: &X) -> Trajectory<X> {
        let Self { later: (later, codes), end, steps, rejected } = self;
        let ((layout, start), (_, others)) = (flatten(start), flatten(&(later, end)));
        let operands = [codes.leaf()].into_iter().chain(&start).chain(&others);
        let mut results = apply(operands, |builder, values| {
            let (start, others) = values[1..].split_at(start.len());
            let (later, end) = others.split_at(start.len());
            let rows = start.iter().zip(later);
            let rows = Vec::from_iter(rows.map(|(x, &y)| Value::concat(&[x.insert_axis(0), y], 0)));

            let (codes, count) = (values[0].pad(0, 1, 0), values[0].shape()[0] + 1);
            let unnoticed = codes.equal(0.0) & !are_finite(builder, &rows, &[count]);
            let codes = codes.unless(unnoticed, f64::from(Status::NotFinite.code()));
            let reached = (!codes.equal(0.0)).first_true(0);
            let code = codes.take(0, reached.minimum(count as f64 - 1.0));

            let rows = rows.iter().map(|&x| void_unless(builder.iota(count).less(reached), x));
            let end = end.iter().map(|&x| void_unless(code.equal(0.0), x));
            rows.chain(end).chain([code]).collect()
        })
        .into_iter();
        let (states, end) = (layout.raise(&mut results), layout.raise(&mut results));
        let code = Lower::raise(&(), &mut results);
        Trajectory { states, end, report: TrajectoryReport { code, steps, rejected } }
    }
}

/// Whether all floats of the `arrays` are finite, for each position of their `leading` axes.
pub(super) fn are_finite<'b>(
    builder: &'b Builder,
    arrays: &[Value<'b>],
    leading: &[usize],
) -> Value<'b> {
    let floats = arrays.iter().filter(|x| x.dtype().is_float() && x.ty().len() > 0);
    floats.fold(builder.full(&Type::new(DType::Bool, leading), 1.0), |all, x| {
        all & !(!x.is_finite()).any(&Shape::from_iter(leading.len()..x.rank()))
    })
}

/// `x` where it is `valid`, and elsewhere NaN.
///
/// A `select` would give the NaN a derivative of zero, which looks like an answer. This gives it NaN,
/// by a product that a zero absorbs, so it reaches only the gradients that depend on it.
fn void_unless<'b>(valid: Value<'b>, x: Value<'b>) -> Value<'b> {
    if !x.dtype().is_float() {
        return x;
    }
    let nan_or = |number| x.builder.scalar(x.dtype(), number).unless(!valid, f64::NAN);
    let [factor, term] = [1.0, -0.0].map(|number| nan_or(number).align_left(x.rank()));
    x.binary(Binary::MulAbsorbing, factor) + term
}
