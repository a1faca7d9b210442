//! An array on the host, and its conversion to the type and the unit that a reader was asked for.
//!
//! No device takes part, so a file opens on one that lacks the file's own precision.

use crate::backend::allocation::{copy_of, probe};
use crate::error::{Result, user_site};
use crate::ir::{DType, Data, Shape};
use crate::run::{Leaf, Purpose};
use crate::tree::DynArray;
use crate::unit::RuntimeUnit;

pub(super) struct Numbers {
    pub shape: Shape,
    pub data: Data,
    pub unit: RuntimeUnit,
}

/// Why an array does not convert, and the element at fault if there is one.
pub(super) struct Misfit {
    pub position: Option<usize>,
    pub problem: String,
}

impl Numbers {
    pub fn plain(shape: &[usize], data: Data) -> Self {
        Self { shape: shape.into(), data, unit: RuntimeUnit::default() }
    }

    #[track_caller]
    pub fn of(leaf: &Leaf, unit: &RuntimeUnit) -> Result<Self> {
        let data = leaf.read(Purpose::Compute, user_site(), copy_of)??;
        Ok(Self { shape: leaf.shape().into(), data, unit: unit.clone() })
    }

    pub fn into_array(self) -> DynArray {
        DynArray { leaf: Leaf::from_data(&self.shape, self.data), unit: self.unit }
    }

    /// What is `None` stays as it is. Floats may round, and integers may not.
    pub fn converted(
        self,
        dtype: Option<DType>,
        unit: Option<&RuntimeUnit>,
    ) -> Result<Self, Misfit> {
        let (own, unit) = (self.data.dtype(), unit.unwrap_or(&self.unit).clone());
        let dtype = dtype.unwrap_or(own);
        let scale =
            scale(&self.unit, &unit).map_err(|problem| Misfit { position: None, problem })?;
        if own != dtype || self.unit != unit {
            // A conversion may go through `f64`.
            let bytes = self.data.len() * (size_of::<f64>() + dtype.bytes());
            probe(bytes).map_err(|error| Misfit { position: None, problem: error.to_string() })?;
        }
        let data = match (self.data, dtype) {
            (data, _) if own == dtype && self.unit == unit => data,
            (data, DType::F32 | DType::F64) if own != DType::Bool => floats(data, dtype, scale)?,
            (Data::I32(all), DType::I64) => Data::I64(all.into_iter().map(i64::from).collect()),
            (Data::I64(all), DType::I32) => {
                require(&all, |x| i32::try_from(x).is_ok(), "is outside the range of i32")?;
                Data::I32(all.into_iter().map(|x| x as i32).collect())
            }
            _ => {
                let problem = format!("it holds {own}, but {dtype} is needed");
                return Err(Misfit { position: None, problem });
            }
        };
        Ok(Self { shape: self.shape, data, unit })
    }
}

/// What to multiply and divide by. Dividing by 1000 is more exact than multiplying by its reciprocal.
pub(super) fn scale(from: &RuntimeUnit, to: &RuntimeUnit) -> Result<(f64, f64), String> {
    match (from.factor_to(to), to.factor_to(from)) {
        (Ok(factor), _) if factor >= 1.0 => Ok((factor, 1.0)),
        (_, Ok(divisor)) => Ok((1.0, divisor)),
        _ if *from == RuntimeUnit::default() => {
            Err(format!("it has no unit, but must convert to {}", to.describe()))
        }
        _ => Err(format!("it is in {}, but must convert to {}", from.describe(), to.describe())),
    }
}

fn floats(data: Data, dtype: DType, (factor, divisor): (f64, f64)) -> Result<Data, Misfit> {
    let round = |x: f64| if dtype == DType::F32 { f64::from(x as f32) } else { x };
    let is_exact = |x: i64| round(x as f64) as i128 == i128::from(x);
    let inexact = format!("has no exact {dtype}");
    let all = match data {
        Data::F64(all) => all,
        Data::I32(ref all) => {
            require(all, |x| is_exact(x.into()), &inexact).map(|()| data.to_f64s())?
        }
        Data::I64(ref all) => require(all, is_exact, &inexact).map(|()| data.to_f64s())?,
        _ => data.to_f64s(),
    };
    let convert = |x: f64| round(x * factor / divisor);
    // As in a cast, small elements may vanish beside the largest.
    let largest = all.iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most));
    let least = dtype.least_normal();
    let vanishes = |x: f64| x.abs() == largest && convert(x) != x && convert(x).abs() < least;
    let fits = |x: f64| !x.is_finite() || convert(x).is_finite() && !vanishes(x);
    require(&all, fits, &format!("is outside the range of {dtype} once converted"))?;
    Ok(Data::from_f64s(dtype, all.into_iter().map(convert)))
}

fn require<T: Copy + std::fmt::Debug>(
    all: &[T],
    test: impl Fn(T) -> bool,
    problem: &str,
) -> Result<(), Misfit> {
    match all.iter().position(|&x| !test(x)) {
        None => Ok(()),
        Some(at) => Err(Misfit { position: Some(at), problem: format!("{:?} {problem}", all[at]) }),
    }
}
