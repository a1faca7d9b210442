//! Plots, read back from their SVG and their pixels.

use crate::harness::failure;
use covector::Array;
use covector::plot::{Figure, Plot};
use covector::units::*;
use std::path::PathBuf;

fn path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// It is saved as a PNG too.
fn svg(name: &str, figure: impl Into<Figure>) -> String {
    let figure = figure.into();
    for extension in ["png", "svg"] {
        figure.save(path(name).with_extension(extension)).unwrap();
    }
    std::fs::read_to_string(path(name).with_extension("svg")).unwrap()
}

fn attribute(element: &str, name: &str) -> f64 {
    let (_, rest) = element.split_once(&format!(" {name}=\"")).unwrap();
    rest.split('"').next().unwrap().parse().unwrap()
}

/// Each text, and where it is.
fn texts(svg: &str) -> Vec<(&str, [f64; 2])> {
    let text = |element| {
        let (tag, rest) = str::split_once(element, '>').unwrap();
        (rest.split("</text>").next().unwrap().trim(), ["x", "y"].map(|axis| attribute(tag, axis)))
    };
    svg.split("<text").skip(1).map(text).collect()
}

fn place(svg: &str, text: &str) -> [f64; 2] {
    let found = texts(svg).into_iter().find(|found| found.0 == text);
    found.unwrap_or_else(|| panic!("{text:?} is not in {:?}", texts(svg))).1
}

fn dots(svg: &str) -> Vec<[f64; 2]> {
    svg.split("<circle").skip(1).map(|dot| ["cx", "cy"].map(|axis| attribute(dot, axis))).collect()
}

#[test]
fn a_point_is_at_its_ticks_in_the_units_of_the_axes() {
    let (time, length) = (Array::from([0.0, 0.004, 0.01]) * S, Array::from([1e3, 3e5, 1e7]) * M);
    let svg =
        svg("ticks", Plot::new(("time", MS), ("range", KM)).log_y().points("", &time, &length));
    assert_eq!(dots(&svg)[2], [place(&svg, "10")[0], place(&svg, "10⁴")[1]]);
    assert_eq!(dots(&svg)[0], [place(&svg, "0")[0], place(&svg, "10⁰")[1]]);
    assert!(place(&svg, "time [ms]")[1] > place(&svg, "range [km]")[1]);
}

#[test]
fn a_fit_shows_the_data_less_the_model() {
    let (time, seen) = (Array::from([0.0, 1.0, 2.0]) * S, Array::from([1.0, 0.0, 4.0]) * VOLT);
    let plot = Plot::new(("time", S), ("signal", VOLT)).title("A ramp");
    let svg = svg("fit", plot.fit(&time, &seen, &(0.5 * VOLT), |t| t * (2.0 * VOLT / S)));
    // The residuals are 1, −2 and 0.
    let residuals = dots(&svg).split_off(4);
    assert_eq!(residuals[1][1], place(&svg, "−2")[1]);
    assert!(
        residuals[0][1] < residuals[2][1] && place(&svg, "residual [V]")[1] > place(&svg, "fit")[1]
    );
}

#[test]
fn convergence_is_logarithmic_where_it_can_be() {
    let plot =
        |history: [f64; 3]| svg("convergence", Plot::convergence("loss", &Array::from(history)));
    assert!(plot([1.0, 1e-8, 0.0]).contains("10⁻⁸") && plot([1.0, -1.0, -2.0]).contains("−2.0"));
}

#[test]
fn a_matrix_has_its_first_row_on_top_and_blanks_for_nan() {
    let values = Array::from([[0.0, f64::NAN], [300.0, 300.0]]) * KELVIN;
    assert!(svg("matrix", Plot::matrix(("heat", KELVIN), &values)).contains("heat [K]"));
    let file = std::io::Cursor::new(std::fs::read(path("matrix.png")).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    reader.next_frame(&mut pixels).unwrap();
    let at = |x: usize, y: usize| &pixels[3 * (720 * y + x)..][..3];
    assert_eq!([at(150, 90), at(360, 90), at(150, 300)], [[68, 1, 84], [255; 3], [254, 232, 37]]);
}

#[test]
fn a_fast_model_is_drawn_with_all_its_cycles() {
    let x = <Array>::linspace(0.0, 1000.0, 3000);
    let model = |x: &Array| (3.0 * x).sin();
    let svg = svg("fast", Plot::new("x", "y").fit(&x, &model(&x), &Array::scalar(0.1), model));
    let paths = svg.split(" points=\"").map(|rest| rest.split('"').next().unwrap());
    let curve = paths.skip(1).max_by_key(|path| path.len()).unwrap();
    let heights = curve.split_whitespace().map(|point| point.split(',').nth(1).unwrap());
    let middle = place(&svg, "0.0")[1];
    let mut sides = Vec::from_iter(heights.map(|height| height.parse::<f64>().unwrap() < middle));
    sides.dedup();
    assert!(sides.len().abs_diff(955) <= 1, "{}", sides.len());
}

#[test]
fn equal_scales_look_through_prefixes() {
    let (x, y) = (Array::from([0.0, 1.0]) * KM, Array::from([0.0, 1.0]) * KM);
    let dots =
        dots(&svg("equal", Plot::new(("x", KM), ("y", M)).equal_scales().points("", &x, &y)));
    let [across, up] = [dots[1][0] - dots[0][0], dots[0][1] - dots[1][1]];
    assert!(across > 300.0 && (across - up).abs() <= 2.0, "{dots:?}");
}

#[test]
fn an_image_keeps_its_cells_on_a_logarithmic_axis_and_among_nans() {
    let cells = |svg: String| {
        let cells = svg.split("<rect").filter(|cell| cell.contains("#440154"));
        Vec::from_iter(cells.map(|cell| attribute(cell, "width")))
    };
    let (x, values) = (Array::from([1.0, 10.0, 100.0]), Array::from([[0.0, 1.0, 0.0]]));
    let plot = Plot::new("x", "y").log_x().image("z", &x, &<Array>::zeros([1]), &values);
    let widths = cells(svg("log", plot));
    assert!(widths[0] > 100.0 && (widths[0] - widths[1]).abs() <= 1.0, "{widths:?}");

    let mut values = [0.0, f64::NAN].repeat(500);
    values[0] = 1.0;
    let (x, values) = (<Array>::arange(1000), Array::from_vec([1, 1000], values));
    let plot = Plot::new("x", "y").image("z", &x, &<Array>::zeros([1]), &values);
    assert!(cells(svg("nans", plot)).len() > 300);
}

#[test]
fn any_range_gets_ticks_that_differ() {
    let ranges = [
        [5.0, 5.0],
        [0.0, 0.0],
        [1.7e9, 1.7e9 + 1e-3],
        [-1.7e308, 1.7e308],
        [1e-320, 2e-320],
        [1.0, 1.0 + 2e-16],
    ];
    for values in
        ranges.into_iter().chain([[f64::NAN, f64::INFINITY], [1e-300, 1e300], [2.0, 90.0]])
    {
        for is_log in [false, true] {
            let plot = Plot::new("x", "y").line("", &Array::from([7e3, 8e3]), &Array::from(values));
            let svg = svg("range", if is_log { plot.log_y() } else { plot });
            let left = place(&svg, "7000")[0];
            let mut labels = Vec::from_iter(
                texts(&svg)
                    .into_iter()
                    .filter(|(text, [x, _])| *x < left && !["", "y"].contains(text)),
            );
            let count = labels.len();
            labels.dedup_by_key(|label| label.0);
            assert!(count >= 2 && labels.len() == count, "{values:?}: {labels:?}");
        }
    }
}

#[test]
fn a_narrow_scan_is_shown_from_an_offset() {
    let frequency = (429_228_004_229_853.0 + Array::linspace(0.0, 40.0, 5)) * HERTZ;
    let height = <Array>::arange(5) + 0.5;
    let drawn = svg("scan", Plot::new(("f", HERTZ), "y").points("", &frequency, &height));
    place(&drawn, "f [Hz] − 4.292280042298e14");
    let ([left, _], [right, _]) = (place(&drawn, "60"), place(&drawn, "90"));
    for (dot, hertz) in dots(&drawn).into_iter().zip([53.0, 63.0, 73.0, 83.0, 93.0]) {
        assert!((dot[0] - left - (right - left) * (hertz - 60.0) / 30.0).abs() < 2.0, "{dot:?}");
    }
    let terahertz = HERTZ.scaled("THz", 1e12);
    let drawn = svg("scan", Plot::new("x", ("f", terahertz)).points("", &height, &-frequency));
    place(&drawn, "f [THz] + 429.2280042298");
    assert!(dots(&drawn)[4][1] - dots(&drawn)[0][1] > 300.0);
}

#[test]
fn a_range_cuts_off_what_lies_outside() {
    let (x, y) = (Array::from([0.0, 2.0, 10.0]) * KM, Array::from([0.0, 0.0, 80.0]));
    let plot = Plot::new(("x", KM), "y").x_range(1000.0 * M, 5.0 * KM).y_range(20.0, -10.0);
    let drawn = svg("cut", plot.points("", &x, &y).line("", &x, &y));
    let at = |x: &str, y: &str| [place(&drawn, x)[0], place(&drawn, y)[1]];
    assert_eq!(dots(&drawn), [at("2.0", "0")]);
    assert!(at("2.0", "20")[1] > at("2.0", "0")[1]);
    let corners =
        [at("1.0", "0"), at("2.0", "0"), at("4.0", "20")].map(|[x, y]| format!("{x},{y} "));
    assert!(drawn.contains(&format!("points=\"{}\"", corners.concat())), "{corners:?} in {drawn}");
    assert!(failure(|| Plot::new("x", "y").x_range(1.0, f64::NAN)).contains("one finite number"));
}

#[test]
fn text_stays_text() {
    let (x, markup) = (<Array>::arange(3), "<b>&\"x\"\u{1}</text>");
    let svg = svg("text", Plot::new(markup, "y").title(markup).line(markup, &x, &x));
    assert_eq!(svg.matches("&lt;b&gt;&amp;&quot;x&quot; &lt;/text&gt;").count(), 3, "{svg}");
}

#[test]
fn what_cannot_be_drawn_is_an_error() {
    let (plot, x) = (|| Plot::new("x", "y"), <Array>::arange(3));
    assert!(failure(|| plot().line("", &x, &Array::zeros([4]))).contains("shapes [3] and [4]"));
    let message =
        failure(|| plot().image("z", &x, &Array::from([0.0, 0.0]), &<Array>::zeros([2, 3])));
    assert!(message.contains("rise or fall") && message.contains(file!()), "{message}");
    for (size, name, expected) in [
        (500, "a.jpg", "a.jpg: a figure's name must end in .png or .svg"),
        (9000, "a.png", "from 64 to 4096 pixels"),
        (64, "a.png", "too small for its plots"),
        (500, "absent/a.png", "absent/a.png: "),
    ] {
        let message = plot().size(size, size).save(path(name)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
