//! Reads a table of planet positions, as a text editor or a spreadsheet may have saved it.
//!
//! The bundled one is from JPL's DE423 ephemeris (Folkner, 2010): ICRF axes, Julian years, and
//! positions relative to the barycentre of the Sun and the four inner planets.

use covector::Array;
use covector::io::csv::Reader;
use covector::tree::Record;
use covector::types::Unitful;
use covector::units::*;
use std::path::Path;

const BODIES: [&str; 3] = ["jupiter", "saturn", "uranus"];
/// Fewer epochs give fewer numbers than the fit has unknowns.
const FEWEST_EPOCHS: usize = 4;

pub struct Table {
    pub start: Time,
    pub interval: Time,
    pub epochs: usize,
    /// For each of Jupiter, Saturn and Uranus, an array of shape `[epochs, 3]`.
    pub positions: Vec<Length>,
}

/// The file's columns, with their rows in any order.
#[derive(Record)]
struct Columns {
    line: Vec<i64>,
    body: Vec<String>,
    epoch: Unitful,
    x: Length,
    y: Length,
    z: Length,
}

struct Row {
    line: i64,
    year: f64,
    metres: [f64; 3],
}

/// Years are kept to four digits, which bounds the length of the integration.
pub fn parse_year(text: &str) -> Result<f64, String> {
    let year = text.parse().ok().filter(|year| (0.0..10_000.0).contains(year));
    year.ok_or_else(|| format!("{text:?} is not a year from 0 to 9999"))
}

fn reader() -> Reader {
    Reader::new().unit("epoch", YEAR).alias("a", YEAR).ignore_other_columns().line_numbers("line")
}

impl Table {
    pub fn bundled() -> Result<Self, String> {
        let columns = reader().parse(include_str!("positions_1800_1846.csv"));
        Self::new(&columns.map_err(|error| error.to_string())?)
    }

    pub fn read(path: &Path) -> Result<Self, String> {
        let columns = reader().read(path).map_err(|error| error.to_string())?;
        Self::new(&columns).map_err(|problem| format!("{}: {problem}", path.display()))
    }

    fn new(columns: &Columns) -> Result<Self, String> {
        let mut rows = columns.by_body()?;
        rows.iter_mut().for_each(|rows| rows.sort_by(|a, b| a.year.total_cmp(&b.year)));
        let (start, interval) = even_epochs(&rows)?;
        let positions = |rows: &Vec<Row>| {
            Array::from_vec([rows.len(), 3], rows.iter().flat_map(|row| row.metres).collect()) * M
        };
        let (epochs, positions) = (rows[0].len(), rows.iter().map(positions).collect());
        Ok(Self { start: start * YEAR, interval: interval * YEAR, epochs, positions })
    }
}

impl Columns {
    /// The rows of each of the [`BODIES`].
    fn by_body(&self) -> Result<[Vec<Row>; 3], String> {
        // An epoch is a date: days or seconds would count from some other origin.
        let unit = self.epoch.unit();
        let years = self.epoch.value_in(YEAR).ok().filter(|_| unit.si_value() == YEAR.si_value());
        let years =
            years.ok_or_else(|| format!("`epoch` must be in years, not `{unit}`"))?.to_vec();
        let axes = [&self.x, &self.y, &self.z].map(|axis| axis.value_in(M).to_vec());

        let mut rows: [Vec<Row>; 3] = Default::default();
        for (i, (&line, name)) in self.line.iter().zip(&self.body).enumerate() {
            let at = |problem| format!("line {line}: {problem}");
            let body = BODIES.iter().position(|body| name.trim().eq_ignore_ascii_case(body));
            let body =
                body.ok_or_else(|| at(format!("{name:?} is not Jupiter, Saturn or Uranus")))?;
            let metres = axes.each_ref().map(|axis| axis[i]);
            if let Some((axis, x)) = "xyz".chars().zip(metres).find(|(_, x)| !x.is_finite()) {
                return Err(at(format!("`{axis}` is {x}, which is not a finite number")));
            }
            let year = parse_year(&years[i].to_string()).map_err(at)?;
            rows[body].push(Row { line, year, metres });
        }
        Ok(rows)
    }
}

/// The first year and the interval, if every body has one row at each of the same even steps.
fn even_epochs(bodies: &[Vec<Row>; 3]) -> Result<(f64, f64), String> {
    const SLACK: f64 = 1e-9;
    for (rows, body) in bodies.iter().zip(BODIES) {
        if let Some([first, second]) = rows.array_windows().find(|[a, b]| b.year - a.year < SLACK) {
            return Err(format!(
                "lines {} and {} both give {body} in {}",
                first.line, second.line, first.year
            ));
        }
        if rows.len() < FEWEST_EPOCHS {
            return Err(format!(
                "{body} has {} rows, and needs at least {FEWEST_EPOCHS}",
                rows.len()
            ));
        }
    }
    let longest = bodies.iter().max_by_key(|rows| rows.len()).expect("there are three");
    let start = longest[0].year;
    let interval =
        longest.array_windows().map(|[a, b]| b.year - a.year).fold(f64::INFINITY, f64::min);
    for (rows, body) in bodies.iter().zip(BODIES) {
        let years = (0..longest.len()).map(|step| start + step as f64 * interval);
        let absent = |&(step, year): &(usize, f64)| {
            rows.get(step).is_none_or(|row| (row.year - year).abs() > SLACK)
        };
        if let Some((_, year)) = years.enumerate().find(absent) {
            return Err(format!(
                "{body} has no row for {year}; all three need the same evenly spaced epochs"
            ));
        }
    }
    Ok((start, interval))
}
