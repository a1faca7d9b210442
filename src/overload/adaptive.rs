//! An [`Adaptive`] call in a replay. It stays one, for whatever differentiates it from outside.

use super::replay::Replay;
use super::{Item, NAME, Operation};
use crate::custom::closed;
use crate::error::{Error, blaming, checked, or_fail, user_site};
use crate::hi::flatten;
use crate::ir::{Adaptive, DType, Named, Primitive, Program, Role, Type};
use crate::run::{Leaf, apply};
use crate::transform::trace_function;
use std::sync::Arc;

impl Replay<'_> {
    pub fn adaptive(
        self,
        operation: &Operation,
        call: &Arc<Adaptive>,
        body: &Program,
    ) -> Vec<Item> {
        let (at, (x, leaves)) = (user_site(), flatten(&operation.operands.to_vec()));
        let (closure, y) = trace_function(NAME, |x: &Vec<Item>| self.program(body, x), &x);
        let body = or_fail(closed(closure, at));

        let (call, results) = (call.clone(), y.clone());
        let refine = move |mut active: &[bool]| {
            let is_active = |item: &Item| {
                active.split_off(..item.leaves.len()).is_some_and(|flags| flags.contains(&true))
            };
            let refined = call.0(&Vec::from_iter(x.stand_ins().iter().map(is_active)))?;
            let replayed = |x: &Vec<Item>| {
                let everywhere = |x: &Item| Item::plain(Leaf::filled(&mask(&x.plain_type()), 1.0));
                let operands = Vec::from_iter(x.iter().cloned().chain(x.iter().map(everywhere)));
                let replay = Replay { in_derivative: true, ..Replay::default() };
                let pairs =
                    replay.program(&refined, &operands).into_iter().zip(results.stand_ins());
                Vec::from_iter(pairs.map(|(result, like)| replay.converted(&result, &like)))
            };
            // A type may lack the rules that the error control of a derivative needs.
            let program =
                closed(checked(|| blaming(at, || trace_function(NAME, replayed, &x).0))?, at)?;
            if program.types_of(&program.outputs) != results.types {
                let problem = "cannot control the error of this solver's derivative, since the rules give its results other arrays then".into();
                return Err(Error::NoDerivative { operation: NAME, problem, at });
            }
            let types = Vec::from_iter(x.types.iter().cloned().chain(x.types.iter().map(mask)));
            Ok(Program::build(&types, |builder, inputs| {
                program.inline(builder, &inputs[..x.types.len()])
            }))
        };
        let named = Named::new(Role::Adaptive(Arc::new(Adaptive(Box::new(refine)))), body);
        y.raise(apply(&leaves, |builder, x| builder.push(Primitive::Named(named), x)))
    }
}

fn mask(ty: &Type) -> Type {
    Type::new(DType::Bool, &ty.shape)
}
