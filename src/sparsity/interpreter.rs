//! Runs a program on sets: for each element, the blocks of columns that it may depend on.

use super::arrays::{gathered_positions, joined, mixed, reduced, scattered, viewed};
use super::sets::{EMPTY, EVERYTHING, Set, Sets};
use crate::autodiff::{in_lockstep, speculative};
use crate::compile::simplify;
use crate::error::or_fail;
use crate::ir::{Binary, Builder, DType, Indexing, Primitive, Program, Scan, Step, Stored, Type};
use crate::ir::{Value, Var, kept};
use crate::run::{Function, Leaf, Purpose, untraced};
use rustc_hash::FxHashMap;
use std::iter::repeat_n;
use std::rc::Rc;

/// The most elements of one array that are followed.
const LARGEST_ARRAY: usize = 1 << 27;
/// The most steps of a loop's body that are followed one by one, over all its rounds.
const MOST_STEPS: usize = 1 << 22;
/// A loop whose sets still grow after this many rounds is taken to mix everything.
const MOST_ROUNDS: usize = 64;
/// A constant is searched for zeros only if it has two axes of this length, as a design matrix does.
const LONG_AXIS: usize = 16;

/// What is known of one input of a program.
pub(crate) enum Input {
    /// It keeps this value, which is not traced.
    Known(Leaf),
    /// It may have any value, but is no part of the tangent.
    Unknown,
    /// A part of the tangent, with the block of each element that has a column.
    Varying(Vec<Option<u32>>),
}

#[derive(Clone)]
enum Term<'b> {
    /// It is computed only if it turns out to be an index or a mask.
    Known(Value<'b>),
    Unknown,
    Varying(Rc<Vec<Set>>),
}

impl Term<'_> {
    fn varies(&self) -> bool {
        matches!(self, Self::Varying(_))
    }

    fn sets(&self, ty: &Type) -> Rc<Vec<Set>> {
        if let Self::Varying(sets) = self { sets.clone() } else { vec![EMPTY; ty.len()].into() }
    }
}

/// The set of each element of the outputs. `None` if the program's arrays are too large to follow.
pub(super) fn dependences(
    program: &Program,
    inputs: Vec<Input>,
    sets: &mut Sets,
) -> Option<Vec<Set>> {
    let (program, constants) = (simplify(&speculative(program)), Builder::new());
    let mut sources = Vec::new();
    let terms = Vec::from_iter(inputs.into_iter().map(|input| match input {
        Input::Known(leaf) => {
            let value = constants.input(leaf.ty().clone());
            sources.push((value.var, leaf));
            Term::Known(value)
        }
        Input::Unknown => Term::Unknown,
        Input::Varying(blocks) => Term::Varying(Rc::new(
            blocks.iter().map(|block| block.map_or(EMPTY, Sets::single)).collect(),
        )),
    }));
    let (known, computed) = (FxHashMap::default(), FxHashMap::default());
    let mut interpreter = Interpreter { constants: &constants, sources, known, computed, sets };
    let outputs = interpreter.run(&program, &terms)?.into_iter().zip(&program.outputs);
    let mut rows = Vec::new();
    outputs.for_each(|(term, &var)| rows.extend_from_slice(&term.sets(&program[var])));
    Some(rows)
}

struct Interpreter<'b, 's> {
    /// The steps that depend on known inputs alone, and those inputs.
    constants: &'b Builder,
    sources: Vec<(Var, Leaf)>,
    known: FxHashMap<(Primitive, Vec<Var>), Vec<Value<'b>>>,
    computed: FxHashMap<Var, Rc<[i32]>>,
    sets: &'s mut Sets,
}

impl<'b> Interpreter<'b, '_> {
    fn run(&mut self, program: &Program, inputs: &[Term<'b>]) -> Option<Vec<Term<'b>>> {
        program.try_interpret(inputs, |step, x| self.step(program, step, x).ok_or(())).ok()
    }

    fn step(&mut self, program: &Program, step: &Step, x: &[Term<'b>]) -> Option<Vec<Term<'b>>> {
        if !x.iter().any(Term::varies) {
            let var = |term: &Term| if let Term::Known(x) = term { Some(x.var) } else { None };
            return Some(match x.iter().map(var).collect() {
                Some(vars) => self.constant(step, vars).into_iter().map(Term::Known).collect(),
                None => vec![Term::Unknown; step.outputs.len()],
            });
        }
        if step.outputs.iter().any(|&var| program[var].len() > LARGEST_ARRAY) {
            return None;
        }
        let in_steps = |f: &dyn for<'c> Fn(&'c Builder, &[Value<'c>]) -> Vec<Value<'c>>| {
            simplify(&Program::build(&program.types_of(&step.inputs), |builder, x| f(builder, x)))
        };
        match &step.primitive {
            Primitive::Scan(scan) if scan.sweep.mapped => {
                self.run(&in_steps(&|b, x| in_lockstep(b, scan, x).inline(b, x)), x)
            }
            Primitive::Scan(scan) => self.scan(scan, x),
            Primitive::Associative(scan) => self.run(&in_steps(&|b, x| scan.in_order(b, x)), x),
            Primitive::Recurrence(linear) => self.run(&in_steps(&|b, x| linear.in_order(b, x)), x),
            Primitive::Call(call) => {
                let mut results = vec![Term::Unknown; step.outputs.len()];
                for branch in &call.branches {
                    let terms = self.run(branch, call.split(x).1)?;
                    results = results.iter().zip(&terms).map(|(a, b)| self.either(a, b)).collect();
                }
                Some(results)
            }
            Primitive::Reshape(_) => Some(x.to_vec()),
            _ => {
                let result = |&var: &Var| self.rule(program, step, x, &program[var]);
                Some(step.outputs.iter().map(result).collect())
            }
        }
    }

    /// One `result` of a step that runs no program of its own.
    fn rule(&mut self, program: &Program, step: &Step, x: &[Term<'b>], result: &Type) -> Term<'b> {
        let shape = |i: usize| &*program[step.inputs[i]].shape;
        let sets = |i: usize| x[i].sets(&program[step.inputs[i]]);
        // Operand `i`, if each result depends on all its elements along `axes`.
        let along = |this: &mut Self, i: usize, axes: &[usize]| match &x[i] {
            Term::Varying(sets) => {
                Term::Varying(mixed(this.sets, (sets, shape(i)), axes, &result.shape).into())
            }
            _ => Term::Unknown,
        };
        let last = result.shape.len().saturating_sub(1);
        let is_wide = result.shape.iter().filter(|&&length| length >= LONG_AXIS).count() > 1;
        Term::Varying(Rc::new(match (&step.primitive, x) {
            (view, _) if view.is_view() => viewed(view, &sets(0), shape(0)),
            (Primitive::Select, [Term::Known(mask), ..]) if is_wide => {
                let (mask, sides) = (self.integers(*mask), [sets(2), sets(1)]);
                mask.iter().enumerate().map(|(i, &flag)| sides[flag as usize][i]).collect()
            }
            (
                Primitive::Binary(Binary::Mul | Binary::MulAbsorbing),
                [Term::Known(mask), Term::Varying(sets)] | [Term::Varying(sets), Term::Known(mask)],
            ) if is_wide && is_full(*mask) => {
                let pairs = sets.iter().zip(self.integers(*mask).to_vec());
                pairs.map(|(&set, flag)| if flag == 0 { EMPTY } else { set }).collect()
            }
            (Primitive::Check(_), [.., value]) => return self.either(&Term::Unknown, value),
            (primitive, _) if primitive.is_elementwise() => {
                return x.iter().fold(Term::Unknown, |union, term| self.either(&union, term));
            }
            (&Primitive::Concat { axis }, _) => {
                let parts = Vec::from_iter((0..x.len()).map(sets));
                let outer = result.shape[..axis].iter().product();
                joined(&Vec::from_iter(parts.iter().map(|part| &part[..])), outer)
            }
            (Primitive::Reduce(_, axes), _) => reduced(self.sets, &sets(0), shape(0), axes),
            (&Primitive::Gather(indexing), [Term::Varying(table), Term::Known(indices)]) => {
                let indices = self.integers(*indices);
                gathered_positions(indexing, shape(0), &indices).map(|at| table[at]).collect()
            }
            (Primitive::Gather(Indexing { axis, .. }), [_, Term::Unknown]) => {
                return along(self, 0, &[*axis]);
            }
            (
                &(Primitive::Scatter(indexing, _) | Primitive::Update(indexing, _)),
                [array @ .., _, indices @ (Term::Known(_) | Term::Unknown)],
            ) => {
                let updates = if let Term::Known(indices) = indices {
                    let (indices, updates) = (self.integers(*indices), sets(array.len()));
                    let positions = gathered_positions(indexing, &result.shape, &indices);
                    Term::Varying(scattered(self.sets, &updates, positions, result.len()).into())
                } else {
                    along(self, array.len(), &[indexing.axis])
                };
                return array.iter().fold(updates, |union, term| self.either(&union, term));
            }
            (
                Primitive::MatMul { .. },
                [Term::Known(matrix), Term::Varying(sets)]
                | [Term::Varying(sets), Term::Known(matrix)],
            ) if shape(0)[last] >= LONG_AXIS => {
                let ([rows, terms], columns) =
                    ([last - 1, last].map(|a| shape(0)[a]), shape(1)[last]);
                let (flags, is_left) = (self.integers(*matrix), x[1].varies());
                let entry = |at: usize| {
                    let (left, column) = (at / columns * terms, at % columns);
                    let right = at / (rows * columns) * terms * columns + column;
                    let pairs = (0..terms).map(|k| (left + k, right + k * columns));
                    let pairs = pairs.map(|(a, b)| if is_left { (a, b) } else { (b, a) });
                    self.sets.union_of(pairs.filter(|&(a, _)| flags[a] != 0).map(|(_, b)| sets[b]))
                };
                (0..result.len()).map(entry).collect()
            }
            (Primitive::MatMul { .. }, _) => {
                let (left, right) = (along(self, 0, &[last]), along(self, 1, &[last - 1]));
                return self.either(&left, &right);
            }
            (Primitive::Solve(_), _) => {
                let (matrix, right) =
                    (along(self, 0, &[last - 1, last]), along(self, 1, &[last - 1]));
                return self.either(&matrix, &right);
            }
            (Primitive::Fourier(fourier), _) => {
                let [real, imaginary] = [0, 1].map(|i| along(self, i, &[fourier.axis]));
                return self.either(&real, &imaginary);
            }
            _ => {
                let operands = Vec::from_iter((0..x.len()).filter(|&i| x[i].varies()).map(sets));
                let all = operands.iter().flat_map(|sets| sets.iter().copied());
                vec![self.sets.union_of(all); result.len()]
            }
        }))
    }

    /// A loop that reads parts of the tangent one after another is followed round by round. Any other is
    /// run on the union of its rounds, up to a fixed point.
    fn scan(&mut self, scan: &Scan, operands: &[Term<'b>]) -> Option<Vec<Term<'b>>> {
        let (body, length) = (&*scan.body, scan.sweep.length);
        let (first, streams, captured) = scan.split(operands);
        let mut carries = Vec::from_iter(first.iter().map(|x| self.either(&Term::Unknown, x)));
        let types = body.types_of(&body.outputs);
        let row = |stream: &Term, i: usize| match stream {
            Term::Varying(sets) => {
                let len = sets.len() / length;
                Term::Varying(sets[i * len..][..len].to_vec().into())
            }
            _ => Term::Unknown,
        };
        if streams.iter().any(Term::varies) && length * body.steps.len() <= MOST_STEPS {
            let mut stacks = Vec::from_iter(
                types[scan.carries..].iter().map(|ty| vec![EMPTY; length * ty.len()]),
            );
            for i in (0..length).map(|i| if scan.sweep.reverse { length - 1 - i } else { i }) {
                let rows = streams.iter().map(|stream| row(stream, i));
                let inputs = carries.into_iter().chain(rows).chain(captured.iter().cloned());
                carries = self.run(body, &Vec::from_iter(inputs))?;
                for (stack, term) in stacks.iter_mut().zip(carries.split_off(scan.carries)) {
                    if let Term::Varying(sets) = term {
                        stack[i * sets.len()..][..sets.len()].copy_from_slice(&sets);
                    }
                }
                carries = carries.iter().map(|x| self.either(&Term::Unknown, x)).collect();
            }
            carries.extend(stacks.into_iter().map(|sets| Term::Varying(sets.into())));
            return Some(carries);
        }
        let rows = Vec::from_iter(streams.iter().map(|stream| match stream {
            Term::Varying(sets) => {
                Term::Varying(reduced(self.sets, sets, &[length, sets.len() / length], &[0]).into())
            }
            _ => Term::Unknown,
        }));
        for round in 0.. {
            let mut results = self.run(body, &[&carries[..], &rows, captured].concat())?;
            let stacks = results.split_off(scan.carries);
            let grown =
                Vec::from_iter(carries.iter().zip(&results).map(|(a, b)| self.either(a, b)));
            let is_same = |i: usize| carries[i].sets(&types[i]) == grown[i].sets(&types[i]);
            if (0..scan.carries).all(is_same) || round + 1 >= length {
                let repeated = stacks.into_iter().map(|term| match term {
                    Term::Varying(sets) => Term::Varying(Rc::new(
                        repeat_n(sets.iter().copied(), length).flatten().collect(),
                    )),
                    _ => Term::Unknown,
                });
                return Some(grown.into_iter().chain(repeated).collect());
            }
            let widened = |i: usize| match round < MOST_ROUNDS || is_same(i) {
                true => grown[i].clone(),
                false => Term::Varying(vec![EVERYTHING; types[i].len()].into()),
            };
            carries = (0..scan.carries).map(widened).collect();
        }
        None
    }

    /// The union of two terms of one shape, whose values are forgotten.
    fn either(&mut self, a: &Term<'b>, b: &Term<'b>) -> Term<'b> {
        match (a, b) {
            (Term::Varying(a), Term::Varying(b)) if !Rc::ptr_eq(a, b) => Term::Varying(Rc::new(
                a.iter().zip(b.iter()).map(|(&a, &b)| self.sets.union(a, b)).collect(),
            )),
            (varying @ Term::Varying(_), _) | (_, varying @ Term::Varying(_)) => varying.clone(),
            _ => Term::Unknown,
        }
    }

    fn constant(&mut self, step: &Step, operands: Vec<Var>) -> Vec<Value<'b>> {
        let builder = self.constants;
        let push = |(primitive, vars): &(Primitive, Vec<Var>)| {
            let operands = Vec::from_iter(vars.iter().map(|&var| builder.value(var)));
            builder.at(step.source, || builder.push(primitive.clone(), &operands))
        };
        self.known.entry((step.primitive.clone(), operands)).or_insert_with_key(push).clone()
    }

    /// The elements of a list of indices. Of anything else, 0 for each zero and 1 for the rest.
    fn integers(&mut self, constant: Value<'b>) -> Rc<[i32]> {
        let compute = || {
            let integers = match constant.dtype() {
                DType::I32 | DType::Bool => constant.cast(DType::I32),
                _ => (!constant.equal(0.0)).cast(DType::I32),
            };
            let (inputs, leaves): (Vec<_>, Vec<_>) = self.sources.iter().cloned().unzip();
            let (types, steps) = (self.constants.types(), self.constants.steps());
            let (program, used) =
                Program::extract(&types, &inputs, &*steps, &[integers.var]).pruned_after(0);
            let results = or_fail(untraced(|| Function::of(program).call(&kept(&leaves, &used))));
            let site = self.constants.source().site;
            or_fail(results[0].read(Purpose::Compute, site, |data| i32::view(data).into()))
        };
        self.computed.entry(constant.var).or_insert_with(compute).clone()
    }
}

/// Whether a constant is more than a repeated row or column, so that its zeros may form a pattern.
fn is_full(constant: Value) -> bool {
    match constant.definition() {
        Some((Primitive::Broadcast(_), Some(operand))) => {
            operand.shape().iter().filter(|&&length| length >= LONG_AXIS).count() > 1
        }
        _ => true,
    }
}
