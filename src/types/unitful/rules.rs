//! What each operation does to a unit. The numbers are left to the operation itself.

use super::Unitful;
use covector::units::RuntimeUnit;
use covector::{Array, Error, Float, Operation, rules};

#[rules(E = f32 | f64)]
impl<E: Float> Unitful<E> {
    fn lift(x: &Array<E>) -> Self {
        x.clone().into()
    }

    #[rule(neg, abs, sum, max, min, norm)]
    fn keeping_unit(op: &Operation, x: &Self) -> Self {
        x.with(op.apply([&x.numbers]))
    }

    #[rule(exp, expm1, log, log1p, log2, log10, sigmoid, erf, lgamma, logsumexp, softmax)]
    #[rule(sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh)]
    #[rule(floor, round, exponent, pow2)]
    fn of_number(op: &Operation, x: &Self) -> Self {
        Self::lift(&op.apply([&x.plain(op, 0)]))
    }

    fn sign(x: &Self) -> Self {
        x.numbers.sign().into()
    }

    #[rule(sqrt, cholesky)]
    fn square_root(op: &Operation, x: &Self) -> Self {
        Self { numbers: op.apply([&x.numbers]), unit: x.unit.pow(1, 2) }
    }

    fn cbrt(x: &Self) -> Self {
        Self { numbers: x.numbers.cbrt(), unit: x.unit.pow(1, 3) }
    }

    fn prod(op: &Operation, x: &Self) -> Self {
        x.of_factors(op, op.axes().iter().map(|&axis| x.shape()[axis]).product())
    }

    fn det(op: &Operation, x: &Self) -> Self {
        x.of_factors(op, x.shape()[x.shape().len() - 1])
    }

    fn slogdet(op: &Operation, x: &Self) -> (Self, Self) {
        let (sign, logarithm) = op.apply([&x.plain(op, 0)]);
        (Self::lift(&sign), Self::lift(&logarithm))
    }

    fn lu(op: &Operation, x: &Self) -> (Self, Self, Array<i32>, Array<bool>) {
        let (lower, upper, order, is_singular) = op.apply([&x.numbers]);
        (Self::lift(&lower), x.with(upper), order, is_singular)
    }

    fn qr(op: &Operation, x: &Self) -> (Self, Self) {
        let (q, r) = op.apply([&x.numbers]);
        (Self::lift(&q), x.with(r))
    }

    fn eigh(op: &Operation, x: &Self) -> (Self, Self) {
        let (values, vectors) = op.apply([&x.numbers]);
        (x.with(values), Self::lift(&vectors))
    }

    fn svd(op: &Operation, x: &Self) -> (Self, Self, Self) {
        let (values, left, right) = op.apply([&x.numbers]);
        (x.with(values), Self::lift(&left), Self::lift(&right))
    }

    #[rule(add, sub, maximum, minimum, hypot, fmod)]
    fn of_alike(op: &Operation, a: &Self, b: &Self) -> Self {
        let (numbers, unit) = Self::in_common_unit(op, 0, [a, b]);
        Self { numbers: op.apply(&numbers), unit }
    }

    fn fft(op: &Operation, re: &Self, im: &Self) -> (Self, Self) {
        let (numbers, unit) = Self::in_common_unit(op, 0, [re, im]);
        let (re, im) = op.apply(&numbers);
        (Self { numbers: re, unit: unit.clone() }, Self { numbers: im, unit })
    }

    #[rule(less, less_equal, equal)]
    fn comparison(op: &Operation, a: &Self, b: &Self) -> Array<bool> {
        op.apply(&Self::in_common_unit(op, 0, [a, b]).0)
    }

    fn atan2(op: &Operation, a: &Self, b: &Self) -> Self {
        Self::lift(&op.apply(&Self::in_common_unit(op, 0, [a, b]).0))
    }

    fn select(op: &Operation, _: &Array<bool>, a: &Self, b: &Self) -> Self {
        let (numbers, unit) = Self::in_common_unit(op, 1, [a, b]);
        Self { numbers: op.apply(&numbers), unit }
    }

    fn concat(op: &Operation, parts: &[Self]) -> Self {
        let (numbers, unit) = Self::in_common_unit(op, 0, parts);
        Self { numbers: op.apply(&numbers), unit }
    }

    #[rule(mul, matmul)]
    fn product(op: &Operation, a: &Self, b: &Self) -> Self {
        Self::of_product(op.apply([&a.numbers, &b.numbers]), &a.unit * &b.unit)
    }

    #[rule(div)]
    fn quotient(op: &Operation, a: &Self, b: &Self) -> Self {
        Self::of_product(op.apply([&a.numbers, &b.numbers]), &a.unit / &b.unit)
    }

    #[rule(solve, solve_triangular)]
    fn solution(op: &Operation, matrix: &Self, right: &Self) -> Self {
        Self {
            numbers: op.apply([&matrix.numbers, &right.numbers]),
            unit: &right.unit / &matrix.unit,
        }
    }

    fn logaddexp(op: &Operation, a: &Self, b: &Self) -> Self {
        Self::lift(&op.apply([&a.plain(op, 0), &b.plain(op, 1)]))
    }

    fn pow(op: &Operation, base: &Self, exponent: &Self) -> Self {
        let exponent = exponent.plain(op, 1);
        if op.is_scale_free(0) || base.unit.factor_to(&RuntimeUnit::default()).is_ok() {
            return Self::lift(&op.apply([&base.plain(op, 0), &exponent]));
        }
        let epsilon = crate::types::epsilon::<E>();
        let Some((numerator, denominator)) = op.constant(1).and_then(|x| fraction(x, epsilon))
        else {
            let problem = format!(
                "of `{}` needs an exponent that is one constant fraction, with a denominator of at \
                 most {MOST_PARTS}",
                base.unit
            );
            Error::argument("pow", problem).raise()
        };
        Self {
            numbers: op.apply([&base.numbers, &exponent]),
            unit: base.unit.pow(numerator, denominator),
        }
    }

    fn scatter(op: &Operation, updates: &Self, _: &Array<i32>) -> Self {
        updates.with(op.apply([&updates.numbers]))
    }

    fn put(op: &Operation, array: &Self, values: &Self, _: &Array<i32>) -> Self {
        let (numbers, unit) = Self::in_common_unit(op, 0, [array, values]);
        Self { numbers: op.apply(&numbers), unit }
    }

    fn argsort(op: &Operation, x: &Self) -> Array<i32> {
        op.apply([&x.numbers])
    }

    #[rule(to_f32)]
    fn single(x: &Self) -> Unitful<f32> {
        Unitful { numbers: x.numbers.cast(), unit: x.unit.clone() }
    }

    #[rule(to_f64)]
    fn double(x: &Self) -> Unitful<f64> {
        Unitful { numbers: x.numbers.cast(), unit: x.unit.clone() }
    }

    #[rule(to_i32)]
    fn narrow_integers(op: &Operation, x: &Self) -> Array<i32> {
        op.apply([&x.plain(op, 0)])
    }

    #[rule(to_i64)]
    fn wide_integers(op: &Operation, x: &Self) -> Array<i64> {
        op.apply([&x.plain(op, 0)])
    }
}

impl<E: Float> Unitful<E> {
    /// The numbers of this `operand` of `op`, in `unit`.
    fn operand_in(&self, op: &Operation, operand: usize, unit: &RuntimeUnit) -> Array<E> {
        if op.is_scale_free(operand) { self.numbers.clone() } else { self.expect_in(unit) }
    }

    /// As plain numbers, so an angle in radians.
    fn plain(&self, op: &Operation, operand: usize) -> Array<E> {
        self.operand_in(op, operand, &RuntimeUnit::default())
    }

    /// The `operands` from the `first` on, in the unit of the first of them that needs its own.
    fn in_common_unit<'a>(
        op: &Operation,
        first: usize,
        operands: impl IntoIterator<Item = &'a Self>,
    ) -> (Vec<Array<E>>, RuntimeUnit) {
        let operands: Vec<_> = (first..).zip(operands).collect();
        let (_, leader) =
            operands.iter().find(|(i, _)| !op.is_scale_free(*i)).unwrap_or(&operands[0]);
        (
            operands.iter().map(|(i, x)| x.operand_in(op, *i, &leader.unit)).collect(),
            leader.unit.clone(),
        )
    }

    /// The result of `op`, each of whose terms is a product of so many elements.
    fn of_factors(&self, op: &Operation, count: usize) -> Self {
        // A thousand percentages would leave the range of floats, in their unit and in its size.
        if self.unit.factor_to(&RuntimeUnit::default()).is_ok() {
            return Self::lift(&op.apply([&self.plain(op, 0)]));
        }
        let Ok(power) = count.try_into() else {
            Error::argument("prod", format!("cannot raise `{}` to the power {count}", self.unit))
                .raise()
        };
        Self { numbers: op.apply([&self.numbers]), unit: self.unit.pow(power, 1) }
    }
}

/// The greatest denominator of a unit's power.
const MOST_PARTS: u32 = 100;

/// The fraction that `x` is, but for a few rounding errors of relative size `epsilon`.
fn fraction(x: f64, epsilon: f64) -> Option<(i32, u32)> {
    (1..=MOST_PARTS).find_map(|denominator| {
        let numerator = (x * f64::from(denominator)).round() as i32;
        let error = (x - f64::from(numerator) / f64::from(denominator)).abs();
        (error <= 4.0 * epsilon * x.abs().max(1.0)).then_some((numerator, denominator))
    })
}
