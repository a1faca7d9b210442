//! The reference back end: ndarray and libm, one step at a time, on the program as it was written.
//!
//! Floats are computed in `f64`, and rounded to their own type after each step. Loops run in order.
//! Matrices of every size are factored by the host's routines.

mod arrays;
mod element;
mod nan;

pub use nan::find_nan;
pub(crate) use nan::is_finding_nan;

use super::allocation::{collected, probe};
use super::{Storage, usage};
use crate::composite::linalg_in_steps;
use crate::error::Result;
use crate::ir::{Builder, DType, Data, Primitive, Program, Scan, Step, Type, Value};
use crate::routines::on_host;
use arrays::from_elements;
use element::{Word, element};
use nan::Origins;
use ndarray::{ArcArray, Axis, IxDyn};

type Tensor = ArcArray<Word, IxDyn>;

pub(super) fn run(program: &Program, inputs: &[&Storage]) -> Result<Vec<Storage>> {
    let mut machine = Machine { origins: is_finding_nan().then(Origins::default) };
    let mut tensors = Vec::new();
    for (input, &var) in inputs.iter().zip(&program.inputs) {
        let is_float = program[var].dtype.is_float();
        tensors.push(tensor(
            input.host()?,
            &program[var],
            |x| if is_float { x.given() } else { x },
        )?);
    }
    let dtypes = program.outputs.iter().map(|&var| program[var].dtype);
    let outputs: Vec<_> = machine.evaluate(program, &tensors)?.into_iter().zip(dtypes).collect();
    let floats = outputs.iter().filter(|(_, dtype)| dtype.is_float()).map(|(tensor, _)| tensor);
    if let Some(error) = machine.origins.and_then(|origins| origins.first(floats)) {
        return Err(error);
    }
    outputs.iter().map(|(tensor, dtype)| data(tensor, *dtype).map(Storage::from)).collect()
}

fn tensor(data: &Data, ty: &Type, mark: impl Fn(Word) -> Word) -> Result<Tensor> {
    probe_words(ty.len())?;
    Ok(from_elements(&ty.shape, data.map_literals(|literal| mark(literal.into()))))
}

fn data(tensor: &Tensor, dtype: DType) -> Result<Data> {
    probe(tensor.len() * dtype.bytes())?;
    Ok(Data::from_literals(dtype, tensor.iter().map(|word| word.of(dtype))))
}

/// ndarray aborts if it is refused memory, so each step first asks for as much as it may take.
fn probe_words(count: usize) -> Result<()> {
    probe(count.saturating_mul(size_of::<Word>()))
}

struct Machine {
    origins: Option<Origins>,
}

impl Machine {
    fn evaluate(&mut self, program: &Program, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        program.try_interpret(inputs, |step, x| {
            usage::count(|usage| usage.reference_steps += 1);
            let in_order = |f: &dyn for<'b> Fn(&'b Builder, &[Value<'b>]) -> Vec<Value<'b>>| {
                Program::build(&program.types_of(&step.inputs), |builder, x| {
                    builder.at(step.source, || f(builder, x))
                })
            };
            match &step.primitive {
                Primitive::Scan(scan) => self.scan(scan, x, &program.types_of(&step.outputs)),
                Primitive::Associative(sweep) => {
                    self.evaluate(&in_order(&|b, x| sweep.in_order(b, x)), x)
                }
                Primitive::Recurrence(linear) => {
                    self.evaluate(&in_order(&|b, x| linear.in_order(b, x)), x)
                }
                Primitive::Call(call) => {
                    let (predicate, arguments) = call.split(x);
                    self.evaluate(
                        &call.branches[usize::from(!predicate.iter().all(is_true))],
                        arguments,
                    )
                }
                Primitive::Named(named) => self.evaluate(&named.body, x),
                &Primitive::Fourier(fourier) => {
                    let mut results = arrays::transform(fourier, x, first_dtype(program, step))?;
                    if let Some(origins) = &mut self.origins {
                        origins.mark_opaque(program, step, x, &mut results);
                    }
                    Ok(results)
                }
                linalg @ (Primitive::Solve(_) | Primitive::Decomposition(_)) => {
                    let steps = in_order(&|builder, x| match on_host(linalg, &Value::types(x)) {
                        Some(host) => builder.push(Primitive::Host(host), x),
                        None => linalg_in_steps(linalg, x),
                    });
                    let mut results = Machine { origins: None }.evaluate(&steps, x)?;
                    if let Some(origins) = &mut self.origins {
                        origins.mark_opaque(program, step, x, &mut results);
                    }
                    Ok(results)
                }
                Primitive::Host(host) => {
                    let operands = x.iter().zip(&step.inputs);
                    let operands = operands.map(|(x, &v)| data(x, program[v].dtype));
                    let results = (host.run)(operands.collect::<Result<_>>()?)?;
                    let mut results: Vec<_> = results
                        .iter()
                        .zip(&*host.results)
                        .map(|(y, ty)| tensor(y, ty, |y| y))
                        .collect::<Result<_>>()?;
                    if let Some(origins) = &mut self.origins {
                        origins.mark_opaque(program, step, x, &mut results);
                    }
                    Ok(results)
                }
                primitive => {
                    let mut result = arrays::apply(
                        primitive,
                        x,
                        first_dtype(program, step),
                        &program[step.outputs[0]],
                    )?;
                    self.origins
                        .iter_mut()
                        .for_each(|origins| origins.mark(program, step, x, &mut result));
                    Ok(vec![result])
                }
            }
        })
    }

    fn scan(&mut self, scan: &Scan, operands: &[Tensor], results: &[Type]) -> Result<Vec<Tensor>> {
        let (carries, streams, captured) = scan.split(operands);
        let mut carries = carries.to_vec();
        probe_words(results.iter().map(Type::len).fold(0, usize::saturating_add))?;
        let is_scalar = |step: &Step| step.primitive.is_elementwise();
        if scan.body.types.iter().all(|ty| ty.shape.is_empty())
            && scan.body.steps.iter().all(is_scalar)
            && self.origins.is_none()
        {
            return scan_scalars(scan, operands);
        }
        let mut stacks: Vec<_> =
            results[scan.carries..].iter().map(|ty| Tensor::default(&*ty.shape)).collect();
        for row in rows(scan) {
            if scan.sweep.conditional && !is_true(&carries[0]) {
                break;
            }
            let rows = streams.iter().map(|stream| stream.clone().index_axis_move(Axis(0), row));
            let inputs: Vec<_> = carries.into_iter().chain(rows).chain(captured.to_vec()).collect();
            carries = self.evaluate(&scan.body, &inputs)?;
            for (stack, value) in stacks.iter_mut().zip(carries.split_off(scan.carries)) {
                stack.index_axis_mut(Axis(0), row).assign(&value);
            }
        }
        Ok([carries, stacks].concat())
    }
}

/// The same loop without an array for each number, so that millions of steps take seconds.
fn scan_scalars(scan: &Scan, operands: &[Tensor]) -> Result<Vec<Tensor>> {
    let (body, n) = (&*scan.body, scan.carries);
    let operands = operands.iter().map(|x| collected(x.iter().copied()));
    let operands = operands.collect::<Result<Vec<_>>>()?;
    let mut carries: Vec<_> = operands[..n].iter().map(|carry| carry[0]).collect();
    let stack = |_| collected(std::iter::repeat_n(Word::default(), scan.sweep.length));
    let mut stacks = (n..body.outputs.len()).map(stack).collect::<Result<Vec<_>>>()?;
    let (mut words, mut x) = (vec![Word::default(); body.types.len()], [Word::default(); 3]);
    for row in rows(scan) {
        if scan.sweep.conditional && !carries[0].is_true() {
            break;
        }
        for (i, (var, operand)) in body.inputs.iter().zip(&operands).enumerate() {
            words[var.index()] = if i < n {
                carries[i]
            } else {
                operand[if i < n + scan.streams { row } else { 0 }]
            };
        }
        for step in &body.steps {
            x.iter_mut().zip(&step.inputs).for_each(|(x, var)| *x = words[var.index()]);
            let result = step.outputs[0];
            words[result.index()] =
                element(&step.primitive, first_dtype(body, step), body[result].dtype, &x)?;
        }
        let results = carries.iter_mut().chain(stacks.iter_mut().map(|stack| &mut stack[row]));
        results.zip(&body.outputs).for_each(|(result, var)| *result = words[var.index()]);
        usage::count(|usage| usage.reference_steps += body.steps.len() as u64);
    }
    let carries = carries.into_iter().map(|carry| from_elements(&[], vec![carry]));
    Ok(carries
        .chain(stacks.into_iter().map(|stack| from_elements(&[stack.len()], stack)))
        .collect())
}

fn rows(scan: &Scan) -> impl Iterator<Item = usize> {
    let sweep = scan.sweep;
    (0..sweep.length).map(move |done| if sweep.reverse { sweep.length - 1 - done } else { done })
}

fn is_true(flag: &Tensor) -> bool {
    flag[[]].is_true()
}

/// The element type of a step's first operand, or else of its result.
fn first_dtype(program: &Program, step: &Step) -> DType {
    program[*step.inputs.first().unwrap_or(&step.outputs[0])].dtype
}
