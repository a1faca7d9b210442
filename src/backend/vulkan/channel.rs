//! A device's queue: submitting commands, and waiting for them.
//!
//! The host prepares one batch of commands while the device runs another. Each has a *bank* of the memory that both can
//! see. The host touches a bank only while no batch is running on it, and a running batch keeps all that it refers to.
#![expect(unsafe_code)]

use super::Gpu;
use super::instance::take_complaints;
use super::pipeline::Pipeline;
use crate::backend::{lock, usage};
use crate::error::Result;
use ash::vk;
use std::collections::VecDeque;
use std::sync::Arc;
use vulkano::VulkanObject;
use vulkano::buffer::{Buffer, BufferContents, BufferCreateInfo, BufferUsage, Subbuffer};
use vulkano::command_buffer::CommandBuffer;
use vulkano::command_buffer::allocator::{
    StandardCommandBufferAllocator, StandardCommandBufferAllocatorCreateInfo,
};
use vulkano::descriptor_set::DescriptorSet;
use vulkano::descriptor_set::allocator::StandardDescriptorSetAllocator;
use vulkano::device::Queue;
use vulkano::memory::allocator::{AllocationCreateInfo, MemoryTypeFilter, StandardMemoryAllocator};
use vulkano::sync::fence::Fence;

pub(super) const STAGING_BYTES: usize = 8 << 20;
pub(super) const TABLE_WORDS: usize = 1 << 20;
const BANKS: usize = 2;

/// What a shader writes to word 0 of the table if the driver has not done as it should.
pub(super) const LOOP_CUT_SHORT: u32 = 1;
pub(super) const UNEXPECTED_SUBGROUP: u32 = 2;
/// What it writes there if a speculative derivative is not finite.
pub(super) const GUARD_FIRED: u32 = 3;

pub(super) struct Channel {
    pub queue: Arc<Queue>,
    pub commands: Arc<StandardCommandBufferAllocator>,
    /// For those that are kept. Each has a pool to itself, since a pool is freed only as a whole.
    pub kept_commands: Arc<StandardCommandBufferAllocator>,
    pub descriptors: Arc<StandardDescriptorSetAllocator>,
    pub banks: [Bank; BANKS],
    /// The oldest first.
    running: VecDeque<Running>,
}

pub(super) struct Bank {
    pub staging: Subbuffer<[u8]>,
    /// Word 0 is set by a driver's fault, and word 1 by a check that failed. Each
    /// dispatch's offsets follow, then a flag and a detail for each of its checks, then constants.
    /// A bundle's columns come before its offsets.
    pub table: Subbuffer<[u32]>,
}

/// Commands that are ready to submit, and all that must live until they have run.
#[derive(Default)]
pub(super) struct Batch {
    pub commands: Vec<Arc<CommandBuffer>>,
    /// The positions in `commands` at which a new submission starts.
    pub cuts: Vec<usize>,
    pub counts: Counts,
    pub pipelines: Vec<Arc<Pipeline>>,
    pub sets: Vec<Arc<DescriptorSet>>,
    pub buffers: Vec<Arc<Buffer>>,
}

/// The commands of each kind.
#[derive(Default, Clone, Copy)]
pub(super) struct Counts {
    pub dispatches: usize,
    pub copies: usize,
    pub barriers: usize,
}

struct Running {
    bank: usize,
    fence: Fence,
    /// Whether its results have been handed out, so that a fault can no longer be blamed on its run alone.
    is_detached: bool,
    _batch: Batch,
}

impl Batch {
    /// Adds the commands of `other`, and shares what they refer to.
    pub fn append(&mut self, other: &Self) {
        self.cuts.extend(other.cuts.iter().map(|cut| self.commands.len() + cut));
        self.commands.extend_from_slice(&other.commands);
        self.counts.dispatches += other.counts.dispatches;
        self.counts.copies += other.counts.copies;
        self.counts.barriers += other.counts.barriers;
        self.pipelines.extend_from_slice(&other.pipelines);
        self.sets.extend_from_slice(&other.sets);
        self.buffers.extend_from_slice(&other.buffers);
    }
}

impl Bank {
    fn new(allocator: &Arc<StandardMemoryAllocator>) -> Result<Self, String> {
        fn mapped<T: BufferContents>(
            allocator: &Arc<StandardMemoryAllocator>,
            usage: BufferUsage,
            memory_type_filter: MemoryTypeFilter,
            len: usize,
        ) -> Result<Subbuffer<[T]>, String> {
            let buffer = BufferCreateInfo { usage, ..Default::default() };
            let allocation = AllocationCreateInfo { memory_type_filter, ..Default::default() };
            Buffer::new_slice(allocator.clone(), buffer, allocation, len as u64)
                .map_err(|e| format!("{e:?}"))
        }
        let transfer = BufferUsage::TRANSFER_SRC | BufferUsage::TRANSFER_DST;
        let on_host = MemoryTypeFilter::PREFER_HOST | MemoryTypeFilter::HOST_RANDOM_ACCESS;
        let on_device = MemoryTypeFilter::PREFER_DEVICE | MemoryTypeFilter::HOST_SEQUENTIAL_WRITE;
        Ok(Self {
            staging: mapped(allocator, transfer, on_host, STAGING_BYTES)?,
            table: mapped(allocator, BufferUsage::STORAGE_BUFFER, on_device, TABLE_WORDS)?,
        })
    }
}

impl Channel {
    pub fn new(
        queue: Arc<Queue>,
        allocator: &Arc<StandardMemoryAllocator>,
    ) -> Result<Self, String> {
        let device = queue.device();
        let pools = |info| Arc::new(StandardCommandBufferAllocator::new(device.clone(), info));
        let one_to_a_pool = StandardCommandBufferAllocatorCreateInfo {
            primary_buffer_count: 1,
            ..Default::default()
        };
        Ok(Self {
            commands: pools(Default::default()),
            kept_commands: pools(one_to_a_pool),
            descriptors: Arc::new(StandardDescriptorSetAllocator::new(
                device.clone(),
                Default::default(),
            )),
            banks: [Bank::new(allocator)?, Bank::new(allocator)?],
            running: VecDeque::new(),
            queue,
        })
    }

    pub fn is_running(&self, bank: usize) -> bool {
        self.running.iter().any(|batch| batch.bank == bank)
    }

    /// The first bank that is known to be idle. Fences are not polled, so the choice does not depend on timing.
    pub fn idle_bank(&mut self, gpu: &Gpu) -> Result<usize> {
        if self.running.len() == BANKS {
            self.wait_for_oldest(gpu)?;
        }
        Ok((0..BANKS).find(|&bank| !self.is_running(bank)).expect("one is idle"))
    }

    /// Starts a `batch` that was recorded for an idle `bank`, with the first words of its `table`.
    pub fn submit(
        &mut self,
        gpu: &Gpu,
        bank: usize,
        batch: Batch,
        table: &[u32],
        is_detached: bool,
    ) -> Result<()> {
        gpu.check_alive()?;
        assert!(!self.is_running(bank), "a bank serves one batch at a time");
        gpu.check(self.banks[bank].table.clone().slice(..table.len() as u64).write())?
            .copy_from_slice(table);
        let fence = gpu.check(Fence::from_pool(gpu.device.clone()))?;
        let (queue, handles) =
            (&self.queue, Vec::from_iter(batch.commands.iter().map(|buffer| buffer.handle())));
        let mut bounds = [&[0], &batch.cuts[..], &[handles.len()]].concat();
        bounds.dedup();
        usage::count(|usage| {
            usage.submissions += bounds.len() as u64 - 1;
            usage.dispatches += batch.counts.dispatches as u64;
            usage.copies += batch.counts.copies as u64;
            usage.barriers += batch.counts.barriers as u64;
        });
        // Each is a call of its own, since a driver may merge the submissions of one call. The fence
        // of the last covers those before it.
        for range in bounds.windows(2) {
            let submission =
                vk::SubmitInfo::default().command_buffers(&handles[range[0]..range[1]]);
            let signal = if range[1] == handles.len() { fence.handle() } else { vk::Fence::null() };
            // SAFETY: the queue is locked, and the fence is unsignalled. The commands are complete, and are not
            // running, since they serve this bank alone. `running` keeps them and the fence until it is signalled.
            let result = queue.with(|_locked| unsafe {
                (gpu.device.fns().v1_0.queue_submit)(queue.handle(), 1, &submission, signal)
            });
            if result != vk::Result::SUCCESS {
                // Earlier submissions may be running. Any error but a loss leaves the device sound.
                return Err(match queue.with(|mut locked| locked.wait_idle()) {
                    Ok(()) if result != vk::Result::ERROR_DEVICE_LOST => {
                        gpu.error(format!("{result:?}"))
                    }
                    _ => gpu.lose(result),
                });
            }
        }
        self.running.push_back(Running { bank, fence, is_detached, _batch: batch });
        #[cfg(test)]
        gpu.fault.strike(gpu, super::stand_in::Moment::Submission)?;
        Ok(())
    }

    /// Waits for the batch on a `bank`, and so for all before it.
    pub fn wait_for(&mut self, gpu: &Gpu, bank: usize) -> Result<()> {
        while self.is_running(bank) {
            self.wait_for_oldest(gpu)?;
        }
        Ok(())
    }

    pub fn wait_for_all(&mut self, gpu: &Gpu) -> Result<()> {
        (0..BANKS).try_for_each(|bank| self.wait_for(gpu, bank))
    }

    fn wait_for_oldest(&mut self, gpu: &Gpu) -> Result<()> {
        self.running[0].fence.wait(None).map_err(|cause| gpu.lose(cause))?;
        let Running { bank, is_detached, .. } = self.running.pop_front().expect("just waited for");
        #[cfg(test)]
        gpu.fault.strike(gpu, super::stand_in::Moment::Wait)?;
        let problem = match gpu
            .check(self.banks[bank].table.clone().index(0).read().map(|word| *word))?
        {
            LOOP_CUT_SHORT => "its driver ended a loop early".to_owned(),
            UNEXPECTED_SUBGROUP => {
                "its subgroups are not full, though its driver promised that".to_owned()
            }
            _ => match take_complaints().as_slice() {
                [] => return Ok(()),
                complaints => format!("the validation layer reports: {}", complaints.join("\n")),
            },
        };
        Err(if is_detached { gpu.lose(format_args!("{problem}")) } else { gpu.error(problem) })
    }
}

impl Gpu {
    /// Waits for all that has been submitted.
    pub fn wait(&self) -> Result<()> {
        lock(&self.channel).wait_for_all(self)
    }
}
