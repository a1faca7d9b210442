//! SENSE: one image from several coils, each of which has sampled only part of k-space.

use crate::phantom::{self, SIZE, percent_error};
use crate::{Image, Real, Result, files};
use covector::operator::Operator;
use covector::solve::ConjugateGradient;
use covector::{Lower, io::cfl, jit};
use std::path::Path;

const REGULARIZATION: f64 = 0.01;
/// The error is the residual times the condition number, which undersampling makes large.
const TOLERANCE: f64 = 1e-7;

/// What a scanner measures of an image `[x, y]`: `P·F·S`, for the `coils`' sensitivities `S` of
/// `[coil, x, y]`, the Fourier transform `F`, and a `mask` `P` of ones and zeros.
fn encoding(coils: &Image, mask: &Real) -> Operator<Image, Image> {
    let (coils, mask) = (coils.clone(), mask.clone());
    let sensing = Operator::new(move |image: &Image| &coils * image);
    let fourier = Operator::new(|images: &Image| images.fft_centred([1, 2]));
    let sampling = Operator::new(move |kspace: &Image| kspace * &mask);
    sensing.chain(&fourier).chain(&sampling)
}

/// The samples of k-space, and the sensitivities of the coils that took them: both `[coil, x, y]`.
#[derive(Lower)]
pub struct Scan {
    pub kspace: Image,
    pub coils: Image,
}

impl Scan {
    pub fn read(kspace_path: &Path, coils_path: &Path) -> Result<Self> {
        let (kspace, coils) = (files::read(kspace_path, 4)?, files::read(coils_path, 4)?);
        if !matches!(kspace.shape(), [_, _, 1, _]) {
            return Err(files::misshapen(kspace_path, &kspace, "[X, Y, 1, coils]"));
        }
        if coils.shape() != kspace.shape() {
            let expected = format!("those of the k-space, {:?}", kspace.shape());
            return Err(files::misshapen(coils_path, &coils, expected));
        }
        let by_coil = |array: &Image| array.index_axis(2, 0).permute([2, 0, 1]);
        Ok(Self { kspace: by_coil(&kspace), coils: by_coil(&coils) })
    }

    /// Of the phantom, with noise of this `deviation`.
    pub fn simulate(coils: Image, mask: &Real, deviation: f64) -> Self {
        let clean = encoding(&coils, mask)(&phantom::image());
        Self { kspace: clean + phantom::noise(coils.shape(), deviation) * mask, coils }
    }

    /// A position counts as sampled if any coil has something there.
    fn encoding(&self) -> Operator<Image, Image> {
        encoding(&self.coils, &(!self.kspace.equal(0.0)).any_axis(0).cast())
    }

    /// The `x` that minimises `‖encoding(x) − kspace‖² + weight·‖x − prior‖²`.
    pub fn solve(&self, weight: f64, prior: &Image) -> Image {
        let linear = self.encoding().linearize(prior);
        let right = linear.adjoint(&self.kspace) + weight * prior;
        let solver = ConjugateGradient::new().tolerance(TOLERANCE).max_iterations(5000);
        solver.solve(|x: &Image| linear.normal(x) + weight * x, &right, prior)
    }
}

pub fn reconstruct(scan: &Scan) -> Image {
    scan.solve(REGULARIZATION, &Image::zeros(&scan.kspace.shape()[1..]))
}

pub fn run(kspace: &Path, coils: &Path, out: &Path) -> Result<Vec<Real>> {
    let image = jit(reconstruct)(&Scan::read(kspace, coils)?);
    cfl::write(out, &image)?;
    Ok(vec![image.abs()])
}

pub fn demonstrate() -> Vec<Real> {
    let (truth, mask) = (phantom::image(), phantom::mask(3));
    let scan = Scan::simulate(phantom::coils(8), &mask, 0.005);
    let aliased = scan.encoding().linearize(&truth).adjoint(&scan.kspace);
    let image = jit(reconstruct)(&scan);

    println!("sense: {SIZE}×{SIZE}, 8 coils, {:.0}% of k-space", 100.0 * mask.mean());
    println!("  error of the adjoint alone: {:.1}%", percent_error(&aliased, &truth));
    println!("  error after conjugate gradients: {:.1}%", percent_error(&image, &truth));
    vec![aliased.abs(), image.abs()]
}
