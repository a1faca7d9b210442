//! The Fourier transforms of a plan.

use super::{Operands, threads};
use crate::backend::fourier::Transform;
use crate::error::Result;
use crate::ir::{DType, Fourier, Stored, Type};
use rustfft::FftNum;
use std::sync::OnceLock;

/// About so many vector operations take as long as one element.
const OPERATIONS: usize = 8;

/// Each with the elements in a plane.
pub(super) enum Planned {
    Single(Transform<f32>, usize),
    Double(Transform<f64>, usize),
}

impl Planned {
    pub fn new(fourier: Fourier, ty: &Type) -> Result<Self> {
        Ok(match ty.dtype {
            DType::F32 => Self::Single(Transform::new(fourier, &ty.shape)?, ty.len()),
            _ => Self::Double(Transform::new(fourier, &ty.shape)?, ty.len()),
        })
    }

    pub fn run(&self, operands: Operands) -> Result<()> {
        match self {
            Self::Single(transform, len) => run(transform, *len, operands),
            Self::Double(transform, len) => run(transform, *len, operands),
        }
    }
}

fn run<T: FftNum + Stored>(transform: &Transform<T>, len: usize, operands: Operands) -> Result<()> {
    let (slab, slabs) = (transform.slab(), len / transform.slab());
    let each = slab * slabs.div_ceil(threads::pieces(slabs, OPERATIONS * slab, 2));
    operands.writing([2, 3], |operands, results| {
        let [re, im] =
            results.map(|(data, offset)| T::view_mut(data)[offset..][..len].chunks_mut(each));
        let planes = [0, 1].map(|operand| operands.elements::<T>(operand));
        let refusal = OnceLock::new();
        threads::each_of(re.zip(im).enumerate(), |(piece, (re, im))| {
            if let Err(error) = transform.run(planes.map(|plane| &plane[piece * each..]), [re, im])
            {
                _ = refusal.set(error);
            }
        });
        refusal.into_inner().map_or(Ok(()), Err)
    })
}
