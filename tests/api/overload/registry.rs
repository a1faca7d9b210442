//! How rules are found, and what the user is told when one is missing or wrong.

use crate::harness::{check, failure, snapshot};
use covector::types::Unitful;
use covector::*;
use measured::Measured;

/// A matrix as the product of two thin ones. It has no entry for each element.
#[derive(Clone, HiType)]
struct LowRank {
    left: Array,
    right: Array,
}

impl ArrayLike for LowRank {
    type Element = f64;
    const ELEMENTWISE: bool = false;

    fn plain_shape(&self) -> Vec<usize> {
        vec![self.left.shape()[0], self.right.shape()[1]]
    }
}

#[rules]
impl LowRank {
    fn matmul(&self, x: &Array) -> Array {
        self.left.matmul(self.right.matmul(x))
    }

    #[rule(permute)]
    fn transposed(op: &Operation, x: &Self) -> Self {
        assert_eq!((op.name(), op.axes()), ("permute".into(), vec![1, 0]));
        Self { left: x.right.transpose(), right: x.left.transpose() }
    }

    fn add(&self, other: &Self) -> Self {
        Self {
            left: concat(1, [&self.left, &other.left]),
            right: concat(0, [&self.right, &other.right]),
        }
    }

    fn neg(&self) -> Self {
        overload(|x: &Array| -x, self)
    }

    fn abs(&self) -> Array {
        self.left.clone()
    }

    fn sqrt(&self) -> Self {
        self.clone()
    }

    fn select(_: &Array<bool>, a: &Self, b: &Self) -> Self {
        a.add(b)
    }
}

#[rule(sqrt)]
fn another_root(x: &LowRank) -> LowRank {
    x.clone()
}

#[primitive]
fn halved<E: Float>(x: &Array<E>) -> Array<E> {
    0.5 * x
}

#[primitive]
fn outside(x: &Array) -> Array {
    on_host(|x| x.to_owned(), x, x)
}

#[primitive(jvp = |x, _, dx| dx * x.cos() * x.shape().len() as f64)]
fn sine(x: &Array) -> Array {
    on_host(|x| x.sin(), x, x)
}

/// Not a half, so that a test can tell that it was used. It is written for one scalar.
#[rule(primitive = halved::<f64>)]
fn halved_measurement(x: &Measured) -> Measured {
    Measured(x.0.sum() / 4.0, x.1.sum())
}

#[rule(primitive = sine)]
fn sine_of_angle(op: &Operation, x: &Unitful) -> Unitful {
    op.apply::<f64, Array>([&x.value_in("rad").unwrap_or_else(|error| error.raise())]).into()
}

fn low_rank() -> LowRank {
    LowRank { left: Array::from([[1.0], [2.0]]), right: Array::from([[3.0, 4.0]]) }
}

#[test]
fn a_type_need_not_be_elementwise() {
    let power =
        |a: &Array| iterate(|x| ((a + a.transpose()).matmul(x), ()), Array::from([1.0, 0.0]), 2).0;
    let dense = |a: &LowRank| power(&a.left.matmul(&a.right));
    let thin = |a: &LowRank| -> Array { overload(power, a) };
    check(&thin(&low_rank()), &dense(&low_rank()).to_vec());
    check(
        &grad(|a| thin(a).sum(), low_rank()).left,
        &grad(|a| dense(a).sum(), low_rank()).left.to_vec(),
    );
}

#[test]
fn a_primitives_rule_comes_before_its_body_and_is_mapped() {
    let rows = Measured(Array::from([4.0, 8.0]), Array::from([1.0, 2.0]));
    let y: Measured = overload(|x: &Array| vmap(halved, x), &rows);
    check(&concat(0, [y.0, y.1]), &[1.0, 2.0, 1.0, 2.0]);
    let metres: Unitful = "3 m".parse().unwrap();
    assert_eq!(metres.map(halved).to_string(), "1.5 m");

    let angles = Unitful::new(Array::from([60.0]), "deg").unwrap();
    let slope = grad(|x| x.map(|x| sine(x).sum()), &angles);
    check(&slope.value_in("1/rad").unwrap(), &[0.5]);
}

#[test]
fn a_missing_or_wrong_rule_is_explained() {
    let (x, a) = (&Measured(Array::scalar(1.0), Array::scalar(1.0)), &low_rank());
    let on_measured = |f: fn(&Array) -> Array| failure(|| overload::<_, Measured>(f, x));
    let on_matrix = |f: fn(&Array) -> Array| failure(|| overload::<_, LowRank>(f, a));
    let messages = [
        on_measured(|x| x.sin()),
        on_measured(|x| 1.0 / x),
        on_measured(|x| x.less(0.0).select(x, 0.0)),
        on_measured(|x| stack(0, [x, x]).norm()),
        on_measured(|x| grad(|x| x.log(), x)),
        on_measured(|x| outside(x)),
        on_measured(|x| on_host(|x| x.to_owned(), x, x)),
        on_matrix(|a| a + <Array>::ones([2, 2])),
        on_matrix(|a| a.reshape([4])),
        on_matrix(|a| fold(|c, row| c + row, a.zeros_like(), a)),
        on_matrix(|a| iterate(|c| (c + a, ()), a, 3).0),
        on_matrix(|a| -a),
        on_matrix(|a| a.abs()),
        on_matrix(|a| a.sqrt()),
        on_matrix(|a| a.zeros_like()),
        failure(|| overload::<_, Array>(|x: &Array| x + x, x)),
    ];
    // Each place is shown as the code that is on its line.
    let quoted = |word: &str| {
        let Some((before, place)) = word.split_once(file!()) else { return word.to_string() };
        let line: usize = place.split(':').nth(1).unwrap().parse().unwrap();
        let after = place.trim_start_matches(|c: char| c == ':' || c.is_ascii_digit());
        format!(
            "{before}«{}»{after}",
            include_str!("registry.rs").lines().nth(line - 1).unwrap().trim()
        )
    };
    snapshot(
        "overload_errors",
        messages.join("\n────\n").split(' ').map(quoted).collect::<Vec<_>>().join(" "),
    );
}

#[test]
fn a_rule_is_for_one_instance_of_a_primitive_and_sees_its_other_arguments() {
    #[primitive]
    fn power<const N: usize>(x: &Array, times: i32) -> Array {
        (1..N).fold(f64::from(times) * x, |power, _| power * x)
    }
    #[rule(primitive = power::<2>)]
    fn negated_square(op: &Operation, x: &Unitful) -> Unitful {
        let ((), times) = op.metadata::<(Array, i32)>().unwrap();
        -f64::from(times) * x * x
    }
    let x: Unitful = "2 m".parse().unwrap();
    assert_eq!(x.map(|x| power::<2>(x, 5)).to_string(), "-20 m²");
    assert_eq!(x.map(|x| power::<3>(x, 5)).to_string(), "40 m³");
}
