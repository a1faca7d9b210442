//! The iteratively regularised Gauss-Newton method.

use super::{Linearization, Operator};
use crate::array::Array;
use crate::composite::length;
use crate::control::fold;
use crate::custom::copy;
use crate::error::{blaming, user_site, wrong_argument, wrong_shape};
use crate::hi::{Floats, HiType, Linear, OneUnit, check_paired, converted, flatten};
use crate::hi::{map_leaves, same_structure};
use crate::ir::{Binary, DType, Problem, broadcast_shapes};
use crate::run::{Leaf, apply};
use crate::solve::{ConjugateGradient, Outcome, Stop, Stops};
use crate::unit::One;

const NAME: &str = "gauss_newton";

/// Inverts an operator `F`, as BART's `nlinv` and `mobafit` do. Step `n` minimises
///
/// ```text
/// ‖F(x) + D·step − data‖² + αₙ·‖x + step − start‖²
/// ```
///
/// by conjugate gradients, and `α` then shrinks. It takes a fixed number of steps, with no test of
/// convergence and no line search; [`least_squares`](crate::solve::least_squares) has those. It
/// works under every transform, so `vmap` fits each pixel by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GaussNewton {
    steps: usize,
    first: f64,
    reduction: f64,
    least: f64,
    solver: ConjugateGradient,
}

impl GaussNewton {
    /// So many `steps`, with `α` starting at 1 and halving, and up to 100 inner iterations for each.
    pub fn new(steps: usize) -> Self {
        let solver = ConjugateGradient::new().truncated(100);
        Self { steps, first: 1.0, reduction: 2.0, least: 0.0, solver }
    }

    /// The first `α`.
    #[must_use]
    pub fn regularization(self, first: f64) -> Self {
        Self { first, ..self }
    }

    /// What `α` is divided by after each step.
    #[must_use]
    pub fn reduction(self, reduction: f64) -> Self {
        Self { reduction, ..self }
    }

    /// `α` does not go below this.
    #[must_use]
    pub fn least_regularization(self, least: f64) -> Self {
        Self { least, ..self }
    }

    /// How each step is found.
    #[must_use]
    pub fn solver(self, solver: ConjugateGradient) -> Self {
        Self { solver, ..self }
    }

    /// The input that `operator` takes to `data`, where both are plain numbers.
    #[track_caller]
    pub fn solve<X, Y>(self, operator: &Operator<X, Y>, data: &Y, start: &X) -> X
    where
        X: HiType<Tangent: OneUnit<One>>,
        Y: HiType<Tangent: OneUnit<One>>,
    {
        self.solve_scaled(operator, data, &ones(data), start, &ones(start))
    }

    /// The same in any units: the misfit is measured in `sigma`, and the distance from the start in
    /// `scales`. Each of their arrays broadcasts to the one that it divides.
    #[track_caller]
    pub fn solve_scaled<X: HiType, Y: HiType>(
        self,
        operator: &Operator<X, Y>,
        data: &Y,
        sigma: &Y::Tangent,
        start: &X,
        scales: &X::Tangent,
    ) -> X {
        self.run(operator, (data, sigma), (start, scales), false).parameters
    }

    /// [`solve`](Self::solve) with a report. It is `Converged` if the last step was below √ε of the distance
    /// covered, `IterationLimit` if not, and the status of conjugate gradients where those fail. The value is the
    /// RMS misfit.
    #[track_caller]
    pub fn try_solve<X, Y>(self, operator: &Operator<X, Y>, data: &Y, start: &X) -> Outcome<X>
    where
        X: HiType<Tangent: OneUnit<One>>,
        Y: HiType<Tangent: OneUnit<One>>,
    {
        self.try_solve_scaled(operator, data, &ones(data), start, &ones(start))
    }

    /// [`solve_scaled`](Self::solve_scaled) with that report. The misfit is in `sigma`.
    #[track_caller]
    pub fn try_solve_scaled<X: HiType, Y: HiType>(
        self,
        operator: &Operator<X, Y>,
        data: &Y,
        sigma: &Y::Tangent,
        start: &X,
        scales: &X::Tangent,
    ) -> Outcome<X> {
        self.run(operator, (data, sigma), (start, scales), true)
    }

    /// Only the parameters are computed, unless it `reports`.
    #[track_caller]
    fn run<X: HiType, Y: HiType>(
        self,
        operator: &Operator<X, Y>,
        (data, sigma): (&Y, &Y::Tangent),
        (start, scales): (&X, &X::Tangent),
        reports: bool,
    ) -> Outcome<X> {
        let Self { steps, first, reduction, least, solver } = self;
        if !(first >= 0.0 && least >= 0.0 && reduction >= 1.0 && (first + least).is_finite()) {
            wrong_argument(
                NAME,
                "needs a finite regularization of at least 0, and a reduction of at least 1",
            );
        }
        let (sigma, scales) =
            (sizes(sigma, &data.zero_tangent()), sizes(scales, &start.zero_tangent()));
        let (layout, origin) =
            (flatten(&start.zero_tangent()).0, Floats::of(&start.zero_tangent()));
        let moved =
            |x: &X, step: &Floats| x.retract(&layout.raise(step.zip(Binary::Mul, &scales).0));

        let site = user_site();
        let misfit_at = |x: &X| {
            let y = operator(x);
            blaming(site, || {
                check_paired(NAME, &flatten(&y).0.types, &flatten(data).0.types);
                Floats::of(&data.local(&y)).zip(Binary::Div, &sigma)
            })
        };
        let home = |x: &X| Floats(converted(&layout, &x.local(start))).zip(Binary::Div, &scales);
        // The carry is the point, and the last step with its status.
        let step = |(x, last): &(X, (Floats, Stops)), alpha: &Floats| {
            let at = Linearization::new(&|step: &Floats| misfit_at(&moved(x, step)), &origin);
            let damped = |plain: Floats, step: &Floats| plain.add(&step.zip(Binary::Mul, alpha));
            let descent = damped(map_leaves(&at.adjoint(at.value()), |x| -x), &home(x));
            let normal = |step: &Floats| damped(at.adjoint(&at.derivative(step)), step);
            if !reports {
                return (
                    moved(x, &blaming(site, || solver.solve(normal, &descent, &origin))),
                    last.clone(),
                );
            }
            let step = blaming(site, || solver.try_solve(normal, &descent, &origin));
            (moved(x, &step.parameters), (step.parameters, step.status))
        };
        let alphas = std::iter::successors(Some(first), |alpha| Some(alpha / reduction));
        let alphas: Vec<_> = alphas.map(|alpha| alpha.max(least)).take(steps).collect();
        let schedule = |leaf: &Leaf| match leaf.dtype() {
            DType::F32 => Array::from_iter(alphas.iter().map(|&alpha| alpha as f32)).leaf().clone(),
            _ => Array::from(&alphas[..]).leaf().clone(),
        };
        let untried = Stops::of(Stop::IterationLimit);
        let first =
            (copy(start), (if reports { origin.clone() } else { Floats::default() }, untried));
        let (parameters, (last, inner)) =
            fold(step, &first, &Floats(origin.0.iter().map(schedule).collect()));
        let (status, value) = match reports {
            true => verdict(&last, &inner, &home(&parameters), &misfit_at(&parameters)),
            false => (inner, Array::zeros([])),
        };
        Outcome { parameters, status, iterations: Array::scalar(steps as i32), value }
    }
}

fn ones<X: HiType>(x: &X) -> X::Tangent {
    map_leaves(&x.zero_tangent(), |x| x.full_like(1.0))
}

/// The status and the RMS of the `misfit`, after a `last` step whose solve had the `inner` status.
fn verdict(last: &Floats, inner: &Stops, home: &Floats, misfit: &Floats) -> (Stops, Array) {
    let flags = [Stop::Converged, Stop::Stalled].map(|stop| inner.is(stop).leaf().clone());
    let mut report =
        apply(flags.iter().chain(&last.0).chain(&home.0).chain(&misfit.0), |_, values| {
            let (step, rest) = values[2..].split_at(last.0.len());
            let (home, misfit) = rest.split_at(last.0.len());
            let count: usize = misfit.iter().map(|x| x.ty().len()).sum();
            let (step, rms) = (length(step), length(misfit) / (count as f64).sqrt());
            let has_settled =
                values[0] & step.at_most(step.dtype().epsilon().sqrt() * length(home));
            let cases = [
                (!rms.is_finite(), Stop::NotFinite),
                (has_settled, Stop::Converged),
                (values[1], Stop::Stalled),
            ];
            vec![Stop::IterationLimit.unless(&cases), rms.cast(DType::F64)]
        });
    (Stops::from_codes(report.remove(0)), Array::from_leaf(report.remove(0)))
}

/// The arrays of `given`, in the units of `like`, to which they broadcast. They must be positive.
#[track_caller]
fn sizes<T: Linear>(given: &T, like: &T) -> Floats {
    let layout = flatten(like).0;
    same_structure(NAME, "array count", &flatten(given).1.len(), &layout.types.len());
    let leaves = converted(&layout, given);
    for (size, ty) in leaves.iter().zip(&layout.types) {
        if broadcast_shapes(size.shape(), &ty.shape).as_ref() != Some(&ty.shape) {
            wrong_shape(
                NAME,
                &[size.shape(), &ty.shape],
                "each σ or scale must broadcast to its array",
            );
        }
    }
    Floats(apply(&leaves, |_, sizes| {
        let problem = Problem::Stated("needs each σ and scale to be positive");
        sizes.iter().map(|&x| x.check(NAME, problem, x.at_most(0.0) | x.is_nan(), None)).collect()
    }))
}
