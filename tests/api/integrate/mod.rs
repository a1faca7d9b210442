//! Differential equations, integrals and splines.

mod adaptive;
mod adaptive_quadrature;
mod failures;
mod fixed;
mod quadrature;
mod spline;
mod states;

use covector::{Device, with_device};

/// For what is the same on every device, and slow to compile for Vulkan.
fn on_cpu(check: impl FnOnce()) {
    with_device(Device::Cpu, check);
}
