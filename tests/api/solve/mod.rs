mod bounds;
mod bracket;
mod conjugate;
mod implicit;
mod lanes;
mod least_squares;
mod minimize;
mod noise;
mod roots;
mod sparse;
mod uncertainty;
mod verdicts;

use covector::units::{Length, M, S, Velocity};
use covector::{Array, HiType};

#[derive(HiType, Debug)]
struct Line {
    start: Length,
    speed: Velocity,
}

fn rest() -> Line {
    Line { start: 0.0 * M, speed: 0.0 * M / S }
}

/// `JᵀJ` is `[[4, 6], [6, 14]]`, and the best line, `1.1 + 1.1 t`, leaves a sum of squares of 2.7.
fn misfit(line: &Line) -> Length {
    &line.start + &line.speed * (Array::arange(4) * S) - Array::from([1.0, 3.0, 2.0, 5.0]) * M
}
