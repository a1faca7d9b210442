//! Host memory that is refused is an error. An allocation that was not checked aborts these tests.

use crate::allocator::with_room;
use crate::harness::{on_every_device, vulkan};
use covector::io::{cfl, csv, npy, npz, safetensors};
use covector::units::*;
use covector::*;
use std::path::Path;

/// An `f32` array of this length is large enough to be refused.
const LENGTH: usize = 1 << 18;

/// Gives `f` more and more room, until it succeeds. Returns the number of times that it failed.
#[track_caller]
fn refusals<T>(mut f: impl FnMut() -> Result<T>) -> usize {
    let attempt = |step: usize| match with_room(step << 20, || checked(&mut f)).flatten() {
        Ok(_) => true,
        Err(error) => {
            assert!(error.to_string().contains("memory"), "{error}");
            false
        }
    };
    (0..200).position(attempt).expect("200 MiB is enough")
}

#[test]
fn operations_and_their_scratch_space() {
    // Each has its own length, so that none finds an array that another has dropped.
    let ramp = |more: usize| Array::<f32>::arange(LENGTH + more);
    let [a, b, c, d, e] = [1, 2, 0, 3, 5].map(ramp);
    let operations: [&dyn Fn() -> Array<f32>; 6] = [
        &|| a.scatter_add(0, &Array::from([1, 2]), 1.0),
        &|| b.argsort(0).cast(),
        &|| Complex::new(&c, &c).fft([0]).re().clone(),
        // This length is a prime.
        &|| Complex::new(&d, &d).fft([0]).re().clone(),
        &|| on_host(|x| x.sum(), &e, &Array::<f32>::zeros([])),
        &|| scan(|sum, x| sum + x, Array::<f32>::zeros([]), &e),
    ];
    for device in [Device::Cpu, Device::Reference] {
        for operation in operations {
            with_device(device, || refusals(|| Ok(operation())));
        }
    }
    if let Some(device) = vulkan() {
        let flags = Array::from(vec![true; LENGTH]);
        assert!(with_device(device, || refusals(|| Ok((!&flags).to_vec()))) > 0);
    }
}

#[test]
fn copies_in_and_out() {
    on_every_device(|| {
        let x = <Array>::arange(LENGTH) * 2.0;
        assert!(refusals(|| Ok(x.to_vec())) > 0);
        let elements = x.to_ndarray();
        assert!(refusals(|| Ok(Array::from(&elements))) > 0);
        assert!(refusals(|| Ok(Array::from_iter(elements.iter().copied().filter(|_| true)))) > 0);
        refusals(|| Ok((&x * M).cast::<f32>()));
        assert!(with_room(0, || x.to_string()).contains("cannot allocate"));
    });
}

#[test]
fn files() {
    let path = &Path::new(env!("CARGO_TARGET_TMPDIR")).join("refused_memory");
    let x = Array::<f32>::arange(LENGTH);
    let (z, table) = (Complex::new(&x, &x), tree! { "x": &x });
    z.to_vec();
    let counts = [
        refusals(|| npy::write(path, &z)),
        refusals(|| npy::read::<Complex>(path)),
        refusals(|| npz::write(path, &table)),
        refusals(|| npz::read::<Tree>(path)),
        refusals(|| safetensors::write(path, &x)),
        refusals(|| safetensors::read_like(path, &<Array>::zeros([LENGTH]))),
        refusals(|| cfl::write(path, &z)),
        refusals(|| cfl::read(path)),
        refusals(|| csv::write(path, &table)),
        refusals(|| csv::read::<Tree>(path)),
    ];
    assert!(!counts.contains(&0), "{counts:?}");
}

#[test]
fn an_update_in_place_happens_whole_or_not_at_all() {
    with_device(Device::Cpu, || {
        let ramp = || Array::<f32>::arange(LENGTH + 7);
        let mut tree = tree! { "a": ramp(), "b": ramp() };
        let update = |name: &covector::tree::Path, leaf: &covector::tree::DynArray| {
            let x = leaf.value_in::<f32>("").unwrap();
            let y = if name.name() == "a" { x } else { x.scatter_add(0, &Array::from([0]), 1.0) };
            y + 1.0
        };
        assert!(refusals(|| checked(|| tree.map_in_place(update))) > 0);
        assert_eq!([tree["a"].to_vec()[0], tree["b"].to_vec()[0]], [1.0, 2.0]);
    });
}
