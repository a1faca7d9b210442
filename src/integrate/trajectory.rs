//! What a solver returns, and how a failure shows in it.

use crate::array::Array;
use crate::hi::{flatten, without_tangent};
use crate::ir::{Binary, Builder, DType, Shape, Type, Value};
use crate::run::{Leaf, apply, apply_one};
use covector::Lower;
use std::fmt::{self, Display, Formatter};

/// A flag in the code of a report, above the codes of all statuses.
const STIFF: i32 = 16;

/// The solution of a differential equation.
///
/// From the first time that the solver failed to reach, every float of the state is NaN.
#[derive(Debug, Clone, PartialEq, Lower)]
#[non_exhaustive]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(bound(serialize = "X: serde::Serialize", deserialize = "X: serde::Deserialize<'de>"))
)]
pub struct Trajectory<X: Lower> {
    /// The state at each of the times, along a new leading axis. The first is the starting state.
    pub states: X,
    /// The state at the last time.
    pub end: X,
    /// Whether the solver got there, and what it took.
    pub report: TrajectoryReport,
}

/// How a solver fared. It is made of arrays, so under `vmap` it has an entry for each lane.
#[derive(Debug, Clone, PartialEq, Lower)]
#[hi(validate = Self::validate)]
#[non_exhaustive]
pub struct TrajectoryReport {
    /// That of the status, plus [`STIFF`] if the equation is.
    code: Array<i32>,
    /// The number of steps taken.
    pub steps: Array<i32>,
    /// The number of further steps that were tried, and found too long.
    pub rejected: Array<i32>,
}
without_tangent!(TrajectoryReport);

/// Why a solver stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Status {
    /// It reached the last time.
    Finished,
    /// A state, a rate or a time was NaN or infinite.
    NotFinite,
    /// The shortest step that rounding allows missed the tolerance, as it does at a singularity.
    StepTooSmall,
    /// It tried the most steps allowed between two times, as it may for a stiff equation.
    StepLimit,
    /// An [`Event`](super::Event) ended the run. That is no failure.
    Stopped = 8,
    /// Switches or events followed each other without end, as when a bouncing ball comes to rest, or the
    /// rate on each side of a surface points to the other.
    Chatter,
    /// The run is differentiated, and met a jump without being able to tell how that moves, as in host code.
    /// Write the jump outside that code, with `select` or as an [`Event`](super::Event).
    HiddenJump,
}

impl Status {
    /// The status in the code of a report.
    fn of(code: i32) -> Option<Self> {
        use Status::*;
        let all = [Finished, NotFinite, StepTooSmall, StepLimit, Stopped, Chatter, HiddenJump];
        all.into_iter().find(|status| status.code() == code & !STIFF)
    }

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
            Self::StepLimit => "reached the step limit; if the equation is stiff, use `Rodas`",
            Self::Stopped => "stopped at an event",
            Self::Chatter => "stopped where switches or events follow each other without end",
            Self::HiddenJump => "stopped at a jump that cannot be differentiated; write it with `select` in the rate itself",
        })
    }
}

impl TrajectoryReport {
    pub(super) fn new(code: Array<i32>, steps: Array<i32>, rejected: Array<i32>) -> Self {
        Self { code, steps, rejected }
    }

    #[track_caller]
    pub(super) fn stiff_if(self, is_stiff: &Array<bool>) -> Self {
        Self { code: is_stiff.select(&self.code + STIFF, &self.code), ..self }
    }

    /// Whether the last time was reached, or an event that ends the run. Unlike [`status`](Self::status),
    /// it works inside any transform.
    #[track_caller]
    pub fn finished(&self) -> Array<bool> {
        Array::from_leaf(apply_one([self.code.leaf()], |[code]| is_sound(code & f64::from(!STIFF))))
    }

    /// Whether stability limited the last steps of an explicit solver, so that [`Rodas`](super::Rodas) would
    /// need fewer. It is tested if the run took 500 steps, or reached its limit.
    #[track_caller]
    pub fn is_stiff(&self) -> Array<bool> {
        self.code.greater_equal(STIFF)
    }

    /// Why the solver stopped.
    ///
    /// # Panics
    /// Where [`Array::item`] would: for several lanes, or inside `jit`, `vmap` or a loop.
    #[track_caller]
    pub fn status(&self) -> Status {
        Status::of(self.code.item()).expect("the code is valid")
    }

    /// The status of each lane of a report that `vmap` has returned, in row-major order.
    #[track_caller]
    pub fn statuses(&self) -> Vec<Status> {
        self.code.to_vec().into_iter().filter_map(Status::of).collect()
    }

    fn validate(&mut self) -> Result<(), &'static str> {
        let is_known = |code: &i32| Status::of(*code).is_some();
        self.code.to_vec().iter().all(is_known).then_some(()).ok_or("its status is unknown")
    }
}

/// A line for each lane.
impl Display for TrajectoryReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (steps, rejected) = (self.steps.to_vec(), self.rejected.to_vec());
        for (lane, code) in self.code.to_vec().into_iter().enumerate() {
            let status = Status::of(code).expect("the code is valid");
            let separator = if lane == 0 { "" } else { "\n" };
            write!(f, "{separator}{} steps, {} rejected: ", steps[lane], rejected[lane])?;
            match (status, code >= STIFF) {
                (_, false) => write!(f, "{status}")?,
                (Status::StepLimit, true) => write!(f, "reached the step limit{ADVICE}")?,
                (_, true) => write!(f, "{status}{ADVICE}")?,
            }
        }
        Ok(())
    }
}

const ADVICE: &str = "; the equation is stiff, so use `Rodas`";

/// Whether the code of a status is that of no failure.
fn is_sound(code: Value) -> Value {
    code.equal(f64::from(Status::Finished.code())) | code.equal(f64::from(Status::Stopped.code()))
}

/// What a solver's loop over the intervals leaves.
pub(super) struct Run<X> {
    /// The state, and the code of the status, after each interval.
    pub later: (X, Array<i32>),
    pub end: X,
    /// Its status is still to be found from the rows.
    pub report: TrajectoryReport,
}

impl<X: Lower> Run<X> {
    #[track_caller]
    pub fn trajectory(self, start: &X) -> Trajectory<X> {
        let Self { later: (later, codes), end, report } = self;
        let ((layout, start), (_, others)) = (flatten(start), flatten(&(later, end)));
        let mut results = joined(codes.leaf(), &start, &others).into_iter();
        let (states, end) = (layout.raise(&mut results), layout.raise(&mut results));
        let (code, is_stiff) = (Lower::raise(&(), &mut results), report.is_stiff());
        Trajectory { states, end, report: TrajectoryReport { code, ..report }.stiff_if(&is_stiff) }
    }
}

/// The states at all times, then the last state and the status, with NaN for what was not reached. The `others` are the
/// later states and then the last, and the `codes` tell how each of those was reached.
#[track_caller]
fn joined(codes: &Leaf, start: &[Leaf], others: &[Leaf]) -> Vec<Leaf> {
    let operands = [codes].into_iter().chain(start).chain(others);
    apply(operands, |builder, values| {
        let (start, others) = values[1..].split_at(start.len());
        let (later, end) = others.split_at(start.len());
        let rows = start.iter().zip(later);
        let rows = Vec::from_iter(rows.map(|(x, &y)| Value::concat(&[x.insert_axis(0), y], 0)));

        let (codes, count) = (values[0].pad(0, 1, 0), values[0].shape()[0] + 1);
        let unnoticed = is_sound(codes) & !are_finite(builder, &rows, &[count]);
        let codes = codes.unless(unnoticed, f64::from(Status::NotFinite.code()));
        let reached = (!is_sound(codes)).first_true(0);
        let code = codes.take(0, reached.minimum(count as f64 - 1.0));

        let rows = rows.iter().map(|&x| void_unless(builder.iota(count).less(reached), x));
        let end = end.iter().map(|&x| void_unless(is_sound(code), x));
        rows.chain(end).chain([code]).collect()
    })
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
pub(super) fn void_unless<'b>(valid: Value<'b>, x: Value<'b>) -> Value<'b> {
    if !x.dtype().is_float() {
        return x;
    }
    let nan_or = |number| x.builder.scalar(x.dtype(), number).unless(!valid, f64::NAN);
    let [factor, term] = [1.0, -0.0].map(|number| nan_or(number).align_left(x.rank()));
    x.binary(Binary::MulAbsorbing, factor) + term
}
