//! One try at a step: the method's trial, the verdict on it, and any crossing that cuts it short.

use super::Settings;
use super::controller::{Controller, Leg, Proposal, Tolerance, Verdict};
use super::equation::{State, System};
use super::hybrid::Hybrid;
use super::method::{Attempt, Interpolant, Trial, coefficients};
use super::probes::{Evidence, Prober, Probes, finite};
use super::watch::Watch;
use crate::integrate::Status;
use crate::integrate::bundle::{Bundle, bundle};
use crate::integrate::vector::{Vector, all_finite, flag, scaled, worst_ratio};
use crate::ir::{DType, Value};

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
        /// That of the last try.
        pub last: Interpolant<'b>,
        pub probes: Option<Probes<'b>>,
        pub hybrid: Option<Hybrid<'b>>,
    }
}

bundle! {
    /// A trial, and what else the verdict on it needs.
    pub(super) struct Tried<'b> {
        pub trial: Trial<'b>,
        pub interpolant: Interpolant<'b>,
        pub first_slope: Vector<'b>,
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
    /// It has one if it is differentiated, and the rate may hide jumps.
    pub watch: Option<Watch<'b>>,
    pub sparsity: Option<Value<'b>>,
    pub is_interpolated: bool,
    pub is_differentiated: bool,
    /// Whether the carry holds a trial's stages in place of its interpolant's coefficients, which are seldom needed.
    pub keeps_stages: bool,
}

impl<'b> Progress<'b> {
    pub fn switch_modes(&self) -> &[Value<'b>] {
        self.hybrid.as_ref().map_or(&[], |hybrid| &hybrid.modes.switches)
    }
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
        let given = now.probes.as_ref().map(|probes| (&now.state, &probes.tangent));
        let (mut tried, tangents) = self.probed(given, || self.trial(system, now, proposal.end));
        let (mut verdict, probes) = self.judge(now, (&tried, tangents.as_ref()), &proposal);
        if let Some(pulses) = &system.equation.pulses {
            let error = self.error_of_pulses(
                pulses,
                now,
                (&tried, tangents.as_ref()),
                &proposal,
                verdict.is_accepted,
            );
            verdict.error = verdict.error.maximum(error);
            verdict.is_accepted = verdict.is_accepted & error.at_most(1.0);
        }
        let can_start =
            all_finite(builder, &[&now.state[..], &tried.first_slope, &[proposal.span]].concat());
        if self.is_differentiated {
            let counts = verdict.is_accepted | !can_start | proposal.is_shortest | is_last_try;
            tried = self.gated_trial(now, proposal.end, counts);
        }

        let mut next = Progress {
            time: proposal.end,
            state: tried.trial.state.clone(),
            slope: now.slope.as_ref().map(|_| tried.trial.slope.clone()),
            has_arrived: proposal.reaches_horizon,
            probes,
            ..now.clone()
        };
        let interpolants = (&tried.interpolant, tangents.as_ref().map(|x| &x.interpolant));
        if now.hybrid.is_some() {
            let (crosses, is_vague) =
                self.cut_at_crossing(&mut next, interpolants, &proposal, verdict.is_accepted);
            verdict.is_finite = verdict.is_finite & (!tried.is_euler | crosses);
            verdict.is_accepted = verdict.is_accepted & verdict.is_finite;
            verdict.reject_if(is_vague & !tried.is_euler & !proposal.is_shortest);
        }
        let mut is_unexplained = flag(builder, false);
        if let Some(watch) = &self.watch {
            let ends = (now, &mut next);
            let sighting =
                self.account_for_jump(watch, ends, interpolants, &proposal, verdict.is_accepted);
            verdict.reject_if(sighting.is_too_long);
            is_unexplained = sighting.is_unexplained;
        }
        next.probes.iter_mut().for_each(|probes| probes.tangent = finite(&probes.tangent));

        let Verdict { is_accepted, is_finite, .. } = verdict;
        let mut next = now.replaced_if(is_accepted, &next);
        next.length = self.controller.next_length(&proposal, &verdict);
        if let (Some(before), Some(after)) = (&now.hybrid, &next.hybrid) {
            let lengths = [proposal.end, next.time].map(|end| (end - now.time).detached().abs());
            next.length = next.length.minimum(after.longest_step(before, lengths));
        }
        next.steps = now.steps + is_accepted.cast(DType::I32);
        next.rejected = now.rejected + (!is_accepted).cast(DType::I32);
        next.last = tried.interpolant;

        let is_stuck = !is_accepted & (!can_start | proposal.is_shortest | is_unexplained);
        let is_spent = is_last_try & self.goes_on(&next, leg);
        let stuck = now.code.full_like(code_of(Status::StepTooSmall));
        let stuck = stuck
            .unless(is_unexplained, code_of(Status::HiddenJump))
            .unless(!is_finite, code_of(Status::NotFinite));
        next.code = next.code.unless(is_spent, code_of(Status::StepLimit)).unless(is_stuck, stuck);
        // A failed state comes from the trial so that it depends on all that the rate captures. Its
        // derivatives by those then become NaN, even if no step was ever accepted.
        next.state = next.state.replaced_if(is_stuck | is_spent, &tried.trial.state);
        next
    }

    /// The verdict on a trial and its `tangents`, and what the probes hand on if it is accepted.
    pub fn judge(
        &self,
        now: &Progress<'b>,
        (tried, tangents): (&Tried<'b>, Option<&Tried<'b>>),
        proposal: &Proposal<'b>,
    ) -> (Verdict<'b>, Option<Probes<'b>>) {
        let (system, builder, trial) = (self.system, self.system.builder, &tried.trial);
        let sizes = system.greater_sizes(&now.state, &trial.state);
        let allowance = self.tolerance.allowance(&sizes);
        let ratio = |x: &Vector<'b>| worst_ratio(builder, &now.time.ty(), x, &allowance);
        let error = trial.errors.iter().map(ratio).reduce(Value::maximum).expect("it has one");
        let results = [&trial.state[..], &trial.slope, &[proposal.span]].concat();
        let is_finite = all_finite(builder, &results) & !error.is_nan();
        let is_accepted =
            is_finite & (error.at_most(1.0) | (tried.is_euler & proposal.is_shortest));
        let rests = ratio(&trial.change).at_most(1.0);
        let (Some(prober), Some(probes), Some(tangents)) = (&self.prober, &now.probes, tangents)
        else {
            return (Verdict { error, is_finite, is_accepted, rests }, None);
        };

        let evidence =
            Evidence { sizes: &sizes, ends: &tangents.ends, errors: &tangents.trial.errors };
        let rate = || system.rate(proposal.end, &trial.state, now.switch_modes());
        let (probe_error, mut probes) =
            prober.judge(probes, evidence, (&rate, tried.interpolant.length));
        probes.tangent = tangents.trial.state.clone();
        let probe_error = probe_error.unless(rests, RESTING_STRICTNESS * probe_error);
        // A derivative's rate may jump, or have a pole that can be integrated, where the state's is continuous.
        let probe_error = probe_error.unless(proposal.is_shortest | probe_error.is_nan(), 0.0);
        let probe_error = self.mean_over_ranks(probe_error);
        let (error, is_accepted) =
            (error.maximum(probe_error), is_accepted & probe_error.at_most(1.0));
        (Verdict { error, is_finite, is_accepted, rests }, Some(probes))
    }

    /// Whether more steps are needed to finish the leg.
    pub fn goes_on(&self, now: &Progress<'b>, leg: &Leg<'b>) -> Value<'b> {
        now.code.equal(code_of(Status::Finished)) & !now.has_arrived & !leg.is_passed_at(now.time)
    }

    /// Whether the try that follows `now` is the last that is allowed in a leg that began at `origin`.
    pub fn is_last_try(&self, origin: &Progress<'b>, now: &Progress<'b>) -> Value<'b> {
        let tries = (now.steps - origin.steps) + (now.rejected - origin.rejected);
        !(tries + 1.0).less(f64::from(self.settings.max_steps))
    }

    /// A number that steers the steps, made the same on all ranks if the rate communicates.
    pub fn mean_over_ranks(&self, x: Value<'b>) -> Value<'b> {
        match self.system.equation.rate.program.communicates() {
            true => x.detached().mean_over_ranks(self.settings.name).detached(),
            false => x,
        }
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
    pub fn probed<T: Bundle<'b>, S: Bundle<'b>>(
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

    /// The same trial again, which passes derivatives to its inputs only if it `counts`.
    ///
    /// A rejected trial may have overflowed, and its NaNs would send reverse mode to the slow, exact form. The
    /// values cost nothing more: the compiler sees that each `select` has equal sides, and merges the two trials.
    fn gated_trial(&self, now: &Progress<'b>, end: Value<'b>, counts: Value<'b>) -> Tried<'b> {
        let mut gate =
            |x: Value<'b>| if x.dtype().is_float() { x.detached().unless(counts, x) } else { x };
        let parameters = &self.system.parameters.to_vec().each(&mut gate);
        self.trial(System { parameters, ..self.system }, &now.each(&mut gate), gate(end))
    }

    fn trial(&self, system: System<'_, 'b>, now: &Progress<'b>, end: Value<'b>) -> Tried<'b> {
        let Self { sparsity, is_interpolated, .. } = *self;
        let modes = now.switch_modes();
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
        if !self.keeps_stages {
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
}
