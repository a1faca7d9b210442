//! Linear solves, differentiated by the implicit function theorem.
//!
//! With `A(θ)·x = b`:
//!
//! ```text
//! dx = A⁻¹·(db − dA·x)            b̄ = A⁻ᵀ·x̄,  θ̄ = −(∂(A·x)/∂θ)ᵀ·b̄
//! ```
//!
//! Each of those solves is the same kind of call again, so the solver itself is never differentiated.

use crate::autodiff::{Mode, Tangent, check_defined, jvp, transpose};
use crate::error::Result;
use crate::ir::{Builder, Custom, DType, Named, Operand, Primitive, Program, Role, Rule, Source};
use crate::ir::{Type, Value, kept, merged};
use std::sync::Arc;

pub(in crate::solve) trait Solver: Send + Sync {
    /// The arrays of `x` for a `right` side, and then any integers that report on it.
    fn solve<'b>(
        &self,
        system: &System,
        right: &[Value<'b>],
        theta: &[Value<'b>],
        extras: &[Value<'b>],
    ) -> Vec<Value<'b>>;

    /// Whether it is only for systems that are their own transposes.
    fn is_symmetric(&self) -> bool {
        false
    }
}

/// The operands of its call are `b`, `θ`, and the *extras* that only the solver reads.
#[derive(Clone)]
pub(in crate::solve) struct System {
    name: &'static str,
    solver: Arc<dyn Solver>,
    /// From `x` and `θ` to `A(θ)·x`.
    pub program: Program,
    /// The number of arrays in `x`.
    unknowns: usize,
    /// This many of `θ` come first, and have derivatives if they are floats.
    smooth: usize,
    /// Whether `A` is the transpose of the solver's own matrix.
    pub is_transposed: bool,
    /// Whether it is solved for a derivative, whose report nobody sees.
    pub is_derivative: bool,
    source: Source,
}

/// `x + factor·direction`.
pub(in crate::solve) fn stepped<'b>(
    x: &[Value<'b>],
    factor: impl Operand<'b>,
    direction: &[Value<'b>],
) -> Vec<Value<'b>> {
    x.iter().zip(direction).map(|(&x, &d)| x + factor.beside(x).cast(x.dtype()) * d).collect()
}

/// From the inputs of a `program` and the tangents of those that are `moving`, to the tangents of its outputs.
fn change(program: &Program, moving: &[bool], mode: Mode) -> Result<Program> {
    let (point, image) = (program.types_of(&program.inputs), program.types_of(&program.outputs));
    let change =
        Program::build(&[&point[..], &kept(&point, moving)].concat(), |builder, inputs| {
            let (point, steps) = inputs.split_at(point.len());
            let steps = &mut steps.iter().map(|&step| step.into());
            let steps = merged(moving, steps, &vec![Tangent::ZERO; moving.len()]);
            let (_, changes) = jvp(builder, program, point, &steps, mode);
            changes.iter().zip(&image).map(|(change, ty)| change.dense(builder, ty)).collect()
        })
        .pruned();
    check_defined(&change).map(|()| change)
}

/// The transpose of a [`change`] at a `point`, applied to `shares`.
fn pulled_back<'b>(change: &Program, point: &[Value<'b>], shares: &[Value<'b>]) -> Vec<Value<'b>> {
    let builder = shares[0].builder;
    let mut known = Vec::from_iter(point.iter().copied().map(Some));
    known.resize(change.inputs.len(), None);
    let shares = Vec::from_iter(shares.iter().map(|&share| share.into()));
    let pulled = transpose(builder, change, &known, &shares).1.into_iter().zip(&change.inputs);
    pulled.skip(point.len()).map(|(share, &var)| share.dense(builder, &change[var])).collect()
}

impl System {
    /// The system of a `program` from `x` and what it has `captured`, and its `θ`.
    ///
    /// The rules take a tangent for all of `θ`, even where it is zero. So what does not depend on `x`
    /// is computed outside, where a constant with an infinite slope does no harm; and what has no
    /// derivative goes last, where it is an error only if it moves.
    pub fn new<'b>(
        name: &'static str,
        (solver, is_transposed): (Arc<dyn Solver>, bool),
        builder: &'b Builder,
        program: &Program,
        captured: &[Value<'b>],
    ) -> (Arc<Self>, Vec<Value<'b>>) {
        let n = program.inputs.len() - captured.len();
        let (fixed, mut program) = program
            .active_everywhere()
            .partition(&Vec::from_iter((0..n + captured.len()).map(|i| i < n)), 0);
        let theta = fixed.inline(builder, captured);

        let has_derivative = |moves: &[bool]| {
            let moving = [&vec![false; n], moves].concat();
            [Mode::Linearize, Mode::Reverse]
                .iter()
                .any(|&mode| change(&program, &moving, mode).is_ok())
        };
        let floats = Vec::from_iter(theta.iter().map(|x| x.dtype().is_float()));
        let has_rules = program.contains(&|step| {
            matches!(
                step,
                Primitive::Named(Named { role: Role::Custom(_), .. }) | Primitive::Host(_)
            )
        });
        let all = !has_rules || has_derivative(&floats);
        let only = |i| Vec::from_iter((0..theta.len()).map(|j| i == j && floats[j]));
        let (smooth, rough): (Vec<_>, Vec<_>) =
            (0..theta.len()).partition(|&i| all || has_derivative(&only(i)));

        let order = [&smooth[..], &rough].concat();
        let inputs = Vec::from_iter(order.iter().map(|&i| program.inputs[n + i]));
        let inputs = [&program.inputs[..n], &inputs].concat();
        program = Program::extract(&program.types, &inputs, &program.steps, &program.outputs);
        let (unknowns, smooth, source) = (n, smooth.len(), builder.source());
        let system = Self {
            name,
            solver,
            program,
            unknowns,
            smooth,
            is_transposed,
            is_derivative: false,
            source,
        };
        (Arc::new(system), order.iter().map(|&i| theta[i]).collect())
    }

    pub fn image<'b>(&self, x: &[Value<'b>], theta: &[Value<'b>]) -> Vec<Value<'b>> {
        self.program.inline(x[0].builder, &[x, theta].concat())
    }

    /// Those of `x`.
    pub fn unknown_types(&self) -> Vec<Type> {
        self.program.types_of(&self.program.inputs[..self.unknowns])
    }

    /// For each input of the program, whether it is a part of `θ` that has a tangent.
    fn moving(&self) -> Vec<bool> {
        let smooth = self.unknowns..self.unknowns + self.smooth;
        let inputs = self.program.inputs.iter().enumerate();
        inputs.map(|(i, &var)| smooth.contains(&i) && self.program[var].dtype.is_float()).collect()
    }

    /// `x` and the solver's report. `known` is `θ`, then the extras.
    pub fn solve<'b>(self: &Arc<Self>, right: &[Value<'b>], known: &[Value<'b>]) -> Vec<Value<'b>> {
        let (builder, operands) = (right[0].builder, [right, known].concat());
        let body = builder.nested(&Value::types(&operands), |builder, operands| {
            let (right, known) = operands.split_at(right.len());
            let (theta, extras) = known.split_at(self.program.inputs.len() - self.unknowns);
            let extras = Vec::from_iter(extras.iter().map(|x| x.stop_gradient(None)));
            let mut results = self.solver.solve(self, right, theta, &extras);
            // A solver need not read `θ`. This step, which the compiler drops, shows that `x` depends on the
            // part of it that has no rule.
            for rough in theta[self.smooth..].iter().filter(|x| x.dtype().is_float()) {
                let total = rough.sum(&Vec::from_iter(0..rough.rank())).cast(results[0].dtype());
                results[0] = results[0].unless(builder.scalar(DType::Bool, 0.0), total);
            }
            results
        });
        let types = [Value::types(right), Value::types(known), body.types_of(&body.outputs)];
        let rule = |make: fn(&Self, &[Vec<Type>; 3]) -> Result<Program>| {
            let (system, types) =
                (Self { is_derivative: true, ..Self::clone(self) }, types.clone());
            Some(Rule::new(move || make(&system, &types)))
        };
        let (forward, backward) = (rule(Self::forward), rule(Self::backward));
        let custom =
            Custom { forward, backward, ..Custom::new(self.name, right.len() + self.smooth) };
        builder.push(Primitive::Named(Named::new(Role::Custom(Arc::new(custom)), body)), &operands)
    }

    /// A rule, which `f` builds from `θ` and the extras, from `x` and `θ`, and from `tangents` of these types.
    fn rule(
        &self,
        [right, known, results]: &[Vec<Type>; 3],
        tangents: &[Type],
        f: impl for<'b> FnOnce(&[Value<'b>], &[Value<'b>], &[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Program {
        Program::build(&[right, known, results, tangents].concat(), |builder, mut inputs| {
            let [_, known, results] = [right, known, results]
                .map(|types| inputs.split_off(..types.len()).expect("an input"));
            let theta = &known[..self.program.inputs.len() - self.unknowns];
            builder
                .at(self.source, || f(known, &[&results[..self.unknowns], theta].concat(), inputs))
        })
    }

    fn forward(&self, types: &[Vec<Type>; 3]) -> Result<Program> {
        let (right, moving) = (&types[0], self.moving());
        let change = change(&self.program, &moving, Mode::Linearize)?;
        let theta = kept(&self.program.types_of(&self.program.inputs), &moving);
        Ok(self.rule(types, &[&right[..], &theta].concat(), |known, point, tangents| {
            let (db, dtheta) = tangents.split_at(right.len());
            let change = change.inline(db[0].builder, &[point, dtheta].concat());
            Arc::new(self.clone()).solve(&stepped(db, -1.0, &change), known)[..self.unknowns].into()
        }))
    }

    fn backward(&self, types: &[Vec<Type>; 3]) -> Result<Program> {
        let (change, transposed) =
            (change(&self.program, &self.moving(), Mode::Reverse)?, self.transposed()?);
        Ok(self.rule(types, &self.unknown_types(), |known, point, cotangent| {
            let share = &transposed.solve(cotangent, known)[..transposed.unknowns];
            let negated = Vec::from_iter(share.iter().map(|&share| -share));
            [share, &pulled_back(&change, point, &negated)].concat()
        }))
    }

    fn transposed(&self) -> Result<Arc<Self>> {
        if self.solver.is_symmetric() {
            return Ok(Arc::new(self.clone()));
        }
        let (inputs, image) = (&self.program.inputs, self.program.types_of(&self.program.outputs));
        let moving = Vec::from_iter((0..inputs.len()).map(|i| i < self.unknowns));
        let change = change(&self.program, &moving, Mode::Reverse)?;
        let types = [&image[..], &self.program.types_of(&inputs[self.unknowns..])].concat();
        let program = Program::build(&types, |builder, inputs| {
            let (shares, theta) = inputs.split_at(image.len());
            let zeros = Vec::from_iter(self.unknown_types().iter().map(|ty| builder.full(ty, 0.0)));
            builder.at(self.source, || pulled_back(&change, &[&zeros, theta].concat(), shares))
        });
        let (program, is_transposed) = (program.pruned(), !self.is_transposed);
        Ok(Arc::new(Self { program, unknowns: image.len(), is_transposed, ..self.clone() }))
    }
}
