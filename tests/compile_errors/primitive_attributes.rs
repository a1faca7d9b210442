use covector::{Array, primitive};

#[primitive(forward = |_, _, dx| dx)]
fn unknown_option(x: &Array) -> Array {
    x.clone()
}

#[primitive(batch = twice, batch = twice)]
fn twice(x: &Array) -> Array {
    x.clone()
}

#[primitive]
fn bad_arguments(_: &mut Array, gain: f64, _: &[Array], _: impl Clone) -> Array {
    Array::scalar(gain)
}

#[primitive]
fn takes_nothing() -> Array {
    Array::scalar(1.0)
}

#[primitive]
fn returns_nothing(_: &Array) {}

#[primitive]
async fn waits(x: &Array) -> Array {
    x.clone()
}

#[primitive]
struct NoFunction;

fn main() {}
