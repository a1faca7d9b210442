use covector::solve::least_squares;
use covector::units::*;

fn main() {
    let _ = least_squares(|x: &Length| (x - 1.0 * M, x / (1.0 * S)), &(0.0 * M));
}
