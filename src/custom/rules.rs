//! A user's typed rules, as the programs that a [`Custom`](crate::ir::Custom) step holds.
//!
//! The user's rule is between tangents, and a program's between float arrays. So each is composed
//! with the derivatives of `local` before it and of `retract` after it.

use crate::array::Array;
use crate::backend::allocation::copy_of;
use crate::error::{Error, Result, Site, blaming, fail};
use crate::hi::{Cotangent, Floats, HiType, Layout, Linear, Lower, converted, flatten};
use crate::ir::{Data, Program, Shape, Type};
use crate::run::{Arguments, Closure, Leaf, Purpose, trace};
use crate::transform::{jvp, vjp};

/// The argument and the result of one call.
pub(super) struct Signature<X: Lower, Y: Lower> {
    pub name: &'static str,
    pub at: Site,
    pub x: Layout<X::Meta>,
    pub y: Layout<Y::Meta>,
}

impl<X: HiType, Y: HiType> Signature<X, Y> {
    pub fn forward(&self, rule: impl FnOnce(&X, &Y, &X::Tangent) -> Y::Tangent) -> Closure {
        self.traced(&self.x.types, |x, y, change| {
            let dx = jvp(|moved| x.local(&moved.within(x)), Floats::of(x), &change).1;
            let (dy, origin) = (rule(x, y, &dx), y.zero_tangent());
            let dy = self.conformed("a tangent of its result", &dy, &origin);
            jvp(|step| Floats::of(&y.retract(step)), &origin, &dy).1
        })
    }

    pub fn backward(&self, rule: impl FnOnce(&X, &Y, &Cotangent<Y>) -> Cotangent<X>) -> Closure {
        self.traced(&self.y.types, |x, y, slopes| {
            let gy = vjp(|step| Floats::of(&y.retract(step)), y.zero_tangent()).1.pull(&slopes);
            let (origin, pullback) = vjp(|moved| x.local(&moved.within(x)), Floats::of(x));
            let like = origin.dual(&<Array>::zeros([]));
            pullback.pull(&self.conformed("a cotangent of its argument", &rule(x, y, &gy), &like))
        })
    }

    /// Traces `f` of the argument, the result, and the floats among arrays of these `types`.
    fn traced(&self, types: &[Type], f: impl FnOnce(&X, &Y, Floats) -> Floats) -> Closure {
        let floats = types.iter().filter(|ty| ty.dtype.is_float());
        let inputs: Vec<_> =
            self.x.types.iter().chain(&self.y.types).chain(floats).cloned().collect();
        let (closure, ()) = trace(self.name, Arguments::Unknown, &inputs, |leaves| {
            let mut leaves = leaves.into_iter();
            let (x, y) = (self.x.raise(&mut leaves), self.y.raise(&mut leaves));
            (f(&x, &y, Floats(leaves.collect())).0, ())
        });
        closure
    }

    /// What a rule returned, in the metadata of `like`, whose shapes it must have.
    fn conformed<T: Linear>(&self, what: &str, given: &T, like: &T) -> T {
        let (own, expected) = (flatten(given), flatten(like).0);
        if own.0.types != expected.types {
            let shapes =
                |types: &[Type]| types.iter().map(|ty| ty.shape.clone()).collect::<Vec<_>>();
            let (own, expected) = (shapes(&own.0.types), shapes(&expected.types));
            let problem = format!(
                "has a rule that returned arrays of shapes {own:?}, but {what} has {expected:?}"
            );
            fail(Error::Argument { operation: self.name, problem, at: self.at });
        }
        expected.raise(blaming(self.at, || converted(&expected, given)))
    }
}

/// The program, with what it captures written into it.
pub(crate) fn closed(Closure { program, captured }: Closure, at: Site) -> Result<Program> {
    let elements = |leaf: &Leaf| match leaf.uniform() {
        Some(literal) => Ok((Shape::new(), Data::from_literals(literal.dtype, [literal]))),
        None => {
            leaf.read(Purpose::Compute, at, |data| Ok((leaf.shape().into(), copy_of(data)?)))?
        }
    };
    let arrays = captured.iter().map(elements).collect::<Result<Vec<_>>>()?;
    let arguments = &program.inputs[..program.inputs.len() - captured.len()];
    Ok(Program::build(&program.types_of(arguments), |builder, arguments| {
        let constants = arrays
            .into_iter()
            .zip(&captured)
            .map(|((shape, data), leaf)| builder.array(&shape, data).broadcast(leaf.shape()));
        program.inline(builder, &arguments.iter().copied().chain(constants).collect::<Vec<_>>())
    }))
}
