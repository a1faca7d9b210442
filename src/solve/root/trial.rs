//! One trial step of Newton's method, as arrays, so that a loop on the host and a `while_loop` can
//! both take it.
//!
//! A step is kept if it shortens the correction that the *old* Jacobian asks for. This is Deuflhard's
//! natural monotonicity test, which needs no scales for the equations.

use super::NAME;
use crate::array::Array;
use crate::composite::{greatest, solve_or_nan};
use crate::error::wrong_argument;
use crate::hi::{Floats, HiType, Lower, flatten, map_leaves, tangent_layout, unpacked};
use crate::ir::{DType, Value};
use crate::run::{Leaf, apply};
use crate::solve::space::jacobian;

/// A point, and the arrays of its [`Progress`].
pub(super) type State<X> = (X, Floats);

#[derive(Clone, Copy)]
pub(super) struct Progress<V> {
    pub jacobian: V,
    /// The equations' values and Newton's step, as columns.
    pub residual: V,
    pub step: V,
    /// The step's length in scales, which is not finite if the Jacobian is singular.
    pub length: V,
    /// The share of the step to try next.
    pub share: V,
    pub iterations: V,
    /// 1 or 0.
    pub converged: V,
}

impl<V> Progress<V> {
    pub fn from_arrays(arrays: impl IntoIterator<Item = V>) -> Self {
        let mut arrays = arrays.into_iter();
        let [jacobian, residual, step, length, share, iterations, converged] =
            std::array::from_fn(|_| arrays.next().expect("a state has every array"));
        Self { jacobian, residual, step, length, share, iterations, converged }
    }

    fn arrays(self) -> [V; 7] {
        let Self { jacobian, residual, step, length, share, iterations, converged } = self;
        [jacobian, residual, step, length, share, iterations, converged]
    }
}

pub(super) struct System<'a, X> {
    pub equations: &'a dyn Fn(&X) -> Floats,
    pub scales: &'a [Leaf],
    pub tolerance: f64,
    /// The relative rounding error of the least precise arithmetic.
    pub epsilon: f64,
}

impl<X: HiType> System<'_, X> {
    pub fn begin(&self, x: X) -> State<X> {
        let arrays = apply(&self.linearised(&x), |_, values| {
            let (jacobian, residual, scales) = (values[0], values[1], values[2]);
            let (step, is_root) =
                (solve_or_nan(jacobian, -residual), greatest(&[residual]).equal(0.0));
            let length = greatest(&[step / scales]).unless(is_root, 0.0);
            let [share, iterations] = [1.0, 0.0].map(|value| length.full_like(value));
            let converged = is_root.cast(length.dtype());
            Progress { jacobian, residual, step, length, share, iterations, converged }
                .arrays()
                .into()
        });
        (x, Floats(arrays))
    }

    /// The state after one trial: at a new point, or at the old one with a shorter step to try.
    pub fn trial(&self, (x, progress): &State<X>) -> State<X> {
        let tangents = tangent_layout(x);
        let step = apply(&progress.0, |_, values| {
            let Progress { step, share, .. } = Progress::from_arrays(values.iter().copied());
            unpacked((share * step).remove_axis(1), &tangents.types)
        });
        let moved = x.retract(&tangents.raise(step));
        let mut arrays = apply(self.linearised(&moved).iter().chain(&progress.0), |_, values| {
            let old = Progress::from_arrays(values[4..].iter().copied());
            let (keep, new) = self.judged(old, [0, 1, 2, 3].map(|i| values[i]));
            let refused = Progress { share: 0.5 * old.share, ..old };
            let chosen = refused
                .arrays()
                .into_iter()
                .zip(new.arrays())
                .map(|(old, new)| old.unless(keep, new));
            chosen.chain([keep]).collect()
        });
        let keep = arrays.split_off(arrays.len() - 1);
        let (layout, old) = flatten(x);
        let chosen =
            apply(keep.iter().chain(&old).chain(&layout.leaves_of(NAME, &moved)), |_, values| {
                let (old, new) = values[1..].split_at(old.len());
                old.iter().zip(new).map(|(old, &new)| old.unless(values[0], new)).collect()
            });
        (layout.raise(chosen), Floats(arrays))
    }

    /// The state after a trial that failed outright.
    pub fn refused(&self, (x, progress): State<X>) -> State<X> {
        let arrays = apply(&progress.0, |_, values| {
            let old = Progress::from_arrays(values.iter().copied());
            Progress { share: 0.5 * old.share, ..old }.arrays().into()
        });
        (x, Floats(arrays))
    }

    /// Whether there is a step left to try, within `limit` steps.
    pub fn goes_on(&self, (_, progress): &State<X>, limit: usize) -> Array<bool> {
        let goes_on = apply(&progress.0, |_, values| {
            let Progress { length, share, iterations, converged, .. } =
                Progress::from_arrays(values.iter().copied());
            let can_move = share.equal(1.0) | !(share * length).less(self.epsilon);
            let is_open = converged.equal(0.0) & iterations.less(limit as f64);
            vec![is_open & can_move & length.less(f64::INFINITY)]
        });
        Lower::raise(&(), &mut goes_on.into_iter())
    }

    /// Whether to keep a trial, and the progress if so.
    fn judged<'b>(
        &self,
        old: Progress<Value<'b>>,
        [jacobian, residual, scales, blur]: [Value<'b>; 4],
    ) -> (Value<'b>, Progress<Value<'b>>) {
        let size = |step: Value<'b>| greatest(&[step / scales]);
        let is_within =
            |tolerance: f64| greatest(&[old.step / (tolerance * scales + blur)]).at_most(1.0);
        let steps = solve_or_nan(jacobian, -Value::concat(&[residual, old.residual], 1));
        let (step, revised) = (steps.narrow(1, 0, 1), steps.narrow(1, 1, 1));
        let is_root = greatest(&[residual]).equal(0.0);
        let length = size(step).unless(is_root, 0.0);

        // Where the Jacobian hardly changes over a step, there is a root within two such steps, by
        // Kantorovich's theorem. Towards a multiple root it keeps changing, and the steps must vanish.
        let is_steady =
            size(revised - old.step).at_most(0.25 * old.length) & length.less(f64::INFINITY);
        let has_vanished = is_within(self.epsilon) & length.at_most(0.9 * old.length);
        let converged = is_root
            | (old.share.equal(1.0) & ((is_within(self.tolerance) & is_steady) | has_vanished));
        let correction = size(solve_or_nan(old.jacobian, residual));
        let is_better =
            correction.less((1.0 - 0.25 * old.share) * old.length) & length.less(f64::INFINITY);

        let cautious = (4.0 * old.share * old.length / length).minimum(1.0);
        let (share, iterations) =
            (cautious.unless(old.share.equal(1.0), 1.0), old.iterations + 1.0);
        let flag = converged.cast(length.dtype());
        (
            converged | is_better,
            Progress { jacobian, residual, step, length, share, iterations, converged: flag },
        )
    }

    /// The Jacobian; then as columns the equations, the scales, and the rounding error of `x`.
    fn linearised(&self, x: &X) -> Vec<Leaf> {
        const SHARE: f64 = 1.0 / 1024.0;
        let (residuals, slopes) = ((self.equations)(x).0, jacobian(NAME, self.equations, x).0);
        let shrunk = map_leaves(x, |x| if x.dtype().is_float() { x * (1.0 - SHARE) } else { x });
        let sizes = flatten(&x.local(&shrunk)).1;
        let [m, n] =
            [&residuals, &sizes].map(|arrays| arrays.iter().map(|x| x.ty().len()).sum::<usize>());
        if m != n || n == 0 {
            let problem = format!(
                "needs as many equations as unknowns, and at least one, but got {m} for {n}"
            );
            wrong_argument(NAME, problem);
        }
        let is_single = residuals.iter().chain(&sizes).all(|x| x.dtype() == DType::F32);
        let dtype = if is_single { DType::F32 } else { DType::F64 };
        apply(slopes.iter().chain(&residuals).chain(self.scales).chain(&sizes), |_, mut values| {
            let mut joined = |count: usize, rows: usize| {
                let arrays = values.split_off(..count).expect("an operand").iter();
                let parts = arrays.map(|x| x.cast(dtype).reshape(&[rows, x.ty().len() / rows]));
                Value::concat(&Vec::from_iter(parts), 1).adjoint()
            };
            let (jacobian, residual) = (joined(slopes.len(), n), joined(residuals.len(), 1));
            let (scales, sizes) =
                (joined(self.scales.len(), 1), joined(sizes.len(), 1).abs() / SHARE);
            vec![
                jacobian,
                residual,
                scales,
                16.0 * self.epsilon * sizes.unless(!sizes.less(f64::INFINITY), 0.0),
            ]
        })
    }
}
