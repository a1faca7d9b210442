//! Programs with known values and derivatives, run through the public API in both widths on every
//! back end. `COVECTOR_CASES=FILE` reads that file instead; `README.md` has its format.

#[path = "../api/devices.rs"]
mod devices;
mod interpreter;

use covector::{Array, Device, Float, checked, grad, jit, jvp, vjp, with_device};
use interpreter::{Width, call, list, tensor};
use serde_json::Value as Json;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

const OWN_CASES: &str = concat!(include_str!("cases.jsonl"), include_str!("edges.jsonl"));

/// What is computed, and the field of a case that it must match.
const RESULTS: [(&str, &str); 5] = [
    ("value", "value"),
    ("jvp", "jvp"),
    ("vjp", "vjp"),
    ("forward over reverse", "hvp"),
    ("reverse over reverse", "hvp"),
];

/// The inputs, their tangents, and the cotangent.
type Point<E> = (Vec<Array<E>>, Vec<Array<E>>, Array<E>);

/// The [`RESULTS`], as one program.
fn results<E: Width>(case: &Json, (x, t, w): &Point<E>) -> [Vec<Array<E>>; 5] {
    let f = |x: &Vec<Array<E>>| call(case, x.clone()).remove(0);
    let pulled = |x: &Vec<Array<E>>| vjp(f, x).1.pull(w);
    let along = |g: Vec<Array<E>>| g.iter().zip(t).map(|(g, t)| (g * t).sum()).sum::<Array<E>>();
    let (value, change) = jvp(f, x, t);
    let [forward, reverse] = match case.get("hvp") {
        Some(_) => [jvp(pulled, x, t).1, grad(|x| along(pulled(x)), x)],
        None => [Vec::new(), Vec::new()],
    };
    [vec![value], vec![change], pulled(x), forward, reverse]
}

fn compare<E: Float + Into<f64>>(
    got: &Array<E>,
    expected: &Json,
    tolerance: f64,
) -> Result<(), String> {
    let expected = tensor::<f64>(expected);
    if got.shape() != expected.shape() {
        return Err(format!("has shape {:?}, not {:?}", got.shape(), expected.shape()));
    }
    let expected = expected.to_vec();
    let scale = expected.iter().filter(|x| x.is_finite()).fold(1.0, |scale, x| x.abs().max(scale));
    for (i, (a, b)) in got.to_vec().into_iter().map(Into::into).zip(expected).enumerate() {
        if !(a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * scale) {
            return Err(format!("has {a:e} at {i}, not {b:e}"));
        }
    }
    Ok(())
}

fn check<E: Width>(case: &Json) -> Result<(), String> {
    let tensors = |field: &str| list(&case[field]).iter().map(tensor).collect();
    let point: Point<E> = (tensors("inputs"), tensors("tangents"), tensor(&case["cotangent"]));
    let results =
        checked(|| jit(|point| results(case, point))(&point)).map_err(|error| error.to_string())?;
    for (got, (name, field)) in results.iter().zip(RESULTS) {
        let expected = match case.get(field) {
            None => continue,
            Some(Json::Array(tensors)) => &tensors[..],
            Some(tensor) => std::slice::from_ref(tensor),
        };
        if got.len() != expected.len() {
            return Err(format!("the {name} has {} tensors, not {}", got.len(), expected.len()));
        }
        for (got, expected) in got.iter().zip(expected) {
            compare(got, expected, E::TOLERANCE)
                .map_err(|problem| format!("the {name} {problem}"))?;
        }
    }
    Ok(())
}

/// A line for each width in which the case fails. A panic, such as an unknown operation, is one.
fn failures(case: &Json, device: Device) -> Vec<String> {
    let outcome = |width: &str, check: fn(&Json) -> Result<(), String>| {
        let problem = match std::panic::catch_unwind(|| with_device(device, || check(case))) {
            Ok(outcome) => outcome.err()?,
            Err(payload) => {
                payload.downcast::<String>().map_or("it panicked".into(), |message| *message)
            }
        };
        Some(format!("{}, in {width} on {device}: {problem}", case["name"]))
    };
    [outcome("f64", check::<f64>), outcome("f32", check::<f32>)].into_iter().flatten().collect()
}

fn parse(text: &str) -> Result<Vec<Json>, String> {
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty());
    let cases = lines.map(|(line, number)| {
        serde_json::from_str(line).map_err(|error| format!("line {number}: {error}"))
    });
    let cases: Vec<_> = cases.collect::<Result<_, _>>()?;
    if cases.is_empty() { Err("there are no cases".into()) } else { Ok(cases) }
}

fn check_all(device: Device) {
    let text = match std::env::var_os("COVECTOR_CASES") {
        Some(path) => std::fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("{}: {error}", path.display())),
        None => OWN_CASES.into(),
    };
    let cases = parse(&text).unwrap();
    // Most of the time goes to compiling shaders, which threads can share.
    let (next, failed) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let failures = failures(case, device);
                    failed.lock().unwrap().extend(failures);
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(
        failed.is_empty(),
        "{} failures in {} cases:\n{}",
        failed.len(),
        cases.len(),
        failed.join("\n")
    );
    println!("{} cases pass in f64 and f32 on {device}", cases.len());
}

#[test]
fn on_the_reference() {
    check_all(Device::Reference);
}

#[test]
fn on_the_cpu() {
    check_all(Device::Cpu);
}

#[test]
fn on_vulkan() {
    devices::vulkan().into_iter().for_each(check_all);
}

#[test]
fn a_wrong_number_an_unknown_operation_and_an_empty_file_fail() {
    let case = parse(OWN_CASES).unwrap().remove(0);
    let (mut wrong, mut unknown) = (case.clone(), case);
    wrong["vjp"][0]["data"][0] = "nan".into();
    unknown["steps"][0]["op"] = "frobnicate".into();
    assert!(failures(&wrong, Device::Cpu)[1].contains("in f32 on cpu: the vjp has"));
    assert!(failures(&unknown, Device::Cpu)[0].ends_with("unknown operation `frobnicate`"));
    assert_eq!(parse("\n \n"), Err("there are no cases".into()));
}
