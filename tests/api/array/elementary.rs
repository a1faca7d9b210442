//! The elementary functions against libm, over their whole range and at their special points.
//!
//! Run with `--nocapture` to see each one's worst error.

use crate::harness::{Random, assert_near, compiled_devices, numbers};
use covector::{Array, Device, Float, jit, stack, with_device};
use std::ops::Div;

/// libm is itself up to one unit off in `f64`, so this is not far above the true error.
const MOST_ULPS: f64 = 4.0;

struct Width {
    name: &'static str,
    digits: i32,
    tiny: f64,
    huge: f64,
    round: fn(f64) -> f64,
    from_bits: fn(u64) -> f64,
}

const SINGLE: Width = Width {
    name: "f32",
    digits: 24,
    tiny: f32::MIN_POSITIVE as f64,
    huge: f32::MAX as f64,
    round: |x| f64::from(x as f32),
    from_bits: |bits| f32::from_bits(bits as u32).into(),
};

const DOUBLE: Width = Width {
    name: "f64",
    digits: 53,
    tiny: f64::MIN_POSITIVE,
    huge: f64::MAX,
    round: |x| x,
    from_bits: f64::from_bits,
};

impl Width {
    fn special(&self) -> Vec<f64> {
        let positive = [
            0.0,
            self.tiny / 8.0,
            self.tiny,
            0.5,
            1.0,
            2.0,
            2.5,
            3.0,
            1000.0,
            self.huge,
            f64::INFINITY,
        ];
        positive.iter().flat_map(|&x| [x, -x]).chain([f64::NAN]).collect()
    }

    /// Any bits, moderate numbers, numbers near ±1, and numbers near multiples of π/2.
    fn samples(&self, random: &mut Random) -> Vec<f64> {
        let mut sample = |kind: usize| match kind % 8 {
            0 | 1 => (self.from_bits)(random.bits()),
            2 => random.between(-1.0, 1.0),
            3 => random.between(-8.0, 8.0),
            4 => random.between(-1.1, 1.1) * self.huge.ln(),
            5 => (1.0 + random.between(-1.0, 1.0).powi(21)) * random.between(-1.0, 3.0).signum(),
            6 => random.between(0.0, 30.0).exp2().round() * std::f64::consts::FRAC_PI_2,
            _ => random.between(-60.0, 60.0).exp2(),
        };
        // The f64 and the f32 that are nearest to a multiple of π/2.
        let hardest = [6_381_956_970_095_103.0 * 2_f64.powi(797), 16_367_173.0 * 2_f64.powi(72)];
        (0..80_000).map(&mut sample).chain(hardest).map(self.round).collect()
    }

    /// In units in the last place of `expected`, or of `floor` if that is more.
    fn ulps(&self, got: f64, expected: f64, floor: f64) -> f64 {
        let rounded = (self.round)(expected);
        if got.is_nan() || !rounded.is_finite() || rounded.abs().max(floor) == 0.0 {
            let same = got.to_bits() == rounded.to_bits() || (got.is_nan() && rounded.is_nan());
            let underflows = expected != 0.0 && expected.abs() < self.tiny && got.abs() < self.tiny;
            return if same || underflows { 0.0 } else { f64::INFINITY };
        }
        let binade = expected.abs().max(self.tiny).max(floor).log2().floor().min(1023.0).exp2();
        (got - expected).abs() / binade * 2_f64.powi(self.digits - 1)
    }
}

fn check_accuracy<E: Float + Into<f64>>(
    name: &str,
    width: &Width,
    f: fn(&Array<E>, &Array<E>) -> Array<E>,
    exact: fn(f64, f64) -> f64,
) {
    // Near their roots, these are differences of larger terms.
    let floor = if ["lgamma", "logaddexp"].contains(&name) { 1.0 } else { 0.0 };
    let (special, random) = (width.special(), &mut Random(11));
    let mut pairs: Vec<_> =
        special.iter().flat_map(|&a| special.iter().map(move |&b| (a, b))).collect();
    let (firsts, mut seconds) = (width.samples(random), width.samples(random));
    pairs.extend(firsts.iter().copied().zip(seconds.iter().copied()));
    seconds.rotate_left(1);
    pairs.extend(firsts.into_iter().zip(seconds));
    let column =
        |pick: fn(&(f64, f64)) -> f64| pairs.iter().map(pick).collect::<Array>().cast::<E>();
    let (a, b) = with_device(Device::Cpu, || (column(|pair| pair.0), column(|pair| pair.1)));

    for device in compiled_devices() {
        // Vulkan devices may flush subnormal numbers to zero.
        let flushed = |x: f64| device != Device::Cpu && x != 0.0 && x.abs() < width.tiny;
        let results = numbers(&with_device(device, || f(&a, &b))).into_iter().zip(&pairs);
        let errors =
            results.filter(|(_, (a, b))| ![*a, *b, exact(*a, *b)].into_iter().any(flushed));
        let errors = errors.map(|(got, &(a, b))| (width.ulps(got, exact(a, b), floor), a, b, got));
        let (ulps, a, b, got) = errors.max_by(|x, y| x.0.total_cmp(&y.0)).unwrap();
        println!("{name} {} on {device}: {ulps:.2} ulps", width.name);
        assert!(
            ulps <= MOST_ULPS,
            "{name}({a:e}, {b:e}) in {} on {device} is {got:e}, not {:e}",
            width.name,
            exact(a, b)
        );
    }
}

fn log_add_exp(a: f64, b: f64) -> f64 {
    a.max(b) + libm::log1p(libm::exp(if a == b { 0.0 } else { -(a - b).abs() }))
}

/// As in Python, it has the sign of the divisor. Its zero has none.
fn floored_remainder(a: f64, b: f64) -> f64 {
    let rest = libm::fmod(a, b);
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest + 0.0 }
}

macro_rules! accuracy {
    ($($name:ident $(($b:ident))?: $exact:expr;)*) => {$(
        #[test]
        fn $name() {
            let exact = |a, _b| { $(let $b = _b;)? $exact(a $(, $b)?) };
            check_accuracy::<f32>(stringify!($name), &SINGLE, |a, _b| { $(let $b = _b;)? a.$name($($b)?) }, exact);
            check_accuracy::<f64>(stringify!($name), &DOUBLE, |a, _b| { $(let $b = _b;)? a.$name($($b)?) }, exact);
        }
    )*};
}

accuracy! {
    abs: f64::abs;
    sign: |x: f64| if x == 0.0 { x } else { x.signum() };
    floor: f64::floor;
    ceil: f64::ceil;
    round: f64::round_ties_even;
    sqrt: f64::sqrt;
    cbrt: libm::cbrt;
    exp: libm::exp;
    expm1: libm::expm1;
    log: libm::log;
    log1p: libm::log1p;
    log2: libm::log2;
    log10: libm::log10;
    sin: libm::sin;
    cos: libm::cos;
    tan: libm::tan;
    asin: libm::asin;
    acos: libm::acos;
    atan: libm::atan;
    sinh: libm::sinh;
    cosh: libm::cosh;
    tanh: libm::tanh;
    asinh: libm::asinh;
    acosh: |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) };
    atanh: libm::atanh;
    rsqrt: |x: f64| 1.0 / x.sqrt();
    sigmoid: |x: f64| if x < 0.0 { libm::exp(x) / (1.0 + libm::exp(x)) } else { 1.0 / (1.0 + libm::exp(-x)) };
    softplus: |x| log_add_exp(x, 0.0);
    erf: libm::erf;
    lgamma: libm::lgamma;
    logaddexp(b): log_add_exp;
    pow(b): libm::pow;
    atan2(b): libm::atan2;
    hypot(b): libm::hypot;
    div(b): |a, b| a / b;
    remainder(b): floored_remainder;
}

#[test]
fn exact_cases_are_exact() {
    for device in compiled_devices() {
        with_device(device, || {
            let (whole, tens) = (
                <Array>::arange(23),
                (0..23).map(|k| format!("1e{k}").parse().unwrap()).collect::<Array>(),
            );
            assert_eq!(tens.log10().to_vec(), whole.to_vec());
            assert_eq!(Array::scalar(2.0).pow(&whole).log2().to_vec(), whole.to_vec());
            assert_eq!(whole.powi::<3>().cbrt().to_vec(), whole.to_vec());
            assert_eq!(
                Array::from([3.0, 5.0]).hypot(Array::from([4.0, 12.0])).to_vec(),
                [5.0, 13.0]
            );
        });
    }
}

/// Signs are set by bit operations, which a driver has miscompiled where they feed a select.
#[test]
fn signs_survive_a_select() {
    fn selections<E: Float>((x, y): &(Array<E>, Array<E>)) -> Array<E> {
        let signed = [x.sign(), x.tanh(), x.cbrt(), x.atan2(y), x.pow(y.round()), -x.abs()];
        let mask = (x * y).sin().greater(0.0);
        let choices = signed
            .iter()
            .flat_map(|s| [mask.select(s, x), mask.select(y, s), mask.select(s, x.abs())]);
        stack(0, choices)
    }
    let double = (Random(1).array(&[200], -2.0, 2.0), Random(2).array(&[200], -2.0, 2.0));
    let expected = numbers(&with_device(Device::Reference, || selections(&double)));
    for device in compiled_devices() {
        with_device(device, || {
            let single = (double.0.cast::<f32>(), double.1.cast());
            for results in [numbers(&jit(selections)(&double)), numbers(&jit(selections)(&single))]
            {
                let ratios: Vec<_> = results.iter().zip(&expected).map(|(a, b)| a / b).collect();
                assert_near(&ratios, &vec![1.0; ratios.len()], 1e-6, "the ratio to the reference");
            }
        });
    }
}
