//! The parts of a series that lie within the axes.

use super::scale::Scale;

/// A point on the frame is inside, however it was rounded.
const SLACK: f64 = 1e-9;

/// The scales of x and y.
#[derive(Clone, Copy)]
pub(super) struct Window(pub [Scale; 2]);

impl Window {
    /// Its place on each axis, from 0 to 1 if it is inside. `None` for a point that leaves a gap.
    pub fn shares(self, point: [f64; 2]) -> Option<[f64; 2]> {
        Some([self.0[0].share(point[0])?, self.0[1].share(point[1])?])
    }

    /// Whether any of the stretch between two values of an `axis` is in view.
    pub fn meets(self, axis: usize, ends: [f64; 2]) -> bool {
        let [a, b] = ends.map(|end| self.0[axis].share(end).unwrap_or(f64::MIN));
        a.max(b) >= -SLACK && a.min(b) <= 1.0 + SLACK
    }

    pub fn contains(self, [x, y]: [f64; 2]) -> bool {
        self.meets(0, [x; 2]) && self.meets(1, [y; 2])
    }

    /// The stretches of the line through `points` that are inside.
    pub fn paths(self, points: &[[f64; 2]]) -> Vec<Vec<[f64; 2]>> {
        let mut paths = Vec::<Vec<_>>::new();
        for [from, to] in points.array_windows().filter_map(|&ends| self.clipped(ends)) {
            match paths.last_mut().filter(|path| path.last() == Some(&from)) {
                Some(path) => path.push(to),
                None => paths.push(vec![from, to]),
            }
        }
        paths
    }

    /// Each axis narrows the part of the segment that is inside, as a range of its parameter.
    fn clipped(self, ends: [[f64; 2]; 2]) -> Option<[[f64; 2]; 2]> {
        let (from, to) = (self.shares(ends[0])?, self.shares(ends[1])?);
        let (mut entry, mut exit) = (0_f64, 1_f64);
        for axis in [0, 1] {
            let [a, b] =
                [-SLACK, 1.0 + SLACK].map(|edge| (edge - from[axis]) / (to[axis] - from[axis]));
            (entry, exit) = (entry.max(a.min(b)), exit.min(a.max(b)));
        }
        let point = |t: f64| match t {
            0.0 => ends[0],
            1.0 => ends[1],
            _ => [0, 1].map(|axis| self.0[axis].at(from[axis] + t * (to[axis] - from[axis]))),
        };
        (entry <= exit).then(|| [point(entry), point(exit)])
    }
}
