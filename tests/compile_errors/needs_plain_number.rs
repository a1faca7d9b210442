use covector::units::*;

fn main() {
    let length = 3.0 * M;
    let _ = length.exp();
    let _ = length.item();
}
