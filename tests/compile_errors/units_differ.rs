use covector::units::*;

fn main() {
    let (length, time) = (3.0 * M, 2.0 * S);
    let _ = &length + &time;
    let _ = &length - 1.0;
    let _ = (1.0 * JOULE).less(1.0 * NEWTON);
    let _ = length.value_in(HOUR);
    let _: Force = &length / &time;
}
