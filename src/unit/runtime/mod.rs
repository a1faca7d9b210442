//! Units that are known only at run time.

mod homonyms;
mod label;
mod names;
mod parse;

pub(crate) use label::Label;

use super::symbol::{BASES, factors, spell};
use super::{Named, Unit, halves};
use crate::error::{Error, Result, or_fail};
use num_rational::Rational64 as Exponent;
use num_traits::{CheckedAdd, CheckedMul, One, Signed, ToPrimitive, Zero};
use std::fmt::{self, Debug, Display, Formatter};
use std::hash::{Hash, Hasher};
use std::ops::{Div, Mul};
use std::panic::Location;
use std::str::FromStr;
use std::sync::Arc;

/// The exponents of kg, m, s, A, K, mol and cd.
type Dimension = [Exponent; 7];

/// A unit that is known at run time: a product of rational powers of named units.
///
/// It keeps the names that it was written with. So `km·h/h` is `km`, but `N` and `kg·m/s²` are not
/// equal, though they convert with a factor of 1.
///
/// ```
/// use covector::units::RuntimeUnit;
///
/// let speed: RuntimeUnit = "km h^-1".parse()?;
/// assert_eq!(speed.pow(1, 2).to_string(), "km^(1/2)/h^(1/2)");
/// assert_eq!("m/s".parse::<RuntimeUnit>()?.factor_to(&speed)?, 3.6);
/// # Ok::<(), covector::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct RuntimeUnit {
    /// No atom comes twice, and no exponent is zero.
    powers: Vec<(Arc<Atom>, Exponent)>,
    /// That of a plain number takes no room, since every leaf of a tree has a unit.
    dimension: Option<Arc<Dimension>>,
}

/// A name or a number. Its size in SI base units is `factor · 10^decade`, so that prefixes cancel
/// exactly.
#[derive(Clone, PartialEq)]
struct Atom {
    symbol: String,
    factor: f64,
    decade: i32,
    dimension: Dimension,
}

impl Atom {
    fn of<U: Unit>(symbol: &str, factor: f64) -> Self {
        let dimension = halves::<U>().map(|halves| Exponent::new(halves.into(), 2));
        Self { symbol: symbol.into(), factor, decade: 0, dimension }
    }
}

impl From<Atom> for RuntimeUnit {
    fn from(atom: Atom) -> Self {
        Self {
            dimension: Some(Arc::new(atom.dimension)),
            powers: vec![(Arc::new(atom), Exponent::one())],
        }
    }
}

impl RuntimeUnit {
    /// The coherent SI unit `U`, spelled as an array prints it.
    pub fn of<U: Unit>() -> Self {
        Self::of_halves(halves::<U>())
    }

    fn of_halves(halves: [i8; 7]) -> Self {
        let known = |symbol| Self::from(names::find(symbol).expect("an SI symbol"));
        let times = |unit: Self, (symbol, halves)| &unit * &known(symbol).pow(halves, 2);
        factors(halves.map(Into::into)).into_iter().fold(Self::default(), times)
    }

    /// Lets `name` stand for `unit` from now on, on every thread, also after an SI prefix.
    ///
    /// ```
    /// use covector::units::RuntimeUnit;
    ///
    /// RuntimeUnit::define("furlong", "201.168 m")?;
    /// assert_eq!("furlong".parse::<RuntimeUnit>()?.si_value(), 201.168);
    /// # Ok::<(), covector::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the name already means something else, or has digits, spaces or operators in it.
    pub fn define(name: &str, unit: impl IntoUnit) -> Result<()> {
        let unit = unit.into_unit()?;
        let (symbol, factor) = (name.into(), unit.si_value());
        let atom = Atom { symbol, factor, decade: 0, dimension: unit.dimension() };
        let outcome = match parse::is_name(name) {
            true => unit.check_size().and_then(|()| names::define(atom)),
            false => Err("a name has no digits, spaces, brackets or operators".into()),
        };
        outcome.map_err(|problem| Error::Unit { text: name.into(), problem })
    }

    /// This unit to the power `numerator / denominator`.
    ///
    /// # Panics
    /// If the denominator is zero, or an exponent no longer fits 64 bits.
    #[track_caller]
    #[must_use]
    pub fn pow(&self, numerator: i32, denominator: u32) -> Self {
        if denominator == 0 {
            Error::argument("pow", "got an exponent whose denominator is 0").raise();
        }
        or_fail(Self::default().times(self, Exponent::new(numerator.into(), denominator.into())))
    }

    /// A unit of the same kind, without plain numbers such as `%`, and with each name replaced by the
    /// first that measures the same: `km·m·%` becomes `km²`.
    #[track_caller]
    #[must_use]
    pub fn reduced(&self) -> Self {
        let mut reduced = Self::default();
        for (atom, exponent) in
            self.powers.iter().filter(|(atom, _)| atom.dimension != Dimension::default())
        {
            let (first, _) = self
                .powers
                .iter()
                .find(|(own, _)| own.dimension == atom.dimension)
                .expect("itself");
            reduced = or_fail(reduced.times(&Atom::clone(first).into(), *exponent));
        }
        reduced
    }

    /// Its size in SI base units.
    pub fn si_value(&self) -> f64 {
        // Dividing once, and by no reciprocal, rounds less.
        let (mut above, mut below, mut decades) = (1.0, 1.0, 0.0);
        for (atom, exponent) in &self.powers {
            let power = exponent.to_f64().unwrap_or(f64::NAN);
            decades += f64::from(atom.decade) * power;
            let side = if exponent.is_positive() { &mut above } else { &mut below };
            *side *= libm::pow(atom.factor, power.abs());
        }
        let ten = libm::pow(10.0, decades.abs());
        if decades < 0.0 { above / (below * ten) } else { above * ten / below }
    }

    /// The number of `other` in one of this.
    ///
    /// # Errors
    /// If they measure different things, or the factor is outside the range of `f64`.
    #[track_caller]
    pub fn factor_to(&self, other: &Self) -> Result<f64> {
        if self.dimension() != other.dimension() {
            let (from, to) = (self.describe(), other.describe());
            return Err(Error::UnitMismatch { from, to, at: Location::caller() });
        }
        let ratio = self.times(other, -Exponent::one())?;
        ratio.check_size().map_err(|problem| Error::Unit { text: ratio.to_string(), problem })?;
        Ok(ratio.si_value())
    }

    /// For a file: text that every program reads as this unit, whatever names it has defined.
    pub(crate) fn portable(&self) -> String {
        let text = self.to_string();
        let is_common = |atom: &Atom| !parse::is_name(&atom.symbol) || names::is_built_in(atom);
        let reads_back = self.powers.iter().all(|(atom, _)| is_common(atom))
            && text.parse::<Self>().is_ok_and(|read| read == *self);
        if reads_back { text } else { self.in_base_units() }
    }

    /// A factor, then SI base units.
    pub(crate) fn in_base_units(&self) -> String {
        let base = spell(BASES.into_iter().zip(self.dimension()));
        format!("{:e} {base}", self.si_value()).trim_end().into()
    }

    fn dimension(&self) -> Dimension {
        self.dimension.as_deref().copied().unwrap_or_default()
    }

    fn check_size(&self) -> Result<(), String> {
        match self.si_value().is_normal() {
            true => Ok(()),
            false => Err("its size is outside the range of f64".into()),
        }
    }

    /// `self · other^power`.
    fn times(&self, other: &Self, power: Exponent) -> Result<Self> {
        let add = |sum: &mut Exponent, term: &Exponent| {
            let total = term.checked_mul(&power).and_then(|term| sum.checked_add(&term));
            *sum = total.ok_or_else(|| Error::Unit {
                text: format!("({self})·({other})^({power})"),
                problem: "an exponent does not fit 64 bits".into(),
            })?;
            Ok(())
        };
        let mut product = self.clone();
        for (atom, exponent) in &other.powers {
            let position = product.powers.iter().position(|(own, _)| own == atom);
            let position = position.unwrap_or_else(|| {
                product.powers.push((atom.clone(), Exponent::zero()));
                product.powers.len() - 1
            });
            add(&mut product.powers[position].1, exponent)?;
        }
        product.powers.retain(|(_, exponent)| !exponent.is_zero());
        let mut dimension = self.dimension();
        dimension.iter_mut().zip(&other.dimension()).try_for_each(|(a, b)| add(a, b))?;
        product.dimension = (!product.powers.is_empty()).then(|| Arc::new(dimension));
        Ok(product)
    }

    /// For a message: its symbol, and what that is in base units.
    pub(crate) fn describe(&self) -> String {
        let (own, base) = (self.to_string(), spell(BASES.into_iter().zip(self.dimension())));
        match (own.as_str(), base.as_str()) {
            ("", _) => "a plain number".into(),
            (_, "") => format!("`{own}` (a plain number)"),
            _ if own == base => format!("`{own}`"),
            _ => format!("`{own}` (a multiple of {base})"),
        }
    }
}

/// The order of the factors does not matter.
impl PartialEq for RuntimeUnit {
    fn eq(&self, other: &Self) -> bool {
        self.powers.len() == other.powers.len()
            && self.powers.iter().all(|power| other.powers.contains(power))
    }
}

impl Eq for RuntimeUnit {}

impl Hash for RuntimeUnit {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.dimension().hash(state);
    }
}

impl Mul for &RuntimeUnit {
    type Output = RuntimeUnit;
    #[track_caller]
    fn mul(self, other: Self) -> RuntimeUnit {
        or_fail(self.times(other, Exponent::one()))
    }
}

impl Div for &RuntimeUnit {
    type Output = RuntimeUnit;
    #[track_caller]
    fn div(self, other: Self) -> RuntimeUnit {
        or_fail(self.times(other, -Exponent::one()))
    }
}

/// A plain number prints as nothing.
impl Display for RuntimeUnit {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.pad(&spell(self.powers.iter().map(|(atom, power)| (atom.symbol.as_str(), *power))))
    }
}

impl Debug for RuntimeUnit {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

impl FromStr for RuntimeUnit {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        parse::parse(text)
    }
}

/// What names a [`RuntimeUnit`]: one itself, text, or a [`Named`] unit. This trait is sealed.
pub trait IntoUnit: Sealed {
    /// The unit.
    ///
    /// # Errors
    /// If it is text that is not a unit.
    fn into_unit(self) -> Result<RuntimeUnit>;
}

pub trait Sealed {}

macro_rules! into_unit {
    ($([$($generics:tt)*] $ty:ty, |$own:ident| $unit:expr;)*) => {$(
        impl<$($generics)*> Sealed for $ty {}

        impl<$($generics)*> IntoUnit for $ty {
            fn into_unit(self) -> Result<RuntimeUnit> {
                let $own = self;
                $unit
            }
        }
    )*};
}

into_unit! {
    [] RuntimeUnit, |unit| Ok(unit);
    [] &RuntimeUnit, |unit| Ok(unit.clone());
    [] &str, |text| text.parse();
    [] &String, |text| text.parse();
    [U: Unit] Named<U>, |named| Ok(from_named(named));
}

/// Its symbol as the parser reads it, unless that means something else, as `h` and `G` may.
fn from_named<U: Unit>(named: Named<U>) -> RuntimeUnit {
    let symbol = named.to_string();
    let own = match parse::is_name(&symbol) {
        true => RuntimeUnit::from(Atom::of::<U>(&symbol, named.si_value())),
        false => Atom::of::<U>(&format!("({symbol})"), named.si_value()).into(),
    };
    let agrees = |read: &RuntimeUnit| read.factor_to(&own).is_ok_and(|x| (x - 1.0).abs() < 1e-14);
    symbol.parse().ok().filter(agrees).unwrap_or(own)
}
