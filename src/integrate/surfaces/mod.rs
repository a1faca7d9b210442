//! The surfaces at which a traced function may jump, for the solvers and for quadrature.
//!
//! | job | files |
//! |---|---|
//! | finding the switches in a program, and holding them fixed | `switches`, with `ranks` and `inlining` |
//! | passing over what only decides a failure | `liveness` |
//! | finding where a path first crosses one | `locate`, with `bounds` and `trends` |
//! | how that crossing moves | `delay` |
//! | the same for jumps that cannot be held, such as those in a loop | `hidden`, with `decisions` |
//! | finding smooth pulses, which have no surface | `pulses`, with `sites`, `shapes` and `tails` |

mod bounds;
mod decisions;
mod delay;
mod hidden;
mod inlining;
mod liveness;
mod locate;
mod pulses;
mod ranks;
mod shapes;
mod sites;
mod switches;
mod tails;
mod trends;

pub(super) use delay::{delay_of_root, first_of};
pub(super) use hidden::{Jump, Shore, hides_jumps, nudge};
pub(super) use locate::{Locator, Sample};
pub(super) use pulses::{Pulses, Suspects, excess};
pub(super) use switches::{Reading, Switches};
