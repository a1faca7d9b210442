//! Checking what a fit is given, before it starts.

use super::problem::Problem;
use super::{LeastSquares, NAME, Noise};
use crate::error::{Error, Site, fail};
use crate::hi::{HiType, Labels, flatten};
use crate::ir::CANCELLATION;
use crate::run::Leaf;
use crate::solve::dense::Cholesky;
use crate::solve::space::{flat, refuse};

pub(super) fn factored(rows: &[Vec<f64>], epsilon: f64, at: Site) -> Cholesky {
    for (i, j) in (0..rows.len()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let (lower, upper) = (rows[i][j], rows[j][i]);
        let allowed = epsilon.sqrt() * rows[i][i].abs().sqrt() * rows[j][j].abs().sqrt();
        if !(lower - upper).is_finite() || (lower - upper).abs() > allowed {
            let problem = format!(
                "needs a covariance that is finite and symmetric, but entry [{i}, {j}] is {lower} \
                 and [{j}, {i}] is {upper}"
            );
            refuse(NAME, at, problem);
        }
    }
    Cholesky::new(rows.len(), |i, j| rows[i][j], CANCELLATION * epsilon)
        .unwrap_or_else(|row| fail(Error::NotPositiveDefinite { operation: NAME, row, at }))
}

pub(super) fn robust_scale(scale: &Leaf, at: Site) -> f64 {
    match flat(&crate::Array::<f64>::from_leaf(scale.clone()), at)[..] {
        [scale] if scale > 0.0 && scale.is_finite() => scale,
        [bad] => refuse("robust", at, format!("needs a positive, finite scale, not {bad}")),
        _ => refuse("robust", at, "needs one scale; give each residual its σ instead"),
    }
}

/// Refuses a fit that cannot start, on all peers alike. Returns the number of their residuals
/// that are `present`.
pub(super) fn check_start<X: HiType, U>(
    problem: &Problem<X>,
    start: &X,
    errors: &[f64],
    present: &[bool],
    noise: Noise,
    settings: &LeastSquares<X, U>,
) -> usize {
    let (at, peers) = (problem.at, problem.peers);
    let (loss, scale) = problem.robust.map_or((-1.0, 0.0), |(loss, c)| (f64::from(loss as u8), c));
    let mut setup = vec![loss, scale, settings.tolerance, settings.monitor.max_iterations as f64];
    setup.push(f64::from(noise == Noise::Given));
    setup.extend(problem.free.iter().map(|&free| f64::from(free)).chain(flat(start, at)));
    // Equal numbers mean something else under another key, or in another unit.
    for ((place, unit), ty) in Labels::of(start).arrays.iter().zip(flatten(start).0.types) {
        setup.extend(format!("{} {ty} {unit};", place.name).bytes().map(f64::from));
    }
    let is_same =
        |other: &Vec<f64>| other.iter().map(|x| x.to_bits()).eq(setup.iter().map(|x| x.to_bits()));
    if !peers.gather(&setup).iter().all(is_same) {
        refuse(NAME, at, "needs the same start and the same settings on every rank");
    }

    let bad = errors.iter().position(|error| !error.is_finite());
    let all = peers.gather(&bad.map_or(Vec::new(), |i| vec![i as f64, errors[i]]));
    if let Some((rank, bad)) = all.iter().enumerate().find(|(_, bad)| !bad.is_empty()) {
        let place = if all.len() > 1 { format!(" of rank {rank}") } else { String::new() };
        let (i, value) = (bad[0], bad[1]);
        refuse(
            NAME,
            at,
            format!("needs finite residuals at the start, but number {i}{place} is {value}"),
        );
    }
    match peers.sum(present.iter().filter(|&&present| present).count() as f64) as usize {
        0 => refuse(NAME, at, "needs at least one residual that is not left out"),
        count => count,
    }
}
