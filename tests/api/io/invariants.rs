//! Reading a file checks the invariant of each type in the value.

use crate::files::{assert_refused, folder};
use crate::harness::{check, on_every_device};
use covector::integrate::{CubicSpline, rk4};
use covector::io::{csv, npz, safetensors, validated};
use covector::solve::Adam;
use covector::tree::Record;
use covector::types::*;
use covector::units::*;
use covector::*;
use std::path::Path;

/// Saves `value` with `array` in place of the one at `position`, and reads that back.
fn forged<T: Lower>(path: &Path, value: &T, position: usize, array: impl Lower) -> Result<T> {
    let (mut leaves, mut replacement) = (Vec::new(), Vec::new());
    let meta = value.lower(&mut leaves);
    array.lower(&mut replacement);
    leaves[position] = replacement.remove(0);
    safetensors::write(path, &T::raise(&meta, &mut leaves.into_iter()))?;
    safetensors::read_like(path, value)
}

#[test]
fn stock_types_refuse_what_they_could_never_hold() {
    let path = &folder("invariants/stock").join("a");
    let (pair, knots) = (Array::from([1.0, 2.0]), Array::from([0.0, 1.0, 3.0]));
    on_every_device(|| {
        let masses = (Rotation::<f64>::identity(), vec![Positive::new(&(&pair * KG)); 3]);
        let message = "the `Positive` that holds `1.1` is not valid: it has a negative number";
        assert_refused(forged(path, &masses, 2, Array::from([1.0, -2.0])), "a", message);
        let pose = Pose::<f64>::identity();
        assert_refused(forged(path, &pose, 0, <Array>::zeros([4])), "a", "a zero quaternion");
        let weights = Quantized::new(&pair, 3);
        assert_refused(forged(path, &weights, 0, Array::from([1, -4])), "a", "too many bits");
        for scale in [-1.0, f64::NAN] {
            assert_refused(forged(path, &weights, 1, Array::scalar(scale)), "a", "its scale");
        }
        let spline = CubicSpline::new(&knots, &knots);
        assert_refused(
            forged(path, &spline, 0, knots.flip(0)).map(drop),
            "a",
            "do not strictly increase",
        );
        let report = rk4(|_: &Array, x: &Array| x.clone(), &pair, &pair, 1).report;
        assert_refused(forged(path, &report, 0, Array::scalar(4)), "a", "status is unknown");
        let state = Adam::new(Array::scalar(1.0)).init(&pair);
        assert_refused(forged(path, &state, 3, Array::scalar(-1)), "a", "count of steps");
    });
}

#[test]
fn a_quaternion_is_scaled_to_unit_length_only_if_it_is_off() {
    let path = &folder("invariants/rotation").join("a");
    on_every_device(|| {
        let turns = Rotation::from_vector(&Key::new(1).normal::<f64>([50, 3]));
        let exact = turns.quaternion().to_vec();
        let same = forged(path, &turns, 0, turns.quaternion().clone()).unwrap();
        assert_eq!(same.quaternion().to_vec(), exact);
        for length in [1e-200, 1.0 + 1e-9, 1e200] {
            let scaled = forged(path, &turns, 0, length * turns.quaternion()).unwrap();
            check(scaled.quaternion(), &exact);
        }
    });
}

#[derive(Debug, HiType, Record)]
#[hi(validate = Self::ordered)]
struct Bounds {
    low: Array,
    high: Array,
}

impl Bounds {
    fn ordered(&mut self) -> Result<(), String> {
        let crossed = self.high.less(&self.low).any().item();
        if crossed { Err(format!("{} is above {}", self.low, self.high)) } else { Ok(()) }
    }
}

/// Its `Lower` is handwritten, and it has both a hook and a field with one.
#[derive(Debug)]
struct Shares(Positive);

impl Lower for Shares {
    type Meta = <Positive as Lower>::Meta;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta {
        self.0.lower(leaves)
    }

    fn raise(meta: &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        validated(Self(Lower::raise(meta, leaves)), |Self(shares)| {
            *shares = Positive::new(&(shares.value() / shares.value().sum()));
            Ok::<(), Error>(())
        })
    }
}

#[test]
fn every_reader_calls_a_users_hook_and_no_transform_does() {
    let path = &folder("invariants/own").join("a");
    on_every_device(|| {
        let crossed = Bounds { low: Array::from([2.0]), high: Array::from([1.0]) };
        let problem = "it holds no valid `Bounds`: [2] is above [1]";
        csv::write(path, &crossed).unwrap();
        assert_refused(csv::read::<Bounds>(path), "a", problem);
        npz::write(path, &crossed).unwrap();
        assert_refused(npz::read::<Bounds>(path), "a", problem);
        safetensors::write(path, &crossed).unwrap();
        assert_refused(safetensors::read::<Bounds>(path), "a", problem);
        assert_refused(safetensors::read_like(path, &crossed), "a", "[2] is above [1]");
        assert_eq!(safetensors::read::<Tree>(path).unwrap()["low"].to_vec(), [2.0]);
        check(&vmap(|x: &Bounds| &x.high - &x.low, &crossed), &[-1.0]);

        let shares = Shares(Positive::new(&Array::from([1.0, 3.0])));
        assert_refused(forged(path, &shares, 0, -shares.0.value()), "a", "a negative number");
        assert_refused(forged(path, &shares, 0, Array::from([0.0, 1.0])), "a", "above 0");
        safetensors::write(path, &shares).unwrap();
        let loss = |x: &Array| (x * safetensors::read_like(path, &shares).unwrap().0.value()).sum();
        check(&grad(loss, <Array>::ones([2])), &[0.25, 0.75]);
    });
}
