//! Which steps share a kernel, and which values are stored.
//!
//! Steps are visited last to first, so all the *demands* on a value are known when its turn comes:
//! which groups read it, and at which elements. If computing it wherever it is read repeats no
//! work, it is inlined there, and the demands pass to its operands. Otherwise it joins the latest
//! group of its own shape that runs early enough, and is stored only if another group reads it.
//!
//! A group's *level* counts back from the end. Groups of one level are independent. Steps of
//! different [partitions](horizontal) never join one group.

pub(super) mod group;
mod horizontal;
mod inline;
pub(super) mod rematerialisation;
mod shifts;
mod whole;

use super::access::{Element, sources, table};
use super::decisions::Decisions;
use super::kernel::lower;
use super::ownership::bases;
use super::{Affine, Target};
use crate::compile::Threshold;
use crate::ir::{DType, Primitive, Program, Reduction, Shape, Step, Var};
use group::{Group, Job};
use horizontal::partitions;
use rematerialisation::rematerialisable;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// A sum of up to this many terms is written out, and fuses as an element-wise step does.
pub(super) const UNROLLED_TERMS: Threshold = Threshold { usual: 8, small: 2 };
/// An array of this many elements repays more code, and a little more arithmetic, to stay out of memory.
const LARGE: Threshold = Threshold { usual: 1 << 14, small: 24 };
/// A group of this many lanes repays the time to compile a kernel that is `LONGER` times as long.
const HUGE: Threshold = Threshold { usual: 1 << 18, small: 96 };
const LONGER: usize = 3;
/// Where each sum takes a binding for its partial sums, fewer of them are written out side by side.
const SHORT_AXIS: Threshold = Threshold { usual: 4, small: 2 };
/// Large groups start at multiples of this level. Small steps then fit between, and keep fewer of them apart.
const LARGE_LEVELS: usize = 8;

pub(super) enum Stage<'p> {
    Group(Box<Group<'p>>),
    /// A step that stands alone, with the stored elements that are its operands, and then its results.
    Whole(&'p Step, Vec<Element>),
}

/// Whether a primitive has tasks of its own, and so reads and writes whole arrays in memory.
pub(super) fn stands_alone(primitive: &Primitive) -> bool {
    matches!(
        primitive,
        Primitive::Scan(_)
            | Primitive::Call(_)
            | Primitive::Host(_)
            | Primitive::MatMul { .. }
            | Primitive::Scatter(..)
            | Primitive::Update(..)
            | Primitive::Argsort
            | Primitive::Fourier(_)
    )
}

/// The stages of a program, in the order in which they run.
///
/// `bindings_of` gives the bindings that a variable takes, if it is stored.
pub(super) fn fuse<'p>(
    program: &'p Program,
    target: &Target,
    decisions: &Decisions,
    bindings_of: impl Fn(Var) -> usize,
) -> Vec<Stage<'p>> {
    let count = program.types.len();
    let bindings: Vec<_> = (0..count as u32).map(Var).map(bindings_of).collect();
    let bases = bases(program);
    let mut fuser = Fuser {
        program,
        target,
        decisions,
        origins: program.origins(),
        readers: program.readers(),
        quick_operations: shifts::quick_operations(program),
        read_before: whole::read_before_overwriting(program, &bases),
        rematerialisable: decisions
            .rematerialisation
            .attempt(|| Some(rematerialisable(program)).filter(|all| all.contains(&true)))
            .unwrap_or_else(|| vec![false; count]),
        partitions: decisions
            .horizontal_fusion
            .attempt(|| partitions(program, target))
            .unwrap_or_else(|| vec![0; count]),
        uniform: program.types.iter().map(|ty| ty.len() == 1).collect(),
        read_bindings: bindings.clone(),
        write_bindings: bindings,
        demands: vec![Vec::new(); count],
        demanded: FxHashSet::default(),
        stacked_in: FxHashMap::default(),
        overwritten_at: FxHashMap::default(),
        stored_from: vec![None; count],
        groups: Vec::new(),
        by_level: FxHashMap::default(),
        first_open: FxHashMap::default(),
        costs: FxHashMap::default(),
    };
    for step in &program.steps {
        if let Primitive::Gather(_) = step.primitive {
            let table = step.inputs[0].index();
            fuser.read_bindings[table] =
                fuser.write_bindings[table].max(fuser.write_bindings[bases[table].index()]);
        }
        let var = step.outputs[0].index();
        fuser.uniform[var] |= fuser.is_free(step);
        let operands = step.inputs.iter().map(|operand| fuser.read_bindings[operand.index()]).sum();
        if fuser.is_free(step) {
            fuser.read_bindings[var] = operands;
        } else if !stands_alone(&step.primitive) {
            fuser.read_bindings[var] = fuser.read_bindings[var].min(operands.max(1));
        }
    }
    program.outputs.iter().for_each(|var| fuser.stored_from[var.index()] = Some(0));

    let mut stages = Vec::new();
    for step in program.steps.iter().rev() {
        fuser.keep_before_updates(step);
        if stands_alone(&step.primitive) {
            stages.push(fuser.whole(step));
        } else if program[step.outputs[0]].len() > 0 {
            fuser.place(step);
        }
    }
    stages
        .extend(fuser.groups.into_iter().map(|group| (group.level, Stage::Group(Box::new(group)))));
    stages.sort_by_key(|(level, _)| std::cmp::Reverse(*level));
    stages.into_iter().map(|(_, stage)| stage).collect()
}

/// The partition and the extents of a group.
type Kind = (usize, Shape);

#[derive(Clone)]
struct Demand {
    group: usize,
    index: Affine,
}

struct Fuser<'p, 'l> {
    program: &'p Program,
    target: &'l Target<'l>,
    decisions: &'l Decisions,
    // One entry for each variable:
    origins: Vec<Option<&'p Step>>,
    readers: Vec<usize>,
    quick_operations: Vec<usize>,
    /// The arrays that it is computed from, and that a later step overwrites.
    read_before: Vec<SmallVec<[Var; 1]>>,
    rematerialisable: Vec<bool>,
    partitions: Vec<usize>,
    /// Whether it is one element, or copies of one.
    uniform: Vec<bool>,
    /// Reading takes fewer for a value made from smaller ones, which is likely never to be stored.
    read_bindings: Vec<usize>,
    write_bindings: Vec<usize>,
    demands: Vec<Vec<Demand>>,
    /// If it must be in memory, the lowest level that may put it there.
    stored_from: Vec<Option<usize>>,

    demanded: FxHashSet<(usize, Element)>,
    /// The results of loops that go straight into another array, and where by their coordinates.
    stacked_in: FxHashMap<Var, Element>,
    /// The level of the step that overwrites an array.
    overwritten_at: FxHashMap<Var, usize>,
    groups: Vec<Group<'p>>,
    by_level: FxHashMap<(Kind, usize), usize>,
    /// For each kind, the lowest level whose group is not full.
    first_open: FxHashMap<Kind, usize>,
    costs: FxHashMap<(Primitive, DType, usize), usize>,
}

impl<'p> Fuser<'p, '_> {
    /// Whether the step is a constant or spreads a single element, and so can go anywhere.
    fn is_free(&self, step: &Step) -> bool {
        let spreads = step.primitive.is_view()
            && self.uniform[step.inputs[0].index()]
            && self.read_before[step.outputs[0].index()].is_empty();
        spreads || matches!(step.primitive, Primitive::Constant(_))
    }

    /// The lowest level at which `var` may be stored for everything that reads it.
    fn level_for_readers(&self, var: Var) -> usize {
        let readers = self.demands[var.index()].iter().map(|d| self.groups[d.group].level + 1);
        readers.chain(self.stored_from[var.index()]).max().unwrap_or(0)
    }

    fn place(&mut self, step: &'p Step) {
        let var = step.outputs[0];
        let required = self.stored_from[var.index()].is_some();
        let stays = required || matches!(step.primitive, Primitive::Rotate { .. });
        let inlined = (self.is_free(step) || !stays) && self.inline(step);
        let layout = Affine::row_major(&self.program[var].shape);
        if inlined && !required
            || step.primitive.is_view() && self.stack_in(var, var, layout.clone())
        {
            return;
        }
        match &step.primitive {
            _ if let Some((joined, layout)) = self.joined_behind(step, layout) => {
                self.place_parts(var, joined, layout)
            }
            Primitive::Reduce(reduction, axes) if self.terms(step) > UNROLLED_TERMS.get() => {
                self.place_reduction(step, *reduction, axes)
            }
            _ => self.place_member(step),
        }
    }

    /// The number of elements that one element of the result is made from.
    fn terms(&self, step: &Step) -> usize {
        match step.primitive {
            Primitive::Reduce(..) => {
                self.program[step.inputs[0]].len() / self.program[step.outputs[0]].len()
            }
            Primitive::Concat { .. } => 1,
            _ => step.inputs.len(),
        }
    }

    /// An upper bound on the instructions that computing one element adds, loads included.
    fn cost(&mut self, step: &Step) -> usize {
        let terms = self.terms(step);
        let Some(&last) = step.inputs.last().filter(|_| !step.primitive.is_view()) else {
            return 0;
        };
        let key = (step.primitive.clone(), self.program[last].dtype, terms);
        *self.costs.entry(key).or_insert_with_key(|(op, dtype, n)| lower::cost(op, *dtype, *n))
            + terms
    }

    /// Whether `group` can take more instructions, read `vars`, and use `more` further bindings.
    fn has_room(&self, group: usize, instructions: usize, vars: &[Var], more: isize) -> bool {
        let group = &self.groups[group];
        let new = vars.iter().filter(|var| !group.buffers.contains_key(var));
        let added: usize = new.map(|var| self.read_bindings[var.index()]).sum();
        let most = match group.extents.iter().product::<usize>() < HUGE.get() {
            true => self.target.instructions,
            false => self.target.loop_instructions.min(LONGER * self.target.instructions),
        };
        let is_short =
            group.instructions + instructions <= most && group.accesses < self.target.accesses;
        (instructions == 0 || is_short)
            && (group.bindings + added) as isize + more <= self.target.bindings as isize
    }

    /// Computes the step once for each of its elements, in a group of its own shape.
    fn place_member(&mut self, step: &'p Step) {
        let var = step.outputs[0];
        let extents = squeezed(&self.program[var].shape);
        let index = Affine::row_major(&extents);
        let (partition, demands) =
            (self.partitions[var.index()], std::mem::take(&mut self.demands[var.index()]));
        let level = |demand: &Demand| {
            let group = &self.groups[demand.group];
            let fits =
                group.partition == partition && group.extents == extents && demand.index == index;
            group.level + usize::from(!fits)
        };
        let level = demands.iter().map(level).chain(self.stored_from[var.index()]).max();
        let cost = self.cost(step);
        // A sum would turn some of the lanes of its subgroups into trips.
        let summed = matches!(step.primitive, Primitive::Rotate { .. }).then(Shape::new);
        let group = self.open(
            (partition, extents.clone()),
            level.unwrap_or(0),
            summed,
            cost,
            var,
            &step.inputs,
        );

        if self.stored_from[var.index()].is_some() || demands.iter().any(|d| d.group != group) {
            let element = (var, index.clone());
            self.write(group, Job::Store { value: element.clone(), into: element }, var);
        } else {
            self.groups[group].forget(var);
        }
        let sources =
            sources(self.program, step, &index, &extents).expect("its own axes are affine");
        if demands.iter().any(|demand| demand.group == group) {
            self.groups[group].cancel_load();
        }
        self.compute(group, step, index, sources, cost);
    }

    /// A long reduction is a group over its operand's shape, so the terms need not be stored.
    fn place_reduction(&mut self, step: &Step, reduction: Reduction, axes: &[usize]) {
        let (var, operand) = (step.outputs[0], step.inputs[0]);
        let (shape, is_rematerialised) =
            (&self.program[operand].shape, self.rematerialisable[operand.index()]);
        let mut collapsed = shape.clone();
        axes.iter().for_each(|&axis| collapsed[axis] = 1);
        let layout = Affine::row_major(&collapsed);
        let into = Affine::new(
            0,
            (0..shape.len()).map(|a| layout.stride(a) * isize::from(!axes.contains(&a))),
        );
        // Sums at each place on a short axis are written out, and share what their terms have in common.
        let most = if self.target.vectors { UNROLLED_TERMS.get() } else { SHORT_AXIS.get() };
        let short =
            (0..shape.len()).rfind(|&a| is_rematerialised && (2..=most).contains(&collapsed[a]));
        let long: Shape = (0..shape.len()).filter(|&a| shape[a] > 1 && Some(a) != short).collect();
        let copies = short.map_or(1, |axis| shape[axis]);
        let in_group = |index: &Affine, copy: usize| {
            let offset = short.map_or(0, |axis| copy as isize * index.stride(axis));
            Affine::new(offset, long.iter().map(|&axis| index.stride(axis)))
        };
        // Even a small result may have many partial sums.
        self.write_bindings[var.index()] = copies * self.write_bindings[var.index()].max(1);
        let summed: Shape = (0..long.len()).filter(|&axis| axes.contains(&long[axis])).collect();

        let kind: Kind =
            (self.partitions[var.index()], long.iter().map(|&axis| shape[axis]).collect());
        // If sums along different axes may share a group, each passes for one along all of them.
        let may_share = self.decisions.two_axis_reduction.is_allowed();
        let passes_for = if may_share { (0..long.len()).collect() } else { summed };
        // Terms that are computed wherever they are summed are worth summing a little early, beside a sum
        // along some of the same axes.
        let least = self.level_for_readers(var);
        let mut near = least..least + if is_rematerialised { 2 * LARGE_LEVELS } else { 0 };
        let beside = |level: usize| {
            let axes =
                self.groups[*self.by_level.get(&(kind.clone(), level))?].summed_axes.clone()?;
            (!axes.is_empty() && axes.iter().all(|axis| passes_for.contains(axis)))
                .then_some((level, axes))
        };
        let (level, passes_for) = near.find_map(beside).unwrap_or((least, passes_for));
        let group = self.open(kind, level, Some(passes_for), 6 * copies, var, &step.inputs);
        self.groups[group].sites.push(step.source.site);
        for copy in 0..copies {
            let value = (operand, in_group(&Affine::row_major(shape), copy));
            self.demand(group, value.clone());
            self.groups[group].instructions +=
                3 + lower::cost(&step.primitive, self.program[var].dtype, 2);
            self.write(
                group,
                Job::Reduce { reduction, value, into: (var, in_group(&into, copy)) },
                var,
            );
        }
    }

    /// Each part of a concatenation is computed straight into its place, as are those of the
    /// concatenations among them, however deeply these nest.
    fn place_parts(&mut self, var: Var, step: &'p Step, layout: Affine) {
        let (program, level) = (self.program, self.level_for_readers(var));
        // The parts that are left, last to first. Each has its layout in `var`, and the line that joins it.
        let mut pending = Vec::new();
        let add_parts = |pending: &mut Vec<_>, step: &Step, layout: Affine| {
            let Primitive::Concat { axis } = step.primitive else { unreachable!("it has parts") };
            let mut start = program[step.outputs[0]].shape[axis];
            for &part in step.inputs.iter().rev() {
                start -= program[part].shape[axis];
                let layout = layout.shifted(start as isize * layout.stride(axis));
                pending.push((part, layout, step.source.site));
            }
        };
        add_parts(&mut pending, step, layout);
        while let Some((part, layout, site)) = pending.pop() {
            let shape = &program[part].shape;
            if let Some((inner, layout)) = self
                .private_origin(part)
                .and_then(|origin| self.joined_behind(origin, layout.clone()))
            {
                add_parts(&mut pending, inner, layout);
            } else if let Some(reshape) = self
                .private_origin(part)
                .filter(|step| matches!(step.primitive, Primitive::Reshape(_)))
                && let Some(layout) = self.operand_layout(reshape, &layout)
            {
                pending.push((reshape.inputs[0], layout, site));
            } else if !self.stack_in(part, var, layout.clone()) {
                let (extents, long_axes) =
                    (squeezed(shape), (0..shape.len()).filter(|&a| shape[a] > 1));
                let into = (var, Affine::new(layout.offset, long_axes.map(|a| layout.stride(a))));
                let kind = (self.partitions[part.index()], extents.clone());
                let group = self.open(kind, level, None, 2, var, &[part]);
                let value = (part, Affine::row_major(&extents));
                self.demand(group, value.clone());
                self.groups[group].sites.push(site);
                self.write(group, Job::Store { value, into }, var);
            }
        }
    }

    /// The lowest group at or above `level` that can compute `result` from `operands`.
    fn open(
        &mut self,
        kind: Kind,
        level: usize,
        summed_axes: Option<Shape>,
        mut cost: usize,
        result: Var,
        operands: &[Var],
    ) -> usize {
        let mut written = self.write_bindings[result.index()] as isize;
        // A sum leaves room for what it sums, which could be far too large to store.
        if summed_axes.as_ref().is_some_and(|axes| !axes.is_empty()) {
            cost += self.target.instructions / 2;
            written += self.target.bindings as isize / 2;
        }
        let mut level = level.max(self.first_open.get(&kind).copied().unwrap_or(0));
        if kind.1.iter().product::<usize>() >= LARGE.get()
            && !self.by_level.contains_key(&(kind.clone(), level))
        {
            level = level.max(1).next_multiple_of(LARGE_LEVELS);
        }
        while let Some(&index) = self.by_level.get(&(kind.clone(), level)) {
            let summed = &self.groups[index].summed_axes;
            // Half the accesses are kept for the operands of the members that it has.
            let crowded = self.groups[index].accesses >= self.target.accesses / 2;
            if crowded || !self.has_room(index, cost + 1, operands, written) {
                let first = self.first_open.entry(kind.clone()).or_default();
                *first += usize::from(*first == level && summed_axes.is_none());
            } else if summed_axes.is_none() || summed.is_none() || *summed == summed_axes {
                self.groups[index].summed_axes = summed.clone().or(summed_axes);
                return index;
            }
            level += 1;
        }
        self.by_level.insert((kind.clone(), level), self.groups.len());
        let (partition, extents) = kind;
        self.groups.push(Group { extents, partition, level, summed_axes, ..Group::default() });
        self.groups.len() - 1
    }

    /// Adds a computation whose `cost` allowed for a new load of every source.
    fn compute(
        &mut self,
        group: usize,
        step: &'p Step,
        index: Affine,
        sources: SmallVec<[Element; 3]>,
        cost: usize,
    ) {
        let arithmetic =
            if step.inputs.is_empty() { 1 } else { cost.saturating_sub(sources.len()) };
        let mut sources = sources.into_iter();
        if let Primitive::Gather(indexing) = step.primitive {
            let (first, Group { extents, level, .. }) =
                (sources.next().expect("the table"), &self.groups[group]);
            let (((table, _), _), level) =
                (table(self.program, &self.origins, indexing.axis, first, extents), level + 1);
            self.stored_from[table.index()] = self.stored_from[table.index()].max(Some(level));
            self.groups[group].touch(table, self.write_bindings[table.index()]);
        }
        sources.for_each(|element| self.demand(group, element));
        let group = &mut self.groups[group];
        group.instructions += arithmetic;
        group.sites.extend((!step.inputs.is_empty()).then_some(step.source.site));
        group.jobs.push(Job::Compute(step, index));
    }

    fn demand(&mut self, group: usize, element: Element) {
        if self.demanded.insert((group, element.clone())) {
            self.groups[group].touch(element.0, self.read_bindings[element.0.index()]);
            self.demands[element.0.index()].push(Demand { group, index: element.1 });
        }
    }

    fn write(&mut self, group: usize, job: Job<'p>, var: Var) {
        self.groups[group].touch(var, self.write_bindings[var.index()]);
        self.groups[group].jobs.push(job);
    }
}

fn squeezed(shape: &[usize]) -> Shape {
    shape.iter().copied().filter(|&length| length != 1).collect()
}
