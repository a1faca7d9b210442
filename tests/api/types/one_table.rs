//! Every kind of array has the element-wise functions of `Array`, with the same numbers and units.

use covector::tree::DynArray;
use covector::types::Unitful;
use covector::units::*;
use covector::{Array, tree};

/// The typed result of each call is what a `DynArray`, a `Unitful`, a tree and `overload` must give.
macro_rules! agree {
    ($x:ident: $($method:ident($($operand:expr),*)),*) => {$({
        let (expected, name) = (DynArray::from($x.$method($($operand),*)), stringify!($method));
        assert_eq!(DynArray::from($x.clone()).$method($($operand),*), expected, "{name}");
        assert_eq!(DynArray::from(Unitful::from($x.clone()).$method($($operand),*)), expected, "{name}");
        assert_eq!(tree! { "x": $x }.$method($($operand),*)["x"], expected, "{name}");
    })*};
}

#[test]
fn each_rule_for_units_is_the_same_at_run_time() {
    let (x, plain) = (Array::from([0.5, 4.0]) * M * M * M * M * M * M, Array::from([0.5, 1.5]));
    let one = &x.max();
    agree!(x: abs(), sign(), square(), recip(), sqrt(), rsqrt(), cbrt(), is_finite(), hypot(one), atan2(one));
    agree!(x: clamp(ZERO, one), remainder(one), floor_divide(one), greater_equal(one), lerp(one, 0.25));
    agree!(plain: ceil(), round(), exp(), erfcx(), digamma(), bessel_k1(), gammaincc(2.0), pow(0.3), logaddexp(1.0));
    agree!(x: sum(), var(), argmax(), quantile(0.25));
}

#[test]
fn a_method_and_overload_follow_one_rule() {
    let x = Unitful::new([4.0, 9.0], "km²").unwrap();
    assert_eq!(x.sqrt().to_string(), "[2, 3] km");
    assert_eq!(x.pow(1.5).to_string(), x.map(|x| x.pow(1.5)).to_string());
    assert_eq!((&x + 0.0).to_string(), x.map(|x| x + 0.0).to_string());
    assert_eq!(DynArray::from(x.clone()).map(|x: &Array| x.cumsum(0)).to_string(), "[4, 13] km²");
    let mut y = Unitful::new(Array::from([1_f32]), "km").unwrap();
    y += Array::scalar(500_f32) * M;
    assert_eq!((Array::from([2_f32]) * S / y).to_string(), "[1.3333334] s/km");
    assert_eq!(Unitful::new(90.0, "deg").unwrap().sin().to_string(), "1");
}
