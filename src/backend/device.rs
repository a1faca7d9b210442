//! The choice of device.

use super::vulkan::Gpu;
use crate::error::{Error, Result, scoped};
use std::cell::Cell;
use std::fmt::{self, Display, Formatter};
use std::str::FromStr;
use std::sync::LazyLock;

/// Where programs run. `COVECTOR_DEVICE` sets it for the process, and [`with_device`] for a scope.
///
/// A device that is asked for by name is never replaced: what it cannot do is an error.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The CPU, or a hardware GPU for each program that is estimated to be faster there.
    #[default]
    Auto,
    /// Fused kernels on the CPU.
    Cpu,
    /// ndarray, one step at a time. It is slow, and the others are tested against it.
    Reference,
    /// A Vulkan device, counted from the most capable: discrete, integrated, then software.
    Vulkan(usize),
}

thread_local! {
    static SCOPED: Cell<Option<Device>> = const { Cell::new(None) };
}

static FROM_ENVIRONMENT: LazyLock<Result<Device>> = LazyLock::new(|| {
    let name = std::env::var_os("COVECTOR_DEVICE").unwrap_or_default();
    match name.to_string_lossy().trim() {
        "" => Ok(Device::Auto),
        name => name.parse(),
    }
});

impl Device {
    /// The device in force on this thread.
    ///
    /// # Errors
    /// If it comes from `COVECTOR_DEVICE`, and that names no device.
    pub fn current() -> Result<Self> {
        SCOPED.get().map_or_else(|| FROM_ENVIRONMENT.clone(), Ok)
    }

    /// Opens the device, and returns its name, with the hardware's for a Vulkan device.
    ///
    /// # Errors
    /// If there is no such device.
    pub fn open(self) -> Result<String> {
        match self {
            Self::Vulkan(index) => Ok(Gpu::get(index)?.name().into()),
            Self::Auto | Self::Cpu | Self::Reference => Ok(self.to_string()),
        }
    }

    /// Waits until the device has done the work that has been started on it.
    ///
    /// A GPU may go on computing a result after the call that returned it. Reading the result waits by itself, so this is for
    /// timing.
    ///
    /// # Errors
    /// If there is no such device, or that work has failed.
    pub fn wait(self) -> Result<()> {
        match self {
            Self::Vulkan(index) => Gpu::get(index)?.wait(),
            Self::Auto => Gpu::for_auto(false).map_or(Ok(()), Gpu::wait),
            Self::Cpu | Self::Reference => Ok(()),
        }
    }
}

/// Runs `f` with `device` in force on this thread.
///
/// A traced function runs as a whole, on the device in force where its outermost transform is
/// called.
pub fn with_device<T>(device: Device, f: impl FnOnce() -> T) -> T {
    scoped(&SCOPED, Some(device), f)
}

impl FromStr for Device {
    type Err = Error;
    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "reference" => Ok(Self::Reference),
            "vulkan" => Ok(Self::Vulkan(0)),
            other => {
                let index = other.strip_prefix("vulkan:").and_then(|index| index.parse().ok());
                index.map(Self::Vulkan).ok_or_else(|| Error::UnknownDevice { name: name.into() })
            }
        }
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Reference => f.write_str("reference"),
            Self::Vulkan(index) => write!(f, "vulkan:{index}"),
        }
    }
}
