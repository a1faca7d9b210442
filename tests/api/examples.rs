//! The examples, run as a user runs them.

use crate::harness::{executable, snapshot, vulkan};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::LazyLock;

pub fn example(name: &str) -> PathBuf {
    executable("--example", name)
}

static NEPTUNE: LazyLock<PathBuf> = LazyLock::new(|| example("neptune"));

#[test]
fn the_short_examples_print_what_they_should() {
    for name in [
        "fold_derivative",
        "kalman",
        "double_pendulum",
        "unitful",
        "custom_type",
        "pose_graph",
        "weather",
        "mri",
        "nlop",
        "normal_modes",
        "gaussian_process",
        "bouncing_ball",
        "kinetics",
    ] {
        let output = Command::new(example(name)).env("COVECTOR_DEVICE", "cpu").output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        snapshot(&format!("example_{name}"), text(&output.stdout));
    }
}

#[test]
fn kinetics_prints_the_state_and_its_slopes_as_scipy_finds_them() {
    let mut command = Command::new(example("kinetics"));
    let output = command.arg("--json").env("COVECTOR_DEVICE", "cpu").output().unwrap();
    let (printed, all) =
        (json(&text(&output.stdout)), json(include_str!("../data/odes/expected.json")));
    for (key, exact) in
        [("state", &all["robertson"]["end"]), ("slopes", &all["robertson"]["slopes"][0])]
    {
        for i in 0..3 {
            let ratio = printed[key][i].as_f64().unwrap() / exact[i].as_f64().unwrap();
            assert!((ratio - 1.0).abs() < 1e-6, "{key} {i}: {ratio}");
        }
    }
}

const TABLE: &str = include_str!("../../examples/neptune/positions_1800_1846.csv");

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn json(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}

fn neptune(arguments: &[&str], environment: &[(&str, &str)]) -> Output {
    let mut command = Command::new(&*NEPTUNE);
    command
        .args(arguments)
        .env("COVECTOR_DEVICE", "cpu")
        .envs(environment.iter().copied())
        .output()
        .unwrap()
}

/// What it says when it fails cleanly.
pub fn complaint(output: &Output) -> String {
    assert_eq!(
        (output.status.code(), output.stdout.len()),
        (Some(1), 0),
        "{}",
        text(&output.stderr)
    );
    text(&output.stderr)
}

/// `truth` is DE423's position in km. Returns the JSON.
fn assert_finds(output: &Output, truth: [f64; 3]) -> serde_json::Value {
    assert!(output.status.success(), "{}", text(&output.stderr));
    let found = json(&text(&output.stdout));
    let position = [0, 1, 2].map(|axis| found["position_km"][axis].as_f64().unwrap());
    let dot = |a: [f64; 3], b: [f64; 3]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let angle =
        (dot(position, truth) / (dot(position, position) * dot(truth, truth)).sqrt()).acos();
    assert!(angle.to_degrees() < 0.1, "{found}");
    assert!((found["mass_kg"].as_f64().unwrap() / 1.024_307_42e26 - 1.0).abs() < 0.01, "{found}");
    assert!(found["rms_km"].as_f64().unwrap() < 25.0, "{found}");
    found
}

const IN_1846: [f64; 3] = [3.852_273_89e9, -2.098_820_87e9, -9.549_249_16e8];

#[test]
fn neptune_tells_where_to_look() {
    snapshot("example_neptune", text(&neptune(&[], &[]).stdout));
}

#[test]
fn neptune_is_found_on_the_cpu() {
    let found = assert_finds(&neptune(&["--json"], &[]), IN_1846);
    assert_eq!((&found["device"], &found["dispatches"]), (&"cpu".into(), &0.into()));
}

#[cfg(feature = "plot")]
#[test]
fn neptune_draws_the_orbits_and_both_residuals() {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("neptune.svg");
    std::fs::write(&path, "").unwrap();
    assert_finds(&neptune(&["--json", "--plot", path.to_str().unwrap()], &[]), IN_1846);
    let drawn = std::fs::read_to_string(path).unwrap();
    for label in ["x [au]", "the new planet", "without the new planet", "with it", "fit [km]"] {
        assert!(drawn.contains(label), "{label}");
    }
}

#[test]
fn neptune_is_found_on_vulkan() {
    if vulkan().is_some() {
        let found = assert_finds(&neptune(&["--json"], &[("COVECTOR_DEVICE", "vulkan")]), IN_1846);
        assert!(
            found["device"].as_str().unwrap().starts_with("vulkan:0")
                && found["dispatches"].as_u64() > Some(0)
        );
    }
}

#[test]
fn neptune_is_found_in_other_years() {
    let output =
        neptune(&["tests/data/positions_1850_1896.csv", "--epoch", "1896.73", "--json"], &[]);
    assert_finds(&output, [7.865297e8, 4.076076e9, 1.648808e9]);
}

#[test]
fn no_planet_is_claimed_from_a_table_that_none_explains() {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("mistyped.csv");
    let mistyped = TABLE.replace("-813285255", "-831285255");
    std::fs::write(&path, mistyped.lines().take(25).collect::<Vec<_>>().join("\n")).unwrap();
    assert!(
        complaint(&neptune(&[path.to_str().unwrap()], &[])).contains("no fourth planet explains")
    );
}

#[test]
fn a_device_that_cannot_work_is_an_error_with_a_remedy() {
    let fails = |environment: &[_], expected: &str| {
        let message = complaint(&neptune(&[], environment));
        assert!(message.contains(expected), "{message}");
    };
    fails(&[("COVECTOR_DEVICE", "cuda")], r#"unknown device "cuda"; COVECTOR_DEVICE takes `auto`"#);
    let on_vulkan = ("COVECTOR_DEVICE", "vulkan");
    let no_driver =
        [on_vulkan, ("VK_DRIVER_FILES", "none.json"), ("VK_ICD_FILENAMES", "none.json")];
    fails(&no_driver, "Install your GPU's driver or lavapipe");
    if vulkan().is_some() {
        fails(&[on_vulkan, ("COVECTOR_VULKAN_MEMORY_MB", "0")], "too little memory");
        fails(
            &[on_vulkan, ("COVECTOR_VULKAN_MEMORY_MB", "2 GB")],
            "must be a whole number of mebibytes",
        );
    }
}

#[path = "../../examples/neptune/table.rs"]
#[expect(dead_code, reason = "only the reader is tested here")]
mod table;

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<String, String> {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.csv"));
    std::fs::write(&path, bytes).unwrap();
    let table = table::Table::read(&path)?;
    Ok(format!("{} {} {} {:#?}", table.start, table.interval, table.epochs, table.positions))
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let (header, rows) = TABLE.split_once('\n').unwrap();
    let lines =
        |line: &dyn Fn(&str) -> String| TABLE.lines().map(line).collect::<Vec<_>>().join("\n");
    let variants = [
        format!("\u{FEFF}{}", TABLE.replace('\n', "\r\n")).into_bytes(),
        format!("\u{FEFF}{}", TABLE.replace(',', "\t"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        format!(
            "Planets\n# from DE423\n\n{}\n,,,,\n{rows}\n\n",
            header.to_uppercase().replace(',', " , ")
        )
        .into_bytes(),
        format!("{header}\n{}", rows.lines().rev().collect::<Vec<_>>().join("\n")).into_bytes(),
        format!("{}\n{}", header.replace(',', ";"), rows.replace(',', ";").replace('\n', ",0\n"))
            .into_bytes(),
        lines(&|line| line.split(',').rev().map(|cell| format!("\"{cell}\",")).collect())
            .into_bytes(),
    ];
    for variant in variants {
        assert_eq!(read("saved", &variant), read("clean", TABLE), "{}", text(&variant[..200]));
    }
}

#[test]
fn a_wrong_table_is_refused_with_its_cause() {
    let cases = [
        ("body,epoch", "name,epoch", "line 1: there is no column `body`"),
        ("x [km]", "x [kg]", "line 1, column 3: `x`: it is in `kg`, but must convert to `m`"),
        ("x [km]", "x", "line 1, column 3: `x`: it has no unit"),
        ("[yr]", "[d]", "`epoch` must be in years"),
        ("saturn,1800", "pluto,1800", "line 3: \"pluto\" is not Jupiter, Saturn or Uranus"),
        ("-2698971", "nan", "line 2: `x` is NaN"),
        ("-2698971", "-2 698 971", "line 2, column 3: `x`: \"-2 698 971\" has marks"),
        ("-2698971", "-2,698,971", "line 2, column 6: the row has 7 cells"),
        ("saturn,1801", "saturn,1800", "lines 3 and 6 both give saturn in 1800"),
        ("uranus,1810", "# uranus,1810", "uranus has no row for 1810"),
    ];
    for (good, bad, expected) in cases {
        let message = read("wrong", TABLE.replacen(good, bad, 1)).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
    assert!(complaint(&neptune(&["absent.csv"], &[])).contains("absent.csv: "));
}
