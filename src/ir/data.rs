//! The elements of an array on the host, in row-major order.

use super::{DType, Literal};
use crate::error::{Error, Result};
use bytemuck::Zeroable;

/// It is `pub` only to appear in the sealed part of `Element`.
#[derive(Debug, Clone)]
pub enum Data {
    F32(Vec<f32>),
    F64(Vec<f64>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    Bool(Vec<bool>),
}

/// A Rust type that [`Data`] can hold. Nothing outside the crate can name this trait.
pub trait Stored: Copy + PartialOrd + Zeroable + Send + Sync + 'static {
    const DTYPE: DType;
    fn wrap(elements: Vec<Self>) -> Data;
    fn view(data: &Data) -> &[Self];
    fn view_mut(data: &mut Data) -> &mut [Self];
    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn from_literal(literal: Literal) -> Self;
    fn to_literal(self) -> Literal;
}

macro_rules! stored {
    (@from I64, $literal:ident) => { $literal.integer() };
    (@from $other:ident, $literal:ident) => { Self::from_f64($literal.value()) };
    (@to I64, $value:ident) => { Literal::from_integer(DType::I64, $value) };
    (@to $other:ident, $value:ident) => { Literal::new(DType::$other, $value.to_f64()) };
    ($($ty:ty, $variant:ident, $from_f64:expr, $to_f64:expr;)*) => {$(
        impl Stored for $ty {
            const DTYPE: DType = DType::$variant;

            fn wrap(elements: Vec<Self>) -> Data {
                Data::$variant(elements)
            }

            #[inline]
            fn view(data: &Data) -> &[Self] {
                let Data::$variant(elements) = data else { unreachable!("another element type") };
                elements
            }

            #[inline]
            fn view_mut(data: &mut Data) -> &mut [Self] {
                let Data::$variant(elements) = data else { unreachable!("another element type") };
                elements
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                $from_f64(value)
            }

            #[inline]
            fn to_f64(self) -> f64 {
                $to_f64(self)
            }

            fn from_literal(literal: Literal) -> Self {
                stored!(@from $variant, literal)
            }

            fn to_literal(self) -> Literal {
                stored!(@to $variant, self)
            }
        }
    )*};
}
stored! {
    f32, F32, |value| value as f32, f64::from;
    f64, F64, |value| value, f64::from;
    i32, I32, |value| value as i32, f64::from;
    i64, I64, |value| value as i64, |value| value as f64;
    bool, Bool, |value| value != 0.0, f64::from;
}

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            DType::F32 => {
                type $T = f32;
                $body
            }
            DType::F64 => {
                type $T = f64;
                $body
            }
            DType::I32 => {
                type $T = i32;
                $body
            }
            DType::I64 => {
                type $T = i64;
                $body
            }
            DType::Bool => {
                type $T = bool;
                $body
            }
        }
    };
}
pub(crate) use with_element;

impl Data {
    /// What is left where elements have been taken away for a while.
    pub(crate) const EMPTY: Self = Self::Bool(Vec::new());

    pub(crate) fn zeros(dtype: DType, len: usize) -> Result<Self> {
        with_element!(dtype, T => {
            let needed = (len as u64).saturating_mul(size_of::<T>() as u64);
            let elements = bytemuck::allocation::try_zeroed_vec(len);
            elements.map(T::wrap).map_err(|()| Error::OutOfHostMemory { needed })
        })
    }

    pub(crate) fn filled(literal: Literal, len: usize) -> Result<Self> {
        let mut data = Self::zeros(literal.dtype, len)?;
        with_element!(literal.dtype, T => T::view_mut(&mut data).fill(T::from_literal(literal)));
        Ok(data)
    }

    /// The same numbers in another type, by way of `f64`.
    pub(crate) fn cast(self, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype {
            return Ok(self);
        }
        let mut cast = Self::zeros(dtype, self.len())?;
        with_element!(self.dtype(), S => with_element!(dtype, T => {
            let pairs = T::view_mut(&mut cast).iter_mut().zip(S::view(&self));
            pairs.for_each(|(to, from)| *to = T::from_f64(from.to_f64()));
        }));
        Ok(cast)
    }

    pub(crate) fn from_f64s(dtype: DType, values: impl IntoIterator<Item = f64>) -> Self {
        with_element!(dtype, T => T::wrap(values.into_iter().map(T::from_f64).collect()))
    }

    pub(crate) fn to_f64s(&self) -> Vec<f64> {
        with_element!(self.dtype(), T => T::view(self).iter().map(|x| x.to_f64()).collect())
    }

    pub(crate) fn from_literals(dtype: DType, values: impl IntoIterator<Item = Literal>) -> Self {
        with_element!(dtype, T => T::wrap(values.into_iter().map(T::from_literal).collect()))
    }

    pub(crate) fn map_literals<R>(&self, f: impl Fn(Literal) -> R) -> Vec<R> {
        with_element!(self.dtype(), T => T::view(self).iter().map(|x| f(x.to_literal())).collect())
    }

    /// Takes the elements of an array of the same type and length.
    pub(crate) fn copy_from(&mut self, other: &Self) {
        with_element!(other.dtype(), T => T::view_mut(self).copy_from_slice(T::view(other)));
    }

    /// A copy of some of the elements.
    pub(crate) fn part(&self, range: std::ops::Range<usize>) -> Result<Self> {
        let mut part = Self::zeros(self.dtype(), range.len())?;
        with_element!(self.dtype(), T => T::view_mut(&mut part).copy_from_slice(&T::view(self)[range]));
        Ok(part)
    }

    pub(crate) fn address(&self) -> usize {
        with_element!(self.dtype(), T => T::view(self).as_ptr().addr())
    }

    /// The bytes of numbers. Booleans have no layout that a device could share.
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::F32(elements) => Some(bytemuck::cast_slice(elements)),
            Self::F64(elements) => Some(bytemuck::cast_slice(elements)),
            Self::I32(elements) => Some(bytemuck::cast_slice(elements)),
            Self::I64(elements) => Some(bytemuck::cast_slice(elements)),
            Self::Bool(_) => None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        with_element!(self.dtype(), T => T::view(self).len())
    }

    pub(crate) fn dtype(&self) -> DType {
        match self {
            Self::F32(_) => DType::F32,
            Self::F64(_) => DType::F64,
            Self::I32(_) => DType::I32,
            Self::I64(_) => DType::I64,
            Self::Bool(_) => DType::Bool,
        }
    }
}
