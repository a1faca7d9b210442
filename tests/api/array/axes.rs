//! Negative axes, and those that a reduction keeps, on every kind of array.

use crate::harness::{Random, failure};
use covector::tree::DynArray;
use covector::types::{Rotation, Unitful};
use covector::*;

/// Each expression must give the same for the middle axis of three, whichever way that is named.
macro_rules! same_for_each_name {
    (|$axis:ident| $($result:expr;)*) => {$(
        let from_the_front = { let $axis = 1_usize; $result };
        assert_eq!({ let $axis = -2; $result }, from_the_front, stringify!($result));
        assert_eq!({ let $axis = ndarray::Axis(1); $result }, from_the_front, stringify!($result));
    )*};
}

#[test]
fn a_negative_axis_counts_from_the_end() {
    let x = Random(1).array(&[2, 3, 4], 0.5, 1.5);
    let (z, at) = (Complex::new(&x, x.square()), Array::from([2, 0]));
    let (dynamic, unitful) = (DynArray::from(x.clone()), Unitful::new(x.clone(), "km").unwrap());
    let tree = tree! { [2, 3, 4]; "x": x.insert_axis(-1) };
    let turns = Rotation::from_vector(&x.insert_axis(-1).broadcast([2, 3, 4, 3]));
    same_for_each_name! { |axis|
        (x.sum_axis(axis), x.var_axes([axis]), x.argmax_axis(axis), x.quantile_axis(0.3, axis));
        (x.cumsum(axis), x.diff(axis), x.softmax(axis), x.sort(axis), x.flip(axis), x.roll(axis, 1));
        (x.take(axis, &at), x.put(axis, &at, 0.0), x.scatter_add(axis, &at, 1.0), x.greater(1.0).any_axis(axis));
        (x.slice_axis(axis, 1..), x.index_axis(axis, -1), x.swap_axes(0, axis), concat(axis, [&x, &x]));
        (z.fft([axis]), z.sum_axis(axis), z.norm_axis(axis), z.prod_axis(axis), z.cumprod(axis));
        (dynamic.mean_axis(axis), dynamic.take(axis, &at), unitful.std_axis(axis), unitful.index_axis(axis, 0));
        (tree.sum_axis(axis), tree.take(axis, &at), Tree::concat(axis, [&tree, &tree]));
        (turns.index_axis(axis, 1), Rotation::concat(axis, [&turns, &turns]));
        (Along::axis(axis).scan1(|a, b| a * b, &x), Along::axis(axis).reduce(|a, b| a + b, None, &x));
    }
    assert_eq!(x.permute([-1, 0, 1]).shape(), [4, 2, 3]);
    assert_eq!(stack(-1, [&x, &x]).shape(), [2, 3, 4, 2]);
    assert_eq!(Rotation::stack(-1, [&turns, &turns]).quaternion().shape(), [2, 3, 4, 2, 4]);
}

#[test]
fn an_axis_that_is_missing_repeated_or_ambiguous_is_refused() {
    let x = <Array>::zeros([2, 3]);
    assert!(failure(|| x.sum_axis(-3)).contains("no axis -3"));
    assert!(failure(|| x.sum_axes([1, -1])).contains("axis 1 is given twice"));
    assert!(failure(|| x.insert_axis(-4)).contains("-4"));
    assert!(failure(|| x.sum_axis(usize::MAX)).contains("no axis"));
    assert!(failure(|| (x.clone(), x.sum_axis(1)).index_axis(-1, 0)).contains("from the front"));
}

#[test]
fn a_kept_axis_has_length_one() {
    let x = Random(2).array(&[2, 3, 4], 0.5, 1.5);
    assert_eq!(x.mean_axis(Keep(1)), x.mean_axis(1).insert_axis(1));
    assert_eq!(
        x.argmin_axes(Keep([-1, 0])),
        x.permute([1, 0, 2]).reshape([3, 8]).argmin_axis(1).reshape([1, 3, 1])
    );
    assert_eq!(x.greater(0.0).all_axis(Keep(0)).shape(), [1, 3, 4]);
    assert_eq!(x.quantile_axis(0.5, Keep(-1)).shape(), [2, 3, 1]);
    let z = Complex::new(&x, &x);
    assert_eq!(
        (z.norm_axis(Keep(0)).shape(), z.prod_axes(Keep([1])).shape()),
        (&[1, 3, 4][..], &[2, 1, 4][..])
    );
    assert_eq!(z.mean_axes(Keep(vec![0, 2])).shape(), [1, 3, 1]);
    let tree = tree! { [2, 3]; "x": x }.sum_axis(Keep(-1));
    assert_eq!((tree.batch_shape(), tree["x"].shape()), (&[2, 1][..], &[2, 1, 4][..]));
    assert_eq!(x.sum_axes([]), x);
}
