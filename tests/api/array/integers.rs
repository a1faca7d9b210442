//! Integer arrays against Rust's own arithmetic.

use crate::harness::{Random, check, failure, on_every_device};
use covector::*;

macro_rules! against_rust {
    ($name:ident, $I:ty) => {
        #[test]
        fn $name() {
            let mut random = Random(9);
            let edges = [<$I>::MIN, <$I>::MIN + 1, -7, -1, 1, 2, 7, <$I>::MAX];
            let values: Vec<_> =
                edges.into_iter().chain((0..8).map(|_| random.bits() as $I)).collect();
            let pairs: Vec<_> =
                values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).collect();
            let expected = pairs.iter().flat_map(|&(a, b)| {
                let below = a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
                let quotient = a.wrapping_div(b) - <$I>::from(below);
                let (sum, rest) = (a.wrapping_add(b), a.wrapping_sub(quotient.wrapping_mul(b)));
                let chosen = if a < b { (a & b) | !sum } else { a };
                [
                    sum,
                    a.wrapping_mul(b),
                    (3 as $I).wrapping_sub(a),
                    a.wrapping_abs(),
                    a.signum(),
                    a.max(b),
                    a ^ b,
                    quotient,
                    rest,
                    chosen,
                ]
            });
            let expected: Vec<_> = expected.collect();
            let all = |(a, b): &(Array<$I>, Array<$I>)| {
                let chosen = a.less(b).select((a & b) | !(a + b), a);
                stack(
                    1,
                    [
                        a + b,
                        a * b,
                        3 - a,
                        a.abs(),
                        a.sign(),
                        a.maximum(b),
                        a ^ b,
                        a.floor_divide(b),
                        a.remainder(b),
                        chosen,
                    ],
                )
            };
            on_every_device(|| {
                let (a, b): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
                assert_eq!(jit(all)(&(a.into(), b.into())).to_vec(), expected);
                let x = Array::from(values.clone());
                let total = values.iter().fold(0, |sum: $I, &x| sum.wrapping_add(x));
                assert_eq!(
                    [x.sum(), x.cumsum(0).slice(s![-1]), x.min(), x.max()].map(|x| x.item()),
                    [total, total, <$I>::MIN, <$I>::MAX]
                );
                assert_eq!(
                    x.cast::<f32>().to_vec(),
                    values.iter().map(|&x| x as f32).collect::<Vec<_>>()
                );
                assert_eq!(
                    x.cast::<f64>().to_vec(),
                    values.iter().map(|&x| x as f64).collect::<Vec<_>>()
                );
            });
        }
    };
}
against_rust!(thirty_two_bits, i32);
against_rust!(sixty_four_bits, i64);

#[test]
fn a_cast_keeps_the_number_or_fails() {
    on_every_device(|| {
        let x = Array::from([-2_147_483_648.9, -0.9, 2.5, 2_147_483_647.9]);
        assert_eq!(x.cast::<i32>().to_vec(), [i32::MIN, 0, 2, i32::MAX]);
        assert_eq!(
            Array::from([-9e18, 2_f64.powi(40) + 1.5]).cast::<i64>().to_vec(),
            [-9_000_000_000_000_000_000, (1 << 40) + 1]
        );
        for wrong in [2_147_483_648.0, -2_147_483_649.0, f64::NAN, f64::INFINITY] {
            assert!(
                failure(|| Array::from([0.0, wrong]).cast::<i32>())
                    .contains("outside the range of i32")
            );
        }
        assert!(
            failure(|| Array::scalar(1_i64 << 31).cast::<i32>())
                .contains("outside the range of i32")
        );
        assert!(
            failure(|| Array::scalar(2_f32.powi(63)).cast::<i64>())
                .contains("outside the range of i64")
        );
    });
}

#[test]
fn large_integers_stay_exact() {
    let large = (1_i64 << 60) + 1;
    on_every_device(|| {
        assert_eq!((Array::full([2], large) + large).to_string(), format!("[{0}, {0}]", 2 * large))
    });
}

#[test]
fn integers_ride_through_a_derivative() {
    on_every_device(|| {
        let f = |(x, counts): &(Array, Array<i32>)| {
            // An integer may be read, since it has no derivative to lose.
            let largest = x.argmax().item() as usize;
            (x * counts.cast::<f64>()).sum()
                + x.index_axis(0, largest)
                + x.cast::<i32>().sum().cast::<f64>()
        };
        let (slopes, ()) = grad(f, &(Array::from([0.5, 1.5]), Array::from([2, 3])));
        check(&slopes, &[2.0, 4.0]);
    });
}
