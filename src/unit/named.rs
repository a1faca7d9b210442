//! Units and constants with a symbol.

use super::{Product, Quotient, RuntimeUnit, Unit, symbol};
use crate::backend::lock;
use crate::error::{Error, Result};
use std::collections::BTreeSet;
use std::fmt::{self, Debug, Display, Formatter};
use std::marker::PhantomData;
use std::ops::{Div, Mul};
use std::str::FromStr;
use std::sync::Mutex;

/// A fixed quantity with a symbol: a unit such as [`KM`](crate::units::KM), or a physical constant.
///
/// Multiply a number or an array by it to get a quantity; pass it to
/// [`value_in`](crate::Array::value_in) or [`display_in`](crate::Array::display_in) to get numbers
/// back. Define your own as constants, or parse them:
///
/// ```
/// use covector::units::*;
///
/// const FURLONG: Named<Metre> = Named::new("fur", 201.168);
/// const FORTNIGHT: Named<Second> = DAY.scaled("ftn", 14.0);
/// const HUBBLE: Named<Hertz> = KM.per(S, "km/s").per(MPC, "km/s/Mpc");
///
/// let speed = 3.0 * KM / DAY;
/// assert_eq!(format!("{:.1}", speed.display_in(FURLONG / FORTNIGHT)), "208.8 fur/ftn");
/// assert_eq!(format!("{:.1}", speed.display_in("mm/s".parse()?)), "34.7 mm/s");
/// assert_eq!(format!("{:.1e}", 70.0 * HUBBLE * YEAR), "7.2e-11");
/// # Ok::<(), covector::Error>(())
/// ```
#[derive(PartialEq)]
pub struct Named<U> {
    /// `None` for the coherent SI unit, whose symbol follows from `U`.
    symbol: Option<&'static str>,
    si_value: f64,
    unit: PhantomData<fn() -> U>,
}

impl<U: Unit> Named<U> {
    /// One `U`, for code that is generic over the unit.
    pub const SI: Self = Self { symbol: None, si_value: 1.0, unit: PhantomData };

    /// A name for `si_value` of `U`.
    ///
    /// # Panics
    /// If `si_value` is zero or not finite. In a constant, that stops the build.
    #[track_caller]
    pub const fn new(symbol: &'static str, si_value: f64) -> Self {
        assert!(
            si_value.is_finite() && si_value != 0.0,
            "a unit's size must be finite and not zero"
        );
        Self { symbol: Some(symbol), si_value, unit: PhantomData }
    }

    /// A name for `factor` times this.
    #[track_caller]
    pub const fn scaled(self, symbol: &'static str, factor: f64) -> Self {
        Self::new(symbol, factor * self.si_value)
    }

    /// A name for this times `other`. Unlike `*`, it serves in a constant.
    #[track_caller]
    pub const fn times<V: Unit>(
        self,
        other: Named<V>,
        symbol: &'static str,
    ) -> Named<Product<U, V>> {
        let () = <Product<U, V>>::CHECK;
        Named::new(symbol, self.si_value * other.si_value)
    }

    /// A name for this over `other`. Unlike `/`, it serves in a constant.
    #[track_caller]
    pub const fn per<V: Unit>(
        self,
        other: Named<V>,
        symbol: &'static str,
    ) -> Named<Quotient<U, V>> {
        let () = <Quotient<U, V>>::CHECK;
        Named::new(symbol, self.si_value / other.si_value)
    }

    /// Its size in SI base units.
    pub const fn si_value(self) -> f64 {
        self.si_value
    }

    /// The symbol, in brackets if it contains one of `signs`.
    fn operand(self, signs: &[char]) -> String {
        match self.to_string() {
            symbol if symbol.is_empty() => "1".into(),
            symbol if symbol.contains(signs) => format!("({symbol})"),
            symbol => symbol,
        }
    }
}

/// Compound symbols are kept for good, which lets `Named` be `Copy`. A program has only a few.
fn intern(symbol: String) -> &'static str {
    static SYMBOLS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut symbols = lock(&SYMBOLS);
    let symbol = symbols.get(symbol.as_str()).copied().unwrap_or_else(|| symbol.leak());
    symbols.insert(symbol);
    symbol
}

impl<U: Unit, V: Unit> Mul<Named<V>> for Named<U> {
    type Output = Named<Product<U, V>>;
    #[track_caller]
    fn mul(self, right: Named<V>) -> Self::Output {
        let symbol = format!("{}·{}", self.operand(&['/']), right.operand(&[]));
        let () = <Product<U, V>>::CHECK;
        self.times(right, intern(symbol))
    }
}

impl<U: Unit, V: Unit> Div<Named<V>> for Named<U> {
    type Output = Named<Quotient<U, V>>;
    #[track_caller]
    fn div(self, right: Named<V>) -> Self::Output {
        let symbol = format!("{}/{}", self.operand(&['/']), right.operand(&['/', '·']));
        let () = <Quotient<U, V>>::CHECK;
        self.per(right, intern(symbol))
    }
}

impl<U> Clone for Named<U> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<U> Copy for Named<U> {}

/// Any [`RuntimeUnit`] that measures the same as `U`.
impl<U: Unit> FromStr for Named<U> {
    type Err = Error;
    #[track_caller]
    fn from_str(text: &str) -> Result<Self> {
        let si_value = text.parse::<RuntimeUnit>()?.factor_to(&RuntimeUnit::of::<U>())?;
        Ok(Self::new(intern(text.trim().into()), si_value))
    }
}

impl<U: Unit> Display for Named<U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&self.symbol.map_or_else(symbol::<U>, String::from))
    }
}

impl<U: Unit> Debug for Named<U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{self} = {:?} {}", self.si_value, symbol::<U>())
    }
}
