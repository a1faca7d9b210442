//! Models give what TensorFlow gave.

use super::{Arrays, assert_match, case, cases, copy_of, edit, load, mapping_in};
use crate::complex::Single;
use crate::examples::{complaint, example, text};
use crate::files::{folder, untidy};
use crate::harness::compiled_devices;
use covector::io::cfl;
use covector::operator::tensorflow::Model;
use covector::{Array, grad, hvp, jvp, vjp, vmap, with_device};
use std::fs;
use std::process::Command;

fn check_all(group: &str, count: usize) {
    let names = cases(group);
    assert_eq!(names.len(), count);
    for name in names {
        let model = load(&case(&name)).unwrap();
        let arrays = Arrays::read(&case(&name), &model);
        for device in compiled_devices() {
            with_device(device, || arrays.check(&model, &format!("{name} on {device}")));
        }
    }
}

#[test]
fn every_convention_is_followed() {
    check_all("fixtures", 6);
}

#[test]
fn every_operation_is_right() {
    check_all("models", 21);
}

#[test]
fn a_graph_without_its_gradients_is_differentiated() {
    let mut names = cases("models");
    names.retain(|name| !name.contains("supplied_") && !name.contains("jacobian"));
    // One term is enough to leave out, and so are all.
    let all = names.iter().map(|name| (&**name, "grad_"));
    for (name, prefix) in all.chain([("fixtures/v1_checkpoint", "grad_1_0")]) {
        let copy = copy_of(name, "without_gradients");
        edit(&mapping_in(&copy), |text| {
            text.split_inclusive('\n').filter(|line| !line.starts_with(prefix)).collect()
        });
        let model = load(&copy).unwrap();
        Arrays::read(&copy, &model).check(&model, name);
    }
}

#[test]
fn another_signature_can_be_chosen() {
    let case = case("models/v2_two_signatures");
    let model = Model::load_signature(case.join("model"), "scaled").unwrap();
    let mut arrays = Arrays::read(&case, &model);
    for results in [&mut arrays.outputs, &mut arrays.derivatives, &mut arrays.adjoints] {
        results.iter_mut().for_each(|array| *array = -2.0 * &*array);
    }
    arrays.check(&model, "scaled");
}

#[test]
fn an_untidy_mapping_reads_as_a_clean_one() {
    for name in ["fixtures/v1_checkpoint", "models/v2_two_signatures"] {
        let copy = copy_of(name, "untidy");
        let arrays = Arrays::read(&copy, &load(&copy).unwrap());
        for mapping in untidy(&fs::read_to_string(mapping_in(&copy)).unwrap()) {
            fs::write(mapping_in(&copy), &mapping).unwrap();
            arrays.check(&load(&copy).unwrap(), &mapping.escape_ascii().to_string());
        }
    }
}

#[test]
fn a_model_is_found_by_the_name_of_its_graph_too() {
    for (name, path) in [
        ("fixtures/v1_checkpoint", "model.pb"),
        ("fixtures/v2_jacobian", "model/saved_model.pb"),
        ("fixtures/v2_jacobian", "model/"),
    ] {
        let model = Model::load(case(name).join(path)).unwrap();
        Arrays::read(&case(name), &model).check(&model, path);
    }
}

#[test]
fn a_model_is_a_function_under_every_transform() {
    for name in ["v1_frozen_fft", "v1_jacobian_real", "v2_jacobian", "v2_denoiser"] {
        let case = case(&format!("fixtures/{name}"));
        let model = load(&case).unwrap();
        let (arrays, f) = (Arrays::read(&case, &model), model.single().unwrap());
        let (x, step, g) = (&arrays.inputs[0], &arrays.tangents[0], &arrays.cotangents[0]);
        assert_match(&[jvp(&*f, x, step).1], &arrays.derivatives, name);
        let felt = |x: &Single| (f(x) * g.conj()).re().sum();
        assert_match(&[grad(felt, x)], &arrays.adjoints, name);

        let both =
            |x: &Single| Single::stack(0, &[f(x), vjp(&*f, x).1.pull(g).flatten().sum() * g]);
        let rows = [x.clone(), step.clone()];
        let each = Single::stack(0, &rows.each_ref().map(both));
        assert_match(&[vmap(both, &Single::stack(0, &rows))], &[each], name);

        // Forward over reverse and reverse over reverse agree, as a Hessian is symmetric.
        let loss = |x: &Single| f(x).abs_squared().sum();
        let along = |x: &Single| -> Array<f32> { (grad(loss, x) * step.conj()).re().sum() };
        assert_match(&[hvp(loss, x, step)], &[grad(along, x)], name);
    }
}

#[test]
fn any_batch_size_will_do() {
    let case = case("fixtures/v2_denoiser");
    let model = load(&case).unwrap();
    let (arrays, f) = (Arrays::read(&case, &model), model.single().unwrap());
    let batch = arrays.inputs[0].ndim() - 1;
    assert_eq!(model.input_shapes()[0][batch], None);
    let parts: [&dyn Fn(&Single) -> Single; 3] =
        [&|x| x.index_axis(batch, 1), &|x| x.slice_axis(batch, 1..2), &|x| {
            Single::concat(batch, &[x.clone(), x.clone()])
        }];
    for part in parts {
        let linear = f.linearize(&part(&arrays.inputs[0]));
        let got = [linear.value().clone(), linear.adjoint(&part(&arrays.cotangents[0]))];
        assert_match(&got, &[part(&arrays.outputs[0]), part(&arrays.adjoints[0])], "a part");
    }
}

#[test]
fn the_nlop_example_writes_what_is_expected() {
    let (nlop, out) = (example("nlop"), folder("tensorflow/nlop"));
    let run = |model: &str, arrays: &str| {
        let paths = [case(model).join("model"), case(arrays), out.join("new")];
        Command::new(&nlop).args(paths).output().unwrap()
    };
    let name = "fixtures/v2_two_by_two";
    let output = run(name, name);
    assert!(output.status.success(), "{}", text(&output.stderr));
    for kind in ["output", "derivative", "adjoint"] {
        let [got, expected] = [out.join("new"), case(name)]
            .map(|folder| [0, 1].map(|i| cfl::read(folder.join(format!("{kind}_{i}"))).unwrap()));
        assert_match(&got, &expected, kind);
    }
    assert!(complaint(&run("fixtures/unsupported", name)).contains("`AsString`"));
    assert!(complaint(&run(name, "fixtures/v2_denoiser")).contains("input_1.hdr"));
    assert!(complaint(&run("fixtures/v2_denoiser", name)).contains("`input_0` of "));
}
