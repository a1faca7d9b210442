//! A count of what ran where.

use std::cell::Cell;

macro_rules! usage {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// The work that [`measure`] saw.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        #[non_exhaustive]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        pub struct Usage {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl Usage {
            fn since(self, earlier: Self) -> Self {
                Self { $($field: self.$field - earlier.$field,)* }
            }
        }
    };
}

usage! {
    /// Programs compiled, because they were not in the cache.
    compilations,
    /// Steps run by the reference back end.
    reference_steps,
    /// Kernels and matrix products run on the CPU.
    cpu_kernels,
    /// Bytes that compiled programs took for their results and scratch space, over all their runs.
    bytes_allocated,
    /// Steps of compiled programs that the host ran by itself: a large factorisation or triangular solve,
    /// `on_host`, or an exchange between ranks. A Vulkan device waits for each.
    host_steps,
    /// Vulkan dispatches.
    dispatches,
    /// Vulkan commands that copy, within the device or between it and the host.
    copies,
    /// Vulkan barriers, at each of which the device lets the commands before it end.
    barriers,
    /// Vulkan submissions.
    submissions,
    /// Runs on Vulkan that submitted the commands of an earlier run again.
    replays,
    /// Bytes copied from the host to a Vulkan device.
    bytes_uploaded,
    /// Bytes copied from a Vulkan device to the host.
    bytes_downloaded,
}

thread_local! {
    static TOTAL: Cell<Usage> = Cell::default();
}

/// Runs `f`, and reports the work that it started from this thread.
///
/// ```
/// use covector::{Array, Device, jit, measure, with_device};
///
/// let f = jit(|x: &Array| (2.0 * x).sin() + x);
/// let x = Array::from([1.0, 2.0, 3.0]);
/// let (_, usage) = with_device(Device::Cpu, || measure(|| f(&x)));
/// assert_eq!(usage.cpu_kernels, 1);
/// ```
pub fn measure<T>(f: impl FnOnce() -> T) -> (T, Usage) {
    let before = TOTAL.get();
    let result = f();
    (result, TOTAL.get().since(before))
}

pub(super) fn count(update: impl FnOnce(&mut Usage)) {
    let mut total = TOTAL.get();
    update(&mut total);
    TOTAL.set(total);
}
