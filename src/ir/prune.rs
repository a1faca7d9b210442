//! Dead code elimination, inside loops and branches too.

use super::{Call, Primitive, Program, Scan, Step, Var, kept};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::sync::Arc;

impl Program {
    /// The same function without the steps, carries and loop results that no output needs.
    pub fn pruned(&self) -> Program {
        self.pruned_after(self.inputs.len()).0
    }

    /// Also drops unused inputs after the first `fixed`, and says which inputs remain.
    pub fn pruned_after(&self, fixed: usize) -> (Program, Vec<bool>) {
        let (steps, mut used) = Pruner::default().live(self, &self.outputs);
        used[..fixed].fill(true);
        (extract(self, &used, &steps, &self.outputs), used)
    }
}

fn extract(program: &Program, used: &[bool], steps: &[Cow<Step>], outputs: &[Var]) -> Program {
    Program::extract(
        &program.types,
        &kept(&program.inputs, used),
        steps.iter().map(Cow::as_ref),
        outputs,
    )
}

/// The same for the body of a loop or a branch, which is shared instead if it loses nothing. Most bodies have been pruned
/// before, once for each loop around them.
fn extract_body(
    body: &Arc<Program>,
    used: &[bool],
    steps: &[Cow<Step>],
    outputs: &[Var],
) -> Arc<Program> {
    let is_whole = steps.len() == body.steps.len()
        && outputs.len() == body.outputs.len()
        && !used.contains(&false)
        && steps.iter().all(|step| matches!(step, Cow::Borrowed(_)));
    if is_whole { body.clone() } else { Arc::new(extract(body, used, steps, outputs)) }
}

/// A smaller primitive, and which of the operands and results it still has.
#[derive(Clone)]
struct Pruned {
    primitive: Primitive,
    operands: Vec<bool>,
    results: Vec<bool>,
}

/// A loop's body is visited until its carries settle, so without a memory of the results, nested
/// loops would take time exponential in their depth.
#[derive(Default)]
struct Pruner {
    /// Equal bodies may come from different lines, so the address of the step is the key.
    known: FxHashMap<(*const Step, Vec<bool>), Pruned>,
}

impl Pruner {
    /// The steps that `outputs` need, and for each input whether they need it.
    fn live<'p>(
        &mut self,
        program: &'p Program,
        outputs: &[Var],
    ) -> (Vec<Cow<'p, Step>>, Vec<bool>) {
        let mut live = vec![false; program.types.len()];
        outputs.iter().for_each(|var| live[var.index()] = true);
        let mut steps = Vec::new();
        for step in program.steps.iter().rev() {
            if !step.outputs.iter().any(|var| live[var.index()]) {
                continue;
            }
            let step = match step.primitive {
                Primitive::Scan(_) | Primitive::Call(_) => {
                    self.step(step, step.outputs.iter().map(|var| live[var.index()]).collect())
                }
                _ => Cow::Borrowed(step),
            };
            step.inputs.iter().for_each(|var| live[var.index()] = true);
            steps.push(step);
        }
        steps.reverse();
        (steps, program.inputs.iter().map(|var| live[var.index()]).collect())
    }

    fn step<'p>(&mut self, step: &'p Step, wanted: Vec<bool>) -> Cow<'p, Step> {
        let key = (std::ptr::from_ref(step), wanted.clone());
        let pruned = match (self.known.get(&key), &step.primitive) {
            (Some(pruned), _) => pruned.clone(),
            (None, Primitive::Scan(scan)) => self.scan(scan, wanted),
            (None, Primitive::Call(call)) => self.call(call, wanted),
            (None, other) => unreachable!("`{other}` has no parts to drop"),
        };
        self.known.entry(key).or_insert_with(|| pruned.clone());
        let mut bodies = pruned.primitive.programs().iter().zip(step.primitive.programs());
        if bodies.all(|(new, old)| Arc::ptr_eq(new, old)) {
            return Cow::Borrowed(step);
        }
        Cow::Owned(Step {
            primitive: pruned.primitive,
            inputs: kept(&step.inputs, &pruned.operands).into(),
            outputs: kept(&step.outputs, &pruned.results).into(),
            source: step.source,
        })
    }

    /// A carry stays if its last value is wanted, or if anything that stays reads it.
    fn scan(&mut self, scan: &Scan, mut wanted: Vec<bool>) -> Pruned {
        wanted[0] |= scan.sweep.conditional;
        loop {
            let outputs = kept(&scan.body.outputs, &wanted);
            let (steps, mut used) = self.live(&scan.body, &outputs);
            if (0..scan.carries).any(|i| used[i] && !wanted[i]) {
                (0..scan.carries).for_each(|i| wanted[i] |= used[i]);
                continue;
            }
            used[..scan.carries].copy_from_slice(&wanted[..scan.carries]);
            let (carries, streams, _) = scan.split(&used);
            let count = |flags: &[bool]| flags.iter().filter(|&&flag| flag).count();
            let primitive = Primitive::Scan(Scan {
                body: extract_body(&scan.body, &used, &steps, &outputs),
                sweep: scan.sweep,
                carries: count(carries),
                streams: count(streams),
            });
            return Pruned { primitive, operands: used, results: wanted };
        }
    }

    /// An argument stays if any branch reads it.
    fn call(&mut self, call: &Call, wanted: Vec<bool>) -> Pruned {
        let live: Vec<_> =
            call.branches.iter().map(|b| self.live(b, &kept(&b.outputs, &wanted))).collect();
        let arguments = 0..call.branches[0].inputs.len();
        let used: Vec<_> = arguments.map(|i| live.iter().any(|(_, used)| used[i])).collect();
        let branches = call.branches.iter().zip(&live).map(|(branch, (steps, _))| {
            extract_body(branch, &used, steps, &kept(&branch.outputs, &wanted))
        });
        let primitive = Primitive::Call(Call { branches: branches.collect() });
        Pruned { primitive, operands: [vec![true; live.len() - 1], used].concat(), results: wanted }
    }
}
