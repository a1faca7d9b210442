//! Where `auto` runs a program, on a software device that passes for a discrete or an integrated GPU.

#[path = "../../../../benches/workloads/inputs.rs"]
#[allow(dead_code)]
mod inputs;
#[path = "../../../../benches/workloads/workloads.rs"]
#[allow(dead_code)]
mod workloads;

use super::gpu_with;
use crate::backend::cpu::{PRETENDED, speeds};
use crate::backend::vulkan::Gpu;
use crate::backend::vulkan::gpu::Abilities;
use crate::backend::vulkan::stand_in::{Failure, HARDWARE};
use crate::backend::vulkan::trust::shared_out;
use crate::error::scoped;
use crate::{Array, Device, cond, fold, jit, measure, vmap, while_loop, with_device};
use vulkano::device::physical::PhysicalDeviceType::{self, Cpu, DiscreteGpu, IntegratedGpu};

/// Runs `test` under `auto`, on a machine with four cores, AVX2, and a GPU of this `kind`.
pub(super) fn on_machine(
    kind: PhysicalDeviceType,
    change: impl FnOnce(&mut Abilities),
    test: impl FnOnce(&'static Gpu),
) {
    let as_hardware = |abilities: &mut Abilities| {
        *abilities = Abilities::of(&super::devices().unwrap()[0], kind).unwrap();
        abilities.cache = None;
        change(abilities);
    };
    if let Some(gpu) = gpu_with(as_hardware) {
        let under_auto = || with_device(Device::Auto, || test(gpu));
        scoped(&PRETENDED, Some(speeds(4, Some(32))), || scoped(&HARDWARE, Some(gpu), under_auto));
        // The software driver must be idle when the process exits.
        _ = gpu.wait();
    }
}

fn with_shaders_compiled(abilities: &mut Abilities) {
    abilities.shader_seconds = 0.0;
}

/// Much arithmetic on few bytes.
fn pair_sum(x: &Array<f32>) -> Array<f32> {
    (x - x.insert_axis(1)).square().sum()
}

#[test]
fn each_workload_is_placed() {
    // A rate of `f64` is given for a GPU that has been found fast at it.
    let machines = [
        (DiscreteGpu, None, &["mlp"][..]),
        (DiscreteGpu, Some(1e12), &["cumprod", "nbody", "pendulum", "mlp"]),
        (IntegratedGpu, None, &[]),
    ];
    for (kind, double_rate, expected) in machines {
        on_machine(kind, with_shaders_compiled, |gpu| {
            double_rate.into_iter().for_each(|rate| gpu.double_rate.set(rate).unwrap());
            let takes_gpu = |make: workloads::Maker| {
                let mut call = make(inputs::Inputs { scale: 1, seed: 0 }).call;
                (0..8).any(|_| measure(&mut call).1.dispatches > 0)
            };
            let on_gpu = workloads::ALL.into_iter().filter(|(_, make)| takes_gpu(*make));
            assert_eq!(Vec::from_iter(on_gpu.map(|(name, _)| name)), expected, "{kind:?}");
        });
    }
}

#[test]
fn scalar_steps_after_large_work_only_fetch_their_operand() {
    for kind in [DiscreteGpu, IntegratedGpu] {
        let is_faster = |abilities: &mut Abilities| {
            with_shaders_compiled(abilities);
            abilities.speeds.single = abilities.speeds.single.max(1e12);
        };
        on_machine(kind, is_faster, |_| {
            let (total, usage) = measure(|| jit(pair_sum)(&Array::ones([12_000])));
            assert!(usage.dispatches > 0 && usage.cpu_kernels == 0, "{usage:?}");
            let (last, usage) = measure(|| (0..1000).fold(total, |x, _| (x + 1.0).abs()).item());
            assert_eq!((last, usage.dispatches, usage.submissions), (1000.0, 0, 1));
        });
    }
}

#[test]
fn a_narrow_loop_and_a_map_stay_on_the_cpu() {
    on_machine(DiscreteGpu, with_shaders_compiled, |_| {
        let xs = jit(|x: &Array<f32>| (x - x.insert_axis(1)).square().sum_axis(0))(&Array::arange(
            12_000,
        ));
        let usage = measure(|| fold(|c, x| (c + x).tanh(), 0_f32, &xs)).1;
        assert!(usage.dispatches == 0 && usage.bytes_downloaded > 0, "{usage:?}");
        assert_eq!(measure(|| <Array>::arange(1 << 22) * 2.0).1.dispatches, 0);
    });
}

#[test]
fn a_short_loop_and_a_branch_that_is_not_taken_count_as_little_work() {
    on_machine(DiscreteGpu, with_shaders_compiled, |_| {
        let halvings =
            jit(|xs: &Array<f32>| vmap(|x| while_loop(|x| x.greater(2.0), |x| x / 2.0, x), xs));
        let either = jit(|x: &Array<f32>| cond(&x.sum().less(0.0), || pair_sum(x), || x.sum()));
        let x = Array::full([20_000], 7_f32);
        assert_eq!(measure(|| (halvings(&x), either(&x))).1.dispatches, 0);
    });
}

#[test]
fn a_program_that_does_not_fit_or_has_failed_is_not_tried_again() {
    let (sum, x) = (jit(pair_sum), Array::arange(11_500));
    let tries = || measure(|| sum(&x)).1.submissions > 0;
    let is_small = |abilities: &mut Abilities| {
        with_shaders_compiled(abilities);
        abilities.budget = 1 << 15;
    };
    on_machine(DiscreteGpu, is_small, |_| assert!(!tries()));
    on_machine(DiscreteGpu, with_shaders_compiled, |gpu| {
        assert!(tries());
        gpu.fault.arm(Failure::Passing);
        assert_eq!([tries(), tries()], [true, false]);
    });
}

#[test]
fn double_precision_goes_only_to_a_gpu_that_is_fast_at_it() {
    for (rate, takes_gpu) in [(None, false), (Some(1e12), true)] {
        on_machine(DiscreteGpu, with_shaders_compiled, |gpu| {
            rate.into_iter().for_each(|rate| gpu.double_rate.set(rate).unwrap());
            let sum = jit(|x: &Array| (x - x.insert_axis(1)).square().sum());
            assert_eq!(measure(|| sum(&Array::arange(8000))).1.dispatches > 0, takes_gpu);
        });
    }
}

#[test]
fn shaders_are_compiled_once_the_cpu_has_spent_their_time() {
    on_machine(
        DiscreteGpu,
        |_| {},
        |_| {
            let (sum, x) = (jit(pair_sum), Array::arange(11_000));
            let first = (0..400).position(|_| measure(|| sum(&x)).1.dispatches > 0);
            assert!(first.is_some_and(|calls| calls >= 10), "{first:?}");
            assert_eq!(measure(|| sum(&x)).1.cpu_kernels, 0);
        },
    );
}

#[test]
fn a_gpu_is_trusted_only_if_it_passes_its_test() {
    on_machine(
        DiscreteGpu,
        |_| {},
        |gpu| {
            gpu.fault.arm(Failure::Passing);
            assert!(!gpu.examine() && gpu.double_rate.get().is_none());
            assert!(gpu.examine() && gpu.double_rate.get().is_some());
        },
    );
}

#[test]
fn ranks_take_turns_among_the_best_gpus() {
    let kinds = [DiscreteGpu, DiscreteGpu, IntegratedGpu, Cpu];
    assert_eq!([0, 1, 2, 3].map(|rank| shared_out(&kinds, rank)), [0, 1, 0, 1].map(Some));
    assert_eq!(shared_out(&[Cpu], 0), None);
}
