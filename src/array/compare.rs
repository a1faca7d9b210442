//! Equality of whole arrays, logic and `select`.

use super::{
    Alternative, Array, Element, IntoLeaf, Operand, Reduced, ReducedAxes, ReducedAxis, zip,
};
use crate::error::{or_fail, wrong_shape};
use crate::ir::{Binary, Problem, broadcast_shapes};
use crate::run::Purpose;
use crate::unit::Unit;
use std::ops::{BitAnd, BitOr, BitXor, Not};
use std::panic::Location;

/// Arrays are equal if their shapes and all their elements are, so one with a NaN equals none.
/// [`equal`](Array::equal) compares each element.
///
/// # Panics
/// Under `jit`, under `vmap` or in a loop, if either array depends on the argument.
impl<E: Element, U: Unit> PartialEq for Array<E, U> {
    #[track_caller]
    fn eq(&self, other: &Self) -> bool {
        let at = Location::caller();
        let compared =
            |own: &_| other.leaf.read(Purpose::Print, at, |data| E::view(own) == E::view(data));
        self.shape() == other.shape()
            && or_fail(self.leaf.read(Purpose::Print, at, compared).flatten())
    }
}

impl<E: Element, U: Unit> Array<E, U> {
    /// The same array, but using it is an error wherever `wrong` is true, under any transform and on
    /// every device. The message is "`operation` `problem`", with the caller's line.
    ///
    /// ```
    /// use covector::{Array, checked};
    ///
    /// let mass = Array::from([2.0, -1.0]);
    /// let error = checked(|| mass.refuse_where(&mass.less(0.0), "orbit", "got a negative mass"));
    /// assert!(error.unwrap_err().to_string().starts_with("`orbit` got a negative mass"));
    /// ```
    #[track_caller]
    pub fn refuse_where(
        &self,
        wrong: &Array<bool>,
        operation: &'static str,
        problem: &'static str,
    ) -> Self {
        if broadcast_shapes(self.shape(), wrong.shape()).as_deref() != Some(self.shape()) {
            let shapes = [self.shape(), wrong.shape()];
            wrong_shape("refuse_where", &shapes, "the condition must broadcast to the array");
        }
        zip(operation, [&self.leaf, &wrong.leaf], |[x, wrong]| {
            x.check(operation, Problem::Stated(problem), wrong, None)
        })
    }
}

impl Array<bool> {
    /// `then` where this is true, and `otherwise` where it is not.
    ///
    /// The branch that is not taken adds nothing to a derivative, even where it is NaN.
    ///
    /// ```
    /// use covector::{Array, grad};
    ///
    /// let f = |x: &Array| x.greater(0.0).select(x.sqrt(), 0.0).sum();
    /// assert_eq!(grad(f, &Array::from([-1.0, 4.0])).to_vec(), [0.0, 0.25]);
    /// ```
    #[track_caller]
    pub fn select<E: Element, A: Alternative<E, B>, B: IntoLeaf>(
        &self,
        then: A,
        otherwise: B,
    ) -> Array<E, A::Unit> {
        let operands = [&self.leaf, &then.to_leaf(E::DTYPE), &otherwise.to_leaf(E::DTYPE)];
        zip("select", operands, |[condition, a, b]| condition.select(a, b))
    }

    /// Whether any element is true.
    #[track_caller]
    pub fn any(&self) -> Self {
        self.any_axes(Reduced::all(self.ndim()))
    }

    /// Whether any element is true along one axis.
    #[track_caller]
    pub fn any_axis(&self, axis: impl ReducedAxis) -> Self {
        self.reduce("any_axis", &axis.reduced_axis(), |x, axes| x.any(axes))
    }

    /// Whether any element is true over several axes.
    #[track_caller]
    pub fn any_axes(&self, axes: impl ReducedAxes) -> Self {
        self.reduce("any_axes", &axes.reduced_axes(), |x, axes| x.any(axes))
    }

    /// Whether every element is true.
    #[track_caller]
    pub fn all(&self) -> Self {
        self.all_axes(Reduced::all(self.ndim()))
    }

    /// Whether every element is true along one axis.
    #[track_caller]
    pub fn all_axis(&self, axis: impl ReducedAxis) -> Self {
        self.reduce("all_axis", &axis.reduced_axis(), |x, axes| !(!x).any(axes))
    }

    /// Whether every element is true over several axes.
    #[track_caller]
    pub fn all_axes(&self, axes: impl ReducedAxes) -> Self {
        self.reduce("all_axes", &axes.reduced_axes(), |x, axes| !(!x).any(axes))
    }
}

/// `& | ^ !` on booleans, and on each bit of an integer.
macro_rules! logic {
    (@binary $E:ty, $left:ty, $trait:ident $method:ident $op:ident $name:literal) => {
        impl<R: Operand<$E>> $trait<R> for $left {
            type Output = Array<$E>;
            #[track_caller]
            fn $method(self, right: R) -> Array<$E> {
                let right = right.to_leaf(self.leaf.dtype());
                zip($name, [&self.leaf, &right], |[a, b]| a.binary(Binary::$op, b))
            }
        }
    };
    (@all $E:ty, $left:ty) => {
        logic!(@binary $E, $left, BitAnd bitand And "and");
        logic!(@binary $E, $left, BitOr bitor Or "or");
        logic!(@binary $E, $left, BitXor bitxor Xor "xor");

        impl Not for $left {
            type Output = Array<$E>;
            #[track_caller]
            fn not(self) -> Array<$E> {
                self.map(|x| !x)
            }
        }
    };
    ($($E:ty),*) => {$(
        logic!(@all $E, Array<$E>);
        logic!(@all $E, &Array<$E>);
    )*};
}
logic!(bool, i32, i64);
