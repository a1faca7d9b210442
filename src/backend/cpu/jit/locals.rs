//! Where a kernel's locals are: in the frame, but for the variables of its innermost loops.

use super::frame;
use super::layout::Layout;
use super::listing::{Address, General, Home, Listing, Value};
use crate::compile::{Kernel, Mapping, Op};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// One local, for each vector of a block.
pub(super) enum Storage {
    Variable(SmallVec<[Value; 4]>),
    /// Each element is a whole vector.
    Array(SmallVec<[Address; 4]>),
}

/// The storage of the local at each position, and the bytes of frame up to the end of them all.
pub(super) fn place(
    kernel: &Kernel,
    layout: &Layout,
    listing: &mut Listing,
) -> (FxHashMap<usize, Storage>, usize) {
    let (instructions, regions) = (&kernel.instructions, kernel.regions());
    let mut last_use = vec![0; instructions.len()];
    for (position, instruction) in instructions.iter().enumerate() {
        instruction.reads().for_each(|reg| last_use[reg.index()] = position);
    }
    // The variables that a short innermost loop writes.
    let mut is_hot = vec![false; instructions.len()];
    let is_loop = |position: usize| matches!(instructions[position].op, Op::While(_));
    for region in regions.iter().filter(|region| is_loop(region.start)) {
        let is_innermost =
            region.len() < Mapping::LONG_BODY && !region.clone().skip(1).any(is_loop);
        let writes =
            instructions[region.clone()].iter().filter(|own| matches!(own.op, Op::Write(..)));
        for local in writes.map(|write| write.args[1].index()).filter(|&local| local < region.start)
        {
            is_hot[local] |= is_innermost;
        }
        let reads = instructions[region.clone()].iter().flat_map(|instruction| instruction.reads());
        for earlier in reads.map(|reg| reg.index()).filter(|&read| read < region.start) {
            last_use[earlier] = last_use[earlier].max(region.end);
        }
    }

    let mut frame_bytes = frame::first_slot(layout.streams.len());
    let mut reserve = |vectors: usize| {
        frame_bytes += vectors * layout.bytes;
        Address::new(General::Frame, (frame_bytes - vectors * layout.bytes) as i32)
    };
    // They take up to half the registers, from the top.
    let mut busy_until = vec![0; listing.registers() / 2];
    let mut locals = FxHashMap::default();
    for (position, instruction) in instructions.iter().enumerate() {
        let Op::Local(length) = instruction.op else { continue };
        let copies = 0..if layout.varies[position] { layout.vectors } else { 1 };
        let mut variable = || {
            let free = busy_until.iter().position(|&end| is_hot[position] && end <= position);
            let home = match free {
                Some(number) => {
                    busy_until[number] = last_use[position];
                    Home::Register(listing.registers() - 1 - number)
                }
                None => Home::Memory(reserve(1)),
            };
            listing.value(home)
        };
        let storage = match length {
            1 => Storage::Variable(copies.map(|_| variable()).collect()),
            _ => Storage::Array(copies.map(|_| reserve(length)).collect()),
        };
        locals.insert(position, storage);
    }
    (locals, frame_bytes)
}
