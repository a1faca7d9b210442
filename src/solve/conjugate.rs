//! Conjugate gradients, differentiated by the implicit function theorem.
//!
//! With `A(θ)·x = b` and `A` self-adjoint:
//!
//! ```text
//! dx = A⁻¹·(db − dA·x)            b̄ = A⁻¹·x̄,  θ̄ = −(∂(A·x)/∂θ)ᴴ·b̄
//! ```
//!
//! Each of those solves is the same function again, so this holds at every order.

use crate::autodiff::{Mode, Tangent, check_defined, jvp, transpose};
use crate::composite::{greatest, inner_product};
use crate::error::{Result, wrong_argument};
use crate::hi::{Linear, check_paired, converted, flatten};
use crate::ir::{Builder, Custom, DType, Loop, Named, Primitive, Problem, Program, Role, Rule};
use crate::ir::{Operand, Source, Sweep, Type, Value, kept, merged};
use crate::run::{Closure, apply};
use crate::transform::{stop_gradient, trace_function};
use std::sync::Arc;

const NAME: &str = "conjugate_gradient";

/// Solves `A·x = b` for a linear `A` that is self-adjoint and positive definite, and is given as a
/// function.
///
/// It works under every transform. Its derivatives, by `b` and by whatever `A` captures, are further
/// solves with the same settings, so no iteration is stored.
///
/// ```
/// use covector::solve::ConjugateGradient;
/// use covector::units::{Force, Length, M, NEWTON};
/// use covector::Array;
///
/// let stiffness = Array::from([[2.0, -1.0], [-1.0, 1.0]]) * NEWTON / M;
/// let load: Force = Array::from([0.0, 1.0]) * NEWTON;
/// let x = ConjugateGradient::new().solve(|x| stiffness.matmul(x), &load, &Length::zeros([2]));
/// assert_eq!(format!("{x:.3}"), "[1.000, 2.000] m");
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ConjugateGradient {
    tolerance: Option<f64>,
    iterations: usize,
    truncated: bool,
}

impl Default for ConjugateGradient {
    fn default() -> Self {
        Self::new()
    }
}

impl ConjugateGradient {
    /// With the default settings.
    pub fn new() -> Self {
        Self { tolerance: None, iterations: 1000, truncated: false }
    }

    /// It stops once the residual is this share of that at the start. The default is 10⁻¹², or 10⁻⁶ if
    /// any array is of `f32`.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// It is an error to need more iterations than this. The default is 1000.
    #[must_use]
    pub fn max_iterations(self, iterations: usize) -> Self {
        Self { iterations, truncated: false, ..self }
    }

    /// It stops after so many iterations at the latest, and returns what it has without complaint. The
    /// derivatives are then as rough as the solution.
    #[must_use]
    pub fn truncated(self, iterations: usize) -> Self {
        Self { iterations, truncated: true, ..self }
    }

    /// The `x` for which `linear(x)` is `right`, found from `start`, which may be zeros.
    ///
    /// # Panics
    /// Unless it is [`truncated`](Self::truncated), if it does not converge or meets a direction in
    /// which `linear` is not positive.
    #[track_caller]
    pub fn solve<T: Linear, G: Linear>(self, linear: impl Fn(&T) -> G, right: &G, start: &T) -> T {
        if self.tolerance.is_some_and(|tolerance| !(0.0..1.0).contains(&tolerance)) {
            wrong_argument(NAME, "needs a tolerance of at least 0 and below 1");
        }
        let is_zero =
            flatten(start).1.iter().all(|x| x.literal().is_some_and(|x| x.value() == 0.0));
        let (layout, start) = flatten(&stop_gradient(start));
        let (Closure { program, captured }, image) = trace_function(NAME, linear, &layout);
        check_paired(NAME, &image.types, &layout.types);
        check_paired(NAME, &image.types, &flatten(right).0.types);
        if image.types != layout.types {
            wrong_argument(NAME, "needs a function that keeps the precision of each array");
        }
        if start.is_empty() {
            return layout.raise(start);
        }
        let right = converted(&image, right);
        layout.raise(apply(start.iter().chain(&right).chain(&captured), |builder, values| {
            let (start, rest) = values.split_at(start.len());
            let (right, captured) = rest.split_at(start.len());
            let (system, theta) = System::new(self, builder, &program, captured);
            if is_zero {
                return system.solve(builder, right, &theta);
            }
            let residual = stepped(right, -1.0, &system.image(builder, start, &theta));
            stepped(start, 1.0, &system.solve(builder, &residual, &theta))
        }))
    }
}

/// `x + factor·direction`.
fn stepped<'b>(
    x: &[Value<'b>],
    factor: impl Operand<'b>,
    direction: &[Value<'b>],
) -> Vec<Value<'b>> {
    x.iter().zip(direction).map(|(&x, &d)| x + factor.beside(x).cast(x.dtype()) * d).collect()
}

/// From `x`, `θ` and the tangents of what `moves` in it to `dA·x`, where `program` gives `A(θ)·x`.
fn change(program: &Program, moves: &[bool], mode: Mode) -> Result<Program> {
    let (point, x) = (program.types_of(&program.inputs), program.types_of(&program.outputs));
    let moves = [&vec![false; x.len()], moves].concat();
    let change =
        Program::build(&[&point[..], &kept(&point, &moves)].concat(), |builder, inputs| {
            let (point, steps) = inputs.split_at(point.len());
            let steps = &mut steps.iter().map(|&step| step.into());
            let steps = merged(&moves, steps, &vec![Tangent::ZERO; moves.len()]);
            let (_, changes) = jvp(builder, program, point, &steps, mode);
            changes.iter().zip(&x).map(|(change, ty)| change.dense(builder, ty)).collect()
        })
        .pruned();
    check_defined(&change).map(|()| change)
}

struct System {
    settings: ConjugateGradient,
    /// From `x` and `θ` to `A(θ)·x`.
    program: Program,
    /// So many of `θ` come first, and have derivatives if they are floats.
    smooth: usize,
    source: Source,
}

impl System {
    /// The system of a `program` from `x` and what it has `captured`, and its `θ`.
    ///
    /// The rules take a tangent for all of `θ`, even where it is zero. So what does not depend on `x`
    /// is computed outside, where a constant with an infinite slope does no harm; and what has no
    /// derivative goes last, where it is an error only if it moves.
    fn new<'b>(
        settings: ConjugateGradient,
        builder: &'b Builder,
        program: &Program,
        captured: &[Value<'b>],
    ) -> (Arc<Self>, Vec<Value<'b>>) {
        let n = program.outputs.len();
        let (fixed, mut program) = program
            .active_everywhere()
            .partition(&Vec::from_iter((0..n + captured.len()).map(|i| i < n)), 0);
        let theta = fixed.inline(builder, captured);

        let has_derivative = |moves: &[bool]| {
            [Mode::Linearize, Mode::Reverse]
                .iter()
                .any(|&mode| change(&program, moves, mode).is_ok())
        };
        let floats = Vec::from_iter(theta.iter().map(|x| x.dtype().is_float()));
        let has_rules =
            program.contains(&|step| matches!(step, Primitive::Named(_) | Primitive::Host(_)));
        let all = !has_rules || has_derivative(&floats);
        let only = |i| Vec::from_iter((0..theta.len()).map(|j| i == j && floats[j]));
        let (smooth, rough): (Vec<_>, Vec<_>) =
            (0..theta.len()).partition(|&i| all || has_derivative(&only(i)));

        let order = [&smooth[..], &rough].concat();
        let inputs = Vec::from_iter(order.iter().map(|&i| program.inputs[n + i]));
        let inputs = [&program.inputs[..n], &inputs].concat();
        program = Program::extract(&program.types, &inputs, &program.steps, &program.outputs);
        let system = Self { settings, program, smooth: smooth.len(), source: builder.source() };
        (Arc::new(system), order.iter().map(|&i| theta[i]).collect())
    }

    fn image<'b>(
        &self,
        builder: &'b Builder,
        x: &[Value<'b>],
        theta: &[Value<'b>],
    ) -> Vec<Value<'b>> {
        self.program.inline(builder, &[x, theta].concat())
    }

    /// Those of `x`, of `θ`, and which of the latter have tangents.
    fn types(&self) -> (Vec<Type>, Vec<Type>, Vec<bool>) {
        let mut x = self.program.types_of(&self.program.inputs);
        let theta = x.split_off(self.program.outputs.len());
        let floats =
            (0..theta.len()).map(|i| i < self.smooth && theta[i].dtype.is_float()).collect();
        (x, theta, floats)
    }

    fn solve<'b>(
        self: &Arc<Self>,
        builder: &'b Builder,
        right: &[Value<'b>],
        theta: &[Value<'b>],
    ) -> Vec<Value<'b>> {
        let operands = [right, theta].concat();
        let body = builder.nested(&Value::types(&operands), |builder, operands| {
            let (right, theta) = operands.split_at(right.len());
            self.iterate(builder, right, theta)
        });
        let rule = |make: fn(&Arc<Self>) -> Result<Program>| {
            let system = self.clone();
            Some(Rule::new(move || make(&system)))
        };
        let (forward, backward) = (rule(Self::forward), rule(Self::backward));
        let custom = Custom { forward, backward, ..Custom::new(NAME, right.len() + self.smooth) };
        builder.push(Primitive::Named(Named::new(Role::Custom(Arc::new(custom)), body)), &operands)
    }

    fn forward(self: &Arc<Self>) -> Result<Program> {
        let (x, theta, floats) = self.types();
        let change = change(&self.program, &floats, Mode::Linearize)?;
        let inputs = [&x[..], &theta, &x, &x, &kept(&theta, &floats)].concat();
        Ok(Program::build(&inputs, |builder, mut inputs| {
            let [_, theta, x, db] = [&x, &theta, &x, &x]
                .map(|types| inputs.split_off(..types.len()).expect("an input"));
            builder.at(self.source, || {
                let change = change.inline(builder, &[x, theta, inputs].concat());
                self.solve(builder, &stepped(db, -1.0, &change), theta)
            })
        }))
    }

    fn backward(self: &Arc<Self>) -> Result<Program> {
        let (x, theta, floats) = self.types();
        let change = change(&self.program, &floats, Mode::Reverse)?;
        let moving = kept(&theta, &floats);
        Ok(Program::build(&[&x[..], &theta, &x, &x].concat(), |builder, mut inputs| {
            let [_, theta, x] =
                [&x, &theta, &x].map(|types| inputs.split_off(..types.len()).expect("an input"));
            builder.at(self.source, || {
                let share = self.solve(builder, inputs, theta);
                let known =
                    x.iter().chain(theta).copied().map(Some).chain(moving.iter().map(|_| None));
                let negated: Vec<_> = share.iter().map(|&share| (-share).into()).collect();
                let shares = transpose(builder, &change, &Vec::from_iter(known), &negated).1;
                let shares = shares[x.len() + theta.len()..].iter().zip(&moving);
                share
                    .into_iter()
                    .chain(shares.map(|(share, ty)| share.dense(builder, ty)))
                    .collect()
            })
        }))
    }

    /// The right side is scaled by a power of two, so that its squares stay in range.
    fn iterate<'b>(
        &self,
        builder: &'b Builder,
        right: &[Value<'b>],
        theta: &[Value<'b>],
    ) -> Vec<Value<'b>> {
        let ConjugateGradient { tolerance, iterations, truncated } = self.settings;
        let single = right.iter().any(|b| b.dtype() == DType::F32);
        let tolerance = tolerance.unwrap_or(if single { 1e-6 } else { 1e-12 });
        let exponent = greatest(right).exponent();
        let scaled = |x: &[Value<'b>], power: Value<'b>| -> Vec<_> {
            x.iter().map(|&x| (x.cast(power.dtype()) * power.pow2()).cast(x.dtype())).collect()
        };
        let right = scaled(right, -exponent);
        let first = inner_product(&right, &right);
        // Below this, the squares of the residual would vanish.
        let goal = (first * tolerance.powi(2)).maximum(if single { 1e-30 } else { 1e-200 });

        let limit = iterations.min(i32::MAX as usize) as f64;
        let (count, zeros) =
            (builder.index(0), Vec::from_iter(right.iter().map(|b| b.full_like(0.0))));
        let scalars = [goal.less(first) & count.less(limit), count, first, first.full_like(1.0)];
        let (carries, captured) =
            (&[&scalars[..], &zeros, &right, &right].concat(), &[&[goal], theta].concat());
        let last = builder.scan(
            Sweep::WHILE,
            Loop { carries, streams: &[], captured },
            |builder, step| {
                let (count, square, goal) =
                    (step.carries[1] + 1.0, step.carries[2], step.captured[0]);
                let [x, residual, direction] =
                    [0, 1, 2].map(|i| &step.carries[4 + i * right.len()..][..right.len()]);
                let image = self.image(builder, direction, &step.captured[1..]);
                let curvature = inner_product(direction, &image);
                let mut length = (square / curvature).unless(curvature.at_most(0.0), 0.0);
                if self.program.communicates() {
                    let problem = "its function communicates, so all ranks need the same vectors";
                    length = length.agreed(NAME, problem);
                }
                let (x, residual) =
                    (stepped(x, length, direction), stepped(residual, -length, &image));
                let next = inner_product(&residual, &residual);
                let goes_on = goal.less(next) & count.less(limit) & !curvature.at_most(0.0);
                let direction = stepped(&residual, next / square, direction);
                [vec![goes_on, count, next, curvature], x, residual, direction].concat()
            },
        );

        let (square, curvature) = (last[2], last[3]);
        let is_lost = !square.less(f64::INFINITY);
        let finish = |x: Value<'b>| {
            if truncated {
                return x.unless(is_lost, f64::NAN);
            }
            let failures = [
                (is_lost, "met a number that is not finite"),
                (curvature.at_most(0.0), "needs a function that is positive definite"),
                (goal.less(square), "did not converge; allow more iterations, or use `truncated`"),
            ];
            failures
                .into_iter()
                .fold(x, |x, (failed, why)| x.check(NAME, Problem::Stated(why), failed, None))
        };
        scaled(&last[4..][..right.len()], exponent).into_iter().map(finish).collect()
    }
}
