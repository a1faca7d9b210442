//! Roots, differentiated by the implicit function theorem.
//!
//! A root that has been found is moved by a step `s` whose value is zero, and whose derivatives follow from
//! `f(s, θ) = 0`. With `J = ∂f/∂s`:
//!
//! ```text
//! ds = −J⁻¹·(∂f/∂θ)·dθ            θ̄ = −(∂f/∂θ)ᵀ·J⁻ᵀ·s̄
//! ```

use super::linear::{Solver, System};
use crate::composite::{equilibrated_solve, greatest, solve_or_nan};
use crate::error::{Result, Site, blaming, checked};
use crate::hi::{Floats, Layout, map_leaves, packed, precision, unpacked};
use crate::ir::{Custom, Named, Primitive, Program, Role, Rule, Type, Value, Var};
use crate::run::{Closure, Leaf, apply, untraced};
use crate::solve::space::jacobian;
use crate::solve::staged::{Staged, filled, types_of};
use crate::transform::{jvp, trace_function, vjp};
use std::sync::Arc;

/// The equations at their root, as an [`Inverse`] sees them.
pub(in crate::solve) struct AtRoot<'a> {
    pub equations: &'a dyn Fn(&Floats) -> Floats,
    /// The step of zero.
    pub origin: Floats,
    /// The arrays that were given with the inverse.
    pub extras: &'a [Leaf],
    pub is_transposed: bool,
    /// Those of the solution.
    pub types: &'a [Type],
}

/// Computes `J⁻¹·right` or `J⁻ᵀ·right`. It is never differentiated.
pub(in crate::solve) type Inverse = dyn Fn(&AtRoot, &[Leaf]) -> Vec<Leaf> + Send + Sync;

/// The step of zero that solves the `equations`, as a function of whatever they capture.
pub(in crate::solve) fn step_to_root(
    (name, at): (&'static str, Site),
    equations: &dyn Fn(&Floats) -> Floats,
    step: &[Type],
    inverse: Arc<Inverse>,
    extras: &[Leaf],
) -> Floats {
    let layout = Layout { meta: step.len(), types: step.to_vec() };
    let (Closure { program, captured }, _) =
        blaming(at, || trace_function(name, equations, &layout));
    // The rules take a tangent for all of θ. So what does not depend on the unknowns is computed
    // outside, where a constant with an infinite slope does no harm.
    let late = Vec::from_iter((0..program.inputs.len()).map(|i| i < step.len()));
    let (fixed, program) = program.partition(&late, 0);
    let may_move = fixed.dependents(&Vec::from_iter(captured.iter().map(Leaf::is_traced)));
    let is_theta = |var: Var| fixed[var].dtype.is_float() && may_move[var.index()];
    let (theta, others): (Vec<_>, Vec<_>) =
        (0..fixed.outputs.len()).partition(|&i| is_theta(fixed.outputs[i]));
    if theta.is_empty() || layout.len() == 0 {
        return Floats(filled(step, -0.0));
    }
    let order = [&theta[..], &others].concat();
    let (unknowns, known) = program.inputs.split_at(step.len());
    let inputs = Vec::from_iter(unknowns.iter().copied().chain(order.iter().map(|&i| known[i])));
    let equations =
        Staged::new(Program::extract(&program.types, &inputs, &program.steps, &program.outputs));
    let operands = [&equations.inputs()[step.len()..], &types_of(extras)].concat();
    let root = Arc::new(Root {
        name,
        at,
        equations,
        step: step.to_vec(),
        operands,
        theta: theta.len(),
        inverse,
    });

    let rule = |make: fn(&Arc<Root>) -> Result<Program>| {
        let root = root.clone();
        Some(Rule::new(move || make(&root)))
    };
    let (forward, backward) = (rule(Root::forward), rule(Root::backward));
    let custom = Custom { forward, backward, ..Custom::new(name, theta.len()) };
    Floats(blaming(at, || {
        apply(captured.iter().chain(extras), |builder, values| {
            let (captured, extras) = values.split_at(captured.len());
            let known = fixed.inline(builder, captured);
            let operands =
                Vec::from_iter(order.iter().map(|&i| known[i]).chain(extras.iter().copied()));
            let zeros = builder.nested(&root.operands, |builder, _| {
                step.iter().map(|ty| builder.full(ty, -0.0)).collect()
            });
            builder.push(
                Primitive::Named(Named::new(Role::Custom(Arc::new(custom)), zeros)),
                &operands,
            )
        })
    }))
}

struct Root {
    name: &'static str,
    at: Site,
    /// From the step, θ and the other values that they read.
    equations: Staged,
    step: Vec<Type>,
    /// θ, those other values, and the extras.
    operands: Vec<Type>,
    /// The number of arrays in θ.
    theta: usize,
    inverse: Arc<Inverse>,
}

impl Root {
    fn known(&self) -> usize {
        self.equations.program.inputs.len() - self.step.len()
    }

    fn evaluate(&self, step: &Floats, theta: &[Leaf], operands: &[Leaf]) -> Floats {
        Floats(
            self.equations
                .call(step.0.iter().chain(theta).chain(&operands[self.theta..self.known()])),
        )
    }

    /// A rule, which `f` builds from the operands, the step, and `tangents` of these types.
    fn rule(
        &self,
        tangents: &[Type],
        f: impl FnOnce(&[Leaf], &Floats, &Floats) -> Floats,
    ) -> Result<Program> {
        let rule = |inputs: &[Leaf]| {
            let (operands, rest) = inputs.split_at(self.operands.len());
            let (step, tangents) = rest.split_at(self.step.len());
            map_leaves(&f(operands, &Floats(step.to_vec()), &Floats(tangents.to_vec())), |x| -x).0
        };
        let inputs = [&self.operands[..], &self.step, tangents].concat();
        checked(|| untraced(|| Staged::trace(self.name, self.at, &inputs, rule).program))
    }

    fn forward(self: &Arc<Self>) -> Result<Program> {
        self.rule(&self.operands[..self.theta], |operands, step, change| {
            let theta = Floats(operands[..self.theta].to_vec());
            let change = jvp(|theta| self.evaluate(step, &theta.0, operands), &theta, change).1;
            let f = |step: &Floats| self.evaluate(step, &theta.0, operands);
            self.solve(&|direction| jvp(f, step, direction).1, false, operands, &change)
        })
    }

    fn backward(self: &Arc<Self>) -> Result<Program> {
        self.rule(&self.step, |operands, step, share| {
            let theta = Floats(operands[..self.theta].to_vec());
            let f = |step: &Floats| self.evaluate(step, &theta.0, operands);
            let share = self.solve(&|share| vjp(f, step).1.pull(share), true, operands, share);
            vjp(|theta| self.evaluate(step, &theta.0, operands), &theta).1.pull(&share)
        })
    }

    /// The solution of `linear(x) = right`, where `linear` is `J` or else its transpose.
    fn solve(
        self: &Arc<Self>,
        linear: &dyn Fn(&Floats) -> Floats,
        is_transposed: bool,
        operands: &[Leaf],
        Floats(right): &Floats,
    ) -> Floats {
        let types = if is_transposed { self.equations.outputs() } else { self.step.clone() };
        let (Closure { program, captured }, _) =
            trace_function(self.name, linear, &Layout { meta: types.len(), types });
        Floats(apply(right.iter().chain(operands).chain(&captured), |builder, values| {
            let (right, rest) = values.split_at(right.len());
            let (extras, captured) = rest.split_at(operands.len());
            let (system, theta) =
                System::new(self.name, (self.clone(), is_transposed), builder, &program, captured);
            system.solve(right, &[&theta, extras].concat())
        }))
    }
}

impl Solver for Root {
    fn solve<'b>(
        &self,
        system: &System,
        right: &[Value<'b>],
        _: &[Value<'b>],
        operands: &[Value<'b>],
    ) -> Vec<Value<'b>> {
        let values = [right, operands].concat();
        let inverse = Staged::trace(self.name, self.at, &Value::types(&values), |inputs| {
            let (right, operands) = inputs.split_at(right.len());
            let root = AtRoot {
                equations: &|step| self.evaluate(step, &operands[..self.theta], operands),
                origin: Floats(filled(&self.step, -0.0)),
                extras: &operands[self.known()..],
                is_transposed: system.is_transposed,
                types: &system.unknown_types(),
            };
            (self.inverse)(&root, right)
        });
        inverse.program.inline(right[0].builder, &values)
    }
}

impl AtRoot<'_> {
    /// The result of `solve` for the matrix, which is formed in forward mode, and for `right` as a column.
    pub fn densely(
        &self,
        right: &[Leaf],
        solve: impl for<'b> FnOnce(Value<'b>, Value<'b>) -> Value<'b>,
    ) -> Vec<Leaf> {
        let (n, columns) = (
            self.types.iter().map(Type::len).sum(),
            jacobian("jacobian", self.equations, &self.origin).0,
        );
        let dtype = precision(self.types.iter().chain(right.iter().map(Leaf::ty)));
        apply(columns.iter().chain(right), |_, values| {
            let (columns, right) = values.split_at(columns.len());
            let transpose = packed(columns, &[n], dtype);
            let matrix = if self.is_transposed { transpose } else { transpose.adjoint() };
            unpacked(solve(matrix, packed(right, &[], dtype).as_column()).reshape(&[n]), self.types)
        })
    }

    /// The same `solution`, but NaN unless the first of the extras is true. A `right` side of zeros always gives
    /// zeros, so a lane that a loss leaves out does not spoil the gradient of what all lanes share.
    pub fn unless_failed(&self, right: &[Leaf], solution: &[Leaf]) -> Vec<Leaf> {
        apply(self.extras[..1].iter().chain(right).chain(solution), |_, values| {
            let (right, solution) = values[1..].split_at(right.len());
            let is_zero = greatest(right).equal(0.0);
            solution.iter().map(|x| x.unless(!values[0], f64::NAN).unless(is_zero, 0.0)).collect()
        })
    }
}

/// An [`Inverse`] by LU, for which a singular matrix is an error.
pub(in crate::solve) fn dense_or_fail(root: &AtRoot, right: &[Leaf]) -> Vec<Leaf> {
    root.densely(right, |matrix, right| equilibrated_solve("solve", matrix, right))
}

/// The same, but it gives NaN there, and [where the solver failed](AtRoot::unless_failed).
pub(in crate::solve) fn dense_or_nan(root: &AtRoot, right: &[Leaf]) -> Vec<Leaf> {
    root.unless_failed(right, &root.densely(right, solve_or_nan))
}
