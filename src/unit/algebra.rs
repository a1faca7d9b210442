//! Units as types that read well in errors: a joule is `Si<Kilograms<1>, Metres<2>, Seconds<-2>>`.
//!
//! Arithmetic turns that spelling into seven exponents, works on those, and spells the result.
//! Each unit has one spelling, so equal units are the same type.

use super::exponent::{HalfSteps, Int, Integer, OFF, Ratio};
use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;

macro_rules! bases {
    ($($base:ident $name:literal $rank:literal: $($before:ident)*, $($after:ident)*;)*) => {$(
        #[doc = concat!("The ", $name, " to the power `N / D`, where `D` is 1 or 2.")]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum $base<const N: i8, const D: i8 = 1> {}

        impl<const N: i8, const D: i8> Factor for $base<N, D>
        where
            Ratio<N, D>: HalfSteps,
        {
            const RANK: u8 = $rank;
            type Set<E: Exponents> = ($(E::$before,)* <Ratio<N, D> as HalfSteps>::Count, $(E::$after,)*);
            type Scale<Own: Unit, U: Unit> = Spell<Sum<Own::Exponents, U::Exponents>>;
        }
    )*};
}

bases! {
    Kilograms "kilogram" 0: , Metres Seconds Amperes Kelvins Moles Candelas;
    Metres "metre" 1: Kilograms, Seconds Amperes Kelvins Moles Candelas;
    Seconds "second" 2: Kilograms Metres, Amperes Kelvins Moles Candelas;
    Amperes "ampere" 3: Kilograms Metres Seconds, Kelvins Moles Candelas;
    Kelvins "kelvin" 4: Kilograms Metres Seconds Amperes, Moles Candelas;
    Moles "mole" 5: Kilograms Metres Seconds Amperes Kelvins, Candelas;
    Candelas "candela" 6: Kilograms Metres Seconds Amperes Kelvins Moles, ;
}

/// A product of powers of base units, in the order kg, m, s, A, K, mol, cd.
///
/// Powers of zero are left out. [`Product`], [`Quotient`] and [`Pow`] spell a unit for you.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Si<F1 = (), F2 = (), F3 = (), F4 = (), F5 = (), F6 = (), F7 = ()>(
    PhantomData<(F1, F2, F3, F4, F5, F6, F7)>,
);

/// The unit of a plain number.
pub type One = Si;
/// `U · V`.
pub type Product<U, V> = <V as CallSimplify>::Times<U>;
/// `U / V`.
pub type Quotient<U, V> = Product<U, Inverse<V>>;
/// `1 / U`.
pub type Inverse<U> = Pow<U, -1>;
/// `U` to the power `N`.
pub type Pow<U, const N: i8> = <U as CallSimplify>::Pow<Int<N>>;
/// The square root of `U`.
pub type Sqrt<U> = <U as CallSimplify>::Sqrt;
/// The cube root of `U`.
pub type Cbrt<U> = <U as CallSimplify>::Cbrt;

/// An [`Si`] type. Exponents are half steps from −32 to 32. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a unit",
    note = "a unit is a type such as `Metre` or `Quotient<Metre, Second>`; `Length` is an array"
)]
pub trait Unit: CallSimplify + Debug + Copy + Eq + Hash + Send + Sync + 'static {
    /// Reading it stops the build unless an array can have this unit. The compiler shows the call of the
    /// outermost function that reads it, so each function that makes a new unit does.
    #[doc(hidden)]
    const CHECK: ();
    #[doc(hidden)]
    type Exponents: Exponents;
    #[doc(hidden)]
    type After<F: Factor>: Unit;
}

/// The arithmetic of units. Where generic code leaves it undone, the compiler prints this trait's name in a
/// mismatch of types that takes no note, so the name is the remedy.
pub trait CallSimplify {
    type Times<U: Unit>: Unit;
    type Pow<N: Integer>: Unit;
    type Sqrt: Unit;
    type Cbrt: Unit;
}

/// One position of an [`Si`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a unit",
    note = "a unit lists powers of the base units, such as `Metres<2>` or `Seconds<-1, 2>`"
)]
pub trait Factor: Debug + Copy + Eq + Hash + Send + Sync + 'static {
    /// Its place in the order of base units.
    const RANK: u8;
    /// `E`, with this factor's exponent set.
    type Set<E: Exponents>: Exponents;
    /// `Own · U`, where `Own` starts with this factor.
    type Scale<Own: Unit, U: Unit>: Unit;
}

/// An empty position. Since a unit that starts with one is [`One`], `U · One` is `U` even in code
/// that is generic over `U`.
impl Factor for () {
    const RANK: u8 = u8::MAX;
    type Set<E: Exponents> = E;
    type Scale<Own: Unit, U: Unit> = U;
}

macro_rules! exponents {
    ($($base:ident)*) => {
        /// The half steps of each base unit.
        pub trait Exponents {
            const HALVES: [i8; 7];
            $(type $base: Integer;)*
        }

        impl<$($base: Integer),*> Exponents for ($($base,)*) {
            const HALVES: [i8; 7] = [$($base::VALUE),*];
            $(type $base = $base;)*
        }

        pub type Sum<L, R> = ($(<<L as Exponents>::$base as Integer>::Plus<<R as Exponents>::$base>,)*);
        type Multiple<E, N> = ($(<N as Integer>::Times<<E as Exponents>::$base>,)*);
        type Half<E> = ($(<<E as Exponents>::$base as Integer>::Half,)*);
        type Third<E> = ($(<<E as Exponents>::$base as Integer>::Third,)*);
        pub type Spell<E> = exponents!(@spell E, $($base)*);
    };
    (@spell $e:ident,) => { One };
    (@spell $e:ident, $base:ident $($rest:ident)*) => {
        <<$e as Exponents>::$base as Integer>::$base<exponents!(@spell $e, $($rest)*)>
    };
}
exponents!(Kilograms Metres Seconds Amperes Kelvins Moles Candelas);

type Zeros = (Int<0>, Int<0>, Int<0>, Int<0>, Int<0>, Int<0>, Int<0>);

impl<F1: Factor, F2: Factor, F3: Factor, F4: Factor, F5: Factor, F6: Factor, F7: Factor> Unit
    for Si<F1, F2, F3, F4, F5, F6, F7>
{
    const CHECK: () = {
        let ranks = [F1::RANK, F2::RANK, F3::RANK, F4::RANK, F5::RANK, F6::RANK, F7::RANK];
        assert!(
            is_ordered(&ranks),
            "write a unit's factors once each, in the order Kilograms, Metres, Seconds, Amperes, Kelvins, Moles, Candelas"
        );
        assert!(
            is_in_range(&halves::<Self>()),
            "a unit's exponents must be half steps from -32 to 32"
        );
    };
    type Exponents = F1::Set<F2::Set<F3::Set<F4::Set<F5::Set<F6::Set<F7::Set<Zeros>>>>>>>;
    type After<F: Factor> = Si<F, F1, F2, F3, F4, F5, F6>;
}

impl<F1: Factor, F2: Factor, F3: Factor, F4: Factor, F5: Factor, F6: Factor, F7: Factor>
    CallSimplify for Si<F1, F2, F3, F4, F5, F6, F7>
{
    type Times<U: Unit> = F1::Scale<Self, U>;
    type Pow<N: Integer> = Spell<Multiple<<Self as Unit>::Exponents, N>>;
    type Sqrt = Spell<Half<<Self as Unit>::Exponents>>;
    type Cbrt = Spell<Third<<Self as Unit>::Exponents>>;
}

const fn is_in_range(halves: &[i8]) -> bool {
    match halves {
        [first, rest @ ..] => *first != OFF && is_in_range(rest),
        [] => true,
    }
}

const fn is_ordered(ranks: &[u8]) -> bool {
    match ranks {
        [first, rest @ ..] if !rest.is_empty() => {
            (*first < rest[0] || rest[0] == u8::MAX) && is_ordered(rest)
        }
        _ => true,
    }
}

/// Twice the exponent of each base unit.
pub(crate) const fn halves<U: Unit>() -> [i8; 7] {
    <U::Exponents as Exponents>::HALVES
}

/// Holds if `Self` is `V`. It exists for its error message.
///
/// `Self` is the right operand's unit. The other way round, the compiler would infer that unit from
/// the left one, and then report a mismatch in its own words.
#[diagnostic::on_unimplemented(
    message = "the units `{V}` and `{Self}` differ",
    label = "only quantities of the same unit can be added, compared or joined",
    note = "a unit lists its powers of the base units: `Si<Metres<1>, Seconds<-2>>` is m/s², and a bare `Si` is a plain number",
    note = "`units::ZERO` compares with any unit; in generic code, `simplify` cancels units"
)]
pub trait SameUnit<V>: Same<V> {}
#[diagnostic::do_not_recommend]
impl<U> SameUnit<U> for U {}

pub trait Same<V> {}
impl<U> Same<U> for U {}

/// Holds for [`One`] alone. It exists for its error message.
#[diagnostic::on_unimplemented(
    message = "this needs a plain number, but the unit is `{Self}`",
    label = "this quantity has a unit",
    note = "divide by a quantity of the same unit, or choose one with `value_in`, as in `x.value_in(KM)`",
    note = "in generic code, cancel the units first, as in `let z: Array = (x / sigma).simplify();`"
)]
pub trait Dimensionless: Unit {}
#[diagnostic::do_not_recommend]
impl Dimensionless for One {}
