//! The passes that rewrite each of a plan's kernels by itself.

use super::Plan;
use crate::compile::kernel::masking;
use crate::compile::{Kernel, Target};

pub(crate) fn skip_masked_terms(plan: &mut Plan, _: &Target) -> bool {
    let rewrite = |kernel: &mut Kernel| masking::skip_masked_terms(kernel).map(|new| *kernel = new);
    plan.kernels.iter_mut().filter_map(rewrite).count() > 0
}

/// Gives kernels their speculative forms. One that overwrites an input could not run again.
pub(crate) fn speculate(plan: &mut Plan, _: &Target) -> bool {
    if plan.overwritten == 0 {
        let quicker = |kernel: &Kernel| kernel.absorbs_much().then(|| kernel.hopeful())?;
        plan.speculative = plan.kernels.iter().map(quicker).collect();
    }
    plan.speculative.iter().any(Option::is_some)
}
