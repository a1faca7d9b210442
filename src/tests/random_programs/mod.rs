//! Seeded random programs, compiled with small thresholds so that they reach every pass, against the
//! reference back end. A failure is shrunk before it is reported.
//!
//! `COVECTOR_PROGRAMS=N` tries N of them, and `COVECTOR_SEED=S` starts from another seed.

mod interpreter;
mod recipe;
mod shrink;

use super::{devices, traced};
use crate::autodiff::{exact, has_derivative};
use crate::backend::{Device, Storage};
use crate::compile::trial::Trial;
use crate::compile::{Options, PIPELINE, Target};
use crate::ir::{Data, Program, kept};
use crate::run::{Closure, Forms, Purpose};
use crate::{Array, Float};
use interpreter::conformed;
use recipe::{Mode, Op, Random, Recipe};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::Arc;

/// The error that is allowed, as a share of an output's largest element, or of 1 if that is more.
const TOLERANCE_F64: f64 = 1e-11;
const TOLERANCE_F32: f64 = 2e-4;
/// How far inputs are moved to see the rounding noise in the reference, as a share of the tolerance, and
/// how often. A few units in the last place would be lost in the first sum with a larger number.
const NUDGE: f64 = 0.01;
const NUDGES: usize = 8;
/// A run goes on until it has found this many failures.
const MOST_FAILURES: usize = 8;

/// A traced recipe, and its inputs.
struct Case {
    program: Program,
    inputs: Vec<Data>,
    in_place: bool,
    tolerance: f64,
}

impl Case {
    fn of(recipe: &Recipe) -> Self {
        match recipe.modes.contains(&Mode::SinglePrecision) {
            true => Self::new::<f32>(recipe, TOLERANCE_F32),
            false => Self::new::<f64>(recipe, TOLERANCE_F64),
        }
    }

    fn new<E: Float>(recipe: &Recipe, tolerance: f64) -> Self {
        // Neither an empty output nor an empty array that is overwritten reaches a back end.
        let replaced = recipe.shapes.iter().take_while(|shape| !shape.contains(&0));
        let in_place = recipe.modes.contains(&Mode::InPlace) && replaced.clone().count() > 0;
        let Closure { program, captured } = traced(&recipe.shapes, |x: Vec<Array<E>>| {
            let results = recipe.call(&x);
            let candidates = results.iter().chain(x.iter().rev());
            match in_place {
                true => candidates.zip(replaced).map(|(y, shape)| conformed(y, shape)).collect(),
                false => kept(&results, &Vec::from_iter(results.iter().map(|y| !y.is_empty()))),
            }
        });
        let random = &mut Random(1);
        let arguments = recipe.shapes.iter().map(|shape| {
            Data::from_f64s(E::DTYPE, (0..shape.iter().product()).map(|_: usize| random.signed()))
        });
        let read = |leaf: &crate::Leaf| leaf.read(Purpose::Print, Location::caller(), Data::clone);
        let inputs = arguments.chain(captured.iter().map(|leaf| read(leaf).unwrap())).collect();
        Self { program, inputs, in_place, tolerance }
    }

    /// It bypasses the cache of programs, so each call compiles.
    fn run(&self, device: Device, inputs: &[Data]) -> Vec<Vec<f64>> {
        let mut targets = Vec::from_iter(inputs.iter().cloned().map(Storage::from));
        let overwritten = if self.in_place { self.program.outputs.len() } else { 0 };
        let others = Vec::from_iter(targets.drain(overwritten..).map(Arc::new));
        let forms = Forms::new(self.program.clone(), self.in_place);
        let results = forms.run(device, &mut Vec::from_iter(&mut targets), &others).unwrap();
        targets.iter().chain(&results).map(|array| array.host().unwrap().to_f64s()).collect()
    }

    /// For each output, how far the reference moves from `expected` if the inputs are nudged.
    fn sensitivity(&self, expected: &[Vec<f64>]) -> Vec<f64> {
        let (random, mut most) = (&mut Random(2), vec![0.0; expected.len()]);
        for _ in 0..NUDGES {
            let nudged = |data: &Data| match data.dtype() {
                dtype if dtype.is_float() => {
                    let nudge = |x: f64| x * (1.0 + NUDGE * self.tolerance * random.signed());
                    Data::from_f64s(dtype, data.to_f64s().into_iter().map(nudge))
                }
                _ => data.clone(),
            };
            let moved =
                self.run(Device::Reference, &Vec::from_iter(self.inputs.iter().map(nudged)));
            for ((most, moved), expected) in most.iter_mut().zip(&moved).zip(expected) {
                *most =
                    moved.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(*most, f64::max);
            }
        }
        most
    }

    /// The first element that is further off than the tolerance and its output's `slack` allow.
    fn difference(&self, got: &[Vec<f64>], expected: &[Vec<f64>], slack: &[f64]) -> Option<String> {
        assert!(got.iter().map(Vec::len).eq(expected.iter().map(Vec::len)));
        (0..expected.len()).find_map(|output| {
            let finite = expected[output].iter().filter(|x| x.is_finite());
            let scale = finite.fold(1.0, |most, x| x.abs().max(most));
            // In a chaotic loop, not even the first digit of the reference means anything.
            if slack[output] >= scale {
                return None;
            }
            let allowed = self.tolerance * scale + slack[output];
            let agree =
                |a: f64, b: f64| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= allowed;
            let mut pairs = got[output].iter().zip(&expected[output]).enumerate();
            let (i, (a, b)) = pairs.find(|(_, (a, b))| !agree(**a, **b))?;
            Some(format!("element {i} of output {output} is {a}, not {b}"))
        })
    }
}

/// How a program that agreed with the reference was compiled.
struct Agreement {
    fired: Vec<&'static str>,
    /// Whether it agreed only to within what nudging its inputs does to the reference itself.
    is_ill_conditioned: bool,
}

/// The error is what differed, or the message of a panic.
fn check(recipe: &Recipe, device: Device) -> Result<Agreement, String> {
    let compare = || {
        let case = Case::of(recipe);
        let expected = case.run(Device::Reference, &case.inputs);
        let (options, trial) = settings(&recipe.modes, device);
        let (got, log) = trial.run(options, || case.run(device, &case.inputs));
        let is_ill_conditioned = case.difference(&got, &expected, &vec![0.0; got.len()]).is_some();
        let slack = || Vec::from_iter(case.sensitivity(&expected).iter().map(|moved| 4.0 * moved));
        match is_ill_conditioned.then(|| case.difference(&got, &expected, &slack())).flatten() {
            Some(difference) => Err(difference),
            None => Ok(Agreement { fired: log.fired, is_ill_conditioned }),
        }
    };
    catch_unwind(AssertUnwindSafe(compare)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied();
        Err(panic.downcast_ref().cloned().unwrap_or_else(|| text.unwrap_or("a panic").into()))
    })
}

fn settings(modes: &[Mode], device: Device) -> (Options, Trial) {
    let disabled = modes.iter().filter_map(|mode| match mode {
        Mode::Disable(pass) => Some(*pass),
        _ => None,
    });
    let options = Options { disabled: disabled.collect(), ..Options::default() };
    let seed = modes.iter().find_map(|mode| match mode {
        Mode::AnySchedules(seed) => Some((*seed).into()),
        _ => None,
    });
    let (small_thresholds, modes) = (!modes.contains(&Mode::UsualThresholds), modes.to_vec());
    let adjust = move |target: &mut Target| {
        // The plan must not depend on the machine that runs the test.
        target.threads = 1;
        for &mode in &modes {
            match mode {
                Mode::Instructions(most) => {
                    (target.instructions, target.loop_instructions) = (most, 4 * most)
                }
                Mode::Accesses(most) => target.accesses = most,
                Mode::Trips(most) => target.trips = most,
                Mode::Bundles => target.bundles = true,
                _ if device != Device::Cpu => {}
                Mode::Bindings(most) => (target.bindings, target.bindings_of) = (most, &|_| 1),
                Mode::Threads(count) => target.threads = count,
                Mode::NoRoutines => {
                    (target.sort_routine, target.scatter_routine) = (false, false);
                    (target.fourier_routine, target.thin_products) = (false, false);
                }
                Mode::NoSerialLoops => target.serial_loops = false,
                Mode::SinglePrecision
                | Mode::InPlace
                | Mode::UsualThresholds
                | Mode::AnySchedules(_)
                | Mode::Disable(_) => {}
            }
        }
    };
    (options, Trial { small_thresholds, adjust: Some(Box::new(adjust)), seed, ..Trial::default() })
}

/// The shrunk recipe of a seed that fails, its program, and how that fails.
fn diagnosis(seed: u64, device: Device) -> String {
    let recipe = shrink::shrunk(Recipe::new(seed), |recipe| check(recipe, device).is_err());
    let failure = check(&recipe, device).err().unwrap_or_default();
    let program = catch_unwind(|| Case::of(&recipe).program.to_string()).unwrap_or_default();
    format!("Shrunk, it is:\n{recipe}\n{program}\n{failure}")
}

/// Checks `count` programs, and up to three times as many more until each pass that suits `target` has fired.
fn check_programs(device: Device, count: u64, target: &Target) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (first, count) =
        (number("COVECTOR_SEED").unwrap_or(0), number("COVECTOR_PROGRAMS").unwrap_or(count));
    let (mut fired, mut ill_conditioned, mut failures) = (BTreeMap::new(), 0, Vec::new());
    let idle = |fired: &BTreeMap<&str, usize>| {
        let suited = PIPELINE.iter().filter(|pass| (pass.suits)(target));
        Vec::from_iter(suited.map(|pass| pass.name).filter(|name| !fired.contains_key(name)))
    };
    let mut checked = 0;
    while checked < count || checked < 4 * count && !idle(&fired).is_empty() {
        let seed = first + checked;
        checked += 1;
        let agreement = match check(&Recipe::new(seed), device) {
            Ok(agreement) => agreement,
            Err(failure) => {
                let heading = failure.lines().next().unwrap_or_default();
                failures.push(format!(
                    "seed {seed} fails on {device}: {heading}\n{}",
                    diagnosis(seed, device)
                ));
                assert!(failures.len() < MOST_FAILURES, "{}", failures.join("\n\n"));
                continue;
            }
        };
        agreement.fired.iter().for_each(|&pass| *fired.entry(pass).or_insert(0) += 1);
        ill_conditioned += u64::from(agreement.is_ill_conditioned);
    }
    println!(
        "{checked} programs, of which {ill_conditioned} are ill-conditioned. Passes fired: {fired:?}"
    );
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(100 * ill_conditioned <= count.max(100));
    let idle = idle(&fired);
    assert!(idle.is_empty(), "these passes never fired: {idle:?}");
}

#[test]
fn on_the_cpu() {
    check_programs(Device::Cpu, 2500, &Target { bundles: true, ..Target::CPU });
}

/// These programs seldom make a NaN, so the exact form is asked for here.
#[test]
fn the_two_forms_of_a_derivative_agree() {
    let count = std::env::var("COVECTOR_PROGRAMS").map_or(400, |text| text.parse().unwrap());
    let mut compared = 0;
    for seed in 0..count {
        let case = Case { in_place: false, ..Case::of(&Recipe::new(seed)) };
        if !has_derivative(&case.program) {
            continue;
        }
        let expected = case.run(Device::Reference, &case.inputs);
        let tracked = Case { program: exact(&case.program), inputs: Vec::new(), ..case };
        let got = tracked.run(Device::Cpu, &case.inputs);
        if case.difference(&got, &expected, &vec![0.0; got.len()]).is_some() {
            let slack = Vec::from_iter(case.sensitivity(&expected).iter().map(|moved| 4.0 * moved));
            assert_eq!(case.difference(&got, &expected, &slack), None, "at seed {seed}");
        }
        compared += 1;
    }
    assert!(compared > count / 10, "only {compared} programs had a derivative");
}

#[test]
fn on_vulkan() {
    if let Some(device) = devices::vulkan() {
        check_programs(device, 100, &Target::GPU);
    }
}

#[test]
fn a_failure_is_shrunk_to_its_cause() {
    let has = |steps: &[recipe::Step], op| steps.iter().any(|step| step.op == op);
    let fails = |recipe: &Recipe| {
        recipe.steps.iter().any(|step| step.op == Op::Scan && has(&step.body, Op::Sum))
    };
    let is_large = |recipe: &Recipe| recipe.steps.len() > 3 && !recipe.transforms.is_empty();
    let large = (0..).map(Recipe::new).find(|recipe| fails(recipe) && is_large(recipe)).unwrap();
    let Recipe { shapes, steps, outputs, transforms, modes } = shrink::shrunk(large, fails);
    assert_eq!(
        (shapes, steps.len(), steps[0].body.len(), steps[0].choices),
        (vec![vec![]], 1, 1, [0; 4])
    );
    assert!(outputs.is_empty() && transforms.is_empty() && modes.is_empty());
}
