mod edges;
pub mod laws;
mod nesting;
mod primitives;
mod random_programs;
mod tracing;
