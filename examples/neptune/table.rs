//! Reads a table of planet positions, as a text editor or a spreadsheet may have saved it.
//!
//! The bundled one is from JPL's DE423 ephemeris (Folkner, 2010): ICRF axes, Julian years, and
//! positions relative to the barycentre of the Sun and the four inner planets.

use covector::Array;
use covector::units::*;
use std::io::Read;
use std::path::Path;

const BODIES: [&str; 3] = ["jupiter", "saturn", "uranus"];
const COLUMNS: [&str; 5] = ["body", "epoch", "x", "y", "z"];
const MOST_BYTES: u64 = 16 << 20;
/// Fewer epochs give fewer numbers than the fit has unknowns.
const FEWEST_EPOCHS: usize = 4;

pub struct Table {
    pub start: Time,
    pub interval: Time,
    pub epochs: usize,
    /// For each of Jupiter, Saturn and Uranus, an array of shape `[epochs, 3]`.
    pub positions: Vec<Length>,
}

struct Row {
    line: usize,
    year: f64,
    metres: [f64; 3],
}

/// Where the columns are, and how their numbers are written.
struct Header {
    delimiter: u8,
    width: usize,
    positions: [usize; 5],
    units: [Named<Metre>; 3],
}

/// Years are kept to four digits, which bounds the length of the integration.
pub fn parse_year(text: &str) -> Result<f64, String> {
    let year = text.parse().ok().filter(|year| (0.0..10_000.0).contains(year));
    year.ok_or_else(|| format!("{text:?} is not a year from 0 to 9999"))
}

impl Table {
    pub fn bundled() -> Result<Self, String> {
        Self::parse(include_str!("positions_1800_1846.csv"))
    }

    pub fn read(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
        let table = match read {
            Err(error) => Err(error.to_string()),
            Ok(length) if length as u64 > MOST_BYTES => {
                Err("the table is larger than 16 MiB".into())
            }
            Ok(_) => Self::parse(&decode(&bytes)),
        };
        table.map_err(|problem| format!("{}: {problem}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut lines = (1..)
            .zip(text.lines())
            .filter(|(_, line)| !line.trim_start_matches([' ', '"']).starts_with('#'));
        let header =
            lines.find_map(|(number, line)| Some(Header::parse(line)?.map_err(at(number))));
        let header = header.ok_or(
            "no line has the columns `body`, `epoch [yr]`, `x [km]`, `y [km]` and `z [km]`",
        )??;

        let mut rows: [Vec<Row>; 3] = Default::default();
        for (number, line) in lines {
            let cells = split(line, header.delimiter);
            if cells.iter().any(|cell| !cell.is_empty()) {
                let (body, row) = header.row(number, &cells).map_err(at(number))?;
                rows[body].push(row);
            }
        }
        rows.iter_mut().for_each(|rows| rows.sort_by(|a, b| a.year.total_cmp(&b.year)));
        let (start, interval) = even_epochs(&rows)?;
        let positions = |rows: &Vec<Row>| {
            Array::from_vec([rows.len(), 3], rows.iter().flat_map(|row| row.metres).collect()) * M
        };
        let (epochs, positions) = (rows[0].len(), rows.iter().map(positions).collect());
        Ok(Self { start: start * YEAR, interval: interval * YEAR, epochs, positions })
    }
}

fn at(line: usize) -> impl Fn(String) -> String {
    move |problem| format!("line {line}: {problem}")
}

/// UTF-16 if it has that byte-order mark, and otherwise UTF-8.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xFF, 0xFE, ..] => utf16(u16::from_le_bytes),
        [0xFE, 0xFF, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    text.replace('\u{FEFF}', "")
}

/// The cells of a line, trimmed and in lower case.
fn split(line: &str, delimiter: u8) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .from_reader(line.as_bytes());
    let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
    record.iter().map(|cell| cell.trim().trim_matches('"').trim().to_lowercase()).collect()
}

impl Header {
    /// `None` if the line is not a header.
    fn parse(line: &str) -> Option<Result<Self, String>> {
        let with = |delimiter| {
            let cells = split(line, delimiter);
            let names: Vec<_> = cells.iter().map(|cell| name_and_unit(cell)).collect();
            let positions =
                COLUMNS.map(|column| names.iter().position(|(name, _)| *name == column));
            let positions = positions.into_iter().collect::<Option<Vec<_>>>()?.try_into().ok()?;
            Some(Self::new(delimiter, positions, &names))
        };
        b",;\t|".iter().copied().find_map(with)
    }

    fn new(delimiter: u8, positions: [usize; 5], names: &[(&str, &str)]) -> Result<Self, String> {
        let count = |column: &str| names.iter().filter(|(name, _)| *name == column).count();
        if let Some(column) = COLUMNS.iter().find(|column| count(column) > 1) {
            return Err(format!("there are two columns named `{column}`"));
        }
        let [_, (_, years), x, y, z] = positions.map(|position| names[position]);
        if !["", "a", "yr", "year", "years"].contains(&years) {
            return Err(format!("`epoch` must be in years, not `{years}`"));
        }
        let length = |(name, unit): (&str, &str)| {
            let known = [KM, M, AU].into_iter().find(|known| known.to_string() == unit);
            known.ok_or(format!("`{name}` needs a unit of km, m or au, as in `{name} [km]`"))
        };
        Ok(Self {
            delimiter,
            width: names.len(),
            positions,
            units: [length(x)?, length(y)?, length(z)?],
        })
    }

    /// The body's position in [`BODIES`], and its row.
    fn row(&self, line: usize, cells: &[String]) -> Result<(usize, Row), String> {
        let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        if filled > self.width {
            return Err(format!("it has {filled} cells, and the header has {}", self.width));
        }
        let cell = |column: usize| cells.get(self.positions[column]).map_or("", String::as_str);
        let body = BODIES.iter().position(|body| *body == cell(0));
        let body = body.ok_or_else(|| format!("{:?} is not Jupiter, Saturn or Uranus", cell(0)))?;
        let [year, x, y, z] = [1, 2, 3, 4].map(|column| {
            self.number(cell(column)).map_err(|problem| {
                format!("`{}` is {:?}, {problem}", COLUMNS[column], cell(column))
            })
        });
        let metres = [
            x? * self.units[0].si_value(),
            y? * self.units[1].si_value(),
            z? * self.units[2].si_value(),
        ];
        Ok((body, Row { line, year: parse_year(&year?.to_string())?, metres }))
    }

    /// A comma is a decimal point where it cannot be a separator of cells or of thousands.
    fn number(&self, text: &str) -> Result<f64, &'static str> {
        let mut text = text.replace('−', "-");
        if let Some((whole, fraction)) = text.split_once(',') {
            let could_group =
                fraction.len() == 3 && whole.trim_start_matches(['-', '+']).len() <= 3;
            if self.delimiter == b',' || could_group || fraction.contains(',') {
                return Err("which may group thousands; save numbers without grouping");
            }
            text = format!("{whole}.{fraction}");
        }
        text.parse()
            .ok()
            .filter(|value: &f64| value.is_finite())
            .ok_or("which is not a plain finite number")
    }
}

/// Splits `x [km]` or `x (km)`.
fn name_and_unit(cell: &str) -> (&str, &str) {
    let (name, unit) = cell.split_once(['[', '(']).unwrap_or((cell, ""));
    (name.trim(), unit.trim_end_matches([']', ')']).trim())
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
