//! Associative functions over whole axes and over segments of them.

use crate::autodiff::batch;
use crate::ir::{Binary, Builder, Indexing, Loop, Problem, Program, Reduction, Sweep, Value};

/// An associative function, run along the leading axis from one end.
pub(crate) struct Combiner<'a, 'b> {
    pub operation: &'static str,
    /// From the carries, the elements and the captured values, to the next carries.
    pub body: &'a Program,
    pub captured: &'a [Value<'b>],
    pub reverse: bool,
}

/// Rows cut into segments.
#[derive(Clone, Copy)]
pub(crate) enum Runs<'b> {
    /// The length of each, in order.
    Lengths(Value<'b>),
    /// The segment of each row, and how many there are.
    Ids(Value<'b>, usize),
}

/// Segments whose rows are next to each other.
struct Sorted<'b> {
    /// The row that belongs at each position, unless they were in order.
    order: Option<Value<'b>>,
    ids: Value<'b>,
    lengths: Value<'b>,
}

impl<'b> Runs<'b> {
    fn sorted(self, operation: &'static str, rows: usize) -> Sorted<'b> {
        let count =
            |marks: Value<'b>, bins| marks.full_like(1.0).scatter(Indexing::along(0), marks, bins);
        match self {
            Self::Ids(ids, segments) => {
                let ids = ids.checked_index(operation, segments, false);
                let order = ids.argsort(0);
                Sorted {
                    order: Some(order),
                    ids: ids.take(0, order),
                    lengths: count(ids, segments),
                }
            }
            Self::Lengths(lengths) => {
                let lengths = lengths.saturated();
                let lengths = lengths.check(
                    operation,
                    Problem::NegativeLength,
                    lengths.less(0.0),
                    Some(lengths),
                );
                // A sum that wraps is negative somewhere on its way.
                let ends = running_sum(lengths);
                let total = lengths.sum(&[0]).unless(ends.less(0.0).any(&[0]), f64::INFINITY);
                let (wrong, problem) =
                    (!total.equal(rows as f64), Problem::Total { expected: rows });
                let checked = |x: Value<'b>| {
                    x.unless(wrong, 0.0).check(operation, problem, wrong, Some(total))
                };
                let ids = running_sum(count(checked(ends), rows + 1)).narrow(0, 0, rows);
                Sorted { order: None, ids: checked(ids), lengths: checked(lengths) }
            }
        }
    }
}

fn running_sum(x: Value) -> Value {
    let zero = x.builder.full(&x.ty().row(), 0.0);
    x.builder.recur(Sweep::new(x.shape()[0], false), &[zero], &[], &[x])[1] + x
}

impl<'b> Combiner<'_, 'b> {
    /// The function on each row of `carries` and `elements`.
    fn map(&self, carries: &[Value<'b>], elements: &[Value<'b>]) -> Vec<Value<'b>> {
        let (builder, rows) = (elements[0].builder, elements[0].shape()[0]);
        batch(builder, self.body, &[carries, elements].concat(), self.captured, rows)
    }

    /// The last carries, then those before each element.
    fn sweep(&self, first: &[Value<'b>], elements: &[Value<'b>]) -> Vec<Value<'b>> {
        let operands = Loop { carries: first, streams: elements, captured: self.captured };
        first[0].builder.associative(self.reverse, operands, |builder, step| {
            self.body.inline(builder, &step.all())
        })
    }

    pub fn reduce(&self, first: &[Value<'b>], elements: &[Value<'b>]) -> Vec<Value<'b>> {
        let reduction = match self.body.as_binary() {
            Some((Binary::Add, _)) => Reduction::Sum,
            // A reduction gives a tie to the first row, so the function must give it to the same.
            Some((Binary::Maximum, swapped)) if swapped == self.reverse => Reduction::Max,
            Some((Binary::Minimum, swapped)) if swapped == self.reverse => Reduction::Min,
            _ => return self.sweep(first, elements)[..first.len()].to_vec(),
        };
        match elements[0].shape()[0] {
            0 => first.to_vec(),
            _ => {
                self.body.inline(first[0].builder, &[first[0], elements[0].reduce(reduction, &[0])])
            }
        }
    }

    /// The carries before each element, or after it.
    pub fn scan(
        &self,
        first: &[Value<'b>],
        elements: &[Value<'b>],
        exclusive: bool,
    ) -> Vec<Value<'b>> {
        let before = self.sweep(first, elements).split_off(first.len());
        if exclusive { before } else { self.map(&before, elements) }
    }

    /// A row for each segment. An empty one needs the `identity`.
    pub fn segment_reduce(
        &self,
        identity: Option<&[Value<'b>]>,
        elements: &[Value<'b>],
        runs: Runs<'b>,
    ) -> Vec<Value<'b>> {
        let (builder, rows) = (elements[0].builder, elements[0].shape()[0]);
        let sorted = runs.sorted(self.operation, rows);
        let (count, empty) = (sorted.lengths.shape()[0], sorted.lengths.equal(0.0));
        let mut totals = match self.body.as_binary() {
            _ if rows == 0 => {
                elements.iter().map(|x| builder.full(&x.ty().row().stacked(count), 0.0)).collect()
            }
            Some((Binary::Add, _)) => {
                let ids = match runs {
                    Runs::Ids(ids, _) => ids.checked_index(self.operation, count, false),
                    Runs::Lengths(_) => sorted.ids,
                };
                let sums = elements[0].scatter(Indexing::along(0), ids, count);
                // An empty segment's sum is zero, so there is no need to find those.
                match identity {
                    Some(identity) => return vec![identity[0] + sums],
                    None => vec![sums],
                }
            }
            _ => {
                let ends = running_sum(sorted.lengths);
                let last = if self.reverse { ends - sorted.lengths } else { ends - 1.0 };
                let last = last.minimum(rows as f64 - 1.0).maximum(0.0);
                let after = self.restarting_scan(identity, elements, &sorted, false);
                after.iter().map(|x| x.take(0, last)).collect()
            }
        };
        for (i, total) in totals.iter_mut().enumerate() {
            let (empty, segment) = (empty.align_left(total.rank()), total.positions(0));
            *total = match identity {
                Some(identity) => total.unless(empty, identity[i]),
                None => total.check(self.operation, Problem::EmptySegment, empty, Some(segment)),
            };
        }
        totals
    }

    /// A row for each element, in their own order. To be `exclusive` it needs the `identity`.
    pub fn segment_scan(
        &self,
        identity: Option<&[Value<'b>]>,
        elements: &[Value<'b>],
        runs: Runs<'b>,
        exclusive: bool,
    ) -> Vec<Value<'b>> {
        let rows = elements[0].shape()[0];
        if rows == 0 {
            return elements.to_vec();
        }
        let sorted = runs.sorted(self.operation, rows);
        let scanned = self.restarting_scan(identity, elements, &sorted, exclusive);
        let Some(order) = sorted.order else { return scanned };
        let places = order.argsort(0);
        scanned.iter().map(|x| x.take(0, places)).collect()
    }

    /// Scans the sorted rows, by lifting the function to pairs with a flag that starts a segment:
    ///
    /// ```text
    /// (p, a) ⊙ (q, b) = (p or q, if q then b else a ⊙ b)
    /// ```
    ///
    /// That is a select, so nothing in one segment reaches another, not even a NaN. A function that
    /// can fail is not even run on a pair from two segments.
    fn restarting_scan(
        &self,
        identity: Option<&[Value<'b>]>,
        elements: &[Value<'b>],
        sorted: &Sorted<'b>,
        exclusive: bool,
    ) -> Vec<Value<'b>> {
        let (builder, rows) = (sorted.ids.builder, sorted.ids.shape()[0]);
        let (edge, step) = if self.reverse { (rows - 1, 1.0) } else { (0, -1.0) };
        let own = builder.iota(rows);
        let starts = own.equal(edge as f64) | !sorted.ids.equal(sorted.ids.take(0, own + step));
        let at_starts = |then: &[Value<'b>], otherwise: &[Value<'b>]| -> Vec<_> {
            let choose =
                |(&a, &b): (&Value<'b>, &Value<'b>)| starts.align_left(b.rank()).select(a, b);
            then.iter().zip(otherwise).map(choose).collect()
        };

        let mut elements = elements.to_vec();
        elements.iter_mut().for_each(|x| *x = sorted.order.map_or(*x, |order| x.take(0, order)));
        if let Some(identity) = identity {
            let repeated: Vec<_> =
                identity.iter().zip(&elements).map(|(e, x)| e.broadcast(&x.shape())).collect();
            elements = at_starts(&self.map(&repeated, &elements), &elements);
        }
        let streams = &[&[starts], &elements[..]].concat();
        // The first row starts a segment, so the carry before it may be any valid one.
        let carries = &streams.iter().map(|x| x.stop_gradient(None).row(edge)).collect::<Vec<_>>();
        let operands = Loop { carries, streams, captured: self.captured };
        let states =
            builder.associative(self.reverse, operands, |builder, step| self.lifted(builder, step));

        match identity {
            Some(identity) if exclusive => at_starts(identity, &states[streams.len() + 1..]),
            _ => {
                let arguments = [carries, carries, self.captured].concat();
                let lifted = builder.nested(&Value::types(&arguments), |builder, x| {
                    let ((carries, rest), n) = (x.split_at(streams.len()), streams.len());
                    self.lifted(
                        builder,
                        Loop { carries, streams: &rest[..n], captured: &rest[n..] },
                    )
                });
                let mapped = [&states[streams.len()..], streams].concat();
                batch(builder, &lifted, &mapped, self.captured, rows).split_off(1)
            }
        }
    }

    fn lifted<'c>(&self, builder: &'c Builder, step: Loop<'_, 'c>) -> Vec<Value<'c>> {
        let (restart, elements) = (step.streams[0], &step.streams[1..]);
        let arguments = [&step.carries[1..], elements, step.captured].concat();
        let values = if self.body.is_fallible() {
            builder.call(&[restart], &arguments, |number, builder, x| match number {
                0 => x[elements.len()..][..elements.len()].to_vec(),
                _ => self.body.inline(builder, x),
            })
        } else {
            let joined = self.body.inline(builder, &arguments);
            elements.iter().zip(joined).map(|(&own, joined)| restart.select(own, joined)).collect()
        };
        [vec![step.carries[0] | restart], values].concat()
    }
}
