//! `+ - * /` and negation, on owned and borrowed values.

use super::Unitful;
use crate::array::{Array, Float, Operand, Zero};
use crate::dynamic::{DynOperand, Term, ToTerm, on_arrays};
use crate::unit::{Named, Unit};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

/// What goes with a [`Unitful`] of `E`: another, an array of `E`, a number, a unit or `ZERO`. This trait is sealed.
///
/// The plain numbers 0, ±∞ and NaN go with any unit.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be combined with a `Unitful<{E}>`")]
pub trait UnitfulOperand<E>: DynOperand + Typed {}

/// Has no parameter, so that the compiler knows a `DynArray` to be no such operand, whatever other crates implement.
pub trait Typed {}

macro_rules! operands {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        impl<$($generics)*> Typed for $ty {}
        impl<$($generics)*> UnitfulOperand<E> for $ty {}
    )*};
}

operands! {
    [E: Float] Unitful<E>;
    [E: Float] &Unitful<E>;
    [E: Float, U: Unit] Array<E, U>;
    [E: Float, U: Unit] &Array<E, U>;
}

impl Typed for f64 {}
impl Typed for f32 {}
impl Typed for Zero {}
impl<U> Typed for Named<U> {}
impl<E> UnitfulOperand<E> for f64 {}
impl UnitfulOperand<f32> for f32 {}
impl<E> UnitfulOperand<E> for Zero {}
impl<E, U: Unit> UnitfulOperand<E> for Named<U> where Self: Operand<E> {}

impl<E: Float> Unitful<E> {
    /// As an operand whose element type the others take.
    fn leading(&self) -> Term {
        self.array.term()
    }
}

macro_rules! operators {
    ($($Op:ident $op:ident $Assign:ident $assign:ident;)*) => {$(
        operators!(@for Unitful<E>, $Op $op);
        operators!(@for &Unitful<E>, $Op $op);

        impl<E: Float, R: UnitfulOperand<E> + Typed> $Assign<R> for Unitful<E> {
            #[track_caller]
            fn $assign(&mut self, right: R) {
                *self = $Op::$op(&*self, right);
            }
        }
    )*};
    (@for $Own:ty, $Op:ident $op:ident) => {
        operators!(@one [R: UnitfulOperand<E> + Typed] $Own, leading, R, term, $Op $op);
        operators!(@one [] f64, term, $Own, leading, $Op $op);
        operators!(@one [U: Unit] Array<E, U>, term, $Own, leading, $Op $op);
        operators!(@one [U: Unit] &Array<E, U>, term, $Own, leading, $Op $op);
    };
    (@one [$($generics:tt)*] $Left:ty, $left:ident, $Right:ty, $right:ident, $Op:ident $op:ident) => {
        impl<E: Float, $($generics)*> $Op<$Right> for $Left {
            type Output = Unitful<E>;
            #[track_caller]
            fn $op(self, right: $Right) -> Unitful<E> {
                on_arrays(stringify!($op), Term::$op, &[self.$left(), right.$right()]).unitful()
            }
        }
    };
}

operators! {
    Add add AddAssign add_assign;
    Sub sub SubAssign sub_assign;
    Mul mul MulAssign mul_assign;
    Div div DivAssign div_assign;
}

impl<E: Float> Neg for &Unitful<E> {
    type Output = Unitful<E>;
    #[track_caller]
    fn neg(self) -> Unitful<E> {
        self.array.negated().unitful()
    }
}

impl<E: Float> Neg for Unitful<E> {
    type Output = Self;
    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}
