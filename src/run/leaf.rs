//! The untyped array.

use super::recipe::Recipe;
use crate::backend::Storage;
use crate::error::Result;
use crate::ir::{DType, Data, Literal, Type, Var};
use std::fmt::{self, Debug, Formatter};
use std::sync::{Arc, OnceLock};

/// An array without its unit: what a [`Lower`](crate::Lower) value is taken apart into.
///
/// It is opaque. An implementation of `Lower` passes leaves on to those of its fields.
#[derive(Clone)]
pub struct Leaf(pub(super) Arc<Node>);

pub(super) struct Node {
    pub ty: Type,
    state: State,
    /// The value of one that was traced, once it has been computed for use outside its trace.
    settled: OnceLock<Box<State>>,
}

pub(super) enum State {
    Stored(Arc<Storage>),
    /// One number throughout. It takes memory only if something needs it to.
    Filled(Literal, OnceLock<Arc<Storage>>),
    Traced {
        trace: u64,
        transform: &'static str,
        var: Var,
        /// How to compute it without its trace, if it depends on no argument.
        recipe: Option<Recipe>,
    },
}

impl Leaf {
    pub(super) fn new(ty: Type, state: State) -> Self {
        Self(Arc::new(Node { ty, state, settled: OnceLock::new() }))
    }

    pub(crate) fn from_data(shape: &[usize], data: Data) -> Self {
        Self::new(Type::new(data.dtype(), shape), State::Stored(Arc::new(data.into())))
    }

    pub(crate) fn filled(ty: &Type, value: f64) -> Self {
        Self::repeating(Literal::new(ty.dtype, value), &ty.shape)
    }

    pub(crate) fn repeating(literal: Literal, shape: &[usize]) -> Self {
        Self::new(Type::new(literal.dtype, shape), State::Filled(literal, OnceLock::new()))
    }

    pub(super) fn state(&self) -> &State {
        self.0.settled.get().map_or(&self.0.state, Box::as_ref)
    }

    /// Gives a traced leaf the `value` that it stood for.
    pub(super) fn settle(&self, value: &Self) {
        _ = self.0.settled.set(Box::new(value.shared_state()));
    }

    /// The same elements, without what is kept of how they were computed. It must not be traced.
    pub(super) fn detached(&self) -> Self {
        match self.0.settled.get() {
            Some(_) => Self::new(self.ty().clone(), self.shared_state()),
            None => self.clone(),
        }
    }

    fn shared_state(&self) -> State {
        match self.state() {
            State::Stored(storage) => State::Stored(storage.clone()),
            State::Filled(literal, _) => State::Filled(*literal, OnceLock::new()),
            State::Traced { .. } => unreachable!("it has been computed"),
        }
    }

    /// Whether it is known to depend on no argument of a transform.
    pub(crate) fn is_constant(&self) -> bool {
        !matches!(self.state(), State::Traced { recipe: None, .. })
    }

    pub(crate) fn ty(&self) -> &Type {
        &self.0.ty
    }

    pub(crate) fn dtype(&self) -> DType {
        self.0.ty.dtype
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.0.ty.shape
    }

    /// Whether the two are handles to one array.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn is_traced(&self) -> bool {
        matches!(self.state(), State::Traced { .. })
    }

    /// Gives up its elements, and leaves zeros of the same type.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::filled(self.ty(), 0.0))
    }

    /// The number that it was made of, if it was made of one.
    pub(crate) fn literal(&self) -> Option<Literal> {
        if let State::Filled(literal, _) = self.state() { Some(*literal) } else { None }
    }

    /// Where its elements are, if it has any of its own.
    pub(crate) fn address(&self) -> Option<usize> {
        if let State::Stored(storage) = self.state() { Some(storage.address()) } else { None }
    }

    /// Its elements, if nothing else can see them.
    pub(super) fn sole_storage(&mut self) -> Option<&mut Storage> {
        let Node { state, settled, .. } = Arc::get_mut(&mut self.0)?;
        match settled.get_mut().map_or(state, Box::as_mut) {
            State::Stored(storage) => Arc::get_mut(storage),
            State::Filled(..) | State::Traced { .. } => None,
        }
    }

    /// The number that fills it, if it is not traced and that is quick to see.
    pub(crate) fn uniform(&self) -> Option<Literal> {
        const MOST_READ: usize = 4096;
        match self.state() {
            State::Filled(literal, _) => Some(*literal),
            State::Stored(storage) if self.ty().len() <= MOST_READ => {
                let elements = storage.host().ok()?.map_literals(|x| x);
                elements.first().copied().filter(|first| elements.iter().all(|x| x == first))
            }
            _ => None,
        }
    }

    /// The elements of a leaf that is not traced.
    pub(super) fn storage(&self) -> Result<Arc<Storage>> {
        match self.state() {
            State::Stored(storage) => Ok(storage.clone()),
            State::Filled(_, cell) if cell.get().is_some() => Ok(cell.wait().clone()),
            State::Filled(literal, cell) => {
                let data = Data::filled(*literal, self.ty().len())?;
                Ok(cell.get_or_init(|| Arc::new(data.into())).clone())
            }
            State::Traced { .. } => unreachable!("a traced leaf is evaluated first"),
        }
    }
}

impl Debug for Leaf {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "Leaf({})", self.ty())
    }
}
