//! The benchmark's workloads: their results on each executor, and what they cost Vulkan.

use crate::examples::text;
use crate::harness::{executable, snapshot, vulkan};
use serde_json::Value;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::LazyLock;

static BENCHMARK: LazyLock<PathBuf> = LazyLock::new(|| executable("--bench", "workloads"));
const EXPECTED: &str = include_str!("../../../benches/peer/expected.jsonl");

fn start(names: &[&str], environment: &[(&str, &str)]) -> Output {
    let mut command = Command::new(&*BENCHMARK);
    command.args(["--json", "--untimed"]).args(names).env("COVECTOR_DEVICE", "cpu");
    command.envs(environment.iter().copied()).output().unwrap()
}

fn records(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Runs them all, and checks them against JAX's results by the benchmark's own tolerances.
fn run(environment: &[(&str, &str)]) -> Vec<Value> {
    let output = start(&[], environment);
    assert!(output.status.success(), "{}", text(&output.stderr));
    let (all, expected) = (records(&text(&output.stdout)), records(EXPECTED));
    assert_eq!(all.len(), expected.len());
    for (got, expected) in all.iter().zip(&expected) {
        let (of_value, of_checksum) = match expected["workload"].as_str().unwrap() {
            "elementwise" => (1e-3, 2e-5),
            "mlp" => (1e-4, 1e-4),
            "tree" => (1e-4, 2e-5),
            _ => (1e-9, 1e-9),
        };
        let is_near = |at: &str, tolerance: f64, scale: &str| {
            let number = |record: &Value, at: &str| record.pointer(at).unwrap().as_f64().unwrap();
            (number(got, at) - number(expected, at)).abs()
                <= tolerance * number(expected, scale).abs()
        };
        let pairs = 0..expected["checksum"].as_array().unwrap().len();
        let mut sums = pairs.flat_map(|pair| [0, 1].map(|i| (pair, i)));
        let agree = is_near("/value", of_value, "/value")
            && sums.all(|(pair, i)| {
                is_near(
                    &format!("/checksum/{pair}/{i}"),
                    of_checksum,
                    &format!("/checksum/{pair}/1"),
                )
            });
        assert!(agree, "with {environment:?}, {got} is not {expected}");
    }
    all
}

#[test]
fn results_have_the_same_bits_on_any_threads_and_either_width_of_vector() {
    let bits = |environment: &[(&str, &str)]| {
        Vec::from_iter(
            run(environment).iter().map(|own| [own["value"].clone(), own["checksum"].clone()]),
        )
    };
    let alone = bits(&[("COVECTOR_THREADS", "1")]);
    assert_eq!(bits(&[("COVECTOR_THREADS", "5")]), alone);
    if start(&["tiny"], &[("COVECTOR_CPU", "avx2")]).status.success() {
        assert_eq!(bits(&[("COVECTOR_THREADS", "2"), ("COVECTOR_CPU", "avx2")]), alone);
    }
    run(&[("COVECTOR_CPU", "portable")]);
}

#[test]
fn folds_in_parallel_have_the_same_bits_on_any_threads() {
    let results = |threads: &str| {
        let output = start(&["--shooting"], &[("COVECTOR_THREADS", threads)]);
        let result = |record: &Value| [record["value"].clone(), record["checksum"].clone()];
        Vec::from_iter(records(&text(&output.stdout)).iter().map(result))
    };
    let alone = results("1");
    assert_eq!(results("5"), alone);
    let [fold, chaos, parallel_chaos] = &alone[..] else { panic!("{alone:?}") };
    let ratio = fold[0].as_f64().unwrap() / records(EXPECTED)[0]["value"].as_f64().unwrap();
    assert!((ratio - 1.0).abs() < 1e-11, "{ratio}");
    assert_eq!(parallel_chaos, chaos);
}

#[test]
fn a_wrong_setting_is_named() {
    for setting in [("COVECTOR_CPU", "sse"), ("COVECTOR_THREADS", "0"), ("COVECTOR_THREADS", "all")]
    {
        let output = start(&["tiny"], &[setting]);
        let complaint = text(&output.stderr);
        assert!(!output.status.success() && complaint.contains(setting.0), "{complaint}");
    }
}

#[test]
fn what_each_costs_on_vulkan() {
    let Some(device) = vulkan() else { return };
    let all = run(&[("COVECTOR_DEVICE", &device.to_string())]);
    let columns = [
        "dispatches",
        "copies",
        "barriers",
        "submissions",
        "replays",
        "bytes_moved",
        "bytes_transferred",
    ];
    let row = |name: &str, cells: [String; 7]| {
        format!("{name:12}{}\n", cells.map(|cell| format!("{cell:>18}")).concat())
    };
    let counts =
        |own: &Value| row(own["workload"].as_str().unwrap(), columns.map(|c| own[c].to_string()));
    let count = |name: &str, columns: &[&str]| -> u64 {
        let record = all.iter().find(|record| record["workload"] == name).unwrap();
        columns.iter().map(|&column| record[column].as_u64().unwrap()).sum()
    };
    assert!(
        count("tree", &["dispatches", "copies", "barriers"]) < 20
            && count("heat", &["dispatches"]) < 130
    );
    assert_eq!(count("segmented", &["replays"]), 1);
    // Other drivers have other limits.
    if device.open().unwrap().contains("llvmpipe") {
        snapshot(
            "workloads_on_vulkan",
            row("", columns.map(String::from)) + &String::from_iter(all.iter().map(counts)),
        );
    }
}
