//! The back ends, the arrays that they share, and the choice among them.

pub(crate) mod allocation;
mod cpu;
mod device;
mod executable;
mod fourier;
mod placement;
mod pool;
mod profile;
mod reference;
mod storage;
mod usage;
#[cfg_attr(not(feature = "vulkan"), path = "no_vulkan.rs")]
mod vulkan;

pub use device::{Device, with_device};
pub(crate) use executable::Executable;
#[cfg(feature = "mpi")]
pub(crate) use placement::set_rank_on_node;
pub(crate) use pool::without_pooling;
pub use profile::{KernelProfile, Profile, profile};
pub use reference::find_nan;
pub(crate) use reference::is_finding_nan;
pub(crate) use storage::Storage;
pub use usage::{Usage, measure};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Every lock in covector guards a cache or a pool, which a panic leaves usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The order in which arrays sort: NaN is last, and the two zeros are equal.
fn sort_order<T: PartialOrd>(a: T, b: T) -> std::cmp::Ordering {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    a.partial_cmp(&b).unwrap_or_else(|| is_nan(&a).cmp(&is_nan(&b)))
}
