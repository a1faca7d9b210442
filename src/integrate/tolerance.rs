//! The size of a step in the state, in multiples of what the user tolerates.

use super::space::Space;
use crate::array::{Array, Float};
use crate::error::wrong_shape;
use crate::hi::{Floats, HiType, Linear, converted, flatten, name_of, same_structure};
use crate::ir::{Problem, Shape, broadcast_shapes};
use crate::run::apply;
use crate::transform::{jvp, stop_gradient};

/// No relative tolerance is less than so many rounding errors of its array.
const LEAST_ROUNDINGS: f64 = 4.0;

/// An error is tolerated if each of its numbers is within `absolute + relative · |state|`.
pub(super) struct Tolerance {
    absolute: Floats,
    pub relative: f64,
}

impl Tolerance {
    #[track_caller]
    pub fn new<X: HiType<Tangent = V>, V: Linear>(
        operation: &'static str,
        space: &Space<X>,
        absolute: &V,
        relative: f64,
    ) -> Self {
        let (types, given) = (&space.tangent.types, flatten(absolute).0.types);
        same_structure(operation, "array count", &types.len(), &given.len());
        for (position, (ty, given)) in types.iter().zip(&given).enumerate() {
            if broadcast_shapes(&ty.shape, &given.shape).as_ref() != Some(&ty.shape) {
                let name = name_of(absolute, position).map(|name| format!("; see {name}"));
                let problem = "each absolute tolerance must broadcast to its array of the state";
                let problem = format!("{problem}{}", name.unwrap_or_default());
                wrong_shape(operation, &[&ty.shape, &given.shape], problem);
            }
        }
        let absolute = apply(&converted(&space.tangent, absolute), |_, arrays| {
            let problem = Problem::Stated("needs absolute tolerances above 0");
            arrays.iter().map(|&x| x.check(operation, problem, !(-x).less(0.0), None)).collect()
        });
        Self { absolute: Floats(absolute), relative }
    }

    /// What is tolerated in each number, on a step between these states. It has no derivative.
    pub fn between<X: HiType>(&self, before: &X, after: &X) -> Floats {
        let (before, after, n) = (sizes(before), sizes(after), self.absolute.0.len());
        Floats(apply(self.absolute.0.iter().chain(&before.0).chain(&after.0), |_, values| {
            let allowed = |i: usize| {
                let size = values[n + i].abs().maximum(values[2 * n + i].abs());
                let relative = self.relative.max(LEAST_ROUNDINGS * size.dtype().epsilon());
                (values[i].cast(size.dtype()) + relative * size).stop_gradient(None)
            };
            (0..n).map(allowed).collect()
        }))
    }
}

/// How fast the tangent moves as all floats of `x` grow in proportion: `x` itself for an array, and 1
/// for a quantity whose steps are logarithms.
fn sizes<X: HiType>(x: &X) -> Floats {
    let x = &stop_gradient(x);
    Floats::of(&jvp(|grown| x.local(&grown.within(x)), &Floats::of(x), &Floats::of(x)).1)
}

/// The greatest ratio of a number in `step` to its `allowance`. It has no derivative.
pub(super) fn worst_ratio<E: Float>(step: &Floats, allowance: &Floats) -> Array<E> {
    let mut ratio = apply(step.0.iter().chain(&allowance.0), |builder, values| {
        let pairs = values.iter().zip(&values[step.0.len()..]).filter(|(x, _)| x.ty().len() > 0);
        let ratios = pairs.map(|(x, &allowed)| {
            (x.stop_gradient(None).abs() / allowed).max(&Shape::from_iter(0..x.rank()))
        });
        vec![ratios.fold(builder.scalar(E::DTYPE, 0.0), |worst, x| worst.maximum(x.cast(E::DTYPE)))]
    });
    Array::from_leaf(ratio.remove(0))
}
