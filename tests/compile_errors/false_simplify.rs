use covector::units::*;

fn main() {
    let _: Time = (1.0 * M).simplify();
}
