//! Small dense linear algebra, on the host and in `f64`.

use crate::error::or_fail;
use crate::routines;

/// The terms go into several sums, so that the additions need not wait for each other.
#[inline]
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    const SUMS: usize = 8;
    let len = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..len].as_chunks::<SUMS>(), b[..len].as_chunks::<SUMS>());
    let mut rest = 0.0;
    for (a, b) in a_rest.iter().zip(b_rest) {
        rest += a * b;
    }
    if a.is_empty() {
        return rest;
    }
    let mut sums = [0.0; SUMS];
    for (a, b) in a.iter().zip(b) {
        for k in 0..SUMS {
            sums[k] += a[k] * b[k];
        }
    }
    sums.iter().sum::<f64>() + rest
}

/// `y += factor · x`.
#[inline]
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

/// The directions of preconditioned conjugate gradients. Each caller has its own product, and its own reason to stop.
pub(super) struct Conjugates<P> {
    precondition: P,
    residual: Vec<f64>,
    pub direction: Vec<f64>,
    /// The residual's squared length, in the preconditioner's metric.
    pub square: f64,
}

impl<P: Fn(&[f64]) -> Vec<f64>> Conjugates<P> {
    pub fn new(residual: Vec<f64>, precondition: P) -> Self {
        let direction = precondition(&residual);
        Self { square: dot(&residual, &direction), precondition, residual, direction }
    }

    /// Turns to the next direction, after a step of this `length` along the one that has this `image`.
    pub fn turn(&mut self, length: f64, image: &[f64]) {
        add_multiple(&mut self.residual, -length, image);
        let mut next = (self.precondition)(&self.residual);
        let last = std::mem::replace(&mut self.square, dot(&self.residual, &next));
        add_multiple(&mut next, self.square / last, &self.direction);
        self.direction = next;
    }
}

/// The factor `[R | Qᵀb]` of `A·x ≈ b`, by Gram-Schmidt with column pivoting, which reveals the rank.
///
/// faer's pivoting updates the norms of the columns and does not compute them again, so it cannot order
/// pivots below √ε. The rank is decided far below that.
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
            let lengths =
                dependent.iter().map(|&j| dot(&columns[j], &columns[j]).sqrt()).enumerate();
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

    /// For the `rows` of a factor that is known to have full rank.
    pub fn of_full_rank(rows: impl Iterator<Item = Vec<f64>>) -> Self {
        Self { rows: rows.enumerate().collect(), dependent: Vec::new(), tolerance: 0.0 }
    }

    pub fn rank(&self) -> usize {
        self.rows.len()
    }

    /// The equations `[a | b]` that are independent, and have the same solutions as all.
    pub fn equations(&self) -> impl Iterator<Item = &Vec<f64>> {
        self.rows.iter().map(|(_, row)| row)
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

    pub fn inverse(&self) -> Inverse {
        let (n, rank) = (self.unknowns(), self.rank());
        let upper =
            self.rows.iter().flat_map(|(_, row)| self.rows.iter().map(|&(pivot, _)| row[pivot]));
        let inverse = or_fail(routines::invert_upper(&Vec::from_iter(upper), rank));
        let (null, tolerance) = (Vec::from_iter(self.dependences()), self.tolerance);
        let (mut rows, mut deviations) = (vec![0.0; n * rank], vec![None; n]);
        for (k, &(i, _)) in self.rows.iter().enumerate() {
            let row = &inverse[k * rank..][..rank];
            rows[i * rank..][..rank].copy_from_slice(row);
            // Without column `i`, a dependent one would be `x[i] / ‖row‖` from the span of the rest.
            let is_determined =
                |length: &f64| null.iter().all(|(_, x)| x[i].abs() <= tolerance * length);
            deviations[i] = Some(norm(row)).filter(is_determined);
        }
        let times = Box::new(move |x: &mut [f64]| or_fail(routines::times_gram(&rows, n, x)));
        let determines = Box::new(move |terms: &[f64], image: &[f64]| {
            let length = dot(terms, image).sqrt();
            null.iter().all(|(j, x)| (terms[*j] - dot(terms, x)).abs() <= tolerance * length)
        });
        Inverse { rank, deviations, times, determines, is_accurate: true }
    }
}

/// Multiplies some columns in place.
type Product = dyn Fn(&mut [f64]) + Send + Sync;

/// Whether the combination of unknowns with some terms is determined, given the inverse times those terms.
type Test = dyn Fn(&[f64], &[f64]) -> bool + Send + Sync;

/// A generalised inverse of `AᵀA`.
pub(super) struct Inverse {
    pub rank: usize,
    /// The roots of its diagonal. An unknown that can change without changing `A·x` has none.
    pub deviations: Vec<Option<f64>>,
    pub times: Box<Product>,
    pub determines: Box<Test>,
    /// Whether it is about as good as one from a QR factorisation of `A`.
    pub is_accurate: bool,
}
