//! Operators made of others. Each is a plain closure, so the parts fuse into one program.

use super::{Operator, Order, Slot};
use crate::array::{Array, Float, stack};
use crate::compile::simplify;
use crate::complex::Complex;
use crate::control::checkpoint;
use crate::custom::copy;
use crate::error::{Error, blaming, fail, user_site, wrong_shape};
use crate::hi::{HiType, Lower, flatten};
use crate::ir::{Program, Shape};
use crate::run::{Closure, apply};
use crate::transform::trace_function;
use crate::unit::Unit;

/// A real or a complex array of floats. This trait is sealed.
pub trait Dense: Shaped {}
impl<T: Shaped> Dense for T {}

pub trait Shaped: Sized {
    fn reshaped(&self, shape: &[usize]) -> Self;
    fn stacked(axis: usize, pair: [&Self; 2]) -> Self;
    fn unstacked(&self, axis: usize) -> [Self; 2];
}

macro_rules! shaped {
    ($($Array:ty, $stack:path;)*) => {$(
        impl<E: Float, U: Unit> Shaped for $Array {
            fn reshaped(&self, shape: &[usize]) -> Self {
                self.reshape(shape)
            }

            fn stacked(axis: usize, pair: [&Self; 2]) -> Self {
                $stack(axis, pair)
            }

            fn unstacked(&self, axis: usize) -> [Self; 2] {
                if self.shape().get(axis) != Some(&2) {
                    wrong_shape("stack_inputs", &[self.shape()], format!("axis {axis} must have length 2"));
                }
                [0, 1].map(|i| self.index_axis(axis, i))
            }
        }
    )*};
}
shaped! {
    Array<E, U>, stack;
    Complex<Array<E, U>>, Complex::stack;
}

/// Where a combinator takes two slots, the first is taken out, and the second names one of the
/// arguments that remain.
impl<X: HiType + 'static, Y: HiType + 'static> Operator<X, Y> {
    /// This after `before`, whose mistakes are put down to the caller's line.
    #[track_caller]
    fn with_inputs<W: HiType + 'static>(
        &self,
        before: impl Fn(W) -> X + Send + Sync + 'static,
    ) -> Operator<W, Y> {
        let site = user_site();
        Operator::new(move |w| blaming(site, || before(copy(w)))).chain(self)
    }

    #[track_caller]
    fn with_outputs<Z: HiType + 'static>(
        &self,
        after: impl Fn(Y) -> Z + Send + Sync + 'static,
    ) -> Operator<X, Z> {
        let site = user_site();
        self.chain(&Operator::new(move |y| blaming(site, || after(copy(y)))))
    }

    /// This, and then `next`.
    pub fn chain<Z: HiType + 'static>(&self, next: &Operator<Y, Z>) -> Operator<X, Z> {
        super::chain::chained(self, next)
    }

    /// One `output` of this goes into one `input` of `next`. The inputs and the outputs are pairs:
    /// what remains of this operator's, and then of the other's.
    #[track_caller]
    pub fn chain_into<W, Z, O, I>(
        &self,
        output: O,
        next: &Operator<W, Z>,
        input: I,
    ) -> Operator<(X, I::Rest), (O::Rest, Z)>
    where
        W: HiType + 'static,
        Z: HiType + 'static,
        O: Slot<Y>,
        I: Slot<W, Item = O::Item>,
    {
        let own = self.with_outputs(move |y| output.take(y));
        let next = next.with_inputs(move |(passed, others)| input.put(passed, others));
        Operator::new(move |(x, others): &(X, I::Rest)| {
            let (passed, kept) = own(x);
            (kept, next(&(passed, copy(others))))
        })
    }

    /// The two side by side.
    pub fn combine<W: HiType + 'static, Z: HiType + 'static>(
        &self,
        other: &Operator<W, Z>,
    ) -> Operator<(X, W), (Y, Z)> {
        let (own, other) = (self.clone(), other.clone());
        Operator::new(move |(x, w)| (own(x), other(w)))
    }

    /// One `output` goes into one `input` of the same operator, and both are gone. What passes between
    /// them has the structure and shapes of `like`.
    ///
    /// If that output depends on that input, calling the result is an error.
    #[track_caller]
    pub fn link<O, I>(&self, output: O, input: I, like: &O::Item) -> Operator<I::Rest, O::Rest>
    where
        O: Slot<Y>,
        I: Slot<X, Item = O::Item>,
    {
        let (at, (linked, stand_ins)) = (user_site(), flatten(like));
        let open = self.with_inputs(move |(item, rest)| input.put(item, rest));
        let open = open.with_outputs(move |y| output.take(y));
        Operator::new(move |rest: &I::Rest| {
            let (arguments, leaves) =
                flatten(&(linked.raise::<I::Item>(stand_ins.clone()), copy(rest)));
            let (Closure { program, captured }, results) =
                trace_function("link", &*open, &arguments);
            let (passed, kept) = results.zeros::<(O::Item, O::Rest)>();
            blaming(at, || linked.expect("link", &flatten(&passed).0));

            let n = stand_ins.len();
            let first = Program::extract(
                &program.types,
                &program.inputs,
                &program.steps,
                &program.outputs[..n],
            )
            .pruned();
            if simplify(&first).pruned_after(0).1[..n].contains(&true) {
                let problem =
                    "would make a cycle: the output depends on the input that it is to feed";
                fail(Error::Argument { operation: "link", problem: problem.into(), at });
            }
            flatten(&kept).0.raise(apply(leaves.iter().chain(&captured), |builder, x| {
                program.inline(builder, &[&first.inline(builder, x), &x[n..]].concat()).split_off(n)
            }))
        })
    }

    /// The `input` is gone, and takes the value of the `source` instead.
    #[track_caller]
    pub fn duplicate<I, S>(&self, input: I, source: S) -> Operator<I::Rest, Y>
    where
        I: Slot<X>,
        S: Slot<I::Rest, Item = I::Item>,
    {
        self.with_inputs(move |rest| input.put(source.take(copy(&rest)).0, rest))
    }

    /// The `input` is gone, and always has this `value`.
    #[track_caller]
    pub fn fix<I: Slot<X>>(&self, input: I, value: &I::Item) -> Operator<I::Rest, Y> {
        let (layout, leaves) = flatten(value);
        self.with_inputs(move |rest| input.put(layout.raise(leaves.clone()), rest))
    }

    /// Input `i` of the result is input `order[i]` of this.
    #[track_caller]
    pub fn permute_inputs<P: Order<X>>(&self, order: P) -> Operator<P::Permuted, Y> {
        self.with_inputs(move |permuted| order.restore(permuted))
    }

    /// Output `i` of the result is output `order[i]` of this.
    #[track_caller]
    pub fn permute_outputs<P: Order<Y>>(&self, order: P) -> Operator<X, P::Permuted> {
        self.with_outputs(move |y| order.permute(y))
    }

    /// The `second` input is gone, and the `first` holds both, in their order, along a new `axis`.
    #[track_caller]
    pub fn stack_inputs<B, A>(&self, second: B, first: A, axis: usize) -> Operator<B::Rest, Y>
    where
        B: Slot<X, Item: Dense>,
        A: Slot<B::Rest, Item = B::Item>,
    {
        self.with_inputs(move |inputs| {
            let (both, rest) = first.take(inputs);
            let [a, b] = both.unstacked(axis);
            second.put(b, first.put(a, rest))
        })
    }

    /// The `second` output is gone, and the `first` holds both, in their order, along a new `axis`.
    #[track_caller]
    pub fn stack_outputs<B, A>(&self, second: B, first: A, axis: usize) -> Operator<X, B::Rest>
    where
        B: Slot<Y, Item: Dense>,
        A: Slot<B::Rest, Item = B::Item>,
    {
        self.with_outputs(move |outputs| {
            let (b, rest) = second.take(outputs);
            let (a, rest) = first.take(rest);
            first.put(Shaped::stacked(axis, [&a, &b]), rest)
        })
    }

    /// The `input` may have any shape with the right number of elements. This operator gets `shape`.
    #[track_caller]
    pub fn reshape_input<I: Slot<X, Item: Dense>>(
        &self,
        input: I,
        shape: impl AsRef<[usize]>,
    ) -> Self {
        self.with_inputs(reshaping(input, shape.as_ref().into()))
    }

    /// The `output` has this `shape`.
    #[track_caller]
    pub fn reshape_output<O: Slot<Y, Item: Dense>>(
        &self,
        output: O,
        shape: impl AsRef<[usize]>,
    ) -> Self {
        self.with_outputs(reshaping(output, shape.as_ref().into()))
    }

    /// The same, but its derivatives keep only its inputs, and run it again.
    pub fn checkpoint(&self) -> Self {
        let own = self.clone();
        Self::new(move |x| checkpoint(|| own(x)))
    }
}

fn reshaping<T: Lower, S: Slot<T, Item: Dense>>(slot: S, shape: Shape) -> impl Fn(T) -> T {
    move |whole| {
        let (item, rest) = slot.take(whole);
        slot.put(item.reshaped(&shape), rest)
    }
}
