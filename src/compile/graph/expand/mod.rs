//! Replaces each primitive that has no kernel by an algorithm that suits the back end.
//!
//! Associative scans become plain loops if the target runs those fast. Otherwise they become sweeps of
//! logarithmic depth, as do sorts, scatters and Fourier transforms for which it has no routine. All
//! are deterministic.

mod control;
mod fourier;
mod indexing;
mod recurrence;
mod subgroups;

use super::simplify;
use crate::compile::{Target, Threshold};
use crate::composite::{linalg_in_steps, merge_sort};
use crate::ir::{Builder, Call, Decomposition, Primitive, Program, Scan, Type, Value};
use crate::routines::on_host;

/// A loop of up to this many steps is written out if it is inside another, or has a `SHORT_BODY`. It can then fuse.
const SHORT_LOOP: Threshold = Threshold { usual: 4, small: 2 };
const SHORT_BODY: Threshold = Threshold { usual: 16, small: 1 };
/// Branches that make up to this many elements in all cost less to run than to choose between.
const CHEAP_BRANCHES: Threshold = Threshold { usual: 4096, small: 32 };
/// A matrix whose shorter side is longer than this is factored or solved by a routine on the host.
const SMALL_ELIMINATION: Threshold = Threshold { usual: 16, small: 2 };
/// The same for its eigenvalues or singular values.
const SMALL_ITERATION: Threshold = Threshold { usual: 8, small: 2 };

/// `None` if there is nothing to replace.
pub(crate) fn expand(program: &Program, target: &Target) -> Option<Program> {
    let is_plain = |primitive: &Primitive| match primitive {
        Primitive::Scan(scan) if scan.sweep.conditional || scan.sweep.mapped => false,
        Primitive::Scan(scan) => !scan.body.contains(&|inner| matches!(inner, Primitive::Scan(_))),
        Primitive::Update(..) => false,
        Primitive::Gather(_) | Primitive::Scatter(..) | Primitive::Argsort => false,
        Primitive::Associative(_) | Primitive::Recurrence(_) => false,
        Primitive::Solve(_) | Primitive::Decomposition(_) | Primitive::Call(_) => false,
        Primitive::Fourier(_) => target.fourier_routine,
        _ => true,
    };
    program.contains(&|primitive| !is_plain(primitive)).then(|| {
        simplify(&Program::build(&program.types_of(&program.inputs), |builder, inputs| {
            Expander { target, in_loop: false }.program(builder, program, inputs)
        }))
    })
}

fn is_large(linalg: &Primitive, matrices: &Type) -> bool {
    let limit = match linalg {
        Primitive::Decomposition(Decomposition::Eigh | Decomposition::Svd) => SMALL_ITERATION,
        _ => SMALL_ELIMINATION,
    };
    matrices.shape.iter().rev().take(2).all(|&side| side > limit.get())
}

#[derive(Clone, Copy)]
struct Expander<'t> {
    target: &'t Target<'t>,
    in_loop: bool,
}

impl Expander<'_> {
    fn program<'b>(
        self,
        builder: &'b Builder,
        program: &Program,
        inputs: &[Value<'b>],
    ) -> Vec<Value<'b>> {
        program.rewrite(builder, inputs, |step, x| match &step.primitive {
            Primitive::Scan(scan) if scan.sweep.mapped => self.mapped(builder, scan, x),
            Primitive::Scan(scan) if scan.sweep.conditional => self.conditional(builder, scan, x),
            Primitive::Scan(scan) => self.scan(builder, scan, x),
            Primitive::Call(call) => self.call(builder, call, x),
            Primitive::Gather(indexing) => vec![indexing::gather(*indexing, x[0], x[1])],
            primitive => match self.algorithm(builder, primitive, x) {
                Some(algorithm) => self.program(builder, &algorithm, x),
                None => builder.push(primitive.clone(), x),
            },
        })
    }

    /// What replaces a step, unless it can stay. It may need expanding in its turn.
    fn algorithm(self, builder: &Builder, primitive: &Primitive, x: &[Value]) -> Option<Program> {
        let (types, target) = (Value::types(x), self.target);
        Some(match *primitive {
            Primitive::Solve(_) | Primitive::Decomposition(_) => {
                let host = is_large(primitive, &types[0]).then(|| on_host(primitive, &types));
                builder.nested(&types, |builder, x| match host.flatten() {
                    Some(host) => builder.push(Primitive::Host(host), x),
                    None => linalg_in_steps(primitive, x),
                })
            }
            Primitive::Associative(ref sweep) if target.serial_loops => {
                builder.nested(&types, |b, x| sweep.in_order(b, x))
            }
            Primitive::Associative(ref sweep) => {
                let size = target.subgroup_size;
                let by_rows = subgroups::along_last_axis(builder, sweep, x, size);
                by_rows.unwrap_or_else(|| {
                    builder.nested(&types, |b, x| subgroups::in_parallel(b, sweep, x, size))
                })
            }
            Primitive::Recurrence(linear) if target.serial_loops => {
                builder.nested(&types, |b, x| linear.in_order(b, x))
            }
            Primitive::Recurrence(linear) => {
                builder.nested(&types, |b, x| recurrence::in_parallel(b, linear, x))
            }
            Primitive::Scatter(at, length)
                if indexing::is_dense(&types[1], length, target.scatter_routine) =>
            {
                builder.nested(&types, |_, x| vec![indexing::dense_scatter(at, length, x[0], x[1])])
            }
            Primitive::Scatter(at, length) if !target.scatter_routine => builder
                .nested(&types, |_, x| vec![indexing::sorted_scatter(at, length, x[0], x[1])]),
            Primitive::Update(at, combine)
                if indexing::is_dense_update(at, &types, self.in_loop) =>
            {
                builder.nested(&types, |_, x| vec![indexing::dense_update(at, combine, x)])
            }
            Primitive::Update(at, combine) if !indexing::is_serial_update(&types[2], target) => {
                builder.nested(&types, |_, x| vec![indexing::parallel_update(at, combine, x)])
            }
            Primitive::Argsort if indexing::is_merge_sort(&types[0], target) => {
                builder.nested(&types, |_, x| vec![merge_sort(x[0])])
            }
            Primitive::Fourier(fourier) if !target.fourier_routine => {
                builder.nested(&types, |_, x| fourier::by_stages(fourier, [x[0], x[1]]))
            }
            _ => return None,
        })
    }

    fn scan<'b>(self, builder: &'b Builder, scan: &Scan, operands: &[Value<'b>]) -> Vec<Value<'b>> {
        let (sweep, inner) = (scan.sweep, Self { in_loop: true, ..self });
        let is_innermost = !scan.body.contains(&|primitive| !primitive.programs().is_empty());
        if !((self.in_loop || scan.body.steps.len() <= SHORT_BODY.get())
            && is_innermost
            && !sweep.conditional
            && (1..=SHORT_LOOP.get()).contains(&sweep.length))
        {
            return builder.scan(sweep, scan.operands(operands), |builder, step| {
                inner.program(builder, &scan.body, &step.all())
            });
        }
        scan.written_out(operands, |x| inner.program(builder, &scan.body, x))
    }

    fn call<'b>(self, builder: &'b Builder, call: &Call, operands: &[Value<'b>]) -> Vec<Value<'b>> {
        let (predicate, arguments) = call.split(operands);
        let is_cheap = |branch: &Program| {
            let elements = branch.types.iter().skip(branch.inputs.len()).map(|ty| ty.len());
            let is_simple = |primitive: &Primitive| {
                primitive.programs().is_empty()
                    && !matches!(primitive, Primitive::Recurrence(_) | Primitive::Update(..))
            };
            !branch.is_fallible()
                && branch.steps.iter().all(|step| is_simple(&step.primitive))
                && branch.inputs.iter().all(|&var| branch[var].len() <= CHEAP_BRANCHES.get())
                && elements.sum::<usize>() <= CHEAP_BRANCHES.get()
        };
        if !call.branches.iter().all(|branch| is_cheap(branch)) {
            return builder.call(predicate, arguments, |number, builder, arguments| {
                self.program(builder, &call.branches[number], arguments)
            });
        }
        let mut branches =
            call.branches.iter().map(|branch| self.program(builder, branch, arguments));
        let then = branches.next().expect("a call has a branch");
        let Some(otherwise) = branches.next() else { return then };
        then.into_iter().zip(otherwise).map(|(a, b)| predicate[0].select(a, b)).collect()
    }
}
