//! Running a check on every device, and comparing numbers.

use covector::units::{Named, Unit};
use covector::{Array, Device, Float, checked, measure, with_device};
use std::path::PathBuf;
use std::process::Command;

pub use crate::devices::vulkan;

/// The back ends that compile.
pub fn compiled_devices() -> Vec<Device> {
    [Device::Cpu].into_iter().chain(vulkan()).collect()
}

pub fn on_every_device(check: impl Fn()) {
    for device in [Device::Reference].into_iter().chain(compiled_devices()) {
        println!("on {device}");
        with_device(device, &check);
    }
}

/// Checks that each back end that compiles agrees with the reference.
#[track_caller]
pub fn check_against_reference(f: impl Fn() -> Vec<Array>) {
    let expected = with_device(Device::Reference, &f);
    for device in compiled_devices() {
        for (i, (got, expected)) in with_device(device, &f).iter().zip(&expected).enumerate() {
            let what = format!("result {i} on {device}");
            assert_near(&numbers(got), &numbers(expected), 1e-11, &what);
        }
    }
}

/// The bytes that `f` allocates on the CPU.
pub fn bytes_allocated<T>(f: impl FnOnce() -> T) -> usize {
    with_device(Device::Cpu, || measure(f)).1.bytes_allocated as usize
}

/// The elements in SI units, as `f64`.
pub fn numbers<E: Float + Into<f64>, U: Unit>(x: &Array<E, U>) -> Vec<f64> {
    x.value_in(Named::<U>::SI).to_vec().into_iter().map(Into::into).collect()
}

/// No entry is further off than `tolerance` times the largest finite one expected, or 1 if that is
/// more. NaNs and infinities must match as such.
#[track_caller]
pub fn assert_near(got: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(got.len(), expected.len(), "{what}: the number of elements");
    let scale = expected.iter().filter(|x| x.is_finite()).fold(1.0, |scale, x| x.abs().max(scale));
    for (i, (&a, &b)) in got.iter().zip(expected).enumerate() {
        let agree = a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * scale;
        assert!(agree, "{what}: element {i} is {a:e}, not {b:e}");
    }
}

#[track_caller]
pub fn check<U: Unit>(got: &Array<f64, U>, expected: &[f64]) {
    assert_near(&numbers(got), expected, 1e-12, "the result");
}

/// A reproducible stream of numbers (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ z >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.bits() as usize % limit
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.bits() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// Its elements are exact in `f32` too.
    pub fn array(&mut self, shape: &[usize], low: f64, high: f64) -> Array {
        let elements =
            (0..shape.iter().product()).map(|_| f64::from(self.between(low, high) as f32));
        Array::from_vec(shape, elements.collect())
    }
}

/// The message of the error that `f` must fail with.
#[track_caller]
pub fn failure<T>(f: impl FnOnce() -> T) -> String {
    checked(f).err().expect("this should have failed").to_string()
}

/// Compares `text` with `snapshots/NAME.snap`.
#[track_caller]
pub fn snapshot(name: &str, text: impl ToString) {
    insta::with_settings!({
        snapshot_path => "../../snapshots",
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, { insta::assert_snapshot!(name, text.to_string()) });
}

/// `cargo test --test NAME` builds no other target, so this does, with the same profile and features.
pub fn executable(kind: &str, name: &str) -> PathBuf {
    let profile = if cfg!(debug_assertions) { "test" } else { "release" };
    let arguments = ["build", kind, name, "--message-format", "json", "--profile", profile];
    let optional = [
        ("mpi", cfg!(feature = "mpi")),
        ("nalgebra", cfg!(feature = "nalgebra")),
        ("serde", cfg!(feature = "serde")),
        ("uom", cfg!(feature = "uom")),
    ];
    let features =
        optional.into_iter().filter(|(_, is_on)| *is_on).flat_map(|(name, _)| ["--features", name]);
    let build = Command::new(env!("CARGO")).args(arguments).args(features).output().unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let executable = |line: &str| {
        Some(
            serde_json::from_str::<serde_json::Value>(line).unwrap()["executable"].as_str()?.into(),
        )
    };
    String::from_utf8_lossy(&build.stdout).lines().rev().find_map(executable).unwrap()
}
