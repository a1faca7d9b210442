//! Control flow that depends on values, and checkpoints.

use super::Along;
use crate::array::Array;
use crate::error::{Error, Site, fail, wrong_shape};
use crate::hi::{Argument, Layout, Lower, flatten, name_of, same_layout};
use crate::ir::Sweep;
use crate::run::{Arguments, Closure, Leaf, apply, trace};
use std::panic::Location;

/// `then()` if the scalar `condition` is true, and `otherwise()` if not.
///
/// Both are traced, and must give one structure and one set of shapes. The branch that is not taken
/// raises no error and adds nothing to a derivative, even where the rows of a `vmap` differ.
///
/// ```
/// use covector::{Array, cond, vmap};
///
/// let table = Array::from([10.0, 20.0]);
/// let look_up = |i: &Array<i32>| cond(&i.less(2), || table.take(0, i), || Array::scalar(0.0));
/// assert_eq!(vmap(look_up, &Array::from([1, 5, 0])).to_vec(), [20.0, 0.0, 10.0]);
/// ```
#[track_caller]
pub fn cond<Y: Lower>(
    condition: &Array<bool>,
    then: impl FnOnce() -> Y,
    otherwise: impl FnOnce() -> Y,
) -> Y {
    let condition = scalar("cond", condition, Location::caller());
    let ((first, layout), (second, other)) = (branch("cond", then), branch("cond", otherwise));
    same_layout::<Y>("cond", "a branch with", &layout, &other);
    if let Some(position) = layout.types.iter().zip(&other.types).position(|(a, b)| a != b) {
        let place = name_of(&layout.zeros::<Y>(), position).map(|name| format!("; see {name}"));
        let problem =
            format!("both branches must give the same shape{}", place.unwrap_or_default());
        wrong_shape(
            "cond",
            &[&layout.types[position].shape, &other.types[position].shape],
            problem,
        );
    }
    layout.raise(call(&[condition.leaf().clone()], &[first, second]))
}

/// `f()`, of which reverse mode keeps nothing but what it captures, and runs it again instead.
///
/// Loops need none: they keep only their carries, and checkpoint those when they are many.
#[track_caller]
pub fn checkpoint<Y: Lower>(f: impl FnOnce() -> Y) -> Y {
    let (closure, layout) = branch("checkpoint", f);
    layout.raise(call(&[], &[closure]))
}

/// Applies `body` to the carry for as long as the scalar `condition` holds of it.
///
/// It differentiates in both modes, with the number of steps held fixed, and reverse mode keeps a
/// fixed number of carries. Under `vmap`, each row stops by itself.
///
/// ```
/// use covector::{Array, grad, while_loop};
///
/// let root = |a: &Array| while_loop(|x| (x * x - a).abs().greater(1e-12), |x| 0.5 * (x + a / x), a);
/// assert!((grad(root, &Array::scalar(4.0)).item() - 0.25).abs() < 1e-9);
/// ```
#[track_caller]
pub fn while_loop<C: Lower>(
    condition: impl Fn(&C) -> Array<bool>,
    body: impl FnOnce(&C) -> C,
    init: impl Argument<C>,
) -> C {
    let init = &*init.lend();
    let (at, (layout, leaves)) = (Location::caller(), flatten(init));
    let tested = |carry: C| (scalar("while_loop", &condition(&carry), at), carry);
    let step = |(_, carry): &(Array<bool>, C), (): &()| {
        let next = body(carry);
        // A carry of another shape is reported as that, before the condition can trip over it.
        let unchanged = flatten(&next).0 == layout;
        (if unchanged { tested(next) } else { (Array::scalar(false), next) }, ())
    };
    Along::default().run("while_loop", Sweep::WHILE, step, &tested(layout.raise(leaves)), &()).0.1
}

fn scalar(operation: &'static str, condition: &Array<bool>, at: Site) -> Array<bool> {
    if condition.ndim() > 0 {
        let problem =
            "the condition must be a scalar; use `any` or `all`, or `select` for each element";
        fail(Error::Shape {
            operation,
            shapes: vec![condition.shape().to_vec()],
            problem: problem.into(),
            at,
        });
    }
    condition.clone()
}

#[track_caller]
fn branch<Y: Lower>(operation: &'static str, f: impl FnOnce() -> Y) -> (Closure, Layout<Y::Meta>) {
    trace(operation, Arguments::Unknown, &[], |_| {
        let (layout, leaves) = flatten(&f());
        (leaves, layout)
    })
}

/// Each branch is given what all of them capture, and reads its own part.
#[track_caller]
fn call(predicate: &[Leaf], branches: &[Closure]) -> Vec<Leaf> {
    let captured = branches.iter().flat_map(|branch| &branch.captured);
    apply(predicate.iter().chain(captured), |builder, operands| {
        let (predicate, arguments) = operands.split_at(predicate.len());
        builder.call(predicate, arguments, |number, builder, arguments| {
            let start = branches[..number].iter().map(|branch| branch.captured.len()).sum();
            let Closure { program, captured } = &branches[number];
            program.inline(builder, &arguments[start..][..captured.len()])
        })
    })
}
