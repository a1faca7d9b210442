//! The operators of a derived vector space, which must be implemented in the user's crate.

/// `+`, `-`, negation, and `*` and `/` by a scalar, for `$Space` owned and borrowed. Its generics are
/// `[[parameters,] [bounds,]]`.
#[doc(hidden)]
#[macro_export]
macro_rules! __linear_operators {
    (@for $generics:tt $Self:ty, $Space:ty) => {
        $crate::__linear_operators!(@binary $generics [] $Self, Add add, $Space => $Space, |a, b| add(&a, &b) in $Space);
        $crate::__linear_operators!(@binary $generics [] $Self, Add add, &$Space => $Space, |a, b| add(&a, b) in $Space);
        $crate::__linear_operators!(@binary $generics [] $Self, Sub sub, $Space => $Space, |a, b| sub(&a, &b) in $Space);
        $crate::__linear_operators!(@binary $generics [] $Self, Sub sub, &$Space => $Space, |a, b| sub(&a, b) in $Space);
        $crate::__linear_operators!(@binary $generics [] f64, Mul mul, $Self => $Space, |a, b| scale(&b, a) in $Space);
        $crate::__linear_operators!(
            @binary $generics [__Q: $crate::Quantity] $Self, Mul mul,
            __Q => $crate::Scaled<$Space, __Q::Unit>, |a, b| times(&a, b) in $Space
        );
        $crate::__linear_operators!(
            @binary $generics [__Q: $crate::Quantity] $Self, Div div,
            __Q => $crate::Scaled<$Space, $crate::units::Inverse<__Q::Unit>>, |a, b| over(&a, b) in $Space
        );
        $crate::__linear_operators!(
            @quantity $generics $Self, $Space: $crate::Array<f32, __U>, &$crate::Array<f32, __U>,
            $crate::Array<f64, __U>, &$crate::Array<f64, __U>, $crate::units::Named<__U>
        );
        $crate::__linear_operators!(@neg $generics $Self, $Space);
    };
    (@quantity $generics:tt $Self:ty, $Space:ty: $($Left:ty),*) => {$(
        $crate::__linear_operators!(
            @binary $generics [__U: $crate::units::Unit] $Left, Mul mul,
            $Self => $crate::Scaled<$Space, __U>, |a, b| times(&b, a) in $Space
        );
    )*};
    (
        @binary [[$($own:tt)*] [$($bounds:tt)*]] [$($more:tt)*]
        $Left:ty, $Op:ident $op:ident, $Right:ty => $Output:ty,
        |$a:ident, $b:ident| $method:ident $arguments:tt in $Space:ty
    ) => {
        impl<$($own)* $($more)*> ::core::ops::$Op<$Right> for $Left where $($bounds)* {
            type Output = $Output;
            #[track_caller]
            fn $op(self, $b: $Right) -> $Output {
                let $a = self;
                <$Space as $crate::Linear>::$method $arguments
            }
        }
    };
    (@neg [[$($own:tt)*] [$($bounds:tt)*]] $Self:ty, $Space:ty) => {
        impl<$($own)*> ::core::ops::Neg for $Self where $($bounds)* {
            type Output = $Space;
            #[track_caller]
            fn neg(self) -> $Space {
                <$Space as $crate::Linear>::scale(&self, -1.0)
            }
        }
    };
    ($Space:ty, $generics:tt) => {
        $crate::__linear_operators!(@for $generics $Space, $Space);
        $crate::__linear_operators!(@for $generics &$Space, $Space);
    };
}
