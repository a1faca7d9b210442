//! The layouts of a loop's elements and of its stacked results, which have one axis fewer or more.
//!
//! A tree's metadata says how many axes of each array are features, and the others are its batch.
//! Where the loop's axis is a feature that number changes, which the shapes alone cannot tell. So the
//! loop announces its axis for the thread, and each tree asks as it is put together, however deep
//! within the value it is.

use super::{Layout, Lower};
use crate::error::scoped;
use crate::run::Leaf;
use std::cell::Cell;
use std::fmt::Debug;

/// The axis that a loop runs along.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    position: usize,
    /// Whether it is a feature of some tree in the loop's input.
    is_feature: bool,
}

#[derive(Clone, Copy)]
enum Change {
    Removed(Axis),
    Inserted(Axis),
}

thread_local! {
    static CHANGE: Cell<Option<Change>> = const { Cell::new(None) };
}

impl<M: PartialEq + Debug> Layout<M> {
    /// The layout of one element along the axis at `position`, and that axis.
    pub(crate) fn without_axis<T: Lower<Meta = M>>(&self, position: usize) -> (Self, Axis) {
        let mut types = self.types.clone();
        types.iter_mut().for_each(|ty| _ = ty.shape.remove(position));
        let axis = Axis { position, is_feature: false };
        scoped(&CHANGE, Some(Change::Removed(axis)), || {
            let element = self.with_types::<T>(types);
            (element, if let Some(Change::Removed(seen)) = CHANGE.get() { seen } else { axis })
        })
    }

    /// This structure around arrays that have been stacked along `axis`.
    pub(crate) fn raise_stacked<T: Lower<Meta = M>>(&self, axis: Axis, stacks: Vec<Leaf>) -> T {
        scoped(&CHANGE, Some(Change::Inserted(axis)), || self.raise(stacks))
    }
}

/// How many axes are features in an array of this `rank`, whose metadata lists so many `features`.
///
/// The leading axis is always one of the batch, as it is for `vmap`. An axis that is added between
/// the batch and the features is of the same kind as the axis that the loop runs along.
pub(crate) fn feature_rank(features: usize, rank: usize) -> usize {
    match CHANGE.get() {
        Some(Change::Removed(Axis { position, .. }))
            if position > 0 && position + features > rank =>
        {
            CHANGE.set(Some(Change::Removed(Axis { position, is_feature: true })));
            features - 1
        }
        Some(Change::Inserted(Axis { position, is_feature })) => {
            let batch_rank = (rank - 1).saturating_sub(features);
            features + usize::from(position > batch_rank || (position == batch_rank && is_feature))
        }
        _ => features,
    }
}
