//! Each combinator, against the closure that it stands for.

use crate::complex::noise;
use crate::harness::{Random, assert_near, check, failure, numbers, on_every_device};
use covector::operator::{At, Operator};
use covector::*;

type List = Operator<Vec<Array>, Vec<Array>>;

fn f(a: &Array, b: &Array, c: &Array) -> Vec<Array> {
    vec![a.square() - b, a * b * c, c / (a + 3.0)]
}

fn three() -> List {
    Operator::new(|x: &Vec<Array>| f(&x[0], &x[1], &x[2]))
}

/// The shapes and numbers of the value, the derivative and the adjoint, at inputs of these shapes.
fn probed(operator: &List, shapes: &[&[usize]]) -> (Vec<Vec<usize>>, Vec<f64>) {
    let random = &mut Random(1);
    let [x, t] =
        [(); 2].map(|()| Vec::from_iter(shapes.iter().map(|shape| random.array(shape, 0.5, 2.0))));
    let all = jit(|(x, t): &(Vec<Array>, Vec<Array>)| {
        let at = operator.linearize(x);
        [at.value().clone(), at.derivative(t), at.adjoint(at.value())].concat()
    })(&(x, t));
    (all.iter().map(|y| y.shape().into()).collect(), all.iter().flat_map(numbers).collect())
}

#[track_caller]
fn agrees(made: &List, shapes: &[&[usize]], plain: fn(&[Array]) -> Vec<Array>) {
    let expected = with_device(Device::Reference, || probed(&List::new(move |x| plain(x)), shapes));
    let got = probed(made, shapes);
    assert_eq!(got.0, expected.0);
    assert_near(&got.1, &expected.1, 1e-13, "the value, the derivative and the adjoint");
}

const PAIR: &[usize] = &[2];

#[test]
fn arguments_are_fixed_duplicated_and_permuted() {
    agrees(&three().fix(1, &Array::scalar(5.0)), &[PAIR; 2], |x| {
        f(&x[0], &Array::scalar(5.0), &x[1])
    });
    agrees(&three().duplicate(2, 0), &[PAIR; 2], |x| f(&x[0], &x[1], &x[0]));
    agrees(&three().duplicate(0, 1), &[PAIR; 2], |x| f(&x[1], &x[0], &x[1]));
    agrees(&three().permute_inputs([1, 2, 0]), &[PAIR; 3], |x| f(&x[2], &x[0], &x[1]));
    agrees(&three().permute_outputs(vec![1, 2, 0]), &[PAIR; 3], |x| {
        let y = f(&x[0], &x[1], &x[2]);
        [1, 2, 0].map(|i| y[i].clone()).into()
    });

    let scaled =
        |a: &Array| three().fix(0, a)(&vec![Array::scalar(2.0), Array::scalar(3.0)]).remove(1);
    check(&grad(scaled, Array::scalar(1.0)), &[6.0]);
}

#[test]
fn arguments_are_stacked_and_reshaped() {
    agrees(&three().stack_inputs(2, 0, 1), &[&[3, 2], &[3]], |x| {
        f(&x[0].index_axis(1, 0), &x[1], &x[0].index_axis(1, 1))
    });
    agrees(&three().stack_outputs(0, 1, 0), &[PAIR; 3], |x| {
        let y = f(&x[0], &x[1], &x[2]);
        vec![y[1].clone(), stack(0, [&y[2], &y[0]])]
    });
    agrees(&three().reshape_input(0, [2, 1]).reshape_output(1, [4]), &[PAIR; 3], |x| {
        let mut y = f(&x[0].insert_axis(1), &x[1], &x[2]);
        y[1] = y[1].flatten();
        y
    });

    let z = noise(1, &[2, 3]);
    let swap = Operator::new(|(a, b): &(Complex, Complex)| (b.clone(), a.clone()));
    let flip = swap.stack_inputs(At::<1>, .., 0).stack_outputs(At::<1>, .., 0);
    let flat = flip.reshape_input(.., [2, 3]).reshape_output(.., [6]);
    assert_eq!(flat(&z.flatten()).to_ndarray(), z.flip(0).flatten().to_ndarray());
}

#[test]
fn operators_are_chained_and_combined() {
    agrees(&three().chain(&three()), &[PAIR; 3], |x| {
        let y = f(&x[0], &x[1], &x[2]);
        f(&y[0], &y[1], &y[2])
    });

    let split = Operator::new(|x: &Vec<Array>| (x[..3].to_vec(), x[3..].to_vec()));
    let joined = Operator::new(|(a, b): &(Vec<Array>, Vec<Array>)| [&a[..], b].concat());
    let plain: fn(&[Array]) -> Vec<Array> = |x| {
        let mut y = f(&x[0], &x[1], &x[2]);
        let passed = y.remove(1);
        [y, f(&x[3], &x[4], &passed)].concat()
    };
    agrees(&split.chain(&three().chain_into(1, &three(), 2)).chain(&joined), &[PAIR; 5], plain);
    let linked = three().combine(&three()).link((At::<0>, 1), (At::<1>, 2), &Array::zeros([2]));
    on_every_device(|| agrees(&split.chain(&linked).chain(&joined), &[PAIR; 5], plain));
}

/// The stand-in is zero, where the logarithm and its slope are infinite.
#[test]
fn a_link_takes_nothing_from_its_stand_in() {
    let g = |x: &Vec<Array>| vec![x[0].square(), &x[0] * x[1].log()];
    let backward = |x: &Vec<Array>, _: &Vec<Array>, g: &Vec<Array>| {
        vec![2.0 * &x[0] * &g[0] + x[1].log() * &g[1], &x[0] / &x[1] * &g[1]]
    };
    let branching = move |x: &Vec<Array>| {
        cond(&x[0].sum().less(0.0), || x[..1].iter().chain(&x[..1]).cloned().collect(), || g(x))
    };
    for operator in [
        List::new(g),
        List::new(g).checkpoint(),
        List::from_backward(g, backward),
        List::new(branching),
    ] {
        agrees(&operator.link(0, 1, &Array::zeros([2])), &[PAIR], |x| {
            vec![&x[0] * x[0].square().log()]
        });
    }
    let solving = List::new(|x| vec![x[0].diag(), x[1].solve(x[0].square())]);
    agrees(&solving.link(0, 1, &Array::zeros([2, 2])), &[PAIR], |x| x.into());
}

#[test]
fn tuples_keep_their_types() {
    use covector::units::*;
    let motion = Operator::new(|(x, t, m): &(Length, Time, Mass)| (x / t, m * x / t, t.clone()));
    let turned = motion
        .permute_inputs((At::<2>, At::<0>, At::<1>))
        .permute_outputs((At::<1>, At::<2>, At::<0>));
    let (momentum, time, speed): (Momentum, Time, Velocity) =
        turned.fix(At::<1>, &(6.0 * M))(&(5.0 * KG, 2.0 * S));
    assert_eq!([numbers(&momentum), numbers(&time), numbers(&speed)], [[15.0], [2.0], [3.0]]);
}

#[test]
fn a_checkpoint_keeps_only_its_inputs() {
    agrees(&three().checkpoint(), &[PAIR; 3], |x| f(&x[0], &x[1], &x[2]));

    let wide = Operator::new(|x: &Array| x.outer(x).sin().sin().sum());
    let x = Array::linspace(0.0, 1.0, 200);
    let kept = |operator: &Operator<Array, Array>| {
        with_device(Device::Cpu, || measure(|| operator.linearize(&x)).1.bytes_allocated)
    };
    assert!(kept(&wide) > 200 * 200 * 8 && kept(&wide.checkpoint()) < 200 * 200);
}

#[test]
fn mistakes_name_their_cause_and_line() {
    let ones = |count| vec![<Array>::ones([3]); count];
    let like = <Array>::zeros([3]);
    for (message, cause) in [
        (failure(|| three().link(1, 2, &like)(&ones(2))), "would make a cycle"),
        (failure(|| three().link(0, 2, &Array::zeros([1]))(&ones(2))), "`link`"),
        (failure(|| three().link(3, 2, &like)(&ones(2))), "has no argument 3 in a list of 3"),
        (failure(|| three().chain_into(3, &three(), 0)(&(ones(3), ones(2)))), "has no argument 3"),
        (failure(|| three().chain_into(0, &three(), 4)(&(ones(3), ones(2)))), "has no argument 4"),
        (failure(|| three().fix(3, &like)(&ones(2))), "has no argument 3 in a list of 3"),
        (failure(|| three().duplicate(0, 2)(&ones(2))), "has no argument 2 in a list of 2"),
        (failure(|| three().permute_inputs([0, 0, 1])(&ones(3))), "each of 3 positions once"),
        (failure(|| three().permute_outputs([1, 0])(&ones(3))), "each of 3 positions once"),
        (failure(|| three().stack_inputs(1, 0, 0)(&ones(2))), "axis 0 must have length 2"),
        (failure(|| three().reshape_output(0, [2])(&ones(3))), "`reshape` cannot take"),
    ] {
        assert!(message.contains(cause) && message.contains(file!()), "{message}");
    }
}
