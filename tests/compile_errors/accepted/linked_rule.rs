//! Finds rules in three crates. It is run unoptimised, and with link-time optimisation.

use covector::types::Unitful;
use covector::{Array, overload};
use measured::Measured;
use negation as _;

fn main() {
    let x = Measured(Array::scalar(2.0), Array::scalar(0.5));
    let y: Measured = overload(|x: &Array| -x + 1.0, &x);
    assert_eq!((y.0.item(), y.1.item()), (-1.0, 0.5));

    let area: Unitful = "9 m²".parse().unwrap();
    assert_eq!(area.map(Array::sqrt).to_string(), "3 m");
}
