//! Derivatives of host code by finite differences, each with a step that is searched for.

use super::custom_jvp;
use super::host::{HostArguments, HostFunction, HostResults};
use crate::error::Result;
use crate::hi::{Floats, Lower, flatten};
use crate::ir::{Binary, DType, Data, Host, Primitive, Type, Value, kept, merged};
use crate::run::{Leaf, apply};
use std::sync::Arc;

/// [`on_host`](super::on_host), whose first and second derivatives are found by finite differences.
///
/// Each float in `x` that is differentiated costs at least four more calls of `f`, so capture the data and pass only
/// parameters. A step starts at about 10⁻⁴ of the number. It is shortened while `f` curves too much over it or is not
/// finite, and lengthened while rounding or noise hides the change, up to a sixteenth of the number or 10⁻³ in SI
/// units; from zero, as far as it takes. So `f` may be called a little beyond a bound. A smooth `f64` function gives eight to ten digits.
///
/// ```
/// use covector::{Array, grad, on_host_differenced};
///
/// let gamma = |x: &Array| on_host_differenced(|x| x.mapv(libm::tgamma), x, x);
/// assert_eq!(format!("{:.8}", grad(gamma, 1.0)), "-0.57721566");
/// ```
#[track_caller]
pub fn on_host_differenced<X: HostArguments, Y: Lower, R: HostResults<Y>, F>(
    f: F,
    x: &X,
    like: &Y,
) -> Y
where
    F: Fn(X::Views<'_>) -> R + Send + Sync + 'static,
{
    let ((layout, leaves), (results, _)) = (flatten(x), flatten(like));
    let function = HostFunction::new::<X, Y, R, F>(f, layout, &results);
    results.raise(function.differenced(&leaves, 2))
}

fn are_floats(types: &[Type]) -> Vec<bool> {
    types.iter().map(|ty| ty.dtype.is_float()).collect()
}

impl HostFunction {
    #[track_caller]
    fn call(&self, arguments: &[Leaf]) -> Vec<Leaf> {
        let run = self.run.clone();
        let step = Primitive::Host(Host::new(&self.results, move |operands| run(operands)));
        apply(arguments, |builder, x| builder.push(step, x))
    }

    /// Its results, which can be differentiated `orders` times.
    #[track_caller]
    fn differenced(&self, arguments: &[Leaf], orders: usize) -> Vec<Leaf> {
        let (is_moving, is_moved) = (are_floats(&self.arguments), are_floats(&self.results));
        if orders == 0 || !is_moving.contains(&true) {
            return self.call(arguments);
        }
        let whole = |x: &Floats| merged(&is_moving, &mut x.0.iter().cloned(), arguments);
        let change = |x: &Floats, y: &Floats, steps: &Floats| {
            let positions = (0..arguments.len()).filter(|&j| is_moving[j]);
            let terms = positions.zip(&steps.0).map(|(j, step)| {
                let blocks = self.jacobian(j).differenced(&whole(x), orders - 1);
                Floats(apply([step].into_iter().chain(&blocks), |_, x| {
                    x[1..]
                        .iter()
                        .zip(&y.0)
                        .map(|(&block, y)| times(block, x[0]).reshape(y.shape()))
                        .collect()
                }))
            });
            terms.reduce(|sum, term| sum.zip(Binary::Add, &term)).expect("one is moving")
        };
        let floats = |x: &Floats| Floats(kept(&self.call(&whole(x)), &is_moved));
        let moved = custom_jvp(floats, change, &Floats(kept(arguments, &is_moving))).0;
        if !is_moved.contains(&false) {
            return moved;
        }
        let held = apply(arguments, |_, x| x.iter().map(|x| x.stop_gradient(None)).collect());
        merged(&is_moved, &mut moved.into_iter(), &self.call(&held))
    }

    /// The function that gives, for each float result, the matrix of its slopes by the argument at `position`.
    fn jacobian(&self, position: usize) -> Self {
        let (function, columns) = (self.clone(), self.arguments[position].len());
        let floats = kept(&self.results, &are_floats(&self.results));
        let results =
            Vec::from_iter(floats.iter().map(|ty| Type::new(ty.dtype, &[ty.len(), columns])));
        let is_single =
            floats.iter().chain([&self.arguments[position]]).any(|ty| ty.dtype == DType::F32);
        let run = move |operands: Vec<Data>| {
            let (dtype, numbers) =
                (operands[position].dtype(), operands[position].map_literals(|x| x.value()));
            let at = |numbers: &[f64]| -> Result<Outputs> {
                let mut moved = operands.clone();
                moved[position] = Data::from_f64s(dtype, numbers.iter().copied());
                let results =
                    (function.run)(moved)?.into_iter().filter(|data| data.dtype().is_float());
                Ok(results.map(|data| data.map_literals(|x| x.value())).collect())
            };
            let (centre, mut slopes) = (at(&numbers)?, Vec::new());
            for (j, &x) in numbers.iter().enumerate() {
                let along = &|x: f64| at(&[&numbers[..j], &[x], &numbers[j + 1..]].concat());
                slopes.push(Line { along, x, centre: &centre, is_single }.slopes());
            }
            let block = |(i, ty): (usize, &Type)| {
                let entries =
                    (0..ty.len()).flat_map(|row| slopes.iter().map(move |column| column[i][row]));
                Data::from_f64s(ty.dtype, entries)
            };
            Ok(floats.iter().enumerate().map(block).collect())
        };
        Self { run: Arc::new(run), arguments: self.arguments.clone(), results }
    }
}

/// A matrix times the elements of `step`, as a column.
fn times<'b>(matrix: Value<'b>, step: Value<'b>) -> Value<'b> {
    (matrix * step.reshape(&[step.ty().len()]).cast(matrix.dtype())).sum(&[1])
}

/// The elements of each float result.
type Outputs = Vec<Vec<f64>>;

/// The results as a function of one number, near `x`.
struct Line<'a> {
    along: &'a dyn Fn(f64) -> Result<Outputs>,
    x: f64,
    centre: &'a Outputs,
    is_single: bool,
}

/// The slopes that one step gives.
struct Estimate {
    slopes: Outputs,
    /// The worst error of any result, as a share of how much that result varies over the step. It is infinite if none does.
    error: f64,
    /// Whether the step is too short: no result varies by much more than its rounding.
    is_lost: bool,
}

impl Line<'_> {
    /// How much each step is longer or shorter than the last.
    const FACTOR: f64 = 16.0;
    /// Enough to reach the least and the greatest quantities of physics from a start at zero.
    const MOST_TRIES: usize = 40;
    /// Up to this error an estimate is believed, so that one that is no better ends the search in its direction.
    const PLAUSIBLE: f64 = 1e-3;
    /// The rounding errors that a result is taken to have.
    const ROUNDINGS: f64 = 32.0;
    /// How many steps away the outer points are. With the golden ratio, no period divides both distances.
    const REACH: f64 = 1.618_033_988_749_895;

    fn epsilon(&self) -> f64 {
        if self.is_single { f32::EPSILON.into() } else { f64::EPSILON }
    }

    fn slopes(&self) -> Outputs {
        let size = if self.x.is_normal() { self.x.abs() } else { 1.0 };
        // A power of two is added to the number with little or no rounding.
        let first = (size * self.epsilon().powf(0.25)).log2().floor().exp2();
        let steps = |factor: f64| {
            std::iter::successors(Some(first * factor), move |step| Some(step * factor))
                .take(Self::MOST_TRIES)
        };
        let is_good = |estimate: &Estimate| estimate.error <= 8.0 * self.epsilon().sqrt();
        let mut best = self.estimate(first);
        let mut is_lost = best.is_lost;
        for step in
            steps(1.0 / Self::FACTOR).take_while(|&step| step > 8.0 * self.epsilon() * self.x.abs())
        {
            if is_good(&best) || is_lost {
                break;
            }
            let next = self.estimate(step);
            match next.error < best.error {
                true => best = next,
                false if best.error < Self::PLAUSIBLE || next.is_lost => break,
                false => {}
            }
        }
        // Zero tells nothing of the scale, so from there the step may grow until it shows.
        let longest = (self.x.abs() / 16.0).max(1e-3);
        for step in steps(Self::FACTOR) {
            if is_good(&best) || (step > longest && self.x != 0.0) {
                break;
            }
            let next = self.estimate(step);
            is_lost = next.is_lost;
            // Where a function is flat, a kink further away must not lend it a slope.
            match next.error < best.error
                && (next.error < Self::PLAUSIBLE || best.error.is_finite())
            {
                true => best = next,
                false if !is_lost => break,
                false => {}
            }
        }
        best.slopes
    }

    /// Five-point central differences, or three-point one-sided ones where the function fails on one side.
    fn estimate(&self, step: f64) -> Estimate {
        let outer = self.x.abs() + Self::REACH * step;
        let reach =
            (if self.is_single { f64::from(outer as f32) } else { outer } - self.x.abs()) / step;
        let failed = |_| self.centre.iter().map(|y| vec![f64::NAN; y.len()]).collect();
        let around: [Outputs; 4] = [-reach, -1.0, 1.0, reach]
            .map(|k| (self.along)(self.x + k * step).unwrap_or_else(failed));
        let (mut slopes, mut worst, mut is_lost) = (Vec::new(), None::<f64>, true);
        for (i, centre) in self.centre.iter().enumerate() {
            let (mut own, mut error, mut variation) = (Vec::new(), 0.0_f64, 0.0_f64);
            for (row, &y) in centre.iter().enumerate() {
                let changes = around.each_ref().map(|outputs| outputs[i][row] - y);
                let (change, truncation) = linear_part(changes, reach);
                own.push(change / step);
                // A result that is not finite to begin with, such as missing data, says nothing of the step.
                if y.is_finite() {
                    let size = changes
                        .iter()
                        .filter(|x| x.is_finite())
                        .fold(0.0, |size, x| x.abs().max(size));
                    let rounding = self.epsilon() * y.abs();
                    is_lost &= change.is_finite()
                        && Self::PLAUSIBLE * size <= 2.0 * Self::ROUNDINGS * rounding;
                    variation = variation.max(size);
                    error = error.max(if change.is_finite() {
                        truncation + Self::ROUNDINGS * rounding
                    } else {
                        f64::INFINITY
                    });
                }
            }
            if variation > 0.0 || error.is_infinite() {
                worst = Some(worst.unwrap_or(0.0).max(error / variation));
            }
            slopes.push(own);
        }
        Estimate { slopes, error: worst.unwrap_or(f64::INFINITY), is_lost }
    }
}

/// The slope of a function times the step, and a bound on what its curvature adds to that. It changes by these amounts at
/// `−reach`, −1, 1 and `reach` steps.
fn linear_part([far_left, left, right, far_right]: [f64; 4], reach: f64) -> (f64, f64) {
    let one_sided = |near: f64, far: f64| {
        let quadratic = (far - reach * near) / (reach * reach - reach);
        (near - quadratic, quadratic.abs())
    };
    match ((far_left + left).is_finite(), (right + far_right).is_finite()) {
        (false, true) => one_sided(right, far_right),
        (true, false) => one_sided(-left, -far_left),
        _ => {
            let (near, spread) = ((right - left) / 2.0, reach * reach - 1.0);
            let cubic = ((far_right - far_left) / (2.0 * reach) - near) / spread;
            let quartic =
                ((far_left + far_right) / (reach * reach) - (left + right)) / (2.0 * spread);
            (near - cubic, cubic.abs() + quartic.abs())
        }
    }
}
