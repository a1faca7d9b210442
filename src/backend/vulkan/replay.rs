//! The commands of recent runs, kept to be submitted again.
//!
//! They name the memory that they work on, so they serve a run whose arrays are in the same places. The pool
//! hands out blocks in a fixed order, which makes that the rule in a loop.

use super::DeviceArray;
use super::stream::Recording;
use crate::backend::lock;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

const KEPT: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// The number of a compiled program, that of a bank, and where each block of its arrays is.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key(u64, usize, Vec<(u64, u64)>);

impl Key {
    pub fn new<'a>(
        program: u64,
        bank: usize,
        arrays: impl Iterator<Item = &'a DeviceArray>,
    ) -> Self {
        Self(program, bank, arrays.flat_map(DeviceArray::blocks).collect())
    }
}

pub(super) struct Recordings(Mutex<LruCache<Key, Arc<Recording>, FxBuildHasher>>);

impl Recordings {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::with_hasher(KEPT, FxBuildHasher)))
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Recording>> {
        lock(&self.0).get(key).cloned()
    }

    pub fn put(&self, key: Key, recording: Recording) {
        lock(&self.0).put(key, Arc::new(recording));
    }

    /// They keep their slabs from being freed.
    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}
