//! Vectors to and from arrays. No instruction here touches a byte outside the elements it is given,
//! even in a vector that is not full.

use super::assembler::{Address, Masking, Operand};
use super::frame::SCRATCH;
use super::listing::{Arg, Listing, Value};
use crate::ir::DType;
use iced_x86::Mnemonic::*;
use iced_x86::Register::{AL, EAX, K1, RAX};

/// The elements of an array that the first `count` lanes of a vector stand for.
#[derive(Clone, Copy)]
pub(super) struct Elements {
    pub dtype: DType,
    pub first: Address,
    /// In elements.
    pub stride: isize,
    pub count: usize,
}

impl Elements {
    fn at(&self, lane: usize) -> Address {
        self.first.plus(lane as isize * self.stride * self.dtype.bytes() as isize)
    }

    fn is_one(&self) -> bool {
        self.stride == 0 || self.count == 1
    }

    fn is_dense(&self) -> bool {
        self.stride.abs() == 1 && self.dtype != DType::Bool
    }

    /// For dense elements, the lane of the one that is so far up in memory, and the other way round.
    fn in_memory_order(&self, position: usize) -> usize {
        if self.stride < 0 { self.count - 1 - position } else { position }
    }
}

impl Listing {
    pub fn load(&mut self, elements: Elements) -> Value {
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

    /// Each lane reads `index · stride` further on than its element, with the index kept below `length`.
    pub fn gather(
        &mut self,
        elements: Elements,
        index: Value,
        [stride, length]: [usize; 2],
    ) -> Value {
        let last = self.bits(DType::I32, (length - 1).min(u32::MAX as usize) as u64);
        let index = self.binary(Vpminud, index, last);
        self.push(Vmovups, &[SCRATCH.into(), self.whole(index)]);
        let step = stride * elements.dtype.bytes();
        let address = |listing: &mut Self, lane: usize| {
            listing.push(
                Mov,
                &[EAX.into(), SCRATCH.plus((lane * listing.lane_bytes) as isize).into()],
            );
            let scale = if matches!(step, 1 | 2 | 4 | 8) { step } else { 1 };
            if scale != step {
                listing.push(
                    Imul,
                    &[RAX.into(), RAX.into(), Arg::Fixed(Operand::Integer(step as i32))],
                );
            }
            Address { index: RAX, scale: scale as u32, ..elements.at(lane) }
        };
        if elements.count > 1 {
            return self.load_each(elements.dtype, elements.count, address);
        }
        let only = address(self, 0);
        self.broadcast(elements.dtype, only)
    }

    pub fn store(&mut self, elements: Elements, mut value: Value) {
        let Elements { dtype, first, count, .. } = elements;
        let (size, lane_bytes) = (dtype.bytes(), self.lane_bytes);
        if dtype == DType::Bool {
            let one = self.bits(DType::I32, 1);
            value = self.binary(Vandps, value, one);
        }
        if elements.is_one() && dtype == DType::Bool {
            self.push(Vpextrb, &[first.into(), Arg::Read(value, 16), 0.into()]);
        } else if elements.is_one() {
            self.store_words(first, size / 4, value);
        } else if elements.is_dense() {
            let words = size / 4;
            let packed = self.permute(value, count * words, |word| {
                elements.in_memory_order(word / words) * lane_bytes / 4 + word % words
            });
            self.store_words(elements.at(elements.in_memory_order(0)), count * words, packed);
        } else {
            let through = [AL, EAX, RAX][size / 4].into();
            self.push(Vmovups, &[SCRATCH.into(), self.whole(value)]);
            for lane in 0..count {
                self.push(Mov, &[through, SCRATCH.plus((lane * lane_bytes) as isize).into()]);
                self.push(Mov, &[elements.at(lane).into(), through]);
            }
        }
    }

    pub fn broadcast(&mut self, dtype: DType, address: Address) -> Value {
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
                self.make([Vpinsrb, Vpinsrd, Vpinsrq][size / 4], 16, &args)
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

    /// So many 32-bit words, and zeros after them.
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
            _ => {
                let mask = self.first_words(count);
                self.push(Vmaskmovps, &[address.into(), self.whole(mask), self.whole(value)]);
            }
        }
    }

    /// All ones in so many words.
    pub fn first_words(&mut self, count: usize) -> Value {
        self.words(|word| if word < count { !0 } else { 0 })
    }

    fn mask_first(&mut self, words: usize) {
        self.push(Mov, &[RAX.into(), Arg::Fixed(Operand::Integer((1 << words) - 1))]);
        self.push(Kmovw, &[K1.into(), EAX.into()]);
    }
}
