//! What stands for the Vulkan back end without the feature `vulkan`. None of its types has a value.

use super::Storage;
use crate::compile::Speeds;
use crate::error::{Error, Result};
use crate::ir::{Data, Program};

pub(crate) enum Gpu {}
pub(crate) enum Compiled {}
pub(crate) enum DeviceArray {}

/// Methods that can never be called.
macro_rules! absent {
    ($ty:ty { $(fn $name:ident($($argument:ty),*) -> $result:ty;)* }) => {
        impl $ty {$(
            pub fn $name(&self, $(_: $argument),*) -> $result {
                match *self {}
            }
        )*}
    };
}

impl Gpu {
    pub fn get(_: usize) -> Result<&'static Self> {
        Err(Error::NoVulkan { reason: "covector was built without its feature `vulkan`".into() })
    }

    pub fn for_auto(_: bool) -> Option<&'static Self> {
        None
    }
}

impl Compiled {
    pub fn new(gpu: &Gpu, _: &Program, _: bool) -> Self {
        match *gpu {}
    }
}

absent!(Gpu {
    fn name() -> &str;
    fn speeds() -> Speeds;
    fn shader_seconds() -> f64;
    fn wait() -> Result<()>;
    fn check_room(u64) -> Result<()>;
});

absent!(Compiled {
    fn duration() -> f64;
    fn note_failure() -> ();
    fn shaders() -> usize;
    fn bytes() -> u64;
    fn check_types() -> Result<()>;
    fn run(&[&Storage]) -> Result<Vec<Storage>>;
});

absent!(DeviceArray {
    fn address() -> usize;
    fn is_on(usize) -> bool;
    fn belongs_to(&Gpu) -> bool;
    fn spoil() -> ();
    fn check_intact() -> Result<()>;
    fn download() -> Result<Data>;
});
