//! Sliding windows, and the convolutions and pools that are sums over them.
//!
//! Arrays here are `[batch, spatial…, channels]`. The windows are a view, so they take no memory
//! until something stores them, and need no rules of their own.

use crate::ir::{Reduction, Shape, Slice, Value};

/// How a window moves along one axis.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slide {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: (usize, usize),
}

impl Slide {
    /// From the window's first element to its last.
    pub fn span(self) -> usize {
        (self.size - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    pub fn padded(self, length: usize) -> usize {
        length.saturating_add(self.padding.0).saturating_add(self.padding.1)
    }

    /// Whether each window holds an element of an axis of this `length`, in which it fits.
    pub fn always_meets(self, length: usize) -> bool {
        let (before, last) = (self.padding.0, self.padded(length) - self.span());
        let meets = |start: usize| {
            let first = before.saturating_sub(start).div_ceil(self.dilation);
            first < self.size && start + first * self.dilation < before + length
        };
        // A window that starts inside the axis meets it.
        let early = (0..before.min(last + 1)).step_by(self.stride);
        early.chain([last - last % self.stride]).all(meets)
    }

    /// Replaces `axis`, which is padded already, by the place within a window and then the window.
    ///
    /// Copies of the axis are laid end to end, and read in rows that are `dilation` longer than it.
    /// So each row starts that much further into its copy.
    fn windows(self, x: Value, axis: usize) -> Value {
        let shape = x.shape();
        let with = |lengths: &[usize]| [&shape[..axis], lengths, &shape[axis + 1..]].concat();
        let (n, row) = (shape[axis], shape[axis].saturating_add(self.dilation));
        let rows = match self.size {
            1 => x.insert_axis(axis),
            size => x
                .insert_axis(axis)
                .broadcast(&with(&[size + 2, n]))
                .reshape(&with(&[(size + 2) * n]))
                .narrow(axis, 0, size * row)
                .reshape(&with(&[size, row])),
        };
        let len = (n - self.span()) / self.stride + 1;
        let step = if len > 1 { self.stride as isize } else { 1 };
        rows.slice(Slice { axis: axis + 1, start: 0, step, len })
    }
}

/// `[batch, windows…, places within one…, channels]`, with `fill` as the padding.
fn windows<'b>(x: Value<'b>, slides: &[Slide], fill: f64) -> Value<'b> {
    let axes = || slides.iter().enumerate().map(|(i, slide)| (i + 1, slide)).rev();
    let padded = axes().fold(x, |x, (axis, slide)| x.pad_with(axis, slide.padding, fill));
    let all = axes().fold(padded, |x, (axis, slide)| slide.windows(x, axis));
    let every_other = |first| (first..).step_by(2).take(slides.len());
    let order = [0].into_iter().chain(every_other(2)).chain(every_other(1)).chain([all.rank() - 1]);
    all.permute(&order.collect::<Shape>())
}

/// The correlation with a `kernel` of `[size…, inputs, outputs]`. If `x` has several times as many
/// channels as that takes, each group of them makes its own share of the outputs.
pub(crate) fn correlate<'b>(x: Value<'b>, kernel: Value<'b>, slides: &[Slide]) -> Value<'b> {
    let (patches, n) = (windows(x, slides, 0.0), slides.len());
    let (shape, inputs, outputs) = (patches.shape(), kernel.shape()[n], kernel.shape()[n + 1]);
    let groups = shape[2 * n + 1].checked_div(inputs).unwrap_or(1).max(1);
    let [places, taps] = [&shape[..=n], &shape[n + 1..=2 * n]].map(|axes| axes.iter().product());
    let patches = patches.reshape(&[&shape[..=2 * n], &[groups, inputs]].concat());
    let patches = patches.move_axis(2 * n + 1, 0).reshape(&[groups, places, taps * inputs]);
    let kernel = kernel.reshape(&[taps * inputs, groups, outputs / groups]).swap_axes(0, 1);
    patches.matmul(kernel, false).swap_axes(0, 1).reshape(&[&shape[..=n], &[outputs]].concat())
}

fn pool<'b>(x: Value<'b>, slides: &[Slide], reduction: Reduction) -> Value<'b> {
    let places: Shape = (slides.len() + 1..=2 * slides.len()).collect();
    windows(x, slides, reduction.identity()).reduce(reduction, &places)
}

pub(crate) fn max_pool<'b>(x: Value<'b>, slides: &[Slide]) -> Value<'b> {
    pool(x, slides, Reduction::Max)
}

/// The padding does not count.
pub(crate) fn mean_pool<'b>(x: Value<'b>, slides: &[Slide]) -> Value<'b> {
    let mut ones = x.ty();
    (ones.shape[0], ones.shape[slides.len() + 1]) = (1, 1);
    pool(x, slides, Reduction::Sum) / pool(x.builder.full(&ones, 1.0), slides, Reduction::Sum)
}
