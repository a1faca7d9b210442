//! Loops and branches in a replay.
//!
//! Their bodies are replayed, so they stay loops and branches. Where two values must take one place,
//! as a carry and the next do, their common type is whatever the `select` rule makes of them.

use super::item::Items;
use super::replay::Replay;
use super::{Item, NAME, Operation};
use crate::array::Array;
use crate::control::{checkpoint, cond};
use crate::error::{user_site, wrong_argument};
use crate::hi::{Layout, flatten};
use crate::ir::{
    Associative, Binary, Call, DType, Literal, Loop, Primitive, Program, Recurrence, Scan, Type,
};
use crate::run::{Closure, Leaf, apply};
use crate::transform::trace_function;
use std::sync::Arc;

impl Replay<'_> {
    /// `value`, in the type that it has in common with `like`.
    pub fn converted(self, value: &Item, like: &Item) -> Item {
        let (facts, ty) = (value.kind.facts.either(like.kind.facts), value.plain_type());
        let never = Leaf::repeating(Literal::new(DType::Bool, 0.0), &ty.shape);
        let operands = &[Item::plain(never), like.clone(), value.clone()];
        let select = Operation { primitive: &Primitive::Select, operands, results: &[ty] };
        let operands = &self.lifted_alike(&select);
        match operands[2].is_like(&operands[1]) {
            true => operands[2].clone().with(facts),
            false => self.step(&Operation { operands, ..select }).remove(0).with(facts),
        }
    }

    fn all_converted(self, values: &[Item], likes: &[Item]) -> Vec<Item> {
        values.iter().zip(likes).map(|(value, like)| self.converted(value, like)).collect()
    }

    pub fn scan(self, scan: &Scan, operands: &[Item]) -> Vec<Item> {
        let (first, streams, captured) = scan.split(operands);
        let mut first = self.all_converted(first, first);
        for round in 0.. {
            let (body, results) = self.round(scan, &first, streams, captured);
            let next = &results.stand_ins()[..scan.carries];
            if has_settled(&first, next, round) {
                first.iter().take(scan.sweep.conditional.into()).for_each(expect_plain_condition);
                let (leaves, carries) = (flatten(&[&first, streams].concat()).1, arrays(&first));
                let streams = leaves.len() - carries;
                let step =
                    Scan { body: Arc::new(body.program), sweep: scan.sweep, carries, streams };
                let operands = leaves.iter().chain(&body.captured);
                let results: Vec<Item> =
                    results.raise(apply(operands, |b, x| b.push(Primitive::Scan(step), x)));
                results[scan.carries..].iter().for_each(Item::expect_elementwise);
                return results;
            }
            first = self.all_converted(&first, next);
        }
        unreachable!("`has_settled` gives up")
    }

    /// The function may be given two carries or two elements, so those have one type too.
    pub fn associative(self, Associative(scan): &Associative, operands: &[Item]) -> Vec<Item> {
        let (first, streams, captured) = scan.split(operands);
        let mut like = self.all_converted(&rows(streams).stand_ins(), first);
        for round in 0.. {
            let (layout, length) = (flatten(&like).0, scan.sweep.length);
            let stacked = Layout {
                types: layout.types.iter().map(|ty| ty.stacked(length)).collect(),
                ..layout
            };
            let first = self.all_converted(first, &like);
            let streams = self.all_converted(streams, &stacked.stand_ins());
            let (body, results) = self.round(scan, &first, &streams, captured);
            like = results.stand_ins();
            if has_settled(&first, &like, round)
                && has_settled(&rows(&streams).stand_ins(), &like, round)
            {
                let (leaves, n) = (flatten(&[first, streams].concat()).1, arrays(&like));
                let mut states = apply(leaves.iter().chain(&body.captured), |builder, x| {
                    let step = Scan {
                        body: Arc::new(body.program),
                        sweep: scan.sweep,
                        carries: n,
                        streams: n,
                    };
                    builder.associative(scan.sweep.reverse, step.operands(x), |builder, x| {
                        step.body.inline(builder, &x.all())
                    })
                })
                .into_iter();
                return [results.raise::<Vec<Item>>(&mut states), results.raise(states)].concat();
            }
        }
        unreachable!("`has_settled` gives up")
    }

    /// A running sum stays parallel. With slopes, each number of the state may have its own type, so
    /// it runs in order.
    pub fn recurrence(self, linear: &Recurrence, operands: &[Item]) -> Vec<Item> {
        let types: Vec<_> = operands.iter().map(Item::plain_type).collect();
        let program = Program::build(&types, |builder, x| {
            builder.at(user_site(), || {
                if linear.slopes {
                    return linear.sequence(builder, x, types[0].dtype, Binary::ChainMul);
                }
                let (carries, streams) = x.split_at(linear.size);
                let operands = Loop { carries, streams, captured: &[] };
                let sums = builder
                    .body(linear.sweep, operands, |_, step| linear.step(&step.all(), Binary::Mul));
                builder.push(Primitive::Associative(Associative(sums)), x)
            })
        });
        self.program(&program, operands)
    }

    /// Traces one step. Its results are the next carries, converted to suit these, and its rows.
    fn round(
        self,
        scan: &Scan,
        first: &[Item],
        streams: &[Item],
        captured: &[Item],
    ) -> (Closure, Items) {
        let arguments = flatten(&(first.to_vec(), rows(streams).stand_ins())).0;
        let step = |(carries, rows): &(Vec<Item>, Vec<Item>)| {
            let mut results = self.program(&scan.body, &[carries, rows, captured].concat());
            results
                .iter_mut()
                .zip(carries)
                .for_each(|(next, own)| *next = self.converted(next, own));
            results
        };
        trace_function(NAME, step, &arguments)
    }

    pub fn call(self, call: &Call, operands: &[Item]) -> Vec<Item> {
        let (predicate, arguments) = call.split(operands);
        let [predicate] = predicate else {
            return checkpoint(|| self.program(&call.branches[0], arguments));
        };
        expect_plain_condition(predicate);
        let [then, otherwise] = [0, 1].map(|number| {
            trace_function(
                NAME,
                |()| self.program(&call.branches[number], arguments),
                &flatten(&()).0,
            )
        });
        let zeros = |(_, results): &(Closure, Items)| results.stand_ins();
        let like = self.all_converted(&zeros(&otherwise), &zeros(&then));
        let run = |(Closure { program, captured }, results): &(Closure, Items)| {
            let leaves = apply(captured, |builder, x| program.inline(builder, x));
            self.all_converted(&results.raise::<Vec<Item>>(leaves), &like)
        };
        cond(&Array::from_leaf(predicate.leaves[0].clone()), || run(&then), || run(&otherwise))
    }
}

fn expect_plain_condition(condition: &Item) {
    if condition.is_hi() {
        wrong_argument(NAME, format!("cannot branch on a `{}`", condition.class()));
    }
}

fn arrays(items: &[Item]) -> usize {
    items.iter().map(|item| item.leaves.len()).sum()
}

/// One row of each stream.
fn rows(streams: &[Item]) -> Items {
    streams.iter().for_each(Item::expect_elementwise);
    let layout = flatten(&streams.to_vec()).0;
    Layout { types: layout.types.iter().map(Type::row).collect(), ..layout }
}

/// Whether a step leaves the types of the carries as they were.
///
/// A carry may become hi, lose what was known of it, and change its metadata. Each may take a round,
/// and cause the same in the next carry. After that it is not going to stop.
fn has_settled(carries: &[Item], next: &[Item], round: usize) -> bool {
    let changed =
        carries.iter().zip(next).find(|(a, b)| !a.is_like(b) || a.kind.facts != b.kind.facts);
    match changed {
        Some((a, b)) if round > 3 * carries.len() => wrong_argument(
            NAME,
            format!(
                "has a loop whose carry keeps changing its type, as from {} to {}",
                a.describe(),
                b.describe()
            ),
        ),
        changed => changed.is_none(),
    }
}
