//! One step of a replay, as a rule sees it.

use super::{Item, Operands};
use crate::array::{Array, Element};
use crate::error::wrong_argument;
use crate::hi::Lower;
use crate::ir::{Binary, Composite, Indexing, Named, Primitive, Role, Solve, System, Type};
use crate::run::apply;
use std::fmt::{self, Debug, Formatter};

/// The operation for which a rule has been called. A rule that wants it takes it first.
///
/// With [`apply`](Self::apply), one rule can serve many operations without knowing their details.
pub struct Operation<'a> {
    pub(super) primitive: &'a Primitive,
    pub(super) operands: &'a [Item],
    pub(super) results: &'a [Type],
}

impl Operation<'_> {
    /// The name under which its rule is registered.
    pub fn name(&self) -> String {
        match self.primitive {
            Primitive::Binary(Binary::ChainMul | Binary::MulAbsorbing) => "mul".into(),
            Primitive::Binary(Binary::ChainDiv | Binary::DivAbsorbing) => "div".into(),
            Primitive::Binary(Binary::Gap) => "sub".into(),
            Primitive::Binary(Binary::LogAddExp) => "logaddexp".into(),
            Primitive::Cast(dtype) => format!("to_{dtype}"),
            Primitive::Gather(_) => "take".into(),
            Primitive::MatMul { .. } => "matmul".into(),
            Primitive::Solve(Solve { system: System::General { .. }, .. }) => "solve".into(),
            Primitive::Solve(_) => "solve_triangular".into(),
            _ if self.exponent() == Some(2) => "square".into(),
            _ if self.exponent().is_some() => "powi".into(),
            other => other.to_string().split('[').next().unwrap_or_default().into(),
        }
    }

    /// The shape of its first result.
    pub fn shape(&self) -> &[usize] {
        &self.results[0].shape
    }

    /// The axes that it works along; for `permute`, the order of all axes.
    pub fn axes(&self) -> Vec<usize> {
        match *self.primitive {
            Primitive::Permute(ref axes)
            | Primitive::Reduce(_, ref axes)
            | Primitive::Named(Named { role: Role::Composite(_, ref axes), .. }) => axes.to_vec(),
            Primitive::Concat { axis }
            | Primitive::Gather(Indexing { axis, .. })
            | Primitive::Update(Indexing { axis, .. }, _)
            | Primitive::Scatter(Indexing { axis, .. }, _) => vec![axis],
            Primitive::Named(Named { role: Role::Linalg(_), ref body }) => {
                let rank = body[body.inputs[0]].shape.len();
                vec![rank - 2, rank - 1]
            }
            Primitive::Fourier(fourier) => vec![fourier.axis],
            Primitive::Slice(slice) => vec![slice.axis],
            Primitive::Argsort => vec![self.shape().len() - 1],
            _ => Vec::new(),
        }
    }

    /// The power to which `powi` raises its operand, and 2 for `square`.
    pub fn exponent(&self) -> Option<i32> {
        match self.primitive {
            Primitive::Named(Named { role: Role::Composite(Composite::Power(n), _), .. }) => {
                Some(i32::from(*n))
            }
            _ => None,
        }
    }

    /// The number that fills an operand, if the function has it as a constant. Operands count from 0.
    pub fn constant(&self, operand: usize) -> Option<f64> {
        self.operands.get(operand)?.kind.facts.constant.map(|literal| literal.value())
    }

    /// Whether an operand is known to be zero, infinite or NaN throughout, so that any unit fits it.
    ///
    /// A sum that starts from 0 has one such, and so has the derivative of nearly any function.
    pub fn is_scale_free(&self, operand: usize) -> bool {
        self.operands.get(operand).is_some_and(|operand| operand.kind.facts.scale_free)
    }

    /// For a `#[primitive]` whose argument is an `X`: all of that but its arrays. For the arguments
    /// `(n: i32, x: &Array)`, `metadata::<(i32, Array)>()` is `Some((n, ()))`.
    pub fn metadata<X: Lower>(&self) -> Option<X::Meta> {
        let Primitive::Named(Named { role: Role::Custom(custom), .. }) = self.primitive else {
            return None;
        };
        custom.meta.as_ref()?.downcast_ref().cloned()
    }

    /// The same operation, with `arrays` in place of the rule's operands that are not plain arrays.
    ///
    /// # Panics
    /// Unless there is one of the right shape for each of those, and `Y` is the type of the result.
    #[track_caller]
    pub fn apply<'a, E: Element, Y: Operands>(
        &self,
        arrays: impl IntoIterator<Item = &'a Array<E>>,
    ) -> Y {
        let arrays: Vec<_> = arrays.into_iter().map(Array::leaf).collect();
        let expected: Vec<_> =
            self.operands.iter().filter(|x| x.is_hi()).map(Item::plain_type).collect();
        if !arrays.iter().map(|leaf| leaf.ty()).eq(&expected) {
            let (name, given) = (self.name(), list(arrays.iter().map(|leaf| leaf.ty())));
            let problem = format!("got ({given}), but `{name}` needs ({})", list(&expected));
            wrong_argument("Operation::apply", problem);
        }
        let mut arrays = arrays.into_iter();
        let operands = self.operands.iter().filter_map(|x| match x.is_hi() {
            true => arrays.next(),
            false => x.leaves.first(),
        });
        let results = apply(operands, |builder, x| builder.push(self.primitive.clone(), x));
        let results: Vec<_> = results.into_iter().map(Item::plain).collect();
        let mut rest = &results[..];
        match Y::take_items(&mut rest) {
            Some(y) if rest.is_empty() => y,
            _ => {
                let problem =
                    format!("gives plain arrays of ({}) for `{}`", list(self.results), self.name());
                wrong_argument("Operation::apply", problem)
            }
        }
    }
}

pub(super) fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Debug for Operation<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}({})", self.name(), list(self.operands.iter().map(Item::class)))
    }
}
