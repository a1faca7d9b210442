//! Smooth pulses, which may lie unseen between two points at which a rate or an integrand is evaluated.
//!
//! They are built from functions that are flat outside a small range of their argument, as in `exp(−(x/w)²)`,
//! `1 / (1 + (x/w)²)` or `tanh(x/w) − tanh(x/w − 1)`. [Bounds](super::bounds) on that argument tell whether the
//! *gap* between the points may hold that range. If so, the whole function is evaluated with the argument moved there. How far
//! that strays from its values at the points is an error estimate like any other, so a pulse that is too weak to matter is passed over.

use super::bounds::enclose_hull;
use super::inlining::written_out;
use super::shapes::{Kind, Sight};
use super::trends::{Trend, spread, trends};
use crate::integrate::bundle::{Bundle, bundle};
use crate::integrate::vector::Vector;
use crate::ir::{Binary, Composite, Named, Primitive, Program, Role, Step, Unary, Value, Var};

/// Bounds on a matrix product of the state would rival the cost of the step, once a factor has more numbers than this.
const LARGEST_FACTOR: usize = 16;

pub(in crate::integrate) struct Pulses {
    /// The rate or the integrand, with its branches and short loops written out.
    function: Program,
    groups: Vec<Group>,
}

/// The pulses that one set of inputs brings about.
struct Group {
    sites: Vec<Site>,
    /// From the inputs of the function to the argument at each site.
    arguments: Program,
    /// Which inputs move across a gap. The others are taken to stay as they are at its start.
    moving: Vec<bool>,
    sight: Sight,
}

/// A step of the function that could make a pulse.
#[derive(Clone, Copy)]
struct Site {
    kind: Kind,
    argument: Var,
    result: Var,
}

bundle! {
    /// What a gap may hide, with an array for each site.
    pub(in crate::integrate) struct Suspects<'b> {
        pub flags: Vec<Value<'b>>,
        /// Where the flag is set, an argument within the pulse.
        arguments: Vec<Value<'b>>,
    }
}

impl Pulses {
    /// Those of a `rate` whose inputs are the time, then `arrays` arrays of the state, then parameters.
    ///
    /// The state stays fixed for those that only the time can bring about, since that keeps their bounds narrow. Troughs in the state
    /// are left to the error control, which feels their long tails: every inverse-square force has one.
    pub fn of_rate(rate: &Program, arrays: usize) -> Option<Self> {
        let (rate, sites) = candidates(rate)?;
        let [time, state, both] = [0..1, 1..1 + arrays, 0..1 + arrays].map(|moving| {
            let inputs = rate.inputs.iter().enumerate();
            Vec::from_iter(inputs.map(|(i, &x)| moving.contains(&i) && rate[x].dtype.is_float()))
        });
        let [by_time, by_state] = [&time, &state].map(|moving| trends(&rate, moving));
        let is_product = |primitive: &Primitive| matches!(primitive, Primitive::MatMul { .. });
        let is_costly = downstream(&rate, |step| {
            let mut inner = step.primitive.programs().iter();
            (is_product(&step.primitive) || inner.any(|inner| inner.contains(&is_product)))
                && by_state[step.outputs[0].index()] != Trend::Fixed
                && step.inputs.iter().any(|&x| rate[x].len() > LARGEST_FACTOR)
        });
        let (mut of_state, mut of_time): (Vec<_>, Vec<_>) = sites.into_iter().partition(|site| {
            let (kind, x) = (site.kind, site.argument.index());
            kind != Kind::Trough && kind.may_hide(by_state[x]) && !is_costly[x]
        });
        if are_mere_edges(&rate, &of_state, &by_state) {
            of_state.clear();
        }
        // An edge or a trough that the state follows would seem to pass while the state is fixed.
        of_time.retain(|&Site { kind, argument, .. }| {
            kind.may_hide(by_time[argument.index()])
                && (kind == Kind::Crest || by_state[argument.index()] == Trend::Fixed)
        });
        Self::new(rate, [(of_time, time, Sight::Time), (of_state, both, Sight::State)])
    }

    /// Those of an `integrand` whose inputs are a point, then parameters.
    ///
    /// The ends of an interval are not evaluated, so any exponential that moves may hide a crest there.
    pub fn of_integrand(integrand: &Program) -> Option<Self> {
        let (integrand, mut sites) = candidates(integrand)?;
        let moving = Vec::from_iter((0..integrand.inputs.len()).map(|i| i == 0));
        let trends = trends(&integrand, &moving);
        sites.retain(|&Site { kind, argument, .. }| match kind {
            Kind::Trough => kind.may_hide(trends[argument.index()]),
            Kind::Crest | Kind::Edge => trends[argument.index()] != Trend::Fixed,
        });
        Self::new(integrand, [(sites, moving, Sight::Nodes)])
    }

    fn new(
        function: Program,
        groups: impl IntoIterator<Item = (Vec<Site>, Vec<bool>, Sight)>,
    ) -> Option<Self> {
        let Program { types, inputs, steps, .. } = &function;
        let groups = groups.into_iter().filter(|group| !group.0.is_empty());
        let groups = Vec::from_iter(groups.map(|(sites, moving, sight)| {
            let arguments = Vec::from_iter(sites.iter().map(|site| site.argument));
            let arguments = Program::extract(types, inputs, steps, &arguments).pruned();
            Group { sites, arguments, moving, sight }
        }));
        (!groups.is_empty()).then_some(Self { function, groups })
    }

    /// Those in a gap whose path lies within the hull of some `corners`, each of which is all the function's inputs.
    ///
    /// The first two corners are its ends. The function is evaluated at both, unless `is_seen` tells at which.
    pub fn suspects<'b>(
        &self,
        corners: &[Vec<Value<'b>>],
        is_seen: Option<[Value<'b>; 2]>,
    ) -> Suspects<'b> {
        let builder = corners[0][0].builder;
        let (mut flags, mut arguments) = (Vec::new(), Vec::new());
        for Group { sites, arguments: program, moving, sight } in &self.groups {
            let moved = |corner: &Vec<Value<'b>>| {
                Vec::from_iter(
                    (0..moving.len()).map(|i| if moving[i] { corner[i] } else { corners[0][i] }),
                )
            };
            let straight = if *sight == Sight::State { corners.len() } else { 2 };
            let hulls =
                enclose_hull(program, &Vec::from_iter(corners[..straight].iter().map(moved)));
            for (site, hull) in sites.iter().zip(hulls) {
                let unknown = builder.full(&self.function[site.argument], 0.0);
                let (is_missed, argument) = match hull {
                    Some((bounds, values)) => (
                        site.kind.is_missed(*sight, bounds, &values, is_seen),
                        site.kind.within(bounds, &values, flags.len()),
                    ),
                    None => (unknown.less(0.0), unknown),
                };
                flags.push(is_missed);
                arguments.push(argument);
            }
        }
        Suspects { flags, arguments }
    }

    /// The function's results for these `inputs`, but in the pulse of each of the `suspects`, if any are given.
    ///
    /// No solution need come to such a point, so the function's checks are left out.
    pub fn evaluate<'b>(
        &self,
        inputs: &[Value<'b>],
        suspects: Option<&Suspects<'b>>,
    ) -> Vector<'b> {
        let builder = inputs[0].builder;
        let sites = || self.groups.iter().flat_map(|group| &group.sites).enumerate();
        self.function.rewrite(builder, inputs, |step, x| {
            let mut x = x.to_vec();
            if let Primitive::Check(_) = step.primitive {
                return vec![x[2]];
            }
            for (i, _) in sites().filter(|(_, site)| site.result == step.outputs[0]) {
                if let (Some(suspects), Some(argument)) = (suspects, x.last_mut()) {
                    *argument = argument.unless(suspects.flags[i], suspects.arguments[i]);
                }
            }
            builder.push(step.primitive.clone(), &x)
        })
    }
}

/// How far either of the results that were found `within` pulses lies beyond both of those at the `ends` of the gap. A mere edge lies between
/// them, and the usual error estimates see that.
pub(in crate::integrate) fn excess<'b>(
    within: [&Vector<'b>; 2],
    ends: [&Vector<'b>; 2],
) -> Vector<'b> {
    let beyond = |array: usize, x: Value<'b>| {
        let [first, last] = ends.map(|results| results[array]);
        let (above, below) = (x - first.maximum(last), first.minimum(last) - x);
        // A tie keeps its derivative, which is all that a pulse of zero strength has.
        let reaches = |distance: Value<'b>| (-distance).at_most(0.0);
        reaches(above).select(above, below.unless(!reaches(below), 0.0))
    };
    // The weights differ, so that derivatives of opposite signs do not cancel.
    (0..ends[0].len()).map(|i| beyond(i, within[0][i]) + 0.5 * beyond(i, within[1][i])).collect()
}

/// A `function` with its branches and short loops written out, and the steps in it that could make a pulse.
fn candidates(function: &Program) -> Option<(Program, Vec<Site>)> {
    let may_pulse = |primitive: &Primitive| Kind::of(primitive).is_some();
    if function.communicates() || !function.contains(&may_pulse) {
        return None;
    }
    let function = written_out(function, may_pulse).pruned();
    // Arguments are read at points that are never visited otherwise, where nothing may fail. Bounds skip the checks.
    let may_fail = downstream(&function, |step| {
        step.primitive.is_fallible() && !matches!(step.primitive, Primitive::Check(_))
    });
    let (mut sites, mut is_in_divisor) = (Vec::new(), vec![false; function.types.len()]);
    for step in function.steps.iter().rev() {
        let divides = step.outputs.iter().any(|var| is_in_divisor[var.index()]);
        if divides || is_power(&step.primitive) {
            step.inputs.iter().for_each(|var| is_in_divisor[var.index()] = true);
        }
        let Some((kind, &argument)) = Kind::of(&step.primitive).zip(step.inputs.last()) else {
            continue;
        };
        is_in_divisor[argument.index()] |= kind == Kind::Trough;
        let ty = &function[argument];
        if ty.dtype.is_float() && ty.len() > 0 && !may_fail[argument.index()] {
            let site = Site { kind, argument, result: step.outputs[0] };
            sites.push(site);
            sites.extend(
                (kind == Kind::Crest && divides).then_some(Site { kind: Kind::Edge, ..site }),
            );
        }
    }
    Some((function, sites))
}

/// Whether each number of a `function` runs one way across all these `sites`, as `−tanh x` does. The ends of a gap then show all of it.
fn are_mere_edges(function: &Program, sites: &[Site], trends: &[Trend]) -> bool {
    let origins = function.origins();
    let runs_one_way = |site: &Site| {
        let primitive = origins[site.result.index()].map(|step| &step.primitive);
        matches!(primitive, Some(Primitive::Unary(Unary::Tanh | Unary::Sigmoid | Unary::Erf)))
            && trends[site.argument.index()] < Trend::Any
    };
    let results = Vec::from_iter(sites.iter().map(|site| site.result));
    let onward = spread(function, &results, Trend::Monotonic);
    sites.iter().all(runs_one_way)
        && function.outputs.iter().all(|x| onward[x.index()] < Trend::Any)
}

/// Whether it raises to a power that may be negative.
fn is_power(primitive: &Primitive) -> bool {
    matches!(
        primitive,
        Primitive::Binary(Binary::Pow)
            | Primitive::Named(Named { role: Role::Composite(Composite::Power(..0), _), .. })
    )
}

/// For each variable, whether it comes from a step that `is_source`.
fn downstream(program: &Program, is_source: impl Fn(&Step) -> bool) -> Vec<bool> {
    let mut flags = vec![false; program.types.len()];
    for step in &program.steps {
        let flag = step.inputs.iter().any(|var| flags[var.index()]) || is_source(step);
        step.outputs.iter().for_each(|var| flags[var.index()] = flag);
    }
    flags
}
