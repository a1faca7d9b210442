//! Copies: within the device, to it, and from it.
//!
//! A long transfer goes through the staging buffers of the two banks in turn, so the host copies one part while the device
//! copies another.

use super::{Position, Stream};
use crate::backend::allocation::collected;
use crate::backend::usage;
use crate::backend::vulkan::channel::STAGING_BYTES;
use crate::backend::vulkan::memory::element_bytes;
use crate::error::Result;
use crate::ir::{Data, Stored};
use std::ops::Range;
use std::sync::Arc;
use vulkano::buffer::Subbuffer;
use vulkano::command_buffer::{BufferCopy, CopyBufferInfo};

impl<'a> Stream<'a> {
    /// Copies as many of `bytes` as both ranges hold, and returns that number.
    ///
    /// All the copies between two buffers share a command, and those that follow on from each other share a region.
    fn copy_bytes(
        &mut self,
        from: &Subbuffer<[u8]>,
        to: &Subbuffer<[u8]>,
        bytes: usize,
    ) -> Result<usize> {
        if !self.dispatches.is_empty() {
            self.barrier()?;
        }
        let is_between = |copy: &CopyBufferInfo| {
            Arc::ptr_eq(copy.src_buffer.buffer(), from.buffer())
                && Arc::ptr_eq(copy.dst_buffer.buffer(), to.buffer())
        };
        let command = self.copies.iter().rposition(is_between).unwrap_or_else(|| {
            let [from, to] = [from, to].map(|range| Subbuffer::new(range.buffer().clone()));
            self.copies.push(CopyBufferInfo {
                regions: Default::default(),
                ..CopyBufferInfo::buffers(from, to)
            });
            self.copies.len() - 1
        });
        let (regions, size) =
            (&mut self.copies[command].regions, from.len().min(to.len()).min(bytes as u64));
        let (src_offset, dst_offset) = (from.offset(), to.offset());
        match regions.last_mut() {
            Some(last)
                if (last.src_offset + last.size, last.dst_offset + last.size)
                    == (src_offset, dst_offset) =>
            {
                last.size += size
            }
            _ => regions.push(BufferCopy { src_offset, dst_offset, size, ..Default::default() }),
        }
        Ok(size as usize)
    }

    /// Copies `len` elements. It must not overlap a copy since the last barrier.
    pub fn copy(
        &mut self,
        (from, source): Position<'a>,
        (to, target): Position<'a>,
        len: usize,
    ) -> Result<()> {
        let (size, mut done) = (element_bytes(from.slot.dtype), 0);
        while done < len * size {
            let (from, to) =
                (from.bytes_from(source * size + done), to.bytes_from(target * size + done));
            done += self.copy_bytes(&from, &to, len * size - done)?;
        }
        Ok(())
    }

    pub fn upload(&mut self, data: &Data, (to, target): Position<'a>) -> Result<()> {
        let words: Vec<u32>;
        let bytes = match data.bytes() {
            Some(bytes) => bytes,
            None => {
                words = collected(bool::view(data).iter().map(|&element| element.into()))?;
                bytemuck::cast_slice(&words)
            }
        };
        let (start, mut done) = (target * element_bytes(to.slot.dtype), 0);
        while done < bytes.len() {
            if self.staged == STAGING_BYTES {
                self.submit()?;
            }
            let free = self.bank()?.staging.clone().slice(self.staged as u64..);
            let count = self.copy_bytes(&free, &to.bytes_from(start + done), bytes.len() - done)?;
            self.gpu
                .check(free.slice(..count as u64).write())?
                .copy_from_slice(&bytes[done..][..count]);
            self.staged += count;
            done += count;
        }
        usage::count(|usage| usage.bytes_uploaded += done as u64);
        Ok(())
    }

    /// Reads `len` elements, once everything so far has run.
    pub fn download(&mut self, (from, at): Position<'a>, len: usize) -> Result<Data> {
        let (mut data, size) = (Data::zeros(from.slot.dtype, len)?, element_bytes(from.slot.dtype));
        let (total, mut done, mut on_the_way) = (len * size, 0, None);
        // Uploads may still have to read the staging buffer, or to write these very elements.
        self.barrier()?;
        while done < total {
            let (bank, staging) = (self.bank_number()?, self.bank()?.staging.clone());
            let count =
                self.copy_bytes(&from.bytes_from(at * size + done), &staging, total - done)?;
            self.submit()?;
            let earlier = on_the_way.replace((bank, done..done + count));
            done += count;
            // An idle bank would be chosen again for the next part.
            let latest = on_the_way.take_if(|_| done == total || !self.channel.is_running(bank));
            for (bank, bytes) in earlier.into_iter().chain(latest) {
                self.receive(bank, &mut data, bytes)?;
            }
        }
        usage::count(|usage| usage.bytes_downloaded += done as u64);
        Ok(data)
    }

    /// Waits for some `bytes` of `data`, as the device stores it, to reach the staging buffer of a `bank`.
    fn receive(&mut self, bank: usize, data: &mut Data, bytes: Range<usize>) -> Result<()> {
        self.channel.wait_for(self.gpu, bank)?;
        self.gpu.check_alive()?;
        let arrived = self.channel.banks[bank].staging.clone().slice(..bytes.len() as u64);
        let arrived = self.gpu.check(arrived.read())?;
        let fill = |all: &mut [u8]| all[bytes.clone()].copy_from_slice(&arrived);
        match data {
            Data::F32(elements) => fill(bytemuck::cast_slice_mut(elements)),
            Data::F64(elements) => fill(bytemuck::cast_slice_mut(elements)),
            Data::I32(elements) => fill(bytemuck::cast_slice_mut(elements)),
            Data::I64(elements) => fill(bytemuck::cast_slice_mut(elements)),
            Data::Bool(elements) => {
                let words = arrived.chunks_exact(4).zip(&mut elements[bytes.start / 4..]);
                words.for_each(|(word, element)| *element = word != [0; 4]);
            }
        }
        Ok(())
    }
}
