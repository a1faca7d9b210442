//! The built-in data: a head made of ellipses, the coils around it, and a sampling pattern.

use crate::{Image, Real};
use covector::Key;
use std::f64::consts::TAU;

pub const SIZE: usize = 64;

/// The centre and the half axes (down, then across), the tilt in degrees, the density, and R2 in
/// 1/s. Each ellipse covers those before it. The layout is after Shepp and Logan's.
const ELLIPSES: [[f64; 7]; 7] = [
    [0.0, 0.0, 0.92, 0.69, 0.0, 1.0, 25.0],
    [0.02, 0.0, 0.85, 0.62, 0.0, 0.5, 13.0],
    [0.0, 0.22, 0.31, 0.11, -18.0, 0.2, 4.0],
    [0.0, -0.22, 0.41, 0.16, 18.0, 0.2, 4.0],
    [-0.45, 0.0, 0.22, 0.19, 0.0, 0.7, 10.0],
    [0.6, -0.1, 0.06, 0.09, 0.0, 0.9, 7.0],
    [0.6, 0.12, 0.06, 0.05, 0.0, 0.8, 18.0],
];

/// The coordinates down and across, from −1 to 1.
fn grid() -> (Real, Real) {
    let line = Real::linspace(-1.0, 1.0, SIZE);
    (line.insert_axis(1), line)
}

/// One column of [`ELLIPSES`], as a map.
fn paint(column: usize) -> Real {
    let (x, y) = grid();
    ELLIPSES.iter().fold(Real::zeros([SIZE, SIZE]), |under, ellipse| {
        let [down, across, tall, wide, tilt, ..] = *ellipse;
        let offset = Image::new(&x - down, &y - across) * Image::polar(1.0, -tilt.to_radians());
        let inside = (offset.re() / tall).hypot(offset.im() / wide).less(1.0);
        inside.select(ellipse[column], under)
    })
}

/// The density, which is at most 1, with a smooth phase.
pub fn image() -> Image {
    let (x, y) = grid();
    Image::polar(paint(5), 0.6 * x + 0.4 * y.square())
}

/// R2, in 1/s.
pub fn rates() -> Real {
    paint(6)
}

/// The sensitivities `[coil, x, y]` of wires in a ring. Their squares sum to 1 in each pixel.
pub fn coils(count: usize) -> Image {
    let (x, y) = grid();
    let angles = Real::arange(count).reshape([count, 1, 1]) * (TAU / count as f64);
    let fields = (Image::new(x, y) - Image::polar(1.5, angles)).recip();
    &fields / fields.norm_axis(0)
}

/// Ones on the eight lines at the centre of k-space and on one in `every` other, and zeros elsewhere.
pub fn mask(every: usize) -> Real {
    let is_taken =
        |line: usize| line.is_multiple_of(every) || (SIZE / 2 - 4..SIZE / 2 + 4).contains(&line);
    Real::from_iter((0..SIZE).map(|line| f32::from(is_taken(line)))).broadcast([SIZE, SIZE])
}

/// Each part is normal, with this `deviation`.
pub fn noise(shape: &[usize], deviation: f64) -> Image {
    let [re, im] = Key::new(0).split().map(|key| key.normal::<f32>(shape));
    deviation * Image::new(re, im)
}

/// What BART calls the NRMSE, in percent.
pub fn percent_error(image: &Image, truth: &Image) -> Real {
    100.0 * (image - truth).norm() / truth.norm()
}
