//! The typed front: arrays with units go in, and a [`Panel`] comes out.

use super::panel::{Image, Panel, Series};
use super::{Axis, Figure};
use crate::array::{Array, Float, Operand};
use crate::error::{Result, wrong_argument, wrong_shape};
use crate::hi::numbers;
use crate::unit::{One, Unit};
use std::fmt::{self, Debug, Formatter};
use std::panic::Location;
use std::path::Path;

/// A fitted model is drawn at each of the data, and at so many even steps: four for each, if that is within.
const CURVE: std::ops::RangeInclusive<usize> = 500..=20_000;

/// Lines and points on one pair of axes, of units `X` and `Y`.
///
/// A series with an empty label stays out of the legend. A point that is not finite, or not positive
/// on a logarithmic axis, leaves a gap.
#[must_use]
pub struct Plot<X, Y> {
    x: Axis<X>,
    y: Axis<Y>,
    panel: Panel,
}

impl<Y: Unit> Plot<One, Y> {
    /// The `history` of a solver's report, on a logarithmic axis unless some of it is negative.
    #[track_caller]
    pub fn convergence(value: impl Into<Axis<Y>>, history: &Array<f64, Y>) -> Self {
        let mut plot =
            Self::new("iteration", value).line("", &<Array>::arange(history.len()), history);
        plot.panel.counts[0] = true;
        let values = plot.panel.coordinates(1);
        plot.panel.is_log[1] = values.iter().all(|&y| y >= 0.0) && values.iter().any(|&y| y > 0.0);
        plot
    }
}

impl<X: Unit, Y: Unit> Plot<X, Y> {
    /// With nothing on it yet.
    pub fn new(x: impl Into<Axis<X>>, y: impl Into<Axis<Y>>) -> Self {
        let (x, y) = (x.into(), y.into());
        Self { panel: Panel { labels: [x.label(), y.label()], ..Panel::default() }, x, y }
    }

    /// The text above it.
    pub fn title(mut self, title: &str) -> Self {
        self.panel.title = title.into();
        self
    }

    /// Makes the x axis logarithmic.
    pub fn log_x(mut self) -> Self {
        self.panel.is_log[0] = true;
        self
    }

    /// Makes the y axis logarithmic.
    pub fn log_y(mut self) -> Self {
        self.panel.is_log[1] = true;
        self
    }

    /// Shows x from `left` to `right`, which may be the smaller, and cuts off what lies outside.
    ///
    /// # Panics
    /// Unless they are single finite numbers that differ.
    #[track_caller]
    pub fn x_range(
        mut self,
        left: impl Operand<f64, Unit = X>,
        right: impl Operand<f64, Unit = X>,
    ) -> Self {
        self.panel.ranges[0] = Some(self.x.ends(left, right));
        self
    }

    /// The same as [`x_range`](Self::x_range) for y.
    #[track_caller]
    pub fn y_range(
        mut self,
        bottom: impl Operand<f64, Unit = Y>,
        top: impl Operand<f64, Unit = Y>,
    ) -> Self {
        self.panel.ranges[1] = Some(self.y.ends(bottom, top));
        self
    }

    /// Adds a line through these points, in their order.
    ///
    /// # Panics
    /// Unless `x` and `y` have one axis, of the same length.
    #[track_caller]
    pub fn line<E: Float>(self, label: &str, x: &Array<E, X>, y: &Array<E, Y>) -> Self {
        self.with(label, true, x, y, Vec::new())
    }

    /// Adds a dot at each point. It panics as [`line`](Self::line) does.
    #[track_caller]
    pub fn points<E: Float>(self, label: &str, x: &Array<E, X>, y: &Array<E, Y>) -> Self {
        self.with(label, false, x, y, Vec::new())
    }

    /// Adds [`points`](Self::points) with bars from `y − sigma` to `y + sigma`. There may be one
    /// `sigma` for all.
    #[track_caller]
    pub fn error_bars<E: Float>(
        self,
        label: &str,
        x: &Array<E, X>,
        y: &Array<E, Y>,
        sigma: &Array<impl Float, Y>,
    ) -> Self {
        if !(sigma.shape().is_empty() || sigma.shape() == y.shape()) {
            wrong_shape(
                "plot",
                &[y.shape(), sigma.shape()],
                "there must be one σ, or one for each y",
            );
        }
        let errors = self.y.read(sigma).into_iter().cycle().take(y.len()).collect();
        self.with(label, false, x, y, errors)
    }

    /// Adds data with [`error_bars`](Self::error_bars) and the curve of a `model`, above a panel of
    /// the residuals, which are the data less the model.
    #[track_caller]
    pub fn fit<E: Float>(
        self,
        x: &Array<E, X>,
        y: &Array<E, Y>,
        sigma: &Array<impl Float, Y>,
        model: impl Fn(&Array<E, X>) -> Array<E, Y>,
    ) -> Figure {
        let is_log = self.panel.is_log[0];
        let mut below = Plot::new((&*self.x.name, self.x.unit), ("residual", self.y.unit));
        (below.panel.is_log[0], below.panel.ranges[0]) = (is_log, self.panel.ranges[0]);
        let above = self.error_bars("data", x, y, sigma);

        let mut known = numbers(x, Location::caller()).concat();
        known.retain(|&x| x.is_finite() && (x > 0.0 || !is_log));
        let [low, high] = [f64::min, f64::max].map(|end| known.iter().copied().fold(f64::NAN, end));
        let steps = (4 * known.len()).clamp(*CURVE.start(), *CURVE.end());
        known.extend((1..steps).map(|i| i as f64 / steps as f64).map(|share| match is_log {
            true => low.powf(1.0 - share) * high.powf(share),
            false => low * (1.0 - share) + high * share,
        }));
        known.sort_by(f64::total_cmp);
        let [along, ends] =
            [known, vec![low, high]].map(|x| Array::<f64>::from(x).cast::<E>().retyped());
        let curve = model(&along).broadcast([along.len()]);
        let below = below.error_bars("", x, &(y - model(x)), sigma);
        let below = below.line("", &ends, &Array::zeros([2]));
        Figure::stacked([(5, above.line("fit", &along, &curve).into()), (3, below.into())])
    }

    /// Adds a picture of `values[[row, column]]` under the rest, with a colour bar. `x` has the centre
    /// of each column, and `y` that of each row.
    ///
    /// # Panics
    /// Unless the shapes agree and are not empty, and `x` and `y` each rise or fall throughout.
    #[track_caller]
    pub fn image<E: Float, Z: Unit>(
        mut self,
        colour: impl Into<Axis<Z>>,
        x: &Array<impl Float, X>,
        y: &Array<impl Float, Y>,
        values: &Array<E, Z>,
    ) -> Self {
        let shapes = [x.shape(), y.shape(), values.shape()];
        if !matches!(shapes, [[n], [m], [rows, columns]] if (m, n) == (rows, columns) && m * n > 0)
        {
            wrong_shape(
                "image",
                &shapes,
                "it needs a matrix, with an x for each column and a y for each row",
            );
        }
        let (colour, centres) = (colour.into(), [self.x.read(x), self.y.read(y)]);
        let is_ordered =
            |x: &Vec<f64>| x.is_sorted_by(|a, b| a < b) || x.is_sorted_by(|a, b| a > b);
        if !centres.iter().all(|x| is_ordered(x) && x.iter().all(|x| x.is_finite())) {
            wrong_argument(
                "image",
                "needs coordinates that are finite, and rise or fall throughout",
            );
        }
        let (label, values) = (colour.label(), colour.read(values));
        self.panel.image = Some(Image { label, centres, values, is_flipped: false });
        self
    }

    /// [`Figure::beside`].
    pub fn beside(self, other: impl Into<Figure>) -> Figure {
        Figure::from(self).beside(other)
    }

    /// [`Figure::above`].
    pub fn above(self, other: impl Into<Figure>) -> Figure {
        Figure::from(self).above(other)
    }

    /// [`Figure::size`].
    pub fn size(self, width: u32, height: u32) -> Figure {
        Figure::from(self).size(width, height)
    }

    /// [`Figure::save`], at the default size.
    ///
    /// # Errors
    /// As for [`Figure::save`].
    pub fn save(self, path: impl AsRef<Path>) -> Result<()> {
        Figure::from(self).save(path)
    }

    #[track_caller]
    fn with<E: Float>(
        mut self,
        label: &str,
        is_line: bool,
        x: &Array<E, X>,
        y: &Array<E, Y>,
        errors: Vec<f64>,
    ) -> Self {
        if x.shape().len() != 1 || x.shape() != y.shape() {
            wrong_shape(
                "plot",
                &[x.shape(), y.shape()],
                "x and y need one axis, of the same length",
            );
        }
        let points = self.x.read(x).into_iter().zip(self.y.read(y)).map(Into::into).collect();
        self.panel.series.push(Series { label: label.into(), is_line, points, errors });
        self
    }
}

impl<U: Unit> Plot<U, U> {
    /// Gives a quantity the same length along both axes, so that a circle is round.
    pub fn equal_scales(mut self) -> Self {
        self.panel.aspect = Some(self.y.unit.si_value() / self.x.unit.si_value());
        self
    }
}

impl Plot<One, One> {
    /// An [`image`](Self::image) of a matrix as it is written: with square cells, and row 0 on top.
    #[track_caller]
    pub fn matrix<E: Float, Z: Unit>(colour: impl Into<Axis<Z>>, values: &Array<E, Z>) -> Self {
        let &[rows, columns] = values.shape() else {
            wrong_shape("matrix", &[values.shape()], "it needs two axes");
        };
        let (x, y) = (<Array>::arange(columns), <Array>::arange(rows));
        let mut plot = Self::new("column", "row").equal_scales().image(colour, &x, &y, values);
        plot.panel.counts = [true; 2];
        plot.panel.image.iter_mut().for_each(|image| image.is_flipped = true);
        plot
    }
}

impl<X, Y> From<Plot<X, Y>> for Figure {
    fn from(plot: Plot<X, Y>) -> Self {
        Self::of(plot.panel)
    }
}

impl<X, Y> Clone for Plot<X, Y> {
    fn clone(&self) -> Self {
        Self { x: self.x.clone(), y: self.y.clone(), panel: self.panel.clone() }
    }
}

impl<X, Y> Debug for Plot<X, Y> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_tuple("Plot").field(&self.panel).finish()
    }
}
