//! The loop of adaptive quadrature. Each step halves the worst interval, and applies the 21-point rule of
//! Gauss and Kronrod to both halves. The rule and its error estimate are those of QUADPACK's `qk21`.

use super::range::Piece;
use super::walk::Integrand;
use crate::autodiff::batch;
use crate::composite::coefficients::{EMBEDDED_WEIGHTS, KRONROD_NODES, KRONROD_WEIGHTS};
use crate::integrate::bundle::{Bundle, bundle, repeat_while};
use crate::integrate::surfaces::Pulses;
use crate::integrate::vector::{any, flag};
use crate::ir::{Binary, Data, Reduction, Shape, Type, Value};

/// An error is at least this many ε of the integral of the magnitude. Twice that is always tolerated.
const LEAST_ROUNDINGS: f64 = 10.0;
/// The nodes of an interval are told apart if it is longer than this many ε of its distance from zero.
const RESOLVED_ROUNDINGS: f64 = 100.0;

bundle! {
    /// What is known of the integral of one array: over each interval along a leading axis, or over all of them.
    #[derive(Copy)]
    pub(super) struct Sums<'b> {
        pub value: Value<'b>,
        pub error: Value<'b>,
        /// The integral of the integrand's magnitude.
        pub magnitude: Value<'b>,
    }
}

impl Sums<'_> {
    fn total(self) -> Self {
        self.each(&mut |x| x.sum(&[0]))
    }
}

bundle! {
    pub(super) struct Tolerance<'b> {
        /// One for each array.
        pub absolute: Vec<Value<'b>>,
        pub relative: Value<'b>,
    }
}

bundle! {
    /// Each interval has a slot along the leading axis. The first starts with all positions.
    pub(super) struct Intervals<'b> {
        goes_on: Value<'b>,
        pub count: Value<'b>,
        worst: Value<'b>,
        pub centres: Value<'b>,
        pub radii: Value<'b>,
        sums: Vec<Sums<'b>>,
    }
}

impl<'b> Intervals<'b> {
    pub fn totals(&self) -> Vec<Sums<'b>> {
        self.sums.iter().map(|sums| sums.total()).collect()
    }
}

pub(super) struct Bisection<'a, 'b> {
    pub integrand: Integrand<'a, 'b>,
    pub pulses: Option<&'a Pulses>,
    pub max_intervals: usize,
}

impl<'b> Bisection<'_, 'b> {
    /// The sums for each array, and whether all have converged.
    pub fn integrate(&self, tolerance: &Tolerance<'b>) -> (Vec<Sums<'b>>, Value<'b>) {
        let totals = match self.integrand.switches {
            Some(_) => self.in_pieces(tolerance),
            None => self.run(None, tolerance).totals(),
        };
        let misses = totals.iter().zip(self.allowances(&totals, tolerance));
        let misses = misses
            .map(|(total, allowance)| !(total.error.at_most(allowance) & total.value.is_finite()));
        let converged = !any(tolerance.relative.builder, misses);
        (totals, converged)
    }

    /// Sums of zero, with these `leading` axes.
    pub fn zeros(&self, leading: &[usize]) -> Vec<Sums<'b>> {
        let Integrand { program, range, .. } = self.integrand;
        let zeros = |ty: &Type| {
            let zeros =
                range.from.builder.full(&Type::new(ty.dtype, &[leading, &ty.shape].concat()), 0.0);
            Sums { value: zeros, error: zeros, magnitude: zeros }
        };
        program.types_of(&program.outputs).iter().map(zeros).collect()
    }

    /// The intervals of one `piece`, or of the whole range.
    pub fn run(&self, piece: Option<Piece<'b>>, tolerance: &Tolerance<'b>) -> Intervals<'b> {
        let builder = tolerance.relative.builder;
        let slots = self.integrand.range.from.ty().stacked(self.max_intervals);
        let first = Intervals {
            goes_on: flag(builder, true),
            count: builder.index(1),
            worst: builder.index(0),
            centres: builder.full(&slots, 0.0),
            radii: builder.full(&slots, 1.0),
            sums: self.zeros(&[self.max_intervals]),
        };
        repeat_while(
            builder,
            None,
            &first,
            |now| now.goes_on,
            |now| self.step(now, piece, tolerance),
        )
    }

    fn step(
        &self,
        now: Intervals<'b>,
        piece: Option<Piece<'b>>,
        tolerance: &Tolerance<'b>,
    ) -> Intervals<'b> {
        let Intervals { count, worst, centres, radii, .. } = now;
        let Integrand { program, range, captured, .. } = self.integrand;
        let (builder, dtype) = (count.builder, centres.dtype());

        let radius = 0.5 * radii.take(0, worst);
        let halves = centres.take(0, worst) + radius * (2.0 * builder.iota(2).cast(dtype) - 1.0);
        let nodes = halves.as_column() + radius * table(radius, KRONROD_NODES);
        let [points, stretch] = match piece.map(|piece| piece.at(nodes)) {
            Some([positions, inner]) => {
                let [points, outer] = range.at(positions);
                [points, inner * outer]
            }
            None => range.at(nodes),
        };
        let heights =
            batch(builder, program, &[points.merge_with_next(0)], captured, points.ty().len())
                .each(&mut |x| x.split_axis(0, [2, KRONROD_NODES.len()]));
        let missed =
            self.pulses.map(|all| self.integrand.missed(all, (piece, halves, radius), &heights));
        let extent = points.max(&[1]) + (-points).max(&[1]);
        let is_resolved =
            (RESOLVED_ROUNDINGS * dtype.epsilon() * points.abs().max(&[1])).less(extent);
        let is_first = count.equal(1.0);

        // The halves take the slot of their parent, and the next free one.
        let slots = builder.iota(self.max_intervals);
        let stored = |all: Value<'b>, halves: Value<'b>| {
            let slots = slots.align_left(all.rank());
            all.unless(slots.equal(worst), halves.row(0)).unless(slots.equal(count), halves.row(1))
        };
        let next = |(array, old): (usize, &Sums<'b>)| {
            let mut new = kronrod(heights[array], radius * stretch);
            new.error = missed.iter().fold(new.error, |error, missed| error + missed[array]);
            let is_trusted = (is_resolved | is_first).align_left(new.error.rank());
            new.error = new.error.unless(!is_trusted, new.error.maximum(new.magnitude));
            // After a NaN or an infinity, a number keeps the estimate that it had, and is given up.
            let is_lost = (!new.magnitude.is_finite()).any(&[0]) & !is_first;
            let parent = old.each(&mut |all| 0.5 * all.take(0, worst));
            Sums {
                value: stored(old.value, new.value.unless(is_lost, parent.value)),
                error: stored(old.error, new.error.unless(is_lost, f64::INFINITY)),
                magnitude: stored(old.magnitude, new.magnitude.unless(is_lost, parent.magnitude)),
            }
        };
        let sums = Vec::from_iter(now.sums.iter().enumerate().map(next));
        let (centres, radii) = (stored(centres, halves), stored(radii, radius.broadcast(&[2])));
        let next = Intervals { count: count + 1.0, centres, radii, sums, ..now };

        let urgencies = next.sums.iter().zip(self.allowances(&next.totals(), tolerance));
        let urgency = urgencies.fold(centres.full_like(0.0), |greatest, (&sums, allowance)| {
            greatest.maximum(Self::urgency(sums, allowance, count).cast(dtype))
        });
        let goes_on = (-urgency).less(0.0).any(&[0]) & next.count.less(self.max_intervals as f64);
        Intervals { goes_on, worst: urgency.arg_extreme(Reduction::Max, 0), ..next }
    }

    /// For each interval, a measure of its errors in the numbers that have not converged. It is zero if all have.
    ///
    /// The steps serve in turn the numbers that are farthest from converging and those that are nearest, so
    /// one that never converges cannot take all the intervals.
    fn urgency(sums: Sums<'b>, allowance: Value<'b>, count: Value<'b>) -> Value<'b> {
        let total = sums.total();
        let is_open = allowance.less(total.error) & total.error.is_finite();
        let excess = (total.error / allowance).minimum(1e30);
        let weight = excess.unless((count & 1.0).equal(1.0), 1.0 / excess);
        let shares = (sums.error / total.error * weight).unless(!is_open, 0.0);
        shares.max(&Shape::from_iter(1..shares.rank()))
    }

    /// The error that is tolerated in each of these `totals`.
    pub fn allowances(&self, totals: &[Sums<'b>], tolerance: &Tolerance<'b>) -> Vec<Value<'b>> {
        let allowance = |(total, absolute): (&Sums<'b>, &Value<'b>)| {
            let dtype = total.value.dtype();
            let epsilon = dtype.epsilon().max(self.integrand.range.from.dtype().epsilon());
            let rounding = 2.0 * LEAST_ROUNDINGS * epsilon * total.magnitude;
            (tolerance.relative.cast(dtype) * total.value.abs())
                .maximum(rounding)
                .maximum(absolute.cast(dtype))
        };
        totals.iter().zip(&tolerance.absolute).map(allowance).collect()
    }
}

/// The sums over some intervals, from the integrand's `heights` at their nodes and the `lengths` that a weight of 1
/// stands for there. Both have an axis for the intervals and one for the nodes.
fn kronrod<'b>(heights: Value<'b>, lengths: Value<'b>) -> Sums<'b> {
    let (dtype, rank) = (heights.dtype(), heights.rank());
    let terms = lengths.cast(dtype).align_left(rank).binary(Binary::MulAbsorbing, heights);
    let rule =
        |weights, terms: Value<'b>| (table(terms, weights).align_left(rank - 1) * terms).sum(&[1]);
    let (value, magnitude) = (rule(KRONROD_WEIGHTS, terms), rule(KRONROD_WEIGHTS, terms.abs()));
    let variation = rule(KRONROD_WEIGHTS, (terms - 0.5 * value.insert_axis(1)).abs());
    // Where the rules nearly agree, Kronrod's is far better than their difference. Where not, it may be worse.
    let ratio = (200.0 * (value - rule(EMBEDDED_WEIGHTS, terms)).abs() / variation).minimum(1.0);
    let error = (variation * ratio * ratio.sqrt()).unless(variation.equal(0.0), 0.0);
    Sums { value, error: error.maximum(LEAST_ROUNDINGS * dtype.epsilon() * magnitude), magnitude }
}

/// A vector of `numbers` with the element type of `like`.
fn table<'b>(like: Value<'b>, numbers: &[f64]) -> Value<'b> {
    like.builder.array(&[numbers.len()], Data::from_f64s(like.dtype(), numbers.iter().copied()))
}
