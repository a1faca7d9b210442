//! Trees under every transform.

use crate::{check, fails, grid, on_each_device, text};
use covector::solve::LeastSquares;
use covector::tree::DynArray;
use covector::units::*;
use covector::*;

#[test]
fn a_row_of_a_jacobian_has_its_outputs_axes_in_its_batch() {
    let tree = tree! { [3]; "a": <Array>::ones([3, 2]) };
    let jacobian = covector::jacrev(|t| tree! { [3]; "x": t["a"].square() }, &tree);
    assert_eq!(jacobian["x"].batch_shape(), [3, 2, 3]);
    assert_eq!(jacobian["x"]["a"].shape(), [3, 2, 3, 2]);
}

#[test]
fn a_gradient_has_the_inputs_keys_and_inverted_units() {
    on_each_device(|| {
        let mut point = grid();
        point.insert("count", Array::full([3, 4], 2)).unwrap();
        let loss = |t: &Tree| {
            let (pressure, wind): (Pressure, Velocity) =
                (t.get("pressure").unwrap(), t.get("wind.velocity").unwrap());
            pressure.value_in(PASCAL).square().sum() + 3.0 * wind.value_in(M / S).sum()
        };
        let gradient = grad(loss, &point);
        assert_eq!(
            gradient.to_string(),
            "tree with batch [3, 4]\n  pressure: f64[3, 4] Pa⁻¹\n  source: \"buoy\"\n  wind:\n    velocity: f64[3, 4, 2] s/m"
        );
        check(&gradient.index(0)["pressure"], &[0.0, 2.0, 4.0, 6.0], "1/Pa");
        check(&gradient["wind.velocity"], &[3.0; 24], "s/m");

        let scales = tree! { "pressure": 0.5 * PASCAL, "wind.velocity": 1.0 * M / S };
        let moved = point.retract(&(-2.0 * scales.square() * &gradient));
        assert_eq!(
            text(&moved.max()),
            "count: 2, pressure: 0 Pa, source: Other(\"buoy\"), wind.velocity: 17 m/s"
        );
        check(&Metric::from_scales(&scales).step(&gradient)["wind.velocity"], &[3.0; 24], "m/s");
        assert_eq!(jvp(loss, &point, &point).1.item(), 2.0 * 506.0 + 3.0 * 276.0);
    });
    fails(|| grad(|t: &Tree| t["pressure"].argmax(), grid()), &["an array of i64"]);
    check_hitype(&(grid() + grid().max())).unwrap();
}

#[test]
fn a_tree_of_losses_pulls_back_by_key_or_with_ones() {
    on_each_device(|| {
        let x = tree! { "a": 3.0 * M, "b": 2.0 * S };
        let (_, pullback) =
            vjp(|t| tree! { "area": t["a"].square(), "speed": &t["a"] / &t["b"] }, &x);
        let weights = tree! { "speed": DynArray::new(Array::scalar(1.0), "s/km").unwrap(), "area": 10.0 / (M * M) };
        let gradient = pullback.pull(&weights);
        check(&gradient["a"], &[60.0005], "1/m");
        check(&gradient["b"], &[-0.00075], "1/s");
        fails(
            || pullback.pull(&tree! { "speed": 1.0 * S / M, "area": 1.0 }),
            &["`area`", "a plain number"],
        );
        fails(
            || pullback.pull(&tree! { "speed": 1.0 * S / M }),
            &["`pull` needs", "`area` is missing"],
        );
        fails(|| pullback.pull_ones(), &["`area` is f64[] m² and `speed` is f64[] m/s"]);

        let lengths =
            |t: &Tree| tree! { "own": t["a"].to("km").unwrap(), "path": &t["b"] * (5.0 * M / S) };
        let gradient = vjp(lengths, &x).1.pull_ones();
        check(&gradient["a"], &[1.0], "");
        check(&gradient["b"], &[5.0], "m/s");
        fails(|| vjp(Tree::clone, grid()).1.pull_ones(), &["`pressure` is f64[3, 4] Pa"]);
    });
}

#[test]
fn a_block_has_the_outputs_shape_then_the_inputs_and_their_quotient() {
    on_each_device(|| {
        for features in [&[][..], &[1]] {
            let a = Array::from([1.0, 2.0, 3.0, 4.0]).reshape([&[4], features].concat());
            let x = tree! { [4]; "a": &a * M, "b": Array::full([4, 2], 2.0) * S, "n": Array::full([4], 1) };
            let f = |t: &Tree| tree! { [4]; "x": t["a"].square(), "y.z": t["b"].sum_axes([1]) * t["a"].sum() };
            let diagonal = |x: Array| x.diag().to_vec();
            for jacobian in [jacrev(f, &x), jacfwd(f, &x)] {
                assert_eq!(jacobian["x"]["a"].shape(), [a.shape(), a.shape()].concat());
                check(&jacobian[("x", "a")], &diagonal(2.0 * a.flatten()), "m");
                check(&jacobian["x"]["b"], &[0.0; 32], "m²/s");
                check(&jacobian["y.z"]["a"], &[4.0; 16], "s");
                assert_eq!(jacobian.to_tree()["y.z.b"].shape(), [4, 4, 2]);
                check(&jacobian.apply(&x)["y.z"], &[80.0; 4], "m s");
            }
            let second = hessian(|t: &Tree| t["a"].pow(3).sum() * t["b"].sum(), &x);
            assert_eq!(second["b"]["a"].shape(), [&[4, 2], a.shape()].concat());
            check(&second["a"]["a"], &diagonal(96.0 * a.flatten()), "m s");
            check(&second["b"]["a"], &(3.0 * a.flatten().square()).tile([8]).to_vec(), "m²");
        }
    });
}

#[test]
fn trees_and_typed_values_mix_in_a_jacobian() {
    let spread = jacfwd(|x: &Length| tree! { "area": x.square() }, &(3.0 * M));
    assert_eq!(spread["area"].to_string(), "6 m");
    let gathered = jacrev(|t: &Tree| t.get::<Pressure>("pressure").unwrap().sum_axis(1), grid());
    assert_eq!(
        (gathered["wind.velocity"].shape(), gathered.batch_shape()),
        (&[3, 3, 4, 2][..], &[3, 3, 4][..])
    );
}

#[test]
fn vmap_gives_per_sample_gradients_and_jacobians() {
    on_each_device(|| {
        let weights = tree! { "w": Array::from([1.0, 2.0]), "b": 0.5 };
        let data = tree! { [3]; "x": <Array>::arange(6).reshape([3, 2]), "y": Array::from([1.0, 0.0, 2.0]) };
        let error = |w: &Tree, sample: &Tree| w["w"].matmul(&sample["x"]) + &w["b"] - &sample["y"];
        let gradients = vmap(
            |sample| {
                assert!(sample.batch_shape().is_empty());
                grad(|w| error(w, sample).square(), &weights)
            },
            &data,
        );
        assert_eq!(
            (gradients.batch_shape(), text(&gradients)),
            (&[3][..], "b: [3, 17, 25], w: [[0, 3], [34, 51], [100, 125]]".into())
        );

        let jacobians = vmap(|sample| jacrev(Tree::square, sample), &data);
        assert_eq!(jacobians["x"]["x"].shape(), [3, 2, 2]);
        check(&jacobians["y"]["y"], &[2.0, 0.0, 4.0], "");
        let ensemble = Tree::stack(0, [&weights, &(&weights * 2)]);
        check(
            &vmap(|w| vmap(|sample| error(w, sample), &data), &ensemble),
            &[1.5, 8.5, 12.5, 4.0, 17.0, 27.0],
            "",
        );
        let rows = vmap(|row: &Tree| row * Array::from([1.0, 0.0, 0.0, 0.0]), &grid());
        assert_eq!(text(&rows), text(&(grid() * Array::from([1.0, 0.0, 0.0, 0.0]))));
    });
    let ragged = tree! { "a": <Array>::ones([2]), "b.c": <Array>::ones([3]) };
    fails(|| vmap(Tree::clone, &ragged), &["`a`", "`b.c`", "[2] and [3]"]);
    fails(
        || fold1(|a, _| a.clone(), &(<Array>::ones([2]), tree! { "lone": 1.0 })),
        &["`1.lone`", "needs an axis 0"],
    );
}

#[test]
fn trees_are_carries_and_elements_of_loops() {
    on_each_device(|| {
        let (grid, zero) = (grid(), grid().index(0).full_like(0.0));
        let sums = scan(|sum, row| sum + row, &zero, &grid);
        assert_eq!(
            (sums.batch_shape(), text(&sums.index(-1))),
            (&[3, 4][..], text(&grid.sum_axes([0])))
        );
        assert_eq!(text(&associative_scan(|a, b| a + b, None, &grid)), text(&sums));
        assert_eq!(
            text(&Along::axis(1).reduce(|a, b| a.maximum(b), None, &grid)),
            text(&grid.max_axes([1]))
        );
        assert_eq!(
            text(&reduce(|a, b| a + b, None, &grid.with_batch([]).unwrap())),
            text(&sums.index(-1))
        );

        let decayed = |t: &Tree| fold1(|sum, row| 0.5 * sum + row, t)["pressure"].sum();
        check(&grad(decayed, &grid).index_axis(1, 0)["pressure"], &[0.25, 0.5, 1.0], "");
        let halved =
            |t: &Tree| while_loop(|t| t["x"].greater(1).to_static().unwrap(), |t| t / 2, t);
        let branch = |t: &Tree| cond(&Array::scalar(true), || halved(t), || t.clone())["x"].clone();
        assert_eq!(text(&grad(branch, &tree! { "x": 5.0 })), "x: 0.125");
        fails(
            || fold(|carry, row| carry * row, &zero, &grid),
            &["`pressure` in `Pa` ", "`pressure` in `Pa²`"],
        );
    });
}

#[test]
fn jit_traces_again_for_other_keys_units_and_entries() {
    let double = jit(|t: &Tree| t * 2);
    for t in [
        tree! { "a": 1.0 },
        tree! { "b": 1.0 },
        tree! { "a": 1.0 * M },
        tree! { "a": 1.0, "s": "x" },
        tree! { "a": 1.0, "s": "y" },
    ] {
        assert_eq!(text(&double(&t)), text(&(&t + &t)));
    }
}

#[test]
fn the_derivatives_of_tree_operations_agree_with_differences() {
    let f = |t: &Tree| {
        let moved =
            t.permute([1, 0]).repeat_interleave(0, [2, 0, 1, 1]).pad_with([(0, 0), (1, 0)], 0.0);
        let wrapped = (&moved % (t.max() * 0.37)).lerp(moved.abs(), 0.3);
        let reduced = wrapped.quantile_axes(0.4, [0]) + moved.nanmean_axes([0]) + moved.std();
        (reduced / t.norm()).sigmoid().combined().sum()
    };
    on_each_device(|| check_grads(f, &(grid() + grid().mean() * 0.11)).unwrap());
}

#[test]
fn a_tree_of_parameters_is_fitted() {
    let (times, start) =
        (Array::from([0.0, 1.0, 2.0]) * S, tree! { "from": 0.0 * M, "speed": 1.0 * M / S });
    let residuals = |p: &Tree| -> Length {
        (&p["from"] + &p["speed"] * &times - Array::from([1.0, 4.0, 7.0]) * M).to_static().unwrap()
    };
    let fit = LeastSquares::new().fit(residuals, &start).unwrap();
    assert_eq!(format!("{:.6}", fit.parameters["speed"]), "3.000000 m/s");
}
