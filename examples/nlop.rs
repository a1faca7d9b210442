//! Applies a TensorFlow model, its derivative and that derivative's adjoint to BART's files.

use clap::Parser;
use covector::io::cfl;
use covector::operator::tensorflow::Model;
use covector::{Array, Complex, Key, checked};
use std::path::{Path, PathBuf};
use std::{error::Error, fs, process::ExitCode};

type Signal = Complex<Array<f32>>;
type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Applies a TensorFlow model, its derivative and the adjoint of that.
///
/// With no arguments it tries a built-in denoiser on random numbers.
#[derive(Parser)]
struct Options {
    /// A SavedModel's folder, or a v1 graph's path without `.pb`
    #[arg(requires = "out_dir")]
    model: Option<PathBuf>,
    /// It holds input_i, tangent_i and cotangent_o, as BART's `.cfl`/`.hdr` pairs
    in_dir: Option<PathBuf>,
    /// It gets output_o, derivative_o and adjoint_i
    out_dir: Option<PathBuf>,
    /// The section of the model's mapping to use
    #[arg(long, default_value = "serving_default", requires = "model")]
    signature: String,
}

/// `name_0`, `name_1`, …, one in the shape of each of `likes`.
fn read_like(folder: &Path, name: &str, likes: &[Signal]) -> Result<Vec<Signal>> {
    let read = |(i, like): (usize, &Signal)| {
        let path = folder.join(format!("{name}_{i}"));
        let (array, wanted) = (cfl::read(&path)?, like.shape());
        match array.shape() {
            own if own == wanted => Ok(array),
            own => Err(format!("{}: it is {own:?}, but must be {wanted:?}", path.display()).into()),
        }
    };
    likes.iter().enumerate().map(read).collect()
}

fn run(model: &Model, from: &Path, to: &Path) -> Result<()> {
    let inputs =
        (0..model.input_shapes().len()).map(|i| cfl::read(from.join(format!("input_{i}"))));
    let inputs = inputs.collect::<covector::Result<Vec<_>>>()?;

    let linear = model.operator().linearize(&inputs);
    let derivatives = linear.derivative(&read_like(from, "tangent", &inputs)?);
    let adjoints = linear.adjoint(&read_like(from, "cotangent", linear.value())?);

    fs::create_dir_all(to).map_err(|error| format!("{}: {error}", to.display()))?;
    let results =
        [("output", linear.value()), ("derivative", &derivatives), ("adjoint", &adjoints)];
    for (name, arrays) in results {
        for (i, array) in arrays.iter().enumerate() {
            cfl::write(to.join(format!("{name}_{i}")), array)?;
        }
    }
    Ok(())
}

fn demonstrate() -> Result<()> {
    let model = Model::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/mri/denoiser"))?;
    let length = |own: &Option<usize>| own.map_or("batch".into(), |length| length.to_string());
    println!("input_0: {}", Vec::from_iter(model.input_shapes()[0].iter().map(length)).join(" × "));

    let [image, tangent, cotangent] = Key::new(0).split().map(|key| {
        let [re, im] = key.split().map(|key| key.normal::<f32>([64, 64]));
        Signal::new(re, im)
    });
    let linear = model.single()?.linearize(&image);
    println!("norm of the input: {:.1}", image.norm());
    println!("norm of the output: {:.1}", linear.value().norm());
    println!("norm of the derivative: {:.1}", linear.derivative(&tangent).norm());
    println!("norm of the adjoint: {:.1}", linear.adjoint(&cotangent).norm());
    Ok(())
}

fn main() -> ExitCode {
    let job = || match Options::parse() {
        Options { model: Some(model), in_dir: Some(from), out_dir: Some(to), signature } => {
            run(&Model::load_signature(model, &signature)?, &from, &to)
        }
        _ => demonstrate(),
    };
    match checked(job).unwrap_or_else(|error| Err(error.into())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
