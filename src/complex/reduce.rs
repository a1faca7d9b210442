//! Norms, products of elements, and sums of products.

use super::{Complex, ComplexOperand};
use crate::array::{Array, AxisIndex, Float, Reduced, ReducedAxes, ReducedAxis, Sliding};
use crate::composite::Planes;
use crate::ir::Loop;
use crate::unit::{Dimensionless, Product, Unit};

/// `(a + ib)(c + id)`, for a method of real arrays that is linear in both of its own.
macro_rules! bilinear {
    ($($method:ident($($name:ident: $ty:ty),*);)*) => {$(
        #[doc = concat!("[`Array::", stringify!($method), "`], with a real or a complex array. Nothing is conjugated.")]
        #[track_caller]
        pub fn $method<R: ComplexOperand<E>>(&self, other: R, $($name: $ty),*) -> Complex<Array<E, Product<U, R::Unit>>> {
            let ([a, b], (c, d)) = (self.leaves().map(Array::<E>::from_leaf), other.parts());
            let c = Array::<E>::from_leaf(c.to_leaf(E::DTYPE));
            let (mut re, mut im) = (a.$method(&c, $($name),*), b.$method(&c, $($name),*));
            if let Some(d) = d {
                let d = Array::<E>::from_leaf(d.to_leaf(E::DTYPE));
                re -= b.$method(&d, $($name),*);
                im += a.$method(&d, $($name),*);
            }
            Complex { re: re.retyped(), im: im.retyped() }
        }
    )*};
}

impl<E: Float, U: Unit> Complex<Array<E, U>> {
    bilinear! {
        matmul();
        outer();
        conv(sliding: &Sliding);
        convolve(sliding: &Sliding);
    }

    /// The root of the sum of squared magnitudes, free of overflow. Its derivatives at zero are 0.
    #[track_caller]
    pub fn norm(&self) -> Array<E, U> {
        self.norm_axes(Reduced::all(self.ndim()))
    }

    /// The [`norm`](Self::norm) along one axis.
    #[track_caller]
    pub fn norm_axis(&self, axis: impl ReducedAxis) -> Array<E, U> {
        self.norm_axes(axis.reduced_axis())
    }

    /// The [`norm`](Self::norm) over several axes.
    #[track_caller]
    pub fn norm_axes(&self, axes: impl ReducedAxes) -> Array<E, U> {
        let (mut axes, shape) = axes.reduced_axes().within("norm", self.shape(), "axis");
        axes.iter_mut().for_each(|axis| *axis += 1);
        axes.push(0);
        // The norm of the parts' norms would lose second derivatives where one part is all zeros.
        crate::stack(0, [&self.re, &self.im]).norm_axes(axes).reshape(shape)
    }

    /// The product of all elements. Its derivatives are exact at zeros.
    #[track_caller]
    pub fn prod(&self) -> Self
    where
        U: Dimensionless,
    {
        self.prod_axes(Reduced::all(self.ndim()))
    }

    /// The [`prod`](Self::prod) along one axis.
    #[track_caller]
    pub fn prod_axis(&self, axis: impl ReducedAxis) -> Self
    where
        U: Dimensionless,
    {
        self.prod_axes(axis.reduced_axis())
    }

    /// The [`prod`](Self::prod) over several axes.
    #[track_caller]
    pub fn prod_axes(&self, axes: impl ReducedAxes) -> Self
    where
        U: Dimensionless,
    {
        let (axes, shape) = &axes.reduced_axes().within("prod", self.shape(), "axis");
        self.map(|z| {
            products(z.map(|x| x.merge_last(axes).move_axis(x.rank() - axes.len(), 0)))
                .0
                .map(|x| x.reshape(shape))
        })
    }

    /// The running product.
    #[track_caller]
    pub fn cumprod(&self, axis: impl AxisIndex) -> Self
    where
        U: Dimensionless,
    {
        let axis = self.re.axis("cumprod", axis);
        self.map(|z| {
            let rows = z.map(|x| x.move_axis(axis, 0));
            (products(rows).1 * rows).map(|x| x.move_axis(0, axis))
        })
    }
}

/// The product of all rows, and of those before each.
fn products(rows: Planes) -> (Planes, Planes) {
    let builder = rows.re.builder;
    let one = Planes::real(builder.full(&rows.re.ty().row(), 1.0));
    let operands = Loop { carries: &one.both(), streams: &rows.both(), captured: &[] };
    let y = builder.associative(false, operands, |_, Loop { carries: a, streams: b, .. }| {
        (Planes::from([a[0], a[1]]) * Planes::from([b[0], b[1]])).both().into()
    });
    ([y[0], y[1]].into(), [y[2], y[3]].into())
}
