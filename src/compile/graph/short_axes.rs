//! Short axes are written out, so that an array of 3-vectors becomes three arrays of numbers:
//!
//! ```text
//! x / √(Σ x², along the short axis)   →   r = √(x₀² + x₁² + x₂²);  concat(x₀ / r, x₁ / r, x₂ / r)
//! ```
//!
//! Arrays of shapes [N], [N, 3] and [N, 2, 3] then all have N lanes, and can share one kernel. It is done
//! to each connected set of steps that would otherwise be cut into several kernels.

use super::simplify;
use crate::compile::access::{along, offsets};
use crate::compile::fuse::rematerialisation::rematerialisable;
use crate::compile::kernel::lower;
use crate::compile::schedule::lanes::Lanes;
use crate::compile::{Affine, Target, Threshold};
use crate::ir::{Axes, Builder, Primitive, Program, Shape, Step, Type, Value, Var, strides};
use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

/// An axis up to this long fills less than two vectors.
const TINY_AXIS: Threshold = Threshold { usual: 7, small: 3 };
/// One up to this long is written out with those, if something slices it or sums along it.
const SHORT_AXIS: Threshold = Threshold { usual: 16, small: 4 };
/// With fewer lanes than this, a few more kernels cost less than compiling the longer code.
const LEAST_LANES: Threshold = Threshold { usual: 64, small: 5 };
/// The most parts of one array, so that a kernel has room to wait for those of several at once.
const MOST_PARTS: usize = 192;
/// The same for all the arrays of one connected set.
const MOST_STEPS: usize = 1 << 14;
/// Code that is too long for one kernel stores the parts where it is cut, which does not pay if there are more.
const MOST_STORED_PARTS: usize = 64;

/// `None` if it changes nothing. A loop that one kernel can run has its own way to write axes out.
pub(crate) fn write_out_short_axes(program: &Program, target: &Target) -> Option<Program> {
    let mut program = Cow::Borrowed(program);
    for position in 0..program.steps.len() {
        let primitive = &program.steps[position].primitive;
        if matches!(primitive, Primitive::Scan(scan) if Lanes::of(scan).is_some_and(|lanes| lanes.are_light()))
        {
            continue;
        }
        let inner: Vec<_> =
            primitive.programs().iter().map(|inner| write_out_short_axes(inner, target)).collect();
        for (number, inner) in inner.into_iter().enumerate() {
            inner.into_iter().for_each(|inner| {
                program.to_mut().steps[position].primitive.programs_mut()[number] = Arc::new(inner)
            });
        }
    }
    let splitter = Splitter::new(&program, target);
    (splitter.is_some() || matches!(program, Cow::Owned(_))).then(|| {
        simplify(&Program::build(&program.types_of(&program.inputs), |builder, inputs| {
            match &splitter {
                Some(splitter) => splitter.rewrite(builder, inputs),
                None => program.inline(builder, inputs),
            }
        }))
    })
}

struct Splitter<'p> {
    program: &'p Program,
    /// For each variable, the lengths of its short axes, and 1 for each other axis.
    short: Vec<Shape>,
    /// For each variable, whether it is computed part by part.
    is_split: Vec<bool>,
}

/// An array, and its parts in row-major order if it was computed so. Each has length 1 along the short axes.
#[derive(Clone)]
struct Parted<'b> {
    whole: Value<'b>,
    parts: Option<Rc<[Value<'b>]>>,
}

/// What a connected set of steps amounts to, once it is written out.
#[derive(Clone, Copy, Default)]
struct Totals {
    /// The steps at which it would otherwise be cut into kernels.
    cuts: usize,
    parts: usize,
    instructions: usize,
    /// The most parts of an array that it computes.
    widest: usize,
}

impl Totals {
    fn joined(self, other: Self) -> Self {
        Self {
            cuts: self.cuts + other.cuts,
            parts: self.parts + other.parts,
            instructions: self.instructions + other.instructions,
            widest: self.widest.max(other.widest),
        }
    }
}

impl<'p> Splitter<'p> {
    /// `None` if no step is worth splitting.
    fn new(program: &'p Program, target: &Target) -> Option<Self> {
        let may_cut = |step: &Step| {
            matches!(step.primitive, Primitive::Reduce(..) | Primitive::Concat { .. })
        };
        let has_tiny_axis = |ty: &Type| {
            ty.len() >= LEAST_LANES.get()
                && ty.shape.iter().any(|length| (2..=TINY_AXIS.get()).contains(length))
        };
        if !program.steps.iter().any(may_cut) || !program.types.iter().any(has_tiny_axis) {
            return None;
        }
        let (axes, count) = (Axes::of_program(program), program.types.len());
        let short = |var: Var| {
            let lengths = program[var].shape.iter().enumerate();
            let most = |axis| {
                if axes.is_mixed((0, var), axis) { SHORT_AXIS.get() } else { TINY_AXIS.get() }
            };
            lengths.map(|(axis, &length)| if length <= most(axis) { length } else { 1 }).collect()
        };
        let mut splitter = Self {
            program,
            short: (0..count as u32).map(Var).map(short).collect(),
            is_split: vec![false; count],
        };

        // A union-find over the results of the steps that can be split. Each root has the totals of its set.
        let (mut parents, mut totals) = (Vec::from_iter(0..count), vec![Totals::default(); count]);
        let mut is_computed = vec![false; count];
        let root = |parents: &mut [usize], mut var: usize| {
            while parents[var] != var {
                (parents[var], var) = (parents[parents[var]], parents[var]);
            }
            var
        };
        // A function of all pairs is never stored anyway, and its sums have their own way to share a kernel.
        let is_rematerialised = rematerialisable(program);
        let is_of_pairs = |var: &Var| {
            is_rematerialised[var.index()]
                && splitter.long(*var).iter().filter(|&&length| length > 1).count() > 1
        };
        let suits = |step: &&Step| {
            splitter.can_split(step) && !step.inputs.iter().chain(&step.outputs).any(is_of_pairs)
        };
        for step in program.steps.iter().filter(suits).collect::<Vec<_>>() {
            let result = step.outputs[0].index();
            splitter.is_split[result] = true;
            is_computed[result] = !step.primitive.is_view() || is_computed[step.inputs[0].index()];
            totals[result] = splitter.totals(step, &is_computed);
            for operand in step.inputs.iter().filter(|operand| splitter.is_split[operand.index()]) {
                let other = root(&mut parents, operand.index());
                if other != result {
                    parents[other] = result;
                    totals[result] = totals[result].joined(totals[other]);
                }
            }
        }
        // Where kernels must be short, longer code would only be cut elsewhere.
        let most = MOST_STEPS.min(4 * target.loop_instructions);
        for var in 0..count {
            let Totals { cuts, parts, instructions, widest } = totals[root(&mut parents, var)];
            let stores_much = instructions > target.instructions && widest > MOST_STORED_PARTS;
            splitter.is_split[var] &= cuts >= 2 && parts <= most && !stores_much;
        }
        splitter.is_split.contains(&true).then_some(splitter)
    }

    fn totals(&self, step: &Step, is_computed: &[bool]) -> Totals {
        let (cuts, parts) = (self.cuts(step, is_computed).into(), self.parts(step.outputs[0]));
        let (operand, dtype) =
            (step.inputs[0], self.program[step.inputs[step.inputs.len() - 1]].dtype);
        let instructions = match step.primitive {
            Primitive::Reduce(..) => self.parts(operand),
            ref primitive if primitive.is_elementwise() => {
                parts * lower::cost(primitive, dtype, step.inputs.len())
            }
            _ => 0,
        };
        Totals { cuts, parts, instructions, widest: if instructions > 0 { parts } else { 0 } }
    }

    fn parts(&self, var: Var) -> usize {
        self.short[var.index()].iter().product()
    }

    /// The shape of each part.
    fn long(&self, var: Var) -> Shape {
        self.program[var]
            .shape
            .iter()
            .zip(&self.short[var.index()])
            .map(|(length, short)| length / short.max(&1))
            .collect()
    }

    /// Whether each part of a step's result can be made from whole parts of its operands.
    fn can_split(&self, step: &Step) -> bool {
        let (Some(&operand), result) = (step.inputs.first(), step.outputs[0]) else { return false };
        let (from, to) = (self.long(operand), self.long(result));
        let is_short = |var: Var, axis: usize| self.long(var)[axis] == 1;
        let lanes = from.iter().product::<usize>().max(to.iter().product());
        let is_small = step
            .inputs
            .iter()
            .chain([&result])
            .all(|&var| (1..=MOST_PARTS).contains(&self.parts(var)));
        let long_axes = |var: Var| {
            Vec::from_iter(
                self.long(var)
                    .into_iter()
                    .zip(strides(&self.program[var].shape))
                    .filter(|&(length, _)| length > 1),
            )
        };
        lanes >= LEAST_LANES.get()
            && is_small
            && match step.primitive {
                Primitive::Broadcast(_) | Primitive::Permute(_) | Primitive::Reduce(..) => true,
                Primitive::Reshape(_) => long_axes(operand) == long_axes(result),
                Primitive::Slice(slice) => {
                    is_short(operand, slice.axis) == is_short(result, slice.axis)
                }
                Primitive::Concat { axis } => {
                    step.inputs.iter().all(|&part| is_short(part, axis) == is_short(result, axis))
                }
                ref other => other.is_elementwise(),
            }
    }

    /// Whether a step would end a kernel, because it changes the length of a tiny axis.
    fn cuts(&self, step: &Step, is_computed: &[bool]) -> bool {
        let [from, to] = [step.inputs[0], step.outputs[0]].map(|var| &self.program[var].shape);
        let is_tiny = |length: usize| (2..=TINY_AXIS.get()).contains(&length);
        match &step.primitive {
            Primitive::Reduce(_, axes) => axes.iter().all(|&axis| is_tiny(from[axis])),
            &Primitive::Concat { axis } => is_tiny(to[axis]),
            Primitive::Broadcast(_) => {
                is_computed[step.inputs[0].index()]
                    && from.iter().zip(to).all(|(from, &to)| *from == to || is_tiny(to))
            }
            _ => false,
        }
    }

    fn rewrite<'b>(&self, builder: &'b Builder, inputs: &[Value<'b>]) -> Vec<Value<'b>> {
        let whole = |whole| Parted { whole, parts: None };
        let outputs = self.program.rewrite(
            builder,
            &Vec::from_iter(inputs.iter().copied().map(whole)),
            |step, x| {
                if !self.is_split[step.outputs[0].index()] {
                    let operands: Vec<_> = x.iter().map(|x| x.whole).collect();
                    return builder
                        .push(step.primitive.clone(), &operands)
                        .into_iter()
                        .map(whole)
                        .collect();
                }
                let operands = step.inputs.iter().zip(x).map(|(var, x)| {
                    x.parts.clone().unwrap_or_else(|| cut(x.whole, &self.short[var.index()]).into())
                });
                let parts = self.step(builder, step, &Vec::from_iter(operands));
                // A view of a whole array is better left as one, in case the whole is needed.
                let whole = match step.primitive.is_view() {
                    true => builder.apply(step.primitive.clone(), &[x[0].whole]),
                    false => joined(&parts, &self.short[step.outputs[0].index()]),
                };
                vec![Parted { whole, parts: Some(parts.into()) }]
            },
        );
        outputs.iter().map(|output| output.whole).collect()
    }

    /// The parts of a step's result, from those of its operands.
    fn step<'b>(&self, builder: &'b Builder, step: &Step, x: &[Rc<[Value<'b>]>]) -> Vec<Value<'b>> {
        let (from, to) =
            (&self.short[step.inputs[0].index()], &self.short[step.outputs[0].index()]);
        let (long, layout, count) =
            (self.long(step.outputs[0]), Affine::row_major(from), self.parts(step.outputs[0]));
        let picked = |extents: &[usize], map: Affine| {
            Vec::from_iter(offsets(extents, &map).into_iter().map(|part| x[0][part as usize]))
        };
        match &step.primitive {
            Primitive::Reshape(_) => x[0].iter().map(|part| part.reshape(&long)).collect(),
            Primitive::Broadcast(_) => {
                let map = Affine::new(
                    0,
                    (0..from.len()).map(|axis| layout.stride(axis) * isize::from(from[axis] > 1)),
                );
                picked(to, map).iter().map(|part| part.broadcast(&long)).collect()
            }
            Primitive::Permute(axes) => picked(to, along(from, axes.iter().copied()))
                .iter()
                .map(|part| part.permute(axes))
                .collect(),
            Primitive::Slice(slice) if long[slice.axis] == 1 => {
                let stride = layout.stride(slice.axis);
                picked(
                    to,
                    layout
                        .plus(slice.step - 1, &Affine::along(slice.axis, stride))
                        .shifted(slice.start as isize * stride),
                )
            }
            &Primitive::Concat { axis } if long[axis] == 1 => {
                let rows: usize = to[..axis].iter().product();
                let row = |row: usize| {
                    x.iter().flat_map(move |parts| {
                        &parts[row * parts.len() / rows..][..parts.len() / rows]
                    })
                };
                (0..rows).flat_map(row).copied().collect()
            }
            Primitive::Reduce(reduction, axes) => {
                let order: Shape = (0..from.len())
                    .filter(|axis| !axes.contains(axis))
                    .chain(axes.iter().copied())
                    .collect();
                let terms = picked(
                    &Shape::from_iter(order.iter().map(|&axis| from[axis])),
                    along(from, order.iter().copied()),
                );
                let total = |terms: &[Value<'b>]| {
                    let total = terms[1..]
                        .iter()
                        .fold(terms[0], |total, &term| total.binary(reduction.op(), term));
                    let long_axes: Shape =
                        axes.iter().copied().filter(|&axis| total.shape()[axis] > 1).collect();
                    total.reduce(*reduction, &long_axes).reshape(&long)
                };
                terms.chunks(terms.len() / count).map(total).collect()
            }
            other => (0..count)
                .map(|part| {
                    builder.apply(other.clone(), &Vec::from_iter(x.iter().map(|parts| parts[part])))
                })
                .collect(),
        }
    }
}

/// The parts of an array whose short axes have these `lengths`.
fn cut<'b>(whole: Value<'b>, lengths: &[usize]) -> Vec<Value<'b>> {
    lengths.iter().enumerate().filter(|(_, length)| **length > 1).fold(
        vec![whole],
        |parts, (axis, &length)| {
            parts
                .iter()
                .flat_map(|part| (0..length).map(move |position| part.narrow(axis, position, 1)))
                .collect()
        },
    )
}

/// The inverse of [`cut`].
fn joined<'b>(parts: &[Value<'b>], lengths: &[usize]) -> Value<'b> {
    let join = |parts: Vec<Value<'b>>, (axis, &length): (usize, &usize)| {
        parts.chunks(length).map(|row| Value::concat(row, axis)).collect()
    };
    lengths.iter().enumerate().rev().fold(parts.to_vec(), join)[0]
}
