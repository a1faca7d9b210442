//! What each [`UnitRule`] does at run time: to the operands, which it converts, and to the result's unit.

use super::DynArray;
use super::term::{Term, common_as};
use crate::array::UnitRule;
use crate::error::wrong_argument;
use crate::ir::DType;
use crate::run::Leaf;
use crate::unit::RuntimeUnit;

impl UnitRule {
    /// What `compute` makes of the numbers of `terms`, which it gets as `dtype` and in the units that it needs.
    pub(crate) fn apply(
        self,
        dtype: DType,
        terms: &[Term],
        compute: &dyn Fn(&[Leaf]) -> Leaf,
    ) -> DynArray {
        let (first, one) = (&terms[0].array.unit, RuntimeUnit::default());
        let unconverted =
            || Vec::from_iter(terms.iter().map(|term| term.array.as_type(dtype).leaf));
        let (leaves, unit) = match self {
            Self::Same => common_as(dtype, terms),
            Self::Ratio | Self::Test => (common_as(dtype, terms).0, one),
            Self::Power if !terms[0].is_scale_free && first.factor_to(&one).is_err() => {
                let operands =
                    vec![terms[0].numbers_in(dtype, first), terms[1].numbers_in(dtype, &one)];
                (operands, raised(first, terms[1].constant, dtype))
            }
            Self::Plain | Self::Rounding | Self::Power => {
                (terms.iter().map(|term| term.numbers_in(dtype, &one)).collect(), one)
            }
            Self::Product => (unconverted(), first * &terms[1].array.unit),
            Self::Quotient => (unconverted(), first / &terms[1].array.unit),
            Self::Square => (unconverted(), first.pow(2, 1)),
            Self::Inverse => (unconverted(), first.pow(-1, 1)),
            Self::Root => (unconverted(), first.pow(1, 2)),
            Self::InverseRoot => (unconverted(), first.pow(-1, 2)),
            Self::CubeRoot => (unconverted(), first.pow(1, 3)),
        };
        let result = DynArray { leaf: compute(&leaves), unit };
        match self {
            Self::Product | Self::Quotient | Self::Square if !result.is_plain() => {
                multiplied_out(result)
            }
            _ => result,
        }
    }
}

/// Factors such as `%` or `km/m` may pile up in a loop until the numbers overflow, so past a point they
/// go into the numbers.
fn multiplied_out(product: DynArray) -> DynArray {
    let reduced = product.unit.reduced();
    match (1e-12..=1e12).contains(&(&product.unit / &reduced).si_value()) {
        true => product,
        false => product.in_unit(&reduced),
    }
}

/// The greatest denominator of a unit's power.
const MOST_PARTS: u32 = 100;

/// `unit` to a power, which must be a fraction but for a few rounding errors of `dtype`.
fn raised(unit: &RuntimeUnit, exponent: Option<f64>, dtype: DType) -> RuntimeUnit {
    let epsilon = if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let with_denominator = |denominator: u32| {
        let (x, parts) = (exponent?, f64::from(denominator));
        let numerator = (x * parts).round() as i32;
        let error = (x - f64::from(numerator) / parts).abs();
        (error <= 4.0 * epsilon * x.abs().max(1.0)).then(|| unit.pow(numerator, denominator))
    };
    (1..=MOST_PARTS).find_map(with_denominator).unwrap_or_else(|| {
        let problem = format!(
            "of `{unit}` needs an exponent that is one constant fraction, with a denominator of at most \
             {MOST_PARTS}"
        );
        wrong_argument("pow", problem)
    })
}
