//! An array as `{"shape": [2], "unit": "m", "values": {"f64": [1.0, 2.5]}}`, and a unit as its symbol.

use super::refusal;
use crate::array::{Array, Element, Float};
use crate::backend::allocation::collected;
use crate::dynamic::{DynArray, Unitful};
use crate::error::{Result, checked};
use crate::ir::Data;
use crate::run::Purpose;
use crate::unit::{RuntimeUnit, Unit};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::ser::{self, Serializer};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Formatter};
use std::panic::Location;

impl Serialize for RuntimeUnit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.portable())
    }
}

impl<'de> Deserialize<'de> for RuntimeUnit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(refusal)
    }
}

/// A float. JSON has no NaN or infinity, so in any format for people to read those are the texts `NaN`, `inf` and `-inf`.
#[derive(Clone, Copy)]
struct Real<F>(F);

impl<F: Float + Serialize> Serialize for Real<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_f64() {
            x if serializer.is_human_readable() && !x.is_finite() => serializer.collect_str(&x),
            _ => self.0.serialize(serializer),
        }
    }
}

impl<'de, F: Float + Deserialize<'de>> Deserialize<'de> for Real<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(
            untagged,
            expecting = "expected a number, or one of the texts `NaN`, `inf` and `-inf`"
        )]
        enum Written {
            Number(f64),
            Word(Word),
        }
        #[derive(Deserialize)]
        enum Word {
            NaN,
            #[serde(rename = "inf")]
            Infinity,
            #[serde(rename = "-inf")]
            NegativeInfinity,
        }
        if !deserializer.is_human_readable() {
            return F::deserialize(deserializer).map(Self);
        }
        Ok(Self(F::from_f64(match Written::deserialize(deserializer)? {
            Written::Number(x) if x.is_finite() && !F::from_f64(x).to_f64().is_finite() => {
                return Err(de::Error::custom(format!(
                    "{x:e} is outside the range of {}",
                    F::DTYPE
                )));
            }
            Written::Number(x) => x,
            Written::Word(Word::NaN) => f64::NAN,
            Written::Word(Word::Infinity) => f64::INFINITY,
            Written::Word(Word::NegativeInfinity) => f64::NEG_INFINITY,
        })))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Array", deny_unknown_fields)]
struct Written {
    shape: Vec<usize>,
    unit: RuntimeUnit,
    values: Values,
}

/// In row-major order. Binary formats store the position of a variant, so new ones go last.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Values {
    F32(Vec<Real<f32>>),
    F64(Vec<Real<f64>>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    Bool(Vec<bool>),
}

impl Written {
    fn of(array: &DynArray) -> Result<Self> {
        let copy = |data: &Data| match data {
            Data::F32(x) => collected(x.iter().copied().map(Real)).map(Values::F32),
            Data::F64(x) => collected(x.iter().copied().map(Real)).map(Values::F64),
            Data::I32(x) => collected(x.iter().copied()).map(Values::I32),
            Data::I64(x) => collected(x.iter().copied()).map(Values::I64),
            Data::Bool(x) => collected(x.iter().copied()).map(Values::Bool),
        };
        let values = array.leaf.read(Purpose::Print, Location::caller(), copy).flatten()?;
        Ok(Self { shape: array.shape().into(), unit: array.unit.clone(), values })
    }

    fn into_array<E: de::Error>(self) -> Result<DynArray, E> {
        fn floats<F: Float>(shape: &[usize], values: Vec<Real<F>>) -> DynArray {
            Array::from_vec(shape, values.into_iter().map(|Real(x)| x).collect()).into()
        }
        let Self { shape, unit, values } = self;
        let numbers = checked(|| match values {
            Values::F32(x) => floats(&shape, x),
            Values::F64(x) => floats(&shape, x),
            Values::I32(x) => Array::from_vec(&shape, x).into(),
            Values::I64(x) => Array::from_vec(&shape, x).into(),
            Values::Bool(x) => Array::from_vec(&shape, x).into(),
        });
        match numbers.map_err(refusal)? {
            numbers if numbers.dtype().is_float() || unit == numbers.unit => {
                Ok(DynArray { unit, ..numbers })
            }
            _ => Err(E::custom(format!("only floats may have a unit, such as `{unit}`"))),
        }
    }
}

impl Serialize for DynArray {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Written::of(self).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// In a format for people to read, a scalar may also be a number, or text such as `"3 km"`.
impl<'de> Deserialize<'de> for DynArray {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(AnyForm),
            false => Written::deserialize(deserializer)?.into_array(),
        }
    }
}

struct AnyForm;

impl<'de> Visitor<'de> for AnyForm {
    type Value = DynArray;

    fn expecting(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(
            "a number, a quantity such as \"3 km\", or an array's `shape`, `unit` and `values`",
        )
    }

    fn visit_f64<E>(self, number: f64) -> Result<DynArray, E> {
        Ok(Array::scalar(number).into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<DynArray, E> {
        Ok(Array::scalar(number).into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<DynArray, E> {
        self.visit_i64(
            number.try_into().map_err(|_| E::custom(format!("{number} does not fit an i64")))?,
        )
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<DynArray, E> {
        text.parse().map_err(refusal)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<DynArray, A::Error> {
        Written::deserialize(MapAccessDeserializer::new(fields))?.into_array()
    }
}

impl<E: Element, U: Unit> Serialize for Array<E, U> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        DynArray::from(self.clone()).serialize(serializer)
    }
}

/// It converts from any unit that measures the same.
impl<'de, E: Element, U: Unit> Deserialize<'de> for Array<E, U> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        DynArray::deserialize(deserializer)?.to_static().map_err(refusal)
    }
}

impl<E: Float> Serialize for Unitful<E> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        DynArray::from(self.clone()).serialize(serializer)
    }
}

impl<'de, E: Float> Deserialize<'de> for Unitful<E> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let array = DynArray::deserialize(deserializer)?;
        checked(|| array.unitful()).map_err(refusal)
    }
}
