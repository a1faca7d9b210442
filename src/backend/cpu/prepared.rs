//! The forms in which a kernel can run, the quickest first.

use super::code::Code;
use super::native::{self, Native};
use super::settings::{Settings, no_executable_memory};
use crate::compile::{Kernel, Op, Plan};
use crate::error::Result;
use std::sync::OnceLock;

pub(super) struct Prepared {
    pub native: Option<Native>,
    pub has_checks: bool,
    /// The interpreter's, once that is needed.
    pub code: OnceLock<Code>,
}

impl Prepared {
    /// Also says whether multiply-adds round once. Every kernel must agree, or a value that is computed
    /// twice could differ from itself.
    pub fn all(plan: &Plan, settings: Settings) -> Result<(Vec<Self>, bool)> {
        let (kernels, in_place) = (&plan.kernels, plan.overwritten > 0);
        let compile = |kernels: &[Kernel]| native::compile(kernels, settings.vector_bytes?);
        let natives = compile(kernels);
        if natives.is_none() && settings.is_required {
            return Err(no_executable_memory());
        }
        let fuses = natives.is_some() || cfg!(any(target_feature = "fma", target_arch = "aarch64"));
        let mut natives = natives.into_iter().flatten();
        // A kernel that overwrites its input cannot run again.
        let prepare = |kernel: &Kernel| {
            let has_checks = kernel.instructions.iter().any(|own| matches!(own.op, Op::Check(_)));
            let native = natives.next().flatten().filter(|_| !(in_place && has_checks));
            Self { native, has_checks, code: OnceLock::new() }
        };
        Ok((kernels.iter().map(prepare).collect(), fuses))
    }
}
