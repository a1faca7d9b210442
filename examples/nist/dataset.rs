//! Reading NIST's files.

use crate::formula::Formula;
use covector::Array;
use std::collections::HashMap;
use std::path::Path;

const MOST_BYTES: u64 = 16 << 20;

pub struct Dataset {
    pub name: String,
    /// The two sides of the model's equation.
    pub response: Formula,
    pub model: Formula,
    pub starts: [Vec<f64>; 2],
    /// The parameters, and their standard errors.
    pub certified: Option<[Vec<f64>; 2]>,
}

/// A line that is not blank, trimmed, and its number.
type Line<'a> = (usize, &'a str);

impl Dataset {
    /// The `.dat` files in a folder, by name.
    pub fn read_all(dir: &Path) -> Result<Vec<Self>, String> {
        let paths = dir.read_dir().and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
        let mut paths: Vec<_> = paths.map_err(|error| format!("{}: {error}", dir.display()))?;
        paths.retain(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("dat")));
        paths.sort();
        if paths.is_empty() {
            return Err(format!("{}: it has no .dat files", dir.display()));
        }
        let read =
            |path: &Path| Self::read(path).map_err(|why| format!("{}: {why}", path.display()));
        paths.iter().map(|path| read(path)).collect()
    }

    fn read(path: &Path) -> Result<Self, String> {
        if path.metadata().is_ok_and(|file| file.len() > MOST_BYTES) {
            return Err(format!("it is longer than {MOST_BYTES} bytes"));
        }
        let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        let lines = (1..).zip(text.split(['\n', '\r']).map(str::trim));
        let lines = Vec::from_iter(lines.filter(|(_, line)| !line.is_empty()));

        let name = lines.iter().find_map(|line| after(line, "Dataset Name:"));
        let name = name.and_then(|rest| rest.split_whitespace().next());
        let name = name.ok_or("no line gives the `Dataset Name:`")?.to_owned();
        let (mut names, rows) = (data(&lines)?, parameters(&lines)?);
        names.extend((0..rows.len()).map(|i| (format!("b{}", i + 1), Formula::Parameter(i))));
        names.insert("pi".into(), Formula::Number(std::f64::consts::PI));
        let [response, model] = equation(&lines, names)?;

        let column = |j: usize| rows.iter().map(|row| row[j]).collect();
        let certified = rows.iter().all(|row| row.len() == 4).then(|| [2, 3].map(column));
        Ok(Self { name, response, model, starts: [0, 1].map(column), certified })
    }
}

fn after<'a>(&(_, line): &Line<'a>, label: &str) -> Option<&'a str> {
    let (head, rest) = line.split_at_checked(label.len())?;
    head.eq_ignore_ascii_case(label).then_some(rest)
}

fn numbers(number: usize, text: &str) -> Result<Vec<f64>, String> {
    let parse = |word: &str| {
        let value = word.parse().ok().filter(|value: &f64| value.is_finite());
        value.ok_or(format!("line {number}: {word:?} is not a number"))
    };
    text.split_whitespace().map(parse).collect()
}

/// The columns of the table under the last `Data:`, by name.
fn data(lines: &[Line]) -> Result<HashMap<String, Formula>, String> {
    let last =
        lines.iter().enumerate().rev().find_map(|(i, line)| Some((i, after(line, "Data:")?)));
    let (header, names) = last.ok_or("no line starts with `Data:`")?;
    let (names, rows) = (Vec::from_iter(names.split_whitespace()), &lines[header + 1..]);
    let mut columns = vec![Vec::new(); names.len()];
    for &(number, line) in rows {
        let row = numbers(number, line)?;
        if row.len() != names.len() {
            return Err(format!("line {number}: it needs {} numbers", names.len()));
        }
        columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
    }
    let stated = lines.iter().find_map(|line| after(line, "Number of Observations:"));
    if let Some(stated) = stated.map(str::trim).filter(|stated| stated.parse() != Ok(rows.len())) {
        return Err(format!("it states {stated} observations, but has {}", rows.len()));
    }
    let columns = columns.into_iter().map(|values| Formula::Column(Array::from(values)));
    Ok(names.iter().map(|name| name.to_lowercase()).zip(columns).collect())
}

/// The numbers of `b1 = start start value error`, and so on. The last two may be missing.
fn parameters(lines: &[Line]) -> Result<Vec<Vec<f64>>, String> {
    let mut rows = Vec::new();
    for &(number, line) in lines {
        if let Some((name, values)) = line.split_once('=')
            && name.trim().eq_ignore_ascii_case(&format!("b{}", rows.len() + 1))
        {
            match numbers(number, values)? {
                row if [2, 4].contains(&row.len()) => rows.push(row),
                _ => return Err(format!("line {number}: it needs 2 or 4 numbers")),
            }
        }
    }
    if rows.is_empty() { Err("no line starts with `b1 =`".into()) } else { Ok(rows) }
}

/// The sides of `response = model + e`, which may take several lines and follow definitions.
fn equation(lines: &[Line], mut names: HashMap<String, Formula>) -> Result<[Formula; 2], String> {
    let section = lines.iter().skip_while(|line| after(line, "Model:").is_none());
    let mut statement = String::new();
    for (_, line) in section.skip_while(|(_, line)| !line.contains('=')) {
        if let Some((name, value)) = statement.split_once('=').filter(|_| line.contains('=')) {
            let value = Formula::parse(value, &names)?;
            names.insert(name.trim().to_lowercase(), value);
            statement.clear();
        }
        statement.extend([line, " "]);
        if let Some((sides, noise)) = statement.rsplit_once('+')
            && noise.trim().eq_ignore_ascii_case("e")
            && let Some((response, model)) = sides.split_once('=')
        {
            return Ok([Formula::parse(response, &names)?, Formula::parse(model, &names)?]);
        }
    }
    Err("under `Model:`, no equation ends in `+ e`".into())
}
