//! The variables that print the program and turn passes off. A process reads them once, so each case
//! starts another test in a process of its own.

use std::process::Command;

/// Whether the other test passed, and its standard error.
fn run_with(variables: &[(&str, &str)]) -> (bool, String) {
    let test = "tests::regressions::a_loop_adds_a_captured_term_on_every_step";
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output =
        command.args(["--exact", "--nocapture", test]).envs(variables.to_vec()).output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stderr).into())
}

const PRINT: (&str, &str) = ("COVECTOR_PRINT_AFTER", "reduction-sinking, fusion");

#[test]
fn programs_and_plans_are_printed_after_the_passes_that_are_named() {
    let (passed, text) = run_with(&[PRINT]);
    assert!(passed && !text.contains("// after simplify"), "{text}");
    assert!(text.contains("// after reduction-sinking\n|a0: f64"), "{text}");
    assert!(text.contains("// after fusion\ninput s0: f64"), "{text}");
}

#[test]
fn results_stay_right_with_passes_turned_off() {
    for passes in ["reduction-sinking", "all"] {
        let (passed, text) = run_with(&[PRINT, ("COVECTOR_DISABLE_PASSES", passes)]);
        assert!(
            passed && text.contains("// after reduction-sinking, which changed nothing"),
            "{text}"
        );
        assert!(!text.contains("// after reduction-sinking\n"), "{text}");
    }
}

#[test]
fn a_pass_that_is_unknown_or_required_is_refused() {
    for (variable, pass) in
        [("COVECTOR_PRINT_AFTER", "fuse"), ("COVECTOR_DISABLE_PASSES", "fusion")]
    {
        let (passed, text) = run_with(&[(variable, pass)]);
        assert!(
            !passed && text.contains(&format!("{variable} is \"{pass}\", but must be")),
            "{text}"
        );
        assert!(text.contains("index-set-splitting, loop-fusion"), "{text}");
    }
}
