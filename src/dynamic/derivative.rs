//! An array of floats under the transforms.

use super::{DynArray, Unitful, with_float};
use crate::array::{Array, Float};
use crate::error::{blaming, user_site, wrong_argument};
use crate::hi::{Arrange, HiType, Labels, Linear, Lower, Scalar, announce};
use crate::run::Leaf;
use crate::unit::{RuntimeUnit, Unit};

impl Arrange for DynArray {}

impl Lower for DynArray {
    type Meta = RuntimeUnit;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> RuntimeUnit {
        announce(leaves.len(), &|| self.unit.clone());
        leaves.push(self.leaf.clone());
        self.unit.clone()
    }

    fn raise(unit: &RuntimeUnit, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        let leaf = leaves.next().expect("`raise` must take as many leaves as `lower` gave");
        Self { leaf, unit: unit.clone() }
    }

    fn label_leaves(&self, labels: &mut Labels) {
        labels.array(self.unit.clone());
    }
}

impl DynArray {
    /// `other`, in this one's type and unit.
    #[track_caller]
    fn like_own<E: Float>(&self, operation: &'static str, other: &Self) -> Array<E> {
        if !self.dtype().is_float() {
            let problem = format!(
                "cannot differentiate an array of {}; `cast` it, or hold it in a `Tree`",
                self.dtype()
            );
            wrong_argument(operation, problem);
        }
        blaming(user_site(), || other.converted(E::DTYPE, &self.unit).numbers())
    }
}

/// It must hold floats. A step may be of any type and unit that converts.
impl HiType for DynArray {
    type Tangent = Self;

    fn retract(&self, step: &Self) -> Self {
        with_float!(self.dtype(), E => self.with(self.numbers::<E>().retract(&self.like_own("retract", step))))
    }

    fn local(&self, other: &Self) -> Self {
        with_float!(self.dtype(), E => self.with(self.numbers::<E>().local(&self.like_own("local", other))))
    }
}

impl Linear for DynArray {
    type Dual<Y: Scalar> = Self;
    type Blocks<X: Linear> = X::Dual<Self>;

    fn dual<Y: Scalar>(&self, output: &Y) -> Self {
        match self.dtype().is_float() {
            true => Self { leaf: self.leaf.clone(), unit: &output.unit() / &self.unit },
            false => self.clone(),
        }
    }

    fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Self::Blocks<X> {
        rows.next().expect("one row for each array").dual(self)
    }
}

impl Scalar for DynArray {
    type Per<E: Float, U: Unit> = Unitful<E>;

    fn per<E: Float, U: Unit>(&self, slope: &Array<E, U>) -> Unitful<E> {
        Unitful::from(slope.clone()).dual(self)
    }

    fn unit(&self) -> RuntimeUnit {
        self.unit.clone()
    }
}
