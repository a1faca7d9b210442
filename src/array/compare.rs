//! Comparisons, logic and `select`.

use super::{Array, Element, Float, Number, Operand, zip};
use crate::error::wrong_shape;
use crate::ir::{Binary, Compare, Problem, Shape, Unary, broadcast_shapes};
use crate::unit::{SameUnit, Unit};
use std::ops::{BitAnd, BitOr, BitXor, Not};

macro_rules! comparisons {
    ($($method:ident $symbol:literal |$a:ident, $b:ident| $body:expr;)*) => {$(
        #[doc = concat!("`self ", $symbol, " other`, for each element.")]
        #[track_caller]
        pub fn $method<R: Operand<E>>(&self, other: R) -> Array<bool>
        where
            R::Unit: SameUnit<U>,
        {
            zip(stringify!($method), [&self.leaf, &other.to_leaf(E::DTYPE)], |[$a, $b]| $body)
        }
    )*};
}

impl<E: Number, U: Unit> Array<E, U> {
    comparisons! {
        less "<" |a, b| a.compare(Compare::Less, b);
        less_equal "<=" |a, b| a.compare(Compare::LessEqual, b);
        greater ">" |a, b| b.compare(Compare::Less, a);
        greater_equal ">=" |a, b| b.compare(Compare::LessEqual, a);
        equal "==" |a, b| a.equal(b);
        not_equal "!=" |a, b| !a.equal(b);
    }
}

impl<E: Float, U: Unit> Array<E, U> {
    /// Whether each element is NaN.
    #[track_caller]
    pub fn is_nan(&self) -> Array<bool> {
        self.map(|x| !x.equal(x))
    }

    /// Whether each element is neither infinite nor NaN.
    #[track_caller]
    pub fn is_finite(&self) -> Array<bool> {
        self.map(|x| x.unary(Unary::Abs).compare(Compare::Less, f64::INFINITY))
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
    pub fn select<E: Element, A: Operand<E>, B: Operand<E>>(
        &self,
        then: A,
        otherwise: B,
    ) -> Array<E, A::Unit>
    where
        B::Unit: SameUnit<A::Unit>,
    {
        let operands = [&self.leaf, &then.to_leaf(E::DTYPE), &otherwise.to_leaf(E::DTYPE)];
        zip("select", operands, |[condition, a, b]| condition.select(a, b))
    }

    /// Whether any element is true.
    #[track_caller]
    pub fn any(&self) -> Self {
        let axes: Shape = (0..self.ndim()).collect();
        self.map(|x| x.any(&axes))
    }

    /// Whether any element is true along one axis, which the result lacks.
    #[track_caller]
    pub fn any_axis(&self, axis: usize) -> Self {
        self.check_axis("any_axis", axis);
        self.map(|x| x.any(&[axis]))
    }

    /// Whether every element is true along one axis, which the result lacks.
    #[track_caller]
    pub fn all_axis(&self, axis: usize) -> Self {
        self.check_axis("all_axis", axis);
        self.map(|x| !(!x).any(&[axis]))
    }

    /// Whether every element is true.
    #[track_caller]
    pub fn all(&self) -> Self {
        !(!self).any()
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
