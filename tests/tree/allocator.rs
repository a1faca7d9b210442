//! The system's allocator, with a count and a limit for each thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static BYTES: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
    static REQUESTED: Cell<usize> = const { Cell::new(0) };
    /// The bytes that may still be taken, and the most that freeing memory can bring that back to.
    static ROOM: Cell<(isize, isize)> = const { Cell::new(UNLIMITED) };
}

/// The library takes it that a smaller request is granted.
const LEAST_REFUSED: usize = 1 << 20;

const UNLIMITED: (isize, isize) = (isize::MAX, isize::MAX);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: isize) {
    let (held, peak) = BYTES.get();
    REQUESTED.set(REQUESTED.get().wrapping_add(change.max(0) as usize));
    BYTES.set((held + change, peak.max(held + change)));
    let (room, most) = ROOM.get();
    ROOM.set((room.saturating_sub(change).min(most), most));
}

// SAFETY: each method passes its arguments to the system's allocator as they are.
#[expect(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size();
        if size >= LEAST_REFUSED && size as isize > ROOM.get().0 {
            return std::ptr::null_mut();
        }
        count(size as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The most that `f` adds to this thread's memory.
pub fn peak_growth(f: impl FnOnce()) -> f64 {
    let (before, _) = BYTES.get();
    BYTES.set((before, before));
    f();
    (BYTES.get().1 - before) as f64
}

/// All the bytes that `f` asks for, whether or not it keeps them.
pub fn bytes_requested(f: impl FnOnce()) -> usize {
    let before = REQUESTED.get();
    f();
    REQUESTED.get() - before
}

/// Runs `f` with room for so many more `bytes` on this thread.
pub fn with_room<T>(bytes: usize, f: impl FnOnce() -> T) -> T {
    ROOM.set((bytes as isize, bytes as isize));
    let result = f();
    ROOM.set(UNLIMITED);
    result
}
