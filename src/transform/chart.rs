//! A function as seen from one point: `step ↦ local(f(x), f(retract(x, step)))`.
//!
//! Every derivative is that of this map at zero, which is between vector spaces whatever `X` and
//! `Y` are.

use crate::array::check_indexed;
use crate::autodiff::{self, Mode, Tangent, applies_slopes, batch, prepare_kinks, transpose};
use crate::error::{blaming, or_fail, user_site};
use crate::hi::{HiType, Layout, Lower, flatten, map_leaves, tangent_layout, with_starts};
use crate::ir::{Builder, DType, Mark, Program, Type, Value};
use crate::run::{Arguments, Closure, Leaf, apply, is_overloading, trace};
use std::ops::Range;

pub(crate) type LayoutOf<T> = Layout<<T as Lower>::Meta>;

type Function<'f, X, Y> = Box<dyn FnOnce(&X) -> Y + 'f>;

/// `A` is whatever else `f` returns, which is not differentiated.
pub(crate) struct Chart<X: HiType, Y: HiType, A: Lower = ()> {
    /// From the step and the captured values, to the outputs and the change in `Y`.
    program: Program,
    pub captured: Vec<Leaf>,
    pub step: LayoutOf<X::Tangent>,
    pub outputs: LayoutOf<(Y, A)>,
    pub change: LayoutOf<Y::Tangent>,
}

/// The step from `y` to itself, where the next `levels` derivatives move only its end.
#[track_caller]
pub(super) fn change<Y: HiType>(y: &Y, levels: u8) -> Y::Tangent {
    map_leaves(y, |value| value.stop_gradient(Some(levels))).local(y)
}

impl<X: HiType, Y: HiType, A: Lower> Chart<X, Y, A> {
    #[track_caller]
    pub fn new(transform: &'static str, f: impl FnOnce(&X) -> (Y, A), x: &X) -> Self {
        Self::boxed(transform, Box::new(f), x)
    }

    /// It is compiled once for each signature, not for each closure.
    #[track_caller]
    fn boxed(transform: &'static str, f: Function<X, (Y, A)>, x: &X) -> Self {
        let site = user_site();
        let step = blaming(site, || tangent_layout(x));
        let (Closure { program, captured }, (outputs, change)) =
            trace(transform, Arguments::Steps, &step.types, |leaves| {
                let results = f(&x.retract(&step.raise(leaves)));
                let ((outputs, values), (change, changes)) =
                    (flatten(&results), flatten(&blaming(site, || change(&results.0, 1))));
                ([values, changes].concat(), (outputs, change))
            });
        Self { program, captured, step, outputs, change }
    }

    /// Whether any step of the function has a result of this type.
    pub fn computes_in(&self, dtype: DType) -> bool {
        self.program.computes_in(dtype)
    }

    /// A program from a tangent and the captured values, to the outputs and the output's tangent.
    #[track_caller]
    pub fn derivative(&self, mode: Mode) -> Program {
        self.untyped().derivative(mode)
    }

    /// Columns or rows of the Jacobian, along a new leading axis.
    ///
    /// In forward mode they are the derivatives of each array of the output, by these `numbers` of
    /// the input. In reverse they are the gradients of these numbers of the output.
    #[track_caller]
    pub fn stacks(&self, mode: Mode, numbers: Range<usize>) -> Vec<Leaf> {
        self.untyped().stacks(mode, numbers)
    }

    fn untyped(&self) -> Untyped<'_> {
        let Self { program, captured, step, outputs, change } = self;
        Untyped {
            program,
            captured,
            step: &step.types,
            outputs: outputs.types.len(),
            change: &change.types,
        }
    }
}

/// A [`Chart`] without its types, so that users' crates need not compile its methods.
struct Untyped<'a> {
    program: &'a Program,
    captured: &'a [Leaf],
    step: &'a [Type],
    /// The number of their arrays.
    outputs: usize,
    change: &'a [Type],
}

impl Untyped<'_> {
    #[track_caller]
    fn derivative(&self, mode: Mode) -> Program {
        let program = prepare_kinks(self.program, self.step.len(), is_overloading());
        let derivative =
            Program::build(&self.program.types_of(&self.program.inputs), |builder, inputs| {
                let (tangent, captured) = inputs.split_at(self.step.len());
                // Adding −0 changes no number, not even the sign of a zero.
                // In the other modes the values are computed before any tangent is known.
                let directions = usize::from(mode == Mode::Forward);
                let origin = tangent
                    .iter()
                    .map(|&step| step.full_like(-0.0).mark(Mark::Active, &[step][..directions]));
                let values: Vec<_> = origin.chain(captured.iter().copied()).collect();
                let mut tangents: Vec<_> = tangent.iter().map(|&step| step.into()).collect();
                tangents.resize(values.len(), Tangent::ZERO);

                let (values, tangents) = autodiff::jvp(builder, &program, &values, &tangents, mode);
                let count = self.outputs;
                let has_slopes = builder.steps().iter().any(|step| applies_slopes(&step.primitive));
                let changes =
                    tangents[count..].iter().zip(&values[count..]).map(|(&tangent, &change)| {
                        let mut dense = tangent.dense(builder, &change.ty());
                        // Under `overload`, the steps to the change would need rules of their own.
                        if has_slopes && !tangent.is_zero() && !is_overloading() {
                            dense = dense.mark(Mark::Output, &[change]);
                        }
                        result(dense, has_slopes && !tangent.is_zero())
                    });
                values[..count].iter().map(|y| y.mark(Mark::Inactive, &[])).chain(changes).collect()
            });
        let derivative = derivative.pruned();
        or_fail(autodiff::check_defined(&derivative));
        derivative
    }

    #[track_caller]
    fn stacks(&self, mode: Mode, numbers: Range<usize>) -> Vec<Leaf> {
        let derivative = self.derivative(mode);
        if mode == Mode::Reverse {
            return self.over_basis(self.change, numbers, &|builder, cotangent, captured| {
                pull_back(builder, &derivative, captured, cotangent).1
            });
        }
        self.over_basis(self.step, numbers, &|builder, tangent, captured| {
            derivative.inline(builder, &[tangent, captured].concat()).split_off(self.outputs)
        })
    }

    /// Stacks the results of `f`, for these unit vectors of a space with arrays of these `types`.
    #[track_caller]
    fn over_basis(&self, types: &[Type], numbers: Range<usize>, f: &LinearFn) -> Vec<Leaf> {
        let inputs: Vec<_> =
            types.iter().chain(self.captured.iter().map(Leaf::ty)).cloned().collect();
        let program = Program::build(&inputs, |builder, inputs| {
            let (vector, captured) = inputs.split_at(types.len());
            f(builder, vector, captured)
        });
        let size = numbers.len();
        check_indexed("jacobian", &[size], size);
        apply(self.captured, |builder, captured| {
            let positions = builder.iota(size);
            let part = |(start, ty): (usize, &Type)| {
                if !numbers.contains(&start) {
                    return builder.full(&ty.stacked(size), 0.0);
                }
                let own = positions.narrow(0, start - numbers.start, ty.len());
                positions.insert_axis(1).equal(own).cast(ty.dtype).reshape(&ty.stacked(size).shape)
            };
            let basis: Vec<_> = with_starts(types).map(part).collect();
            batch(builder, &program.pruned(), &basis, captured, size)
        })
    }
}

/// A tangent or cotangent as it leaves its derivative, with a guard if it `has_slopes` in it.
fn result(tangent: Value, has_slopes: bool) -> Value {
    if has_slopes { tangent.mark(Mark::Guard, &[]).mark(Mark::Inactive, &[]) } else { tangent }
}

/// A function of a vector and of captured values.
type LinearFn<'a> = dyn for<'b> Fn(&'b Builder, &[Value<'b>], &[Value<'b>]) -> Vec<Value<'b>> + 'a;

/// Transposes a program that is linear in all inputs but the last, which are `known`.
///
/// `cotangent` is for its last outputs. Returns the other outputs, and the linear inputs' cotangents.
pub(super) fn pull_back<'b>(
    builder: &'b Builder,
    program: &Program,
    known: &[Value<'b>],
    cotangent: &[Value<'b>],
) -> (Vec<Value<'b>>, Vec<Value<'b>>) {
    let (linear, others) =
        (program.inputs.len() - known.len(), program.outputs.len() - cotangent.len());
    let inputs: Vec<_> =
        std::iter::repeat_n(None, linear).chain(known.iter().copied().map(Some)).collect();
    let zeros = std::iter::repeat_n(Tangent::ZERO, others);
    let cotangents: Vec<_> = zeros.chain(cotangent.iter().map(|&value| value.into())).collect();
    let (outputs, shares) = transpose(builder, program, &inputs, &cotangents);
    let has_slopes = program.steps.iter().any(|step| applies_slopes(&step.primitive));
    let shares = shares.iter().zip(&program.inputs[..linear]).map(|(share, &var)| {
        result(share.dense(builder, &program[var]), has_slopes && !share.is_zero())
    });
    (
        outputs[..others]
            .iter()
            .map(|output| output.expect("no value depends on a tangent"))
            .collect(),
        shares.collect(),
    )
}
