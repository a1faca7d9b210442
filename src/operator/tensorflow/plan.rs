//! The steps that a model's results need, with their weights, and running them in a trace.

use super::constant::Constant;
use super::dataflow::Dataflow;
use super::files::Files;
use super::graph::{Graph, Port};
use super::ops::{self, Kernel};
use super::problem::{Outcome, caught, ensure, quoted};
use super::proto::NodeDef;
use super::tensor::Tensor;
use crate::error::Result;
use crate::io::file::Refusal;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// A graph that has no effects, no calls and nothing dead. Its ports refer to its own steps.
pub struct Plan {
    steps: Vec<Step>,
    results: Vec<Port>,
}

struct Step {
    name: String,
    action: Action,
    operands: Vec<Port>,
}

enum Action {
    /// The argument at this position.
    Feed(usize),
    Constant(Constant),
    Run(Kernel, NodeDef),
}

impl Plan {
    /// The plan for `results`. Its arguments are the `inputs` and then the `cotangents`.
    pub fn new(
        files: &Files,
        graph: &Graph,
        [inputs, cotangents]: [&[usize]; 2],
        results: &[Port],
    ) -> Result<Self> {
        let refuse = |problem| files.graph_path.error(problem);
        let restore = graph.names.get(&*files.restore_op).copied();
        let roots = Vec::from_iter(restore.into_iter().chain(results.iter().map(|port| port.node)));
        let flow = Dataflow::new(graph, &roots, inputs, cotangents).map_err(refuse)?;
        let results = results.iter().map(|&port| flow.source(graph, port));
        let results = results.collect::<Outcome<Vec<_>>>().map_err(refuse)?;
        let needed = Needed::for_results(graph, &flow, &results).map_err(refuse)?;

        // Each weight is a step, and then each node.
        let keys = needed.weights.iter().map(|&port| checkpoint_key(graph, &flow, port));
        let keys = keys.collect::<Outcome<Vec<_>>>().map_err(refuse)?;
        let weights = keys.iter().zip(files.checkpoint.read(&keys)?).map(|(key, weight)| Step {
            name: String::from_utf8_lossy(key).into(),
            action: Action::Constant(weight),
            operands: Vec::new(),
        });
        let mut steps: Vec<_> = weights.collect();
        let weight_steps: FxHashMap<_, _> = needed.weights.iter().zip(0..).collect();
        let node_steps: FxHashMap<_, _> = needed.nodes.iter().zip(steps.len()..).collect();
        let renumber = |port: &Port| match weight_steps.get(port) {
            Some(&node) => Port { node, index: 0 },
            None => Port { node: node_steps[&port.node], ..*port },
        };
        let feeds: FxHashMap<_, _> = inputs.iter().chain(cotangents).zip(0..).collect();
        for id in &needed.nodes {
            let def = graph.nodes[*id].def;
            let action = feeds.get(id).map_or_else(|| action(def), |&at| Ok(Action::Feed(at)));
            steps.push(Step {
                name: def.name.clone(),
                action: action.map_err(|problem| refuse(in_node(def, &problem)))?,
                operands: flow.operands[id].iter().map(renumber).collect(),
            });
        }
        Ok(Self { steps, results: results.iter().map(renumber).collect() })
    }

    /// Records the `wanted` results, and only what they need.
    pub fn run(&self, arguments: &[Tensor], wanted: &[usize]) -> Outcome<Vec<Tensor>> {
        let wanted = || wanted.iter().map(|&result| self.results[result]);
        let mut is_needed = vec![false; self.steps.len()];
        wanted().for_each(|port| is_needed[port.node] = true);
        for (id, step) in self.steps.iter().enumerate().rev() {
            if is_needed[id] {
                step.operands.iter().for_each(|port| is_needed[port.node] = true);
            }
        }
        let mut values = Vec::new();
        for (step, is_needed) in self.steps.iter().zip(is_needed) {
            values.push(if is_needed { self.step(step, arguments, &values)? } else { Vec::new() });
        }
        wanted().map(|port| self.fetch(&values, port).cloned()).collect()
    }

    fn step(
        &self,
        step: &Step,
        arguments: &[Tensor],
        values: &[Vec<Tensor>],
    ) -> Outcome<Vec<Tensor>> {
        match &step.action {
            Action::Feed(at) => {
                let problem = || format!("more than the gradients depend on `{}`", step.name);
                Ok(vec![arguments.get(*at).ok_or_else(problem)?.clone()])
            }
            Action::Constant(constant) => Ok(vec![constant.tensor()]),
            Action::Run(kernel, def) => {
                let operands = step.operands.iter().map(|&port| self.fetch(values, port));
                let operands = operands.collect::<Outcome<Vec<_>>>()?;
                caught(|| kernel.run(def, &operands)).map_err(|problem| in_node(def, &problem))
            }
        }
    }

    fn fetch<'v>(
        &self,
        values: &'v [Vec<Tensor>],
        Port { node, index }: Port,
    ) -> Outcome<&'v Tensor> {
        let missing = || format!("the node `{}` has no output {index}", self.steps[node].name);
        values[node].get(index).ok_or_else(missing)
    }
}

fn in_node(def: &NodeDef, problem: &str) -> String {
    format!("the node `{}` ({}): {problem}", def.name, def.op)
}

/// The ops that are not computed from operands.
const SOURCES: [&str; 5] =
    ["Const", "Placeholder", "PlaceholderWithDefault", "VarHandleOp", "VariableV2"];

fn action(def: &NodeDef) -> Outcome<Action> {
    match &*def.op {
        "Const" => {
            Constant::from_proto(def.value().ok_or("it has no value")?).map(Action::Constant)
        }
        "VarHandleOp" | "VariableV2" => Err("no checkpoint restores this variable".into()),
        op => match ops::find(op) {
            Some(kernel) => Ok(Action::Run(kernel, def.clone())),
            None => Err("it is needed, but is not among the model's inputs".into()),
        },
    }
}

/// What some results depend on.
struct Needed {
    /// Outputs of `RestoreV2`.
    weights: Vec<Port>,
    /// Each after its operands.
    nodes: Vec<usize>,
}

impl Needed {
    fn for_results(graph: &Graph, flow: &Dataflow, results: &[Port]) -> Outcome<Self> {
        let (mut seen, mut nodes, mut weights) =
            (FxHashSet::default(), FxHashSet::default(), vec![]);
        let (mut pending, mut unsupported) = (results.to_vec(), BTreeSet::new());
        while let Some(port) = pending.pop() {
            let op = &*graph.nodes[port.node].def.op;
            if op == "RestoreV2" {
                weights.extend(seen.insert(port).then_some(port));
            } else if nodes.insert(port.node) {
                unsupported
                    .extend((ops::find(op).is_none() && !SOURCES.contains(&op)).then_some(op));
                pending.extend(&flow.operands[&port.node]);
            }
        }
        ensure!(
            unsupported.is_empty(),
            "it needs operations that are not supported: {}",
            quoted(unsupported)
        );
        let nodes = flow.order.iter().copied().filter(|node| nodes.contains(node)).collect();
        Ok(Self { weights, nodes })
    }
}

/// The key of an output of `RestoreV2`. Its first operand, the path of the checkpoint, is never used.
fn checkpoint_key<'g>(graph: &Graph<'g>, flow: &Dataflow, port: Port) -> Outcome<&'g [u8]> {
    let entry = |operand: usize| {
        let source = flow.operands[&port.node].get(operand)?;
        graph.nodes[source.node].def.value()?.string_val.get(port.index)
    };
    let refuse = |problem| in_node(graph.nodes[port.node].def, problem);
    match (entry(1), entry(2)) {
        (None, _) => Err(refuse("it does not name the weight that it restores")),
        (_, Some(slice)) if !slice.is_empty() => Err(refuse("it restores a part of a weight")),
        (Some(key), _) => Ok(key),
    }
}
