//! The files that commit 12e0d88 wrote still open, whole. `tests/data/stored/write.rs` made them.

use crate::files::{contents, fixture};
use crate::harness::{assert_near, check, numbers, on_every_device};
use covector::integrate::{CubicSpline, Status, rk4};
use covector::io::{cfl, csv, npy, npz, safetensors};
use covector::solve::Adam;
use covector::types::*;
use covector::units::*;
use covector::*;
use std::path::PathBuf;

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

fn stored(name: &str) -> PathBuf {
    fixture("stored").join(name)
}

#[track_caller]
fn read<T: Lower>(name: &str, like: &T) -> T {
    safetensors::read_like(stored(name).with_extension("safetensors"), like).unwrap()
}

/// Where a pose gets to in so many `steps` along a screw.
fn screw(steps: f64) -> Pose {
    let (turn, path) = (Array::from([0.01, 0.02, 0.03]), Array::from([1.0, 0.0, 0.0]) * M);
    Pose::from_twist(&Twist { rotation: turn * steps, translation: path * steps })
}

#[test]
fn drifted_rotations_open_as_rotations() {
    let raw = |name: &str| safetensors::read::<Tree>(stored(name)).unwrap();
    on_every_device(|| {
        let file = raw("drifted_pose.safetensors");
        let drifted: Array = file.get("rotation.quaternion").unwrap();
        assert!((drifted.norm().item() - 0.99879).abs() < 1e-5);
        let (pose, unit) =
            (read("drifted_pose", &screw(0.0)), (&drifted / drifted.norm()).to_vec());
        check(pose.rotation().quaternion(), &unit);
        check(pose.translation(), &numbers(&file.get::<Length>("translation").unwrap()));
        check(read("drifted_rotation", &Rotation::identity()).quaternion(), &unit);

        let file = raw("vanished_pose.safetensors");
        assert_eq!(file["rotation.quaternion"].to_vec(), [0.0; 4]);
        let pose = read("vanished_pose", &screw(1.0));
        check(pose.rotation().quaternion(), &[1.0, 0.0, 0.0, 0.0]);
        check(pose.translation(), &numbers(&file.get::<Length>("translation").unwrap()));

        let like = Rotation::from_vector(&<Array>::zeros([3, 3]));
        let turns = [0.0, 0.0, 0.0, 0.3, -0.2, 0.1, NAN, NAN, NAN];
        check(&read("rotation", &like).to_vector(), &turns);
        assert_near(&read("rotation_f32", &like).to_vector().to_vec(), &turns, 1e-7, "from f32");
    });
}

#[test]
fn stock_types_open_with_their_edge_values() {
    on_every_device(|| {
        let masses = read("positive", &Positive::new(&(<Array>::ones([4]) * KG)));
        check(masses.value(), &[2.5, 0.0, INFINITY, NAN]);
        let chances = read("probability", &Probability::new(&<Array>::zeros([4])));
        check(&chances.value(), &[0.0, 0.5, 1.0, NAN]);
        check(
            &read("celsius", &Celsius::new(&<Array>::zeros([3]))).degrees(),
            &[20.0, -273.15, -500.0],
        );
        let weights = read("quantized", &Quantized::new(&<Array>::zeros([3]), 3));
        check(&weights.value(), &[1.25, INFINITY, 3.0]);
        let zeros = read("quantized_zeros", &Quantized::new(&Array::<f32>::ones([2]), 24));
        assert_eq!(zeros.value().to_vec(), [0.0; 2]);
        let speeds = read("unitful", &Unitful::new(<Array>::zeros([2]), "km/h").unwrap());
        assert_eq!(speeds.to_string(), "[1.5, -2] km/h");

        let like = (
            FrameChange::<u8, u16>::new(&Array::eye(2)),
            Vector::<u8, Length>::new(Array::zeros([2])),
            Covector::<u8, Force>::new(Array::zeros([2])),
        );
        let (change, vector, covector) = read("frames", &like);
        check(&change.vector(&vector).components, &[5.0, 10.0]);
        check(&covector.apply(&vector), &[11.0]);
    });
}

#[test]
fn the_state_of_solvers_and_derived_types_open() {
    #[derive(HiType)]
    enum Drive {
        Idle,
        Spring { stiffness: Stiffness },
    }

    #[derive(HiType)]
    struct Body {
        mass: Positive<Kilogram>,
        pose: Pose,
        drives: Vec<Drive>,
        #[hi(static)]
        name: String,
    }

    let drives = vec![Drive::Idle, Drive::Spring { stiffness: Array::zeros([]) }];
    let mass = Positive::new(&(1.0 * KG));
    let body = read("body", &Body { mass, pose: screw(0.0), drives, name: "probe \"β\"".into() });
    check(body.mass.value(), &[3.0]);
    check(body.pose.translation(), &numbers(screw(1.0).translation()));
    let Drive::Spring { stiffness } = &body.drives[1] else { panic!("another variant") };
    check(stiffness, &[4.0]);

    let like = CubicSpline::new(&(Array::from([5.0, 6.0, 7.0, 8.0]) * S), &Length::zeros([4]));
    check(&read("spline", &like).at(&(1.5 * S)), &[3.375]);
    let (zero, pair) = (Array::scalar(0.0), Array::from([0.0, 1.0]));
    let path = read("trajectory", &rk4(|_: &Array, x: &Array| x.clone(), &zero, &pair, 1));
    check(&path.states, &[1.0, 7.0]);
    assert_eq!(path.report.status(), Status::Finished);
    check(&read("adam", &Adam::new(Array::scalar(1.0)).init(&pair)).parameters, &[1.0, 2.0]);
    let like = (Key::new(0), Segments::from_ids(&Array::from([0, 0, 0]), 2));
    let (key, segments) = read("key_and_segments", &like);
    check(&key.uniform::<f64>([2]), &Key::new(7).uniform([2]).to_vec());
    check(
        &segment_reduce(|a, b| a + b, None, &Array::from([1.0, 2.0, 4.0]), &segments),
        &[2.0, 5.0],
    );
}

#[test]
fn tables_trees_and_arrays_open() {
    let plain = tree! { [3];
        "flag": Array::from([true, false, true]),
        "label": vec!["=A1".to_owned(), "a, \"b\"".into(), "007".into()],
        "wind": { "speed": Array::from([0.1, NAN, -INFINITY]), "gust": Array::from([1.5_f32, -0.0, 3e38]) },
        "count": Array::from([1_i32, -2, i32::MAX]),
        "id": Array::from([i64::MAX, 0, -9_007_199_254_740_993]),
    };
    for name in ["tree.npz", "compressed.npz"] {
        assert_eq!(contents(&npz::read(stored(name)).unwrap()), contents(&plain));
    }
    let mut table = plain;
    table
        .insert("height", Unitful::new(Array::from([1.25, 5e-324, 1e308]), "km").unwrap())
        .unwrap();
    table.insert("force", Array::from([1.0, 2.0, 3.0]) * NEWTON).unwrap();
    let mut tree = table.clone();
    tree.insert("title", "run 7").unwrap();
    tree.insert(["layer.0", "empty"], <Array>::zeros([3, 0])).unwrap();
    assert_eq!(contents(&safetensors::read(stored("tree.safetensors")).unwrap()), contents(&tree));
    // A table does not say how wide its numbers were.
    table.insert("count", Array::from([1.0, -2.0, 2_147_483_647.0])).unwrap();
    table.insert("wind.gust", Array::from([1.5, -0.0, 3e38])).unwrap();
    assert_eq!(contents(&csv::read(stored("table.csv")).unwrap()), contents(&table));

    let grid = <Array>::arange(6).reshape([2, 3]);
    assert_eq!(npy::read::<Array>(stored("grid.npy")).unwrap().to_ndarray(), grid.to_ndarray());
    let wide: Complex = npy::read(stored("complex.npy")).unwrap();
    assert_eq!(wide.to_ndarray(), Complex::new(&grid, -&grid).to_ndarray());
    let z = Complex::new(grid.cast::<f32>(), -grid.cast::<f32>());
    assert_eq!(read("complex", &z.conj()).to_ndarray(), z.to_ndarray());
    assert_eq!(cfl::read(stored("grid")).unwrap().to_ndarray(), z.to_ndarray());
    let both = cfl::read_multi(stored("grids")).unwrap();
    assert_eq!(
        Vec::from_iter(both.iter().map(Complex::to_ndarray)),
        [z.to_ndarray(), z.conj().to_ndarray()]
    );
}
