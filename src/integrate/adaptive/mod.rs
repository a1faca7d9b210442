//! Solvers that choose their own steps, written on untyped values.
//!
//! | part | files |
//! |---|---|
//! | a [`Method`] gives a step, its error and an interpolant | `explicit`; `rosenbrock`, with `jacobian` and `sparse` |
//! | the controller chooses each step's length | `controller`; `probes` and `survey` for the derivatives |
//! | a pulse between the stages counts as an error | `leaps` |
//! | switches and events cut a step short | `hybrid`, `crossing` |
//! | a derivative accounts for jumps that are no switches | `watch` |
//! | the driver loops over the steps | `step`, `driver`, `stiffness` |
//!
//! A solve is one [`Adaptive`] call. When a derivative reaches it, the call is built again with probes along the
//! operands that are differentiated, and that program is differentiated like any other.

mod controller;
mod crossing;
mod driver;
mod equation;
mod explicit;
mod hybrid;
mod jacobian;
mod leaps;
mod method;
mod probes;
mod rosenbrock;
mod sparse;
mod step;
mod stiffness;
mod survey;
#[cfg(test)]
mod tests;
mod watch;

pub(super) use equation::{Equation, Function, Trigger};
pub(super) use explicit::DORMAND_PRINCE;
pub(super) use jacobian::sparsity;
pub(super) use method::{Method, POWERS, interpolated};
pub(super) use rosenbrock::RODAS_5P;

use crate::autodiff::prepare_kinks;
use crate::error::{Site, user_site};
use crate::ir::{Adaptive, DType, Named, Primitive, Program, Role, Type};
use crate::run::{Leaf, apply, is_overloading, open_derivatives};
use driver::drive;
use probes::Activity;
use std::sync::Arc;

pub(super) struct Settings {
    pub name: &'static str,
    pub method: &'static dyn Method,
    pub relative: f64,
    pub max_steps: i32,
}

/// What a solve stacks.
#[derive(Clone, Copy)]
pub(super) enum Output {
    /// For each time after the first: the code of the status, and the arrays of the state.
    States,
    /// For this many steps: the time reached, the start, the length, the first state and the coefficients.
    Steps(usize),
}

/// The operands of a solve, or something about each. Times are in SI base units.
pub(super) struct Operands<T> {
    pub times: T,
    pub longest: T,
    pub start: Vec<T>,
    pub absolute: Vec<T>,
    pub sparsity: Option<T>,
    /// All that the equation's functions capture.
    pub parameters: Vec<T>,
}

impl<T> Operands<T> {
    fn iter(&self) -> impl Iterator<Item = &T> {
        let arrays = self.start.iter().chain(&self.absolute).chain(&self.sparsity);
        [&self.times, &self.longest].into_iter().chain(arrays).chain(&self.parameters)
    }

    /// The same structure around other items, in the order of [`iter`](Self::iter).
    fn with<U>(&self, items: impl IntoIterator<Item = U>) -> Operands<U> {
        let mut items = items.into_iter();
        let mut next = |_: &T| items.next().expect("there is an item for each");
        Operands {
            times: next(&self.times),
            longest: next(&self.longest),
            start: self.start.iter().map(&mut next).collect(),
            absolute: self.absolute.iter().map(&mut next).collect(),
            sparsity: self.sparsity.as_ref().map(&mut next),
            parameters: self.parameters.iter().map(&mut next).collect(),
        }
    }
}

pub(super) struct Problem {
    equation: Equation,
    settings: Settings,
    output: Output,
    types: Operands<Type>,
    site: Site,
    with_units: bool,
    /// The number of derivatives that are being taken, one of another, and at least 1.
    orders: usize,
    /// Under nested derivatives, the operands that an outer one may move. The inner one's probes follow them too.
    outer: Vec<bool>,
}

impl Problem {
    /// Returns the code of the status, the numbers of steps taken and rejected, whether the equation is stiff,
    /// the last time and state, and what `output` stacks. Then come the count, times and states of each event.
    #[track_caller]
    pub fn solve(
        equation: Equation,
        settings: Settings,
        output: Output,
        operands: &Operands<Leaf>,
    ) -> Vec<Leaf> {
        let orders = open_derivatives().max(1);
        let may_move = |leaf: &Leaf| orders > 1 && leaf.dtype().is_float() && !leaf.is_constant();
        let problem = Self {
            equation,
            settings,
            output,
            types: operands.with(operands.iter().map(|leaf| leaf.ty().clone())),
            site: user_site(),
            with_units: is_overloading(),
            orders,
            outer: operands.iter().map(may_move).collect(),
        };
        let body = problem.plain();
        let adaptive = Adaptive(Box::new(move |active| Ok(problem.refined(active))));
        let call = Primitive::Named(Named::new(Role::Adaptive(Arc::new(adaptive)), body));
        apply(operands.iter(), |builder, x| builder.push(call, x))
    }

    fn plain(&self) -> Program {
        let program = Program::build(&Vec::from_iter(self.types.iter().cloned()), |builder, x| {
            builder.at(self.site, || drive(self, &self.types.with(x.iter().copied()), None))
        });
        self.chained(program.pruned())
    }

    /// A program that communicates takes the same steps on every rank, under any transform.
    fn chained(&self, program: Program) -> Program {
        match program.communicates() {
            true => program.chained(self.outer.len(), program.outputs.len(), true),
            false => program,
        }
    }

    /// See [`Adaptive`].
    fn refined(&self, active: &[bool]) -> Program {
        let mask_types = self.types.iter().map(|ty| Type::new(DType::Bool, &ty.shape));
        let types = Vec::from_iter(self.types.iter().cloned().chain(mask_types));
        let program = Program::build(&types, |builder, inputs| {
            let (x, masks) = inputs.split_at(active.len());
            builder.at(self.site, || {
                let masks = masks.iter().enumerate().map(|(i, &mask)| match self.outer[i] {
                    true => Some(mask.full_like(1.0)),
                    false => active[i].then_some(mask),
                });
                let Operands { times, start, parameters, .. } = self.types.with(masks);
                let (first_time, Self { orders, with_units, .. }) = (times.map(|x| x.row(0)), self);
                let activity = Activity {
                    first_time,
                    start,
                    parameters,
                    orders: *orders,
                    with_units: *with_units,
                };
                drive(self, &self.types.with(x.iter().copied()), Some(&activity))
            })
        });
        prepare_kinks(&self.chained(program.pruned()), active.len(), self.with_units).into_owned()
    }
}
