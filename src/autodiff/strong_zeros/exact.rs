//! The form of a derivative in which each value goes with its activity, through loops and branches too.

use super::activity::{self, ACTIVE, FIXED, Tracked, active_where};
use super::range::WideValues;
use super::{exchanges_tangents, is_unresolved};
use crate::ir::{Associative, Binary, Builder, Call, Collective, Loop, Mark, Primitive, Program};
use crate::ir::{Recurrence, Scan, Shape, Solve, Value};

pub(crate) fn exact(program: &Program) -> Program {
    let tracked = Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        let inputs: Vec<_> = inputs.iter().copied().map(Tracked::fixed).collect();
        Tracked::values(&track(builder, program, &inputs))
    });
    tracked.pruned()
}

fn track<'b>(builder: &'b Builder, program: &Program, inputs: &[Tracked<'b>]) -> Vec<Tracked<'b>> {
    let mut wide = WideValues::default();
    program.rewrite(builder, inputs, |step, x| {
        let primitive = &step.primitive;
        let run = || builder.push(primitive.clone(), &Tracked::values(x));
        let is_fixed = x.iter().all(|x| x.activity.is_none());
        match primitive {
            &Primitive::Mark(mark) => vec![marked(mark, x)],
            &Primitive::Binary(op @ (Binary::ChainMul | Binary::ChainDiv)) => {
                vec![wide.chain(op, x[0], x[1])]
            }
            Primitive::MatMul { absorbing: true } => vec![activity::chain_of_matrices(x[0], x[1])],
            &Primitive::Solve(solve @ Solve { absorbing: true, .. }) => {
                vec![activity::chain_solve(solve, x[0], x[1])]
            }
            Primitive::Recurrence(linear) => recurrence(builder, linear, x),
            _ if let Some(collective) = primitive.as_collective() => {
                exchange(collective, exchanges_tangents(primitive), x)
            }
            _ if let Some(value) = wide.step(primitive, &Tracked::values(x)) => {
                vec![Tracked { value, activity: activity::after(primitive, x, value) }]
            }
            _ if is_fixed && !primitive.programs().iter().any(|p| may_track(p)) => {
                run().into_iter().map(Tracked::fixed).collect()
            }
            Primitive::Named(named) => track(builder, &named.body, x),
            Primitive::Scan(scan) => in_loop(builder, scan, false, x),
            Primitive::Associative(Associative(scan)) => in_loop(builder, scan, true, x),
            Primitive::Call(call) => in_call(builder, call, x),
            Primitive::Fourier(fourier) => {
                let [re, im] = [0, 1].map(|i| x[i].level().max(&[fourier.axis]));
                throughout(run(), re.maximum(im).insert_axis(fourier.axis))
            }
            Primitive::Decomposition(_) => {
                let row = x[0].value.rank() - 2;
                let level = x[0].level().max(&[row, row + 1]);
                let tracked = |y: Value<'b>| throughout(vec![y], level.align_left(y.rank()));
                run().into_iter().flat_map(tracked).collect()
            }
            Primitive::Host(_) => {
                let levels = x.iter().filter_map(|x| x.activity);
                let most = levels.map(|level| level.max(&Shape::from_iter(0..level.rank())));
                let most = most.reduce(|a, b| a.maximum(b.cast(a.dtype())));
                throughout(run(), most.expect("an operand has an activity"))
            }
            _ => {
                let value = run()[0];
                let after = value.dtype().is_float().then(|| activity::after(primitive, x, value));
                vec![Tracked { value, activity: after.flatten() }]
            }
        }
    })
}

fn may_track(program: &Program) -> bool {
    is_unresolved(program) || program.communicates()
}

fn marked<'b>(mark: Mark, x: &[Tracked<'b>]) -> Tracked<'b> {
    let value = x[0].value;
    match (mark, x) {
        (Mark::Active, [own]) => own.raised(value.full_like(ACTIVE)),
        (Mark::Active, [own, direction]) => {
            own.raised(active_where(!direction.is_zero_below(ACTIVE), value))
        }
        (Mark::Residual, &[_, twin]) => twin,
        (Mark::Output, &[tangent, change]) => activity::output(tangent, change),
        (Mark::Seed, &[cotangent, change]) => activity::seed(cotangent, change),
        // Where it is singular, even a constant that stands for the value varies as its cause does.
        (Mark::Singular { .. }, [own, cause, at @ ..]) if let Some(level) = cause.activity => {
            let at = at.first().map_or_else(|| cause.value.equal(0.0), |at| at.value);
            let level = level.max(&Shape::from_iter(value.rank()..level.rank()));
            own.raised(level.unless(!at, FIXED))
        }
        (Mark::Cosine, [own, _, _, radius]) if let Some(level) = radius.activity => {
            own.raised(level.unless(!radius.value.equal(0.0), FIXED))
        }
        (Mark::Inactive, _) => Tracked::fixed(value),
        _ => x[0],
    }
}

/// Results that all have one `level`, which broadcasts to them.
fn throughout<'b>(results: Vec<Value<'b>>, level: Value<'b>) -> Vec<Tracked<'b>> {
    let tracked = |value: Value<'b>| {
        let spread = || level.maximum(FIXED).cast(value.dtype()).broadcast(&value.shape());
        Tracked { value, activity: value.dtype().is_float().then(spread) }
    };
    results.into_iter().map(tracked).collect()
}

/// Which of some values take their activity with them, into or out of a nested program.
struct Tracking(Vec<bool>);

impl Tracking {
    fn of_floats(x: &[Tracked]) -> Self {
        Self(x.iter().map(|x| x.value.dtype().is_float()).collect())
    }

    fn of_active(x: &[Tracked]) -> Self {
        Self(x.iter().map(|x| x.activity.is_some()).collect())
    }

    /// The number of arrays in a packed list.
    fn len(&self) -> usize {
        self.0.len() + self.0.iter().filter(|&&flag| flag).count()
    }

    /// The values, then the activities.
    fn pack<'b>(&self, x: &[Tracked<'b>]) -> Vec<Value<'b>> {
        let levels = x.iter().zip(&self.0).filter(|(_, flag)| **flag).map(|(x, _)| x.level());
        x.iter().map(|x| x.value).chain(levels).collect()
    }

    fn unpack<'b>(&self, packed: &[Value<'b>]) -> Vec<Tracked<'b>> {
        let mut levels = packed[self.0.len()..].iter().copied();
        let tracked = |(&value, &flag): (&Value<'b>, &bool)| Tracked {
            value,
            activity: flag.then(|| levels.next()).flatten(),
        };
        packed.iter().zip(&self.0).map(tracked).collect()
    }
}

/// Every float carry takes its activity along, and pruning drops those that nothing reads.
fn in_loop<'b>(
    builder: &'b Builder,
    scan: &Scan,
    is_associative: bool,
    x: &[Tracked<'b>],
) -> Vec<Tracked<'b>> {
    let (first, rows, shared) = scan.split(x);
    let (carries, captured) = (Tracking::of_floats(first), Tracking::of_active(shared));
    let streams =
        if is_associative { Tracking::of_floats(rows) } else { Tracking::of_active(rows) };
    let operands = Loop {
        carries: &carries.pack(first),
        streams: &streams.pack(rows),
        captured: &captured.pack(shared),
    };
    let mut stacked = Tracking::of_floats(first);
    let tracked = builder.body(scan.sweep, operands, |builder, step| {
        let inputs = [
            carries.unpack(step.carries),
            streams.unpack(step.streams),
            captured.unpack(step.captured),
        ];
        let results = track(builder, &scan.body, &inputs.concat());
        let (next, rows) = results.split_at(scan.carries);
        if is_associative {
            return carries.pack(next);
        }
        stacked = Tracking::of_active(rows);
        [carries.pack(next), stacked.pack(rows)].concat()
    });
    let primitive = match is_associative {
        true => Primitive::Associative(Associative(tracked)),
        false => Primitive::Scan(tracked),
    };
    let results = builder.push(primitive, &operands.all());
    let (last, rows) = results.split_at(carries.len());
    [carries.unpack(last), stacked.unpack(rows)].concat()
}

fn in_call<'b>(builder: &'b Builder, call: &Call, x: &[Tracked<'b>]) -> Vec<Tracked<'b>> {
    let (predicate, arguments) = call.split(x);
    let (given, mut returned) = (Tracking::of_active(arguments), Tracking(Vec::new()));
    let predicate = Tracked::values(predicate);
    let results = builder.call(&predicate, &given.pack(arguments), |number, builder, packed| {
        let results = track(builder, &call.branches[number], &given.unpack(packed));
        returned = Tracking::of_floats(&results);
        returned.pack(&results)
    });
    returned.unpack(&results)
}

/// A running sum stays parallel. One with slopes runs in order, as a loop of chain products.
fn recurrence<'b>(
    builder: &'b Builder,
    linear: &Recurrence,
    x: &[Tracked<'b>],
) -> Vec<Tracked<'b>> {
    let values = Tracked::values(x);
    if linear.slopes {
        let in_order = builder.nested(&Value::types(&values), |builder, operands| {
            linear.sequence(builder, operands, operands[0].dtype(), Binary::ChainMul)
        });
        return track(builder, &in_order, x);
    }
    let sums = |terms: &[Value<'b>]| builder.push(Primitive::Recurrence(*linear), terms);
    if x.iter().all(|x| x.activity.is_none()) {
        return sums(&values).into_iter().map(Tracked::fixed).collect();
    }
    let weights = sums(&Vec::from_iter(x.iter().map(|x| x.weight())));
    let tracked = |(sum, weight)| {
        Tracked::new(sum, activity::unless_overflowed(activity::from_weight(weight), x, sum))
    };
    sums(&values).into_iter().zip(weights).map(tracked).collect()
}

/// Values from other ranks count as active. Tangents carry their strong zeros as −0 and their other
/// zeros as +0, since a sum is −0 only if all its terms are.
fn exchange<'b>(collective: &Collective, of_tangents: bool, x: &[Tracked<'b>]) -> Vec<Tracked<'b>> {
    let (token, arrays) = (x[0].value, &x[1..]);
    let sent = arrays.iter().map(|x| match of_tangents {
        true => (x.value + 0.0).unless(x.is_zero_below(ACTIVE), -0.0),
        false => x.value,
    });
    let results = collective.clone().of(&Vec::from_iter([token].into_iter().chain(sent)));
    let received = |&y: &Value<'b>| match of_tangents {
        true => Tracked::new(y + 0.0, active_where(!(y.equal(0.0) & (1.0 / y).less(0.0)), y)),
        false => Tracked { value: y, activity: y.dtype().is_float().then(|| y.full_like(ACTIVE)) },
    };
    [Tracked::fixed(results[0])].into_iter().chain(results[1..].iter().map(received)).collect()
}
