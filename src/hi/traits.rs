//! The four traits, the derivative types that follow from them, and the array's place in each.

use super::layout::{flatten, scale_leaves, tangent_layout};
use super::names::{Labels, announce};
use super::structure::same_shape;
use crate::array::{Array, Element, Float, Quantity};
use crate::ir::Binary;
use crate::run::Leaf;
use crate::unit::{Dimensionless, Inverse, Quotient, RuntimeUnit, Unit};
use std::fmt::Debug;
use std::hash::Hash;

/// A value that can be taken apart into arrays and metadata, and put together again.
///
/// That is all that `jit`, `vmap` and `scan` need. [`HiType`](macro@crate::HiType) derives it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not made of arrays",
    note = "use `Array` for numbers, put `#[derive(HiType)]` on a struct, or mark a field that is not differentiated `#[hi(static)]`"
)]
pub trait Lower: Sized {
    /// Everything but the arrays: lengths, keys and static fields.
    type Meta: Clone + Eq + Hash + Debug + Send + Sync + 'static;

    /// Reading it stops the build if a unit within is out of range, and shows the call of the function that read it.
    #[doc(hidden)]
    const CHECK_UNITS: () = ();

    /// Appends the arrays to `leaves`, and returns the rest.
    fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta;

    /// The inverse of [`lower`](Self::lower).
    fn raise(meta: &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self;

    /// Names the arrays in the order of `lower`, and whatever else is here.
    #[doc(hidden)]
    fn label_leaves(&self, labels: &mut Labels) {
        labels.opaque(self);
    }
}

/// A differentiable value, with a type for the steps that can be taken from it.
///
/// Every transform differentiates `local ∘ f ∘ retract` at zero, so these two maps are all that a
/// type needs. [`HiType`](macro@crate::HiType) derives them, field by field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be differentiated",
    note = "use `Array` for numbers, put `#[derive(HiType)]` on a struct, or mark a field that is not differentiated `#[hi(static)]`"
)]
pub trait HiType: Lower {
    /// A step.
    type Tangent: Linear;

    /// The value that `step` leads to.
    #[track_caller]
    fn retract(&self, step: &Self::Tangent) -> Self;

    /// The step that leads to `other`.
    #[track_caller]
    fn local(&self, other: &Self) -> Self::Tangent;

    /// The step that stays here.
    #[track_caller]
    fn zero_tangent(&self) -> Self::Tangent {
        tangent_layout(self).zeros()
    }

    /// The value reached after a scalar `duration`, of any unit, of changing at `rate`.
    ///
    /// This is the step of an integrator: `state.advance(&dt, &rate(&state))`.
    #[track_caller]
    fn advance<T: Quantity>(&self, duration: T, rate: &Rate<Self, T::Unit>) -> Self {
        let layout = tangent_layout(self);
        let (rate_layout, _) =
            flatten(&scaled::<_, Inverse<T::Unit>>(&layout.zeros::<Self::Tangent>()));
        let leaves = rate_layout.leaves_of_vector("advance", rate);
        self.retract(&layout.raise(scale_leaves("advance", Binary::Mul, &leaves, &duration)))
    }
}

/// A vector space: a tangent, a cotangent, or anything else that adds and scales.
///
/// The dual of the dual must be the type itself, up to its unit.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a vector space",
    note = "arrays, tangents, and tuples and lists of them are; for a derived struct use its `…Parts`, or `a.local(&b)`"
)]
pub trait Linear: HiType<Tangent = Self> {
    /// A linear map from this space to `Y`.
    type Dual<Y: Scalar>: Linear;

    /// The blocks of a linear map from `X` to this space.
    type Blocks<X: Linear>: Linear;

    /// The same arrays, in order, as a [`Dual`](Self::Dual).
    fn dual<Y: Scalar>(&self, output: &Y) -> Self::Dual<Y>;

    /// [`Blocks`](Self::Blocks) made of one row for each array of `self`.
    fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Self::Blocks<X>;

    /// `self + other`. Nothing broadcasts: their structures and shapes must be equal.
    #[track_caller]
    fn add(&self, other: &Self) -> Self {
        self.retract(other)
    }

    /// `self − other`.
    #[track_caller]
    fn sub(&self, other: &Self) -> Self {
        other.local(self)
    }

    /// `self` times a plain scalar.
    #[track_caller]
    fn scale(&self, factor: impl Quantity<Unit: Dimensionless>) -> Self {
        let (layout, leaves) = flatten(self);
        layout.raise(scale_leaves("scale", Binary::Mul, &leaves, &factor))
    }

    /// `self` times a scalar of any unit.
    #[track_caller]
    fn times<Q: Quantity>(&self, factor: Q) -> Scaled<Self, Q::Unit> {
        let (layout, leaves) = flatten(self);
        scaled(&layout.raise::<Self>(scale_leaves("times", Binary::Mul, &leaves, &factor)))
    }

    /// `self` divided by a scalar of any unit.
    #[track_caller]
    fn over<Q: Quantity>(&self, divisor: Q) -> Scaled<Self, Inverse<Q::Unit>> {
        let (layout, leaves) = flatten(self);
        scaled(&layout.raise::<Self>(scale_leaves("over", Binary::Div, &leaves, &divisor)))
    }
}

/// A space of a single array, such as that of a loss.
#[diagnostic::on_unimplemented(
    message = "a gradient needs one array as the output, not `{Self}`",
    note = "use `value_and_grad_aux` to return more beside the loss, or `jacrev` for a Jacobian"
)]
pub trait Scalar: Linear {
    /// `Self` per `Array<E, U>`.
    type Per<E: Float, U: Unit>: Linear;

    /// The same array as a [`Per`](Self::Per).
    fn per<E: Float, U: Unit>(&self, slope: &Array<E, U>) -> Self::Per<E, U>;

    /// The unit of its array, from which a type whose unit is known at run time forms its dual.
    fn unit(&self) -> RuntimeUnit;
}

/// A space all of whose arrays have the unit `U`, so that their squares can be summed.
#[diagnostic::on_unimplemented(
    message = "residuals of different units cannot be summed: `{Self}` is not in `{U}`",
    label = "these residuals mix units",
    note = "give each residual its σ, with `LeastSquares::fit_with_sigma`"
)]
pub trait OneUnit<U> {}

/// A step from an `X`.
pub type Tangent<X> = <X as HiType>::Tangent;

/// The gradient of a `Y` with respect to an `X`.
pub type Cotangent<X, Y = Array> = <Tangent<X> as Linear>::Dual<Tangent<Y>>;

/// The vector `X` times a quantity of unit `U`.
pub type Scaled<X, U> = <<X as Linear>::Dual<Array> as Linear>::Dual<Array<f64, U>>;

/// How fast an `X` changes, per unit `T`.
pub type Rate<X, T> = Scaled<Tangent<X>, Inverse<T>>;

/// The same arrays, with their units multiplied by `U`: `U / (1 / u)` is `U · u`.
pub(crate) fn scaled<X: Linear, U: Unit>(x: &X) -> Scaled<X, U> {
    x.dual(&<Array>::zeros([])).dual(&Array::<f64, U>::zeros([]))
}

impl<E: Element, U: Unit> Lower for Array<E, U> {
    type Meta = ();
    const CHECK_UNITS: () = U::CHECK;

    fn lower(&self, leaves: &mut Vec<Leaf>) {
        announce(leaves.len(), &RuntimeUnit::of::<U>);
        leaves.push(self.leaf().clone());
    }

    fn raise((): &(), leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self::from_leaf(leaves.next().expect("`raise` must take as many leaves as `lower` gave"))
    }
}

impl<E: Float, U: Unit> HiType for Array<E, U> {
    type Tangent = Self;

    fn retract(&self, step: &Self) -> Self {
        same_shape("retract", self.leaf().ty(), step.leaf().ty());
        self + step
    }

    fn local(&self, other: &Self) -> Self {
        same_shape("local", self.leaf().ty(), other.leaf().ty());
        other - self
    }
}

impl<E: Float, U: Unit> Linear for Array<E, U> {
    type Dual<Y: Scalar> = Y::Per<E, U>;
    type Blocks<X: Linear> = X::Dual<Self>;

    fn dual<Y: Scalar>(&self, output: &Y) -> Self::Dual<Y> {
        output.per(self)
    }

    fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Self::Blocks<X> {
        rows.next().expect("one row for each array").dual(self)
    }
}

impl<F: Float, V: Unit> Scalar for Array<F, V> {
    type Per<E: Float, U: Unit> = Array<E, Quotient<V, U>>;

    fn per<E: Float, U: Unit>(&self, slope: &Array<E, U>) -> Self::Per<E, U> {
        slope.retyped()
    }

    fn unit(&self) -> RuntimeUnit {
        RuntimeUnit::of::<V>()
    }
}

#[diagnostic::do_not_recommend]
impl<E: Float, U: Unit> OneUnit<U> for Array<E, U> {}
