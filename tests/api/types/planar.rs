//! Planar rotations and poses, and rotations from matrices.

use crate::harness::{Random, assert_near, check, failure, numbers, on_every_device};
use covector::types::*;
use covector::units::*;
use covector::*;
use std::f64::consts::PI;

fn twist(x: &Array) -> Twist {
    Twist { rotation: x.slice(s![0]), translation: x.slice(s![1..]) * M }
}

fn flat(twist: &Twist) -> Array {
    concat(0, [twist.rotation.flatten(), twist.translation.value_in(M)])
}

#[test]
fn the_exponential_map_is_the_matrix_exponential_and_the_logarithm_undoes_it() {
    with_device(Device::Cpu, || {
        for angle in [0.0, 1e-170, -1e-9, 0.999, 1.001, -2.0, PI - 1e-9] {
            let x = Array::from([angle, 1.5, -0.7]);
            let expected = Array::from([[0.0, -angle, 1.5], [angle, 0.0, -0.7], [0.0; 3]]).expm();
            let pose = Pose2::from_twist(&twist(&x));
            let place = pose.translation().value_in(M).insert_axis(1);
            let found = concat(1, [pose.rotation().matrix(), place]).to_vec();
            assert_near(&found, &expected.slice(s![..2]).to_vec(), 2e-15, "its matrix");
            assert_near(&flat(&pose.to_twist()).to_vec(), &x.to_vec(), 1e-15, "its twist");
        }
    });
}

#[test]
fn planar_poses_and_their_derivatives_are_those_of_spatial_ones_in_a_plane() {
    let planar = |x: &Array| {
        let [a, b, step] = [0, 1, 2].map(|i| twist(&x.index_axis(0, i)));
        let (a, b) = (Pose2::from_twist(&a), Pose2::from_twist(&b));
        flat(&(a.inverse() * &b).local(&b.retract(&step)))
    };
    let spatial = |x: &Array| {
        let [a, b, step] = [0, 1, 2].map(|i| Twist {
            rotation: x.slice(s![i, ..1]).pad([(2, 0)]),
            translation: x.slice(s![i, 1..]).pad([(0, 1)]) * M,
        });
        let (a, b) = (Pose::from_twist(&a), Pose::from_twist(&b));
        flat(&(a.inverse() * &b).local(&b.retract(&step))).slice(s![2..5])
    };
    let turning = Array::from([[2.5, 1.0, -2.0], [-1.0, 0.5, 3.0], [1.5, -1.0, 0.25]]);
    for x in [&turning * Array::from([0.0, 1.0, 1.0]), turning] {
        let slopes = |f: &dyn Fn(&Array) -> Array| jacrev(f, &x).into_blocks();
        let curvature = |f: &dyn Fn(&Array) -> Array| hessian(|x| f(x).sum(), &x).into_blocks();
        let expected = with_device(Device::Reference, || {
            check(&curvature(&planar), &curvature(&spatial).to_vec());
            [spatial(&x), slopes(&spatial)]
        });
        on_every_device(|| {
            check(&jit(planar)(&x), &expected[0].to_vec());
            check(&slopes(&planar), &expected[1].to_vec());
        });
    }
}

#[test]
fn they_obey_the_laws() {
    let angles = Array::from([0.0, -2.0, PI, 40.0]);
    let places = Array::from([[0.0; 2], [1.0, 2.0], [6e6, -1e6], [0.0, 3.0]]) * M;
    with_device(Device::Cpu, || {
        check_hitype(&Rotation2::from_angle(&angles.cast::<f32>())).unwrap();
        check_hitype(&Pose2::new(Rotation2::from_angle(&angles), places)).unwrap();
        check(&Rotation2::from_angle(&angles).angle(), &[0.0, -2.0, PI, 40.0 - 12.0 * PI]);
    });
}

#[test]
fn a_matrix_gives_its_rotation_back_even_near_a_half_turn() {
    let axes = concat(0, [Array::eye(3), Random(5).array(&[5, 3], -1.0, 1.0)]);
    let angles = Array::from([0.0, 1e-9, 1.0, 3.0, PI - 1e-9]);
    let vectors = angles.outer(&axes / axes.norm_axis(1).insert_axis(1));
    on_every_device(|| {
        let back = jit(|x| Rotation::from_matrix(&Rotation::from_vector(x).matrix()).to_vector());
        assert_near(&back(&vectors).to_vec(), &vectors.to_vec(), 1e-15, "in space");
        let back = jit(|x| Rotation2::from_matrix(&Rotation2::from_angle(x).matrix()).angle());
        assert_near(&back(&angles).to_vec(), &angles.to_vec(), 1e-15, "in the plane");
    });
}

#[test]
fn a_matrix_with_errors_gives_the_nearest_rotation_and_its_derivative() {
    let polar = |matrix: &Array| matrix.svd().map(|values| Array::ones(values.shape()));
    let spatial = |matrix: &Array| Rotation::from_matrix(matrix).matrix();
    let planar = |matrix: &Array| Rotation2::from_matrix(matrix).matrix();
    type Nearest = fn(&Array) -> Array;
    let cases: [(Nearest, Array); 2] = [
        (spatial, Rotation::from_vector(&Array::from([0.6 * PI, 0.0, 0.8 * PI])).matrix()),
        (planar, Rotation2::from_angle(&Array::scalar(PI)).matrix()),
    ];
    with_device(Device::Reference, || {
        for (nearest, exact) in cases {
            let rough = &exact + Random(6).array(exact.shape(), -1e-3, 1e-3);
            assert_near(&nearest(&rough).to_vec(), &polar(&rough).to_vec(), 1e-9, "its value");
            let expected = jacfwd(polar, &exact).into_blocks().to_vec();
            check(&jacfwd(nearest, &exact), &expected);
            check(&jacrev(nearest, &exact), &expected);
        }
    });
}

#[test]
fn bad_input_is_named() {
    with_device(Device::Cpu, || {
        let (mirror, eye) = (Array::from([1.0_f64, -1.0]).diag(), <Array>::eye(3));
        assert!(failure(|| Rotation::from_matrix(&-&eye)).contains("a reflection"));
        assert!(failure(|| Rotation2::from_matrix(&mirror)).contains("a reflection"));
        for factor in [-1.1, 0.0, f64::NAN] {
            assert!(failure(|| Rotation::from_matrix(&(&eye * factor))).contains("orthogonal"));
        }
        assert!(failure(|| Rotation2::from_matrix(&eye)).contains("needs 2 × 2 matrices"));
        assert!(failure(|| <Rotation2>::identity().apply(&eye)).contains("last axis of length 2"));
        let message = failure(|| Pose2::new(Rotation2::identity(), &eye * M));
        assert!(message.contains("needs the shape [2], not [3, 3]"));
        let step = Twist { rotation: <Array>::zeros([1]), translation: <Array>::zeros([2]) * M };
        assert!(failure(|| Pose2::identity().retract(&step)).contains("needs the shape []"));
        assert_eq!(numbers(Pose2::<f32>::identity().translation()), [0.0; 2]);
    });
}
