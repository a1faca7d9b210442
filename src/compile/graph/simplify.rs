//! Rewrites that make a program smaller and change no bit of its results.
//!
//! Named calls are inlined, repeated steps merged, identities dropped, and what a loop's steps have
//! in common is moved out of it. Afterwards no step computes from an empty array.

use crate::ir::{
    Associative, Binary, Builder, Call, Fault, Primitive, Program, Recurrence, Scan, Type, Unary,
};
use crate::ir::{Slice, Step, Sweep, Value, Var, kept};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;

pub(crate) fn simplify(program: &Program) -> Program {
    let simplified = Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        Simplifier { builder, known: FxHashMap::default() }.program(program, inputs)
    });
    simplified.pruned()
}

struct Simplifier<'b> {
    builder: &'b Builder,
    known: FxHashMap<(Primitive, SmallVec<[Var; 4]>), Vec<Value<'b>>>,
}

impl<'b> Simplifier<'b> {
    fn program(&mut self, program: &Program, inputs: &[Value<'b>]) -> Vec<Value<'b>> {
        program.rewrite(self.builder, inputs, |step, operands| {
            let key = (step.primitive.clone(), operands.iter().map(|value| value.var).collect());
            if let Some(results) = self.known.get(&key) {
                return results.clone();
            }
            let results = match &step.primitive {
                Primitive::Scan(Scan { sweep, .. })
                | Primitive::Associative(Associative(Scan { sweep, .. }))
                | Primitive::Recurrence(Recurrence { sweep, .. })
                    if sweep.length == 0 =>
                {
                    // A loop of no steps leaves its carries, which come first, as they are.
                    let result = |(i, &var): (usize, &Var)| match program[var].len() {
                        0 => self.builder.full(&program[var], 0.0),
                        _ => operands[i],
                    };
                    step.outputs.iter().enumerate().map(result).collect()
                }
                Primitive::Scan(scan) => self.scan(scan, operands),
                Primitive::Associative(Associative(scan)) => {
                    let scan = Scan { body: Arc::new(simplify(&scan.body)), ..scan.clone() };
                    self.builder.push(Primitive::Associative(Associative(scan)), operands)
                }
                Primitive::Named(named) => self.program(&named.body, operands),
                Primitive::Fourier(fourier) => fourier.of([operands[0], operands[1]]).into(),
                Primitive::Recurrence(_) | Primitive::Decomposition(_) | Primitive::Host(_) => {
                    self.builder.push(step.primitive.clone(), operands)
                }
                Primitive::Call(call) => self.call(call, operands),
                primitive => vec![self.step(primitive, operands, &program[step.outputs[0]])],
            };
            self.known.insert(key, results.clone());
            results
        })
    }

    fn step(&self, primitive: &Primitive, x: &[Value<'b>], result: &Type) -> Value<'b> {
        let is = |i: usize, value| x[i].literal().is_some_and(|literal| literal.is(value));
        let is_empty = |value: &Value| value.ty().len() == 0;
        let inner = x.first().and_then(|value| value.definition());
        match (primitive, inner) {
            _ if result.len() == 0 => self.builder.full(result, 0.0),
            (Primitive::Reduce(reduction, _), _) if is_empty(&x[0]) => {
                self.builder.full(result, reduction.identity())
            }
            (Primitive::MatMul { .. } | Primitive::Scatter(..) | Primitive::Gather(_), _)
                if is_empty(&x[0]) =>
            {
                self.builder.full(result, 0.0)
            }
            (Primitive::Update(..), _) if is_empty(&x[1]) => x[0],
            (Primitive::Concat { axis }, _) => {
                let parts: Vec<_> = x.iter().copied().filter(|part| !is_empty(part)).collect();
                Value::concat(&parts, *axis)
            }
            (Primitive::StopGradient { .. }, _) => x[0],
            (Primitive::Select, _) if x[0].literal().is_some() => x[1 + usize::from(is(0, 0.0))],
            (Primitive::Select, _) if x[1].var == x[2].var => x[1],
            (Primitive::Binary(Binary::Mul | Binary::Div), _) if is(1, 1.0) => x[0],
            (Primitive::Binary(Binary::Mul), _) if is(0, 1.0) => x[1],
            (Primitive::Binary(Binary::Add), _) if is(1, -0.0) => x[0],
            (Primitive::Binary(Binary::Sub), _) if is(1, 0.0) => x[0],
            (Primitive::Unary(Unary::Neg), Some((Primitive::Unary(Unary::Neg), Some(x)))) => x,
            (Primitive::Reshape(shape), Some((Primitive::Reshape(_), Some(x)))) => x.reshape(shape),
            // A chain of slices would cost its whole length for each of its readers.
            (Primitive::Slice(outer), Some((Primitive::Slice(first), Some(x))))
                if outer.axis == first.axis =>
            {
                let start = first.start.wrapping_add_signed(outer.start as isize * first.step);
                let step = if outer.len > 1 { outer.step * first.step } else { 1 };
                x.slice(Slice { start, step, ..*outer })
            }
            _ => self.builder.apply(primitive.clone(), x),
        }
    }

    fn scan(&mut self, scan: &Scan, operands: &[Value<'b>]) -> Vec<Value<'b>> {
        let (body, operands) = with_permutations(scan, operands);
        let body = simplify(&with_constants(&body, &operands, scan.carries));
        // A carry that no step changes is a captured value. The first of a conditional loop must stay.
        let is_carried = |i: usize| {
            i >= scan.carries
                || body.inputs[i] != body.outputs[i]
                || i == 0 && scan.sweep.conditional
        };
        let (moving, fixed): (Vec<_>, Vec<_>) = (0..operands.len()).partition(|&i| is_carried(i));
        let results: Vec<_> = (0..body.outputs.len()).map(is_carried).collect();
        let order = moving.iter().chain(&fixed);
        let reordered = (!fixed.is_empty()).then(|| {
            let inputs: Vec<_> = order.clone().map(|&i| body.inputs[i]).collect();
            Program::extract(&body.types, &inputs, &body.steps, &kept(&body.outputs, &results))
        });
        let body = Arc::new(reordered.unwrap_or(body));
        let scan = Scan { body, carries: scan.carries - fixed.len(), ..*scan };
        let mut computed = self.hoist(&scan, order.map(|&i| operands[i]).collect()).into_iter();
        let result = |(i, is_computed): (usize, bool)| {
            if is_computed { computed.next() } else { Some(operands[i]) }
        };
        results.into_iter().enumerate().filter_map(result).collect()
    }

    /// Adds a loop, after the steps of its body that are the same each time.
    fn hoist(&mut self, scan: &Scan, mut operands: Vec<Value<'b>>) -> Vec<Value<'b>> {
        let (varying, mut body) = (scan.carries + scan.streams, &*scan.body);
        let varies: Vec<_> = (0..operands.len()).map(|i| i < varying).collect();
        let (invariant, rest) = body.partition(&varies, 0);
        // A conditional loop may take no steps, and then nothing in it may fail. Only a check can be told so.
        let may_fail = |step: &Step| {
            step.primitive.is_fallible() && !matches!(step.primitive, Primitive::Check(_))
        };
        // A single row shares nothing, and what stays inside needs no kernel of its own.
        let is_single_row = scan.sweep == Sweep::mapped(1);
        if !(is_single_row || scan.sweep.conditional && invariant.steps.iter().any(may_fail)) {
            let (captured, builder) = (operands.split_off(varying), self.builder);
            let hoisted = match scan.sweep.conditional && invariant.is_fallible() {
                true => invariant.rewrite(builder, &captured, |step, x| match step.primitive {
                    Primitive::Check(fault) => {
                        operands[0] = checked_if_true(operands[0], fault, x[0], x[1]);
                        vec![x[2]]
                    }
                    ref other => builder.push(other.clone(), x),
                }),
                false => self.program(&invariant, &captured),
            };
            operands.extend(hoisted);
            body = &rest;
        }
        self.builder.scan(scan.sweep, scan.operands(&operands), |builder, step| {
            body.inline(builder, &step.all())
        })
    }

    fn call(&mut self, call: &Call, operands: &[Value<'b>]) -> Vec<Value<'b>> {
        let (predicate, arguments) = call.split(operands);
        if let Some(constant) = predicate.first().and_then(|predicate| predicate.literal()) {
            return self.program(&call.branches[usize::from(constant.is(0.0))], arguments);
        }
        self.builder.call(predicate, arguments, |number, builder, inputs| {
            // An array that is passed twice could not be updated in place.
            let first =
                |argument: &Value| arguments.iter().position(|other| other.var == argument.var);
            let inputs: Vec<_> =
                arguments.iter().filter_map(first).map(|first| inputs[first]).collect();
            simplify(&with_constants(&call.branches[number], arguments, 0)).inline(builder, &inputs)
        })
    }
}

/// The same `flag`, but using it is an error if it is true and any element of a check has `failed`.
fn checked_if_true<'b>(
    flag: Value<'b>,
    fault: Fault,
    failed: Value<'b>,
    detail: Value<'b>,
) -> Value<'b> {
    let [failed, detail] = [failed, detail].map(|x| x.reshape(&[x.ty().len()]));
    let detail = detail.take(0, failed.first_true(0));
    flag.builder.apply(Primitive::Check(fault), &[flag & failed.any(&[0]), detail, flag])
}

/// A loop's body and operands, with any permutation of another loop's stack that it captures moved inside.
///
/// Only a few rows of such a stack may ever be written or read, so it should not be copied.
fn with_permutations<'b>(scan: &Scan, operands: &[Value<'b>]) -> (Arc<Program>, Vec<Value<'b>>) {
    let behind = |(position, operand): (usize, &Value<'b>)| match operand.definition()? {
        (view @ Primitive::Permute(_), Some(stack)) if position >= scan.carries + scan.streams => {
            matches!(stack.definition()?.0, Primitive::Scan(_)).then_some((position, view, stack))
        }
        _ => None,
    };
    let views = Vec::from_iter(operands.iter().enumerate().filter_map(behind));
    if views.is_empty() {
        return (scan.body.clone(), operands.to_vec());
    }
    let (mut operands, mut types) = (operands.to_vec(), scan.body.types_of(&scan.body.inputs));
    for (position, _, stack) in &views {
        (operands[*position], types[*position]) = (*stack, stack.ty());
    }
    let body = Program::build(&types, |builder, inputs| {
        let mut inputs = inputs.to_vec();
        for (position, view, _) in views {
            inputs[position] = builder.apply(view, &[inputs[position]]);
        }
        scan.body.inline(builder, &inputs)
    });
    (Arc::new(body), operands)
}

/// Moves the constants among `operands`, after the first `skip`, into `program`, where they can
/// simplify it and need no buffer.
fn with_constants(program: &Program, operands: &[Value], skip: usize) -> Program {
    Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        let mut inputs = inputs.to_vec();
        for (input, value) in inputs.iter_mut().zip(operands).skip(skip) {
            if let Some(literal) = value.literal() {
                *input = builder.constant(literal).broadcast(&input.shape());
            }
        }
        program.inline(builder, &inputs)
    })
}
