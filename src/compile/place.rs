//! Buffers, and where in them an array is.

use super::Affine;
use crate::ir::{DType, Type};

/// A buffer: an input, an output or scratch space.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Slot {
    pub dtype: DType,
    pub len: usize,
}

impl From<&Type> for Slot {
    fn from(ty: &Type) -> Self {
        Self { dtype: ty.dtype, len: ty.len() }
    }
}

/// Where an array starts. The offset is a function of the counters of the enclosing repeats.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub slot: usize,
    pub offset: Affine,
}

impl Place {
    pub fn start_of(slot: usize) -> Self {
        Self { slot, offset: Affine::default() }
    }
}
