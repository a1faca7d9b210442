use covector::HiType;
use covector::units::*;

fn main() {
    let _ = (3.0 * M).advance(2.0 * S, &(1.0 * M));
}
