//! Running a function of plain arrays on other types.
//!
//! The function is traced once. Each step of its program is then replayed on [`Item`]s, through the
//! rule that is registered for the types of its operands. What the rules do is recorded in its turn,
//! so the result is an ordinary program that every transform understands.

mod adaptive;
mod containers;
mod control;
mod custom;
mod facts;
mod item;
mod missing;
mod operation;
mod registry;
mod replay;
mod structural;
mod traits;

pub use item::Item;
pub use operation::Operation;
pub use registry::{Key as RuleKey, RULES, Registration};
pub use traits::{ArrayLike, Operands, Overload};

use crate::error::{blaming, user_site};
use crate::hi::{Layout, flatten};
use crate::run::{Arguments, Closure, apply, trace};
use crate::transform::trace_function;
use replay::Replay;

/// The name of every trace that is opened here.
const NAME: &str = "overload";

/// Runs `f`, which was written for plain arrays, on values that stand for them.
///
/// `x` has the structure of the argument of `f`, with [`ArrayLike`] values in place of any of its
/// arrays. Each operation on those goes through the [`rules`](macro@crate::rules) of their type.
/// The result needs its type stated: wherever it depends on such a value, it is one.
///
/// # Panics
/// If a rule is missing, or refuses its operands. The message names the line in `f`.
///
/// ```
/// use covector::types::Unitful;
/// use covector::{Array, overload};
///
/// fn pace((distance, time): &(Array, Array)) -> Array {
///     time / distance.abs()
/// }
///
/// let run: (Unitful, Unitful) = ("10 km".parse()?, "45 min".parse()?);
/// let pace: Unitful = overload(pace, &run);
/// assert_eq!(pace.to_string(), "4.5 min/km");
/// # Ok::<(), covector::Error>(())
/// ```
#[track_caller]
pub fn overload<X: Overload, Y: Overload>(f: impl FnOnce(&X::Plain) -> Y::Plain, x: &X) -> Y {
    let (at, mut items) = (user_site(), Vec::new());
    let meta = x.to_items(&mut items);
    let plain = Layout { meta, types: items.iter().map(Item::plain_type).collect() };
    let (Closure { program, captured }, output) = trace_function(NAME, f, &plain);
    items.extend(captured.into_iter().map(Item::captured));

    // One trace around all the rules lets their steps fuse.
    let (replayed, kinds) = trace(NAME, Arguments::Unknown, &[], |_| {
        let results = Replay::default().program(&program, &items);
        let y = blaming(at, || Y::from_items(&output.meta, &mut results.into_iter()));
        let mut results = Vec::new();
        y.to_items(&mut results);
        let (kinds, leaves) = flatten(&results);
        (leaves, kinds)
    });
    let leaves = apply(&replayed.captured, |builder, x| replayed.program.inline(builder, x));
    Y::from_items(&output.meta, &mut kinds.raise::<Vec<Item>>(leaves).into_iter())
}
