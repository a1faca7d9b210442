use covector::primitive;
use covector::units::{Area, Length};

#[primitive(jvp = |_, _, dx| 2.0 * dx)]
fn forgets_the_length(x: &Length) -> Area {
    x.square()
}

fn swapped(_: &Length, _: &Area, slope: &Length) -> Area {
    slope.square()
}

#[primitive(vjp = swapped)]
fn takes_a_step_for_a_gradient(x: &Length) -> Area {
    x.square()
}

fn main() {}
