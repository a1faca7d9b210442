//! Interval arithmetic on a program: bounds on its results, for all inputs within given bounds.
//!
//! They are wider than they need be wherever one input is read twice, but close in as the inputs' do. They take no
//! account of rounding. A NaN in one says nothing.

use super::trends::{Trend, trends};
use crate::integrate::vector::any;
use crate::ir::{Binary, Builder, Compare, Composite, DType, Named, Primitive, Program, Role};
use crate::ir::{Step, Unary, Value, Var};
use std::f64::consts::{FRAC_PI_2, PI, TAU};

/// For booleans, `low` is where they are surely true, and `high` where they may be.
#[derive(Clone, Copy)]
pub(super) struct Bounds<'b> {
    pub low: Value<'b>,
    pub high: Value<'b>,
    /// Whether the bounds leave open the outcome of some discrete step on the way here.
    pub may_jump: Option<Value<'b>>,
}

/// The bounds on each result, unless it needs a step that has no rule here, such as a loop or host code.
pub(super) fn enclose<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Option<Bounds<'b>>],
) -> Vec<Option<Bounds<'b>>> {
    program.rewrite(builder, inputs, |step, x| enclose_step(builder, step, x))
}

/// Bounds throughout a convex hull, and the values at its corners.
type Hull<'b> = (Bounds<'b>, Vec<Value<'b>>);

/// Those of each result, while the inputs stay within the hull of some `corners`.
///
/// What is linear lies between its own values at the corners, so the terms of a difference may move together at no loss.
pub(super) fn enclose_hull<'b>(
    program: &Program,
    corners: &[Vec<Value<'b>>],
) -> Vec<Option<Hull<'b>>> {
    let across = |input: usize| Vec::from_iter(corners.iter().map(|corner| corner[input]));
    let inputs = Vec::from_iter((0..corners[0].len()).map(across));
    let moves = |x: &Vec<Value<'b>>| x.iter().any(|other| other.var != x[0].var);
    let (builder, trends) =
        (inputs[0][0].builder, trends(program, &Vec::from_iter(inputs.iter().map(moves))));
    let linear = |x: Vec<Value<'b>>| {
        Some((if moves(&x) { Bounds::hull(&x) } else { Bounds::exactly(x[0]) }, x))
    };
    program.rewrite(builder, &Vec::from_iter(inputs.into_iter().map(linear)), |step, x| {
        let rule = |part: &dyn Fn(&Hull<'b>) -> Bounds<'b>| {
            enclose_step(builder, step, &Vec::from_iter(x.iter().map(|x| x.as_ref().map(part))))
        };
        let trend = trends[step.outputs[0].index()];
        let distinct = if trend == Trend::Fixed { 1 } else { corners.len() };
        let at_corners = Vec::from_iter((0..distinct).map(|i| rule(&|x| Bounds::exactly(x.1[i]))));
        let is_linear = |var: &Var| trends[var.index()] == Trend::Linear;
        let between = (trend > Trend::Linear).then(|| match (&step.primitive, x) {
            (Primitive::Binary(Binary::Mul), [Some((_, a)), Some((_, b))])
                if corners.len() == 2
                    && step.inputs[0] != step.inputs[1]
                    && step.inputs.iter().all(is_linear)
                    && a[0].dtype().is_float() =>
            {
                vec![Some(parabola([a[0], a[1]], [b[0], b[1]]))]
            }
            _ => rule(&|x| x.0),
        });
        let result = |output: usize| {
            let values =
                at_corners.iter().cycle().take(corners.len()).map(|x| Some(x[output]?.low));
            let values = values.collect::<Option<_>>()?;
            match &between {
                Some(between) => Some((between[output]?, values)),
                None => linear(values),
            }
        };
        (0..step.outputs.len()).map(result).collect()
    })
}

/// Those of the product of two factors that each run straight between their ends. So `(x − a)·(x − a)` is bounded as its square is.
fn parabola<'b>(a: [Value<'b>; 2], b: [Value<'b>; 2]) -> Bounds<'b> {
    let (rise_a, rise_b, cross) = (a[1] - a[0], b[1] - b[0], a[0] * b[1] - a[1] * b[0]);
    let [first, last] = [0, 1].map(|end| (a[end] * rise_b + b[end] * rise_a).less(0.0));
    let (ends, vertex) = ([a[0] * b[0], a[1] * b[1]], -0.25 * (cross / rise_a) * (cross / rise_b));
    Bounds::hull(&[ends[0], ends[1], ends[0].unless((first ^ last) & vertex.is_finite(), vertex)])
}

fn enclose_step<'b>(
    builder: &'b Builder,
    step: &Step,
    x: &[Option<Bounds<'b>>],
) -> Vec<Option<Bounds<'b>>> {
    match &step.primitive {
        Primitive::Mark(_) | Primitive::StopGradient { .. } => vec![x[0]],
        Primitive::Check(_) => vec![x[2]],
        primitive => match x.iter().copied().collect::<Option<Vec<_>>>() {
            Some(x) => results(builder, primitive, &x),
            None => None,
        }
        .unwrap_or_else(|| vec![None; step.outputs.len()]),
    }
}

fn results<'b>(
    builder: &'b Builder,
    primitive: &Primitive,
    x: &[Bounds<'b>],
) -> Option<Vec<Option<Bounds<'b>>>> {
    if x.iter().all(|x| x.is_exact()) {
        let results = builder.push(primitive.clone(), &Vec::from_iter(x.iter().map(|x| x.low)));
        return Some(results.into_iter().map(|y| Some(Bounds::exactly(y))).collect());
    }
    let through = |program, x: &[Bounds<'b>]| {
        enclose(builder, program, &Vec::from_iter(x.iter().copied().map(Some)))
    };
    let result = match primitive {
        Primitive::Named(Named { role: Role::Composite(Composite::Norm, axes), .. }) => {
            x[0].abs().rising(|x| x.norm(axes))
        }
        Primitive::Named(Named { role: Role::Composite(Composite::Direction, axes), .. }) => {
            let norm = x[0].abs().rising(|x| x.norm(axes).restore_axes(axes));
            x[0].over(norm).rising(|x| x.maximum(-1.0).minimum(1.0))
        }
        Primitive::Named(named) => return Some(through(&named.body, x)),
        Primitive::Call(call) if !primitive.is_fallible() => {
            let (predicate, arguments) = call.split(x);
            let then = through(&call.branches[0], arguments);
            let &[condition] = predicate else { return Some(then) };
            let sides = then.into_iter().zip(through(&call.branches[1], arguments));
            let chosen = |(a, b): (Option<Bounds<'b>>, Option<Bounds<'b>>)| {
                Some(condition.select(a?, b?).after(&[condition, a?, b?]))
            };
            return Some(sides.map(chosen).collect());
        }
        &Primitive::Unary(op) => unary(op, x[0])?,
        &Primitive::Binary(op) => binary(op, x[0], x[1])?,
        &Primitive::Compare(op) => compare(op, x[0], x[1]),
        Primitive::Select => x[0].select(x[1], x[2]),
        Primitive::MatMul { .. } if x[0].low.dtype().is_float() => {
            let [(a, da), (b, db)] =
                [x[0], x[1]].map(|x| (0.5 * (x.low + x.high), 0.5 * (x.high - x.low)));
            let radius = a.abs().matmul(db, false) + da.matmul(b.abs() + db, false);
            let centre = a.matmul(b, false);
            Bounds::between(centre - radius, centre + radius)
        }
        _ if is_rising(primitive, x) => {
            let [low, high] = [false, true].map(|is_high| {
                let ends = x.iter().map(|x| if is_high { x.high } else { x.low });
                builder.apply(primitive.clone(), &Vec::from_iter(ends))
            });
            Bounds::between(low, high)
        }
        _ => return None,
    };
    Some(vec![Some(result.after(x))])
}

/// Whether a step that rearranges or sums its operands can only rise as they do.
fn is_rising(primitive: &Primitive, x: &[Bounds]) -> bool {
    match primitive {
        Primitive::Gather(_) | Primitive::Scatter(..) | Primitive::Update(..) => {
            x[x.len() - 1].is_exact()
        }
        Primitive::Cast(dtype) => dtype.is_float(),
        Primitive::Concat { .. } | Primitive::Reduce(..) => true,
        other => other.is_view(),
    }
}

fn unary(op: Unary, x: Bounds) -> Option<Bounds> {
    use Unary::*;
    let f = |x| Value::unary(x, op);
    Some(match op {
        Cbrt | Exp | Expm1 | Log1p | Asin | Atan | Sinh | Tanh | Asinh | Acosh | Atanh
        | Sigmoid | Erf | FiniteGuard => x.rising(f),
        Sqrt | Log | Log2 | Log10 => x.rising(|x| f(x.maximum(0.0))),
        Sign | Floor | Round => x.rising(f).discrete(),
        Neg | Acos | Not => x.rising(f).swapped(),
        Abs => x.abs(),
        Cosh => x.abs().rising(f),
        SechSquared => x.abs().rising(f).swapped(),
        Sin | Cos => {
            let crest = if op == Sin { FRAC_PI_2 } else { 0.0 };
            let ends = Bounds::hull(&[f(x.low), f(x.high)]);
            let low = ends.low.unless(x.meets(crest + PI, TAU), -1.0);
            Bounds::between(low, ends.high.unless(x.meets(crest, TAU), 1.0))
        }
        Tan => x.rising(f).unbounded_if(x.meets(FRAC_PI_2, PI)),
        Lgamma | Exponent | Pow2 => return None,
    })
}

fn binary<'b>(op: Binary, a: Bounds<'b>, b: Bounds<'b>) -> Option<Bounds<'b>> {
    use Binary::*;
    let rising = |op, a: Bounds<'b>, b: Bounds<'b>| {
        Bounds::between(a.low.binary(op, b.low), a.high.binary(op, b.high))
    };
    let not = |x: Bounds<'b>| x.rising(|x| !x).swapped();
    let dtype = a.low.dtype();
    Some(match op {
        Add | Maximum | Minimum | LogAddExp => rising(op, a, b),
        Sub | Gap => rising(op, a, b.swapped()),
        And | Or if dtype == DType::Bool => rising(op, a, b),
        Xor if dtype == DType::Bool => rising(Or, rising(And, a, not(b)), rising(And, not(a), b)),
        _ if !dtype.is_float() => return None,
        Mul | ChainMul | MulAbsorbing if a.is(b) => a.abs().rising(|x| x * x),
        Mul | ChainMul | MulAbsorbing => a.corners(MulAbsorbing, b),
        Div | ChainDiv | DivAbsorbing => a.over(b),
        Hypot => rising(op, a.abs(), b.abs()),
        Pow => {
            let nearest_zero = Bounds::exactly(a.low.maximum(0.0).minimum(a.high));
            let [ends, inside] = [a, nearest_zero].map(|base| base.corners(op, b));
            Bounds::hull(&[ends.low, ends.high, inside.low, inside.high])
        }
        Atan2 => a.corners(op, b).unbounded_if(a.has_zero() & b.low.at_most(0.0)),
        Fmod if b.is_exact() => {
            let (ends, period) = (a.rising(|x| x.binary(op, b.low)), b.low.abs());
            let wraps = ends.high.less(ends.low) | period.at_most(a.high - a.low);
            let low = ends.low.unless(wraps, (-period).unless(!a.low.less(0.0), 0.0));
            Bounds::between(low, ends.high.unless(wraps, period)).jumping_if(wraps)
        }
        _ => return None,
    })
}

fn compare<'b>(op: Compare, a: Bounds<'b>, b: Bounds<'b>) -> Bounds<'b> {
    if a.is(b) {
        return Bounds::exactly(a.low.compare(op, a.low));
    }
    match op {
        Compare::Less => Bounds::between(a.high.less(b.low), !b.high.at_most(a.low)),
        Compare::LessEqual => Bounds::between(a.high.at_most(b.low), !b.high.less(a.low)),
        Compare::Equal => Bounds::between(
            a.high.equal(b.low) & a.low.equal(b.high),
            !(a.high.less(b.low) | b.high.less(a.low)),
        ),
    }
    .discrete()
}

impl<'b> Bounds<'b> {
    pub fn exactly(x: Value<'b>) -> Self {
        Self::between(x, x)
    }

    pub fn between(low: Value<'b>, high: Value<'b>) -> Self {
        Self { low, high, may_jump: None }
    }

    /// The narrowest that hold all these `values`.
    pub fn hull(values: &[Value<'b>]) -> Self {
        let widened = |x: Self, &y: &Value<'b>| Self::between(x.low.minimum(y), x.high.maximum(y));
        values[1..].iter().fold(Self::exactly(values[0]), widened)
    }

    pub fn has_zero(self) -> Value<'b> {
        self.low.at_most(0.0) & (-self.high).at_most(0.0)
    }

    fn is_exact(self) -> bool {
        self.low.var == self.high.var
    }

    /// Whether both bound the same variable.
    fn is(self, other: Self) -> bool {
        (self.low.var, self.high.var) == (other.low.var, other.high.var)
    }

    fn rising(self, f: impl Fn(Value<'b>) -> Value<'b>) -> Self {
        Self::between(f(self.low), f(self.high))
    }

    fn swapped(self) -> Self {
        Self::between(self.high, self.low)
    }

    pub fn negated(self) -> Self {
        Self::between(-self.high, -self.low)
    }

    pub fn abs(self) -> Self {
        Self::between(self.low.maximum(-self.high).maximum(0.0), self.high.maximum(-self.low))
    }

    /// Those of an operation whose extremes are at the ends of both operands.
    fn corners(self, op: Binary, other: Self) -> Self {
        let ends = |x: Self| if x.is_exact() { vec![x.low] } else { vec![x.low, x.high] };
        let row = |a: Value<'b>| ends(other).into_iter().map(move |b| a.binary(op, b));
        Self::hull(&Vec::from_iter(ends(self).into_iter().flat_map(row)))
    }

    fn over(self, divisor: Self) -> Self {
        self.corners(Binary::DivAbsorbing, divisor).unbounded_if(divisor.has_zero())
    }

    /// Whether they hold the `phase` plus some whole number of periods.
    fn meets(self, phase: f64, period: f64) -> Value<'b> {
        let turns = self.rising(|x| ((x - phase) / period).unary(Unary::Floor));
        turns.low.less(turns.high)
    }

    fn select(self, then: Self, otherwise: Self) -> Self {
        let (lower, higher) = match then.low.dtype() {
            DType::Bool => (Binary::And, Binary::Or),
            _ => (Binary::Minimum, Binary::Maximum),
        };
        let end = |op, a: Value<'b>, b| self.low.select(a, self.high.select(a.binary(op, b), b));
        Self::between(end(lower, then.low, otherwise.low), end(higher, then.high, otherwise.high))
    }

    fn unbounded_if(self, has_pole: Value<'b>) -> Self {
        let low = self.low.unless(has_pole, f64::NEG_INFINITY);
        Self::between(low, self.high.unless(has_pole, f64::INFINITY)).jumping_if(has_pole)
    }

    /// Those of a discrete result, which may jump unless they are equal.
    fn discrete(self) -> Self {
        let is_bool = self.low.dtype() == DType::Bool;
        self.jumping_if(if is_bool { self.low ^ self.high } else { self.low.less(self.high) })
    }

    fn jumping_if(self, flags: Value<'b>) -> Self {
        Self { may_jump: Some(any(flags.builder, [flags])), ..self }
    }

    /// The same bounds, on a result that may also jump wherever its `operands` may.
    fn after(self, operands: &[Self]) -> Self {
        let flags = operands.iter().chain([&self]).filter_map(|x| x.may_jump);
        Self { may_jump: flags.reduce(|a, b| if a.var == b.var { a } else { a | b }), ..self }
    }
}
