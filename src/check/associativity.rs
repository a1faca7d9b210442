//! A test of associativity on samples.

use super::largest;
use crate::array::Array;
use crate::control::common_length;
use crate::error::{Error, Result, checked, wrong_argument};
use crate::hi::{Lower, flatten, numbers};
use crate::random::Key;
use crate::run::{Purpose, apply};
use crate::transform::vmap;
use std::panic::Location;

const TRIPLES: usize = 256;

/// Tests that `f(f(a, b), c)` is `f(a, f(b, c))`, for 256 triples drawn from the rows of `samples`.
///
/// Floats must agree to half their digits, and integers and booleans exactly.
///
/// # Errors
/// The first triple that fails, or any error in `f`.
///
/// ```
/// use covector::{Array, check_associative};
///
/// let samples = Array::from([1.0, 2.0, 5.0]);
/// assert!(check_associative(|a, b| a.hypot(b), &samples).is_ok());
/// assert!(check_associative(|a, b| 0.5 * (a + b), &samples).is_err());
/// ```
#[track_caller]
pub fn check_associative<X: Lower>(f: impl Fn(&X, &X) -> X, samples: &X) -> Result<()> {
    const OPERATION: &str = "check_associative";
    let (at, (layout, leaves)) = (Location::caller(), flatten(samples));
    let count = common_length(OPERATION, samples, 0);
    if count < 2 {
        wrong_argument(OPERATION, "needs at least two samples");
    }
    let (rows, results) = checked(|| {
        let draw = |key: Key| key.integers([TRIPLES], 0..count.try_into().unwrap_or(i32::MAX));
        let rows = Key::new(0).split::<3>().map(draw);
        let triples = rows.each_ref().map(|rows| -> X {
            layout.raise(apply(leaves.iter().chain([rows.leaf()]), |_, x| {
                x[..leaves.len()].iter().map(|array| array.take(0, x[leaves.len()])).collect()
            }))
        });
        let groupings = |[a, b, c]: &[X; 3]| {
            let (ab, bc) = (f(a, b), f(b, c));
            [f(&ab, c), f(a, &bc), ab, bc]
        };
        (rows.each_ref().map(Array::to_vec), vmap(groupings, &triples))
    })?;

    let exact = |x: &X| {
        flatten(x)
            .1
            .iter()
            .map(|leaf| leaf.read(Purpose::Compute, at, |data| data.map_literals(|x| x)))
            .collect::<Result<Vec<_>>>()
    };
    let (left, right, sizes) = (exact(&results[0])?, exact(&results[1])?, numbers(&results, at));
    for (array, (left, right)) in left.iter().zip(&right).enumerate() {
        let width = left.len() / TRIPLES;
        for (position, (a, b)) in left.iter().zip(right).enumerate().filter(|(_, (a, b))| a != b) {
            // A result may be small by cancellation, so the partial ones set the scale too.
            let triple = position / width;
            let own = sizes
                .iter()
                .skip(array)
                .step_by(leaves.len())
                .flat_map(|x| x.iter().skip(triple * width).take(width));
            let (x, y) = (a.value(), b.value());
            let here =
                sizes.iter().skip(array).step_by(leaves.len()).filter_map(|x| x.get(position));
            let epsilon = a.dtype.epsilon();
            let allowed = epsilon.sqrt() * largest(here) + 64.0 * epsilon * largest(own);
            let near = (x - y).abs() <= allowed || (x.is_nan() && y.is_nan());
            if !(a.dtype.is_float() && near) {
                let [i, j, k] = rows.each_ref().map(|rows| rows[triple]);
                let problem = format!(
                    "for samples a, b, c = {i}, {j}, {k}, element {} of array {array} is {x} in \
                     f(f(a, b), c), but {y} in f(a, f(b, c))",
                    position % width
                );
                return Err(Error::Disproved { operation: OPERATION, problem, at });
            }
        }
    }
    Ok(())
}
