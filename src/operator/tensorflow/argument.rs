//! Between BART's complex arrays and TensorFlow's tensors, whose axes are in the opposite order.

use super::problem::{Outcome, ensure};
use super::proto::NodeDef;
use super::tensor::{Kind, Tensor, check_shape};
use crate::array::Array;
use crate::complex::Complex;
use crate::io::cfl::trimmed;
use crate::ir::{DType, Shape, Value};

pub type Signal = Complex<Array<f32>>;

/// How a tensor holds complex numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Complex,
    /// `float32`, with the two parts along a last axis.
    Pairs,
    /// `float32`, with no imaginary part.
    Real,
}

impl Encoding {
    /// For the tensor called `name`, of these `lengths` if they are known.
    fn of(name: &str, kind: Kind, is_real: bool, lengths: Option<&[i64]>) -> Outcome<Self> {
        ensure!(kind.dtype == DType::F32, "`{name}` is {kind}, but must be complex64 or float32");
        ensure!(!(kind.is_complex && is_real), "`{name}` is marked REAL, but is complex64");
        match lengths {
            _ if kind.is_complex => Ok(Self::Complex),
            _ if is_real => Ok(Self::Real),
            None | Some([.., 2]) => Ok(Self::Pairs),
            Some(lengths) => Err(format!(
                "`{name}` is float32 {lengths:?}, but its last dimension must be 2, for the real and \
                 imaginary parts, unless a mapping marks it REAL"
            )),
        }
    }
}

/// A placeholder that is given an array.
pub struct Feed {
    pub name: String,
    pub encoding: Encoding,
    /// In BART's order, if the rank is known. `None` is a length that the file leaves open.
    pub shape: Option<Vec<Option<usize>>>,
}

impl Feed {
    pub fn new(name: &str, def: &NodeDef, is_real: bool) -> Outcome<Self> {
        let is_placeholder = matches!(&*def.op, "Placeholder" | "PlaceholderWithDefault");
        ensure!(is_placeholder, "`{name}` must be a Placeholder, but is a {}", def.op);
        let kind = Kind::from_code(def.data_type("dtype").unwrap_or_default());
        let kind = kind.map_err(|problem| format!("`{name}`: {problem}"))?;
        let lengths = def.shape();
        let encoding = Encoding::of(name, kind, is_real, lengths.as_deref())?;
        let shape = lengths.map(|lengths| {
            let reversed = lengths.into_iter().rev().skip(usize::from(encoding == Encoding::Pairs));
            Vec::from_iter(reversed.map(|length| usize::try_from(length).ok()))
        });
        let known = Shape::from_iter(shape.iter().flatten().map(|length| length.unwrap_or(1)));
        check_shape(&known).map_err(|problem| format!("`{name}`: {problem}"))?;
        Ok(Self { name: name.into(), encoding, shape })
    }

    /// `given`, with as many trailing ones as the placeholder has, if the two agree.
    pub fn fit(&self, given: &[usize]) -> Option<Shape> {
        let Some(declared) = &self.shape else { return Some(given.into()) };
        let mut shape = Shape::from(trimmed(given));
        shape.resize(declared.len().max(shape.len()), 1);
        let agrees =
            |(&own, declared): (_, &Option<_>)| declared.is_none_or(|length| length == own);
        (shape.len() == declared.len() && shape.iter().zip(declared).all(agrees)).then_some(shape)
    }

    /// Its shape, for a message.
    pub fn dimensions(&self) -> String {
        let word = |length: &Option<usize>| length.map_or("batch".into(), |n| n.to_string());
        format!("[{}]", Vec::from_iter(self.shape.iter().flatten().map(word)).join(", "))
    }

    pub fn encode(&self, array: &Signal) -> Outcome<Tensor> {
        let (name, given) = (&self.name, array.shape());
        let shape = self.fit(given).ok_or_else(|| {
            format!("`{name}` has the dimensions {}, but must have {given:?}", self.dimensions())
        })?;
        check_shape(&shape).map_err(|problem| format!("`{name}`: {problem}"))?;
        let parts = Tensor::from_parts(array.leaves()).map(|x| reversed(x.reshape(&shape)));
        let [re, im] = [0, 1].map(|part| Tensor::from(parts.parts()[part].clone()));
        Ok(match self.encoding {
            Encoding::Complex => parts,
            Encoding::Real => re,
            Encoding::Pairs => Tensor::merge(&[&re, &im], |parts| {
                Value::concat(&[0, 1].map(|i| parts[i].insert_axis(shape.len())), shape.len())
            }),
        })
    }
}

/// A result of the plan that is returned as an array.
pub struct Fetch {
    pub name: String,
    pub result: usize,
    pub is_real: bool,
}

impl Fetch {
    pub fn decode(&self, tensor: &Tensor) -> Outcome<Signal> {
        let lengths = Vec::from_iter(tensor.shape().iter().map(|&length| length as i64));
        let whole = tensor.map(reversed);
        let [re, im] = match Encoding::of(&self.name, tensor.kind(), self.is_real, Some(&lengths))?
        {
            Encoding::Complex => [0, 1].map(|part| whole.parts()[part].clone()),
            Encoding::Pairs => [0, 1].map(|part| whole.map(|x| x.row(part)).re().clone()),
            Encoding::Real => return Ok(Array::from_leaf(whole.re().clone()).into()),
        };
        Ok(Complex::joined("tensorflow", [re, im]))
    }
}

fn reversed(x: Value) -> Value {
    x.permute(&Shape::from_iter((0..x.rank()).rev()))
}
