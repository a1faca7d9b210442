//! Applying the noise to residuals: its checks, the factor of its matrix, and what it does about missing data.

use super::robust::Part;
use super::{NAME, Robust};
use crate::error::{Error, Site, fail};
use crate::hi::{Floats, packed, precision};
use crate::ir::{Problem, Shape, Solve, Type, Value, broadcast_shapes};
use crate::run::{Leaf, apply};
use crate::solve::space::{flat, refuse};

/// A [`NoiseModel`](super::NoiseModel) without its type.
#[derive(Clone, Default)]
pub struct Whitening {
    /// Each array of the residuals is first divided by its own, if there are any.
    pub(super) scales: Vec<Leaf>,
    pub(super) matrix: Option<Matrix>,
    /// The number of arrays that it covers.
    pub(super) arrays: usize,
    pub(super) robust: Option<(Robust, Leaf)>,
}

#[derive(Clone)]
pub(super) struct Matrix {
    pub entries: Leaf,
    pub block: Vec<Type>,
    /// Whether it is the inverse of a covariance.
    pub is_information: bool,
    /// Whether a robust loss takes each whitened number by itself.
    pub is_elementwise: bool,
}

/// A [`Whitening`] for residuals of known shapes.
pub(super) struct Whitener {
    scales: Vec<Leaf>,
    /// The `W` for which `WᵀW` is the information, and the axes along which the blocks lie.
    weights: Option<(Leaf, Shape)>,
    /// One for each of its results.
    pub parts: Vec<Part>,
}

impl Whitening {
    /// For residuals of these `types`. If some are left out, `present` is 1 for the others and 0 for those.
    pub(super) fn prepare(&self, types: &[Type], present: Option<&[Leaf]>, at: Site) -> Whitener {
        let mismatch = |shapes: [&[usize]; 2], problem: &str| -> ! {
            fail(Error::Shape {
                operation: NAME,
                shapes: shapes.map(Vec::from).into(),
                problem: problem.into(),
                at,
            })
        };
        for (ty, scale) in types.iter().zip(&self.scales) {
            if broadcast_shapes(&ty.shape, scale.shape()).as_ref() != Some(&ty.shape) {
                mismatch([&ty.shape, scale.shape()], "each σ must broadcast to its residual");
            }
        }
        let mut scales = self.scales.clone();
        // Where a datum is missing, so is its σ as a rule.
        for (scale, present) in scales.iter_mut().zip(present.unwrap_or_default()) {
            *scale =
                apply([&*scale, present], |_, x| vec![x[0].unless(x[1].equal(0.0), 1.0)]).remove(0);
        }
        let (scales, robust) = (
            positive(&scales, NAME, "each σ to be positive and finite", at),
            self.robust.as_ref().map(|robust| robust.0),
        );
        let Some(matrix) = &self.matrix else {
            let parts = types.iter().map(|ty| Part { rows: ty.len(), size: 1, robust }).collect();
            return Whitener { scales, weights: None, parts };
        };
        let stack =
            &types[0].shape[..types[0].shape.len().saturating_sub(matrix.block[0].shape.len())];
        for (ty, block) in types.iter().zip(&matrix.block) {
            if *ty.shape != [stack, &block.shape].concat() {
                let problem = "each array of residuals must have the shape of its noise, after leading axes that all share";
                mismatch([&ty.shape, &block.shape], problem);
            }
        }
        let (shape, rows) = (matrix.entries.shape(), types.iter().map(Type::len).sum());
        if broadcast_shapes(stack, &shape[..shape.len() - 2]).as_deref() != Some(stack) {
            mismatch(
                [stack, &shape[..shape.len() - 2]],
                "there must be one noise matrix, or one for each block",
            );
        }
        let size = if matrix.is_elementwise { 1 } else { shape[shape.len() - 1].max(1) };
        let weights = (rows > 0).then(|| (matrix.weights(stack, present, at), stack.into()));
        let parts = match weights {
            Some(_) => vec![Part { rows, size, robust }],
            None => vec![Part { rows, size, robust }; types.len()],
        };
        Whitener { scales, weights, parts }
    }
}

impl Matrix {
    fn weights(&self, stack: &[usize], present: Option<&[Leaf]>, at: Site) -> Leaf {
        fn inverse(lower: Value) -> Value {
            lower.solve(lower.identity_like(), Solve::LOWER)
        }
        let mut covariance = self.entries.clone();
        if self.is_information {
            let mut results =
                apply([&symmetric(&self.entries, "an information matrix", at)], |_, x| {
                    let lower = x[0].cholesky(NAME, 1);
                    vec![if present.is_some() {
                        inverse(lower).adjoint().matmul(inverse(lower), false)
                    } else {
                        lower.adjoint()
                    }]
                });
            covariance = results.remove(0);
            if present.is_none() {
                return covariance;
            }
        }
        if let Some(present) = present {
            // A residual that is left out must tell nothing of the noise in the others.
            covariance = apply([&covariance].into_iter().chain(present), |_, x| {
                let is_missing = packed(&x[1..], stack, x[0].dtype()).equal(0.0);
                vec![
                    x[0].unless(is_missing.as_row() | is_missing.as_column(), x[0].identity_like()),
                ]
            })
            .remove(0);
        }
        apply([&symmetric(&covariance, "a covariance", at)], |_, x| {
            vec![inverse(x[0].cholesky(NAME, 1))]
        })
        .remove(0)
    }
}

impl Whitener {
    pub fn apply(&self, residuals: &[Leaf]) -> Vec<Leaf> {
        let weights = self.weights.as_ref().map(|(weights, _)| weights);
        apply(residuals.iter().chain(&self.scales).chain(weights), |_, values| {
            let mut arrays = values[..residuals.len()].to_vec();
            let scales = &values[residuals.len()..][..self.scales.len()];
            arrays.iter_mut().zip(scales).for_each(|(x, &scale)| *x = *x / scale);
            let Some((_, stack)) = &self.weights else { return arrays };
            let dtype = precision(residuals.iter().chain(weights).map(Leaf::ty));
            let (blocks, weights) =
                (packed(&arrays, stack, dtype), values[values.len() - 1].cast(dtype));
            vec![match weights.matrix_size().0 {
                size if weights.rank() == 2 => blocks
                    .reshape(&[blocks.ty().len() / size, size])
                    .matmul(weights.adjoint(), false),
                _ => (weights * blocks.as_row()).sum(&[stack.len() + 1]),
            }]
        })
    }
}

/// The same `arrays`, but it is an error of an `operation` that `needs` this unless they are positive and finite.
pub(super) fn positive(
    arrays: &[Leaf],
    operation: &'static str,
    needs: &str,
    at: Site,
) -> Vec<Leaf> {
    if arrays.iter().any(Leaf::is_traced) {
        let problem = Problem::Stated("needs each σ and scale to be positive and finite");
        return apply(arrays, |_, arrays| {
            arrays
                .iter()
                .map(|x| x.check(operation, problem, x.at_most(0.0) | !x.is_finite(), None))
                .collect()
        });
    }
    if let Some(bad) =
        flat(&Floats(arrays.to_vec()), at).iter().find(|x| !(x.is_finite() && **x > 0.0))
    {
        refuse(operation, at, format!("needs {needs}, not {bad}"));
    }
    arrays.to_vec()
}

/// The same `matrices`, but it is an error unless they are finite and symmetric.
fn symmetric(matrices: &Leaf, what: &str, at: Site) -> Leaf {
    let (tolerance, n) =
        (matrices.dtype().epsilon().sqrt(), matrices.shape()[matrices.shape().len() - 1]);
    if matrices.is_traced() {
        let mut checked = apply([matrices], |_, x| {
            let roots = x[0].diagonal().abs().sqrt();
            let is_close = (x[0] - x[0].adjoint())
                .abs()
                .at_most(tolerance * roots.as_row() * roots.as_column());
            let problem = Problem::Stated("needs a noise matrix that is finite and symmetric");
            vec![x[0].check(NAME, problem, !is_close, None)]
        });
        return checked.remove(0);
    }
    for (number, matrix) in flat(&Floats(vec![matrices.clone()]), at).chunks(n * n).enumerate() {
        for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let (lower, upper) = (matrix[i * n + j], matrix[j * n + i]);
            let root = |i: usize| matrix[i * n + i].abs().sqrt();
            if !(lower - upper).is_finite()
                || (lower != upper && (lower - upper).abs() > tolerance * root(i) * root(j))
            {
                let block = if matrices.shape().len() > 2 {
                    format!("in block {number}, ")
                } else {
                    String::new()
                };
                let problem = format!(
                    "needs {what} that is finite and symmetric, but {block}entry [{i}, {j}] is {lower} \
                     and [{j}, {i}] is {upper}"
                );
                refuse(NAME, at, problem);
            }
        }
    }
    matrices.clone()
}
