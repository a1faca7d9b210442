//! Seeded random trees, against a model that works leaf by leaf and element by element.

use crate::harness::{Random, assert_near, compiled_devices};
use crate::values;
use covector::ndarray::{
    ArrayD, ArrayViewD, Axis, Dimension, IxDyn, Slice, concatenate, indices, stack,
};
use covector::tree::{DynArray, Missing};
use covector::{Array, Device, Tree, s, with_device};
use std::collections::BTreeMap;

#[derive(Clone)]
struct Model {
    batch: Vec<usize>,
    leaves: BTreeMap<String, ArrayD<f64>>,
}

/// Each key has its own element type and unit.
const KEYS: [&str; 5] = ["a", "b.c", "b.d.e", "f", "g"];

fn below(random: &mut Random, bound: usize) -> usize {
    random.bits() as usize % bound
}

fn shape(random: &mut Random, rank: std::ops::Range<usize>) -> Vec<usize> {
    (0..rank.start + below(random, rank.len())).map(|_| 1 + below(random, 3)).collect()
}

/// Small whole numbers other than zero, which every element type holds.
fn numbers(random: &mut Random, shape: &[usize]) -> ArrayD<f64> {
    ArrayD::from_shape_simple_fn(shape, || [-3.0, -2.0, 1.0, 2.0, 4.0, 5.0][below(random, 6)])
}

/// A shape that broadcasts to `whole`.
fn part_of(random: &mut Random, whole: &[usize]) -> Vec<usize> {
    let last = whole[below(random, whole.len() + 1)..].to_vec();
    last.into_iter().map(|length| if below(random, 4) == 0 { 1 } else { length }).collect()
}

impl Model {
    fn new(random: &mut Random, batch: &[usize], features: &[Vec<usize>]) -> Self {
        let leaf = |(key, own): (&&str, &Vec<_>)| {
            (key.to_string(), numbers(random, &[batch, own].concat()))
        };
        Self { batch: batch.to_vec(), leaves: KEYS.iter().zip(features).map(leaf).collect() }
    }

    fn random(random: &mut Random) -> Self {
        let (batch, features) = (shape(random, 1..4), KEYS.map(|_| shape(random, 0..3)));
        Self::new(random, &batch, &features)
    }

    /// Built from the last key to the first, so that nothing can rely on the order.
    fn tree(&self) -> Tree {
        let leaves = self.leaves.iter().rev().map(|(key, leaf)| {
            let leaf = Array::from(leaf);
            let leaf = match key.as_str() {
                "a" => DynArray::new(leaf, "km").unwrap(),
                "f" => leaf.cast::<f32>().into(),
                "g" => leaf.cast::<i32>().into(),
                _ => leaf.into(),
            };
            (key, leaf)
        });
        Tree::from_entries(&self.batch, with_device(Device::Cpu, || Vec::from_iter(leaves)))
            .unwrap()
    }

    fn map(&self, batch: Vec<usize>, f: impl Fn(&ArrayD<f64>) -> ArrayD<f64>) -> Self {
        Self {
            batch,
            leaves: self.leaves.iter().map(|(key, leaf)| (key.clone(), f(leaf))).collect(),
        }
    }

    /// Each position of a new `batch` has the features at the old position that `source` gives, or 7.
    fn moved(&self, batch: Vec<usize>, source: impl Fn(&[usize]) -> Option<Vec<usize>>) -> Self {
        self.map(batch.clone(), |leaf| {
            let shape = [&batch, &leaf.shape()[self.batch.len()..]].concat();
            ArrayD::from_shape_fn(shape, |at| {
                let (position, feature) = at.slice().split_at(batch.len());
                source(position).map_or(7.0, |from| leaf[&*[&from, feature].concat()])
            })
        })
    }

    #[track_caller]
    fn expect(&self, tree: &Tree, what: &str) {
        assert_eq!(tree.batch_shape(), self.batch, "{what}");
        assert_eq!(
            Vec::from_iter(tree.iter().map(|own| own.0.to_string())),
            Vec::from_iter(self.leaves.keys().cloned())
        );
        for (key, expected) in &self.leaves {
            assert_eq!(tree[key].shape(), expected.shape(), "{what}, at {key}");
            let tolerance = if tree[key].is::<f32>() { 1e-6 } else { 1e-13 };
            let got = with_device(Device::Cpu, || values(&tree[key]));
            assert_near(
                &got,
                &Vec::from_iter(expected.iter().copied()),
                tolerance,
                &format!("{what}, at {key}"),
            );
        }
    }
}

/// Every shape needs new shaders, so Vulkan gets fewer cases.
fn for_cases(case: impl Fn(&mut Random, &str)) {
    for device in compiled_devices() {
        for seed in 0..if device == Device::Cpu { 60 } else { 3 } {
            with_device(device, || case(&mut Random(seed), &format!("seed {seed} on {device}")));
        }
    }
}

/// The element of an array with so many `batch` axes, at a position and a feature that it broadcasts to.
fn element(array: &ArrayD<f64>, batch: usize, position: &[usize], feature: &[usize]) -> f64 {
    let at =
        [&position[position.len() - batch..], &feature[feature.len() + batch - array.ndim()..]]
            .concat();
    array[&*Vec::from_iter(at.iter().zip(array.shape()).map(|(i, length)| i % length))]
}

#[test]
fn pointwise_operations_broadcast_batches_and_features_apart() {
    type Case = (fn(&Tree, &Tree) -> Tree, fn(f64, f64) -> f64);
    let cases: [Case; 7] = [
        (|a, b| a - b, |a, b| a - b),
        (|a, b| a * b, |a, b| a * b),
        (|a, b| a / b, |a, b| a / b),
        (|a, b| a % b, |a, b| a - b * (a / b).floor()),
        (|a, b| a.floor_divide(b), |a, b| (a / b).floor()),
        (|a, b| a.maximum(b), f64::max),
        (|a, b| a.less(b), |a, b| f64::from(a < b)),
    ];
    for_cases(|random, what| {
        let whole = Model::random(random);
        let rank = whole.batch.len();
        let features: Vec<_> =
            whole.leaves.values().map(|leaf| part_of(random, &leaf.shape()[rank..])).collect();
        let batch = part_of(random, &whole.batch);
        let part = Model::new(random, &batch, &features);
        let array = numbers(random, &batch);
        let expected = |other: &dyn Fn(&str) -> ArrayD<f64>, f: &dyn Fn(f64, f64) -> f64| {
            let mut result = whole.clone();
            for (key, leaf) in &mut result.leaves {
                let other = other(key);
                for (at, x) in leaf.indexed_iter_mut() {
                    let (position, feature) = at.slice().split_at(rank);
                    *x = f(*x, element(&other, batch.len(), position, feature));
                }
            }
            result
        };
        let (own, exact) = cases[below(random, cases.len())];
        let partner = |key: &str| part.leaves[key].clone();
        expected(&partner, &exact).expect(&own(&whole.tree(), &part.tree()), what);
        expected(&partner, &|a, b| exact(b, a)).expect(&own(&part.tree(), &whole.tree()), what);
        expected(&|_| array.clone(), &|a, b| b / a)
            .expect(&(Array::from(&array) / whole.tree()), what);

        let mut changed = whole.tree();
        changed -= part.tree();
        expected(&partner, &|a, b| a - b).expect(&changed, what);

        let (lost, mut fewer) = (KEYS[below(random, KEYS.len())], part.tree());
        fewer.remove(lost).unwrap();
        let (a, b) = whole.tree().align(&fewer, Missing::fill(0));
        let filled = |key: &str| partner(key) * f64::from(key != lost);
        expected(&filled, &|a, b| a + b).expect(&(a + b), what);
    });
}

#[test]
fn batch_operations_move_whole_features() {
    for_cases(|random, what| {
        let model = Model::random(random);
        let (tree, batch) = (model.tree(), &model.batch);
        let (rank, axis) = (batch.len(), below(random, batch.len()));
        let (length, back) = (batch[axis], axis as isize - rank as isize);
        let with =
            |list: &[usize], item: usize| [&list[..axis], &[item], &list[axis + 1..]].concat();
        let along = |count: usize, source: &dyn Fn(usize) -> Option<usize>| {
            model.moved(with(batch, count), |at| Some(with(at, source(at[axis])?)))
        };

        let last = model.map([&batch[..axis], &batch[axis + 1..]].concat(), |x| {
            x.index_axis(Axis(axis), length - 1).to_owned()
        });
        last.expect(&tree.index_axis(back, -1), what);
        let halved = [&[batch[0].div_ceil(2)], &batch[1..]].concat();
        model
            .map(halved, |x| x.slice_axis(Axis(0), Slice::new(0, None, -2)).to_owned())
            .expect(&tree.slice(s![..;-2]), what);

        let picks = [below(random, length), 0, below(random, length)];
        along(3, &|i| Some(picks[i]))
            .expect(&tree.take(back, Array::from(picks.map(|i| i as i32))), what);
        along(2 * length, &|i| Some(i / 2)).expect(&tree.repeat_interleave(back, [2]), what);
        let counts = Vec::from_iter((0..length).map(|i| (i + 2) % 3));
        let order = Vec::from_iter((0..length).flat_map(|i| vec![i; counts[i]]));
        along(order.len(), &|i| Some(order[i]))
            .expect(&tree.repeat_interleave(back, &counts), what);
        along(3 * length, &|i| Some(i % length))
            .expect(&tree.repeat(with(&vec![1; rank], 3)), what);
        let widths = Vec::from_iter((0..rank).map(|a| if a == axis { (1, 2) } else { (0, 0) }));
        let padded = along(length + 3, &|i| i.checked_sub(1).filter(|&i| i < length));
        padded
            .expect(&tree.map(|x| x.value_in::<f64>(x.unit()).unwrap()).pad_with(widths, 7), what);

        let chosen = ArrayD::from_shape_simple_fn(with(batch, 2), || below(random, length) as i64);
        let gathered = model.moved(with(batch, 2), |at| Some(with(at, chosen[at] as usize)));
        gathered.expect(&tree.gather(back, Array::from(&chosen)), what);

        let mask = ArrayD::from_shape_simple_fn(&batch[..=axis], || below(random, 2) == 0);
        let kept = Vec::from_iter(indices(mask.shape()).into_iter().filter(|at| mask[at]));
        let masked = model.moved([&[kept.len()], &batch[axis + 1..]].concat(), |at| {
            Some([kept[at[0]].slice(), &at[1..]].concat())
        });
        masked.expect(&tree.mask(Array::from(&mask)), what);

        let turned = |list: &[usize], by: usize| [&list[by..], &list[..by]].concat();
        let axes = turned(&Vec::from_iter(0..rank), 1).into_iter().map(|a| a as isize);
        model
            .moved(turned(batch, 1), |at| Some(turned(at, rank - 1)))
            .expect(&tree.permute(Vec::from_iter(axes)), what);
        let all = Vec::from_iter(indices(&batch[..]));
        model
            .moved(vec![all.len()], |at| Some(all[at[0]].slice().to_vec()))
            .expect(&tree.reshape([all.len()]), what);
        let wider = [&[2], &batch[..]].concat();
        model.moved(wider.clone(), |at| Some(at[1..].to_vec())).expect(&tree.expand(wider), what);

        let doubled = &tree * 2;
        let joined = model.map(with(batch, 2 * length), |x| {
            concatenate(Axis(axis), &[x.view(), (x * 2.0).view()]).unwrap()
        });
        joined.expect(&Tree::concat(back, [&tree, &doubled]), what);
        model.expect(&joined.tree().split(back, [length])[0], what);
        let stacked = model.map([&batch[..], &[2]].concat(), |x| {
            stack(Axis(rank), &[x.view(), (x * 2.0).view()]).unwrap()
        });
        stacked.expect(&Tree::stack(-1, [&tree, &doubled]), what);
    });
}

/// `f` of the elements along `axes`, in row-major order.
fn reduced(leaf: &ArrayD<f64>, axes: &[usize], f: fn(&[f64]) -> f64) -> ArrayD<f64> {
    let rest = Vec::from_iter((0..leaf.ndim()).filter(|axis| !axes.contains(axis)));
    ArrayD::from_shape_fn(
        IxDyn(&Vec::from_iter(rest.iter().map(|&axis| leaf.shape()[axis]))),
        |at| {
            let fixed = rest.iter().zip(at.slice()).rev();
            let lane: ArrayViewD<f64> =
                fixed.fold(leaf.view(), |view, (&axis, &i)| view.index_axis_move(Axis(axis), i));
            f(&Vec::from_iter(lane.iter().copied()))
        },
    )
}

#[test]
fn reductions_run_over_everything_batch_axes_or_features() {
    fn mean(x: &[f64]) -> f64 {
        x.iter().sum::<f64>() / x.len() as f64
    }
    fn var(x: &[f64]) -> f64 {
        mean(&Vec::from_iter(x.iter().map(|own| (own - mean(x)).powi(2))))
    }
    fn max(x: &[f64]) -> f64 {
        x.iter().copied().fold(f64::MIN, f64::max)
    }
    fn lower_quartile(x: &[f64]) -> f64 {
        let (mut sorted, at) = (x.to_vec(), 0.25 * (x.len() - 1) as f64);
        sorted.sort_by(f64::total_cmp);
        sorted[at as usize] + at.fract() * (sorted[at.ceil() as usize] - sorted[at as usize])
    }
    type Case = (fn(&Tree, &[isize]) -> [Tree; 3], fn(&[f64]) -> f64);
    let cases: [Case; 9] = [
        (|t, a| [t.sum(), t.sum_axes(a), t.sum_features()], |x| x.iter().sum()),
        (|t, a| [t.std(), t.std_axes(a), t.std_features()], |x| var(x).sqrt()),
        (
            |t, a| [t.argmax(), t.argmax_axes(a), t.argmax_features()],
            |x| x.iter().position(|&own| own == max(x)).unwrap() as f64,
        ),
        (|t, a| [t.mean(), t.mean_axes(a), t.mean_features()], mean),
        (|t, a| [t.var(), t.var_axes(a), t.var_features()], var),
        (|t, a| [t.max(), t.max_axes(a), t.max_features()], max),
        (
            |t, a| [t.min(), t.min_axes(a), t.min_features()],
            |x| x.iter().copied().fold(f64::MAX, f64::min),
        ),
        (
            |t, a| [t.norm(), t.norm_axes(a), t.norm_features()],
            |x| x.iter().map(|x| x * x).sum::<f64>().sqrt(),
        ),
        (
            |t, a| [t.quantile(0.25), t.quantile_axes(0.25, a), t.quantile_features(0.25)],
            lower_quartile,
        ),
    ];
    for_cases(|random, what| {
        let (own, exact) = cases[random.0 as usize % cases.len()];
        let model = Model::random(random);
        let rank = model.batch.len();
        let (axes, rest): (Vec<_>, Vec<_>) = (0..rank).partition(|_| below(random, 3) > 0);
        let [all, some, features] = own(
            &model.tree(),
            &Vec::from_iter(axes.iter().rev().map(|&a| a as isize - rank as isize)),
        );
        let over = |start: usize| {
            move |x: &ArrayD<f64>| reduced(x, &Vec::from_iter(start..x.ndim()), exact)
        };
        model.map(Vec::new(), over(0)).expect(&all, what);
        model.map(model.batch.clone(), over(rank)).expect(&features, what);
        model
            .map(rest.iter().map(|&a| model.batch[a]).collect(), |x| reduced(x, &axes, exact))
            .expect(&some, what);
    });
}
