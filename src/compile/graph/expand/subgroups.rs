//! A long associative loop over a few numbers, for a GPU.
//!
//! Each lane combines a few neighbouring elements in order, so that a team reads one stretch of memory.
//! The lanes of a team then scan their totals together, and the teams' totals are scanned in the same way.

use crate::autodiff::{batch, in_blocks, reduce_then_scan};
use crate::ir::{Associative, Binary, Builder, Primitive, Slice, Sweep, Value};

const LONG: usize = 4096;
/// The elements that one lane combines.
const BLOCK: usize = 8;
/// So many totals are scanned by one lane.
const FEW: usize = 16;
/// The function is written out once for each doubling of a team, so it must be short.
const MOST_STEPS: usize = 160;
/// With more numbers in an element, the scan would not fit one kernel, and would go through memory.
const MOST_NUMBERS: usize = 4;

pub(super) fn in_parallel<'b>(
    builder: &'b Builder,
    associative: &Associative,
    operands: &[Value<'b>],
    team: usize,
) -> Vec<Value<'b>> {
    let Associative(scan) = associative;
    let steps = scan.body.steps.iter().map(|step| &step.primitive);
    // Lanes past the end run the function on anything, so it must not be able to fail.
    let suits = scan.sweep.length >= LONG
        && scan.carries <= MOST_NUMBERS
        && operands[..scan.carries].iter().all(|carry| carry.ty().len() == 1)
        && steps.clone().all(|own| own.programs().is_empty() && !own.is_fallible())
        && steps.filter(|own| !own.is_view() && !own.is_generated()).count() <= MOST_STEPS;
    if !suits {
        return in_blocks(builder, associative, operands);
    }
    reduce_then_scan(builder, associative, operands, BLOCK, &|totals, operands| {
        across_teams(builder, totals, operands, team)
    })
}

/// Hillis and Steele's scan within each team: `x[i] ← x[i − d] ⊙ x[i]`, for d = 1, 2, 4, …
fn across_teams<'b>(
    builder: &'b Builder,
    associative: &Associative,
    operands: &[Value<'b>],
    team: usize,
) -> Vec<Value<'b>> {
    let (scan, length) = (&associative.0, associative.0.sweep.length);
    if length <= FEW {
        return associative.in_order(builder, operands);
    }
    let ((first, elements, captured), teams) = (scan.split(operands), length.div_ceil(team));
    let combine = |a: &[Value<'b>], b: &[Value<'b>]| {
        batch(builder, &scan.body, &[a, b].concat(), captured, a[0].shape()[0])
    };
    let take = |x: &[Value<'b>], at: Value<'b>| Vec::from_iter(x.iter().map(|x| x.take(0, at)));
    let choose = |condition: Value<'b>, a: &[Value<'b>], b: &[Value<'b>]| {
        let pairs = a.iter().zip(b);
        Vec::from_iter(pairs.map(|(&a, &b)| condition.align_left(b.rank()).select(a, b)))
    };

    let lanes = builder.iota(teams * team);
    let mut x = take(elements, lanes);
    for by in (0..team.ilog2()).map(|power| 1 << power) {
        let earlier = x.iter().map(|&x| builder.apply(Primitive::Rotate { by, team }, &[x]));
        let joined = combine(&Vec::from_iter(earlier), &x);
        x = choose((lanes & (team - 1) as f64).less(by as f64), &x, &joined);
    }
    let ends = Slice { axis: 0, start: team - 1, step: team as isize, len: teams };
    let totals = Vec::from_iter(x.iter().map(|x| x.slice(ends)));
    let outer = associative.over(Sweep::new(teams, false));
    let starts = across_teams(builder, &outer, &[first, &totals, captured].concat(), team);

    // The carries before each element, and after the last.
    let previous = builder.iota(length + 1) - 1.0;
    let own_team = previous.binary(Binary::ShiftRight, f64::from(team.ilog2()));
    let later = combine(&take(&starts[scan.carries..], own_team), &take(&x, previous));
    let carries = choose(previous.less(0.0), first, &later);
    let last = carries.iter().map(|carries| carries.row(length));
    last.chain(carries.iter().map(|carries| carries.narrow(0, 0, length))).collect()
}
