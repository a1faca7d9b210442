//! Loops that run in order, for any function.

use super::{Along, common_length};
use crate::array::check_size;
use crate::error::wrong_shape;
use crate::hi::{Argument, Layout, Lower, flatten, map_leaves, name_of, same_layout};
use crate::ir::{Loop, Sweep, kept, merged};
use crate::run::{Arguments, Closure, Leaf, apply, trace};

/// The carry after `f` has taken in each row of `xs`, in order, starting from `init`.
///
/// `f` is traced once, and may capture differentiated values. [`Along`] chooses another axis or
/// direction.
///
/// # Panics
/// If the arrays of `xs` differ in their leading length, or the carry changes structure or shape.
///
/// ```
/// use covector::{Array, fold};
///
/// let digits = Array::from([4.0, 0.0, 2.0]);
/// assert_eq!(fold(|n, digit| 10.0 * n + digit, &Array::scalar(0.0), &digits).item(), 402.0);
/// ```
#[track_caller]
pub fn fold<C: Lower, X: Lower>(f: impl FnOnce(&C, &X) -> C, init: impl Argument<C>, xs: &X) -> C {
    let init = &*init.lend();
    Along::default().fold(f, init, xs)
}

/// A [`fold`] that starts from the first row, of which there must be one.
#[track_caller]
pub fn fold1<X: Lower>(f: impl FnOnce(&X, &X) -> X, xs: &X) -> X {
    Along::default().fold1(f, xs)
}

/// The carries of a [`fold`] after each row, stacked.
///
/// ```
/// use covector::{Array, scan};
///
/// let xs = Array::from([8.0, 0.0, 0.0]);
/// assert_eq!(scan(|mean, x| 0.5 * (mean + x), &Array::scalar(0.0), &xs).to_vec(), [4.0, 2.0, 1.0]);
/// ```
#[track_caller]
pub fn scan<C: Lower, X: Lower>(f: impl FnOnce(&C, &X) -> C, init: impl Argument<C>, xs: &X) -> C {
    let init = &*init.lend();
    Along::default().scan(f, init, xs)
}

/// A [`scan`] whose first carry, and first result, is the first row.
#[track_caller]
pub fn scan1<X: Lower>(f: impl FnOnce(&X, &X) -> X, xs: &X) -> X {
    Along::default().scan1(f, xs)
}

/// A [`fold`] whose steps also give an output. It returns the last carry, and the outputs stacked.
///
/// ```
/// use covector::{Array, scan_map};
///
/// let xs = Array::from([1.0, 4.0, 9.0]);
/// let (last, changes) = scan_map(|before, x| (x.clone(), x - before), &Array::scalar(0.0), &xs);
/// assert_eq!((last.item(), changes.to_vec()), (9.0, vec![1.0, 3.0, 5.0]));
/// ```
#[track_caller]
pub fn scan_map<C: Lower, X: Lower, Y: Lower>(
    f: impl FnOnce(&C, &X) -> (C, Y),
    init: impl Argument<C>,
    xs: &X,
) -> (C, Y) {
    let init = &*init.lend();
    Along::default().scan_map(f, init, xs)
}

/// A [`scan_map`] of so many `steps`, with no input to read.
#[track_caller]
pub fn iterate<C: Lower, Y: Lower>(
    f: impl FnOnce(&C) -> (C, Y),
    init: impl Argument<C>,
    steps: usize,
) -> (C, Y) {
    let init = &*init.lend();
    Along::default().run("iterate", Sweep::new(steps, false), |carry, ()| f(carry), init, &())
}

impl Along {
    /// [`fold`], along this axis.
    #[track_caller]
    pub fn fold<C: Lower, X: Lower>(
        mut self,
        f: impl FnOnce(&C, &X) -> C,
        init: impl Argument<C>,
        xs: &X,
    ) -> C {
        let init = &*init.lend();
        self = self.within("fold", xs);
        self.refuse_exclusive("fold");
        self.over("fold", |carry, x| (f(carry, x), ()), init, xs).0
    }

    /// [`fold1`], along this axis.
    #[track_caller]
    pub fn fold1<X: Lower>(mut self, f: impl FnOnce(&X, &X) -> X, xs: &X) -> X {
        self = self.within("fold1", xs);
        self.refuse_exclusive("fold1");
        let (first, others) = self.first_and_others("fold1", xs, "`fold` takes a starting value");
        self.over("fold1", |carry, x| (f(carry, x), ()), &first, &others).0
    }

    /// [`scan`], along this axis.
    #[track_caller]
    pub fn scan<C: Lower, X: Lower>(
        mut self,
        f: impl FnOnce(&C, &X) -> C,
        init: impl Argument<C>,
        xs: &X,
    ) -> C {
        let init = &*init.lend();
        self = self.within("scan", xs);
        self.carries("scan", f, init, xs)
    }

    /// [`scan1`], along this axis.
    #[track_caller]
    pub fn scan1<X: Lower>(mut self, f: impl FnOnce(&X, &X) -> X, xs: &X) -> X {
        self = self.within("scan1", xs);
        let (layout, leaves) = flatten(xs);
        if common_length("scan1", xs, self.position()) == 0 {
            return layout.raise(leaves);
        }
        let (first, others) = self.first_and_others("scan1", xs, "");
        let carries = self.carries("scan1", f, &first, &others);
        if self.exclusive {
            return carries;
        }
        layout.raise(apply(&flatten(&(first, carries)).1, |_, values| {
            let (first, others) = values.split_at(leaves.len());
            let joined =
                first.iter().zip(self.to_front(others)).map(|(&a, b)| self.join_first(a, b));
            self.to_place(&joined.collect::<Vec<_>>())
        }))
    }

    /// [`scan_map`], along this axis.
    #[track_caller]
    pub fn scan_map<C: Lower, X: Lower, Y: Lower>(
        mut self,
        f: impl FnOnce(&C, &X) -> (C, Y),
        init: impl Argument<C>,
        xs: &X,
    ) -> (C, Y) {
        let init = &*init.lend();
        self = self.within("scan_map", xs);
        self.refuse_exclusive("scan_map");
        self.over("scan_map", f, init, xs)
    }

    #[track_caller]
    fn first_and_others<X: Lower>(self, operation: &'static str, xs: &X, remedy: &str) -> (X, X) {
        self.nonempty_length(operation, xs, remedy);
        let (layout, leaves) = flatten(xs);
        let first = apply(&leaves, |_, arrays| {
            self.to_front(arrays).into_iter().map(|rows| self.split_first(rows).0).collect()
        });
        (
            layout.without_axis::<X>(self.position()).0.raise(first),
            map_leaves(xs, |x| {
                self.split_first(x.move_axis(self.position(), 0)).1.move_axis(0, self.position())
            }),
        )
    }

    #[track_caller]
    fn carries<C: Lower, X: Lower>(
        self,
        operation: &'static str,
        f: impl FnOnce(&C, &X) -> C,
        init: &C,
        xs: &X,
    ) -> C {
        let step = |carry: &C, x: &X| {
            let next = f(carry, x);
            let (layout, leaves) = flatten(if self.exclusive { carry } else { &next });
            (next, layout.raise(leaves))
        };
        self.over(operation, step, init, xs).1
    }

    #[track_caller]
    fn over<C: Lower, X: Lower, Y: Lower>(
        self,
        operation: &'static str,
        f: impl FnOnce(&C, &X) -> (C, Y),
        init: &C,
        xs: &X,
    ) -> (C, Y) {
        let length = common_length(operation, xs, self.position());
        let sweep = Sweep { parallel: self.parallel, ..Sweep::new(length, self.reverse) };
        self.run(operation, sweep, f, init, xs)
    }

    #[track_caller]
    pub(super) fn run<C: Lower, X: Lower, Y: Lower>(
        self,
        operation: &'static str,
        sweep: Sweep,
        f: impl FnOnce(&C, &X) -> (C, Y),
        init: &C,
        xs: &X,
    ) -> (C, Y) {
        let ((carry, carries), (stream, streams)) = (flatten(init), flatten(xs));
        let (element, axis) = stream.without_axis::<X>(self.position());
        let types = [&carry.types[..], &element.types].concat();
        let (closure, (next, output)) = trace(operation, Arguments::Unknown, &types, |leaves| {
            let mut leaves = leaves.into_iter();
            let (next, y) = f(&carry.raise(&mut leaves), &element.raise(leaves));
            let ((next, carries), (output, rows)) = (flatten(&next), flatten(&y));
            ([carries, rows].concat(), (next, output))
        });
        check_carry::<C>(operation, &carry, &next);
        let mut last = self.record(operation, sweep, &closure, &carries, &streams);
        let stacks = last.split_off(carries.len());
        (carry.raise(last), output.raise_stacked(axis, stacks))
    }

    /// The last carries and the stacked outputs of the loop whose `body` has been traced.
    #[track_caller]
    fn record(
        self,
        operation: &'static str,
        sweep: Sweep,
        body: &Closure,
        carries: &[Leaf],
        streams: &[Leaf],
    ) -> Vec<Leaf> {
        let (n, Closure { program, captured }) = (carries.len(), body);
        for ty in program.types_of(&program.outputs[n..]) {
            if ty.shape.len() < self.position() {
                wrong_shape(
                    operation,
                    &[&ty.shape],
                    format!("a step's results cannot be stacked along axis {}", self.position()),
                );
            }
            check_size(operation, &ty.stacked(sweep.length).shape);
        }
        // A carry that no step changes is captured instead, so that reverse mode does not store it.
        let changes: Vec<_> = (0..n).map(|i| program.inputs[i] != program.outputs[i]).collect();
        apply(carries.iter().chain(streams).chain(captured), |builder, operands| {
            let (first, rest) = operands.split_at(n);
            let (streams, captured) = rest.split_at(streams.len());
            let (carries, captured) = (&kept(first, &changes), &[first, captured].concat());
            let operands = Loop { carries, streams: &self.to_front(streams), captured };
            let results = builder.scan(sweep, operands, |builder, step| {
                let (first, captured) = step.captured.split_at(n);
                let carries = merged(&changes, &mut step.carries.iter().copied(), first);
                let outputs = program.inline(builder, &[&carries, step.streams, captured].concat());
                [&kept(&outputs[..n], &changes), &outputs[n..]].concat()
            });
            let (last, rows) = results.split_at(carries.len());
            [merged(&changes, &mut last.iter().copied(), first), self.to_place(rows)].concat()
        })
    }
}

#[track_caller]
pub(super) fn check_carry<C: Lower>(
    operation: &'static str,
    before: &Layout<C::Meta>,
    after: &Layout<C::Meta>,
) {
    same_layout::<C>(operation, "a carry with", before, after);
    if let Some(position) = before.types.iter().zip(&after.types).position(|(a, b)| a != b) {
        let place = name_of(&before.zeros::<C>(), position).map(|name| format!("; see {name}"));
        let problem =
            format!("a step must not change the carry's shape{}", place.unwrap_or_default());
        wrong_shape(
            operation,
            &[&before.types[position].shape, &after.types[position].shape],
            problem,
        );
    }
}
