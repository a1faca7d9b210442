//! Host memory that is as large as the user's arrays. Rust aborts if an allocation is refused, and
//! these return [`Error::OutOfHostMemory`] instead.

use super::pool;
use crate::error::{Error, Result};
use crate::ir::{DType, Data, Stored, with_element};

/// A smaller request is not tried beforehand: a process that is refused so little cannot go on.
const LEAST_PROBED_BYTES: usize = 1 << 20;

/// Makes room in `vector` for so many `more` elements. The pool of dropped arrays gives way first.
pub(crate) fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    let retried = vector.try_reserve(more).or_else(|_| {
        pool::clear();
        vector.try_reserve(more)
    });
    let needed = (vector.len().saturating_add(more) as u64).saturating_mul(size_of::<T>() as u64);
    retried.map_err(|_| Error::OutOfHostMemory { needed })
}

pub(crate) fn push<T>(vector: &mut Vec<T>, element: T) -> Result<()> {
    reserve(vector, 1).map(|()| vector.push(element))
}

pub(crate) fn collected<T>(elements: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let (mut elements, mut vector) = (elements.into_iter(), Vec::new());
    let (least, most) = elements.size_hint();
    reserve(&mut vector, least)?;
    match most == Some(least) {
        true => vector.extend(elements),
        false => elements.try_for_each(|element| push(&mut vector, element))?,
    }
    Ok(vector)
}

pub(crate) fn copied<T: Copy>(elements: &[T]) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    reserve(&mut vector, elements.len())?;
    vector.extend_from_slice(elements);
    Ok(vector)
}

pub(crate) fn copy_of(data: &Data) -> Result<Data> {
    with_element!(data.dtype(), T => copied(T::view(data)).map(T::wrap))
}

/// Fails unless so many `bytes` can be had now. It goes before code that allocates for itself, as
/// other libraries do. The pages are never touched.
pub(crate) fn probe(bytes: usize) -> Result<()> {
    if bytes >= LEAST_PROBED_BYTES {
        let mut room = Vec::<u8>::new();
        reserve(&mut room, bytes)?;
        // The optimiser may otherwise drop an allocation that nothing uses.
        std::hint::black_box(&mut room);
    }
    Ok(())
}

/// The elements of `data` as `f64`.
pub(crate) fn widened(data: &Data) -> Result<Vec<f64>> {
    probe(data.len() * DType::F64.bytes()).map(|()| data.to_f64s())
}

/// Gives up dropped arrays in place of these `bytes`, which the caller is about to allocate for itself.
pub(crate) fn make_room(bytes: usize) {
    pool::displace(bytes);
}
