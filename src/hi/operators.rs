//! The operators of a derived `…Parts` struct, which must be implemented in the user's crate.

/// `+`, `-`, negation, and `*` and `/` by a scalar, for `$Parts<$F…>` owned and borrowed.
#[doc(hidden)]
#[macro_export]
macro_rules! __linear_operators {
    ($Parts:ident [$($F:ident)*]) => {
        $crate::__linear_operators!(@for [$($F)*] $Parts<$($F),*>, $Parts<$($F),*>);
        $crate::__linear_operators!(@for [$($F)*] &$Parts<$($F),*>, $Parts<$($F),*>);
    };
    (@for $fields:tt $Self:ty, $Parts:ty) => {
        $crate::__linear_operators!(@binary $fields [] $Self, Add add, $Parts => $Parts, |a, b| add(&a, &b) in $Parts);
        $crate::__linear_operators!(@binary $fields [] $Self, Add add, &$Parts => $Parts, |a, b| add(&a, b) in $Parts);
        $crate::__linear_operators!(@binary $fields [] $Self, Sub sub, $Parts => $Parts, |a, b| sub(&a, &b) in $Parts);
        $crate::__linear_operators!(@binary $fields [] $Self, Sub sub, &$Parts => $Parts, |a, b| sub(&a, b) in $Parts);
        $crate::__linear_operators!(@binary $fields [] f64, Mul mul, $Self => $Parts, |a, b| scale(&b, a) in $Parts);
        $crate::__linear_operators!(
            @binary $fields [Q: $crate::Quantity] $Self, Mul mul,
            Q => $crate::Scaled<$Parts, Q::Unit>, |a, b| times(&a, b) in $Parts
        );
        $crate::__linear_operators!(
            @binary $fields [Q: $crate::Quantity] $Self, Div div,
            Q => $crate::Scaled<$Parts, $crate::units::Inverse<Q::Unit>>, |a, b| over(&a, b) in $Parts
        );
        $crate::__linear_operators!(
            @quantity $fields $Self, $Parts: $crate::Array<f32, U>, &$crate::Array<f32, U>,
            $crate::Array<f64, U>, &$crate::Array<f64, U>, $crate::units::Named<U>
        );
        $crate::__linear_operators!(@neg $fields $Self, $Parts);
    };
    (@quantity $fields:tt $Self:ty, $Parts:ty: $($Left:ty),*) => {$(
        $crate::__linear_operators!(
            @binary $fields [U: $crate::units::Unit] $Left, Mul mul,
            $Self => $crate::Scaled<$Parts, U>, |a, b| times(&b, a) in $Parts
        );
    )*};
    (
        @binary [$($F:ident)*] [$($generics:tt)*] $Left:ty, $Op:ident $op:ident, $Right:ty => $Output:ty,
        |$a:ident, $b:ident| $method:ident $arguments:tt in $Parts:ty
    ) => {
        impl<$($F: $crate::Linear,)* $($generics)*> ::core::ops::$Op<$Right> for $Left {
            type Output = $Output;
            #[track_caller]
            fn $op(self, $b: $Right) -> $Output {
                let $a = self;
                <$Parts as $crate::Linear>::$method $arguments
            }
        }
    };
    (@neg [$($F:ident)*] $Self:ty, $Parts:ty) => {
        impl<$($F: $crate::Linear),*> ::core::ops::Neg for $Self {
            type Output = $Parts;
            #[track_caller]
            fn neg(self) -> $Parts {
                <$Parts as $crate::Linear>::scale(&self, -1.0)
            }
        }
    };
}
