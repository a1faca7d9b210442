//! Where a norm `r` is zero, a product `c·rⁿ` is replaced by what has its true derivatives:
//!
//! ```text
//! n even:  c·(r²)^(n/2), with r² as a sum of squares
//! n odd:   a zero whose derivatives are zero below the order n, and NaN from there on
//! ```
//!
//! No value changes, and no derivative away from zero.

use super::{differentiated_programs, is_kink};
use crate::ir::{Associative, Value, Var, kept};
use crate::ir::{Binary, Builder, Composite, Mark, Named, Primitive, Program, Role, Unary};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Higher powers are left as they are.
const HIGHEST_DEGREE: u8 = 32;

pub(super) fn smoothed(program: &Program, with_units: bool) -> Program {
    with_squares(program, with_units, &[], false).0
}

/// `program`, with a further input for the square of each input that `is_norm` flags. If it `gives_squares`, it
/// has a further output for the square of each output. Also returns which outputs are norms.
fn with_squares(
    program: &Program,
    with_units: bool,
    is_norm: &[bool],
    gives_squares: bool,
) -> (Program, Vec<bool>) {
    let (types, mut norms) = (program.types_of(&program.inputs), Vec::new());
    let smoothed =
        Program::build(&[&types[..], &kept(&types, is_norm)].concat(), |builder, inputs| {
            let (inputs, squares) = inputs.split_at(types.len());
            let (monomials, known) = Default::default();
            let mut pass = Powers { builder, with_units, monomials, known };
            kept(inputs, is_norm)
                .into_iter()
                .zip(squares)
                .for_each(|(x, &square)| pass.note_norm(x, square));
            let outputs = program.rewrite(builder, inputs, |step, x| pass.step(&step.primitive, x));
            norms = outputs.iter().map(|&y| pass.is_norm(y)).collect();
            let squares = outputs.iter().filter(|_| gives_squares).map(|&y| pass.square(y));
            outputs.iter().copied().chain(squares).collect()
        });
    (smoothed.pruned(), norms)
}

/// `coefficient · normᵈᵉᵍʳᵉᵉ`.
#[derive(Clone, Copy)]
struct Monomial<'b> {
    /// `None` is 1.
    coefficient: Option<Value<'b>>,
    norm: Value<'b>,
    /// The square of the norm, as a polynomial.
    square: Value<'b>,
    degree: u8,
}

struct Powers<'b> {
    builder: &'b Builder,
    with_units: bool,
    monomials: FxHashMap<Var, Monomial<'b>>,
    /// Repeated steps are merged, so that a norm which is taken twice is seen to be one.
    known: FxHashMap<(Primitive, Vec<Var>), Value<'b>>,
}

impl<'b> Powers<'b> {
    fn step(&mut self, primitive: &Primitive, x: &[Value<'b>]) -> Vec<Value<'b>> {
        let is_simple = primitive.is_elementwise()
            || primitive.is_view()
            || is_kink(primitive)
            || whole_exponent(primitive).is_some()
            || matches!(primitive, Primitive::Concat { .. } | Primitive::Gather(_));
        if !is_simple {
            return self.nested(primitive, x);
        }
        let key = (primitive.clone(), x.iter().map(|x| x.var).collect());
        if let Some(&y) = self.known.get(&key) {
            return vec![y];
        }
        let mut y = self.builder.apply(primitive.clone(), x);
        if y.dtype().is_float() {
            y = self.followed(primitive, x, y);
        }
        self.known.insert(key, y);
        vec![y]
    }

    /// A step that may run programs. Norms take their squares into a branch and out of it, and into a loop
    /// that captures them.
    fn nested(&mut self, primitive: &Primitive, x: &[Value<'b>]) -> Vec<Value<'b>> {
        let (mut primitive, mut is_norm) =
            (primitive.clone(), Vec::from_iter(x.iter().map(|&x| self.is_norm(x))));
        let is_call = match &primitive {
            Primitive::Named(Named { role: Role::Custom(custom), body })
                if !custom.has_derivative() && !self.with_units =>
            {
                return body.rewrite(self.builder, x, |step, x| self.step(&step.primitive, x));
            }
            Primitive::Scan(scan) | Primitive::Associative(Associative(scan)) => {
                is_norm[..scan.carries + scan.streams].fill(false);
                false
            }
            Primitive::Call(_) => true,
            _ => {
                is_norm.fill(false);
                false
            }
        };
        let programs = differentiated_programs(&mut primitive);
        if !is_norm.contains(&true) && !programs.iter().any(|inner| inner.contains(&is_kink)) {
            return self.builder.push(primitive, x);
        }
        let mut gives_norm = Vec::new();
        for inner in programs {
            let arguments = &is_norm[x.len() - inner.inputs.len()..];
            let (smoothed, norms) = with_squares(inner, self.with_units, arguments, is_call);
            gives_norm.resize(norms.len(), false);
            gives_norm.iter_mut().zip(norms).for_each(|(any, flag)| *any |= flag);
            *inner = Arc::new(smoothed);
        }
        let squares = kept(x, &is_norm).into_iter().map(|x| self.square(x));
        let mut results =
            self.builder.push(primitive, &Vec::from_iter(x.iter().copied().chain(squares)));
        if is_call {
            let squares = kept(&results.split_off(results.len() / 2), &gives_norm);
            kept(&results, &gives_norm)
                .into_iter()
                .zip(squares)
                .for_each(|(y, square)| self.note_norm(y, square));
        }
        results
    }

    fn is_norm(&self, x: Value<'b>) -> bool {
        self.monomials.get(&x.var).is_some_and(|form| form.degree == 1)
    }

    fn note_norm(&mut self, norm: Value<'b>, square: Value<'b>) {
        self.monomials.insert(norm.var, Monomial { coefficient: None, norm, square, degree: 1 });
    }

    /// Notes what `y = primitive(x)` is as a monomial, and returns what takes its place.
    fn followed(&mut self, primitive: &Primitive, x: &[Value<'b>], y: Value<'b>) -> Value<'b> {
        let forms: Vec<_> = x.iter().map(|x| self.monomials.get(&x.var).copied()).collect();
        let scaled = |form: Monomial<'b>, factor: Value<'b>| Monomial {
            coefficient: Some(form.coefficient.map_or(factor, |own| own * factor)),
            ..form
        };
        let (y, form) = match (primitive, &forms[..]) {
            (Primitive::Binary(Binary::Mul), &[Some(a), Some(b)])
                if a.norm.var == b.norm.var && a.degree + b.degree <= HIGHEST_DEGREE =>
            {
                let product = Monomial { degree: a.degree + b.degree, ..a };
                let product = b.coefficient.map_or(product, |factor| scaled(product, factor));
                let is_abs = matches!(a.norm.definition(), Some((Primitive::Unary(Unary::Abs), _)));
                let is_square = is_abs && product.degree == 2 && product.coefficient.is_none();
                (if is_square { a.square } else { product.in_place_of(y) }, product)
            }
            (_, &[Some(a)])
                if let Some(n) = whole_exponent(primitive)
                    && let Some(degree) =
                        a.degree.checked_mul(n).filter(|&n| n <= HIGHEST_DEGREE) =>
            {
                let coefficient = a.coefficient.map(|c| (1..n).fold(c, |power, _| power * c));
                let power = Monomial { coefficient, degree, ..a };
                (power.in_place_of(y), power)
            }
            (Primitive::Binary(Binary::Mul), &[Some(a), _]) => (y, scaled(a, x[1])),
            (Primitive::Binary(Binary::Mul), &[None, Some(b)]) => (y, scaled(b, x[0])),
            (Primitive::Binary(Binary::Div), &[Some(a), _]) => (y, scaled(a, 1.0 / x[1])),
            (Primitive::Binary(Binary::Add | Binary::Sub), &[Some(a), None])
                if x[1].literal().is_some_and(|term| term.value() == 0.0) =>
            {
                (y, a)
            }
            (Primitive::Unary(Unary::Neg), &[Some(a)]) => (y, scaled(a, y.full_like(-1.0))),
            // A choice among polynomials is quicker, but their units differ.
            (Primitive::Binary(Binary::Pow), &[Some(a), _]) if a.degree == 1 && self.with_units => {
                let smooth = self.square(x[0]).binary(Binary::Pow, 0.5 * x[1]);
                return y.unless(x[0].equal(0.0) & x[1].equal(2.0), smooth);
            }
            (Primitive::Binary(Binary::Pow), &[Some(a), _]) if a.degree == 1 => {
                return power(x[0], self.square(x[0]), x[1], y);
            }
            _ => {
                let is_followed =
                    is_kink(primitive) || forms.iter().flatten().any(|a| a.degree == 1);
                let Some(square) = is_followed.then(|| self.square_of_step(primitive, x)).flatten()
                else {
                    return y;
                };
                (y, Monomial { coefficient: None, norm: y, square, degree: 1 })
            }
        };
        self.monomials.insert(y.var, form);
        y
    }

    /// The square of a norm, or of a rearrangement of norms, from the squares of its operands.
    fn square_of_step(&self, primitive: &Primitive, x: &[Value<'b>]) -> Option<Value<'b>> {
        Some(match primitive {
            Primitive::Unary(Unary::Abs) => self.square(x[0]),
            Primitive::Binary(Binary::Hypot) => self.square(x[0]) + self.square(x[1]),
            Primitive::Named(Named { role: Role::Composite(Composite::Norm, axes), .. }) => {
                self.square(x[0]).sum(axes)
            }
            Primitive::Cast(_)
            | Primitive::Select
            | Primitive::Concat { .. }
            | Primitive::Gather(_) => {
                let squared = |&x: &Value<'b>| self.square(x);
                self.builder.apply(primitive.clone(), &Vec::from_iter(x.iter().map(squared)))
            }
            &Primitive::Binary(op @ (Binary::Maximum | Binary::Minimum)) => {
                x[0].binary(op, x[1]).equal(x[0]).select(self.square(x[0]), self.square(x[1]))
            }
            view if view.is_view() => self.builder.apply(view.clone(), &[self.square(x[0])]),
            _ => return None,
        })
    }

    fn square(&self, x: Value<'b>) -> Value<'b> {
        match self.monomials.get(&x.var) {
            Some(&Monomial { coefficient, square, degree: 1, .. }) => {
                coefficient.map_or(square, |factor| square * factor * factor)
            }
            _ if x.dtype().is_float() => x * x,
            _ => x,
        }
    }
}

impl<'b> Monomial<'b> {
    /// `y`, which is this monomial of degree 2 or more, with the right derivatives where the norm is zero.
    fn in_place_of(self, y: Value<'b>) -> Value<'b> {
        let power = match self.degree % 2 {
            0 => (1..self.degree / 2).fold(self.square, |power, _| power * self.square),
            _ => flat_below(self.degree, self.square),
        };
        // The coefficient may overflow by itself, where the factors of `y` took their turns.
        let smooth = self.coefficient.map_or(power, |c| power.binary(Binary::MulAbsorbing, c));
        y.unless(self.norm.equal(0.0) & y.equal(0.0), smooth)
    }
}

/// The exponent, from 2 up, of a `square` or a `powi` that has kept its name for `overload`.
fn whole_exponent(primitive: &Primitive) -> Option<u8> {
    let Primitive::Named(Named { role: Role::Composite(Composite::Power(n), _), .. }) = primitive
    else {
        return None;
    };
    u8::try_from(*n).ok().filter(|&n| n >= 2)
}

/// A zero whose derivatives below `order` are zero where the `square` of a norm is, and NaN from there on.
fn flat_below(order: u8, square: Value) -> Value {
    square.full_like(0.0).mark(Mark::Singular { order }, &[square])
}

/// The same for `y = normᵖ`, whose exponent is known only when the program runs.
fn power<'b>(norm: Value<'b>, square: Value<'b>, p: Value<'b>, y: Value<'b>) -> Value<'b> {
    let exceeds = |bound: f64| p.full_like(bound).less(p);
    let mut smooth = flat_below(3, square).unless(exceeds(3.0), flat_below(4, square));
    smooth = smooth.unless(exceeds(4.0), flat_below(5, square));
    smooth = smooth.unless(p.equal(2.0), square).unless(p.equal(4.0), square * square);
    y.unless(norm.equal(0.0) & (p.equal(2.0) | exceeds(2.0)), smooth)
}
