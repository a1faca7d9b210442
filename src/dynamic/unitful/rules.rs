//! The rules by which `overload` runs a function on `Unitful`s. Each says what its operation does to a unit, and
//! leaves the numbers to the operation itself.

use super::Unitful;
use crate::array::{Array, Element, Float, UnitRule, for_sections};
use crate::dynamic::{DynArray, Term, ToTerm, common_as};
use crate::error::Error;
use crate::overload::Operation;
use crate::run::Leaf;
use crate::unit::RuntimeUnit;
use covector_derive::{rule, rules};

/// One rule for each section of the table of element-wise functions.
macro_rules! elementwise {
    ($E:ident, $units:ident, composed, $($rest:tt)*) => {};
    ($E:ident, Test, primitive, ($($x:ident),*) { $($docs:tt $name:ident $real:tt $complex:tt)* }) => {
        const _: () = {
            #[rule($($name,)* E = f32 | f64)]
            fn test<E: Float>(op: &Operation, $($x: &Unitful<E>),*) -> Array<bool> {
                Array::from_leaf(following::<E, bool>(UnitRule::Test, op, 0, &[$($x),*]).leaf)
            }
        };
    };
    ($E:ident, $units:ident, primitive, ($($x:ident),*) { $($docs:tt $name:ident $real:tt $complex:tt)* }) => {
        const _: () = {
            #[rule($($name,)* E = f32 | f64)]
            fn function<E: Float>(op: &Operation, $($x: &Unitful<E>),*) -> Unitful<E> {
                Unitful::by(UnitRule::$units, op, &[$($x),*])
            }
        };
    };
}
for_sections!(elementwise);

#[rules(E = f32 | f64)]
impl<E: Float> Unitful<E> {
    fn lift(x: &Array<E>) -> Self {
        x.clone().into()
    }

    #[rule(neg, sum, max, min, norm)]
    fn keeping_unit(op: &Operation, x: &Self) -> Self {
        Self::by(UnitRule::Same, op, &[x])
    }

    #[rule(logsumexp, softmax, exponent, pow2)]
    fn of_number(op: &Operation, x: &Self) -> Self {
        Self::by(UnitRule::Plain, op, &[x])
    }

    #[rule(add, sub, fmod)]
    fn of_alike(op: &Operation, a: &Self, b: &Self) -> Self {
        Self::by(UnitRule::Same, op, &[a, b])
    }

    #[rule(mul, matmul)]
    fn product(op: &Operation, a: &Self, b: &Self) -> Self {
        Self::by(UnitRule::Product, op, &[a, b])
    }

    #[rule(div)]
    fn quotient(op: &Operation, a: &Self, b: &Self) -> Self {
        Self::by(UnitRule::Quotient, op, &[a, b])
    }

    fn select(op: &Operation, _: &Array<bool>, a: &Self, b: &Self) -> Self {
        following::<E, E>(UnitRule::Same, op, 1, &[a, b]).unitful()
    }

    fn concat(op: &Operation, parts: &[Self]) -> Self {
        Self::by(UnitRule::Same, op, &Vec::from_iter(parts))
    }

    fn scatter(op: &Operation, updates: &Self, _: &Array<i32>) -> Self {
        Self::by(UnitRule::Same, op, &[updates])
    }

    fn put(op: &Operation, array: &Self, values: &Self, _: &Array<i32>) -> Self {
        Self::by(UnitRule::Same, op, &[array, values])
    }

    fn argsort(op: &Operation, x: &Self) -> Array<i32> {
        op.apply([&x.numbers()])
    }

    #[rule(prod)]
    fn of_elements(op: &Operation, x: &Self) -> Self {
        x.of_factors(op, op.axes().iter().map(|&axis| x.shape()[axis]).product())
    }

    fn det(op: &Operation, x: &Self) -> Self {
        x.of_factors(op, x.shape()[x.shape().len() - 1])
    }

    fn slogdet(op: &Operation, x: &Self) -> (Self, Self) {
        let (sign, logarithm) = op.apply([&x.plain(op)]);
        (Self::lift(&sign), Self::lift(&logarithm))
    }

    fn cholesky(op: &Operation, x: &Self) -> Self {
        Self::by(UnitRule::Root, op, &[x])
    }

    fn lu(op: &Operation, x: &Self) -> (Self, Self, Array<i32>, Array<bool>) {
        let (lower, upper, order, is_singular) = op.apply([&x.numbers()]);
        (Self::lift(&lower), x.with(upper), order, is_singular)
    }

    fn qr(op: &Operation, x: &Self) -> (Self, Self) {
        let (q, r) = op.apply([&x.numbers()]);
        (Self::lift(&q), x.with(r))
    }

    fn eigh(op: &Operation, x: &Self) -> (Self, Self) {
        let (values, vectors) = op.apply([&x.numbers()]);
        (x.with(values), Self::lift(&vectors))
    }

    fn svd(op: &Operation, x: &Self) -> (Self, Self, Self) {
        let (values, left, right) = op.apply([&x.numbers()]);
        (x.with(values), Self::lift(&left), Self::lift(&right))
    }

    #[rule(solve, solve_triangular)]
    fn solution(op: &Operation, matrix: &Self, right: &Self) -> Self {
        Self::of(op.apply([&matrix.numbers(), &right.numbers()]), right.unit() / matrix.unit())
    }

    fn fft(op: &Operation, re: &Self, im: &Self) -> (Self, Self) {
        let (leaves, unit) = common_as(E::DTYPE, &terms(op, 0, &[re, im]));
        let (re, im) = op.apply(&arrays::<E>(&leaves));
        (Self::of(re, unit.clone()), Self::of(im, unit))
    }

    #[rule(to_f32)]
    fn single(x: &Self) -> Unitful<f32> {
        Unitful::of(x.numbers().cast(), x.unit().clone())
    }

    #[rule(to_f64)]
    fn double(x: &Self) -> Unitful<f64> {
        Unitful::of(x.numbers().cast(), x.unit().clone())
    }

    #[rule(to_i32)]
    fn narrow_integers(op: &Operation, x: &Self) -> Array<i32> {
        op.apply([&x.plain(op)])
    }

    #[rule(to_i64)]
    fn wide_integers(op: &Operation, x: &Self) -> Array<i64> {
        op.apply([&x.plain(op)])
    }
}

/// The `operands` of `op`, from its `first` on, with what the trace knows of their numbers.
fn terms<E: Float>(op: &Operation, first: usize, operands: &[&Unitful<E>]) -> Vec<Term> {
    let term = |(i, x): (usize, &&Unitful<E>)| Term {
        constant: op.constant(i),
        is_scale_free: op.is_scale_free(i),
        ..x.array.term()
    };
    (first..).zip(operands).map(term).collect()
}

fn arrays<E: Float>(leaves: &[Leaf]) -> Vec<Array<E>> {
    leaves.iter().cloned().map(Array::from_leaf).collect()
}

/// The result of `op`, whose elements are `F`s and whose unit follows a rule.
fn following<E: Float, F: Element>(
    units: UnitRule,
    op: &Operation,
    first: usize,
    operands: &[&Unitful<E>],
) -> DynArray {
    let compute = |leaves: &[Leaf]| op.apply::<E, Array<F>>(&arrays(leaves)).leaf().clone();
    units.apply(E::DTYPE, &terms(op, first, operands), &compute)
}

impl<E: Float> Unitful<E> {
    fn by(units: UnitRule, op: &Operation, operands: &[&Self]) -> Self {
        following::<E, E>(units, op, 0, operands).unitful()
    }

    fn of(numbers: Array<E>, unit: RuntimeUnit) -> Self {
        DynArray { unit, ..numbers.into() }.unitful()
    }

    fn numbers(&self) -> Array<E> {
        self.array.numbers()
    }

    fn with(&self, numbers: Array<E>) -> Self {
        self.array.with(numbers).unitful()
    }

    /// As plain numbers, so an angle in radians. It is the first operand of `op`.
    fn plain(&self, op: &Operation) -> Array<E> {
        Array::from_leaf(terms(op, 0, &[self])[0].numbers_in(E::DTYPE, &RuntimeUnit::default()))
    }

    /// The result of `op`, each of whose terms is a product of `count` elements.
    fn of_factors(&self, op: &Operation, count: usize) -> Self {
        // A thousand percentages would leave the range of floats, in their unit and in its size.
        if self.unit().factor_to(&RuntimeUnit::default()).is_ok() {
            return Self::by(UnitRule::Plain, op, &[self]);
        }
        let Ok(power) = count.try_into() else {
            Error::argument("prod", format!("cannot raise `{}` to the power {count}", self.unit()))
                .raise()
        };
        Self::of(op.apply([&self.numbers()]), self.unit().pow(power, 1))
    }
}
