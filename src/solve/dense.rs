//! Small dense linear algebra, on the host and in `f64`.

use crate::error::or_fail;
use crate::routines;

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `y += factor · x`.
pub(super) fn add_multiple(y: &mut [f64], factor: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
}

/// The Euclidean norm, free of overflow. It is not finite if any entry is not.
pub(super) fn norm<'a>(values: impl IntoIterator<Item = &'a f64, IntoIter: Clone>) -> f64 {
    let values = values.into_iter();
    let largest = values.clone().fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    largest * values.map(|x| (x / largest).powi(2)).sum::<f64>().sqrt()
}

/// A parameter with no effect has a column of zeros, and takes no step.
pub(super) fn ratio(value: f64, column_norm: f64) -> f64 {
    if column_norm == 0.0 { 0.0 } else { value / column_norm }
}

/// A direction with no pattern that a loss is likely to share.
pub(super) fn probe(n: usize) -> Vec<f64> {
    (1..=n).map(|i| (i as f64).powi(2).sin()).collect()
}

/// The factor `[R | Qᵀb]` of `A·x ≈ b`, by Gram-Schmidt with column pivoting, which reveals the rank.
pub(super) struct Pivoted {
    /// Each row of the factor, with the columns in their first order, and its pivot's column.
    rows: Vec<(usize, Vec<f64>)>,
    /// The columns that are within `tolerance` of the span of the pivots.
    dependent: Vec<usize>,
    tolerance: f64,
}

impl Pivoted {
    /// For `columns` of norm about 1 or less, whose entries have the relative error `epsilon`.
    pub fn new(mut columns: Vec<Vec<f64>>, right: Vec<f64>, epsilon: f64) -> Self {
        let (n, tolerance) = (columns.len(), epsilon.powf(0.75));
        let (mut rows, mut dependent) = (Vec::new(), Vec::from_iter(0..n));
        columns.push(right);
        loop {
            let lengths = dependent.iter().map(|&j| norm(&columns[j])).enumerate();
            let longest = lengths.max_by(|a, b| a.1.total_cmp(&b.1));
            let Some((at, length)) = longest.filter(|&(_, length)| length > tolerance) else {
                return Self { rows, dependent, tolerance };
            };
            let pivot = dependent.swap_remove(at);
            let direction = Vec::from_iter(columns[pivot].iter().map(|x| x / length));
            let mut row = vec![0.0; n + 1];
            row[pivot] = length;
            for &j in dependent.iter().chain([&n]) {
                row[j] = dot(&direction, &columns[j]);
                add_multiple(&mut columns[j], -row[j], &direction);
            }
            rows.push((pivot, row));
        }
    }

    pub fn rank(&self) -> usize {
        self.rows.len()
    }

    /// The equations `[a | b]` that are independent, and have the same solutions as all.
    pub fn into_equations(self) -> impl Iterator<Item = Vec<f64>> {
        self.rows.into_iter().map(|(_, row)| row)
    }

    fn unknowns(&self) -> usize {
        self.rows.len() + self.dependent.len()
    }

    /// `R⁻¹·right`, with zeros for the dependent columns.
    fn substitute(&self, right: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut x = vec![0.0; self.unknowns()];
        for (k, (pivot, row)) in self.rows.iter().enumerate().rev() {
            x[*pivot] = (right(k) - dot(row, &x)) / row[*pivot];
        }
        x
    }

    /// A least-squares solution.
    pub fn solution(&self) -> Vec<f64> {
        self.substitute(|k| self.rows[k].1[self.unknowns()])
    }

    /// The norm of the part of `b` that the solution accounts for.
    pub fn explained(&self) -> f64 {
        norm(self.rows.iter().map(|(_, row)| &row[self.unknowns()]))
    }

    /// Each dependent column, and the combination of the pivots' columns that it is.
    pub fn dependences(&self) -> impl Iterator<Item = (usize, Vec<f64>)> {
        self.dependent.iter().map(|&j| (j, self.substitute(|k| self.rows[k].1[j])))
    }

    /// The rows of `R⁻¹`, whose inner products are `(AᵀA)⁻¹`. An unknown that can change without
    /// changing `A·x` has none.
    pub fn inverse(&self) -> Vec<Option<Vec<f64>>> {
        let unit = |k| self.substitute(|i| f64::from(i == k));
        let columns = Vec::from_iter((0..self.rank()).map(unit));
        let null = Vec::from_iter(self.dependences().map(|(_, x)| x));
        let row = |i: usize| {
            let row = Vec::from_iter(columns.iter().map(|column| column[i]));
            // Without column `i`, a dependent one would be `x[i] / ‖row‖` from the span of the rest.
            let least = self.tolerance * norm(&row);
            (!self.dependent.contains(&i) && null.iter().all(|x| x[i].abs() <= least))
                .then_some(row)
        };
        (0..self.unknowns()).map(row).collect()
    }
}

/// The lower triangular `L` of `A = L·Lᵀ`, by rows.
pub(super) struct Cholesky(Vec<f64>);

impl Cholesky {
    /// From the lower half of `A`. An `Err` is the first row whose pivot is lost in relative errors of `least`.
    pub fn new(n: usize, entry: impl Fn(usize, usize) -> f64, least: f64) -> Result<Self, usize> {
        let entries = (0..n).flat_map(|i| (0..n).map(move |j| (i.max(j), i.min(j))));
        let (matrix, mut lower) =
            (Vec::from_iter(entries.map(|(i, j)| entry(i, j))), vec![0.0; n * n]);
        or_fail(routines::cholesky(&matrix, n, least, &mut lower)).map_or(Ok(Self(lower)), Err)
    }

    /// Replaces `x` by `L⁻¹·x`.
    pub fn solve(&self, x: &mut [f64]) {
        routines::substitute_forward(&self.0, x);
    }
}
