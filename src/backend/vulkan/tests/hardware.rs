//! What only a hardware GPU meets, on a software device that passes for one: the watchdog,
//! failures midway, and division.

use super::placement::on_machine;
use super::{assert_matches_reference, plan, running_sum};
use crate::backend::cpu;
use crate::backend::vulkan::gpu::{Abilities, Team};
use crate::backend::vulkan::source::Signature;
use crate::backend::vulkan::stand_in::Failure;
use crate::backend::vulkan::wgsl::Part;
use crate::backend::vulkan::{Gpu, watchdog, wgsl};
use crate::compile::Speeds;
use crate::error::scoped;
use crate::ir::{DType, Program, Type};
use crate::{Array, Device, Key, Tree, checked, iterate, jit, measure, tree, with_device};
use vulkano::device::physical::PhysicalDeviceType;

/// Enough elements for `auto` to take the GPU of these tests.
pub(super) const LARGE: usize = 1 << 18;

/// Runs `test` under `auto`, on a machine whose GPU is the first device with its abilities changed. Its processor is so slow
/// that any large work goes to the GPU.
pub(super) fn with_hardware(change: impl FnOnce(&mut Abilities), test: impl FnOnce(&'static Gpu)) {
    let change = |abilities: &mut Abilities| {
        abilities.shader_seconds = 0.0;
        change(abilities);
    };
    let slow = Speeds { single: 1e7, double: 1e7, ..cpu::speeds(1, None) };
    on_machine(PhysicalDeviceType::IntegratedGpu, change, |gpu| {
        scoped(&cpu::PRETENDED, Some(slow), || test(gpu))
    });
}

/// Whether `f` ran on the GPU, and whether on the CPU.
fn places<T>(f: impl FnOnce() -> T) -> (T, [bool; 2]) {
    let (result, usage) = measure(f);
    (result, [usage.dispatches > 0, usage.cpu_kernels > 0])
}

pub(super) fn is_ramp(numbers: &[f64], slope: f64) -> bool {
    numbers.len() == LARGE && numbers.iter().zip(0..).all(|(&x, i)| x == slope * f64::from(i))
}

#[test]
fn auto_falls_back_on_the_cpu_for_what_the_gpu_cannot_do() {
    let changes: [fn(&mut Abilities); 3] = [
        |abilities| abilities.float64 = false,
        |abilities| abilities.budget = 1 << 20,
        |abilities| (abilities.piece_bytes, abilities.bindings) = (32 << 10, 18),
    ];
    for change in changes {
        with_hardware(change, |_| {
            let (doubled, used) = places(|| <Array>::arange(LARGE) * 2.0);
            assert!(is_ramp(&doubled.to_vec(), 2.0) && used == [false, true]);
        });
    }
}

#[test]
fn a_lost_device_is_remembered_and_its_arrays_are_never_read() {
    with_hardware(
        |_| {},
        |gpu| {
            let ramp = <Array>::arange(LARGE);
            let (read, unread) = (&ramp * 2.0, &ramp * 3.0);
            read.to_vec();
            gpu.fault.arm(Failure::DeviceLost);
            let (sum, used) = places(|| &ramp + &read);
            assert!(is_ramp(&sum.to_vec(), 3.0) && used == [true, true]);
            let (sum, used) = places(|| sum + &read);
            assert!(is_ramp(&sum.to_vec(), 5.0) && used == [false, true]);
            for error in [checked(|| unread.to_vec()).err(), checked(|| &unread + &ramp).err()] {
                assert!(error.unwrap().to_string().contains("the device was lost (DeviceLost)"));
            }
        },
    );
}

#[test]
fn an_update_in_place_that_fails_is_never_applied_twice() {
    let double = |tree: &mut Tree| checked(|| *tree *= 2.0);
    for failure in [Failure::Passing, Failure::DeviceLost] {
        // With a copy on the host, the CPU starts again from that.
        with_hardware(
            |_| {},
            |gpu| {
                let mut tree = tree! { "x": <Array>::arange(LARGE) };
                double(&mut tree).unwrap();
                assert!(is_ramp(&tree["x"].to_vec(), 2.0));
                gpu.fault.arm(failure);
                assert_eq!(places(|| double(&mut tree)), (Ok(()), [true, true]));
                assert!(is_ramp(&(&tree * 2.0)["x"].to_vec(), 8.0));
            },
        );
        // Without one, the elements are gone, and each use of them says so.
        with_hardware(
            |_| {},
            |gpu| {
                let mut tree = tree! { "x": <Array>::arange(LARGE) };
                double(&mut tree).unwrap();
                gpu.fault.arm(failure);
                let (outcome, used) = places(|| double(&mut tree));
                assert!(outcome.is_err() && used == [true, false]);
                for error in [checked(|| tree["x"].to_vec()).err(), double(&mut tree).err()] {
                    assert!(error.unwrap().to_string().contains("was lost"));
                }
            },
        );
    }
}

/// The second leaf is in more pieces than a kernel can bind, and the first takes many submissions.
#[test]
fn a_shader_that_is_refused_is_met_before_anything_is_overwritten() {
    let shrink = |abilities: &mut Abilities| {
        (abilities.piece_bytes, abilities.bindings) = (256 << 10, 18);
        abilities.submission_work = 1;
    };
    with_hardware(shrink, |_| {
        let mut tree = tree! { "a": <Array>::arange(LARGE) * 2.0, "b": <Array>::arange(4 * LARGE) };
        assert_eq!(places(|| tree *= 2.0).1, [false, true]);
        assert!(is_ramp(&tree["a"].to_vec(), 4.0));
    });
}

#[test]
fn long_work_is_cut_into_submissions_which_are_replayed() {
    with_hardware(
        |abilities| abilities.submission_work = 100_000_000,
        |_| {
            let x = Array::<f32>::arange(LARGE);
            let shift = jit(|x: &Array<f32>| iterate(|x| (x.flip(0) + 1.0, ()), x, 20).0);
            for call in 0..3 {
                let (y, usage) = measure(|| shift(&x));
                assert!((5..=16).contains(&usage.submissions), "{usage:?}");
                assert_eq!((usage.replays, usage.cpu_kernels), (u64::from(call == 2), 0));
                assert!(y.to_vec().iter().zip(20..).all(|(&y, i)| y == i as f32));
            }
        },
    );
}

#[test]
fn a_launch_that_is_too_long_is_cut_by_its_lanes_and_its_trips() {
    let shrink = |abilities: &mut Abilities| abilities.submission_work = 1_500_000;
    with_hardware(shrink, |gpu| {
        let ty = |shape: &[usize]| Type::new(DType::F64, shape);
        let programs = [
            Program::build(&[ty(&[150, 301])], |_, x| vec![x[0].flip(0) + x[0]]),
            Program::build(&[ty(&[70, 3001])], |_, x| vec![x[0].sum(&[1])]),
            Program::build(&[ty(&[3, 100, 40])], |_, x| vec![x[0].matmul(x[0].adjoint(), false)]),
            Program::build(&[ty(&[4000]), ty(&[3000]), ty(&[5])], |_, x| {
                x.iter().map(|&x| x + x).collect()
            }),
            Program::build(&[ty(&[100])], running_sum),
        ];
        for program in programs {
            let ((), usage) = measure(|| assert_matches_reference(gpu, &program));
            assert!(usage.dispatches > 2 && usage.submissions >= usage.dispatches, "{usage:?}");
        }
    });
}

#[test]
fn each_range_of_lanes_fits_a_submission() {
    let most = watchdog::submission_work(PhysicalDeviceType::IntegratedGpu);
    for (lanes, lane_work) in [(1 << 31, 100), (1_000_003, 4_000_000), (5, 1)] {
        let ranges = Vec::from_iter(watchdog::split_lanes(lanes, lane_work, most));
        assert_eq!(ranges.iter().map(ExactSizeIterator::len).sum::<usize>(), lanes);
        assert!(ranges.iter().all(|range| watchdog::dispatch_work(range.len(), lane_work) <= most));
    }
}

#[test]
fn division_on_hardware_has_the_bits_of_the_cpu() {
    let edges = [0.0, 5e-324, 1.5e-323, 1e-310, f64::MIN_POSITIVE, 0.1, 1.0, 2.0, 3.0, 49.0, 1e308];
    let edges = [&edges[..], &[2_f64.next_down(), f64::MAX, f64::INFINITY, f64::NAN]].concat();
    let edges = Vec::from_iter(edges.iter().flat_map(|&x| [x, -x]));
    let mut pairs = Vec::from_iter(edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b))));
    // Any bits at all, and then quotients that are exact or nearly so.
    let words = with_device(Device::Cpu, || Key::new(3).uniform::<f64>([LARGE, 2]).to_vec());
    let bits = |x: f64| ((x * 2_f64.powi(52)) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    for (number, pair) in words.chunks(2).enumerate() {
        let [a, b] = [pair[0], pair[1]].map(|x| f64::from_bits(bits(x)));
        pairs.push(if number % 4 == 0 { (b * (number % 1000) as f64, b) } else { (a, b) });
    }
    with_hardware(
        |abilities| abilities.exact_division = false,
        |_| {
            let (a, b): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
            let (quotients, used) = places(|| Array::from(a) / Array::from(b));
            assert_eq!(used, [true, false]);
            for (got, (a, b)) in quotients.to_vec().into_iter().zip(&pairs) {
                let is_right =
                    got.to_bits() == (a / b).to_bits() || got.is_nan() && (a / b).is_nan();
                assert!(is_right, "{a:e} / {b:e} is {got:e}, not {:e}", a / b);
            }
        },
    );

    // The software driver divides well by itself, so the shader must be seen not to ask it to.
    let plan =
        plan(&Program::build(&[Type::new(DType::F64, &[9])], |_, x| vec![3.0 / x[0] / 49.0]));
    let signature = Signature { arrays: vec![(DType::F64, 1)], operands: vec![0, 0] };
    let text = wgsl::shader(
        &[Part { members: vec![&plan.kernels[0]], operands: 0..signature.operands.len() }],
        &signature,
        2048,
        Team::Workgroup,
        false,
    )
    .0
    .text;
    let main = text.split_once("fn main").unwrap().1;
    assert!(main.matches("divide(").count() == 2 && !main.contains(" / "), "{main}");
}
