//! Integers in types, from −24 to 24, which count the half steps of a unit's exponent.

use super::algebra::{
    Amperes, Candelas, Exponents, Factor, Kelvins, Kilograms, Metres, Moles, Seconds, Spell, Sum,
    Unit,
};

pub struct Int<const N: i8>;

/// Every operation is total, so generic code needs no `where` clauses. A result off the table
/// becomes `Int<OFF>` and stays so, and no array can be made with it.
#[diagnostic::on_unimplemented(message = "a power must be an integer from -24 to 24")]
pub trait Integer: 'static {
    const VALUE: i8;
    type Next: Integer;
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

pub(super) const OFF: i8 = 99;

const fn fit(n: i8) -> i8 {
    if n.abs() <= 24 { n } else { OFF }
}

const fn divide(n: i8, by: i8) -> i8 {
    if n % by == 0 && n != OFF { n / by } else { OFF }
}

type Plus<L, R> = <L as Integer>::Plus<R>;
type Times<L, R> = <L as Integer>::Times<R>;

macro_rules! table {
    // A power of a base unit in lowest terms: `Metres<2>`, or `Metres<1, 2>` for a square root.
    (@power $base:ident, $n:expr) => {
        $base<{ if $n % 2 == 0 { $n / 2 } else { $n } }, { if $n % 2 == 0 { 1 } else { 2 } }>
    };
    (@factors $n:expr) => {
        table!(@factor $n, Kilograms 0, (Int<{ $n }>, E::Metres, E::Seconds, E::Amperes, E::Kelvins, E::Moles, E::Candelas));
        table!(@factor $n, Metres 1, (E::Kilograms, Int<{ $n }>, E::Seconds, E::Amperes, E::Kelvins, E::Moles, E::Candelas));
        table!(@factor $n, Seconds 2, (E::Kilograms, E::Metres, Int<{ $n }>, E::Amperes, E::Kelvins, E::Moles, E::Candelas));
        table!(@factor $n, Amperes 3, (E::Kilograms, E::Metres, E::Seconds, Int<{ $n }>, E::Kelvins, E::Moles, E::Candelas));
        table!(@factor $n, Kelvins 4, (E::Kilograms, E::Metres, E::Seconds, E::Amperes, Int<{ $n }>, E::Moles, E::Candelas));
        table!(@factor $n, Moles 5, (E::Kilograms, E::Metres, E::Seconds, E::Amperes, E::Kelvins, Int<{ $n }>, E::Candelas));
        table!(@factor $n, Candelas 6, (E::Kilograms, E::Metres, E::Seconds, E::Amperes, E::Kelvins, E::Moles, Int<{ $n }>));
    };
    (@factor $n:expr, $base:ident $rank:literal, $exponents:ty) => {
        #[diagnostic::do_not_recommend]
        impl Factor for table!(@power $base, $n) {
            const RANK: u8 = $rank;
            type Set<E: Exponents> = $exponents;
            type Scale<Own: Unit, U: Unit> = Spell<Sum<Own::Exponents, U::Exponents>>;
        }
    };
    (@row $n:expr, $plus:ty, $times:ty, $($base:ident = $spelled:ty),*) => {
        #[diagnostic::do_not_recommend]
        impl Integer for Int<{ $n }> {
            const VALUE: i8 = $n;
            type Next = Int<{ fit($n + 1) }>;
            type Neg = Int<{ fit(-$n) }>;
            type Half = Int<{ divide($n, 2) }>;
            type Third = Int<{ divide($n, 3) }>;
            type Plus<R: Integer> = $plus;
            type Times<R: Integer> = $times;
            $(type $base<Rest: Unit> = $spelled;)*
        }
    };
    (@nonzero $n:expr, $plus:ty, $times:ty) => {
        table!(@factors $n);
        table!(@nonzero $n, $plus, $times, Kilograms Metres Seconds Amperes Kelvins Moles Candelas);
    };
    (@nonzero $n:expr, $plus:ty, $times:ty, $($base:ident)*) => {
        table!(@row $n, $plus, $times, $($base = Rest::After<table!(@power $base, $n)>),*);
    };
    ($($n:literal)*) => {
        table!(@row 0, R, Int<0>, Kilograms = Rest, Metres = Rest, Seconds = Rest, Amperes = Rest, Kelvins = Rest, Moles = Rest, Candelas = Rest);
        table!(@nonzero OFF, Int<OFF>, Int<OFF>);
        $(table!(@nonzero $n, Plus<Int<{ $n - 1 }>, R::Next>, Plus<R, Times<Int<{ $n - 1 }>, R>>);)*
        $(table!(@nonzero -$n, <Plus<Int<$n>, R::Neg> as Integer>::Neg, Times<Int<$n>, R::Neg>);)*
    };
}
table!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
