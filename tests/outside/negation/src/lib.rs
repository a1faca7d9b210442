//! A crate that holds nothing but a rule, for a type that it does not own.

use covector::{Array, overload, rule};
use measured::Measured;

#[rule]
fn neg(x: &Measured) -> Measured {
    overload(|x: &Array| x * -1.0, x)
}
