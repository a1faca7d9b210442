//! Files and arguments that cannot be used.

use super::{Arrays, case, copy_of, edit, load, mapping_in};
use crate::complex::Single;
use crate::files::assert_refused;
use crate::harness::failure;
use covector::operator::tensorflow::Model;
use std::fs;

/// Each binary file of a model of either version.
const BINARIES: [(&str, &str); 6] = [
    ("fixtures/v1_checkpoint", "model.pb"),
    ("fixtures/v1_checkpoint", "model.index"),
    ("fixtures/v1_checkpoint", "model.data-00000-of-00001"),
    ("fixtures/v2_denoiser", "model/saved_model.pb"),
    ("fixtures/v2_denoiser", "model/variables/variables.index"),
    ("fixtures/v2_denoiser", "model/variables/variables.data-00000-of-00001"),
];

#[test]
fn one_error_names_every_unsupported_operation() {
    let refusal = load(&case("fixtures/unsupported"));
    assert_refused(refusal, "model.pb", "not supported: `AsString`, `StringToNumber`");
}

#[test]
fn a_missing_or_damaged_file_is_named() {
    for (name, file) in BINARIES {
        let copy = copy_of(name, "damaged");
        let mut bytes = fs::read(copy.join(file)).unwrap();
        fs::write(copy.join(file), &bytes[..bytes.len() / 8 + 1]).unwrap();
        assert_refused(load(&copy), file, "cut short");

        if !file.ends_with(".pb") {
            bytes[9] ^= 1;
            fs::write(copy.join(file), &bytes).unwrap();
            assert_refused(load(&copy), file, "checksum");
            fs::remove_file(copy.join(file)).unwrap();
            assert_refused(load(&copy), file, "os error 2");
        }
    }
    let copy = copy_of("fixtures/v2_denoiser", "damaged");
    fs::remove_file(mapping_in(&copy)).unwrap();
    assert_refused(load(&copy), "bart_config.dat", "os error 2");
    assert_refused(Model::load(copy.join("absent")), "absent", "neither a SavedModel's folder");
}

#[cfg(unix)]
#[test]
fn no_link_leads_out_of_the_folder() {
    let mappings = [
        ("fixtures/v1_checkpoint", "model.map"),
        ("fixtures/v2_denoiser", "model/bart_config.dat"),
    ];
    for (name, file) in BINARIES.into_iter().chain(mappings) {
        let copy = copy_of(name, "links");
        fs::remove_file(copy.join(file)).unwrap();
        std::os::unix::fs::symlink(case(name).join(file), copy.join(file)).unwrap();
        assert_refused(load(&copy), file, "outside its own folder");
    }
}

#[test]
fn a_wrong_mapping_is_refused_with_the_cause() {
    for (from, to, cause) in [
        ("# ArgumentNameMapping", "", "line 2: expected `# ArgumentNameMapping` first"),
        ("serving_default", "other", "no signature `serving_default`, only `other`"),
        ("input_0 Placeholder 0", "input_0 Placeholder", "line 9: expected `NAME NODE INDEX`"),
        ("input_0 Placeholder 0 COMPLEX\n", "", "the name `input_0` is missing"),
        ("input_1 Placeholder_1 0 REAL\n", "", "the name `input_1` is missing"),
        ("output_1 mul_2 0 REAL\n", "", "the name `output_1` is missing"),
        ("grad_ys_1 Placeholder_3 0 REAL\n", "", "the name `grad_ys_1` is missing"),
        ("grad_1_0", "grad_1_O", "`grad_1_O` is none of"),
        ("mul_1", "absent", "`output_0` is the node `absent`, which is missing"),
        ("input_1 Placeholder_1", "input_1 Placeholder", "has another name too"),
        ("input_1 Placeholder_1", "input_1 mul_1", "must be a Placeholder"),
        ("Placeholder_1 0 REAL", "Placeholder_1 0", "its last dimension must be 2"),
        ("output_1", "output_0", "`output_0` has another meaning"),
    ] {
        let copy = copy_of("fixtures/v1_checkpoint", "mapping");
        edit(&mapping_in(&copy), |text| text.replace(from, to));
        assert_refused(load(&copy), "model.map", cause);
    }
}

#[test]
fn wrong_inputs_are_refused_at_the_callers_line() {
    let case = case("fixtures/v2_two_by_two");
    let model = load(&case).unwrap();
    let (inputs, f) = (Arrays::read(&case, &model).inputs, model.operator());
    assert_refused(model.single().map(drop), "saved_model.pb", "it has 2 inputs and 2 outputs");

    let (first, second) = (&inputs[0], &inputs[1]);
    let longer = Single::concat(first.ndim() - 1, &[first.clone(), first.clone()]);
    for (given, cause) in [
        (vec![first.clone()], "got 1 inputs, but "),
        (vec![first.flatten(), second.clone()], "`input_0` of "),
        (vec![longer, second.clone()], "and the batch is "),
    ] {
        let message = failure(|| f(&given));
        assert!(message.contains(cause) && message.contains(file!()), "{message}");
    }
}
