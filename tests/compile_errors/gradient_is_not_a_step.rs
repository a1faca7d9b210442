use covector::grad;
use covector::units::*;

fn main() {
    let x = 3.0 * M;
    let _ = &x - 0.1 * grad(|x| x.value_in(M).square(), &x);
}
