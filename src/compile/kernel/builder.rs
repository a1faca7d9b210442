//! A kernel under construction, and the symbolic scalar in which its code is written.

use crate::compile::Place;
use crate::compile::{Access, Affine, Instruction, Op, Reg, Span, Table};
use crate::ir::{DType, Fault, Literal};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// Writing the same instruction twice gives the same register, unless that could change a result.
#[derive(Default)]
pub(crate) struct KernelBuilder {
    instructions: RefCell<Vec<Instruction>>,
    known: RefCell<FxHashMap<Instruction, Reg>>,
    operands: RefCell<FxHashMap<Place, usize>>,
    guard: Cell<Option<Reg>>,
    /// Where each open region starts.
    regions: RefCell<Vec<usize>>,
}

/// A finished piece of code: its instructions, and where each of its operands is.
#[derive(Clone)]
pub(crate) struct Code {
    pub instructions: Vec<Instruction>,
    pub places: Vec<Place>,
}

impl Code {
    pub fn indices(&self) -> Vec<&Affine> {
        self.instructions.iter().filter_map(|instruction| instruction.op.index()).collect()
    }

    /// The same code over new axes, given each old coordinate in terms of them.
    pub fn substitute(&self, coordinates: &[Affine]) -> Code {
        let mut instructions = self.instructions.clone();
        for index in instructions.iter_mut().filter_map(|instruction| instruction.op.index_mut()) {
            *index = index.substitute(coordinates);
        }
        Code { instructions, places: self.places.clone() }
    }
}

impl KernelBuilder {
    pub fn len(&self) -> usize {
        self.instructions.borrow().len()
    }

    /// One that goes on after these instructions, and has no places.
    pub fn after(instructions: Vec<Instruction>) -> Self {
        Self { instructions: instructions.into(), ..Self::default() }
    }

    pub fn value(&self, reg: Reg) -> Scalar<'_> {
        Scalar { builder: self, reg, dtype: self.instructions.borrow()[reg.index()].dtype }
    }

    pub fn stop_at(&self, index: Affine) {
        self.emit(Op::Stop(index), &[], DType::I32);
    }

    pub fn finish(&self) -> Code {
        let mut places: Vec<_> = self.operands.take().into_iter().collect();
        places.sort_by_key(|(_, operand)| *operand);
        let places = places.into_iter().map(|(place, _)| place).collect();
        Code { instructions: self.instructions.take(), places }
    }

    fn emit(&self, op: Op, args: &[Scalar], dtype: DType) -> Scalar<'_> {
        if let Some(reg) = self.folded(&op, args) {
            return self.value(reg);
        }
        let guard = self.guard.get().filter(|_| !args.is_empty());
        let args = args.iter().map(|x| x.reg).collect();
        self.add(Instruction { op, args, dtype, guard, is_branch: false })
    }

    /// The result of an instruction that needs no work, as those on the seeds of a Jacobian often do.
    fn folded(&self, op: &Op, x: &[Scalar]) -> Option<Reg> {
        let is_one = |x: Scalar| x.literal().is_some_and(|literal| literal.is(1.0));
        match op {
            Op::And | Op::Or if x[0].reg == x[1].reg => Some(x[0].reg),
            Op::Mul if is_one(x[0]) => Some(x[1].reg),
            Op::Mul if is_one(x[1]) => Some(x[0].reg),
            Op::Equal if x[0].dtype == DType::I32 => {
                let holds = x[0].literal()? == x[1].literal()?;
                Some(self.constant(DType::Bool, holds.into()).reg)
            }
            _ => None,
        }
    }

    fn add(&self, instruction: Instruction) -> Scalar<'_> {
        let dtype = instruction.dtype;
        let fresh = Reg(self.len() as u32);
        let reg = match instruction.op {
            ref op if *op == Op::Carry || op.is_ordered() => fresh,
            _ => *self.known.borrow_mut().entry(instruction.clone()).or_insert(fresh),
        };
        if reg == fresh {
            self.instructions.borrow_mut().push(instruction);
        }
        Scalar { builder: self, reg, dtype }
    }

    fn access(&self, place: &Place, index: Affine) -> Access {
        let mut operands = self.operands.borrow_mut();
        let next = operands.len();
        Access { operand: *operands.entry(place.clone()).or_insert(next), index }
    }

    pub fn constant(&self, dtype: DType, value: f64) -> Scalar<'_> {
        self.literal(Literal::new(dtype, value))
    }

    pub fn literal(&self, literal: Literal) -> Scalar<'_> {
        self.emit(Op::Constant(literal), &[], literal.dtype)
    }

    pub fn index(&self, index: Affine) -> Scalar<'_> {
        match index.is_constant() {
            true => self.constant(DType::I32, index.offset as f64),
            false => self.emit(Op::Index(index), &[], DType::I32),
        }
    }

    /// Loads from the span that starts at `first`.
    pub fn gather(
        &self,
        dtype: DType,
        place: &Place,
        (first, span): (Affine, Span),
        index: Scalar,
    ) -> Scalar<'_> {
        self.emit(Op::Gather(self.access(place, first), span), &[index], dtype)
    }

    /// The same from an operand that the kernel scatters to, so that no other load stands for this one.
    pub fn gather_latest(
        &self,
        dtype: DType,
        place: &Place,
        at: (Affine, Span),
        index: Scalar,
    ) -> Scalar<'_> {
        let element = self.gather(dtype, place, at, index);
        self.known.borrow_mut().remove(&element.definition());
        element
    }

    pub fn local(&self, dtype: DType, length: usize) -> Local<'_> {
        Local(self.emit(Op::Local(length), &[], dtype))
    }

    /// Opens a region that runs where the condition holds.
    pub fn open_if(&self, condition: Scalar) {
        self.open(Op::If, condition);
    }

    /// Opens a region that repeats while the condition holds, which is for no more than `trips`.
    pub fn open_while(&self, condition: Local, trips: usize) {
        self.open(Op::While(trips), condition.0);
    }

    fn open(&self, op: Op, condition: Scalar) {
        self.regions.borrow_mut().push(self.len());
        self.emit(op, &[condition], DType::Bool);
    }

    /// Closes the innermost region. Of its values, only constants may be used afterwards.
    pub fn close(&self) {
        let start = self.regions.borrow_mut().pop().expect("a region is open");
        for instruction in &self.instructions.borrow()[start..] {
            if !matches!(instruction.op, Op::Constant(_)) {
                self.known.borrow_mut().remove(instruction);
            }
        }
        self.emit(Op::End, &[], DType::Bool);
    }

    pub fn load(&self, dtype: DType, place: &Place, index: Affine) -> Scalar<'_> {
        self.emit(Op::Load(self.access(place, index)), &[], dtype)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Scalar<'k> {
    builder: &'k KernelBuilder,
    reg: Reg,
    pub dtype: DType,
}

/// An array that each lane has to itself. One of a single element is a variable.
#[derive(Clone, Copy)]
pub(crate) struct Local<'k>(Scalar<'k>);

impl<'k> Local<'k> {
    /// Loads from the span that starts at `first`.
    pub fn read(self, (first, span): (usize, Span), index: Scalar) -> Scalar<'k> {
        self.0.builder.emit(Op::Read(first, span), &[index, self.0], self.0.dtype)
    }

    pub fn write(self, (first, span): (usize, Span), index: Scalar, value: Scalar) {
        self.0.builder.emit(Op::Write(first, span), &[index, self.0, value], self.0.dtype);
    }

    pub fn get(self) -> Scalar<'k> {
        self.read((0, Span::SINGLE), self.0.builder.constant(DType::I32, 0.0))
    }

    pub fn set(self, value: Scalar) {
        self.write((0, Span::SINGLE), self.0.builder.constant(DType::I32, 0.0), value);
    }
}

/// A scalar, or a plain number that takes the type of its neighbour.
pub(crate) trait Operand<'k>: Copy {
    fn beside(self, neighbour: Scalar<'k>) -> Scalar<'k>;
}

impl<'k> Operand<'k> for Scalar<'k> {
    fn beside(self, _: Scalar<'k>) -> Scalar<'k> {
        self
    }
}

impl<'k> Operand<'k> for f64 {
    fn beside(self, neighbour: Scalar<'k>) -> Scalar<'k> {
        neighbour.constant(self)
    }
}

macro_rules! methods {
    (unary: $($unary:ident $u:ident),*; binary: $($binary:ident $b:ident),*; compare: $($compare:ident $c:ident),*) => {
        $(pub fn $unary(self) -> Self {
            self.builder.emit(Op::$u, &[self], self.dtype)
        })*
        $(pub fn $binary(self, right: Self) -> Self {
            self.builder.emit(Op::$b, &[self, right], self.dtype)
        })*
        $(pub fn $compare(self, right: impl Operand<'k>) -> Self {
            self.builder.emit(Op::$c, &[self, right.beside(self)], DType::Bool)
        })*
    };
}

impl<'k> Scalar<'k> {
    methods!(
        unary: abs Abs, sqrt Sqrt, round Round, pow2 Pow2, exponent Exponent, mantissa Mantissa;
        binary: copysign CopySign, mul_absorbing MulAbsorbing, div_absorbing DivAbsorbing,
            xor Xor, shift_left ShiftLeft, shift_right ShiftRight;
        compare: less Less, at_most LessEqual, equal Equal
    );

    /// A constant of the same type.
    pub fn constant(self, value: f64) -> Self {
        self.builder.constant(self.dtype, value)
    }

    /// `self · factor + term`, which a back end may round only once.
    pub fn mul_add(self, factor: impl Operand<'k>, term: impl Operand<'k>) -> Self {
        self.builder.emit(Op::MulAdd, &[self, factor.beside(self), term.beside(self)], self.dtype)
    }

    pub fn greater(self, right: impl Operand<'k>) -> Self {
        right.beside(self).less(self)
    }

    pub fn is_nan(self) -> Self {
        !self.equal(self)
    }

    pub fn is_infinite(self) -> Self {
        self.abs().equal(f64::INFINITY)
    }

    /// Whether the sign bit is set, as it is for −0.
    pub fn is_sign_negative(self) -> Self {
        self.constant(1.0).copysign(self).less(0.0)
    }

    pub fn floor(self) -> Self {
        let nearest = self.round();
        nearest.unless(self.less(nearest), nearest - 1.0)
    }

    /// NaN passes through.
    pub fn clamp(self, low: f64, high: f64) -> Self {
        let raised = self.unless(self.less(low), low);
        raised.unless(raised.greater(high), high)
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.builder.emit(Op::Cast, &[self], dtype)
    }

    pub fn check(self, fault: Fault, failed: Self, detail: Self) -> Self {
        self.builder.emit(Op::Check(fault), &[failed, detail, self], self.dtype)
    }

    pub fn lookup(self, table: &Table) -> Self {
        self.builder.emit(Op::Lookup(table.clone()), &[self], self.dtype)
    }

    /// `self`, except where `condition` holds.
    pub fn unless(self, condition: Self, instead: impl Operand<'k>) -> Self {
        let (instead, made) = (instead.beside(self), condition.definition());
        match made.op {
            Op::Not => instead.unless(Self { reg: made.args[0], ..condition }, self),
            _ => self.builder.emit(Op::Select, &[condition, instead, self], self.dtype),
        }
    }

    /// `then` where `self` holds and `otherwise` elsewhere, as a [branch](Instruction::is_branch).
    pub fn branch(self, then: Self, otherwise: Self) -> Self {
        match self.definition() {
            Instruction { op: Op::Not, args, .. } => {
                return Self { reg: args[0], ..self }.branch(otherwise, then);
            }
            Instruction { op: Op::Constant(holds), .. } => {
                return if holds.is(0.0) { otherwise } else { then };
            }
            _ => {}
        }
        let (args, dtype) = ([self.reg, then.reg, otherwise.reg][..].into(), then.dtype);
        self.builder.add(Instruction { op: Op::Select, args, dtype, guard: None, is_branch: true })
    }

    fn definition(self) -> Instruction {
        self.builder.instructions.borrow()[self.reg.index()].clone()
    }

    /// Writes code whose results matter only where `self` holds, so that it is usually skipped.
    pub fn rarely<T>(self, f: impl FnOnce() -> T) -> T {
        let outer = self.builder.guard.replace(Some(self.reg));
        let results = f();
        self.builder.guard.set(outer);
        results
    }

    pub fn finite_guard(self) -> Self {
        self.builder.emit(Op::FiniteGuard, &[self], self.dtype)
    }

    pub fn rotated(self, by: usize) -> Self {
        self.builder.emit(Op::Rotate(by), &[self], self.dtype)
    }

    pub fn store(self, place: &Place, index: Affine) {
        self.store_at(self.builder.access(place, index));
    }

    pub fn store_at(self, access: Access) {
        self.builder.emit(Op::Store(access), &[self], self.dtype);
    }

    /// Stores to the span that starts at `first`.
    pub fn scatter(self, place: &Place, (first, span): (Affine, Span), index: Self) {
        self.builder.emit(
            Op::Scatter(self.builder.access(place, first), span),
            &[index, self],
            self.dtype,
        );
    }

    /// A variable that starts as `self`.
    pub fn variable(self) -> Local<'k> {
        let variable = self.builder.local(self.dtype, 1);
        variable.set(self);
        variable
    }

    /// Its value, if it is a constant.
    pub fn literal(self) -> Option<Literal> {
        match self.builder.instructions.borrow()[self.reg.index()].op {
            Op::Constant(literal) => Some(literal),
            _ => None,
        }
    }

    /// A value that starts as `self` and changes on each trip round the loop.
    pub fn carry(self) -> Self {
        self.builder.emit(Op::Carry, &[self], self.dtype)
    }

    /// Sets a carry's value for the next trip, and returns its value after the last.
    pub fn update(self, mut next: Self) -> Self {
        if next.definition().op == Op::Carry {
            next = self.builder.emit(Op::Copy, &[next], self.dtype);
        }
        let update = self.builder.emit(Op::Update, &[self, next], self.dtype);
        self.builder.emit(Op::Last, &[update], self.dtype)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'k, R: Operand<'k>> $trait<R> for Scalar<'k> {
            type Output = Self;
            fn $method(self, right: R) -> Self {
                self.builder.emit(Op::$op, &[self, right.beside(self)], self.dtype)
            }
        }

        impl<'k> $trait<Scalar<'k>> for f64 {
            type Output = Scalar<'k>;
            fn $method(self, right: Scalar<'k>) -> Scalar<'k> {
                right.constant(self).$method(right)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl Neg for Scalar<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.builder.emit(Op::Neg, &[self], self.dtype)
    }
}

impl Not for Scalar<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.builder.emit(Op::Not, &[self], self.dtype)
    }
}
