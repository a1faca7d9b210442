//! The operators of trees and leaves, owned and borrowed, with any operand on either side.

use super::align::ToSide;
use super::pointwise::on_trees;
use super::{DynArray, DynOperand, Tree, TreeOperand};
use crate::array::{Array, Element, Float};
use crate::dynamic::Unitful;
use crate::dynamic::{Term, ToTerm, on_arrays};
use crate::unit::{Named, Unit};
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};
use std::ops::{AddAssign, BitAndAssign, BitOrAssign, BitXorAssign};
use std::ops::{DivAssign, MulAssign, RemAssign, SubAssign};

macro_rules! operator {
    (Tree $($rest:tt)*) => { operator!(@with on_trees side Tree $($rest)*); };
    (DynArray $($rest:tt)*) => { operator!(@with on_arrays term DynArray $($rest)*); };
    (@with $run:ident $convert:ident $Output:ident: $Op:ident $op:ident, $([$($generics:tt)*] $Left:ty, $Right:ty;)*) => {$(
        impl<$($generics)*> $Op<$Right> for $Left {
            type Output = $Output;
            #[track_caller]
            fn $op(self, right: $Right) -> $Output {
                $run(stringify!($op), Term::$op, &[self.$convert(), right.$convert()])
            }
        }
    )*};
}

macro_rules! operators {
    ($($Op:ident $op:ident $Assign:ident $assign:ident for $numbers:tt;)*) => {$(
        operator!(Tree: $Op $op, [R: TreeOperand] Tree, R; [R: TreeOperand] &Tree, R;);
        operator!(DynArray: $Op $op, [R: DynOperand] DynArray, R; [R: DynOperand] &DynArray, R;);
        operators!(@left Tree: $Op $op $numbers Tree);
        operators!(@left Tree: $Op $op $numbers &Tree);
        operators!(@left DynArray: $Op $op $numbers DynArray);
        operators!(@left DynArray: $Op $op $numbers &DynArray);
        operator!(Tree: $Op $op, [] DynArray, Tree; [] DynArray, &Tree; [] &DynArray, Tree; [] &DynArray, &Tree;);

        impl<R: DynOperand> $Assign<R> for DynArray {
            #[track_caller]
            fn $assign(&mut self, right: R) {
                *self = $Op::$op(&*self, right);
            }
        }

        /// In place: see [`Tree::map_in_place`]. Each leaf keeps its shape and its element type.
        impl<R: TreeOperand> $Assign<R> for Tree {
            #[track_caller]
            fn $assign(&mut self, right: R) {
                self.assign(stringify!($assign), Term::$op, &[&right]);
            }
        }
    )*};
    (@left $Output:ident: $Op:ident $op:ident [$($number:ty),*] $Right:ty) => {
        operator!($Output: $Op $op,
            $([] $number, $Right;)*
            [E: Element, U: Unit] Array<E, U>, $Right;
            [E: Element, U: Unit] &Array<E, U>, $Right;
            [E: Float] Unitful<E>, $Right;
            [E: Float] &Unitful<E>, $Right;
            [U: Unit] Named<U>, $Right;
        );
    };
}

operators! {
    Add add AddAssign add_assign for [f64, i64];
    Sub sub SubAssign sub_assign for [f64, i64];
    Mul mul MulAssign mul_assign for [f64, i64];
    Div div DivAssign div_assign for [f64, i64];
    Rem rem RemAssign rem_assign for [f64, i64];
    BitAnd bitand BitAndAssign bitand_assign for [bool, i64];
    BitOr bitor BitOrAssign bitor_assign for [bool, i64];
    BitXor bitxor BitXorAssign bitxor_assign for [bool, i64];
}

macro_rules! prefixes {
    ($($Op:ident $op:ident $method:ident;)*) => {$(
        prefixes!(@one $Op $op, DynArray, &DynArray, |x| x.$method());
        prefixes!(@one $Op $op, Tree, &Tree, |x| x.each(stringify!($op), &x.batch, &DynArray::$method));
    )*};
    (@one $Op:ident $op:ident, $Own:ty, $Borrowed:ty, |$x:ident| $body:expr) => {
        impl $Op for $Borrowed {
            type Output = $Own;
            #[track_caller]
            fn $op(self) -> $Own {
                let $x = self;
                $body
            }
        }

        impl $Op for $Own {
            type Output = $Own;
            #[track_caller]
            fn $op(self) -> $Own {
                $Op::$op(&self)
            }
        }
    };
}

prefixes! {
    Neg neg negated;
    Not not inverted;
}
