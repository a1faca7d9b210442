//! Rust code as a step of a program.

use super::collective::{Collective, Exchange};
use super::{Builder, DType, Data, Primitive, Stored, Type, Value, with_element};
use crate::error::{Result, Site};
use rustc_hash::FxBuildHasher;
use std::any::{Any, TypeId};
use std::fmt::{self, Debug, Formatter};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

/// An array of up to this many elements is written into a program number by number.
const FEW_CONSTANTS: usize = 64;

type Function = dyn Fn(Vec<Data>) -> Result<Vec<Data>> + Send + Sync;
/// It reads its operands and fills its results, all as `f64`.
type Routine = dyn Fn(&[&[f64]], &mut [&mut [f64]]) -> Result<()> + Send + Sync;

/// A function that the host runs between kernels. It may be dropped, merged or repeated, like any step.
#[derive(Clone)]
pub(crate) struct Host {
    pub results: Arc<[Type]>,
    pub run: Arc<Function>,
    /// The same function, for a back end that can lend its buffers.
    pub routine: Option<Arc<Routine>>,
    /// Its first operand is an array of flags. If none is set, its results are zeros and nothing runs.
    is_gated: bool,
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
    /// The primitive that it computes.
    Routine(Arc<Primitive>),
    /// Everything that its code depends on.
    Key(Key),
}

#[derive(Clone)]
struct Key {
    value: Arc<dyn Any + Send + Sync>,
    fingerprint: u64,
    equals: fn(&dyn Any, &dyn Any) -> bool,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint && (self.equals)(&*self.value, &*other.value)
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.fingerprint);
    }
}

impl Host {
    pub fn new(
        results: &[Type],
        run: impl Fn(Vec<Data>) -> Result<Vec<Data>> + Send + Sync + 'static,
    ) -> Self {
        let run: Arc<Function> = Arc::new(run);
        let identity = Identity::Address(Arc::as_ptr(&run).addr());
        Self { results: results.into(), identity, run, routine: None, is_gated: false }
    }

    /// The step that computes `primitive` by a `routine`, for operands of these `types`.
    pub fn routine(
        primitive: &Primitive,
        types: &[Type],
        routine: impl Fn(&[&[f64]], &mut [&mut [f64]]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let results = primitive.result_types(&Vec::from_iter(types));
        let routine: Arc<Routine> = Arc::new(routine);
        let (own, types) = (routine.clone(), results.clone());
        let host = Self::new(&results, move |operands| {
            let operands =
                operands.into_iter().map(|x| x.cast(DType::F64)).collect::<Result<Vec<_>>>()?;
            let results = types.iter().map(|ty| Data::zeros(DType::F64, ty.len()));
            let mut results = results.collect::<Result<Vec<_>>>()?;
            own(
                &Vec::from_iter(operands.iter().map(f64::view)),
                &mut Vec::from_iter(results.iter_mut().map(f64::view_mut)),
            )?;
            results.into_iter().zip(&types).map(|(y, ty)| y.cast(ty.dtype)).collect()
        });
        Self {
            routine: Some(routine),
            identity: Identity::Routine(Arc::new(primitive.clone())),
            ..host
        }
    }

    /// For a step that does nothing but run the user's `F`, which was passed at `site`.
    pub fn running<F: 'static>(self, site: Site) -> Self {
        match size_of::<F>() {
            0 => Self { identity: Identity::Code(TypeId::of::<F>(), site), ..self },
            _ => self,
        }
    }

    /// For a step whose code depends on nothing but `key`.
    pub fn keyed<K: Eq + Hash + Send + Sync + 'static>(self, key: K) -> Self {
        let equals = |a: &dyn Any, b: &dyn Any| a.downcast_ref::<K>() == b.downcast_ref::<K>();
        let fingerprint = FxBuildHasher.hash_one(&key);
        Self { identity: Identity::Key(Key { value: Arc::new(key), fingerprint, equals }), ..self }
    }

    /// With a flag before its operands. Unless that is set, it does not run, and gives zeros.
    pub fn gated(self) -> Self {
        let (run, results) = (self.run.clone(), self.results.clone());
        let gated =
            Self::new(&self.results, move |mut operands| match bool::view(&operands.remove(0)) {
                [true] => run(operands),
                _ => results.iter().map(|ty| Data::zeros(ty.dtype, ty.len())).collect(),
            });
        Self { is_gated: true, ..gated }.keyed((self, "gated"))
    }

    /// One step that runs this one for each of `size` rows of the operands that are `mapped`.
    pub fn for_each_row(&self, size: usize, mapped: Vec<bool>) -> Self {
        let types = Vec::from_iter(self.results.iter().map(|ty| ty.stacked(size)));
        let (host, flags) = (self.clone(), mapped.clone());
        let all = Self::new(&types, move |operands| {
            let results = host.results.iter().map(|ty| Data::zeros(ty.dtype, size * ty.len()));
            let mut results = results.collect::<Result<Vec<_>>>()?;
            for row in 0..size {
                let part = |len: usize, rows: usize| {
                    row % rows * (len / rows)..(row % rows + 1) * (len / rows)
                };
                let range = |i: usize| part(operands[i].len(), if flags[i] { size } else { 1 });
                if host.is_gated && !bool::view(&operands[0])[range(0)].contains(&true) {
                    continue;
                }
                let rows = (0..operands.len()).map(|i| operands[i].part(range(i)));
                for (stack, y) in results.iter_mut().zip((host.run)(rows.collect::<Result<_>>()?)?)
                {
                    let range = part(stack.len(), size);
                    with_element!(y.dtype(), T => T::view_mut(stack)[range].copy_from_slice(T::view(&y)));
                }
            }
            Ok(results)
        });
        Self { is_gated: self.is_gated, ..all }.keyed((self.clone(), size, mapped))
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
        if let Identity::Routine(primitive) = &self.identity {
            return write!(f, "host_{primitive}");
        }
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
