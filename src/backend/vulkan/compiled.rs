//! A plan, laid out for one device, and one run of it.

use super::hazards::Hazards;
use super::job::{Job, Prepared};
use super::memory::element_bytes;
use super::replay::Key;
use super::source::Signature;
use super::stream::{Bundle, Position, Stream};
use super::{DeviceArray, Gpu, watchdog};
use crate::backend::placement::SMALL;
use crate::backend::{Storage, lock, profile, usage};
use crate::compile::{Executor, Launch, Location, Plan, Slot, Target, Work, compile};
use crate::error::{Error, Result};
use crate::ir::{DType, Host, Primitive, Program, Stored};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// The table, a frame of each element type, and two further pieces of frames.
const RESERVED_BINDINGS: usize = 1 + DType::ALL.len() + 2;
/// Small results share blocks of up to this many bytes, any of which stays whole while one of its arrays lives.
const SHARED_BYTES: usize = 64 << 10;

pub(crate) struct Compiled {
    gpu: &'static Gpu,
    plan: Plan,
    /// For each [small](SMALL) slot, where it starts in the frame of its type.
    in_frame: Vec<Option<usize>>,
    frame_lengths: [usize; DType::ALL.len()],
    /// The small outputs that share each block.
    neighbours: Vec<Vec<usize>>,
    /// Why the device cannot run it, if its types are the reason.
    refusal: Option<Error>,
    prepared: Mutex<FxHashMap<(Job, Signature), Arc<Prepared>>>,
    /// What its recordings are kept under, if it can have any. None is made of its first run.
    number: Option<u64>,
    has_run: AtomicBool,
    has_failed: AtomicBool,
    duration: OnceLock<f64>,
}

impl Compiled {
    pub fn new(gpu: &'static Gpu, program: &Program, in_place: bool) -> Self {
        let abilities = &gpu.abilities;
        let bindings_of = |slot: Slot| match slot.len {
            0..=SMALL => 0,
            len => len.saturating_mul(element_bytes(slot.dtype)).div_ceil(abilities.piece_bytes),
        };
        let target = Target {
            instructions: abilities.instructions,
            loop_instructions: abilities.loop_instructions,
            accesses: abilities.accesses,
            trips: abilities.trips,
            lane_instructions: watchdog::lane_instructions(abilities.submission_work),
            bindings: abilities.bindings.saturating_sub(RESERVED_BINDINGS),
            bindings_of: &bindings_of,
            subgroup_size: abilities.team.lanes(),
            ..Target::GPU
        };
        let plan = compile(program, &target, in_place);
        let mut frame_lengths = [0; DType::ALL.len()];
        let mut place = |slot: &Slot| {
            frame_lengths[slot.dtype as usize] += slot.len;
            frame_lengths[slot.dtype as usize] - slot.len
        };
        let in_frame =
            plan.slots.iter().map(|slot| (slot.len <= SMALL).then(|| place(slot))).collect();
        let instructions = plan.kernels.iter().flat_map(|kernel| &kernel.instructions);
        // An input that no kernel reads may have any type, unless a routine sorts it.
        let first_used = if program.contains(&|primitive| *primitive == Primitive::Argsort) {
            0
        } else {
            plan.inputs
        };
        let results = plan.slots[first_used..].iter().filter(|slot| slot.len > 0);
        let mut dtypes = instructions.map(|own| own.dtype).chain(results.map(|slot| slot.dtype));
        let refusal = dtypes.find_map(|dtype| match dtype {
            DType::F64 if !abilities.float64 => Some(Error::NoFloat64 { device: gpu.name.clone() }),
            DType::I64 if !abilities.integer64 => {
                Some(Error::NoInteger64 { device: gpu.name.clone() })
            }
            _ => None,
        });
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = plan.is_fixed().then(|| COUNT.fetch_add(1, Ordering::Relaxed));
        let (prepared, has_run, has_failed, duration) = Default::default();
        let neighbours = neighbours(&plan, SHARED_BYTES.min(abilities.piece_bytes));
        Self {
            gpu,
            plan,
            in_frame,
            frame_lengths,
            neighbours,
            refusal,
            prepared,
            number,
            has_run,
            has_failed,
            duration,
        }
    }

    /// An estimate of the seconds that a run takes. It is infinite if the device lacks a type, or has failed to run it.
    pub fn duration(&self) -> f64 {
        let estimate = || self.plan.duration(&self.gpu.speeds());
        if self.refusal.is_some() || self.has_failed.load(Ordering::Relaxed) {
            f64::INFINITY
        } else {
            *self.duration.get_or_init(estimate)
        }
    }

    pub fn note_failure(&self) {
        self.has_failed.store(true, Ordering::Relaxed);
    }

    /// How many shaders its first run compiles, roughly.
    pub fn shaders(&self) -> usize {
        self.plan.kernels.len().max(1)
    }

    /// The most memory that a run takes, if no input is on the device yet.
    pub fn bytes(&self) -> u64 {
        let bytes = |slot: &Slot| slot.len.saturating_mul(element_bytes(slot.dtype)) as u64;
        let outputs = self.plan.slots[self.plan.inputs..][..self.plan.outputs].iter();
        let framed = outputs.filter(|slot| slot.len <= SMALL);
        self.plan.slots.iter().chain(framed).map(bytes).fold(0, u64::saturating_add)
    }

    pub fn check_types(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    /// If it runs in place, the results are the arrays of its first inputs, which nothing may share.
    pub fn run(&self, inputs: &[&Storage]) -> Result<Vec<Storage>> {
        let (gpu, plan) = (self.gpu, &self.plan);
        self.check_types()?;
        gpu.check_alive()?;
        let outputs = match plan.overwritten {
            0 => plan.inputs..plan.inputs + plan.outputs,
            count => 0..count,
        };
        let frames = DType::ALL
            .iter()
            .zip(self.frame_lengths)
            .map(|(&dtype, len)| DeviceArray::new(gpu, Slot { dtype, len }));
        let frames = frames.collect::<Result<Vec<_>>>()?;

        // Everything that may need a stream of its own comes first: an input may be elsewhere.
        let mut arrays = Vec::new();
        let (mut uploads, mut residents) = (Vec::new(), Vec::new());
        for (index, &slot) in plan.slots.iter().enumerate() {
            let resident = inputs.get(index).and_then(|input| input.on_device());
            let resident = resident.filter(|array| array.belongs_to(gpu));
            if let Some(array) = &resident {
                array.check_intact()?;
                residents.push(index);
            } else if index < plan.inputs {
                uploads.push((index, inputs[index].host()?));
            }
            let stands_alone = self.in_frame[index].is_none() || index < plan.overwritten;
            arrays.push(match resident {
                None if stands_alone => Some(DeviceArray::new(gpu, slot)?),
                resident => resident,
            });
        }
        for outputs in &self.neighbours {
            let slots = Vec::from_iter(outputs.iter().map(|&output| plan.slots[output]));
            let parts = DeviceArray::side_by_side(gpu, &slots)?;
            outputs.iter().zip(parts).for_each(|(&output, part)| arrays[output] = Some(part));
        }
        let position = |slot: usize| match self.in_frame[slot] {
            Some(start) => (&*frames[plan.slots[slot].dtype as usize], start),
            None => (arrays[slot].as_deref().expect("a large slot has an array"), 0),
        };
        // The small arrays among some slots that also exist outside their frame.
        let framed = |slots: Vec<usize>| {
            let small = slots.into_iter().filter(|&slot| self.in_frame[slot].is_some());
            small.filter_map(|slot| Some((arrays[slot].as_deref()?, position(slot))))
        };

        let is_repeated = self.has_run.load(Ordering::Relaxed) && !profile::is_open();
        let starts: Vec<_> = (0..plan.slots.len()).map(position).collect();
        // A shader that the device refuses must not be met once some inputs have been overwritten.
        if plan.overwritten > 0 && !is_repeated && plan.is_fixed() {
            plan.walk(&mut Compiling(Run::new(self, None, &starts)))?;
        }

        let mut stream = Stream::new(gpu);
        uploads.iter().try_for_each(|&(slot, data)| stream.upload(data, position(slot)))?;
        framed(residents)
            .try_for_each(|(array, frame)| stream.copy((array, 0), frame, array.slot.len))?;
        let bank = stream.bank_number()?;
        let key = self.number.filter(|_| is_repeated).map(|number| {
            let large = arrays.iter().zip(&self.in_frame).filter(|(_, start)| start.is_none());
            let large = large.filter_map(|(array, _)| array.as_deref());
            Key::new(number, bank, frames.iter().map(Arc::as_ref).chain(large))
        });
        match key.as_ref().and_then(|key| gpu.recordings.get(key)) {
            Some(recording) => stream.replay(&recording)?,
            None => stream = self.record(stream, &starts, key)?,
        }
        stream.barrier()?;
        framed(outputs.clone().collect())
            .try_for_each(|(array, frame)| stream.copy(frame, (array, 0), array.slot.len))?;
        stream.submit()?;
        drop(stream);
        arrays[..plan.overwritten].iter().flatten().for_each(|array| array.note_written());
        self.has_run.store(true, Ordering::Relaxed);
        usage::count(|usage| usage.bytes_allocated += plan.bytes());

        for (slot, _) in uploads {
            arrays[slot].iter().for_each(|array| inputs[slot].keep_on_device(array.clone()));
        }
        Ok(arrays
            .drain(outputs)
            .map(|array| array.expect("an output has an array").into())
            .collect())
    }

    /// Walks the plan, whose slots have these `starts`. With a `key`, its commands are kept.
    fn record<'a>(
        &self,
        mut stream: Stream<'a>,
        starts: &[Position<'a>],
        key: Option<Key>,
    ) -> Result<Stream<'a>> {
        if key.is_some() {
            stream.start_keeping()?;
        }
        let mut run = Run::new(self, Some(stream), starts);
        profile::walk(&self.plan, &mut run)?;
        let mut stream = run.stream.take().unwrap_or_else(|| Stream::new(self.gpu));
        if let Some((key, recording)) = key.zip(stream.kept()?) {
            self.gpu.recordings.put(key, recording);
        }
        Ok(stream)
    }

    /// The pipeline for a job, whose members' `operands` come in turn, and the arrays that they all lie in.
    fn bind<'a>(
        &self,
        job: Job,
        operands: &[Position<'a>],
    ) -> Result<(Arc<Prepared>, Vec<&'a DeviceArray>)> {
        let mut arrays: Vec<&DeviceArray> = Vec::new();
        let mut signature = Signature::default();
        for &(array, _) in &operands[..operands.len() / job.members()] {
            let bound = arrays.iter().position(|&other| std::ptr::eq(other, array));
            signature.operands.push(bound.unwrap_or(arrays.len()));
            if bound.is_none() {
                arrays.push(array);
                signature.arrays.push((array.slot.dtype, array.pieces.len()));
            }
        }
        let (mut known, key) = (lock(&self.prepared), (job, signature));
        if let Some(prepared) = known.get(&key) {
            return Ok((prepared.clone(), arrays));
        }
        let prepared = Arc::new(key.0.prepare(self.gpu, &self.plan.kernels, &key.1)?);
        known.insert(key, prepared.clone());
        Ok((prepared, arrays))
    }
}

/// Groups the small outputs by type, with up to `most` bytes in each group.
///
/// Only those of like sizes share a group, since a loop often keeps a short one from each run, such as a loss.
fn neighbours(plan: &Plan, most: usize) -> Vec<Vec<usize>> {
    let (mut groups, mut open) =
        (Vec::<Vec<usize>>::new(), FxHashMap::<_, (usize, usize)>::default());
    for output in
        (plan.inputs..plan.inputs + plan.outputs).filter(|&output| plan.slots[output].len <= SMALL)
    {
        let Slot { dtype, len } = plan.slots[output];
        let (bytes, kind) = (len * element_bytes(dtype), (dtype, (len > 1).then(|| len.ilog(8))));
        match open.get_mut(&kind) {
            Some((group, filled)) if *filled + bytes <= most => {
                *filled += bytes;
                groups[*group].push(output);
            }
            _ => {
                open.insert(kind, (groups.len(), bytes));
                groups.push(vec![output]);
            }
        }
    }
    groups
}

/// One run of a plan, and where each of its slots starts.
struct Run<'r, 'a> {
    compiled: &'r Compiled,
    /// There is none while the user's code runs, which may want the device too.
    stream: Option<Stream<'a>>,
    starts: &'r [Position<'a>],
    hazards: Hazards,
}

impl<'r, 'a> Run<'r, 'a> {
    fn new(compiled: &'r Compiled, stream: Option<Stream<'a>>, starts: &'r [Position<'a>]) -> Self {
        Self { compiled, stream, starts, hazards: Hazards::default() }
    }

    fn position(&self, (slot, offset): Location) -> Position<'a> {
        (self.starts[slot].0, self.starts[slot].1 + offset)
    }

    fn stream(&mut self) -> &mut Stream<'a> {
        self.stream.get_or_insert_with(|| Stream::new(self.compiled.gpu))
    }

    /// Makes the pipeline for a launch.
    fn compile(&self, launch: &Launch, operands: &[Location]) -> Result<()> {
        let operands: Vec<_> = operands.iter().map(|&operand| self.position(operand)).collect();
        match &launch.work {
            Work::Host(..) => Ok(()),
            _ => Job::all(launch, &operands)
                .into_iter()
                .try_for_each(|(job, _)| self.compiled.bind(job, &operands).map(drop)),
        }
    }

    /// Records a `job`, which reads these `words` after its offsets. Its operands are at these `locations` of the plan, and
    /// these `positions` of the device.
    fn dispatch(
        &mut self,
        job: Job,
        words: &[u32],
        locations: &[Location],
        positions: &[Position<'a>],
    ) -> Result<()> {
        let (members, each) = (job.members(), positions.len() / job.members());
        let (prepared, arrays) = self.compiled.bind(job, positions)?;
        let offset = |position: &Position| position.1 as u32;
        let bundle = (members > 1).then(|| {
            let offsets = |i| positions[i..].iter().step_by(each).map(offset);
            let numbers = prepared.columns.iter().rev().flatten().copied();
            Bundle { members, columns: numbers.chain((0..each).rev().flat_map(offsets)).collect() }
        });
        let slots = locations.iter().map(|(slot, _)| *slot);
        if self.hazards.conflict_with(slots.zip(prepared.writes.iter().copied().cycle())) {
            self.stream().barrier()?;
        }
        let words =
            Vec::from_iter(positions[..each].iter().map(offset).chain(words.iter().copied()));
        self.stream().dispatch(&prepared.dispatch, bundle.as_ref(), &arrays, &words)
    }

    fn call(&mut self, host: &Host, sizes: &[Slot], places: &[Position<'a>]) -> Result<()> {
        let (operands, results) = places.split_at(places.len() - host.results.len());
        let download = |(&from, size): (_, &Slot)| self.stream().download(from, size.len);
        let operands = operands.iter().zip(sizes).map(download).collect::<Result<_>>()?;
        self.stream().finish()?;
        self.stream = None;
        usage::count(|usage| usage.host_steps += 1);
        for (data, &to) in (host.run)(operands)?.iter().zip(results) {
            self.stream().upload(data, to)?;
        }
        self.stream().submit()
    }
}

impl Executor for Run<'_, '_> {
    fn launch(&mut self, launch: &Launch, operands: &[Location]) -> Result<()> {
        let positions: Vec<_> = operands.iter().map(|&operand| self.position(operand)).collect();
        if let Work::Host(host, sizes) = &launch.work {
            return self.call(host, sizes, &positions);
        }
        let mut jobs = Job::all(launch, &positions).into_iter();
        jobs.try_for_each(|(job, words)| self.dispatch(job, &words, operands, &positions))
    }

    fn prepare(&mut self, launch: &Launch, operands: &[Location]) -> Result<()> {
        self.compile(launch, operands)?;
        self.wait()
    }

    fn wait(&mut self) -> Result<()> {
        self.stream().finish()
    }

    fn read(&mut self, flag: Location) -> Result<bool> {
        let flag = self.position(flag);
        Ok(bool::view(&self.stream().download(flag, 1)?)[0])
    }
}

/// A walk through a [fixed](Plan::is_fixed) plan that makes its pipelines, and runs nothing.
struct Compiling<'r, 'a>(Run<'r, 'a>);

impl Executor for Compiling<'_, '_> {
    fn launch(&mut self, launch: &Launch, operands: &[Location]) -> Result<()> {
        self.0.compile(launch, operands)
    }

    fn read(&mut self, _: Location) -> Result<bool> {
        unreachable!("a fixed plan has no conditions")
    }
}
