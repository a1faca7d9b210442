use covector::types::Unitful;
use covector::{Array, Float, rule, rules};

struct Own;

#[rules]
impl Own {
    fn plus(&self, _: &Self) -> Self {
        Own
    }

    fn add(&self) -> Self {
        Own
    }

    fn greater(&self, _: &Self) -> Self {
        Own
    }

    fn neg(self) -> Self {
        Own
    }

    fn abs(&self) {}

    fn concat(&self) -> Self {
        Own
    }
}

impl Own {
    #[rule]
    fn sin(&self) -> Self {
        Own
    }
}

#[rules]
impl Clone for Own {
    #[rule(cos)]
    fn clone(&self) -> Self {
        Own
    }
}

#[rules]
fn not_a_block() {}

#[rule]
fn not<E: Float>(x: &Unitful<E>) -> Unitful<E> {
    x.clone()
}

#[rule(tan, F = f32)]
fn no_such_parameter(x: &Unitful) -> Unitful {
    x.clone()
}

#[rule]
fn exp(_: &Own) -> Array {
    Array::scalar(1.0)
}

fn main() {}
