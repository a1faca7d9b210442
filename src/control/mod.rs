//! Loops and branches that stay so under every transform.

mod along;
mod associative;
mod branch;
mod scan;
mod segments;

pub use along::Along;
pub(crate) use along::common_length;
pub use associative::{associative_scan, reduce, segment_reduce, segment_scan};
pub use branch::{checkpoint, cond, while_loop};
pub use scan::{fold, fold1, iterate, scan, scan_map, scan1};
pub use segments::Segments;
