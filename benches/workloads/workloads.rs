//! The eleven workloads, each the value and gradient of a scalar, written the obvious way.
#![allow(clippy::reversed_empty_ranges, reason = "in a slice, a negative end counts from the back")]

use super::inputs::{Inputs, array};
use covector::{Along, Array, Float, Lower, Segments, Tree, iterate, jit, s};
use covector::{segment_reduce, value_and_grad};
use std::hint::black_box;
use std::rc::Rc;

pub type Maker = fn(Inputs) -> Workload;

pub const ALL: [(&str, Maker); 11] = [
    ("fold", |inputs| fold(Along::axis(0), inputs)),
    ("cumprod", cumprod),
    ("recurrence", recurrence),
    ("segmented", segmented),
    ("nbody", nbody),
    ("pendulum", pendulum),
    ("heat", heat),
    ("elementwise", elementwise),
    ("mlp", mlp),
    ("tree", tree),
    ("tiny", tiny),
];

/// Folds in parallel, by name and variant. `chaos` never settles, so its two variants should take the same time.
pub const SHOOTING: [(&str, &str, Maker); 3] = [
    ("fold", "parallel", |inputs| fold(Along::axis(0).in_parallel(), inputs)),
    ("chaos", "plain", |inputs| chaos(Along::axis(0), inputs)),
    ("chaos", "parallel", |inputs| chaos(Along::axis(0).in_parallel(), inputs)),
];

pub struct Workload {
    /// Computes the value and the gradients.
    pub call: Box<dyn FnMut() -> Box<dyn Results>>,
    /// Computes the value alone.
    pub primal: Box<dyn FnMut()>,
    pub calls_per_sample: u32,
}

/// The value, then each gradient.
pub trait Results {
    fn numbers(&self) -> Vec<Vec<f64>>;
}

/// `loss` takes what is differentiated, then what is not.
macro_rules! workload {
    ($loss:expr, $x:expr, $fixed:expr) => {{
        let (loss, arguments) = ($loss, ($x, $fixed));
        let call = on(arguments.clone(), move |(x, fixed)| value_and_grad(|x| loss(x, fixed), x));
        let primal = on(arguments, move |(x, fixed)| loss(x, fixed));
        Workload {
            call: Box::new(move || Box::new(call())),
            primal: Box::new(move || drop(primal())),
            calls_per_sample: 1,
        }
    }};
}

fn on<X: Lower, Y: Lower>(arguments: X, f: impl Fn(&X) -> Y) -> impl Fn() -> Y {
    let compiled = jit(f);
    move || black_box(compiled(black_box(&arguments)))
}

fn fold(along: Along, inputs: Inputs) -> Workload {
    let n = 1_000_000 * inputs.scale;
    let loss = move |(x, w): &(Array, Array), (): &()| {
        along.fold1(|c, x| c + 4.0 / n as f64 * (w * c + x).tanh(), x)
    };
    workload!(loss, (inputs.uniform(0, -1.0, 2.0, &[n]), Array::scalar(-0.75)), ())
}

/// The logistic map. It has only a value, since its gradient overflows.
fn chaos(along: Along, inputs: Inputs) -> Workload {
    let rates = inputs.uniform(0, 3.875, 4.0, &[1_000_000 * inputs.scale]);
    let step = |c: &Array, rate: &Array| rate * c * (1.0 - c);
    let last = Rc::new(on(rates, move |rates| along.fold(step, Array::scalar(0.25), rates)));
    let primal = last.clone();
    Workload {
        call: Box::new(move || Box::new(last())),
        primal: Box::new(move || drop(primal())),
        calls_per_sample: 1,
    }
}

fn cumprod(inputs: Inputs) -> Workload {
    let (n, spread) = (1_000_000 * inputs.scale, 1.0 / 1024.0);
    let loss = |x: &Array, c: &Array| (c * x.cumprod(0)).sum();
    let x = inputs.uniform(0, 1.0 - spread, 1.0 + spread, &[n]);
    workload!(loss, x, inputs.uniform(1, 0.0, 1.0, &[n]))
}

fn recurrence(inputs: Inputs) -> Workload {
    let shape = [250 * inputs.scale, 4000];
    let loss = move |ab: &(Array, Array), (): &()| {
        let h = Along::axis(1).scan(|h: &Array, (a, b)| a * h + b, Array::zeros([shape[0]]), ab);
        h.square().sum()
    };
    workload!(
        loss,
        (inputs.uniform(0, 0.75, 1.0, &shape), inputs.uniform(1, -1.0, 1.0, &shape)),
        ()
    )
}

fn segmented(inputs: Inputs) -> Workload {
    let n = 1_000_000 * inputs.scale;
    let mut last = 0;
    let later = inputs.stream(1).take(n).skip(1).map(|u| {
        last += i32::from(u < 1.0 / 64.0);
        last
    });
    let ids = Array::from(Vec::from_iter([0].into_iter().chain(later)));
    let loss = |x: &Array, (ids, c): &(Array<i32>, Array)| {
        let segments = Segments::from_ids(ids, c.len());
        let sums = segment_reduce(|a, b| a + b, &Array::scalar(0.0), &x.exp(), &segments);
        (c * sums.log()).sum()
    };
    let c = inputs.uniform(2, 0.5, 1.5, &[last as usize + 1]);
    workload!(loss, inputs.uniform(0, -2.0, 2.0, &[n]), (ids, c))
}

fn nbody(inputs: Inputs) -> Workload {
    let n = 32 * (4096 * inputs.scale).isqrt();
    let loss = move |p: &Array, m: &Array| {
        let squares = (p.insert_axis(1) - p).square().sum_axis(2);
        let pairs = m.outer(m) / (squares + 1.0 / 64.0).sqrt();
        let i = Array::<i32>::arange(n);
        -i.insert_axis(1).less(&i).select(pairs, 0.0).sum()
    };
    workload!(loss, inputs.uniform(0, -1.0, 1.0, &[n, 3]), inputs.uniform(1, 0.5, 1.5, &[n]))
}

fn pendulum(inputs: Inputs) -> Workload {
    const DT: f64 = 1.0 / 64.0;
    let loss = |(q, v, g): &(Array, Array, Array), (): &()| {
        let leapfrog = |(q, v): &(Array, Array)| {
            let q = q + DT / 2.0 * v;
            let v = v - DT * g * q.sin();
            ((q + DT / 2.0 * &v, v), ())
        };
        let ((q, v), ()) = iterate(leapfrog, &(q.clone(), v.clone()), 300);
        (q.square() + v.square()).sum()
    };
    let shape = [2000 * inputs.scale];
    let (q, v) = (inputs.uniform(0, -1.5, 1.5, &shape), inputs.uniform(1, -1.0, 1.0, &shape));
    workload!(loss, (q, v, Array::scalar(9.8125)), ())
}

fn heat(inputs: Inputs) -> Workload {
    let loss = |(t, kappa): &(Array, Array), (): &()| {
        let diffuse = |t: &Array| {
            let padded = t.pad([(1, 1), (1, 1)]);
            let vertical = padded.slice(s![..-2, 1..-1]) + padded.slice(s![2.., 1..-1]);
            let around = vertical + padded.slice(s![1..-1, ..-2]) + padded.slice(s![1..-1, 2..]);
            (t + kappa * (around - 4.0 * t), ())
        };
        iterate(diffuse, t, 40).0.square().sum()
    };
    let t = inputs.uniform(0, -1.0, 1.0, &[300 * inputs.scale, 300]);
    workload!(loss, (t, Array::scalar(0.1875)), ())
}

fn elementwise(inputs: Inputs) -> Workload {
    let loss = |x: &Array<f32>, (): &()| {
        let a = (3.0 * x).sin() * (-0.5 * x * x).exp();
        let b = (&a + 0.5 * x).tanh();
        let c = (1.0 + b.square() + a.exp()).log();
        (c.square() + a * b).sum()
    };
    workload!(loss, inputs.singles(0, -2.0, 2.0, &[2_000_000 * inputs.scale]), ())
}

fn mlp(inputs: Inputs) -> Workload {
    let n = 512 * inputs.scale;
    let shapes: [&[usize]; 6] = [&[256, 512], &[512], &[512, 512], &[512], &[512, 10], &[10]];
    let weights = std::array::from_fn(|k| inputs.singles(k as u64, -0.125, 0.125, shapes[k]));
    let labels = inputs.between(7, 0.0, 10.0).take(n).map(|label| label as i32);
    let loss = |[w1, b1, w2, b2, w3, b3]: &[Array<f32>; 6], (x, y): &(Array<f32>, Array<i32>)| {
        let z = ((x.matmul(w1) + b1).tanh().matmul(w2) + b2).tanh().matmul(w3) + b3;
        (z.logsumexp_axis(1) - z.take_along_axis(1, &y.insert_axis(1)).flatten()).mean()
    };
    let data = (inputs.singles(6, -1.0, 1.0, &[n, 256]), Array::from(Vec::from_iter(labels)));
    workload!(loss, weights, data)
}

/// A step of an optimiser. Its results are the next parameters and moments.
fn tree(inputs: Inputs) -> Workload {
    let nested = |stream: u64, low: f64, high: f64| {
        let mut numbers = inputs.between(stream, low, high).map(|x| x as f32);
        let leaves = (0..1000).map(|l: usize| {
            let key = format!("{}.{}.{}", l / 100, l / 10 % 10, l % 10);
            (key, array(&[8 * (1 + l % 4) * inputs.scale], numbers.by_ref()))
        });
        Tree::from_entries([], leaves).expect("the keys differ")
    };
    let loss = |p: &Tree| (p.square() - 0.25).square().combined().sum();
    let step = jit(move |(p, m, v): &(Tree, Tree, Tree)| {
        let (value, g) = value_and_grad(loss, p);
        let (m, v) = (0.9 * m + 0.1 * &g, 0.99 * v + 0.01 * g.square());
        (value, (p - 0.05 * &m / (v.sqrt() + 1e-8), m, v))
    });
    let mut state = Rc::new((
        nested(0, -1.0, 1.0),
        nested(1, -0.125, 0.125),
        nested(2, 1.0 / 64.0, 1.0 / 16.0),
    ));
    let primal = on(state.0.clone(), loss);
    let call = move || -> Box<dyn Results> {
        let (value, next) = step(black_box(&state));
        state = Rc::new(next);
        Box::new((value.value_in::<f32>("1").expect("a plain f32"), state.clone()))
    };
    Workload { call: Box::new(call), primal: Box::new(move || drop(primal())), calls_per_sample: 1 }
}

fn tiny(inputs: Inputs) -> Workload {
    let loss = |x: &Array, (): &()| x * x.sin() + (-x.square()).exp();
    Workload { calls_per_sample: 1000, ..workload!(loss, inputs.uniform(0, 0.5, 1.5, &[]), ()) }
}

impl<E: Float + Into<f64>> Results for Array<E> {
    fn numbers(&self) -> Vec<Vec<f64>> {
        vec![self.to_vec().into_iter().map(Into::into).collect()]
    }
}

impl Results for Tree {
    fn numbers(&self) -> Vec<Vec<f64>> {
        let leaf = |path| self.get::<Array<f32>>(path).expect("a plain f32").numbers().concat();
        vec![self.keys().flat_map(leaf).collect()]
    }
}

impl<A: Results, B: Results> Results for (A, B) {
    fn numbers(&self) -> Vec<Vec<f64>> {
        [self.0.numbers(), self.1.numbers()].concat()
    }
}

impl<A: Results> Results for Rc<A> {
    fn numbers(&self) -> Vec<Vec<f64>> {
        A::numbers(self)
    }
}

impl<A: Results> Results for (A, A, A) {
    fn numbers(&self) -> Vec<Vec<f64>> {
        [&self.0, &self.1, &self.2].into_iter().flat_map(A::numbers).collect()
    }
}

impl<A: Results, const N: usize> Results for [A; N] {
    fn numbers(&self) -> Vec<Vec<f64>> {
        self.iter().flat_map(A::numbers).collect()
    }
}
