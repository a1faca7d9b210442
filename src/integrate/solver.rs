//! The typed face of the adaptive solvers: their settings, and the calls that solve.

use super::adaptive::{
    self, DORMAND_PRINCE, Equation, Operands, Output, POWERS, Problem, RODAS_5P, Settings,
};
use super::dense::DenseSolution;
use super::event::{Event, EventTrajectory, Occurrences};
use super::interval::check_times;
use super::space::Space;
use super::tracing::{RateFunction, absolute_tolerance, known_of, trace_equation};
use super::trajectory::{Run, Trajectory, TrajectoryReport};
use crate::array::{Array, Float, Operand, stack};
use crate::custom::copy;
use crate::error::{wrong_argument, wrong_shape};
use crate::hi::{Argument, HiType, Layout, Linear, Lower, Rate, flatten};
use crate::ir::LONGEST_INDEXED;
use crate::run::Leaf;
use crate::unit::{One, Unit};
use std::marker::PhantomData;

/// An adaptive Runge-Kutta solver of fifth order, for equations that are not stiff. See [`Solver`].
///
/// ```
/// use covector::Array;
/// use covector::integrate::{DormandPrince, Status};
/// use covector::units::*;
///
/// let spring = |_: &Time, (x, v): &(Length, Velocity)| (v.clone(), -x / S / S);
/// let solver = DormandPrince::new(&(1e-9 * M, 1e-9 * M / S)).relative_tolerance(1e-9);
/// let solution = solver.solve(spring, &(0.0 * M, 1.0 * M / S), &(Array::arange(3) * S));
/// assert_eq!(solution.report.status(), Status::Finished);
/// assert_eq!(format!("{:.6}", solution.states.0), "[0.000000, 0.841471, 0.909297] m");
/// ```
pub type DormandPrince<V, E = f64, T = One> = Solver<Dopri5, V, E, T>;

/// An adaptive, L-stable solver of fifth order, for stiff equations. See [`Solver`].
///
/// It finds the rate's Jacobian by autodiff, and factors one matrix in each step. That is sparse if the
/// state is large and each of its numbers depends on few others.
///
/// ```
/// use covector::Array;
/// use covector::integrate::Rodas;
/// use covector::units::*;
///
/// // A voltage that follows its source within a nanosecond.
/// let rate = |t: &Time, v: &Voltage| ((t / S).sin() * VOLT - v) / (1e-9 * S);
/// let solution = Rodas::new(1e-9 * VOLT).solve(rate, 0.0 * VOLT, &(Array::arange(2) * S));
/// assert_eq!(format!("{:.6}", solution.end), "0.841471 V");
/// assert!(solution.report.steps.item() < 100);
/// ```
pub type Rodas<V, E = f64, T = One> = Solver<Rodas5P, V, E, T>;

/// The method of [`DormandPrince`]: an explicit pair of orders 5 and 4.
#[derive(Debug, Clone, Copy)]
pub struct Dopri5;

/// The method of [`Rodas`]: Steinebach's Rosenbrock method of order 5.
#[derive(Debug, Clone, Copy)]
pub struct Rodas5P;

/// One of the methods that a [`Solver`] can use.
pub trait Method: sealed::Method {}
impl<M: sealed::Method> Method for M {}

mod sealed {
    pub struct Tableau(pub(super) &'static dyn super::adaptive::Method);

    pub trait Method {
        /// The name of its solver, for errors.
        const NAME: &'static str;
        const TABLEAU: Tableau;
    }
}

impl sealed::Method for Dopri5 {
    const NAME: &'static str = "DormandPrince";
    const TABLEAU: sealed::Tableau = sealed::Tableau(&DORMAND_PRINCE);
}

impl sealed::Method for Rodas5P {
    const NAME: &'static str = "Rodas";
    const TABLEAU: sealed::Tableau = sealed::Tableau(&RODAS_5P);
}

/// A solver that chooses its own steps: [`DormandPrince`] or [`Rodas`].
///
/// It keeps the estimated error of each step, in each number of the state, within
/// `absolute + relative · |state|`. Under a derivative it does the same for the derivatives, so it may then
/// take more steps. It steps to each point where the rate jumps. `V` is the state's tangent, and the times
/// are `Array<E, T>`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Solver<M, V, E: Float = f64, T: Unit = One> {
    method: PhantomData<M>,
    absolute: V,
    relative: f64,
    max_steps: i32,
    longest_step: Array<E, T>,
    locates_switches: bool,
}

impl<M: Method, V: Linear, E: Float, T: Unit> Solver<M, V, E, T> {
    /// A solver whose `absolute` tolerance is a tangent of the state.
    ///
    /// Each array of it broadcasts to the state's, so a scalar will do. Its numbers must be above 0.
    pub fn new(absolute: impl Argument<V>) -> Self {
        let absolute = &*absolute.lend();
        Self {
            method: PhantomData,
            absolute: copy(absolute),
            relative: 1e-8,
            max_steps: 100_000,
            longest_step: Array::scalar(E::from_f64(f64::INFINITY)).retyped(),
            locates_switches: true,
        }
    }

    /// The error that is tolerated as a share of each number: 1e-8 by default. It counts as at least 4
    /// rounding errors of an array, or 100 for [`Rodas`].
    ///
    /// # Panics
    /// Unless it is at least 0, and below 1.
    #[track_caller]
    pub fn relative_tolerance(self, relative: f64) -> Self {
        if !(0.0..1.0).contains(&relative) {
            let problem = format!("must be at least 0 and below 1, but is {relative}");
            wrong_argument("relative_tolerance", problem);
        }
        Self { relative, ..self }
    }

    /// The most steps to try from one time to the next, rejected ones too: 100,000 by default.
    ///
    /// # Panics
    /// If it is 0.
    #[track_caller]
    pub fn max_steps(self, steps: usize) -> Self {
        if steps == 0 {
            wrong_argument("max_steps", "must be at least 1");
        }
        Self { max_steps: i32::try_from(steps).unwrap_or(i32::MAX), ..self }
    }

    /// A bound on the length of a step, for a narrow pulse that the solver does not find by itself, such as one in a spline.
    ///
    /// # Panics
    /// Unless it is a scalar above 0.
    #[track_caller]
    pub fn longest_step(self, length: impl Operand<E, Unit = T>) -> Self {
        let length = Array::<E, T>::from_leaf(length.to_leaf(E::DTYPE));
        if length.ndim() > 0 {
            wrong_shape("longest_step", &[length.shape()], "the length must be a scalar");
        }
        let wrong = !length.greater(length.zeros_like());
        Self {
            longest_step: length.refuse_where(&wrong, "longest_step", "must be above 0"),
            ..self
        }
    }

    /// Declares that the rate is continuous, so that the solver need not step to each of its switches, or look for hidden jumps.
    ///
    /// That saves steps where there are very many, as in an upwind scheme or a long table for `interp`.
    pub fn assume_continuous(self) -> Self {
        Self { locates_switches: false, ..self }
    }

    /// Solves `dx/dt = rate(t, x)`, from the state `start` at the first of the `times`.
    ///
    /// The times may have any unit and run either way. States between the steps are interpolated.
    /// A step that meets a NaN or an infinity is tried again, shorter. If the solver must give up, the
    /// report says why, and the states that it did not reach are NaN.
    ///
    /// # Panics
    /// If `times` is not a vector, or a rate or the tolerance does not suit the state's tangent.
    #[track_caller]
    pub fn solve<X: HiType<Tangent = V>>(
        &self,
        rate: impl Fn(&Array<E, T>, &X) -> Rate<X, T>,
        start: impl Argument<X>,
        times: &Array<E, T>,
    ) -> Trajectory<X> {
        let EventTrajectory { states, end, report, .. } =
            self.solve_with_events(rate, start, times, &[]);
        Trajectory { states, end, report }
    }

    /// [`solve`](Self::solve), with `events` that end the run or change its state.
    ///
    /// # Panics
    /// As `solve` does, and if a level is not a scalar or a jump changes the state's structure or shapes.
    #[track_caller]
    pub fn solve_with_events<X: HiType<Tangent = V>>(
        &self,
        rate: impl Fn(&Array<E, T>, &X) -> Rate<X, T>,
        start: impl Argument<X>,
        times: &Array<E, T>,
        events: &[Event<X, E, T>],
    ) -> EventTrajectory<X, E, T> {
        let start = &*start.lend();
        let (layout, mut results) =
            (flatten(start).0, self.run(&rate, start, times, events, Output::States));
        let (report, end_time) = (raise_report(&mut results), next(&mut results));
        let (end, codes, later) =
            (layout.raise(&mut results), next(&mut results), layout.raise(&mut results));
        let Trajectory { states, end, report } =
            Run { later: (later, codes), end, report }.trajectory(start);
        let events = raise_log(&layout, events.len(), &mut results);
        EventTrajectory { states, end, end_time, events, report }
    }

    /// Solves from one scalar time to another, and keeps what is needed to read the state at any time between.
    ///
    /// It has room for this many `steps`, each of five times the size of the state. If it needs more, its
    /// status is [`StepLimit`](super::Status::StepLimit).
    ///
    /// # Panics
    /// As [`solve`](Self::solve) does, and if `steps` is 0 or a time is not a scalar.
    #[track_caller]
    pub fn solve_dense<X: HiType<Tangent = V>>(
        &self,
        rate: impl Fn(&Array<E, T>, &X) -> Rate<X, T>,
        start: impl Argument<X>,
        from: impl Argument<Array<E, T>>,
        to: impl Argument<Array<E, T>>,
        steps: usize,
    ) -> DenseSolution<X, E, T> {
        self.solve_dense_with_events(rate, start, from, to, steps, &[])
    }

    /// [`solve_dense`](Self::solve_dense), with `events` that end the run or change its state.
    ///
    /// # Panics
    /// As that and [`solve_with_events`](Self::solve_with_events) do.
    #[track_caller]
    pub fn solve_dense_with_events<X: HiType<Tangent = V>>(
        &self,
        rate: impl Fn(&Array<E, T>, &X) -> Rate<X, T>,
        start: impl Argument<X>,
        from: impl Argument<Array<E, T>>,
        to: impl Argument<Array<E, T>>,
        steps: usize,
        events: &[Event<X, E, T>],
    ) -> DenseSolution<X, E, T> {
        let (start, from, to) = (&*start.lend(), &*from.lend(), &*to.lend());
        if from.ndim() > 0 || to.ndim() > 0 {
            wrong_shape("solve_dense", &[from.shape(), to.shape()], "the times must be scalars");
        }
        if !(1..=LONGEST_INDEXED).contains(&steps) {
            wrong_argument(
                "solve_dense",
                format!("needs room for 1 to 2³¹ − 1 steps, but got {steps}"),
            );
        }
        let (layout, tangent) = (flatten(start).0, Space::of(M::NAME, start).tangent);
        let mut results =
            self.run(&rate, start, &stack(0, [from, to]), events, Output::Steps(steps));
        let (report, end_time) = (raise_report(&mut results), next(&mut results));
        let mut rows = results.skip(layout.types.len());
        DenseSolution {
            report,
            end_time,
            ends: next(&mut rows),
            starts: next(&mut rows),
            lengths: next(&mut rows),
            origins: layout.raise(&mut rows),
            coefficients: (0..POWERS).map(|_| tangent.raise(&mut rows)).collect(),
            events: raise_log(&layout, events.len(), &mut rows),
        }
    }

    /// The results of [`Problem::solve`].
    #[track_caller]
    fn run<X: HiType<Tangent = V>>(
        &self,
        rate: &RateFunction<X, E, T>,
        start: &X,
        times: &Array<E, T>,
        events: &[Event<X, E, T>],
        output: Output,
    ) -> std::vec::IntoIter<Leaf> {
        check_times(M::NAME, times);
        let (space, arrays) = (Space::of(M::NAME, start), flatten(start).1);
        let absolute = absolute_tolerance(M::NAME, &space.tangent, &self.absolute);
        let (equation, parameters) =
            trace_equation((M::NAME, &space), rate, start, events, self.locates_switches);

        let (times, longest) = (times.leaf().clone(), self.longest_step.leaf().clone());
        let operands =
            Operands { times, longest, start: arrays, absolute, sparsity: None, parameters };
        let Self { relative, max_steps, .. } = *self;
        solve(
            equation,
            Settings { name: M::NAME, method: M::TABLEAU.0, relative, max_steps },
            output,
            operands,
        )
        .into_iter()
    }
}

/// Finds the pattern of the Jacobian if the method needs one, and runs it.
#[track_caller]
fn solve(
    equation: Equation,
    mut settings: Settings,
    output: Output,
    mut operands: Operands<Leaf>,
) -> Vec<Leaf> {
    // A state without numbers has no Jacobian to factor.
    if equation.tangent.iter().all(|ty| ty.len() == 0) {
        settings.method = &DORMAND_PRINCE;
    }
    if settings.method.stability_limit().is_none() {
        let state = operands.start.iter().map(|leaf| leaf.ty().clone());
        let arguments = Vec::from_iter([operands.times.ty().row()].into_iter().chain(state));
        let known = operands.parameters.iter().map(|leaf| (leaf.ty().clone(), known_of(leaf)));
        operands.sparsity = adaptive::sparsity(&equation, &arguments, known);
    }
    Problem::solve(equation, settings, output, &operands)
}

fn next<A: Lower<Meta = ()>>(results: &mut impl Iterator<Item = Leaf>) -> A {
    A::raise(&(), results)
}

/// The occurrences of this many `events`, for states of this `layout`.
fn raise_log<X: Lower, E: Float, T: Unit>(
    layout: &Layout<X::Meta>,
    events: usize,
    results: &mut impl Iterator<Item = Leaf>,
) -> Vec<Occurrences<X, E, T>> {
    let occurrences = |_| Occurrences {
        count: next(results),
        times: next(results),
        states: layout.raise(&mut *results),
    };
    (0..events).map(occurrences).collect()
}

#[track_caller]
fn raise_report(results: &mut impl Iterator<Item = Leaf>) -> TrajectoryReport {
    let (code, steps, rejected) = (next(results), next(results), next(results));
    TrajectoryReport::new(code, steps, rejected).stiff_if(&next(results))
}
