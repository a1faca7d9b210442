//! The interpreter.

use super::Operands;
use super::code::{Code, Instruction, Register};
use super::real::Real;
use super::tile::{Tile, gather, positions, scatter};
use crate::backend::Stored;
use crate::compile::{Access, Op};
use crate::ir::DType;
use std::array::from_fn;

/// Register files of chunks of `W` lanes, and the tile that they hold.
#[derive(Default)]
pub(super) struct Machine<const W: usize> {
    singles: Vec<[f32; W]>,
    doubles: Vec<[f64; W]>,
    masks: Vec<[bool; W]>,
    tile: Tile,
    chunks: u32,
    trip: usize,
}

trait Lane: Stored {
    fn file<const W: usize>(machine: &mut Machine<W>) -> (&mut [[Self; W]], &Tile);
}

macro_rules! lanes {
    ($($ty:ty: $file:ident),*) => {$(
        impl Lane for $ty {
            #[inline(always)]
            fn file<const W: usize>(machine: &mut Machine<W>) -> (&mut [[Self; W]], &Tile) {
                (&mut machine.$file, &machine.tile)
            }
        }
    )*};
}
lanes!(f32: singles, f64: doubles, bool: masks);

impl<const W: usize> Machine<W> {
    pub fn run(&mut self, code: &Code, mut operands: Operands) {
        self.singles.resize(self.singles.len().max(code.files[0]), [0.0; W]);
        self.doubles.resize(self.doubles.len().max(code.files[1]), [0.0; W]);
        self.masks.resize(self.masks.len().max(code.files[2]), [false; W]);
        self.tile.reset(&code.lanes);
        self.section(&code.setup, &mut operands);
        while self.tile.advance(&code.lanes, code.tile_lanes) {
            self.chunks = self.tile.len.div_ceil(W) as u32;
            self.section(&code.before, &mut operands);
            for trip in 0..code.trips {
                self.trip = trip;
                self.section(&code.body, &mut operands);
            }
            self.section(&code.after, &mut operands);
        }
    }

    fn section(&mut self, instructions: &[Instruction], operands: &mut Operands) {
        let mut position = 0;
        while let Some(instruction) = instructions.get(position) {
            if let Some((mask, count)) = instruction.skip
                && !(0..self.count(mask)).any(|chunk| self.read(mask, chunk).contains(&true))
            {
                position += count as usize;
                continue;
            }
            match instruction.dtype {
                DType::F32 => self.arithmetic::<f32, f64>(instruction, operands),
                DType::F64 => self.arithmetic::<f64, f32>(instruction, operands),
                DType::Bool => self.logic(instruction, operands),
            }
            position += 1;
        }
    }

    /// An instruction on `T`, where `Other` is the float type that a cast gives.
    #[inline(always)]
    fn arithmetic<T: Lane + Real, Other: Lane>(
        &mut self,
        i: &Instruction,
        operands: &mut Operands,
    ) {
        match &i.op {
            Op::Cast => self.map(i, |[x]: [T; 1]| Other::from_f64(x.to_f64())),
            Op::Neg => self.map(i, |[x]: [T; 1]| -x),
            Op::Abs => self.map(i, |[x]: [T; 1]| x.abs()),
            Op::Sqrt => self.map(i, |[x]: [T; 1]| x.sqrt()),
            Op::Round => self.map(i, |[x]: [T; 1]| x.round()),
            Op::Pow2 => self.map(i, |[x]: [T; 1]| x.pow2()),
            Op::Exponent => self.map(i, |[x]: [T; 1]| x.exponent()),
            Op::Mantissa => self.map(i, |[x]: [T; 1]| x.mantissa()),
            Op::Lookup(table) => self.map(i, |[x]: [T; 1]| {
                T::from_f64(table[(x.to_f64() as usize).min(table.len() - 1)].value())
            }),
            Op::Add => self.map(i, |[a, b]: [T; 2]| a + b),
            Op::Sub => self.map(i, |[a, b]: [T; 2]| a - b),
            Op::Mul => self.map(i, |[a, b]: [T; 2]| a * b),
            Op::Div => self.map(i, |[a, b]: [T; 2]| a / b),
            Op::MulAbsorbing => {
                self.map(i, |[a, b]: [T; 2]| T::select(a.is_zero() | b.is_zero(), T::zero(), a * b))
            }
            Op::DivAbsorbing => {
                self.map(i, |[a, b]: [T; 2]| T::select(a.is_zero(), T::zero(), a / b))
            }
            Op::CopySign => self.map(i, |[a, b]: [T; 2]| a.copysign(b)),
            Op::Less => self.map(i, |[a, b]: [T; 2]| a < b),
            Op::LessEqual => self.map(i, |[a, b]: [T; 2]| a <= b),
            Op::Equal => self.map(i, |[a, b]: [T; 2]| a == b),
            Op::Select => self.select(i, T::select),
            _ => self.movement::<T>(i, operands),
        }
    }

    fn logic(&mut self, i: &Instruction, operands: &mut Operands) {
        match &i.op {
            Op::Not => self.map(i, |[x]: [bool; 1]| !x),
            Op::And => self.map(i, |[a, b]: [bool; 2]| a & b),
            Op::Or => self.map(i, |[a, b]: [bool; 2]| a | b),
            Op::Select => self.select(i, |c, a: bool, b| c & a | !c & b),
            _ => self.movement::<bool>(i, operands),
        }
    }

    fn movement<T: Lane>(&mut self, i: &Instruction, operands: &mut Operands) {
        match &i.op {
            Op::Constant(literal) => self.write(i.result, 0, [T::from_f64(literal.value()); W]),
            Op::Carry | Op::Update | Op::Last | Op::Copy => self.map(i, |[x]: [T; 1]| x),
            Op::Load(access) => self.load::<T>(i, access, operands),
            Op::Store(access) => self.store::<T>(i, access, operands),
            op => unreachable!("{op:?} does not take {}", T::DTYPE),
        }
    }

    #[inline(always)]
    fn count(&self, register: Register) -> u32 {
        if W == 1 || register.step == 0 { 1 } else { self.chunks }
    }

    #[inline(always)]
    fn read<T: Lane>(&mut self, register: Register, chunk: u32) -> [T; W] {
        T::file(self).0[(register.first + chunk * register.step) as usize]
    }

    #[inline(always)]
    fn write<T: Lane>(&mut self, register: Register, chunk: u32, lanes: [T; W]) {
        T::file(self).0[(register.first + chunk) as usize] = lanes;
    }

    #[inline(always)]
    fn map<A: Lane, R: Lane, const N: usize>(&mut self, i: &Instruction, f: impl Fn([A; N]) -> R) {
        for chunk in 0..self.count(i.result) {
            let args: [[A; W]; N] = from_fn(|arg| self.read(i.args[arg], chunk));
            self.write(i.result, chunk, from_fn(|lane| f(from_fn(|arg| args[arg][lane]))));
        }
    }

    #[inline(always)]
    fn select<T: Lane>(&mut self, i: &Instruction, f: impl Fn(bool, T, T) -> T) {
        for chunk in 0..self.count(i.result) {
            let mask = self.read(i.args[0], chunk);
            let (then, otherwise) = (self.read(i.args[1], chunk), self.read(i.args[2], chunk));
            self.write(i.result, chunk, from_fn(|lane| f(mask[lane], then[lane], otherwise[lane])));
        }
    }

    fn load<T: Lane>(&mut self, i: &Instruction, access: &Access, operands: &Operands) {
        let (slot, offset) = operands.places[access.operand];
        let memory = T::view(&operands.buffers[slot]);
        let origin = offset as isize + self.tile.origin(&access.index, self.trip);
        if i.result.step == 0 {
            return self.write(i.result, 0, [memory[origin as usize]; W]);
        }
        let (file, tile) = T::file(self);
        let register = file[i.result.first as usize..].as_flattened_mut();
        tile.runs(&access.index, i.stride, origin, |lanes, start, stride| {
            gather(&mut register[lanes], memory, start, stride);
        });
    }

    fn store<T: Lane>(&mut self, i: &Instruction, access: &Access, operands: &mut Operands) {
        let (slot, offset) = operands.places[access.operand];
        let memory = T::view_mut(operands.buffers[slot].to_mut());
        let origin = offset as isize + self.tile.origin(&access.index, self.trip);
        let (file, tile) = T::file(self);
        let register = file[i.args[0].first as usize..].as_flattened();
        if i.stride == Some(0) {
            return memory[origin as usize] = register[0];
        }
        tile.runs(&access.index, i.stride, origin, |lanes, start, stride| match i.args[0].step {
            0 => positions(start, stride).take(lanes.len()).for_each(|at| memory[at] = register[0]),
            _ => scatter(&register[lanes], memory, start, stride),
        });
    }
}
