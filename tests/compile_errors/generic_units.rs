use covector::Array;
use covector::units::*;

fn rms<U: Unit>(x: &Array<f64, U>) -> Array<f64, U> {
    x.square().mean().sqrt()
}

fn weighted_mean<U: Unit>(x: &Array<f64, U>, sigma: &Array<f64, U>) -> Array<f64, U> {
    let weights = sigma.square().recip();
    (x * &weights).sum() / weights.sum()
}

fn chi_squared<U: Unit>(residuals: &Array<f64, U>, sigma: &Array<f64, U>) -> Array {
    (residuals / sigma).square().sum()
}

fn gaussian<U: Unit>(x: &Array<f64, U>, sigma: &Array<f64, U>) -> Array {
    (-0.5 * (x / sigma).square()).exp()
}

fn main() {}
