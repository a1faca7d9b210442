//! Vectors to and from arrays. There are no masked or gathering forms, so all but whole runs go lane by lane.

use super::super::isa::{Elements, Memory};
use super::super::listing::{Address, General, Listing, Value};
use super::assembler::{Opcode, X};
use super::control::{INDEX, register};
use super::opcodes::*;
use super::{VECTOR_BYTES, read};
use crate::compile::Span;
use crate::ir::DType;

impl Memory for Listing {
    fn load(&mut self, elements: Elements) -> Value {
        let Elements { dtype, count, .. } = elements;
        if elements.is_one() {
            return self.broadcast(dtype, elements.first);
        }
        if !self.is_whole_run(elements) {
            return self.load_each(dtype, count, |_, lane| elements.at(lane));
        }
        let packed = self.load_low(count * dtype.bytes(), elements.at(elements.in_memory_order(0)));
        let spread = if dtype.bytes() < self.lane_bytes {
            self.binary(ZIP1, packed, packed)
        } else {
            packed
        };
        self.in_order(elements, spread)
    }

    fn store(&mut self, elements: Elements, value: Value) {
        let Elements { dtype, count, .. } = elements;
        if !self.is_whole_run(elements) {
            let count = if elements.is_one() { 1 } else { count };
            return self.store_each(dtype, count, value, |_, lane| elements.at(lane));
        }
        let ordered = self.in_order(elements, value);
        let packed =
            if dtype.bytes() < self.lane_bytes { self.unary(XTN, ordered) } else { ordered };
        self.store_low(count * dtype.bytes(), elements.at(elements.in_memory_order(0)), packed);
    }

    fn gather(&mut self, elements: Elements, index: Value, span: Span) -> Value {
        let address = self.addresses(elements, index, span);
        if elements.count > 1 {
            return self.load_each(elements.dtype, elements.count, address);
        }
        let only = address(self, 0);
        self.broadcast(elements.dtype, only)
    }

    fn scatter(&mut self, elements: Elements, index: Value, span: Span, value: Value) {
        let address = self.addresses(elements, index, span);
        self.store_each(elements.dtype, elements.count, value, address);
    }

    fn indexed(&mut self, elements: Elements, index: Value, span: Span) -> Elements {
        if span.length == 1 {
            return elements;
        }
        let first = self.addresses(elements, index, span)(self, 0);
        self.push(Opcode::AddressOf, &[register(General::Borrowed).into(), first.into()]);
        Elements { first: Address::new(General::Borrowed, 0), ..elements }
    }

    /// The place of its register says what to fetch for, and zero is a read into the first cache.
    fn prefetch(&mut self, address: Address) {
        self.push(Opcode::Transfer { word: PREFETCH, bytes: 8 }, &[X(0).into(), address.into()]);
    }
}

impl Listing {
    fn is_whole_run(&self, elements: Elements) -> bool {
        elements.is_dense() && elements.count * self.lane_bytes == VECTOR_BYTES
    }

    /// The lanes in reverse, if the elements run backwards.
    fn in_order(&mut self, elements: Elements, x: Value) -> Value {
        if elements.stride > 0 {
            return x;
        }
        let within_halves = if self.lane_bytes == 4 { self.unary(REV64, x) } else { x };
        self.binary(EXT_HALF, within_halves, within_halves)
    }

    /// A function that finds the address of one lane of a gather or a scatter.
    fn addresses(
        &mut self,
        elements: Elements,
        index: Value,
        span: Span,
    ) -> impl Fn(&mut Self, usize) -> Address + use<> {
        let last = self.bits(DType::I32, (span.length - 1).min(u32::MAX as usize) as u64);
        let index = self.binary(UMIN, index, last);
        move |listing: &mut Self, lane: usize| {
            let extraction = Opcode::Registers(umov_word(lane * listing.lane_bytes / 4));
            listing.push(extraction, &[INDEX.into(), read(index)]);
            Address { scale: (span.stride * elements.dtype.bytes()) as u32, ..elements.at(lane) }
        }
    }

    fn load_low(&mut self, bytes: usize, address: Address) -> Value {
        self.make(Opcode::Transfer { word: store_low(bytes) | LOAD, bytes }, &[address.into()])
    }

    fn store_low(&mut self, bytes: usize, address: Address, value: Value) {
        self.push(
            Opcode::Transfer { word: store_low(bytes), bytes },
            &[read(value), address.into()],
        );
    }

    fn broadcast(&mut self, dtype: DType, address: Address) -> Value {
        let copies = self.make(Opcode::Element(load_repeated(dtype.bytes())), &[address.into()]);
        if dtype == DType::Bool { self.binary(CMTST, copies, copies) } else { copies }
    }

    fn load_each(
        &mut self,
        dtype: DType,
        count: usize,
        address: impl Fn(&mut Self, usize) -> Address,
    ) -> Value {
        let (size, first) = (dtype.bytes(), address(self, 0));
        let mut lanes = self.load_low(size, first);
        for lane in 1..count {
            let (opcode, source) =
                (store_element(size, lane * self.lane_bytes) | LOAD, address(self, lane));
            lanes = self.replace(Opcode::Element(opcode), lanes, &[source.into()]);
        }
        match (size, self.lane_bytes) {
            (1, 8) => self.binary(sized(CMTST, DType::I64), lanes, lanes),
            (1, _) => self.binary(CMTST, lanes, lanes),
            (4, 8) => self.binary(TRN1, lanes, lanes),
            _ => lanes,
        }
    }

    fn store_each(
        &mut self,
        dtype: DType,
        count: usize,
        value: Value,
        address: impl Fn(&mut Self, usize) -> Address,
    ) {
        let value = if dtype == DType::Bool { self.unary(ushr(8, 7), value) } else { value };
        let first = address(self, 0);
        self.store_low(dtype.bytes(), first, value);
        for lane in 1..count {
            let (opcode, target) =
                (store_element(dtype.bytes(), lane * self.lane_bytes), address(self, lane));
            self.push(Opcode::Element(opcode), &[read(value), target.into()]);
        }
    }
}
