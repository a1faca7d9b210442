//! Host arrays that have been dropped, kept for the next that is as long.
//!
//! The system clears fresh pages one fault at a time, which takes longer than most kernels.

use super::lock;
use crate::error::{Result, scoped};
use crate::ir::{DType, Data};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Mutex;

/// The allocator is quick with arrays of fewer bytes than this.
const LEAST_BYTES: usize = 32 << 10;
/// Above this, a new array displaces as many bytes of old ones, so that the pool adds no more to
/// the peak.
const SPARE_BYTES: usize = 128 << 20;
const MOST_BYTES: usize = 1 << 30;
const MOST_ARRAYS: usize = 256;

struct Pool {
    /// The oldest first.
    arrays: VecDeque<Data>,
    bytes: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { arrays: VecDeque::new(), bytes: 0 });

fn bytes(data: &Data) -> usize {
    data.len() * data.dtype().bytes()
}

impl Pool {
    /// Returns what it has given up, to be freed once the lock is.
    fn shrink_to(&mut self, most_bytes: usize) -> Vec<Data> {
        let mut freed = Vec::new();
        while self.bytes > most_bytes || self.arrays.len() > MOST_ARRAYS {
            let oldest = self.arrays.pop_front().expect("its bytes are counted");
            self.bytes -= bytes(&oldest);
            freed.push(oldest);
        }
        freed
    }
}

/// An array that holds anything.
pub(super) fn take(dtype: DType, len: usize) -> Result<Data> {
    let needed = len.saturating_mul(dtype.bytes());
    if needed < LEAST_BYTES {
        return Data::zeros(dtype, len);
    }
    let mut pool = lock(&POOL);
    let newest = pool.arrays.iter().rposition(|data| (data.dtype(), data.len()) == (dtype, len));
    if let Some(data) = newest.and_then(|position| pool.arrays.remove(position)) {
        pool.bytes -= needed;
        return Ok(data);
    }
    drop(pool);
    displace(needed);
    let data = Data::zeros(dtype, len).or_else(|_| {
        clear();
        Data::zeros(dtype, len)
    })?;
    #[cfg(target_os = "linux")]
    prefer_huge_pages(&data);
    Ok(data)
}

/// Frees old arrays in place of new ones of this many `bytes`.
pub(super) fn displace(bytes: usize) {
    let mut pool = lock(&POOL);
    let kept = pool.bytes.saturating_sub(bytes).max(SPARE_BYTES);
    let displaced = pool.shrink_to(kept);
    drop((pool, displaced));
}

/// Frees every array, for an allocation that has been refused.
pub(super) fn clear() {
    lock(&POOL).shrink_to(0);
}

/// Large pages take fewer faults to fill, and fewer lookups to stride through.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn prefer_huge_pages(data: &Data) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = data.address().next_multiple_of(HUGE_PAGE);
    let len = (data.address() + bytes(data)).saturating_sub(start) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range is within the array, and this advice changes nothing that a program can
        // read. If it is refused, the pages stay small.
        unsafe { libc::madvise(std::ptr::without_provenance_mut(start), len, libc::MADV_HUGEPAGE) };
    }
}

thread_local! {
    static IS_KEEPING: Cell<bool> = const { Cell::new(true) };
}

/// Runs `f`, and frees the arrays that it drops. That is for work that promises a low peak.
pub(crate) fn without_pooling<T>(f: impl FnOnce() -> T) -> T {
    scoped(&IS_KEEPING, false, f)
}

pub(super) fn give(data: Data) {
    if (LEAST_BYTES..=MOST_BYTES).contains(&bytes(&data)) && IS_KEEPING.get() {
        let mut pool = lock(&POOL);
        pool.bytes += bytes(&data);
        pool.arrays.push_back(data);
        let displaced = pool.shrink_to(MOST_BYTES);
        drop((pool, displaced));
    }
}
