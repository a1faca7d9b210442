//! What the compiler chooses for a processor, with the usual thresholds.

use super::program;
use crate::compile::{Op, Plan, Target, compile};
use crate::*;

fn plan(shape: &[usize], f: impl FnOnce(&Array) -> Array) -> Plan {
    compile(&program(&[shape], |x| vec![f(&x[0])]), &Target::CPU, false)
}

#[test]
fn a_sum_along_any_axis_of_a_permuted_array_loads_whole_vectors() {
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    for (order, axis) in orders.into_iter().flat_map(|order| (0..3).map(move |axis| (order, axis)))
    {
        let plan = plan(&[40, 250, 300], |x| x.permute(order).square().sum_axis(axis));
        let kernels = plan.kernels.iter().zip(&plan.mappings);
        let (kernel, mapping) =
            kernels.max_by_key(|(kernel, _)| kernel.lane_count() * kernel.trips).unwrap();
        let mut loads = kernel.instructions.iter().filter(|each| matches!(each.op, Op::Load(_)));
        let index = loads.next().and_then(|load| load.op.index()).unwrap();
        assert_eq!(index.stride(mapping.vector_axis.unwrap()), 1, "{order:?}, axis {axis}\n{plan}");
    }
}

#[test]
fn a_rare_path_inside_a_skipped_side_is_skipped_too() {
    let plan = plan(&[100], |x| x.greater(1.0).select(x.sin(), x));
    let all = &plan.kernels[0].instructions;
    let mut guards = Vec::from_iter(all.iter().filter_map(|each| Some(each.guard?.index())));
    guards.dedup();
    assert!(guards.len() > 1 && guards.iter().all(|&guard| all[guard].guard.is_none()), "{plan}");
}
