//! Values, their tangents and their cotangents, as three types.

mod algebra;
mod argument;
mod arrange;
mod axes;
mod containers;
mod floats;
mod inert;
mod invariant;
mod layout;
mod linear_map;
mod metric;
mod names;
mod operators;
mod packing;
mod structure;
mod traits;

pub(crate) use algebra::{check_paired, cut};
pub use argument::Argument;
pub use arrange::Arrange;
pub(crate) use arrange::shared_axis;
pub(crate) use axes::feature_rank;
pub(crate) use containers::for_tuples;
pub(crate) use floats::Floats;
pub(crate) use inert::without_tangent;
pub use inert::{Static, StaticField};
pub(crate) use invariant::{Invalid, is_valid_so_far, validating};
pub use invariant::{predates_validation, validated};
pub(crate) use layout::{
    Layout, converted, flatten, map_leaves, numbers, sizes, tangent_layout, with_starts,
};
pub(crate) use linear_map::block_types;
pub use linear_map::{Covariance, Hessian, Jacobian, LinearMap};
pub use metric::{Metric, pair, pair_for};
pub use names::Labels;
pub(crate) use names::{announce, leaf_names, name_of, spelled_key};
pub(crate) use packing::{packed, precision, unpacked};
pub(crate) use structure::same_layout;
pub use structure::{InField, other_variant, same_structure};
pub(crate) use traits::scaled;
pub use traits::{Cotangent, HiType, Linear, Lower, OneUnit, Rate, Scalar, Scaled, Tangent};
