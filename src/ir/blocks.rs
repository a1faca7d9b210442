//! A loop as a loop of shorter loops, or with its steps written out.

use super::{Builder, Loop, Primitive, Program, Scan, Sweep, Type, Value};

impl Scan {
    /// The same function of operands of these `types`, as loops of `inner` steps and one for the steps left over.
    pub fn in_blocks(&self, builder: &Builder, types: &[Type], inner: usize) -> Program {
        self.in_rounds(builder, types, inner, false)
    }

    /// The same with each loop of `inner` steps written out.
    pub fn unrolled(&self, builder: &Builder, types: &[Type], inner: usize) -> Program {
        self.in_rounds(builder, types, inner, true)
    }

    /// The results, from one call of `body` for each step.
    pub fn written_out<'b>(
        &self,
        operands: &[Value<'b>],
        mut body: impl FnMut(&[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        let (Sweep { length, reverse, .. }, (carries, streams, captured)) =
            (self.sweep, self.split(operands));
        let mut carries = carries.to_vec();
        let mut stacks = vec![Vec::new(); self.body.outputs.len() - self.carries];
        for done in 0..length {
            let row = if reverse { length - 1 - done } else { done };
            let rows: Vec<_> = streams.iter().map(|stream| stream.row(row)).collect();
            carries = body(&[&carries, &rows, captured].concat());
            for (stack, value) in stacks.iter_mut().zip(carries.split_off(self.carries)) {
                stack.insert(if reverse { 0 } else { done }, value.insert_axis(0));
            }
        }
        carries.into_iter().chain(stacks.iter().map(|rows| Value::concat(rows, 0))).collect()
    }

    fn in_rounds(
        &self,
        builder: &Builder,
        types: &[Type],
        inner: usize,
        writes_out: bool,
    ) -> Program {
        let Sweep { length, reverse, .. } = self.sweep;
        let (outer, left_over) = (length / inner, length % inner);
        let shorter = |length| Scan { sweep: Sweep { length, ..self.sweep }, ..self.clone() };
        let (main_start, rest_start) = if reverse { (left_over, 0) } else { (0, outer * inner) };

        builder.nested(types, |builder, operands| {
            let (carries, streams, captured) = self.split(operands);
            let cut = |x: &Value<'_>| [&[outer, inner], &x.shape()[1..]].concat();
            let main =
                streams.iter().map(|x| x.narrow(0, main_start, outer * inner).reshape(&cut(x)));
            let main = Loop { carries, streams: &main.collect::<Vec<_>>(), captured };
            let mut results =
                builder.scan(Sweep::new(outer, reverse), main, |builder, step| match writes_out {
                    true => {
                        shorter(inner).written_out(&step.all(), |x| self.body.inline(builder, x))
                    }
                    false => builder.push(Primitive::Scan(shorter(inner)), &step.all()),
                });
            for rows in &mut results[self.carries..] {
                *rows = rows.reshape(&[&[outer * inner], &rows.shape()[2..]].concat());
            }
            if left_over == 0 {
                return results;
            }
            let rest: Vec<_> = streams.iter().map(|x| x.narrow(0, rest_start, left_over)).collect();
            let mut last = builder.push(
                Primitive::Scan(shorter(left_over)),
                &[&results[..self.carries], &rest, captured].concat(),
            );
            for (rest, &main) in last.iter_mut().zip(&results).skip(self.carries) {
                *rest = Value::concat(&if reverse { [*rest, main] } else { [main, *rest] }, 0);
            }
            last
        })
    }
}
