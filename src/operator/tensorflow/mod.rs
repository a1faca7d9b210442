//! Networks that were trained in TensorFlow and saved for BART, as [`Operator`]s.
//!
//! A graph becomes ordinary steps of ours, so it fuses, runs on Vulkan and works under every
//! transform. TensorFlow need not be installed. `docs/tensorflow.md` has the conventions.
//!
//! ```
//! use covector::operator::tensorflow::Model;
//! use covector::{Array, Complex};
//!
//! let denoiser = Model::load("examples/mri/denoiser")?.single()?;
//! let image = Complex::from(Array::<f32>::ones([64, 64]));
//! let linear = denoiser.linearize(&image);
//! assert_eq!(linear.adjoint(linear.value()).shape(), [64, 64]);
//! # Ok::<(), covector::Error>(())
//! ```

// Reading: `files` decodes `proto`, `mapping` and `checkpoint`. Planning: `graph` inlines the calls,
// `interface` finds BART's names, `dataflow` removes the variables and `plan` keeps what is needed.
// Tracing: `network` runs the plan, whose steps are the `ops`.
mod argument;
mod checkpoint;
mod constant;
mod dataflow;
mod files;
mod graph;
mod interface;
mod mapping;
mod network;
mod number;
mod ops;
mod plan;
mod problem;
mod proto;
mod table;
mod tensor;

use super::Operator;
use crate::error::{Result, Site, blaming, user_site};
use crate::io::file::Refusal;
use crate::{Array, Complex, jit};
use files::{DEFAULT_SIGNATURE, Files};
use graph::Graph;
use interface::Interface;
use network::Network;
use plan::Plan;
use std::fmt::{self, Debug, Formatter};
use std::path::Path;
use std::sync::Arc;

/// A TensorFlow graph with its weights.
#[derive(Clone)]
pub struct Model(Arc<Network>);

impl Model {
    /// Reads the graph `PATH.pb`, with `PATH.map` and a checkpoint if it has them, or else the
    /// SavedModel in the folder `PATH`, with its `bart_config.dat`.
    ///
    /// # Errors
    /// If a file is missing, damaged or outside the model's folder, if one of BART's names is
    /// missing, or if the model needs operations that are not supported.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_signature(path, DEFAULT_SIGNATURE)
    }

    /// [`load`](Self::load), for a section of the mapping other than `serving_default`.
    ///
    /// # Errors
    /// As for `load`, or if there is no such section.
    pub fn load_signature(path: impl AsRef<Path>, signature: &str) -> Result<Self> {
        let files = Files::read(path.as_ref(), signature)?;
        let graph = Graph::new(&files.graph).map_err(|problem| files.graph_path.error(problem))?;
        let naming = files.mapping.as_ref().map_or(&files.graph_path, |(_, path)| path);
        let (interface, ends) =
            Interface::find(&files, &graph).map_err(|problem| naming.error(problem))?;
        let plan = Plan::new(&files, &graph, [&ends.inputs, &ends.cotangents], &ends.results)?;
        Ok(Self(Arc::new(Network { path: files.graph_path, interface, plan })))
    }

    /// The dimensions of each input, in BART's order. `None` is the batch size.
    pub fn input_shapes(&self) -> Vec<Vec<Option<usize>>> {
        self.0.interface.inputs.iter().flat_map(|feed| feed.shape.clone()).collect()
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.0.interface.outputs.len()
    }

    /// The function from `input_0`, `input_1`, … to `output_0`, `output_1`, …, which is traced once
    /// for each batch size.
    ///
    /// A call panics, as an array operation does, if the inputs have the wrong shapes or if the
    /// graph's own do not fit together. [`checked`](crate::checked) returns that error.
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "the documentation should spell it out")]
    pub fn operator(&self) -> Operator<Vec<Complex<Array<f32>>>, Vec<Complex<Array<f32>>>> {
        let (network, site): (_, Site) = (self.0.clone(), user_site());
        Operator::new(jit(move |inputs: &Vec<_>| blaming(site, || network.call(inputs))))
    }

    /// The [`operator`](Self::operator) of a model with one input and one output.
    ///
    /// # Errors
    /// If it has more.
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "the type says what it does")]
    pub fn single(&self) -> Result<Operator<Complex<Array<f32>>, Complex<Array<f32>>>> {
        let (inputs, outputs) = (self.0.interface.inputs.len(), self.output_count());
        if (inputs, outputs) != (1, 1) {
            let problem = format!("it has {inputs} inputs and {outputs} outputs; use `operator`");
            return Err(self.0.path.error(problem));
        }
        let operator = self.operator();
        Ok(Operator::new(move |x: &Complex<_>| operator(&vec![x.clone()]).remove(0)))
    }
}

impl Debug for Model {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_tuple("Model").field(&self.0.path).finish()
    }
}
