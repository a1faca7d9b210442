//! What the environment asks of the CPU back end.

use crate::error::{Error, Result};
use std::num::NonZeroUsize;
use std::sync::LazyLock;

#[derive(Clone, Copy)]
pub(super) struct Settings {
    /// The bytes in the emitter's widest vectors, or `None` for the interpreter alone.
    pub vector_bytes: Option<usize>,
    /// Whether the user named those, so that nothing else will do.
    pub is_required: bool,
    pub threads: usize,
    /// Whether to tell the length of each emitted kernel's inner loop.
    pub prints_loops: bool,
}

const EXECUTOR: &str = "COVECTOR_CPU";
const THREADS: &str = "COVECTOR_THREADS";
const LOOPS: &str = "COVECTOR_PRINT_LOOPS";
const NEON_BYTES: usize = 16;
const MOST_THREADS: usize = 1024;

pub(super) fn settings() -> Result<Settings> {
    static SETTINGS: LazyLock<Result<Settings>> = LazyLock::new(read);
    SETTINGS.clone()
}

fn read() -> Result<Settings> {
    let available = super::jit::widest_vector();
    let (vector_bytes, is_required) = match text(EXECUTOR).to_ascii_lowercase().as_str() {
        "" | "auto" => (available, false),
        "portable" => (None, false),
        "avx2" => (Some(32), true),
        "avx512" => (Some(64), true),
        "neon" => (Some(NEON_BYTES), true),
        _ => return Err(wrong(EXECUTOR, "`auto`, `avx512`, `avx2`, `neon` or `portable`")),
    };
    if vector_bytes > available || (vector_bytes == Some(NEON_BYTES) && vector_bytes != available) {
        return Err(wrong(EXECUTOR, "an instruction set that this processor has, or `auto`"));
    }
    let threads = match text(THREADS).as_str() {
        "" => std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
        count => (count.parse().ok().filter(|count| (1..=MOST_THREADS).contains(count)))
            .ok_or_else(|| wrong(THREADS, "a whole number from 1 to 1024"))?,
    };
    let prints_loops = match text(LOOPS).as_str() {
        "" | "0" => false,
        "1" => true,
        _ => return Err(wrong(LOOPS, "0 or 1")),
    };
    Ok(Settings { vector_bytes, is_required, threads, prints_loops })
}

pub(super) fn no_executable_memory() -> Error {
    wrong(EXECUTOR, "`auto` or `portable` on a system that forbids executable memory")
}

fn text(variable: &str) -> String {
    std::env::var_os(variable).unwrap_or_default().to_string_lossy().trim().into()
}

fn wrong(variable: &'static str, expected: &'static str) -> Error {
    Error::Environment { variable, value: text(variable), expected }
}
