//! Finds the axes of a loop's body along which nothing is ever mixed.
//!
//! Each position along such an axis is an independent run of the loop: one member of an ensemble,
//! or one column of a Jacobian.

use super::{Indexing, Named, Primitive, Program, Role, Scan, Shape, Step, Var, strides};

/// A union-find over every axis of every variable. Axes in one class are the same axis.
pub(crate) struct Axes<'p> {
    pub program: &'p Program,
    first_axis: Vec<usize>,
    parents: Vec<usize>,
    /// Whether some step combines or moves elements along the class.
    mixed: Vec<bool>,
}

type Axis = (Var, usize);

impl<'p> Axes<'p> {
    pub fn of(scan: &'p Scan) -> Self {
        let program = &*scan.body;
        let (mut first_axis, mut count) = (Vec::new(), 0);
        for ty in &program.types {
            first_axis.push(count);
            count += ty.shape.len();
        }
        let mut axes =
            Self { program, first_axis, parents: (0..count).collect(), mixed: vec![false; count] };
        program.steps.iter().for_each(|step| axes.relate(step));
        for (&before, &after) in program.inputs.iter().zip(&program.outputs).take(scan.carries) {
            (0..program[before].shape.len()).for_each(|a| axes.join((before, a), (after, a)));
        }
        // Parents come before their children, so one pass points every axis at its root.
        (0..count).for_each(|i| axes.parents[i] = axes.parents[axes.parents[i]]);

        // An array that has one class twice pairs each position with all the others.
        for var in (0..program.types.len() as u32).map(Var) {
            let own: Shape = axes.free(var).map(|(class, _)| class).collect();
            for (position, &class) in own.iter().enumerate() {
                axes.mixed[class] |= own[..position].contains(&class);
            }
        }
        axes
    }

    pub fn class(&self, (var, axis): Axis) -> usize {
        let mut class = self.first_axis[var.index()] + axis;
        while self.parents[class] != class {
            class = self.parents[class];
        }
        class
    }

    /// The class and length of each long axis of `var` along which nothing is mixed.
    pub fn free(&self, var: Var) -> impl Iterator<Item = (usize, usize)> {
        let lengths = self.program[var].shape.iter().enumerate();
        let axes = lengths.map(move |(axis, &length)| (self.class((var, axis)), length));
        axes.filter(|&(class, length)| length > 1 && !self.mixed[class])
    }

    fn join(&mut self, a: Axis, b: Axis) {
        let (a, b) = (self.class(a), self.class(b));
        let (root, child) = (a.min(b), a.max(b));
        self.parents[child] = root;
        self.mixed[root] |= self.mixed[child];
    }

    fn mix(&mut self, axis: Axis) {
        let class = self.class(axis);
        self.mixed[class] = true;
    }

    /// Joins the axes that a step carries through, and marks the others as mixed.
    fn relate(&mut self, step: &Step) {
        for (position, &operand) in step.inputs.iter().enumerate() {
            for &result in &step.outputs {
                let (from, to) = (&self.program[operand].shape, &self.program[result].shape);
                let links = links(&step.primitive, position, from, to);
                for (axis, &link) in links.iter().enumerate() {
                    match link {
                        Link::Continues(source) => self.join((operand, source), (result, axis)),
                        Link::Mixes => self.mix((result, axis)),
                        Link::Repeats => {}
                    }
                }
                let ended = (0..from.len()).filter(|&a| !links.contains(&Link::Continues(a)));
                ended.for_each(|axis| self.mix((operand, axis)));
            }
        }
    }
}

/// What an axis of a result does with an operand.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    /// Each position reads the same position along this axis of the operand.
    Continues(usize),
    /// Every position reads the same elements.
    Repeats,
    Mixes,
}

/// For each axis of a result of shape `to`, its link to an `operand` of shape `from`.
fn links(primitive: &Primitive, operand: usize, from: &[usize], to: &[usize]) -> Vec<Link> {
    let each = |link: &dyn Fn(usize) -> Link| (0..to.len()).map(link).collect();
    let except = |odd: usize, link| each(&|a| if a == odd { link } else { Link::Continues(a) });
    let (row, column) = (to.len().wrapping_sub(2), to.len().wrapping_sub(1));
    match (primitive, operand) {
        _ if primitive.is_elementwise() => each(&Link::Continues),
        (Primitive::Broadcast(_), _) => {
            each(&|a| if from[a] == to[a] { Link::Continues(a) } else { Link::Repeats })
        }
        (Primitive::Reshape(_), _) => {
            let (old, new) = (strides(from), strides(to));
            let find = |b| (0..from.len()).find(|&a| (from[a], old[a]) == (to[b], new[b]));
            each(&|b| find(b).map_or(Link::Mixes, Link::Continues))
        }
        (Primitive::Permute(axes), _) => each(&|a| Link::Continues(axes[a])),
        (Primitive::Slice(slice), _) => except(slice.axis, Link::Mixes),
        (Primitive::Fourier(fourier), _) => except(fourier.axis, Link::Mixes),
        (Primitive::Concat { axis }, _) => except(*axis, Link::Mixes),
        (Primitive::Named(Named { role: Role::Composite(_, axes), .. }), _)
            if from.len() == to.len() =>
        {
            each(&|a| if axes.contains(&a) { Link::Mixes } else { Link::Continues(a) })
        }
        (
            Primitive::Reduce(_, axes)
            | Primitive::Named(Named { role: Role::Composite(_, axes), .. }),
            _,
        ) => (0..from.len()).filter(|a| !axes.contains(a)).map(Link::Continues).collect(),
        (Primitive::Gather(indexing), 0) => except(indexing.axis, Link::Repeats),
        (&Primitive::Gather(Indexing { batch, axis }), _) => each(&|a| match a {
            _ if a < batch => Link::Continues(a),
            _ if a == axis => Link::Continues(batch),
            _ => Link::Repeats,
        }),
        (Primitive::MatMul { .. }, 0) => except(column, Link::Repeats),
        (Primitive::MatMul { .. }, _) => except(row, Link::Repeats),
        _ => each(&|_| Link::Mixes),
    }
}
