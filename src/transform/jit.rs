//! Tracing a function once for each shape of its argument.

use super::chart::LayoutOf;
use crate::autodiff::speculative;
use crate::backend::{is_finding_nan, lock};
use crate::compile::simplify;
use crate::error::or_fail;
use crate::hi::{Lower, flatten};
use crate::ir::{DType, Named, Primitive, Role};
use crate::run::{Arguments, Closure, Function, Leaf, apply, trace};
use crate::run::{is_overloading, is_tracing, is_transforming, open_derivatives};
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use std::fmt::Display;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, OnceLock};

/// The shapes and metadata for which one function keeps its trace.
const CACHED_TRACES: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// A function that runs `f` as one fused program, and traces it only for new shapes or metadata.
///
/// What `f` captures is fixed when it is traced, so pass what changes as the argument. The exception
/// is a value that an enclosing transform is tracing, which `f` may find in a cell at any call. So
/// inside a transform every call runs `f`, and one that meets such a value uses the new trace.
///
/// ```
/// use covector::{Array, grad, jit};
///
/// let slope = jit(|x: &Array| grad(|x| x.sin() * x, x));
/// assert_eq!(slope(&Array::scalar(0.0)).item(), 0.0);
/// ```
#[track_caller]
pub fn jit<X: Lower, Y: Lower, F: Fn(&X) -> Y>(f: F) -> impl Fn(&X) -> Y + use<X, Y, F> {
    let jit = Jit::new("jit", f);
    move |x| jit.call(x)
}

/// The program that `f` is traced and simplified to at `x`, one step a line, for reading.
///
/// The format `{:#}` adds each step's source line. The text may change between releases.
#[track_caller]
pub fn listing<X: Lower, Y: Lower, F: FnOnce(&X) -> Y>(f: F, x: &X) -> impl Display + use<X, Y, F> {
    let program = Traced::<Y>::new::<X>("listing", f, &flatten(x).0).closure.program;
    simplify(&speculative(&if program.communicates() { program.sequenced() } else { program }))
}

/// Records `f` on arguments like `input`. Returns the layout of its result too.
#[track_caller]
pub(crate) fn trace_function<X: Lower, Y: Lower>(
    transform: &'static str,
    f: impl FnOnce(&X) -> Y,
    input: &LayoutOf<X>,
) -> (Closure, LayoutOf<Y>) {
    trace(transform, Arguments::Unknown, &input.types, |leaves| {
        let (output, leaves) = flatten(&f(&input.raise(leaves)));
        (leaves, output)
    })
}

pub(crate) struct Jit<X: Lower, Y: Lower, F> {
    transform: &'static str,
    f: F,
    traces: Mutex<LruCache<Key<X>, Arc<Traced<Y>>, FxBuildHasher>>,
    marker: PhantomData<fn(&X)>,
}

/// The argument, and whether it is under `overload`, for which Jacobians are traced differently.
type Key<X> = (LayoutOf<X>, bool);

struct Traced<Y: Lower> {
    closure: Closure,
    output: LayoutOf<Y>,
    function: OnceLock<Arc<Function>>,
}

impl<Y: Lower> Traced<Y> {
    #[track_caller]
    fn new<X: Lower>(
        transform: &'static str,
        f: impl FnOnce(&X) -> Y,
        input: &LayoutOf<X>,
    ) -> Self {
        let (closure, output) = trace_function(transform, f, input);
        Self { closure, output, function: OnceLock::new() }
    }
}

impl<X: Lower, Y: Lower, F: Fn(&X) -> Y> Jit<X, Y, F> {
    pub fn new(transform: &'static str, f: F) -> Self {
        let traces = Mutex::new(LruCache::with_hasher(CACHED_TRACES, FxBuildHasher));
        Self { transform, f, traces, marker: PhantomData }
    }

    fn traced(&self, input: LayoutOf<X>) -> Arc<Traced<Y>> {
        let key = (input, is_overloading());
        let cached = lock(&self.traces).get(&key).cloned();
        if let Some(cached) = cached.as_ref().filter(|_| !is_transforming()) {
            return cached.clone();
        }
        let traced = Arc::new(Traced::new(self.transform, &self.f, &key.0));
        // An adaptive solver's error control depends on how many derivatives are open.
        let is_adaptive = |step: &Primitive| {
            matches!(step, Primitive::Named(Named { role: Role::Adaptive(_), .. }))
        };
        let Closure { program, captured } = &traced.closure;
        if captured.iter().any(Leaf::is_traced)
            || (open_derivatives() > 1 && program.contains(&is_adaptive))
        {
            return traced;
        }
        cached.unwrap_or_else(|| {
            lock(&self.traces).put(key, traced.clone());
            traced
        })
    }

    /// Whether any step of the function, at arguments like `x`, has a result of this type.
    pub fn computes_in(&self, dtype: DType, x: &X) -> bool {
        self.traced(flatten(x).0).closure.program.computes_in(dtype)
    }

    pub fn call(&self, x: &X) -> Y {
        let (input, arguments) = flatten(x);
        let traced = self.traced(input);
        let Closure { program, captured } = &traced.closure;
        let operands = arguments.iter().chain(captured);
        traced.output.raise(
            match is_tracing() || is_finding_nan() || arguments.iter().any(Leaf::is_traced) {
                true => apply(operands, |builder, inputs| program.inline(builder, inputs)),
                false => or_fail(
                    traced.function.get_or_init(|| Function::of(program.clone())).call(operands),
                ),
            },
        )
    }
}
