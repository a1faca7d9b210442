//! The algebra of linear maps.

use crate::harness::{Random, assert_near, check, failure, numbers, on_every_device};
use covector::units::*;
use covector::*;

#[derive(HiType)]
struct State {
    position: Length,
    velocity: Velocity,
}

fn state(position: [f64; 2], velocity: f64) -> State {
    State { position: Array::from(position) * M, velocity: velocity * M / S }
}

fn drift(s: &State) -> State {
    State {
        position: &s.position + Array::from([2.0, 3.0]) * S * &s.velocity,
        velocity: s.position.sum() / S - &s.velocity,
    }
}

#[track_caller]
fn check_step(got: &Tangent<State>, expected: [f64; 3]) {
    assert_near(
        &[numbers(&got.position), numbers(&got.velocity)].concat(),
        &expected,
        1e-13,
        "the step",
    );
}

#[test]
fn maps_compose_add_transpose_and_solve() {
    on_every_device(|| {
        let (f, step): (_, Tangent<State>) =
            (jacfwd(drift, state([0.0; 2], 0.0)), state([1.0, 2.0], 4.0).into());
        check_step(&f.apply(&step), [9.0, 14.0, -1.0]);
        check_step(&(&f * &f).apply(&step), [7.0, 11.0, 24.0]);
        check_step(&(2.0 * &f - LinearMap::identity(&step) + -&f).apply(&step), [8.0, 12.0, -5.0]);
        check_step(&f.solve(&f.apply(&step)), [1.0, 2.0, 4.0]);
        check_step(&(f.inverse() * &f).apply(&step), [1.0, 2.0, 4.0]);
        check_step(&f.diagonal(&step), [1.0, 2.0, -4.0]);

        let covariance: Covariance<State> = &f * LinearMap::from_deviations(&step) * f.transpose();
        let mixed: &Array<f64, Product<Metre, Quotient<Metre, Second>>> =
            &covariance.position.velocity;
        check(mixed, &[-31.0, -44.0]);
        check_step(&covariance.deviations(), [65_f64.sqrt(), 148_f64.sqrt(), 21_f64.sqrt()]);

        let lag: Jacobian<Length, Velocity> =
            LinearMap::from_diagonal(&step.position, &(Array::from([2.0, 8.0]) * M / S));
        assert_eq!(lag.to_string(), "[[0.5, 0],\n [0, 0.25]] s");
    });
}

#[test]
fn a_solve_does_not_depend_on_the_sizes_of_its_units() {
    let mut random = Random(8);
    for trial in 0..300 {
        // Half the entries are zero, which is what misleads a choice of pivots by size.
        let pattern = random.array(&[5, 5], -1.0, 1.0).greater(0.0).cast::<f64>();
        let a = random.array(&[5, 5], -1.0, 1.0) * pattern + 3.0 * Array::eye(5).roll(0, trial);
        let [rows, columns] =
            [(); 2].map(|()| Array::scalar(10.0).pow(random.array(&[5], -30.0, 30.0)));
        let x = random.array(&[5], 1.0, 2.0);
        let map = jacfwd(|x: &Array| &rows * a.matmul(x * &columns), &x);
        let found = map.solve(&(&rows * a.matmul(&x))) * &columns;
        assert_near(&numbers(&found), &numbers(&x), 1e-12, &format!("trial {trial}"));
    }
}

#[test]
fn a_solve_differentiates() {
    let solved = |(s, target): &(State, State)| {
        let f = jacfwd(
            |x: &State| {
                drift(&State {
                    position: &x.position * &x.velocity / (M / S),
                    velocity: x.velocity.clone(),
                })
            },
            s,
        );
        f.solve(&s.local(target))
    };
    assert_eq!(check_grads(solved, &(state([1.0, 2.0], 3.0), state([0.5, -1.0], 2.0))), Ok(()));
}

#[test]
fn a_map_that_cannot_be_used_is_an_error() {
    let x = Array::from([1.0, 2.0]);
    assert!(failure(|| jacfwd(Array::sum, &x).inverse()).contains("takes 2 numbers to 1"));
    assert!(failure(|| jacfwd(|x| x * x.sum() - x * x.sum(), &x).solve(&x)).contains("singular"));
    let stack = vmap(|x| jacfwd(Array::sin, x), &Array::from([[1.0, 2.0]]));
    assert!(failure(|| stack.apply(&x)).contains("use `vmap` on a stack of maps"));
}
