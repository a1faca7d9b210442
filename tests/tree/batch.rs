//! The batch operations at their edges. `model` has their ordinary cases.

use crate::{check, fails, grid, on_each_device, text};
use covector::tree::DynArray;
use covector::{Array, Tree, jit, s, tree};

#[test]
fn only_batch_axes_can_be_named() {
    let grid = grid().select(["wind"]).unwrap();
    fails(|| grid.slice(s![.., .., 0]), &["[3, 4]", "no axis 2"]);
    fails(|| grid.index(3), &["[3, 4]", "3 does not fit axis 0"]);
    fails(|| grid.index_axis(-3, 0), &["no batch axis -3"]);
    fails(|| grid.reshape([24]), &["[3, 4] and [24]"]);
    fails(|| grid.expand([3, 5]), &["[3, 4] and [3, 5]"]);
    fails(|| grid.permute([0]), &["each axis once"]);
    fails(|| grid.pad([(1, 1); 3]), &["more pairs than there are batch axes"]);
    fails(|| grid.repeat([2]), &["each batch axis, not 1"]);
    fails(|| grid.repeat_interleave(0, [1, 2]), &["one for each position"]);
    fails(|| grid.mask(Array::from([true; 4])), &["first batch axes"]);
    fails(|| grid.split(1, [1, 2]), &["[1, 2] does not add up"]);
    fails(|| Tree::stack(3, [&grid]), &["cannot be at 3"]);
    fails(|| Tree::concat(0, []), &["at least one tree"]);
    fails(
        || jit(|t: &Tree| t.mask(t["wind.velocity"].sum_axes([2]).greater(0)))(&grid),
        &["`jit`"],
    );
}

#[test]
fn an_index_out_of_range_is_an_error_on_every_device() {
    on_each_device(|| {
        fails(|| grid().take(1, Array::from([0, 4])), &["`take` failed for `pressure`", "index 4"]);
        fails(|| grid().gather(0, Array::full([1, 4], -4)), &["index -4"]);
    });
}

#[test]
fn joined_trees_agree_in_keys_and_convert_their_units() {
    on_each_device(|| {
        let part = |x: f64, unit, name| tree! { "a.far": DynArray::new(Array::scalar(x), unit).unwrap(), "name": name };
        let stacked = Tree::stack(0, [&part(1.0, "km", "x"), &part(500.0, "m", "x")]);
        assert_eq!(text(&stacked), "a.far: [1, 0.5] km, name: Other(\"x\")");
        fails(
            || Tree::stack(0, [&part(1.0, "km", "x"), &part(1.0, "s", "x")]),
            &["`a.far`", "`s`"],
        );
        fails(
            || Tree::stack(0, [&part(1.0, "km", "x"), &part(1.0, "m", "y")]),
            &["`name`", "differs"],
        );
        fails(
            || Tree::concat(0, [&stacked, &stacked, &Tree::new([1])]),
            &["`a.far`, `name` are missing from tree 2"],
        );
    });
    let lengths = Vec::from_iter(grid().split(-1, [3]).iter().map(|part| part.batch_shape()[1]));
    assert_eq!(lengths, [3, 1]);
}

#[test]
fn empty_batches_and_trees_without_arrays_keep_their_shapes() {
    on_each_device(|| {
        let none = grid().mask(grid()["pressure"].less(0));
        assert_eq!(none["wind.velocity"].shape(), [0, 2]);
        check(&none.sum_axes([0])["wind.velocity"], &[0.0, 0.0], "m/s");
        check(&none.pad([(1, 0)])["pressure"], &[0.0], "Pa");
        let bare = grid().select(["source"]).unwrap();
        assert_eq!((bare.index(1).repeat([2]) * <Array>::ones([5, 1])).batch_shape(), [5, 8]);
    });
}

#[test]
fn padding_may_name_only_the_first_axes() {
    on_each_device(|| {
        assert_eq!(grid().pad([(1, 2)]), grid().pad([(1, 2), (0, 0)]));
        let infinite = |widths: &[_]| grid().pad_with(widths, f64::INFINITY);
        assert_eq!(infinite(&[(1, 0)]), infinite(&[(1, 0), (0, 0)]));
    });
}

#[test]
fn padding_takes_each_leafs_type_and_unit() {
    on_each_device(|| {
        check(
            &grid().index(0).pad_with([(0, 1)], f64::NAN)["pressure"],
            &[0.0, 1.0, 2.0, 3.0, f64::NAN],
            "Pa",
        );
        fails(|| grid().pad_with([(0, 1); 2], 1.0), &["`pressure`", "a plain number"]);
        fails(
            || tree! { [1]; "n": Array::from([1]) }.pad_with([(0, 1)], 0.5),
            &["`n`", "cannot put 0.5"],
        );
    });
}
