//! Dense linear algebra, on matrices along the last two axes.
//!
//! Two primitives hold the algorithms: a [`Decomposition`] and a [`Solve`]. A [`Linalg`] call wraps a decomposition
//! in its checks and conventions, and carries the name by which its derivative is found.

mod factored;
mod factorisations;

pub(crate) use factored::Factors;
pub(crate) use factorisations::Spectrum;

use super::{DType, Fault, Named, Primitive, Role, Type, Value};
use smallvec::{SmallVec, smallvec};

/// A matrix is singular to working precision if errors of this many ε in each term of its elimination
/// could cancel its determinant, to first order.
///
/// With `P·A = L·U` that is `4ε · Σ (|L|·|U|)ᵢⱼ · |(L·U)⁻¹|ⱼᵢ ≥ 1`. Scaling a row or a column does not
/// change the sum, so the test needs no equilibration.
pub(crate) const SINGULAR_MARGIN: f64 = 4.0;

/// A pivot is taken for zero if it is within this many rounding errors of the terms that made it.
///
/// For Cholesky's pivot `k` those terms are the diagonal entries `aⱼⱼ`, weighted as in the combination of
/// rows that leaves the pivot. So it is lost if `16ε · Σⱼ (L⁻¹)ₖⱼ² · aⱼⱼ ≥ 1`, whatever the scaling.
pub(crate) const CANCELLATION: f64 = 16.0;

/// A factorisation of each `m × n` matrix, with `k = min(m, n) > 0`. It never fails, and has no derivative.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Decomposition {
    /// With partial pivoting: `L` and `U` in one matrix, the row of the operand that each of their rows
    /// stands for, and whether it is [singular](SINGULAR_MARGIN).
    Lu,
    /// Of the symmetric part: `L`, and the first row whose pivot is [lost](CANCELLATION), or else `n`.
    /// `L` is unspecified if there is such a row.
    Cholesky,
    /// `Q`, which is `m × k`, and `R`.
    Qr,
    /// Of the symmetric part: the eigenvalues in increasing order, and the eigenvectors as columns.
    Eigh,
    /// The singular values in decreasing order, then `U` and `V`, each with `k` columns.
    Svd,
}

impl Decomposition {
    pub fn result_types(self, matrix: &Type) -> SmallVec<[Type; 1]> {
        let [ref batch @ .., m, n] = *matrix.shape else { unreachable!("it takes matrices") };
        let each = |dtype, shape: &[usize]| Type::new(dtype, &[batch, shape].concat());
        let (k, floats) = (m.min(n), |shape: &[usize]| each(matrix.dtype, shape));
        match self {
            Self::Lu => smallvec![matrix.clone(), each(DType::I32, &[n]), each(DType::Bool, &[])],
            Self::Cholesky => smallvec![matrix.clone(), each(DType::I32, &[])],
            Self::Qr => smallvec![floats(&[m, k]), floats(&[k, n])],
            Self::Eigh => smallvec![floats(&[n]), matrix.clone()],
            Self::Svd => smallvec![floats(&[k]), floats(&[m, k]), floats(&[n, k])],
        }
    }

    pub fn of(self, matrix: Value) -> Vec<Value> {
        matrix.builder.push(Primitive::Decomposition(self), &[matrix])
    }
}

/// The `x` with `a·x = b`, or with `aᵀ·x = b`, for operands `a` and `b` with equal leading axes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Solve {
    pub system: System,
    pub transposed: bool,
    /// As in [`Primitive::MatMul`], so that a right side of zeros gives zeros.
    pub absorbing: bool,
}

/// What a [`Solve`] knows of its matrix.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum System {
    /// It fails if the matrix is singular. A NaN in the matrix fails too if it `refuses_nan`.
    General { singular: Fault, refuses_nan: bool },
    /// It reads one triangle, and takes the diagonal for ones if it is `unit`. It never fails.
    Triangular { upper: bool, unit: bool },
}

impl Solve {
    pub const LOWER: Self = Self::new(System::Triangular { upper: false, unit: false });
    pub const UNIT_LOWER: Self = Self::new(System::Triangular { upper: false, unit: true });
    pub const UPPER: Self = Self::new(System::Triangular { upper: true, unit: false });

    pub const fn new(system: System) -> Self {
        Self { system, transposed: false, absorbing: false }
    }

    pub fn transpose(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }
}

/// A named call with a derivative in closed form.
///
/// Those from `FactoredSolve` on take a matrix and then its factors. Their values come from the factors and
/// their tangents from the matrix's tangent, which is cheaper, and holds where a factor has no derivative.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Linalg {
    /// Gives `L`, `U`, the order of the rows, and whether the matrix is singular.
    Lu,
    Cholesky,
    Qr,
    Eigh,
    /// Of a Hermitian matrix as the real `[[re, −im], [im, re]]`. It gives each eigenvalue once, and the real
    /// parts of the eigenvectors above their imaginary parts.
    HermitianEigh,
    Svd,
    Pinv,
    /// `matrix, right side, factors`.
    FactoredSolve,
    /// `matrix, factors`: the logarithm of the determinant's magnitude.
    LogDet,
    /// `matrix, values, f(values), f′(values), U, [V]`: the matrix `U·diag(f(values))·Vᵀ`.
    MatrixFunction,
}

impl Linalg {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lu => "lu",
            Self::Cholesky => "cholesky",
            Self::Qr => "qr",
            Self::Eigh => "eigh",
            Self::HermitianEigh => "hermitian_eigh",
            Self::Svd => "svd",
            Self::Pinv => "pinv",
            Self::FactoredSolve => "factored_solve",
            Self::LogDet => "log_det",
            Self::MatrixFunction => "matrix_function",
        }
    }

    /// Adds the call, whose body `f` builds. The operands have equally many leading axes, which broadcast.
    pub fn call<'b>(
        self,
        operands: &[Value<'b>],
        f: impl for<'c> FnOnce(&[Value<'c>]) -> Vec<Value<'c>>,
    ) -> Vec<Value<'b>> {
        let builder = operands[0].builder;
        let body = builder.nested(&Value::types(operands), |_, x| f(x));
        builder.push(Primitive::Named(Named::new(Role::Linalg(self), body)), operands)
    }
}

impl Value<'_> {
    /// The numbers of rows and of columns.
    pub fn matrix_size(self) -> (usize, usize) {
        let shape = self.shape();
        (shape[shape.len() - 2], shape[shape.len() - 1])
    }

    /// Each element's row, and its column.
    pub fn grid(self) -> (Self, Self) {
        (self.positions(self.rank() - 2), self.positions(self.rank() - 1))
    }

    /// Each vector as a matrix of one row.
    pub fn as_row(self) -> Self {
        self.insert_axis(self.rank() - 1)
    }

    /// Each vector as a matrix of one column.
    pub fn as_column(self) -> Self {
        self.insert_axis(self.rank())
    }

    /// Applies `f` to matrices as they are, or to a single vector as a column.
    pub fn as_columns(self, f: impl FnOnce(Self) -> Self) -> Self {
        if self.rank() > 1 {
            return f(self);
        }
        let columns = f(self.as_column());
        columns.remove_axis(columns.rank() - 1)
    }

    /// Where an element is on the diagonal.
    pub fn on_diagonal(self) -> Self {
        let (rows, columns) = self.grid();
        rows.equal(columns)
    }

    /// One identity matrix of this size and element type.
    pub fn identity_like(self) -> Self {
        let (rows, columns) = self.matrix_size();
        self.on_diagonal().cast(self.dtype()).broadcast(&[rows, columns])
    }

    /// Where an element is in the `upper` or the lower triangle, which lacks the diagonal if it is `strict`.
    pub fn in_triangle(self, upper: bool, strict: bool) -> Self {
        let (rows, columns) = self.grid();
        let (first, second) = if upper { (rows, columns) } else { (columns, rows) };
        if strict { first.less(second) } else { first.at_most(second) }
    }

    pub fn symmetric_part(self) -> Self {
        0.5 * self + 0.5 * self.adjoint()
    }

    /// The diagonal of each matrix, square or not.
    pub fn main_diagonal(self) -> Self {
        let (row, (m, n)) = (self.rank() - 2, self.matrix_size());
        self.narrow(row, 0, m.min(n)).narrow(row + 1, 0, m.min(n)).diagonal()
    }

    /// The rows of each matrix in the given `order`. The leading axes broadcast.
    pub fn rows_in_order(self, order: Self) -> Self {
        let (matrices, lists) = (self.shape(), order.shape());
        let (own, matrix) = matrices.split_at(matrices.len() - 2);
        let batch =
            super::broadcast_shapes(own, &lists[..lists.len() - 1]).expect("they broadcast");
        let order = order.broadcast(&[&batch, &matrix[..1]].concat());
        self.broadcast(&[&batch, matrix].concat())
            .gather(super::Indexing::within(batch.len()), order)
    }

    /// The real form of `i·z`, for complex columns `z` whose real parts lie above their imaginary parts.
    pub fn stacked_times_i(self) -> Self {
        let (row, n) = (self.rank() - 2, self.matrix_size().0 / 2);
        Self::concat(&[-self.narrow(row, n, n), self.narrow(row, 0, n)], row)
    }
}
