//! Temperatures on a scale whose zero is arbitrary.

use super::prints_as;
use covector::units::{KELVIN, Kelvin};
use covector::{Argument, Array, Float, HiType, Lower};
use std::fmt::{self, Debug, Display, Formatter};
use std::ops::{Add, Sub};

/// 0 °C, in kelvin.
const ICE_POINT: f64 = 273.15;

/// Temperatures in degrees Celsius. Their differences are in kelvin, and they have no sums.
///
/// ```
/// use covector::Array;
/// use covector::types::Celsius;
///
/// let (room, ice) = (Celsius::new(&Array::scalar(20.0)), Celsius::new(&Array::scalar(0.0)));
/// assert_eq!(format!("{room} is {} above {:.2}", &room - &ice, ice.absolute()), "20 °C is 20 K above 273.15 K");
/// ```
#[derive(Clone, PartialEq, Lower)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(bound = ""))]
pub struct Celsius<E: Float = f64> {
    above_ice: Array<E, Kelvin>,
}

impl<E: Float> Celsius<E> {
    /// From numbers of degrees.
    ///
    /// # Panics
    /// If one is below absolute zero.
    #[track_caller]
    pub fn new(degrees: &impl Argument<Array<E>>) -> Self {
        let degrees = &*degrees.lend();
        let problem = "got a temperature below absolute zero";
        Self {
            above_ice: degrees.refuse_where(&degrees.less(-ICE_POINT), "Celsius", problem) * KELVIN,
        }
    }

    /// From absolute temperatures. It panics as [`new`](Self::new) does.
    #[track_caller]
    pub fn from_absolute(temperature: &impl Argument<Array<E, Kelvin>>) -> Self {
        let temperature = &*temperature.lend();
        Self::new(&(temperature.value_in(KELVIN) - ICE_POINT))
    }

    /// The numbers of degrees.
    pub fn degrees(&self) -> Array<E> {
        self.above_ice.value_in(KELVIN)
    }

    /// The temperatures above absolute zero.
    #[track_caller]
    pub fn absolute(&self) -> Array<E, Kelvin> {
        &self.above_ice + KELVIN.scaled("0 °C", ICE_POINT)
    }
}

impl<E: Float> HiType for Celsius<E> {
    type Tangent = Array<E, Kelvin>;

    fn retract(&self, step: &Self::Tangent) -> Self {
        Self { above_ice: self.above_ice.retract(step) }
    }

    fn local(&self, other: &Self) -> Self::Tangent {
        self.above_ice.local(&other.above_ice)
    }
}

macro_rules! operators {
    ($($Left:ty),*) => {$(
        operators!(@each $Left, Sub sub, Celsius<E> => Array<E, Kelvin>, |a, b| &a.above_ice - &b.above_ice);
        operators!(@each $Left, Add add, Array<E, Kelvin> => Celsius<E>, |a, b| Celsius { above_ice: &a.above_ice + b });
        operators!(@each $Left, Sub sub, Array<E, Kelvin> => Celsius<E>, |a, b| Celsius { above_ice: &a.above_ice - b });
    )*};
    (@each $Left:ty, $Op:ident $op:ident, $Right:ty => $($rest:tt)*) => {
        operators!(@one $Left, $Op $op, $Right => $($rest)*);
        operators!(@one $Left, $Op $op, &$Right => $($rest)*);
    };
    (@one $Left:ty, $Op:ident $op:ident, $Right:ty => $Output:ty, |$a:ident, $b:ident| $result:expr) => {
        impl<E: Float> $Op<$Right> for $Left {
            type Output = $Output;
            #[track_caller]
            fn $op(self, $b: $Right) -> $Output {
                let $a = self;
                $result
            }
        }
    };
}
operators!(Celsius<E>, &Celsius<E>);

prints_as!([E: Float] Celsius<E>, |t| t.degrees(), " °C");

impl<E: Float> Debug for Celsius<E> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}
