use covector::units::*;

fn main() {
    let _ = (1.0 * M).sqrt().sqrt();
}
