//! Cubic splines, held as a value and a slope at each knot.
//!
//! With `m` the slopes of the chords, and `λ` and `μ` the shares of the right and the left gap in both,
//! the curvature is continuous at an inner knot if the slopes `s` satisfy
//!
//! ```text
//! λ·s[i−1] + 2·s[i] + μ·s[i+1] = 3·(λ·m[i−1] + μ·m[i])
//! ```
//!
//! Each end adds one equation, and the whole is tridiagonal.

use super::samples::{neighbours, per_row, running_sum, sampled};
use crate::array::{Array, Float, check_broadcast, check_indexed};
use crate::composite::search_sorted;
use crate::hi::{Argument, Floats, Linear, Rate, Scaled, flatten, scaled};
use crate::ir::{Custom, Named, Primitive, Role};
use crate::ir::{Loop, Problem, Sweep, Type, Value};
use crate::run::{Leaf, apply};
use crate::unit::{Inverse, One, Unit};
use covector::Lower;
use std::sync::Arc;

const NAME: &str = "CubicSpline";

/// The piecewise cubic through some points whose slope and curvature are continuous.
///
/// Its values `Y` are arrays or any other vectors, and its knots are an `Array<E, U>`. It
/// differentiates by both, and by where it is read. Beyond the ends, the first and last cubics go on.
///
/// ```
/// use covector::Array;
/// use covector::integrate::CubicSpline;
/// use covector::units::*;
///
/// let height = CubicSpline::new(&(Array::arange(4) * S), &(Array::from([0.0, 1.0, 8.0, 27.0]) * M));
/// assert_eq!(format!("{:.3}", height.at(1.5 * S)), "3.375 m");
/// assert_eq!(format!("{:.3}", height.slope(1.5 * S)), "6.750 m/s");
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
#[hi(validate = Self::validate)]
pub struct CubicSpline<Y: Linear, E: Float = f64, U: Unit = One> {
    knots: Array<E, U>,
    values: Y,
    /// Per SI unit of the knots.
    slopes: Y,
}

#[derive(Clone, Copy)]
enum Ends {
    NotAKnot,
    Natural,
    Clamped,
}

impl<Y: Linear, E: Float, U: Unit> CubicSpline<Y, E, U> {
    /// The spline through the rows `ys` at the knots `xs`, whose first two pieces are one cubic, as
    /// are its last two ("not a knot"). Through three points it is a parabola, and through two a line.
    ///
    /// # Panics
    /// Unless `xs` is a vector of at least two that strictly increase, and `ys` has a row for each.
    #[track_caller]
    pub fn new(xs: &Array<E, U>, ys: &Y) -> Self {
        Self::with_ends(xs, ys, Ends::NotAKnot, &[])
    }

    /// The same, but with no curvature at either end.
    #[track_caller]
    pub fn natural(xs: &Array<E, U>, ys: &Y) -> Self {
        Self::with_ends(xs, ys, Ends::Natural, &[])
    }

    /// The same, but with these slopes at the `first` knot and the `last`.
    #[track_caller]
    pub fn clamped(xs: &Array<E, U>, ys: &Y, first: &Rate<Y, U>, last: &Rate<Y, U>) -> Self {
        let (rows, _) = sampled(NAME, xs, ys, 2);
        let row = rows.with_types::<Y>(rows.types.iter().map(Type::row).collect());
        let (slope, _) = flatten(&scaled::<Y, Inverse<U>>(&row.zeros()));
        let given = [slope.leaves_of_vector(NAME, first), slope.leaves_of_vector(NAME, last)];
        Self::with_ends(xs, ys, Ends::Clamped, &given.concat())
    }

    /// `given` has the arrays of the first slope and then those of the last, if the ends are clamped.
    #[track_caller]
    fn with_ends(xs: &Array<E, U>, ys: &Y, ends: Ends, given: &[Leaf]) -> Self {
        let (layout, rows) = sampled(NAME, xs, ys, 2);
        let operands = [xs.leaf()].into_iter().chain(&rows).chain(given);
        let mut results = apply(operands, |_, values| {
            let (knots, (ys, given)) = (increasing(values[0]), values[1..].split_at(rows.len()));
            let own = |i: usize| [i, ys.len() + i].map(|at| given.get(at).copied());
            let slopes = ys.iter().enumerate().map(|(i, &y)| slopes(knots, y, ends, own(i)));
            [knots].into_iter().chain(slopes).collect()
        })
        .into_iter();
        let knots = Lower::raise(&(), &mut results);
        Self { knots, values: layout.raise(rows), slopes: layout.raise(results) }
    }

    /// The splines that `vmap` returns have their knots along the last axis.
    fn validate(&mut self) -> Result<(), &'static str> {
        let (knots, last) = (&self.knots, self.knots.ndim() - 1);
        let left = knots.slice_axis(last, ..knots.shape()[last] - 1);
        let increase = left.less(knots.slice_axis(last, 1..)).all().item();
        increase.then_some(()).ok_or("its knots do not strictly increase")
    }

    /// Its value at each element of `x`. The result has the axes of `x`, then those of a row.
    #[track_caller]
    pub fn at(&self, x: impl Argument<Array<E, U>>) -> Y {
        let x = &*x.lend();
        self.read(&[x], |table, x| table.piece(x[0]).value())
    }

    /// Its derivative at each element of `x`.
    #[track_caller]
    pub fn slope(&self, x: impl Argument<Array<E, U>>) -> Rate<Y, U> {
        let x = &*x.lend();
        scaled::<Y, Inverse<U>>(&self.read(&[x], |table, x| table.piece(x[0]).slope()))
    }

    /// Its exact integral between two ends, which broadcast together.
    #[track_caller]
    pub fn integral(
        &self,
        from: impl Argument<Array<E, U>>,
        to: impl Argument<Array<E, U>>,
    ) -> Scaled<Y, U> {
        let (from, to) = (&*from.lend(), &*to.lend());
        check_broadcast("integral", &[from.shape(), to.shape()]);
        scaled::<Y, U>(&self.read(&[from, to], |table, ends| {
            let (shape, areas) = ((ends[1] - ends[0]).shape(), table.areas());
            let [from, to] = [0, 1].map(|i| table.piece(ends[i].broadcast(&shape)));
            // A tail would cancel in the sums that come to it through the bulk.
            let [(a, b), (c, d)] = [running_sum(areas), -running_sum(areas.flip(0)).flip(0)]
                .map(|sums| (sums.take(0, from.number), sums.take(0, to.number)));
            let is_left = (a.abs() + b.abs()).at_most(c.abs() + d.abs());
            is_left.select(b - a, d - c) + (to.area() - from.area())
        }))
    }

    /// `f` of the table of each array of the values, and of the `points`.
    #[track_caller]
    fn read(
        &self,
        points: &[&Array<E, U>],
        f: for<'b> fn(Table<'b>, &[Value<'b>]) -> Value<'b>,
    ) -> Y {
        let (layout, values) = sampled(NAME, &self.knots, &self.values, 2);
        for x in points {
            check_indexed(NAME, x.shape(), x.len());
        }
        let slopes = Floats::of(&self.slopes).0;
        let operands = points.iter().map(|x| x.leaf()).chain([self.knots.leaf()]);
        layout.raise(apply(operands.chain(&values).chain(&slopes), |_, all| {
            let (points, rest) = all.split_at(points.len());
            let pairs = rest[1..].iter().zip(&rest[1 + values.len()..]);
            pairs
                .map(|(&values, &slopes)| f(Table { knots: rest[0], values, slopes }, points))
                .collect()
        }))
    }
}

/// The same knots, but using them is an error unless each is above the one before.
fn increasing(knots: Value) -> Value {
    let (left, right) = neighbours(knots);
    let first = (!left.less(right)).first_true(0) + 1.0;
    knots.check(NAME, Problem::Unsorted, first.less(knots.shape()[0] as f64), Some(first))
}

/// The slope at each knot, of the spline through the rows `ys`.
fn slopes<'b>(
    knots: Value<'b>,
    ys: Value<'b>,
    ends: Ends,
    given: [Option<Value<'b>>; 2],
) -> Value<'b> {
    let ((left, right), (y0, y1)) = (neighbours(knots), neighbours(ys));
    let (gaps, count) = ((right - left).cast(ys.dtype()), knots.shape()[0]);
    let chords = (y1 - y0) / per_row(gaps, ys);
    let number = |x| knots.builder.scalar(ys.dtype(), x);

    // An end's equation: the factors of its own slope and of its neighbour's, and their sum.
    let end = |outer: usize, inner: usize, given: Option<Value<'b>>| match (ends, count) {
        (Ends::Clamped, _) => [number(1.0), number(0.0), given.expect("a slope for each end")],
        (Ends::Natural, _) | (_, 2) => [number(2.0), number(1.0), 3.0 * chords.row(outer)],
        (Ends::NotAKnot, 3) => [number(1.0), number(1.0), 2.0 * chords.row(outer)],
        (Ends::NotAKnot, _) => {
            let both = gaps.row(outer) + gaps.row(inner);
            let (near, far) = (gaps.row(outer) / both, gaps.row(inner) / both);
            let sum = (near + 2.0) * far * chords.row(outer) + near * near * chords.row(inner);
            [far, number(1.0), sum]
        }
    };
    let (first, last) = (end(0, 1, given[0]), end(count - 2, count.saturating_sub(3), given[1]));

    let ((before, after), (m0, m1)) = (neighbours(gaps), neighbours(chords));
    let (lambda, mu) = (after / (before + after), before / (before + after));
    let sums = 3.0 * (per_row(lambda, ys) * m0 + per_row(mu, ys) * m1);
    let all = |first: Value<'b>, inner, last: Value<'b>| {
        Value::concat(&[first.insert_axis(0), inner, last.insert_axis(0)], 0)
    };
    solve_tridiagonal(
        [
            all(number(0.0), lambda, last[1]),
            all(first[0], mu.full_like(2.0), last[0]),
            all(first[1], mu, number(0.0)),
        ],
        all(first[2], sums, last[2]),
    )
}

/// Thomas's algorithm, for the bands below, on and above the diagonal. A spline's need no pivoting.
fn solve_tridiagonal<'b>(bands: [Value<'b>; 3], sums: Value<'b>) -> Value<'b> {
    let (builder, count, [below, _, above]) = (sums.builder, sums.shape()[0], bands);
    let operands =
        Loop { carries: &[builder.scalar(sums.dtype(), 0.0)], streams: &bands, captured: &[] };
    let pivots = builder.scan(Sweep::new(count, false), operands, |_, step| {
        let pivot = step.streams[1] - step.streams[0] * step.carries[0];
        vec![step.streams[2] / pivot, pivot]
    })[1];
    // `x[i] = terms[i] − band[i] / pivots[i] · x[i ∓ 1]`.
    let substitute = |reverse, band: Value<'b>, terms: Value<'b>| {
        let factors = per_row(-band / pivots, terms).broadcast(&terms.shape());
        let (sweep, zero) = (Sweep::new(count, reverse), builder.full(&terms.ty().row(), 0.0));
        terms + factors * builder.recur(sweep, &[zero], &[factors], &[terms])[1]
    };
    substitute(true, above, substitute(false, below, sums / per_row(pivots, sums)))
}

/// The spline of one array.
#[derive(Clone, Copy)]
struct Table<'b> {
    knots: Value<'b>,
    values: Value<'b>,
    slopes: Value<'b>,
}

impl<'b> Table<'b> {
    /// The piece in which each `x` lies, or else the nearest.
    fn piece(self, x: Value<'b>) -> Piece<'b> {
        let last = self.knots.shape()[0] as f64 - 2.0;
        // The spline is smooth at its knots, so a solver need not take them for switches.
        let operands = [self.knots, x];
        let search = x.builder.nested(&Value::types(&operands), |_, x| {
            vec![(search_sorted(x[0], x[1], true) - 1.0).minimum(last).maximum(0.0)]
        });
        let custom = Custom { is_continuous: true, ..Custom::new("spline_piece", operands.len()) };
        let role = Role::Custom(Arc::new(custom));
        let number = x.builder.apply(Primitive::Named(Named::new(role, search)), &operands);
        let sides = |rows: Value<'b>| [number, number + 1.0].map(|i| rows.take(0, i));
        let ([x0, x1], [y0, y1], [s0, s1]) =
            (sides(self.knots), sides(self.values), sides(self.slopes));
        let (gap, along) = (per_row(x1 - x0, y0), per_row((x - x0) / (x1 - x0), y0));
        let (rise, both) = (y1 - y0, gap * (s0 + s1));
        let powers = [y0, gap * s0, 3.0 * rise - both - gap * s0, both - 2.0 * rise];
        Piece { number, gap, along, powers }
    }

    /// The integral over each piece.
    fn areas(self) -> Value<'b> {
        let [(x0, x1), (y0, y1), (s0, s1)] = [self.knots, self.values, self.slopes].map(neighbours);
        let gap = per_row(x1 - x0, y0);
        gap * (0.5 * (y0 + y1) + gap * (s0 - s1) / 12.0)
    }
}

/// A cubic in the share of the `gap` that lies before a point, and that share.
struct Piece<'b> {
    number: Value<'b>,
    gap: Value<'b>,
    along: Value<'b>,
    /// Its coefficients, from the constant up.
    powers: [Value<'b>; 4],
}

impl<'b> Piece<'b> {
    fn value(&self) -> Value<'b> {
        let ([a, b, c, d], u) = (self.powers, self.along);
        a + u * (b + u * (c + u * d))
    }

    fn slope(&self) -> Value<'b> {
        let ([_, b, c, d], u) = (self.powers, self.along);
        (b + u * (2.0 * c + u * 3.0 * d)) / self.gap
    }

    /// The integral from the piece's first knot.
    fn area(&self) -> Value<'b> {
        let ([a, b, c, d], u) = (self.powers, self.along);
        self.gap * u * (a + u * (b / 2.0 + u * (c / 3.0 + u * d / 4.0)))
    }
}
