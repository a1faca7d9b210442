//! The commands of a run, and when the host waits for them.

use super::hardware::{LARGE, is_ramp, with_hardware};
use super::{assert_matches_reference, gpu_with, numbers, run};
use crate::backend::lock;
use crate::backend::vulkan::channel::STAGING_BYTES;
use crate::backend::vulkan::stand_in::Failure;
use crate::backend::vulkan::{Compiled, Gpu};
use crate::ir::{DType, Program, Type};
use crate::{Array, Device, checked, jit, measure};

/// The batches that the host has not waited for.
fn in_flight(gpu: &Gpu) -> usize {
    let channel = lock(&gpu.channel);
    (0..channel.banks.len()).filter(|&bank| channel.is_running(bank)).count()
}

#[test]
fn only_a_run_that_could_fail_is_waited_for() {
    with_hardware(
        |_| {},
        |gpu| {
            let (ramp, mut x) = (<Array>::arange(LARGE), <Array>::arange(LARGE) * 2.0);
            let (step, mut replays) = (jit(|(x, ramp): &(Array, Array)| x + ramp), 0);
            for _ in 0..12 {
                let (next, usage) = measure(|| step(&(x.clone(), ramp.clone())));
                (x, replays) = (next, replays + usage.replays);
            }
            assert!(in_flight(gpu) == 2 && replays >= 6, "{replays} replays");
            Device::Auto.wait().unwrap();
            assert!(in_flight(gpu) == 0 && is_ramp(&x.to_vec(), 14.0));

            let (outcome, usage) =
                measure(|| checked(|| x.take(0, &(Array::<i32>::arange(LARGE) + 1))));
            assert!(outcome.is_err() && usage.cpu_kernels == 0 && in_flight(gpu) == 0, "{usage:?}");
        },
    );
}

#[test]
fn a_loss_that_shows_later_is_an_error_for_the_results() {
    with_hardware(
        |_| {},
        |gpu| {
            let doubled = <Array>::arange(LARGE) * 2.0;
            gpu.fault.arm(Failure::LostLater);
            assert!(
                checked(|| doubled.to_vec())
                    .unwrap_err()
                    .to_string()
                    .contains("the device was lost")
            );
        },
    );
}

#[test]
fn long_transfers_go_through_both_banks() {
    with_hardware(
        |_| {},
        |_| {
            let count = 7 * STAGING_BYTES / 2 / size_of::<i32>();
            let (odd, usage) = measure(|| Array::from(Vec::from_iter(0..count as i32)) * 2 + 1);
            let (odd, back) = measure(|| odd.to_vec());
            assert!(odd.into_iter().eq((0..count as i32).map(|i| 2 * i + 1)));
            assert_eq!((usage.bytes_uploaded / STAGING_BYTES as u64, back.submissions), (3, 4));
        },
    );
}

#[test]
fn only_dependent_dispatches_have_a_barrier_between_them() {
    let Some(gpu) = gpu_with(|_| {}) else { return };
    let types = [5000, 6000, 7000].map(|len| Type::new(DType::F32, &[len]));
    let counts = |program: Program| {
        assert_matches_reference(gpu, &program);
        let usage = measure(|| run(gpu, &program).unwrap()).1;
        (usage.dispatches, usage.barriers)
    };
    // One barrier follows the uploads, and one ends the run.
    assert_eq!(counts(Program::build(&types, |_, x| x.iter().map(|&x| x + x).collect())), (3, 2));
    let gathered = Program::build(&types, |builder, x| {
        vec![(x[0] + x[0]).take(0, builder.iota(6000) / 2.0), x[2] + x[2]]
    });
    assert_eq!(counts(gathered), (3, 3));
}

#[test]
fn small_results_share_a_block_and_are_copied_together() {
    let Some(gpu) = gpu_with(|_| {}) else { return };
    let types = Vec::from_iter((0..300).map(|leaf| Type::new(DType::F32, &[leaf % 7])));
    let program = Program::build(&types, |_, x| x.iter().map(|&x| x + 1.0).collect());
    let first = run(gpu, &program).unwrap();
    let (compiled, inputs) = (Compiled::new(gpu, &program, false), Vec::from_iter(&first));
    let (second, usage) = measure(|| compiled.run(&inputs).unwrap());
    assert!(usage.copies <= 4, "{usage:?}");
    let expected = Vec::from_iter(
        numbers(&first).iter().map(|leaf| Vec::from_iter(leaf.iter().map(|x| x + 1.0))),
    );

    assert_eq!(measure(|| numbers(&second)).1.submissions, 2);
    let second = compiled.run(&inputs).unwrap();

    // A result outlives its neighbours, whose block must not be handed out again.
    let kept = Vec::from_iter(second.into_iter().step_by(5));
    drop(compiled.run(&Vec::from_iter(&super::inputs(&program))).unwrap());
    assert_eq!(numbers(&kept), Vec::from_iter(expected.into_iter().step_by(5)));
}

#[test]
fn an_update_in_place_is_seen_after_a_neighbour_has_been_read() {
    let Some(gpu) = gpu_with(|_| {}) else { return };
    let types = vec![Type::new(DType::F32, &[3]); 2];
    let pair = run(gpu, &Program::build(&types, |_, x| vec![x[0] + 1.0, x[1] + 2.0])).unwrap();
    assert_eq!(numbers(&pair[..1]), [[1.0, 8.0, 4.0]]);
    let doubling = Compiled::new(gpu, &Program::build(&types[1..], |_, x| vec![x[0] * 2.0]), true);
    assert_eq!(numbers(&doubling.run(&[&pair[1]]).unwrap()), [[4.0, 18.0, 10.0]]);
}

#[test]
fn a_short_result_that_is_kept_holds_no_long_one() {
    let Some(gpu) = gpu_with(|abilities| abilities.budget = 1 << 20) else { return };
    let types = [Type::new(DType::F32, &[4000])];
    let program =
        Program::build(&types, |_, x| vec![x[0].narrow(0, 0, 3) + 1.0, x[0] + 1.0, x[0] + 2.0]);
    let (compiled, x) = (Compiled::new(gpu, &program, false), super::inputs(&program));
    let log = Vec::from_iter((0..100).map(|_| compiled.run(&[&x[0]]).unwrap().remove(0)));
    assert_eq!(numbers(&log[99..]), [[1.0, 8.0, 4.0]]);
}
