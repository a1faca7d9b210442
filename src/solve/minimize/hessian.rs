//! The Hessian at one point: Newton's step, and the directions in which the loss does not curve up.

use super::objective::{Iterate, Objective};
use crate::error::or_fail;
use crate::routines::spectrum;
use crate::solve::dense::{Pivoted, add_multiple, dot, norm, probe, ratio};
use crate::solve::space::max_norm;
use std::cell::OnceCell;

/// With more parameters than this, the matrix is not formed, and only multiplies vectors.
const DENSE: usize = 100;
/// Up to this many, it is formed after all if conjugate gradients do not converge.
const DENSE_IF_NEEDED: usize = 2000;
/// The number of products from which the norms of the rows are estimated.
const SAMPLES: usize = 4;
/// A row that is this much smaller than the largest is scaled up.
const SMALL_ROW: f64 = 1e-3;

/// `H[i][j]` is `roots[i] · B[i][j] · roots[j]`, where the equilibrated `B` has a norm of about 1.
pub(super) struct Hessian<'a> {
    objective: &'a Objective<'a>,
    x: &'a Iterate,
    /// Zero where the whole row is.
    pub roots: Vec<f64>,
    /// The columns of `B`, if they are formed.
    columns: Option<Vec<Vec<f64>>>,
    /// Their eigenvalues, and their eigenvectors as the columns of a row-major matrix.
    spectrum: OnceCell<(Vec<f64>, Vec<f64>)>,
}

/// How the loss curves at a point. The directions are in scales.
pub(super) enum Curvature {
    /// Down, along this direction.
    Negative(Vec<f64>),
    /// Nowhere down. The parameters that are `level` move along directions in which it is zero.
    Semidefinite {
        level: Vec<bool>,
        /// A mixture of those directions.
        mixture: Vec<f64>,
        /// The part of a given step that lies along them.
        part: Vec<f64>,
    },
}

/// The solution of a linear system, or else a direction of negative curvature.
type Solved = Result<Vec<f64>, Vec<f64>>;

impl<'a> Hessian<'a> {
    /// `None`, here and below, if a product fails.
    pub fn new(objective: &'a Objective<'a>, x: &'a Iterate) -> Option<Self> {
        let n = objective.scales.len();
        let mut hessian =
            Self { objective, x, roots: vec![1.0; n], columns: None, spectrum: OnceCell::new() };
        if n <= DENSE || objective.needs_matrix.get() {
            hessian.form()?
        } else {
            hessian.equilibrate()?
        }
        Some(hessian)
    }

    fn form(&mut self) -> Option<()> {
        let n = self.roots.len();
        let axis = |j| Vec::from_iter((0..n).map(|i| f64::from(i == j)));
        let columns: Vec<_> =
            (0..n).map(|j| self.objective.curvature(self.x, &axis(j))).collect::<Option<_>>()?;
        let root = |(j, column): (usize, &Vec<f64>)| {
            if column[j] > 0.0 { column[j].sqrt() } else { norm(column).sqrt() }
        };
        self.roots = columns.iter().enumerate().map(root).collect();
        let entry = |i: usize, j: usize| {
            ratio(ratio(columns[i][j].midpoint(columns[j][i]), self.roots[i]), self.roots[j])
        };
        self.columns = Some((0..n).map(|j| (0..n).map(|i| entry(i, j)).collect()).collect());
        Some(())
    }

    /// Scales the rows by estimates of their norms. Those are rough, so rows of like size are scaled alike.
    fn equilibrate(&mut self) -> Option<()> {
        let n = self.roots.len();
        let probes = probe(SAMPLES * n);
        for _ in 0..4 {
            let images: Vec<_> = probes.chunks(n).map(|z| self.times(z)).collect::<Option<_>>()?;
            let rows = Vec::from_iter((0..n).map(|i| norm(images.iter().map(|image| &image[i]))));
            let largest = max_norm(&rows);
            let is_small = |row: f64| row < SMALL_ROW * largest;
            for (root, &row) in self.roots.iter_mut().zip(&rows) {
                *root *= if is_small(row) { row } else { largest }.sqrt();
            }
            if !rows.iter().any(|&row| row > 0.0 && is_small(row)) {
                break;
            }
        }
        Some(())
    }

    /// The relative error of its entries.
    pub fn epsilon(&self) -> f64 {
        self.objective.epsilon.powf(if self.objective.is_exact.get() { 1.0 } else { 2.0 / 3.0 })
    }

    /// About the greatest curvature.
    pub fn size(&self) -> f64 {
        max_norm(&self.roots).powi(2)
    }

    fn over_roots(&self, vector: &[f64]) -> Vec<f64> {
        vector.iter().zip(&self.roots).map(|(&x, &root)| ratio(x, root)).collect()
    }

    /// `B·vector`.
    fn times(&self, vector: &[f64]) -> Option<Vec<f64>> {
        if let Some(columns) = &self.columns {
            return Some(columns.iter().map(|column| dot(column, vector)).collect());
        }
        let direction = self.over_roots(vector);
        let length = norm(&direction);
        let unit = Vec::from_iter(direction.iter().map(|&x| ratio(x, length)));
        let image = self.over_roots(&self.objective.curvature(self.x, &unit)?);
        Some(image.iter().map(|x| x * length).collect())
    }

    /// Solves `(B + shift·I)·x = right` from the eigenvectors of a matrix with these `columns`.
    fn solve_spectrally(&self, columns: &[Vec<f64>], shift: f64, right: &[f64]) -> Option<Solved> {
        let n = right.len();
        let (values, vectors) =
            self.spectrum.get_or_init(|| or_fail(spectrum(&columns.concat(), n)));
        if values.iter().any(|value| value.is_nan()) {
            return None;
        } else if values.first().is_some_and(|least| least + shift <= 0.0) {
            return Some(Err(vectors.iter().step_by(n).copied().collect()));
        }
        let (rows, mut shares) = (vectors.chunks(n.max(1)), vec![0.0; n]);
        rows.clone().zip(right).for_each(|(row, &entry)| add_multiple(&mut shares, entry, row));
        shares.iter_mut().zip(values).for_each(|(share, value)| *share /= value + shift);
        Some(Ok(rows.map(|row| dot(row, &shares)).collect()))
    }

    /// Solves `(B + shift·I)·x = right`. Unless the matrix is formed, that is by conjugate gradients, to this
    /// relative `accuracy`, and gives `None` if they do not reach it.
    ///
    /// While they meet only positive curvature, they cannot shrink the part of the residual along an
    /// eigenvector of negative curvature. So if they converge, `right` has no such part.
    ///
    /// The solution only grows, so they give up once it is longer than `reach`, in scales.
    fn solve(&self, shift: f64, right: &[f64], accuracy: f64, reach: f64) -> Option<Solved> {
        if let Some(columns) = &self.columns {
            return self.solve_spectrally(columns, shift, right);
        }
        let (n, size) = (right.len(), norm(right));
        let mut residual = Vec::from_iter(right.iter().map(|&x| ratio(x, size)));
        let (mut solution, mut direction) = (vec![0.0; n], residual.clone());
        // Without rounding error, `n` steps would be enough.
        for _ in 0..1000 + if n <= DENSE_IF_NEEDED { n } else { 20 * n } {
            let square = dot(&residual, &residual);
            if square <= accuracy * accuracy || max_norm(&self.over_roots(&solution)) > reach {
                return Some(Ok(solution));
            }
            let mut image = self.times(&direction)?;
            add_multiple(&mut image, shift, &direction);
            let curvature = dot(&direction, &image);
            if curvature.is_nan() || curvature <= 0.0 {
                return Some(Err(direction));
            }
            add_multiple(&mut solution, size * square / curvature, &direction);
            add_multiple(&mut residual, -square / curvature, &image);
            let kept = dot(&residual, &residual) / square;
            direction.iter_mut().zip(&residual).for_each(|(d, r)| *d = r + kept * *d);
        }
        self.objective.needs_matrix.set(n <= DENSE_IF_NEEDED);
        None
    }

    /// Newton's step in `B`, by conjugate gradients.
    ///
    /// A shift keeps the rounding error of the gradient from sending it far along a symmetry. It would also
    /// shorten a step along a soft direction, so it is lowered until it is small beside the step's curvature.
    fn shifted_step(&self, right: &[f64], reach: f64) -> Option<Vec<f64>> {
        let (mut shift, least) = (self.epsilon().sqrt(), self.epsilon().powf(0.75));
        loop {
            let step = self.solve(shift, right, 1e-6, reach)?.ok()?;
            let unit = Vec::from_iter(
                step.iter()
                    .zip(std::iter::repeat(norm(&step)))
                    .map(|(&x, length)| ratio(x, length)),
            );
            let curvature = dot(&unit, &self.times(&unit)?);
            if !(least..8.0 * shift).contains(&curvature) {
                return Some(step);
            }
            shift = curvature / 16.0;
        }
    }

    /// `None` if the loss slopes in a direction in which it does not curve up, by more than a move of
    /// `tolerance` in the others would explain. A step that is longer than `reach` may be cut short.
    pub fn newton_step(&self, gradient: &[f64], tolerance: f64, reach: f64) -> Option<Vec<f64>> {
        let right = Vec::from_iter(self.over_roots(gradient).iter().map(|slope| -slope));
        let epsilon = self.epsilon();
        let Some(columns) = &self.columns else {
            if gradient.iter().zip(&self.roots).any(|(&slope, &root)| root == 0.0 && slope != 0.0) {
                return None;
            }
            return Some(self.over_roots(&self.shifted_step(&right, reach)?));
        };
        let step = Pivoted::new(columns.clone(), right, epsilon).solution();
        let is_level = |((row, root), slope): ((&Vec<f64>, &f64), &f64)| {
            (slope + root * dot(row, &step)).abs()
                <= (tolerance * root * root).max(epsilon.sqrt() * slope.abs())
        };
        let is_level = columns.iter().zip(&self.roots).zip(gradient).all(is_level);
        is_level.then(|| self.over_roots(&step))
    }

    /// The curvature in `B` that is too small to trust, at a point that a step of this `length` has
    /// brought to the minimum.
    pub fn noise(&self, length: f64) -> f64 {
        self.epsilon().sqrt().max(16.0 * length * length)
    }

    /// Takes the rows and columns that are `ignored` to be zero.
    pub fn ignore(&mut self, ignored: &[bool]) {
        self.spectrum.take();
        for j in (0..ignored.len()).filter(|&j| ignored[j]) {
            self.roots[j] = 0.0;
            if let Some(columns) = &mut self.columns {
                columns[j].fill(0.0);
                columns.iter_mut().for_each(|column| column[j] = 0.0);
            }
        }
    }

    /// How the loss curves, to within the [`noise`](Self::noise) for `length`. `step` is split as
    /// [`Curvature`] says.
    pub fn curvature(&self, length: f64, step: &[f64]) -> Option<Curvature> {
        let (noise, n) = (self.noise(length), step.len());
        let mut mixture = match self.null_part(noise, probe(n))? {
            Ok(mixture) => mixture,
            Err(direction) => return Some(Curvature::Negative(self.over_roots(&direction))),
        };
        let mut level = Vec::from_iter(self.roots.iter().map(|&root| root == 0.0));
        let mut part = Vec::from_iter((0..n).map(|i| if level[i] { step[i] } else { 0.0 }));
        (0..n).filter(|&i| level[i]).for_each(|i| mixture[i] = 0.0);
        let largest = max_norm(&mixture);
        if largest > 0.0 {
            // Inverse iteration also leaves some of a curvature that is small, but well above rounding.
            let zero = (self.epsilon().sqrt() / 256.0).max(16.0 * length * length);
            if dot(&mixture, &self.times(&mixture)?) <= zero * dot(&mixture, &mixture) {
                (0..n).for_each(|i| level[i] |= mixture[i].abs() > noise.sqrt() * largest);
            }
            let balanced = Vec::from_iter(step.iter().zip(&self.roots).map(|(x, root)| x * root));
            if let Ok(null) = self.null_part(noise, balanced)? {
                add_multiple(&mut part, 1.0, &self.over_roots(&null));
            }
        }
        Some(Curvature::Semidefinite { level, mixture: self.over_roots(&mixture), part })
    }

    /// The part of `vector` in the null space, by inverse iteration: `noise·(B + noise·I)⁻¹` keeps that
    /// part and shrinks the rest.
    fn null_part(&self, noise: f64, mut vector: Vec<f64>) -> Option<Solved> {
        // A random vector has about 1/√n of its length along any one direction.
        let least = 1e-4 / (vector.len() as f64).sqrt();
        let (negligible, accuracy) = (least * norm(&vector), least.min(self.epsilon().sqrt()));
        for _ in 0..4 {
            let solution = match self.solve(noise, &vector, accuracy, f64::INFINITY)? {
                Ok(solution) => solution,
                negative => return Some(negative),
            };
            vector = solution.iter().map(|x| noise * x).collect();
            if norm(&vector) <= negligible {
                vector.fill(0.0);
                break;
            }
        }
        Some(Ok(vector))
    }
}
