//! Operators and pointwise methods: their operands, element types, units and missing keys.

use crate::harness::{assert_near, numbers};
use crate::{check, fails, grid, on_each_device, refuses, text, values};
use covector::tree::{DynArray, Missing, Other};
use covector::units::*;
use covector::{Array, Device, Tree, find_nan, jit, tree, vjp, with_device};

#[test]
fn an_array_aligns_with_the_batch_and_not_with_each_leaf() {
    on_each_device(|| {
        let scaled = grid() * Array::from([1.0, 10.0, 100.0, 1000.0]);
        check(
            &scaled.index(0)["wind.velocity"],
            &[0.0, 1.0, 20.0, 30.0, 400.0, 500.0, 6000.0, 7000.0],
            "m/s",
        );
        assert_eq!(scaled.get::<String>("source").unwrap(), "buoy");
        let wider = <Array>::ones([2, 3, 4]) * S * grid();
        assert_eq!(
            (wider.batch_shape(), wider["wind.velocity"].shape()),
            (&[2, 3, 4][..], &[2, 3, 4, 2][..])
        );
        check(&wider["wind.velocity"].sum(), &[552.0], "m");
    });
    fails(
        || grid() * <Array>::ones([2]),
        &["`mul` cannot take shapes [3, 4] and [2]", "batch shape"],
    );
    fails(|| grid() + grid().permute([1, 0]), &["[3, 4] and [4, 3]"]);
    let pair = |length| tree! { "wind.x": <Array>::ones([length]) };
    fails(|| pair(2) + pair(3), &["`wind.x`", "[2] and [3]"]);
}

#[test]
fn fault_leaves_pair_by_key_and_never_by_position() {
    on_each_device(|| {
        let (first, second) = (tree! { "a": 1.0, "b": 2.0 }, tree! { "b": 20.0, "a": 10.0 });
        assert_eq!(text(&(&first - &second)), "a: -9, b: -18");
        let (_, pullback) = vjp(Tree::clone, &first);
        assert_eq!(text(&(pullback.pull(&first) - pullback.pull(&second))), "a: -9, b: -18");
        fails(
            || pullback.pull(&tree! { "a": 1.0, "c": 2.0 }),
            &["`b` is missing", "`c` is missing"],
        );
    });
}

#[test]
fn fault_broadcasting_does_not_depend_on_the_order_of_the_operands() {
    on_each_device(|| {
        let x = <Array>::arange(6).reshape([3, 2]);
        let (plain, batched) = (tree! { "x": x }, tree! { [3]; "x": x });
        for sum in [&plain + &batched, &batched + &plain] {
            assert_eq!((sum.batch_shape(), sum["x"].shape()), (&[3][..], &[3, 3, 2][..]));
            assert_eq!(values(&sum["x"]), (x.insert_axis(1) + &x).to_vec());
        }
    });
}

#[test]
fn numbers_and_arrays_stand_on_either_side() {
    on_each_device(|| {
        let (t, two) = (
            tree! { [2]; "x": Array::from([-7.0, 4.0]), "n": Array::from([-7, 4]) },
            Array::from([2, 2]),
        );
        let all = jit(|t: &Tree| {
            let arithmetic =
                [t + 1, 1 - t, -t, 2.0 * t, t / 2, 14.0 / t, t % 3, 9 % t, &two - t, t % &two];
            let powers = [
                t.floor_divide(2),
                t.pow(2),
                t.pow(-1),
                t.full_like(2.0).pow(t),
                t.full_like(9).floor_divide(t),
            ];
            let others = [
                t.clamp(-1, 3),
                t.lerp(t * 3, 0.25),
                t.minimum(0),
                t.abs(),
                t.sign(),
                t.greater_equal(4),
            ];
            Vec::from_iter(arithmetic.into_iter().chain(powers).chain(others))
        });
        let expected = [
            [-6.0, 5.0],
            [8.0, -3.0],
            [7.0, -4.0],
            [-14.0, 8.0],
            [-3.5, 2.0],
            [-2.0, 3.5],
            [2.0, 1.0],
            [-5.0, 1.0],
            [9.0, -2.0],
            [1.0, 0.0],
            [-4.0, 2.0],
            [49.0, 16.0],
            [-1.0 / 7.0, 0.25],
            [1.0 / 128.0, 16.0],
            [-2.0, 2.0],
            [-1.0, 3.0],
            [-10.5, 6.0],
            [-7.0, 0.0],
            [7.0, 4.0],
            [-1.0, 1.0],
            [0.0, 1.0],
        ];
        for (i, (result, expected)) in all(&t).iter().zip(expected).enumerate() {
            for key in ["x", "n"] {
                let got = with_device(Device::Cpu, || values(&result[key]));
                assert_near(&got, &expected, 1e-15, &format!("case {i}, {key}"));
            }
        }
    });
}

#[test]
fn logic_works_on_booleans_and_on_bits() {
    on_each_device(|| {
        let a = tree! { [2]; "p": Array::from([true, false]), "n": Array::from([6, 1]) };
        let b = tree! { [2]; "p": Array::from([true, true]), "n": Array::from([3, 3]) };
        assert_eq!(text(&(&a & &b)), "n: [2, 1], p: [true, false]");
        assert_eq!(text(&(&a | Array::from([false, true]))), "n: [6, 1], p: [true, true]");
        assert_eq!(text(&(true ^ !&a)), "n: [-8, -1], p: [true, false]");
        fails(|| &a + &b, &["`add` failed for `p`", "not booleans"]);
        fails(|| -&a, &["`p`"]);
        fails(|| grid() & true, &["`pressure`", "not f64"]);
        fails(
            || &a % tree! { "p": 1, "n": Array::from([1, 0]) },
            &["`rem` failed for `n`", "zero"],
        );
    });
}

#[test]
fn the_functions_of_a_tree_are_those_of_an_array() {
    macro_rules! both {
        ($x:ident, $t:ident: $($name:ident $(($other:expr))?),*) => {
            [$((stringify!($name), $x.$name($($other)?), $t.$name($($other)?))),*]
        };
    }
    let x = Array::from([0.25, 0.75]);
    let t = tree! { "x": x };
    let results = with_device(Device::Cpu, || {
        both!(x, t:
            abs, sign, square, floor, ceil, round, recip, sqrt, rsqrt, cbrt, exp, expm1, log, log1p, log2, log10,
            sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh, sigmoid, softplus, erf, lgamma,
            hypot(2.0), atan2(2.0), logaddexp(2.0), pow(2.5), maximum(0.5), minimum(0.5)
        )
    });
    for (name, array, tree) in results {
        assert_near(&values(&tree["x"]), &numbers(&array), 0.0, name);
    }
    on_each_device(|| {
        let t =
            tree! { "x": Array::from([0.0_f32, f32::NAN, f32::INFINITY]), "n": Array::from([0]) };
        assert_eq!(text(&t.sigmoid()), "n: [0.5], x: [0.5, NaN, 1]");
        assert_eq!(text(&(t.is_nan() | t.is_finite())), "n: [true], x: [true, true, false]");
    });
}

#[test]
fn element_types_widen_but_scalars_yield() {
    let t =
        tree! { [1]; "f": Array::from([1.5_f32]), "n": Array::from([3]), "p": Array::from([true]) };
    let types = |t: Tree| {
        Vec::from_iter(
            t.to_string().split(": ").skip(1).map(|own| own.split('[').next().unwrap().to_owned()),
        )
    };
    assert_eq!(types(&t * 2), ["f32", "i32", "i32"]);
    assert_eq!(types(&t * (2.0 * S)), ["f32", "f64", "f64"]);
    assert_eq!(types(&t * Array::from([2_i64])), ["f64", "i64", "i64"]);
    assert_eq!(types(&t * Array::from([2.0_f32])), ["f32", "f64", "f32"]);
    assert_eq!(types(t.cast::<bool>()), ["bool"; 3]);
    assert_eq!(text(&(tree! { "n": i64::MAX } - 1).pow(1)), "n: 9223372036854775806");
    fails(|| &t * 1e60, &["`f`", "outside the range of f32"]);
    fails(|| t.select(["n"]).unwrap() + i64::MAX, &["`n`", "i32"]);
}

#[test]
fn each_leaf_follows_the_rules_for_its_unit() {
    on_each_device(|| {
        let quantity = |x: f64, unit| DynArray::new(Array::scalar(x), unit).unwrap();
        let a = tree! { "far": quantity(4.0, "km"), "turn": quantity(90.0, "deg") };
        let b = tree! { "far": 500.0 * M, "turn": 0.0 };
        assert_eq!(text(&(&a + &b)), "far: 4.5 km, turn: 90°");
        assert_eq!(text(&a.greater(&b)), "far: true, turn: true");
        assert_eq!(text(&a.clamp(0.0, f64::INFINITY)), text(&a));
        check(&(&a * &b)["far"], &[2e6], "m²");
        check(&a.floor_divide(&b + &a * 0.1)["far"], &[4.0], "");
        check(&a.sqrt()["far"], &[2.0], "km^(1/2)");
        check(&a.pow(1.5)["far"], &[8.0], "km^(3/2)");
        check(&a["turn"].sin(), &[1.0], "");
        fails(|| a.exp(), &["`exp` failed for `far`", "`km`"]);
        fails(|| &a + 1.0, &["`far`", "a plain number"]);
        fails(|| grid() - 1.0 * PASCAL, &["`wind.velocity`", "`Pa`"]);
    });
}

#[test]
fn equality_compares_the_other_entries_too() {
    on_each_device(|| {
        let a = tree! { [2]; "x": Array::from([1.0, 2.0]), "name": "a", "id": Other::new(7_u8) };
        let b = tree! { [2]; "x": Array::from([1.0, 3.0]), "name": "b", "id": Other::new(7_u8) };
        assert_eq!(text(&a.equal(&b)), "id: [true, true], name: [false, false], x: [true, false]");
        assert_eq!(
            text(&a.not_equal(&b)),
            "id: [false, false], name: [true, true], x: [false, true]"
        );
        assert_eq!(a.less(&b).get::<String>("name").unwrap(), "a");
        fails(|| a.equal(b.exclude(["id"]).unwrap()), &["`id` is missing on the right"]);
    });
}

#[test]
fn missing_keys_are_listed_skipped_or_filled() {
    on_each_device(|| {
        let a = tree! { [2]; "both": Array::from([1.0, 2.0]), "left.x": Array::from([[1.0, 2.0], [3.0, 4.0]]) };
        let b = tree! { [2]; "both": Array::from([10.0, 20.0]), "p": Array::from([5, 6]), "q": Array::from([7.0, 8.0]) };
        fails(
            || &a - &b,
            &[
                "`p`, `q` are missing on the left, and `left.x` is missing on the right",
                "Missing::Skip",
            ],
        );
        let difference = |missing| text(&a.zip_with(&b, missing, |a, b| a - b));
        assert_eq!(difference(Missing::Skip), "both: [-9, -18]");
        assert_eq!(
            difference(Missing::fill(1)),
            "both: [-9, -18], left.x: [[0, 1], [2, 3]], p: [-4, -5], q: [-6, -7]"
        );
        let by_row = Missing::fill(Array::from([100.0, 200.0]));
        assert_eq!(
            difference(by_row),
            "both: [-9, -18], left.x: [[-99, -98], [-197, -196]], p: [95, 194], q: [93, 192]"
        );

        let (grid, none) = grid().align(&Tree::default(), Missing::fill(0.0));
        check(&(none - grid)["pressure"].sum(), &[-66.0], "Pa");
        fails(|| a.align(&tree! { "left": 1.0 }, Missing::fill(0.0)), &["`left` both as an entry"]);
    });
}

#[test]
fn the_matrix_product_is_of_each_leafs_features() {
    on_each_device(|| {
        let turn = Array::from([[0.0, 1.0], [-1.0, 0.0]]);
        let t = tree! { [2]; "v": Array::from([[1.0, 2.0], [3.0, 4.0]]) * M, "m": <Array>::arange(8).reshape([2, 2, 2]) };
        assert_eq!(
            text(&t.matmul(&turn)),
            "m: [[[-1, 0],  [-3, 2]], [[-5, 4],  [-7, 6]]], v: [[-2, 1], [-4, 3]] m"
        );
        assert_eq!(
            text(&t.matmul(&t)),
            "m: [[[2, 3],  [6, 11]], [[46, 55],  [66, 79]]], v: [5, 25] m²"
        );
        let shared = tree! { "v": turn, "m": Array::from([1.0, 1.0]) };
        assert_eq!(text(&shared.matmul(&t)), "m: [[2, 4], [10, 12]], v: [[2, -1], [4, -3]] m");
        fails(|| grid().matmul(&turn), &["`pressure`", "features"]);
    });
}

#[test]
fn a_whole_fill_keeps_integers_exact() {
    let (a, b) =
        tree! { "id": (1_i64 << 53) + 1 }.align(&tree! { "x": 1.5_f32 }, Missing::fill(0.0));
    let sum = M * ((a + b) * 1_usize).select(["x"]).unwrap() / 3.0_f32;
    assert_eq!(text(&sum), "x: 0.5 m");
    let (a, b) = tree! { "id": (1_i64 << 53) + 1 }.align(&Tree::default(), Missing::fill(0.0));
    assert_eq!((a + b).get::<i64>("id").unwrap(), (1 << 53) + 1);
}

#[test]
fn the_first_nan_is_put_down_to_its_leaf() {
    let t = tree! { "a": 1.0, "b.c": -1.0, "d": -1.0 };
    refuses(find_nan(|| t.sqrt()), &["`b.c`", "`sqrt` first made a NaN"]);
}
