//! Reading BART's files, with the checks that every job needs.

use crate::{Image, Result};
use covector::io::cfl;
use std::{error::Error, fmt::Display, path::Path};

/// An error that names a file.
pub fn blame(path: &Path, problem: impl Display) -> Box<dyn Error> {
    format!("{}: {problem}", path.display()).into()
}

/// An array of finite numbers, with at least `rank` axes.
pub fn read(path: &Path, rank: usize) -> Result<Image> {
    let array = cfl::read(path)?;
    if !array.is_finite().all().item() {
        return Err(blame(path, "it holds a NaN or an infinity"));
    }
    let mut shape = array.shape().to_vec();
    shape.resize(rank.max(shape.len()), 1);
    Ok(array.reshape(shape))
}

/// The error for an `array` whose dimensions are not as `expected`.
pub fn misshapen(path: &Path, array: &Image, expected: impl Display) -> Box<dyn Error> {
    blame(path, format!("its dimensions are {:?}, but must be {expected}", array.shape()))
}
