//! What things cost on a processor, in the time of one vector addition. A choice between two ways to
//! compute something compares their sums of these.
//!
//! Fixed overheads are [`Threshold`]s, so that tests can make a few elements repay what many would.

use super::{Op, Threshold};

/// A division or a square root.
const DIVISION: usize = 12;
/// The wait for one addition, before the next in the same sum can start.
pub(crate) const LATENCY: usize = 8;

/// Loading or storing one lane by itself: from a cache; from memory, if the lanes are `STREAM` bytes apart; and
/// if each is on another `PAGE`.
const LANE: usize = 2;
const STREAMED_LANE: usize = 4;
const FAR_LANE: usize = 6;
const STREAM: usize = 256;
const PAGE: usize = 4096;
/// Writing an element and reading it back, in a loop that takes one lane at a time.
pub(crate) const SCALAR_ROUND_TRIP: usize = 12;
/// Storing a vector, and loading it in another kernel.
pub(crate) const ROUND_TRIP: usize = 32;
/// The sizes of a core's own two caches.
const NEAREST_CACHE: usize = 32 << 10;
pub(crate) const CACHE: usize = 512 << 10;
/// Passing over `FAR` bytes or more of an array that is larger than those.
const JUMP: usize = 32;
const FAR: usize = 1024;

/// Testing a mask, and branching on it.
pub(crate) const BRANCH: Threshold = Threshold { usual: 16, small: 2 };
/// Counting one trip of a loop, and moving its pointers.
pub(crate) const TRIP: usize = 2;
/// Entering and leaving a loop.
pub(crate) const LOOP: Threshold = Threshold { usual: 16, small: 0 };
/// Calling a kernel's code.
pub(crate) const CALL: Threshold = Threshold { usual: 60, small: 0 };
/// Calling one of a tile's kernels.
pub(crate) const TILE_CALL: Threshold = Threshold { usual: 500, small: 0 };
/// Finding a kernel's operands, and checking their bounds.
pub(crate) const LAUNCH: Threshold = Threshold { usual: 800, small: 0 };
/// Handing work to another thread.
pub(crate) const HANDOVER: usize = 1 << 15;

/// An instruction that does not touch memory.
pub(crate) fn arithmetic(op: &Op) -> usize {
    match op {
        Op::Constant(_) | Op::Carry | Op::Update | Op::Last => 0,
        Op::Div | Op::DivAbsorbing | Op::Sqrt => DIVISION,
        _ => 1,
    }
}

/// An access to `lanes` elements that are `apart` by some bytes, in an array of this `size`.
pub(crate) fn lane_by_lane(lanes: usize, apart: usize, size: usize) -> usize {
    lanes
        * match apart {
            PAGE.. => FAR_LANE,
            STREAM.. if size > CACHE => STREAMED_LANE,
            _ => LANE,
        }
}

/// Passing over some `bytes` between two accesses, in an array of this `size`.
pub(crate) fn jump(bytes: usize, size: usize) -> usize {
    if size > CACHE { JUMP * bytes.min(FAR) / FAR } else { 0 }
}

/// Adding a vector to a sum that is not in a register, but in an array of this `size`.
pub(crate) fn sum_in_memory(size: usize) -> usize {
    if size < NEAREST_CACHE { 3 } else { 6 }
}

/// Arithmetic of this `cost` on some vectors. Those that are alone in their `blocks` wait for their own results.
pub(crate) fn side_by_side(cost: usize, vectors: usize, blocks: usize) -> usize {
    cost * (2 * vectors + blocks) / 2
}

/// Passing an array of this size from one kernel to another, apart from the stores and loads themselves.
pub(crate) fn scratch(bytes: usize) -> usize {
    /// Beyond this, memory is worth saving even at some cost in time.
    const SCARCE: usize = 32 << 20;
    match bytes {
        ..=NEAREST_CACHE => 0,
        _ if bytes <= CACHE => bytes / 4,
        _ if bytes <= SCARCE => bytes / 2,
        _ => bytes.saturating_mul(2),
    }
}

/// The first of the candidates that take the least `time`. A test may choose any other.
pub(super) fn cheapest<T>(mut candidates: Vec<T>, time: impl Fn(&T) -> usize) -> Option<T> {
    if candidates.len() <= 1 {
        return candidates.pop();
    }
    #[cfg(test)]
    if let Some(position) =
        super::Options::current().trial.as_ref().and_then(|trial| trial.pick(candidates.len()))
    {
        return Some(candidates.swap_remove(position));
    }
    candidates.into_iter().min_by_key(time)
}
