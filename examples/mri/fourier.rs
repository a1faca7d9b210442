//! From images to k-space.

use crate::phantom::{self, SIZE};
use crate::{Image, Real, Result, files};
use covector::io::cfl;
use std::path::Path;

/// The centre of k-space would outshine the rest on a linear scale.
fn brightness(kspace: &Image) -> Real {
    kspace.abs().cbrt()
}

pub fn run(input: &Path, out: &Path) -> Result<Vec<Real>> {
    let kspace = files::read(input, 2)?.fft_centred([0, 1]);
    cfl::write(out, &kspace)?;
    Ok(vec![brightness(&kspace)])
}

pub fn demonstrate() -> Vec<Real> {
    let image = phantom::image();
    let kspace = image.fft_centred([0, 1]);
    let middle = SIZE / 2 - 4..SIZE / 2 + 4;
    let centre = kspace.slice_axis(0, middle.clone()).slice_axis(1, middle);

    println!("fft: a phantom of {SIZE}×{SIZE}");
    println!("  its norm is {:.3}, and that of its k-space {:.3}", image.norm(), kspace.norm());
    let share = (centre.norm() / kspace.norm()).square();
    println!("  the central 8×8 samples hold {:.1}% of the energy", 100.0 * share);
    vec![brightness(&kspace)]
}
