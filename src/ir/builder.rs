//! A program under construction.

use super::{DType, Literal, Pass, Primitive, Program, Source, Step, Type, Value, Var};
use smallvec::SmallVec;
use std::cell::{Cell, Ref, RefCell};
use std::panic::Location;

/// Appends through `&self`, so that every [`Value`] can hold its builder and have operators.
pub(crate) struct Builder {
    types: RefCell<Vec<Type>>,
    inputs: RefCell<Vec<Var>>,
    steps: RefCell<Vec<Step>>,
    /// For each variable, the step that defines it, unless it is an input.
    origins: RefCell<Vec<Option<u32>>>,
    source: Cell<Source>,
}

impl Builder {
    pub fn new() -> Self {
        Self {
            types: RefCell::default(),
            inputs: RefCell::default(),
            steps: RefCell::default(),
            origins: RefCell::default(),
            source: Cell::new(Source::from(Location::caller())),
        }
    }

    pub fn finish(&self, outputs: Vec<Var>) -> Program {
        Program::new(self.types.take(), self.inputs.take(), self.steps.take(), outputs)
    }

    /// Attributes the steps that `f` adds to `source`.
    pub fn at<T>(&self, source: impl Into<Source>, f: impl FnOnce() -> T) -> T {
        let outer = self.source.replace(source.into());
        let result = f();
        self.source.set(outer);
        result
    }

    /// Attributes the steps that `f` adds to a derivative of the current line.
    pub fn during<T>(&self, pass: Pass, f: impl FnOnce() -> T) -> T {
        self.at(Source { pass: pass.max(self.source().pass), ..self.source() }, f)
    }

    pub fn source(&self) -> Source {
        self.source.get()
    }

    pub fn types(&self) -> Ref<'_, [Type]> {
        Ref::map(self.types.borrow(), Vec::as_slice)
    }

    pub fn steps(&self) -> Ref<'_, [Step]> {
        Ref::map(self.steps.borrow(), Vec::as_slice)
    }

    /// The position of the step that defines `var`, unless it is an input.
    pub fn origin(&self, var: Var) -> Option<usize> {
        self.origins.borrow()[var.index()].map(|position| position as usize)
    }

    pub fn value(&self, var: Var) -> Value<'_> {
        Value { builder: self, var }
    }

    fn define(&self, ty: Type, origin: Option<u32>) -> Var {
        let mut types = self.types.borrow_mut();
        types.push(ty);
        self.origins.borrow_mut().push(origin);
        Var(types.len() as u32 - 1)
    }

    pub fn input(&self, ty: Type) -> Value<'_> {
        let var = self.define(ty, None);
        self.inputs.borrow_mut().push(var);
        self.value(var)
    }

    /// Adds a step, and returns its results.
    pub fn push(&self, primitive: Primitive, operands: &[Value]) -> Vec<Value<'_>> {
        debug_assert!(operands.iter().all(|value| std::ptr::eq(value.builder, self)));
        let inputs: SmallVec<_> = operands.iter().map(|value| value.var).collect();
        let results = {
            let types = self.types();
            let operands: SmallVec<[_; 4]> =
                inputs.iter().map(|v: &Var| &types[v.index()]).collect();
            primitive.result_types(&operands)
        };
        let origin = Some(self.steps().len() as u32);
        let outputs: SmallVec<_> = results.into_iter().map(|ty| self.define(ty, origin)).collect();
        let values = outputs.iter().map(|&var| self.value(var)).collect();
        self.steps.borrow_mut().push(Step { primitive, inputs, outputs, source: self.source() });
        values
    }

    /// Adds a step that has one result.
    pub fn apply(&self, primitive: Primitive, operands: &[Value]) -> Value<'_> {
        self.push(primitive, operands)[0]
    }

    pub fn constant(&self, literal: Literal) -> Value<'_> {
        self.apply(Primitive::Constant(literal), &[])
    }

    pub fn scalar(&self, dtype: DType, value: f64) -> Value<'_> {
        self.constant(Literal::new(dtype, value))
    }

    pub fn full(&self, ty: &Type, value: f64) -> Value<'_> {
        self.scalar(ty.dtype, value).broadcast(&ty.shape)
    }
}
