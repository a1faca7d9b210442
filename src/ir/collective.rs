//! Steps that all the processes of a job take together.
//!
//! Each is a linear map from the arrays of all ranks to the arrays of all ranks. Its first operand and
//! its first result are a *token*: a number whose value means nothing, by which
//! [`order`](super::order) chains one to the next. The other results have their operands' types.

use super::{Builder, DType, Data, Host, Primitive, Type, Value, journal};
use crate::error::{Error, Result, Site};
use std::sync::{Arc, OnceLock};

/// What carries out the steps. It is set before any is made.
pub(crate) static NETWORK: OnceLock<&dyn Network> = OnceLock::new();

pub(crate) trait Network: Sync {
    /// Replaces this rank's `arrays`, which have these `types`, by its results.
    fn exchange(&self, collective: &Collective, types: &[Type], arrays: &mut [Data]) -> Result<()>;

    /// Ends the job if it is under way, since a program has stopped short of some of its exchanges.
    fn abandon(&self, error: &Error);
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Collective {
    /// The call that the user made, and where.
    pub operation: &'static str,
    pub at: Site,
    pub exchange: Exchange,
    /// The structure of the user's value, which every rank must describe in the same words.
    pub subject: Arc<str>,
    /// What it computes of that call, from the first derivative taken to the last.
    pub derivatives: Vec<Derivative>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(not(feature = "mpi"), expect(dead_code, reason = "only `mpi` asks for a sum"))]
pub(crate) enum Exchange {
    Sum,
    Mean,
    /// The arrays of this rank, on every rank.
    Broadcast(usize),
    /// The sum on this rank, and zeros on the others.
    Collect(usize),
    /// The arrays of rank 0, which must be those of every rank, or the job ends with these words. Where
    /// they are equal it is the mean, and so it has the mean's derivative.
    Agree(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Derivative {
    Forward,
    Transposed,
}

impl Collective {
    pub fn derived(&self, derivative: Derivative) -> Self {
        let exchange = match (self.exchange, derivative) {
            (Exchange::Agree(_), _) => Exchange::Mean,
            (Exchange::Broadcast(root), Derivative::Transposed) => Exchange::Collect(root),
            (Exchange::Collect(root), Derivative::Transposed) => Exchange::Broadcast(root),
            (same, _) => same,
        };
        let derivatives = [&self.derivatives[..], &[derivative]].concat();
        Self { exchange, derivatives, ..self.clone() }
    }

    /// Adds it as a step, on a token and some arrays.
    pub fn of<'b>(self, operands: &[Value<'b>]) -> Vec<Value<'b>> {
        let (collective, types) = (Arc::new(self), Value::types(operands));
        let (own, own_types) = (collective.clone(), types.clone());
        let run = move |mut arrays: Vec<Data>| {
            arrays[0] = Data::zeros(own_types[0].dtype, own_types[0].len())?;
            journal::once(arrays, |mut arrays| {
                network().exchange(&own, &own_types[1..], &mut arrays[1..]).map(|()| arrays)
            })
        };
        let host = Host::new(&types, run).carrying_out(collective);
        operands[0].builder.push(Primitive::Host(host), operands)
    }
}

pub(crate) fn network() -> &'static dyn Network {
    *NETWORK.get().expect("a job has begun")
}

impl Builder {
    /// A token that follows nothing. An `f32` would make solvers take the function for one of that precision.
    pub fn token(&self) -> Value<'_> {
        self.scalar(DType::F64, 0.0)
    }
}

impl Value<'_> {
    /// The same value, if every rank has it. Otherwise the job ends, because of this `problem`.
    pub fn agreed(self, operation: &'static str, problem: &'static str) -> Self {
        self.exchanged(operation, Exchange::Agree(problem))
    }

    pub fn mean_over_ranks(self, operation: &'static str) -> Self {
        self.exchanged(operation, Exchange::Mean)
    }

    fn exchanged(self, operation: &'static str, exchange: Exchange) -> Self {
        let at = self.builder.source().site;
        let step = Collective { operation, at, exchange, subject: "".into(), derivatives: vec![] };
        step.of(&[self.builder.token(), self])[1]
    }
}

impl Primitive {
    pub fn as_collective(&self) -> Option<&Collective> {
        if let Self::Host(host) = self { host.collective() } else { None }
    }

    /// Whether it is a [`Collective`], or runs one.
    pub fn communicates(&self) -> bool {
        self.as_collective().is_some() || self.programs().iter().any(|inner| inner.communicates())
    }
}
