//! The memory that the gradient of a long simulation takes: Burgers' equation on a ring, with a
//! state of 1 MiB. Keeping every state of its 100,000 steps would take 105 GB.
//!
//! `cargo bench --bench long_simulation -- [STEPS]`

use covector::{Array, iterate, jvp, measure, value_and_grad};
use std::f64::consts::TAU;
use std::time::Instant;

const CELLS: usize = 1 << 17;

/// The most memory that this process has had, where the system says.
fn peak_resident() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next())?;
    Some(format!("{:.0} MB", kibibytes.parse::<f64>().ok()? * 1024e-6))
}

fn main() {
    let steps = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let steps = steps.map_or(100_000, |steps| steps.parse().expect("STEPS is a whole number"));
    let phase = <Array>::arange(CELLS) * (TAU / CELLS as f64);
    let speed = 0.5 + 0.1 * phase.sin();
    let energy = |speed: &Array| {
        iterate(|u| (u - 0.5 * u * (u - u.roll(0, 1)), ()), speed, steps).0.square().sum()
    };

    let start = Instant::now();
    let ((value, gradient), usage) = measure(|| value_and_grad(energy, &speed));
    let (reverse, seconds) = ((gradient * phase.sin()).sum().item(), start.elapsed().as_secs_f64());
    println!("{steps} steps: energy {value:.3}, and its gradient, in {seconds:.0} s");
    println!("allocated {:.0} MB", usage.bytes_allocated as f64 * 1e-6);
    println!("peak resident {}", peak_resident().unwrap_or_else(|| "unknown".into()));

    let forward = jvp(energy, &speed, &phase.sin()).1.item();
    println!("along sin x: {reverse:.6} in reverse mode, {forward:.6} in forward mode");
    assert!((reverse / forward - 1.0).abs() < 1e-8, "the two modes disagree");
}
