//! Differential equations, integrals and splines.

mod adaptive;
mod adaptive_quadrature;
mod dense;
mod events;
mod failures;
mod fixed;
mod hidden_jumps;
mod pulses;
mod quadrature;
mod sensitivities;
mod spline;
mod states;
mod stiff;
mod switches;

use covector::{Device, with_device};

/// For what is the same on every device, and slow to compile for Vulkan.
fn on_cpu(check: impl FnOnce()) {
    with_device(Device::Cpu, check);
}
