//! The Euclidean norm and its slope, free of overflow.

use super::{Composite, DType, Value};

impl Value<'_> {
    pub fn norm(self, axes: &[usize]) -> Self {
        self.composite(Composite::Norm, axes, |x| {
            let Norm { is_moderate, plain, inverse, scaled, .. } = Norm::of(x, axes);
            vec![is_moderate.select(plain, scaled * inverse)]
        })[0]
    }

    /// This over its norm, or zero where that is zero.
    pub fn direction(self, axes: &[usize]) -> Self {
        self.composite(Composite::Direction, axes, |x| {
            let Norm { is_moderate, plain, scale, scaled, .. } = Norm::of(x, axes);
            let divisor = is_moderate.select(plain, scaled.unless(scaled.equal(0.0), 1.0));
            vec![x * scale.restore_axes(axes) / divisor.restore_axes(axes)]
        })[0]
    }
}

/// A norm in two ways. Each is one side of a `select`, so that a kernel can skip the rare one.
struct Norm<'b> {
    /// Whether the sum of squares is far from the ends of the range. Its root is then the norm.
    is_moderate: Value<'b>,
    plain: Value<'b>,
    /// A power of two, which is 1 if the sum is moderate; its inverse; and the norm of the elements times it.
    scale: Value<'b>,
    inverse: Value<'b>,
    scaled: Value<'b>,
}

impl<'b> Norm<'b> {
    fn of(x: Value<'b>, axes: &[usize]) -> Self {
        let (limit, power) = if x.dtype() == DType::F32 { (1e30, 90) } else { (1e290, 600) };
        let squares = (x * x).sum(axes);
        let is_moderate = squares.less(limit) & squares.full_like(1.0 / limit).at_most(squares);
        let factor = |power: i32| squares.full_like(libm::ldexp(1.0, power));
        let [scale, inverse] = [power, -power].map(|power| {
            squares.less(1.0).select(factor(power), factor(-power)).unless(is_moderate, 1.0)
        });
        let scaled = x * scale.restore_axes(axes);
        let scaled = (scaled * scaled).sum(axes).sqrt();
        Self { is_moderate, plain: squares.sqrt(), scale, inverse, scaled }
    }
}
