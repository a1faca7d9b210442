//! How rows fall into segments.

use crate::array::{Array, Integer, check_indexed};
use crate::composite::Runs;
use crate::error::wrong_shape;
use crate::hi::{Lower, without_tangent};
use crate::ir::Value;
use crate::run::Leaf;

/// A division of rows into segments, for [`segment_reduce`](crate::segment_reduce) and
/// [`segment_scan`](crate::segment_scan). Any of them may be empty.
///
/// The lengths or ids are data: they may be traced, and new ones reuse a compiled program.
#[derive(Debug, Clone)]
pub struct Segments {
    pub(super) leaf: Leaf,
    /// The number of segments, if the leaf holds ids.
    count: Option<usize>,
}

impl Segments {
    /// Consecutive runs of rows. The lengths must add up to the number of rows.
    pub fn from_lengths<I: Integer>(lengths: &Array<I>) -> Self {
        Self { leaf: lengths.leaf().clone(), count: None }
    }

    /// The segment of each row, from 0 to `count − 1`, in any order. Within a segment, the rows keep
    /// their order.
    pub fn from_ids<I: Integer>(ids: &Array<I>, count: usize) -> Self {
        Self { leaf: ids.leaf().clone(), count: Some(count) }
    }

    /// Checks what the shapes alone can tell, for so many `rows`.
    #[track_caller]
    pub(super) fn check(&self, operation: &'static str, rows: usize) {
        let shape = self.leaf.shape();
        let &[length] = shape else {
            wrong_shape(operation, &[shape], "the segments' lengths or ids must be a vector")
        };
        if self.count.is_some() && length != rows {
            wrong_shape(
                operation,
                &[shape],
                format!("there must be an id for each of the {rows} elements"),
            );
        }
        if self.count.unwrap_or(length) == 0 && rows > 0 {
            wrong_shape(
                operation,
                &[shape],
                format!("there are no segments for the {rows} elements"),
            );
        }
        check_indexed(operation, shape, rows.max(self.count.unwrap_or(length)));
    }

    /// These segments, where `value` stands for the leaf.
    pub(super) fn runs<'b>(&self, value: Value<'b>) -> Runs<'b> {
        self.count.map_or(Runs::Lengths(value), |count| Runs::Ids(value, count))
    }
}

impl Lower for Segments {
    type Meta = Option<usize>;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta {
        leaves.push(self.leaf.clone());
        self.count
    }

    fn raise(count: &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self {
            leaf: leaves.next().expect("`raise` must take as many leaves as `lower` gave"),
            count: *count,
        }
    }
}

without_tangent!(Segments);
