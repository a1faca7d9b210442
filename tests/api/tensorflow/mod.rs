//! Imported TensorFlow models. `tests/tensorflow/README.md` describes the files.

mod agreement;
mod graphs;
mod mutation;
mod refusals;

use crate::complex::Single;
use crate::files::folder;
use covector::io::cfl;
use covector::operator::tensorflow::Model;
use std::fs;
use std::path::{Path, PathBuf};

/// A folder with a model, such as `fixtures/v2_denoiser`.
fn case(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tensorflow").join(name)
}

/// The names of all in `group` that have expected arrays.
fn cases(group: &str) -> Vec<String> {
    let name = |entry: fs::DirEntry| format!("{group}/{}", entry.file_name().display());
    let mut names = Vec::from_iter(fs::read_dir(case(group)).unwrap().flatten().map(name));
    names.retain(|name| name != "fixtures/unsupported");
    names.sort();
    names
}

fn load(case: &Path) -> covector::Result<Model> {
    Model::load(case.join("model"))
}

/// A copy of a case, which the test called `purpose` may spoil.
fn copy_of(name: &str, purpose: &str) -> PathBuf {
    fn copy(from: &Path, to: &Path) {
        if from.is_file() {
            return fs::write(to, fs::read(from).unwrap()).unwrap();
        }
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().flatten() {
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    }
    let folder = folder(&format!("tensorflow/{purpose}"));
    copy(&case(name), &folder);
    folder
}

/// The mapping of a case of either version.
fn mapping_in(case: &Path) -> PathBuf {
    case.join(if case.join("model").is_dir() { "model/bart_config.dat" } else { "model.map" })
}

fn edit(path: &Path, change: impl FnOnce(&str) -> String) {
    fs::write(path, change(&fs::read_to_string(path).unwrap())).unwrap();
}

/// What a model is given, and what TensorFlow made of it.
struct Arrays {
    inputs: Vec<Single>,
    tangents: Vec<Single>,
    cotangents: Vec<Single>,
    outputs: Vec<Single>,
    derivatives: Vec<Single>,
    adjoints: Vec<Single>,
}

impl Arrays {
    fn read(case: &Path, model: &Model) -> Self {
        let (ins, outs) = (model.input_shapes().len(), model.output_count());
        let mut packed = cfl::read_multi(case.join("arrays")).map(Vec::into_iter).ok();
        let mut read = |name: &str, count: usize| match &mut packed {
            Some(packed) => packed.take(count).collect(),
            None => {
                (0..count).map(|i| cfl::read(case.join(format!("{name}_{i}"))).unwrap()).collect()
            }
        };
        Self {
            inputs: read("input", ins),
            tangents: read("tangent", ins),
            cotangents: read("cotangent", outs),
            outputs: read("output", outs),
            derivatives: read("derivative", outs),
            adjoints: read("adjoint", ins),
        }
    }

    /// The value, the derivative and the adjoint all match.
    #[track_caller]
    fn check(&self, model: &Model, what: &str) {
        let linear = model.operator().linearize(&self.inputs);
        assert_match(linear.value(), &self.outputs, &format!("{what}: output"));
        let derivatives = linear.derivative(&self.tangents);
        assert_match(&derivatives, &self.derivatives, &format!("{what}: derivative"));
        assert_match(
            &linear.adjoint(&self.cotangents),
            &self.adjoints,
            &format!("{what}: adjoint"),
        );
    }
}

/// Each has its shape, and an NRMSE of at most 1e-5.
#[track_caller]
fn assert_match(got: &[Single], expected: &[Single], what: &str) {
    assert_eq!(got.len(), expected.len(), "{what}");
    for (i, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert_eq!(got.shape(), expected.shape(), "{what} {i}");
        let (got, expected) = (got.to_vec(), expected.to_vec());
        let error: f32 = got.iter().zip(&expected).map(|(a, b)| (a - b).norm_sqr()).sum();
        let size: f32 = expected.iter().map(|b| b.norm_sqr()).sum();
        assert!(
            error.sqrt() <= 1e-5 * size.sqrt(),
            "{what} {i}: NRMSE {:e}",
            (error / size).sqrt()
        );
    }
}
