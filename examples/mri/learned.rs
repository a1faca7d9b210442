//! Plug-and-play reconstruction: a trained denoiser and the data take turns to correct the image.

use crate::phantom::{self, SIZE, percent_error};
use crate::sense::{self, Scan};
use crate::{Image, Real, Result};
use covector::operator::{Operator, tensorflow::Model};
use covector::{io::cfl, iterate, jit};
use std::path::Path;

/// `train_denoiser.py` made it.
pub const DENOISER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/mri/denoiser");
const ROUNDS: usize = 12;
/// How far the denoised image is trusted, beside the data.
const WEIGHT: f64 = 0.1;

fn reconstruct(denoiser: &Operator<Image, Image>, scan: &Scan) -> Image {
    let round = |image: &Image| (scan.solve(WEIGHT, &denoiser(image)), ());
    iterate(round, sense::reconstruct(scan), ROUNDS).0
}

pub fn run(kspace: &Path, coils: &Path, out: &Path, model: &Path) -> Result<Vec<Real>> {
    let image = reconstruct(&Model::load(model)?.single()?, &Scan::read(kspace, coils)?);
    cfl::write(out, &image)?;
    Ok(vec![image.abs()])
}

pub fn demonstrate(model: &Path) -> Result<Vec<Real>> {
    let (truth, mask) = (phantom::image(), phantom::mask(3));
    let scan = Scan::simulate(phantom::coils(8), &mask, 0.02);
    let plain = jit(sense::reconstruct)(&scan);
    let image = reconstruct(&Model::load(model)?.single()?, &scan);

    println!("learned: {SIZE}×{SIZE}, 8 coils, {:.0}% of a noisy k-space", 100.0 * mask.mean());
    println!("  error of SENSE: {:.1}%", percent_error(&plain, &truth));
    println!("  error after {ROUNDS} rounds of denoising: {:.1}%", percent_error(&image, &truth));
    Ok(vec![plain.abs(), image.abs()])
}
