//! The Vulkan back end on a device with smaller limits, or fewer features, than it really has.

mod commands;
mod hardware;
mod placement;
mod routines;

use super::gpu::{Abilities, Team, full_subgroup_size};
use super::instance::devices;
use super::source::{Shader, Signature};
use super::wgsl::{Part, shader};
use super::{Compiled, Gpu, spirv};
use crate::backend::{Storage, reference};
use crate::compile::{Plan, Target, compile, simplify};
use crate::error::{Error, Result};
use crate::ir::{Builder, Compare, DType, Data, Loop, Program, Reduction, Sweep, Type, Value};
use ::spirv::{Decoration, ExecutionMode, Op};
use std::io::Write;
use std::sync::Arc;
use vulkano::pipeline::Pipeline;

/// The first device, with its abilities changed. Without one, the test is skipped, or fails under
/// `COVECTOR_REQUIRE_VULKAN=1`.
fn gpu_with(change: impl FnOnce(&mut Abilities)) -> Option<&'static Gpu> {
    if let Err(error) = devices() {
        assert!(std::env::var("COVECTOR_REQUIRE_VULKAN").as_deref() != Ok("1"), "{error}");
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        _ = writeln!(std::io::stderr(), "skipped on Vulkan: {test}: {error}");
        return None;
    }
    let device = &devices().unwrap()[0];
    let mut abilities = Abilities::of(device, device.properties().device_type).unwrap();
    change(&mut abilities);
    Some(Gpu::open(0, abilities).unwrap())
}

/// Small integers, so that every order of summation gives the same bits.
fn inputs(program: &Program) -> Vec<Storage> {
    let data = |ty: &Type| Data::from_f64s(ty.dtype, (0..ty.len()).map(|i| (i * 7 % 11) as f64));
    program.types_of(&program.inputs).iter().map(|ty| data(ty).into()).collect()
}

fn run(gpu: &'static Gpu, program: &Program) -> Result<Vec<Storage>> {
    Compiled::new(gpu, &simplify(program), false).run(&Vec::from_iter(&inputs(program)))
}

fn numbers(arrays: &[Storage]) -> Vec<Vec<f64>> {
    arrays.iter().map(|array| array.host().unwrap().to_f64s()).collect()
}

fn assert_matches_reference(gpu: &'static Gpu, program: &Program) {
    let expected = reference::run(program, &Vec::from_iter(&inputs(program))).unwrap();
    assert!(numbers(&run(gpu, program).unwrap()) == numbers(&expected), "{program}");
}

/// The sum of the rows of `x`, and the sum before each, from the last row back.
fn running_sum<'b>(builder: &'b Builder, x: &[Value<'b>]) -> Vec<Value<'b>> {
    let sweep = Sweep::new(x[0].shape()[0], true);
    let carries = &[builder.full(&x[0].ty().row(), 0.0)];
    builder.scan(sweep, Loop { carries, streams: x, captured: &[] }, |_, step| {
        vec![step.carries[0] + step.streams[0], step.carries[0]]
    })
}

fn doubling(dtype: DType, len: usize) -> Program {
    Program::build(&[Type::new(dtype, &[len])], |_, x| vec![x[0] + x[0]])
}

#[test]
fn work_is_cut_to_fit_small_limits() {
    let Some(gpu) = gpu_with(|abilities| {
        (abilities.piece_bytes, abilities.bindings) = (32 << 10, 18);
        (abilities.instructions, abilities.loop_instructions, abilities.trips) = (12, 12, 7);
    }) else {
        return;
    };
    for dtype in [DType::F32, DType::F64] {
        let matrices = vec![Type::new(dtype, &[100, 110]); 6];
        let program = Program::build(&matrices, |builder, x| {
            let total = x.iter().fold(x[0].flip(0), |sum, &x| sum + x.flip(1) * 2.0);
            let (mask, product) = (
                x[0].compare(Compare::Less, x[1].flip(0)),
                x[2].narrow(1, 0, 14).matmul(x[3].narrow(1, 9, 14).adjoint(), false),
            );
            let rows: Vec<_> =
                (0..60).map(|row| x[4].narrow(0, row, 1) + x[5].narrow(0, 99 - row, 1)).collect();
            [&[mask, product, total.sum(&[0, 1])], &running_sum(builder, &[total])[..], &rows]
                .concat()
        });
        assert_matches_reference(gpu, &program);
    }
    let error = run(gpu, &doubling(DType::F64, 40_000)).err().unwrap().to_string();
    assert!(
        error.contains("needs 21 buffers of up to 32768 bytes, and the device binds 18"),
        "{error}"
    );
}

#[test]
fn a_loop_that_the_driver_ends_early_is_an_error() {
    let Some(gpu) = gpu_with(|abilities| abilities.trips = usize::MAX) else { return };
    let program = Program::build(&[Type::new(DType::F32, &[100_000])], running_sum);
    match run(gpu, &program) {
        Err(error) => {
            assert!(error.to_string().contains("its driver ended a loop early"), "{error}")
        }
        Ok(_) => assert_matches_reference(gpu, &program),
    }
}

#[test]
fn without_f64_that_is_an_error_and_f32_works() {
    let Some(gpu) = gpu_with(|abilities| abilities.float64 = false) else { return };
    let error = run(gpu, &doubling(DType::F64, 3)).err().unwrap();
    assert!(
        error
            .to_string()
            .ends_with("has no f64 arithmetic; use f32 arrays, or set COVECTOR_DEVICE=cpu")
    );
    let sort = Program::build(&[Type::new(DType::F64, &[5000])], |_, x| vec![x[0].argsort(0)]);
    assert_eq!(run(gpu, &sort).err(), Some(error));
    let program =
        Program::build(&[Type::new(DType::F32, &[3])], |_, x| vec![x[0].sin().exp().log()]);
    assert!((numbers(&run(gpu, &program).unwrap())[0][1] - 7_f64.sin()).abs() < 1e-6);
}

#[test]
fn the_budget_is_kept_and_freed_memory_serves_other_sizes() {
    let Some(gpu) = gpu_with(|abilities| abilities.budget = 8 << 20) else { return };
    let mebibytes = |count: usize| doubling(DType::F32, count << 18);
    let held: Vec<_> = (0..5).map(|_| run(gpu, &mebibytes(1)).unwrap()).collect();
    assert!(matches!(run(gpu, &mebibytes(3)), Err(Error::OutOfDeviceMemory { .. })));
    assert_eq!(numbers(&held[4])[0][1], 14.0);
    drop(held);
    assert_matches_reference(gpu, &mebibytes(3));
}

#[test]
fn teams_of_either_kind_sum_and_scan() {
    for by_subgroups in [false, true] {
        let Some(gpu) = gpu_with(|abilities| {
            let size = full_subgroup_size(&devices().unwrap()[0]).filter(|_| by_subgroups);
            let is_lavapipe = devices().unwrap()[0].properties().device_name.contains("llvmpipe");
            assert!(size.is_some() == by_subgroups || !is_lavapipe, "it has full subgroups");
            abilities.team = size.map_or(Team::Workgroup, Team::Subgroup);
        }) else {
            return;
        };
        for dtype in [DType::F32, DType::F64, DType::I64] {
            let types = [Type::new(dtype, &[3, 131]), Type::new(dtype, &[20_011])];
            let program = Program::build(&types, |builder, x| {
                let ramp = x[1] * builder.iota(20_011).cast(dtype);
                let mut results =
                    vec![x[0].sum(&[1]), x[1].sum(&[0]), ramp.reduce(Reduction::Max, &[0])];
                // The sum since the last flag, which does not commute.
                let (carries, streams) = (
                    &[x[1].row(1).equal(0.0), x[1].row(1)],
                    &[x[1].equal(0.0) & ramp.less(0.5), x[1]],
                );
                let operands = Loop { carries, streams, captured: &[] };
                results.extend(builder.associative(dtype == DType::F64, operands, |_, step| {
                    let (restart, own) = (step.streams[0], step.streams[1]);
                    vec![step.carries[0] | restart, restart.select(own, step.carries[1] + own)]
                }));
                results
            });
            assert_matches_reference(gpu, &program);
        }
    }
}

#[test]
fn a_tiled_product_has_ragged_edges_and_arrays_in_pieces() {
    let Some(gpu) = gpu_with(|abilities| abilities.piece_bytes = 32 << 10) else { return };
    for (dtype, absorbing) in [(DType::F32, false), (DType::F64, true)] {
        let types = [Type::new(dtype, &[2, 19, 67]), Type::new(dtype, &[2, 19, 45])];
        let program = Program::build(&types, |_, x| {
            vec![x[0].adjoint().flip(1).matmul(x[1].flip(0), absorbing)]
        });
        let (_, profile) = crate::profile(|| assert_matches_reference(gpu, &program));
        let kernels = Vec::from_iter(profile.kernels.iter().map(|own| own.description.as_str()));
        assert_eq!(kernels, ["product of [2, 67, 19] and [19, 45]"]);
    }
}

#[test]
fn a_damaged_cache_is_ignored_and_written_again() {
    let folder = std::env::temp_dir().join(format!("covector-cache-{}", std::process::id()));
    // Each opening of the device stands for a new process.
    let run_afresh = || {
        let gpu = gpu_with(|abilities| abilities.cache = Some(folder.clone()))?;
        assert_matches_reference(gpu, &doubling(DType::F32, 100));
        let files =
            Vec::from_iter(std::fs::read_dir(&folder).unwrap().map(|own| own.unwrap().path()));
        assert_eq!(files.len(), 1);
        Some((files[0].clone(), files[0].metadata().unwrap().modified().unwrap()))
    };
    let Some((file, written)) = run_afresh() else { return };
    assert_eq!(run_afresh().unwrap().1, written);
    let sound = std::fs::read(&file).unwrap();
    let flipped = Vec::from_iter(sound.iter().enumerate().map(|(i, byte)| byte ^ u8::from(i == 9)));
    for damaged in [&[][..], &sound[..3], &sound[..sound.len() - 1], &flipped] {
        std::fs::write(&file, damaged).unwrap();
        run_afresh();
        assert_ne!(std::fs::read(&file).unwrap(), damaged);
    }
    std::fs::remove_dir_all(&folder).unwrap();

    // A file is in the way of the folder.
    std::fs::write(&folder, "").unwrap();
    let gpu = gpu_with(|abilities| abilities.cache = Some(folder.clone())).unwrap();
    assert_matches_reference(gpu, &doubling(DType::F32, 100));
    std::fs::remove_file(&folder).unwrap();
}

#[test]
fn commands_are_replayed_on_new_numbers_and_still_check_them() {
    let Some(gpu) = gpu_with(|_| {}) else { return };
    let types = [Type::new(DType::F32, &[5000]), Type::new(DType::I32, &[])];
    let program = Program::build(&types, |_, x| {
        vec![x[0] + x[0].take(0, x[1].checked_index("take", 5000, false)), x[0].sum(&[0])]
    });
    let compiled = Compiled::new(gpu, &simplify(&program), false);
    let call = |step: f64, index: f64| {
        let x = Data::from_f64s(DType::F32, (0..5000).map(|i| step * f64::from(i % 7)));
        let inputs = [x.into(), Data::from_f64s(DType::I32, [index]).into()];
        let inputs = Vec::from_iter(&inputs);
        let (results, usage) = crate::measure(|| compiled.run(&inputs));
        let got = numbers(&results?);
        assert!(got == numbers(&reference::run(&program, &inputs).unwrap()));
        Ok::<_, Error>((usage.replays, usage.submissions))
    };
    let counts = [1.0, 2.0, 3.0, 4.0].map(|n| call(n, n).unwrap());
    assert_eq!(counts, [(0, 1), (0, 1), (1, 1), (1, 1)]);
    assert!(call(1.0, 5000.0).unwrap_err().to_string().contains("5000"));
    assert_eq!(call(5.0, 6.0).unwrap(), (1, 1));
}

fn plan(program: &Program) -> Plan {
    compile(&simplify(program), &Target::GPU, false)
}

#[test]
fn a_generated_shader() {
    let types = [Type::new(DType::F64, &[4, 100]), Type::new(DType::F64, &[100])];
    let plan = plan(&Program::build(&types, |_, x| vec![(x[0] * x[1].flip(0)).sqrt().sum(&[1])]));
    let signature =
        Signature { arrays: vec![(DType::F64, 2), (DType::F64, 1)], operands: vec![1, 0, 1] };
    let text = shader(
        &[Part { members: vec![&plan.kernels[0]], operands: 0..signature.operands.len() }],
        &signature,
        2048,
        Team::Workgroup,
        true,
    )
    .0
    .text;
    insta::with_settings!({ snapshot_path => "../../../snapshots", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("shader_row_sums", text);
    });

    // One `NoContraction` for the product and one for the sum, and one mode for each width.
    let words = spirv::compile(&text, &[32, 64]).unwrap();
    let count = |op: Op, value: u32| {
        words.windows(3).filter(|w| w[0] & 0xFFFF == op as u32 && w[2] == value).count()
    };
    assert_eq!(count(Op::Decorate, Decoration::NoContraction as u32), 2);
    assert_eq!(count(Op::ExecutionMode, ExecutionMode::SignedZeroInfNanPreserve as u32), 2);
}

#[test]
fn no_kernel_passes_the_limit_on_instructions() {
    let types = vec![Type::new(DType::F64, &[50]); 8];
    let plan = plan(&Program::build(&types, |_, x| {
        vec![
            x.iter()
                .cycle()
                .take(300)
                .fold(x[0], |y, &x| (y * x + 2.0).log() + (x - y).sqrt() * x.flip(0)),
        ]
    }));
    let longest = plan.kernels.iter().map(|kernel| kernel.instructions.len()).max();
    assert!(matches!(longest, Some(250..=500)), "{longest:?}");
}

/// A layout for each would leave descriptor pools behind, long after its pipeline had gone.
#[test]
fn pipelines_with_as_many_buffers_share_a_layout() {
    let Some(gpu) = gpu_with(|_| {}) else { return };
    let layouts = [1, 2].map(|size| {
        let text = format!("@compute @workgroup_size({size}) fn main() {{}}");
        let (constants, float64, subgroup_size) = Default::default();
        let shader = Shader { text, constants, bindings: 3, float64, subgroup_size };
        gpu.pipelines.get(gpu, shader).unwrap().compute.layout().clone()
    });
    assert!(Arc::ptr_eq(&layouts[0], &layouts[1]));
}
