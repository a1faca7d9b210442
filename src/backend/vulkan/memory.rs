//! Arrays on a device: ranges of pooled slabs, within a budget.

use super::Gpu;
use super::stream::Stream;
use crate::backend::allocation::copied;
use crate::backend::lock;
use crate::compile::Slot;
use crate::error::{Error, Result};
use crate::ir::{DType, Data, Stored, with_element};
use ash::vk::Handle;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use vulkano::buffer::{AllocateBufferError, Buffer, BufferCreateInfo, BufferUsage, Subbuffer};
use vulkano::memory::allocator::{
    AllocationCreateInfo, MemoryAllocatePreference, StandardMemoryAllocator,
};
use vulkano::{Validated, VulkanObject};

/// No device asks for a stricter alignment of a binding.
const SMALLEST_BLOCK: u64 = 256;
const LARGEST_SLAB: u64 = 16 << 20;
/// Before the pool grows, it gives unused slabs back if it has more idle bytes than this.
const MOST_IDLE: u64 = 256 << 20;
/// Shaders compute positions in 32 bits.
pub(super) const MOST_ELEMENTS: usize = 1 << 31;

type Block = Subbuffer<[u8]>;

/// A block's slab, and its offset there.
fn whereabouts(block: &Block) -> (u64, u64) {
    (block.buffer().handle().as_raw(), block.offset())
}

/// Booleans take 32 bits, the least that every device can store.
pub(super) fn element_bytes(dtype: DType) -> usize {
    dtype.bytes().max(4)
}

pub(crate) struct DeviceArray {
    pub(super) gpu: &'static Gpu,
    pub(super) slot: Slot,
    /// Each but the last holds `piece_bytes`. An empty array has none.
    pub(super) pieces: Vec<Block>,
    /// What it is a part of, and the position of its first element there, unless its pieces are its own.
    whole: Option<(Arc<Shared>, usize)>,
    /// Whether a program failed while it was writing over this array.
    is_spoiled: AtomicBool,
}

/// The block of some small arrays. The first of them to be read fetches it for all.
struct Shared {
    array: Arc<DeviceArray>,
    fetched: Mutex<Option<Data>>,
}

impl DeviceArray {
    pub(super) fn new(gpu: &'static Gpu, slot: Slot) -> Result<Arc<Self>> {
        let (bytes, piece) =
            (slot.len.saturating_mul(element_bytes(slot.dtype)), gpu.abilities.piece_bytes);
        if bytes as u64 > gpu.abilities.budget {
            return Err(out_of_memory(gpu, bytes as u64, &lock(&gpu.pool.state)));
        }
        if slot.len > MOST_ELEMENTS {
            return Err(
                gpu.error(format!("an array of {} elements passes the limit of 2³¹", slot.len))
            );
        }
        let mut array =
            Self { gpu, slot, pieces: Vec::new(), whole: None, is_spoiled: false.into() };
        for start in (0..bytes).step_by(piece) {
            array.pieces.push(gpu.pool.take(gpu, piece.min(bytes - start) as u64)?);
        }
        Ok(Arc::new(array))
    }

    /// Small arrays of these sizes and of one type, which lie one after another in one block.
    ///
    /// They can be copied all at once, but a kernel cannot bind them, since they are not aligned.
    pub(super) fn side_by_side(gpu: &'static Gpu, slots: &[Slot]) -> Result<Vec<Arc<Self>>> {
        let whole =
            Self::new(gpu, Slot { len: slots.iter().map(|slot| slot.len).sum(), ..slots[0] })?;
        if slots.len() == 1 {
            return Ok(vec![whole]);
        }
        let (shared, mut start) = (Arc::new(Shared { array: whole, fetched: Mutex::default() }), 0);
        let part = |&slot: &Slot| {
            let (size, whole) = (element_bytes(slot.dtype), Some((shared.clone(), start)));
            let piece = || shared.array.bytes_from(start * size).slice(..(slot.len * size) as u64);
            let pieces = Vec::from_iter((slot.len > 0).then(piece));
            start += slot.len;
            Arc::new(Self { gpu, slot, pieces, whole, is_spoiled: false.into() })
        };
        Ok(slots.iter().map(part).collect())
    }

    /// The bytes from `start` on, as far as they are in one piece.
    pub(super) fn bytes_from(&self, start: usize) -> Block {
        let piece = self.gpu.abilities.piece_bytes;
        self.pieces[start / piece].clone().slice((start % piece) as u64..)
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = (u64, u64)> {
        self.pieces.iter().map(whereabouts)
    }

    /// Its slab's handle plus its offset there, which stands for an address.
    pub(in crate::backend) fn address(&self) -> usize {
        self.blocks().next().map_or(0, |(slab, offset)| slab.wrapping_add(offset)) as usize
    }

    pub(in crate::backend) fn is_on(&self, index: usize) -> bool {
        self.gpu.index == index
    }

    pub(in crate::backend) fn belongs_to(&self, gpu: &Gpu) -> bool {
        std::ptr::eq(self.gpu, gpu)
    }

    pub(in crate::backend) fn spoil(&self) {
        self.is_spoiled.store(true, Ordering::Relaxed);
    }

    /// Fails if its elements are no longer those that it was given.
    pub(in crate::backend) fn check_intact(&self) -> Result<()> {
        self.gpu.check_alive()?;
        match self.is_spoiled.load(Ordering::Relaxed) {
            true => {
                Err(self.gpu.error("this array was lost when an update in place failed midway"))
            }
            false => Ok(()),
        }
    }

    pub(in crate::backend) fn download(&self) -> Result<Data> {
        self.check_intact()?;
        let Some((shared, start)) = &self.whole else {
            return Stream::new(self.gpu).download((self, 0), self.slot.len);
        };
        let mut fetched = lock(&shared.fetched);
        let all = match &mut *fetched {
            Some(all) => all,
            empty => empty.insert(shared.array.download()?),
        };
        with_element!(self.slot.dtype, T => copied(&T::view(all)[*start..][..self.slot.len]).map(T::wrap))
    }

    /// After commands that write over it have been submitted.
    pub(super) fn note_written(&self) {
        self.whole.iter().for_each(|(shared, _)| *lock(&shared.fetched) = None);
    }
}

impl Drop for DeviceArray {
    fn drop(&mut self) {
        if self.whole.is_some() {
            return;
        }
        let mut state = lock(&self.gpu.pool.state);
        for block in self.pieces.drain(..) {
            state.used -= block.len();
            state.idle.entry(block.len()).or_default().insert(whereabouts(&block), block);
        }
    }
}

/// Each slab is cut into blocks of one size. A large block is a slab by itself.
pub(super) struct Pool {
    allocator: Arc<StandardMemoryAllocator>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Of each size, in an order that does not depend on when they were freed.
    idle: FxHashMap<u64, BTreeMap<(u64, u64), Block>>,
    /// The bytes taken from the driver, and those of them that arrays hold.
    held: u64,
    used: u64,
}

impl Pool {
    pub fn new(allocator: Arc<StandardMemoryAllocator>) -> Self {
        Self { allocator, state: Mutex::default() }
    }

    fn take(&self, gpu: &Gpu, bytes: u64) -> Result<Block> {
        // Four sizes to each doubling waste a fifth at most.
        let size = bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(SMALLEST_BLOCK));
        let mut state = lock(&self.state);
        if state.idle.get(&size).is_none_or(BTreeMap::is_empty) {
            let budget = gpu.abilities.budget;
            let blocks = (LARGEST_SLAB.min(budget / 64) / size).clamp(1, 1024);
            if state.held - state.used > MOST_IDLE || state.held + blocks * size > budget {
                // Commands that are running, or kept, hold on to their slabs.
                drop(state);
                gpu.wait()?;
                gpu.recordings.clear();
                state = lock(&self.state);
                state.release_idle_slabs();
            }
            let slab = match state.held + blocks * size <= budget {
                true => self.slab(gpu, blocks * size)?,
                false => None,
            };
            let slab = slab.ok_or_else(|| out_of_memory(gpu, bytes, &state))?;
            state.held += slab.len();
            let blocks = (0..blocks).map(|i| slab.clone().slice(i * size..(i + 1) * size));
            state
                .idle
                .entry(size)
                .or_default()
                .extend(blocks.map(|block| (whereabouts(&block), block)));
        }
        state.used += size;
        Ok(state.idle.get_mut(&size).and_then(BTreeMap::pop_first).expect("just refilled").1)
    }

    /// `None` if the driver is out of memory.
    fn slab(&self, gpu: &Gpu, bytes: u64) -> Result<Option<Block>> {
        let usage =
            BufferUsage::STORAGE_BUFFER | BufferUsage::TRANSFER_SRC | BufferUsage::TRANSFER_DST;
        let buffer = BufferCreateInfo { usage, ..Default::default() };
        let allocate_preference = MemoryAllocatePreference::AlwaysAllocate;
        let allocation = AllocationCreateInfo { allocate_preference, ..Default::default() };
        match Buffer::new_slice(self.allocator.clone(), buffer, allocation, bytes) {
            Err(Validated::Error(AllocateBufferError::AllocateMemory(_))) => Ok(None),
            result => gpu.check(result).map(Some),
        }
    }
}

impl Gpu {
    /// Fails unless the budget has room for so many more bytes of arrays.
    pub(in crate::backend) fn check_room(&self, bytes: u64) -> Result<()> {
        let state = lock(&self.pool.state);
        // Blocks are up to a quarter larger than their arrays.
        match state.used.saturating_add(bytes).saturating_add(bytes / 4) <= self.abilities.budget {
            true => Ok(()),
            false => Err(out_of_memory(self, bytes, &state)),
        }
    }
}

impl State {
    fn release_idle_slabs(&mut self) {
        for blocks in self.idle.values_mut() {
            let mut idle_bytes: FxHashMap<*const Buffer, u64> = FxHashMap::default();
            for block in blocks.values() {
                *idle_bytes.entry(Arc::as_ptr(block.buffer())).or_default() += block.len();
            }
            let unused = |_: &(u64, u64), block: &mut Block| {
                idle_bytes[&Arc::as_ptr(block.buffer())] == block.buffer().size()
            };
            self.held -= blocks.extract_if(.., unused).map(|(_, block)| block.len()).sum::<u64>();
        }
    }
}

fn out_of_memory(gpu: &Gpu, needed: u64, state: &State) -> Error {
    let (device, budget) = (gpu.name.clone(), gpu.abilities.budget);
    Error::OutOfDeviceMemory { device, needed, used: state.used, budget }
}
