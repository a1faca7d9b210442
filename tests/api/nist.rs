//! The `nist` example, on a problem in NIST's format whose answer has a closed form.

use crate::examples::{complaint, example, text};
use crate::harness::assert_near;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::LazyLock;

/// A straight line with intercept and slope 1.1, whose residuals have a variance of 1.35.
const LINE: &str = "\
Dataset Name:  Line  (Line.dat)

Data:          1 Response Variable
Model:         2 Parameters (b1 and b2)

               two = 2E0
               y = b1 + exp[b2] *
                   (-x**two + x*(x + 1))  +  e

  b1 =   5     0.5     1.1000000000E+00  9.7211110476E-01
  b2 =   2    -1       9.5310179804E-02  4.7237749297E-01

Number of Observations:   4

Data:   y      x
      1.0E0   0
      3.0E0   1
      2.0E0   2
      5.0E0   3
";

fn nist(case: &str, bytes: impl AsRef<[u8]>, flag: &str) -> Output {
    static NIST: LazyLock<PathBuf> = LazyLock::new(|| example("nist"));
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("nist-{case}"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("Line.dat"), bytes).unwrap();
    Command::new(&*NIST).arg(folder).arg(flag).env("COVECTOR_DEVICE", "cpu").output().unwrap()
}

#[test]
fn each_start_gets_a_line_however_the_file_was_saved() {
    let saved = format!("\u{FEFF}{}", LINE.replace('\n', " \r\n"));
    let wide = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [LINE.into(), saved.into_bytes(), wide, LINE.to_uppercase().into_bytes()] {
        let output = nist("saved", bytes, "--json");
        let printed = text(&output.stdout);
        assert_eq!(printed.lines().count(), 2, "{}", text(&output.stderr));
        for (start, line) in (1..).zip(printed.lines()) {
            let line: serde_json::Value = serde_json::from_str(line).unwrap();
            let pair = |key: &str| [0, 1].map(|i| line[key][i].as_f64().unwrap());
            assert!(line["name"].as_str().unwrap().eq_ignore_ascii_case("Line"));
            assert_eq!(line["start"], start);
            assert_near(&pair("parameters"), &[1.1, 1.1_f64.ln()], 1e-12, "parameters");
            let errors = [(1.35_f64 * 0.7).sqrt(), (1.35_f64 / 5.0).sqrt() / 1.1];
            assert_near(&pair("standard_errors"), &errors, 1e-12, "standard errors");
        }
    }
}

#[test]
fn the_check_fails_one_digit_short() {
    assert!(nist("check", LINE, "--check").status.success());
    for (right, wrong) in [("1.1000000000", "1.1000000500"), ("9.7211110476", "9.7211510476")] {
        let output = nist("check", LINE.replace(right, wrong), "--check");
        assert!(!output.status.success());
        assert!(text(&output.stderr).contains("Line from start 1, Line from start 2"));
    }
}

#[test]
fn a_wrong_file_is_refused_with_its_cause() {
    for (good, bad, expected) in [
        ("      5.0E0   3\n", "", "it states 4 observations, but has 3"),
        ("3.0E0", "3,0", "line 17: \"3,0\" is not a number"),
        ("2.0E0   2", "2.0E0", "line 18: it needs 2 numbers"),
        ("exp[", "erf[", "\"erf\" is unknown"),
        ("+ 1))", "+ 1)", "a bracket is not closed"),
        ("b2 =   2", "b3 =   2", "\"b2\" is unknown"),
    ] {
        let message = complaint(&nist("wrong", LINE.replacen(good, bad, 1), "--json"));
        assert!(message.contains("Line.dat: ") && message.contains(expected), "{message}");
    }
}
