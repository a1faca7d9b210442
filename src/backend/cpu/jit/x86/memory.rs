//! Vectors to and from arrays.

use super::super::frame::SCRATCH;
use super::super::isa::{Elements, Memory};
use super::super::listing::{Address, Arg, General, Listing, Value};
use super::assembler::Masking;
use super::{control, integer};
use crate::compile::Span;
use crate::ir::DType;
use iced_x86::Mnemonic::*;
use iced_x86::Register::{EAX, K1, RAX};

impl Memory for Listing {
    fn load(&mut self, elements: Elements) -> Value {
        let Elements { dtype, first, stride, count } = elements;
        if elements.is_one() {
            return self.broadcast(dtype, first);
        }
        if dtype == DType::Bool && stride == 1 && count * self.lane_bytes == self.bytes {
            let mnemonic = if self.lane_bytes == 8 { Vpmovzxbq } else { Vpmovzxbd };
            let ones = self.make(mnemonic, self.bytes, &[first.into()]);
            return self.ones_to_mask(ones);
        }
        if !elements.is_dense() {
            return self.load_each(dtype, count, |_, lane| elements.at(lane));
        }
        let (words, lane_of) = (dtype.bytes() / 4, self.lane_of());
        let packed = self.load_words(elements.at(elements.in_memory_order(0)), count * words);
        self.permute(packed, count * self.lane_bytes / 4, |word| {
            elements.in_memory_order(lane_of(word)) * words + word % words
        })
    }

    fn store(&mut self, elements: Elements, value: Value) {
        let Elements { dtype, count, .. } = elements;
        if elements.is_one() || !elements.is_dense() {
            let count = if elements.is_one() { 1 } else { count };
            return self.store_each(dtype, count, value, |_, lane| elements.at(lane));
        }
        let (words, lane_words) = (dtype.bytes() / 4, self.lane_bytes / 4);
        let packed = self.permute(value, count * words, |word| {
            elements.in_memory_order(word / words) * lane_words + word % words
        });
        self.store_words(elements.at(elements.in_memory_order(0)), count * words, packed);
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
        let index = self.clamped(index, span);
        self.push(Vmovd, &[EAX.into(), Arg::Read(index, 16)]);
        let first = self.scaled(elements.first, span.stride * elements.dtype.bytes());
        self.push(Lea, &[control::register(General::Borrowed).into(), first.into()]);
        Elements { first: Address::new(General::Borrowed, 0), ..elements }
    }

    fn prefetch(&mut self, address: Address) {
        self.push(Prefetcht0, &[address.into()]);
    }
}

impl Listing {
    fn clamped(&mut self, index: Value, span: Span) -> Value {
        let last = self.bits(DType::I32, (span.length - 1).min(u32::MAX as usize) as u64);
        self.binary(Vpminud, index, last)
    }

    /// `address`, moved on by `step` bytes for each unit in the scratch register.
    fn scaled(&mut self, address: Address, step: usize) -> Address {
        let scale = if matches!(step, 1 | 2 | 4 | 8) { step } else { 1 };
        if scale != step {
            self.push(Imul, &[RAX.into(), RAX.into(), integer(step as i32)]);
        }
        Address { scale: scale as u32, ..address }
    }

    /// A function that finds the address of one lane of a gather or a scatter.
    fn addresses(
        &mut self,
        elements: Elements,
        index: Value,
        span: Span,
    ) -> impl Fn(&mut Self, usize) -> Address + use<> {
        let index = self.clamped(index, span);
        self.push(Vmovups, &[SCRATCH.into(), self.whole(index)]);
        move |listing: &mut Self, lane: usize| {
            let index = SCRATCH.plus((lane * listing.lane_bytes) as isize);
            listing.push(Mov, &[EAX.into(), index.into()]);
            listing.scaled(elements.at(lane), span.stride * elements.dtype.bytes())
        }
    }

    /// The 16 bytes of a vector that come after `number` such parts.
    fn part(&mut self, value: Value, number: usize) -> Value {
        let mnemonic = if self.is_avx512() { Vextractf32x4 } else { Vextractf128 };
        match number {
            0 => value,
            _ => self.make(mnemonic, 16, &[self.whole(value), (number as u8).into()]),
        }
    }

    /// Empties 16 bytes at a time, lane by lane.
    fn store_each(
        &mut self,
        dtype: DType,
        count: usize,
        mut value: Value,
        address: impl Fn(&mut Self, usize) -> Address,
    ) {
        if dtype == DType::Bool {
            let one = self.bits(DType::I32, 1);
            value = self.binary(Vandps, value, one);
        }
        let mut part = value;
        for lane in 0..count {
            let (number, offset) = (lane * self.lane_bytes / 16, lane * self.lane_bytes % 16);
            if offset == 0 {
                part = self.part(value, number);
            }
            let args = [
                address(self, lane).into(),
                Arg::Read(part, 16),
                ((offset / dtype.bytes()) as u8).into(),
            ];
            match (dtype.bytes(), offset) {
                (1, _) => self.push(Vpextrb, &args),
                (4, 0) => self.push(Vmovd, &args[..2]),
                (4, _) => self.push(Vpextrd, &args),
                (_, 0) => self.push(Vmovq, &args[..2]),
                _ => self.push(Vmovhps, &args[..2]),
            }
        }
    }

    fn broadcast(&mut self, dtype: DType, address: Address) -> Value {
        let mnemonic = match dtype.bytes() {
            1 => Vpbroadcastb,
            4 => Vbroadcastss,
            _ if self.bytes == 16 => Vmovddup,
            _ => Vbroadcastsd,
        };
        let copies = self.make(mnemonic, self.bytes, &[address.into()]);
        if dtype != DType::Bool {
            return copies;
        }
        let zero = self.bits(dtype, 0);
        self.binary(Vpsubb, zero, copies)
    }

    fn ones_to_mask(&mut self, ones: Value) -> Value {
        self.negate(if self.lane_bytes == 8 { DType::I64 } else { DType::I32 }, ones)
    }

    /// Fills 16 bytes at a time, lane by lane, and joins the parts.
    fn load_each(
        &mut self,
        dtype: DType,
        count: usize,
        mut address: impl FnMut(&mut Self, usize) -> Address,
    ) -> Value {
        let (size, mut parts) = (dtype.bytes(), Vec::new());
        for lane in 0..count {
            let (source, offset) = (address(self, lane), lane * self.lane_bytes % 16);
            let part = if offset == 0 && size > 1 {
                self.load_words(source, size / 4)
            } else {
                let part = parts.pop_if(|_| offset > 0).unwrap_or_else(|| self.bits(dtype, 0));
                let args = [Arg::Read(part, 16), source.into(), ((offset / size) as u8).into()];
                match size {
                    8 => self.make(Vmovhps, 16, &args[..2]),
                    _ => self.make([Vpinsrb, Vpinsrd][size / 4], 16, &args),
                }
            };
            parts.push(part);
        }
        let first = if self.is_avx512() { Vinsertf32x4 } else { Vinsertf128 };
        for (mnemonic, bytes) in [(first, 32), (Vinsertf64x4, 64)] {
            let join = |pair: &[Value]| match *pair {
                [low, high] => {
                    let args = [Arg::Read(low, bytes), Arg::Read(high, bytes / 2), 1.into()];
                    self.make(mnemonic, bytes, &args)
                }
                _ => pair[0],
            };
            parts = parts.chunks(2).map(join).collect();
        }
        match size {
            1 => self.ones_to_mask(parts[0]),
            _ if size < self.lane_bytes => self.unary(Vmovsldup, parts[0]),
            _ => parts[0],
        }
    }

    /// This many 32-bit words, and zeros after them.
    fn load_words(&mut self, address: Address, count: usize) -> Value {
        match count {
            1 => self.make(Vmovd, 16, &[address.into()]),
            2 => self.make(Vmovq, 16, &[address.into()]),
            4 | 8 | 16 => self.make(Vmovups, 4 * count, &[address.into()]),
            _ if self.is_avx512() => {
                self.mask_first(count);
                let loaded = self.make(Vmovups, self.bytes, &[address.into()]);
                self.mask_last(Masking::Zero);
                loaded
            }
            _ => {
                let mask = self.first_words(count);
                self.make(Vmaskmovps, self.bytes, &[self.whole(mask), address.into()])
            }
        }
    }

    fn store_words(&mut self, address: Address, count: usize, value: Value) {
        match count {
            1 => self.push(Vmovd, &[address.into(), Arg::Read(value, 16)]),
            2 => self.push(Vmovq, &[address.into(), Arg::Read(value, 16)]),
            4 | 8 | 16 => self.push(Vmovups, &[address.into(), Arg::Read(value, 4 * count)]),
            _ if self.is_avx512() => {
                self.mask_first(count);
                self.push(Vmovups, &[address.into(), self.whole(value)]);
                self.mask_last(Masking::Keep);
            }
            // AMD's processors take dozens of cycles over a masked store in AVX2.
            3 => {
                self.store_words(address, 2, value);
                self.push(Vpextrd, &[address.plus(8).into(), Arg::Read(value, 16), 2.into()]);
            }
            _ => {
                self.store_words(address, 4, value);
                let high = self.part(value, 1);
                self.store_words(address.plus(16), count - 4, high);
            }
        }
    }

    fn mask_first(&mut self, words: usize) {
        self.push(Mov, &[RAX.into(), integer((1 << words) - 1)]);
        self.push(Kmovw, &[K1.into(), EAX.into()]);
    }
}
