//! A determinant by Laplace's expansion. As the eval requires, that takes n! products: a minor is
//! computed again each time that it occurs.

use super::json::{array, count, to_json};
use super::request::{Request, Result};
use covector::{Array, grad, s, scan_map, vmap};
use serde_json::Value;

/// The minors of a larger matrix take turns, since together they would fill gigabytes.
const LARGEST_AT_ONCE: usize = 10;

fn determinant(matrix: &Array) -> Array {
    let size = matrix.shape()[0];
    if size <= 1 {
        return matrix.prod();
    }
    // Row `j` lists every column but `j`.
    let others = (0..size as i32).flat_map(|j| (0..size as i32).filter(move |&k| k != j));
    let others = Array::from_vec([size, size - 1], others.collect());
    let minor = |columns: &Array<i32>| determinant(&matrix.slice(s![1.., ..]).take(1, columns));
    let minors = if size <= LARGEST_AT_ONCE {
        vmap(minor, &others)
    } else {
        scan_map(|(), columns| ((), minor(columns)), (), &others).1
    };
    let signs: Array = (0..size).map(|j| if j % 2 == 0 { 1.0 } else { -1.0 }).collect();
    (signs * matrix.index_axis(0, 0) * minors).sum()
}

pub fn evaluate(request: &mut Request) -> Result<Value> {
    let size = count(request.input, "ell")?;
    let matrix = array(request.input, "A")?.reshape([size, size]);
    Ok(to_json(&match request.function {
        "primal" => request.run(determinant, &matrix),
        "gradient" => request.run(|matrix| grad(determinant, matrix), &matrix).flatten(),
        _ => return request.unknown(),
    }))
}
