//! Comparisons, boolean arrays and `select`.

use super::{Array, Float, Operand, zip};
use crate::ir::{Binary, Compare, DType, Shape, Unary};
use crate::unit::{SameUnit, Unit};
use std::ops::{BitAnd, BitOr, Not};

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

impl<E: Float, U: Unit> Array<E, U> {
    comparisons! {
        less "<" |a, b| a.compare(Compare::Less, b);
        less_equal "<=" |a, b| a.compare(Compare::LessEqual, b);
        greater ">" |a, b| b.compare(Compare::Less, a);
        greater_equal ">=" |a, b| b.compare(Compare::LessEqual, a);
        equal "==" |a, b| a.equal(b);
        not_equal "!=" |a, b| !a.equal(b);
    }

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
    pub fn select<E: Float, A: Operand<E>, B: Operand<E>>(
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
        self.map(|x| !x.cast(DType::F32).sum(&axes).equal(0.0))
    }

    /// Whether every element is true.
    #[track_caller]
    pub fn all(&self) -> Self {
        !(!self).any()
    }
}

macro_rules! logic {
    (@binary $left:ty, $trait:ident $method:ident $op:ident $name:literal) => {
        impl<R: Operand<bool>> $trait<R> for $left {
            type Output = Array<bool>;
            #[track_caller]
            fn $method(self, right: R) -> Array<bool> {
                zip($name, [&self.leaf, &right.to_leaf(DType::Bool)], |[a, b]| a.binary(Binary::$op, b))
            }
        }
    };
    ($($left:ty),*) => {$(
        logic!(@binary $left, BitAnd bitand And "and");
        logic!(@binary $left, BitOr bitor Or "or");

        impl Not for $left {
            type Output = Array<bool>;
            #[track_caller]
            fn not(self) -> Array<bool> {
                self.map(|x| !x)
            }
        }
    )*};
}
logic!(Array<bool>, &Array<bool>);
