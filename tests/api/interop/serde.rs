//! Round trips through JSON, which describes itself, and postcard, which does not.

use covector::integrate::{DormandPrince, Event, Quadrature, TrajectoryReport};
use covector::solve::{FitReport, Lbfgs, LeastSquares, least_squares};
use covector::tree::{DynArray, Other};
use covector::types::*;
use covector::units::*;
use covector::{Array, Complex, HiType, Key, Tree, grad, tree};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fmt::Debug;

#[track_caller]
fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    assert_eq!(serde_json::from_str::<T>(&serde_json::to_string(&value).unwrap()).unwrap(), value);
    assert_eq!(postcard::from_bytes::<T>(&postcard::to_allocvec(&value).unwrap()).unwrap(), value);
}

#[track_caller]
fn refused<T: DeserializeOwned + Debug>(written: Value, cause: &str) {
    let message = serde_json::from_value::<T>(written).unwrap_err().to_string();
    assert!(message.contains(cause) && !message.contains(".rs"), "{message}");
}

fn written(shape: &[usize], unit: &str, values: &[f64]) -> Value {
    json!({ "shape": shape, "unit": unit, "values": { "f64": values } })
}

#[test]
fn an_array_is_written_with_its_unit_and_converted_as_it_is_read() {
    let x = Array::from([[1.0, 2.5]]) * M;
    assert_eq!(serde_json::to_value(&x).unwrap(), written(&[1, 2], "m", &[1.0, 2.5]));
    assert_eq!(
        serde_json::from_value::<Length>(written(&[1, 2], "cm", &[100.0, 250.0])).unwrap(),
        x
    );
    assert_eq!(serde_json::from_value::<Length>(json!("3 km")).unwrap(), 3.0 * KM);
    assert_eq!(serde_json::from_value::<Array>(json!(2)).unwrap(), Array::scalar(2.0));
    refused::<Length>(written(&[], "s", &[1.0]), "`s`");
    refused::<Length>(json!(2.0), "a plain number");
    refused::<Length>(written(&[3], "m", &[1.0]), "[3]");
    refused::<Length>(written(&[1 << 40, 1 << 40], "m", &[]), "too many");
    refused::<Array<i32>>(written(&[], "", &[1.5]), "`cast`");
    refused::<DynArray>(
        json!({ "shape": [], "unit": "m", "values": { "i32": [1] } }),
        "only floats",
    );
    refused::<DynArray>(json!({ "shape": [], "unit": "", "values": { "f32": [1e300] } }), "range");
}

#[test]
fn every_element_comes_back_exactly() {
    round_trip(
        Array::from([0.1, -0.0, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY]) * JOULE,
    );
    round_trip(Array::from([0.1_f32, 3e38, 1e-45]));
    round_trip((
        Array::from([i64::MIN, i64::MAX]),
        Array::from([1, -2]),
        Array::from([true]),
        <Array>::zeros([0, 3]),
    ));
    round_trip((
        1.0 * VOLT / (1.0 * HERTZ).sqrt(),
        Complex::new(1.0 * OHM, 2.0 * OHM),
        Key::new(7),
    ));
    round_trip(Unitful::new([1.5, 2.0], "km/s/Mpc").unwrap());
    let text = serde_json::to_string(&Array::scalar(f64::NAN)).unwrap();
    assert!(serde_json::from_str::<Array>(&text).unwrap().item().is_nan());
}

#[test]
fn a_tree_keeps_its_batch_and_its_other_entries() {
    let names = vec!["a".to_string(), "b".into()];
    round_trip(
        tree! { [2]; "x": <Array>::ones([2, 3]) * KM, (["a.b", "c"]): names, "n": Other::new(3_usize), "by": "me" },
    );
    let odd = serde_json::to_string(&tree! { "range": Other::new(0..3) }).unwrap_err();
    assert!(odd.to_string().contains("`range`"), "{odd}");
    refused::<Tree>(json!({ "batch": [2], "entries": [[["x"], { "array": 1.0 }]] }), "batch shape");
}

#[test]
fn stock_types_are_checked_as_they_are_read() {
    let turn = Rotation::from_vector(&Array::from([0.1, 0.2, 0.3]));
    let pose = Pose::new(turn.clone(), Array::ones([3]) * M);
    round_trip((pose.to_twist(), pose, Pose2::<f64>::identity(), Positive::new(&(2.0 * S))));
    round_trip((
        Probability::new(&0.25),
        Celsius::new(&20.0),
        Quantized::new(&Array::from([0.3, -1.0]), 8),
    ));
    round_trip((Vector::<(), Length>::new(1.0 * M), FrameChange::<(), ()>::new(&Array::eye(2))));
    refused::<Positive>(json!({ "value": -1.0 }), "negative");
    refused::<Rotation>(json!({ "quaternion": written(&[4], "", &[0.0; 4]) }), "zero");
    refused::<Rotation>(json!({ "quaternion": written(&[1], "", &[1.0]) }), "[1]");
    refused::<Pose>(json!({ "rotation": turn, "translation": "1 m" }), "[3]");
    refused::<Quantized>(json!({ "codes": 0, "scale": 1.0, "offset": 0.0, "bits": 0 }), "bits");
    refused::<Complex>(json!({ "re": 1.0, "im": written(&[1], "", &[1.0]) }), "shape");
}

#[test]
fn gradients_and_reports_come_back() {
    #[derive(Debug, PartialEq, HiType, Serialize, Deserialize)]
    struct Run {
        start: Length,
        speed: Velocity,
    }
    let residuals = |run: &Run| {
        &run.start + &run.speed * Array::arange(3) * S - Array::from([1.0, 3.0, 2.0]) * M
    };
    let start = Run { start: 0.0 * M, speed: 0.0 * M / S };
    let fit = least_squares(residuals, &start).unwrap();
    round_trip(grad(|run| residuals(run).norm(), &start));
    round_trip((
        fit.covariance(),
        fit.report.clone(),
        LeastSquares::new().try_solve(residuals, &start),
    ));
    round_trip(Lbfgs::new(1.0).minimize(|x| (x - 2.0).square(), 0.0).unwrap());
    let whole = serde_json::to_value(&fit).unwrap();
    assert_eq!(
        serde_json::from_value::<FitReport<Metre>>(whole["report"].clone()).unwrap(),
        fit.report
    );
    assert_eq!(serde_json::from_value::<Run>(whole["parameters"].clone()).unwrap(), fit.parameters);
}

#[test]
fn trajectories_and_integrals_come_back() {
    let (solver, times) = (DormandPrince::new(1e-9 * M), Array::arange(3) * S);
    let rate = |_: &Time, x: &Length| -x / S;
    let halved = Event::falling(|_: &Time, x: &Length| x - 0.5 * M);
    let trajectory = solver.solve(rate, 1.0 * M, &times);
    let mut report = serde_json::to_value(&trajectory.report).unwrap();
    round_trip((trajectory.report.status(), trajectory));
    round_trip(solver.solve_with_events(rate, 1.0 * M, &times, &[halved]));
    round_trip(Quadrature::new(0.0 * S, 2.0 * S).integrate(|t| t * M));
    report["code"] = serde_json::to_value(Array::scalar(7_i32)).unwrap();
    refused::<TrajectoryReport>(report, "TrajectoryReport");
}
