//! Plain functions on quantities. Each must give what it gives for their numbers in SI units.

use crate::harness::{assert_near, check, failure, on_every_device};
use covector::types::Unitful;
use covector::units::*;
use covector::*;

/// Two lengths in different units, a time and an angle.
type Arguments<A> = [A; 4];
type Function = fn(&Arguments<Array>) -> Array;

fn quantity(text: &str) -> Unitful {
    text.parse().unwrap()
}

fn arguments() -> Arguments<Unitful> {
    let numbers = [
        ([0.002, 0.0005, 0.003], "km"),
        ([150.0, 70.0, 90.0], "cm"),
        ([0.01, 0.03, 0.02], "min"),
        ([20.0, 50.0, 35.0], "deg"),
    ];
    numbers.map(|(x, unit)| Unitful::new(Array::from(x), unit).unwrap())
}

fn in_si(x: &Unitful) -> Array {
    x.value_in(x.unit()).unwrap() * x.unit().si_value()
}

/// `f` must have this `unit`, and with `derivatives`, the same gradient from outside.
#[track_caller]
fn agrees(name: &str, f: Function, unit: &str, derivatives: bool) {
    let (x, what) = (arguments(), format!("{name}, in {unit}"));
    let on_quantities = |x: &Arguments<Unitful>| {
        let y: Unitful = overload(f, x);
        y.value_in(unit).unwrap_or_else(|error| panic!("{what}: {error}"))
    };
    let plain = x.each_ref().map(in_si);
    assert_near(&on_quantities(&x).to_vec(), &jit(f)(&plain).to_vec(), 1e-11, &what);
    if derivatives {
        let got = grad(|x| on_quantities(x).sin().sum(), &x);
        for (got, expected) in got.iter().zip(grad(|x| f(x).sin().sum(), &plain)) {
            assert_near(
                &in_si(got).to_vec(),
                &expected.to_vec(),
                1e-10,
                &format!("the gradient of {what}"),
            );
        }
    }
}

fn matrix(x: &Array, y: &Array) -> Array {
    (x + y).diag() + 0.1 * x.insert_axis(0) + 0.1 * x.insert_axis(1)
}

macro_rules! cases {
    (|$x:ident, $y:ident, $t:ident, $a:ident| $($unit:literal: $($body:expr),+;)*) => {
        [$($((stringify!($body), (|#[allow(unused_variables)] [$x, $y, $t, $a]| $body) as Function, $unit)),+),*]
    };
}

#[test]
fn every_operation_has_its_unit() {
    let cases = cases! { |x, y, t, a|
        "m": x + y, y - x, -x, (y - x).abs(), x.maximum(y), x.minimum(y), x.hypot(y), x.clamp(y, 2.0 * y),
            x.less(y).select(x, y), x.greater_equal(y).select(0.0, y), x.equal(y).select(x, f64::INFINITY).minimum(y),
            x.is_finite().select(x, 0.0), x.sum(), x.mean(), x.max(), x.min(), x.norm(), x.std(), x.cumsum(0),
            x.cummax(0), x.diff(0), x.sort(0), x.roll(0, 1), x.pad([(1, 2)]), x.tile([2]), concat(0, [x, y]),
            stack(1, [y, x]).transpose(), x.take(0, &y.argsort(0)), x.take(0, &y.argmax()),
            x.scatter_add(0, &Array::from([2, 2, 0]), y), t.interp(&t.sort(0), &(x + y)),
            Array::linspace(x, y, 4), matrix(x, y).trace(), x.cast::<f32>().zeros_like().cast::<f64>() + y,
            x * stop_gradient(a), x.refuse_where(&x.less(0.0), "test", "got a negative length"), x * x.sign();
        "m^2": x * y, x.square(), x.var(), x.cross(y), x.outer(y), matrix(x, y).matmul(y), einsum("i,j->ji", (x, y));
        "m/s": x / t, x * t.recip(), matrix(t, t).solve(y), matrix(t, t).inverse().matmul(x);
        "m^3": x.prod(), matrix(x, y).det(), x.powi::<3>(), x.pow(3.0);
        "m^(1/2)": x.sqrt(), matrix(x, y).cholesky(), x * x.rsqrt();
        "m^(1/3)": x.cbrt(), x.pow(1.0 / 3.0);
        "s^-1.5": t.pow(-1.5);
        "": a.exp(), a.expm1(), a.log(), a.log1p(), a.log2(), a.log10(), a.sin(), a.cos(), a.tan(), a.asin(),
            a.acos(), a.atan(), a.sinh(), a.cosh(), a.tanh(), a.asinh(), (a + 1.0).acosh(), a.atanh(), a.sigmoid(),
            a.softplus(), a.erf(), a.lgamma(), (x / y).floor(), (x / y).round(), (x / y).ceil(), a.pow(x / y),
            a.logaddexp(x / y), x.atan2(y), a.logsumexp(), a.softmax(0), a.cumprod(0), a.cumlogsumexp(0), a.prod(),
            matrix(a, a).slogdet().1, (x / y).cast::<i32>().cast(), (x / y).cast::<i64>().cast(), x.powi::<0>(),
            x.sort(0).searchsorted(y).cast();
    };
    with_device(Device::Reference, || {
        cases.into_iter().for_each(|(name, f, unit)| agrees(name, f, unit, true))
    });
}

#[test]
fn loops_branches_and_transforms_inside_keep_their_units() {
    fn zero() -> Array {
        Array::scalar(0.0)
    }
    fn speed((x, t): &(Array, Array)) -> Array {
        x.norm() / t.square().sum().sqrt()
    }
    fn both(x: &Array, y: &Array) -> (Array, Array) {
        (x.clone(), y.clone())
    }
    fn falling(g: &Array, t: &Array) -> Array {
        fold(|(x, v), dt| (x + v * dt, v + g * dt), &(zero(), zero()), t).0
    }
    fn halving(x: &Array, y: &Array) -> Array {
        while_loop(|c| c.greater(0.3 * y.sum()), |c| 0.5 * c.hypot(0.1 * y.max()), x.sum())
    }
    let cases = cases! { |x, y, t, a|
        "m": scan(|c, x| 0.5 * c + x, zero(), x), fold(|c, y| y + c, x.sum(), y), falling(&(x.sum() / t.sum().square()), t),
            fold(|c, x| c.maximum(x), Array::scalar(f64::NEG_INFINITY), x), halving(x, y),
            associative_scan(|a, b| a.hypot(b), &y.sum(), x), reduce(|a, b| a + b, &zero(), x),
            segment_scan(|a, b| a.maximum(b), None, x, &Segments::from_ids(&Array::from([1, 0, 1]), 2)),
            cond(&x.sum().less(y.sum()), || x.clone(), || y.clone()), cond(&x.sum().greater(y.sum()), || x.clone(), || y.clone()),
            cond(&t.sum().greater(0.0), || y.clone(), || x.zeros_like()), checkpoint(|| x + y),
            vmap(|(x, y)| cond(&x.less(y), || x.norm(), || halving(x, y)), &both(x, y)),
            grad(|x| x.square().sum(), x), grad(|x| x.cumsum(0).square().sum(), x);
        "m/s": jvp(speed, both(x, t), &both(y, t)).1, linearize(speed, both(x, t)).1.push(&both(y, t)),
            grad(|t| falling(&(x.sum() / y.sum()), t) * x.sum() / t.sum().square(), t);
        "1/s": grad(speed, both(x, t)).0, jacfwd(speed, both(x, t)).0.clone(), jacrev(|(x, t)| (x / t, t * x), both(x, t)).0.0.clone();
        "m/s^2": grad(speed, both(x, t)).1;
        "s^-2": hessian(speed, both(x, t)).0.1.clone(), hvp(speed, both(x, t), &both(&x.zeros_like(), a)).0;
        "m^(1/2)": grad(|x| x.pow(1.5).sum(), x), grad(|x| matrix(x, y).cholesky().matmul(x).sum(), x);
        "": grad(|x| halving(x, y), x), grad(|x| x.max() + x.sort(0).cummin(0).sum(), x), grad(|a| matrix(a, a).det() + a.prod(), a),
            vmap(|x| grad(|x| x.norm(), x), &stack(0, [x, y]));
    };
    with_device(Device::Cpu, || {
        cases.into_iter().for_each(|(name, f, unit)| agrees(name, f, unit, true))
    });
    on_every_device(|| {
        agrees(
            "a fall",
            |[x, y, t, _]| halving(x, y) + falling(&(x.sum() / t.sum().square()), t),
            "m",
            true,
        )
    });
}

#[test]
fn custom_rules_are_replayed_for_derivatives_from_outside() {
    // Each slope is twice the true one.
    fn forward(x: &Array, y: &Array) -> Array {
        custom_jvp(
            |(x, y)| x * y + y * y,
            |(x, y), _, (dx, dy)| 2.0 * (dy * (x + 2.0 * y) + y * dx),
            &(x.clone(), y.clone()),
        )
    }
    #[primitive(vjp = |(x, y), _, g| (2.0 * y * g, 2.0 * g * (x + 2.0 * y)))]
    fn reverse(x: &Array, y: &Array) -> Array {
        x * y + y * y
    }
    let cases = cases! { |x, y, t, a|
        "m^2": forward(x, y), reverse(x, y), reverse(&x.zeros_like(), y), forward(&x.zeros_like(), y),
            vmap(|x| reverse(x, &y.sum()), x), fold(|c, x| c + forward(x, &y.max()), Array::scalar(0.0), x);
        "m": grad(|y| reverse(x, y).sum(), y), custom_jvp(|x| x * a.sum().cos().powi::<0>(), |_, _, dx| 3.0 * dx, x);
        "": reverse(&Array::from([1.0, 2.0, 3.0]), a), custom_vjp(Array::clone, |_, _, g| g.clamp(-0.8, 0.8), a);
    };
    with_device(Device::Cpu, || {
        cases.into_iter().for_each(|(name, f, unit)| agrees(name, f, unit, true))
    });

    let wrong = |x: &Array| custom_jvp(Array::square, |_, _, dx| 2.0 * dx, x);
    let message = failure(|| grad(|x| x.map(wrong), quantity("3 m")));
    assert!(message.starts_with("cannot convert `m` to `m²`"), "{message}");
}

#[test]
fn every_transform_goes_around_it() {
    let x = Unitful::new(Array::from([1.0, 2.0]), "km").unwrap();
    let (cube, total) =
        (|x: &Unitful| x.map(|x| x.powi::<3>()), |x: &Unitful| x.map(|x| x.powi::<3>().sum()));
    on_every_device(|| {
        assert_eq!(jit(cube)(&x).to_string(), "[1, 8] km³");
        assert_eq!(vmap(|x| grad(total, x), &x).to_string(), "[3, 12] km²");
        assert_eq!(jvp(total, &x, &x).1.to_string(), "27 km³");
        assert_eq!(hessian(total, &x).to_string(), "[[6, 0],\n [0, 12]] km");
        assert_eq!(jacrev(cube, &x).to_string(), "[[3, 0],\n [0, 12]] km²");
        assert_eq!(fold(|sum, x| sum + cube(x), quantity("1e9 m^3"), &x).to_string(), "1e10 m³");
    });
    // One `jit`, two units; and an `overload` inside another.
    let compiled = jit(cube);
    assert_eq!(
        [compiled(&quantity("2 s")), compiled(&quantity("2 kg"))].map(|y| y.to_string()),
        ["8 s³", "8 kg³"]
    );
    let inner = |n: &Array| cube(&Unitful::new(n.clone(), "dm").unwrap()).value_in("mL").unwrap();
    assert_eq!(quantity("200 %").map(inner).to("").unwrap().to_string(), "8000");
}

#[test]
fn plain_arrays_typed_arrays_and_other_values_pass_through() {
    type Plain = (Array<f32>, Length, usize, Option<Array>, Key);
    let f = |(x, length, n, scale, key): &Plain| {
        (x.pow(0.5 * *n as f64), length * scale.as_ref().unwrap(), x.greater(0.0), key.clone())
    };
    let x = (
        Unitful::new(Array::scalar(4.0_f32), "s").unwrap(),
        2.0 * M,
        3_usize,
        Some(Array::scalar(5.0)),
        Key::new(1),
    );
    let (power, length, positive, _): (Unitful<f32>, Length, Array<bool>, Key) = overload(f, &x);
    assert_eq!(format!("{power}, {length}, {positive}"), "8 s^(3/2), 10 m, true");
}

#[test]
fn a_mismatch_names_both_units_and_the_line() {
    let cases = cases! { |x, y, t, a|
        "cannot convert `min` (a multiple of s) to `km` (a multiple of m)": x + t, x.less(t).cast(), concat(0, [x, t]),
            cond(&x.is_nan().any(), || x.clone(), || t.clone()), fold(|_, t| t.clone(), x.sum(), t);
        "cannot convert `km` (a multiple of m) to a plain number": x.exp(), x.floor(), x.cumprod(0), 1.0 + x, a.pow(x), x.cast::<i32>().cast();
        "`pow` of `km` needs an exponent that is one constant fraction": x.pow(a), x.pow(std::f64::consts::PI), x.pow(Array::from([1.0, 2.0, 3.0]));
    };
    for (name, f, expected) in cases {
        let message = failure(|| overload::<_, Unitful>(f, &arguments()));
        assert!(message.starts_with(expected) && message.contains(file!()), "{name}: {message}");
    }
    let (message, line) = (failure(|| quantity("1 m") + quantity("1 s")), line!());
    assert!(message.starts_with(&format!("cannot convert `s` to `m` (at {}:{line}:", file!())));
}

#[test]
fn a_zero_takes_any_unit_but_keeps_its_arithmetic() {
    let x = Unitful::new(Array::from([f64::INFINITY, 2.0]), "m").unwrap();
    assert_eq!(x.map(|x| 0.0 * x).to_string(), "[NaN, 0] m");
    let root = |x: &Array| fold(|c, x| (c.pow(2.0) + x * x).sqrt(), Array::scalar(0.0), x);
    assert_eq!(Unitful::new(Array::from([3.0, 4.0]), "N").unwrap().map(root).to_string(), "5 N");
}

#[test]
fn it_converts_to_and_from_static_units() {
    let speed = quantity("36 km/h");
    assert_eq!(speed.to_static::<Quotient<Metre, Second>>().unwrap().to_string(), "10 m/s");
    assert!(
        speed
            .to_static::<Metre>()
            .unwrap_err()
            .to_string()
            .starts_with("cannot convert `km/h` (a multiple of m/s) to `m`")
    );
    assert_eq!(
        (Unitful::from(3.0 * JOULE) / &speed * 12.0).to("N s").unwrap().to_string(),
        "3.6 N·s"
    );
    assert_eq!((2.0 / -speed * (1.0 * S)).unit().to_string(), "h·s/km");
    check(&quantity("-1.5e3eV").value_in("keV").unwrap(), &[-1.5]);
    for text in ["km", "1,5 m", "1 000 m", "10^3 m", "1e999 m", "1.2.3 m", ""] {
        assert!(text.parse::<Unitful>().is_err(), "{text}");
    }

    // A typed loss by a quantity, and the other way round.
    assert_eq!(
        grad(|x: &Unitful| x.to_static::<Metre>().unwrap() * NEWTON, quantity("2 km")).to_string(),
        "1000 J/km"
    );
    assert_eq!(grad(|t: &Time| quantity("3 km") / t, &(2.0 * S)).to_string(), "-0.75 km/s²");
}

#[test]
fn types_and_units_leave_no_trace_in_a_program() {
    let plain = |(k, x): &(Array, Array)| grad(|x| 0.5 * k * x.norm().square(), x);
    let typed =
        |(k, x): &(Stiffness, Length)| -> Force { grad(|x| 0.5 * k * x.norm().square(), x) };
    let x = Array::from([1.0, 2.0]);
    let expected = listing(plain, &(Array::scalar(3.0), x.clone())).to_string();
    assert_eq!(listing(typed, &(3.0 * NEWTON / M, &x * M)).to_string(), expected);

    let plain = |(k, x): &(Array, Array)| scan(|c, x| c + k * x.abs(), &(k * x.sum()), x);
    let overloaded = |x: &(Unitful, Unitful)| -> Unitful { overload(plain, x) };
    let expected = listing(plain, &(Array::scalar(3.0), x.clone())).to_string();
    assert_eq!(
        listing(overloaded, &(quantity("3 kN/mm"), Unitful::new(x, "mm").unwrap())).to_string(),
        expected
    );
}

#[test]
fn scale_factors_do_not_pile_up_until_the_numbers_overflow() {
    let (rate, long, short) = (quantity("5 %"), quantity("1 km"), quantity("999 m"));
    let saved = (0..200).fold(quantity("1 kg"), |sum, _| sum * (&rate + 1.0) * &short / &long);
    check(&saved.value_in("kg").unwrap(), &[(1.05_f64 * 0.999).powi(200)]);
    let half = Unitful::new(Array::scalar(50.0_f32), "%").unwrap();
    let power = half.map(|x| x.powi::<12>().square()).value_in("").unwrap();
    assert_near(&[f64::from(power.item()) * 2_f64.powi(24)], &[1.0], 1e-6, "a power");
    let galaxy = Unitful::new(Array::scalar(2e10_f32), "Msun").unwrap();
    assert!(galaxy.to("kg").unwrap_err().to_string().contains("outside the range of f32"));
}

#[test]
fn a_step_or_a_gradient_may_be_in_any_unit_that_converts() {
    let (x, square) = (quantity("2 km"), |x: &Unitful| x * x);
    assert_eq!(x.advance(1.0 * HOUR, &quantity("1 km/h")).to_string(), "3 km");
    assert_eq!(jvp(square, &x, &quantity("500 m")).1.to_string(), "2 km²");
    assert_eq!(jacfwd(square, &x).apply(&quantity("500 m")).to_string(), "2 km²");
    assert_eq!(vjp(square, &x).1.pull(&quantity("1 1/m²")).to_string(), "4000000 km⁻¹");
}
