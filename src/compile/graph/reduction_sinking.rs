//! Reduction sinking: a loop that adds up a sum over its lanes on each step keeps a total in each
//! lane instead:
//!
//! ```text
//! for t: s ← s + L(Σ v)    →    for t: u ← u + v;  then s + L(Σ u)
//! ```
//!
//! `L` is linear and the same on every step. This is how the gradient of a parameter that an ensemble
//! shares comes out, and without the sum the whole loop fits one kernel. Where launches are costly, a loop over small arrays gains
//! in any case, since each step is spared those that finish the sum.
//!
//! The same is done for padding in place of the sum. That is how the gradient of a captured array comes
//! out if the loop slices it, and each step then costs only the slice.

use super::{simplify, throughout};
use crate::compile::schedule::lanes::Lanes;
use crate::compile::{Target, Threshold};
use crate::ir::{
    Binary, Builder, Loop, Primitive, Program, Reduction, Scan, Step, Unary, Value, Var, kept,
};

/// On a GPU, updating totals of up to this many elements takes less time than the launches that finish a sum.
const SMALL_TOTALS: Threshold = Threshold { usual: 1 << 17, small: 64 };

/// What is taken out of the loop, with whatever linear steps follow it.
#[derive(Clone, Copy, PartialEq)]
enum Sunk {
    Sums,
    /// Also a view of a scatter, which could not be added in place.
    Padding,
}

/// `None` if no loop gains by it.
pub(crate) fn sink_reductions(program: &Program, target: &Target) -> Option<Program> {
    let cheap = if target.bundles { SMALL_TOTALS.get() } else { 0 };
    throughout(program, &|program| sink(program, Sunk::Sums, cheap))
        .map(|sunk| simplify(&sunk.pruned()))
}

pub(crate) fn sink_padding(program: &Program) -> Option<Program> {
    sink(program, Sunk::Padding, usize::MAX)
}

/// Totals of fewer elements than `cheap` are kept whether or not the loop gains lanes.
fn sink(program: &Program, sunk: Sunk, cheap: usize) -> Option<Program> {
    let mut steps = program.steps.iter();
    steps.find(
        |step| matches!(&step.primitive, Primitive::Scan(scan) if Totals::of(scan, sunk).is_some()),
    )?;
    let mut changed = false;
    let rewritten = Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        program.rewrite(builder, inputs, |step, x| {
            let results = match &step.primitive {
                Primitive::Scan(scan) => {
                    Totals::of(scan, sunk).and_then(|totals| totals.apply(builder, x, cheap))
                }
                _ => None,
            };
            changed |= results.is_some();
            results.unwrap_or_else(|| builder.push(step.primitive.clone(), x))
        })
    });
    changed.then_some(rewritten)
}

/// For each variable, whether it is plainly all zeros.
pub(super) fn zeros(program: &Program) -> Vec<bool> {
    let mut is_zero = vec![false; program.types.len()];
    for Step { primitive, inputs, outputs, .. } in &program.steps {
        is_zero[outputs[0].index()] = match primitive {
            Primitive::Constant(literal) => literal.value() == 0.0,
            other => other.is_view() && is_zero[inputs[0].index()],
        };
    }
    is_zero
}

/// For each variable, whether it may be a sum with a scatter among its terms.
pub(super) fn scattered(program: &Program) -> Vec<bool> {
    let is_scatter = |primitive: &Primitive| matches!(primitive, Primitive::Scatter(..));
    let mut is_scattered = vec![false; program.types.len()];
    for Step { primitive, inputs, outputs, .. } in &program.steps {
        let holds = match primitive {
            Primitive::Binary(Binary::Add) => inputs.iter().any(|term| is_scattered[term.index()]),
            other => {
                is_scatter(other)
                    || other.programs().iter().any(|inner| inner.contains(&is_scatter))
            }
        };
        outputs.iter().for_each(|var| is_scattered[var.index()] = holds);
    }
    is_scattered
}

struct Totals<'s> {
    scan: &'s Scan,
    sunk: Sunk,
    /// For each carry that only adds up sums, what it adds on each step.
    increments: Vec<Option<Var>>,
    /// The values that get a total of their own.
    terms: Vec<Var>,
    /// For each variable, whether it is computed after the loop: as part of `L`, or as a factor in it.
    is_late: Vec<bool>,
}

impl<'s> Totals<'s> {
    fn of(scan: &'s Scan, sunk: Sunk) -> Option<Self> {
        let body = &*scan.body;
        let flags: Vec<_> =
            (0..body.inputs.len()).map(|i| i < scan.carries + scan.streams).collect();
        let (varies, readers, origins) = (body.dependents(&flags), body.readers(), body.origins());
        let (is_zero, is_scattered) = (zeros(body), scattered(body));
        // Whether each variable is a linear function of what is sunk.
        let mut has_sum = vec![false; body.types.len()];
        for step in &body.steps {
            let [first, last] = [step.inputs.first(), step.inputs.last()]
                .map(|operand| operand.is_some_and(|operand| varies[operand.index()]));
            let is_linear = match step.primitive {
                Primitive::Binary(op) if sunk == Sunk::Padding => {
                    matches!(op, Binary::Add | Binary::Sub)
                }
                Primitive::Binary(Binary::Mul | Binary::MulAbsorbing) => first != last,
                Primitive::Binary(Binary::Div | Binary::DivAbsorbing) => !last,
                Primitive::Binary(Binary::Add | Binary::Sub) | Primitive::Unary(Unary::Neg) => true,
                ref other => other.is_view() || matches!(other, Primitive::Concat { .. }),
            };
            has_sum[step.outputs[0].index()] = match step.primitive {
                Primitive::Reduce(Reduction::Sum, _) if sunk == Sunk::Sums => first,
                Primitive::Concat { .. }
                    if sunk == Sunk::Padding
                        && step.inputs.iter().any(|part| is_zero[part.index()]) =>
                {
                    varies[step.outputs[0].index()]
                }
                Primitive::Reshape(_) | Primitive::Permute(_)
                    if sunk == Sunk::Padding && is_scattered[step.inputs[0].index()] =>
                {
                    first
                }
                _ => is_linear && step.inputs.iter().any(|operand| has_sum[operand.index()]),
            };
        }

        let increment = |(&before, &after): (&Var, &Var)| {
            let step = origins[after.index()]?;
            let is_total = step.primitive == Primitive::Binary(Binary::Add)
                && body[after].dtype.is_float()
                && step.inputs.contains(&before)
                && (readers[before.index()], readers[after.index()]) == (1, 1);
            step.inputs.iter().copied().find(|var| is_total && has_sum[var.index()])
        };
        let carries = body.inputs.iter().zip(&body.outputs).take(scan.carries);
        let increments: Vec<_> = carries.map(increment).collect();
        let (mut terms, mut is_late) = (Vec::new(), vec![false; body.types.len()]);
        // Each variable that `L` reads, and whether it does so as a factor.
        let mut pending: Vec<_> = increments.iter().flatten().map(|&var| (var, false)).collect();
        let mut factors = Vec::new();
        while let Some((var, is_factor)) = pending.pop() {
            factors.extend(is_factor.then_some(var));
            if !is_factor && !has_sum[var.index()] {
                terms.extend((!terms.contains(&var)).then_some(var));
            } else if !std::mem::replace(&mut is_late[var.index()], true)
                && let Some(step) = origins[var.index()]
            {
                let scales = matches!(step.primitive, Primitive::Binary(op) if !matches!(op, Binary::Add | Binary::Sub));
                let role = |&operand: &Var| {
                    (
                        operand,
                        is_factor || is_zero[operand.index()] || scales && !varies[operand.index()],
                    )
                };
                pending.extend(step.inputs.iter().map(role));
            }
        }
        let is_clear = !factors.iter().any(|factor| terms.contains(factor));
        let suits = match sunk {
            Sunk::Sums => !scan.sweep.conditional,
            // The shifts of a stencil would each take a total as large as the one that they share.
            Sunk::Padding => {
                let sizes = increments.iter().flatten().map(|&var| body[var].len());
                let dense = terms.iter().filter(|term| !is_scattered[term.index()]);
                dense.map(|&term| body[term].len()).sum::<usize>() <= 2 * sizes.sum::<usize>()
            }
        };
        (is_clear && !terms.is_empty() && suits).then_some(Self {
            scan,
            sunk,
            increments,
            terms,
            is_late,
        })
    }

    /// The results of the loop, unless its totals are not `cheap` and it would have no more lanes than before.
    fn apply<'b>(
        &self,
        builder: &'b Builder,
        operands: &[Value<'b>],
        cheap: usize,
    ) -> Option<Vec<Value<'b>>> {
        let (scan, body, n) = (self.scan, &*self.scan.body, self.scan.carries);
        let (carries, streams, captured) = scan.split(operands);
        let zeros = self.terms.iter().map(|&term| builder.full(&body[term], 0.0));
        let carries = &carries.iter().copied().chain(zeros).collect::<Vec<_>>();
        let operands = Loop { carries, streams, captured };
        let outputs = [&body.outputs[..], &self.terms].concat();
        let with_terms = Program::extract(&body.types, &body.inputs, &body.steps, &outputs);
        let widened = builder.body(scan.sweep, operands, |builder, step| {
            let (kept_carries, totals) = step.carries.split_at(n);
            let mut next =
                with_terms.inline(builder, &[kept_carries, step.streams, step.captured].concat());
            let terms = next.split_off(body.outputs.len());
            (0..n)
                .filter(|&i| self.increments[i].is_some())
                .for_each(|i| next[i] = kept_carries[i]);
            let totals = totals.iter().zip(terms).map(|(&total, term)| total + term);
            next.splice(n..n, totals);
            next
        });
        let lanes = |scan: &Scan| Lanes::of(scan).map_or(0, |lanes| lanes.len());
        let gains_lanes =
            || Lanes::of(&widened).is_some_and(|new| new.len() > lanes(scan) && new.are_light());
        let is_cheap = self.terms.iter().map(|&term| body[term].len()).sum::<usize>() < cheap;
        // A loop that is one kernel has no launches to spare.
        let is_launched =
            self.sunk == Sunk::Padding || Lanes::of(scan).is_none_or(|lanes| !lanes.are_light());
        if !(is_cheap && is_launched || gains_lanes()) {
            return None;
        }

        let mut results = builder.push(Primitive::Scan(widened), &operands.all());
        let totals: Vec<_> = results.drain(n..carries.len()).collect();
        // A captured value that is added on each step stands for its total here, and no longer for itself.
        let is_factor = |var: &Var| !self.terms.contains(var);
        let factors: Vec<_> = scan.split(&body.inputs).2.iter().map(is_factor).collect();
        let inputs = [self.terms.clone(), kept(scan.split(&body.inputs).2, &factors)].concat();
        let steps = body.steps.iter().filter(|step| self.is_late[step.outputs[0].index()]);
        let outputs: Vec<_> = self.increments.iter().flatten().copied().collect();
        let sums = Program::extract(&body.types, &inputs, steps, &outputs)
            .inline(builder, &[totals, kept(captured, &factors)].concat());
        let changed = (0..n).filter(|&i| self.increments[i].is_some());
        changed.zip(sums).for_each(|(i, sum)| results[i] = carries[i] + sum);
        Some(results)
    }
}
