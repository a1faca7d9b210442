//! The elements of an array, wherever they are.

use super::lock;
use super::vulkan::DeviceArray;
use crate::error::Result;
use crate::ir::Data;
use std::sync::{Arc, Mutex, OnceLock};

/// Immutable. At least one copy exists; the other is made when first needed, and kept.
pub(crate) struct Storage {
    host: OnceLock<Data>,
    device: Mutex<Option<Arc<DeviceArray>>>,
}

impl From<Data> for Storage {
    fn from(data: Data) -> Self {
        Self { host: data.into(), device: Mutex::default() }
    }
}

impl From<Arc<DeviceArray>> for Storage {
    fn from(array: Arc<DeviceArray>) -> Self {
        Self { host: OnceLock::new(), device: Mutex::new(Some(array)) }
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
