//! Telling a minimum from a run to infinity.
//!
//! Far enough along `exp(−x)`, the slope and the curvature are rounding error, just as they are along a
//! symmetry. The difference is that the objective is level on one side only.

const BISECTIONS: usize = 48;
/// The least share of its whole fall that an objective with an asymptote takes to fade out.
const LONG_TAIL: f64 = 0.1;

/// Whether an objective has fallen towards an asymptote along a line.
///
/// `rise(share)` is its change at that share of the way back to where it came from, or `None` where it
/// fails. Negative shares go onward. Changes within `noise` may be rounding error.
///
/// A penalty such as `max(0, 1 − x)²` is level on one side too, but does reach its minimum. It ends
/// abruptly, whereas an asymptote takes about as long to lose its last digits as its first.
pub(super) fn is_asymptote(rise: impl Fn(f64) -> Option<f64>, noise: f64, epsilon: f64) -> bool {
    if [-1.0 / 16.0, -1.0].into_iter().filter_map(&rise).any(|rise| rise > noise) {
        return false;
    }
    let whole =
        [1.0, 1.0 - 1e-12, 1.0 - 1e-6, 0.9].into_iter().find_map(&rise).map_or(0.0, f64::abs);
    let faint = noise.max(epsilon.powf(0.75) * whole);
    if whole <= 1e3 * faint {
        // So far out that rounding has lost the way back, as it has from 10³⁰ to 1 on `1/x`.
        return rise(1.0).is_none();
    }
    let share_at = |level: f64| {
        let (mut below, mut above) = (0.0_f64, 1.0);
        for _ in 0..BISECTIONS {
            let middle = below.midpoint(above);
            match rise(middle) {
                Some(rise) if rise.abs() <= level => below = middle,
                _ => above = middle,
            }
        }
        below
    };
    let (end, halfway) = (share_at(faint), share_at(faint.sqrt() * whole.sqrt()));
    halfway - end > LONG_TAIL * (1.0 - end)
}
