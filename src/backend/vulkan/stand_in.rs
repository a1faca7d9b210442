//! For tests: a software device that passes for hardware, and faults for it to suffer.

use super::Gpu;
use crate::backend::lock;
use crate::error::Result;
use std::cell::Cell;
use std::sync::Mutex;
use vulkano::VulkanError;

thread_local! {
    /// What `auto` takes for the machine's GPU on this thread.
    pub(super) static HARDWARE: Cell<Option<&'static Gpu>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub(super) enum Failure {
    /// The run fails, and the device goes on.
    Passing,
    DeviceLost,
    /// The same, but it only shows when the host waits.
    LostLater,
}

#[derive(PartialEq)]
pub(super) enum Moment {
    Submission,
    Wait,
}

/// What is to go wrong with the next commands, which run all the same.
#[derive(Default)]
pub(super) struct Fault(Mutex<Option<Failure>>);

impl Fault {
    pub fn arm(&self, failure: Failure) {
        *lock(&self.0) = Some(failure);
    }

    pub fn strike(&self, gpu: &Gpu, moment: Moment) -> Result<()> {
        match lock(&self.0)
            .take_if(|failure| matches!(failure, Failure::LostLater) == (moment == Moment::Wait))
        {
            None => Ok(()),
            Some(Failure::Passing) => Err(gpu.error("a test made it fail")),
            Some(Failure::DeviceLost | Failure::LostLater) => {
                Err(gpu.lose(VulkanError::DeviceLost))
            }
        }
    }
}
