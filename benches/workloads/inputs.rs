//! Hashed numbers that any language can reproduce, for the inputs and the checksums.

use covector::{Array, Float};

#[derive(Clone, Copy)]
pub struct Inputs {
    /// What the work is multiplied by.
    pub scale: usize,
    pub seed: u16,
}

impl Inputs {
    /// The numbers of a stream: 24 bits of SplitMix64 each, from 0 up to 1.
    pub fn stream(self, stream: u64) -> impl Iterator<Item = f64> {
        (1..).map(move |i: u64| {
            let z = (u64::from(self.seed) << 48) + (stream << 40) + i;
            let z = z.wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
            let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
            (z >> 40) as f64 / f64::from(1 << 24)
        })
    }

    pub fn between(self, stream: u64, low: f64, high: f64) -> impl Iterator<Item = f64> {
        self.stream(stream).map(move |u| low + (high - low) * u)
    }

    pub fn uniform(self, stream: u64, low: f64, high: f64, shape: &[usize]) -> Array {
        array(shape, self.between(stream, low, high))
    }

    pub fn singles(self, stream: u64, low: f64, high: f64, shape: &[usize]) -> Array<f32> {
        array(shape, self.between(stream, low, high).map(|x| x as f32))
    }

    /// For each result, its product with a hashed vector, and its norm.
    pub fn checksums(self, results: &[Vec<f64>]) -> Vec<[f64; 2]> {
        let checksum = |(result, stream): (&Vec<f64>, u64)| {
            let dot = result.iter().zip(self.between(stream, -1.0, 1.0)).map(|(g, w)| g * w).sum();
            [dot, result.iter().map(|g| g * g).sum::<f64>().sqrt()]
        };
        results.iter().zip(100..).map(checksum).collect()
    }
}

pub fn array<E: Float>(shape: &[usize], numbers: impl Iterator<Item = E>) -> Array<E> {
    Array::from_vec(shape, numbers.take(shape.iter().product()).collect())
}
