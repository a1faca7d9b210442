//! Times eleven workloads on the device in `COVECTOR_DEVICE`. `benches/against_jax.py` runs it beside JAX.

mod inputs;
mod workloads;

use clap::Parser;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use covector::{Array, Device, jit, measure, profile};
use inputs::Inputs;
use std::time::Instant;
use workloads::{ALL, SHOOTING, Workload};

const WARM_UP: usize = 2;
/// There are from 5 to 21 samples, and no more than 5 once they add up to two seconds.
const SAMPLES: (usize, usize, f64) = (5, 21, 2000.0);

#[derive(Parser)]
#[command(about = "Times the value and gradient of each workload")]
struct Arguments {
    /// The workloads to run; all of them if none is named.
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(ALL.map(|(name, _)| name)))]
    names: Vec<String>,
    /// Run `fold` in parallel instead, and a chaotic fold both ways.
    #[arg(long, conflicts_with = "names")]
    shooting: bool,
    /// Print one JSON object for each workload.
    #[arg(long)]
    json: bool,
    /// Print each workload's kernels too.
    #[arg(long, conflicts_with = "json")]
    profile: bool,
    /// Give only results and counts.
    #[arg(long, requires = "json")]
    untimed: bool,
    /// Time a copy of 256 MiB too.
    #[arg(long, requires = "json")]
    bandwidth: bool,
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
    let device = Device::current().expect("it has been opened");
    let mut finished_call = || {
        call();
        device.wait().expect("the device works");
    };
    let mut sample =
        || milliseconds(|| (0..calls).for_each(|_| finished_call())).0 / f64::from(calls);
    (0..WARM_UP).for_each(|_| _ = sample());
    let ((least, most, enough), mut samples) = (SAMPLES, Vec::new());
    while samples.len() < least || (samples.len() < most && samples.iter().sum::<f64>() < enough) {
        samples.push(sample());
    }
    samples.sort_by(f64::total_cmp);
    f64::midpoint(samples[(samples.len() - 1) / 2], samples[samples.len() / 2])
}

/// What a copy of a large array reads and writes, in GB/s.
fn copy_bandwidth() -> f64 {
    const ELEMENTS: usize = 1 << 26;
    let (negate, x) = (jit(|x: &Array<f32>| -x), Array::<f32>::arange(ELEMENTS));
    8e-6 * ELEMENTS as f64 / median(1, || drop(negate(&x)))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Arguments {
        names,
        shooting,
        json,
        scale,
        seed,
        profile: is_profiled,
        untimed,
        bandwidth,
        ..
    } = Arguments::parse();
    let inputs = Inputs { scale, seed };
    let chosen = std::env::var("COVECTOR_THREADS").ok().and_then(|count| count.trim().parse().ok());
    let threads = chosen.unwrap_or(std::thread::available_parallelism()?.get());
    let name_of_device = Device::current()?.open()?;
    let copy_gb_per_s = bandwidth.then(copy_bandwidth);
    if !json {
        println!("{:<16}{:>12}{:>12}{:>16}", "", "first, ms", "median, ms", "value alone, ms");
    }
    let plain = ALL.map(|(name, make)| (name, "plain", make));
    for &(name, variant, make) in if shooting { &SHOOTING[..] } else { &plain } {
        if !names.is_empty() && !names.iter().any(|own| own == name) {
            continue;
        }
        let Workload { mut call, primal, calls_per_sample } = make(inputs);
        let (first_ms, results) =
            milliseconds(|| Ok::<_, covector::Error>((call(), Device::current()?.wait()?).0));
        let results = results?;
        let mut numbers = results.numbers();
        let (value, checksum) = (numbers.remove(0)[0], inputs.checksums(&numbers));
        drop((results, numbers));
        let median_ms = (!untimed).then(|| median(calls_per_sample, || drop(call())));
        let primal_ms = (!untimed).then(|| median(calls_per_sample, primal));
        // The second call records the commands that later ones replay.
        untimed.then(&mut call);
        let (usage, kernels) = (measure(&mut call).1, profile(call).1);
        if json {
            let record = serde_json::json!({
                "workload": name,
                "variant": variant,
                "device": if usage.dispatches > 0 { "gpu" } else { "cpu" },
                "name_of_device": name_of_device,
                "threads": threads,
                "first_ms": median_ms.and(Some(first_ms)),
                "median_ms": median_ms,
                "primal_ms": primal_ms,
                "value": value,
                "checksum": checksum,
                "dispatches": usage.dispatches,
                "copies": usage.copies,
                "barriers": usage.barriers,
                "submissions": usage.submissions,
                "replays": usage.replays,
                "bytes_transferred": usage.bytes_uploaded + usage.bytes_downloaded,
                "bytes_moved": kernels.kernels.iter().map(|own| own.bytes).sum::<u64>(),
                "bytes_allocated": usage.bytes_allocated,
                "copy_gb_per_s": copy_gb_per_s,
            });
            println!("{record}");
        } else if let Some((median_ms, primal_ms)) = median_ms.zip(primal_ms) {
            let name = if shooting { &format!("{name}, {variant}") } else { name };
            println!("{name:<16}{first_ms:>12.3}{median_ms:>12.4}{primal_ms:>16.4}");
        }
        if is_profiled {
            println!("\n{kernels}");
        }
    }
    Ok(())
}
