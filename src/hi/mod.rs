//! Values, their tangents and their cotangents, as three types.

mod algebra;
mod containers;
mod inert;
mod layout;
mod linear_map;
mod operators;
mod traits;

pub(crate) use inert::without_tangent;
pub use inert::{Static, StaticField};
pub use layout::same_structure;
pub(crate) use layout::{Layout, flatten, map_leaves, tangent_layout, with_starts};
pub(crate) use linear_map::block_type;
pub use linear_map::{Covariance, Hessian, Jacobian, LinearMap};
pub use traits::{Cotangent, HiType, Linear, Lower, OneUnit, Rate, Scalar, Scaled, Tangent};
