//! The verifiers accept what the compiler makes, and reject each way of breaking it.

use super::Place;
use super::plan::Task;
use super::{Affine, Kernel, Launch, Op, Plan, Reg, Target, compile};
use crate::ir::verify::{self, Verdict};
use crate::ir::{Binary, DType, Loop, Primitive, Program, Scan, Slice, Sweep, Type, Var};
use std::sync::Arc;

/// A way to break something, and part of the message that must then come.
type Break<T> = (fn(&mut T), &'static str);

fn check_rejected<T>(make: impl Fn() -> T, verify: impl Fn(&T) -> Verdict, breaks: &[Break<T>]) {
    assert_eq!(verify(&make()), Ok(()));
    for (damage, expected) in breaks {
        let mut broken = make();
        damage(&mut broken);
        let flaw = verify(&broken).expect_err(expected);
        assert!(flaw.contains(expected), "{flaw:?} should say {expected:?}");
    }
}

/// The product of the rows of a matrix, from a first row that is computed. Then the result, reversed.
fn program() -> Program {
    let types = [Type::new(DType::F64, &[4]), Type::new(DType::F64, &[3, 4])];
    Program::build(&types, |builder, x| {
        let operands = Loop { carries: &[x[0] + x[0]], streams: &x[1..], captured: &[] };
        let last = builder.scan(Sweep::new(3, false), operands, |_, step| {
            vec![step.carries[0] * step.streams[0]]
        });
        vec![last[0].flip(0)]
    })
}

fn scan(program: &mut Program) -> &mut Scan {
    let Primitive::Scan(scan) = &mut program.steps[1].primitive else { panic!("not a loop") };
    scan
}

#[test]
fn broken_programs_are_rejected() {
    let breaks: &[Break<Program>] = &[
        (|p| p.inputs[1] = p.inputs[0], "variable 0 is defined twice"),
        (|p| p.steps[2].outputs[0] = Var(2), "variable 2 is defined twice"),
        (|p| p.steps.swap(0, 1), "variable 2 is read before it is defined"),
        (|p| p.outputs[0] = Var(9), "variable 9 is read before"),
        (|p| p.steps[0].inputs[1] = Var(1), "cannot take (f64[4], f64[3, 4])"),
        (|p| p.steps[0].primitive = Primitive::Binary(Binary::And), "(`and`): it cannot take"),
        (|p| p.types[4].dtype = DType::F32, "it gives (f64[4]), not (f32[4])"),
        (
            |p| {
                p.steps[2].primitive =
                    Primitive::Slice(Slice { axis: 0, start: 1, step: 1, len: 4 })
            },
            "step 2 (`slice",
        ),
        (|p| scan(p).sweep.length = 4, "step 1 (`scan"),
        (|p| scan(p).sweep.conditional = true, "step 1 (`while"),
        (|p| Arc::make_mut(&mut scan(p).body).steps.clear(), "`): variable 2 is read before"),
    ];
    check_rejected(program, verify::program, breaks);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic = "variable 0 is defined twice"]
fn a_program_cannot_be_extracted_with_an_input_listed_twice() {
    let whole = program();
    Program::extract(&whole.types, &[Var(0), Var(0)], &whole.steps[..1], &[Var(2)]);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic = "verifier failed after `tracing`: step 2"]
fn the_pipeline_runs_the_verifier() {
    let mut broken = program();
    broken.types[4].shape[0] = 5;
    compile(&broken, &Target::CPU, false);
}

fn index(kernel: &mut Kernel, position: usize) -> &mut Affine {
    kernel.instructions[position].op.index_mut().unwrap()
}

#[test]
fn broken_kernels_are_rejected() {
    // load, carry, load, mul, update, last, store
    let kernel = || compile(&program(), &Target::CPU, false).kernels.remove(1);
    let breaks: &[Break<Kernel>] = &[
        (|k| k.instructions[3].args[1] = Reg(5), "it reads a later register"),
        (|k| k.instructions[2].dtype = DType::F32, "`mul` cannot make f64 of [F64, F32]"),
        (|k| k.instructions[3].guard = Some(Reg(0)), "its guard is no boolean"),
        (|k| k.instructions[5].op = Op::Rotate(1), "the target cannot run `rotate`"),
        (|k| k.body.start = 0, "`carry` is out of place"),
        (|k| k.body.end = 9, "its loop is out of range"),
        (|k| k.instructions[6].args[0] = Reg(3), "`store` is out of place"),
        (|k| k.instructions[4].args[0] = Reg(2), "each carry must be updated once"),
        (|k| *index(k, 0) = Affine::along(1, 1), "moves with the trip, outside the loop"),
        (|k| *index(k, 2) = Affine::along(2, 1), "too many axes"),
        (|k| *index(k, 6) = Affine::default(), "store 6 is a race along axis 0"),
        (
            |k| {
                k.lanes.push(2);
                *index(k, 6) = Affine::new(0, [1, 3]);
            },
            "store 6 writes an element twice",
        ),
    ];
    check_rejected(kernel, |kernel| kernel.verify(&Target::CPU), breaks);
}

fn launch(plan: &mut Plan, position: usize) -> &mut Launch {
    let Task::Launch(launch) = &mut plan.tasks[position] else { panic!("not a launch") };
    launch
}

#[test]
fn broken_plans_are_rejected() {
    // The first carry goes from s0 to s3, the loop from there to s4, and its reverse to the output s2.
    let plan = || compile(&program(), &Target::CPU, false);
    let breaks: &[Break<Plan>] = &[
        (|p| p.slots[1].len = 11, "elements 0 to 11 are out of bounds in s1"),
        (|p| launch(p, 0).places[0].offset.offset = -1, "elements -1 to 2 are out of bounds in s0"),
        (|p| p.slots[3].dtype = DType::I64, "s3 holds i64, not f64"),
        (|p| p.tasks.swap(0, 1), "s3 is read before it is written"),
        (|p| drop(p.tasks.pop()), "output s2 is never written"),
        (|p| launch(p, 0).places[1].slot = 1, "input s1 is written"),
        (|p| launch(p, 2).places[1].slot = 4, "its lanes read what others write in s4"),
        (|p| drop(launch(p, 1).places.pop()), "operand 2 is missing"),
        (|p| launch(p, 0).places[0] = Place::start_of(9), "unknown slot"),
        (|p| launch(p, 0).places[0].offset = Affine::along(0, 1), "moves outside any repeat"),
        (|p| launch(p, 0).work = super::Work::Bundle(vec![0]), "the target cannot run"),
        (|p| p.kernels[1].body.end = 9, "k1: its loop is out of range"),
        (
            |p| p.tasks.push(Task::Repeat { times: 2, swaps: vec![[2, 3]], tasks: Vec::new() }),
            "s2 and s3 swap, but are not scratch",
        ),
        (
            |p| {
                launch(p, 0).places[0].offset = Affine::along(0, 1);
                let tasks = vec![p.tasks.remove(0)];
                p.tasks.insert(0, Task::Repeat { times: 2, swaps: Vec::new(), tasks });
            },
            "elements 0 to 4 are out of bounds in s0",
        ),
    ];
    check_rejected(plan, |plan| plan.verify(&Target::CPU), breaks);
}
