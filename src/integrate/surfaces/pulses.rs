//! Smooth pulses, which may lie unseen between two points at which a rate or an integrand is evaluated.
//!
//! They are built from functions that are flat outside a small range of their argument, as in `exp(−(x/w)²)`,
//! `1 / (1 + (x/w)²)` or `tanh(x/w) − tanh(x/w − 1)`. [Bounds](super::bounds) on that argument tell whether the
//! *gap* between the points may hold that range. If so, the whole function is evaluated with the argument moved there. How far
//! that strays from its values at the points is an error estimate like any other, so a pulse that is too weak to matter is passed over.

use super::bounds::enclose_hull;
use super::shapes::{Kind, Sight};
use super::sites::{Site, are_mere_edges, candidates, downstream};
use super::tails::tails;
use super::trends::{Trend, trends};
use crate::integrate::bundle::{Bundle, bundle};
use crate::integrate::vector::{Vector, any};
use crate::ir::{Primitive, Program, Value};

/// Bounds on a matrix product of the state would rival the cost of the step, once a factor has more numbers than this.
const LARGEST_FACTOR: usize = 16;
/// The error control feels a term from afar if its [degree](super::tails) is no less than that of an inverse-square force.
const LONG_TAIL: f64 = -2.0;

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

bundle! {
    /// What a gap may hide, with an array for each site.
    pub(in crate::integrate) struct Suspects<'b> {
        pub flags: Vec<Value<'b>>,
        /// Where the flag is set, two arguments within the pulse.
        arguments: Vec<Vec<Value<'b>>>,
        /// Whether any pulse is more than flat, and whether such a one cannot be measured.
        pub is_tall: Value<'b>,
        pub is_unmeasured: Value<'b>,
    }
}

impl Pulses {
    /// Those of a `rate` whose inputs are the time, then `arrays` arrays of the state, then parameters.
    ///
    /// The state stays fixed for those that only the time can bring about, since that keeps their bounds narrow. Troughs in the state
    /// that have long tails are left to the error control. So are edges that cannot be measured, since most are no pulse.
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
        let tails = tails(&rate, &state);
        let (mut of_state, mut of_time): (Vec<_>, Vec<_>) = sites.into_iter().partition(|site| {
            let (kind, x) = (site.kind, site.argument.index());
            let is_sought = match kind {
                Kind::Crest => kind.may_hide(by_state[x]),
                Kind::Edge => kind.may_hide(by_state[x]) && !site.is_delicate,
                // A divisor that runs one way may still pass through zero, as in a head-on collision.
                Kind::Trough => {
                    by_state[x] != Trend::Fixed && tails[site.result.index()] < LONG_TAIL
                }
            };
            is_sought && !is_costly[x]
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
        sites.retain(|site| !site.is_delicate);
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
        let (mut flags, mut arguments, mut tall) = (Vec::new(), Vec::new(), Vec::new());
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
                let Some((bounds, values)) = hull else {
                    flags.push(unknown.less(0.0));
                    arguments.push(vec![unknown; 2]);
                    continue;
                };
                let is_missed = site.kind.is_missed(*sight, bounds, &values, is_seen);
                arguments.push(site.kind.within(bounds, &values, flags.len()).into());
                flags.push(is_missed);
                tall.push((is_missed & site.kind.is_tall(bounds), site.is_delicate));
            }
        }
        let is_tall = any(builder, tall.iter().map(|site| site.0));
        let is_unmeasured = any(builder, tall.iter().filter(|site| site.1).map(|site| site.0));
        Suspects { flags, arguments, is_tall, is_unmeasured }
    }

    /// The function's results for these `inputs`, but at each of two places within the pulses of the `suspects`.
    pub fn within<'b>(&self, inputs: &[Value<'b>], suspects: &Suspects<'b>) -> Vec<Vector<'b>> {
        let at = |place: usize| {
            self.run(inputs, &|site, own| {
                own.unless(suspects.flags[site], suspects.arguments[site][place])
            })
        };
        vec![at(0), at(1)]
    }

    /// Its results as they are.
    pub fn outside<'b>(&self, inputs: &[Value<'b>]) -> Vector<'b> {
        self.run(inputs, &|_, own| own)
    }

    /// `choose` gets the number of each site and its own argument, and returns the one to use. The function need never take
    /// that, so its checks are left out.
    fn run<'b>(
        &self,
        inputs: &[Value<'b>],
        choose: &dyn Fn(usize, Value<'b>) -> Value<'b>,
    ) -> Vector<'b> {
        let builder = inputs[0].builder;
        let sites = || self.groups.iter().flat_map(|group| &group.sites).enumerate();
        self.function.rewrite(builder, inputs, |step, x| {
            if let Primitive::Check(_) = step.primitive {
                return vec![x[2]];
            }
            let mut x = x.to_vec();
            for (number, _) in
                sites().filter(|(_, site)| site.result == step.outputs[0] && !site.is_delicate)
            {
                let last = x.len() - 1;
                x[last] = choose(number, x[last]);
            }
            builder.push(step.primitive.clone(), &x)
        })
    }
}

/// How far the results that were found `within` pulses lie beyond both of those at the `ends` of the gap, with NaN taken for 0.
/// A mere edge lies between them, and the usual error estimates see that.
pub(in crate::integrate) fn excess<'b>(
    within: &[Vector<'b>],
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
    let total = |array: usize| {
        let terms = within.iter().map(|results| beyond(array, results[array]));
        terms.reduce(|sum, term| 0.6 * sum + term).expect("there are results")
    };
    (0..ends[0].len()).map(total).collect()
}
