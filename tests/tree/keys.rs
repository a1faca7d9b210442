//! Building a tree, and everything that is done by key.

use crate::harness::snapshot;
use crate::{check, fails, grid, refuses, text};
use covector::tree::{Other, Path};
use covector::types::Unitful;
use covector::units::*;
use covector::{Array, Tree, tree};

fn paths(tree: &Tree) -> Vec<String> {
    tree.iter().map(|(path, _)| path.to_string()).collect()
}

#[test]
fn a_tree_prints_as_an_outline() {
    let mut grid = grid();
    grid.insert(["wind", "odd.key\n"], Other::new((1, 'x'))).unwrap();
    grid.insert("wind.calm", Array::full([3, 4], true)).unwrap();
    snapshot(
        "tree_print",
        format!("{grid}\n\n{:#.1}\n\n{:#}", grid.index(0), grid.index(0).index(1)),
    );
}

#[test]
fn entries_are_read_as_the_type_that_is_asked_for() {
    let mut grid = grid();
    grid.insert("height", Unitful::new(Array::full([3, 4], 2.0_f32), "km").unwrap()).unwrap();
    assert_eq!(grid.get::<Length>("height").unwrap().max().to_string(), "2000 m");
    assert_eq!(grid.get::<Unitful<f32>>("height").unwrap().unit().to_string(), "km");
    assert_eq!(grid.get::<String>("source").unwrap(), "buoy");
    assert_eq!(paths(&grid.get("wind").unwrap()), ["velocity"]);
    assert_eq!(grid[["wind", "velocity"]].shape(), [3, 4, 2]);
    assert!(grid.contains("wind") && grid.entry("wind").is_none() && !grid.contains("win"));
    assert!(grid.get::<Option<Length>>("depth").unwrap().is_none());
    assert_eq!((grid.len(), grid.arrays().count(), grid.clone().into_iter().count()), (4, 3, 4));

    refuses(grid.get::<Time>("wind.velocity"), &["`wind.velocity`", "cannot convert `m/s` to `s`"]);
    refuses(grid.get::<Array<i64>>("pressure"), &["`pressure`", "f64 as i64"]);
    refuses(grid.get::<Array>("source"), &["`source` is \"buoy\""]);
    refuses(grid.get::<Array>("wind.speed"), &["nothing at `wind.speed`", "has `wind.velocity`)"]);
    refuses(grid.get::<Tree>("pressure"), &["`pressure` is one entry"]);
    fails(|| grid["wind"].clone(), &["`wind` is a group"]);
}

#[test]
fn entries_and_groups_are_inserted_removed_and_renamed() {
    let mut grid = grid();
    grid.insert("wind.gust", tree! { [3]; "peak": <Array>::ones([3, 4]) }).unwrap();
    grid.rename("wind", "air.flow").unwrap();
    assert_eq!(paths(&grid), ["air.flow.gust.peak", "air.flow.velocity", "pressure", "source"]);
    assert_eq!(paths(&grid.remove("air.flow.gust").unwrap()), ["air.flow.gust.peak"]);
    grid.rename("pressure", "pressure.surface").unwrap();
    grid.insert("air", "still").unwrap();
    assert_eq!(paths(&grid), ["air", "pressure.surface", "source"]);

    let before = text(&grid);
    refuses(grid.insert("air.x", "y"), &["`air` both as an entry and as the group of `air.x`"]);
    refuses(grid.insert("pressure", <Array>::zeros([4])), &["`pressure`", "[4]", "[3, 4]"]);
    refuses(grid.rename("air", "source"), &["two entries at `source`"]);
    refuses(grid.rename("air", "pressure"), &["`pressure.surface`"]);
    refuses(grid.remove("wind"), &["nothing at `wind`"]);
    refuses(grid.insert(Path::default(), "y"), &["needs a key"]);
    assert_eq!(text(&grid), before);
    fails(|| tree! { "a": 1.0, "a": 2.0 }, &["two entries at `a`"]);
}

#[test]
fn keys_are_selected_excluded_and_flattened() {
    let grid = grid();
    assert_eq!(paths(&grid.select(["wind", "source"]).unwrap()), ["source", "wind.velocity"]);
    assert_eq!(paths(&grid.exclude(["wind.velocity"]).unwrap()), ["pressure", "source"]);
    refuses(grid.select(["a", "source", "b.c"]), &["`a`, `b.c`"]);
    refuses(grid.exclude(["a"]), &["`a`"]);

    let flat = grid.flatten_keys(".").unwrap();
    assert_eq!(paths(&flat), ["pressure", "source", "\"wind.velocity\""]);
    check(&flat["wind.velocity"].sum(), &[276.0], "m/s");
    assert_eq!(text(&flat.unflatten_keys(".").unwrap()), text(&grid));
    refuses(tree! { "a.b": 1, "a_b": 2 }.flatten_keys("_"), &["two entries at `a_b`"]);
    refuses(tree! { "a": 1, "a/b": 2 }.unflatten_keys("/"), &["`a` both as an entry"]);
    refuses(grid.with_batch([3, 4, 2]), &["`pressure`"]);
    assert_eq!(grid.with_batch([3]).unwrap().batch_shape(), [3]);
}

#[test]
fn nesting_past_the_limit_is_refused() {
    let deep = |depth: usize| vec!["k"; depth];
    let mut tree = Tree::from_entries([], [(deep(Tree::MOST_DEPTH), 1.0)]).unwrap();
    refuses(tree.rename("k", "k.k"), &["65 keys deep; the limit is 64", "`k.k.k"]);
    refuses(Tree::from_entries([], [(deep(1_000_000), 1.0)]), &["1000000 keys deep"]);
    refuses(tree! { (["k/".repeat(64)]): 1 }.unflatten_keys("/"), &["65 keys deep"]);
    fails(|| tree! { "outer": tree }, &["`outer.k.k"]);
}
