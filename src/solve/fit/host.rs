//! A whole fit on the host: the checks before it starts, the search, and its uncertainty.

use super::NAME;
use super::marquardt::Search;
use super::problem::Problem;
use super::residuals::{Given, Residuals};
use super::structure::Structure;
use super::uncertainty::Uncertainty;
use crate::error::Site;
use crate::hi::{Floats, flatten};
use crate::solve::Stop;
use crate::solve::monitor::Progress;
use crate::solve::peers::Peers;
use crate::solve::space::{flat, refuse};
use crate::solve::unknowns::Unknowns;

/// A sparse fit that turns out ill conditioned is finished densely, if that takes no more products than this.
const AFFORDABLE_DENSE: f64 = 2e9;

pub(super) struct Fitted {
    pub x: Unknowns,
    pub stop: Stop,
    pub uncertainty: Uncertainty,
    /// The root of the sum of the losses.
    pub size: f64,
    pub evaluations: usize,
    pub is_sparse: bool,
}

/// A flag for each coordinate, from a `mask` that is empty if all are set.
pub(super) fn flags(mask: &Floats, x: &Unknowns) -> Vec<bool> {
    let mut flags = Vec::from_iter(flat(mask, x.space.at).iter().map(|&flag| flag != 0.0));
    flags.resize(x.len(), true);
    flags
}

/// The number of the residuals of all `peers` that are not left out.
pub(super) fn count(residuals: &Residuals, given: &Given, peers: &dyn Peers) -> usize {
    let missing = flat(&given.present, residuals.at).iter().filter(|&&flag| flag == 0.0).count();
    peers.sum((residuals.rows() - missing) as f64) as usize
}

/// From a start at which the residuals are these finite `errors`, and of which there are `count`.
pub(super) fn fit(
    (residuals, given): (&Residuals, &Given),
    (errors, count): (Vec<f64>, usize),
    tolerance: f64,
    peers: &dyn Peers,
    progress: &mut Progress,
) -> Fitted {
    let mut problem = Problem::new(residuals, given, flags(&given.free, &given.start), peers);
    let (mut point, mut largest) = (problem.point(given.start.clone(), errors), Vec::new());
    progress.begin(point.size / (count as f64).sqrt());
    loop {
        let model = problem.model(&point, problem.jacobian(&point.x));
        let mut search = Search::new(&problem, point, model, count);
        search
            .largest
            .iter_mut()
            .zip(largest)
            .for_each(|(norm, earlier)| *norm = norm.max(earlier));
        let stop = search.run(tolerance, progress);
        let (uncertainty, is_sparse) = (Uncertainty::of(&search), problem.is_sparse());
        (point, largest) = (search.point, search.largest);
        let is_affordable = residuals.rows().max(largest.len()) as f64
            * (largest.len() as f64).powi(2)
            <= AFFORDABLE_DENSE;
        if !(is_sparse && is_affordable && !uncertainty.is_accurate() && stop != Stop::Interrupted)
        {
            let evaluations = 1 + problem.evaluations.get();
            return Fitted {
                x: point.x,
                stop,
                uncertainty,
                size: point.size,
                evaluations,
                is_sparse,
            };
        }
        problem.structure = Structure::dense(residuals, &given.start, &problem.free);
    }
}

/// Refuses a fit whose `peers` differ in their starts, their `settings`, or the `labels` of their arrays.
pub(super) fn check_agreed(given: &Given, mut settings: Vec<f64>, labels: &str, peers: &dyn Peers) {
    let at = given.start.space.at;
    let arrays = [flatten(&given.start).1, given.free.0.clone(), flatten(&given.bounds).1].concat();
    settings.extend(flat(&Floats(arrays), at).into_iter().chain(labels.bytes().map(f64::from)));
    let is_same = |other: &Vec<f64>| {
        other.iter().map(|x| x.to_bits()).eq(settings.iter().map(|x| x.to_bits()))
    };
    if !peers.gather(&settings).iter().all(is_same) {
        refuse(NAME, at, "needs the same start and the same settings on every rank");
    }
}

/// Refuses a start at which the `errors` of any peer are not finite.
pub(super) fn check_finite(errors: &[f64], at: Site, peers: &dyn Peers) {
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
}
