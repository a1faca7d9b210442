//! Finds the axes of a loop's body along which nothing is ever mixed.
//!
//! Each position along such an axis is an independent run of the loop: one member of an ensemble,
//! or one column of a Jacobian. If the other axes are short, they are written out, and each lane
//! runs the whole loop with its state in registers.

use super::Affine;
use super::access::{along, offsets};
use crate::ir::{Primitive, Program, Scan, Shape, Step, Var, strides};
use rustc_hash::FxHashMap;

pub(super) struct Lanes<'p> {
    pub extents: Shape,
    classes: Classes<'p>,
    /// The lane axis that each class of array axes runs along.
    assigned: FxHashMap<usize, usize>,
}

impl<'p> Lanes<'p> {
    /// `None` if the body has a step that cannot be scalar code.
    pub fn of(scan: &'p Scan) -> Option<Self> {
        let body = &*scan.body;
        let mut classes = Classes::new(body);
        for step in &body.steps {
            classes.relate(step)?;
        }
        for (&before, &after) in body.inputs.iter().zip(&body.outputs).take(scan.carries) {
            (0..body[before].shape.len())
                .for_each(|axis| classes.join((before, axis), (after, axis)));
        }
        classes.flatten();

        let vars = || (0..body.types.len() as u32).map(Var);
        let mut neighbours: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        for var in vars() {
            let own: Shape = classes.free_axes(var).map(|(class, _)| class).collect();
            for (position, &class) in own.iter().enumerate() {
                classes.mixed[class] |= own[..position].contains(&class);
                neighbours.entry(class).or_default().extend(&own);
            }
        }
        // The widest array names the lanes. Other axes share one of equal length if they never
        // meet it in an array.
        let width = |var: &Var| classes.free_axes(*var).map(|(_, n)| n).product::<usize>();
        let widest = vars().max_by_key(width)?;
        let extents: Shape = classes.free_axes(widest).map(|(_, length)| length).collect();
        let mut assigned: FxHashMap<_, _> =
            classes.free_axes(widest).map(|(c, _)| c).zip(0..).collect();
        for (class, length) in vars().flat_map(|var| classes.free_axes(var)) {
            let unused =
                |lane: &usize| neighbours[&class].iter().all(|c| assigned.get(c) != Some(lane));
            if !assigned.contains_key(&class)
                && let Some(lane) =
                    (0..extents.len()).filter(|&l| extents[l] == length).find(unused)
            {
                assigned.insert(class, lane);
            }
        }
        Some(Self { extents, classes, assigned })
    }

    fn lane(&self, var: Var, axis: usize) -> Option<usize> {
        self.assigned.get(&self.classes.of((var, axis))).copied()
    }

    /// The number of elements of `var` that each lane holds.
    pub fn count(&self, var: Var) -> usize {
        let shape = &self.classes.program[var].shape;
        (0..shape.len()).filter(|&axis| self.lane(var, axis).is_none()).map(|a| shape[a]).product()
    }

    /// Those elements, in row-major order.
    pub fn elements(&self, var: Var) -> impl Iterator<Item = Affine> + use<> {
        let shape = &self.classes.program[var].shape;
        let layout = Affine::row_major(shape);
        let mut first = Affine::default();
        let mut unrolled = Shape::new();
        for axis in 0..shape.len() {
            match self.lane(var, axis) {
                Some(lane) => first = first.plus(1, &Affine::along(lane, layout.stride(axis))),
                None => unrolled.push(axis),
            }
        }
        let lengths: Shape = unrolled.iter().map(|&axis| shape[axis]).collect();
        let offsets = offsets(&lengths, &along(shape, unrolled.into_iter()));
        offsets.into_iter().map(move |offset| first.shifted(offset))
    }
}

/// A union-find over every axis of every variable. Axes in one class are the same axis.
struct Classes<'p> {
    program: &'p Program,
    first_axis: Vec<usize>,
    parents: Vec<usize>,
    /// Whether some step combines or moves elements along the class.
    mixed: Vec<bool>,
}

type Axis = (Var, usize);

impl<'p> Classes<'p> {
    fn new(program: &'p Program) -> Self {
        let (mut first_axis, mut count) = (Vec::new(), 0);
        for ty in &program.types {
            first_axis.push(count);
            count += ty.shape.len();
        }
        Self { program, first_axis, parents: (0..count).collect(), mixed: vec![false; count] }
    }

    fn of(&self, (var, axis): Axis) -> usize {
        let mut class = self.first_axis[var.index()] + axis;
        while self.parents[class] != class {
            class = self.parents[class];
        }
        class
    }

    fn join(&mut self, a: Axis, b: Axis) {
        let (a, b) = (self.of(a), self.of(b));
        let (root, child) = (a.min(b), a.max(b));
        self.parents[child] = root;
        self.mixed[root] |= self.mixed[child];
    }

    /// Parents come before their children, so one pass points every axis at its root.
    fn flatten(&mut self) {
        (0..self.parents.len()).for_each(|i| self.parents[i] = self.parents[self.parents[i]]);
    }

    fn mix(&mut self, axis: Axis) {
        let class = self.of(axis);
        self.mixed[class] = true;
    }

    /// The class and length of each axis of `var` that could be a lane.
    fn free_axes(&self, var: Var) -> impl Iterator<Item = (usize, usize)> {
        let axes =
            self.program[var].shape.iter().enumerate().map(move |(a, &n)| (self.of((var, a)), n));
        axes.filter(|&(class, length)| length > 1 && !self.mixed[class])
    }

    /// Joins the axes that a step carries through, and marks the others as mixed.
    fn relate(&mut self, step: &Step) -> Option<()> {
        let (program, result) = (self.program, step.outputs[0]);
        let to = &program[result].shape;
        for &operand in &step.inputs {
            let from = &program[operand].shape;
            let same_unless =
                |mixed: usize| (0..to.len()).map(|a| (a != mixed).then_some(a)).collect();
            // For each axis of the result, the operand's axis that it continues.
            let continued: Vec<Option<usize>> = match &step.primitive {
                Primitive::Constant(_)
                | Primitive::Unary(_)
                | Primitive::Binary(_)
                | Primitive::Compare(_)
                | Primitive::Select
                | Primitive::Cast(_)
                | Primitive::StopGradient { .. } => (0..to.len()).map(Some).collect(),
                Primitive::Broadcast(_) => {
                    let kept = (0..to.len()).filter(|&axis| from[axis] == to[axis]);
                    kept.for_each(|axis| self.join((operand, axis), (result, axis)));
                    continue;
                }
                Primitive::Reshape(_) => {
                    let (old, new) = (strides(from), strides(to));
                    let find = |b| (0..from.len()).find(|&a| (from[a], old[a]) == (to[b], new[b]));
                    (0..to.len()).map(find).collect()
                }
                Primitive::Permute(axes) => axes.iter().copied().map(Some).collect(),
                Primitive::Slice(slice) => same_unless(slice.axis),
                Primitive::Concat { axis } => same_unless(*axis),
                Primitive::Sum(axes) => {
                    (0..from.len()).filter(|a| !axes.contains(a)).map(Some).collect()
                }
                Primitive::MatMul { .. } | Primitive::Scan(_) => return None,
            };
            for (axis, source) in continued.iter().enumerate() {
                match *source {
                    Some(source) => self.join((operand, source), (result, axis)),
                    None => self.mix((result, axis)),
                }
            }
            let ended = (0..from.len()).filter(|&axis| !continued.contains(&Some(axis)));
            ended.for_each(|axis| self.mix((operand, axis)));
        }
        Some(())
    }
}
