//! Vectors and covectors whose frame is in their type.

use super::leading_axes;
use covector::units::{Product, Unit};
use covector::{Array, Error, Float, HiType, Linear, Lower};
use std::any::type_name;
use std::fmt::{self, Debug, Formatter};
use std::marker::PhantomData;

/// Components along the last axis, in the basis of the frame `F`, which is any type.
///
/// Vectors of different frames do not mix, and a gradient by one is a [`Covector`].
///
/// ```
/// use covector::types::{Covector, FrameChange, Vector};
/// use covector::units::*;
/// use covector::{Array, grad};
///
/// enum Lattice {}
/// enum Lab {}
///
/// // The columns are the lattice's basis vectors, which are not at right angles.
/// let to_lab = FrameChange::<Lattice, Lab>::new(&Array::from([[2.0, 1.0], [0.0, 1.0]]));
/// let energy = |x: &Vector<Lab, Length>| x.components.square().sum() * NEWTON / M;
/// let x = Vector::new(Array::from([1.0, 1.0]) * M);
///
/// let slope: Covector<Lattice, Force> = grad(|x| energy(&to_lab.vector(x)), &x);
/// assert_eq!(to_lab.covector(&slope).components.to_string(), "[6, 2] N");
/// ```
#[derive(Linear)]
#[hi(dual = Covector)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Vector<F, A = Array> {
    /// The multiple of each basis vector.
    #[hi(features = 1)]
    pub components: A,
    #[cfg_attr(feature = "serde", serde(skip))]
    frame: PhantomData<fn() -> F>,
}

/// A linear function of the [`Vector`]s of the frame `F`, such as a force or a wave number.
#[derive(Linear)]
#[hi(dual = Vector)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Covector<F, A = Array> {
    /// Its value on each basis vector.
    #[hi(features = 1)]
    pub components: A,
    #[cfg_attr(feature = "serde", serde(skip))]
    frame: PhantomData<fn() -> F>,
}

macro_rules! framed {
    ($($Framed:ident),*) => {$(
        impl<F, A> $Framed<F, A> {
            /// From its components in this frame.
            pub fn new(components: A) -> Self {
                Self { components, frame: PhantomData }
            }
        }

        impl<F, A: Clone> Clone for $Framed<F, A> {
            fn clone(&self) -> Self {
                Self::new(self.components.clone())
            }
        }

        impl<F, A: PartialEq> PartialEq for $Framed<F, A> {
            fn eq(&self, other: &Self) -> bool {
                self.components == other.components
            }
        }

        impl<F, A: Debug> Debug for $Framed<F, A> {
            fn fmt(&self, f: &mut Formatter) -> fmt::Result {
                write!(f, "{}<{}>", stringify!($Framed), type_name::<F>())?;
                f.debug_tuple("").field(&self.components).finish()
            }
        }
    )*};
}
framed!(Vector, Covector);

impl<F, E: Float, U: Unit> Covector<F, Array<E, U>> {
    /// Its value on `vector`, which is the same in every frame. Leading axes broadcast.
    #[track_caller]
    pub fn apply<V: Unit>(&self, vector: &Vector<F, Array<E, V>>) -> Array<E, Product<U, V>> {
        let length = self.components.shape().last().copied().unwrap_or(1);
        leading_axes("apply", self.components.shape(), length);
        leading_axes("apply", vector.components.shape(), length);
        let terms = &self.components * &vector.components;
        terms.sum_axis(-1)
    }
}

/// From components in the frame `From` to those in `To`. The frames need not be orthonormal.
#[derive(Lower)]
pub struct FrameChange<From, To, E: Float = f64> {
    #[hi(features = 2)]
    matrix: Array<E>,
    frames: PhantomData<fn(From) -> To>,
}

impl<From, To, E: Float> FrameChange<From, To, E> {
    /// From the square matrix whose columns are the basis vectors of `From`, as seen in `To`.
    /// Any axes before its last two broadcast with those before a vector's last.
    #[track_caller]
    pub fn new(matrix: &Array<E>) -> Self {
        if !matches!(matrix.shape(), [.., rows, columns] if rows == columns) {
            let problem = format!("needs square matrices, not the shape {:?}", matrix.shape());
            Error::argument("FrameChange::new", problem).raise();
        }
        Self { matrix: matrix.clone(), frames: PhantomData }
    }

    /// That matrix.
    pub fn matrix(&self) -> &Array<E> {
        &self.matrix
    }

    /// The same vector in the other frame: the matrix times its components.
    #[track_caller]
    pub fn vector<U: Unit>(&self, vector: &Vector<From, Array<E, U>>) -> Vector<To, Array<E, U>> {
        Vector::new(rows_times(&vector.components, &self.matrix.matrix_transpose()))
    }

    /// The same covector in the other frame: the inverse transpose times its components.
    ///
    /// # Panics
    /// If the matrix is singular.
    #[track_caller]
    pub fn covector<U: Unit>(
        &self,
        covector: &Covector<From, Array<E, U>>,
    ) -> Covector<To, Array<E, U>> {
        Covector::new(rows_times(&covector.components, &self.matrix.inverse()))
    }

    /// The change back. It panics as [`covector`](Self::covector) does.
    #[track_caller]
    pub fn inverse(&self) -> FrameChange<To, From, E> {
        FrameChange::new(&self.matrix.inverse())
    }

    /// This change, and then the `next`.
    #[track_caller]
    pub fn then<Last>(&self, next: &FrameChange<To, Last, E>) -> FrameChange<From, Last, E> {
        FrameChange::new(&next.matrix.matmul(&self.matrix))
    }
}

/// Each vector along the last axis, as a row, times its matrix.
#[track_caller]
fn rows_times<E: Float, U: Unit>(rows: &Array<E, U>, matrix: &Array<E>) -> Array<E, U> {
    let last = leading_axes("FrameChange", rows.shape(), matrix.shape()[matrix.ndim() - 1]).len();
    let product = rows.insert_axis(last).matmul(matrix);
    product.index_axis(product.ndim() - 2, 0)
}

/// A step is a change in the matrix.
impl<From, To, E: Float> HiType for FrameChange<From, To, E> {
    type Tangent = Array<E>;

    fn retract(&self, step: &Array<E>) -> Self {
        Self { matrix: self.matrix.retract(step), frames: PhantomData }
    }

    fn local(&self, other: &Self) -> Array<E> {
        self.matrix.local(&other.matrix)
    }
}

impl<From, To, E: Float> Clone for FrameChange<From, To, E> {
    fn clone(&self) -> Self {
        Self { matrix: self.matrix.clone(), frames: PhantomData }
    }
}

impl<From, To, E: Float> PartialEq for FrameChange<From, To, E> {
    fn eq(&self, other: &Self) -> bool {
        self.matrix == other.matrix
    }
}

impl<From, To, E: Float> Debug for FrameChange<From, To, E> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "FrameChange<{}, {}>", type_name::<From>(), type_name::<To>())?;
        f.debug_tuple("").field(&self.matrix).finish()
    }
}
