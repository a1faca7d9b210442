//! Reading an array's elements. A traced one is evaluated from its ancestors, once.

use super::Function;
use super::leaf::{Leaf, Node};
use super::trace::{Arguments, Trace, owner, untraced};
use crate::error::{Error, Result, Site};
use crate::ir::{Data, Primitive, Program, Var, kept};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::panic::Location;
use std::sync::{Arc, Weak};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// The numbers may flow back into the computation, where no derivative could follow them.
    Compute,
    Print,
}

/// What a value depends on that stands in the way of reading it.
#[derive(Clone, Copy, Default)]
struct Taint {
    /// The transform whose argument makes it unknown.
    unknown: Option<&'static str>,
    differentiated: bool,
    /// The transform in which it comes from other ranks. They would not be reading it too.
    communicated: Option<&'static str>,
}

/// What one trace knows about its variables.
#[derive(Default)]
pub(super) struct Evaluator {
    /// For a prefix of the variables. It is extended when something is read.
    taints: Vec<Taint>,
    values: FxHashMap<Var, Leaf>,
    handles: FxHashMap<Var, SmallVec<[Weak<Node>; 1]>>,
}

impl Evaluator {
    /// Notes that the user holds `leaf`. While they do, its value is worth keeping.
    pub fn watch(&mut self, var: Var, leaf: &Leaf) {
        self.handles.entry(var).or_default().push(Arc::downgrade(&leaf.0));
    }
}

impl Leaf {
    pub(crate) fn read<T>(
        &self,
        purpose: Purpose,
        at: Site,
        f: impl FnOnce(&Data) -> T,
    ) -> Result<T> {
        let taint = self.taint(at)?;
        if let Some(transform) = taint.unknown {
            return Err(Error::Unreadable { transform, at });
        }
        if let Some(transform) = taint.communicated {
            let problem = "cannot read an array that comes from other ranks until its function has \
                           returned; return the array, and read it outside";
            return Err(match purpose {
                Purpose::Compute => {
                    Error::Argument { operation: transform, problem: problem.into(), at }
                }
                Purpose::Print => Error::Unreadable { transform, at },
            });
        }
        if taint.differentiated && purpose == Purpose::Compute {
            return Err(Error::LostDerivative { at });
        }
        self.evaluate(at)?.storage()?.host().map(f)
    }

    fn taint(&self, at: Site) -> Result<Taint> {
        owner(self, at)?.map_or(Ok(Taint::default()), |(trace, var)| trace.taint(var, at))
    }

    fn evaluate(&self, at: Site) -> Result<Leaf> {
        owner(self, at)?.map_or(Ok(self.clone()), |(trace, var)| trace.evaluate(var, at))
    }
}

impl Trace {
    /// The outside value that an input stands for, unless it is an argument.
    fn source(&self, input: Var) -> Option<Leaf> {
        let captured = self.captured.borrow();
        let position = captured.binary_search_by_key(&input, |(var, _)| *var).ok()?;
        Some(captured[position].1.clone())
    }

    fn taint(&self, var: Var, at: Site) -> Result<Taint> {
        let taints = &mut self.evaluator.borrow_mut().taints;
        let (types, steps) = (self.builder.types(), self.builder.steps());
        for next in (taints.len() as u32..=var.0).map(Var) {
            let taint =
                match (self.builder.origin(next), self.arguments) {
                    (Some(position), _) => {
                        let operands =
                            || steps[position].sources().iter().map(|var| taints[var.index()]);
                        let stops = steps[position].primitive
                            == Primitive::StopGradient { levels: None }
                            || !types[next.index()].dtype.is_float();
                        Taint {
                            unknown: operands().find_map(|taint| taint.unknown),
                            differentiated: !stops && operands().any(|taint| taint.differentiated),
                            communicated: (operands().find_map(|taint| taint.communicated)).or(
                                steps[position].primitive.communicates().then_some(self.transform),
                            ),
                        }
                    }
                    (None, _) if let Some(leaf) = self.source(next) => leaf.taint(at)?,
                    (None, Arguments::Unknown | Arguments::Absent) => {
                        Taint { unknown: Some(self.transform), ..Taint::default() }
                    }
                    (None, Arguments::Steps) => Taint { differentiated: true, ..Taint::default() },
                };
            taints.push(taint);
        }
        Ok(taints[var.index()])
    }

    /// Computes the arrays that are still held, which then no longer need this trace.
    pub(super) fn settle(&self) -> Result<()> {
        let handles = std::mem::take(&mut self.evaluator.borrow_mut().handles).into_iter();
        let mut held: Vec<_> = handles
            .flat_map(|(var, all)| {
                all.into_iter().filter_map(move |own| Some((var, Leaf(own.upgrade()?))))
            })
            .collect();
        if !self.communicated.borrow().is_empty() {
            let at = Location::caller();
            held.retain(|(var, _)| {
                self.taint(*var, at).is_ok_and(|own| own.communicated.is_none())
            });
        }
        if held.is_empty() {
            return Ok(());
        }
        held.sort_by_key(|(var, _)| *var);
        let (outputs, held): (Vec<_>, Vec<_>) = held.into_iter().unzip();
        let (inputs, captured): (Vec<_>, Vec<_>) = self.captured.borrow().iter().cloned().unzip();
        let program =
            Program::extract(&self.builder.types(), &inputs, &*self.builder.steps(), &outputs);
        let (program, used) = program.pruned_after(0);
        let values = untraced(|| Function::of(program).call(&kept(&captured, &used)))?;
        held.iter().zip(&values).for_each(|(leaf, value)| leaf.settle(value));
        Ok(())
    }

    /// Runs the ancestors of `target` that have no value yet, and keeps those still in use.
    fn evaluate(&self, target: Var, at: Site) -> Result<Leaf> {
        let Evaluator { values, handles, .. } = &mut *self.evaluator.borrow_mut();
        let (types, steps) = (self.builder.types(), self.builder.steps());
        let (mut inputs, mut needed, mut pending) =
            (BTreeSet::new(), BTreeSet::new(), vec![target]);
        while let Some(var) = pending.pop() {
            match self.builder.origin(var).filter(|_| !values.contains_key(&var)) {
                Some(position) if needed.insert(position) => {
                    pending.extend(&steps[position].inputs)
                }
                Some(_) => {}
                None => _ = inputs.insert(var),
            }
        }
        let inputs: Vec<_> = inputs.into_iter().collect();
        for &var in &inputs {
            if let Entry::Vacant(entry) = values.entry(var) {
                let zero = || Ok(Leaf::filled(&types[var.index()], -0.0));
                entry.insert(self.source(var).map_or_else(zero, |leaf| leaf.evaluate(at))?);
            }
        }
        let needed = || needed.iter().map(|&position| &steps[position]);
        let is_held = |var: &Var| {
            *var == target || handles.get(var).into_iter().flatten().any(|h| h.strong_count() > 0)
        };
        let outputs: Vec<_> =
            needed().flat_map(|step| step.outputs.iter().copied()).filter(is_held).collect();
        let program = Program::extract(&types, &inputs, needed(), &outputs).pruned();
        let results = Function::of(program).call(inputs.iter().map(|var| &values[var]))?;
        values.extend(outputs.into_iter().zip(results));
        Ok(values[&target].clone())
    }
}
