//! A damped Newton iteration on a few parameters, as a loop of the program.
//!
//! For a fit the curvature is `JᵀJ`, which makes it the Levenberg-Marquardt method. The damping follows
//! Nielsen's rule, and is measured against the largest diagonal that the curvature has had.

use crate::array::Array;
use crate::control::while_loop;
use crate::error::{Error, checked, or_fail};
use crate::hi::{Floats, HiType, map_leaves, packed, unpacked};
use crate::ir::{DType, Decomposition, Factors, Program, Solve, Type, Value};
use crate::run::{Leaf, apply};
use crate::solve::bounds::Bounds;
use crate::solve::space::{jacobian, masked};
use crate::solve::staged::filled;
use crate::solve::unknowns::{SHRINKAGE, Unknowns};

const MOST_PARAMETERS: usize = 16;
/// A lane that needs more trials goes to the host, so that the others need not wait for it.
const MOST_TRIALS: usize = 40;
const FIRST_DAMPING: f64 = 1e-4;
/// A step may leave no parameter with less than this share of its effect.
const LOST: f64 = 1e-2;

/// Whether the loop can minimise the result of a `program` of the `start` and of other values. It cannot
/// catch an error at a trial point, as the host does.
pub(in crate::solve) fn suits(program: &Program, start: &Unknowns) -> bool {
    let late = Vec::from_iter((0..program.inputs.len()).map(|i| i < start.arrays.len()));
    (1..=MOST_PARAMETERS).contains(&start.len()) && !program.partition(&late, 0).1.is_fallible()
}

pub(in crate::solve) struct Newton<'a> {
    /// The loss at a point, its gradient as a vector, and its curvature as a matrix, all of type `dtype`.
    pub expand: &'a dyn Fn(&Unknowns) -> Vec<Leaf>,
    pub dtype: DType,
    /// 1 for each coordinate that is not fixed. It is empty if none is.
    pub free: &'a [Leaf],
    pub bounds: &'a Bounds,
    /// With them, the `tolerance` is the length of a step in these scales. Without, the loss is half a sum of
    /// squares, and the tolerance is a share of it.
    pub scales: Option<&'a [Leaf]>,
    pub tolerance: f64,
    /// The relative rounding error of the least precise arithmetic.
    pub epsilon: f64,
    pub max_iterations: usize,
}

pub(in crate::solve) struct Found {
    pub x: Unknowns,
    pub loss: Leaf,
    /// The diagonal of the curvature's inverse, with zeros for the fixed coordinates.
    pub variances: Leaf,
    pub iterations: Array<i32>,
    /// Unless this is true, the rest means nothing.
    pub is_minimum: Array<bool>,
}

/// What the loop carries beside its point.
#[derive(Clone, Copy)]
struct State<V> {
    loss: V,
    gradient: V,
    curvature: V,
    /// The roots of the largest diagonal so far.
    largest: V,
    damping: V,
    /// The step to try next, the fall in the loss that it promises, and the fall that rounding could hide.
    step: V,
    promise: V,
    noise: V,
    steps: V,
    trials: V,
    /// Whether the last step hardly changed the curvature. It always does on the way to an asymptote.
    is_steady: V,
    has_arrived: V,
}

impl<V: Clone> State<V> {
    fn from_arrays(arrays: &[V]) -> Self {
        let [
            loss,
            gradient,
            curvature,
            largest,
            damping,
            step,
            promise,
            noise,
            steps,
            trials,
            is_steady,
            has_arrived,
        ] = std::array::from_fn(|i| arrays[i].clone());
        Self {
            loss,
            gradient,
            curvature,
            largest,
            damping,
            step,
            promise,
            noise,
            steps,
            trials,
            is_steady,
            has_arrived,
        }
    }

    fn arrays(self) -> Vec<V> {
        let Self {
            loss,
            gradient,
            curvature,
            largest,
            damping,
            step,
            promise,
            noise,
            steps,
            trials,
            is_steady,
            has_arrived,
        } = self;
        vec![
            loss,
            gradient,
            curvature,
            largest,
            damping,
            step,
            promise,
            noise,
            steps,
            trials,
            is_steady,
            has_arrived,
        ]
    }
}

fn all(flags: Value) -> Value {
    !(!flags).any(&[0])
}

fn roots(curvature: Value) -> Value {
    curvature.diagonal().abs().sqrt()
}

/// The coordinates that are fixed, or that the `gradient` presses against a bound. The `flags` are 1 for those that
/// are free, that cannot go down, and that cannot go up.
fn held<'b>(flags: [Value<'b>; 3], gradient: Value<'b>) -> Value<'b> {
    let [is_free, down, up] = flags.map(|flag| !flag.equal(0.0));
    !is_free | (down & (up | (-gradient).less(0.0))) | (up & gradient.less(0.0))
}

/// `matrix`, with the rows and columns of the identity for the coordinates that are `held`.
fn holding<'b>(matrix: Value<'b>, held: Value<'b>) -> Value<'b> {
    matrix.unless(held.as_row() | held.as_column(), matrix.identity_like())
}

/// The Cholesky factor, and whether there is one.
fn factor(matrix: Value) -> (Value, Value) {
    let results = Decomposition::Cholesky.of(matrix);
    (results[0], results[1].equal(matrix.matrix_size().0 as f64))
}

/// The roots of the diagonal of a `curvature`; the diagonal of its inverse once those are divided out, with zeros
/// for the coordinates that are fixed; and whether it has an inverse.
fn inverted<'b>(curvature: Value<'b>, is_fixed: Value<'b>) -> (Value<'b>, Value<'b>, Value<'b>) {
    let roots = roots(curvature).unless(is_fixed, 1.0);
    let (lower, exists) = factor(holding(curvature / roots.as_row() / roots.as_column(), is_fixed));
    let inverse = lower.solve(lower.identity_like(), Solve::LOWER);
    (roots, (inverse * inverse).sum(&[0]).unless(is_fixed, 0.0), exists)
}

impl Newton<'_> {
    /// What [`Found::variances`] would be for another `curvature`.
    pub fn variances(&self, x: &Unknowns, curvature: &Leaf) -> Leaf {
        let mut variances = apply([curvature, &self.free_flags(x)], |_, values| {
            let (roots, variances, _) = inverted(values[0], values[1].equal(0.0));
            vec![variances / (roots * roots)]
        });
        variances.remove(0)
    }

    /// Neither the `start` nor anything that the loss captures may have a derivative.
    pub fn run(&self, start: &Unknowns) -> Found {
        let (n, limit) = (start.len(), MOST_TRIALS.min(self.max_iterations.saturating_add(1)));
        let full = |shape: &[usize], value| Leaf::filled(&Type::new(self.dtype, shape), value);
        let no = Leaf::filled(&Type::new(DType::Bool, &[]), 0.0);
        // The first trial takes a step of zero from an infinite loss, so the function is traced only once.
        let first = State {
            loss: full(&[], f64::INFINITY),
            gradient: full(&[n], 0.0),
            curvature: full(&[n, n], 0.0),
            largest: full(&[n], 0.0),
            damping: full(&[], 10.0 * FIRST_DAMPING),
            step: full(&[n], -0.0),
            promise: full(&[], 1.0),
            noise: full(&[], 0.0),
            steps: full(&[], -1.0),
            trials: full(&[], 0.0),
            is_steady: no.clone(),
            has_arrived: no,
        };
        let goes_on = |(_, state): &(Unknowns, Floats)| {
            let mut flag = apply(&state.0, |_, values| {
                let State { loss, trials, has_arrived, .. } = State::from_arrays(values);
                vec![
                    !has_arrived
                        & trials.less(limit as f64)
                        & (loss.is_finite() | trials.equal(0.0)),
                ]
            });
            Array::from_leaf(flag.remove(0))
        };
        let trial = |(x, state): &(Unknowns, Floats)| {
            let (x, state) = self.judge(x, &state.0);
            let state = self.plan(&x, &state);
            (x, Floats(state))
        };
        let (x, state) = while_loop(goes_on, trial, &(start.clone(), Floats(first.arrays())));
        self.certify(x, &state.0)
    }

    /// Arrays of the types of a step, as one vector.
    fn vector(&self, step: &[Leaf]) -> Leaf {
        apply(step, |_, step| vec![packed(step, &[], self.dtype)]).remove(0)
    }

    fn free_flags(&self, x: &Unknowns) -> Leaf {
        self.vector(&masked(&Floats(filled(&x.space.step.types, 1.0)), self.free).0)
    }

    /// Takes the step if it helps, and adjusts the damping.
    fn judge(&self, x: &Unknowns, state: &[Leaf]) -> (Unknowns, Vec<Leaf>) {
        let step = apply([&State::from_arrays(state).step], |_, step| {
            unpacked(step[0], &x.space.step.types)
        });
        let moved = self.bounds.project(x.retract(&Floats(step)));
        let (expansion, count) = ((self.expand)(&moved), x.arrays.len());
        let operands = expansion.iter().chain(&x.arrays).chain(&moved.arrays).chain(state);
        let mut arrays = apply(operands, |_, values| {
            let (points, old) =
                (&values[3..][..2 * count], State::from_arrays(&values[3 + 2 * count..]));
            let (loss, gradient, curvature) = (values[0], values[1], values[2]);
            let (fall, before, after) = (old.loss - loss, roots(old.curvature), roots(curvature));
            let is_hidden = old.promise.at_most(old.noise) & (-fall).at_most(old.noise);
            let quality = (fall / old.promise).unless(is_hidden, 1.0).minimum(1.0);
            let is_sound =
                all((LOST * before).at_most(after) & after.is_finite() & gradient.is_finite());
            let accepts = quality.full_like(1e-4).less(quality) & loss.is_finite() & is_sound;
            let excess = 2.0 * quality - 1.0;
            let trials = old.trials + 1.0;
            let accepted = State {
                loss,
                gradient,
                curvature,
                largest: old.largest.maximum(after),
                damping: old.damping * (1.0 - excess * excess * excess).maximum(0.1),
                steps: old.steps + 1.0,
                trials,
                is_steady: all((after - before).abs().at_most(0.1 * before)),
                ..old
            };
            let refused =
                State { damping: 10.0 * old.damping.maximum(FIRST_DAMPING), trials, ..old };
            let [old, new] = [(refused, 0), (accepted, count)]
                .map(|(state, first)| [&points[first..][..count], &state.arrays()].concat());
            old.iter().zip(new).map(|(old, new)| old.unless(accepts, new)).collect()
        });
        let state = arrays.split_off(count);
        (x.with(arrays), state)
    }

    /// Finds the next step, and whether it is too short to be worth taking.
    fn plan(&self, x: &Unknowns, state: &[Leaf]) -> Vec<Leaf> {
        let shrunk =
            map_leaves(x, |x| if x.dtype().is_float() { x * (1.0 - SHRINKAGE) } else { x });
        let [down, up] = self.bounds.sides(x).map(|side| self.vector(&side.0));
        let sizes = self.vector(&x.local(&shrunk).0);
        let scales = self.scales.map_or(sizes.clone(), |scales| self.vector(scales));
        let vectors = [self.free_flags(x), down, up, sizes, scales];
        apply(vectors.iter().chain(state), |_, values| {
            let sizes = (values[3].abs() / SHRINKAGE).unless(!values[3].is_finite(), 0.0);
            let state @ State { loss, gradient, curvature, largest, damping, .. } =
                State::from_arrays(&values[5..]);
            let held = held([values[0], values[1], values[2]], gradient);
            let balanced = curvature / largest.as_row() / largest.as_column();
            let (lower, exists) =
                factor(holding(balanced + damping * balanced.identity_like(), held));
            let right = (-gradient / largest).unless(held, 0.0);
            let solution =
                Factors::Cholesky(lower).substitute(right.as_column(), false, false).remove_axis(1);
            let solution = solution.unless(!exists, 0.0);
            let promise = 0.5 * (solution * (right + damping * solution)).sum(&[0]);
            let (step, promise) = (
                (solution / largest).unless(held | !exists, -0.0),
                promise.unless(!exists, f64::NAN),
            );

            let blur = 16.0 * self.epsilon * sizes;
            let (noise, is_short) = if self.scales.is_some() {
                let terms = (roots(curvature) * values[4]).max(&[0]);
                let is_short = all(step.abs().at_most(self.tolerance * values[4] + blur));
                (64.0 * self.epsilon * (loss.abs() + terms * terms), is_short & exists)
            } else {
                let rounding = (blur * roots(curvature)).norm(&[0]);
                let goal =
                    self.tolerance.max(self.epsilon.powf(1.5)) * loss + 0.5 * rounding * rounding;
                (
                    self.epsilon.powf(0.75) * loss + rounding * (2.0 * loss).sqrt(),
                    promise.at_most(goal),
                )
            };
            State { step, promise, noise, has_arrived: is_short, ..state }.arrays()
        })
    }

    /// Whether the Hessian is known to be positive definite within the bounds, which `JᵀJ` does not tell.
    fn curves_up(&self, x: &Unknowns, slopes: &Leaf) -> Leaf {
        let flag = |value: bool| Leaf::filled(&Type::new(DType::Bool, &[]), f64::from(value));
        if self.scales.is_some() {
            return flag(true);
        }
        let gradient = |step: &Floats| Floats(vec![(self.expand)(&x.retract(step)).remove(1)]);
        let hessian = match checked(|| jacobian(x.space.name, gradient, &x.zero_tangent()).0) {
            Err(Error::NoDerivative { .. }) => return flag(false),
            hessian => or_fail(hessian),
        };
        let [down, up] = self.bounds.sides(x).map(|side| self.vector(&side.0));
        let mut flag =
            apply([&hessian[0], &self.free_flags(x), &down, &up, slopes], |_, values| {
                vec![inverted(values[0], held([values[1], values[2], values[3]], values[4])).2]
            });
        flag.remove(0)
    }

    /// A point is vouched for if its curvature is positive, well conditioned and steady, and the damping was
    /// too weak to hide a longer step.
    fn certify(&self, x: Unknowns, state: &[Leaf]) -> Found {
        let vectors =
            [self.free_flags(&x), self.curves_up(&x, &State::from_arrays(state).gradient)];
        let results = apply(vectors.iter().chain(state), |_, values| {
            let (is_fixed, state) = (values[0].equal(0.0), State::from_arrays(&values[2..]));
            let (roots, variances, exists) = inverted(state.curvature, is_fixed);
            let damped = state.damping
                * (variances * (state.largest / roots) * (state.largest / roots)).sum(&[0]);
            let is_minimum = state.has_arrived & state.is_steady & exists & values[1];
            let is_minimum = is_minimum
                & variances.sum(&[0]).at_most(self.epsilon.powf(-0.4))
                & damped.at_most(1.0);
            vec![state.loss, variances / (roots * roots), state.steps.cast(DType::I32), is_minimum]
        });
        let [loss, variances, iterations, is_minimum] = std::array::from_fn(|i| results[i].clone());
        Found {
            x,
            loss,
            variances,
            iterations: Array::from_leaf(iterations),
            is_minimum: Array::from_leaf(is_minimum),
        }
    }
}
