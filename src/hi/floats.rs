//! A value's float arrays as a vector space, whatever its own steps are.

use super::{HiType, Linear, Lower, Scalar, flatten};
use crate::ir::{Binary, kept, merged};
use crate::run::{Leaf, apply};

/// The derivatives inside a program are of this kind. A type's `retract` and `local` relate them to
/// its tangents.
#[derive(Clone, Default)]
pub(crate) struct Floats(pub Vec<Leaf>);

impl Floats {
    pub fn of(value: &impl Lower) -> Self {
        Self::among(&flatten(value).1)
    }

    fn among(leaves: &[Leaf]) -> Self {
        Self(kept(leaves, &are_floats(leaves)))
    }

    /// `value`, with these in place of its own.
    pub fn within<T: Lower>(&self, value: &T) -> T {
        let (layout, leaves) = flatten(value);
        layout.raise(self.in_place_of(&leaves))
    }

    fn in_place_of(&self, leaves: &[Leaf]) -> Vec<Leaf> {
        merged(&are_floats(leaves), &mut self.0.iter().cloned(), leaves)
    }

    #[track_caller]
    pub fn zip(&self, op: Binary, other: &Self) -> Self {
        Self(apply(self.0.iter().chain(&other.0), |_, values| {
            values.iter().zip(&values[self.0.len()..]).map(|(a, &b)| a.binary(op, b)).collect()
        }))
    }
}

fn are_floats(leaves: &[Leaf]) -> Vec<bool> {
    leaves.iter().map(|leaf| leaf.dtype().is_float()).collect()
}

impl Lower for Floats {
    type Meta = usize;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> usize {
        leaves.extend_from_slice(&self.0);
        self.0.len()
    }

    fn raise(count: &usize, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self(leaves.take(*count).collect())
    }
}

impl HiType for Floats {
    type Tangent = Self;

    fn retract(&self, step: &Self) -> Self {
        self.zip(Binary::Add, step)
    }

    fn local(&self, other: &Self) -> Self {
        other.zip(Binary::Sub, self)
    }
}

impl Linear for Floats {
    type Dual<Y: Scalar> = Self;
    type Blocks<X: Linear> = Vec<X>;

    fn dual<Y: Scalar>(&self, _: &Y) -> Self {
        Self(self.0.clone())
    }

    fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Vec<X> {
        rows.take(self.0.len()).collect()
    }
}
