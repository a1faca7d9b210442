//! Complex arrays, as a real and an imaginary array of one shape.
//!
//! Nothing below this module knows of complex numbers but the Fourier transform. So they work
//! under every transform, `pair` is `Re Σ conj(g)·t`, and a Jacobian has real 2×2 blocks.

mod arrange;
mod fourier;
mod math;
mod operators;
mod reduce;

pub use operators::ComplexOperand;
pub(crate) use operators::leaves;

use crate::array::{Array, Float, Operand, check_broadcast, print_complex, printing};
use crate::composite::Planes;
use crate::hi::{HiType, Labels, Linear, Lower, OneUnit, Scalar};
use crate::ir::broadcast_shapes;
use crate::run::{Leaf, apply};
use crate::unit::{Dimensionless, Named, SameUnit, Unit};
use ndarray::ArrayD;
use std::fmt::{self, Debug, Formatter};

/// A complex array: `Complex<Voltage>`, or `Complex<Array<f32>>` in single precision.
///
/// Operators take another, a real array, an `f64`, a unit or a
/// [`Complex64`](num_complex::Complex64), and broadcast. Functions of it need not be holomorphic:
/// the gradient of a real loss is `∂/∂re + i·∂/∂im`.
///
/// ```
/// use covector::units::{OHM, VOLT, Voltage};
/// use covector::{Complex, grad};
///
/// let power = |v: &Complex<Voltage>| v.abs_squared() / (2.0 * OHM);
/// let slope = grad(power, &Complex::new(3.0 * VOLT, 4.0 * VOLT));
/// assert_eq!(slope.to_string(), "3+4i A");
/// ```
#[derive(Clone, PartialEq)]
pub struct Complex<A = Array> {
    re: A,
    im: A,
}

impl<A> Complex<A> {
    /// The real part.
    pub fn re(&self) -> &A {
        &self.re
    }

    /// The imaginary part.
    pub fn im(&self) -> &A {
        &self.im
    }
}

impl<E: Float, U: Unit> Complex<Array<E, U>> {
    /// From its parts, which broadcast together.
    #[track_caller]
    pub fn new<A: Operand<E, Unit = U>, B: Operand<E>>(re: A, im: B) -> Self
    where
        B::Unit: SameUnit<U>,
    {
        Self::joined("Complex::new", [re.to_leaf(E::DTYPE), im.to_leaf(E::DTYPE)])
    }

    /// `magnitude · exp(i·angle)`. The two broadcast together.
    #[track_caller]
    pub fn polar<A: Operand<E, Unit = U>, B: Operand<E>>(magnitude: A, angle: B) -> Self
    where
        B::Unit: Dimensionless,
    {
        Self::joined("polar", [magnitude.to_leaf(E::DTYPE), angle.to_leaf(E::DTYPE)])
            .map(|Planes { re: r, im: angle }| Planes { re: r * angle.cos(), im: r * angle.sin() })
    }

    /// Zeros.
    #[track_caller]
    pub fn zeros(shape: impl AsRef<[usize]>) -> Self {
        Array::zeros(shape).into()
    }

    /// Zeros of this array's shape and unit.
    pub fn zeros_like(&self) -> Self {
        Self::zeros(self.shape())
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.re.shape()
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.re.ndim()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.re.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.re.is_empty()
    }

    /// `f` of each part, which extends any real linear function to complex arrays.
    #[track_caller]
    pub fn map_parts<F: Float, V: Unit>(
        &self,
        f: impl Fn(&Array<E, U>) -> Array<F, V>,
    ) -> Complex<Array<F, V>> {
        Complex::joined("map_parts", [f(&self.re), f(&self.im)].map(|part| part.leaf().clone()))
    }

    /// The same values in another precision. It panics as [`Array::cast`] does.
    #[track_caller]
    pub fn cast<F: Float>(&self) -> Complex<Array<F, U>> {
        Complex { re: self.re.cast(), im: self.im.cast() }
    }

    /// The plain number of `unit`s in each element.
    #[track_caller]
    pub fn value_in(&self, unit: Named<U>) -> Complex<Array<E>> {
        Complex { re: self.re.value_in(unit), im: self.im.value_in(unit) }
    }

    /// The elements, in row-major order. It panics as [`Array::to_vec`] does.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<num_complex::Complex<E>>
    where
        U: Dimensionless,
    {
        let parts = self.re.to_vec().into_iter().zip(self.im.to_vec());
        parts.map(|(re, im)| num_complex::Complex { re, im }).collect()
    }

    /// The only element. It panics as [`Array::item`] does.
    #[track_caller]
    pub fn item(&self) -> num_complex::Complex<E>
    where
        U: Dimensionless,
    {
        num_complex::Complex { re: self.re.item(), im: self.im.item() }
    }

    /// A copy, in standard layout. It panics as [`Array::to_vec`] does.
    #[track_caller]
    pub fn to_ndarray(&self) -> ArrayD<num_complex::Complex<E>>
    where
        U: Dimensionless,
    {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()).expect("one for each element")
    }

    pub(crate) fn leaves(&self) -> [Leaf; 2] {
        [self.re.leaf().clone(), self.im.leaf().clone()]
    }

    /// From two leaves that broadcast together.
    #[track_caller]
    pub(crate) fn joined(operation: &'static str, [re, im]: [Leaf; 2]) -> Self {
        check_broadcast(operation, &[re.shape(), im.shape()]);
        let shape = broadcast_shapes(re.shape(), im.shape()).expect("just checked");
        let whole =
            |part: Array<E, U>| if *part.shape() == *shape { part } else { part.broadcast(&shape) };
        Self { re: whole(Array::from_leaf(re)), im: whole(Array::from_leaf(im)) }
    }

    #[track_caller]
    fn map<V: Unit>(
        &self,
        f: impl for<'b> FnOnce(Planes<'b>) -> Planes<'b>,
    ) -> Complex<Array<E, V>> {
        Complex::of(&self.leaves(), |z| f(z[0]))
    }

    /// The result of `f` on the complex arrays whose parts are `leaves`.
    #[track_caller]
    fn of(leaves: &[Leaf], f: impl for<'b> FnOnce(&[Planes<'b>]) -> Planes<'b>) -> Self {
        let results = apply(leaves, |_, parts| {
            f(&Vec::from_iter(parts.as_chunks().0.iter().map(|&parts| parts.into()))).both().into()
        });
        Self::raise(&((), ()), &mut results.into_iter())
    }
}

impl<E: Float> Complex<Array<E>> {
    /// `elements`, in row-major order.
    #[track_caller]
    pub fn from_vec(shape: impl AsRef<[usize]>, elements: Vec<num_complex::Complex<E>>) -> Self {
        let (re, im) = elements.into_iter().map(|z| (z.re, z.im)).unzip();
        Self { re: Array::from_vec(&shape, re), im: Array::from_vec(&shape, im) }
    }
}

/// With an imaginary part of zero.
impl<E: Float, U: Unit> From<Array<E, U>> for Complex<Array<E, U>> {
    fn from(re: Array<E, U>) -> Self {
        Self { im: re.zeros_like(), re }
    }
}

impl<E: Float> From<num_complex::Complex<E>> for Complex<Array<E>> {
    fn from(z: num_complex::Complex<E>) -> Self {
        Self::from_vec([], vec![z])
    }
}

impl<E: Float, S, D> From<ndarray::ArrayBase<S, D>> for Complex<Array<E>>
where
    S: ndarray::Data<Elem = num_complex::Complex<E>>,
    D: ndarray::Dimension,
{
    fn from(array: ndarray::ArrayBase<S, D>) -> Self {
        Self::from_vec(array.shape(), array.iter().copied().collect())
    }
}

printing! {
    /// In SI units. A precision, as in `{:.2}`, applies to each part.
    [E: Float, U: Unit] Complex<Array<E, U>>, |z, notation, f| {
        print_complex(&z.leaves(), &Named::<U>::SI.to_string(), notation, f)
    }
}

impl<A: Debug> Debug for Complex<A> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_struct("Complex").field("re", &self.re).field("im", &self.im).finish()
    }
}

impl<A: Lower> Lower for Complex<A> {
    type Meta = (A::Meta, A::Meta);
    const CHECK_UNITS: () = A::CHECK_UNITS;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta {
        (self.re.lower(leaves), self.im.lower(leaves))
    }

    fn raise((re, im): &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self { re: A::raise(re, leaves), im: A::raise(im, leaves) }
    }

    fn label_leaves(&self, labels: &mut Labels) {
        labels.field("re", &|labels| self.re.label_leaves(labels));
        labels.field("im", &|labels| self.im.label_leaves(labels));
    }
}

impl<A: Linear> HiType for Complex<A> {
    type Tangent = Self;

    fn retract(&self, step: &Self) -> Self {
        Self { re: self.re.retract(&step.re), im: self.im.retract(&step.im) }
    }

    fn local(&self, other: &Self) -> Self {
        Self { re: self.re.local(&other.re), im: self.im.local(&other.im) }
    }
}

impl<A: Linear> Linear for Complex<A> {
    type Dual<Y: Scalar> = Complex<A::Dual<Y>>;
    type Blocks<X: Linear> = Complex<A::Blocks<X>>;

    fn dual<Y: Scalar>(&self, output: &Y) -> Self::Dual<Y> {
        Complex { re: self.re.dual(output), im: self.im.dual(output) }
    }

    fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Self::Blocks<X> {
        Complex { re: self.re.blocks(rows), im: self.im.blocks(rows) }
    }
}

impl<U, A: OneUnit<U>> OneUnit<U> for Complex<A> {}
