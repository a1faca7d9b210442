//! The program that wrote this folder, run against commit 12e0d88. It is a record, and is not built.

use covector::integrate::{CubicSpline, rk4};
use covector::io::{cfl, csv, npy, npz, safetensors};
use covector::solve::Adam;
use covector::types::*;
use covector::units::*;
use covector::{Array, Complex, HiType, Key, Segments, tree};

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

fn main() -> covector::Result<()> {
    std::env::set_current_dir(std::env::args().nth(1).expect("a folder")).unwrap();
    macro_rules! save {
        ($name:literal, $value:expr) => {
            safetensors::write(concat!($name, ".safetensors"), &$value)?
        };
    }
    let (nan, inf) = (f64::NAN, f64::INFINITY);

    // A constant-velocity prediction, whose quaternion drifts from unit length.
    let after = |n: f64| {
        let (turn, path) = (Array::from([0.01, 0.02, 0.03]), Array::from([1.0, 0.0, 0.0]) * M);
        Pose::from_twist(&Twist { rotation: turn * n, translation: path * n })
    };
    let (mut before, mut now) = (after(0.0), after(1.0));
    for _ in 2..=40 {
        let next = &now * (before.inverse() * &now);
        (before, now) = (now, next);
    }
    println!("{}", now.rotation().quaternion().norm());
    save!("drifted_pose", now);
    save!("drifted_rotation", now.rotation().clone());
    for _ in 41..=60 {
        let next = &now * (before.inverse() * &now);
        (before, now) = (now, next);
    }
    save!("vanished_pose", now);
    let turns = Array::from([[0.0, 0.0, 0.0], [0.3, -0.2, 0.1], [nan, 0.0, 0.0]]);
    save!("rotation", Rotation::from_vector(&turns));
    save!("rotation_f32", Rotation::from_vector(&turns.cast::<f32>()));
    let steps = LogRatio(Array::from([0.0, -1000.0, 1000.0, nan]));
    save!("positive", Positive::new(&(Array::full([4], 2.5) * KG)).retract(&steps));
    save!("probability", Probability::new(&Array::from([0.0, 0.5, 1.0, nan])));
    let cooling = Array::from([0.0, 0.0, 500.0]) * KELVIN;
    save!("celsius", Celsius::new(&Array::from([20.0, -273.15, 0.0])) - cooling);
    let weights = Quantized::new(&Array::from([0.9, -3.0, 3.0]), 3);
    save!("quantized", weights.retract(&Array::from([0.25, inf, 0.0])));
    save!("quantized_zeros", Quantized::new(&Array::<f32>::zeros([2]), 24));
    save!("unitful", Unitful::new(Array::from([1.5, -2.0]), "km/h")?);
    let change = FrameChange::<u8, u16>::new(&Array::from([[1.0, 2.0], [2.0, 4.0]]));
    let vector = Vector::<u8, Length>::new(Array::from([1.0, 2.0]) * M);
    save!("frames", (change, vector, Covector::<u8, Force>::new(Array::from([3.0, 4.0]) * NEWTON)));
    save!("spline", CubicSpline::new(&(<Array>::arange(4) * S), &(Array::from([0.0, 1.0, 8.0, 27.0]) * M)));
    save!("trajectory", rk4(|_: &Array, x: &Array| x.zeros_like() + 2.0, &Array::scalar(1.0), &Array::from([0.0, 3.0]), 1));
    save!("adam", Adam::new(&Array::scalar(1.0)).init(&Array::from([1.0, 2.0])));
    save!("key_and_segments", (Key::new(7), Segments::from_ids(&Array::from([1, 0, 1]), 2)));
    let drives = vec![Drive::Idle, Drive::Spring { stiffness: 4.0 * NEWTON / M }];
    let mass = Positive::new(&(3.0 * KG));
    save!("body", Body { mass, pose: after(1.0), drives, name: "probe \"β\"".into() });

    let labels = vec!["=A1".to_owned(), "a, \"b\"".into(), "007".into()];
    let floats = Array::from([0.1, nan, -inf]);
    let plain = tree! { [3];
        "flag": Array::from([true, false, true]),
        "label": labels,
        "wind": { "speed": &floats, "gust": Array::from([1.5_f32, -0.0, 3e38]) },
        "count": Array::from([1_i32, -2, i32::MAX]),
        "id": Array::from([i64::MAX, 0, -9_007_199_254_740_993]),
    };
    let mut table = plain.clone();
    table.insert("height", Unitful::new(Array::from([1.25, 5e-324, 1e308]), "km")?)?;
    table.insert("force", Array::from([1.0, 2.0, 3.0]) * NEWTON)?;
    csv::write("table.csv", &table)?;
    table.insert("title", "run 7")?;
    table.insert(["layer.0", "empty"], <Array>::zeros([3, 0]))?;
    save!("tree", table);
    npz::write("tree.npz", &plain)?;
    npz::write_compressed("compressed.npz", &plain)?;

    let grid = <Array>::arange(6).reshape([2, 3]);
    npy::write("grid.npy", &grid)?;
    npy::write("complex.npy", &Complex::new(&grid, &-&grid))?;
    let z = Complex::new(&grid.cast::<f32>(), &-grid.cast::<f32>());
    save!("complex", z);
    cfl::write("grid", &z)?;
    cfl::write_multi("grids", &[z.clone(), z.conj()])
}
