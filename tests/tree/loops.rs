//! Loops along an axis of a tree, which may be one of its batch or one of its features.

use crate::check;
use crate::harness::on_every_device;
use covector::*;

fn add(a: &Tree, b: &Tree) -> Tree {
    a + b
}

/// Its batch and its features are equally long, so that no shape tells them apart.
fn rows() -> Tree {
    let (x, y) = (<Array>::arange(4).reshape([2, 2]), <Array>::arange(8).reshape([2, 2, 2]));
    tree! { [2]; "x": x, "y": y }
}

#[test]
fn a_loop_along_a_feature_keeps_the_batch() {
    let (along, rows) = (Along::axis(1), rows());
    let zeros = tree! { [2]; "x": <Array>::zeros([2]), "y": <Array>::zeros([2, 2]) };
    let whole = Segments::from_lengths(&Array::from([2]));
    on_every_device(|| {
        let totals = [
            along.reduce(add, None, &rows),
            along.reduce(add, &zeros, &rows),
            along.fold(add, &zeros, &rows),
            along.fold1(add, &rows),
            along.segment_reduce(add, None, &rows, &whole),
            along.fold1(|a: &(Tree,), b| (&a.0 + &b.0,), &(rows.clone(),)).0,
        ];
        for total in totals {
            assert_eq!(total.batch_shape(), [2]);
            check(&total["x"], &[1.0, 5.0], "");
            check(&total["y"], &[2.0, 4.0, 10.0, 12.0], "");
        }
        let running = [
            along.associative_scan(add, None, &rows),
            along.scan(add, &zeros, &rows),
            along.scan1(add, &rows),
            along.scan_map(|sum, x| (add(sum, x), add(sum, x)), &zeros, &rows).1,
            along.segment_scan(add, None, &rows, &whole),
        ];
        for sums in running {
            assert_eq!(sums.batch_shape(), [2]);
            check(&sums["x"], &[0.0, 1.0, 2.0, 5.0], "");
        }
    });
}

#[test]
fn an_array_in_the_body_aligns_with_the_batch_under_any_transform() {
    let weights = Array::from([1.0, 10.0]);
    let weighted = |rows: &Tree| Along::axis(1).fold1(|sum, x| sum + x * &weights, rows);
    on_every_device(|| {
        check(&jit(weighted)(&rows())["y"], &[2.0, 4.0, 64.0, 75.0], "");
        let slopes = grad(|rows| weighted(rows)["x"].sum(), rows());
        check(&slopes["x"], &[1.0, 1.0, 1.0, 10.0], "");
        let copies = rows().repeat([2]).reshape([2, 2]);
        assert_eq!(vmap(weighted, &copies).batch_shape(), [2, 2]);
    });
}

#[test]
fn other_axes_are_taken_and_added_as_what_they_are() {
    on_every_device(|| {
        let grid = rows().with_batch([2, 2]).unwrap();
        assert_eq!(Along::axis(1).fold1(add, &grid).batch_shape(), [2]);
        assert_eq!(Along::axis(1).scan1(add, &grid).batch_shape(), [2, 2]);
        let cube = tree! { [2]; "y": &rows()["y"] };
        assert_eq!(Along::axis(2).reduce(add, None, &cube).batch_shape(), [2]);
        assert_eq!(Along::axis(2).scan1(add, &cube).batch_shape(), [2]);
    });
}
