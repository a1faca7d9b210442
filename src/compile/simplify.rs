//! Rewrites that make a program smaller and change no bit of its results.
//!
//! Repeated steps are merged, identities dropped, and what a loop's steps have in common is moved
//! out of it. Afterwards no step computes from an empty array.

use crate::ir::{Binary, Builder, Loop, Primitive, Program, Scan, Type, Unary, Value, Var};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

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
                Primitive::Scan(scan) => {
                    self.scan(scan, operands, &program.types_of(&step.outputs))
                }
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
            (Primitive::Sum(_) | Primitive::MatMul { .. }, _) if is_empty(&x[0]) => {
                self.builder.full(result, 0.0)
            }
            (Primitive::Concat { axis }, _) => {
                let parts: Vec<_> = x.iter().copied().filter(|part| !is_empty(part)).collect();
                Value::concat(&parts, *axis)
            }
            (Primitive::StopGradient { .. }, _) => x[0],
            (Primitive::Binary(Binary::Mul | Binary::Div), _) if is(1, 1.0) => x[0],
            (Primitive::Binary(Binary::Mul), _) if is(0, 1.0) => x[1],
            (Primitive::Binary(Binary::Add), _) if is(1, -0.0) => x[0],
            (Primitive::Binary(Binary::Sub), _) if is(1, 0.0) => x[0],
            (Primitive::Unary(Unary::Neg), Some((Primitive::Unary(Unary::Neg), Some(x)))) => x,
            (Primitive::Reshape(shape), Some((Primitive::Reshape(_), Some(x)))) => x.reshape(shape),
            _ => self.builder.apply(primitive.clone(), x),
        }
    }

    fn scan(&mut self, scan: &Scan, operands: &[Value<'b>], results: &[Type]) -> Vec<Value<'b>> {
        let (carries, streams, captured) = scan.split(operands);
        if scan.sweep.length == 0 {
            let empty = results[scan.carries..].iter().map(|ty| self.builder.full(ty, 0.0));
            return carries.iter().copied().chain(empty).collect();
        }
        // Constants go into the body, where they can simplify it and need no buffer.
        let body = Program::build(&scan.body.types_of(&scan.body.inputs), |builder, inputs| {
            let mut inputs = inputs.to_vec();
            for (input, value) in inputs.iter_mut().zip(operands).skip(scan.carries) {
                if let Some(literal) = value.literal() {
                    *input = input.full_like(literal.value());
                }
            }
            scan.body.inline(builder, &inputs)
        });
        let varies: Vec<_> = (0..operands.len()).map(|i| i < scan.carries + scan.streams).collect();
        let (invariant, body) = simplify(&body).partition(&varies, 0);
        let captured = &self.program(&invariant, captured);
        self.builder.scan(scan.sweep, Loop { carries, streams, captured }, |builder, arguments| {
            body.inline(builder, &arguments.all())
        })
    }
}
