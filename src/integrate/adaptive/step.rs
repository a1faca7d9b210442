//! One try at a step: the method's trial, the verdict on it, and any crossing that cuts it short.

use super::Settings;
use super::bundle::{Bundle, branch, bundle};
use super::controller::{Controller, Leg, Proposal, Tolerance, Verdict};
use super::crossing::{Crossed, Crossing};
use super::equation::{State, System};
use super::hybrid::Hybrid;
use super::locate::Locator;
use super::method::{Attempt, Interpolant, Trial, coefficients};
use super::probes::{Evidence, Prober, Probes, finite};
use super::vector::{Vector, all_finite, flag, scaled, worst_ratio};
use crate::integrate::Status;
use crate::ir::{DType, Value};

/// A step of up to this many times the shortest length gets nowhere, whatever it does to the state.
const IDLE_LENGTH: f64 = 16.0;
/// While the state rests, its tolerance is seldom chosen with any motion in mind, and only the probes bound the
/// steps. They are then held this many times tighter.
const RESTING_STRICTNESS: f64 = 16.0;

bundle! {
    /// What one try hands to the next.
    pub(super) struct Progress<'b> {
        pub time: Value<'b>,
        pub state: State<'b>,
        /// The slope there, if it is kept. With probes it is not, since it would double reverse mode's checkpoints.
        pub slope: Option<Vector<'b>>,
        /// The length of the step to try, without a sign.
        pub length: Value<'b>,
        /// Whether the time is the horizon.
        pub has_arrived: Value<'b>,
        /// That of the status, which is `Finished` until something ends the run.
        pub code: Value<'b>,
        pub steps: Value<'b>,
        pub rejected: Value<'b>,
        /// The last try. Unless the equation is hybrid it holds the stages, whose coefficients are seldom needed.
        pub last: Interpolant<'b>,
        pub probes: Option<Probes<'b>>,
        pub hybrid: Option<Hybrid<'b>>,
    }
}

bundle! {
    /// A trial, and what else the verdict on it needs.
    struct Tried<'b> {
        trial: Trial<'b>,
        interpolant: Interpolant<'b>,
        first_slope: Vector<'b>,
        /// Whether the method met a NaN, and this is Euler's step in its place.
        is_euler: Value<'b>,
        /// Zeros, whose tangents are those of the states at both ends, each in its own chart.
        ends: (Vector<'b>, Vector<'b>),
    }
}

pub(super) struct Stepper<'a, 'b> {
    pub system: System<'a, 'b>,
    pub settings: &'a Settings,
    pub tolerance: &'a Tolerance<'b>,
    pub controller: Controller<'b>,
    pub prober: Option<Prober<'a, 'b>>,
    pub sparsity: Option<Value<'b>>,
    pub is_interpolated: bool,
    pub is_differentiated: bool,
}

pub(super) fn code_of(status: Status) -> f64 {
    f64::from(status.code())
}

impl<'b> Stepper<'_, 'b> {
    /// Tries one step, and chooses the length of the next. If it `is_last_try`, it must finish the leg.
    pub fn try_step(
        &self,
        now: &Progress<'b>,
        leg: &Leg<'b>,
        is_last_try: Value<'b>,
    ) -> Progress<'b> {
        let (system, builder) = (self.system, self.system.builder);
        let proposal = self.agreed(self.controller.propose(now.time, now.length, leg));
        let modes = now.hybrid.as_ref().map_or(&[][..], |hybrid| &hybrid.modes.switches);
        let (tried, tangents) = self
            .probed(now.probes.as_ref().map(|probes| (&now.state, &probes.tangent)), || {
                self.trial(now, proposal.end, modes)
            });
        let Tried { trial, interpolant, is_euler, .. } = &tried;

        let sizes = system.greater_sizes(&now.state, &trial.state);
        let allowance = self.tolerance.allowance(&sizes);
        let ratio = |x: &Vector<'b>| worst_ratio(builder, &now.time.ty(), x, &allowance);
        let mut error = trial.errors.iter().map(ratio).reduce(Value::maximum).expect("it has one");
        let mut is_finite =
            all_finite(builder, &[&trial.state[..], &trial.slope, &[leg.span]].concat())
                & !error.is_nan();
        let mut is_accepted = is_finite & (error.at_most(1.0) | (*is_euler & proposal.is_shortest));

        let rests = ratio(&trial.change).at_most(1.0);
        let mut probes = None;
        if let (Some(prober), Some(before), Some(tangents)) = (&self.prober, &now.probes, &tangents)
        {
            let evidence =
                Evidence { sizes: &sizes, ends: &tangents.ends, errors: &tangents.trial.errors };
            let rate = || system.rate(proposal.end, &trial.state, modes);
            let (probe_error, mut next) =
                prober.judge(before, evidence, (&rate, interpolant.length));
            let probe_error = probe_error.unless(rests, RESTING_STRICTNESS * probe_error);
            // A derivative's rate may jump, or have a pole that can be integrated, where the state's is continuous.
            let probe_error = probe_error.unless(proposal.is_shortest | probe_error.is_nan(), 0.0);
            (error, is_accepted) =
                (error.maximum(probe_error), is_accepted & probe_error.at_most(1.0));
            next.tangent = tangents.trial.state.clone();
            probes = Some(next);
        }

        let mut next = Progress {
            time: proposal.end,
            state: trial.state.clone(),
            slope: now.slope.as_ref().map(|_| trial.slope.clone()),
            has_arrived: proposal.reaches_horizon,
            probes,
            ..now.clone()
        };
        if now.hybrid.is_some() {
            let tangents = tangents.as_ref().map(|tangents| &tangents.interpolant);
            let (crosses, grazes) =
                self.cut_at_crossing(&mut next, (interpolant, tangents), &proposal, is_accepted);
            is_finite = is_finite & (!*is_euler | crosses);
            is_accepted = is_accepted & is_finite;
            let rests = ratio(&interpolant.change_at(next.time)).at_most(1.0);
            let passed = (next.time - now.time).abs().detached();
            let is_slow = (passed * f64::from(self.settings.max_steps)).less(leg.span.abs());
            let is_idle =
                ((rests | grazes) & is_slow) | passed.at_most(IDLE_LENGTH * proposal.shortest);
            let chatters = next.hybrid.as_mut().expect("it was").count_idle(crosses, is_idle);
            let goes_on = next.code.equal(code_of(Status::Finished));
            next.code = next.code.unless(chatters & goes_on, code_of(Status::Chatter));
        }
        next.probes.iter_mut().for_each(|probes| probes.tangent = finite(&probes.tangent));

        let verdict = Verdict { error, is_finite, is_accepted, rests };
        let mut next = now.replaced_if(is_accepted, &next);
        next.length = self.controller.next_length(&proposal, &verdict);
        next.steps = now.steps + is_accepted.cast(DType::I32);
        next.rejected = now.rejected + (!is_accepted).cast(DType::I32);
        next.last = interpolant.clone();

        let can_start =
            all_finite(builder, &[&now.state[..], &tried.first_slope, &[leg.span]].concat());
        let is_stuck = !is_accepted & (!can_start | proposal.is_shortest);
        let is_spent = is_last_try & self.goes_on(&next, leg);
        let stuck = now.code.full_like(code_of(Status::NotFinite));
        let stuck = stuck.unless(is_finite, code_of(Status::StepTooSmall));
        next.code = next.code.unless(is_spent, code_of(Status::StepLimit)).unless(is_stuck, stuck);
        // A failed state comes from the trial so that it depends on all that the rate captures. Its
        // derivatives by those then become NaN, even if no step was ever accepted.
        next.state = next.state.replaced_if(is_stuck | is_spent, &trial.state);
        next
    }

    /// Whether more steps are needed to finish the leg.
    pub fn goes_on(&self, now: &Progress<'b>, leg: &Leg<'b>) -> Value<'b> {
        now.code.equal(code_of(Status::Finished)) & !now.has_arrived & !leg.is_passed_at(now.time)
    }

    /// Ends an MPI job whose ranks would take different steps.
    fn agreed(&self, mut proposal: Proposal<'b>) -> Proposal<'b> {
        if !self.system.equation.rate.program.communicates() {
            return proposal;
        }
        let problem = "its rate communicates, so every rank must take the same steps; give all the \
                       same state, or use `rk4`";
        let end = proposal.end.detached().agreed(self.settings.name, problem).detached();
        proposal.end = proposal.end.unless(!proposal.reaches_horizon, end);
        proposal
    }

    /// The result of `f`, and its tangents along the probes if there are any.
    fn probed<T: Bundle<'b>, S: Bundle<'b>>(
        &self,
        given: Option<(&T, &T)>,
        f: impl FnOnce() -> S,
    ) -> (S, Option<S>) {
        match self.prober.as_ref().zip(given) {
            Some((prober, given)) => {
                let (result, tangents) = prober.push(given, f);
                (result, Some(tangents))
            }
            None => (f(), None),
        }
    }

    fn trial(&self, now: &Progress<'b>, end: Value<'b>, modes: &[Value<'b>]) -> Tried<'b> {
        let Self { system, sparsity, is_interpolated, .. } = *self;
        let (method, start, state) = (self.settings.method, now.time, &now.state);
        let slope = &now.slope.clone().unwrap_or_else(|| system.rate(start, state, modes));
        let allowance = &self.tolerance.allowance(&system.sizes(state));
        let attempt = Attempt {
            system,
            modes,
            start,
            end,
            state,
            slope,
            allowance,
            sparsity,
            is_interpolated,
        };
        let (mut trial, length) = (method.step(&attempt), attempt.length());
        if system.equation.is_hybrid() {
            trial.stages = coefficients(method, &trial.stages);
        }

        // A branch may be undefined past its surface, as a root is below zero, and then every step across fails.
        // Euler's step needs no slope there. It is taken once it is so short that all its change is tolerable.
        let mut is_euler = flag(system.builder, false);
        if !modes.is_empty() {
            let change = scaled(slope, length);
            let mut stages = vec![system.filled(0.0); trial.stages.len()];
            stages[0] = slope.clone();
            let (state, errors) =
                (system.moved(state, &change), vec![change.clone(); trial.errors.len()]);
            is_euler = !all_finite(system.builder, &trial.values());
            trial = trial.replaced_if(
                is_euler,
                &Trial { state, slope: slope.clone(), change, errors, stages },
            );
        }
        let interpolant = Interpolant {
            start,
            length,
            origin: state.clone(),
            coefficients: trial.stages.clone(),
        };
        let ends = (system.in_own_chart(state), system.in_own_chart(&trial.state));
        Tried { trial, interpolant, first_slope: slope.clone(), is_euler, ends }
    }

    /// Moves `next` back from the end of a step that `is_accurate` to its first crossing. Returns whether it has one,
    /// and whether a level [grazes](Locator::grazes) its surface up to there.
    fn cut_at_crossing(
        &self,
        next: &mut Progress<'b>,
        (interpolant, tangents): (&Interpolant<'b>, Option<&Interpolant<'b>>),
        proposal: &Proposal<'b>,
        is_accurate: Value<'b>,
    ) -> (Value<'b>, Value<'b>) {
        let Self { system, is_differentiated, .. } = *self;
        let hybrid = next.hybrid.take().expect("the equation is hybrid");
        let (modes, end, shortest) = (&hybrid.modes, proposal.end.detached(), proposal.shortest);
        let parameters = &system.parameters.to_vec().detached();
        let fixed = (System { parameters, ..system }, &interpolant.detached());
        let locator = Locator { system: fixed.0, interpolant: fixed.1, modes, end, shortest };
        let search = locator.first_crossing(is_accurate, hybrid.window.detached());
        // One at the horizon is left to the next step, so that the horizon keeps its derivative.
        let crosses = search.is_found & !(proposal.reaches_horizon & search.past.equal(end));

        let crossing =
            Crossing { system, interpolant, modes, time: search.past, is_differentiated };
        let ((crossed, tangent), (log, grazes)) = branch(
            crosses,
            || {
                let given = tangents.map(|tangents| (interpolant, tangents));
                let (crossed, tangents) = self.probed(given, || crossing.cross());
                let log = hybrid.logged(&crossed);
                ((crossed, tangents.map(|tangents| tangents.state)), (log, locator.grazes(&search)))
            },
            || {
                let tangent = next.probes.as_ref().map(|probes| probes.tangent.clone());
                (
                    (Crossed::nothing(next.time, &next.state, modes), tangent),
                    (hybrid.log.clone(), crosses),
                )
            },
        );

        next.time = next.time.unless(crosses, search.past);
        next.has_arrived = next.has_arrived & !crosses;
        next.state = crossed.state;
        next.probes.iter_mut().zip(tangent).for_each(|(probes, tangent)| probes.tangent = tangent);
        for (event, &fired) in system.equation.events.iter().zip(&crossed.fired) {
            if event.jump.is_none() {
                next.time = next.time.unless(fired, crossed.event_time);
                next.state = next.state.replaced_if(fired, &crossed.event_state);
                next.code = next.code.unless(fired, code_of(Status::Stopped));
            }
        }
        let modes = crossed.modes.detached();
        next.hybrid = Some(Hybrid { modes, window: search.window, log, ..hybrid });
        (crosses, grazes)
    }
}
