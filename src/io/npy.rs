//! NumPy's `.npy` files, each of which holds one array and no unit.
//!
//! ```
//! use covector::Array;
//! use covector::io::npy;
//! use covector::units::*;
//!
//! let path = std::env::temp_dir().join("covector-heights.npy");
//! npy::write(&path, &(Array::from([1.5, 2.0]) * KM).value_in(M))?;
//! let heights: Length = npy::read::<Array>(&path)? * M;
//! assert_eq!(heights.to_string(), "[1500, 2000] m");
//! # Ok::<(), covector::Error>(())
//! ```

use super::contents::{assemble, items_of};
use super::file::{Input, Refusal, Staged};
use super::numpy::{self, Member};
use crate::error::Result;
use crate::tree::{self, FromTree, ToTree};
use std::path::Path;

/// The array in a file, of either order and endianness: as an [`Array`](crate::Array) of plain numbers,
/// a [`Complex`](crate::Complex), a `Vec`, or a [`DynArray`](crate::tree::DynArray) of the file's own type.
///
/// # Errors
/// If the file is missing or damaged, or `T` has a unit or cannot hold its elements.
pub fn read<T: FromTree>(path: impl AsRef<Path>) -> Result<T> {
    let (input, at) = (Input::open(path.as_ref())?, tree::Path::from_iter(["array"]));
    let items = numpy::read(&mut input.reader(), input.len, &at);
    assemble(&input.path, &[], items.map_err(|problem| input.path.error(problem))?, &at)
}

/// Writes an array, little-endian and in row-major order.
///
/// # Errors
/// If the file cannot be written, or `array` has a unit or is not one array.
#[track_caller]
pub fn write(path: impl AsRef<Path>, array: &impl ToTree) -> Result<()> {
    let path = path.as_ref();
    match &Member::all(items_of(path, array)?).map_err(|problem| path.error(problem))?[..] {
        [(at, member)] if at.keys().len() == 0 => {
            Staged::new(path.into(), |file| member.write(file))?.commit()
        }
        _ => Err(path.error("it holds one array, with no name; use `npz::write`")),
    }
}
