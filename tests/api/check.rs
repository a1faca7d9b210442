//! `check_grads` and `find_nan`.

use crate::harness::on_every_device;
use covector::units::*;
use covector::*;

/// `x`, with its derivative scaled by `factor`.
fn misleading<E: Float, U: Unit>(x: &Array<E, U>, factor: f64) -> Array<E, U> {
    stop_gradient(x) + factor * (x - stop_gradient(x))
}

#[test]
fn right_derivatives_pass_at_any_scale() {
    let orbit =
        |(mass, radius): &(Mass, Length)| ((mass * constants::G / radius).sqrt(), radius.clone());
    assert_eq!(check_grads(orbit, &(1.0 * SOLAR_MASS, Array::from([1e-9, 1e12]) * M)), Ok(()));
    let x = Array::from([0.0, 0.3, 1e6]);
    assert_eq!(check_grads(|x: &Array| x.sin() + 1e9, x.slice(s![..2])), Ok(()));
    assert_eq!(check_grads(|x: &Array| grad(|x| x.sin().prod() + x.cos().sum(), x), &x), Ok(()));
    assert_eq!(check_grads(|x: &Array| x.cast::<f32>().tanh().cast::<f64>(), &x), Ok(()));
    assert_eq!(check_grads(|x: &Array| x.softmax(0).sum(), x.slice(s![..2])), Ok(()));
    assert_eq!(check_grads(|x: &Array| x.powi::<5>(), Array::scalar(0.0)), Ok(()));
    let m = Array::from([[2.0, 0.3], [-0.7, 1.1]]);
    assert_eq!(check_grads(|m: &Array| (m.matmul(m.inverse()), (m - m.mean()).sum()), &m), Ok(()));
    assert_eq!(check_grads(|x: &Array| 1.0 - x.cos(), Array::scalar(1e-6)), Ok(()));
    assert_eq!(check_grads(|m: &Array| m.greater(0.0).select(m, f64::NEG_INFINITY), &m), Ok(()));
    // The first steps leave the domain.
    assert_eq!(
        check_grads(|x: &Array| (x - 0.999).reshape([1, 1]).cholesky(), Array::scalar(1.0)),
        Ok(())
    );
}

#[test]
fn a_small_mistake_is_found_beside_a_large_term() {
    let f =
        |(heavy, light): &(Mass, Mass)| (heavy + misleading(light, 1.0001) * 1e30, heavy.clone());
    let message = check_grads(f, &(1.0 * KG, 1e-30 * KG)).unwrap_err().to_string();
    assert!(
        message.contains("along array 1 of the input, element 0 of array 0 of the output"),
        "{message}"
    );
    assert!(check_grads(|x: &Array<f32>| misleading(x, 1.02).exp(), Array::scalar(1.0)).is_err());
    let line = |x: &Array| misleading(&(-(x - 656.3).square()).exp(), 0.0) + 0.01 * x;
    assert!(check_grads(line, Array::scalar(656.8)).is_err());
    for offset in [0.0, 1e6 + 1.0] {
        assert!(
            check_grads(|x: &Array| misleading(x, 0.0) + 1e6 - offset, Array::scalar(1.0)).is_err()
        );
    }
}

#[test]
fn a_reverse_mode_that_is_not_the_adjoint_is_found() {
    let message = check_grads(lopsided, Array::from([5.0, 1.0])).unwrap_err().to_string();
    assert!(message.contains("in reverse mode"), "{message}");
}

/// The identity, whose reverse rule doubles.
#[primitive(jvp = |_, _, dx: &Array| dx.clone(), vjp = |_, _, g: &Array| 2.0 * g)]
fn lopsided(x: &Array) -> Array {
    x.clone()
}

#[test]
fn kinks_near_the_point_pass_right_derivatives_and_fail_wrong_ones() {
    for seed in 0..4 {
        let [a, b] = Key::new(seed).split();
        let (w, x) = (a.normal::<f32>([32, 32]), b.normal([8, 32]));
        let layers = |factor| {
            check_grads(
                |x: &Array<f32>| misleading(&x.matmul(&w).maximum(0.0), factor).matmul(&w),
                &x,
            )
        };
        let loss = |factor| {
            let hidden = |x: &Array<f32>| misleading(&x.matmul(&w).maximum(0.0), factor);
            check_grads(|x: &Array<f32>| hidden(x).matmul(&w).square().mean(), &x)
        };
        assert!(loss(1.0) == Ok(()) && loss(1.05).is_err(), "{seed}: {:?}", loss(1.0));
        assert!(layers(1.0) == Ok(()) && layers(1.02).is_err(), "{seed}: {:?}", layers(1.0));
    }
    for gap in [0.0, 1e-12, 1e-9, 1e-7] {
        let x = Array::scalar(1.0 + gap);
        let hinge =
            |factor| check_grads(|x: &Array| misleading(&(x - 1.0).maximum(0.0), factor), &x);
        let vee = |x: &Array| misleading(&(x - 1.0).abs(), 1.1);
        assert!(gap == 0.0 || check_grads(vee, &x).is_err(), "{gap}");
        assert!(hinge(1.0) == Ok(()) && hinge(1.1).is_err(), "{gap}: {:?}", hinge(1.0));
    }
    // This one is wrong at the point alone.
    let patched = |x: &Array| x.equal(1.0).select(1.0, x);
    assert!(check_grads(patched, Array::scalar(1.0)).is_err());
}

#[track_caller]
fn assert_blames<T>(f: impl FnOnce() -> T, start: &str, line: u32) {
    let message = find_nan(f).err().expect("a NaN").to_string();
    assert!(
        message.starts_with(start) && message.contains(&format!("{}:{line}:", file!())),
        "{message}"
    );
}

#[test]
fn the_first_nan_is_traced_to_its_line_and_pass() {
    let x = Array::from([4.0, 0.0, -1.0]);
    let (root, root_line) = (|x: &Array| x.sqrt(), line!());
    let (same, same_line) = (|x: &Array| x.sqrt(), line!());
    on_every_device(|| {
        let forward = "`sqrt` first made a NaN, in the forward pass, from -1";
        assert_blames(|| root(&x), forward, root_line);
        assert_blames(|| same(&x), forward, same_line);
        assert_blames(
            || grad(|x| fold(|c, x| c * root(x), Array::scalar(1.0), x), &x),
            forward,
            root_line,
        );

        let part = x.slice(s![..2]);
        let (flat, flat_line) = (|x: &Array| root(x).cos().sum(), line!());
        assert_blames(
            || grad(flat, &part),
            "`mul` first made a NaN, in the backward pass",
            root_line,
        );
        assert_blames(
            || jvp(flat, &part, &Array::ones([2])),
            "`mul` first made a NaN, in a forward derivative",
            flat_line,
        );

        // The first NaN is discarded, so the second is the one that matters.
        let both = jit(|x: &Array| x.greater(0.0).select(root(x), 0.0).matmul(x) + same(x).sum());
        assert!(both(&x).is_nan().item());
        assert_blames(|| both(&x), forward, same_line);
    });
}

#[test]
fn a_nan_that_was_given_or_discarded_is_not_reported() {
    let guarded = |x: &Array| x.greater(0.0).select(x.log(), 0.0).sum();
    assert_eq!(find_nan(|| grad(guarded, Array::from([-1.0, 2.0])).to_vec()), Ok(vec![0.0, 0.5]));
    let missing = Array::from([f64::NAN, 1.0]);
    assert_eq!(
        find_nan(|| (missing.exp().sum() * missing.cast::<f32>().cast::<f64>()).is_nan().to_vec()),
        Ok(vec![true; 2])
    );
}
