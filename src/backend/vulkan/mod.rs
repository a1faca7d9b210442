//! The Vulkan back end: kernel → WGSL → SPIR-V → vulkano.
//!
//! A run records the whole plan, loops included, and submits it. Small arrays share
//! one *frame* for each element type, so that a kernel can reach any number of them through a few
//! bindings and a table of offsets. Large arrays have bindings of their own.

mod channel;
mod columns;
mod compiled;
mod disk;
mod division;
mod gpu;
mod hazards;
mod instance;
mod job;
mod memory;
mod pipeline;
mod product;
mod radix;
mod replay;
mod source;
mod spirv;
#[cfg(test)]
mod stand_in;
mod stream;
#[cfg(test)]
mod tests;
mod trust;
mod watchdog;
mod wgsl;

pub(super) use compiled::Compiled;
pub(super) use gpu::Gpu;
pub(super) use memory::DeviceArray;
