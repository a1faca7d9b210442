//! Counter-based random numbers: Threefry-2×32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011).
//!
//! Each element is a function of the key and its own position, in 32-bit integer arithmetic, so
//! every device makes the same bits.

use crate::ir::{Binary, DType, Unary, Value};
use std::f64::consts::TAU;

const ROTATIONS: [u8; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
const PARITY: f64 = 0x1BD1_1BDA as f64;

pub(crate) fn threefry<'b>(key: [Value<'b>; 2], counter: [Value<'b>; 2]) -> [Value<'b>; 2] {
    let keys = [key[0], key[1], key[0] ^ key[1] ^ PARITY];
    let [mut a, mut b] = [counter[0] + keys[0], counter[1] + keys[1]];
    for round in 0..20 {
        let bits = f64::from(ROTATIONS[round % 8]);
        a = a + b;
        b = (b.binary(Binary::ShiftLeft, bits) | b.binary(Binary::ShiftRight, 32.0 - bits)) ^ a;
        if round % 4 == 3 {
            let injection = round / 4 + 1;
            (a, b) = (a + keys[injection % 3], b + keys[(injection + 1) % 3] + injection as f64);
        }
    }
    [a, b]
}

/// A multiple of the type's last digit in [0, 1). Every operation here is exact.
pub(crate) fn uniform(words: [Value; 2], dtype: DType) -> Value {
    let fraction = |word: usize, bits: i32, scale: i32| {
        words[word].binary(Binary::ShiftRight, f64::from(32 - bits)).cast(dtype)
            * 2_f64.powi(-scale)
    };
    if dtype == DType::F32 {
        fraction(0, 24, 24)
    } else {
        fraction(0, 27, 27) + fraction(1, 26, 53)
    }
}

/// Box and Muller's transform, of two independent pairs of words.
pub(crate) fn normal<'b>(radius: [Value<'b>; 2], angle: [Value<'b>; 2], dtype: DType) -> Value<'b> {
    let radius = (-2.0 * (-uniform(radius, dtype)).unary(Unary::Log1p)).sqrt();
    radius * (TAU * uniform(angle, dtype)).cos()
}
