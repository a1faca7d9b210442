//! Operators whose Jacobian is supplied, and relates only elements at the same position.

use super::Operator;
use crate::array::{Array, Float};
use crate::complex::Complex;
use crate::custom::custom_jvp;
use crate::error::{blaming, user_site, wrong_shape};
use crate::ir::{Shape, broadcast_shapes};
use crate::unit::{Quotient, Unit};

type Plain<E> = Complex<Array<E>>;

impl<E: Float, U: Unit, V: Unit> Operator<Complex<Array<E, U>>, Complex<Array<E, V>>> {
    /// `jacobian(z)` is the complex derivative `f′(z)`.
    ///
    /// The input and the output have one rank, and on each axis their lengths are equal or one is 1.
    /// The Jacobian has the greater, or broadcasts to it. A step is multiplied by it, and summed over
    /// the axes on which the output has length 1.
    #[track_caller]
    pub fn from_holomorphic_jacobian(
        f: impl Fn(&Complex<Array<E, U>>) -> Complex<Array<E, V>> + Send + Sync + 'static,
        jacobian: impl Fn(&Complex<Array<E, U>>) -> Complex<Array<E, Quotient<V, U>>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self::from_real_jacobian(f, move |z| {
            let slope = jacobian(z);
            [[slope.re().clone(), -slope.im()], [slope.im().clone(), slope.re().clone()]]
        })
    }

    /// `jacobian(z)[a][b]` is the derivative of part `a` of the output by part `b` of the input, where
    /// 0 is real and 1 imaginary. Shapes are as for
    /// [`from_holomorphic_jacobian`](Self::from_holomorphic_jacobian).
    #[track_caller]
    pub fn from_real_jacobian(
        f: impl Fn(&Complex<Array<E, U>>) -> Complex<Array<E, V>> + Send + Sync + 'static,
        jacobian: impl Fn(&Complex<Array<E, U>>) -> [[Array<E, Quotient<V, U>>; 2]; 2]
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let site = user_site();
        Self::new(move |z| {
            let rule = |z: &_, y: &Complex<Array<E, V>>, dz: &Complex<Array<E, U>>| {
                let blocks = jacobian(z).map(|row| row.map(|block| block.retyped()));
                let step = dz.map_parts(Array::retyped);
                blaming(site, || product(&blocks, &step, y.shape())).map_parts(Array::retyped)
            };
            custom_jvp(&f, rule, z)
        })
    }
}

/// `blocks · step`, summed to the shape of the `output`.
fn product<E: Float>(blocks: &[[Array<E>; 2]; 2], step: &Plain<E>, output: &[usize]) -> Plain<E> {
    const OPERATION: &str = "a supplied Jacobian";
    let input = step.shape();
    let Some(full) = broadcast_shapes(input, output).filter(|_| input.len() == output.len()) else {
        let problem = "the input and the output need one rank, and lengths that are equal or 1";
        wrong_shape(OPERATION, &[input, output], problem)
    };
    for block in blocks.as_flattened() {
        if ![0, full.len()].contains(&block.ndim())
            || broadcast_shapes(block.shape(), &full).as_ref() != Some(&full)
        {
            wrong_shape(
                OPERATION,
                &[block.shape()],
                format!("from {input:?} to {output:?} it must be {full:?}"),
            );
        }
    }
    let summed: Shape = (0..full.len()).filter(|&axis| output[axis] != full[axis]).collect();
    let [re, im] = blocks.each_ref().map(|[by_re, by_im]| step.re() * by_re + step.im() * by_im);
    Complex::new(re, im).broadcast(&full).sum_axes(summed).reshape(output)
}
