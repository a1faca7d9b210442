//! How a crossing moves: its place is a root of its level, and has that root's derivatives.

use crate::integrate::bundle::Bundle;
use crate::integrate::tangents::slope_at;
use crate::integrate::vector::{any, flag};
use crate::ir::{Mark, Shape, Value};

/// The highest derivative that is right across a surface that moves.
const ORDER: u8 = 2;

/// Zero, with the derivatives of the root that the one `chosen` element of the `levels` has `at` this point.
///
/// Each round of the chord method makes one more of them right.
pub(in crate::integrate) fn delay_of_root<'b>(
    at: Value<'b>,
    levels: &dyn Fn(Value<'b>) -> Vec<Value<'b>>,
    chosen: &[Value<'b>],
) -> Value<'b> {
    let (mut delay, speeds) = (at.full_like(0.0), slope_at(at, levels));
    for _ in 0..ORDER {
        for (i, level) in levels(at + delay).into_iter().enumerate() {
            let is_root =
                chosen[i] & level.is_finite() & speeds[i].is_finite() & !speeds[i].equal(0.0);
            let shift = (level - level.detached()) / speeds[i].unless(!is_root, f64::INFINITY);
            let shift = shift.unless(!is_root, 0.0).sum(&Shape::from_iter(0..level.rank()));
            delay = delay - shift.cast(delay.dtype());
        }
    }
    delay.mark(Mark::Singular { order: ORDER + 1 }, &[delay])
}

/// The flags, with all cleared but the first that is set.
pub(in crate::integrate) fn first_of<'b>(flags: &Vec<Value<'b>>) -> Vec<Value<'b>> {
    let builder = flags[0].builder;
    let mut is_taken = flag(builder, false);
    flags.each(&mut |array| {
        let row = array.reshape(&[array.ty().len()]);
        let first = (row.positions(0).equal(row.first_true(0)) & !is_taken).reshape(&array.shape());
        is_taken = is_taken | any(builder, [array]);
        first
    })
}
