//! What a plot shows, as plain numbers in the units of its axes.

#[derive(Debug, Clone, Default)]
pub(super) struct Panel {
    pub title: String,
    /// These are for x and for y.
    pub labels: [String; 2],
    pub is_log: [bool; 2],
    /// The ends of the axis, if the user has set them.
    pub ranges: [Option<[f64; 2]>; 2],
    /// Whether the axis counts steps, rows or columns.
    pub counts: [bool; 2],
    /// If the scales are equal, the unit of y over that of x.
    pub aspect: Option<f64>,
    pub series: Vec<Series>,
    pub image: Option<Image>,
}

#[derive(Debug, Clone)]
pub(super) struct Series {
    pub label: String,
    pub is_line: bool,
    pub points: Vec<[f64; 2]>,
    /// Half the length of each point's error bar, or nothing.
    pub errors: Vec<f64>,
}

#[derive(Debug, Clone)]
pub(super) struct Image {
    pub label: String,
    /// The centres of the columns, and of the rows. Each is strictly monotonic.
    pub centres: [Vec<f64>; 2],
    /// Row by row.
    pub values: Vec<f64>,
    /// Whether y runs downwards, as rows are counted.
    pub is_flipped: bool,
}

impl Panel {
    /// Every coordinate that must be in view along an `axis`.
    pub fn coordinates(&self, axis: usize) -> Vec<f64> {
        let mut all =
            self.image.as_ref().map_or(Vec::new(), |image| image.edges(axis, self.is_log[axis]));
        for series in &self.series {
            all.extend(series.points.iter().map(|point| point[axis]));
            if axis == 1 {
                let bars = series.points.iter().zip(&series.errors);
                all.extend(bars.flat_map(|(&[_, y], error)| [y - error, y + error]));
            }
        }
        all
    }
}

impl Image {
    /// The boundaries of the cells along an `axis`, halfway between their centres on the page.
    pub fn edges(&self, axis: usize, is_log: bool) -> Vec<f64> {
        let centres = &self.centres[axis];
        match is_log && centres.iter().all(|&centre| centre > 0.0) {
            true => {
                let logarithms = Vec::from_iter(centres.iter().map(|centre| centre.ln()));
                halfway(&logarithms).into_iter().map(f64::exp).collect()
            }
            false => halfway(centres),
        }
    }
}

fn halfway(centres: &[f64]) -> Vec<f64> {
    let inner = Vec::from_iter(centres.windows(2).map(|pair| pair[0].midpoint(pair[1])));
    let (first, last) = (centres[0], centres[centres.len() - 1]);
    let before = inner.first().map_or(first - 0.5, |edge| first - (edge - first));
    let after = inner.last().map_or(last + 0.5, |edge| last + (last - edge));
    [vec![before], inner, vec![after]].concat()
}
