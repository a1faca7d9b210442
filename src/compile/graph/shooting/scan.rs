//! A loop of any function, in chunks:
//!
//! ```text
//! for each window:
//!     find its chunks' starts by Newton's method, unless that has failed lately
//!     run the chunks from those starts, for their rows
//!     if they have not settled, run the window in order instead
//! ```

use super::cut::{Chunked, Cut};
use super::newton::{Newton, Solution, in_all_chunks};
use crate::autodiff::SmallCarry;
use crate::compile::Target;
use crate::composite::linalg_in_steps;
use crate::ir::{Builder, DType, Loop, Primitive, Program, Scan, Sweep, Unary, Value};
use std::sync::Arc;

/// The most elements in an array of one step, over all the chunks of a window.
const WIDEST: usize = 1 << 22;
/// After a window has not settled, this many run in order. Each further failure in a row multiplies the
/// pause by `LONGER_PAUSE`, so a chaotic loop wastes only a few sweeps in all.
const FIRST_PAUSE: usize = 2;
const LONGER_PAUSE: f64 = 8.0;

pub(super) struct ParallelScan<'s> {
    scan: &'s Scan,
    carry: SmallCarry<'s>,
    cut: Cut,
    newton: Newton,
    /// The body, with its carries packed in one array.
    step: Program,
    /// Whether it has checks, and so may run only from starts that are known to have settled.
    can_fail: bool,
}

impl<'s> ParallelScan<'s> {
    /// `None` if the loop has to run in order, or is better so.
    pub fn of(builder: &Builder, scan: &'s Scan, target: &Target) -> Option<Self> {
        // From a guessed start, host code might do anything, and a conditional loop might never end.
        let cannot_guess = |primitive: &Primitive| match primitive {
            Primitive::Scan(inner) => inner.sweep.conditional,
            other => matches!(other, Primitive::Host(_)),
        };
        let carry = SmallCarry::whole(scan).filter(|_| !scan.body.contains(&cannot_guess))?;
        let most_chunks = (target.lanes / carry.lanes()).min(WIDEST / carry.widest().max(1));
        let cut = Cut::new(scan.sweep.length, most_chunks, target)?;

        let others = scan.body.types_of(&scan.body.inputs[scan.carries..]);
        let types = [vec![carry.ty()], others].concat();
        let step = builder.nested(&types, |builder, x| {
            let results = scan.body.inline(builder, &[&carry.unpacked(x[0]), &x[1..]].concat());
            [&[carry.packed(&results[..scan.carries])], &results[scan.carries..]].concat()
        });
        let is_guard = |primitive: &Primitive| *primitive == Primitive::Unary(Unary::FiniteGuard);
        let can_fail = step.is_fallible() || step.contains(&is_guard);
        let newton = Newton::new(builder, &without_checks(&step), cut, scan.sweep.reverse, target);
        Some(Self { scan, carry, cut, newton, step, can_fail })
    }

    /// The loop's results. Then, in chunks, its streams and its stacked results.
    pub fn run<'b>(&self, operands: &[Value<'b>]) -> (Vec<Value<'b>>, Vec<Chunked<'b>>) {
        let (cut, n, (first, streams, captured)) =
            (self.cut, self.scan.carries, self.scan.split(operands));
        let (heads, windows): (Vec<_>, Vec<_>) =
            streams.iter().map(|&x| cut.split(x).into()).unzip();
        let in_head = |carries: &[Value<'b>]| {
            self.in_order(cut.head, Loop { carries, streams: &heads, captured })
        };
        let in_windows =
            |carries: &[Value<'b>]| self.in_windows(Loop { carries, streams: &windows, captured });
        let (mut results, head, main);
        if self.scan.sweep.reverse {
            main = in_windows(first);
            head = in_head(&main[..n]);
            results = head[..n].to_vec();
        } else {
            head = in_head(first);
            main = in_windows(&head[..n]);
            results = main[..n].to_vec();
        }
        results.extend(head.iter().zip(&main).skip(n).map(|(&head, &rows)| cut.join(head, rows)));
        let parts = heads.iter().chain(&head[n..]).zip(&main[head.len()..]);
        (results, parts.map(|(&head, &main)| Chunked { cut, head, main }).collect())
    }

    /// A loop over the windows. Like each window, it gives the carries and the rows. Then, side by side,
    /// it gives the streams and those rows again.
    fn in_windows<'b>(&self, operands: Loop<'_, 'b>) -> Vec<Value<'b>> {
        let (builder, sweep) =
            (operands.carries[0].builder, Sweep::new(self.cut.windows, self.scan.sweep.reverse));
        let may_predict = builder.scalar(DType::Bool, f64::from(!self.can_fail));
        let carries =
            &[&[builder.index(0), builder.index(FIRST_PAUSE), may_predict], operands.carries]
                .concat();
        let mut results = builder.scan(sweep, Loop { carries, ..operands }, |builder, window| {
            let [pause, next_pause, may_predict] = [0, 1, 2].map(|i| window.carries[i]);
            let tries = pause.equal(0.0);
            let results =
                builder.call(&[tries], &window.all()[2..], |branch, builder, x| match branch {
                    0 => self.window_by_shooting(&x[1..], x[0]),
                    _ => {
                        let (results, rows) = self.window_in_order(&x[1..]);
                        let streams =
                            self.scan.split(&x[1..]).1.iter().map(|&x| self.cut.side_by_side(x, 0));
                        [
                            vec![builder.scalar(DType::Bool, 0.0); 2],
                            results,
                            streams.collect(),
                            rows,
                        ]
                        .concat()
                    }
                });
            // After a wrong prediction, the later windows sweep until they know.
            let (has_settled, is_predicted) = (results[0], results[1]);
            let has_failed = tries & !has_settled & !is_predicted;
            let longer = (next_pause * LONGER_PAUSE).minimum(self.cut.windows as f64);
            let policy = [
                (pause - 1.0).maximum(0.0).unless(has_failed, next_pause),
                next_pause.unless(has_failed, longer).unless(has_settled, FIRST_PAUSE as f64),
                may_predict & (has_settled | !is_predicted),
            ];
            [&policy, &results[2..]].concat()
        });
        results.split_off(3)
    }

    /// Whether the window has settled, whether that was predicted, and then what it gives.
    fn window_by_shooting<'b>(
        &self,
        operands: &[Value<'b>],
        may_predict: Value<'b>,
    ) -> Vec<Value<'b>> {
        let (scan, cut, (first, streams, captured)) =
            (self.scan, self.cut, self.scan.split(operands));
        let streams = &Vec::from_iter(streams.iter().map(|&x| cut.side_by_side(x, 0)));
        let Solution { has_settled, is_predicted, starts, ends, slopes } = self
            .newton
            .solve(Loop { carries: &[self.carry.packed(first)], streams, captured }, may_predict);

        let (builder, has_rows) = (starts.builder, self.step.outputs.len() > 1);
        let runs_again =
            if has_rows || self.can_fail { has_settled | is_predicted } else { is_predicted };
        let arguments = [&[ends, starts], &streams[..], captured].concat();
        let chunks = builder.call(&[runs_again], &arguments, |branch, builder, x| {
            let (streams, captured) = x[2..].split_at(scan.streams);
            let sweep = Sweep::new(cut.steps, scan.sweep.reverse);
            let mut results =
                in_all_chunks(&self.step, sweep, Loop { carries: &x[1..2], streams, captured });
            if branch == 1 {
                results.iter_mut().for_each(|unused| *unused = builder.full(&unused.ty(), 0.0));
                results[0] = x[0];
            }
            results
        });
        let has_settled =
            has_settled | is_predicted & self.newton.confirms([starts, chunks[0], slopes]);

        let mut results =
            builder.call(&[has_settled], &[operands, &chunks].concat(), |branch, _, x| {
                let (operands, chunks) = x.split_at(operands.len());
                if branch == 1 {
                    return <[_; 2]>::from(self.window_in_order(operands)).concat();
                }
                let last = chunks[0].row(if scan.sweep.reverse { 0 } else { cut.chunks - 1 });
                let rows = chunks[1..].iter().map(|&rows| cut.end_to_end(rows, 0));
                [self.carry.unpacked(last), rows.collect(), chunks[1..].to_vec()].concat()
            });
        let rows = results.split_off(scan.body.outputs.len());
        [&[has_settled, is_predicted], &results[..], streams, &rows].concat()
    }

    /// The carries and the rows, and then the rows side by side.
    fn window_in_order<'b>(&self, operands: &[Value<'b>]) -> (Vec<Value<'b>>, Vec<Value<'b>>) {
        let results = self.in_order(self.cut.window(), self.scan.operands(operands));
        let rows =
            results[self.scan.carries..].iter().map(|&x| self.cut.side_by_side(x, 0)).collect();
        (results, rows)
    }

    fn in_order<'b>(&self, steps: usize, operands: Loop<'_, 'b>) -> Vec<Value<'b>> {
        let scan = Scan { sweep: Sweep::new(steps, self.scan.sweep.reverse), ..self.scan.clone() };
        operands.carries[0].builder.push(Primitive::Scan(scan), &operands.all())
    }
}

/// The same program, but it goes on with meaningless numbers where it would have failed.
fn without_checks(program: &Program) -> Program {
    Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        program.rewrite(builder, inputs, |step, x| match step.primitive {
            Primitive::Check(_) => vec![x[2]],
            Primitive::Unary(Unary::FiniteGuard) => vec![x[0]],
            ref solve @ Primitive::Solve(_) if solve.is_fallible() => {
                let steps = builder.nested(&Value::types(x), |_, x| linalg_in_steps(solve, x));
                without_checks(&steps).inline(builder, x)
            }
            ref primitive => {
                let mut primitive = primitive.clone();
                primitive
                    .programs_mut()
                    .iter_mut()
                    .for_each(|inner| *inner = Arc::new(without_checks(inner)));
                builder.push(primitive, x)
            }
        })
    })
}
