//! Holding the parameters that `fix` selects.

use super::NAME;
use crate::composite::greatest;
use crate::hi::{Floats, Layout, flatten, numbers, packed, precision};
use crate::ir::{DType, Problem, Value};
use crate::run::{Leaf, apply};
use crate::solve::dense::probe;
use crate::solve::space::{flat, max_norm, refuse};
use crate::solve::staged::filled;
use crate::solve::unknowns::Unknowns;
use crate::transform::{Jit, stop_gradient, vjp};
use std::cell::Cell;

/// A function that selects parameters. It gives their arrays, and the number of coordinates that they have.
pub(super) type Selector<'a> = dyn Fn(&Unknowns) -> (Vec<Leaf>, usize) + 'a;

/// 1 for each coordinate that no selection depends on at the `start`, and 0 for the rest. It is empty if there
/// are no `selectors`.
pub(super) fn free_flags(selectors: &[Box<Selector>], start: &Unknowns) -> Floats {
    if selectors.is_empty() {
        return Floats::default();
    }
    let ones = Floats(filled(&start.space.step.types, 1.0));
    selectors.iter().fold(ones, |free, select| without(free, select, &stop_gradient(start)))
}

fn without(free: Floats, select: &Selector, start: &Unknowns) -> Floats {
    let (at, selected) = (start.space.at, Cell::new(0));
    // The slopes of a sum with arbitrary weights do not cancel.
    let slopes = |x: &Unknowns| {
        let floats = |x: &Unknowns| {
            let (arrays, count) = select(x);
            selected.set(count);
            Floats::of(&Floats(arrays))
        };
        let (selection, pullback) = vjp(floats, x);
        let layout: Layout<usize> = flatten(&selection).0;
        pullback.pull(&layout.with_numbers(probe(layout.len()).into_iter().map(|x| 2.0 + x)))
    };
    let slopes = Jit::new(NAME, slopes).call(start);
    if slopes.0.iter().any(Leaf::is_traced) {
        return Floats(apply(free.0.iter().chain(&slopes.0), |_, values| {
            let (free, slopes) = values.split_at(slopes.0.len());
            let dtype = precision(&start.space.step.types);
            let held = (!packed(slopes, &[], dtype).equal(0.0)).cast(DType::I32).sum(&[0]);
            let is_wrong = held.equal(0.0) | !held.at_most(selected.get() as f64);
            let problem = Problem::Stated("needs a function that returns parameters as they are");
            let flags =
                free.iter().zip(slopes).map(|(free, slope)| free.unless(!slope.equal(0.0), 0.0));
            flags.map(|flags| flags.check("fix", problem, is_wrong, None)).collect()
        }));
    }
    let slopes = flat(&slopes, at);
    let (held, selected) = (slopes.iter().filter(|&&slope| slope != 0.0).count(), selected.get());
    if held == 0 || held > selected {
        let problem = format!(
            "needs a function that returns parameters as they are, but its {selected} numbers \
             depend on {held} of them"
        );
        refuse("fix", at, problem);
    }
    let flags = flat(&free, at)
        .into_iter()
        .zip(slopes)
        .map(|(free, slope)| if slope == 0.0 { free } else { 0.0 });
    start.space.step.with_numbers(flags)
}

/// The same `end`, but it is an error if the free parameters, or a bound, have moved a selection after all.
///
/// The height of a level pose depends on one number of its twist, but on others too once it tilts.
pub(super) fn check_held(select: &Selector, start: &Unknowns, end: Unknowns) -> Unknowns {
    // A step of zero may still round, as when it scales a quaternion to unit length.
    let rounding = |dtype: DType| dtype.epsilon().powf(0.75);
    let (at, select) =
        (start.space.at, Jit::new(NAME, |x: &Unknowns| Floats::of(&Floats(select(x).0))));
    let (before, after) = (select.call(start), select.call(&end));
    if after.0.iter().any(Leaf::is_traced) {
        return end.with(apply(before.0.iter().chain(&after.0).chain(&end.arrays), |_, values| {
            let (pairs, end) = values.split_at(2 * before.0.len());
            let has_moved = pairs.iter().zip(&pairs[before.0.len()..]).map(|(&old, &new)| {
                (rounding(old.dtype()) * greatest(&[old])).less(greatest(&[new - old]))
            });
            let Some(has_moved) = has_moved.reduce(|a: Value, b| a | b) else { return end.to_vec() };
            let problem = Problem::Stated(
                "cannot hold what it selects, since steps in the other parameters moved it; select a \
                 whole field, or make this a parameter by itself",
            );
            end.iter().map(|x| x.check("fix", problem, has_moved, None)).collect()
        }));
    }
    let arrays = numbers(&before, at).into_iter().zip(numbers(&after, at));
    for ((before, after), leaf) in arrays.zip(&before.0) {
        let allowed = rounding(leaf.dtype()) * max_norm(&before);
        if let Some((old, new)) =
            before.into_iter().zip(after).find(|(old, new)| (new - old).abs() > allowed)
        {
            let problem = format!(
                "cannot hold what it selects: a bound, or steps in the other parameters, moved it from {old} \
                 to {new}; select a whole field, or make this a parameter by itself"
            );
            refuse("fix", at, problem);
        }
    }
    end
}
