//! Drawing one panel with plotters.

use super::clip::Window;
use super::panel::{Image, Panel, Series};
use super::scale::{Scale, Ticked};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::colors::colormaps::ViridisRGB;
use plotters::style::register_font;
use std::sync::Once;

pub(super) type Drawn<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;
type Chart<'a, B> = ChartContext<'a, B, Cartesian2d<Ticked, Ticked>>;

/// The font is built in. An SVG only names it, so its name has a fallback.
const FONT: &str = "DejaVu Sans, sans-serif";
/// In pixels.
const MARGIN: u32 = 12;
const BELOW: u32 = 44;
const TITLE: u32 = 28;
const COLOUR_BAR: u32 = 130;
const LEAST_SIDE: u32 = 16;

/// From Okabe and Ito's palette, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

fn font(size: u32) -> FontDesc<'static> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| {
        let outcome = register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
        assert!(outcome.is_ok(), "the built-in font is valid");
    });
    (FONT, size).into_font()
}

/// XML has no way to write most control characters.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}'), " ")
}

/// The room for an axis's name and its labels. Most need the least, which lines up stacked panels.
fn beside(axis: &Ticked) -> u32 {
    26 + 8 * axis.widest().max(6) as u32
}

/// Everything is drawn `zoom` times its size.
pub(super) fn draw<B: DrawingBackend>(
    panel: &Panel,
    area: &DrawingArea<B, Shift>,
    zoom: u32,
) -> Drawn<B> {
    let [width, height] = <[u32; 2]>::from(area.dim_in_pixel()).map(|side| side / zoom);
    let top = MARGIN + TITLE * u32::from(!panel.title.is_empty());
    let (right, margin) =
        if panel.image.is_some() { (COLOUR_BAR, 0.0) } else { (2 * MARGIN, 0.04) };
    let [mut x, mut y] = [0, 1].map(|axis| {
        let (values, is_log) = (panel.coordinates(axis), panel.is_log[axis]);
        match panel.ranges[axis] {
            Some(ends) => Scale::between(ends, &values, is_log),
            None => Scale::around(&values, is_log, margin),
        }
    });
    [x.counts, y.counts] = panel.counts;
    y.is_flipped |=
        panel.ranges[1].is_none() && panel.image.as_ref().is_some_and(|image| image.is_flipped);

    let rows = |length: u32| length as usize / 40;
    let left = MARGIN + beside(&y.ticked(rows(height)));
    let mut sides =
        [width.saturating_sub(left + right), height.saturating_sub(top + BELOW + MARGIN)];
    if sides.iter().any(|&side| side < LEAST_SIDE) {
        return Err(DrawingAreaErrorKind::LayoutError);
    }
    if let Some(aspect) = panel.aspect {
        let aspect = if panel.is_log.contains(&true) { 1.0 } else { aspect };
        let halves = [x.half_span(), aspect * y.half_span()];
        let pixel = f64::max(halves[0] / f64::from(sides[0]), halves[1] / f64::from(sides[1]));
        if panel.image.is_some() {
            sides = halves.map(|half| ((half / pixel).round() as u32).max(LEAST_SIDE));
        }
        x = x.with_half_span(pixel * f64::from(sides[0]));
        y = y.with_half_span(pixel * f64::from(sides[1]) / aspect);
    }
    let area = area
        .clone()
        .shrink((0, 0), (zoom * (left + sides[0] + right), zoom * (top + sides[1] + BELOW)));
    let corner = ((zoom * left) as i32, (zoom * MARGIN) as i32);
    area.draw(&Text::new(printable(&panel.title), corner, font(19 * zoom)))?;

    let columns = sides[0] as usize / (40 + 9 * x.ticked(8).widest());
    let mut chart = ChartBuilder::on(&area.margin(zoom * top, 0, zoom * MARGIN, zoom * right))
        .x_label_area_size(zoom * BELOW)
        .y_label_area_size(zoom * (left - MARGIN))
        .build_cartesian_2d(x.ticked(columns), y.ticked(rows(sides[1])))?;
    let [across, up] = [0, 1].map(|axis| printable(&[x, y][axis].described(&panel.labels[axis])));
    let mut mesh = chart.configure_mesh();
    mesh.bold_line_style(BLACK.mix(0.08).stroke_width(zoom)).axis_style(BLACK.stroke_width(zoom));
    mesh.label_style(font(15 * zoom))
        .axis_desc_style(font(17 * zoom))
        .set_all_tick_mark_size(4 * zoom);
    mesh.x_desc(across).y_desc(up).draw()?;

    let window = Window([x, y]);
    if let Some(image) = &panel.image {
        let colours = Scale::around(&image.values, false, 0.0);
        draw_image(&mut chart, image, panel.is_log, colours, (window, sides))?;
        let strip =
            area.margin(zoom * top, zoom * BELOW, zoom * (left + sides[0] + MARGIN), zoom * MARGIN);
        draw_colour_bar(
            &strip,
            &colours.described(&image.label),
            colours.ticked(rows(sides[1])),
            zoom,
        )?;
    }
    for (series, &colour) in panel.series.iter().zip(COLOURS.iter().cycle()) {
        draw_series(&mut chart, series, colour, window, zoom)?;
    }
    if panel.series.iter().any(|series| !series.label.is_empty()) {
        let mut legend = chart.configure_series_labels();
        legend.position(emptiest_corner(panel, x, y)).label_font(font(15 * zoom));
        legend.margin(8 * zoom).legend_area_size(28 * zoom);
        legend.background_style(WHITE.mix(0.85)).border_style(BLACK.mix(0.3)).draw()?;
    }
    Ok(())
}

fn draw_series<'a, B: DrawingBackend + 'a>(
    chart: &mut Chart<'a, B>,
    series: &Series,
    colour: RGBColor,
    window: Window,
    zoom: u32,
) -> Drawn<B> {
    let (thin, thick, radius) =
        (colour.stroke_width(zoom), colour.stroke_width(zoom + 1), 3 * zoom);
    let is_shown = |point| window.shares(point).is_some();
    let bars = series.points.iter().zip(&series.errors).filter(|&(&[x, y], error)| {
        let is_in_view = window.meets(0, [x; 2]) && window.meets(1, [y - error, y + error]);
        is_shown([x, y]) && error.is_finite() && is_in_view
    });
    chart.draw_series(
        bars.map(|(&[x, y], error)| PathElement::new([(x, y - error), (x, y + error)], thin)),
    )?;

    // In a bitmap, a thick path cancels itself where it crosses itself, so it goes piece by piece.
    let lines = if series.is_line { window.paths(&series.points) } else { Vec::new() };
    let pieces = lines.iter().flat_map(|run| run.windows(if zoom > 1 { 2 } else { run.len() }));
    let path = |run: &[[f64; 2]]| Vec::from_iter(run.iter().map(|&point| point.into()));
    chart.draw_series(pieces.map(|run| PathElement::new(path(run), thick)))?;
    let runs = series.points.split(|&point| !is_shown(point));
    let dots = runs.filter(|run| !series.is_line || run.len() == 1).flatten();
    let dots = dots.filter(|&&point| window.contains(point));
    let drawn =
        chart.draw_series(dots.map(|&[x, y]| Circle::new((x, y), radius, colour.filled())))?;

    if !series.label.is_empty() {
        let (entry, half) = (drawn.label(printable(&series.label)), 10 * zoom as i32);
        if series.is_line {
            entry.legend(move |(x, y)| PathElement::new([(x, y), (x + 2 * half, y)], thick));
        } else {
            entry.legend(move |(x, y)| Circle::new((x + half, y), radius, colour.filled()));
        }
    }
    Ok(())
}

fn emptiest_corner(panel: &Panel, x: Scale, y: Scale) -> SeriesLabelPosition {
    use SeriesLabelPosition::{LowerLeft, LowerRight, UpperLeft, UpperRight};
    let crowd = |across: f64, up: f64| {
        let is_near = |scale: Scale, value: f64, end: f64| {
            let end = if scale.is_flipped { 1.0 - end } else { end };
            scale.share(value).is_some_and(|share| (share - end).abs() < 0.3)
        };
        let points = panel.series.iter().flat_map(|series| &series.points);
        points.filter(|point| is_near(x, point[0], across) && is_near(y, point[1], up)).count()
    };
    let corners = [
        (UpperRight, 1.0, 1.0),
        (UpperLeft, 0.0, 1.0),
        (LowerRight, 1.0, 0.0),
        (LowerLeft, 0.0, 0.0),
    ];
    corners
        .into_iter()
        .min_by_key(|&(_, across, up)| crowd(across, up))
        .map_or(UpperRight, |corner| corner.0)
}

/// Cells that are smaller than a pixel are averaged in blocks. A block with no finite one stays blank.
fn draw_image<B: DrawingBackend>(
    chart: &mut Chart<B>,
    image: &Image,
    is_log: [bool; 2],
    colours: Scale,
    (window, sides): (Window, [u32; 2]),
) -> Drawn<B> {
    let [x, y] = [0, 1].map(|axis| image.edges(axis, is_log[axis]));
    let blocks = |axis: usize| {
        let edges = [&x, &y][axis];
        let mut seen =
            (1..edges.len()).filter(|&at| window.meets(axis, [edges[at - 1], edges[at]]));
        let (first, end) =
            seen.next().map_or((0, 0), |at| (at - 1, seen.next_back().unwrap_or(at)));
        let block = (end - first).div_ceil(sides[axis] as usize).max(1);
        (first..end).step_by(block).map(move |start| start..end.min(start + block))
    };
    let cells = blocks(1).flat_map(|rows| blocks(0).map(move |columns| (rows.clone(), columns)));
    let cells = cells.filter_map(|(rows, columns)| {
        let values =
            rows.clone().flat_map(|row| &image.values[row * (x.len() - 1)..][columns.clone()]);
        let shares = values.filter_map(|&value| colours.share(value)).map(|share| (share, 1.0));
        let (sum, count) = shares.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        let colour = ViridisRGB::get_color(sum / count);
        Some(Rectangle::new(
            [(x[columns.start], y[rows.start]), (x[columns.end], y[rows.end])],
            colour.filled(),
        ))
    });
    chart.draw_series(cells).map(drop)
}

fn draw_colour_bar<B: DrawingBackend>(
    area: &DrawingArea<B, Shift>,
    label: &str,
    scale: Ticked,
    zoom: u32,
) -> Drawn<B> {
    const BANDS: u32 = 64;
    let std::ops::Range { start, end } = plotters::coord::ranged1d::Ranged::range(&scale);
    let mut chart = ChartBuilder::on(area)
        .right_y_label_area_size(zoom * (COLOUR_BAR - 3 * MARGIN))
        .build_cartesian_2d(0..1, scale)?;
    let mut mesh = chart.configure_mesh();
    mesh.label_style(font(15 * zoom))
        .axis_desc_style(font(17 * zoom))
        .set_all_tick_mark_size(4 * zoom);
    mesh.disable_mesh().y_desc(printable(label)).draw()?;
    let level = |band: u32| f64::from(band) / f64::from(BANDS);
    let value = |band: u32| start * (1.0 - level(band)) + end * level(band);
    let band = |band: u32| {
        let colour = ViridisRGB::get_color(level(band).midpoint(level(band + 1)));
        Rectangle::new([(0, value(band)), (1, value(band + 1))], colour.filled())
    };
    chart.draw_series((0..BANDS).map(band)).map(drop)
}
