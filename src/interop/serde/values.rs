//! Types with an invariant, which is checked as they are read.

use super::refusal;
use crate::array::{Array, Float};
use crate::complex::Complex;
use crate::error::{Error, checked};
use crate::hi::{Invalid, Linear, LinearMap, Lower, flatten, validating};
use crate::integrate::TrajectoryReport;
use crate::random::Key;
use crate::types::{FrameChange, Pose, Pose2, Positive, Quantized, Rotation, Rotation2};
use crate::unit::{Metre, Unit};
use covector_derive::Lower;
use serde::de::{self, DeserializeOwned, Deserializer};
use serde::{Deserialize, Serialize, Serializer};
use std::marker::PhantomData;

/// The same arrays and metadata, as another type.
fn recast<A: Lower, B: Lower<Meta = A::Meta>>(value: &A) -> B {
    let (layout, leaves) = flatten(value);
    layout.raise(leaves)
}

/// Each type is written as a struct of its fields. What is read must pass `$check`, and then the type's own hook.
macro_rules! by_fields {
    ($(
        [$($parameter:ident $(: $bound:path)?),*] $ty:ty as $Fields:ident<$($own:ident: $own_bound:path),*>
        { $($(#[$attribute:meta])* $field:ident: $Field:ty),* } $check:expr;
    )*) => {$(
        #[derive(Lower, Serialize, Deserialize)]
        #[serde(bound = "", deny_unknown_fields)]
        struct $Fields<$($own: $own_bound),*> {
            $($(#[$attribute])* $field: $Field),*
        }

        impl<$($parameter $(: $bound)?),*> Serialize for $ty {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                recast::<Self, $Fields<$($own),*>>(self).serialize(serializer)
            }
        }

        impl<'de, $($parameter $(: $bound)?),*> Deserialize<'de> for $ty {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let fields = <$Fields<$($own),*>>::deserialize(deserializer)?;
                #[allow(unused_variables)]
                let $Fields { $($field),* } = &fields;
                checked(|| _ = $check).map_err(refusal)?;
                validating(false, || recast(&fields)).map_err(|Invalid { type_name, problem }| {
                    de::Error::custom(format!("the `{type_name}` is not valid: {problem}"))
                })
            }
        }
    )*};
}

by_fields! {
    [U: Unit, E: Float] Positive<U, E> as PositiveFields<U: Unit, E: Float> { value: Array<E, U> } ();
    [E: Float] Rotation<E> as RotationFields<E: Float> { quaternion: Array<E> } Rotation::from_quaternion(quaternion);
    [E: Float] Pose<E> as PoseFields<E: Float> { rotation: Rotation<E>, translation: Array<E, Metre> }
        Pose::new(rotation.clone(), translation.clone());
    [E: Float] Pose2<E> as Pose2Fields<E: Float> { rotation: Rotation2<E>, translation: Array<E, Metre> }
        Pose2::new(rotation.clone(), translation.clone());
    [E: Float] Quantized<E> as QuantizedFields<E: Float> { codes: Array<i32>, scale: Array<E>, offset: Array<E>, bits: u32 }
        (Quantized::new(scale, *bits), same_shape(codes.shape(), offset.shape()), same_shape(scale.shape(), &[]));
    [] TrajectoryReport as TrajectoryReportFields<> { code: Array<i32>, steps: Array<i32>, rejected: Array<i32> }
        (same_shape(steps.shape(), code.shape()), same_shape(rejected.shape(), code.shape()));
    [From, To, E: Float] FrameChange<From, To, E> as FrameChangeFields<E: Float>
        { matrix: Array<E>, #[serde(skip)] frames: PhantomData<()> } FrameChange::<From, To, E>::new(matrix);
}

fn same_shape(found: &[usize], needed: &[usize]) {
    if found != needed {
        Error::argument("deserialize", format!("needs the shape {needed:?}, not {found:?}"))
            .raise();
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Array::<i32>::raise(&(), &mut flatten(self).1.into_iter()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let words = Array::<i32>::deserialize(deserializer)?;
        match words.shape().last() {
            Some(2) => Ok(flatten(&Key::new(0)).0.raise(flatten(&words).1)),
            _ => Err(de::Error::custom("a key has a last axis of length 2")),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Complex", deny_unknown_fields)]
struct Parts<A> {
    re: A,
    im: A,
}

impl<A: Serialize> Serialize for Complex<A> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Parts { re: self.re(), im: self.im() }.serialize(serializer)
    }
}

impl<'de, A: Lower + Deserialize<'de>> Deserialize<'de> for Complex<A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Parts::<A> { re, im } = Parts::deserialize(deserializer)?;
        match flatten(&re).0 == flatten(&im).0 {
            true => Ok(recast(&(re, im))),
            false => Err(de::Error::custom("the real and the imaginary part differ in shape")),
        }
    }
}

/// A map's blocks, and a zero of each of its spaces, which gives their structures.
#[derive(Serialize, Deserialize)]
#[serde(rename = "LinearMap", deny_unknown_fields)]
struct Map<Blocks, To, From> {
    blocks: Blocks,
    to: To,
    from: From,
}

impl<To: Linear + Serialize, From: Linear + Serialize> Serialize for LinearMap<To, From>
where
    To::Blocks<From>: Serialize,
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (to, from): (To, From) = (self.range().zeros(), self.domain().zeros());
        Map { blocks: &**self, to, from }.serialize(serializer)
    }
}

impl<'de, To: Linear + DeserializeOwned, From: Linear + DeserializeOwned> Deserialize<'de>
    for LinearMap<To, From>
where
    To::Blocks<From>: DeserializeOwned,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Map::<_, To, From> { blocks, to, from } = Map::deserialize(deserializer)?;
        checked(|| Self::new(blocks, &to, &from)).map_err(refusal)
    }
}
