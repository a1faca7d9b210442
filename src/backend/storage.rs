//! The elements of an array, wherever they are.

use super::vulkan::{DeviceArray, Gpu};
use super::{Device, lock, pool};
use crate::error::Result;
use crate::ir::Data;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// At least one copy exists; the other is made when first needed, and kept. Only a sole owner can
/// change the elements.
pub(crate) struct Storage {
    host: OnceLock<Data>,
    device: Mutex<Option<Arc<DeviceArray>>>,
    /// How often `auto` has weighed sending it to a GPU.
    uses: AtomicU32,
}

impl From<Data> for Storage {
    fn from(data: Data) -> Self {
        Self { host: data.into(), device: Mutex::default(), uses: 0.into() }
    }
}

impl From<Arc<DeviceArray>> for Storage {
    fn from(array: Arc<DeviceArray>) -> Self {
        Self { host: OnceLock::new(), device: Mutex::new(Some(array)), uses: 0.into() }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.host.take().into_iter().for_each(pool::give);
    }
}

impl Storage {
    pub fn host(&self) -> Result<&Data> {
        if let Some(data) = self.host.get() {
            return Ok(data);
        }
        let data = self.on_device().expect("an array is somewhere").download()?;
        Ok(self.host.get_or_init(|| data))
    }

    /// The elements, to be changed. The copy on a device would be stale, and is dropped.
    pub(super) fn host_mut(&mut self) -> Result<&mut Data> {
        self.host()?;
        (self.device, self.uses) = Default::default();
        Ok(self.host.get_mut().expect("just fetched"))
    }

    /// After a program that was writing over it on `gpu` has failed. The copy on the host is as it
    /// was, and without one the elements are lost.
    pub(super) fn distrust(&mut self, gpu: &Gpu) {
        match self.on_device().filter(|array| array.belongs_to(gpu)) {
            Some(_) if self.is_on_host() => self.device = Mutex::default(),
            Some(array) => array.spoil(),
            None => {}
        }
    }

    /// Whether its only copy can no longer be read.
    pub(super) fn is_lost(&self) -> bool {
        !self.is_on_host() && self.on_device().is_some_and(|array| array.check_intact().is_err())
    }

    /// Where the elements are: on a device if they are there, and otherwise on the host.
    pub fn address(&self) -> usize {
        self.on_device().map_or_else(|| self.host.wait().address(), |array| array.address())
    }

    /// Whether they take memory from `device`.
    pub fn is_on(&self, device: Device) -> bool {
        match device {
            Device::Vulkan(index) => self.on_device().is_some_and(|array| array.is_on(index)),
            _ => self.is_on_host(),
        }
    }

    /// The number of runs that could have used it on a GPU, with this one.
    pub(super) fn count_use(&self) -> u32 {
        self.uses.fetch_add(1, Ordering::Relaxed).saturating_add(1)
    }

    pub(super) fn is_on_host(&self) -> bool {
        self.host.get().is_some()
    }

    pub(super) fn on_device(&self) -> Option<Arc<DeviceArray>> {
        lock(&self.device).clone()
    }

    pub(super) fn keep_on_device(&self, array: Arc<DeviceArray>) {
        *lock(&self.device) = Some(array);
    }
}
