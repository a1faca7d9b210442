//! The named call of each factorisation: what it refuses, and how it scales its matrix.

use super::{Decomposition, Linalg, Solve, System};
use crate::ir::{Problem, Value};

/// The values of an `eigh` or an `svd`, and the vectors on each side of them, as columns.
#[derive(Clone, Copy)]
pub(crate) struct Spectrum<'b> {
    pub values: Value<'b>,
    pub left: Value<'b>,
    pub right: Value<'b>,
}

impl<'b> Value<'b> {
    /// The same value, but using it is an error if any of its `matrices` has a NaN or an infinity.
    pub fn if_finite(self, operation: &'static str, matrices: Self) -> Self {
        let row = matrices.rank() - 2;
        let failed = (!matrices.is_finite()).any(&[row, row + 1]).align_left(self.rank());
        self.check(operation, Problem::NOT_FINITE, failed, None)
    }

    /// `self⁻¹·right`. It is an error if a matrix is singular or has a NaN.
    pub fn solve_or_fail(self, operation: &'static str, right: Self) -> Self {
        let singular = self.builder.fault(operation, Problem::Singular);
        self.solve(right, Solve::new(System::General { singular, refuses_nan: true }))
    }

    /// `L`, `U`, the order of the rows, and whether each matrix is singular. If an `operation` is named, a
    /// matrix that is not finite is its error.
    pub fn lu(self, operation: Option<&'static str>) -> [Self; 4] {
        let results = Linalg::Lu.call(&[self], |a| {
            let results =
                Decomposition::Lu.of(operation.map_or(a[0], |name| a[0].if_finite(name, a[0])));
            let (both, is_upper) = (results[0], results[0].in_triangle(true, false));
            let lower = both.unless(is_upper, both.identity_like());
            vec![lower, both.unless(!is_upper, 0.0), results[1], results[2]]
        });
        [0, 1, 2, 3].map(|i| results[i])
    }

    /// The lower triangular `L` for which `L·Lᵀ` is the symmetric part. Each row that an error could name
    /// stands for `rows_per_row` of these.
    pub fn cholesky(self, operation: &'static str, rows_per_row: usize) -> Self {
        if self.ty().len() == 0 {
            return self;
        }
        Linalg::Cholesky.call(&[self], |a| {
            let results = Decomposition::Cholesky.of(a[0]);
            let row = results[1].if_finite(operation, a[0]).align_left(a[0].rank());
            let failed = row.less(a[0].matrix_size().0 as f64);
            let named = Some(row / rows_per_row as f64);
            vec![results[0].check(operation, Problem::NotPositiveDefinite, failed, named)]
        })[0]
    }

    /// `Q` and `R`, whose diagonal is not negative.
    pub fn qr(self, operation: &'static str) -> [Self; 2] {
        let results = Linalg::Qr.call(&[self], |a| {
            let row = a[0].rank() - 2;
            let exponents = a[0].exponent_along(operation, &[row]).as_row();
            let results = Decomposition::Qr.of(a[0] * (-exponents).pow2());
            let signs = results[1].main_diagonal().sign_or_one();
            let r = results[1] * signs.as_column() * exponents.pow2();
            vec![results[0] * signs.as_row(), r.unless(r.in_triangle(false, true), 0.0)]
        });
        [results[0], results[1]]
    }

    /// The [leading](Self::is_leading) entry of each vector is positive.
    pub fn eigh(self, operation: &'static str) -> Spectrum<'b> {
        let results = Linalg::Eigh.call(&[self], |a| a[0].spectrum(operation, Decomposition::Eigh));
        Spectrum { values: results[0], left: results[1], right: results[1] }
    }

    /// The [leading](Self::is_leading) entry of each right vector is positive.
    pub fn svd(self, operation: &'static str) -> Spectrum<'b> {
        let results = Linalg::Svd.call(&[self], |a| a[0].spectrum(operation, Decomposition::Svd));
        Spectrum { values: results[0], left: results[1], right: results[2] }
    }

    /// The pseudo-inverse, in which singular values below `max(m, n)·ε` of the largest count as zero.
    pub fn pinv(self, operation: &'static str) -> Self {
        Linalg::Pinv.call(&[self], |a| {
            let (Spectrum { values, left, right }, (m, n)) =
                (a[0].svd(operation), a[0].matrix_size());
            let largest = values.narrow(values.rank() - 1, 0, 1);
            let is_dropped = values.at_most(m.max(n) as f64 * a[0].dtype().epsilon() * largest);
            let scaled = right / values.unless(is_dropped, f64::INFINITY).as_row();
            vec![scaled.matmul(left.adjoint(), false)]
        })[0]
    }

    /// −1 for a negative number, and otherwise 1.
    pub fn sign_or_one(self) -> Self {
        self.full_like(1.0).unless(self.less(0.0), -1.0)
    }

    /// An `Eigh` or an `Svd` of the matrix scaled to a size near 1, so that its squares stay in range.
    fn spectrum(self, operation: &'static str, kind: Decomposition) -> Vec<Self> {
        let row = self.rank() - 2;
        let exponent = self.exponent_along(operation, &[row, row + 1]);
        let mut results = kind.of(self * (-exponent).pow2().align_left(row + 2));
        let problem = Problem::Stated("did not converge");
        results[0] = results[0].check(operation, problem, results[0].is_nan(), None)
            * exponent.pow2().as_column();
        let right = results[results.len() - 1];
        let signs = right.unless(!(right * right).is_leading(), 0.0).sum(&[row]).sign_or_one();
        results[1..].iter_mut().for_each(|vectors| *vectors = *vectors * signs.as_row());
        results
    }

    /// Given the squared magnitudes of a matrix: where the first entry of each column is, among those whose
    /// magnitudes are within a tenth of the largest. The largest itself would be chosen by rounding, in the
    /// many vectors that have a symmetry.
    pub fn is_leading(self) -> Self {
        let row = self.rank() - 2;
        let is_large = (0.9 * 0.9 * self.max(&[row]).as_row()).at_most(self);
        self.positions(row).equal(is_large.first_true(row).as_row())
    }

    /// The binary exponent of the largest magnitude along `axes`. It is an error if that is not finite.
    fn exponent_along(self, operation: &'static str, axes: &[usize]) -> Self {
        let largest = self.abs().max(axes);
        let exponent = largest.exponent().unless(largest.equal(0.0), 0.0);
        exponent.check(operation, Problem::NOT_FINITE, !largest.is_finite(), None)
    }
}

impl<'b> Spectrum<'b> {
    /// `U·diag(images)·Vᵀ`, for the `images` of the values under a function, and its `slopes` there.
    pub fn function(self, matrix: Value<'b>, images: Value<'b>, slopes: Value<'b>) -> Value<'b> {
        let mut operands = vec![matrix, self.values, images, slopes, self.left];
        operands.extend((self.right.var != self.left.var).then_some(self.right));
        Linalg::MatrixFunction.call(&operands, |x| {
            vec![(x[4] * x[2].as_row()).matmul(x[x.len() - 1].adjoint(), false)]
        })[0]
    }
}
