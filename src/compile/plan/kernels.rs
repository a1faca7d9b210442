//! The passes that rewrite each of a plan's kernels by itself.

use super::Plan;
use crate::compile::kernel::masking;
use crate::compile::{Kernel, Target};

pub(crate) fn skip_masked_terms(plan: &mut Plan, _: &Target) -> bool {
    let rewrite = |kernel: &mut Kernel| masking::skip_masked_terms(kernel).map(|new| *kernel = new);
    plan.kernels.iter_mut().filter_map(rewrite).count() > 0
}
