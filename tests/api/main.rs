//! Everything that is tested through the public API, in one binary so that it links once.

mod array;
mod backend;
mod check;
mod complex;
mod control;
mod custom;
mod devices;
mod errors;
mod examples;
mod files;
mod gradbench;
mod habits;
mod harness;
mod hi;
mod integrate;
mod interop;
mod io;
mod linalg;
mod mri;
mod nist;
mod operator;
mod overload;
#[cfg(feature = "plot")]
mod plot;
mod pose_graph;
mod solve;
#[cfg(feature = "tensorflow")]
mod tensorflow;
mod transform;
mod types;
mod units;
