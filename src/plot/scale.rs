//! The range of an axis, its ticks and their labels.

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use std::ops::Range;

/// What is closer than this share of its size is taken for one value, for which ticks can be found.
const BLUR: f64 = 8.0 * f64::EPSILON;
/// The same for logarithms, whose powers must differ too.
const LOG_BLUR: f64 = 1e-13;
/// If both ends start with this many of the same digits, the labels leave those out.
const SHARED_DIGITS: i32 = 5;

#[derive(Debug, Clone, Copy)]
pub(super) struct Scale {
    /// The ends, as logarithms if it `is_log`. They are finite, and differ.
    low: f64,
    high: f64,
    is_log: bool,
    pub is_flipped: bool,
    /// Whether its ticks are whole numbers.
    pub counts: bool,
}

impl Scale {
    /// Around those of `values` that it can show, with a `margin` as a share of their span.
    pub fn around(values: &[f64], is_log: bool, margin: f64) -> Self {
        let unit = Self { low: 0.0, high: 1.0, is_log, is_flipped: false, counts: false };
        let shown = || values.iter().filter_map(|&value| unit.place(value));
        let Some((low, high)) = shown().reduce(f64::min).zip(shown().reduce(f64::max)) else {
            return unit;
        };
        let size = low.abs().max(high.abs());
        let blur = if is_log { LOG_BLUR * size.max(1.0) } else { (BLUR * size).max(1e-300) };
        let pad = match high / 2.0 - low / 2.0 {
            // Among subnormal numbers, only powers of ten can be ticks.
            half if is_log && half < 1.0 && low < -300.0 => 1.0,
            half if half > blur => 2.0 * margin * half,
            _ if is_log || size < 1e-290 => 1.0,
            _ => 0.05 * size,
        };
        Self { low: (low - pad).max(f64::MIN), high: (high + pad).min(f64::MAX), ..unit }
    }

    /// From one of the `ends` to the other. One that it cannot show gives way to the least of `values`.
    pub fn between(ends: [f64; 2], values: &[f64], is_log: bool) -> Self {
        let least = Self::around(values, is_log, 0.0).range().start;
        let shown = ends.map(|end| if is_log && end <= 0.0 { least } else { end });
        Self { is_flipped: ends[0] > ends[1], ..Self::around(&shown, is_log, 0.0) }
    }

    pub fn half_span(self) -> f64 {
        self.high / 2.0 - self.low / 2.0
    }

    /// With the same middle.
    pub fn with_half_span(self, half: f64) -> Self {
        let middle = self.low.midpoint(self.high);
        Self { low: (middle - half).max(f64::MIN), high: (middle + half).min(f64::MAX), ..self }
    }

    fn place(self, value: f64) -> Option<f64> {
        Some(if self.is_log { value.log10() } else { value }).filter(|place| place.is_finite())
    }

    /// From 0 at the low end to 1 at the high one. `None` for a value that it cannot show.
    pub fn share(self, value: f64) -> Option<f64> {
        self.place(value).map(|place| (place / 2.0 - self.low / 2.0) / self.half_span())
    }

    /// The inverse of [`share`](Self::share).
    pub fn at(self, share: f64) -> f64 {
        let place = self.low + share * self.half_span() + share * self.half_span();
        if self.is_log { 10_f64.powf(place) } else { place }
    }

    /// The round number that the labels count from: the digits that all values share, if those are many.
    pub fn offset(self) -> f64 {
        let Range { start, end } = self.range();
        let nearest = if start > 0.0 { start } else { end.min(0.0) };
        let power = (end - start).log10().ceil();
        let digits = (nearest / 10_f64.powf(power)).trunc();
        let offset = format!("{digits}e{power}").parse().ok();
        offset.filter(|_| digits.abs() >= 10_f64.powi(SHARED_DIGITS - 1)).unwrap_or(0.0)
    }

    /// The `name` of the axis, less its offset.
    pub fn described(self, name: &str) -> String {
        let (sign, size) = (if self.offset() > 0.0 { '−' } else { '+' }, self.offset().abs());
        match size {
            0.0 => name.into(),
            1e-3..1e6 => format!("{name} {sign} {size}"),
            _ => format!("{name} {sign} {}", format!("{size:e}").replace('-', "−")),
        }
    }

    /// At most about `most` round values, each with its label.
    fn ticks(self, most: usize) -> Vec<(f64, String)> {
        let most = most.max(4) as f64;
        if self.is_log && self.half_span() >= 1.0 {
            let step = round_step(self.half_span() / most * 2.0).max(1.0);
            let tick = |power: f64| (10_f64.powf(power), power_of_ten(power as i32));
            return multiples(step, self.low, self.high).map(tick).collect();
        }
        let Range { start, end } = self.range();
        if self.is_log && self.half_span() >= 0.4 {
            let decades = multiples(1.0, self.low - 1.0, self.high);
            let round = decades.flat_map(|power| [1, 2, 5].map(|lead| format!("{lead}e{power}")));
            let tick = |text: String| {
                let value = text.parse().ok().filter(|value| (start..=end).contains(value))?;
                let is_plain = (1e-3..1e6).contains(&value);
                Some((value, if is_plain { format!("{value}") } else { text.replace('-', "−") }))
            };
            return round.filter_map(tick).collect();
        }
        let offset = self.offset();
        let (start, end) = (start - offset, end - offset);
        let step = round_step((end / 2.0 - start / 2.0) / most * 2.0).max(f64::from(self.counts));
        let last = (step.log10() + 1e-9).floor() as i32;
        let is_plain = (1e-3..1e6).contains(&start.abs().max(end.abs()));
        let label = |value: f64| match value.abs().log10().floor() {
            _ if is_plain => format!("{:.*}", (-last).max(0) as usize, value + 0.0),
            _ if value == 0.0 => "0".into(),
            first => format!("{value:.*e}", (first as i32 - last).max(0) as usize),
        };
        let tick = |value: f64| (offset + value, label(value).replace('-', "−"));
        multiples(step, start, end).map(tick).collect()
    }

    /// With the ticks that suit its length on the page.
    pub fn ticked(self, most: usize) -> Ticked {
        Ticked { scale: self, ticks: self.ticks(most) }
    }

    pub fn range(self) -> Range<f64> {
        let value = |place: f64| if self.is_log { 10_f64.powf(place).min(f64::MAX) } else { place };
        value(self.low)..value(self.high)
    }
}

/// The least of 1, 2 and 5 times a power of ten that is no less than `least`.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.max(f64::MIN_POSITIVE).log10().floor());
    [1.0, 2.0, 5.0]
        .map(|lead| lead * power)
        .into_iter()
        .find(|&step| step >= least)
        .unwrap_or(10.0 * power)
}

fn multiples(step: f64, low: f64, high: f64) -> impl Iterator<Item = f64> {
    ((low / step).ceil() as i64..=(high / step).floor() as i64).map(move |k| k as f64 * step)
}

fn power_of_ten(power: i32) -> String {
    let raised =
        |c: char| c.to_digit(10).and_then(|d| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(d as usize)).unwrap_or('⁻');
    format!("10{}", String::from_iter(power.to_string().chars().map(raised)))
}

/// A scale as plotters takes it. Its own kinds of axis assume a moderate range.
pub(super) struct Ticked {
    scale: Scale,
    ticks: Vec<(f64, String)>,
}

impl Ticked {
    /// The number of characters in the longest label.
    pub fn widest(&self) -> usize {
        self.ticks.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0)
    }
}

impl Ranged for Ticked {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        let share = self.scale.share(*value).unwrap_or(0.0).clamp(0.0, 1.0);
        let share = if self.scale.is_flipped { 1.0 - share } else { share };
        start + (share * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let ticks = self.ticks.iter().map(|&(value, _)| value);
        if hint.weight().allow_light_points() { Vec::new() } else { ticks.collect() }
    }

    fn range(&self) -> Range<f64> {
        self.scale.range()
    }
}

impl ValueFormatter<f64> for Ticked {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|tick| tick.0 == *value).map_or(String::new(), |tick| tick.1.clone())
    }
}
