//! BART's names: which tensors are a model's inputs, its outputs and its derivatives.

use super::argument::{Feed, Fetch};
use super::files::Files;
use super::graph::{Graph, Port};
use super::mapping::{Entry, Mapping};
use super::problem::{Outcome, ensure};

pub struct Interface {
    pub inputs: Vec<Feed>,
    pub outputs: Vec<Fetch>,
    pub derivative: Derivative,
}

/// What the file says of its derivative, by precedence.
pub enum Derivative {
    RealJacobian(Fetch),
    Jacobian(Fetch),
    Backward(Backward),
    Absent,
}

#[derive(Default)]
pub struct Backward {
    /// `grad_ys_o`, with `o`.
    pub cotangents: Vec<(usize, Feed)>,
    /// `grad_i_o`, with `[i, o]`. Some pairs may be missing.
    pub gradients: Vec<([usize; 2], Fetch)>,
}

/// Where in the graph an interface lies, in the order of its feeds and its results.
#[derive(Default)]
pub struct Ends {
    pub inputs: Vec<usize>,
    pub cotangents: Vec<usize>,
    pub results: Vec<Port>,
}

impl Interface {
    pub fn find(files: &Files, graph: &Graph) -> Outcome<(Self, Ends)> {
        let own_names = || {
            let entry = |name: &str| Entry { node: name.into(), index: 0, is_real: false };
            graph.names.keys().map(|&name| (name.into(), entry(name))).collect()
        };
        let mapping = files.mapping.as_ref().map_or_else(own_names, |(mapping, _)| mapping.clone());
        let mut finder = Finder { graph, mapping, ends: Ends::default() };
        let counts = [finder.count("input")?, finder.count("output")?];
        // Without a mapping, `grad_0_1` may only be how TensorFlow renamed a second `grad_0`.
        if files.mapping.is_some() {
            finder.check_gradient_names(counts)?;
        }
        let inputs = (0..counts[0]).map(|i| finder.input(i)).collect::<Outcome<_>>()?;
        let outputs = (0..counts[1]).map(|o| finder.fetch(&format!("output_{o}")));
        let outputs = outputs.collect::<Outcome<_>>()?;
        Ok((Self { inputs, outputs, derivative: finder.derivative(counts)? }, finder.ends))
    }
}

struct Finder<'a> {
    graph: &'a Graph<'a>,
    mapping: Mapping,
    ends: Ends,
}

impl Finder<'_> {
    /// Each name that is `prefix_1`, `prefix_1_2` and so on, with its numbers.
    fn numbered(&self, prefix: &str) -> impl Iterator<Item = (&str, Vec<usize>)> {
        self.mapping.keys().filter_map(move |name| {
            let words = name.strip_prefix(prefix)?.strip_prefix('_')?.split('_');
            let plain = |word: &str| word.parse().ok().filter(|n: &usize| n.to_string() == word);
            Some((&**name, words.map(plain).collect::<Option<_>>()?))
        })
    }

    /// How many names there are from `prefix_0` on.
    fn count(&self, prefix: &str) -> Outcome<usize> {
        let count = self.numbered(prefix).filter(|(_, numbers)| numbers.len() == 1).count();
        for name in (0..count.max(1)).map(|n| format!("{prefix}_{n}")) {
            ensure!(self.mapping.contains_key(&name), "the name `{name}` is missing");
        }
        Ok(count)
    }

    fn check_gradient_names(&self, [inputs, outputs]: [usize; 2]) -> Outcome<()> {
        // One that is misspelt would leave the graph to be differentiated in its place.
        let known = Vec::from_iter(self.numbered("grad").chain(self.numbered("grad_ys")));
        for name in self.mapping.keys().filter(|name| name.starts_with("grad_")) {
            let is_known = known.iter().any(|(own, numbers)| own == name && numbers.len() <= 2);
            ensure!(is_known, "`{name}` is none of `grad_i`, `grad_i_o` and `grad_ys_o`");
        }
        let cotangents = self.numbered("grad_ys").map(|(name, o)| (name, vec![0, o[0]]));
        for (name, numbers) in self.numbered("grad").chain(cotangents) {
            let (i, o) = (numbers[0], numbers.get(1).copied().unwrap_or(0));
            ensure!(i < inputs, "it has `{name}`, but the name `input_{i}` is missing");
            ensure!(o < outputs, "it has `{name}`, but the name `output_{o}` is missing");
        }
        Ok(())
    }

    fn port(&self, name: &str) -> Outcome<(Port, bool)> {
        let Entry { node, index, is_real } = &self.mapping[name];
        let missing = || format!("`{name}` is the node `{node}`, which is missing from the graph");
        let node = *self.graph.names.get(&**node).ok_or_else(missing)?;
        Ok((Port { node, index: *index }, *is_real))
    }

    fn fetch(&mut self, name: &str) -> Outcome<Fetch> {
        let (port, is_real) = self.port(name)?;
        self.ends.results.push(port);
        Ok(Fetch { name: name.into(), result: self.ends.results.len() - 1, is_real })
    }

    fn feed(&self, name: &str) -> Outcome<(usize, Feed)> {
        let (Port { node, index }, is_real) = self.port(name)?;
        let def = self.graph.nodes[node].def;
        ensure!(index == 0, "`{name}` is output {index} of `{}`, which has only one", def.name);
        let is_taken = self.ends.inputs.contains(&node) || self.ends.cotangents.contains(&node);
        ensure!(!is_taken, "`{name}` is the node `{}`, which has another name too", def.name);
        Ok((node, Feed::new(name, def, is_real)?))
    }

    fn input(&mut self, i: usize) -> Outcome<Feed> {
        let (node, feed) = self.feed(&format!("input_{i}"))?;
        ensure!(
            feed.shape.is_some(),
            "`input_{i}` has no known rank; give its placeholder a shape"
        );
        self.ends.inputs.push(node);
        Ok(feed)
    }

    fn derivative(&mut self, counts: [usize; 2]) -> Outcome<Derivative> {
        let jacobians: [(_, fn(_) -> _); 2] = [
            ("jacobian_real_0_0", Derivative::RealJacobian),
            ("jacobian_0_0", Derivative::Jacobian),
        ];
        for (name, derivative) in jacobians {
            if self.mapping.contains_key(name) {
                ensure!(counts == [1, 1], "`{name}` needs a model with one input and one output");
                return self.fetch(name).map(derivative);
            }
        }
        let mut backward = Backward::default();
        for o in 0..counts[1] {
            let gradients: Vec<_> = (0..counts[0])
                .filter_map(|i| {
                    let short = (counts[1] == 1).then(|| format!("grad_{i}"));
                    let mut names = short.into_iter().chain([format!("grad_{i}_{o}")]);
                    Some((i, names.find(|name| self.mapping.contains_key(name))?))
                })
                .collect();
            let Some((_, first)) = gradients.first() else { continue };
            let name = format!("grad_ys_{o}");
            ensure!(
                self.mapping.contains_key(&name),
                "it has `{first}`, but the name `{name}` is missing"
            );
            let (node, feed) = self.feed(&name)?;
            self.ends.cotangents.push(node);
            backward.cotangents.push((o, feed));
            for (i, name) in gradients {
                backward.gradients.push(([i, o], self.fetch(&name)?));
            }
        }
        Ok(if backward.gradients.is_empty() {
            Derivative::Absent
        } else {
            Derivative::Backward(backward)
        })
    }
}
