//! What gradient descent and Adam carry from one step to the next.

use crate::array::Array;
use crate::custom::copy;
use crate::hi::{HiType, Labels, Lower, Tangent, validated};
use crate::run::Leaf;
use std::fmt::{self, Debug, Formatter};

/// The parameters, and what a descent remembers of their gradients. It can be the carry of a
/// [`scan`](crate::scan), be differentiated, and be saved.
pub struct DescentState<X: HiType> {
    /// Where the steps so far have led.
    pub parameters: X,
    /// Running means of the steps of steepest ascent: the plain mean, then for Adam their RMS.
    pub(super) moments: Vec<Tangent<X>>,
    pub(super) count: Array<i32>,
}

impl<X: HiType> Lower for DescentState<X> {
    type Meta = (X::Meta, <Vec<Tangent<X>> as Lower>::Meta);

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta {
        let meta = (self.parameters.lower(leaves), self.moments.lower(leaves));
        self.count.lower(leaves);
        meta
    }

    fn raise((parameters, moments): &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        let state = Self {
            parameters: Lower::raise(parameters, leaves),
            moments: Lower::raise(moments, leaves),
            count: Lower::raise(&(), leaves),
        };
        validated(state, |state| match state.count.less(0).any().item() {
            true => Err("its count of steps is negative"),
            false => Ok(()),
        })
    }

    fn label_leaves(&self, labels: &mut Labels) {
        labels.field("parameters", &|labels| self.parameters.label_leaves(labels));
        labels.field("moments", &|labels| self.moments.label_leaves(labels));
        labels.field("count", &|labels| self.count.label_leaves(labels));
    }
}

/// Its tangent is that of the parameters, and that of the memory.
impl<X: HiType> HiType for DescentState<X> {
    type Tangent = (Tangent<X>, Vec<Tangent<X>>);

    fn retract(&self, (parameters, moments): &Self::Tangent) -> Self {
        Self {
            parameters: self.parameters.retract(parameters),
            moments: self.moments.retract(moments),
            count: self.count.clone(),
        }
    }

    fn local(&self, other: &Self) -> Self::Tangent {
        (self.parameters.local(&other.parameters), self.moments.local(&other.moments))
    }
}

impl<X: HiType> Clone for DescentState<X> {
    fn clone(&self) -> Self {
        copy(self)
    }
}

impl<X: HiType + Debug> Debug for DescentState<X> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut state = f.debug_struct("DescentState");
        state
            .field("parameters", &self.parameters)
            .field("count", &self.count)
            .finish_non_exhaustive()
    }
}
