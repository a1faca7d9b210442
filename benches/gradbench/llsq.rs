//! How far a polynomial is from the sign function, at evenly spaced points of [−1, 1].

use super::json::{array, count, to_json};
use super::request::{Request, Result};
use covector::{Along, Array, grad};
use serde_json::Value;

fn misfit(coefficients: &Array, points: usize) -> Array {
    let t = <Array>::arange(points) * 2.0 / (points as f64 - 1.0) - 1.0;
    let horner = |sum: &Array, coefficient: &Array| sum * &t + coefficient;
    let polynomial = Along::axis(0).reversed().fold(horner, t.zeros_like(), coefficients);
    0.5 * (t.sign() - polynomial).square().sum()
}

pub fn evaluate(request: &mut Request) -> Result<Value> {
    let (x, points) = (array(request.input, "x")?, count(request.input, "n")?);
    Ok(to_json(&match request.function {
        "primal" => request.run(|x| misfit(x, points), &x),
        "gradient" => request.run(|x| grad(|x| misfit(x, points), x), &x),
        _ => return request.unknown(),
    }))
}
