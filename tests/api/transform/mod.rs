mod edges;
mod kinks;
pub mod laws;
mod nesting;
mod primitives;
mod random_programs;
mod strong_zeros;
mod tails;
mod tracing;
