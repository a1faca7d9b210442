//! Recording commands and waiting for them: all the synchronisation of the back end.
//!
//! Commands are recorded without vulkano's tracking, which costs more than a small dispatch. They
//! are sound because of three rules that this file keeps:
//!
//! 1. A barrier separates each dispatch from everything before and after it, copies included. The
//!    copies between two barriers touch different bytes.
//! 2. A [`Stream`] holds the device's only channel, and waits for all that it submits. So the
//!    host touches the mapped buffers, and arrays are freed, only while the device is idle.
//! 3. Whatever a command refers to lives until it has run: arrays are borrowed for as long as the
//!    stream, and pipelines and descriptor sets are kept in it, or in a [`Recording`].
#![expect(unsafe_code)]

use super::instance::take_complaints;
use super::memory::element_bytes;
use super::pipeline::Pipeline;
use super::source::{PUSHED_WORDS, WORKGROUP};
use super::{DeviceArray, Gpu, watchdog};
use crate::backend::allocation::collected;
use crate::backend::{lock, usage};
use crate::compile::{Kernel, Op};
use crate::error::{Error, Result};
use crate::ir::{Data, Fault, Stored};
use ash::vk;
use rustc_hash::FxHashMap;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, MutexGuard};
use vulkano::VulkanObject;
use vulkano::buffer::{Buffer, BufferContents, BufferCreateInfo, BufferUsage, Subbuffer};
use vulkano::command_buffer::allocator::{
    StandardCommandBufferAllocator, StandardCommandBufferAllocatorCreateInfo,
};
use vulkano::command_buffer::{
    CommandBuffer, CommandBufferBeginInfo, CommandBufferLevel, CommandBufferUsage, CopyBufferInfo,
    RecordingCommandBuffer,
};
use vulkano::descriptor_set::allocator::StandardDescriptorSetAllocator;
use vulkano::descriptor_set::{DescriptorSet, WriteDescriptorSet};
use vulkano::device::Queue;
use vulkano::memory::allocator::{AllocationCreateInfo, MemoryTypeFilter, StandardMemoryAllocator};
use vulkano::pipeline::{Pipeline as _, PipelineBindPoint};
use vulkano::sync::fence::Fence;
use vulkano::sync::{AccessFlags, DependencyInfo, MemoryBarrier, PipelineStages};

const STAGING_BYTES: usize = 8 << 20;
const TABLE_WORDS: usize = 1 << 20;
/// A longer run is submitted in parts, which bounds the memory that its commands take.
const MOST_DISPATCHES: usize = 1 << 15;
/// The host waits after so many submissions, since some drivers also limit how long one may be queued.
const MOST_QUEUED: usize = 16;
/// Every device takes 65,535 workgroups along an axis. More make a second axis.
const GRID_WIDTH: usize = 1 << 15;

/// What a shader writes to word 0 of the table if the driver has not done as it should.
pub(super) const LOOP_CUT_SHORT: u32 = 1;
pub(super) const UNEXPECTED_SUBGROUP: u32 = 2;
/// What it writes there if a speculative derivative is not finite.
pub(super) const GUARD_FIRED: u32 = 3;

/// A device's queue, and the two buffers that the host can see.
pub(super) struct Channel {
    queue: Arc<Queue>,
    commands: Arc<StandardCommandBufferAllocator>,
    /// For those that are kept. Each has a pool to itself, since a pool is freed only as a whole.
    kept_commands: Arc<StandardCommandBufferAllocator>,
    descriptors: Arc<StandardDescriptorSetAllocator>,
    staging: Subbuffer<[u8]>,
    /// Word 0 is set by a driver's fault, and word 1 by a check that failed. Each
    /// dispatch's offsets follow, then a flag and a detail for each of its checks, then constants.
    /// A bundle's columns come before its offsets.
    table: Subbuffer<[u32]>,
}

impl Channel {
    pub fn new(
        queue: Arc<Queue>,
        allocator: &Arc<StandardMemoryAllocator>,
    ) -> Result<Self, String> {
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
        let device = queue.device();
        Ok(Self {
            commands: Arc::new(StandardCommandBufferAllocator::new(
                device.clone(),
                Default::default(),
            )),
            kept_commands: Arc::new(StandardCommandBufferAllocator::new(
                device.clone(),
                StandardCommandBufferAllocatorCreateInfo {
                    primary_buffer_count: 1,
                    ..Default::default()
                },
            )),
            descriptors: Arc::new(StandardDescriptorSetAllocator::new(
                device.clone(),
                Default::default(),
            )),
            staging: mapped(allocator, transfer, on_host, STAGING_BYTES)?,
            table: mapped(allocator, BufferUsage::STORAGE_BUFFER, on_device, TABLE_WORDS)?,
            queue,
        })
    }
}

/// Commands for one device, on arrays that live for `'a`. Nothing is sure to run until `submit`.
pub(super) struct Stream<'a> {
    gpu: &'static Gpu,
    /// The commands that come before those that are being recorded.
    ended: Vec<Arc<CommandBuffer>>,
    /// The positions in `ended` at which a new submission starts.
    cuts: Vec<usize>,
    /// The [work](watchdog) since the last cut.
    work: u64,
    recording: Option<RecordingCommandBuffer>,
    /// The position in `ended` from which commands are to be kept.
    kept_from: Option<usize>,
    staged: usize,
    table: Vec<u32>,
    /// The checks that have been recorded, and where their words are in the table.
    checks: Vec<(Fault, usize)>,
    dispatches: usize,
    /// Whether there are copies after the last barrier.
    copying: bool,
    pipelines: Vec<Arc<Pipeline>>,
    sets: FxHashMap<Vec<*const DeviceArray>, Arc<DescriptorSet>>,
    arrays: PhantomData<&'a DeviceArray>,
    channel: MutexGuard<'static, Channel>,
}

/// Dispatches that can be submitted again, with what a stream knows of them.
pub(super) struct Recording {
    /// One for each submission.
    commands: Vec<Arc<CommandBuffer>>,
    table: Vec<u32>,
    checks: Vec<(Fault, usize)>,
    dispatches: usize,
    _resources: (Vec<Arc<Pipeline>>, Vec<Arc<DescriptorSet>>),
}

/// What one launch runs. It takes several dispatches if one would be too long.
pub(super) struct Dispatch<'k> {
    pub pipeline: Arc<Pipeline>,
    /// The most that any member of a bundle has.
    pub lanes: usize,
    /// The [work](watchdog) of one lane, summed over the members of a bundle.
    pub lane_work: u64,
    /// What the shader was written from, unless it is a matrix product.
    pub kernel: Option<&'k Kernel>,
    pub bundle: Option<Bundle>,
}

/// The kernels that share a dispatch, one to each row of its grid.
pub(super) struct Bundle {
    pub members: usize,
    /// As the shader reads them, the last column first.
    pub columns: Vec<u32>,
}

/// An array, and the position of an element in it.
pub(super) type Position<'a> = (&'a DeviceArray, usize);

impl<'a> Stream<'a> {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self {
            gpu,
            ended: Vec::new(),
            cuts: Vec::new(),
            work: 0,
            recording: None,
            kept_from: None,
            staged: 0,
            table: vec![0; 2],
            checks: Vec::new(),
            dispatches: 0,
            copying: false,
            pipelines: Vec::new(),
            sets: FxHashMap::default(),
            arrays: PhantomData,
            channel: lock(&gpu.channel),
        }
    }

    fn commands(&mut self) -> Result<&mut RecordingCommandBuffer> {
        if self.recording.is_none() {
            let (allocator, usage) = match self.kept_from.is_some() {
                true => (self.channel.kept_commands.clone(), CommandBufferUsage::MultipleSubmit),
                false => (self.channel.commands.clone(), CommandBufferUsage::OneTimeSubmit),
            };
            let family = self.channel.queue.queue_family_index();
            let info = CommandBufferBeginInfo { usage, ..Default::default() };
            let commands =
                RecordingCommandBuffer::new(allocator, family, CommandBufferLevel::Primary, info);
            self.recording = Some(self.gpu.check(commands)?);
        }
        Ok(self.recording.as_mut().expect("just begun"))
    }

    /// Ends the commands that are being recorded, if there are any.
    fn end(&mut self) -> Result<()> {
        if self.copying {
            self.barrier()?;
        }
        if let Some(recording) = self.recording.take() {
            // SAFETY: no query or render pass was begun.
            self.ended.push(Arc::new(self.gpu.check(unsafe { recording.end() })?));
        }
        Ok(())
    }

    /// Starts on dispatches that are to be kept. There must have been none yet.
    pub fn start_keeping(&mut self) -> Result<()> {
        self.end()?;
        self.kept_from = Some(self.ended.len());
        Ok(())
    }

    /// Those dispatches, unless there were none, or the host had to wait among them.
    pub fn kept(&mut self) -> Result<Option<Arc<Recording>>> {
        let Some(first) = self.kept_from.take().filter(|_| self.recording.is_some()) else {
            return Ok(None);
        };
        self.end()?;
        Ok(Some(Arc::new(Recording {
            commands: self.ended[first..].to_vec(),
            table: self.table.clone(),
            checks: self.checks.clone(),
            dispatches: self.dispatches,
            _resources: (self.pipelines.clone(), self.sets.values().cloned().collect()),
        })))
    }

    /// Runs kept dispatches, as the first of this stream. The arrays that they were recorded for must
    /// have been in the same blocks as some that live as long as the stream.
    pub fn replay(&mut self, recording: &'a Recording) -> Result<()> {
        self.end()?;
        self.cuts.extend((1..recording.commands.len()).map(|later| self.ended.len() + later));
        self.ended.extend_from_slice(&recording.commands);
        (self.table, self.checks) = (recording.table.clone(), recording.checks.clone());
        self.dispatches = recording.dispatches;
        usage::count(|usage| usage.replays += 1);
        Ok(())
    }

    /// Makes everything so far visible to later commands, and to the host.
    fn barrier(&mut self) -> Result<()> {
        let device = PipelineStages::COMPUTE_SHADER | PipelineStages::ALL_TRANSFER;
        let writes = AccessFlags::SHADER_WRITE | AccessFlags::TRANSFER_WRITE;
        let barrier = MemoryBarrier {
            src_stages: device,
            src_access: writes,
            dst_stages: device | PipelineStages::HOST,
            dst_access: writes
                | AccessFlags::SHADER_READ
                | AccessFlags::TRANSFER_READ
                | AccessFlags::HOST_READ,
            ..Default::default()
        };
        let info =
            DependencyInfo { memory_barriers: smallvec::smallvec![barrier], ..Default::default() };
        self.copying = false;
        // SAFETY: a global barrier refers to no resource, and a compute queue has these stages.
        unsafe { self.commands()?.pipeline_barrier_unchecked(&info) };
        Ok(())
    }

    /// Copies as many of `bytes` as both ranges hold, and returns that number.
    fn copy_bytes(
        &mut self,
        from: Subbuffer<[u8]>,
        to: Subbuffer<[u8]>,
        bytes: usize,
    ) -> Result<usize> {
        let (gpu, bytes) = (self.gpu, from.len().min(to.len()).min(bytes as u64));
        let info = CopyBufferInfo::buffers(from.slice(..bytes), to.slice(..bytes));
        self.copying = true;
        // SAFETY: rules 1 and 3.
        gpu.check(unsafe { self.commands()?.copy_buffer(&info) })?;
        Ok(bytes as usize)
    }

    /// Copies `len` elements. It must not overlap a copy since the last dispatch or submission.
    pub fn copy(
        &mut self,
        (from, source): Position<'a>,
        (to, target): Position<'a>,
        len: usize,
    ) -> Result<()> {
        let (size, mut done) = (element_bytes(from.slot.dtype), 0);
        while done < len * size {
            let ranges =
                (from.bytes_from(source * size + done), to.bytes_from(target * size + done));
            done += self.copy_bytes(ranges.0, ranges.1, len * size - done)?;
        }
        Ok(())
    }

    pub fn upload(&mut self, data: &Data, (to, target): Position<'a>) -> Result<()> {
        let words: Vec<u32>;
        let bytes = match data.bytes() {
            Some(bytes) => bytes,
            None => {
                words = collected(bool::view(data).iter().map(|&element| element.into()))?;
                bytemuck::cast_slice(&words)
            }
        };
        let (start, mut done) = (target * element_bytes(to.slot.dtype), 0);
        while done < bytes.len() {
            if self.staged == STAGING_BYTES {
                self.submit()?;
            }
            let free = self.channel.staging.clone().slice(self.staged as u64..);
            let count =
                self.copy_bytes(free.clone(), to.bytes_from(start + done), bytes.len() - done)?;
            self.gpu
                .check(free.slice(..count as u64).write())?
                .copy_from_slice(&bytes[done..][..count]);
            self.staged += count;
            done += count;
        }
        usage::count(|usage| usage.bytes_uploaded += done as u64);
        Ok(())
    }

    /// Reads `len` elements, once everything so far has run.
    pub fn download(&mut self, (from, at): Position<'a>, len: usize) -> Result<Data> {
        let (mut data, size) = (Data::zeros(from.slot.dtype, len)?, element_bytes(from.slot.dtype));
        let (total, mut done) = (len * size, 0);
        // Uploads may still have to read the staging buffer, or to write these very elements.
        if self.copying {
            self.barrier()?;
        }
        while done < total {
            let (source, staging) =
                (from.bytes_from(at * size + done), self.channel.staging.clone());
            let count = self.copy_bytes(source, staging, total - done)?;
            self.submit()?;
            let arrived = self.channel.staging.clone().slice(..count as u64);
            let arrived = self.gpu.check(arrived.read())?;
            let fill = |bytes: &mut [u8]| bytes[done..][..count].copy_from_slice(&arrived);
            match &mut data {
                Data::F32(elements) => fill(bytemuck::cast_slice_mut(elements)),
                Data::F64(elements) => fill(bytemuck::cast_slice_mut(elements)),
                Data::I32(elements) => fill(bytemuck::cast_slice_mut(elements)),
                Data::I64(elements) => fill(bytemuck::cast_slice_mut(elements)),
                Data::Bool(elements) => {
                    let words = arrived.chunks_exact(4).zip(&mut elements[done / 4..]);
                    words.for_each(|(word, element)| *element = word != [0; 4]);
                }
            }
            done += count;
        }
        usage::count(|usage| usage.bytes_downloaded += done as u64);
        Ok(data)
    }

    /// Runs a pipeline that was compiled for `arrays`, with its operands at `offsets` in them.
    pub fn dispatch(
        &mut self,
        launch: &Dispatch,
        arrays: &[&'a DeviceArray],
        offsets: impl ExactSizeIterator<Item = usize> + Clone,
    ) -> Result<()> {
        let most_work = self.gpu.abilities.submission_work;
        for lanes in watchdog::split_lanes(launch.lanes, launch.lane_work, most_work) {
            let work = watchdog::dispatch_work(lanes.len(), launch.lane_work);
            if self.work > 0 && self.work.saturating_add(work) > most_work {
                self.cut()?;
            }
            self.dispatch_lanes(launch, lanes, arrays, offsets.clone())?;
            self.work = self.work.saturating_add(work);
        }
        Ok(())
    }

    /// Puts the commands that follow in another submission.
    fn cut(&mut self) -> Result<()> {
        if self.cuts.len() + 1 == MOST_QUEUED {
            return self.submit();
        }
        self.end()?;
        self.cuts.push(self.ended.len());
        self.work = 0;
        Ok(())
    }

    fn dispatch_lanes(
        &mut self,
        Dispatch { pipeline, kernel, bundle, .. }: &Dispatch,
        lanes: Range<usize>,
        arrays: &[&'a DeviceArray],
        offsets: impl ExactSizeIterator<Item = usize>,
    ) -> Result<()> {
        let columns = bundle.as_ref().map_or(&[][..], |bundle| &bundle.columns);
        let words =
            columns.len() + offsets.len() + 2 * pipeline.checks.len() + pipeline.constants.len();
        if self.dispatches == MOST_DISPATCHES || self.table.len() + words > TABLE_WORDS {
            self.submit()?;
        }
        if self.copying {
            self.barrier()?;
        }
        self.table.extend(columns);
        let start = self.table.len();
        self.table.extend(offsets.map(|offset| offset as u32));
        let trips = kernel.map_or(1, |kernel| kernel.trips);
        let header = [start, lanes.start, lanes.end, trips, 0].map(|word| word as u32);
        let mut pushed = header.iter().chain(&self.table[start..]).copied();
        let launch: [u32; PUSHED_WORDS] = std::array::from_fn(|_| pushed.next().unwrap_or(0));
        for &position in &pipeline.checks {
            let Some(&Op::Check(fault)) = kernel.map(|own| &own.instructions[position].op) else {
                unreachable!("a check")
            };
            self.checks.push((fault, self.table.len()));
            self.table.extend([0, 0]);
        }
        self.table.extend(&pipeline.constants);
        let groups = lanes.len().div_ceil(WORKGROUP);
        let grid = match bundle {
            Some(Bundle { members, .. }) => [groups, *members, 1],
            None => [groups.min(GRID_WIDTH), groups.div_ceil(GRID_WIDTH), 1],
        };
        let (gpu, set, layout) =
            (self.gpu, self.descriptor_set(pipeline, arrays)?, pipeline.compute.layout());

        let commands = self.commands()?;
        // SAFETY: the set and the constants match the layout. The plan keeps every access within
        // its operand, and lanes write different elements. The rest is rules 1 and 3.
        unsafe {
            gpu.check(commands.bind_pipeline_compute(&pipeline.compute))?;
            gpu.check(commands.bind_descriptor_sets(
                PipelineBindPoint::Compute,
                layout,
                0,
                &[set.as_raw()],
                &[],
            ))?;
            gpu.check(commands.push_constants(layout, 0, &launch))?;
            gpu.check(commands.dispatch(grid.map(|count| count as u32)))?;
        }
        self.pipelines.push(pipeline.clone());
        self.dispatches += 1;
        self.barrier()
    }

    /// Layouts with equally many bindings are identical, so one set serves all their pipelines.
    fn descriptor_set(
        &mut self,
        pipeline: &Pipeline,
        arrays: &[&DeviceArray],
    ) -> Result<Arc<DescriptorSet>> {
        let key: Vec<_> = arrays.iter().map(|&array| std::ptr::from_ref(array)).collect();
        if let Some(set) = self.sets.get(&key) {
            return Ok(set.clone());
        }
        let pieces = arrays.iter().flat_map(|array| array.pieces.iter().cloned());
        let buffers = std::iter::once(self.channel.table.clone().into_bytes()).chain(pieces);
        let writes =
            buffers.zip(0..).map(|(buffer, binding)| WriteDescriptorSet::buffer(binding, buffer));
        let layout = pipeline.compute.layout().set_layouts()[0].clone();
        let set = self.gpu.check(DescriptorSet::new(
            self.channel.descriptors.clone(),
            layout,
            writes,
            [],
        ))?;
        Ok(self.sets.entry(key).or_insert(set).clone())
    }

    /// Runs what has been recorded, and waits for it.
    pub fn submit(&mut self) -> Result<()> {
        self.end()?;
        (self.kept_from, self.work) = (None, 0);
        let cuts = std::mem::take(&mut self.cuts);
        let (gpu, commands) = (self.gpu, std::mem::take(&mut self.ended));
        if commands.is_empty() {
            return Ok(());
        }
        gpu.check_alive()?;
        let table = self.channel.table.clone().slice(..self.table.len() as u64);
        gpu.check(table.write())?.copy_from_slice(&self.table);
        let fence = gpu.check(Fence::from_pool(gpu.device.clone()))?;
        let (queue, handles) =
            (&self.channel.queue, Vec::from_iter(commands.iter().map(|own| own.handle())));
        let mut bounds = [&[0], &cuts[..], &[handles.len()]].concat();
        bounds.dedup();
        usage::count(|usage| {
            usage.submissions += bounds.len() as u64 - 1;
            usage.dispatches += self.dispatches as u64;
        });
        // Each is a call of its own, since a driver may merge the submissions of one call. The fence
        // of the last covers those before it.
        for range in bounds.windows(2) {
            let submission =
                vk::SubmitInfo::default().command_buffers(&handles[range[0]..range[1]]);
            let signal = if range[1] == handles.len() { fence.handle() } else { vk::Fence::null() };
            // SAFETY: the queue is locked, the commands are complete and not running, and the fence is
            // unsignalled. All three outlive the wait below.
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
        fence.wait(None).map_err(|cause| gpu.lose(cause))?;
        #[cfg(test)]
        gpu.fault.strike(gpu)?;

        (self.staged, self.dispatches) = (0, 0);
        self.table.truncate(2);
        self.pipelines.clear();
        let (words, checks) = (gpu.check(table.read())?, std::mem::take(&mut self.checks));
        match words[0] {
            0 => {}
            GUARD_FIRED => return Err(Error::guard_fired()),
            LOOP_CUT_SHORT => return Err(gpu.error("its driver ended a loop early")),
            _ => {
                return Err(
                    gpu.error("its subgroups are not full, though its driver promised that")
                );
            }
        }
        if words[1] != 0
            && let Some(&(fault, at)) = checks.iter().find(|(_, at)| words[*at] != 0)
        {
            return Err(fault.error(words[at + 1] as i32));
        }
        match take_complaints().as_slice() {
            [] => Ok(()),
            complaints => {
                Err(gpu.error(format!("the validation layer reports: {}", complaints.join("\n"))))
            }
        }
    }
}
