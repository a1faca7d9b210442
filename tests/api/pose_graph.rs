//! The `pose_graph` example, on files.

use crate::examples::{complaint, example, text};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::LazyLock;

static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| example("pose_graph"));

/// Three poses on a line. The two short edges add up to 0.3 less than the long one, and all weigh 2 along it,
/// so each is off by 0.1 and the cost is 0.03.
const PLANAR: &str = "VERTEX_SE2 0 0 0 0\nVERTEX_SE2 5 1 0.2 0.1\nVERTEX_SE2 9 2 0 0\n\
    EDGE_SE2 0 5 1 0 0 2 0 0 50 0 70\nEDGE_SE2 5 9 1 0 0 2 0 0 50 0 70\nEDGE_SE2 0 9 2.3 0 0 2 0 0 50 0 70\n";

fn run(name: &str, contents: &str, options: &[&str]) -> Output {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.g2o"));
    std::fs::write(&path, contents).unwrap();
    Command::new(&*EXAMPLE).arg(path).args(options).env("COVECTOR_DEVICE", "cpu").output().unwrap()
}

#[track_caller]
fn assert_cost(name: &str, contents: &str, expected: f64) {
    let output = run(name, contents, &["--json"]);
    assert!(output.status.success(), "{}", text(&output.stderr));
    let line: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!((line["cost"].as_f64().unwrap() / expected - 1.0).abs() < 1e-4, "{line}");
    assert!(
        line["iterations"].as_u64() > Some(0) && line["seconds"].as_f64() > Some(0.0),
        "{line}"
    );
}

#[test]
fn planar_and_spatial_graphs_reach_their_least_cost() {
    assert_cost("planar", PLANAR, 0.03);
    assert_cost("fixed", &format!("{PLANAR}FIX 0 9\n"), 0.09);
    let lines = Vec::from_iter(
        PLANAR.lines().rev().map(|line| format!("{} # note", line.replace(' ', "\t"))),
    );
    assert_cost("untidy", &format!("\u{FEFF}\r\n{}", lines.join("\r\n")), 0.03);

    let information = "2 0 0 0 0 0 50 0 0 0 0 50 0 0 0 70 0 0 70 0 70";
    let vertices = (0..3).map(|i| format!("VERTEX_SE3:QUAT {i} {i} 0 0 0 0 0 1\n"));
    let edges = [(0, 1, 1.0), (1, 2, 1.0), (0, 2, 2.3)]
        .map(|(from, to, x)| format!("EDGE_SE3:QUAT {from} {to} {x} 0 0 0 0 0 1 {information}\n"));
    assert_cost("spatial", &String::from_iter(vertices.chain(edges)), 0.03);
}

#[cfg(feature = "plot")]
#[test]
fn it_draws_the_path_before_and_after() {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("pose_graph.svg");
    std::fs::write(&path, "").unwrap();
    assert!(run("drawn", PLANAR, &["--plot", path.to_str().unwrap()]).status.success());
    let drawn = std::fs::read_to_string(path).unwrap();
    assert!(["x [m]", "as measured", "optimised"].iter().all(|label| drawn.contains(label)));
}

#[test]
fn a_wrong_graph_is_refused_with_its_cause() {
    for (good, bad, expected) in [
        ("0.2", "0,2", "line 2: \"0,2\" is not a finite number"),
        ("0.2 ", "", "line 2: VERTEX_SE2 needs 4 numbers, but has 3"),
        ("SE2 9 2", "SE2 5 2", "lines 2 and 3 both give pose 5"),
        ("SE2 5 9", "SE2 5 8", "line 5: no vertex gives pose 8"),
        ("VERTEX_SE2 9", "VERTEX_XY 9", "line 3: \"VERTEX_XY\" is not VERTEX_SE2"),
        (
            "VERTEX_SE2 9",
            "VERTEX_SE3:QUAT 9",
            "line 3: the graph has both planar and spatial poses",
        ),
        ("50 0 70", "-50 0 70", "not positive definite"),
        (PLANAR, "", "it has no edges"),
    ] {
        let message = complaint(&run("wrong", &PLANAR.replacen(good, bad, 1), &[]));
        assert!(message.contains(expected), "{message}");
    }
}
