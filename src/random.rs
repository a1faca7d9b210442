//! Random arrays, as pure functions of a key.

use crate::array::{Array, Element, Float, Integer, Operand, check_indexed, check_size};
use crate::composite::{normal, threefry, uniform};
use crate::error::{wrong_argument, wrong_shape};
use crate::hi::{Arrange, Labels, Lower, without_tangent};
use crate::ir::{DType, Value};
use crate::run::{Leaf, apply_one};
use std::ops::Range;

/// The source of random arrays. The same key gives the same numbers, on every device.
///
/// So use each key once, and make new ones with [`split`](Self::split) and
/// [`fold_in`](Self::fold_in). A key is an ordinary value: pass it to `jit`, carry it through a
/// loop, or keep it in a struct.
///
/// ```
/// use covector::{Array, Key, iterate};
///
/// let step = |key: &Key| {
///     let [next, own] = key.split();
///     (next, own.normal::<f64>([]))
/// };
/// let (_, noise) = iterate(step, &Key::new(7), 10_000);
/// assert!((noise.std().item() - 1.0).abs() < 0.03);
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Key(Array<i32>);

/// The second word of the counter, which keeps the uses of one key apart.
#[derive(Clone, Copy)]
enum Purpose {
    Uniform,
    Radius,
    Angle,
    Integers,
    Split,
    FoldLow,
    FoldHigh,
}

fn hash<'b>(key: [Value<'b>; 2], purpose: Purpose, counter: Value<'b>) -> [Value<'b>; 2] {
    threefry(key, [counter, counter.builder.index(purpose as usize)])
}

fn stacked(words: [Value; 2]) -> Value {
    Value::concat(&words.map(|word| word.insert_axis(word.rank())), words[0].rank())
}

impl Key {
    /// The key for a seed.
    pub fn new(seed: u64) -> Self {
        Self(Array::from([(seed >> 32) as i32, seed as i32]))
    }

    /// Independent keys: `let [a, b] = key.split();`.
    #[track_caller]
    pub fn split<const N: usize>(&self) -> [Self; N] {
        let keys = self.split_stacked(N).0;
        std::array::from_fn(|i| Self(keys.index_axis(0, i)))
    }

    /// The same keys as [`split`](Self::split), along a leading axis for `vmap` or `scan`.
    #[track_caller]
    pub fn split_stacked(&self, count: usize) -> Self {
        Self(
            self.draw("split", &[count], |key, counter| {
                stacked(hash(key, Purpose::Split, counter))
            }),
        )
    }

    /// An independent key for each value of an integer, such as the number of a step.
    #[track_caller]
    pub fn fold_in<I: Integer>(&self, number: impl Operand<I>) -> Self {
        let number = number.to_leaf(I::DTYPE);
        if !number.shape().is_empty() {
            wrong_shape("fold_in", &[number.shape()], "it takes one number; use `vmap` for more");
        }
        Self(Array::from_leaf(apply_one([self.single("fold_in"), &number], |[key, number]| {
            let low = number.cast(DType::I32);
            let high = match number.dtype() {
                DType::I32 => low.full_like(0.0),
                wide => ((number - low.cast(wide)) / 2_f64.powi(32)).cast(DType::I32),
            };
            stacked(hash(
                hash([key.row(0), key.row(1)], Purpose::FoldLow, low),
                Purpose::FoldHigh,
                high,
            ))
        })))
    }

    /// Uniform in [0, 1).
    #[track_caller]
    pub fn uniform<E: Float>(&self, shape: impl AsRef<[usize]>) -> Array<E> {
        self.draw("uniform", shape.as_ref(), |key, counter| {
            uniform(hash(key, Purpose::Uniform, counter), E::DTYPE)
        })
    }

    /// Normal, with mean 0 and deviation 1. Devices agree as closely as their `log1p` and `cos` do.
    #[track_caller]
    pub fn normal<E: Float>(&self, shape: impl AsRef<[usize]>) -> Array<E> {
        self.draw("normal", shape.as_ref(), |key, counter| {
            normal(
                hash(key, Purpose::Radius, counter),
                hash(key, Purpose::Angle, counter),
                E::DTYPE,
            )
        })
    }

    /// Uniform over a range of integers, with a bias below one part in 2³⁰.
    #[track_caller]
    pub fn integers(&self, shape: impl AsRef<[usize]>, range: Range<i32>) -> Array<i32> {
        if range.is_empty() {
            wrong_argument("integers", format!("got the empty range {range:?}"));
        }
        let bits: Array<i64> = self.draw("integers", shape.as_ref(), |key, counter| {
            let [high, low] =
                hash(key, Purpose::Integers, counter).map(|word| word.cast(DType::I64));
            high * 2_f64.powi(32) + low
        });
        let (start, end) = (i64::from(range.start), i64::from(range.end));
        (bits.remainder(end - start) + start).cast()
    }

    /// What `f` makes of the key's words and the position of each element.
    #[track_caller]
    fn draw<E: Element>(
        &self,
        operation: &'static str,
        shape: &[usize],
        f: impl for<'b> FnOnce([Value<'b>; 2], Value<'b>) -> Value<'b>,
    ) -> Array<E> {
        check_size(operation, shape);
        let count = shape.iter().product();
        check_indexed(operation, shape, count);
        Array::from_leaf(apply_one([self.single(operation)], |[key]| {
            f([key.row(0), key.row(1)], key.builder.iota(count).reshape(shape))
        }))
    }

    #[track_caller]
    fn single(&self, operation: &'static str) -> &Leaf {
        if self.0.ndim() != 1 {
            let stack = &self.0.shape()[..self.0.ndim().saturating_sub(1)];
            wrong_shape(
                operation,
                &[stack],
                "it takes one key; use `vmap` or `scan` on a stack of them",
            );
        }
        self.0.leaf()
    }
}

impl Lower for Key {
    type Meta = ();

    fn lower(&self, leaves: &mut Vec<Leaf>) {
        self.0.lower(leaves);
    }

    fn raise((): &(), leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self(Lower::raise(&(), leaves))
    }

    fn label_leaves(&self, labels: &mut Labels) {
        labels.with_features(1, &|labels| self.0.label_leaves(labels));
    }
}

impl Arrange for Key {}

without_tangent!(Key);
