//! Running a function whose results replace some arrays, in little more memory than those take.
//!
//! Only an array that nothing else holds is touched. A result of its type may be written over it;
//! the other results are computed in batches, after each of which such arrays are freed. Neither
//! can be undone, so whatever could fail is tried first.

use super::{Closure, Function, Leaf};
use crate::backend::{Device, is_finding_nan, without_pooling};
use crate::error::{Error, Result};
use crate::ir::{Primitive, Program, Shape, Var, kept};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A batch is closed once it has this share of the results' bytes, and at least so many.
const BATCHES: usize = 32;
const LEAST_BATCH_BYTES: usize = 1 << 18;

pub(crate) struct Failure {
    pub error: Error,
    /// The first result that cannot be computed, if the fault is in the numbers.
    pub output: Option<usize>,
    /// Whether the device broke down after some arrays had been freed. If not, all are as they were.
    pub is_fatal: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, output: None, is_fatal: false }
    }
}

/// The results of `closure`, which has no arguments and captures nothing traced. Each may take the
/// memory of its `heir`, which is a position in `old`.
pub(crate) fn renew(
    old: Vec<&mut Leaf>,
    Closure { program, captured }: Closure,
    heirs: &[Option<usize>],
) -> Result<Vec<Leaf>, Failure> {
    let known: FxHashMap<_, _> = old.iter().map(|leaf| Arc::as_ptr(&leaf.0)).zip(0..).collect();
    let (count, mut others) = (old.len(), Vec::new());
    let position = |leaf: Leaf| {
        known.get(&Arc::as_ptr(&leaf.0)).copied().unwrap_or_else(|| {
            others.push(leaf);
            count + others.len() - 1
        })
    };
    let inputs = captured.into_iter().map(position).collect();
    let mut arrays = old;
    arrays.extend(&mut others);
    Renewal { program, inputs, arrays, old: count }.run(heirs)
}

struct Renewal<'a> {
    program: Program,
    /// For each input, its position in `arrays`. The first so many of those are `old`.
    inputs: Vec<usize>,
    arrays: Vec<&'a mut Leaf>,
    old: usize,
}

/// Some of the outputs, and a program for them that takes these arrays.
struct Batch {
    outputs: Vec<usize>,
    program: Program,
    arrays: Vec<usize>,
}

impl Renewal<'_> {
    fn run(mut self, heirs: &[Option<usize>]) -> Result<Vec<Leaf>, Failure> {
        let all: Vec<_> = (0..self.program.outputs.len()).collect();
        let sole: Vec<_> = (0..self.old).map(|i| self.is_sole(i)).collect();
        if !sole.contains(&true) || self.has_effects() || is_finding_nan() {
            let function = Function::of(self.program.clone());
            let results = function.call(self.inputs.iter().map(|&i| &*self.arrays[i]));
            return results.map_err(|error| self.blame(error));
        }
        if self.program.is_fallible() {
            self.rehearse(&all).map_err(|error| self.blame(error))?;
        }
        let takes = |&output: &usize| {
            let ty = &self.program[self.program.outputs[output]];
            heirs[output]
                .is_some_and(|heir| sole[heir] && self.arrays[heir].ty() == ty && ty.len() > 0)
        };
        let (in_place, fresh): (Vec<_>, Vec<_>) = all.iter().copied().partition(takes);
        let mut groups = self.groups(&fresh);
        groups.push(&in_place);
        let Some((shared, rest)) = self.program.share_out(&groups) else {
            return self.commit(&groups, &sole, heirs);
        };
        let mut values =
            Function::of(shared).call(self.inputs.iter().map(|&i| &*self.arrays[i]))?;
        let Self { mut inputs, arrays, old, .. } = self;
        inputs.extend(arrays.len()..arrays.len() + values.len());
        let mut arrays: Vec<&mut Leaf> = arrays;
        arrays.extend(&mut values);
        Renewal { program: rest, inputs, arrays, old }.commit(&groups, &sole, heirs)
    }

    /// Computes the `groups` of outputs in turn, the last of them in place.
    fn commit(
        mut self,
        groups: &[&[usize]],
        sole: &[bool],
        heirs: &[Option<usize>],
    ) -> Result<Vec<Leaf>, Failure> {
        let mut batches: Vec<_> = groups.iter().map(|outputs| self.batch(outputs)).collect();
        let last = batches.pop().expect("there is a last group");

        // An array is freed after the last batch that reads it, or at once if none does.
        let mut freed = vec![Vec::new(); batches.len() + 2];
        let mut lives = vec![0; self.arrays.len()];
        for (number, batch) in batches.iter().chain([&last]).enumerate() {
            batch.arrays.iter().for_each(|&array| lives[array] = number + 1);
        }
        last.outputs
            .iter()
            .flat_map(|&output| heirs[output])
            .for_each(|i| lives[i] = batches.len() + 1);
        (0..self.old).filter(|&i| sole[i]).for_each(|i| freed[lives[i].max(1)].push(i));
        let functions = self.prepare(&batches, &freed[1..])?;

        let mut results = vec![None; self.program.outputs.len()];
        let mut is_fatal = false;
        let run = || {
            for ((batch, function), freed) in batches.iter().zip(&functions).zip(&freed[1..]) {
                let leaves = function.call(batch.arrays.iter().map(|&i| &*self.arrays[i]))?;
                batch.outputs.iter().zip(leaves).for_each(|(&i, leaf)| results[i] = Some(leaf));
                without_pooling(|| freed.iter().for_each(|&i| _ = self.arrays[i].take()));
                is_fatal |= !freed.is_empty();
            }
            self.overwrite(last, heirs, &mut results)
        };
        run().map_err(|error| Failure { is_fatal, ..error.into() })?;
        Ok(results.into_iter().flatten().collect())
    }

    fn is_sole(&mut self, array: usize) -> bool {
        self.arrays[array].sole_storage().is_some()
    }

    /// The user's own code must run once, and no more.
    fn has_effects(&self) -> bool {
        self.program.contains(&|primitive| matches!(primitive, Primitive::Host(_)))
    }

    fn batch(&self, outputs: &[usize]) -> Batch {
        let Program { types, inputs, steps, .. } = &self.program;
        let vars: Vec<Var> = outputs.iter().map(|&output| self.program.outputs[output]).collect();
        let (program, used) = Program::extract(types, inputs, steps, &vars).pruned_after(0);
        Batch { outputs: outputs.to_vec(), program, arrays: kept(&self.inputs, &used) }
    }

    fn compute(&self, outputs: &[usize]) -> Result<Vec<Leaf>> {
        let Batch { program, arrays, .. } = self.batch(outputs);
        Function::of(program).call(arrays.iter().map(|&i| &*self.arrays[i]))
    }

    fn bytes(&self, outputs: &[usize]) -> usize {
        let each = outputs.iter().map(|&output| self.program[self.program.outputs[output]].bytes());
        each.fold(0, usize::saturating_add)
    }

    fn groups<'o>(&self, outputs: &'o [usize]) -> Vec<&'o [usize]> {
        let (full, mut bytes) = ((self.bytes(outputs) / BATCHES).max(LEAST_BATCH_BYTES), 0);
        let closes = |&output: &usize| {
            bytes += self.bytes(&[output]);
            let is_full = bytes >= full;
            bytes *= usize::from(!is_full);
            is_full
        };
        outputs.split_inclusive(closes).collect()
    }

    /// Compiles the batches, and sees that the device has room for each in its turn.
    fn prepare(&mut self, batches: &[Batch], freed: &[Vec<usize>]) -> Result<Vec<Arc<Function>>> {
        let (device, mut functions, mut growth) = (Device::current()?, Vec::new(), 0_i64);
        for (batch, freed) in batches.iter().zip(freed) {
            let function = Function::of(batch.program.clone());
            function.check(growth)?;
            growth += self.bytes(&batch.outputs) as i64;
            functions.push(function);
            for &array in freed {
                if self.arrays[array].sole_storage().is_some_and(|storage| storage.is_on(device)) {
                    growth -= self.arrays[array].ty().bytes() as i64;
                }
            }
        }
        Ok(functions)
    }

    /// Computes the outputs of `batch` over their heirs.
    fn overwrite(
        &mut self,
        mut batch: Batch,
        heirs: &[Option<usize>],
        results: &mut [Option<Leaf>],
    ) -> Result<()> {
        let heir = |output: usize| heirs[output].expect("only such outputs are in place");
        // An earlier result may be an heir's very elements, under another key or in another shape.
        loop {
            let (own, lost): (Vec<_>, Vec<_>) =
                batch.outputs.iter().partition(|&&output| self.is_sole(heir(output)));
            if lost.is_empty() {
                break;
            }
            let leaves = self.compute(&lost)?;
            lost.iter().zip(leaves).for_each(|(&output, leaf)| results[output] = Some(leaf));
            batch = self.batch(&own);
        }
        if batch.outputs.is_empty() {
            return Ok(());
        }

        let mut order: Vec<_> = batch.outputs.iter().map(|&output| heir(output)).collect();
        let mut positions: FxHashMap<_, _> = order.iter().copied().zip(0..).collect();
        for &array in &batch.arrays {
            positions.entry(array).or_insert_with(|| {
                order.push(array);
                order.len() - 1
            });
        }
        let types: Vec<_> = order.iter().map(|&array| self.arrays[array].ty().clone()).collect();
        let function = Function::in_place(Program::build(&types, |builder, inputs| {
            let inputs: Vec<_> =
                batch.arrays.iter().map(|array| inputs[positions[array]]).collect();
            batch.program.inline(builder, &inputs)
        }));
        let mut arrays: Vec<_> = self.arrays.iter_mut().map(|leaf| Some(&mut **leaf)).collect();
        let mut arrays = order.iter().map(|&array| arrays[array].take().expect("listed once"));
        let targets = arrays.by_ref().take(batch.outputs.len()).filter_map(Leaf::sole_storage);
        function.call_over(&mut targets.collect::<Vec<_>>(), &mut arrays.map(|leaf| &*leaf))?;
        for output in batch.outputs {
            results[output] = Some(self.arrays[heir(output)].clone());
        }
        Ok(())
    }

    /// Runs whatever could fail on the way to `outputs`, and keeps nothing.
    fn rehearse(&self, outputs: &[usize]) -> Result<()> {
        let Batch { program, arrays, .. } = self.batch(outputs);
        let rehearsal = Program::build(&program.types_of(&program.inputs), |builder, inputs| {
            let mut proofs = Vec::new();
            program.rewrite(builder, inputs, |step, operands| {
                let results = builder.push(step.primitive.clone(), operands);
                if step.primitive.is_fallible() {
                    let used =
                        results.iter().map(|&x| x.equal(x).any(&Shape::from_iter(0..x.rank())));
                    proofs.extend(used);
                }
                results
            });
            proofs
        });
        Function::of(rehearsal.pruned()).call(arrays.iter().map(|&i| &*self.arrays[i])).map(drop)
    }

    /// Finds by halves the first output that fails as the whole did.
    fn blame(&self, error: Error) -> Failure {
        let all: Vec<_> = (0..self.program.outputs.len()).collect();
        let fails = |outputs: &[usize]| match error {
            Error::Nan { .. } => self.compute(outputs).err(),
            _ => self.rehearse(outputs).err(),
        };
        let (mut suspects, is_in_numbers) =
            (&all[..], self.program.is_fallible() || is_finding_nan());
        if !is_in_numbers || self.has_effects() || fails(suspects).is_none() {
            return error.into();
        }
        while suspects.len() > 1 {
            let (first, second) = suspects.split_at(suspects.len() / 2);
            suspects = if fails(first).is_some() { first } else { second };
        }
        Failure { output: suspects.first().copied(), ..fails(suspects).unwrap_or(error).into() }
    }
}
