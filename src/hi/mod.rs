//! Values, their tangents and their cotangents, as three types.

mod containers;
mod inert;
mod layout;
mod linear_map;
mod operators;
mod traits;

pub use inert::{Static, StaticField};
pub use layout::same_structure;
pub(crate) use layout::{Layout, flatten, map_leaves, tangent_layout};
pub(crate) use linear_map::block_type;
pub use linear_map::{Hessian, Jacobian, LinearMap};
pub use traits::{Cotangent, HiType, Linear, Lower, OneUnit, Rate, Scalar, Scaled, Tangent};
