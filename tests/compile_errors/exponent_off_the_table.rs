use covector::units::*;

fn main() {
    let _ = (1.0 * M).sqrt().sqrt();
    let _ = (1.0 * S).powi::<32>() * S;
    let _ = covector::hessian(|x| x.sign(), (1.0 * KG).powi::<17>());
}
