//! Calls that keep their name until they are compiled, so that derivatives and `overload` can treat
//! them as one operation.

use super::{Correlation, Linalg, Primitive, Program, Shape, Value};
use crate::error::Result;
use std::any::Any;
use std::fmt::{self, Debug, Formatter};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

/// Runs `body` on its operands. Two that run the same are equal, whatever their roles.
#[derive(Clone)]
pub(crate) struct Named {
    pub role: Role,
    pub body: Arc<Program>,
}

#[derive(Clone)]
pub(crate) enum Role {
    /// A function of one array, along these axes.
    Composite(Composite, Shape),
    Correlation(Arc<Correlation>),
    Linalg(Linalg),
    Custom(Arc<Custom>),
    Deferred(Arc<Deferred>),
    Adaptive(Arc<Adaptive>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Composite {
    Norm,
    /// An array over its norm, which is the slope of that norm.
    Direction,
    Prod,
    Logsumexp,
    Softmax,
    Det,
    Slogdet,
    /// `square` or `powi`, with its exponent. Only a program that `overload` will replay has it.
    Power(i8),
}

/// A user's function with its own rules. Its operands are its arguments, then what it captures.
///
/// A rule takes the operands and the results, then a tangent of each float argument or a cotangent
/// of each float result. It returns one of the other kind.
pub(crate) struct Custom {
    pub name: &'static str,
    /// Those of a `#[primitive]`: the path by which types find their rules for it, and the metadata
    /// of its argument.
    pub path: Option<&'static str>,
    pub meta: Option<Arc<dyn Any + Send + Sync>>,
    pub arguments: usize,
    pub forward: Option<Rule>,
    pub backward: Option<Rule>,
    /// The body for so many rows of each argument. It captures nothing.
    pub batched: Option<Box<dyn Fn(usize) -> Program + Send + Sync>>,
    /// The call of which this is a batch, and which of its operands are mapped.
    pub batch_of: Option<(Named, Vec<bool>)>,
    /// Whether the branches in its body make no jump, so that a solver need not look for one.
    pub is_continuous: bool,
}

impl Custom {
    /// One without rules.
    pub fn new(name: &'static str, arguments: usize) -> Self {
        let (forward, backward, batched, batch_of) = (None, None, None, None);
        Self {
            name,
            path: None,
            meta: None,
            arguments,
            forward,
            backward,
            batched,
            batch_of,
            is_continuous: false,
        }
    }

    pub fn has_derivative(&self) -> bool {
        self.forward.is_some() || self.backward.is_some()
    }
}

/// A program that is made when first needed, since it may call the function that it belongs to.
#[derive(Clone)]
pub(crate) struct Rule(Arc<(OnceLock<Result<Program>>, Box<Maker>)>);

type Maker = dyn Fn() -> Result<Program> + Send + Sync;

impl Rule {
    pub fn new(make: impl Fn() -> Result<Program> + Send + Sync + 'static) -> Self {
        Self(Arc::new((OnceLock::new(), Box::new(make))))
    }

    pub fn program(&self) -> Result<&Program> {
        let (program, make) = &*self.0;
        program.get_or_init(make).as_ref().map_err(Clone::clone)
    }
}

/// Stands for tangents that no step computes: it waits to be transposed, or to be found dead.
///
/// Its first `known` operands are values, and the rest tangents. Its body gives zeros, which is
/// right for the only case in which it runs: on tangents that turned out to be constant.
pub(crate) struct Deferred {
    pub known: usize,
    /// The error is raised if a derivative turns out to need the step.
    pub transpose: Result<Program>,
}

/// A call that adapts its steps to a tolerance, and needs other steps if its derivatives are to meet that too.
///
/// Given which operands are differentiated, the function makes the program to differentiate in place of the
/// body. That takes the operands, then a mask for each, which is false where its tangent is always zero. If there
/// is no such program, its error is that of the derivative.
pub(crate) struct Adaptive(pub Box<Refiner>);

type Refiner = dyn Fn(&[bool]) -> Result<Program> + Send + Sync;

impl Named {
    pub fn new(role: Role, body: Program) -> Self {
        Self { role, body: Arc::new(body) }
    }
}

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        self.body == other.body
    }
}

impl Eq for Named {}

impl Hash for Named {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.body.hash(state);
    }
}

impl Debug for Named {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match &self.role {
            Role::Composite(function, _) => f.write_str(&format!("{function:?}").to_lowercase()),
            Role::Correlation(_) => f.write_str("correlation"),
            Role::Linalg(function) => f.write_str(function.name()),
            Role::Custom(custom) => f.write_str(custom.name),
            Role::Deferred(_) => f.write_str("deferred"),
            Role::Adaptive(_) => f.write_str("adaptive"),
        }
    }
}

impl Value<'_> {
    /// Adds a [`Composite`] along `axes`, whose body `f` builds.
    pub fn composite(
        self,
        function: Composite,
        axes: &[usize],
        f: impl for<'c> FnOnce(Value<'c>) -> Vec<Value<'c>>,
    ) -> Vec<Self> {
        let body = self.builder.nested(&[self.ty()], |_, x| f(x[0]));
        let named = Named::new(Role::Composite(function, axes.into()), body);
        self.builder.push(Primitive::Named(named), &[self])
    }
}
