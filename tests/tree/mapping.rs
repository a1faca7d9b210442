//! The user's functions over one tree and over several.

use crate::{check, fails, grid, on_each_device, text};
use covector::tree::{DynArray, Missing};
use covector::units::*;
use covector::{Array, Tree, tree};

#[test]
fn a_map_sees_paths_drops_leaves_and_may_change_the_batch() {
    on_each_device(|| {
        let mut seen = Vec::new();
        let wind = grid().map_with_path(|path, x| {
            seen.push(format!("{path} ends in {}", path.name()));
            path.starts_with("wind").then(|| x * (2.0 * S))
        });
        assert_eq!(seen, ["pressure ends in pressure", "wind.velocity ends in velocity"]);
        assert_eq!((wind.len(), wind.contains("source")), (2, true));
        check(&wind["wind.velocity"].max(), &[46.0], "m");

        let rows = grid().map_to_batch([3], |_, x| x.sum_axes([1]));
        check(&rows["pressure"], &[6.0, 22.0, 38.0], "Pa");
        assert_eq!(rows.batch_shape(), [3]);
        let positive = tree! { "a": -1.0, "b": 2.0 }.map(|x| (x.item() > 0.0).then(|| x.clone()));
        assert_eq!(text(&positive), "b: 2");
    });
    fails(
        || grid().map(|x| x.sum()),
        &["`pressure`", "does not start with the batch shape [3, 4]"],
    );
    fails(|| grid().map(|x| x + 1.0 * PASCAL), &["`map` failed for `wind.velocity`"]);
}

#[test]
fn several_trees_are_mapped_by_key() {
    on_each_device(|| {
        let a = tree! { [2]; "x": Array::from([1.0, 2.0]), "y": Array::from([3.0, 4.0]) };
        let (b, c) = (tree! { "y": 10.0, "x": 20.0 }, tree! { "y": 1.0, "z": 1.0 });
        let sum = |missing| {
            Tree::zip_all([&a, &b, &c], missing, |path, x| {
                (path != "z").then(|| &x[0] * &x[1] + &x[2])
            })
        };
        assert_eq!(text(&sum(Missing::Skip)), "y: [31, 41]");
        assert_eq!(text(&sum(Missing::fill(0.5))), "x: [20.5, 40.5], y: [31, 41]");
        fails(|| sum(Missing::Refuse), &["`x` is missing from tree 2"]);
    });
}

#[test]
fn a_map_can_write_in_place_or_into_another_tree() {
    on_each_device(|| {
        let mut a = tree! { "x": Array::from([1.0, 2.0]) * KM, "y": Array::from([3.0]) } * 2;
        let mut target = tree! { "x": Array::from([1.0_f32, 1.0]) * M, "kept": 5.0 } * 2;
        let addresses = (a["x"].address(), target["x"].address());
        a.map_into(&mut target, |_, x| x / 2);
        a.map_in_place(|path, x| (path == "x").then(|| -x));
        assert_eq!((a["x"].address(), target["x"].address()), addresses);
        assert_eq!(text(&a), "x: [-2000, -4000] m, y: [6]");
        assert_eq!(text(&target), "kept: 10, x: [1000, 2000] m, y: [3]");
        assert!(target["x"].is::<f32>());
    });
}

#[test]
fn zipped_leaves_broadcast_as_the_operators_have_them() {
    let (a, b) = (tree! { [2]; "x": vec![1.0, 10.0] }, tree! { [2]; "x": <Array>::ones([2, 2]) });
    assert_eq!(a.zip_with(&b, Missing::Refuse, |a, b| a * b)["x"].to_vec(), [1.0, 1.0, 10.0, 10.0]);
}

#[test]
fn what_a_mapped_function_keeps_outlasts_the_map_even_if_that_fails() {
    on_each_device(|| {
        let mut weights = tree! { "a": vec![1.0, 2.0], "b": 4.0 * M } * 2;
        let (mut momentum, mut kept) = (weights.clone(), Vec::new());
        weights.map_in_place(|path, w| {
            momentum.set(path, 0.5 * &momentum[path] + w).unwrap();
            kept.extend([w.sum(), w.sum().reshape([])]);
            w - &momentum[path]
        });
        assert_eq!(
            (text(&weights), text(&momentum)),
            ("a: [-1, -2], b: -4 m".into(), "a: [3, 6], b: 12 m".into())
        );
        assert_eq!(format!("{kept:?}"), "[6, 6, 8 m, 8 m]");

        let before = momentum["a"].address();
        momentum *= 2;
        assert_eq!(momentum["a"].address(), before);
        let doubling = |x: &DynArray| {
            momentum *= 2;
            x + 1.0
        };
        fails(|| weights.map(doubling), &["`b`"]);
        assert_eq!(text(&momentum), "a: [24, 48], b: 96 m");
    });
}
