mod edges;
mod laws;
mod nesting;
mod primitives;
mod random_programs;
mod tracing;
