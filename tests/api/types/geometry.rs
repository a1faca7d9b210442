//! Frames, rotations and poses.

use crate::harness::{Random, assert_near, check, failure, numbers, on_every_device};
use covector::types::*;
use covector::units::*;
use covector::*;
use std::f64::consts::PI;

enum Lattice {}
enum Lab {}

#[test]
fn a_covector_takes_the_inverse_transpose_in_a_skewed_frame() {
    let change = FrameChange::<Lattice, Lab>::new(&Array::from([[2.0, 1.0], [0.0, 4.0]]));
    let x = Vector::new(Array::from([1.0, 3.0]) * M);
    let energy = |x: &Vector<Lab, Length>| (Array::from([6.0, 7.0]) * NEWTON * &x.components).sum();
    on_every_device(|| {
        check(&change.vector(&x).components, &[5.0, 12.0]);
        let slope: Covector<Lattice, Force> = grad(|x| energy(&change.vector(x)), &x);
        check(&slope.components, &[12.0, 34.0]);
        check(&change.covector(&slope).components, &[6.0, 7.0]);
        check(&change.covector(&slope).apply(&change.vector(&x)), &numbers(&slope.apply(&x)));
    });
    check(change.then(&change.inverse()).matrix(), &[1.0, 0.0, 0.0, 1.0]);
    let slopes: Vector<Lab, Covector<Lattice>> = jacfwd(|x| change.vector(x), &x).into_blocks();
    check(&slopes.components.components, &[2.0, 1.0, 0.0, 4.0]);
    with_device(Device::Cpu, || check_hitype(&(x, change))).unwrap();
}

/// The exponential of a twist's 4×4 matrix, by its series.
fn exponential(w: &[f64], v: &[f64]) -> Array {
    let generator = Array::from([
        [0.0, -w[2], w[1], v[0]],
        [w[2], 0.0, -w[0], v[1]],
        [-w[1], w[0], 0.0, v[2]],
        [0.0; 4],
    ]);
    (1..40).rev().fold(Array::eye(4), |sum, k| Array::eye(4) + generator.matmul(sum) / f64::from(k))
}

#[test]
fn the_exponential_map_is_the_matrix_exponential_and_the_logarithm_undoes_it() {
    let random = &mut Random(3);
    with_device(Device::Cpu, || {
        // On both sides of each switch between a series and a closed form.
        for angle in [0.0, 1e-170, 1e-9, 0.199, 0.2, 0.499, 0.501, 0.999, 1.001, 2.0, PI - 1e-9] {
            let axis = random.array(&[3], -1.0, 1.0);
            let twist = Twist {
                rotation: angle * &axis / axis.norm(),
                translation: random.array(&[3], -2.0, 2.0) * M,
            };
            let (w, v) = (twist.rotation.to_vec(), numbers(&twist.translation));
            let (pose, expected) = (Pose::from_twist(&twist), exponential(&w, &v));
            assert_near(
                &pose.rotation().matrix().to_vec(),
                &expected.slice(s![..3, ..3]).to_vec(),
                4e-15,
                "its turn",
            );
            assert_near(
                &numbers(pose.translation()),
                &expected.slice(s![..3, 3]).to_vec(),
                4e-15,
                "its place",
            );
            let back = pose.to_twist();
            assert_near(
                &[back.rotation.to_vec(), numbers(&back.translation)].concat(),
                &[w.clone(), v].concat(),
                4e-15,
                "its twist",
            );
            assert_near(
                &Rotation::from_quaternion(&(-3.0 * pose.rotation().quaternion()))
                    .to_vector()
                    .to_vec(),
                &w,
                4e-15,
                "the other sign",
            );
        }
    });
}

#[test]
fn second_derivatives_are_right_at_the_identity() {
    let (a, b) = (Array::from([1.0, 2.0, 3.0]), Array::from([-1.0, 0.5, 2.0]));
    // exp(t)·x = x + ω×x + v + ω×(ω×x + v)/2 + …
    let turning = 0.5 * (a.outer(&b) + b.outer(&a)) - (&a * &b).sum() * <Array>::eye(3);
    let mixed = [0.0, 1.0, -0.25, -1.0, 0.0, -0.5, 0.25, 0.5, 0.0];
    on_every_device(|| {
        check(
            &hessian(|r: &Rotation| (r.apply(&a) * &b).sum(), Rotation::identity()).0.0,
            &turning.to_vec(),
        );
        let h = hessian(|p: &Pose| (p.apply(&(&a * M)) * &b * NEWTON).sum(), Pose::identity());
        let across: &Force = &h.rotation.translation;
        check(&h.rotation.rotation, &turning.to_vec());
        check(across, &mixed);
        check(&h.translation.translation, &[0.0; 9]);
    });
}

#[test]
fn they_obey_the_laws() {
    let turns = Array::from([[0.0; 3], [0.3, -2.0, 1.0], [PI, 0.0, 0.0]]);
    let places = Array::from([[0.0; 3], [1.0, 2.0, 3.0], [6e6, -1e6, 2e5]]) * M;
    with_device(Device::Cpu, || {
        check_hitype(&Rotation::from_vector(&turns.cast::<f32>())).unwrap();
        check_hitype(&Pose::new(Rotation::from_vector(&turns), places)).unwrap();
    });
}

#[test]
fn a_spinning_body_stays_rigid_and_follows_a_screw() {
    let rate: Rate<Pose, Second> = Twist {
        rotation: Array::from([0.0, 0.0, PI]) / S,
        translation: Array::from([PI, 0.0, 3.0]) * M / S,
    };
    let later =
        iterate(|pose: &Pose| (pose.advance(1.0 * MS, &rate), ()), Pose::identity(), 1000).0;
    check(later.translation(), &[0.0, 2.0, 3.0]);
    check((&later * later.inverse()).translation(), &[0.0; 3]);

    let step = RotationVector(Array::from([0.3_f32, 0.1, -0.7]));
    let spun = with_device(Device::Cpu, || {
        iterate(|r: &Rotation<f32>| (r.retract(&step), ()), Rotation::identity(), 100_000).0
    });
    assert!((spun.quaternion().norm().item() - 1.0).abs() <= 2.0 * f32::EPSILON);
}

#[test]
fn wrong_shapes_are_named() {
    let (pair, three) = (<Array>::zeros([2]), <Array>::zeros([3]));
    assert!(
        failure(|| Rotation::from_vector(&pair))
            .contains("a last axis of length 3, but got the shape [2]")
    );
    assert!(failure(|| Rotation::from_quaternion(&<Array>::zeros([4]))).contains("got a zero"));
    assert!(
        failure(|| Pose::new(Rotation::identity(), &pair * M))
            .contains("needs the shape [3], not [2]")
    );
    assert!(
        failure(|| Rotation::identity().retract(&RotationVector(three.insert_axis(0))))
            .contains("not [1, 3]")
    );
    assert!(failure(|| FrameChange::<Lab, Lab>::new(&three)).contains("square matrices"));
    assert!(
        failure(|| Covector::<Lab>::new(three.clone()).apply(&Vector::new(<Array>::zeros([1]))))
            .contains("length 3")
    );
}

#[test]
fn a_stack_of_frame_changes_acts_row_by_row() {
    let matrices = Array::from([2.0, 1.0, 0.0, 1.0, 1.0, 0.0, 3.0, 1.0]).reshape([2, 2, 2]);
    let (changes, ones) = (vmap(FrameChange::<Lattice, Lab>::new, &matrices), <Array>::ones([2]));
    check(&changes.vector(&Vector::new(ones.clone())).components, &[3.0, 1.0, 1.0, 4.0]);
    check(&changes.covector(&Covector::new(ones)).components, &[0.5, 0.5, -2.0, 1.0]);
}

/// In this recurrence, an error in the length of a quaternion would grow 2.4-fold with each step.
#[test]
fn composed_poses_stay_rigid_motions() {
    let after = |steps: f64| {
        let (turn, path) = (Array::from([0.01, 0.02, 0.03]), Array::from([1.0, 0.0, 0.0]) * M);
        Pose::from_twist(&Twist { rotation: turn * steps, translation: path * steps })
    };
    let predict =
        |(before, now): &(Pose, Pose)| ((now.clone(), now * (before.inverse() * now)), ());
    on_every_device(|| {
        let (_, last) = iterate(predict, &(after(0.0), after(1.0)), 199).0;
        check(&last.rotation().quaternion().norm(), &[1.0]);
        let miss = (last.translation() - after(200.0).translation()).norm().value_in(M).item();
        assert!(miss < 1e-8, "{miss} m");
    });
}
