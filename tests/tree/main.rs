//! Trees, on the CPU and on Vulkan.

#[path = "../api/devices.rs"]
mod devices;
#[path = "../api/harness.rs"]
#[expect(dead_code, reason = "the API tests use the rest")]
mod harness;

mod allocator;
mod batch;
mod derivatives;
mod in_place;
mod keys;
mod loops;
mod mapping;
mod model;
mod pointwise;
mod records;
mod reductions;
mod refused_memory;
mod scale;
mod tables;

use covector::tree::DynArray;
use covector::units::*;
use covector::{Array, Tree, tree, with_device};

/// Pressures 0, 1, … Pa and velocities 0, 1, … m/s, on a grid of 3 by 4.
fn grid() -> Tree {
    tree! { [3, 4];
        "pressure": <Array>::arange(12).reshape([3, 4]) * PASCAL,
        "wind": { "velocity": <Array>::arange(24).reshape([3, 4, 2]) * M / S },
        "source": "buoy",
    }
}

fn on_each_device(check: impl Fn()) {
    for device in harness::compiled_devices() {
        println!("on {device}");
        with_device(device, &check);
    }
}

/// The elements of a leaf, in its own unit.
fn values(leaf: &DynArray) -> Vec<f64> {
    leaf.value_in(leaf.unit()).unwrap().to_vec()
}

#[track_caller]
fn check(leaf: &DynArray, expected: &[f64], unit: &str) {
    let got = leaf.value_in::<f64>(unit).unwrap().to_vec();
    harness::assert_near(&got, expected, if leaf.is::<f32>() { 1e-6 } else { 1e-12 }, "the leaf");
}

/// Every entry with its elements, on one line.
fn text(tree: &Tree) -> String {
    let entries = tree.iter().map(|(path, entry)| match entry.as_array() {
        Some(array) => format!("{path}: {array}").replace('\n', ""),
        None => format!("{path}: {entry:?}"),
    });
    entries.collect::<Vec<_>>().join(", ")
}

/// `f` must fail with a message that has all of `parts`, and that names a line of these tests.
#[track_caller]
fn fails<T>(f: impl FnOnce() -> T, parts: &[&str]) {
    let message = harness::failure(f);
    for part in parts.iter().chain(&["(at tests/tree/"]) {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}

/// The same for a method that returns its error.
#[track_caller]
fn refuses<T>(outcome: covector::Result<T>, parts: &[&str]) {
    let error = outcome.err().expect("this should have failed");
    fails(|| error.raise(), parts);
}
