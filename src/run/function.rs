//! Programs that are ready to run, and the cache that finds them by structure.

use super::leaf::{Leaf, State};
use super::speculation::Forms;
use crate::backend::{Device, Storage, is_finding_nan, lock};
use crate::error::Result;
use crate::ir::{Mark, Primitive, Program, Type, Var, network};
use lru::LruCache;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::sync::{Arc, LazyLock, Mutex};

/// The cache is bounded by the steps of its programs, each of which counts as at least this many.
const LEAST_WEIGHT: usize = 256;
const MOST_WEIGHT: usize = 1 << 19;

/// A program, and whether it runs in place.
type Key = (Program, bool);

struct Cache {
    functions: LruCache<Arc<Key>, Arc<Function>, FxBuildHasher>,
    weight: usize,
}

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(|| {
    Mutex::new(Cache { functions: LruCache::unbounded_with_hasher(FxBuildHasher), weight: 0 })
});

fn weight(program: &Program) -> usize {
    let step = |primitive: &Primitive| {
        primitive.programs().iter().map(|p| weight(p)).sum::<usize>().max(1)
    };
    program.steps.iter().map(|s| step(&s.primitive)).sum::<usize>().max(LEAST_WEIGHT)
}

pub(crate) struct Function {
    /// Each output's type, and its position among the inputs followed by the executable's results.
    /// An output that only reshapes another array shares its elements, and one that is empty or
    /// plainly zero has none.
    outputs: Vec<(Type, Option<usize>)>,
    executable: Option<Forms>,
    communicates: bool,
}

impl Function {
    pub fn of(program: Program) -> Arc<Self> {
        Self::cached((program, false))
    }

    /// One that writes its outputs over its first inputs, which have the same types.
    pub(super) fn in_place(program: Program) -> Arc<Self> {
        Self::cached((program, true))
    }

    fn cached(key: Key) -> Arc<Self> {
        let make = |(program, in_place): &Key| match in_place {
            true => Self {
                outputs: Vec::new(),
                executable: Some(Forms::new(program.clone(), true)),
                communicates: false,
            },
            false if program.communicates() => {
                let mut function = Self::new(&program.sequenced());
                function.outputs.pop();
                function
            }
            false => Self::new(program),
        };
        // A cached program has the source lines of whichever call came first.
        if is_finding_nan() {
            return Arc::new(make(&key));
        }
        if let Some(function) = lock(&CACHE).functions.get(&key) {
            return function.clone();
        }
        let function = Arc::new(make(&key));
        let (mut cache, added) = (lock(&CACHE), weight(&key.0));
        if cache.functions.put(Arc::new(key), function.clone()).is_none() {
            cache.weight += added;
        }
        while cache.weight > MOST_WEIGHT
            && let Some((oldest, _)) = cache.functions.pop_lru()
        {
            cache.weight -= weight(&oldest.0);
        }
        function
    }

    fn new(program: &Program) -> Self {
        let (mut originals, mut zeros) = (FxHashMap::default(), FxHashSet::default());
        for step in &program.steps {
            if matches!(step.primitive, Primitive::Constant(literal) if literal.is(0.0))
                || (step.primitive.is_view() && zeros.contains(&step.inputs[0]))
            {
                zeros.insert(step.outputs[0]);
            }
            if let Primitive::Reshape(_)
            | Primitive::StopGradient { .. }
            | Primitive::Mark(Mark::Inactive) = step.primitive
            {
                let original = originals.get(&step.inputs[0]).copied().unwrap_or(step.inputs[0]);
                originals.insert(step.outputs[0], original);
            }
        }
        let mut positions: FxHashMap<_, _> = program.inputs.iter().copied().zip(0..).collect();
        let mut computed = Vec::new();
        let mut position = |var| {
            let original = originals.get(&var).copied().unwrap_or(var);
            *positions.entry(original).or_insert_with(|| {
                computed.push(original);
                program.inputs.len() + computed.len() - 1
            })
        };
        let is_stored = |var: Var| program[var].len() > 0 && !zeros.contains(&var);
        let output = |&var: &Var| (program[var].clone(), is_stored(var).then(|| position(var)));
        let outputs = program.outputs.iter().map(output).collect();
        let rest = || {
            Program::extract(&program.types, &program.inputs, &program.steps, &computed).pruned()
        };
        let executable = (!computed.is_empty()).then(|| Forms::new(rest(), false));
        Self { outputs, executable, communicates: program.communicates() }
    }

    /// Fails as a call would for want of an element type, or of memory once so many more `bytes` of it
    /// are in use than now.
    pub(super) fn check(&self, bytes: i64) -> Result<()> {
        self.executable.iter().try_for_each(|own| own.check(Device::current()?, bytes))
    }

    /// Runs on inputs that are not traced.
    pub fn call<'a>(&self, inputs: impl IntoIterator<Item = &'a Leaf>) -> Result<Vec<Leaf>> {
        let results = self.call_over(&mut [], &mut inputs.into_iter());
        if let (Err(error), true) = (&results, self.communicates) {
            network().abandon(error);
        }
        results
    }

    /// The same, with `targets` before the inputs if it runs in place.
    pub(super) fn call_over(
        &self,
        targets: &mut [&mut Storage],
        inputs: &mut dyn Iterator<Item = &Leaf>,
    ) -> Result<Vec<Leaf>> {
        let mut arrays = inputs.map(Leaf::storage).collect::<Result<Vec<_>>>()?;
        if let Some(executable) = &self.executable {
            let results = executable.run(Device::current()?, targets, &arrays)?;
            arrays.extend(results.into_iter().map(Arc::new));
        }
        let leaf = |(ty, at): &(Type, Option<usize>)| match at {
            Some(at) => Leaf::new(ty.clone(), State::Stored(arrays[*at].clone())),
            None => Leaf::filled(ty, 0.0),
        };
        Ok(self.outputs.iter().map(leaf).collect())
    }
}
