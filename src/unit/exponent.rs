//! Integers in types, from −24 to 24, which count the half steps of a unit's exponent.

use super::algebra::{A, Cd, Exponents, Factor, K, Kg, M, Mol, S, Spell, Sum, Unit};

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
    type Kg<Rest: Unit>: Unit;
    type M<Rest: Unit>: Unit;
    type S<Rest: Unit>: Unit;
    type A<Rest: Unit>: Unit;
    type K<Rest: Unit>: Unit;
    type Mol<Rest: Unit>: Unit;
    type Cd<Rest: Unit>: Unit;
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
    // A power of a base unit in lowest terms: `M<2>`, or `M<1, 2>` for a square root.
    (@power $base:ident, $n:expr) => {
        $base<{ if $n % 2 == 0 { $n / 2 } else { $n } }, { if $n % 2 == 0 { 1 } else { 2 } }>
    };
    (@factors $n:expr) => {
        table!(@factor $n, Kg 0, (Int<{ $n }>, E::M, E::S, E::A, E::K, E::Mol, E::Cd));
        table!(@factor $n, M 1, (E::Kg, Int<{ $n }>, E::S, E::A, E::K, E::Mol, E::Cd));
        table!(@factor $n, S 2, (E::Kg, E::M, Int<{ $n }>, E::A, E::K, E::Mol, E::Cd));
        table!(@factor $n, A 3, (E::Kg, E::M, E::S, Int<{ $n }>, E::K, E::Mol, E::Cd));
        table!(@factor $n, K 4, (E::Kg, E::M, E::S, E::A, Int<{ $n }>, E::Mol, E::Cd));
        table!(@factor $n, Mol 5, (E::Kg, E::M, E::S, E::A, E::K, Int<{ $n }>, E::Cd));
        table!(@factor $n, Cd 6, (E::Kg, E::M, E::S, E::A, E::K, E::Mol, Int<{ $n }>));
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
        table!(@nonzero $n, $plus, $times, Kg M S A K Mol Cd);
    };
    (@nonzero $n:expr, $plus:ty, $times:ty, $($base:ident)*) => {
        table!(@row $n, $plus, $times, $($base = Rest::After<table!(@power $base, $n)>),*);
    };
    ($($n:literal)*) => {
        table!(@row 0, R, Int<0>, Kg = Rest, M = Rest, S = Rest, A = Rest, K = Rest, Mol = Rest, Cd = Rest);
        table!(@nonzero OFF, Int<OFF>, Int<OFF>);
        $(table!(@nonzero $n, Plus<Int<{ $n - 1 }>, R::Next>, Plus<R, Times<Int<{ $n - 1 }>, R>>);)*
        $(table!(@nonzero -$n, <Plus<Int<$n>, R::Neg> as Integer>::Neg, Times<Int<$n>, R::Neg>);)*
    };
}
table!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
