//! Recording a closure as a program.
//!
//! Whatever a closure uses from outside, concrete or traced further out, becomes a further input
//! of its program. That keeps nested derivatives apart, and lets new data reuse compiled code.

use super::Function;
use super::leaf::{Leaf, Node, State};
use super::read::Evaluator;
use super::recipe::Recipe;
use crate::error::{Error, Result, Site, checked, or_fail, user_site, wrong_argument};
use crate::ir::{Builder, Literal, Program, Type, Value, Var, kept};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// What a trace's own arguments stand for.
#[derive(Clone, Copy)]
pub(crate) enum Arguments {
    /// Many values, as under `jit`, under `vmap` or in a loop.
    Unknown,
    /// Steps of size zero, along which a derivative is taken.
    Steps,
    /// There are none, and no trace is open around it: it only gathers operations to run together.
    /// So its values outlast it, even if it fails.
    Absent,
}

/// A traced function. Its program takes the arguments, then the captured values.
pub(crate) struct Closure {
    pub program: Program,
    pub captured: Vec<Leaf>,
}

pub(super) struct Trace {
    id: u64,
    pub transform: &'static str,
    pub arguments: Arguments,
    pub builder: Builder,
    imports: RefCell<FxHashMap<Identity, Var>>,
    /// In the order of their variables.
    pub captured: RefCell<Vec<(Var, Leaf)>>,
    pub evaluator: RefCell<Evaluator>,
    /// The results of the operations that communicate, which must run even if nothing uses them.
    pub communicated: RefCell<Vec<Var>>,
}

/// What makes two uses of an outside value one input. `captured` keeps the addresses alive.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Address(*const Node),
    Number(Literal),
}

thread_local! {
    static STACK: RefCell<Vec<Rc<Trace>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn is_tracing() -> bool {
    STACK.with_borrow(|stack| !stack.is_empty())
}

/// Whether a trace with arguments is open, so that some arrays may depend on those.
pub(crate) fn is_transforming() -> bool {
    STACK.with_borrow(|stack| stack.iter().any(|open| open.has_arguments()))
}

/// The number of derivatives whose functions are being traced.
pub(crate) fn open_derivatives() -> usize {
    STACK.with_borrow(|stack| {
        stack.iter().filter(|open| matches!(open.arguments, Arguments::Steps)).count()
    })
}

/// Whether what is being recorded will be replayed by `overload`.
pub(crate) fn is_overloading() -> bool {
    STACK.with_borrow(|stack| stack.iter().any(|open| open.transform == "overload"))
}

/// Runs `f` as if no trace were open.
pub(crate) fn untraced<T>(f: impl FnOnce() -> T) -> T {
    struct Suspended(Vec<Rc<Trace>>);
    impl Drop for Suspended {
        fn drop(&mut self) {
            STACK.set(std::mem::take(&mut self.0));
        }
    }
    let _suspended = Suspended(STACK.take());
    f()
}

/// The trace and variable of a traced leaf. If that trace is not open on this thread, the leaf must
/// be a constant, which is then computed and is traced no longer.
pub(super) fn owner(leaf: &Leaf, at: Site) -> Result<Option<(Rc<Trace>, Var)>> {
    let State::Traced { trace, transform, var, ref recipe } = *leaf.state() else {
        return Ok(None);
    };
    let open = STACK.with_borrow(|stack| stack.iter().rfind(|open| open.id == trace).cloned());
    if let Some(trace) = open {
        return Ok(Some((trace, var)));
    }
    let recipe = recipe.as_ref().ok_or(Error::Escaped { transform, at })?;
    leaf.settle(&untraced(|| recipe.compute())?);
    Ok(None)
}

// Each function here that takes a closure boxes it, and hands over to one that is not generic.
// Otherwise users would compile a copy for every operation and unit in their programs.

/// Records `f` on arguments of the given types. It returns its outputs, and anything else.
#[track_caller]
pub(crate) fn trace<T>(
    transform: &'static str,
    arguments: Arguments,
    types: &[Type],
    f: impl FnOnce(Vec<Leaf>) -> (Vec<Leaf>, T),
) -> (Closure, T) {
    let mut rest = None;
    let outputs = |leaves| {
        let (outputs, own) = f(leaves);
        rest = Some(own);
        outputs
    };
    (trace_boxed(transform, arguments, types, Box::new(outputs)), rest.expect("it has run"))
}

#[track_caller]
fn trace_boxed(
    transform: &'static str,
    arguments: Arguments,
    types: &[Type],
    f: Box<dyn FnOnce(Vec<Leaf>) -> Vec<Leaf> + '_>,
) -> Closure {
    /// Closes the trace, even if `f` panics.
    struct Open;
    impl Drop for Open {
        fn drop(&mut self) {
            STACK.with_borrow_mut(Vec::pop);
        }
    }
    let trace = Rc::new(Trace::new(transform, arguments));
    STACK.with_borrow_mut(|stack| stack.push(trace.clone()));
    let _open = Open;
    let at = Location::caller();
    let inputs =
        types.iter().map(|ty| trace.export(trace.builder.input(ty.clone()), None)).collect();
    let outputs = match arguments {
        Arguments::Absent => {
            let outputs =
                checked(|| f(inputs)).and_then(|outputs| trace.import(&mut outputs.iter(), at));
            let settled = trace.settle();
            outputs.and_then(|outputs| settled.map(|()| outputs))
        }
        Arguments::Unknown | Arguments::Steps => trace.import(&mut f(inputs).iter(), at),
    };
    trace.finish(&or_fail(outputs), types.len())
}

/// Records the steps that `f` builds on `operands`, or runs them if no trace is open.
#[track_caller]
pub(crate) fn apply<'a>(
    operands: impl IntoIterator<Item = &'a Leaf>,
    f: impl for<'b> FnOnce(&'b Builder, &[Value<'b>]) -> Vec<Value<'b>>,
) -> Vec<Leaf> {
    apply_boxed(&mut operands.into_iter(), Box::new(f))
}

type Steps<'f> = Box<dyn for<'b> FnOnce(&'b Builder, &[Value<'b>]) -> Vec<Value<'b>> + 'f>;

#[track_caller]
fn apply_boxed(operands: &mut dyn Iterator<Item = &Leaf>, f: Steps) -> Vec<Leaf> {
    let at = user_site();
    let open = STACK.with_borrow(|stack| stack.last().cloned());
    let trace = open.clone().unwrap_or_else(|| Rc::new(Trace::new("", Arguments::Unknown)));
    let leaves: SmallVec<[_; 4]> = operands.collect();
    let operands = or_fail(trace.import(&mut leaves.iter().copied(), at));
    let earlier = trace.builder.steps().len();
    let results = trace.builder.at(at, || f(&trace.builder, &operands));
    let communicates =
        trace.builder.steps()[earlier..].iter().any(|step| step.primitive.communicates());
    if communicates {
        trace.communicated.borrow_mut().extend(results.iter().map(|value| value.var));
    }
    if open.is_some() {
        let is_constant =
            trace.has_arguments() && !communicates && leaves.iter().all(|leaf| leaf.is_constant());
        let mut recipes = is_constant.then(|| {
            let (types, steps) = (trace.builder.types(), trace.builder.steps());
            // An array may be several of the operands, but is one input.
            let mut sources = Vec::from_iter(operands.iter().map(|x| x.var).zip(leaves));
            sources.sort_unstable_by_key(|&(var, _)| var);
            sources.dedup_by_key(|&mut (var, _)| var);
            let (inputs, leaves): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
            let outputs = Vec::from_iter(results.iter().map(|value| value.var));
            let program = Program::extract(&types, &inputs, &steps[earlier..], &outputs);
            Recipe::for_each_output(program, &leaves)
        });
        let export = |value| trace.export(value, recipes.as_mut().and_then(Iterator::next));
        return results.into_iter().map(export).collect();
    }
    let Closure { program, captured } = trace.finish(&results, 0);
    or_fail(Function::of(program).call(&captured))
}

/// [`apply`] for one result.
#[track_caller]
pub(crate) fn apply_one<const N: usize>(
    operands: [&Leaf; N],
    f: impl for<'b> FnOnce([Value<'b>; N]) -> Value<'b>,
) -> Leaf {
    apply_one_boxed(operands, Box::new(f))
}

type Step<'f, const N: usize> = Box<dyn for<'b> FnOnce([Value<'b>; N]) -> Value<'b> + 'f>;

#[track_caller]
fn apply_one_boxed<const N: usize>(operands: [&Leaf; N], f: Step<N>) -> Leaf {
    apply(operands, |_, values| vec![f(*values.first_chunk().expect("one for each operand"))])
        .remove(0)
}

impl Trace {
    fn new(transform: &'static str, arguments: Arguments) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            transform,
            arguments,
            builder: Builder::new(),
            imports: RefCell::default(),
            captured: RefCell::default(),
            evaluator: RefCell::default(),
            communicated: RefCell::default(),
        }
    }

    fn has_arguments(&self) -> bool {
        !matches!(self.arguments, Arguments::Absent)
    }

    fn export(&self, value: Value, recipe: Option<Recipe>) -> Leaf {
        let state =
            State::Traced { trace: self.id, transform: self.transform, var: value.var, recipe };
        let leaf = Leaf::new(value.ty(), state);
        self.evaluator.borrow_mut().watch(value.var, &leaf);
        leaf
    }

    fn import(&self, leaves: &mut dyn Iterator<Item = &Leaf>, at: Site) -> Result<Vec<Value<'_>>> {
        let import = |leaf: &Leaf| match *leaf.state() {
            State::Traced { trace, var, .. } if trace == self.id => Ok(self.builder.value(var)),
            State::Filled(literal, _) => Ok(self.number(literal).broadcast(leaf.shape())),
            State::Traced { .. } | State::Stored(_) => {
                owner(leaf, at)?;
                Ok(self.capture(Identity::Address(Arc::as_ptr(&leaf.0)), || leaf.clone()))
            }
        };
        self.builder.at(at, || leaves.map(import).collect())
    }

    /// Numbers that can simplify a program are part of it. The rest are inputs, so that a
    /// changing step size compiles once.
    fn number(&self, literal: Literal) -> Value<'_> {
        if [0.0, 1.0, f64::INFINITY].contains(&literal.value().abs()) {
            return self.builder.constant(literal);
        }
        self.capture(Identity::Number(literal), || Leaf::repeating(literal, &[]))
    }

    fn capture(&self, identity: Identity, leaf: impl FnOnce() -> Leaf) -> Value<'_> {
        let mut imports = self.imports.borrow_mut();
        self.builder.value(*imports.entry(identity).or_insert_with(|| {
            let leaf = leaf();
            let var = self.builder.input(leaf.ty().clone()).var;
            self.captured.borrow_mut().push((var, leaf));
            var
        }))
    }

    #[track_caller]
    fn finish(&self, outputs: &[Value], arguments: usize) -> Closure {
        let needed = outputs.iter().map(|value| value.var).chain(self.communicated.take());
        let mut program = self.builder.finish(needed.collect());
        if program.outputs.len() > outputs.len() {
            let by_arguments = matches!(self.arguments, Arguments::Steps);
            if outputs.is_empty() || (by_arguments && arguments == 0) {
                let problem = "needs a function that communicates to take and return some array";
                wrong_argument(self.transform, problem);
            }
            // The rules leave dead steps behind, which must not join the chain.
            program = program.pruned().chained(arguments, outputs.len(), by_arguments);
        }
        let (program, used) = program.pruned_after(arguments);
        let captured: Vec<_> = self.captured.take().into_iter().map(|(_, leaf)| leaf).collect();
        Closure { program, captured: kept(&captured, &used[arguments..]) }
    }
}
