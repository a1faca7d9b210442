use covector::units::*;

fn main() {
    let total: Length = 1.0 * M + 1.0 * M / S * (1.0 * S);
    assert_eq!(total.to_string(), "2 m");
}
