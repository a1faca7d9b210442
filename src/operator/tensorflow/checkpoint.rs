//! Trained weights: `PREFIX.index` says where in `PREFIX.data-…` each one lies.

use super::constant::Constant;
use super::proto::{BundleEntryProto, BundleHeaderProto};
use super::table;
use crate::error::Result;
use crate::io::file::{Input, Refusal, suffixed};
use prost::Message;
use rustc_hash::FxHashMap;
use std::path::PathBuf;

const LONGEST_INDEX: u64 = 1 << 28;

/// Where a checkpoint would be. Nothing is opened until a weight is needed.
pub struct Checkpoint {
    pub folder: PathBuf,
    pub prefix: PathBuf,
}

impl Checkpoint {
    fn open(&self, suffix: &str) -> Result<Input> {
        Input::within(&self.folder, &suffixed(&self.prefix, suffix))
    }

    /// The weight under each key.
    pub fn read(&self, keys: &[&[u8]]) -> Result<Vec<Constant>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let index = self.open(".index")?;
        let bytes = index.whole(LONGEST_INDEX)?;
        let wanted = keys.iter().copied().chain([&b""[..]]);
        let mut values: FxHashMap<_, Option<&[u8]>> = wanted.map(|key| (key, None)).collect();
        let keep = |key: &[u8], value| _ = values.get_mut(key).map(|slot| slot.replace(value));
        table::for_each(&bytes, keep).map_err(|problem| index.path.error(problem))?;

        let header = values[&b""[..]].and_then(|header| BundleHeaderProto::decode(header).ok());
        let header = header.ok_or_else(|| index.path.error("it is damaged: it has no header"))?;
        if header.endianness != 0 {
            return Err(index.path.error("it was written on a big-endian machine"));
        }
        keys.iter()
            .map(|key| {
                let name = String::from_utf8_lossy(key);
                let refuse = |problem| index.path.error(format!("the weight `{name}`: {problem}"));
                let entry = values[key].ok_or_else(|| refuse("it is missing".into()))?;
                let entry = BundleEntryProto::decode(entry).map_err(|e| refuse(e.to_string()))?;
                if !entry.slices.is_empty() {
                    return Err(refuse("it is partitioned; save it in one piece".into()));
                }
                let content = self.content(&name, &entry, header.num_shards)?;
                Constant::from_bytes(entry.dtype, &entry.shape, &content).map_err(refuse)
            })
            .collect()
    }

    fn content(&self, name: &str, entry: &BundleEntryProto, shards: i32) -> Result<Vec<u8>> {
        let data = self.open(&format!(".data-{:05}-of-{shards:05}", entry.shard_id))?;
        let content = data.bytes(entry.offset, entry.size)?;
        if table::checksum(&content) != entry.crc32c {
            return Err(data.path.error(format!("it is damaged: `{name}` fails its checksum")));
        }
        Ok(content)
    }
}
