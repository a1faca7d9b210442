//! The interpreter: for each step, what is tried and in which order.
//!
//! 1. Without a hi operand, the step itself.
//! 2. The rule for just these operands.
//! 3. The rule for one hi type throughout, with the plain operands lifted to it.
//! 4. For a named call, its body; for a rearrangement, the same of each array.

use super::facts::Facts;
use super::item::Class;
use super::missing::missing_lift;
use super::registry::{Key, Registration, find};
use super::{Item, Operation, structural};
use crate::composite::linalg_in_steps;
use crate::error::{blaming, user_site};
use crate::ir::{Binary, Composite, Mark, Named, Pass, Primitive, Program, Role, Step, Unary};
use crate::run::apply;
use std::convert::Infallible;
use std::ops::Range;

/// Where the replay is, for the sake of its messages.
#[derive(Clone, Copy, Default)]
pub(super) struct Replay<'a> {
    /// The outermost named call that had no rule, and whose body this is.
    pub inside: Option<&'a Operation<'a>>,
    pub in_derivative: bool,
}

impl Replay<'_> {
    pub fn program(self, program: &Program, inputs: &[Item]) -> Vec<Item> {
        let Ok(outputs) = program.try_interpret(inputs, |step, operands| {
            let Step { primitive, source, .. } = step;
            let results = &program.types_of(&step.outputs);
            let in_derivative = self.in_derivative || source.pass != Pass::Value;
            Ok::<_, Infallible>(blaming(source.site, || {
                Self { in_derivative, ..self }.step(&Operation { primitive, operands, results })
            }))
        });
        outputs
    }

    pub fn step(self, operation: &Operation) -> Vec<Item> {
        let Operation { primitive, operands: x, .. } = *operation;
        let is = |i: usize, value| x[i].kind.facts.constant.is_some_and(|c| c.is(value));
        let results = match primitive {
            Primitive::Named(Named { role: Role::Composite(Composite::Power(_), _), body }) => {
                let rule = |name: &str| self.by_rule(operation, &Key::builtin(name), 1);
                let ruled = x[0].is_hi().then(|| rule(&operation.name()).or_else(|| rule("powi")));
                match ruled.flatten() {
                    Some(results) => results,
                    None => return self.body(operation, body, x),
                }
            }
            _ if !x.iter().any(Item::is_hi) => {
                let leaves = x.iter().flat_map(|x| &x.leaves);
                let results = apply(leaves, |builder, x| builder.push(primitive.clone(), x));
                results.into_iter().map(Item::plain).collect()
            }
            // Every derivative has these steps, and they should not need rules.
            Primitive::Binary(Binary::Add) if is(1, -0.0) => {
                return vec![marked(&x[0], Mark::Active)];
            }
            &Primitive::Mark(mark) => return vec![marked(&x[0], mark)],
            Primitive::Binary(Binary::Mul | Binary::ChainMul) if is(0, 1.0) => {
                return vec![x[1].clone()];
            }
            // It has no rule of its own, and needs none but those of a matrix product.
            Primitive::Named(Named { role: Role::Correlation(form), body }) => {
                let product = Program::build(&body.types_of(&body.inputs), |builder, x| {
                    builder.at(user_site(), || vec![form.by_one_product([x[0], x[1]])])
                });
                return self.program(&product.pruned(), x);
            }
            Primitive::Scan(scan) => return self.scan(scan, x),
            Primitive::Associative(sweep) => return self.associative(sweep, x),
            Primitive::Recurrence(linear) => return self.recurrence(linear, x),
            Primitive::Call(call) => return self.call(call, x),
            Primitive::Named(Named { role: Role::Custom(custom), body }) => {
                return self.custom(operation, custom, body);
            }
            Primitive::Named(Named { role: Role::Adaptive(call), body }) => {
                return self.adaptive(operation, call, body);
            }
            _ => self
                .by_rule(operation, &Key::builtin(&operation.name()), x.len())
                .unwrap_or_else(|| self.without_rule(operation)),
        };
        let facts: Vec<_> = x.iter().map(|x| x.kind.facts).collect();
        let facts = Facts::after(primitive, &facts);
        results.into_iter().map(|y| y.with(facts)).collect()
    }

    /// The results of a rule that takes so many `arguments`, if there is one.
    pub fn by_rule(self, operation: &Operation, key: &Key, arguments: usize) -> Option<Vec<Item>> {
        let (primitive, x) = (operation.primitive, &operation.operands[..arguments]);
        if let Some(rule) = find(key, &signature(primitive, x.iter().map(Item::class))) {
            return Some(rule.call(operation, x));
        }
        x.iter().filter(|x| x.is_hi()).find_map(|hi| {
            let (class, lift) = (hi.class(), lift_rule(hi.class())?);
            let lifts = |i: usize| is_liftable(primitive, i, &x[i], class);
            let rule = find(key, &lifted_signature(primitive, x, class))?;
            let mut operands = operation.operands.to_vec();
            (0..arguments).filter(|&i| lifts(i)).for_each(|i| operands[i] = lifted(lift, &x[i]));
            Some(
                rule.call(&Operation { operands: &operands, ..*operation }, &operands[..arguments]),
            )
        })
    }

    fn without_rule(self, operation: &Operation) -> Vec<Item> {
        let x = operation.operands;
        match operation.primitive {
            Primitive::Named(Named {
                role: Role::Composite(Composite::Direction, axes), ..
            }) => {
                let quotient = Program::build(operation.results, |builder, x| {
                    builder.at(user_site(), || {
                        let norm = x[0].norm(axes).restore_axes(axes);
                        vec![(x[0] / norm).unless(norm.equal(0.0), 0.0)]
                    })
                });
                self.program(&quotient, x)
            }
            // The plain `1 − tanh²` cancels in the tails, but needs no further rule.
            Primitive::Unary(Unary::SechSquared) => {
                let has_sigmoid = find(&Key::builtin("sigmoid"), &[x[0].class()]).is_some();
                let slope = Program::build(operation.results, |builder, x| {
                    builder.at(user_site(), || {
                        let (twice, tanh) = (x[0] + x[0], x[0].unary(Unary::Tanh));
                        let accurate = 4.0 * twice.sigmoid() * (-twice).sigmoid();
                        vec![if has_sigmoid { accurate } else { 1.0 - tanh * tanh }]
                    })
                });
                self.program(&slope.pruned(), x)
            }
            linalg @ (Primitive::Decomposition(_) | Primitive::Solve(_))
                if !linalg.is_fallible() =>
            {
                let types = Vec::from_iter(x.iter().map(Item::plain_type));
                let steps = Program::build(&types, |builder, x| {
                    builder.at(user_site(), || linalg_in_steps(linalg, x))
                });
                self.body(operation, &steps.pruned(), x)
            }
            Primitive::Named(named) => self.body(operation, &named.body, x),
            _ => structural::apply_to_arrays(operation, &self.lifted_alike(operation))
                .unwrap_or_else(|| self.missing(operation)),
        }
    }

    /// The body of a named call that has no rule.
    pub fn body(self, call: &Operation, body: &Program, inputs: &[Item]) -> Vec<Item> {
        Replay { inside: self.inside.or(Some(call)), ..self }.program(body, inputs)
    }

    /// The operands, with those that can be lifted to the type of the first hi one.
    pub fn lifted_alike(self, operation: &Operation) -> Vec<Item> {
        let mut x = operation.operands.to_vec();
        if let Some(class) = x.iter().find(|x| x.is_hi()).map(Item::class)
            && let Some(lift) = lift_rule(class)
        {
            let own = x.iter_mut().enumerate();
            own.filter(|(i, x)| is_liftable(operation.primitive, *i, x, class))
                .for_each(|(_, x)| *x = lifted(lift, x));
        }
        x
    }
}

/// The mark on each array of a value. What its further operands say cannot be matched with those
/// arrays, so a value that may vary counts as active throughout.
fn marked(item: &Item, mark: Mark) -> Item {
    let mark = match mark {
        Mark::Active | Mark::Residual => Mark::Active,
        Mark::Inactive | Mark::Guard => mark,
        Mark::Output
        | Mark::Seed
        | Mark::Curved
        | Mark::Quotient
        | Mark::Cosine
        | Mark::Singular { .. } => {
            return item.clone();
        }
    };
    let leaves = apply(&item.leaves, |_, x| x.iter().map(|x| x.mark(mark, &[])).collect());
    Item { kind: item.kind.clone(), leaves }
}

/// The operands that hold numbers to work on, as against conditions and positions.
pub(super) fn data_operands(primitive: &Primitive) -> Range<usize> {
    match primitive {
        Primitive::Select => 1..3,
        Primitive::Update(..) => 0..2,
        Primitive::Check(_) => 2..3,
        Primitive::Gather(_) | Primitive::Scatter(..) => 0..1,
        Primitive::Named(Named { role: Role::Custom(custom), .. }) => 0..custom.arguments,
        _ => 0..usize::MAX,
    }
}

fn is_liftable(primitive: &Primitive, position: usize, operand: &Item, to: Class) -> bool {
    operand.class() == Class::Plain(to.dtype()) && data_operands(primitive).contains(&position)
}

/// The types that a rule takes. That of `concat` takes a list of one type.
fn signature(primitive: &Primitive, operands: impl Iterator<Item = Class>) -> Vec<Class> {
    let mut classes: Vec<_> = operands.collect();
    if let Primitive::Concat { .. } = primitive {
        classes.dedup();
    }
    classes
}

/// The same, once the operands are lifted to `class`.
pub(super) fn lifted_signature(primitive: &Primitive, x: &[Item], class: Class) -> Vec<Class> {
    let lifted = |(i, x)| if is_liftable(primitive, i, x, class) { class } else { Item::class(x) };
    signature(primitive, x.iter().enumerate().map(lifted))
}

pub(super) fn lift_rule(to: Class) -> Option<&'static Registration> {
    find(&Key::builtin("lift"), &[Class::Plain(to.dtype()), to])
}

/// A plain item as one of `class`.
pub(super) fn lift(item: &Item, class: Class) -> Item {
    lifted(lift_rule(class).unwrap_or_else(|| missing_lift(class)), item)
}

/// To its rule, lifting is a reshape that changes nothing.
fn lifted(rule: &Registration, item: &Item) -> Item {
    let (operands, ty) = (std::slice::from_ref(item), item.plain_type());
    let operation =
        Operation { primitive: &Primitive::Reshape(ty.shape.clone()), operands, results: &[ty] };
    rule.call(&operation, operands).remove(0).with(item.kind.facts)
}
