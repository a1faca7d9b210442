//! Integers in types, from −64 to 64, which count the half steps of a unit's exponent.
//!
//! Each `impl` is for a literal, so that the compiler finds it without evaluating the others. Sums go in
//! strides of eight, which keeps them within its limit on recursion.

use super::algebra::{Amperes, Candelas, Kelvins, Kilograms, Metres, Moles, Seconds, Unit};

pub struct Int<const N: i8>;

/// Every operation is total, so generic code needs no `where` clauses. A result off the table
/// becomes `Int<OFF>` and stays so, and no array can be made with it.
#[diagnostic::on_unimplemented(message = "a power must be an integer from -64 to 64")]
pub trait Integer: 'static {
    const VALUE: i8;
    type Next: Integer;
    type Plus8: Integer;
    type Times8: Integer;
    type Neg: Integer;
    type Half: Integer;
    type Third: Integer;
    type Plus<R: Integer>: Integer;
    type Times<R: Integer>: Integer;
    // `Rest`, with this power of a base unit in front of it.
    type Kilograms<Rest: Unit>: Unit;
    type Metres<Rest: Unit>: Unit;
    type Seconds<Rest: Unit>: Unit;
    type Amperes<Rest: Unit>: Unit;
    type Kelvins<Rest: Unit>: Unit;
    type Moles<Rest: Unit>: Unit;
    type Candelas<Rest: Unit>: Unit;
}

/// The exponent `N / D`.
pub struct Ratio<const N: i8, const D: i8>;

/// Holds for an exponent in lowest terms that is not zero.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the exponent of a base unit",
    note = "exponents are half steps from -32 to 32, in lowest terms, as in `Metres<2>` or `Seconds<-1, 2>`; leave out powers of zero"
)]
pub trait HalfSteps {
    type Count: Integer;
}

pub(super) const OFF: i8 = 127;

/// `n · times + plus`, or `OFF`.
const fn affine(n: i8, times: i32, plus: i32) -> i8 {
    let result = n as i32 * times + plus;
    if n != OFF && result.abs() <= 64 { result as i8 } else { OFF }
}

const fn divide(n: i8, by: i8) -> i8 {
    if n % by == 0 && n != OFF { n / by } else { OFF }
}

type Plus<L, R> = <L as Integer>::Plus<R>;
type Times<L, R> = <L as Integer>::Times<R>;

macro_rules! row {
    // A power of a base unit in lowest terms: `Metres<2>`, or `Metres<1, 2>` for a square root.
    (@power $base:ident, $n:expr) => {
        $base<{ if $n % 2 == 0 { $n / 2 } else { $n } }, { if $n % 2 == 0 { 1 } else { 2 } }>
    };
    (@spelling $own:ty, $n:expr, $plus:ty, $times:ty, $($base:ident = $spelled:ty),*) => {
        #[diagnostic::do_not_recommend]
        impl Integer for $own {
            const VALUE: i8 = $n;
            type Next = Int<{ affine($n, 1, 1) }>;
            type Plus8 = Int<{ affine($n, 1, 8) }>;
            type Times8 = Int<{ affine($n, 8, 0) }>;
            type Neg = Int<{ affine($n, -1, 0) }>;
            type Half = Int<{ divide($n, 2) }>;
            type Third = Int<{ divide($n, 3) }>;
            type Plus<R: Integer> = $plus;
            type Times<R: Integer> = $times;
            $(type $base<Rest: Unit> = $spelled;)*
        }
    };
    (@bases $own:ty, $n:expr, $plus:ty, $times:ty, $($base:ident)*) => {
        row!(@spelling $own, $n, $plus, $times, $($base = Rest::After<row!(@power $base, $n)>),*);
    };
    ($own:ty, $n:expr, $plus:ty, $times:ty) => {
        row!(@bases $own, $n, $plus, $times, Kilograms Metres Seconds Amperes Kelvins Moles Candelas);
    };
}

row!(@spelling Int<0>, 0, R, Int<0>, Kilograms = Rest, Metres = Rest, Seconds = Rest, Amperes = Rest, Kelvins = Rest, Moles = Rest, Candelas = Rest);
row!(Int<127>, OFF, Int<OFF>, Int<OFF>);

/// The rows of each `$n` and of its negative. `$n` is a `$stride` more than an earlier one.
macro_rules! rows {
    ($stride:tt, $shifted:ty, $multiple:ty: $($n:tt)*) => {$(
        row!(Int<$n>, $n, Plus<Int<{ $n - $stride }>, $shifted>, Plus<$multiple, Times<Int<{ $n - $stride }>, R>>);
        row!(Int<-$n>, -$n, <Plus<Int<$n>, R::Neg> as Integer>::Neg, Times<Int<$n>, R::Neg>);
    )*};
}
rows!(1, R::Next, R: 1 2 3 4 5 6 7);
rows!(8, R::Plus8, R::Times8: 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36);
rows!(8, R::Plus8, R::Times8: 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64);

macro_rules! ratios {
    ($d:tt: $($n:tt)*) => {$(
        #[diagnostic::do_not_recommend]
        impl HalfSteps for Ratio<$n, $d> {
            type Count = Int<{ 2 / $d * $n }>;
        }

        #[diagnostic::do_not_recommend]
        impl HalfSteps for Ratio<-$n, $d> {
            type Count = Int<{ -2 / $d * $n }>;
        }
    )*};
}
ratios!(1: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
ratios!(2: 1 3 5 7 9 11 13 15 17 19 21 23 25 27 29 31 33 35 37 39 41 43 45 47 49 51 53 55 57 59 61 63);

impl HalfSteps for Ratio<127, 2> {
    type Count = Int<OFF>;
}
