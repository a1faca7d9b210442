//! Memory that holds machine code. No thread can both write and run it.

/// Makes this thread fetch its instructions afresh, since another may have written them.
pub(super) fn synchronise() {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a barrier changes no register and no memory.
    unsafe {
        std::arch::asm!("isb", options(nostack, preserves_flags));
    }
}

#[cfg(not(all(target_os = "macos", target_arch = "aarch64")))]
mod system {
    use memmap2::{Mmap, MmapMut};

    pub struct Pages(Mmap);

    impl Pages {
        /// `None` if the system refuses.
        pub fn new(code: &[u8]) -> Option<Self> {
            let mut pages = MmapMut::map_anon(code.len()).ok()?;
            pages.copy_from_slice(code);
            #[cfg(target_arch = "aarch64")]
            clean_caches(&pages);
            pages.make_exec().ok().map(Self)
        }

        pub fn start(&self) -> *const u8 {
            self.0.as_ptr()
        }
    }

    /// Arm's instruction cache does not see writes. So each line is written back from the data cache, and then dropped
    /// from the instruction caches of all cores.
    #[cfg(target_arch = "aarch64")]
    fn clean_caches(code: &[u8]) {
        use std::arch::asm;
        let cache_type: usize;
        // SAFETY: Linux lets a process read this register, which holds the sizes of the shortest lines.
        unsafe {
            asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack, preserves_flags))
        };
        // The code starts a page, and so a line. A size is the logarithm of a number of words.
        let lines = |field: usize| {
            code.iter().step_by(4 << (cache_type >> field & 15)).map(std::ptr::from_ref)
        };
        // SAFETY: these only maintain caches, for addresses that are mapped.
        unsafe {
            lines(16).for_each(
                |line| asm!("dc cvau, {}", in(reg) line, options(nostack, preserves_flags)),
            );
            asm!("dsb ish", options(nostack, preserves_flags));
            lines(0).for_each(
                |line| asm!("ic ivau, {}", in(reg) line, options(nostack, preserves_flags)),
            );
            asm!("dsb ish", options(nostack, preserves_flags));
        }
    }
}

/// On Apple silicon, code lives in a `MAP_JIT` region, which each thread sees as either writable or executable. A program with
/// the hardened runtime gets one only if it has the entitlement `com.apple.security.cs.allow-jit`.
#[cfg(all(target_os = "macos", target_arch = "aarch64"))]
mod system {
    use libc::{
        MAP_ANON, MAP_FAILED, MAP_JIT, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE, c_void,
    };

    unsafe extern "C" {
        fn sys_icache_invalidate(start: *mut c_void, length: usize);
    }

    pub struct Pages {
        address: usize,
        length: usize,
    }

    impl Pages {
        /// `None` if the system refuses.
        pub fn new(code: &[u8]) -> Option<Self> {
            let (length, protection) = (code.len().max(1), PROT_READ | PROT_WRITE | PROT_EXEC);
            // SAFETY: the region is new and long enough, and this thread runs no emitted code while it may write.
            unsafe {
                let start = libc::mmap(
                    std::ptr::null_mut(),
                    length,
                    protection,
                    MAP_PRIVATE | MAP_ANON | MAP_JIT,
                    -1,
                    0,
                );
                if start == MAP_FAILED {
                    return None;
                }
                libc::pthread_jit_write_protect_np(0);
                start.cast::<u8>().copy_from_nonoverlapping(code.as_ptr(), code.len());
                libc::pthread_jit_write_protect_np(1);
                sys_icache_invalidate(start, length);
                Some(Self { address: start.expose_provenance(), length })
            }
        }

        pub fn start(&self) -> *const u8 {
            std::ptr::with_exposed_provenance(self.address)
        }
    }

    impl Drop for Pages {
        fn drop(&mut self) {
            // SAFETY: `new` mapped this region, and every kernel in it holds these pages.
            unsafe { libc::munmap(self.start().cast_mut().cast(), self.length) };
        }
    }
}

pub(super) use system::Pages;
