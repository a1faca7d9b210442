//! Recording commands, and the barriers between them.
//!
//! Commands are recorded without vulkano's tracking, which costs more than a small dispatch. They
//! are sound because of three rules:
//!
//! 1. The commands between two barriers are independent, and are all copies or all dispatches. The caller puts a
//!    [barrier](Stream::barrier) between two of a kind that are not. Every batch ends in one, so a later batch may reuse
//!    the memory of an array that has been dropped.
//! 2. A [`Stream`] holds the device's only channel, and records for a bank on which nothing is running.
//! 3. Whatever a command refers to is kept in its [`Batch`].
#![expect(unsafe_code)]

mod transfer;

use super::channel::{Bank, Batch, Channel, Counts, GUARD_FIRED, TABLE_WORDS};
use super::instance::is_validating;
use super::pipeline::Pipeline;
use super::source::{PUSHED_WORDS, WORKGROUP};
use super::{DeviceArray, Gpu, watchdog};
use crate::backend::{lock, usage};
use crate::error::{Error, Result};
use crate::ir::Fault;
use rustc_hash::FxHashMap;
use std::marker::PhantomData;
use std::mem::take;
use std::ops::Range;
use std::sync::{Arc, MutexGuard};
use vulkano::command_buffer::{
    CommandBufferBeginInfo, CommandBufferLevel, CommandBufferUsage, CopyBufferInfo,
    RecordingCommandBuffer,
};
use vulkano::descriptor_set::{DescriptorSet, WriteDescriptorSet};
use vulkano::pipeline::{Pipeline as _, PipelineBindPoint};
use vulkano::sync::{AccessFlags, DependencyInfo, MemoryBarrier, PipelineStages};

/// A longer run is submitted in parts, which bounds the memory that its commands take.
const MOST_DISPATCHES: usize = 1 << 15;
/// A batch has no more submissions than this, since some drivers also limit how long one may be queued.
const MOST_QUEUED: usize = 16;
/// Every device takes 65,535 workgroups along an axis. More make a second axis.
const GRID_WIDTH: usize = 1 << 15;
/// The words at the start of the table that tell of a failure.
const STATUS_WORDS: usize = 2;

/// Commands for one device, on arrays that live for `'a`. Nothing is sure to run until it is submitted.
pub(super) struct Stream<'a> {
    gpu: &'static Gpu,
    /// The one that the batch is for, once it needs one.
    bank: Option<usize>,
    /// The commands of the batch. Before them come those of `earlier`, if these are to be kept.
    contents: Recording,
    earlier: Option<Batch>,
    recording: Option<RecordingCommandBuffer>,
    /// The commands since the last barrier, of which one list is empty. They are written when the next barrier comes.
    dispatches: Vec<Grid>,
    copies: Vec<CopyBufferInfo>,
    /// The [work](watchdog) since the last cut.
    work: u64,
    staged: usize,
    sets: FxHashMap<Vec<*const DeviceArray>, Arc<DescriptorSet>>,
    arrays: PhantomData<&'a DeviceArray>,
    channel: MutexGuard<'static, Channel>,
}

/// Commands that can be submitted again on the same bank, with what a stream knows of them.
pub(super) struct Recording {
    batch: Batch,
    table: Vec<u32>,
    /// The checks that have been recorded, and where their words are in the table.
    checks: Vec<(Fault, usize)>,
    /// Whether a check or a guard could end the run, which must then wait to learn of that.
    can_fail: bool,
}

impl Default for Recording {
    fn default() -> Self {
        Self {
            batch: Batch::default(),
            table: vec![0; STATUS_WORDS],
            checks: Vec::new(),
            can_fail: false,
        }
    }
}

/// One dispatch command.
struct Grid {
    pipeline: Arc<Pipeline>,
    set: Arc<DescriptorSet>,
    pushed: [u32; PUSHED_WORDS],
    workgroups: [u32; 3],
}

/// What one launch runs. It takes several dispatches if one would be too long.
pub(super) struct Dispatch {
    pub pipeline: Arc<Pipeline>,
    /// The most that any member of a bundle has.
    pub lanes: usize,
    pub trips: usize,
    /// The [work](watchdog) of one lane, summed over the members of a bundle.
    pub lane_work: u64,
    /// Those of its checks, in order.
    pub faults: Vec<Fault>,
    pub has_guard: bool,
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
            bank: None,
            contents: Recording::default(),
            earlier: None,
            recording: None,
            dispatches: Vec::new(),
            copies: Vec::new(),
            work: 0,
            staged: 0,
            sets: FxHashMap::default(),
            arrays: PhantomData,
            channel: lock(&gpu.channel),
        }
    }

    /// The number of the bank that this batch uses. If all are busy, it waits for one.
    pub fn bank_number(&mut self) -> Result<usize> {
        match self.bank {
            Some(bank) => Ok(bank),
            None => Ok(*self.bank.insert(self.channel.idle_bank(self.gpu)?)),
        }
    }

    fn bank(&mut self) -> Result<&Bank> {
        let number = self.bank_number()?;
        Ok(&self.channel.banks[number])
    }

    fn commands(&mut self) -> Result<&mut RecordingCommandBuffer> {
        if self.recording.is_none() {
            let (allocator, usage) = match self.earlier.is_some() {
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

    /// Ends the command buffer that is being recorded, if there is one.
    fn end(&mut self) -> Result<()> {
        self.barrier()?;
        if let Some(recording) = self.recording.take() {
            // SAFETY: no query or render pass was begun.
            self.contents
                .batch
                .commands
                .push(Arc::new(self.gpu.check(unsafe { recording.end() })?));
        }
        Ok(())
    }

    /// Starts on dispatches that are to be kept. There must have been none yet.
    pub fn start_keeping(&mut self) -> Result<()> {
        self.end()?;
        self.earlier = Some(take(&mut self.contents.batch));
        Ok(())
    }

    /// Those dispatches, unless there were none, or some have been submitted already.
    pub fn kept(&mut self) -> Result<Option<Recording>> {
        if self.earlier.is_none() {
            return Ok(None);
        }
        self.end()?;
        let kept = take(&mut self.contents);
        self.contents.batch = self.earlier.take().expect("just seen");
        self.include(&kept);
        Ok((!kept.batch.commands.is_empty()).then_some(kept))
    }

    /// Runs kept dispatches, as the first of this batch. They must have been recorded for its bank, and for arrays in the
    /// same blocks as some that live as long as the stream.
    pub fn replay(&mut self, recording: &Recording) -> Result<()> {
        self.end()?;
        self.include(recording);
        usage::count(|usage| usage.replays += 1);
        Ok(())
    }

    fn include(&mut self, Recording { batch, table, checks, can_fail }: &Recording) {
        self.contents.batch.append(batch);
        self.contents.table.clone_from(table);
        self.contents.checks.clone_from(checks);
        self.contents.can_fail = *can_fail;
    }

    /// Makes everything so far visible to later commands, and to the host.
    pub fn barrier(&mut self) -> Result<()> {
        let (gpu, mut dispatches, copies) =
            (self.gpu, take(&mut self.dispatches), take(&mut self.copies));
        if dispatches.is_empty() && copies.is_empty() {
            return Ok(());
        }
        // A software driver runs them in turn, so only another order can show that a barrier is missing.
        if is_validating() {
            dispatches.reverse();
        }
        let commands = self.commands()?;
        for Grid { pipeline, set, pushed, workgroups } in &dispatches {
            let layout = pipeline.compute.layout();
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
                gpu.check(commands.push_constants(layout, 0, pushed))?;
                gpu.check(commands.dispatch(*workgroups))?;
            }
        }
        for copy in &copies {
            // SAFETY: each region is a slice of its buffer, which allows transfers. The rest is rules 1 and 3.
            unsafe { commands.copy_buffer_unchecked(copy) };
        }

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
        // SAFETY: a global barrier refers to no resource, and a compute queue has these stages.
        unsafe { commands.pipeline_barrier_unchecked(&info) };

        let batch = &mut self.contents.batch;
        let Counts { copies: copy_count, barriers, .. } = &mut batch.counts;
        (*copy_count, *barriers) = (*copy_count + copies.len(), *barriers + 1);
        batch.pipelines.extend(dispatches.into_iter().map(|grid| grid.pipeline));
        let ends = copies.iter().flat_map(|copy| [&copy.src_buffer, &copy.dst_buffer]);
        batch.buffers.extend(ends.map(|end| end.buffer().clone()));
        Ok(())
    }

    /// Runs a pipeline that was compiled for `arrays`. The `words` are its operands' offsets in them, and any more that it reads.
    pub fn dispatch(
        &mut self,
        launch: &Dispatch,
        bundle: Option<&Bundle>,
        arrays: &[&'a DeviceArray],
        words: &[u32],
    ) -> Result<()> {
        let most_work = self.gpu.abilities.submission_work;
        for lanes in watchdog::split_lanes(launch.lanes, launch.lane_work, most_work) {
            let work = watchdog::dispatch_work(lanes.len(), launch.lane_work);
            if self.work > 0 && self.work.saturating_add(work) > most_work {
                self.cut()?;
            }
            self.dispatch_lanes(launch, bundle, lanes, arrays, words)?;
            self.work = self.work.saturating_add(work);
        }
        Ok(())
    }

    /// Puts the commands that follow in another submission.
    fn cut(&mut self) -> Result<()> {
        if self.contents.batch.cuts.len() + 1 == MOST_QUEUED {
            return self.finish();
        }
        self.end()?;
        self.contents.batch.cuts.push(self.contents.batch.commands.len());
        self.work = 0;
        Ok(())
    }

    fn dispatch_lanes(
        &mut self,
        Dispatch { pipeline, trips, faults, has_guard, .. }: &Dispatch,
        bundle: Option<&Bundle>,
        lanes: Range<usize>,
        arrays: &[&'a DeviceArray],
        words: &[u32],
    ) -> Result<()> {
        let columns = bundle.map_or(&[][..], |bundle| &bundle.columns);
        let length = columns.len() + words.len() + 2 * faults.len() + pipeline.constants.len();
        if self.contents.batch.counts.dispatches == MOST_DISPATCHES
            || self.contents.table.len() + length > TABLE_WORDS
        {
            self.submit()?;
        }
        if !self.copies.is_empty() {
            self.barrier()?;
        }
        let Recording { batch, table, checks, can_fail } = &mut self.contents;
        table.extend(columns);
        let header = [table.len(), lanes.start, lanes.end, *trips, 0].map(|word| word as u32);
        let mut pushed = header.iter().chain(words).copied();
        let pushed = std::array::from_fn(|_| pushed.next().unwrap_or(0));
        table.extend(words);
        for &fault in faults {
            checks.push((fault, table.len()));
            table.extend([0, 0]);
        }
        table.extend(&pipeline.constants);
        *can_fail |= *has_guard || !faults.is_empty();
        batch.counts.dispatches += 1;

        let groups = lanes.len().div_ceil(WORKGROUP);
        let workgroups = match bundle {
            Some(Bundle { members, .. }) => [groups, *members, 1],
            None => [groups.min(GRID_WIDTH), groups.div_ceil(GRID_WIDTH), 1],
        };
        let (set, workgroups) =
            (self.descriptor_set(pipeline, arrays)?, workgroups.map(|count| count as u32));
        self.dispatches.push(Grid { pipeline: pipeline.clone(), set, pushed, workgroups });
        Ok(())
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
        let buffers = std::iter::once(self.bank()?.table.clone().into_bytes()).chain(pieces);
        let writes =
            buffers.zip(0..).map(|(buffer, binding)| WriteDescriptorSet::buffer(binding, buffer));
        let layout = pipeline.compute.layout().set_layouts()[0].clone();
        let set = self.gpu.check(DescriptorSet::new(
            self.channel.descriptors.clone(),
            layout,
            writes,
            [],
        ))?;
        self.contents.batch.sets.push(set.clone());
        Ok(self.sets.entry(key).or_insert(set).clone())
    }

    /// Starts what has been recorded. It waits only to learn whether that has failed, if it could.
    pub fn submit(&mut self) -> Result<()> {
        self.send(self.contents.can_fail || self.gpu.abilities.is_synchronous)
    }

    /// Runs what has been recorded, and waits for it and for all before it.
    pub fn finish(&mut self) -> Result<()> {
        self.send(true)?;
        self.channel.wait_for_all(self.gpu)
    }

    fn send(&mut self, waits: bool) -> Result<()> {
        self.kept()?;
        self.end()?;
        if self.contents.batch.commands.is_empty() {
            return Ok(());
        }
        let (gpu, bank) = (self.gpu, self.bank_number()?);
        let Recording { batch, table, checks, .. } = take(&mut self.contents);
        (self.bank, self.work, self.staged) = (None, 0, 0);
        self.sets.clear();
        self.channel.submit(gpu, bank, batch, &table, !waits)?;
        if !waits {
            return Ok(());
        }
        self.channel.wait_for(gpu, bank)?;
        let table = self.channel.banks[bank].table.clone().slice(..table.len() as u64);
        let words = gpu.check(table.read())?;
        if words[0] == GUARD_FIRED {
            return Err(Error::guard_fired());
        }
        match checks.iter().find(|(_, at)| words[1] != 0 && words[*at] != 0) {
            Some(&(fault, at)) => Err(fault.error(words[at + 1] as i32)),
            None => Ok(()),
        }
    }
}
