//! The Fourier transforms of a plan.

use super::Operands;
use crate::backend::fourier::Transform;
use crate::ir::{DType, Fourier, Stored, Type};
use rustfft::FftNum;

pub(super) enum Planned {
    Single(Transform<f32>),
    Double(Transform<f64>),
}

impl Planned {
    pub fn new(fourier: Fourier, ty: &Type) -> Self {
        match ty.dtype {
            DType::F32 => Self::Single(Transform::new(fourier, &ty.shape)),
            _ => Self::Double(Transform::new(fourier, &ty.shape)),
        }
    }

    pub fn run(&self, operands: Operands) {
        match self {
            Self::Single(transform) => run(transform, operands),
            Self::Double(transform) => run(transform, operands),
        }
    }
}

fn run<T: FftNum + Stored>(transform: &Transform<T>, operands: Operands) {
    operands.writing([2, 3], |operands, results| {
        let results = results.map(|(data, offset)| &mut T::view_mut(data)[offset..]);
        transform.run([operands.elements(0), operands.elements(1)], results);
    });
}
