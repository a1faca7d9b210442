//! `#[derive(HiType)]`, the containers, and the units of their derivatives.

use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::units::*;
use covector::*;
use std::collections::BTreeMap;

#[derive(HiType, Clone, Debug)]
struct State<P = Length> {
    position: P,
    velocity: Velocity,
}

#[derive(HiType, Clone, Debug)]
struct Spring(#[hi(static)] &'static str, Stiffness, #[hi(static)] f64, Mass);

#[derive(HiType)]
struct Nothing;

/// Its names are those that the derive's own code uses.
#[derive(HiType)]
struct Generic<E: Float, U, X, const N: usize>
where
    U: Unit,
{
    items: [Array<E, U>; N],
    r#type: X,
    count: usize,
}

fn state() -> State {
    State { position: 3.0 * M, velocity: 5.0 * M / S }
}

fn spring(gain: f64) -> Spring {
    Spring("steel", 4.0 * NEWTON / M, gain, 2.0 * KG)
}

fn energy(Spring(_, k, gain, m): &Spring, s: &State) -> Energy {
    0.5 * gain * (k * s.position.square() + m * s.velocity.square())
}

#[test]
fn a_gradient_has_a_unit_for_each_field() {
    on_every_device(|| {
        let gradient: StateParts<Force, Momentum> = grad(|s| energy(&spring(1.0), s), state());
        assert_eq!(format!("{gradient:?}"), "StateParts { position: 12 N, velocity: 10 kg·m/s }");
        let gradient = grad(|spring| energy(spring, &state()), spring(2.0));
        assert_eq!(format!("{gradient:?}"), "SpringParts(9 m², 25 m²/s²)");
        let change: Energy = jvp(|s| energy(&spring(1.0), s), state(), &state().into()).1;
        check(&change, &[86.0]);
    });
}

#[test]
fn each_block_of_a_jacobian_or_hessian_has_its_unit() {
    let drift = |s: &State| State { position: &s.position + &s.velocity * (0.5 * S), ..s.clone() };
    on_every_device(|| {
        for jacobian in [jacfwd(drift, state()), jacrev(drift, state())] {
            let _: &Jacobian<State, State> = &jacobian;
            assert_eq!(
                format!("{:?}", jacobian.position),
                "StateParts { position: 1, velocity: 0.5 s }"
            );
            assert_eq!(
                format!("{:?}", jacobian.velocity),
                "StateParts { position: 0 s⁻¹, velocity: 1 }"
            );
            check(&jacobian.apply(&state().into()).position, &[5.5]);
        }
        let h: Hessian<State, Energy> = hessian(|s| energy(&spring(1.0), s), state());
        let (stiffness, mass): (&Stiffness, &Mass) = (&h.position.position, &h.velocity.velocity);
        assert_eq!(
            [numbers(stiffness), numbers(mass), numbers(&h.position.velocity)],
            [[4.0], [2.0], [0.0]]
        );
        let product: StateParts<Force, Momentum> =
            hvp(|s| energy(&spring(1.0), s), state(), &state().into());
        assert_eq!(format!("{product:?}"), format!("{:?}", h.apply(&state().into())));
    });
}

#[test]
fn a_block_has_the_outputs_shape_then_the_inputs() {
    let x = (<Array>::arange(6).reshape([2, 3]), Array::scalar(2.0));
    let f = |(a, k): &(Array, Array)| [a.sum_axis(0) * k, a.sum()];
    on_every_device(|| {
        for j in [jacfwd(f, &x), jacrev(f, &x)] {
            let shapes = [j[0].0.shape(), j[0].1.shape(), j[1].0.shape(), j[1].1.shape()];
            assert_eq!(shapes, [&[3, 2, 3][..], &[3], &[2, 3], &[]]);
            check(&j[0].0.slice(s![1]), &[0.0, 2.0, 0.0, 0.0, 2.0, 0.0]);
            check(&j[0].1, &[3.0, 5.0, 7.0]);
        }
    });
}

#[test]
fn a_linear_map_is_built_by_field() {
    let blocks = |dt: Time| StateParts {
        position: StateParts { position: Array::scalar(1.0), velocity: dt },
        velocity: StateParts { position: -2.0 / S, velocity: Array::scalar(1.0) },
    };
    let space = state().zero_tangent();
    let image = LinearMap::new(blocks(0.5 * S), &space, &space).apply(&state().into());
    assert_eq!(format!("{:?}", State::from(image)), "State { position: 5.5 m, velocity: -1 m/s }");
    let message = failure(|| LinearMap::new(blocks(Time::zeros([2])), &space, &space));
    assert!(message.contains("`LinearMap::new` cannot take shapes [] and [2]"), "{message}");
}

#[test]
fn pullbacks_serve_a_loss_of_any_unit() {
    let (_, pullback) = vjp(|s: &State| s.position.square(), state());
    let gradient: StateParts<Force, Momentum> =
        pullback.pull_for(&Energy::zeros([]), &(2.0 * JOULE / (M * M)));
    check(&gradient.position, &[12.0]);
}

#[test]
fn structs_and_containers_nest() {
    let x = (
        State { position: state(), velocity: 2.0 * M / S },
        vec![1.0 * M],
        (Some(2.0 * S), None::<Time>, Nothing),
        BTreeMap::from([("b", 3.0 * KG), ("a", 5.0 * KG)]),
        Generic { items: [Array::scalar(2.0_f32) * M], r#type: Array::from([true]), count: 3 },
    );
    on_every_device(|| {
        let g = grad(
            |(s, list, (time, ..), map, generic)| {
                let item = generic.items[0].cast::<f64>()
                    * generic.count as f64
                    * generic.r#type.cast::<f64>().sum();
                &s.position.velocity * &list[0] * time.as_ref().unwrap() * &map["b"] * item
            },
            &x,
        );
        assert_eq!(
            format!("{:?}", g.0.position),
            "StateParts { position: 0 kg·m², velocity: 36 kg·m²·s }"
        );
        assert_eq!(
            format!("{:?} {:?}", g.1, g.2),
            "[180 kg·m²] (Some(90 kg·m³/s), None, NothingParts)"
        );
        assert_eq!(format!("{:?} {:?}", g.3, g.4.items), r#"{"a": 0 m³, "b": 60 m³} [90 kg·m²]"#);
    });
}

#[test]
fn tangents_add_and_scale_by_any_quantity() {
    let t: Tangent<State> = state().into();
    let sum = 2.0 * &t + &t * 3.0 - &t / 2.0 + -&t;
    check(&sum.velocity, &[17.5]);
    let rate: Rate<State, Second> = &t / (2.0 * S);
    let (_, _): (&Velocity, &Acceleration) = (&rate.position, &rate.velocity);
    let weighted = (2.0 * KG) * (KM * t);
    assert_eq!(weighted.velocity.to_string(), "10000 J·s");
    let mixed =
        (Array::scalar(1.0_f32) * M, vec![1.0 * S]).times(3.0 * KG).scale(Array::scalar(2.0_f32));
    assert_eq!(format!("{mixed:?}"), "(6 kg·m, [6 kg·s])");
}

/// The classical Runge-Kutta method, for any state and any independent variable.
fn rk4<X: HiType, T: Unit>(
    rate: impl Fn(&X) -> Rate<X, T>,
    start: &X,
    dt: &Array<f64, T>,
    steps: usize,
) -> X {
    let step = |x: &X| {
        let a = rate(x);
        let b = rate(&x.advance(dt / 2.0, &a));
        let c = rate(&x.advance(dt / 2.0, &b));
        let d = rate(&x.advance(dt, &c));
        (x.advance(dt / 6.0, &a.add(&b.scale(2.0)).add(&c.scale(2.0)).add(&d)), ())
    };
    iterate(step, start, steps).0
}

#[test]
fn rk4_is_generic_over_the_state() {
    on_every_device(|| {
        // x(t) = 3 cos ωt + (5 / ω) sin ωt, at ω = 2 and t = 1.
        let end = |omega: &Frequency| {
            let rate = |s: &State| StateParts {
                position: s.velocity.clone(),
                velocity: -omega.square() * &s.position,
            };
            rk4(rate, &state(), &(0.005 * S), 200).position
        };
        let ((sin, cos), (x, slope)) = (2_f64.sin_cos(), value_and_grad(end, &(2.0 * HERTZ)));
        let expected = [3.0 * cos + 2.5 * sin, -3.0 * sin - 1.25 * sin + 2.5 * cos];
        assert_near(&[numbers(&x)[0], numbers(&slope)[0]], &expected, 1e-9, "the oscillator");

        let pressure: Pressure =
            rk4(|p: &Pressure| -p / (8.0 * KM), &(1.0 * BAR), &(80.0 * M), 100);
        assert_near(&numbers(&pressure), &[1e5 / std::f64::consts::E], 1e-9, "the atmosphere");
    });
}

#[test]
fn static_fields_key_jit() {
    let f = jit(|spring: &Spring| energy(spring, &state()).value_in(JOULE).recip());
    for gain in [1.0, 2.0, 0.0, -0.0, f64::NAN, 1.0] {
        check(&f(&spring(gain)), &[1.0 / (43.0 * gain)]);
    }
    check(&spring(f64::NAN).local(&spring(f64::NAN)).0, &[0.0]);
}

#[test]
fn values_of_different_structure_are_never_zipped() {
    let (x, map) = (Array::scalar(1.0), |key| BTreeMap::from([(key, Array::scalar(1.0))]));
    let cases = [
        (failure(|| vec![x.clone()].add(&vec![])), "a list of length 1 and a list of length 0"),
        (failure(|| map("a").sub(&map("b"))), r#"the keys ["b"] and the keys ["a"]"#),
        (failure(|| Some(x.clone()).local(&None)), "the variant Some(..) and the variant None"),
        (
            failure(|| spring(1.0).local(&spring(2.0))),
            "the static field `2` = 1.0 and the static field `2` = 2.0",
        ),
        (
            failure(|| jvp(|m| m["a"].clone(), map("a"), &map("b"))),
            "a value with `a` and a value with no `a`",
        ),
        (failure(|| vec![(x.clone(),)].add(&vec![(Array::zeros([2]),)])), "shapes [] and [2]"),
        (failure(|| x.advance(1.0, &Array::zeros([2]))), "shapes [] and [2]"),
        (failure(|| x.scale(Array::from([1.0, 2.0]))), "the factor must be a scalar"),
    ];
    for (message, expected) in cases {
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
}
