//! From fused groups to tasks: each stored value gets a buffer, and each `group` its lanes and its loop.
//!
//! A `scan` becomes one kernel if its lanes are independent and small (`lanes`), and otherwise a
//! repeated list of kernels (`loops`).

mod estimate;
mod group;
pub(super) mod lanes;
mod loops;
mod nest;
mod update;
mod vectorisation;

pub(super) use loops::fits_kernel;
pub(super) use vectorisation::vectorise;

use super::access::Element;
use super::affine::coalesce;
use super::decisions::Decisions;
use super::fuse::group::{Group, Job};
use super::fuse::{Stage, fuse};
use super::kernel::builder::{Code, KernelBuilder};
use super::kernel::lower::Elements;
use super::ownership::overwritten;
use super::plan::{Launch, Lines, Task, lines};
use super::{
    Affine, Instruction, Kernel, MatMul, Place, Plan, RadixSort, Scatter, Slot, Target, Work,
};
use crate::ir::{Call, DType, Fourier, Indexing, Primitive, Program, Shape, Step, Type, Var};
use group::reduced;
use loops::Strided;
use rustc_hash::FxHashMap;

/// Fuses and schedules a program that the graph passes have prepared. Every value has a slot of its own.
pub(super) fn schedule(program: &Program, target: &Target, decisions: &Decisions) -> Plan {
    let (slots, kernels, transforms, known, lines) = Default::default();
    let given = program.inputs.len() + program.outputs.len();
    let mut planner =
        Planner { target, decisions, given, slots, kernels, transforms, known, lines };
    let mut places =
        |vars: &[Var]| vars.iter().map(|&var| planner.allocate(&program[var])).collect();
    let (inputs, outputs): (Vec<_>, Vec<_>) = (places(&program.inputs), places(&program.outputs));
    let tasks = planner.program(program, &inputs, &outputs, &[]);
    Plan {
        slots: planner.slots,
        inputs: inputs.len(),
        outputs: outputs.len(),
        overwritten: 0,
        kernels: planner.kernels,
        mappings: Vec::new(),
        transforms: planner.transforms,
        tasks,
    }
}

struct Planner<'l> {
    target: &'l Target<'l>,
    decisions: &'l Decisions,
    /// The slots that were there before the program that is being planned, which come first.
    given: usize,
    slots: Vec<Slot>,
    kernels: Vec<Kernel>,
    transforms: Vec<(Fourier, Type)>,
    known: FxHashMap<Kernel, usize>,
    /// Those of the stage that is being planned.
    lines: Lines,
}

/// Where the stored variables of one program are.
struct BufferAssignment<'p> {
    program: &'p Program,
    origins: Vec<Option<&'p Step>>,
    places: Vec<Option<Place>>,
}

impl Planner<'_> {
    fn allocate(&mut self, ty: &Type) -> Place {
        self.slots.push(ty.into());
        Place::start_of(self.slots.len() - 1)
    }

    /// The place of `var`, which gets a new slot if it has none yet.
    fn home(&mut self, buffers: &mut BufferAssignment, var: Var) -> Place {
        buffers.places[var.index()]
            .get_or_insert_with(|| self.allocate(&buffers.program[var]))
            .clone()
    }

    fn launch(&mut self, lanes: Shape, trips: usize, code: Code) -> Task {
        let work = Work::Kernel(self.kernel_of(lanes, trips, &code.instructions));
        Task::Launch(Launch { work, places: code.places, lines: self.lines.clone() })
    }

    /// Launches `code`, whose accesses are over `lanes` and then the loop, on the fewest lane axes.
    fn launch_coalesced(&mut self, lanes: &[usize], trips: usize, code: &Code) -> Task {
        let (merged, mut merge) = coalesce(lanes, &code.indices());
        merge.push(Affine::along(merged.len(), 1));
        self.launch(merged, trips, code.substitute(&merge))
    }

    /// The position of a kernel in the plan. Equal kernels share one.
    fn kernel_of(&mut self, lanes: Shape, trips: usize, instructions: &[Instruction]) -> usize {
        let kernel = Kernel::new(lanes, trips, instructions);
        *self.known.entry(kernel).or_insert_with_key(|kernel| {
            self.kernels.push(kernel.clone());
            self.kernels.len() - 1
        })
    }

    /// Copies a box of `extents`.
    fn copy(&mut self, extents: &[usize], from: &Strided, to: &Strided) -> Task {
        let (dtype, builder) = (self.slots[from.place.slot].dtype, KernelBuilder::default());
        builder.load(dtype, &from.place, from.layout.clone()).store(&to.place, to.layout.clone());
        self.launch_coalesced(extents, 1, &builder.finish())
    }

    /// The tasks that compute a program's outputs into the given places, inside these `repeats`.
    fn program(
        &mut self,
        program: &Program,
        inputs: &[Place],
        outputs: &[Place],
        repeats: &[usize],
    ) -> Vec<Task> {
        let mut buffers = BufferAssignment {
            program,
            origins: program.origins(),
            places: vec![None; program.types.len()],
        };
        let given = program.inputs.iter().zip(inputs).chain(program.outputs.iter().zip(outputs));
        given.for_each(|(var, place)| buffers.places[var.index()] = Some(place.clone()));
        // An array that is updated into an output starts out there.
        for step in program.steps.iter().rev() {
            for [operand, result] in overwritten(&step.primitive) {
                let place = buffers.places[step.outputs[result].index()].clone();
                let first = &mut buffers.places[step.inputs[operand].index()];
                *first = first.take().or(place);
            }
        }
        let stages = fuse(program, self.target, self.decisions, |var| {
            let fresh = Slot::from(&program[var]);
            let slot =
                buffers.places[var.index()].as_ref().map_or(fresh, |place| self.slots[place.slot]);
            (self.target.bindings_of)(slot)
        });

        let (mut tasks, outer) = (Vec::new(), std::mem::replace(&mut self.given, self.slots.len()));
        for stage in stages {
            tasks.extend(match stage {
                Stage::Group(group) => self.group(&group, &mut buffers),
                Stage::Whole(step, arrays) => self.whole(step, &arrays, &mut buffers, repeats),
            });
        }
        self.given = outer;
        tasks
    }

    fn whole(
        &mut self,
        step: &Step,
        arrays: &[Element],
        buffers: &mut BufferAssignment,
        repeats: &[usize],
    ) -> Vec<Task> {
        for [operand, result] in overwritten(&step.primitive) {
            buffers.places[step.outputs[result].index()] =
                Some(self.home(buffers, step.inputs[operand]));
        }
        let locate = |(var, index): &Element| {
            let Place { slot, offset } = self.home(buffers, *var);
            let place = Place { slot, offset: offset.shifted(index.offset) };
            Strided { place, layout: index.shifted(-index.offset) }
        };
        let arrays: Vec<_> = arrays.iter().map(locate).collect();
        let mut places: Vec<_> = arrays.iter().map(|array| array.place.clone()).collect();
        let (inputs, outputs) = places.split_at(step.inputs.len());
        let shape = |operand: usize| &buffers.program[step.inputs[operand]].shape;
        let work = match step.primitive {
            Primitive::Scan(ref scan) => {
                let (tasks, last) = self.scan(scan, &arrays, repeats);
                step.outputs
                    .iter()
                    .zip(last)
                    .for_each(|(var, place)| buffers.places[var.index()] = Some(place));
                return tasks;
            }
            Primitive::Call(ref call) => return self.call(call, inputs, outputs, repeats),
            Primitive::Update(indexing, combine) => {
                self.lines = lines([step.source.site]);
                return vec![self.update(indexing, combine, [shape(0), shape(1)], &arrays)];
            }
            Primitive::MatMul { absorbing } => Work::MatMul(MatMul {
                batch: shape(0)[..shape(0).len() - 2].into(),
                size: MatMul::size_of(shape(0), shape(1)),
                left: arrays[0].layout.clone(),
                right: arrays[1].layout.clone(),
                absorbing,
            }),
            Primitive::Scatter(Indexing { batch, axis }, length) => Work::Scatter(Scatter {
                lists: shape(0)[..batch].iter().product(),
                count: shape(0)[axis],
                outer: shape(0)[batch..axis].iter().product(),
                length,
                inner: shape(0)[axis + 1..].iter().product(),
            }),
            Primitive::Argsort => {
                let (&length, rows) = shape(0).split_last().expect("an axis to sort");
                let rows = rows.iter().product();
                if self.target.radix_sort {
                    let sort = RadixSort { rows, length };
                    places.extend(
                        sort.scratch().map(|len| self.allocate(&Type::new(DType::I32, &[len]))),
                    );
                    Work::RadixSort(sort)
                } else {
                    Work::Argsort { rows, length }
                }
            }
            Primitive::Fourier(fourier) => {
                let transform = (fourier, buffers.program[step.inputs[0]].clone());
                let known = self.transforms.iter().position(|other| *other == transform);
                Work::Fourier(known.unwrap_or_else(|| {
                    self.transforms.push(transform);
                    self.transforms.len() - 1
                }))
            }
            Primitive::Host(ref host) => {
                let types =
                    step.inputs.iter().chain(&step.outputs).map(|&var| &buffers.program[var]);
                Work::Host(host.clone(), types.map(Slot::from).collect())
            }
            ref other => unreachable!("`{other}` does not stand alone"),
        };
        vec![Task::Launch(Launch { work, places, lines: lines([step.source.site]) })]
    }

    fn call(
        &mut self,
        call: &Call,
        inputs: &[Place],
        outputs: &[Place],
        repeats: &[usize],
    ) -> Vec<Task> {
        let (predicate, arguments) = call.split(inputs);
        let mut branch =
            |number: usize| self.program(&call.branches[number], arguments, outputs, repeats);
        match predicate {
            [] => branch(0),
            [flag, ..] => {
                vec![Task::Choose { flag: flag.clone(), branches: [branch(0), branch(1)] }]
            }
        }
    }

    fn group(&mut self, group: &Group, buffers: &mut BufferAssignment) -> Vec<Task> {
        self.lines = lines(group.sites.iter().copied());
        for job in &group.jobs {
            if let Job::Store { into, .. } | Job::Reduce { into, .. } = job {
                self.home(buffers, into.0);
            }
        }
        let place =
            |var: Var| buffers.places[var.index()].clone().expect("stored by an earlier stage");
        let builder = KernelBuilder::default();
        let mut elements = Elements {
            builder: &builder,
            program: buffers.program,
            origins: &buffers.origins,
            extents: &group.extents,
            home: &|(var, index)| (place(*var), index.clone()),
            known: FxHashMap::default(),
        };
        let mut reductions = Vec::new();
        for job in group.jobs.iter().rev() {
            match job {
                Job::Compute(step, index) => elements.compute(step, index),
                Job::Store { value, into } => {
                    elements.get(value).store(&place(into.0), into.1.clone())
                }
                Job::Reduce { reduction, value, into } => {
                    reductions.push(*reduction);
                    reduced(*reduction, elements.get(value)).store(&place(into.0), into.1.clone());
                }
            }
        }
        self.launch_group(&builder.finish(), &group.extents, &reductions)
    }
}
