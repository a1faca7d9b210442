//! Removes the effects from a graph, so that each value comes straight from the node that makes it.
//!
//! Nodes are visited in an order that respects their control edges. An assignment records what its
//! variable holds, and a read becomes that value. Calls and identities become their operands.

use super::graph::{Graph, Port, is_call};
use super::problem::{Outcome, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Dataflow {
    /// The roots and all their ancestors, each after its own.
    pub order: Vec<usize>,
    /// The sources of each node's operands.
    pub operands: FxHashMap<usize, Vec<Port>>,
    /// The nodes whose outputs are those of others.
    passed_on: FxHashMap<usize, Vec<Port>>,
    variables: FxHashMap<usize, Port>,
    /// The nodes that depend on a cotangent.
    backward: FxHashSet<usize>,
}

impl Dataflow {
    /// The `roots` run in turn. The `inputs` and the `cotangents` are placeholders.
    pub fn new(
        graph: &Graph,
        roots: &[usize],
        inputs: &[usize],
        cotangents: &[usize],
    ) -> Outcome<Self> {
        let fed: FxHashSet<_> = inputs.iter().chain(cotangents).copied().collect();
        let order = sorted(graph, roots)?;
        let mut flow = Self { backward: cotangents.iter().copied().collect(), ..Self::default() };
        for &node in &order {
            if fed.contains(&node) {
                flow.operands.insert(node, Vec::new());
            } else {
                flow.visit(graph, node)?;
            }
        }
        Ok(Self { order, ..flow })
    }

    /// Where the value at `port` is made. For a variable that holds nothing, that is the variable.
    pub fn source(&self, graph: &Graph, port: Port) -> Outcome<Port> {
        let port = self.origin(graph, port)?;
        // An old-style variable stands for its value, and a resource must be read.
        Ok(if graph.nodes[port.node].def.op == "VariableV2" { self.held(port) } else { port })
    }

    fn origin(&self, graph: &Graph, port: Port) -> Outcome<Port> {
        self.passed_on.get(&port.node).map_or(Ok(port), |outputs| {
            let (name, index) = (&graph.nodes[port.node].def.name, port.index);
            let missing = || format!("the node `{name}` has no output {index}");
            outputs.get(index).copied().ok_or_else(missing)
        })
    }

    fn held(&self, variable: Port) -> Port {
        self.variables.get(&variable.node).copied().unwrap_or(variable)
    }

    fn visit(&mut self, graph: &Graph, id: usize) -> Outcome<()> {
        let (def, inputs) = (graph.nodes[id].def, &graph.nodes[id].inputs);
        let operands = inputs.iter().map(|&port| self.source(graph, port));
        let operands = operands.collect::<Outcome<Vec<_>>>()?;
        let is_backward = operands.iter().any(|port| self.backward.contains(&port.node));
        let passed_on = match (&*def.op, &operands[..]) {
            ("Identity" | "IdentityN" | "PlaceholderWithDefault", _) => operands,
            _ if is_call(def) => operands,
            // The forward derivative is found by differentiating with respect to the cotangents.
            ("StopGradient", _) if is_backward => operands,
            ("ReadVariableOp", &[variable]) => vec![self.held(variable)],
            ("Assign" | "AssignVariableOp", &[_, value]) => {
                self.variables.insert(self.origin(graph, inputs[0])?.node, value);
                vec![value]
            }
            (op, _) => {
                // Whatever reads the variable from here on needs this op, which is then reported.
                if may_write(op) {
                    for &input in inputs {
                        let variable = self.origin(graph, input)?.node;
                        self.variables.insert(variable, Port { node: id, index: 0 });
                    }
                }
                self.backward.extend(is_backward.then_some(id));
                self.operands.insert(id, operands);
                return Ok(());
            }
        };
        self.passed_on.insert(id, passed_on);
        Ok(())
    }
}

/// Whether an op may change a variable that it is given, as `ResourceApplyAdam` or a branch may.
fn may_write(op: &str) -> bool {
    ["Assign", "Scatter", "Apply", "CountUpTo"].iter().any(|word| op.contains(word))
        || matches!(op, "If" | "Case" | "While" | "Switch" | "RefSwitch" | "Enter" | "RefEnter")
}

/// A depth-first search, with a stack of its own because a chain of nodes may be long.
fn sorted(graph: &Graph, roots: &[usize]) -> Outcome<Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        Open,
        Done,
    }
    let (mut marks, mut order) = (vec![Mark::New; graph.nodes.len()], Vec::new());
    let mut pending: Vec<_> = roots.iter().rev().map(|&root| (root, Mark::Open)).collect();
    while let Some((id, next)) = pending.pop() {
        let node = &graph.nodes[id];
        if next == Mark::Done {
            marks[id] = Mark::Done;
            order.push(id);
        } else if marks[id] != Mark::Done {
            ensure!(marks[id] == Mark::New, "it is cyclic: `{}` depends on itself", node.def.name);
            marks[id] = Mark::Open;
            pending.push((id, Mark::Done));
            let earlier =
                node.after.iter().copied().chain(node.inputs.iter().map(|port| port.node));
            pending.extend(earlier.rev().map(|node| (node, Mark::Open)));
        }
    }
    Ok(order)
}
