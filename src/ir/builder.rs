//! A program under construction.

use super::{DType, Literal, Primitive, Program, Scan, Step, Sweep, Type, Value, Var};
use crate::error::Site;
use smallvec::SmallVec;
use std::cell::{Cell, Ref, RefCell};
use std::panic::Location;
use std::sync::Arc;

/// Appends through `&self`, so that every [`Value`] can hold its builder and have operators.
pub(crate) struct Builder {
    types: RefCell<Vec<Type>>,
    inputs: RefCell<Vec<Var>>,
    steps: RefCell<Vec<Step>>,
    /// For each variable, the step that defines it, unless it is an input.
    origins: RefCell<Vec<Option<u32>>>,
    site: Cell<Site>,
}

/// The operands of a loop, or the arguments of its body.
#[derive(Clone, Copy)]
pub(crate) struct Loop<'a, 'b> {
    pub carries: &'a [Value<'b>],
    pub streams: &'a [Value<'b>],
    pub captured: &'a [Value<'b>],
}

impl<'b> Loop<'_, 'b> {
    pub fn all(self) -> Vec<Value<'b>> {
        [self.carries, self.streams, self.captured].concat()
    }
}

impl Builder {
    pub fn new() -> Self {
        Self {
            types: RefCell::default(),
            inputs: RefCell::default(),
            steps: RefCell::default(),
            origins: RefCell::default(),
            site: Cell::new(Location::caller()),
        }
    }

    pub fn finish(&self, outputs: Vec<Var>) -> Program {
        Program::new(self.types.take(), self.inputs.take(), self.steps.take(), outputs)
    }

    /// Attributes the steps that `f` adds to `site`.
    pub fn at<T>(&self, site: Site, f: impl FnOnce() -> T) -> T {
        let outer = self.site.replace(site);
        let result = f();
        self.site.set(outer);
        result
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
        self.steps.borrow_mut().push(Step { primitive, inputs, outputs, site: self.site.get() });
        values
    }

    /// Adds a step that has one result.
    pub fn apply(&self, primitive: Primitive, operands: &[Value]) -> Value<'_> {
        self.push(primitive, operands)[0]
    }

    pub fn scalar(&self, dtype: DType, value: f64) -> Value<'_> {
        self.apply(Primitive::Constant(Literal::new(dtype, value)), &[])
    }

    pub fn full(&self, ty: &Type, value: f64) -> Value<'_> {
        self.scalar(ty.dtype, value).broadcast(&ty.shape)
    }

    /// Adds a loop whose body `f` builds. Both give the carries, then the further results.
    pub fn scan<'b>(
        &'b self,
        sweep: Sweep,
        operands: Loop<'_, 'b>,
        f: impl for<'c> FnOnce(&'c Builder, Loop<'_, 'c>) -> Vec<Value<'c>>,
    ) -> Vec<Value<'b>> {
        let (carries, streams) = (operands.carries.len(), operands.streams.len());
        let operands = operands.all();
        let mut types: Vec<_> = operands.iter().map(|value| value.ty()).collect();
        types[carries..][..streams].iter_mut().for_each(|ty| *ty = ty.row());
        let body = Program::build(&types, |builder, inputs| {
            let (carries, rest) = inputs.split_at(carries);
            let (streams, captured) = rest.split_at(streams);
            builder.at(self.site.get(), || f(builder, Loop { carries, streams, captured }))
        });
        self.push(
            Primitive::Scan(Scan { body: Arc::new(body), sweep, carries, streams }),
            &operands,
        )
    }
}
