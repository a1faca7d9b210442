//! Sum contraction: in a derivative, a sum that is linear in a batch of small tangents becomes a matrix product.
//!
//! ```text
//! Σₜ (u[k, t]·a[m, t] + v[k, t]·b[m, t])·c[m, t]   →   [u v] · [a·c  b·c]ᵀ
//! ```
//!
//! The Jacobian of a sum of peaks has this form, with a row `k` for each parameter. Its slopes are then
//! multiplied out once, and not once for each row.

use super::views::{Variation, variation};
use crate::compile::Threshold;
use crate::ir::{Binary, Pass, Primitive, Program, Reduction, Step, Unary, Value, Var};
use rustc_hash::FxHashSet;

/// A product with a shorter side does not repay storing its factors.
const LEAST_SIDE: Threshold = Threshold { usual: 32, small: 2 };
/// The slopes are stored, and may take no more than this many times the memory of the result.
const MOST_STORED: Threshold = Threshold { usual: 2, small: 64 };
/// The most steps that are looked through, over all terms.
const MOST_STEPS: usize = 256;

/// `None` if there is no such sum.
pub(crate) fn contract_sums(program: &Program) -> Option<Program> {
    let summed_axis = |step: &Step| match &step.primitive {
        Primitive::Reduce(Reduction::Sum, axes) if step.source.pass != Pass::Value => {
            let (&[axis], terms) = (&axes[..], &program[step.inputs[0]]) else { return None };
            let is_large = |side: usize| side >= LEAST_SIDE.get();
            let (rows, length) = (terms.shape[0], terms.shape[axis]);
            let is_product = axis > 0
                && is_large(rows)
                && is_large(length)
                && is_large(terms.len() / rows / length);
            (is_product && terms.dtype.is_float()).then_some(axis)
        }
        _ => None,
    };
    program.steps.iter().find_map(summed_axis)?;
    let (readers, mut changed) = (program.readers(), false);
    let rewritten = Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        let mut shared = FxHashSet::default();
        program.rewrite(builder, inputs, |step, x| {
            let sum = summed_axis(step).and_then(|axis| contracted(x[0], axis, &shared));
            changed |= sum.is_some();
            let results =
                sum.map_or_else(|| builder.push(step.primitive.clone(), x), |sum| vec![sum]);
            shared.extend((readers[step.outputs[0].index()] > 1).then_some(results[0].var));
            results
        })
    });
    changed.then_some(rewritten)
}

fn contracted<'b>(terms: Value<'b>, axis: usize, shared: &FxHashSet<Var>) -> Option<Value<'b>> {
    let mut shape = terms.shape();
    // If something else reads all the terms, they are computed anyway.
    let pairs = Expansion { axis, steps: 0 }.of(terms).filter(|_| !shared.contains(&terms.var))?;
    let (rows, length) = (shape[0], shape.remove(axis));
    if pairs.len() * length > MOST_STORED.get() * rows {
        return None;
    }
    let others = || (1..terms.rank()).filter(|&other| other != axis);
    let tangents = pairs.iter().map(|(tangent, _)| {
        others().fold(*tangent, |x, other| x.narrow(other, 0, 1)).reshape(&[rows, length])
    });
    let slopes = pairs
        .iter()
        .map(|(_, slope)| slope.move_axis(axis, 0).reshape(&[length, slope.ty().len() / length]));
    let (tangents, slopes) =
        (Value::concat(&Vec::from_iter(tangents), 1), Value::concat(&Vec::from_iter(slopes), 0));
    Some(tangents.matmul(slopes, false).reshape(&shape))
}

/// Tangents, which vary only along the leading axis and the summed one, each with its slope, which has one row.
type Pairs<'b> = Vec<(Value<'b>, Value<'b>)>;

struct Expansion {
    axis: usize,
    steps: usize,
}

impl Expansion {
    /// `terms` as a sum of such products.
    fn of<'b>(&mut self, terms: Value<'b>) -> Option<Pairs<'b>> {
        let is_constant = |x: Value, axis| variation(x, axis) == Variation::Constant;
        if (1..terms.rank()).all(|other| other == self.axis || is_constant(terms, other)) {
            return Some(vec![(terms, terms.narrow(0, 0, 1).full_like(1.0))]);
        }
        self.steps += 1;
        let (primitive, x) = terms.step().filter(|_| self.steps <= MOST_STEPS)?;
        let mut scaled = |terms, f: &dyn Fn(Value<'b>) -> Value<'b>| {
            Some(self.of(terms)?.into_iter().map(|(tangent, slope)| (tangent, f(slope))).collect())
        };
        match primitive {
            Primitive::Unary(Unary::Neg) => scaled(x[0], &|slope| -slope),
            Primitive::Binary(op @ (Binary::Mul | Binary::Div)) if is_constant(x[1], 0) => {
                scaled(x[0], &|slope| slope.binary(op, x[1].narrow(0, 0, 1)))
            }
            Primitive::Binary(Binary::Mul) if is_constant(x[0], 0) => {
                scaled(x[1], &|slope| slope * x[0].narrow(0, 0, 1))
            }
            Primitive::Binary(Binary::Add) if x[0].var == x[1].var => {
                scaled(x[0], &|slope| slope + slope)
            }
            Primitive::Binary(op @ (Binary::Add | Binary::Sub)) => {
                let mut pairs = self.of(x[0])?;
                for (tangent, slope) in self.of(x[1])? {
                    match pairs.iter_mut().find(|pair| pair.0.var == tangent.var) {
                        Some(pair) => pair.1 = pair.1.binary(op, slope),
                        None => {
                            pairs.push((tangent, if op == Binary::Sub { -slope } else { slope }))
                        }
                    }
                }
                Some(pairs)
            }
            _ => None,
        }
    }
}
