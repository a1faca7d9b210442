//! A `GraphDef` as one list of numbered nodes, with each call followed by the body of its function.

use super::problem::{Outcome, ensure};
use super::proto::{FunctionDef, GraphDef, NodeDef};
use rustc_hash::FxHashMap;

const MOST_NODES_AND_EDGES: usize = 1 << 21;
const DEEPEST_CALL: usize = 64;

/// One output of a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Port {
    pub node: usize,
    pub index: usize,
}

pub struct Node<'g> {
    pub def: &'g NodeDef,
    /// Those of a call are its function's results, which it only passes on.
    pub inputs: Vec<Port>,
    /// The nodes whose effects come first.
    pub after: Vec<usize>,
}

pub struct Graph<'g> {
    pub nodes: Vec<Node<'g>>,
    /// The nodes outside any function.
    pub names: FxHashMap<&'g str, usize>,
}

pub fn is_call(def: &NodeDef) -> bool {
    matches!(&*def.op, "PartitionedCall" | "StatefulPartitionedCall")
}

impl<'g> Graph<'g> {
    pub fn new(def: &'g GraphDef) -> Outcome<Self> {
        let functions = def.library.function.iter();
        let library = functions.map(|function| (&*function.signature.name, function)).collect();
        let mut inliner = Inliner { library, nodes: Vec::new(), size: 0, open: Vec::new() };
        let scope = inliner.add(&def.node, FxHashMap::default(), &[])?;
        let names = scope.into_iter().map(|(name, port)| (name, port.node)).collect();
        Ok(Self { nodes: inliner.nodes, names })
    }
}

/// The first output of each node, and each argument, by name.
type Scope<'g> = FxHashMap<&'g str, Port>;

struct Inliner<'g> {
    library: FxHashMap<&'g str, &'g FunctionDef>,
    nodes: Vec<Node<'g>>,
    size: usize,
    /// The functions that are being inlined, from the outermost.
    open: Vec<&'g str>,
}

impl<'g> Inliner<'g> {
    fn grow(&mut self, count: usize) -> Outcome<()> {
        self.size += count;
        ensure!(
            self.size <= MOST_NODES_AND_EDGES,
            "with its calls inlined it is past the limit of {MOST_NODES_AND_EDGES} nodes and edges"
        );
        Ok(())
    }

    /// Adds a graph or a function's body, all of which comes `after` some nodes.
    fn add(
        &mut self,
        defs: &'g [NodeDef],
        mut scope: Scope<'g>,
        after: &[usize],
    ) -> Outcome<Scope<'g>> {
        let first = self.nodes.len();
        for def in defs {
            self.grow(1 + def.input.len() + after.len())?;
            let earlier = scope.insert(&def.name, Port { node: self.nodes.len(), index: 0 });
            ensure!(earlier.is_none(), "two nodes are named `{}`", def.name);
            self.nodes.push(Node { def, inputs: Vec::new(), after: Vec::new() });
        }
        // The back edge of a loop is left out, so that it is reported as a loop and not as a cycle.
        for (id, def) in (first..).zip(defs).filter(|(_, def)| def.op != "NextIteration") {
            let mut node = Node { def, inputs: Vec::new(), after: after.into() };
            for input in &def.input {
                let missing =
                    || format!("the node `{}` needs `{input}`, which is missing", def.name);
                match input.strip_prefix('^') {
                    Some(name) => node.after.push(scope.get(name).ok_or_else(missing)?.node),
                    None => node.inputs.push(self.port(&scope, input).ok_or_else(missing)?),
                }
            }
            self.nodes[id] = if is_call(def) { self.inline(node)? } else { node };
        }
        Ok(scope)
    }

    fn inline(
        &mut self,
        Node { def, inputs: arguments, mut after }: Node<'g>,
    ) -> Outcome<Node<'g>> {
        let name = def.callee().unwrap_or_default();
        let function = *self.library.get(name).ok_or_else(|| {
            format!("the node `{}` calls the function `{name}`, which is missing", def.name)
        })?;
        let (parameters, outputs) = (&function.signature.input_arg, &function.signature.output_arg);
        let (taken, given) = (parameters.len(), arguments.len());
        ensure!(taken == given, "`{name}` takes {taken} arguments, but `{}` has {given}", def.name);
        ensure!(!self.open.contains(&name), "it is cyclic: the function `{name}` calls itself");
        ensure!(self.open.len() < DEEPEST_CALL, "its calls nest more than {DEEPEST_CALL} deep");
        self.grow(outputs.len() + function.control_ret.len())?;

        self.open.push(name);
        let scope = parameters.iter().map(|parameter| &*parameter.name).zip(arguments).collect();
        let scope = self.add(&function.node_def, scope, &after)?;
        self.open.pop();

        let missing = |result: &str| format!("the function `{name}` lacks its result `{result}`");
        for effect in function.control_ret.values() {
            after.push(scope.get(&**effect).ok_or_else(|| missing(effect))?.node);
        }
        let results = outputs.iter().map(|output| {
            let source = function.ret.get(&output.name);
            source.and_then(|source| self.port(&scope, source)).ok_or_else(|| missing(&output.name))
        });
        Ok(Node { def, inputs: results.collect::<Outcome<_>>()?, after })
    }

    /// A graph says `node` or `node:1`, and a function `argument` or `node:output:1`.
    fn port(&self, scope: &Scope, reference: &str) -> Option<Port> {
        let mut words = reference.splitn(3, ':');
        let first = *scope.get(words.next()?)?;
        let index = match (words.next(), words.next()) {
            (None, _) => return Some(first),
            (Some(index), None) => index.parse().ok()?,
            (Some(output), Some(index)) => match named_outputs(&self.nodes[first.node].def.op) {
                [] => index.parse().ok()?,
                names => names.iter().position(|name| *name == output)?,
            },
        };
        Some(Port { index, ..first })
    }
}

/// The outputs of an op that names several. Every other supported op has one tensor or one list.
fn named_outputs(op: &str) -> &'static [&'static str] {
    match op {
        "BroadcastGradientArgs" => &["r0", "r1"],
        "FusedBatchNormV3" => &[
            "y",
            "batch_mean",
            "batch_variance",
            "reserve_space_1",
            "reserve_space_2",
            "reserve_space_3",
        ],
        "FusedBatchNormGradV3" => &[
            "x_backprop",
            "scale_backprop",
            "offset_backprop",
            "reserve_space_4",
            "reserve_space_5",
        ],
        _ => &[],
    }
}
