//! Times the adaptive solvers, for `benches/odes_against_peers.py`.
//!
//! Its arguments are a problem's name and relative tolerances. For each it prints a line of JSON, with the last
//! state, the gradient, and the least time in seconds of the value alone and of the value with its gradient.

mod problems;

use covector::{Array, jit, value_and_grad_aux};
use problems::{PROBLEMS, loss};
use std::time::{Duration, Instant};

/// After a first call that compiles, a function runs at least three times, and for at least this long.
const DURATION: Duration = Duration::from_millis(300);

fn timed(f: impl Fn() -> Vec<f64>) -> (Vec<f64>, f64) {
    let (result, begun, mut seconds) = (f(), Instant::now(), Vec::new());
    while seconds.len() < 3 || begun.elapsed() < DURATION {
        let start = Instant::now();
        std::hint::black_box(f());
        seconds.push(start.elapsed().as_secs_f64());
    }
    (result, seconds.into_iter().fold(f64::INFINITY, f64::min))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let Some(name) = arguments.next() else {
        println!("give a problem and relative tolerances, or run benches/odes_against_peers.py");
        return Ok(());
    };
    let problem = PROBLEMS.iter().find(|problem| problem.name == name);
    let problem = problem.ok_or_else(|| format!("there is no problem `{name}`"))?;
    let point = Array::from(vec![0.0; problem.parameters.len()]);
    for relative in arguments {
        let relative: f64 = relative.parse()?;
        let value = jit(|point: &Array| problem.end(point, relative));
        let with_gradient = jit(|point: &Array| {
            let objective = |point: &Array| {
                let end = problem.end(point, relative);
                (loss(&end), end)
            };
            value_and_grad_aux(objective, point)
        });
        let (end, value_seconds) = timed(|| value(&point).to_vec());
        let (gradient, gradient_seconds) = timed(|| with_gradient(&point).1.to_vec());
        let line = serde_json::json!({
            "end": end,
            "gradient": gradient,
            "value_seconds": value_seconds,
            "gradient_seconds": gradient_seconds,
        });
        println!("{line}");
    }
    Ok(())
}
