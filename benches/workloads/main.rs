//! Times eleven workloads on the device in `COVECTOR_DEVICE`. `benches/against_jax.py` runs it beside JAX.

mod inputs;
mod workloads;

use clap::Parser;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use covector::{Device, measure, profile};
use inputs::Inputs;
use std::time::Instant;
use workloads::{ALL, Workload};

const WARM_UP: usize = 2;
/// There are from 5 to 21 samples, and no more than 5 once they add up to two seconds.
const SAMPLES: (usize, usize, f64) = (5, 21, 2000.0);

#[derive(Parser)]
#[command(about = "Times the value and gradient of each workload")]
struct Arguments {
    /// The workloads to run; all of them if none is named.
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(ALL.map(|(name, _)| name)))]
    names: Vec<String>,
    /// Print one JSON object for each workload.
    #[arg(long)]
    json: bool,
    /// Print each workload's kernels too.
    #[arg(long, conflicts_with = "json")]
    profile: bool,
    /// Multiply the work by K.
    #[arg(long, value_name = "K", default_value_t = 1)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1000))]
    scale: usize,
    /// Change every hashed number.
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u16,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn milliseconds<T>(f: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let result = f();
    (1e3 * start.elapsed().as_secs_f64(), result)
}

/// The median time of a call.
fn median(calls: u32, mut call: impl FnMut()) -> f64 {
    let mut sample = || milliseconds(|| (0..calls).for_each(|_| call())).0 / f64::from(calls);
    (0..WARM_UP).for_each(|_| _ = sample());
    let ((least, most, enough), mut samples) = (SAMPLES, Vec::new());
    while samples.len() < least || (samples.len() < most && samples.iter().sum::<f64>() < enough) {
        samples.push(sample());
    }
    samples.sort_by(f64::total_cmp);
    f64::midpoint(samples[(samples.len() - 1) / 2], samples[samples.len() / 2])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Arguments { names, json, scale, seed, profile: is_profiled, .. } = Arguments::parse();
    let inputs = Inputs { scale, seed };
    let threads = std::thread::available_parallelism()?.get();
    Device::current()?.open()?;
    if !json {
        println!("{:<12}{:>12}{:>12}{:>16}", "", "first, ms", "median, ms", "value alone, ms");
    }
    for (name, make) in ALL {
        if !names.is_empty() && !names.iter().any(|own| own == name) {
            continue;
        }
        let Workload { mut call, primal, calls_per_sample } = make(inputs);
        let (first_ms, (results, usage)) = milliseconds(|| measure(&mut call));
        let mut numbers = results.numbers();
        let (value, checksum) = (numbers.remove(0)[0], inputs.checksums(&numbers));
        drop((results, numbers));
        let median_ms = median(calls_per_sample, || drop(call()));
        let primal_ms = median(calls_per_sample, primal);
        if json {
            let record = serde_json::json!({
                "workload": name,
                "variant": "plain",
                "device": if usage.dispatches > 0 { "gpu" } else { "cpu" },
                "threads": threads,
                "first_ms": first_ms,
                "median_ms": median_ms,
                "primal_ms": primal_ms,
                "value": value,
                "checksum": checksum,
            });
            println!("{record}");
        } else {
            println!("{name:<12}{first_ms:>12.3}{median_ms:>12.4}{primal_ms:>16.4}");
        }
        if is_profiled {
            println!("\n{}", profile(call).1);
        }
    }
    Ok(())
}
