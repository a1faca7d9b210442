//! Everything that is tested through the public API, in one binary so that it links once.

mod array;
mod backend;
mod check;
mod control;
mod devices;
mod errors;
mod examples;
mod harness;
mod hi;
mod solve;
mod transform;
mod units;
