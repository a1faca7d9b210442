//! The switches in a traced rate: the steps at which it may jump as the time or the state changes.
//!
//! Each has a *level*, which is continuous, and a *mode*, which is the discrete result that the level calls for:
//! the outcome of a comparison, a sign, or a whole number. With its modes held fixed the rate is smooth, and goes
//! on smoothly past the surfaces where they should change. This is how Modelica's compilers find events.

use super::inlining::written_out;
use super::liveness::{data, has_infinite_operand, live, tests_finiteness};
use super::ranks::{is_ranking, with_comparisons};
use crate::integrate::vector::{Vector, any};
use crate::ir::{
    Binary, Builder, Compare, Composite, DType, Named, Primitive, Program, Role, Step,
};
use crate::ir::{Unary, Value, Var};
use rustc_hash::FxHashMap;
use std::f64::consts::TAU;

/// A clamp of more numbers of the state than this is crossed too often to step to each crossing, unless a step could
/// pass over all that lies on one side of it.
const LARGEST_CLAMP: usize = 64;

pub(in crate::integrate) struct Switches {
    /// The rate, with the branches and loops that hold switches written out.
    pub(super) program: Program,
    /// The kind of each switch, by its result.
    kinds: FxHashMap<Var, Kind>,
    /// Whether all are kinks, at which only the rate's slope jumps.
    pub is_continuous: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Compare(Compare),
    Sign,
    Floor,
    Round,
    /// A cast to integers.
    Truncate(DType),
    Remainder,
    /// It jumps by a turn on the negative axis.
    Atan2,
    Abs,
    Maximum,
    Minimum,
}

/// What a value depends on continuously.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    Nothing,
    Time,
    State,
}

/// One run of the rate. All but the first two lists have an entry for each switch.
#[derive(Default)]
pub(in crate::integrate) struct Reading<'b> {
    pub slope: Vector<'b>,
    /// Each is zero on a surface that bounds a mode.
    pub distances: Vec<Value<'b>>,
    pub levels: Vec<Value<'b>>,
    /// The modes that were used.
    pub modes: Vec<Value<'b>>,
    /// Where the level calls for another mode.
    pub strayed: Vec<Value<'b>>,
    /// Where it does so, and is not exactly on a surface.
    pub beyond: Vec<Value<'b>>,
}

impl Switches {
    /// Those of a `rate` whose inputs are the time, then `arrays` arrays of the state, then parameters.
    pub fn find(rate: &Program, arrays: usize) -> Option<Self> {
        if rate.communicates() || !rate.contains(&may_switch) {
            return None;
        }
        let program = with_comparisons(&written_out(rate, may_switch)).pruned();
        let (dependences, origins) = (dependences(&program, arrays), program.origins());
        let is_folded = folds(&program, &dependences);

        // A comparison that only decides a failure is no switch. A kink is one if it comes at a known time,
        // as in a triangular pulse, or if it bends the level of another. So is a clamp, whose flat side tells
        // the error control nothing, and the divisor of `v / |v|`.
        let (is_live, mut is_in_level) = (live(&program), vec![false; program.types.len()]);
        let (mut is_divisor, mut kinds) = (is_in_level.clone(), FxHashMap::default());
        let mut is_continuous = true;
        for step in program.steps.iter().rev() {
            let has = |flags: &[bool]| step.outputs.iter().any(|var| flags[var.index()]);
            if !has(&is_live) || tests_finiteness(&origins, step) {
                continue;
            }
            let result = step.outputs[0];
            let dependence = greatest(&dependences, step);
            let mut bends_level = has(&is_in_level) && program[result].dtype.is_float();
            let is_clamp =
                step.inputs.iter().any(|var| dependences[var.index()] == Dependence::Nothing)
                    && (program[result].len() <= LARGEST_CLAMP
                        || step.inputs.iter().any(|var| is_folded[var.index()]));
            let is_abrupt = |kind| is_clamp || kind == Kind::Abs && has(&is_divisor);
            if let Some(kind) = Kind::of(&step.primitive)
                && dependence != Dependence::Nothing
                && program[result].len() > 0
                && !has_infinite_operand(&origins, step)
                && (!kind.is_kink()
                    || bends_level
                    || dependence == Dependence::Time
                    || is_abrupt(kind))
            {
                kinds.insert(result, kind);
                is_continuous &= kind.is_kink() && !(kind == Kind::Abs && has(&is_divisor));
                bends_level = true;
            }
            match &step.primitive {
                Primitive::Binary(Binary::Div) => is_divisor[step.inputs[1].index()] = true,
                view if view.is_view() && has(&is_divisor) => {
                    is_divisor[step.inputs[0].index()] = true
                }
                _ => {}
            }
            data(step).iter().for_each(|var| is_in_level[var.index()] |= bends_level);
        }
        (!kinds.is_empty()).then_some(Self { program, kinds, is_continuous })
    }

    /// Whether any of them may move with the inputs that are flagged.
    pub fn depend_on(&self, inputs: &[bool]) -> bool {
        let depends = self.program.dependents(inputs);
        self.kinds.keys().any(|var| depends[var.index()])
    }

    pub(super) fn holds(&self, step: &Step) -> bool {
        self.kinds.contains_key(&step.outputs[0])
    }

    fn read<'b>(
        &self,
        builder: &'b Builder,
        inputs: &[Value<'b>],
        choose: &dyn Fn(usize, Value<'b>) -> Value<'b>,
    ) -> Reading<'b> {
        let mut reading = Reading::default();
        let slope = self.program.rewrite(builder, inputs, |step, x| {
            if let Some(&kind) = self.kinds.get(&step.outputs[0]) {
                let (level, own) = kind.level_and_mode(x);
                let mode = choose(reading.modes.len(), own).stop_gradient(None);
                let (distances, strayed) = (kind.distances(level, mode), differs(own, mode));
                reading.beyond.push(distances.iter().fold(strayed, |all, x| all & !x.equal(0.0)));
                reading.distances.extend(distances);
                reading.levels.push(level);
                reading.modes.push(mode);
                reading.strayed.push(strayed);
                return vec![kind.result(x, mode)];
            }
            match step.primitive {
                // Past a surface the user's rate would not have come here, so this is no error of theirs.
                Primitive::Check(_) => {
                    let is_real = !any(builder, reading.strayed.iter().copied());
                    builder.push(step.primitive.clone(), &[x[0] & is_real, x[1], x[2]])
                }
                _ => builder.push(step.primitive.clone(), x),
            }
        });
        Reading { slope, ..reading }
    }
}

impl<'b> Reading<'b> {
    /// Runs a `function` with these `switches`. `choose` gets the number of each and the mode that its level calls
    /// for, and returns the mode to use.
    pub fn of(
        function: &Program,
        switches: Option<&Switches>,
        inputs: &[Value<'b>],
        choose: &dyn Fn(usize, Value<'b>) -> Value<'b>,
    ) -> Self {
        let builder = inputs[0].builder;
        match switches {
            Some(switches) => switches.read(builder, inputs, choose),
            None => Self { slope: function.inline(builder, inputs), ..Self::default() },
        }
    }
}

/// Where two modes differ. A NaN differs from nothing.
pub(super) fn differs<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    if a.dtype() == DType::Bool { a ^ b } else { a.less(b) | b.less(a) }
}

impl Kind {
    pub fn of(primitive: &Primitive) -> Option<Self> {
        Some(match *primitive {
            Primitive::Compare(op @ (Compare::Less | Compare::LessEqual)) => Self::Compare(op),
            Primitive::Unary(Unary::Sign) => Self::Sign,
            Primitive::Unary(Unary::Floor) => Self::Floor,
            Primitive::Unary(Unary::Round) => Self::Round,
            Primitive::Cast(dtype) if dtype.is_integer() => Self::Truncate(dtype),
            Primitive::Binary(Binary::Fmod) => Self::Remainder,
            Primitive::Binary(Binary::Atan2) => Self::Atan2,
            Primitive::Unary(Unary::Abs) => Self::Abs,
            Primitive::Binary(Binary::Maximum) => Self::Maximum,
            Primitive::Binary(Binary::Minimum) => Self::Minimum,
            _ => return None,
        })
    }

    /// Whether only its slope jumps.
    pub fn is_kink(self) -> bool {
        matches!(self, Self::Abs | Self::Maximum | Self::Minimum)
    }

    /// Its level, and the mode that this calls for.
    pub fn level_and_mode<'b>(self, x: &[Value<'b>]) -> (Value<'b>, Value<'b>) {
        match self {
            Self::Compare(op) => (x[0] - x[1], x[0].compare(op, x[1])),
            Self::Sign => (x[0], x[0].sign()),
            Self::Floor => (x[0], x[0].unary(Unary::Floor)),
            Self::Round => (x[0], x[0].unary(Unary::Round)),
            Self::Truncate(_) => (x[0], x[0].abs().unary(Unary::Floor) * x[0].sign()),
            Self::Remainder => {
                let whole = x[0] - x[0].binary(Binary::Fmod, x[1]);
                (x[0] / x[1], (whole / x[1]).unary(Unary::Round))
            }
            Self::Abs | Self::Atan2 => (x[0], x[0].less(0.0)),
            Self::Maximum => (x[0] - x[1], x[1].at_most(x[0]) | x[0].is_nan()),
            Self::Minimum => (x[0] - x[1], x[0].at_most(x[1]) | x[0].is_nan()),
        }
    }

    fn distances<'b>(self, level: Value<'b>, mode: Value<'b>) -> Vec<Value<'b>> {
        let within = |below: Value<'b>, above: Value<'b>| vec![level - below, level - above];
        match self {
            Self::Floor => within(mode, mode + 1.0),
            Self::Round => within(mode - 0.5, mode + 0.5),
            Self::Truncate(_) | Self::Remainder => within(
                mode.unless(mode.at_most(0.0), mode - 1.0),
                mode.unless(!mode.less(0.0), mode + 1.0),
            ),
            _ => vec![level],
        }
    }

    pub fn result<'b>(self, x: &[Value<'b>], mode: Value<'b>) -> Value<'b> {
        match self {
            Self::Compare(_) | Self::Sign | Self::Floor | Self::Round => mode,
            Self::Truncate(dtype) => mode.cast(dtype),
            Self::Remainder => x[0] - mode.binary(Binary::MulAbsorbing, x[1]),
            Self::Atan2 => {
                let angle = x[0].binary(Binary::Atan2, x[1]);
                let has_wrapped = x[1].less(0.0) & (mode ^ x[0].less(0.0));
                angle.unless(has_wrapped, mode.select(angle - TAU, angle + TAU))
            }
            Self::Abs => mode.select(-x[0], x[0]),
            Self::Maximum | Self::Minimum => mode.select(x[0], x[1]),
        }
    }
}

fn may_switch(primitive: &Primitive) -> bool {
    Kind::of(primitive).is_some() || is_ranking(primitive)
}

fn greatest(dependences: &[Dependence], step: &Step) -> Dependence {
    step.sources().iter().map(|var| dependences[var.index()]).max().unwrap_or(Dependence::Nothing)
}

/// For each variable, what it depends on while all modes are held.
fn dependences(program: &Program, arrays: usize) -> Vec<Dependence> {
    let mut dependences = vec![Dependence::Nothing; program.types.len()];
    dependences[program.inputs[0].index()] = Dependence::Time;
    for var in program.inputs[1..=arrays].iter().filter(|&&var| program[var].dtype.is_float()) {
        dependences[var.index()] = Dependence::State;
    }
    for step in &program.steps {
        if !matches!(Kind::of(&step.primitive), Some(Kind::Sign | Kind::Floor | Kind::Round)) {
            let dependence = greatest(&dependences, step);
            let floats = step.outputs.iter().filter(|&&var| program[var].dtype.is_float());
            floats.for_each(|var| dependences[var.index()] = dependence);
        }
    }
    dependences
}

/// For each variable, whether it may rise and fall again along a straight path, as a distance does.
fn folds(program: &Program, dependences: &[Dependence]) -> Vec<bool> {
    let mut is_folded = vec![false; program.types.len()];
    for step in &program.steps {
        let moves = |i: usize| dependences[step.inputs[i].index()] != Dependence::Nothing;
        let folds = match &step.primitive {
            Primitive::Unary(Unary::Abs | Unary::Sin | Unary::Cos | Unary::Cosh)
            | Primitive::Binary(Binary::Pow)
            | Primitive::Named(Named {
                role: Role::Composite(Composite::Norm | Composite::Power(_), _),
                ..
            }) => moves(0),
            Primitive::Binary(Binary::Hypot) => moves(0) || moves(1),
            Primitive::Binary(Binary::Maximum | Binary::Minimum) => moves(0) && moves(1),
            Primitive::Binary(Binary::Mul) => moves(0) && step.inputs[0] == step.inputs[1],
            _ => false,
        };
        let folds = folds || step.sources().iter().any(|var| is_folded[var.index()]);
        step.outputs.iter().for_each(|var| is_folded[var.index()] = folds);
    }
    is_folded
}
