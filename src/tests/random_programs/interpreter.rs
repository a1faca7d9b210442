//! What a recipe computes, written on the public API as a user would write it.

use super::recipe::{Name, Op, Recipe, Step, Transform};
use crate::ndarray::Slice;
use crate::*;

/// No step makes many more elements than this, counting those of the loops and maps around it.
const MOST_ELEMENTS: usize = 600;

impl Recipe {
    pub fn call<E: Float>(&self, x: &[Array<E>]) -> Vec<Array<E>> {
        self.transformed(&self.transforms, x)
    }

    fn transformed<E: Float>(&self, transforms: &[Transform], x: &[Array<E>]) -> Vec<Array<E>> {
        let Some((&outermost, inner)) = transforms.split_last() else {
            let mut scope = Scope { values: (0..).zip(x.to_vec()).collect(), repeats: 1 };
            let last = scope.run(&self.steps);
            return [last]
                .into_iter()
                .chain(self.outputs.iter().map(|&name| scope.get(name)))
                .collect();
        };
        let (x, f) = (&x.to_vec(), &|x: &Vec<Array<E>>| self.transformed(inner, x));
        let directions = |x: &[Array<E>]| Vec::from_iter(x.iter().map(|x| 0.75 - squashed(x)));
        // A Jacobian is of two numbers that sum up the results, by two that move the inputs.
        let probe = |knobs: &Array<E>| {
            let [scale, shift] = [0, 1].map(|i| knobs.index_axis(0, i));
            let y = f(&x.iter().map(|x| x * &scale + &shift).collect());
            stack(0, [y[0].sum(), y.iter().map(|y| y.square().sum()).sum()])
        };
        match outermost {
            Transform::Jvp => <[_; 2]>::from(jvp(f, x, &directions(x))).concat(),
            Transform::Vjp => {
                let (y, pullback) = vjp(f, x);
                [pullback.pull(&directions(&y)), y].concat()
            }
            Transform::Grad => grad(|x| f(x).iter().map(Array::sum).sum::<Array<E>>(), x),
            Transform::Jacfwd => vec![jacfwd(probe, &(0.9 - ramp(2))).into_blocks()],
            Transform::Jacrev => vec![jacrev(probe, &(0.9 - ramp(2))).into_blocks()],
            Transform::Vmap { rows, all } => {
                let (mapped, shared) = x.split_at(if all { x.len() } else { 1 });
                let batch = Vec::from_iter(mapped.iter().map(|x| stretched(x, 0, rows)));
                vmap(|row: &Vec<Array<E>>| f(&[row, shared].concat()), &batch)
            }
        }
    }
}

/// The values that a step may use.
#[derive(Clone)]
struct Scope<E: Float> {
    values: Vec<(Name, Array<E>)>,
    /// How often the loops and maps around it run each step.
    repeats: usize,
}

impl<E: Float> Scope<E> {
    fn get(&self, name: Name) -> Array<E> {
        let found = self.values.iter().find(|(known, _)| *known == name);
        found.or(self.values.last()).expect("there is an input").1.clone()
    }

    /// The last result, or without steps the latest value.
    fn run(&mut self, steps: &[Step]) -> Array<E> {
        for step in steps {
            let [a, b] = step.operands.map(|name| self.get(name));
            let result = if step.op < Op::Pairs {
                self.plain(step, &a, &b)
            } else {
                self.nested(step, &a, &b)
            };
            self.values.push((step.name, result));
        }
        self.get(Name::MAX)
    }

    /// Whether there is room for an array `growth` times as large as `x`.
    fn has_room(&self, x: &Array<E>, growth: usize) -> bool {
        x.ndim() < 4 && x.len().max(1) * growth * self.repeats <= MOST_ELEMENTS
    }

    fn plain(&self, step: &Step, a: &Array<E>, b: &Array<E>) -> Array<E> {
        let (&Step { op, length, .. }, [kind, axis, p, q]) = (step, step.choices);
        match op {
            Op::Function => {
                return [squashed, Array::sin, |x: &Array<E>| -x, Array::tanh][kind % 4](a);
            }
            Op::Arithmetic => {
                let shape = if b.ndim() > a.ndim() { b.shape() } else { a.shape() };
                let [a, b] = [a, b].map(|x| conformed(x, shape));
                return match kind % 6 {
                    0 | 4 => a + b,
                    1 | 5 => a * b,
                    2 => b - a,
                    _ => a / (2.0 + b.square()),
                };
            }
            Op::WithNumber => {
                let number = [0.75, 1.0, -1.25, 0.75, 0.0][p % 5];
                return if kind % 2 == 0 { a + number } else { a * number };
            }
            Op::Host => {
                return a * on_host(
                    |x| x.mapv(f64::cos),
                    &stop_gradient(&a.cast::<f64>()),
                    &a.cast::<f64>(),
                )
                .cast::<E>();
            }
            Op::Mask => return masked(a, b, kind, p),
            Op::Stretch if self.has_room(a, length) => {
                let mut shape = a.shape().to_vec();
                shape.insert(axis % (a.ndim() + 1), length);
                return match kind % 2 {
                    0 => stretched(a, axis % (a.ndim() + 1), length),
                    _ => a.insert_axis(axis % (a.ndim() + 1)).broadcast(shape),
                };
            }
            _ => {}
        }

        let a = &if a.ndim() == 0 { stretched(a, 0, length) } else { a.clone() };
        let (axis, like_a) = (axis % a.ndim(), || conformed(b, a.shape()));
        let (len, along) = (a.shape()[axis], Along::axis(axis));
        let indices = || {
            let listed = (0..length).map(|i| ((i * i * (p % 3) + i + q) % len) as i32);
            Array::<i32>::from_vec([length], listed.collect())
        };
        match op {
            // The gradient of an offset that is added before matrix products and a minimum.
            Op::Extreme | Op::Product if q % 3 == 0 && len > 0 && self.has_room(a, 4) => {
                let matrix = ramp::<E>(4 * len).reshape([len, 4]).sin();
                let rows = stretched(&a.swap_axes(axis, a.ndim() - 1), a.ndim() - 1, 2);
                let loss = |offset: &Array<E>| {
                    let (moved, last) = (&rows + offset, a.ndim());
                    let lowest = untied(&moved.matmul(&matrix), last).min_axis(last);
                    lowest.square().sum() + moved.matmul(matrix.cos()).transpose().sin().sum()
                };
                squashed(&grad(loss, &conformed(b, &[len])))
            }
            Op::Sum if kind % 3 == 0 => a.sum(),
            Op::Sum => a.sum_axis(axis),
            Op::Extreme if len > 0 && kind % 2 == 0 => untied(a, axis).max_axis(axis),
            Op::Extreme if len > 0 => untied(a, axis).min_axis(axis),
            Op::Rearrange => match kind % 5 {
                0 | 1 => a.swap_axes(axis, (axis + 1 + p % 2) % a.ndim()),
                2 => a.flatten(),
                3 if len > 0 => a.reshape([len, a.len() / len]),
                _ => a.reshape(Vec::from_iter(a.shape().iter().copied().filter(|&n| n != 1))),
            },
            Op::Slice if len > 0 && kind % 3 == 0 => a.index_axis(axis, p % len),
            Op::Slice => {
                let start = (p % 3).min(len) as isize;
                a.slice_axis(axis, Slice::new(start, None, [1, -1, 2, -3][q % 4]))
            }
            Op::Join if self.has_room(a, 2) => match kind % 3 {
                0 => concat(axis, [a.clone(), like_a().slice_axis(axis, ..len.min(p % 3))]),
                1 => concat(axis, [like_a(), a.clone()]),
                _ => stack(p % (a.ndim() + 1), [a.clone(), like_a()]),
            },
            Op::Stencil if kind % 3 == 0 => {
                a.roll(axis, 1 + p as isize % 2) * like_a() - a.roll(axis, -1)
            }
            Op::Stencil => {
                let mut widths = vec![(q % 2, 0); a.ndim()];
                widths[axis] = (1, 1 + p % 2);
                let padded = a.pad(widths);
                let shifted = |by: usize| padded.slice_axis(axis, by..by + len);
                shifted(0) + shifted(2) * shifted(1)
            }
            Op::Product if kind % 4 == 0 && a.ndim() < 3 && self.has_room(a, len) => {
                let (diagonal, a) = (conformed(b, &[len]).diag(), a.swap_axes(0, axis));
                if p % 2 == 0 { diagonal.matmul(a) } else { a.transpose().matmul(diagonal) }
            }
            Op::Product if self.has_room(a, length) => {
                let terms = a.shape()[a.ndim() - 1];
                let product = a.matmul(conformed(b, &[terms, length]) + ramp(length));
                (if p % 2 == 0 { product } else { product.transpose() }) / terms.max(1) as f64
            }
            Op::Gather if len > 0 && kind % 3 == 0 => a.take_along_axis(
                axis,
                &untied(&like_a(), axis).argmax_axis(axis).insert_axis(axis),
            ),
            Op::Gather if len > 0 && self.has_room(a, length.div_ceil(len)) => {
                a.take(axis, &indices())
            }
            Op::Scatter if len > 0 && self.has_room(a, length.div_ceil(len)) => {
                let mut shape = a.shape().to_vec();
                shape[axis] = length;
                a.scatter_add(axis, &indices(), conformed(b, &shape))
            }
            Op::Put if len > 0 && self.has_room(a, length.div_ceil(len)) => {
                let mut shape = a.shape().to_vec();
                shape[axis] = length;
                a.put(axis, &indices(), conformed(b, &shape))
            }
            // Arithmetic on short vectors, one for each element.
            Op::Geometry if self.has_room(a, 3) => {
                let (u, v) = (
                    stack(a.ndim(), [a.clone(), like_a(), a * 0.5 + 1.0]),
                    stretched(&like_a(), a.ndim(), 3),
                );
                let unit = &u / (1.0 + u.square().sum_axis(a.ndim())).sqrt().insert_axis(a.ndim());
                let turned = unit.roll(a.ndim(), 1) * v;
                if kind % 2 == 0 { turned.sum_axis(a.ndim()) } else { turned }
            }
            Op::Sort => untied(a, axis).sort(axis),
            Op::Cumulative => {
                let along = if p % 2 == 0 { along } else { along.reversed() };
                let ids = Array::<i32>::from_vec(
                    [len],
                    (0..len).map(|i| ((i * i + q) % 3) as i32).collect(),
                );
                match kind % 5 {
                    0 => a.cumsum(axis),
                    1 => (1.0 + squashed(a)).cumprod(axis),
                    2 => untied(a, axis).cummax(axis),
                    3 => along.associative_scan(|x, y| x + y - x * y, None, &squashed(a)),
                    _ => along.segment_scan(
                        |x, y| x * y,
                        None,
                        &squashed(a),
                        &Segments::from_ids(&ids, 3),
                    ),
                }
            }
            Op::Fourier if len > 0 => {
                let z = Complex::new(a, like_a());
                let z = if kind % 2 == 0 { z.fft([axis]) } else { z.ifft_centred([axis]) };
                (z.re() - 0.5 * z.im()) / len as f64
            }
            Op::Solve if (1..=4).contains(&len) && self.has_room(a, len) => {
                let matrix = squashed(&conformed(a, &[len, len])) + 3.0 * Array::<E>::eye(len);
                matrix.solve(conformed(b, &[len]))
            }
            _ => a.sum_axis(axis),
        }
    }

    /// A step that has a body.
    fn nested(&self, step: &Step, a: &Array<E>, b: &Array<E>) -> Array<E> {
        let (&Step { op, length, name, .. }, [kind, axis, p, q]) = (step, step.choices);
        // The body, for one of `count` runs. Its steps are most likely to use the `second` parameter.
        let body = |first: &Array<E>, second: &Array<E>, count: usize| {
            let mut scope = Self { repeats: self.repeats * count.max(1), ..self.clone() };
            scope.values.extend([(name + 1, first.clone()), (name + 2, second.clone())]);
            scope.run(&step.body)
        };
        // The next state of a loop, which stays bounded.
        let next = |state: &Array<E>, other: &Array<E>, count: usize| {
            0.5 * state + squashed(&conformed(&body(other, state, count), state.shape()))
        };
        match op {
            Op::Iterate if self.has_room(a, length) => {
                let advance = |(u, v): &(Array<E>, Array<E>)| {
                    let second = [u, v, &(v + squashed(u))][p % 3].clone();
                    ((next(u, v, length), second), if q % 2 == 0 { u.clone() } else { u.sum() })
                };
                let ((u, v), rows) =
                    iterate(advance, &(a.clone(), conformed(b, a.shape())), length);
                return if kind % 3 == 0 { rows } else { u + v };
            }
            Op::While => {
                // Under `vmap`, the rows take different numbers of steps.
                let limit = a.sum().less(0.0123).select(Array::scalar(p as i32 % 4), q as i32 % 3);
                let advance = |(u, i): &(Array<E>, Array<i32>)| (next(u, b, 3), i + 1);
                return while_loop(
                    |(_, i)| i.less(&limit),
                    advance,
                    &(a.clone(), Array::scalar(0)),
                )
                .0;
            }
            Op::Branch if kind % 3 == 0 => return checkpoint(|| body(b, a, 1)),
            Op::Branch => {
                let otherwise = || [a.clone(), conformed(b, a.shape())][p % 2].clone();
                return cond(
                    &b.sum().less(0.0123),
                    || conformed(&body(b, a, 1), a.shape()),
                    otherwise,
                );
            }
            Op::Gradient => return squashed(&grad(|a| body(b, a, 2).square().sum(), a)),
            _ => {}
        }

        let a = &if a.ndim() == 0 { stretched(a, 0, length) } else { a.clone() };
        let axis = axis % a.ndim();
        let (len, mut row) = (a.shape()[axis], a.shape().to_vec());
        row.remove(axis);
        let along = if q % 3 == 2 { Along::axis(axis).reversed() } else { Along::axis(axis) };
        match op {
            Op::Pairs if self.has_room(a, length) => {
                let (left, right) = (conformed(a, &[len]), conformed(b, &[length]) + ramp(length));
                let gaps = left.insert_axis(1) - &right;
                let terms = body(&right, &gaps, 1);
                let terms = squashed(&if terms.ndim() > 2 {
                    terms
                } else {
                    conformed(&terms, gaps.shape())
                });
                let terms = if p % 2 == 0 { terms } else { masked(&terms, &gaps, q, 0) };
                match kind % 3 {
                    _ if q % 3 == 0 && !terms.is_empty() => untied(&terms, p % 2).min_axis(p % 2),
                    0 => terms.sum(),
                    1 => terms.sum_axis(1),
                    _ => concat(0, [terms.sum_axis(0).flatten(), terms.sum_axis(1).flatten()]),
                }
            }
            // Like the leaves of a tree: the same steps on each of several small arrays.
            Op::Leaves if len > 0 => {
                let count = 4 + p % 2;
                let leaf =
                    |i: usize| a.slice_axis(axis, (i * (q % 2)) % len..) * (0.3 + 0.1 * i as f64);
                let results = (0..count).map(|i| body(b, &leaf(i).square(), count));
                match kind % 2 {
                    0 => results.map(|y| y.sum()).reduce(|total, y| total + y).expect("a leaf"),
                    _ => concat(0, results.map(|y| y.flatten())),
                }
            }
            // A loop that reads and updates one row of its state on each step, at a position that it carries.
            Op::Update if len > 0 && self.has_room(a, length) => {
                let table = conformed(b, a.shape());
                let advance = |(state, i): &(Array<E>, Array<i32>)| {
                    let (row, entry) = (state.take(axis, i), table.take(axis, i));
                    let change = next(&row, &entry, length);
                    let later = i + (1 + p % 2).min(len) as i32;
                    let wrapped = later.less(len as i32).select(&later, &later - len as i32);
                    let (added, replaced) =
                        (|| state.scatter_add(axis, i, &change), || state.put(axis, i, &change));
                    let changed = match q % 7 {
                        0 | 1 => added(),
                        2 => replaced(),
                        5 => change
                            .sum()
                            .less(0.0123)
                            .select(state, if p % 2 == 0 { added() } else { replaced() }),
                        3 => replaced().put(axis, &wrapped, state.index_axis(axis, 0)),
                        4 => cond(&change.sum().less(0.0123), replaced, || state.clone()),
                        _ => {
                            iterate(
                                |s: &Array<E>| {
                                    (s.put(axis, i, squashed(&s.take(axis, &wrapped))), ())
                                },
                                added(),
                                3,
                            )
                            .0
                        }
                    };
                    // Some read the old state after the new one has been made.
                    let row = if p % 5 == 0 {
                        state.take(axis, &wrapped) * changed.take(axis, i)
                    } else {
                        change
                    };
                    ((changed, wrapped), row)
                };
                let ((state, _), changes) =
                    iterate(advance, &(a.clone(), Array::scalar(0)), length);
                if kind % 3 == 0 { changes } else { state }
            }
            // A loop that reads rows of a captured array, by position or by slicing, and at any depth.
            Op::Lookup if len > 0 => {
                let positions = Array::<i32>::from_vec(
                    [length],
                    (0..length).map(|i| ((i * i + q) % len) as i32).collect(),
                );
                let advance = |state: &Array<E>, i: &Array<i32>| {
                    let taken = || a.take(axis, i);
                    let entry = match kind % 5 {
                        0 => taken(),
                        1 => a.index_axis(axis, p % len) * a.index_axis(axis, q % len),
                        2 => a.swap_axes(0, axis).take(0, i).sum() + taken(),
                        3 => cond(&state.sum().less(0.0123), taken, || state.clone()),
                        _ => iterate(|s: &Array<E>| (squashed(s) * taken(), ()), state, 3).0,
                    };
                    next(state, &entry, length) + entry
                };
                fold(advance, conformed(b, &row), &positions)
            }
            // Loops that end at different steps, some of them in a branch, and some with a table of their own.
            Op::Ensemble => {
                let member = |x: &Array<E>| {
                    let limit =
                        x.sum().less(0.0123).select(Array::scalar(p as i32 % 4), q as i32 % 3);
                    let advance = |(u, seen, i): &(Array<E>, Array<E>, Array<i32>)| {
                        let entry = if kind % 2 == 0 { seen.take(0, i) } else { u.sum() };
                        (next(u, &entry, 3 * len), seen.put(0, &(i + 1), u.sum()), i + 1)
                    };
                    let run = || {
                        while_loop(
                            |(_, _, i)| i.less(&limit),
                            advance,
                            &(x.clone(), ramp(4), Array::scalar(0)),
                        )
                        .0
                    };
                    if kind % 3 == 0 { cond(&x.sum().less(0.3), run, || x.clone()) } else { run() }
                };
                vmap(member, &a.swap_axes(0, axis))
            }
            // A polynomial at many points, with the sum of its values after each step.
            Op::Scan if p % 4 == 2 && kind % 2 == 0 && self.has_room(b, 4) => {
                let points = squashed(&stretched(b, 0, 4));
                let horner = |value: &Array<E>, x: &Array<E>| (value * &points + x, value.sum());
                let along = if q % 2 == 0 { Along::axis(0) } else { Along::axis(0).reversed() };
                let (values, sums) = along.scan_map(horner, &points, &conformed(a, &[len]));
                concat(0, [values.flatten(), sums])
            }
            Op::Scan | Op::ParallelScan => {
                let along = if op == Op::Scan { along } else { along.in_parallel() };
                let first = if p % 4 == 3 { b.sum() } else { conformed(b, &row) };
                let advance = |state: &Array<E>, x: &Array<E>| {
                    let new = next(state, x, len) + conformed(x, state.shape());
                    (
                        new.clone(),
                        if p % 4 == 3 {
                            new * x
                        } else {
                            [new, state.clone(), state * x][p % 3].clone()
                        },
                    )
                };
                let (last, rows) = along.scan_map(advance, &first, a);
                match kind % 6 {
                    0 => last,
                    1 | 4 => rows,
                    5 => concat(axis, [a.slice_axis(axis, ..len.min(1)), rows]),
                    2 => rows.square().sum_axis(axis) + last,
                    _ => (rows * a).sin() * last.sum(),
                }
            }
            // A loss that a loop adds up: a function of a sum, plus other terms.
            Op::Total => {
                let shared = b.sum();
                let add = |(total, state): &(Array<E>, Array<E>), x: &Array<E>| {
                    let sum = body(state, x, len).sum();
                    let term = match kind % 6 {
                        0 => sum + 0.75,
                        1 => sum + &shared,
                        2 => &shared - sum * 0.25,
                        3 => (sum + 1.0) * &shared,
                        4 => (sum - state.sum()) / 4.0 + 4.0,
                        _ if p % 3 == 0 => sum,
                        _ => sum.sin(),
                    };
                    (total + term, 0.5 * state + x)
                };
                let (total, state) = along.fold(add, &(Array::zeros([]), conformed(b, &row)), a);
                if p % 2 == 0 { total } else { total * 0.1 + state }
            }
            Op::Map => vmap(|row| body(b, row, len), &a.swap_axes(0, axis)),
            _ => body(b, a, 1),
        }
    }
}

/// Keeps values below 1, so that loops stay finite.
fn squashed<E: Float>(x: &Array<E>) -> Array<E> {
    x / (1.0 + x.square())
}

/// Numbers near 0 that differ from each other.
fn ramp<E: Float>(length: usize) -> Array<E> {
    Array::<E>::arange(length) * 0.0371 - 0.21
}

/// Numbers along `axis`, in a shape that broadcasts with one of this `rank`.
fn aligned<E: Element>(list: Array<E>, axis: usize, rank: usize) -> Array<E> {
    (axis + 1..rank).fold(list, |list, _| list.insert_axis(1))
}

/// `x` with a new axis, along which it varies.
fn stretched<E: Float>(x: &Array<E>, axis: usize, length: usize) -> Array<E> {
    x.insert_axis(axis) + aligned(ramp(length), axis, x.ndim() + 1)
}

/// Rounding would decide a tie, and with it the derivative.
fn untied<E: Float>(x: &Array<E>, axis: usize) -> Array<E> {
    x + aligned(ramp(x.shape()[axis]), axis, x.ndim())
}

/// `x` where a mask holds. The mask goes by position or by value, and may hide NaNs.
fn masked<E: Float>(x: &Array<E>, other: &Array<E>, kind: usize, otherwise: usize) -> Array<E> {
    let otherwise = if otherwise % 3 == 1 { conformed(other, x.shape()) } else { x.zeros_like() };
    let positions = |axis: usize| aligned(Array::<i32>::arange(x.shape()[axis]), axis, x.ndim());
    let by_value = conformed(other, x.shape()).less(0.0123);
    match kind % 4 {
        0 if x.ndim() >= 2 => positions(0).less(positions(1)).select(x.sin(), otherwise),
        0 | 1 => by_value.select(squashed(x), otherwise),
        2 => by_value.cast::<E>() * x,
        _ => x.greater(0.0567).select(x.sqrt(), otherwise),
    }
}

/// `x` in another shape. Axes of equal length are matched, its others averaged, and the rest broadcast.
pub(super) fn conformed<E: Float>(x: &Array<E>, shape: &[usize]) -> Array<E> {
    let mut unmatched = Vec::from_iter(0..x.ndim());
    let (mut order, mut lengths) = (Vec::new(), vec![1; shape.len()]);
    for (axis, &length) in shape.iter().enumerate().rev() {
        if let Some(found) = unmatched.iter().rposition(|&other| x.shape()[other] == length) {
            order.insert(0, unmatched.remove(found));
            lengths[axis] = length;
        }
    }
    let count: usize = unmatched.iter().map(|&axis| x.shape()[axis]).product();
    let sums = x
        .permute([&order[..], &unmatched].concat())
        .sum_axes(Vec::from_iter(order.len()..x.ndim()));
    if count > 1 { sums / count as f64 } else { sums }.reshape(lengths).broadcast(shape)
}
