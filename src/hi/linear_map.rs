//! Jacobians and Hessians: matrices with a unit for each block.

use super::{Cotangent, HiType, Layout, Linear, Lower, Tangent, flatten};
use crate::array::Array;
use crate::error::wrong_shape;
use crate::ir::Type;
use crate::run::Leaf;
use std::fmt::{self, Debug, Formatter};
use std::ops::Deref;

/// The derivative of a `Y` with respect to an `X`.
pub type Jacobian<Y, X> = LinearMap<Tangent<Y>, Tangent<X>>;

/// The second derivative of a `Y` with respect to an `X`.
pub type Hessian<X, Y = Array> = LinearMap<Cotangent<X, Y>, Tangent<X>>;

/// The covariance of an `X`, which takes a gradient to a step.
pub type Covariance<X> = LinearMap<Tangent<X>, Cotangent<X>>;

/// A linear map, in one block for each pair of an array of `To` and an array of `From`.
///
/// A block is reached by its field in `To`, then its field in `From`. Its shape is the one's
/// followed by the other's, and its unit is their quotient.
///
/// ```
/// use covector::units::{Length, M, S, Time, Velocity};
/// use covector::{HiType, jacfwd};
///
/// #[derive(HiType)]
/// struct State {
///     position: Length,
///     velocity: Velocity,
/// }
///
/// let drift = |s: &State| State {
///     position: &s.position + &s.velocity * (2.0 * S),
///     velocity: s.velocity.clone(),
/// };
/// let jacobian = jacfwd(drift, &State { position: 0.0 * M, velocity: 1.0 * M / S });
/// let block: &Time = &jacobian.position.velocity;
/// assert_eq!(block.to_string(), "2 s");
/// ```
pub struct LinearMap<To: Linear, From: Linear> {
    blocks: To::Blocks<From>,
    pub(super) to: Layout<To::Meta>,
    pub(super) from: Layout<From::Meta>,
}

impl<To: Linear, From: Linear> LinearMap<To, From> {
    /// The map with these blocks, between spaces with the structures and shapes of `to` and `from`.
    #[track_caller]
    pub fn new(blocks: To::Blocks<From>, to: &To, from: &From) -> Self {
        let (to, from) = (flatten(to).0, flatten(from).0);
        let zero = Self::zero_between(to, from);
        flatten(&zero.blocks).0.expect("LinearMap::new", &flatten(&blocks).0);
        Self { blocks, ..zero }
    }

    /// The zero map, between spaces with the structures and shapes of `to` and `from`.
    pub fn zeros(to: &To, from: &From) -> Self {
        Self::zero_between(flatten(to).0, flatten(from).0)
    }

    fn zero_between(to: Layout<To::Meta>, from: Layout<From::Meta>) -> Self {
        let zeros = block_types(&to.types, &from.types).map(|ty| Leaf::filled(&ty, 0.0)).collect();
        Self::from_leaves(to, from, zeros)
    }

    /// From the blocks in row-major order.
    pub(crate) fn from_leaves(
        to: Layout<To::Meta>,
        from: Layout<From::Meta>,
        blocks: Vec<Leaf>,
    ) -> Self {
        let mut blocks = blocks.into_iter();
        let mut rows = std::iter::repeat_with(|| from.raise::<From>(&mut blocks));
        Self { blocks: to.zeros::<To>().blocks(&mut rows), to, from }
    }

    /// The space that it leads from.
    pub(crate) fn domain(&self) -> &Layout<From::Meta> {
        &self.from
    }

    /// The space that it leads to.
    pub(crate) fn range(&self) -> &Layout<To::Meta> {
        &self.to
    }

    /// The blocks, to take apart.
    pub fn into_blocks(self) -> To::Blocks<From> {
        self.blocks
    }

    /// The blocks in row-major order. They must be those of one map, not of a stack.
    #[track_caller]
    pub(crate) fn leaves(&self, operation: &'static str) -> Vec<Leaf> {
        let (_, blocks) = flatten(&self.blocks);
        for (block, expected) in blocks.iter().zip(block_types(&self.to.types, &self.from.types)) {
            if *block.shape() != *expected.shape {
                let problem = format!(
                    "that block of a single map has shape {:?}; use `vmap` on a stack of maps",
                    expected.shape
                );
                wrong_shape(operation, &[block.shape()], problem);
            }
        }
        blocks
    }
}

pub(crate) fn block_types(to: &[Type], from: &[Type]) -> impl Iterator<Item = Type> {
    to.iter().flat_map(move |row| from.iter().map(|column| block_type(row, column)))
}

/// A block has the precision of its column.
pub(super) fn block_type(row: &Type, column: &Type) -> Type {
    Type::new(column.dtype, &[&row.shape[..], &column.shape].concat())
}

impl<To: Linear, From: Linear> Deref for LinearMap<To, From> {
    type Target = To::Blocks<From>;
    fn deref(&self) -> &Self::Target {
        &self.blocks
    }
}

impl<To: Linear, From: Linear> Clone for LinearMap<To, From> {
    fn clone(&self) -> Self {
        let (layout, leaves) = flatten(self);
        layout.raise(leaves)
    }
}

impl<To: Linear, From: Linear> PartialEq for LinearMap<To, From>
where
    To::Blocks<From>: PartialEq,
{
    fn eq(&self, other: &Self) -> bool {
        self.blocks == other.blocks
    }
}

impl<To: Linear, From: Linear> Debug for LinearMap<To, From>
where
    To::Blocks<From>: Debug,
{
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.blocks.fmt(f)
    }
}

impl<To: Linear, From: Linear> Lower for LinearMap<To, From> {
    type Meta = (<To::Blocks<From> as Lower>::Meta, Layout<To::Meta>, Layout<From::Meta>);
    const CHECK_UNITS: () = <To::Blocks<From>>::CHECK_UNITS;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta {
        (self.blocks.lower(leaves), self.to.clone(), self.from.clone())
    }

    fn raise((blocks, to, from): &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self { blocks: Lower::raise(blocks, leaves), to: to.clone(), from: from.clone() }
    }

    fn label_leaves(&self, labels: &mut super::Labels) {
        self.blocks.label_leaves(labels);
    }
}

/// A map changes block by block, so derivatives of Jacobians nest.
impl<To: Linear, From: Linear> HiType for LinearMap<To, From> {
    type Tangent = To::Blocks<From>;

    fn retract(&self, step: &Self::Tangent) -> Self {
        Self { blocks: self.blocks.retract(step), to: self.to.clone(), from: self.from.clone() }
    }

    fn local(&self, other: &Self) -> Self::Tangent {
        self.blocks.local(&other.blocks)
    }
}
