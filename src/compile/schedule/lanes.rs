//! The lanes of a loop that runs inside one kernel.
//!
//! They are the axes along which its body mixes nothing. If the other axes are short, they are
//! written out, and each lane runs the whole loop with its state in registers.

use crate::compile::Affine;
use crate::compile::Threshold;
use crate::compile::access::{along, offsets};
use crate::compile::fuse::stands_alone;
use crate::ir::{Axes, Primitive, Scan, Shape, Step, Var};
use rustc_hash::FxHashMap;

/// The lanes that fill a vector.
pub(crate) const MANY_LANES: Threshold = Threshold { usual: 8, small: 4 };
/// The most elements that a light loop's arrays have in each lane, on average.
const SHORT_ARRAY: Threshold = Threshold { usual: 24, small: 8 };

pub(crate) struct Lanes<'p> {
    pub extents: Shape,
    axes: Axes<'p>,
    /// The lane axis that each class of array axes runs along.
    assigned: FxHashMap<usize, usize>,
}

impl<'p> Lanes<'p> {
    /// `None` if the body has a step that cannot be scalar code.
    pub fn of(scan: &'p Scan) -> Option<Self> {
        let body = &*scan.body;
        // A gather reads its table from memory, where only streams and captured values are.
        let is_scalar = |step: &Step| match step.primitive {
            Primitive::Gather(_) => body.inputs[scan.carries..].contains(&step.inputs[0]),
            Primitive::Rotate { .. } => false,
            _ => !stands_alone(&step.primitive),
        };
        if !body.steps.iter().all(is_scalar) {
            return None;
        }
        let axes = Axes::of(scan);
        let vars = || (0..body.types.len() as u32).map(Var);
        let mut neighbours: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        for var in vars() {
            let classes: Shape = axes.free(var).map(|(class, _)| class).collect();
            classes.iter().for_each(|&class| neighbours.entry(class).or_default().extend(&classes));
        }
        // The widest array names the lanes. Other axes share one of equal length if they never
        // meet it in an array.
        let width = |var: &Var| axes.free(*var).map(|(_, n)| n).product::<usize>();
        let widest = vars().max_by_key(width)?;
        let extents: Shape = axes.free(widest).map(|(_, length)| length).collect();
        let mut assigned: FxHashMap<_, _> = axes.free(widest).map(|(c, _)| c).zip(0..).collect();
        for (class, length) in vars().flat_map(|var| axes.free(var)) {
            let unused =
                |lane: &usize| neighbours[&class].iter().all(|c| assigned.get(c) != Some(lane));
            if !assigned.contains_key(&class)
                && let Some(lane) =
                    (0..extents.len()).filter(|&l| extents[l] == length).find(unused)
            {
                assigned.insert(class, lane);
            }
        }
        Some(Self { extents, axes, assigned })
    }

    pub fn len(&self) -> usize {
        self.extents.iter().product()
    }

    /// The elements that each lane computes with on each step.
    pub fn work(&self) -> usize {
        let size = |step: &Step| match step.primitive {
            Primitive::Reduce(..) => self.count(step.inputs[0]),
            _ => self.count(step.outputs[0]),
        };
        self.axes.program.steps.iter().map(size).sum()
    }

    /// Whether the arrays that must be written out are short.
    pub fn are_light(&self) -> bool {
        self.work() <= SHORT_ARRAY.get() * self.axes.program.steps.len()
    }

    fn lane(&self, var: Var, axis: usize) -> Option<usize> {
        self.assigned.get(&self.axes.class((var, axis))).copied()
    }

    /// The number of elements of `var` that each lane holds.
    fn count(&self, var: Var) -> usize {
        let shape = &self.axes.program[var].shape;
        (0..shape.len()).filter(|&axis| self.lane(var, axis).is_none()).map(|a| shape[a]).product()
    }

    /// Those elements, in row-major order.
    pub fn elements(&self, var: Var) -> impl Iterator<Item = Affine> + use<> {
        let shape = &self.axes.program[var].shape;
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
