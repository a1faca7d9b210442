//! Sharing independent work among threads.

use super::settings::settings;
use crate::backend::lock;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};

/// A piece of fewer vector operations than this takes less time than waking a thread.
const LEAST_PIECE: usize = 1 << 16;
/// Several pieces each let the others make up for a thread that starts late.
const PIECES_EACH: usize = 8;

/// The threads that help the caller. There are none if the system refuses to start them.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let count = Some(count() - 1).filter(|&count| count > 0)?;
    let builder = ThreadPoolBuilder::new().num_threads(count);
    builder.thread_name(|number| format!("covector-{number}")).build().ok()
});

fn count() -> usize {
    settings().map_or(1, |settings| settings.threads)
}

/// Calls `f` on ranges that cover `0..items`, each of which takes about so many `operations`.
pub(super) fn share(items: usize, operations: usize, f: &(dyn Fn(Range<usize>) + Sync)) {
    match pieces(items, operations, PIECES_EACH) {
        1 => f(0..items),
        pieces => each(pieces, &|piece| f(piece * items / pieces..(piece + 1) * items / pieces)),
    }
}

/// Calls `f` on each of some parts, which [`pieces`] has counted.
pub(super) fn each_of<T: Send>(parts: impl IntoIterator<Item = T>, f: impl Fn(T) + Sync) {
    let parts: Vec<_> = parts.into_iter().map(|part| Mutex::new(Some(part))).collect();
    each(parts.len(), &|piece| lock(&parts[piece]).take().into_iter().for_each(&f));
}

/// How many pieces to cut so many `items` into, with at most `most_each` for each thread.
pub(super) fn pieces(items: usize, operations: usize, most_each: usize) -> usize {
    match items.min(items.saturating_mul(operations) / LEAST_PIECE) {
        0 | 1 => 1,
        _ if count() == 1 => 1,
        worthwhile => worthwhile.min(most_each * count()),
    }
}

/// Calls `f` once on the number of each piece.
pub(super) fn each(pieces: usize, f: &(dyn Fn(usize) + Sync)) {
    let next = AtomicUsize::new(0);
    let work = || {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claims.take_while(|&piece| piece < pieces).for_each(f);
    };
    let Some(helpers) = (pieces > 1).then(|| HELPERS.as_ref()).flatten() else { return work() };
    helpers.in_place_scope(|scope| {
        (1..pieces.min(count())).for_each(|_| scope.spawn(|_| work()));
        work();
    });
}
