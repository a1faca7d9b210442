//! Element-wise functions: those of the table, and the two whose operands follow no rule in it.

use super::elementwise::{Elementwise, for_sections, result_unit};
use super::{Array, Float, InUnit, Number, Operand, zip};
use crate::ir::Value;
use crate::run::is_overloading;
use crate::unit::{Dimensionless, Int, Integer, Pow, Unit};

macro_rules! methods {
    ($E:ident, $rule:ident, $kind:ident, $parameters:tt { $($docs:tt $name:ident $real:tt $complex:tt)* }) => {
        #[allow(clippy::cloned_ref_to_slice_refs, reason = "the list is longer in other rows")]
        impl<E: $E, U: Unit> Array<E, U> {
            $(methods!($rule $docs $name $parameters);)*
        }
    };
    (Rounding $($row:tt)*) => { methods!(Plain $($row)*); };
    (Power $($row:tt)*) => { methods!(Plain $($row)*); };
    (Plain [$($docs:tt)*] $name:ident($x:ident $(, $operand:ident)*)) => {
        $($docs)*
        #[track_caller]
        pub fn $name(&self, $($operand: impl Operand<E, Unit: Dimensionless>),*) -> Array<E>
        where
            U: Dimensionless,
        {
            Array::from_leaf(Elementwise::$name.of(&[self.leaf.clone(), $($operand.to_leaf(E::DTYPE)),*]))
        }
    };
    (Test $($row:tt)*) => { methods!(@giving bool, Test $($row)*); };
    ($rule:ident $($row:tt)*) => { methods!(@giving E, $rule $($row)*); };
    (@giving $F:ty, $rule:ident [$($docs:tt)*] $name:ident($x:ident $(, $operand:ident)*)) => {
        $($docs)*
        #[track_caller]
        pub fn $name(&self, $($operand: impl InUnit<E, U>),*) -> Array<$F, result_unit!($rule U)> {
            let () = <result_unit!($rule U)>::CHECK;
            Array::from_leaf(Elementwise::$name.of(&[self.leaf.clone(), $($operand.to_leaf(E::DTYPE)),*]))
        }
    };
}
for_sections!(methods);

impl<E: Float, U: Unit> Array<E, U> {
    /// `x` to a power from −64 to 64, by repeated squaring: `x.powi::<3>()`.
    #[track_caller]
    pub fn powi<const N: i8>(&self) -> Array<E, Pow<U, N>>
    where
        Int<N>: Integer,
    {
        let () = <Pow<U, N>>::CHECK;
        self.map(|x| power(x, N))
    }

    /// The point a `share` of the way to `end`. It is exactly `self` at 0, and `end` at 1.
    #[track_caller]
    pub fn lerp(
        &self,
        end: impl InUnit<E, U>,
        share: impl Operand<E, Unit: Dimensionless>,
    ) -> Self {
        zip("lerp", [&self.leaf, &end.to_leaf(E::DTYPE), &share.to_leaf(E::DTYPE)], lerp)
    }
}

/// It steps from the nearer end.
pub(crate) fn lerp<'b>([start, end, share]: [Value<'b>; 3]) -> Value<'b> {
    let near = share.less(0.5);
    near.select(start, end) + near.select(share, share - 1.0) * (end - start)
}

/// `x` to a whole power. It is plain products, unless `overload` will look for a rule by its name.
pub(crate) fn power(x: Value, exponent: i8) -> Value {
    if is_overloading() {
        return x.named_power(exponent);
    }
    let base = if exponent < 0 { 1.0 / x } else { x };
    base.whole_power(exponent.unsigned_abs().into())
}
