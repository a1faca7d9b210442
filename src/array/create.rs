//! Constructors. Those that take numbers make plain arrays: multiply by a unit to get a quantity.

use super::{Array, Element, Float, Number, Operand, check_broadcast, check_indexed, check_size};
use crate::backend::allocation::{collected, copied};
use crate::error::{or_fail, wrong_shape};
use crate::ir::{DType, Data, Literal};
use crate::run::{Leaf, apply_one};
use crate::unit::{SameUnit, Unit};

impl<E: Element, U: Unit> Array<E, U> {
    /// Zeros, which need no unit to be named: `Length::zeros([3])`, or `<Array>::zeros([3])`.
    #[track_caller]
    pub fn zeros(shape: impl AsRef<[usize]>) -> Self {
        Self::filled("zeros", shape.as_ref(), Literal::new(E::DTYPE, 0.0))
    }

    /// Zeros of this array's shape and unit.
    pub fn zeros_like(&self) -> Self {
        Self::zeros(self.shape())
    }

    #[track_caller]
    fn filled(operation: &'static str, shape: &[usize], value: Literal) -> Self {
        check_size(operation, shape);
        Self::from_leaf(Leaf::repeating(value, shape))
    }
}

impl<E: Element> Array<E> {
    /// An array with no axes.
    pub fn scalar(value: E) -> Self {
        Self::from_vec([], vec![value])
    }

    /// `elements`, in row-major order.
    #[track_caller]
    pub fn from_vec(shape: impl AsRef<[usize]>, elements: Vec<E>) -> Self {
        let shape = shape.as_ref();
        check_size("from_vec", shape);
        if shape.iter().product::<usize>() != elements.len() {
            wrong_shape("from_vec", &[shape], format!("the vector's length is {}", elements.len()));
        }
        Self::from_leaf(Leaf::from_data(shape, E::wrap(elements)))
    }

    /// `value` throughout.
    #[track_caller]
    pub fn full(shape: impl AsRef<[usize]>, value: E) -> Self {
        Self::filled("full", shape.as_ref(), value.to_literal())
    }
}

impl<E: Float, U: Unit> Array<E, U> {
    /// `count` evenly spaced values from `start` to `end`, both included. Ends that are arrays
    /// broadcast, and the values run along a new leading axis.
    #[track_caller]
    pub fn linspace<A: Operand<E, Unit = U>, B: Operand<E>>(start: A, end: B, count: usize) -> Self
    where
        B::Unit: SameUnit<U>,
    {
        let ends = [start.to_leaf(E::DTYPE), end.to_leaf(E::DTYPE)];
        check_broadcast("linspace", &ends.each_ref().map(Leaf::shape));
        check_indexed("linspace", &[count], count);
        Self::from_leaf(apply_one(ends.each_ref(), |[start, end]| {
            let (span, last) = (end - start, count.max(2) as f64 - 1.0);
            let position = span.builder.iota(count).align_left(span.rank() + 1);
            (start + position.cast(E::DTYPE) * (span / last)).unless(position.equal(last), end)
        }))
    }
}

impl<E: Number> Array<E> {
    /// Ones.
    #[track_caller]
    pub fn ones(shape: impl AsRef<[usize]>) -> Self {
        Self::filled("ones", shape.as_ref(), Literal::new(E::DTYPE, 1.0))
    }

    /// `0, 1, …, n − 1`.
    #[track_caller]
    pub fn arange(n: usize) -> Self {
        check_size("arange", &[n]);
        if E::DTYPE == DType::I32 {
            check_indexed("arange", &[n], n);
        }
        let mut data = or_fail(Data::zeros(E::DTYPE, n));
        E::view_mut(&mut data).iter_mut().enumerate().for_each(|(i, x)| *x = E::from_f64(i as f64));
        Self::from_leaf(Leaf::from_data(&[n], data))
    }

    /// The `n` by `n` identity matrix.
    #[track_caller]
    pub fn eye(n: usize) -> Self {
        check_size("eye", &[n, n]);
        let positions = Self::arange(n);
        positions.map(|i| i.insert_axis(1).equal(i).cast(E::DTYPE))
    }
}

impl<E: Float> From<E> for Array<E> {
    fn from(value: E) -> Self {
        Self::scalar(value)
    }
}

impl<E: Element> From<Vec<E>> for Array<E> {
    fn from(elements: Vec<E>) -> Self {
        Self::from_vec([elements.len()], elements)
    }
}

impl<E: Element> From<&[E]> for Array<E> {
    #[track_caller]
    fn from(elements: &[E]) -> Self {
        or_fail(copied(elements)).into()
    }
}

impl<E: Element, const N: usize> From<[E; N]> for Array<E> {
    fn from(elements: [E; N]) -> Self {
        elements.to_vec().into()
    }
}

impl<E: Element, const M: usize, const N: usize> From<[[E; N]; M]> for Array<E> {
    fn from(rows: [[E; N]; M]) -> Self {
        Self::from_vec([M, N], rows.as_flattened().to_vec())
    }
}

impl<E: Element> FromIterator<E> for Array<E> {
    fn from_iter<I: IntoIterator<Item = E>>(elements: I) -> Self {
        or_fail(collected(elements)).into()
    }
}
