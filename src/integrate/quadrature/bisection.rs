//! The loop of adaptive quadrature. Each step halves the worst interval, and applies the 21-point rule of
//! Gauss and Kronrod to both halves. The rule and its error estimate are those of QUADPACK's `qk21`.

use super::range::Range;
use crate::autodiff::batch;
use crate::composite::coefficients::{EMBEDDED_WEIGHTS, KRONROD_NODES, KRONROD_WEIGHTS};
use crate::ir::{Binary, DType, Data, Loop, Program, Reduction, Shape, Sweep, Type, Value};

/// An error is at least this many ε of the integral of the magnitude. Twice that is always tolerated.
const LEAST_ROUNDINGS: f64 = 10.0;
/// The nodes of an interval are told apart if it is longer than this many ε of its distance from zero.
const RESOLVED_ROUNDINGS: f64 = 100.0;

/// What is known of the integral of one array: over each interval along a leading axis, or over all of them.
#[derive(Clone, Copy)]
pub(super) struct Sums<'b> {
    pub value: Value<'b>,
    pub error: Value<'b>,
    /// The integral of the integrand's magnitude.
    pub magnitude: Value<'b>,
}

impl<'b> Sums<'b> {
    fn each(values: &[Value<'b>]) -> Vec<Self> {
        values.chunks(3).map(|x| Self { value: x[0], error: x[1], magnitude: x[2] }).collect()
    }

    fn parts(self) -> [Value<'b>; 3] {
        [self.value, self.error, self.magnitude]
    }

    fn map(self, f: impl Fn(Value<'b>) -> Value<'b>) -> Self {
        Self { value: f(self.value), error: f(self.error), magnitude: f(self.magnitude) }
    }

    fn total(self) -> Self {
        self.map(|x| x.sum(&[0]))
    }
}

/// Everything about an integral that is fixed when it is traced.
#[derive(Clone, Copy)]
pub(super) struct Bisection<'p> {
    pub integrand: &'p Program,
    pub relative: f64,
    pub max_intervals: usize,
}

impl Bisection<'_> {
    /// The sums for each array, and whether all have converged. The `operands` are the ends, the scale, an
    /// absolute tolerance for each array, and what the integrand captures.
    pub fn run<'b>(self, operands: &[Value<'b>]) -> (Vec<Sums<'b>>, Value<'b>) {
        let builder = operands[0].builder;
        // Each interval has a slot for its centre and one for its radius. The first holds the whole range.
        let slots = Type::new(operands[0].dtype(), &[self.max_intervals]);
        let mut carries =
            vec![builder.scalar(DType::Bool, 1.0), builder.index(1), builder.index(0)];
        carries.extend([builder.full(&slots, 0.0), builder.full(&slots, 1.0)]);
        for ty in self.integrand.types_of(&self.integrand.outputs) {
            carries.extend([builder.full(&ty.stacked(self.max_intervals), 0.0); 3]);
        }
        let first = Loop { carries: &carries, streams: &[], captured: operands };
        let last =
            builder.scan(Sweep::WHILE, first, |_, step| self.step(step.carries, step.captured));

        let totals = Vec::from_iter(Sums::each(&last[5..]).into_iter().map(Sums::total));
        let converged =
            totals.iter().zip(&operands[3..]).fold(carries[0], |all, (total, &absolute)| {
                let is_met =
                    total.error.at_most(self.allowance(*total, absolute)) & total.value.is_finite();
                all & !(!is_met).any(&Shape::from_iter(0..is_met.rank()))
            });
        (totals, converged)
    }

    /// The carries are whether to go on, the number of intervals, the worst of them, their centres, their radii,
    /// and their sums.
    fn step<'b>(self, carries: &[Value<'b>], operands: &[Value<'b>]) -> Vec<Value<'b>> {
        let [count, worst, centres, radii] = [1, 2, 3, 4].map(|i| carries[i]);
        let (builder, dtype) = (count.builder, centres.dtype());
        let range = Range { from: operands[0], to: operands[1], scale: operands[2] };
        let (tolerances, captured) = operands[3..].split_at(self.integrand.outputs.len());

        let radius = 0.5 * radii.take(0, worst);
        let halves = centres.take(0, worst) + radius * (2.0 * builder.iota(2).cast(dtype) - 1.0);
        let [points, stretch] =
            range.at(halves.as_column() + radius * table(radius, KRONROD_NODES));
        let heights = batch(
            builder,
            self.integrand,
            &[points.merge_with_next(0)],
            captured,
            points.ty().len(),
        );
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
        let mut next = vec![stored(centres, halves), stored(radii, radius.broadcast(&[2]))];
        let mut urgency = centres.full_like(0.0);
        for ((old, heights), &absolute) in
            Sums::each(&carries[5..]).into_iter().zip(heights).zip(tolerances)
        {
            let mut new =
                kronrod(heights.split_axis(0, [2, KRONROD_NODES.len()]), radius * stretch);
            let is_trusted = (is_resolved | is_first).align_left(new.error.rank());
            new.error = new.error.unless(!is_trusted, new.error.maximum(new.magnitude));
            // After a NaN or an infinity, a number keeps the estimate that it had, and is given up.
            let is_lost = (!new.magnitude.is_finite()).any(&[0]) & !is_first;
            let parent = old.map(|all| 0.5 * all.take(0, worst));
            let sums = Sums {
                value: stored(old.value, new.value.unless(is_lost, parent.value)),
                error: stored(old.error, new.error.unless(is_lost, f64::INFINITY)),
                magnitude: stored(old.magnitude, new.magnitude.unless(is_lost, parent.magnitude)),
            };
            urgency = urgency.maximum(self.urgency(sums, absolute, count).cast(dtype));
            next.extend(sums.parts());
        }
        let count = count + 1.0;
        let goes_on = (-urgency).less(0.0).any(&[0]) & count.less(self.max_intervals as f64);
        [vec![goes_on, count, urgency.arg_extreme(Reduction::Max, 0)], next].concat()
    }

    /// For each interval, a measure of its errors in the numbers that have not converged. It is zero if all have.
    ///
    /// The steps serve in turn the numbers that are farthest from converging and those that are nearest, so
    /// one that never converges cannot take all the intervals.
    fn urgency<'b>(self, sums: Sums<'b>, absolute: Value<'b>, count: Value<'b>) -> Value<'b> {
        let total = sums.total();
        let allowance = self.allowance(total, absolute);
        let is_open = allowance.less(total.error) & total.error.is_finite();
        let excess = (total.error / allowance).minimum(1e30);
        let weight = excess.unless((count & 1.0).equal(1.0), 1.0 / excess);
        let shares = (sums.error / total.error * weight).unless(!is_open, 0.0);
        shares.max(&Shape::from_iter(1..shares.rank()))
    }

    fn allowance<'b>(self, total: Sums<'b>, absolute: Value<'b>) -> Value<'b> {
        let dtype = total.value.dtype();
        let epsilon = dtype.epsilon().max(self.integrand[self.integrand.inputs[0]].dtype.epsilon());
        let rounding = 2.0 * LEAST_ROUNDINGS * epsilon * total.magnitude;
        (self.relative * total.value.abs()).maximum(rounding).maximum(absolute.cast(dtype))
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
