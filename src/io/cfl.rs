//! BART's files: a text header `NAME.hdr`, and single-precision complex numbers in `NAME.cfl`.
//!
//! A path may have either extension, or none. Axis `i` of an array is BART's dimension `i`, and
//! trailing dimensions of length 1 mean nothing, so an array that is read has none.
//!
//! ```
//! use covector::io::cfl;
//! use covector::{Array, Complex};
//!
//! let path = std::env::temp_dir().join("covector-ramp");
//! cfl::write(&path, &Complex::from(Array::<f32>::arange(6).reshape([2, 3, 1])))?;
//! assert_eq!(cfl::read(&path)?.shape(), [2, 3]);
//! # Ok::<(), covector::Error>(())
//! ```

use super::file::{Input, Refusal, Staged, suffixed};
use crate::array::Array;
use crate::backend::allocation::collected;
use crate::complex::Complex;
use crate::error::{Result, checked};
use crate::ir::Shape;
use ndarray::{ArrayView, ShapeBuilder};
use std::io::Write;
use std::path::{Path, PathBuf};

/// BART has this many dimensions.
const MOST_DIMENSIONS: usize = 16;
const ELEMENT_BYTES: u64 = 8;
/// The titles that BART gives the parts of a header. Any other line that starts with `#` is a comment.
const SECTIONS: [&str; 7] =
    ["Dimensions", "SizesDimensions", "MultiDimensions", "Data", "Command", "Files", "Creator"];

/// The array in a pair of files.
///
/// # Errors
/// If either is missing or damaged, if they disagree on the size, or if they hold several arrays.
pub fn read(path: impl AsRef<Path>) -> Result<Complex<Array<f32>>> {
    let stem = stem(path.as_ref());
    let header = Header::read(&stem)?;
    match header.shapes()?[..] {
        [ref shape] => Ok(header.arrays(&stem, std::slice::from_ref(shape))?.remove(0)),
        ref shapes => {
            Err(header.path.error(format!("it holds {} arrays; use `read_multi`", shapes.len())))
        }
    }
}

/// The arrays in a multi-array file, such as `bart multicfl` writes. A plain file has one.
///
/// # Errors
/// If either file is missing or damaged, or if they disagree on the size.
pub fn read_multi(path: impl AsRef<Path>) -> Result<Vec<Complex<Array<f32>>>> {
    let stem = stem(path.as_ref());
    let header = Header::read(&stem)?;
    header.arrays(&stem, &header.shapes()?)
}

/// Writes an array. Files that are there already are replaced only once both new ones are whole.
///
/// # Errors
/// If a file cannot be written, or if the array is empty or has more than 16 dimensions.
pub fn write(path: impl AsRef<Path>, array: &Complex<Array<f32>>) -> Result<()> {
    let stem = stem(path.as_ref());
    let mut dimensions = dimensions(&stem, array)?;
    dimensions.resize(MOST_DIMENSIONS, 1);
    write_pair(
        &stem,
        &format!("# Dimensions\n{}\n", spaced(dimensions)),
        std::slice::from_ref(array),
    )
}

/// Writes a multi-array file, as [`write()`] does a plain one.
///
/// # Errors
/// As for [`write()`], or if there are no arrays.
pub fn write_multi(path: impl AsRef<Path>, arrays: &[Complex<Array<f32>>]) -> Result<()> {
    let stem = stem(path.as_ref());
    if arrays.is_empty() {
        return Err(stem.error("a multi-array file needs at least one array"));
    }
    let shapes = arrays.iter().map(|array| dimensions(&stem, array)).collect::<Result<Vec<_>>>()?;
    let header = format!(
        "# Dimensions\n{}\n# SizesDimensions\n{}\n# MultiDimensions\n{}\n",
        arrays.iter().map(Complex::len).sum::<usize>(),
        spaced(shapes.iter().map(Shape::len)),
        Vec::from_iter(shapes.into_iter().map(spaced)).join("\n"),
    );
    write_pair(&stem, &header, arrays)
}

/// `shape`, without the lengths of 1 at its end.
pub(crate) fn trimmed(shape: &[usize]) -> &[usize] {
    &shape[..shape.iter().rposition(|&length| length != 1).map_or(0, |last| last + 1)]
}

fn stem(path: &Path) -> PathBuf {
    match path.extension() {
        Some(extension) if extension == "cfl" || extension == "hdr" => path.with_extension(""),
        _ => path.into(),
    }
}

fn spaced(numbers: impl IntoIterator<Item = usize>) -> String {
    Vec::from_iter(numbers.into_iter().map(|number| number.to_string())).join(" ")
}

/// At least one, as BART needs.
fn dimensions(stem: &Path, array: &Complex<Array<f32>>) -> Result<Shape> {
    match trimmed(array.shape()) {
        [] => Ok([1][..].into()),
        shape if shape.len() <= MOST_DIMENSIONS && !array.is_empty() => Ok(shape.into()),
        shape => Err(stem.error(format!(
            "BART has no array of shape {shape:?}: it takes up to 16 lengths, none of them 0"
        ))),
    }
}

fn write_pair(stem: &Path, header: &str, arrays: &[Complex<Array<f32>>]) -> Result<()> {
    let parts =
        checked(|| Vec::from_iter(arrays.iter().map(|z| [z.re(), z.im()].map(Array::to_ndarray))))?;
    let data = Staged::new(suffixed(stem, ".cfl"), |file| {
        parts.iter().try_for_each(|[re, im]| {
            let numbers = re.t().into_iter().zip(im.t()).flat_map(|(re, im)| [re, im]);
            numbers.map(|x| x.to_le_bytes()).try_for_each(|bytes| file.write_all(&bytes))
        })
    })?;
    let header = Staged::new(suffixed(stem, ".hdr"), |file| file.write_all(header.as_bytes()))?;
    data.commit().and_then(|()| header.commit())
}

struct Header {
    path: PathBuf,
    /// Each title, and the numbered lines under it.
    sections: Vec<(&'static str, Vec<(usize, String)>)>,
}

impl Header {
    fn read(stem: &Path) -> Result<Self> {
        let input = Input::open(&suffixed(stem, ".hdr"))?;
        let mut sections = vec![("", Vec::new())];
        for (number, line) in input.lines()? {
            let title =
                line.strip_prefix('#').map(|rest| rest.split('#').next().unwrap_or(rest).trim());
            match title.map(section_named) {
                Some(Some(title)) => sections.push((title, Vec::new())),
                Some(None) => {}
                None => sections.last_mut().expect("there is a first").1.push((number, line)),
            }
        }
        Ok(Self { path: input.path, sections })
    }

    fn section(&self, title: &str) -> Result<Option<&[(usize, String)]>> {
        let mut found =
            self.sections.iter().filter(|(own, lines)| *own == title && !lines.is_empty());
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(self.path.error(format!("it has `# {title}` twice"))),
            (first, None) => Ok(first.map(|(_, lines)| &lines[..])),
        }
    }

    /// The numbers under a title. They end where a line starts with something else, which is the text
    /// of a section that a later BART has added.
    fn numbers(&self, title: &str) -> Result<Option<Shape>> {
        let Some(lines) = self.section(title)? else { return Ok(None) };
        let is_numeric = |(_, line): &&(usize, String)| !line.starts_with(char::is_alphabetic);
        let mut numbers = Shape::new();
        for (number, line) in lines[..1].iter().chain(lines[1..].iter().take_while(is_numeric)) {
            for word in line.split('#').next().unwrap_or(line).split_whitespace() {
                numbers.push(word.parse().ok().filter(|&length| length > 0).ok_or_else(|| {
                    let word: String = word.chars().take(40).collect();
                    self.path.error(format!(
                        "line {number}: {word:?} under `# {title}` is not a positive whole number"
                    ))
                })?);
            }
        }
        Ok(Some(numbers))
    }

    fn shapes(&self) -> Result<Vec<Shape>> {
        let Some(whole) = self.numbers("Dimensions")? else {
            return Err(self.path.error("it has no `# Dimensions` with numbers under it"));
        };
        let shapes = match (self.numbers("SizesDimensions")?, self.numbers("MultiDimensions")?) {
            (None, None) => vec![whole.clone()],
            (Some(ranks), Some(lengths))
                if total(ranks.iter().map(|&rank| Some(rank as u64)))
                    == Some(lengths.len() as u64) =>
            {
                let mut lengths = lengths.into_iter();
                ranks.iter().map(|&rank| lengths.by_ref().take(rank).collect()).collect()
            }
            _ => {
                return Err(self
                    .path
                    .error("`# SizesDimensions` and `# MultiDimensions` do not agree"));
            }
        };
        if size(&whole).is_none()
            || shapes.iter().any(|shape| trimmed(shape).len() > MOST_DIMENSIONS)
        {
            return Err(self
                .path
                .error("it has over 16 dimensions, or more elements than any file could"));
        }
        if total(shapes.iter().map(|shape| size(shape))) != size(&whole) {
            return Err(self
                .path
                .error("the arrays of `# MultiDimensions` do not add up to `# Dimensions`"));
        }
        Ok(shapes.iter().map(|shape| trimmed(shape).into()).collect())
    }

    fn arrays(&self, stem: &Path, shapes: &[Shape]) -> Result<Vec<Complex<Array<f32>>>> {
        let folder = stem.parent().unwrap_or(Path::new(""));
        let data = match self.section("Data")? {
            Some(lines) => Input::within(folder, &folder.join(&lines[0].1))?,
            None => Input::open(&suffixed(stem, ".cfl"))?,
        };
        let needed =
            total(shapes.iter().map(|shape| size(shape))).expect("`shapes` has checked it");
        if data.len != needed {
            let header = self.path.display();
            return Err(data
                .path
                .error(format!("it has {} bytes, but {header} describes {needed}", data.len)));
        }
        let mut start = 0;
        let array = |shape: &Shape| {
            let bytes = data.bytes(start, size(shape).expect("`shapes` has checked it"))?;
            start += bytes.len() as u64;
            let elements = bytes.as_chunks::<4>().0.as_chunks::<2>().0;
            let elements =
                ArrayView::from_shape((&shape[..]).f(), elements).expect("as many as it has");
            let part = |part: usize| {
                let numbers = collected(elements.iter().map(|z| f32::from_le_bytes(z[part])));
                numbers.map(|numbers| Array::from_vec(shape, numbers))
            };
            let (re, im) = (part(0)?, part(1)?);
            checked(|| Complex::new(re, im))
        };
        shapes.iter().map(array).collect()
    }
}

/// Case matters only for the titles that are ordinary words, which a comment may be too.
fn section_named(title: &str) -> Option<&'static str> {
    SECTIONS.into_iter().find(|&known| {
        known == title || known.ends_with("Dimensions") && known.eq_ignore_ascii_case(title)
    })
}

/// In bytes.
fn size(shape: &[usize]) -> Option<u64> {
    shape.iter().try_fold(ELEMENT_BYTES, |size, &length| size.checked_mul(length as u64))
}

fn total(mut terms: impl Iterator<Item = Option<u64>>) -> Option<u64> {
    terms.try_fold(0_u64, |sum, term| sum.checked_add(term?))
}
