//! The classical Runge-Kutta method on `y₀′ = x₀` and `yᵢ′ = xᵢ·yᵢ₋₁`, from `y = 0`.

use super::json::{array, count, to_json};
use super::request::{Request, Result};
use covector::{Array, concat, grad, iterate, s};
use serde_json::Value;

const DURATION: f64 = 2.0;

fn solve(x: &Array, steps: usize) -> Array {
    let h = DURATION / steps as f64;
    let rate = |y: &Array| x * concat(0, [Array::ones([1]), y.slice(s![..-1])]);
    let step = |y: &Array| {
        let k1 = rate(y);
        let k2 = rate(&(y + h / 2.0 * &k1));
        let k3 = rate(&(y + h / 2.0 * &k2));
        let k4 = rate(&(y + h * &k3));
        (y + h / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4), ())
    };
    iterate(step, x.zeros_like(), steps).0
}

pub fn evaluate(request: &mut Request) -> Result<Value> {
    let (x, steps) = (array(request.input, "x")?, count(request.input, "s")?);
    Ok(to_json(&match request.function {
        "primal" => request.run(|x| solve(x, steps), &x),
        "gradient" => request.run(|x| grad(|x| solve(x, steps).slice(s![-1]), x), &x),
        _ => return request.unknown(),
    }))
}
