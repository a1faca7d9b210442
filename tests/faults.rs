//! Faults that users of other libraries have met with custom rules, units and types of their own.

#[path = "api/devices.rs"]
mod devices;
#[path = "api/harness.rs"]
#[expect(dead_code, reason = "the other binary uses the rest")]
mod harness;

use covector::solve::LeastSquares;
use covector::types::*;
use covector::units::*;
use covector::*;
use harness::{check, failure, on_every_device};

fn quantity(text: &str) -> Unitful {
    text.parse().unwrap()
}

#[test]
fn a_rule_that_captures_a_differentiated_value_never_gives_a_silent_zero() {
    let (k, x) = (Array::scalar(2.0), Array::scalar(3.0));
    let forward = |k: &Array| custom_jvp(|x| k * x, |_, _, dx| k * dx, &x);
    let reverse = |k: &Array| custom_vjp(|x| k * x, |_, _, g| k * g, &x);
    for g in [&forward as &dyn Fn(&Array) -> Array, &reverse] {
        let looped = |k: &Array| iterate(|c| (c + g(k), ()), &x, 2).0;
        let mapped = |k: &Array| vmap(g, &k.broadcast([2])).sum();
        let messages = [
            failure(|| grad(g, &k)),
            failure(|| jvp(g, &k, &k)),
            failure(|| grad(jit(g), &k)),
            failure(|| grad(looped, &k)),
            failure(|| grad(mapped, &k)),
        ];
        assert!(
            messages.iter().all(|m| m.contains("pass that value as part of the argument")),
            "{messages:?}"
        );
    }
    let passed = |k: &Array| {
        custom_jvp(|(k, x)| k * x, |(k, x), _, (dk, dx)| dk * x + k * dx, &(k.clone(), x.clone()))
    };
    check(&grad(passed, &k), &[3.0]);
}

#[test]
fn nested_derivatives_stay_apart_through_a_rule() {
    #[primitive(vjp = |(x, y), _, g| (g * y.square(), 2.0 * g * x * y))]
    fn f(x: &Array, y: &Array) -> Array {
        x * y.square()
    }
    type Mode = fn(&dyn Fn(&Array) -> Array, &Array) -> Array;
    let modes: [Mode; 2] = [|f, x| grad(f, x), |f, x| jvp(f, x, &Array::scalar(1.0)).1];
    for (outer, inner) in modes.into_iter().flat_map(|outer| modes.map(|inner| (outer, inner))) {
        check(
            &outer(&|x| x * inner(&|y| f(x, y), &Array::scalar(3.0)), &Array::scalar(2.0)),
            &[24.0],
        );
    }
}

/// The gradient by quantities, taken around `overload` and inside it.
fn gradients<const N: usize>(f: fn(&[Array; N]) -> Array, x: [&str; N]) -> [String; N] {
    let x = x.map(quantity);
    let outside = grad(|x| -> Unitful { overload(f, x) }, &x).map(|g| g.to_string());
    let inside: [Unitful; N] = overload(|x| grad(f, x), &x);
    assert_eq!(inside.map(|g| g.to_string()), outside);
    outside
}

#[test]
fn a_gradient_does_not_keep_the_outputs_unit() {
    on_every_device(|| {
        assert_eq!(grad(|t: &Time| t.powi::<3>(), &(2.0 * S)).to_string(), "12 s²");
        assert_eq!(gradients(|[t]| t.powi::<3>(), ["2 s"]), ["12 s²"]);
        assert_eq!(gradients(|[t]| t.pow(3.0), ["2 s"]), ["12 s²"]);
        assert_eq!(grad(|x| (x * x).value_in("m²").unwrap(), quantity("3 m")).to_string(), "6 m⁻¹");
    });
}

#[test]
fn each_gradient_has_its_own_unit() {
    on_every_device(|| {
        let (by_x, by_t) = grad(|(x, t): &(Length, Time)| x / t, &(3.0 * M, 2.0 * S));
        assert_eq!([by_x.to_string(), by_t.to_string()], ["0.5 s⁻¹", "-0.75 m/s²"]);
        assert_eq!(gradients(|[x, t]| x / t, ["3 m", "2 s"]), ["0.5 s⁻¹", "-0.75 m/s²"]);
    });
}

#[test]
fn abs_and_sqrt_keep_their_units() {
    on_every_device(|| {
        assert_eq!(grad(Length::abs, &(-2.0 * M)).item(), -1.0);
        assert_eq!(gradients(|[x]| x.abs(), ["-2 m"]), ["-1"]);
        let sixth = format!("{} m⁻¹", 1.0 / 6.0);
        assert_eq!(grad(Area::sqrt, &(9.0 * M * M)).to_string(), sixth);
        assert_eq!(gradients(|[a]| a.sqrt(), ["9 m²"]), [sixth]);
    });
}

#[test]
fn scale_factors_are_not_lost() {
    let point = (quantity("2 km"), quantity("300 m"));
    type Sum = fn(&(Unitful, Unitful)) -> Unitful;
    let sums: [Sum; 3] = [|(a, b)| a + b, |(a, b)| b + a, |x| overload(|(a, b)| a + b, x)];
    on_every_device(|| {
        for sum in sums {
            let (by_a, by_b) = grad(|x| sum(x).to("m").unwrap(), &point);
            assert_eq!([by_a.to_string(), by_b.to_string()], ["1000 m/km", "1"]);
        }
    });
}

#[test]
fn a_fit_does_not_depend_on_the_unit() {
    let time = Array::from([0.0, 1.0, 2.0, 4.0]);
    let decay = |rate: Array| (-rate * &time).exp() - (-0.3 * &time).exp();
    fn steps<X: HiType>(residuals: impl Fn(&X) -> Array, start: &X) -> Vec<f64> {
        let mut history = Vec::new();
        let solver = LeastSquares::new().on_iteration(|step| history.push(step.value.item()));
        assert!(solver.fit(residuals, start).unwrap().report.converged());
        history
    }
    let plain = steps(|rate: &Array| decay(rate.clone()), &Array::scalar(2.0));
    assert!(plain.len() > 3);
    assert_eq!(steps(|rate: &Array| decay(rate / 1024.0), &Array::scalar(2048.0)), plain);
    let scaled = Unitful::new(Array::scalar(2048.0), "/(1024 s)").unwrap();
    assert_eq!(steps(|rate| decay(rate.value_in("Hz").unwrap()), &scaled), plain);

    let model = |[a, b, c]: &[Array; 3]| a / 1e14 * (-1e3 * b * &time).exp() + c;
    let truth = [5e14, 4e-4, 0.25].map(Array::scalar);
    let fit =
        solve::least_squares(|x| model(x) - model(&truth), [4e14, 1e-3, 0.0].map(Array::scalar))
            .unwrap();
    assert!(fit.report.converged());
    check(&stack(0, fit.parameters.iter().zip(&truth).map(|(got, truth)| got / truth)), &[1.0; 3]);
}

// The traps for a type of one's own.

/// `b·Ra`, and its Hessian at the identity.
fn alignment() -> (impl Fn(&Rotation) -> Array, Vec<f64>) {
    let (a, b) = (Array::from([1.0, 2.0, 3.0]), Array::from([-1.0, 0.5, 2.0]));
    let second = 0.5 * (a.outer(&b) + b.outer(&a)) - (&a * &b).sum() * <Array>::eye(3);
    (move |r: &Rotation| (r.apply(&a) * &b).sum(), second.to_vec())
}

#[test]
fn a_projection_is_differentiated_and_one_that_is_held_is_caught() {
    let length = |r: &Rotation| r.quaternion().square().sum();
    let r = Rotation::from_vector(&Array::from([0.3, -0.2, 0.9]));
    on_every_device(|| check(&hessian(length, &r).0.0, &[0.0; 9]));

    /// A unit vector in the plane, whose `retract` holds its length constant.
    #[derive(Lower)]
    struct Held(Array, Array);
    impl HiType for Held {
        type Tangent = Array;
        fn retract(&self, step: &Array) -> Self {
            let (x, y) = (&self.0 - &self.1 * step, &self.1 + &self.0 * step);
            let length = stop_gradient(&x.hypot(&y));
            Self(x / &length, y / length)
        }
        fn local(&self, to: &Self) -> Array {
            (&self.0 * &to.1 - &self.1 * &to.0) / (&self.0 * &to.0 + &self.1 * &to.1)
        }
    }
    let error = check_hitype(&Held(Array::scalar(0.6), Array::scalar(0.8))).unwrap_err();
    assert!(error.to_string().contains("`retract` must be smooth"), "{error}");
}

#[test]
fn a_hessian_is_taken_in_one_chart() {
    let (f, r) = (alignment().0, Rotation::from_vector(&Array::from([0.3, -0.2, 0.9])));
    let (hessian, jacobian) =
        (hessian(&f, &r).into_blocks().0.0, jacfwd(|r| grad(&f, r), &r).into_blocks().0.0);
    check(&hessian, &hessian.transpose().to_vec());
    assert!((&jacobian - jacobian.transpose()).norm().item() > 1.0);
    check(&hessian, &(0.5 * (&jacobian + jacobian.transpose())).to_vec());
}

#[test]
fn the_exponential_map_is_smooth_at_zero() {
    let (f, second) = alignment();
    let turned = |v: &Array| f(&Rotation::from_vector(v));
    on_every_device(|| {
        check(&hessian(&f, Rotation::identity()).0.0, &second);
        check(&jacrev(|v| grad(turned, v), Array::zeros([3])), &second);
    });
    check_grads(|v| hessian(turned, v), Array::zeros([3])).unwrap();
}

#[test]
fn a_quantised_value_carries_its_tangent() {
    let x = Quantized::new(&Array::from([0.9, -3.0]), 3);
    let cube = |x: &Quantized| jit(Quantized::rounded)(x).value().powi::<3>().sum();
    on_every_device(|| {
        check(&grad(cube, &x), &[3.0, 27.0]);
        check(&hessian(cube, &x), &[6.0, 0.0, 0.0, -18.0]);
    });
}

#[test]
fn two_values_are_compared_before_their_arrays_are_zipped() {
    let (one, two) = (Array::scalar(1.0), Array::scalar(2.0));
    let keyed = |key: &'static str| std::collections::BTreeMap::from([(key, one.clone())]);
    let (short, long) = (vec![one.clone()], vec![one.clone(), two]);
    let (metres, seconds, same) = (quantity("1 m"), quantity("1 s"), Unitful::clone);
    let messages = [
        failure(|| short.local(&long)),
        failure(|| keyed("a").add(&keyed("b"))),
        failure(|| pair(&keyed("a"), &keyed("b"))),
        failure(|| pair(&long, &short)),
        failure(|| Metric::from_scales(&keyed("a")).step(&keyed("b"))),
        failure(|| Metric::from_scales(&short).step(&long)),
        failure(|| jvp(same, &metres, &seconds)),
        failure(|| vjp(same, &metres).1.pull(&metres)),
        failure(|| jacfwd(same, &metres).apply(&seconds)),
        failure(|| cond(&one.is_nan(), || metres.clone(), || seconds.clone())),
        failure(|| iterate(|x| (x * &seconds, ()), &metres, 2)),
        failure(|| {
            grad(|x| custom_vjp(|x: &Vec<Array>| x[0].clone(), |_, _, _| long.clone(), x), &short)
        }),
    ];
    for message in messages {
        assert!(
            message.contains("one structure") || message.contains("has a rule that returned"),
            "{message}"
        );
    }
    assert!(failure(|| metres.retract(&seconds)).starts_with("cannot convert `s` to `m`"));
    assert!(
        failure(|| Positive::new(&one).retract(&LogRatio(Array::ones([2]))))
            .contains("needs the shape []")
    );
}
