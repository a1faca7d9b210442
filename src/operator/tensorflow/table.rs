//! The sorted table of keys and values, in LevelDB's format, that indexes a checkpoint.
//!
//! A footer points to a block whose values point to the blocks of entries. Within a block, each key
//! says how much it shares with the one before.

use super::problem::{Outcome, ensure};

const FOOTER_BYTES: usize = 48;
const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();
const LONGEST_KEY: usize = 4096;
const OVERRUN: &str = "it is damaged: an entry runs past its end";

/// CRC-32C, rotated and offset as LevelDB stores it.
pub fn checksum(bytes: &[u8]) -> u32 {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

/// Calls `visit` with each key and its value.
pub fn for_each<'t>(table: &'t [u8], mut visit: impl FnMut(&[u8], &'t [u8])) -> Outcome<()> {
    let footer = table.last_chunk::<FOOTER_BYTES>().filter(|footer| footer.ends_with(&MAGIC));
    let mut footer = &footer.ok_or("it is cut short, or is not the index of a checkpoint")?[..];
    let (_metadata, index) = (Place::read(&mut footer)?, Place::read(&mut footer)?);
    let mut reached = 0;
    entries(index.block(table)?, |_, mut pointer| {
        let place = Place::read(&mut pointer)?;
        ensure!(place.start >= reached, "it is damaged: its blocks overlap");
        let block = place.block(table)?;
        reached = place.start + place.len;
        entries(block, |key, value| {
            visit(key, value);
            Ok(())
        })
    })
}

struct Place {
    start: usize,
    len: usize,
}

impl Place {
    fn read(bytes: &mut &[u8]) -> Outcome<Self> {
        Ok(Self { start: varint(bytes)?, len: varint(bytes)? })
    }

    /// The block here, which is followed by its kind of compression and a checksum of both.
    fn block<'t>(&self, table: &'t [u8]) -> Outcome<&'t [u8]> {
        let mut rest = table.get(self.start..).ok_or(OVERRUN)?;
        let (summed, stored) = (take(&mut rest, self.len.saturating_add(1))?, take(&mut rest, 4)?);
        ensure!(checksum(summed).to_le_bytes() == stored, "it is damaged: a checksum is wrong");
        ensure!(summed[self.len] == 0, "it is compressed, as TensorFlow's checkpoints are not");
        Ok(&summed[..self.len])
    }
}

/// A block ends with a list of four-byte offsets for searching it, and their count.
fn entries<'t>(
    block: &'t [u8],
    mut visit: impl FnMut(&[u8], &'t [u8]) -> Outcome<()>,
) -> Outcome<()> {
    let (rest, count) = block.split_last_chunk().ok_or(OVERRUN)?;
    let offsets = (u32::from_le_bytes(*count) as usize).saturating_mul(4);
    let mut rest = &rest[..rest.len().checked_sub(offsets).ok_or(OVERRUN)?];
    let mut key = Vec::new();
    while !rest.is_empty() {
        let (shared, own, value) = (varint(&mut rest)?, varint(&mut rest)?, varint(&mut rest)?);
        ensure!(shared <= key.len(), "{OVERRUN}");
        key.truncate(shared);
        key.extend(take(&mut rest, own)?);
        ensure!(key.len() <= LONGEST_KEY, "a key is longer than {LONGEST_KEY} bytes");
        visit(&key, take(&mut rest, value)?)?;
    }
    Ok(())
}

fn varint(bytes: &mut &[u8]) -> Outcome<usize> {
    Ok(prost::decode_length_delimiter(bytes).or(Err(OVERRUN))?)
}

fn take<'t>(bytes: &mut &'t [u8], len: usize) -> Outcome<&'t [u8]> {
    Ok(bytes.split_off(..len).ok_or(OVERRUN)?)
}
