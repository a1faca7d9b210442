//! T2 mapping: the fit of `M0·exp(−TE·R2)` to the echoes of each pixel, where `R2 = 1/T2`.

use crate::phantom::{self, SIZE, percent_error};
use crate::{Image, Real, Result, files};
use covector::operator::{At, GaussNewton, Operator};
use covector::solve::ConjugateGradient;
use covector::units::{HERTZ, Hertz, S, Second};
use covector::{Array, Complex, io::cfl, vmap};
use std::path::Path;

type Times = Array<f32, Second>;
type Rate = Complex<Array<f32, Hertz>>;

fn decay((density, rate, times): &(Image, Rate, Times)) -> Image {
    density * (-rate * times).exp()
}

/// `M0` and `R2` for each row of `pixels`.
fn fit(times: &Times, pixels: &Image) -> (Image, Rate) {
    let model = Operator::new(decay).fix(At::<2>, times);
    // Two complex unknowns take two iterations, but for rounding.
    let method = GaussNewton::new(50).solver(ConjugateGradient::new().truncated(4));
    let slowest = times.max().recip();
    let fit_one = |echoes: &Image| {
        let peak = echoes.abs().max();
        let peak = peak.greater(0.0).select(&peak, 1.0);
        let scales = (Image::new(&peak, &peak), Rate::new(&slowest, &slowest));
        let start = (echoes.index_axis(0, 0), Rate::zeros([]));
        method.solve_scaled(&model, echoes, &scales.0, &start, &scales)
    };
    let (density, rate) = vmap(fit_one, pixels);

    let fitted = density.is_finite() & rate.is_finite();
    let failures = (!&fitted).cast::<i64>().sum().item();
    if failures > 0 {
        eprintln!(
            "warning: the fit diverged in {failures} of {} pixels, which are set to 0",
            fitted.len()
        );
    }
    (Image::select(&fitted, &density, 0.0), Rate::select(&fitted, &rate, rate.zeros_like()))
}

pub fn run(times_path: &Path, images_path: &Path, out: &Path) -> Result<Vec<Real>> {
    let (times, images) = (files::read(times_path, 6)?, files::read(images_path, 6)?);
    let &[1, 1, 1, 1, 1, echoes] = times.shape() else {
        return Err(files::misshapen(times_path, &times, "[1, 1, 1, 1, 1, echoes]"));
    };
    let (x, y, z) = match *images.shape() {
        [x, y, z, 1, 1, own] if own == echoes => (x, y, z),
        _ => {
            return Err(files::misshapen(
                images_path,
                &images,
                format!("[X, Y, Z, 1, 1, {echoes}]"),
            ));
        }
    };
    let seconds = times.re().flatten();
    let are_times = times.im().equal(0.0).all() & seconds.greater_equal(0.0).all();
    if !(are_times & seconds.min().less(seconds.max())).item() {
        return Err(files::blame(
            times_path,
            "echo times must be real, not negative, and not all equal",
        ));
    }

    let (density, rate) = fit(&(seconds * S), &images.reshape([x * y * z, echoes]));
    let maps = [density, rate.value_in(HERTZ)].map(|map| map.reshape([x, y, z, 1, 1, 1]));
    cfl::write(out, &Image::stack(6, &maps))?;
    Ok(vec![maps[0].abs(), maps[1].re().clone()])
}

pub fn demonstrate() -> Vec<Real> {
    let truth = (phantom::image().flatten(), Image::from(phantom::rates().flatten()));
    let times = Real::linspace(0.015, 0.12, 8) * S;
    let clean = decay(&(truth.0.insert_axis(1), truth.1.insert_axis(1) * HERTZ, times.clone()));
    let noisy = &clean + phantom::noise(clean.shape(), 0.005);

    let (density, rate) = fit(&times, &Image::select(&clean.equal(0.0), 0.0, noisy));
    let rate = rate.value_in(HERTZ);

    println!("t2: {SIZE}×{SIZE}, {} echoes up to {}", times.len(), times.max());
    println!("  error of M0: {:.1}%", percent_error(&density, &truth.0));
    println!("  error of R2: {:.1}%", percent_error(&rate, &truth.1));
    [&density.abs(), rate.re()].map(|map| map.reshape([SIZE, SIZE])).into()
}
