//! Seeded random programs against the laws. `COVECTOR_PROGRAMS=N` tries more of them.

use super::laws::{Function, check_laws};
use crate::harness::{Random, vulkan};
use covector::ndarray::Slice;
use covector::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Any numbers make a valid program: each is taken modulo what it chooses from.
#[derive(Debug, Clone)]
struct Recipe {
    shapes: Vec<Vec<usize>>,
    steps: Vec<[usize; 4]>,
}

const MOST_ELEMENTS: usize = 5000;

/// `x` in another shape: itself if it broadcasts, or else its elements repeated or cut.
fn fitted<E: Float>(x: &Array<E>, shape: &[usize]) -> Array<E> {
    let stretches = x.shape().iter().rev().zip(shape.iter().rev()).all(|(&a, &b)| a == b || a == 1);
    if stretches && x.ndim() <= shape.len() {
        return x.broadcast(shape);
    }
    let len = shape.iter().product::<usize>();
    x.flatten()
        .broadcast([len.div_ceil(x.len()), x.len()])
        .flatten()
        .slice_axis(0, ..len)
        .reshape(shape)
}

/// Keeps values near 1, so that one tolerance suits every program.
fn squashed<E: Float>(x: &Array<E>) -> Array<E> {
    x / (1.0 + x.square()).sqrt()
}

fn run<E: Float>(steps: &[[usize; 4]], mut values: Vec<Array<E>>) -> Vec<Array<E>> {
    for (position, &[op, left, right, k]) in steps.iter().enumerate() {
        // One operand is recent, which makes chains; the other is any, which makes diamonds.
        let (a, b) =
            (&values[values.len() - 1 - left % values.len().min(3)], &values[right % values.len()]);
        let other = || fitted(b, a.shape());
        let (axis, can_grow) = (k % a.ndim().max(1), a.len().max(b.len()) < MOST_ELEMENTS / 10);
        let along = if k % 5 < 2 { Along::axis(axis).reversed() } else { Along::axis(axis) };
        let result = match op % 24 {
            0 => a + other(),
            1 => a * other(),
            2 => a / (2.0 + other().square()),
            3 => [Array::sin, Array::tanh, Array::atan, squashed][k % 4](a),
            4 => {
                let even =
                    Array::from_vec(a.shape(), (0..a.len()).map(|i| (i + k) % 2 == 0).collect());
                even.select(a.square(), other())
            }
            5 if can_grow => stack(k % (a.ndim() + 1), [a.clone(), -other()]),
            6 if can_grow => a.insert_axis(k % (a.ndim() + 1)) * fitted(b, &[1]) - 0.25,
            _ if a.ndim() == 0 => a - 0.5 * b,
            7 => a.mean_axis(axis),
            8 => a - a.mean_axis(axis).insert_axis(axis),
            9 => a.permute((0..a.ndim()).map(|i| (i + 1 + k) % a.ndim()).collect::<Vec<_>>()),
            10 => a.slice_axis(
                axis,
                Slice::new((right % a.shape()[axis]) as isize, None, [1, -1, 2, -3][left % 4]),
            ),
            11 if can_grow => concat(axis, [a.slice_axis(axis, 1..), other()]),
            12 => a.reshape([a.shape()[axis], a.len() / a.shape()[axis]]),
            13 if can_grow => {
                let terms = a.shape()[a.ndim() - 1];
                a.matmul(fitted(b, &[terms, 1 + k % 9])) / terms as f64
            }
            14 | 15 => {
                let body = &steps[position.saturating_sub(1 + k % 3)..position];
                let step = |carry: &Array<E>, x: &Array<E>| {
                    let results = run(body, vec![b.clone(), x.clone(), carry.clone()]);
                    let last = &results[results.len() - 1];
                    (squashed(&(0.5 * fitted(last, carry.shape()) + x)), carry * x)
                };
                let (last, ys) = scan_map(step, fitted(b, &a.shape()[1..]), a);
                if op % 24 == 14 { last } else { ys }
            }
            17 => {
                let length = a.shape()[axis];
                let indices: Array<i32> =
                    (0..1 + k % 11).map(|i| ((i * i + left) % length) as i32).collect();
                let taken = a.take(axis, &indices);
                if right % 2 == 0 {
                    taken
                } else {
                    squashed(&other().scatter_add(axis, &indices, taken))
                }
            }
            18 => squashed(&[Array::cumsum, Array::cumprod, Array::softmax][right % 3](
                &squashed(a),
                axis,
            )),
            19 => a.logsumexp_axis(axis) / 4.0,
            20 => along.associative_scan(|p, q| p + q - p * q, None, &a.sigmoid()),
            21 => {
                let ids: Array<i32> =
                    (0..a.shape()[axis]).map(|i| ((i * i + left) % 3) as i32).collect();
                along.segment_scan(|p, q| p * q, None, &squashed(a), &Segments::from_ids(&ids, 3))
            }
            22 | 23 => {
                let body = &steps[position.saturating_sub(1 + k % 2)..position];
                let inner = |x: &Array<E>| {
                    squashed(&fitted(
                        run(body, vec![b.clone(), x.clone()]).last().unwrap(),
                        x.shape(),
                    ))
                };
                let step = |(x, i): &(Array<E>, Array<i32>)| (inner(x), i + 1);
                match op % 24 {
                    22 => cond(
                        &Array::from([true, false]).index_axis(0, left % 2),
                        || checkpoint(|| inner(a)),
                        other,
                    ),
                    _ => {
                        while_loop(
                            |(_, i)| i.less(left as i32 % 3),
                            step,
                            &(a.clone(), Array::scalar(0)),
                        )
                        .0
                    }
                }
            }
            _ => a.index_axis(axis, right % a.shape()[axis]),
        };
        values.push(result);
    }
    values
}

impl Function for Recipe {
    fn call<E: Float>(&self, x: &[Array<E>]) -> Array<E> {
        let values = run(&self.steps, x.to_vec());
        concat(0, values.iter().rev().step_by(3).take(3).map(Array::flatten))
    }
}

fn check_random_programs(device: Device, cases: u32, seed: u64) {
    let cases = std::env::var("COVECTOR_PROGRAMS").map_or(cases, |count| count.parse().unwrap());
    let length = prop_oneof![6 => 1..5_usize, 1 => 9..14_usize];
    let shapes = prop::collection::vec(prop::collection::vec(length, 0..4), 1..4);
    let steps = prop::collection::vec(prop::array::uniform4(0..1000_usize), 2..12);
    let recipes = (shapes, steps).prop_map(|(shapes, steps)| Recipe { shapes, steps });
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&recipes, |recipe| {
        let mut random = Random(3);
        let inputs = recipe.shapes.iter().map(|shape| random.array(shape, -1.0, 1.0)).collect();
        check_laws("a random program", &recipe, inputs, &[device]);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn on_the_cpu() {
    check_random_programs(Device::Cpu, 400, 1);
}

#[test]
fn on_vulkan() {
    if let Some(device) = vulkan() {
        check_random_programs(device, 10, 2);
    }
}
