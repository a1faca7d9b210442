//! The integral of a function with switches, as the sum of those between their crossings.

use super::bisection::{Bisection, Sums, Tolerance};
use super::range::Piece;
use super::walk::{CROSSINGS_PER_INTERVAL, Stop};
use crate::integrate::bundle::{Bundle, bundle, repeat_while};
use crate::integrate::vector::{any, flag, zip};
use crate::ir::Value;

bundle! {
    /// A pass over all the pieces.
    struct Pass<'b> {
        totals: Vec<Sums<'b>>,
        /// What the next pass is to tolerate in each piece, and whether there is one.
        tolerance: Tolerance<'b>,
        goes_on: Value<'b>,
    }
}

impl<'b> Bisection<'_, 'b> {
    /// The sums for each array.
    ///
    /// Each piece first gets the whole `tolerance`. If their errors then add up to too much, as where the pieces cancel, a
    /// second pass shares out what the total allows.
    pub fn in_pieces(&self, tolerance: &Tolerance<'b>) -> Vec<Sums<'b>> {
        let builder = tolerance.relative.builder;
        let zeros = self.zeros(&[]);
        let absolute = tolerance
            .absolute
            .iter()
            .zip(&zeros)
            .map(|(x, zero)| zero.value + x.cast(zero.value.dtype()));
        let tolerance = &Tolerance { absolute: absolute.collect(), relative: tolerance.relative };
        let pass = |last: Pass<'b>| {
            let (totals, count) = self.pass(&last.tolerance);
            let allowances = self.allowances(&totals, tolerance);
            let count = |like: Value<'b>| count.cast(like.dtype());
            let is_open = totals.iter().zip(&allowances).zip(&tolerance.absolute).map(
                |((total, &allowance), &absolute)| {
                    let relative = tolerance.relative.cast(absolute.dtype());
                    let of_pieces =
                        relative * total.magnitude + count(absolute) * absolute + allowance;
                    allowance.less(total.error) & total.error.at_most(of_pieces)
                },
            );
            let goes_on = any(builder, is_open);
            let absolute = allowances.each(&mut |allowance| 0.25 * allowance / count(allowance));
            Pass {
                totals,
                tolerance: Tolerance { absolute, relative: tolerance.relative.full_like(0.0) },
                goes_on,
            }
        };
        let first =
            Pass { totals: zeros, tolerance: tolerance.clone(), goes_on: flag(builder, true) };
        repeat_while(builder, Some(2), &first, |pass| pass.goes_on, pass).totals
    }

    /// The sums, and the number of pieces.
    fn pass(&self, tolerance: &Tolerance<'b>) -> (Vec<Sums<'b>>, Value<'b>) {
        let add_piece = |(last, totals): (Stop<'b>, Vec<Sums<'b>>)| {
            let stop = self.integrand.next_stop(&last, CROSSINGS_PER_INTERVAL * self.max_intervals);
            let from = last.clear.unless(!last.is_crossing, -last.clear);
            // All nodes of a sliver may be on a surface, where the integrand may be NaN.
            let is_sliver =
                (stop.clear - from).at_most(2.0 * self.integrand.blur(0.5 * (from + stop.clear)));
            let piece = Piece {
                ends: [from, stop.clear.unless(is_sliver, from)],
                is_crossing: [last.is_crossing, stop.is_crossing],
            };
            // What is lost in the rounding of the total needs no accuracy of its own.
            let absolute = tolerance.absolute.iter().zip(&totals).map(|(absolute, total)| {
                absolute.maximum(
                    total.magnitude * (absolute.dtype().epsilon() / self.max_intervals as f64),
                )
            });
            let tolerance =
                Tolerance { absolute: absolute.collect(), relative: tolerance.relative };
            let sums = self.run(Some(piece), &tolerance).totals();
            (stop, totals.with(zip(&totals.values(), &sums.values(), |total, sum| total + sum)))
        };
        let first = (self.integrand.first_stop(), self.zeros(&[]));
        let (last, totals) = repeat_while(
            tolerance.relative.builder,
            None,
            &first,
            |(stop, _)| !stop.is_last(),
            add_piece,
        );
        (totals, last.crossings + 2.0)
    }
}
