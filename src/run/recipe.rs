//! Constants that outlive the trace in which they were made.
//!
//! Inside a transform every operation is recorded, even one that depends on no argument. Its result
//! may be kept, as by a `LazyLock`, and then used after the trace has ended or failed, or on another
//! thread. So it carries the operations that made it, which run if that happens.

use super::Function;
use super::leaf::{Leaf, State};
use crate::error::Result;
use crate::ir::{Builder, Program, Value};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// One output of an operation on constants.
#[derive(Clone)]
pub(super) struct Recipe {
    operation: Arc<Operation>,
    output: usize,
}

struct Operation {
    program: Program,
    operands: Vec<Operand>,
}

enum Operand {
    Computed(Leaf),
    Recorded(Recipe),
}

impl Recipe {
    /// For each output of `program`, run on `operands` that are all [constant](Leaf::is_constant).
    pub fn for_each_output(
        program: Program,
        operands: &[&Leaf],
    ) -> impl Iterator<Item = Self> + use<> {
        let operand = |leaf: &&Leaf| match leaf.state() {
            State::Traced { recipe: Some(recipe), .. } => Operand::Recorded(recipe.clone()),
            _ => Operand::Computed(leaf.detached()),
        };
        let outputs = 0..program.outputs.len();
        let operation =
            Arc::new(Operation { program, operands: operands.iter().map(operand).collect() });
        outputs.map(move |output| Self { operation: operation.clone(), output })
    }

    /// Runs it, and all that it needs, as one program.
    pub fn compute(&self) -> Result<Leaf> {
        let (builder, mut inputs) = (Builder::new(), Vec::new());
        let mut results = FxHashMap::<*const Operation, Vec<Value>>::default();
        let mut pending = vec![(&self.operation, false)];
        while let Some((operation, operands_are_ready)) = pending.pop() {
            if results.contains_key(&Arc::as_ptr(operation)) {
                continue;
            }
            if !operands_are_ready {
                pending.push((operation, true));
                pending.extend(operation.operands.iter().filter_map(|operand| match operand {
                    Operand::Recorded(recipe) => Some((&recipe.operation, false)),
                    Operand::Computed(_) => None,
                }));
                continue;
            }
            let value = |operand: &Operand| match operand {
                Operand::Recorded(recipe) => {
                    results[&Arc::as_ptr(&recipe.operation)][recipe.output]
                }
                Operand::Computed(leaf) => {
                    // One number throughout is passed as that number, so that it takes no memory.
                    let input = leaf.literal().map_or(leaf.clone(), |x| Leaf::repeating(x, &[]));
                    let value = builder.input(input.ty().clone());
                    inputs.push(input);
                    value.broadcast(leaf.shape())
                }
            };
            let operands: Vec<_> = operation.operands.iter().map(value).collect();
            results.insert(Arc::as_ptr(operation), operation.program.inline(&builder, &operands));
        }
        let output = results[&Arc::as_ptr(&self.operation)][self.output].var;
        Ok(Function::of(builder.finish(vec![output]).pruned()).call(&inputs)?.remove(0))
    }
}

/// A long chain of operations is freed in a loop, so that it needs no deep stack.
impl Drop for Operation {
    fn drop(&mut self) {
        let mut operands = std::mem::take(&mut self.operands);
        while let Some(operand) = operands.pop() {
            if let Operand::Recorded(recipe) = operand
                && let Some(mut operation) = Arc::into_inner(recipe.operation)
            {
                operands.append(&mut operation.operands);
            }
        }
    }
}
