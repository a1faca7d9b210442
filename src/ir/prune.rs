//! Dead code elimination, inside loops too.

use super::{Call, Primitive, Program, Scan, Step, Var, kept};
use std::borrow::Cow;
use std::sync::Arc;

impl Program {
    /// The same function without the steps, carries and loop results that no output needs.
    pub fn pruned(&self) -> Program {
        self.pruned_after(self.inputs.len()).0
    }

    /// Also drops unused inputs after the first `fixed`, and says which inputs remain.
    pub fn pruned_after(&self, fixed: usize) -> (Program, Vec<bool>) {
        let (steps, mut used) = self.live(&self.outputs);
        used[..fixed].fill(true);
        let (inputs, steps) = (kept(&self.inputs, &used), steps.iter().map(Cow::as_ref));
        (Program::extract(&self.types, &inputs, steps, &self.outputs), used)
    }

    /// The steps that `outputs` need, and for each input whether they need it.
    fn live(&self, outputs: &[Var]) -> (Vec<Cow<'_, Step>>, Vec<bool>) {
        let mut live = vec![false; self.types.len()];
        outputs.iter().for_each(|var| live[var.index()] = true);
        let mut steps = Vec::new();
        for step in self.steps.iter().rev() {
            if !step.outputs.iter().any(|var| live[var.index()]) {
                continue;
            }
            let wanted = || step.outputs.iter().map(|var| live[var.index()]).collect::<Vec<_>>();
            let step = match &step.primitive {
                Primitive::Scan(scan) => Cow::Owned(prune_scan(step, scan, wanted())),
                Primitive::Call(call) => Cow::Owned(prune_call(step, call, &wanted())),
                _ => Cow::Borrowed(step),
            };
            step.inputs.iter().for_each(|var| live[var.index()] = true);
            steps.push(step);
        }
        steps.reverse();
        (steps, self.inputs.iter().map(|var| live[var.index()]).collect())
    }
}

/// A carry stays if its last value is wanted, or if anything that stays reads it.
fn prune_scan(step: &Step, scan: &Scan, mut wanted: Vec<bool>) -> Step {
    let body = &scan.body;
    wanted[0] |= scan.sweep.conditional;
    loop {
        let outputs = kept(&body.outputs, &wanted);
        let (steps, mut used) = body.live(&outputs);
        if (0..scan.carries).any(|i| used[i] && !wanted[i]) {
            (0..scan.carries).for_each(|i| wanted[i] |= used[i]);
            continue;
        }
        used[..scan.carries].copy_from_slice(&wanted[..scan.carries]);
        let (carries, streams, _) = scan.split(&used);
        let count = |flags: &[bool]| flags.iter().filter(|&&flag| flag).count();
        let (inputs, steps) = (kept(&body.inputs, &used), steps.iter().map(Cow::as_ref));
        return Step {
            primitive: Primitive::Scan(Scan {
                body: Arc::new(Program::extract(&body.types, &inputs, steps, &outputs)),
                sweep: scan.sweep,
                carries: count(carries),
                streams: count(streams),
            }),
            inputs: kept(&step.inputs, &used).into(),
            outputs: kept(&step.outputs, &wanted).into(),
            source: step.source,
        };
    }
}

/// An argument stays if any branch reads it.
fn prune_call(step: &Step, call: &Call, wanted: &[bool]) -> Step {
    let live: Vec<_> = call.branches.iter().map(|b| b.live(&kept(&b.outputs, wanted))).collect();
    let (predicate, arguments) = call.split(&step.inputs);
    let used: Vec<_> = (0..arguments.len()).map(|i| live.iter().any(|(_, used)| used[i])).collect();
    let branches = call.branches.iter().zip(&live).map(|(branch, (steps, _))| {
        let (inputs, outputs) = (kept(&branch.inputs, &used), kept(&branch.outputs, wanted));
        Arc::new(Program::extract(&branch.types, &inputs, steps.iter().map(Cow::as_ref), &outputs))
    });
    Step {
        primitive: Primitive::Call(Call { branches: branches.collect() }),
        inputs: [predicate, &kept(arguments, &used)].concat().into(),
        outputs: kept(&step.outputs, wanted).into(),
        source: step.source,
    }
}
