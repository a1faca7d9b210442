//! The reductions that `model` leaves out, and all of them at their edges.

use crate::{check, fails, grid, on_each_device, text};
use covector::tree::DynArray;
use covector::units::*;
use covector::{Array, Tree, tree};

#[test]
fn a_feature_axis_is_an_error() {
    fails(|| grid().sum_axes([2]), &["`sum_axes`", "no batch axis 2"]);
    fails(|| grid().max_axes([-3]), &["no batch axis -3"]);
    fails(|| grid().mean_axes([1, -1]), &["batch axis 1 is given twice"]);
    fails(
        || grid().slice(covector::s![..0]).max(),
        &["`max` failed for `pressure`", "no elements"],
    );
    fails(|| grid().logsumexp(), &["`pressure`", "`Pa`"]);
    fails(|| grid().quantile(1.5), &["from 0 to 1"]);
}

#[test]
fn units_follow_each_reduction() {
    on_each_device(|| {
        let cell = grid().index(0).index(1);
        check(&cell.prod()["wind.velocity"], &[6.0], "m²/s²");
        check(&cell.var()["wind.velocity"], &[0.25], "m²/s²");
        check(&cell.quantile(0.75)["wind.velocity"], &[2.75], "m/s");
        let (most, at) = grid().max_with_indices(-1);
        check(&most["pressure"], &[3.0, 7.0, 11.0], "Pa");
        check(&at["wind.velocity"], &[3.0; 6], "");
        assert_eq!(
            text(&grid().min_with_indices(0).1.index(0)),
            "pressure: 0, source: Other(\"buoy\"), wind.velocity: [0, 0]"
        );
    });
}

#[test]
fn nans_are_skipped_only_where_that_is_asked_for() {
    on_each_device(|| {
        let t = tree! { [2]; "x": Array::from([[1.0, f64::NAN, 3.0], [f64::NAN; 3]]) * M };
        assert_eq!(text(&t.nansum_features()), "x: [4, 0] m");
        assert_eq!(text(&t.nanmean_features()), "x: [2, NaN] m");
        assert_eq!(text(&t.nanmean_axes([0])), "x: [1, NaN, 3] m");
        assert_eq!(text(&t.index(0).quantile(0.0)), "x: NaN m");
        let ends = tree! { "x": Array::from([f64::INFINITY, 1.0, f64::NEG_INFINITY]) };
        assert_eq!(
            [0.25, 0.5, 1.0].map(|share| text(&ends.quantile(share))),
            ["x: -inf", "x: 1", "x: inf"]
        );
    });
}

#[test]
fn integers_and_booleans_reduce_exactly() {
    on_each_device(|| {
        let t = tree! { [2]; "n": Array::from([i32::MAX, 2]), "p": Array::from([[true, false], [true, true]]) };
        assert_eq!(text(&t.sum()), "n: 2147483649, p: 3");
        assert_eq!(text(&t.prod_axes([0])), "n: 4294967294, p: [1, 0]");
        assert_eq!(text(&t.min()), "n: 2, p: false");
        assert_eq!(text(&t.all_features()), "n: [true, true], p: [false, true]");
        assert_eq!(text(&(!t.cast::<bool>()).any_axes([0])), "n: false, p: [false, true]");
        check(
            &tree! { "x": Array::from([1000.0, 1000.0]) }.logsumexp()["x"],
            &[1000.0 + 2_f64.ln()],
            "",
        );
    });
}

#[test]
fn leaves_of_one_dimension_combine_into_one_array() {
    on_each_device(|| {
        let far = DynArray::new(Array::from([[1.0, 2.0], [3.0, 4.0]]), "km").unwrap();
        let t = tree! { [2]; "a": far, "b": Array::from([500.0_f32, 0.0]) * M, "name": "x" };
        check(&t.combined(), &[1.0, 2.0, 0.5, 3.0, 4.0, 0.0], "km");
        check(&t.combined().mean(), &[1750.0], "m");
        check(&t.combined().max_axes([-1]), &[2.0, 4.0], "km");
    });
    fails(|| grid().combined(), &["`wind.velocity` is unlike `pressure`", "cannot convert `m/s`"]);
    fails(|| Tree::default().combined(), &["at least one array"]);
}
