//! The four ways to make an operator, and what its linearization and the transforms make of each.

use crate::complex::{assert_close, c, noise};
use crate::harness::{check, failure, on_every_device};
use covector::num_complex::Complex64;
use covector::operator::Operator;
use covector::units::*;
use covector::*;

type Map = Operator<Complex, Complex>;

fn cube(z: &Complex) -> Complex {
    z * z * z
}

/// `z³`, made in each way. Those with a supplied derivative cannot fall back on their function's.
fn cubes() -> [Map; 4] {
    let opaque = |z: &Complex| stop_gradient(&cube(z));
    let slope = |z: &Complex| 3.0 * z.square();
    [
        Operator::new(cube),
        Operator::from_backward(opaque, move |z, _, g: &Complex| slope(z).conj() * g),
        Operator::from_holomorphic_jacobian(opaque, slope),
        Operator::from_real_jacobian(opaque, move |z| {
            let s = slope(z);
            [[s.re().clone(), -s.im()], [s.im().clone(), s.re().clone()]]
        }),
    ]
}

/// The value, the derivative along `t`, the adjoint of `g`, and the normal operator of `t`.
fn linearized(operator: &Map, [z, t, g]: &[Complex; 3]) -> [Complex; 4] {
    let at = operator.linearize(z);
    [at.value().clone(), at.derivative(t), at.adjoint(g), at.normal(t)]
}

#[track_caller]
fn assert_same(got: &[Complex], expected: &[Complex], what: &str) {
    for (i, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert_eq!(got.shape(), expected.shape(), "{what}, result {i}");
        assert_close(got, &expected.to_vec(), 1e-13, &format!("{what}, result {i}"));
    }
}

#[test]
fn each_way_gives_the_same_linearization() {
    let point = [1, 2, 3].map(|seed| noise(seed, &[4]));
    let [z, t, g] = point.each_ref().map(Complex::to_vec);
    let each =
        |f: &dyn Fn(usize, Complex64) -> Complex64| [0, 1, 2, 3].map(|i| f(i, 3.0 * z[i] * z[i]));
    let expected = [
        each(&|i, _| z[i].powi(3)),
        each(&|i, slope| slope * t[i]),
        each(&|i, slope| slope.conj() * g[i]),
        each(&|i, slope| slope.norm_sqr() * t[i]),
    ];
    on_every_device(|| {
        for (way, operator) in cubes().iter().enumerate() {
            for (got, expected) in linearized(operator, &point).iter().zip(&expected) {
                assert_close(got, expected, 1e-14, &format!("way {way}"));
            }
        }
    });
}

#[test]
fn an_operator_is_a_function_under_every_transform() {
    let (z, t) = (noise(1, &[2, 3]), noise(2, &[2, 3]));
    let under_transforms = |f: &Map| {
        let loss = |z: &Complex| (f(z) + z.conj()).abs_squared().sum();
        let point = [z.clone(), t.clone(), t.conj()];
        [
            jit(&**f)(&z),
            vmap(&**f, &z),
            jvp(&**f, &z, &t).1,
            jacfwd(&**f, &z).apply(&t),
            jacrev(&**f, &z).apply(&t),
            vmap(|z| grad(loss, z), &z),
            grad(|z| vmap(loss, z).sum(), &z),
            grad(|z| loss(&iterate(|z| (f(z) * 0.5, ()), z, 2).0), &z),
            vmap(|point| linearized(f, point)[3].clone(), &point),
            grad(|z| f.linearize(z).normal(&t).re().sum(), &z),
            jvp(|z| f.linearize(z).adjoint(&t), &z, &t).1,
        ]
    };
    let [plain, supplied @ ..] = cubes().each_ref().map(under_transforms);
    assert_same(&plain[..2], &[cube(&z), cube(&z)], "a closure");
    assert_same(&plain[2..5], &[(); 3].map(|()| 3.0 * z.square() * &t), "a closure");
    supplied.iter().for_each(|results| assert_same(results, &plain, "a supplied derivative"));

    let curvature = |f: &Map| [hvp(|z| f(z).abs_squared().sum(), &z, &t)];
    let [plain, supplied @ ..] = cubes().each_ref().map(curvature);
    supplied.iter().for_each(|result| assert_same(result, &plain, "the second derivative"));
}

#[test]
fn a_jacobian_broadcasts_and_sums() {
    let weights = noise(4, &[2, 3]);
    for (input, output) in [([2, 1], [2, 3]), ([2, 3], [1, 3]), ([2, 1], [1, 3])] {
        let w = weights.clone();
        let shaped =
            move |y: Complex| if output[0] == 1 { y.sum_axis(0).reshape(output) } else { y };
        let smooth = Map::new(move |z| shaped(z.square() * &w));
        let (f, w) = (smooth.clone(), weights.clone());
        let holomorphic = Map::from_holomorphic_jacobian(move |z| f(z), move |z| 2.0 * z * &w);

        let (a, b) = (weights.re().clone(), weights.im().clone());
        let skew =
            Map::new(move |z| shaped(Complex::new(&a * z.im(), &b * z.re().square() + z.im())));
        let (f, w) = (skew.clone(), weights.clone());
        let blocks = move |z: &Complex| {
            [[Array::scalar(0.0), w.re().clone()], [2.0 * w.im() * z.re(), Array::scalar(1.0)]]
        };
        let real = Map::from_real_jacobian(move |z| f(z), blocks);

        let point = [noise(1, &input), noise(2, &input), noise(3, &output)];
        for (supplied, plain) in [(holomorphic, smooth), (real, skew)] {
            assert_same(
                &linearized(&supplied, &point),
                &linearized(&plain, &point),
                &format!("{input:?} to {output:?}"),
            );
        }
    }
}

#[test]
fn a_jacobian_of_the_wrong_shape_is_an_error() {
    let z = noise(1, &[2, 3]);
    let ones = |shape: &'static [usize]| move |_: &Complex| Complex::from(<Array>::ones(shape));
    for (output, jacobian, cause) in [
        (ones(&[3]), ones(&[2, 3]), "need one rank"),
        (ones(&[2, 2]), ones(&[2, 3]), "lengths that are equal or 1"),
        (ones(&[2, 3]), ones(&[3]), "it must be [2, 3]"),
        (ones(&[2, 1]), ones(&[3, 3]), "it must be [2, 3]"),
    ] {
        let message = failure(|| Map::from_holomorphic_jacobian(output, jacobian).linearize(&z));
        assert!(message.contains(cause) && message.contains(file!()), "{message}");
    }
}

#[test]
fn a_backward_pass_is_used_as_supplied() {
    let (z, one) = (Complex::from(c(1.0, 2.0)), Complex::from(c(1.0, 0.0)));
    let turned = Map::from_backward(cube, |_, _, g: &Complex| g * c(0.0, 2.0)).linearize(&z);
    assert_eq!(
        (turned.adjoint(&one).item(), turned.derivative(&one).item()),
        (c(0.0, 2.0), c(0.0, -2.0))
    );

    let clipped = Map::from_backward(cube, |_, _, g: &Complex| g.sign()).linearize(&z);
    assert_eq!(clipped.adjoint(&(&one * 5.0)).item(), c(1.0, 0.0));
    let message = failure(|| clipped.derivative(&one));
    assert!(message.contains("is not linear"), "{message}");
}

#[test]
fn linearizations_are_independent_and_typed() {
    let work = Operator::new(|(f, x): &(Force, Length)| (f * x, 2.0 * f * x));
    let (near, far) =
        (work.linearize(&(2.0 * NEWTON, 3.0 * M)), work.linearize(&(5.0 * NEWTON, 7.0 * M)));
    let step = (1.0 * NEWTON, 10.0 * M);
    let changes: [(Energy, Energy); 2] = [near.derivative(&step), far.derivative(&step)];
    check(&stack(0, changes.iter().flat_map(|(a, b)| [a, b])), &[23.0, 46.0, 57.0, 114.0]);
    let (by_force, by_length) = near.adjoint(&(1.0 / JOULE, 1.0 / JOULE));
    check(&stack(0, [by_force * NEWTON, by_length * M]), &[9.0, 6.0]);
    let (by_force, by_length) = near.normal(&step);
    check(&stack(0, [by_force / (JOULE * M), by_length / (JOULE * NEWTON)]), &[345.0, 230.0]);
}
