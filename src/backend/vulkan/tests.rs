//! The Vulkan back end on a device with smaller limits, or fewer features, than it really has.

use super::gpu::Abilities;
use super::instance::devices;
use super::wgsl::{Signature, shader};
use super::{Compiled, Gpu, spirv};
use crate::backend::{Storage, reference};
use crate::compile::{Limits, Plan, compile, simplify};
use crate::error::{Error, Result};
use crate::ir::{Builder, Compare, DType, Data, Loop, Program, Sweep, Type, Value};
use ::spirv::{Decoration, ExecutionMode, Op};
use std::io::Write;

/// The first device, with its abilities changed. Without one, the test is skipped, or fails under
/// `COVECTOR_REQUIRE_VULKAN=1`.
fn gpu_with(change: impl FnOnce(&mut Abilities)) -> Option<&'static Gpu> {
    if let Err(error) = devices() {
        assert!(std::env::var("COVECTOR_REQUIRE_VULKAN").as_deref() != Ok("1"), "{error}");
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        _ = writeln!(std::io::stderr(), "skipped on Vulkan: {test}: {error}");
        return None;
    }
    let mut abilities = Abilities::of(&devices().unwrap()[0]).unwrap();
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

fn plan(program: &Program) -> Plan {
    let limits = Limits {
        instructions: 500,
        loop_instructions: 500,
        accesses: 64,
        trips: 1000,
        bindings: 24,
        bindings_of: &|_| 1,
        in_order: false,
        threads: 1,
    };
    compile(&simplify(program), &limits, false)
}

#[test]
fn a_generated_shader() {
    let types = [Type::new(DType::F64, &[4, 100]), Type::new(DType::F64, &[100])];
    let plan = plan(&Program::build(&types, |_, x| vec![(x[0] * x[1].flip(0)).sqrt().sum(&[1])]));
    let signature =
        Signature { arrays: vec![(DType::F64, 2), (DType::F64, 1)], operands: vec![1, 0, 1] };
    let text = shader(&[&plan.kernels[0]], &signature, 2048).0.text;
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
