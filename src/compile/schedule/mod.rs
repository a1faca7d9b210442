//! The compiler's driver: it gives each stored value a place, and each stage its tasks.

pub(super) mod lanes;
pub(super) mod loops;
mod reduction;
mod two_axis;

use super::access::Element;
use super::fuse::group::{Group, Job};
use super::fuse::{Stage, fuse};
use super::graph::restructure;
use super::kernel::builder::{Code, KernelBuilder};
use super::kernel::lower::Elements;
use super::kernel::masking::skip_masked_terms;
use super::plan::buffer_reuse;
use super::plan::bundling::bundle;
use super::plan::{Launch, Lines, Place, Task, lines};
use super::{Instruction, Kernel, MatMul, Plan, Scatter, Slot, Target, Work};
use crate::ir::{
    Binary, Builder, Call, Fourier, Indexing, Loop, Primitive, Program, Shape, Step, Type, Value,
    Var,
};
use loops::Strided;
use reduction::reduced;
use rustc_hash::{FxHashMap, FxHashSet};

/// Products with fewer multiplications than this for each matrix fuse like any other sum.
const LARGE_PRODUCT: usize = 4096;
/// On a GPU, so do those with a side that is shorter than this.
const LEAST_TILED: usize = 16;

/// Plans a program that has been simplified. `in_place`, its outputs replace its first inputs, which
/// have the same types.
pub(crate) fn compile(program: &Program, target: &Target, in_place: bool) -> Plan {
    let program = &*restructure(program, target);
    let (slots, kernels, transforms, known, lines) = Default::default();
    let given = program.inputs.len() + program.outputs.len();
    let mut planner = Planner { target, given, slots, kernels, transforms, known, lines };
    let mut places =
        |vars: &[Var]| vars.iter().map(|&var| planner.allocate(&program[var])).collect();
    let (inputs, outputs): (Vec<_>, Vec<_>) = (places(&program.inputs), places(&program.outputs));
    let prepared = Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        prepare(builder, program, inputs, target)
    });
    let mut tasks = planner.program(&prepared, &inputs, &outputs, &[]);
    if in_place {
        tasks = planner.overwrite(tasks, &outputs);
    }
    let (outputs, overwritten) = if in_place { (0, outputs.len()) } else { (outputs.len(), 0) };
    if target.tiles {
        planner.tile(&mut tasks);
    }
    if target.bundles {
        bundle(&mut tasks, &planner.kernels, &planner.slots, target);
    }
    Plan {
        slots: buffer_reuse::reuse(&planner.slots, inputs.len() + outputs, &mut tasks, target),
        inputs: inputs.len(),
        outputs,
        overwritten,
        kernels: planner.kernels,
        transforms: planner.transforms,
        tasks,
    }
}

/// Writes small matrix products as sums, and copies whatever needs a place of its own: a loop's
/// first carries, which it overwrites, and outputs that already live elsewhere.
fn prepare<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Value<'b>],
    target: &Target,
) -> Vec<Value<'b>> {
    let copy = |x: &Value<'b>| builder.apply(Primitive::Reshape(x.shape()), &[*x]);
    let mut placed: FxHashSet<Var> = inputs.iter().map(|value| value.var).collect();
    let outputs = program.rewrite(builder, inputs, |step, x| match &step.primitive {
        &Primitive::MatMul { absorbing } if !is_large(x[0], x[1], target) => {
            let rank = x[0].shape().len();
            let op = if absorbing { Binary::MulAbsorbing } else { Binary::Mul };
            vec![x[0].insert_axis(rank).binary(op, x[1].insert_axis(rank - 2)).sum(&[rank - 1])]
        }
        Primitive::Scan(scan) => {
            let (carries, streams, captured) = scan.split(x);
            let carries = &carries.iter().map(copy).collect::<Vec<_>>();
            let results =
                builder.scan(scan.sweep, Loop { carries, streams, captured }, |b, arguments| {
                    prepare(b, &scan.body, &arguments.all(), target)
                });
            placed.extend(results[..scan.carries].iter().map(|value| value.var));
            results
        }
        Primitive::Call(call) => {
            let (predicate, arguments) = call.split(x);
            builder.call(predicate, arguments, |number, builder, arguments| {
                prepare(builder, &call.branches[number], arguments, target)
            })
        }
        primitive => builder.push(primitive.clone(), x),
    });
    outputs.iter().map(|x| if placed.insert(x.var) { *x } else { copy(x) }).collect()
}

fn is_large(left: Value, right: Value, target: &Target) -> bool {
    let [rows, terms, columns] = product_size(&left.shape(), &right.shape());
    if target.thin_products {
        return rows * columns >= 4 && rows * terms * columns >= LARGE_PRODUCT;
    }
    // With fewer entries, a GPU does better to share out the terms.
    let entries = left.ty().len() / terms * columns;
    rows.min(terms).min(columns) >= LEAST_TILED && entries >= 16 * terms && terms <= target.trips
}

fn product_size(left: &[usize], right: &[usize]) -> [usize; 3] {
    [left[left.len() - 2], left[left.len() - 1], right[right.len() - 1]]
}

pub(super) struct Planner<'l> {
    pub target: &'l Target<'l>,
    /// The slots that were there before the program that is being planned, which come first.
    pub given: usize,
    pub slots: Vec<Slot>,
    pub kernels: Vec<Kernel>,
    transforms: Vec<(Fourier, Type)>,
    known: FxHashMap<Kernel, usize>,
    /// Those of the stage that is being planned.
    pub lines: Lines,
}

/// Where the stored variables of one program are.
struct BufferAssignment<'p> {
    program: &'p Program,
    places: Vec<Option<Place>>,
}

impl Planner<'_> {
    pub fn allocate(&mut self, ty: &Type) -> Place {
        self.slots.push(ty.into());
        Place::start_of(self.slots.len() - 1)
    }

    /// The place of `var`, which gets a new slot if it has none yet.
    fn home(&mut self, buffers: &mut BufferAssignment, var: Var) -> Place {
        buffers.places[var.index()]
            .get_or_insert_with(|| self.allocate(&buffers.program[var]))
            .clone()
    }

    pub fn launch(&mut self, lanes: Shape, trips: usize, code: Code) -> Task {
        let work = Work::Kernel(self.kernel_of(lanes, trips, &code.instructions));
        Task::Launch(Launch { work, places: code.places, lines: self.lines.clone() })
    }

    pub fn kernel_of(&mut self, lanes: Shape, trips: usize, instructions: &[Instruction]) -> usize {
        let kernel = Kernel::new(lanes, trips, instructions);
        let skipping = self.target.skips_guarded.then(|| skip_masked_terms(&kernel)).flatten();
        self.intern(skipping.unwrap_or(kernel))
    }

    /// The position of a kernel in the plan.
    pub fn intern(&mut self, kernel: Kernel) -> usize {
        *self.known.entry(kernel).or_insert_with_key(|kernel| {
            self.kernels.push(kernel.clone());
            self.kernels.len() - 1
        })
    }

    /// Copies a box of `extents`.
    pub fn copy(&mut self, extents: &[usize], from: &Strided, to: &Strided) -> Task {
        let (dtype, builder) = (self.slots[from.place.slot].dtype, KernelBuilder::default());
        builder.load(dtype, &from.place, from.layout.clone()).store(&to.place, to.layout.clone());
        self.launch_coalesced(extents, 1, &builder.finish())
    }

    /// The tasks that compute a program's outputs into the given places, inside these `repeats`.
    pub fn program(
        &mut self,
        program: &Program,
        inputs: &[Place],
        outputs: &[Place],
        repeats: &[usize],
    ) -> Vec<Task> {
        let mut buffers = BufferAssignment { program, places: vec![None; program.types.len()] };
        let given = program.inputs.iter().zip(inputs).chain(program.outputs.iter().zip(outputs));
        given.for_each(|(var, place)| buffers.places[var.index()] = Some(place.clone()));
        let stages = fuse(program, self.target, |var| {
            let own = Slot::from(&program[var]);
            let slot =
                buffers.places[var.index()].as_ref().map_or(own, |place| self.slots[place.slot]);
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
        let locate = |(var, index): &Element| {
            let Place { slot, offset } = self.home(buffers, *var);
            let place = Place { slot, offset: offset.shifted(index.offset) };
            Strided { place, layout: index.shifted(-index.offset) }
        };
        let arrays: Vec<_> = arrays.iter().map(locate).collect();
        let places: Vec<_> = arrays.iter().map(|array| array.place.clone()).collect();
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
            Primitive::MatMul { absorbing } => Work::MatMul(MatMul {
                batch: shape(0)[..shape(0).len() - 2].into(),
                size: product_size(shape(0), shape(1)),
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
                Work::Argsort { rows: rows.iter().product(), length }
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
        match group.sums_along.len() > 1 {
            true => self.schedule_crossed(&builder.finish(), &group.extents, &reductions),
            false => self.schedule(builder.finish(), &group.extents, &reductions),
        }
    }
}
