//! Complex arrays, and ways to compare them. Their rules are in `transform::primitives`.

mod arithmetic;
mod elementary;
mod fourier;
mod reductions;

use crate::harness::{Random, assert_near, on_every_device};
use covector::num_complex::Complex64;
use covector::{Array, Complex, Device, jit, with_device};

pub type Single = Complex<Array<f32>>;

pub const fn c(re: f64, im: f64) -> Complex64 {
    Complex64::new(re, im)
}

pub fn list(elements: &[Complex64]) -> Complex {
    Complex::from_vec([elements.len()], elements.into())
}

/// Both parts are between −1 and 1, and exact in `f32`.
pub fn noise(seed: u64, shape: &[usize]) -> Complex {
    let random = &mut Random(seed);
    Complex::new(random.array(shape, -1.0, 1.0), random.array(shape, -1.0, 1.0))
}

/// [`assert_near`] for both parts.
#[track_caller]
pub fn assert_close(got: &Complex, expected: &[Complex64], tolerance: f64, what: &str) {
    let parts = |z: &[Complex64]| Vec::from_iter(z.iter().flat_map(|z| [z.re, z.im]));
    assert_near(&parts(&got.to_vec()), &parts(expected), tolerance, what);
}

/// One generic function, at each width.
type Widths = (fn(&[Complex]) -> Vec<Complex>, fn(&[Single]) -> Vec<Single>);

fn double(f: Widths, x: &[Complex]) -> Vec<Complex> {
    jit(|x: &Vec<Complex>| f.0(x))(&x.to_vec())
}

fn single(f: Widths, x: &[Complex]) -> Vec<Complex> {
    let x = with_device(Device::Reference, || x.iter().map(Complex::cast).collect());
    let results = jit(|x: &Vec<Single>| f.1(x))(&x);
    with_device(Device::Reference, || results.iter().map(Complex::cast).collect())
}

/// `f` gives the `expected` elements, in both widths and on every device.
fn check_everywhere(f: Widths, x: &[Complex], expected: &[Vec<Complex64>]) {
    on_every_device(|| {
        for (results, tolerance) in [(double(f, x), 1e-13), (single(f, x), 2e-6)] {
            assert_eq!(results.len(), expected.len());
            for (i, (got, expected)) in results.iter().zip(expected).enumerate() {
                assert_close(got, expected, tolerance, &format!("result {i}, to {tolerance:e}"));
            }
        }
    });
}
