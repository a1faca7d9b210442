//! Eight threads call transforms at changing shapes. Each test runs in a process of its
//! own, so that it can watch that process's memory.

use crate::harness::{assert_near, numbers, vulkan};
use covector::{Array, Device, fold, grad, hvp, jit, jvp, measure, vmap, with_device};
use std::process::Command;

const THREADS: usize = 8;
const MIB: f64 = 1_048_576.0;
/// In MiB.
const MOST_GROWTH: f64 = 24.0;
/// The budget of the device, which also marks the second process.
const BUDGET: (&str, &str) = ("COVECTOR_VULKAN_MEMORY_MB", "48");

fn cubes(x: &Array) -> Array {
    x.powi::<3>().sum()
}

/// One transform, against its closed form, at a shape that depends on the `call`.
fn exercise(call: usize, shared: &(impl Fn(&Array) -> Array + Sync)) {
    let n = 20_000 + call;
    let values = Vec::from_iter((0..n).map(|i| ((i + call) % 17) as f64 / 8.0 - 1.0));
    let each = |f: fn(f64) -> f64| Vec::from_iter(values.iter().copied().map(f));
    let x = Array::from(values.clone());
    let (got, expected) = match call / THREADS % 6 {
        0 => (grad(cubes, &x), each(|x| 3.0 * x * x)),
        1 => (jvp(|x: &Array| x.square() * x, &x, &x).1, each(|x| 3.0 * x * x * x)),
        2 => (vmap(|x| grad(cubes, x), &x), each(|x| 3.0 * x * x)),
        3 => (hvp(cubes, &x, &x), each(|x| 6.0 * x * x)),
        4 => (shared(&x), each(|x| 3.0 * x * x + 1.0)),
        _ => {
            let weights = Array::from([1.0, 2.0, 3.0]);
            let horner = |x: &Array| fold(|sum, weight| sum * x + weight, x, &weights).sum();
            (grad(horner, &x), each(|x| 4.0 * x * x * x + 2.0 * x + 2.0))
        }
    };
    assert_near(&numbers(&got), &expected, 1e-13, &format!("call {call}"));
}

fn resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    1024.0 * line.trim_end_matches("kB").trim().parse::<f64>().unwrap()
}

/// The driver's heap too, without the gaps that the allocator keeps as full caches turn over.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn heap_bytes() -> f64 {
    // SAFETY: it takes no arguments, and locks the allocator itself.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as f64
}

/// Two phases of so many `calls`, which go round so many `shapes`. The first fills the caches, and the
/// second may add little to the `bytes` in use.
fn soak(test: &str, device: Device, [calls, shapes]: [usize; 2], bytes: fn() -> f64) {
    if std::env::var(BUDGET.0).as_deref() != Ok(BUDGET.1) {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args([test, "--nocapture", "--include-ignored"]).env(BUDGET.0, BUDGET.1);
        let output = again.output().unwrap();
        let report =
            String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        println!("{report}");
        return assert!(report.contains("1 passed"));
    }
    let shared = &jit(|x: &Array| grad(cubes, x) + 1.0);
    let [(_, before), (taken, after)] = [0, calls].map(|first| {
        let taken: u64 = std::thread::scope(|scope| {
            let work = |thread: usize| {
                let own = (first + thread..first + calls).step_by(THREADS);
                scope.spawn(move || {
                    with_device(device, || {
                        measure(|| own.for_each(|call| exercise(call % shapes, shared))).1
                    })
                })
            };
            let threads = Vec::from_iter((0..THREADS).map(work));
            threads.into_iter().map(|thread| thread.join().unwrap().bytes_allocated).sum()
        });
        (taken as f64 / MIB, bytes() / MIB)
    });
    println!(
        "the process went from {before:.0} to {after:.0} MiB, while its results took {taken:.0}"
    );
    assert!(after - before < MOST_GROWTH && taken > 2.0 * MOST_GROWTH);
}

#[test]
fn eight_threads_on_the_cpu() {
    // That is more programs than the cache holds.
    soak("eight_threads_on_the_cpu", Device::Cpu, [2400, usize::MAX], resident_bytes);
}

#[test]
fn eight_threads_on_vulkan() {
    if let Some(device) = vulkan() {
        soak("eight_threads_on_vulkan", device, [480, 48], resident_bytes);
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
#[ignore = "it compiles thousands of shaders"]
fn more_shapes_than_vulkan_keeps() {
    if let Some(device) = vulkan() {
        soak("more_shapes_than_vulkan_keeps", device, [7200, 7200], heap_bytes);
    }
}
