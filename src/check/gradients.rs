//! A test of derivatives against finite differences, and of each mode against the other.

use super::ladder::Ladder;
use super::largest;
use super::path::Path;
use crate::array::Array;
use crate::error::{Error, Result, Site, checked};
use crate::hi::{
    Argument, Floats, HiType, Layout, Linear, Lower, flatten, numbers, sizes, tangent_layout,
};
use crate::ir::DType;
use crate::random::Key;
use crate::transform::{Chart, jvp, vjp};
use std::cell::LazyCell;
use std::panic::Location;

/// The longest step, as a share of each input. Each further one is a quarter of the last.
const FIRST_STEP: f64 = 1.0 / 16.0;

/// A function with one number for its result is tested along the steepest of this many directions.
const DIRECTIONS: i64 = 8;

/// Tests the derivatives of `f` at `x`, along a random direction in each array of `x`.
///
/// Forward mode must match finite differences, to 1 part in 10⁶, or in 200 if anything is in `f32`.
/// Reverse mode must then be its adjoint: `⟨w, Jt⟩ = ⟨Jᵀw, t⟩`. Steps are relative to each number,
/// so units do not matter, but a number far below its usual size is barely tested. To
/// test second derivatives, pass a function that takes a gradient.
///
/// # Errors
/// The first disagreement, or any error in `f` at `x`. A kink near `x` does no harm, but several at `x` itself
/// may show as a disagreement.
///
/// ```
/// use covector::{Array, check_grads, stop_gradient};
///
/// let x = Array::from([1.0, 2.0]);
/// assert!(check_grads(|x: &Array| x * x.sin(), &x).is_ok());
/// assert!(check_grads(|x: &Array| x * stop_gradient(x), &x).is_err());
/// ```
#[track_caller]
pub fn check_grads<X: HiType, Y: HiType>(f: impl Fn(&X) -> Y, x: impl Argument<X>) -> Result<()> {
    let x = &*x.lend();
    check_grads_at(f, x, Location::caller())
}

pub(super) fn check_grads_at<X: HiType, Y: HiType>(
    f: impl Fn(&X) -> Y,
    x: &X,
    at: Site,
) -> Result<()> {
    checked(|| Probe::new(&f, x, at).check())?
}

struct Probe<'a, X: HiType, Y> {
    f: &'a dyn Fn(&X) -> Y,
    x: &'a X,
    y: Y,
    step: Layout<<X::Tangent as Lower>::Meta>,
    /// The least precision that `f` computes in.
    dtype: DType,
    at: Site,
}

impl<'a, X: HiType, Y: HiType> Probe<'a, X, Y> {
    fn new(f: &'a dyn Fn(&X) -> Y, x: &'a X, at: Site) -> Self {
        let chart = Chart::new("check_grads", |x| (f(x), ()), x);
        let dtype = if chart.computes_in(DType::F32) { DType::F32 } else { DType::F64 };
        Self { f, x, y: f(x), step: chart.step, dtype, at }
    }

    fn failure<T>(&self, problem: String) -> Result<T> {
        Err(Error::Disproved { operation: "check_grads", problem, at: self.at })
    }

    fn check(&self) -> Result<()> {
        let (_, pullback) = vjp(self.f, self.x);
        let (change, sizes) = (tangent_layout(&self.y), magnitudes(self.x, self.at));
        let (dual, _) = flatten(&change.zeros::<Y::Tangent>().dual(&<Array>::zeros([])));
        let outputs = magnitudes(&self.y, self.at).concat();
        let finite: Vec<_> =
            outputs.iter().map(|&size| if size.is_finite() { size } else { 0.0 }).collect();
        for (input, size) in sizes.iter().enumerate() {
            // A zero has no size of its own, so it takes the least of the others.
            let usual = size
                .iter()
                .copied()
                .filter(|size| size.is_normal())
                .reduce(f64::min)
                .unwrap_or(1.0);
            let key = Key::new(input as u64);
            let along = |key: &Key| {
                let own = size.iter().zip(signs(key, size.len()));
                let mut direction: Vec<_> =
                    sizes.iter().map(|size| vec![0.0; size.len()]).collect();
                direction[input] = own
                    .map(|(&size, sign)| sign * if size.is_normal() { size } else { usual })
                    .collect();
                let tangent = self.step.with_numbers(direction.concat());
                let slopes = numbers(&jvp(self.f, self.x, &tangent).1, self.at);
                (direction, tangent, slopes)
            };
            // The terms of a scalar's slope may cancel along one direction, and leave mostly rounding error.
            let tries = if outputs.len() == 1 && size.len() > 1 { DIRECTIONS } else { 1 };
            let others = (1..tries).map(|number| along(&key.fold_in(-number)));
            let (direction, tangent, slopes) = others.fold(along(&key), |best, next| {
                if largest(&next.2.concat()) > largest(&best.2.concat()) { next } else { best }
            });
            self.check_slopes(input, &tangent, &slopes, &outputs)?;

            // Each array of the output is weighted to count about as much as the others.
            let weigh = |(i, slopes): (usize, &Vec<f64>)| {
                let size = Some(largest(slopes))
                    .filter(|size| (1e-30..1e30).contains(size))
                    .unwrap_or(1.0);
                signs(&key.fold_in(i as i64), slopes.len()).map(|sign| sign / size).collect()
            };
            let weights: Vec<Vec<_>> = slopes.iter().enumerate().map(weigh).collect();
            let pulled = numbers(&pullback.pull(&dual.with_numbers(weights.concat())), self.at);
            let ([forward, a], [reverse, b]) =
                (dot(&weights.concat(), &slopes.concat()), dot(&pulled[input], &direction[input]));
            let rounding = 1e3 * self.dtype.epsilon() * dot(&weights.concat(), &finite)[1];
            let agree =
                (forward - reverse).abs() <= self.dtype.epsilon().sqrt() * (a + b) + rounding;
            if !agree {
                return self.failure(format!(
                    "along array {input} of the input, ⟨w, Jt⟩ is {forward:e} in forward mode, but {reverse:e} in reverse mode"
                ));
            }
        }
        Ok(())
    }

    /// Central differences of fourth order along `tangent`, from the longest step to the shortest.
    fn differences(&self, tangent: &X::Tangent) -> Vec<Differences> {
        let steps = std::iter::successors(Some(FIRST_STEP), |step| Some(step / 4.0));
        let at_step = |step: f64| {
            let moved = |k: f64| {
                let y = || (self.f)(&self.x.retract(&tangent.scale(k * step)));
                checked(|| numbers(&self.y.local(&y()), self.at)).map(|x| x.concat())
            };
            // A long step may leave the function's domain.
            let [Ok(a), Ok(b), Ok(c), Ok(d)] = [-2.0, -1.0, 1.0, 2.0].map(moved) else {
                return None;
            };
            let estimate = |i: usize| (8.0 * (c[i] - b[i]) - (d[i] - a[i])) / (12.0 * step);
            Some(Differences { step, estimates: (0..a.len()).map(estimate).collect() })
        };
        steps.take_while(|&step| step > 1e3 * self.dtype.epsilon()).filter_map(at_step).collect()
    }

    /// The function and its derivative on a short path along `tangent`.
    fn path(&self, tangent: &X::Tangent) -> Option<Path> {
        let change = |step: &X::Tangent| self.y.local(&(self.f)(&self.x.retract(step)));
        Path::new(self.dtype, |step| {
            let (changes, slopes) = checked(|| jvp(change, tangent.scale(step), tangent)).ok()?;
            Some([numbers(&changes, self.at).concat(), numbers(&slopes, self.at).concat()])
        })
    }

    /// Each of the `slopes` must match the differences or the path, unless its output, of these `sizes`, is infinite.
    fn check_slopes(
        &self,
        input: usize,
        tangent: &X::Tangent,
        slopes: &[Vec<f64>],
        sizes: &[f64],
    ) -> Result<()> {
        let (differences, path) = (self.differences(tangent), LazyCell::new(|| self.path(tangent)));
        let mut positions = 0..;
        for (output, slopes) in slopes.iter().enumerate() {
            let steepest = largest(slopes);
            let floor = 1e-3 * steepest;
            for ((i, &slope), position) in slopes.iter().enumerate().zip(&mut positions) {
                let estimates = differences.iter().map(|d| (d.step, d.estimates[position]));
                let ladder = Ladder::new(estimates, sizes[position], self.dtype);
                let confirms = |path: &Path| {
                    path.confirms(position, slope, sizes[position], [floor, steepest])
                };
                if sizes[position].is_infinite()
                    || ladder.confirms(slope, floor)
                    || path.as_ref().is_some_and(confirms)
                {
                    continue;
                }
                return self.failure(format!(
                    "along array {input} of the input, element {i} of array {output} of the output \
                     has the derivative {slope:e}, but finite differences give {:e}",
                    ladder.steadiest()
                ));
            }
        }
        Ok(())
    }
}

/// An estimate of the derivative of each number of the output, from one length of step.
struct Differences {
    step: f64,
    estimates: Vec<f64>,
}

/// The size of each number of `value`, as its tangent measures it.
pub(super) fn magnitudes<X: HiType>(value: &X, at: Site) -> Vec<Vec<f64>> {
    let floats = Floats::of(value);
    let is_direct = flatten(&floats).0.types == tangent_layout(value).types;
    let own = numbers(&floats, at).concat();
    let (mut first, second) =
        (sizes(value, 1.0 / 1024.0, at), sizes(value, 1.0 / 100.0, at).concat());
    for (i, size) in first.iter_mut().flatten().enumerate() {
        // Where shrinking does not move the value, as for an angle, there is only rounding error.
        let is_steady = *size > 0.0 && (*size / second[i] - 1.0).abs() < 0.05;
        if !is_steady {
            *size = if is_direct { own[i].abs() } else { 1.0 };
        }
    }
    first
}

/// Random numbers of either sign, from ½ to 1 in size.
pub(super) fn signs(key: &Key, count: usize) -> impl Iterator<Item = f64> + use<> {
    let draws = key.uniform::<f32>([count]).to_vec().into_iter().map(|u| f64::from(u) - 0.5);
    draws.map(|x| x + 0.5_f64.copysign(x))
}

/// The sum of the products, and of their magnitudes.
fn dot(a: &[f64], b: &[f64]) -> [f64; 2] {
    a.iter().zip(b).fold([0.0; 2], |[sum, size], (a, b)| [sum + a * b, size + (a * b).abs()])
}
