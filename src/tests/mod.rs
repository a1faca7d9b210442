//! Tests that reach both the public API and the compiler's insides.

#[path = "../../tests/api/devices.rs"]
mod devices;
mod environment;
mod layering;
mod long_programs;
mod passes;
mod random_programs;
mod regressions;
mod schedules;

use crate::array::{Array, Float};
use crate::backend::{Device, with_device};
use crate::ir::{Program, Type};
use crate::run::{Arguments, Closure, trace};

/// Records `f` on arguments of these shapes.
fn traced<E: Float>(
    shapes: &[impl AsRef<[usize]>],
    f: impl FnOnce(Vec<Array<E>>) -> Vec<Array<E>>,
) -> Closure {
    let types = Vec::from_iter(shapes.iter().map(|shape| Type::new(E::DTYPE, shape.as_ref())));
    let outputs = |leaves: Vec<_>| {
        let results = f(leaves.into_iter().map(Array::from_leaf).collect());
        (results.iter().map(|result| result.leaf().clone()).collect(), ())
    };
    trace("a test", Arguments::Unknown, &types, outputs).0
}

fn program(shapes: &[&[usize]], f: impl FnOnce(Vec<Array>) -> Vec<Array>) -> Program {
    traced(shapes, f).program
}

fn on_every_device(check: impl Fn()) {
    for device in [Device::Reference, Device::Cpu].into_iter().chain(devices::vulkan()) {
        println!("on {device}");
        with_device(device, &check);
    }
}
