//! The time for each leaf of a tree, as their number grows, on the device in `COVECTOR_DEVICE`.
//!
//! `cargo bench --bench trees`

use covector::{Array, Tree, grad, jit, measure};
use std::time::Instant;

fn leaves(count: usize) -> Tree {
    let leaf = |i: usize| (format!("{}.{i}", i / 100), Array::from(vec![0.5_f32; 8 * (1 + i % 4)]));
    Tree::from_entries([], (0..count).map(leaf)).expect("the keys differ")
}

fn main() {
    let loss = |t: &Tree| (t.square() - 0.25).square().combined().sum();
    let compiled = jit(|t: &Tree| t - 0.1 * grad(loss, t));
    type Case<'a> = (&'a str, &'a dyn Fn(&mut Tree));
    let cases: [Case; 4] = [
        ("t = t * 0.5", &|t| *t = &*t * 0.5),
        ("t += 0.5", &|t| *t += 0.5),
        ("grad", &|t| _ = grad(loss, t)),
        ("jit of a step", &|t| *t = compiled(t)),
    ];
    println!(
        "{:<16}{:>8}{:>16}{:>16}{:>12}",
        "", "leaves", "first, µs/leaf", "again, µs/leaf", "dispatches"
    );
    for (name, case) in cases {
        for count in [1_000, 10_000, 100_000] {
            let mut tree = leaves(count);
            let mut time = || {
                let start = Instant::now();
                let ((), usage) = measure(|| case(&mut tree));
                (start.elapsed().as_secs_f64() * 1e6 / count as f64, usage.dispatches)
            };
            let ((first, dispatches), again) = (time(), time().0.min(time().0));
            println!("{name:<16}{count:>8}{first:>16.1}{again:>16.1}{dispatches:>12}");
        }
    }
}
