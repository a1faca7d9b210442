//! Custom functions in a replay.
//!
//! A primitive may have a rule for the type. If not, its body is replayed, and so are its derivative
//! rules: the result is a custom function again, for whatever differentiates it from outside.

use super::facts::Facts;
use super::item::Items;
use super::registry::Key;
use super::replay::Replay;
use super::{Item, NAME, Operation};
use crate::custom::closed;
use crate::error::{Error, Result, Site, blaming, checked, or_fail, user_site};
use crate::hi::{Floats, flatten};
use crate::ir::{Custom, Named, Primitive, Program, Role, Rule, Type, kept, merged};
use crate::run::apply;
use crate::transform::{trace_function, vmap};
use std::sync::Arc;

impl Replay<'_> {
    pub fn custom(self, operation: &Operation, custom: &Custom, body: &Program) -> Vec<Item> {
        // A rule is written for one call, not for a batch of them.
        if let Some((single, mapped)) = &custom.batch_of {
            return self.mapped(operation, single, mapped);
        }
        let by_rule = |path| self.by_rule(operation, &Key::primitive(path), custom.arguments);
        if let Some(results) = custom.path.and_then(by_rule) {
            return results;
        }
        let replayed = |x: &Vec<Item>| match custom.path {
            Some(_) => self.body(operation, body, x),
            None => self.program(body, x),
        };
        if !custom.has_derivative() {
            return replayed(&operation.operands.to_vec());
        }
        // A tangent or a gradient may come to be hi where the value is plain, so all are lifted.
        let operands = self.lifted_alike(operation);
        let results = |x: &Vec<Item>| {
            let hi = x.iter().filter(|x| x.is_hi()).take(1).cloned();
            let operands = &hi.chain(replayed(x)).collect::<Vec<_>>();
            let all =
                Operation { primitive: &Primitive::Concat { axis: 0 }, operands, ..*operation };
            self.lifted_alike(&all).into_iter().skip(1).map(|y| y.with(Facts::default())).collect()
        };
        let (at, (x, leaves)) = (user_site(), flatten(&operands));
        let (closure, y) = trace_function::<_, Vec<Item>>(NAME, results, &x);
        let call = Arc::new(Replayed { name: custom.name, at, arguments: custom.arguments, x, y });
        let replay = |rule: &Option<Rule>, is_forward| {
            let (rule, call) = (rule.clone()?, call.clone());
            Some(Rule::new(move || call.rule(rule.program()?, is_forward)))
        };
        let arguments = operands[..custom.arguments].iter().map(|x| x.leaves.len()).sum();
        let custom = Custom {
            forward: replay(&custom.forward, true),
            backward: replay(&custom.backward, false),
            ..Custom::new(custom.name, arguments)
        };
        let named = Named::new(Role::Custom(Arc::new(custom)), or_fail(closed(closure, at)));
        call.y.raise(apply(&leaves, |builder, x| builder.push(Primitive::Named(named), x)))
    }

    /// The `single` call, for each row of the `mapped` operands.
    fn mapped(self, operation: &Operation, single: &Named, mapped: &[bool]) -> Vec<Item> {
        let rows = kept(operation.operands, mapped);
        rows.iter().for_each(Item::expect_elementwise);
        let results: &Vec<_> = &operation.results.iter().map(Type::row).collect();
        let call = |rows: &Vec<Item>| {
            let operands = &merged(mapped, &mut rows.iter().cloned(), operation.operands);
            self.step(&Operation {
                primitive: &Primitive::Named(single.clone()),
                operands,
                results,
            })
        };
        let results = vmap(call, &rows);
        results.iter().for_each(Item::expect_elementwise);
        results
    }
}

/// One call of a custom function on items.
struct Replayed {
    name: &'static str,
    at: Site,
    arguments: usize,
    x: Items,
    y: Items,
}

impl Replayed {
    /// A derivative rule for plain arrays, as one for the arrays of the items.
    fn rule(&self, rule: &Program, is_forward: bool) -> Result<Program> {
        let (x, y) = (self.x.stand_ins(), self.y.stand_ins());
        let arguments = &x[..self.arguments];
        let (from, to) = match is_forward {
            true => (self.linear(arguments, false)?, self.linear(&y, false)?),
            false => (self.linear(&y, true)?, self.linear(arguments, true)?),
        };
        let is_float = |item: &Item| item.plain_type().dtype.is_float();
        // Nothing can differentiate by a constant, and its unit is anyone's guess.
        let is_constant = |item: &Item| item.kind.facts != Facts::default();
        let replay = Replay { in_derivative: true, ..Replay::default() };

        let step = |(x, y, given): &(Vec<Item>, Vec<Item>, Floats)| {
            let given = given.within(&from).into_iter().filter(is_float).map(|item| {
                let scale_free = is_constant(&item);
                item.with(Facts { constant: None, scale_free })
            });
            let inputs: Vec<_> = x.iter().chain(y).cloned().chain(given).collect();
            let mut results = replay.program(rule, &inputs).into_iter();
            let result = |like: &Item| match is_float(like).then(|| results.next()).flatten() {
                Some(result) if !is_constant(like) => {
                    self.expect(replay.converted(&result, like), like)
                }
                _ => like.clone(),
            };
            Floats::of(&to.iter().map(result).collect::<Vec<_>>())
        };
        let inputs = flatten(&(x.clone(), y, Floats::of(&from))).0;
        closed(checked(|| blaming(self.at, || trace_function(NAME, step, &inputs).0))?, self.at)
    }

    /// Zeros of the types that the tangents or the `gradients` of `items` have.
    fn linear(&self, items: &[Item], gradients: bool) -> Result<Vec<Item>> {
        let each = |item: &Item| match item.as_gradient() {
            Some(gradient) => {
                Ok(if gradients { gradient.with(item.kind.facts) } else { item.clone() })
            }
            None => Err(Error::NoDerivative {
                operation: self.name,
                problem: format!(
                    "has a derivative rule for plain arrays, which cannot be replayed on a `{0}`; \
                     give it a `#[rule(primitive = …)]` for `{0}`, or if that type is linear, \
                     implement `ArrayLike::as_gradient`",
                    item.class()
                ),
                at: self.at,
            }),
        };
        items.iter().map(each).collect()
    }

    fn expect(&self, result: Item, like: &Item) -> Item {
        if !result.is_like(like) {
            let (own, wanted) = (result.describe(), like.describe());
            Error::argument(self.name, format!("has a rule that gave {own} for {wanted}")).raise();
        }
        result
    }
}
