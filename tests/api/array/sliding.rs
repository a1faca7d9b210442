//! Convolutions and pools, against plain loops. Their rules are in `transform::primitives`.

use crate::harness::{Random, assert_near, check, failure, numbers, on_every_device};
use covector::ndarray::{Dimension, indices};
use covector::units::*;
use covector::*;

const BATCH: usize = 2;
const INPUTS: usize = 3;
const OUTPUTS: usize = 2;

#[derive(Debug, Clone, Copy)]
struct Axis {
    length: usize,
    size: usize,
    stride: usize,
    dilation: usize,
    padding: (usize, usize),
}

impl Axis {
    fn random(random: &mut Random) -> Self {
        let mut below = |n: usize| random.bits() as usize % n;
        let (size, stride, dilation) = (1 + below(3), 1 + below(3), 1 + below(2));
        let span = (size - 1) * dilation + 1;
        Self {
            length: span + below(4),
            size,
            stride,
            dilation,
            padding: (below(span), below(span)),
        }
    }

    fn windows(self) -> usize {
        (self.length + self.padding.0 + self.padding.1 - (self.size - 1) * self.dilation - 1)
            / self.stride
            + 1
    }

    /// Where a place within a window is in the array, unless it is padding.
    fn position(self, window: usize, place: usize) -> Option<usize> {
        let padded = window * self.stride + place * self.dilation;
        padded.checked_sub(self.padding.0).filter(|&position| position < self.length)
    }
}

/// `conv`, `max_pool` and `mean_pool`.
fn by_loops(axes: &[Axis], x: &Array, kernel: &Array) -> [Vec<f64>; 3] {
    let (x, kernel) = (x.to_ndarray(), kernel.to_ndarray());
    let [mut conv, mut max, mut mean] = [vec![], vec![], vec![]];
    let windows = Vec::from_iter(axes.iter().map(|axis| axis.windows()));
    for (row, window) in
        (0..BATCH).flat_map(|row| indices(&windows[..]).into_iter().map(move |w| (row, w)))
    {
        let (mut sums, mut seen) = ([0.0; OUTPUTS], [const { Vec::new() }; INPUTS]);
        for place in indices(&kernel.shape()[..axes.len()]) {
            let position = (0..axes.len()).map(|i| axes[i].position(window[i], place[i]));
            let Some(position) = position.collect::<Option<Vec<_>>>() else { continue };
            for (input, seen) in seen.iter_mut().enumerate() {
                let value = x[&[&[row], &position[..], &[input]].concat()[..]];
                seen.push(value);
                for (output, sum) in sums.iter_mut().enumerate() {
                    *sum += value * kernel[&[place.slice(), &[input, output]].concat()[..]];
                }
            }
        }
        conv.extend(sums);
        max.extend(seen.iter().map(|seen| seen.iter().copied().fold(f64::NEG_INFINITY, f64::max)));
        mean.extend(seen.iter().map(|seen| seen.iter().sum::<f64>() / seen.len() as f64));
    }
    [conv, max, mean]
}

fn check_against_loops(axes: &[Axis]) {
    let list = |f: fn(&Axis) -> usize| Vec::from_iter(axes.iter().map(f));
    let (size, random) = (list(|axis| axis.size), &mut Random(3));
    let x = random.array(&[&[BATCH], &list(|axis| axis.length)[..], &[INPUTS]].concat(), -2.0, 1.0);
    let kernel = random.array(&[&size[..], &[INPUTS, OUTPUTS]].concat(), -1.0, 1.0);
    let sliding = &Sliding::padded(Vec::from_iter(axes.iter().map(|axis| axis.padding)))
        .stride(list(|axis| axis.stride))
        .dilation(list(|axis| axis.dilation));
    let results = jit(|(x, kernel): &(Array, Array)| {
        [x.conv(kernel, sliding), x.max_pool(&size, sliding), x.mean_pool(&size, sliding)]
    })(&(x.clone(), kernel.clone()));
    for (got, expected) in results.iter().zip(by_loops(axes, &x, &kernel)) {
        assert_eq!(got.shape()[1..=axes.len()], list(|axis| axis.windows()));
        assert_near(&numbers(got), &expected, 1e-14, &format!("{axes:?}"));
    }
}

#[test]
fn windows_of_one_to_three_axes_match_loops() {
    let axes = [
        Axis { length: 7, size: 3, stride: 2, dilation: 2, padding: (3, 1) },
        Axis { length: 4, size: 2, stride: 1, dilation: 1, padding: (0, 1) },
        Axis { length: 5, size: 2, stride: 3, dilation: 3, padding: (1, 2) },
    ];
    on_every_device(|| (1..=3).for_each(|rank| check_against_loops(&axes[..rank])));
}

#[test]
fn seeded_windows_match_loops() {
    let random = &mut Random(1);
    for case in 0..90 {
        let axes = Vec::from_iter((0..=case % 3).map(|_| Axis::random(random)));
        for device in [Device::Reference, Device::Cpu] {
            with_device(device, || check_against_loops(&axes));
        }
    }
}

#[test]
fn named_paddings_flipped_kernels_and_units() {
    let (x, kernel) = (Array::from([1.0, 2.0, 3.0, 4.0]) * M, Array::from([1.0, 10.0]) / S);
    let full: Velocity = x.convolve(&kernel, &Sliding::full());
    check(&full, &[1.0, 12.0, 23.0, 34.0, 40.0]);
    check(&x.convolve(&kernel, &Sliding::valid()), &[12.0, 23.0, 34.0]);
    check(&x.convolve(&kernel, &Sliding::same()), &[1.0, 12.0, 23.0, 34.0]);
    check(&x.convolve(&kernel, &Sliding::same().dilation([2])), &[2.0, 13.0, 24.0, 30.0]);
    check(&x.convolve(&kernel, &Sliding::same().stride([3])), &[1.0, 34.0]);
    check(&kernel.convolve(&x, &Sliding::full()), &numbers(&full));
    let image = x.reshape([2, 2]);
    check(&image.convolve(&kernel, &Sliding::valid()), &[12.0, 34.0]);
    check(&image.convolve(&image, &Sliding::valid()), &[20.0]);

    let column = x.insert_axis(1);
    check(&column.max_pool([2], &Sliding::valid()), &[2.0, 4.0]);
    check(&column.mean_pool([3], &Sliding::same()), &[1.5, 3.5]);
    check(
        &column.max_pool([1], &Sliding::valid().stride([usize::MAX]).dilation([usize::MAX])),
        &[1.0],
    );
}

#[test]
fn ties_infinities_and_empty_axes() {
    let x = Array::from([[2.0], [2.0], [f64::NEG_INFINITY], [f64::NEG_INFINITY]]);
    check(&grad(|x| x.max_pool([2], &Sliding::valid()).sum(), &x), &[1.0, 0.0, 1.0, 0.0]);
    check(&x.max_pool([3], &Sliding::same()), &[2.0, f64::NEG_INFINITY]);

    let conv = |x: [usize; 3], kernel: [usize; 3]| {
        <Array>::ones(x).conv(<Array>::ones(kernel), &Sliding::valid())
    };
    assert_eq!(conv([0, 4, 2], [2, 2, 3]).shape(), [0, 3, 3]);
    assert_eq!(conv([1, 4, 2], [2, 2, 0]).shape(), [1, 3, 0]);
    check(&conv([1, 4, 0], [2, 0, 1]), &[0.0; 3]);
    assert_eq!(<Array>::ones([0, 4, 0]).mean_pool([2], &Sliding::valid()).shape(), [0, 2, 0]);
}

#[test]
fn mistakes_name_their_cause_and_line() {
    let (x, valid) = (<Array>::ones([4, 2]), Sliding::valid);
    let ones = |shape: &[usize]| <Array>::ones(shape);
    for (message, cause) in [
        (failure(|| x.conv(ones(&[2]), &valid())), "the kernel is [spatial…, inputs, outputs]"),
        (failure(|| x.conv(ones(&[2, 3, 1]), &valid())), "the kernel takes 3 channels"),
        (failure(|| x.conv(ones(&[2, 2, 2, 1]), &valid())), "and then one of channels"),
        (failure(|| x.conv(ones(&[5, 2, 1]), &valid())), "spans 5 does not fit a length of 4"),
        (failure(|| x.convolve(ones(&[1, 1, 1]), &valid())), "no more of them than the array has"),
        (failure(|| x.max_pool([0], &valid())), "of at least 1"),
        (failure(|| x.max_pool([2], &valid().stride([0]))), "of at least 1"),
        (failure(|| x.max_pool([2], &valid().stride([1, 1]))), "a stride for 2 axes"),
        (failure(|| x.mean_pool([2], &Sliding::padded([(2, 0)]))), "nothing but padding"),
        (
            failure(|| x.mean_pool([2], &Sliding::padded([(1, 1)]).dilation([5]))),
            "nothing but padding",
        ),
        (
            failure(|| x.max_pool([2], &Sliding::padded([(usize::MAX, 0)]))),
            "`max_pool` cannot take",
        ),
    ] {
        assert!(message.contains(cause) && message.contains(file!()), "{message}");
    }
}

/// SciPy's `same` is the middle of the full convolution, from its element `(span − 1) / 2` on.
#[test]
fn convolve_centres_as_scipy_does_and_conv_as_tensorflow_does() {
    let (signal, pair) = (Array::from([1.0, 2.0, 3.0, 4.0]), Array::from([1.0, 2.0]));
    on_every_device(|| {
        check(&signal.convolve(&pair, &Sliding::same()), &[1.0, 4.0, 7.0, 10.0]);
        let (column, kernel) = (signal.reshape([4, 1]), pair.reshape([2, 1, 1]));
        check(&column.conv(kernel, &Sliding::same()), &[5.0, 8.0, 11.0, 4.0]);
        check(&column.max_pool([2], &Sliding::same().stride([1])), &[2.0, 3.0, 4.0, 4.0]);

        let random = &mut Random(5);
        let image = random.array(&[6, 3], -1.0, 1.0);
        for (size, stride, dilation) in [([2, 4], 1, 1), ([3, 2], 2, 1), ([4, 3], 3, 3)] {
            let kernel = random.array(&size, -1.0, 1.0);
            let full = image.convolve(&kernel, &Sliding::full().dilation([dilation])).to_ndarray();
            let [row, column] = size.map(|size| (size - 1) * dilation / 2);
            let middle = full.slice(s![row..row + 6; stride, column..column + 3; stride]);
            let same = Sliding::same().stride([stride]).dilation([dilation]);
            check(&image.convolve(&kernel, &same), &Vec::from_iter(middle.iter().copied()));
        }
    });
}

/// The form `Σ conv(x, kernel)·y` is linear in each array, so its gradient by one, times any other array of
/// that shape, is its value there.
#[test]
fn seeded_gradients_and_batches_agree_with_the_convolution() {
    let random = &mut Random(2);
    for case in 0..36 {
        let axes = Vec::from_iter((0..=case % 2).map(|_| Axis::random(random)));
        let list = |f: fn(&Axis) -> usize| Vec::from_iter(axes.iter().map(f));
        let sliding = &Sliding::padded(Vec::from_iter(axes.iter().map(|axis| axis.padding)))
            .stride(list(|axis| axis.stride))
            .dilation(list(|axis| axis.dilation));
        let outputs = [OUTPUTS, 5][case / 2 % 2];
        let shapes = [
            [&[2, BATCH], &list(|axis| axis.length)[..], &[INPUTS]].concat(),
            [&[2], &list(|axis| axis.size)[..], &[INPUTS, outputs]].concat(),
            [&[2, BATCH], &list(|axis| axis.windows())[..], &[outputs]].concat(),
        ];
        let pairs = shapes.map(|shape| random.array(&shape, -1.0, 1.0));
        let [first, second] =
            [0, 1].map(|row| pairs.each_ref().map(|pair| pair.index_axis(0, row)));
        let form = |[x, kernel, y]: &[Array; 3]| (x.conv(kernel, sliding) * y).sum();
        // Each array comes from `mapped` if its bit is set, and is otherwise the first of its pair.
        let mixed = |bits: usize, mapped: &[Array; 3]| -> [Array; 3] {
            std::array::from_fn(|i| [&first, mapped][bits >> i & 1][i].clone())
        };
        for (i, gradient) in grad(form, &first).iter().enumerate() {
            check(&(gradient * &second[i]).sum(), &numbers(&form(&mixed(1 << i, &second))));
        }
        let bits = 1 + case % 7;
        let batch = vmap(|row| grad(form, mixed(bits, row)), &pairs);
        for (got, expected) in batch.iter().zip(grad(form, mixed(bits, &second))) {
            check(&got.index_axis(0, 1), &numbers(&expected));
        }
    }
}
