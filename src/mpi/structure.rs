//! What the ranks must know of a value before they combine its arrays.

use crate::compile::simplify;
use crate::error::wrong_argument;
use crate::hi::{HiType, Labels, Lower, flatten, name_of, tangent_layout};
use crate::ir::{Binary, Primitive, Var};
use crate::run::{Arguments, Leaf, trace};
use std::sync::Arc;

/// A value as the other ranks see it.
pub(super) struct Structure {
    /// A line for each array with its shape and unit, one for each static field, and one for the type.
    pub description: Arc<str>,
    /// The positions of the arrays that have elements, by name, since keys may come in any order.
    pub order: Vec<usize>,
}

impl Structure {
    pub fn of<X: Lower>(x: &X, leaves: &[Leaf]) -> Self {
        let Labels { arrays, statics, .. } = Labels::of(x);
        let mut order = Vec::from_iter(0..leaves.len());
        order.sort_by_key(|&i| &arrays[i].0.keys);

        let named =
            |name: &str| if name.is_empty() { String::new() } else { format!("`{name}` as ") };
        let array = |&i: &usize| {
            let (place, unit) = (&arrays[i].0, arrays[i].1.to_string());
            let unit = if unit.is_empty() { unit } else { format!(" in {unit}") };
            format!("{}{}{unit}", named(&place.name), leaves[i].ty())
        };
        let mut fixed = Vec::from_iter(
            statics.iter().map(|(place, text)| format!("{}{text}", named(&place.name))),
        );
        fixed.sort();
        let kind = format!("a `{}`", std::any::type_name::<X>());
        let lines = Vec::from_iter(order.iter().map(array).chain(fixed).chain([kind]));
        order.retain(|&i| leaves[i].ty().len() > 0);
        Self { description: lines.join("\n").into(), order }
    }
}

/// Fails unless a step from `x` is plain addition. The sum of two rotations' numbers is no rotation.
#[track_caller]
pub(super) fn check_additive<X: HiType>(operation: &'static str, x: &X) {
    let (value, step) = (flatten(x).0, tangent_layout(x));
    let types = [&value.types[..], &step.types].concat();
    let (closure, ()) = trace(operation, Arguments::Unknown, &types, |leaves| {
        let mut leaves = leaves.into_iter();
        let (x, step): (X, X::Tangent) = (value.raise(&mut leaves), step.raise(&mut leaves));
        (flatten(&x.retract(&step)).1, ())
    });
    let program = simplify(&closure.program);
    let origins = program.origins();
    let is_input = |var: &Var| origins[var.index()].is_none();
    let adds = |var: &Var| {
        origins[var.index()].is_none_or(|step| {
            step.primitive == Primitive::Binary(Binary::Add) && step.inputs.iter().all(is_input)
        })
    };
    if let Some(i) = program.outputs.iter().position(|var| program[*var].len() > 0 && !adds(var)) {
        let name = name_of(x, i).unwrap_or_else(|| "this value".into());
        let problem = format!(
            "cannot add up {name}, whose steps are not additions; say how to combine it with \
             `all_reduce`"
        );
        wrong_argument(operation, problem);
    }
}
