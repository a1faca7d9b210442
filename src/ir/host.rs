//! Rust code as a step of a program.

use super::collective::{Collective, Exchange};
use super::{Builder, Data, Primitive, Type, Value};
use crate::error::{Result, Site};
use std::any::TypeId;
use std::fmt::{self, Debug, Formatter};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// An array of up to this many elements is written into a program number by number.
const FEW_CONSTANTS: usize = 64;

type Function = dyn Fn(Vec<Data>) -> Result<Vec<Data>> + Send + Sync;

/// A function that the host runs between kernels. It may be dropped, merged or repeated, like any step.
#[derive(Clone)]
pub(crate) struct Host {
    pub results: Arc<[Type]>,
    pub run: Arc<Function>,
    identity: Identity,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Identity {
    /// Code that captures nothing is the same each time, so its programs are compiled once. The
    /// site is the one that its errors name.
    Code(TypeId, Site),
    /// The step keeps this address alive.
    Address(usize),
    Collective(Arc<Collective>),
}

impl Host {
    pub fn new(
        results: &[Type],
        run: impl Fn(Vec<Data>) -> Result<Vec<Data>> + Send + Sync + 'static,
    ) -> Self {
        let run: Arc<Function> = Arc::new(run);
        Self { results: results.into(), identity: Identity::Address(Arc::as_ptr(&run).addr()), run }
    }

    /// For a step that does nothing but run the user's `F`, which was passed at `site`.
    pub fn running<F: 'static>(self, site: Site) -> Self {
        match size_of::<F>() {
            0 => Self { identity: Identity::Code(TypeId::of::<F>(), site), ..self },
            _ => self,
        }
    }

    /// For a step that does nothing but this.
    pub(super) fn carrying_out(self, collective: Arc<Collective>) -> Self {
        Self { identity: Identity::Collective(collective), ..self }
    }

    pub(super) fn collective(&self) -> Option<&Collective> {
        if let Identity::Collective(collective) = &self.identity { Some(collective) } else { None }
    }
}

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity && self.results == other.results
    }
}

impl Eq for Host {}

impl Hash for Host {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}

impl Debug for Host {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.collective().map(|collective| collective.exchange) {
            None => f.write_str("on_host"),
            Some(Exchange::Sum) => f.write_str("mpi_sum"),
            Some(Exchange::Mean) => f.write_str("mpi_mean"),
            Some(Exchange::Broadcast(root)) => write!(f, "mpi_broadcast[from {root}]"),
            Some(Exchange::Collect(root)) => write!(f, "mpi_sum[to {root}]"),
            Some(Exchange::Agree(_)) => f.write_str("mpi_agree"),
        }
    }
}

impl Builder {
    /// An array that is part of the program, for one that can have no further inputs.
    pub fn array(&self, shape: &[usize], data: Data) -> Value<'_> {
        let ty = Type::new(data.dtype(), shape);
        if !(1..=FEW_CONSTANTS).contains(&ty.len()) {
            let host = Host::new(&[ty], move |_| {
                let mut copy = Data::zeros(data.dtype(), data.len())?;
                copy.copy_from(&data);
                Ok(vec![copy])
            });
            return self.apply(Primitive::Host(host), &[]);
        }
        Value::concat(&data.map_literals(|x| self.constant(x).insert_axis(0)), 0).reshape(shape)
    }
}
