// `a / b`, rounded as IEEE 754 demands, with no division of `f64`s.
//
// Floats estimate the quotient of the significands to a few units in the last place. Integers then
// find its exact remainder, and round it. So nothing depends on fused products or on subnormals.

// The significand of a finite magnitude above 0, from 2⁵² to 2⁵³, and its biased exponent.
struct Unpacked { significand: u64, exponent: i32 }

fn unpack(magnitude: u64) -> Unpacked {
    let unit = 1lu << 52u;
    let is_subnormal = magnitude < unit;
    // A subnormal's fraction, as an integer, is a normal number that is 2¹⁰⁷⁴ times as large.
    let scaled = bitcast<f64>(magnitude | (1075lu << 52u)) - 4503599627370496.0lf;
    let bits = select(magnitude, bitcast<u64>(scaled), is_subnormal);
    let exponent = i32(u32(bits >> 52u)) - select(0, 1074, is_subnormal);
    return Unpacked((bits & (unit - 1lu)) | unit, exponent);
}

fn divide(a: f64, b: f64) -> f64 {
    let unit = 1lu << 52u;
    let sign = 1lu << 63u;
    let infinity = 2047lu << 52u;
    // Added to a significand, it gives the bits of that number over 2⁵².
    let bias = 1022lu << 52u;
    let top = bitcast<u64>(a) & ~sign;
    let bottom = bitcast<u64>(b) & ~sign;
    let n = unpack(top);
    let d = unpack(bottom);

    // Doubling a smaller numerator puts the quotient between 1 and 2.
    let doubling = u32(n.significand < d.significand);
    let exponent = n.exponent - d.exponent + 1023 - i32(doubling);
    let x = bitcast<f64>(n.significand + bias + (u64(doubling) << 52u));
    let y = bitcast<f64>(d.significand + bias);
    // Each step of Newton's method doubles the digits of the reciprocal.
    let rough = 1f / f32(y);
    let better = f64(rough) * (2lf - y * f64(rough));
    let reciprocal = better * (2lf - y * better);
    let estimate = clamp(bitcast<u64>(x * reciprocal) - bias, unit, 2lu * unit);

    // The products wrap, but their difference is only a few times the divisor.
    let excess = bitcast<i64>((n.significand << (52u + doubling)) - estimate * d.significand);
    let correction = i64(i32(round(f32(i32(excess >> 32u)) * rough * 0x1p-20f)));
    let remainder = excess - correction * bitcast<i64>(d.significand);
    let is_over = remainder < 0li;
    let quotient = estimate + bitcast<u64>(correction) - u64(u32(is_over));
    let rest = bitcast<u64>(remainder) + select(0lu, d.significand, is_over);

    // A guard bit and a sticky bit follow the quotient. A subnormal result drops further bits.
    let extended = (quotient << 2u) | u64(2u * u32(2lu * rest >= d.significand) + u32(rest != 0lu));
    let dropped = u32(2 + clamp(1 - exponent, 0, 56));
    let nearest = (extended + (1lu << (dropped - 1u)) - 1lu + ((extended >> dropped) & 1lu)) >> dropped;
    var bits = min((u64(u32(clamp(exponent, 1, 2047) - 1)) << 52u) + nearest, infinity);

    let vanishes = (top == 0lu) | (bottom == infinity);
    let overflows = (top == infinity) | (bottom == 0lu);
    bits = select(select(bits, 0lu, vanishes), infinity, overflows);
    bits = select(bits, infinity | (unit >> 1u), (vanishes & overflows) | (max(top, bottom) > infinity));
    return bitcast<f64>(bits + ((bitcast<u64>(a) ^ bitcast<u64>(b)) & sign));
}
