//! Magnetic resonance imaging on BART's files: a Fourier transform, parallel imaging, T2 maps, and
//! a learned reconstruction.

mod files;
mod fourier;
mod learned;
mod phantom;
mod picture;
mod sense;
mod t2;

use clap::{Parser, Subcommand};
use covector::{Array, Complex, checked};
use std::{error::Error, path::PathBuf, process::ExitCode};

type Real = Array<f32>;
type Image = Complex<Real>;
type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Reconstructs MRI data. Each file is one of BART's `.cfl`/`.hdr` pairs.
///
/// A command with no files runs on built-in data, and with no command they all do.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    job: Option<Job>,
    /// Save a picture of the result
    #[arg(long, global = true, value_name = "FILE")]
    png: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Job {
    /// The centred, unitary transform along dimensions 0 and 1, as `bart fft -u 3`
    Fft {
        /// Any array
        #[arg(value_name = "IN", requires = "out")]
        input: Option<PathBuf>,
        /// Its transform
        out: Option<PathBuf>,
    },
    /// An image from the undersampled k-space of several coils, as `bart pics -w 1 -l2 -r 0.01`
    Sense {
        /// The samples, and zero where none was taken: X, Y, 1, coils
        #[arg(requires = "out")]
        kspace: Option<PathBuf>,
        /// The coils' sensitivities: X, Y, 1, coils
        sens: Option<PathBuf>,
        /// The image: X, Y
        out: Option<PathBuf>,
    },
    /// The decay of each pixel over several echoes, as `bart mobafit -T`
    T2 {
        /// The echo times in seconds: 1, 1, 1, 1, 1, echoes
        #[arg(requires = "out")]
        te: Option<PathBuf>,
        /// An image for each echo: X, Y, Z, 1, 1, echoes
        images: Option<PathBuf>,
        /// M0, and R2 in 1/s: X, Y, Z, 1, 1, 1, 2
        out: Option<PathBuf>,
    },
    /// As `sense`, with a denoiser from TensorFlow in the loop
    Learned {
        /// The samples, and zero where none was taken: X, Y, 1, coils
        #[arg(requires = "out")]
        kspace: Option<PathBuf>,
        /// The coils' sensitivities: X, Y, 1, coils
        sens: Option<PathBuf>,
        /// The image: X, Y
        out: Option<PathBuf>,
        /// A model from images to images; the built-in one takes 64×64
        #[arg(long, default_value = learned::DENOISER, hide_default_value = true)]
        model: PathBuf,
    },
}

fn run(options: &Options) -> Result<()> {
    let panels = match &options.job {
        Some(Job::Fft { input: Some(input), out: Some(out) }) => fourier::run(input, out)?,
        Some(Job::Sense { kspace: Some(kspace), sens: Some(sens), out: Some(out) }) => {
            sense::run(kspace, sens, out)?
        }
        Some(Job::T2 { te: Some(te), images: Some(images), out: Some(out) }) => {
            t2::run(te, images, out)?
        }
        Some(Job::Learned { kspace: Some(kspace), sens: Some(sens), out: Some(out), model }) => {
            learned::run(kspace, sens, out, model)?
        }
        Some(Job::Fft { .. }) => fourier::demonstrate(),
        Some(Job::Sense { .. }) => sense::demonstrate(),
        Some(Job::T2 { .. }) => t2::demonstrate(),
        Some(Job::Learned { model, .. }) => learned::demonstrate(model)?,
        None => {
            let classic = [fourier::demonstrate(), sense::demonstrate(), t2::demonstrate()];
            [classic.concat(), learned::demonstrate(learned::DENOISER.as_ref())?].concat()
        }
    };
    options.png.as_ref().map_or(Ok(()), |path| picture::save(path, &panels))
}

fn main() -> ExitCode {
    let options = Options::parse();
    match checked(|| run(&options)).unwrap_or_else(|error| Err(error.into())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
