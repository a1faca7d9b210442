//! uom's quantities in SI base units. Their kinds, which tell a torque from an energy, have no counterpart.

use super::twin::{Stacked, twins};
use crate::array::foreign::{Sealed, both_ways};
use crate::array::{Array, Float, ForeignElement, IntoLeaf, Operand};
use crate::ir::DType;
use crate::run::Leaf;
use crate::unit::{Dimensions, Exponent, One, UnitOf};
use std::marker::PhantomData;
use typenum::tarr;
use uom::Conversion;
use uom::si::{Dimension, Quantity, SI, Units};

/// A dimension of uom whose exponents are in range.
pub trait InRange: Dimension {
    type Exponents: Dimensions;
}

impl<D: ?Sized> InRange for D
where
    D: Dimension<
            L: Exponent,
            M: Exponent,
            T: Exponent,
            I: Exponent,
            Th: Exponent,
            J: Exponent,
            N: Exponent,
        >,
{
    type Exponents = tarr![D::L, D::M, D::T, D::I, D::Th, D::J, D::N];
}

/// A float in which uom stores quantities, and the SI base units for it. Any other base units would need a factor.
pub trait BaseUnits<V: Conversion<V>>: Units<V> {}
impl<V: Conversion<V>> BaseUnits<V> for SI<V> where Self: Units<V> {}

pub trait Storage: Float + uom::num::Num + Conversion<Self> {}
impl<V: Float + uom::num::Num + Conversion<V>> Storage for V {}

macro_rules! quantities {
    ([$($generics:tt)*] $Foreign:ty, $Unit:ty) => {
        impl<$($generics)*> Sealed for $Foreign {}

        impl<$($generics)*> ForeignElement for $Foreign {
            type Element = V;
            type Unit = $Unit;

            fn to_si(&self) -> V {
                self.value
            }

            fn from_si(value: V) -> Self {
                Self { dimension: PhantomData, units: PhantomData, value }
            }
        }

        impl<$($generics)*> IntoLeaf for $Foreign {
            fn unit_size(&self) -> Option<f64> {
                Some(self.value.to_f64())
            }

            fn to_leaf(&self, dtype: DType) -> Leaf {
                self.value.to_f64().to_leaf(dtype)
            }
        }

        impl<$($generics)*> crate::array::Quantity for $Foreign {
            type Unit = $Unit;
        }

        #[diagnostic::do_not_recommend]
        impl<E: Float, $($generics)*> Operand<E> for $Foreign {}

        both_ways! {
            [$($generics)*] $Foreign, Array<V, $Unit>,
            from: |quantity| Array::scalar(quantity.value).retyped(),
            into: |array| Self::from_si(array.retyped::<One>().item()),
        }

        twins! { [$($generics)*] $Foreign => Array<V, $Unit>, Stacked, |x| x.into(), |twin| twin.into(); }
    };
}
quantities!([D: InRange + ?Sized, B: BaseUnits<V> + ?Sized, V: Storage] Quantity<D, B, V>, UnitOf<D::Exponents>);
