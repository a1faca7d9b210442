//! Pose graphs in g2o's text format, planar or spatial.

use covector::Array;
use std::collections::HashMap;
use std::path::Path;

/// The numbers of a file. A pose is `x y θ`, or `x y z qx qy qz qw`.
pub struct Graph {
    pub is_spatial: bool,
    /// A row for each pose, in the order of their numbers.
    pub poses: Array,
    /// The poses that are held: those that the file fixes, or else the first.
    pub fixed: Array<i32>,
    pub from: Array<i32>,
    pub to: Array<i32>,
    /// The motion that each edge has measured, and its information matrix, with the translation first.
    pub motions: Array,
    pub information: Array,
}

/// A line's number, the numbers of the poses that it names, and its other values.
struct Record(usize, Vec<u64>, Vec<f64>);

fn record(line: usize, words: &[&str], poses: usize, values: usize) -> Result<Record, String> {
    if words.len() != 1 + poses + values {
        let (tag, needed, found) = (words[0], poses + values, words.len() - 1);
        return Err(format!("line {line}: {tag} needs {needed} numbers, but has {found}"));
    }
    let pose = |word: &&str| {
        word.parse().map_err(|_| format!("line {line}: {word:?} is not the number of a pose"))
    };
    let value = |word: &&str| {
        let value = word.parse().ok().filter(|value: &f64| value.is_finite());
        value.ok_or_else(|| format!("line {line}: {word:?} is not a finite number"))
    };
    let (names, values) = words[1..].split_at(poses);
    Ok(Record(
        line,
        names.iter().map(pose).collect::<Result<_, _>>()?,
        values.iter().map(value).collect::<Result<_, _>>()?,
    ))
}

impl Graph {
    pub fn read(path: &Path) -> Result<Self, String> {
        let bytes = std::fs::read(path).map_err(|error| error.to_string());
        let graph = bytes.and_then(|bytes| Self::parse(&encoding_rs::UTF_8.decode(&bytes).0));
        graph.map_err(|problem| format!("{}: {problem}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (mut vertices, mut edges, mut fixes, mut kind) =
            (Vec::new(), Vec::new(), Vec::new(), None);
        for (line, text) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
            let words = Vec::from_iter(text.split('#').take(1).flat_map(str::split_whitespace));
            let (list, is_spatial, poses, values) = match words.first().copied() {
                None => continue,
                Some("VERTEX_SE2") => (&mut vertices, Some(false), 1, 3),
                Some("VERTEX_SE3:QUAT") => (&mut vertices, Some(true), 1, 7),
                Some("EDGE_SE2") => (&mut edges, Some(false), 2, 3 + 6),
                Some("EDGE_SE3:QUAT") => (&mut edges, Some(true), 2, 7 + 21),
                Some("FIX") => (&mut fixes, None, words.len() - 1, 0),
                Some(tag) => {
                    let known = "VERTEX_SE2, EDGE_SE2, VERTEX_SE3:QUAT, EDGE_SE3:QUAT or FIX";
                    return Err(format!("line {line}: {tag:?} is not {known}"));
                }
            };
            if is_spatial.is_some_and(|own| *kind.get_or_insert(own) != own) {
                return Err(format!("line {line}: the graph has both planar and spatial poses"));
            }
            list.push(record(line, &words, poses, values)?);
        }
        if edges.is_empty() {
            return Err("it has no edges".into());
        }
        vertices.sort_by_key(|Record(_, names, _)| names[0]);
        if let Some([first, second]) = vertices.array_windows().find(|[a, b]| a.1 == b.1) {
            return Err(format!(
                "lines {} and {} both give pose {}",
                first.0, second.0, first.1[0]
            ));
        }
        let rows: HashMap<u64, i32> = vertices.iter().map(|vertex| vertex.1[0]).zip(0..).collect();
        let rows = |records: &[Record]| -> Result<Vec<i32>, String> {
            let names = records
                .iter()
                .flat_map(|Record(line, names, _)| names.iter().map(move |name| (line, name)));
            let row = |(line, name)| {
                rows.get(name)
                    .copied()
                    .ok_or_else(|| format!("line {line}: no vertex gives pose {name}"))
            };
            names.map(row).collect()
        };
        let (ends, fixed, is_spatial) = (rows(&edges)?, rows(&fixes)?, kind == Some(true));
        let (width, size) = if is_spatial { (7, 6) } else { (3, 3) };
        let table = |records: &[Record]| {
            Array::from_iter(records.iter().flat_map(|record| &record.2[..width]).copied())
                .reshape([records.len(), width])
        };
        // The file has the upper triangle, row by row.
        let entries = edges.iter().flat_map(|Record(_, _, values)| {
            (0..size * size).map(move |at| {
                let (i, j) = ((at / size).min(at % size), (at / size).max(at % size));
                values[width + i * size - i * (i + 1) / 2 + j]
            })
        });
        let [from, to] =
            [0, 1].map(|end| Array::from_iter(ends.iter().skip(end).step_by(2).copied()));
        let fixed = Array::from(if fixed.is_empty() { vec![0] } else { fixed });
        let information = Array::from_iter(entries).reshape([edges.len(), size, size]);
        Ok(Self {
            is_spatial,
            poses: table(&vertices),
            fixed,
            from,
            to,
            motions: table(&edges),
            information,
        })
    }
}
