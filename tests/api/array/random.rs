//! Keys and random arrays.

use crate::harness::{assert_near, compiled_devices, on_every_device};
use covector::*;

/// The first of the generator's published test vectors: a key and a counter of zeros.
#[test]
fn the_bits_are_those_of_threefry() {
    let words: [u64; 2] = [0x6B20_0159, 0x99BA_4EFE];
    on_every_device(|| {
        let expected = ((words[0] >> 5) << 26 | words[1] >> 6) as f64 / 2_f64.powi(53);
        assert_eq!(Key::new(0).uniform::<f64>([]).item(), expected);
    });
}

#[test]
fn every_device_draws_the_same() {
    let draw = || {
        let key = Key::new(u64::MAX - 5).fold_in(-3).split::<2>()[1].fold_in(1_i64 << 40);
        let exact = (
            key.uniform::<f32>([3, 99]).to_vec(),
            key.uniform::<f64>([99]).to_vec(),
            key.integers([99], -5..i32::MAX).to_vec(),
        );
        (exact, key.normal::<f64>([99]).to_vec())
    };
    let expected = with_device(Device::Reference, draw);
    for device in compiled_devices() {
        let (exact, normal) = with_device(device, draw);
        assert_eq!(exact, expected.0);
        assert_near(&normal, &expected.1, 1e-15, "normal numbers");
    }
}

#[test]
fn the_distributions_are_right() {
    const N: usize = 200_000;
    let [a, b, c] = Key::new(3).split();
    let (uniform, normal, dice) =
        (a.uniform::<f32>([N]).cast::<f64>(), b.normal::<f64>([N]), c.integers([N], 1..7));
    assert_eq!((dice.min().item(), dice.max().item()), (1, 6));
    // Each of these is uniform, if the draws are what they should be.
    let normal = 0.5 + 0.5 * (normal / 2_f64.sqrt()).erf();
    for x in [uniform.clone(), normal.clone(), (dice.cast::<f64>() - 1.0 + &uniform) / 6.0] {
        let distance = (x.sort(0) - Array::linspace(0.0, 1.0, N)).abs().max().item();
        assert!(distance * (N as f64).sqrt() < 1.95, "Kolmogorov's test fails at 0.1%: {distance}");
    }
    for other in [normal, uniform.roll(0, 1)] {
        let correlation = 12.0 * ((&uniform - 0.5) * (other - 0.5)).mean().item();
        assert!(correlation.abs() * (N as f64).sqrt() < 4.0, "{correlation}");
    }
}

#[test]
fn no_transform_repeats_the_noise() {
    let (key, draw) = (Key::new(1), |key: &Key| key.uniform::<f64>([]));
    let jitted = jit(draw);
    let split: Vec<_> = key.split::<3>().iter().map(|key| jitted(key).item()).collect();
    assert_eq!(vmap(draw, &key.split_stacked(3)).to_vec(), split);
    let folded =
        scan_map(|(), i| ((), draw(&key.fold_in(i))), (), &Array::<i32>::arange(3)).1.to_vec();
    assert_eq!(folded, [0_i64, 1, 2].map(|i| draw(&key.fold_in(i)).item()));

    let mut all =
        [split, folded, vec![draw(&key).item(), draw(&key.fold_in(1_i64 << 32)).item()]].concat();
    all.sort_by(f64::total_cmp);
    assert!(all.windows(2).all(|pair| pair[0] != pair[1]), "{all:?}");
    let (slope, ()) =
        grad(|(x, key): &(Array, Key)| x * draw(key), &(Array::scalar(2.0), key.clone()));
    assert_eq!(slope.item(), draw(&key).item());
}
