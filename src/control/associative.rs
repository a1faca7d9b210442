//! Loops over associative functions, whose steps may run in parallel.

use super::scan::check_carry;
use super::{Along, Segments, common_length};
use crate::composite::Combiner;
use crate::error::{wrong_argument, wrong_shape};
use crate::hi::{Layout, Lower, flatten, same_layout};
use crate::ir::{Value, broadcast_shapes};
use crate::run::{Arguments, Closure, Leaf, apply, trace};

/// Combines the rows of `xs` with `f`, grouped in any way but never reordered.
///
/// `f` must be associative, which [`check_associative`](crate::check_associative) tests, and need
/// not commute. It may capture differentiated values. The `identity` is `None`, or a value that
/// broadcasts to a row; with one, the result starts from it, and there may be no rows.
///
/// ```
/// use covector::{Array, reduce};
///
/// // Affine maps x ↦ a·x + b, applied from first to last.
/// let then = |(a, b): &(Array, Array), (c, d): &(Array, Array)| (c * a, c * b + d);
/// let (a, b) = reduce(then, None, &(Array::from([2.0, 3.0]), Array::from([1.0, 1.0])));
/// assert_eq!((a.item(), b.item()), (6.0, 4.0));
/// ```
#[track_caller]
pub fn reduce<'a, X: Lower + 'a>(
    f: impl FnOnce(&X, &X) -> X,
    identity: impl Into<Option<&'a X>>,
    xs: &X,
) -> X {
    Along::default().reduce(f, identity, xs)
}

/// The [`reduce`] of the rows up to and including each, stacked.
#[track_caller]
pub fn associative_scan<'a, X: Lower + 'a>(
    f: impl FnOnce(&X, &X) -> X,
    identity: impl Into<Option<&'a X>>,
    xs: &X,
) -> X {
    Along::default().associative_scan(f, identity, xs)
}

/// The [`reduce`] of each segment, stacked. An empty segment gives the identity, or else an error.
///
/// ```
/// use covector::{Array, Segments, segment_reduce};
///
/// let (xs, groups) = (Array::from([1.0, 2.0, 4.0]), Segments::from_ids(&Array::from([2, 0, 2]), 3));
/// let totals = segment_reduce(|a, b| a + b, &Array::scalar(0.0), &xs, &groups);
/// assert_eq!(totals.to_vec(), [2.0, 0.0, 5.0]);
/// ```
#[track_caller]
pub fn segment_reduce<'a, X: Lower + 'a>(
    f: impl FnOnce(&X, &X) -> X,
    identity: impl Into<Option<&'a X>>,
    xs: &X,
    segments: &Segments,
) -> X {
    Along::default().segment_reduce(f, identity, xs, segments)
}

/// An [`associative_scan`] within each segment. Each result is in the place of its row.
#[track_caller]
pub fn segment_scan<'a, X: Lower + 'a>(
    f: impl FnOnce(&X, &X) -> X,
    identity: impl Into<Option<&'a X>>,
    xs: &X,
    segments: &Segments,
) -> X {
    Along::default().segment_scan(f, identity, xs, segments)
}

/// From either end, `f` gets its operands in the order of the rows.
impl Along {
    /// [`reduce`], along this axis.
    #[track_caller]
    pub fn reduce<'a, X: Lower + 'a>(
        mut self,
        f: impl FnOnce(&X, &X) -> X,
        identity: impl Into<Option<&'a X>>,
        xs: &X,
    ) -> X {
        self = self.within("reduce", xs);
        let identity = identity.into();
        self.refuse_exclusive("reduce");
        if identity.is_none() {
            self.nonempty_length("reduce", xs, "give an identity");
        }
        self.combine("reduce", f, identity, xs, None, &|combiner, Rows { identity, rows, .. }| {
            let (first, others) = self.start(identity, rows);
            combiner.reduce(&first, &others)
        })
    }

    /// [`associative_scan`], along this axis.
    #[track_caller]
    pub fn associative_scan<'a, X: Lower + 'a>(
        mut self,
        f: impl FnOnce(&X, &X) -> X,
        identity: impl Into<Option<&'a X>>,
        xs: &X,
    ) -> X {
        self = self.within("associative_scan", xs);
        self.combine(
            "associative_scan",
            f,
            identity.into(),
            xs,
            None,
            &|combiner, Rows { identity, rows, .. }| {
                if rows[0].shape()[0] == 0 {
                    return self.to_place(rows);
                }
                let (first, others) = self.start(identity, rows);
                let mut scanned = combiner.scan(&first, &others, self.exclusive);
                if identity.is_none() && !self.exclusive {
                    scanned
                        .iter_mut()
                        .zip(first)
                        .for_each(|(rows, first)| *rows = self.join_first(first, *rows));
                }
                self.to_place(&scanned)
            },
        )
    }

    /// [`segment_reduce`], along this axis.
    #[track_caller]
    pub fn segment_reduce<'a, X: Lower + 'a>(
        mut self,
        f: impl FnOnce(&X, &X) -> X,
        identity: impl Into<Option<&'a X>>,
        xs: &X,
        segments: &Segments,
    ) -> X {
        self = self.within("segment_reduce", xs);
        self.refuse_exclusive("segment_reduce");
        self.combine("segment_reduce", f, identity.into(), xs, Some(segments), &|combiner, all| {
            self.to_place(&combiner.segment_reduce(
                all.identity,
                all.rows,
                segments.runs(all.segments[0]),
            ))
        })
    }

    /// [`segment_scan`], along this axis. To be exclusive, it needs an identity.
    #[track_caller]
    pub fn segment_scan<'a, X: Lower + 'a>(
        mut self,
        f: impl FnOnce(&X, &X) -> X,
        identity: impl Into<Option<&'a X>>,
        xs: &X,
        segments: &Segments,
    ) -> X {
        self = self.within("segment_scan", xs);
        let identity = identity.into();
        if self.exclusive && identity.is_none() {
            wrong_argument("segment_scan", "needs an identity to be `exclusive`");
        }
        self.combine("segment_scan", f, identity, xs, Some(segments), &|combiner, all| {
            let runs = segments.runs(all.segments[0]);
            self.to_place(&combiner.segment_scan(all.identity, all.rows, runs, self.exclusive))
        })
    }

    /// The first carries, and the rows that remain to be combined with them.
    fn start<'b>(
        self,
        identity: Option<&[Value<'b>]>,
        rows: &[Value<'b>],
    ) -> (Vec<Value<'b>>, Vec<Value<'b>>) {
        match identity {
            Some(identity) => (identity.to_vec(), rows.to_vec()),
            None => rows.iter().map(|&rows| self.split_first(rows)).unzip(),
        }
    }

    /// Traces `f` as a function of a carry and an element, and records what `algorithm` does with it.
    #[track_caller]
    fn combine<X: Lower>(
        self,
        operation: &'static str,
        f: impl FnOnce(&X, &X) -> X,
        identity: Option<&X>,
        xs: &X,
        segments: Option<&Segments>,
        algorithm: &Algorithm,
    ) -> X {
        let (layout, arrays) = flatten(xs);
        let length = common_length(operation, xs, self.position());
        if let Some(segments) = segments {
            segments.check(operation, length);
        }
        let (row, axis) = layout.without_axis::<X>(self.position());
        let identity = match identity {
            Some(identity) => checked_identity(operation, &row, identity),
            None => Vec::new(),
        };
        let types = [&row.types[..], &row.types].concat();
        let (Closure { program, captured }, result) =
            trace(operation, Arguments::Unknown, &types, |leaves| {
                let mut leaves = leaves.into_iter();
                let (carry, element) = (row.raise(&mut leaves), row.raise(leaves));
                let (result, leaves) =
                    flatten(&if self.reverse { f(&element, &carry) } else { f(&carry, &element) });
                (leaves, result)
            });
        check_carry::<X>(operation, &row, &result);

        let segments = segments.map(|segments| &segments.leaf);
        let results =
            apply(arrays.iter().chain(&identity).chain(&captured).chain(segments), |_, values| {
                let (rows, values) = values.split_at(arrays.len());
                let (identity, values) = values.split_at(identity.len());
                let (captured, segments) = values.split_at(captured.len());
                let identity: Vec<_> =
                    identity.iter().zip(&row.types).map(|(x, ty)| x.broadcast(&ty.shape)).collect();
                let identity = (!identity.is_empty()).then_some(&identity[..]);
                let combiner =
                    Combiner { operation, body: &program, captured, reverse: self.reverse };
                algorithm(&combiner, Rows { identity, rows: &self.to_front(rows), segments })
            });
        let is_stacked = results[0].shape().len() > row.types[0].shape.len();
        if is_stacked { row.raise_stacked(axis, results) } else { row.raise(results) }
    }
}

/// What a [`Combiner`] is run on. The rows lie along the leading axis.
struct Rows<'a, 'b> {
    identity: Option<&'a [Value<'b>]>,
    rows: &'a [Value<'b>],
    segments: &'a [Value<'b>],
}

type Algorithm<'f> = dyn for<'b> Fn(&Combiner<'_, 'b>, Rows<'_, 'b>) -> Vec<Value<'b>> + 'f;

#[track_caller]
fn checked_identity<X: Lower>(
    operation: &'static str,
    row: &Layout<X::Meta>,
    identity: &X,
) -> Vec<Leaf> {
    let (layout, leaves) = flatten(identity);
    same_layout::<X>(operation, "an element with", row, &layout);
    for (own, row) in layout.types.iter().zip(&row.types) {
        if broadcast_shapes(&own.shape, &row.shape).as_ref() != Some(&row.shape) {
            wrong_shape(
                operation,
                &[&own.shape, &row.shape],
                "the identity must broadcast to the shape of one element",
            );
        }
    }
    leaves
}
