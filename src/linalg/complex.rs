//! Complex matrices, as real ones of twice the size: `re + i·im` acts as `[[re, −im], [im, re]]`.

use super::eigh::images_and_slopes;
use super::{Eigh, apply_many};
use crate::Lower;
use crate::array::{Array, Float, check_right_side};
use crate::complex::{Complex, ComplexOperand, leaves};
use crate::composite::hermitian_eigh;
use crate::ir::Value;
use crate::unit::{One, Quotient, Sqrt, Unit};

impl<E: Float, U: Unit> Complex<Array<E, U>> {
    /// [`Array::solve`], with a real or a complex right side.
    #[track_caller]
    pub fn solve<R: ComplexOperand<E>>(&self, right: R) -> Complex<Array<E, Quotient<R::Unit, U>>> {
        let ([re, im], right) = (self.leaves(), leaves(&right, E::DTYPE));
        self.re().square_size_to_factor("solve");
        check_right_side("solve", self.shape(), right[0].shape());
        let parts = apply_many([&re, &im, &right[0], &right[1]], |[re, im, b_re, b_im]| {
            let stacked = Value::concat(&[b_re, b_im], b_re.rank().saturating_sub(2));
            let x = stacked.as_columns(|b| real_form(re, im).solve_or_fail("solve", b));
            halves(x, x.rank() - b_re.rank().min(2))
        });
        Complex::joined("solve", parts)
    }

    /// The lower triangular `L` for which `L·Lᴴ` is the Hermitian part of each matrix. It panics as
    /// [`Array::cholesky`] does.
    #[track_caller]
    pub fn cholesky(&self) -> Complex<Array<E, Sqrt<U>>> {
        let (n, [re, im]) = (self.re().square_size_to_factor("cholesky"), self.leaves());
        // With each entry as a block of 2 × 2, the real factor is made of the complex one's blocks.
        let parts = apply_many([&re, &im], |[re, im]| {
            let row = re.rank() - 2;
            let blocks = regrouped(regrouped(real_form(re, im), row, [2, n]), row + 1, [2, n]);
            let lower = blocks.cholesky("cholesky", 2).split_axis(row + 1, [n, 2]);
            halves(regrouped(lower.narrow(row + 2, 0, 1).remove_axis(row + 2), row, [n, 2]), row)
        });
        Complex::joined("cholesky", parts)
    }

    /// The eigenvalues and eigenvectors of the Hermitian part of each matrix. It panics as [`Array::eigh`] does.
    #[track_caller]
    pub fn eigh(&self) -> ComplexEigh<E, U> {
        self.re().square_size_to_factor("eigh");
        let [re, im] = self.leaves();
        let [matrix, values, vectors] = apply_many([&re, &im], |[re, im]| {
            let (matrix, row) = (real_form(re, im), re.rank() - 2);
            let [values, z] = hermitian_eigh("eigh", matrix);
            let [re, im] = halves(z, row);
            let is_chosen = (re * re + im * im).stop_gradient(None).is_leading();
            let [cos, sin] = [re, im].map(|part| part.unless(!is_chosen, 0.0).sum(&[row]).as_row());
            let turned = (z * cos - z.stacked_times_i() * sin) / (cos * cos + sin * sin).sqrt();
            let [re, im] = halves(turned, row);
            [matrix, Value::concat(&[values, values], row), real_form(re, im)]
        });
        let [matrix, values] = [matrix, values].map(Array::from_leaf);
        ComplexEigh { real_form: Eigh { matrix, values, vectors: Array::from_leaf(vectors) } }
    }
}

/// Hermitian matrices as `V·diag(λ)·Vᴴ`, with derivatives as in [`Eigh`]. [`Complex::eigh`] makes it.
///
/// ```
/// use covector::{Array, Complex};
///
/// let spin = Complex::new(0.0, Array::from([[0.0, -1.0], [1.0, 0.0]]));
/// assert_eq!(format!("{:.1}", spin.eigh().values()), "[-1.0, 1.0]");
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
pub struct ComplexEigh<E: Float = f64, U: Unit = One> {
    /// It has all the eigenvalues, and then all of them again.
    real_form: Eigh<E, U>,
}

impl<E: Float, U: Unit> ComplexEigh<E, U> {
    /// The eigenvalues, which are real, in increasing order along the last axis.
    #[track_caller]
    pub fn values(&self) -> Array<E, U> {
        let [once] = apply_many([self.real_form.values.leaf()], |[twice]| {
            [halves(twice, twice.rank() - 1)[0]]
        });
        Array::from_leaf(once)
    }

    /// The eigenvectors, as orthonormal columns. In each, the first entry that is within a tenth of the
    /// largest magnitude is real and positive.
    #[track_caller]
    pub fn vectors(&self) -> Complex<Array<E>> {
        from_real_form(&self.real_form.vectors)
    }

    /// [`Eigh::map`], for a real function.
    #[track_caller]
    pub fn map<V: Unit>(
        &self,
        f: impl FnOnce(&Array<E, U>) -> Array<E, V>,
    ) -> Complex<Array<E, V>> {
        let [images, slopes] = images_and_slopes(f, &self.values());
        let twice =
            apply_many([&images, &slopes], |x| x.map(|x| Value::concat(&[x, x], x.rank() - 1)));
        from_real_form(&self.real_form.with_values(twice))
    }
}

fn real_form<'b>(re: Value<'b>, im: Value<'b>) -> Value<'b> {
    let left = Value::concat(&[re, im], re.rank() - 2);
    Value::concat(&[left, left.stacked_times_i()], re.rank() - 1)
}

#[track_caller]
fn from_real_form<E: Float, U: Unit>(matrix: &Array<E, U>) -> Complex<Array<E, U>> {
    let parts = apply_many([matrix.leaf()], |[a]| halves(halves(a, a.rank() - 1)[0], a.rank() - 2));
    Complex::joined("eigh", parts)
}

fn halves(x: Value, axis: usize) -> [Value; 2] {
    let n = x.shape()[axis] / 2;
    [0, n].map(|start| x.narrow(axis, start, n))
}

/// Reads `axis` as a matrix of these `lengths`, and lists that by columns.
fn regrouped(x: Value, axis: usize, lengths: [usize; 2]) -> Value {
    x.split_axis(axis, lengths).swap_axes(axis, axis + 1).merge_with_next(axis)
}
