//! A random program as plain data, which is made from a seed and is valid however it is cut down.

use crate::compile::PIPELINE;
use std::fmt::{self, Display, Formatter};

/// Stands for an input, a step's result, or a parameter of a step's body.
pub(super) type Name = usize;

#[derive(Clone, PartialEq)]
pub(super) struct Recipe {
    /// Those of the inputs, whose names are their positions.
    pub shapes: Vec<Vec<usize>>,
    pub steps: Vec<Step>,
    /// What it returns besides the last step's result.
    pub outputs: Vec<Name>,
    /// The innermost first.
    pub transforms: Vec<Transform>,
    pub modes: Vec<Mode>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Step {
    /// The two parameters of its body have the next two names.
    pub name: Name,
    pub op: Op,
    /// A name that is not in scope stands for the latest value.
    pub operands: [Name; 2],
    /// Each is taken modulo the number of things that it chooses from.
    pub choices: [usize; 4],
    /// That of a new axis, or of a loop.
    pub length: usize,
    pub body: Vec<Step>,
}

/// `interpreter.rs` says what each does. Those from `Pairs` on have a body.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Op {
    Function,
    Arithmetic,
    WithNumber,
    Mask,
    Sum,
    Extreme,
    Stretch,
    Rearrange,
    Slice,
    Join,
    Stencil,
    Product,
    Gather,
    Scatter,
    Put,
    Geometry,
    Sort,
    Cumulative,
    Fourier,
    Solve,
    Host,
    Pairs,
    Leaves,
    Scan,
    ParallelScan,
    Total,
    Iterate,
    Update,
    Lookup,
    While,
    Ensemble,
    Branch,
    Map,
    Gradient,
}

/// Each operation, and how often it is drawn.
#[rustfmt::skip]
const OPS: [(Op, usize); 34] = {
    use Op::*;
    [
        (Function, 5), (Arithmetic, 12), (WithNumber, 4), (Mask, 4), (Sum, 6), (Extreme, 2), (Stretch, 3),
        (Rearrange, 4), (Slice, 3), (Join, 3), (Stencil, 5), (Product, 2), (Gather, 3), (Scatter, 3),
        (Sort, 1), (Cumulative, 3), (Fourier, 1), (Solve, 1), (Host, 1), (Pairs, 5), (Leaves, 3), (Scan, 9),
        (Total, 4), (Iterate, 4), (Update, 5), (While, 2), (Branch, 2), (Map, 3), (Gradient, 1), (Put, 2), (Geometry, 3),
        (Lookup, 4), (Ensemble, 4), (ParallelScan, 4),
    ]
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Transform {
    Jvp,
    Vjp,
    Grad,
    Jacfwd,
    Jacrev,
    /// Over this many rows, of every input or only of the first.
    Vmap {
        rows: usize,
        all: bool,
    },
}

/// A way in which the program is run otherwise than in `f64`, with small thresholds, by every pass.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mode {
    SinglePrecision,
    /// Its results overwrite its inputs.
    InPlace,
    UsualThresholds,
    Disable(&'static str),
    /// Schedules are picked by this seed, and not by their costs.
    AnySchedules(u64),
    /// Changes to the target. The first four stay within what any back end can run.
    Instructions(usize),
    Accesses(usize),
    Trips(usize),
    Bundles,
    Bindings(usize),
    Threads(usize),
    NoRoutines,
    NoSerialLoops,
}

/// A reproducible stream of numbers (SplitMix64).
pub(super) struct Random(pub u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ z >> 31
    }

    /// A number between −1 and 1.
    pub fn signed(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1_u64 << 52) as f64 - 1.0
    }

    fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

const LENGTHS: [usize; 20] = [0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 12, 13, 19, 37];
/// Some programs have only these, since an array of one element takes paths of its own.
const DEGENERATE_LENGTHS: [usize; 6] = [0, 1, 1, 1, 1, 2];
const LARGEST_INPUT: usize = 500;
/// The most steps in a block, by its depth.
const MOST_STEPS: [usize; 3] = [5, 3, 2];
const MOST_WEIGHT: usize = 48;

/// Roughly how long a block's program is, in simple steps.
fn weight(steps: &[Step]) -> usize {
    let each = steps.iter().map(|step| {
        let is_heavy = matches!(
            step.op,
            Op::Sort
                | Op::Cumulative
                | Op::Solve
                | Op::Leaves
                | Op::While
                | Op::Ensemble
                | Op::Gradient
        );
        (1 + weight(&step.body)) * if is_heavy || step.op == Op::ParallelScan { 4 } else { 1 }
    });
    each.sum()
}

struct Generator {
    random: Random,
    /// A program draws on few lengths, so that the axes of its arrays often match.
    lengths: [usize; 3],
    scope: Vec<Name>,
    next_name: Name,
}

impl Recipe {
    pub fn new(seed: u64) -> Self {
        let mut random = Random(Random(seed).bits());
        let choices: &[_] = if random.below(5) == 0 { &DEGENERATE_LENGTHS } else { &LENGTHS };
        let lengths = [(); 3].map(|()| random.pick(choices));
        let shapes = Vec::from_iter((0..1 + random.below(3)).map(|_| {
            let mut shape = Vec::from_iter(
                (0..random.pick(&[0, 1, 1, 2, 2, 2, 3])).map(|_| random.pick(&lengths)),
            );
            while shape.iter().product::<usize>() > LARGEST_INPUT {
                shape.pop();
            }
            shape
        }));
        let (scope, next_name) = ((0..shapes.len()).collect(), shapes.len());
        let mut generator = Generator { random, lengths, scope, next_name };
        let mut steps = generator.block(0);

        let Generator { mut random, scope, .. } = generator;
        // A value that is both returned and used must be stored, which changes how it fuses.
        let one_in = random.pick(&[1, 3, 3, 20]);
        let outputs = scope.into_iter().filter(|_| random.below(one_in) == 0).collect();
        let mut transforms = Vec::from_iter((0..random.pick(&[0, 0, 1, 1, 1, 1, 2])).map(|_| {
            use Transform::*;
            let vmap = Vmap { rows: random.pick(&lengths).min(9), all: random.below(2) == 0 };
            random.pick(&[Jvp, Jvp, Vjp, Vjp, Grad, Grad, Jacfwd, Jacrev, vmap, vmap, vmap])
        }));
        // A few long programs would take most of the time. Each transform triples a program's length.
        let is_long = |steps: &[Step], transforms: usize| {
            weight(steps) * 3_usize.pow(transforms as u32) > MOST_WEIGHT
        };
        if is_long(&steps, transforms.len()) {
            transforms.truncate(1);
        }
        while is_long(&steps, transforms.len()) {
            match &mut steps[..] {
                [only] => drop(only.body.pop()),
                _ => drop(steps.pop()),
            }
        }
        let optional = Vec::from_iter(PIPELINE.iter().filter(|pass| pass.is_optional));
        let modes = [
            (8, Mode::SinglePrecision),
            (6, Mode::InPlace),
            (8, Mode::UsualThresholds),
            (6, Mode::Disable(random.pick(&optional).name)),
            (10, Mode::Instructions(random.pick(&[24, 100]))),
            (10, Mode::Accesses(random.pick(&[4, 12]))),
            (8, Mode::Trips(random.pick(&[2, 3, 5]))),
            (5, Mode::Bundles),
            (10, Mode::Bindings(random.pick(&[4, 8]))),
            (3, Mode::Threads(random.pick(&[2, 3]))),
            (6, Mode::NoRoutines),
            (6, Mode::NoSerialLoops),
            (2, Mode::AnySchedules(seed)),
        ];
        let modes = modes.into_iter().filter(|&(one_in, _)| random.below(one_in) == 0);
        Self { shapes, steps, outputs, transforms, modes: modes.map(|(_, mode)| mode).collect() }
    }
}

impl Generator {
    fn block(&mut self, depth: usize) -> Vec<Step> {
        let count =
            usize::from(depth == 0) + self.random.below(MOST_STEPS[depth] + usize::from(depth > 0));
        (0..count).map(|_| self.step(depth)).collect()
    }

    fn step(&mut self, depth: usize) -> Step {
        let is_allowed = |(op, _): &&(Op, usize)| *op < Op::Pairs || depth + 1 < MOST_STEPS.len();
        let ops = OPS.iter().filter(is_allowed).flat_map(|&(op, weight)| vec![op; weight]);
        let op = self.random.pick(&Vec::from_iter(ops));
        // One operand is recent, which makes chains. The other is any, which makes diamonds and captures.
        let back = self.random.pick(&[1, 1, 1, 2, 3]).min(self.scope.len());
        let operands = [self.scope[self.scope.len() - back], self.random.pick(&self.scope)];
        let (name, outer) = (self.next_name, self.scope.len());
        self.next_name += 3;
        self.scope.extend([name + 1, name + 2]);
        let body = if op >= Op::Pairs { self.block(depth + 1) } else { Vec::new() };
        self.scope.truncate(outer);
        self.scope.push(name);
        let choices = [(); 4].map(|()| self.random.below(60));
        Step { name, op, operands, choices, length: self.random.pick(&self.lengths), body }
    }
}

impl Display for Recipe {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        fn block(f: &mut Formatter, steps: &[Step], indent: usize) -> fmt::Result {
            steps.iter().try_for_each(|Step { name, op, operands, choices, length, body }| {
                writeln!(f, "{:indent$}{name} = {op:?} of {operands:?}, choices {choices:?}, length {length}", "")?;
                block(f, body, indent + 4)
            })
        }
        let Self { shapes, steps, outputs, transforms, modes } = self;
        writeln!(f, "inputs {shapes:?}, transforms {transforms:?}, modes {modes:?}")?;
        block(f, steps, 4)?;
        write!(f, "further outputs {outputs:?}")
    }
}
