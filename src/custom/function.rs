//! A traced function of one scalar, as a value whose steps are changes in what it captures.
//!
//! A root or an integral is then a primitive with that value as an argument, and its rules can
//! differentiate the function with `jvp` and `vjp`.

use crate::hi::{Floats, HiType, Lower};
use crate::ir::{DType, Program, Type, Value, Var, kept, merged};
use crate::run::{Arguments, Closure, Leaf, apply, trace};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct ScalarFunction {
    /// It takes the scalar, and then what is captured.
    pub program: Arc<Program>,
    pub captured: Vec<Leaf>,
    /// Which of those may have a tangent.
    pub is_parameter: Vec<bool>,
}

impl ScalarFunction {
    /// Traces `f`, which gives its arrays and anything else that the caller wants to keep.
    #[track_caller]
    pub fn new<T>(
        operation: &'static str,
        dtype: DType,
        f: impl FnOnce(Leaf) -> (Vec<Leaf>, T),
    ) -> (Self, T) {
        let (Closure { program, captured }, rest) =
            trace(operation, Arguments::Unknown, &[Type::new(dtype, &[])], |mut x| f(x.remove(0)));
        // A rule takes a tangent for every parameter. So what does not depend on the scalar is computed
        // here, where a constant with an infinite slope does no harm.
        let late = Vec::from_iter((0..program.inputs.len()).map(|i| i == 0));
        let (fixed, program) = program.partition(&late, 0);
        let may_move = fixed.dependents(&Vec::from_iter(captured.iter().map(Leaf::is_traced)));
        let moves = |var: &Var| fixed[*var].dtype.is_float() && may_move[var.index()];
        let is_parameter = fixed.outputs.iter().map(moves).collect();
        let captured = apply(&captured, |builder, captured| fixed.inline(builder, captured));
        (Self { program: Arc::new(program), captured, is_parameter }, rest)
    }

    #[track_caller]
    pub fn call(&self, x: &Leaf) -> Floats {
        let inputs = [x].into_iter().chain(&self.captured);
        Floats(apply(inputs, |builder, inputs| self.program.inline(builder, inputs)))
    }

    /// The same inside a program, which has these values for what is `captured`.
    pub fn inline<'b>(&self, x: Value<'b>, captured: &[Value<'b>]) -> Vec<Value<'b>> {
        self.program.inline(x.builder, &[&[x], captured].concat())
    }

    pub fn parameters(&self) -> Floats {
        Floats(kept(&self.captured, &self.is_parameter))
    }
}

impl Lower for ScalarFunction {
    type Meta = (Arc<Program>, Vec<bool>);

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta {
        leaves.extend_from_slice(&self.captured);
        (self.program.clone(), self.is_parameter.clone())
    }

    fn raise(meta: &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        let (program, is_parameter) = meta.clone();
        Self { program, captured: leaves.take(is_parameter.len()).collect(), is_parameter }
    }
}

impl HiType for ScalarFunction {
    type Tangent = Floats;

    fn retract(&self, step: &Floats) -> Self {
        let mut moved = self.parameters().retract(step).0.into_iter();
        Self { captured: merged(&self.is_parameter, &mut moved, &self.captured), ..self.clone() }
    }

    fn local(&self, other: &Self) -> Floats {
        self.parameters().local(&other.parameters())
    }
}
