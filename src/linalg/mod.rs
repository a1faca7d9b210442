//! Factorisations as values, eigenvalues, least squares, and functions of matrices.
//!
//! Matrices lie along the last two axes of an [`Array`](crate::Array), and the axes before those broadcast.
//! A factorisation is an ordinary value: pass it to `jit`, carry it through a loop, or keep it in a struct.
//! Whatever it gives is differentiable by the matrix that it was made from.
//!
//! ```
//! use covector::Array;
//! use covector::units::{M, NEWTON};
//!
//! let stiffness = Array::from([[2.0, -1.0], [-1.0, 2.0]]) * NEWTON / M;
//! assert_eq!(format!("{:.1}", stiffness.eigh().values() * M), "[1.0, 3.0] N");
//!
//! let lu = stiffness.lu();
//! assert_eq!(lu.solve(Array::from([0.0, 3.0]) * NEWTON).to_string(), "[1, 2] m");
//! ```

mod cholesky;
mod complex;
mod eigh;
mod functions;
mod linear_map;
mod lu;
mod qr;
mod svd;

pub use cholesky::Cholesky;
pub use complex::ComplexEigh;
pub use eigh::Eigh;
pub use functions::Triangle;
pub use lu::Lu;
pub use qr::Qr;
pub use svd::Svd;

use crate::ir::Value;
use crate::run::{Leaf, apply};

/// [`apply`] for fixed numbers of operands and results.
#[track_caller]
fn apply_many<const N: usize, const M: usize>(
    operands: [&Leaf; N],
    f: impl for<'b> FnOnce([Value<'b>; N]) -> [Value<'b>; M],
) -> [Leaf; M] {
    let results = apply(operands, |_, x| f(std::array::from_fn(|i| x[i])).into());
    std::array::from_fn(|i| results[i].clone())
}
