//! Changing a tree in its own memory: addresses, peak bytes, other owners and failures.

use crate::allocator::peak_growth;
use crate::harness::{on_every_device, vulkan};
use crate::{check, fails, grid, on_each_device, refuses, text, values};
use covector::units::*;
use covector::{Array, Device, Error, Tree, checked, grad, measure, s, tree, with_device};
use std::process::Command;

const LARGE_BYTES: f64 = 32.0 * 512.0 * 1024.0;

/// 32 leaves of 512 KiB, made on the current device.
fn large() -> Tree {
    let leaf =
        |i: i32| (i.to_string(), Array::full([256, 256], f64::from(i)) + <Array>::arange(256));
    Tree::from_entries([256, 256], (0..32).map(leaf)).unwrap()
}

fn addresses(tree: &Tree) -> Vec<usize> {
    tree.arrays().map(|(_, leaf)| leaf.address().unwrap()).collect()
}

#[test]
fn a_sole_owner_is_written_in_place() {
    on_every_device(|| {
        // The second leaf is too large for a frame on Vulkan.
        let mut t = tree! { [2]; "a": Array::from([1.0_f32, 2.0]), "b": <Array>::arange(10_000).reshape([2, 5000]) }
            * 2;
        let (before, ones) = (addresses(&t), t.full_like(1));
        assert_eq!(values(&t["a"]), [2.0, 4.0]);
        t += &ones;
        t *= Array::from([1.0, 10.0]);
        t -= 2;
        t /= 0.5;
        t %= 90;
        check(&t["a"], &[2.0, 6.0], "");
        t.masked_fill(Array::from([true, false]), -1.0);
        check(
            &t["b"].sum_axes([1]),
            &[-5000.0, (5000..10_000).map(|i| (40 * i + 16) % 90).sum::<i32>().into()],
            "",
        );
        t.set("a", Array::from([7, 8])).unwrap();
        t.update(&tree! { "b": 3.0 }).unwrap();
        assert_eq!((text(&t.max()), addresses(&t)), ("a: 8, b: 3".into(), before));
        assert!(t["a"].is::<f32>());

        let mut bits = tree! { "n": Array::from([3, 6]) } + 0;
        let before = addresses(&bits);
        bits |= 8;
        bits &= 13;
        bits ^= 1;
        assert_eq!((text(&bits), addresses(&bits)), ("n: [8, 13]".into(), before));
    });
}

#[test]
fn another_owner_keeps_its_values() {
    on_each_device(|| {
        let mut t = tree! { "own": Array::from([1.0]), "shared": Array::from([2.0]), "viewed": Array::from([3.0]) }
            * 2;
        let (shared, view, own) =
            (t["shared"].clone(), t["viewed"].reshape([1, 1]), t["own"].address());
        t.insert("twin", &shared).unwrap();
        t += 1;
        assert_eq!(text(&t), "own: [3], shared: [5], twin: [5], viewed: [7]");
        assert_eq!(
            (values(&shared), values(&view), t["own"].address()),
            (vec![4.0], vec![6.0], own)
        );

        let copy = t.clone();
        t *= &copy;
        t.set("own", 0.0).unwrap();
        assert_eq!(text(&copy), "own: [3], shared: [5], twin: [5], viewed: [7]");
        assert_eq!(text(&t), "own: [0], shared: [25], twin: [25], viewed: [49]");
    });
}

#[test]
fn a_result_that_reads_other_elements_sees_the_old_ones() {
    on_each_device(|| {
        for length in [5, 5000] {
            let ramp = <Array>::arange(length);
            let mut t = tree! { "a": ramp, "b": ramp, "c": ramp } * 2;
            let (before, mut previous) = (addresses(&t), None);
            t.map_in_place(|_, x| {
                let flipped = x.to_static::<f64, One>().unwrap().flip(0) - x.max();
                previous.replace(x * 2).map_or(flipped.clone(), |previous| flipped + previous)
            });
            assert_eq!(addresses(&t), before);
            assert_eq!(
                [&t["a"], &t["c"]].map(values),
                [(-2.0 * &ramp).to_vec(), (2.0 * &ramp).to_vec()]
            );
        }
    });
}

#[test]
fn set_and_update_convert_add_or_refuse() {
    on_each_device(|| {
        let mut t = tree! { [2]; "far": Array::from([1.0_f32, 2.0]) * M, "n": Array::from([1, 2]), "name": "a" };
        t.update(&tree! { "far": Array::from([1.0, 2.0]) * KM, "n": Array::from([2.5, -2.5]), "name": "b" }).unwrap();
        t.set("new", tree! { "p": Array::from([true, false]) }).unwrap();
        let before = text(&t);
        assert_eq!(
            before,
            "far: [1000, 2000] m, n: [2, -2], name: Other(\"b\"), new.p: [true, false]"
        );

        let both = |n: Array| tree! { "far": Array::from([5.0, 5.0]) * M, "n": n, "z": <Array>::ones([2]) };
        refuses(t.update_existing(&both(Array::ones([2]))), &["nothing at `z`"]);
        refuses(t.update(&both(Array::from([1.0, f64::NAN]))), &["`update` failed for `n`"]);
        refuses(t.update(&both(Array::ones([2, 1]))), &["`n`", "`insert`"]);
        refuses(t.set_existing("other", "x"), &["`other`"]);
        refuses(t.set("far", 1.0 * S), &["`far`", "`s`"]);
        refuses(t.set("far", Array::from([1e300, 1.0]) * M), &["`far`", "range of f32"]);
        refuses(t.set("name", 1.0), &["`name`", "`insert`"]);
        refuses(t.set("new", 1.0), &["`new.p`"]);
        refuses(t.set("z", <Array>::ones([3])), &["`z`", "batch shape"]);
        assert_eq!(text(&t), before);
    });
}

#[test]
fn a_failed_operation_leaves_the_tree_as_it_was() {
    on_each_device(|| {
        let mut t = tree! { [2]; "a": Array::from([1.0, 2.0]), "m": Array::from([3, 4]), "n": Array::from([5, 6]) }
            * 2;
        let before = (text(&t), addresses(&t));
        fails(|| t %= tree! { "a": 3.0, "m": 5, "n": 0 }, &["`rem_assign` failed for `n`", "zero"]);
        fails(|| t += 0.5, &["`m`", "a leaf of i32 cannot hold"]);
        fails(|| t += <Array<i32>>::ones([3, 2]), &["cannot grow"]);
        fails(|| t += tree! { "a": 1.0 }, &["`m`, `n` are missing"]);
        fails(|| t.masked_fill(true, f64::NAN), &["`m`", "NaN"]);
        fails(|| t.replace_with(|t| t.take(0, Array::from([2]))), &["index 2"]);
        let huge = |t: &Tree| tree! { "a": t["a"].abs(), "z": t["n"].broadcast([1 << 46, 2]) };
        let error = checked(|| t.replace_with(huge)).unwrap_err();
        assert!(
            matches!(error, Error::OutOfHostMemory { .. } | Error::OutOfDeviceMemory { .. }),
            "{error}"
        );
        assert_eq!((text(&t), addresses(&t)), before);
    });
}

#[test]
fn under_a_transform_the_same_calls_are_differentiated() {
    on_each_device(|| {
        let loss = |t: &Tree| {
            let mut t = t.select(["pressure"]).unwrap();
            t *= t.clone();
            t.masked_fill(Array::from([true, false, false, true]), 0.0);
            t.replace_with(|t| t.slice(s![..1]));
            t.combined().sum()
        };
        check(&grad(loss, grid()).index(0)["pressure"], &[0.0, 2.0, 4.0, 0.0], "Pa");
    });
}

#[test]
fn pointwise_updates_allocate_nothing_for_their_results() {
    on_each_device(|| {
        let (mut t, other) = (large(), large());
        let (_, usage) = measure(|| t += &other);
        assert_eq!(usage.bytes_allocated, 0);
        assert_eq!(measure(|| &t + &other).1.bytes_allocated as f64, LARGE_BYTES);
        check(&t["31"].max(), &[572.0], "");
    });
}

#[test]
fn peak_memory_on_the_host_stays_near_that_of_the_tree() {
    with_device(Device::Cpu, || {
        let mut t = large();
        let copying = peak_growth(|| t = t.permute([1, 0]));
        assert!(copying >= LARGE_BYTES, "{copying}");
        let reversed = Array::from_iter((0..256).rev());
        let changes: [&dyn Fn(&mut Tree); 6] = [
            &|t| *t *= 2.0,
            &|t| t.masked_fill(Array::from([false; 256]), 0.0),
            &|t| t.replace_with(|t| t.permute([1, 0])),
            &|t| t.replace_with(|t| t.take(1, &reversed)),
            &|t| t.replace_with(|t| t.pad([(0, 1), (0, 0)])),
            &|t| t.replace_with(|t| t.slice(s![..-1, ..1]).repeat([1, 256])),
        ];
        for (i, change) in changes.iter().enumerate() {
            let growth = peak_growth(|| change(&mut t)) / LARGE_BYTES;
            println!("change {i} adds {growth:.3} of the tree");
            assert!(growth < 0.1, "change {i} adds {growth} of the tree");
        }
        check(&t["31"].mean(), &[572.0], "");
    });
}

/// The budget is read once, so this runs itself again in a process with room for one and a half trees.
#[test]
fn peak_memory_on_vulkan_stays_near_that_of_the_tree() {
    const BUDGET: (&str, &str) = ("COVECTOR_VULKAN_MEMORY_MB", "24");
    let Some(device) = vulkan() else { return };
    if std::env::var(BUDGET.0).as_deref() != Ok(BUDGET.1) {
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output = again.arg("peak_memory_on_vulkan").env(BUDGET.0, BUDGET.1).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("1 passed"), "{report}");
    }
    with_device(device, || {
        let mut t = large();
        assert!(matches!(checked(|| t.permute([1, 0])), Err(Error::OutOfDeviceMemory { .. })));
        t.replace_with(|t| t.permute([1, 0]));
        t *= 2.0;
        let doubled = checked(|| t.replace_with(|t| t.repeat([2, 1])));
        assert!(matches!(doubled, Err(Error::OutOfDeviceMemory { .. })));
        check(&t.index(255)["31"].min(), &[572.0], "");
    });
}

#[test]
fn work_that_leaves_share_is_done_once() {
    with_device(Device::Cpu, || {
        let (mut t, before) = (large(), large()["31"].max().item());
        let (_, usage) = measure(|| t.replace_with(|t| t / t.max().combined().max()));
        assert!((usage.bytes_allocated as f64) < 1.1 * LARGE_BYTES, "{usage:?}");
        assert!(usage.cpu_kernels < 100, "{usage:?}");
        check(&t["0"].max(), &[255.0 / before], "");
    });
}
