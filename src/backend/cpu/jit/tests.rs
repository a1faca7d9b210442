//! Random kernels must give the interpreter's bits, and touch nothing else.

use super::super::Operands;
use super::super::interpreter::Code;
use super::super::prepared::Prepared;
use super::listing::Listing;
use super::{compile, widest_vector};
use crate::compile::{Access, Affine, Instruction, Kernel, Mapping, Op, Reg, Span, Target};
use crate::ir::DType::{self, Bool, F32, F64, I32, I64};
use crate::ir::{Data, Fault, Literal, Problem, Shape};
use std::borrow::Cow;

const EDGES: [f64; 10] =
    [0.0, -0.0, 1.0, -1.0, 2.5, 1e-40, 2147483648.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// A kernel under construction, with a buffer for each access that is just long enough.
struct Maker {
    /// The state of a linear congruential generator.
    random: u64,
    dtypes: &'static [DType],
    /// The lanes, then the trips.
    extents: Shape,
    instructions: Vec<Instruction>,
    /// The values that later instructions may read.
    values: Vec<Reg>,
    buffers: Vec<Data>,
    guard: Option<Reg>,
}

impl Maker {
    fn bits(&mut self) -> u64 {
        self.random = self.random.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
        self.random
    }

    fn below(&mut self, limit: usize) -> usize {
        (self.bits() >> 33) as usize % limit
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn literal(&mut self, dtype: DType) -> Literal {
        match (dtype, self.below(8)) {
            (Bool, n) => Literal::new(Bool, (n % 2) as f64),
            (_, 0) => Literal::new(dtype, self.one_of(&EDGES)),
            (I32 | I64, 1) => Literal::from_integer(dtype, self.bits() as i64),
            _ => Literal::new(dtype, self.below(801) as f64 / 40.0 - 10.0),
        }
    }

    fn push(&mut self, op: Op, args: &[Reg], dtype: DType) -> Reg {
        let guard = self.guard.filter(|_| !args.is_empty());
        self.instructions.push(Instruction {
            op,
            args: args.into(),
            dtype,
            guard,
            is_branch: false,
        });
        Reg(self.instructions.len() as u32 - 1)
    }

    fn constant(&mut self, dtype: DType, value: f64) -> Reg {
        self.push(Op::Constant(Literal::new(dtype, value)), &[], dtype)
    }

    /// An old value of this type, and most often a recent one.
    fn old(&mut self, dtype: DType) -> Reg {
        let fits = |reg: &Reg| self.instructions[reg.index()].dtype == dtype;
        let fitting: Vec<_> = self.values.iter().copied().filter(fits).collect();
        let reach = self.one_of(&[3, fitting.len()]).min(fitting.len());
        self.one_of(&fitting[fitting.len() - reach..])
    }

    /// An access to a new buffer, with so many `more` elements after the last. That of a store gives each
    /// lane an element of its own.
    fn access(&mut self, dtype: DType, axes: usize, stores: bool, more: usize) -> Access {
        let mut order: Vec<_> = (0..axes).rev().collect();
        let (a, b) = (self.below(axes.max(1)), self.below(axes.max(1)));
        if a != b && self.below(2) == 0 {
            order.swap(a, b);
        }
        let (mut index, mut span) = (Affine::default(), 1);
        for axis in order {
            let step = self.one_of(&[0, 1, 1, 1, 1, -1, 3][usize::from(stores)..]);
            index = index.plus(step, &Affine::along(axis, span));
            span *= self.extents[axis] as isize * step.abs().max(1);
        }
        let (least, greatest) = index.range(&self.extents);
        let elements: Vec<_> =
            (0..=(greatest - least) as usize + more).map(|_| self.literal(dtype)).collect();
        self.buffers.push(Data::from_literals(dtype, elements));
        Access { operand: self.buffers.len() - 1, index: index.shifted(-least) }
    }

    fn load(&mut self, dtype: DType, axes: usize) -> Reg {
        let access = self.access(dtype, axes, false, 0);
        self.push(Op::Load(access), &[], dtype)
    }

    fn store(&mut self, value: Reg, axes: usize) {
        let dtype = self.instructions[value.index()].dtype;
        let access = self.access(dtype, axes, true, 0);
        self.push(Op::Store(access), &[value], dtype);
    }

    fn span(&mut self) -> Span {
        Span { stride: self.one_of(&[1, 2, 3]), length: self.one_of(&[1, 5, 9]) }
    }

    fn single(&mut self, op: fn(usize, Span) -> Op, args: &[Reg], dtype: DType) -> Reg {
        let index = self.constant(I32, 0.0);
        self.push(op(0, Span::SINGLE), &[&[index], args].concat(), dtype)
    }

    /// A loop of up to three trips in each lane, or a branch. It changes a variable and an element of an
    /// array where it is `active`, and may have another region inside.
    fn region(&mut self, depth: usize, axes: usize, outer: Reg) {
        let (dtype, span) = (self.one_of(self.dtypes), self.span());
        let (first, trips, [zero, one, three]) =
            (self.old(dtype), self.old(I32), [0.0, 1.0, 3.0].map(|n| self.constant(I32, n)));
        let array = self.push(Op::Local(span.reach() + 1), &[], dtype);
        for position in 0..=span.reach() {
            self.push(Op::Write(position, Span::SINGLE), &[zero, array, first], dtype);
        }
        let trips = self.push(Op::And, &[trips, three], I32);
        let has_trips = self.push(Op::Less, &[zero, trips], Bool);
        let enters = self.push(Op::And, &[outer, has_trips], Bool);
        let [variable, left, goes_on] =
            [(first, dtype), (trips, I32), (enters, Bool)].map(|(first, dtype)| {
                let local = self.push(Op::Local(1), &[], dtype);
                self.single(Op::Write, &[local, first], dtype);
                local
            });

        let outside = self.values.len();
        match self.below(3) {
            0 => self.push(Op::If, &[enters], Bool),
            _ => self.push(Op::While(3), &[goes_on], Bool),
        };
        let [old, count, active] = [(variable, dtype), (left, I32), (goes_on, Bool)]
            .map(|(local, dtype)| self.single(Op::Read, &[local], dtype));
        self.values.extend([old, count]);
        let size = self.one_of(&[2, 10, 40]);
        self.operations(size, axes);
        if depth > 0 && self.below(2) == 0 {
            self.region(depth - 1, axes, active);
        }
        let (index, [next, element]) = (self.old(I32), [dtype; 2].map(|dtype| self.old(dtype)));
        let kept = self.push(Op::Read(0, span), &[index, array], dtype);
        let element = self.push(Op::Select, &[active, element, kept], dtype);
        self.push(Op::Write(0, span), &[index, array, element], dtype);
        let next = self.push(Op::Select, &[active, next, old], dtype);
        let count = self.push(Op::Sub, &[count, one], I32);
        let has_trips = self.push(Op::Less, &[zero, count], Bool);
        let stays = self.push(Op::And, &[active, has_trips], Bool);
        for (local, value, dtype) in
            [(variable, next, dtype), (left, count, I32), (goes_on, stays, Bool)]
        {
            self.single(Op::Write, &[local, value], dtype);
        }
        self.push(Op::End, &[], Bool);

        self.values.truncate(outside);
        let index = self.old(I32);
        let results = [
            self.single(Op::Read, &[variable], dtype),
            self.push(Op::Read(0, span), &[index, array], dtype),
        ];
        self.values.extend(results);
    }

    /// Exchanges a value with an element of a new buffer, in which each lane has a span of its own.
    fn exchange(&mut self, rank: usize) {
        let (dtype, length) = (self.one_of(self.dtypes), self.one_of(&[1, 4]));
        let mut access = self.access(dtype, rank, true, 0);
        let stride = self.buffers.pop().expect("the buffer of the access").len();
        let elements: Vec<_> = (0..stride * length).map(|_| self.literal(dtype)).collect();
        access.operand = self.buffers.len();
        self.buffers.push(Data::from_literals(dtype, elements));
        let (span, index, value) = (Span { stride, length }, self.old(I32), self.old(dtype));
        let old = self.push(Op::Gather(access.clone(), span), &[index], dtype);
        self.push(Op::Scatter(access, span), &[index, value], dtype);
        self.values.push(old);
    }

    fn operation(&mut self, axes: usize) -> Reg {
        use Op::*;
        let (dtype, other) = (self.one_of(self.dtypes), self.one_of(self.dtypes));
        let [a, b, c] = [dtype; 3].map(|dtype| self.old(dtype));
        let (condition, integer) = (self.old(Bool), self.old(I32));
        match (self.below(20), dtype) {
            (0, _) => self.load(dtype, axes),
            (1, _) => {
                let literal = self.literal(dtype);
                self.push(Constant(literal), &[], dtype)
            }
            (2, _) => {
                let strides: Vec<_> = (0..axes).map(|_| self.below(5) as isize - 2).collect();
                self.push(Index(Affine::new(7, strides)), &[], I32)
            }
            (3, _) => {
                let span = self.span();
                let access = self.access(dtype, axes, false, span.reach());
                self.push(Gather(access, span), &[integer], dtype)
            }
            (12, I32) => {
                let [seven, one] = [7.0, 1.0].map(|number| self.constant(I32, number));
                let small = self.push(And, &[b, seven], I32);
                let divisor = self.push(Add, &[small, one], I32);
                self.push(Div, &[a, divisor], I32)
            }
            (4, _) => self.push(Select, &[condition, a, b], dtype),
            (5..=7, F32 | F64 | I32 | I64) => {
                let compare = self.one_of(&[Less, LessEqual, Equal]);
                let holds = self.push(compare, &[a, b], Bool);
                match self.one_of(&[None, Some([a, b]), Some([b, a]), Some([c, a])]) {
                    Some([then, otherwise]) => self.push(Select, &[holds, then, otherwise], dtype),
                    None => holds,
                }
            }
            (8, F32 | F64 | I32 | I64)
                if other != Bool && Listing::is_supported(&Cast, dtype, other) =>
            {
                self.push(Cast, &[a], other)
            }
            (9..=10, F32 | F64) => {
                // These need an argument in their domain.
                let seven = self.constant(I32, 7.0);
                let small = self.push(And, &[integer, seven], I32);
                let small = self.push(Cast, &[small], dtype);
                let table = (0..6).map(|_| self.literal(dtype)).collect();
                let op = self.one_of(&[Pow2, Exponent, Mantissa, Lookup(table)]);
                self.push(op, &[small], dtype)
            }
            (11, F32 | F64) => {
                // The sign of a NaN is not specified.
                let (is_number, one) = (self.push(Equal, &[b, b], Bool), self.constant(dtype, 1.0));
                let sign = self.push(Select, &[is_number, b, one], dtype);
                self.push(CopySign, &[a, sign], dtype)
            }
            _ => {
                let (unary, binary): (&[Op], &[Op]) = match dtype {
                    F32 | F64 => (
                        &[Neg, Abs, Sqrt, Round],
                        &[Add, Sub, Mul, Div, MulAbsorbing, DivAbsorbing, MulAdd],
                    ),
                    I32 => (&[Neg, Not], &[Add, Sub, Mul, And, Or, Xor, ShiftLeft, ShiftRight]),
                    I64 => (&[Neg, Not], &[Add, Sub, Mul, And, Or, Xor]),
                    Bool => (&[Not], &[And, Or, Xor, Equal]),
                };
                let op = self.one_of(&[unary, binary, binary].concat());
                let count = if unary.contains(&op) { 1 } else { 2 + usize::from(op == MulAdd) };
                self.push(op, &[a, b, c][..count], dtype)
            }
        }
    }

    /// So many operations, of which some are guarded.
    fn operations(&mut self, count: usize, axes: usize) {
        for _ in 0..count {
            if self.below(25) > 0 {
                let value = self.operation(axes);
                self.values.push(value);
                continue;
            }
            let (outside, [a, b]) = (self.values.len(), [I32; 2].map(|dtype| self.old(dtype)));
            let rare = self.push(Op::Equal, &[a, b], Bool);
            self.guard = Some(rare);
            for _ in 0..self.one_of(&[2, 10, 90]) {
                let value = self.operation(axes);
                self.values.push(value);
            }
            self.guard = None;
            for inside in self.values.split_off(outside).into_iter().step_by(3) {
                let dtype = self.instructions[inside.index()].dtype;
                let usual = self.old(dtype);
                let value = self.push(Op::Select, &[rare, inside, usual], dtype);
                self.values.push(value);
            }
        }
    }
}

/// A kernel whose last axis has this length, and its buffers.
fn random_kernel(seed: u64, row_len: usize) -> (Kernel, Vec<Data>) {
    let (extents, instructions, values, buffers, guard) = Default::default();
    let random = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mut maker = Maker { random, dtypes: &[], extents, instructions, values, buffers, guard };
    maker.dtypes = maker.one_of(&[&[F32, F32, I32, Bool][..], &[F32, F64, F64, I32, I64, Bool]]);
    let outer = maker.one_of(&[&[][..], &[], &[3], &[2, 2, 3]]);
    let lanes: Shape =
        outer.iter().copied().chain([row_len]).filter(|&length| length > 1).collect();
    let (rank, trips) = (lanes.len(), maker.one_of(&[1, 1, 2, 10]));
    maker.extents = lanes.iter().copied().chain([trips]).collect();

    maker.values = maker.dtypes.iter().map(|&dtype| maker.load(dtype, rank)).collect();
    let size = maker.one_of(&[1, 5, 20, 100]);
    maker.operations(size, rank);
    let mut carries = Vec::new();
    for _ in 0..maker.one_of(&[0, 1, 3, 20]) {
        let dtype = maker.one_of(maker.dtypes);
        let first = maker.old(dtype);
        carries.push((maker.push(Op::Carry, &[first], dtype), dtype));
    }
    maker.values.extend(carries.iter().map(|&(carry, _)| carry));
    maker.operations(size, rank + 1);
    if maker.below(3) == 0 {
        let everywhere = maker.constant(Bool, 1.0);
        maker.region(2, rank + 1, everywhere);
        maker.exchange(rank);
    }

    if maker.below(4) == 0 {
        let fault =
            Fault { operation: "", problem: Problem::Singular, at: std::panic::Location::caller() };
        let [a, b, detail] = [I32; 3].map(|dtype| maker.old(dtype));
        let failed = maker.push(Op::Equal, &[a, b], Bool);
        let checked = maker.push(Op::Check(fault), &[failed, detail, a], I32);
        maker.values.push(checked);
    }
    if maker.below(4) == 0 {
        let dtype = maker.one_of(&maker.dtypes[..2]);
        let watched = maker.old(dtype);
        let guarded = maker.push(Op::FiniteGuard, &[watched], dtype);
        maker.store(guarded, rank + 1);
    }
    // Storing values long after they were made is what runs out of registers.
    for value in maker.values.clone().into_iter().rev().step_by(2).take(60) {
        maker.store(value, rank + 1);
    }
    let mut nexts = Vec::new();
    for &(_, dtype) in &carries {
        let next = maker.old(dtype);
        nexts.push(maker.push(Op::Copy, &[next], dtype));
    }
    for ((carry, dtype), next) in carries.into_iter().zip(nexts) {
        let update = maker.push(Op::Update, &[carry, next], dtype);
        let last = maker.push(Op::Last, &[update], dtype);
        maker.store(last, rank);
    }
    (Kernel::new(lanes, trips, &maker.instructions), maker.buffers)
}

/// Whether every check held, and each buffer afterwards.
fn outcome(buffers: &[Data], kernel: Prepared) -> (bool, Vec<Vec<Option<Literal>>>) {
    let places: Vec<_> = (0..buffers.len()).map(|slot| (slot, 0)).collect();
    let mut buffers: Vec<_> = buffers.iter().cloned().map(Cow::Owned).collect();
    let held = kernel.run(Operands { buffers: &mut buffers, places: &places }).is_ok();
    let elements =
        |data: &Cow<Data>| data.map_literals(|x| Some(x).filter(|x| !x.value().is_nan()));
    (held, buffers.iter().map(elements).collect())
}

/// `COVECTOR_PROGRAMS` sets the number of kernels.
#[test]
fn random_kernels_match_the_interpreter_at_every_tail_length() {
    // Two blocks of the widest kind, and then each tail.
    const LONGEST: usize = 3 * 64;
    let count = std::env::var("COVECTOR_PROGRAMS").map_or(3 * LONGEST, |n| n.parse().unwrap());
    let mut widths: Vec<_> =
        [32, 64].into_iter().filter_map(|bytes| widest_vector().min(Some(bytes))).collect();
    widths.dedup();
    let mut most_spilled = 0;
    for seed in 0..count {
        let (kernel, buffers) = random_kernel(seed as u64, 1 + seed * 67 % LONGEST);
        let expected = outcome(&buffers, Prepared::new(&kernel, Code::new(&kernel, true)));
        for &widest in &widths {
            let mapping = Mapping::choose(&kernel, &Target { vector_bytes: widest, ..Target::CPU });
            let native =
                compile(std::slice::from_ref(&kernel), &[mapping]).unwrap().remove(0).unwrap();
            let spilled =
                native.frame_bytes - super::frame::first_slot(native.layout.streams.len());
            if !kernel.is_ordered() {
                most_spilled = most_spilled.max(spilled / native.layout.bytes);
            }
            let got = outcome(&buffers, Prepared::new(&kernel, native));
            assert_eq!(got.0, expected.0, "the checks, at seed {seed} in {widest} bytes");
            // A run ends at its first failure, wherever it has got to.
            for (operand, (got, expected)) in
                got.1.iter().zip(&expected.1).enumerate().filter(|_| got.0)
            {
                let wrong = got.iter().zip(expected).position(|(a, b)| a != b);
                assert_eq!(wrong, None, "in operand {operand}, at seed {seed} in {widest} bytes");
            }
        }
    }
    assert!(widths.is_empty() || most_spilled > 32, "only {most_spilled} vectors were spilled");
}

#[test]
fn a_buffer_that_is_too_short_is_refused() {
    let access = Access { operand: 0, index: Affine::along(0, 1) };
    let instruction = |op, args: &[Reg]| Instruction {
        op,
        args: args.into(),
        dtype: I32,
        guard: None,
        is_branch: false,
    };
    let fill = [
        instruction(Op::Index(Affine::along(0, 1)), &[]),
        instruction(Op::Store(access), &[Reg(0)]),
    ];
    let kernel = Kernel::new([9][..].into(), 1, &fill);
    let runs = |len: usize| {
        let run = || {
            outcome(&[Data::I32(vec![0; len])], Prepared::new(&kernel, Code::new(&kernel, true)))
        };
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_ok()
    };
    assert_eq!([runs(9), runs(8)], [true, false]);
}
