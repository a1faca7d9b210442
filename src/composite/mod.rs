//! Algorithms that are written in the IR, and so need no rules and no kernels of their own.

pub(crate) mod coefficients;
mod holomorphic;
mod linalg;
mod planes;
mod random;
mod search;
mod segments;
mod special;
mod statistics;
mod vectors;
mod windows;

pub(crate) use holomorphic::Holomorphic;
pub(crate) use linalg::{
    condition, determinant, equilibrated_solve, exponential, has_dependent_columns,
};
pub(crate) use linalg::{
    hermitian_eigh, linalg_in_steps, log_determinant, sign_from_lu, solve_or_nan,
};
pub(crate) use planes::Planes;
pub(crate) use random::{normal, threefry, uniform};
pub(crate) use search::{checked_increasing, interpolate, merge_sort, search_sorted};
pub(crate) use segments::{Combiner, Runs};
pub(crate) use special::{Bessel, Tail, digamma, erfc, erfcx, gamma};
pub(crate) use statistics::{deviations, quantile};
pub(crate) use vectors::{greatest, inner_product, length};
pub(crate) use windows::{correlate, max_pool, mean_pool};
