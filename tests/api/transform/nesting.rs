//! Transforms inside one another.

use crate::harness::{assert_near, check, numbers, on_every_device, snapshot};
use covector::units::*;
use covector::*;

type Function<'a> = &'a dyn Fn(&Array) -> Array;

/// Each way to take the derivative of a scalar function.
const DERIVATIVES: [fn(Function, &Array) -> Array; 7] = [
    |f, x| grad(f, x),
    |f, x| value_and_grad(f, x).1,
    |f, x| jvp(f, x, &Array::scalar(1.0)).1,
    |f, x| vjp(f, x).1.pull(&Array::scalar(1.0)),
    |f, x| linearize(f, x).1.push(&Array::scalar(1.0)),
    |f, x| jacfwd(f, x).into_blocks(),
    |f, x| jacrev(f, x).into_blocks(),
];

/// Each way to call a function that leaves its value alone.
const WRAPPERS: [fn(Function, &Array) -> Array; 3] = [
    |f, x| jit(f)(x),
    |f, x| vmap(f, &stack(0, [x, &(x + 1.0)])).index_axis(0, 0),
    |f, x| scan_map(|(), x| ((), f(x)), (), &stack(0, [&(x + 1.0), x])).1.index_axis(0, 1),
];

#[test]
fn nested_derivatives_stay_apart() {
    on_every_device(|| {
        for (outer, inner) in
            DERIVATIVES.iter().flat_map(|a| DERIVATIVES.iter().map(move |b| (a, b)))
        {
            let f = |x: &Array| x * inner(&|y| x * y.square(), &Array::scalar(3.0));
            check(&outer(&f, &Array::scalar(2.0)), &[24.0]);
            // The inner point depends on `x` as well as the inner function.
            check(&outer(&|x| inner(&|y| x * y.square(), x), &Array::scalar(2.0)), &[8.0]);
        }
    });
}

#[test]
fn any_three_transforms_nest() {
    let all = || DERIVATIVES.iter().map(|t| (t, 1)).chain(WRAPPERS.iter().map(|t| (t, 0)));
    // x⁸, as a loop.
    let f = |x: &Array| iterate(|y| (y.square(), ()), x, 3).0;
    let expected = [256.0, 8.0 * 128.0, 56.0 * 64.0, 336.0 * 32.0];
    for device in [Device::Reference, Device::Cpu] {
        for ((a, i), (b, j), (c, k)) in
            all().flat_map(|a| all().flat_map(move |b| all().map(move |c| (a, b, c))))
        {
            let result = with_device(device, || a(&|x| b(&|x| c(&f, x), x), &Array::scalar(2.0)));
            check(&result, &[expected[i + j + k]]);
        }
    }
}

#[test]
fn second_derivatives_nest_in_the_others() {
    let f = |x: &Array| x.powi::<4>();
    on_every_device(|| {
        let x = Array::scalar(2.0);
        check(&grad(|x| hessian(f, x).into_blocks(), &x), &[48.0]);
        check(&jacfwd(|x| hessian(f, x), &x), &[48.0]);
        check(&hessian(|x| hvp(f, x, x), &x), &[144.0]);
        check(&hessian(|x| vmap(f, &x.broadcast([2])).sum(), &x), &[96.0]);
        check(&vmap(|x| hessian(f, x), &Array::from([1.0, 2.0])), &[12.0, 48.0]);
        check(&jit(|x: &Array| hessian(f, x))(&x), &[48.0]);
    });
}

#[test]
fn jit_may_capture_a_differentiated_value() {
    on_every_device(|| {
        let f = |k: &Array| {
            let scaled = jit(|x: &Array| k * x);
            scaled(&Array::scalar(2.0)) + scaled(k)
        };
        check(&grad(f, Array::scalar(3.0)), &[8.0]);
    });
}

#[test]
fn auxiliary_outputs_come_back_undifferentiated_here_and_differentiable_outside() {
    on_every_device(|| {
        let f = |x: &Array| (x.square(), (x.powi::<3>(), x.greater(0.0), "label"));
        let ((loss, (cube, positive, label)), slope) = value_and_grad_aux(f, Array::scalar(2.0));
        assert_eq!(
            (loss.item(), cube.item(), positive.item(), label, slope.item()),
            (4.0, 8.0, true, "label", 4.0)
        );
        check(&grad(|x| value_and_grad_aux(f, x).0.1.0, Array::scalar(2.0)), &[12.0]);
    });
}

#[test]
fn a_linearization_is_reused_and_mapped() {
    on_every_device(|| {
        let (x, f) = (Array::from([1.0, 2.0]), |x: &Array| x.square() * x.sum());
        let ((y, forward), (_, backward)) = (linearize(f, &x), vjp(f, &x));
        check(&y, &[3.0, 12.0]);
        check(&vmap(|t| forward.push(t), &Array::eye(2)), &[7.0, 4.0, 1.0, 16.0]);
        check(&vmap(|g| backward.pull(g), &Array::eye(2)), &[7.0, 1.0, 4.0, 16.0]);
    });
}

#[test]
fn precisions_mix_in_one_function() {
    let f = |(a, b): &(Array<f32>, Array)| (a.cast::<f64>() * b, a.square());
    on_every_device(|| {
        let x = (Array::scalar(3.0_f32), Array::from([1.0, 2.0]));
        for jacobian in [jacfwd(f, &x), jacrev(f, &x)] {
            assert_eq!((jacobian.0.0.to_vec(), jacobian.1.0.item()), (vec![1.0_f32, 2.0], 6.0_f32));
            assert_near(&numbers(&jacobian.0.1), &[3.0, 0.0, 0.0, 3.0], 0.0, "the f64 block");
        }
    });
}

#[test]
fn printed_programs() {
    let spring = |x: &Length| 0.5 * (4.0 * NEWTON / M) * x.square().sum();
    snapshot("program_gradient", listing(|x| grad(spring, x), &Length::zeros([3])));

    let root = |x: &Array| x.greater(0.0).select(x.sqrt(), 0.0);
    snapshot(
        "program_masked_gradient",
        listing(|x| vmap(|x| grad(root, x), x), &<Array>::zeros([4])),
    );

    let fold = |(w, xs): &(Array, Array)| {
        scan_map(|c, x| ((w * c + x).tanh(), ()), Array::zeros([]), xs).0
    };
    let point = (<Array>::zeros([]), <Array>::zeros([1_000_000]));
    snapshot("program_scan_gradient", listing(|x| grad(fold, x), &point));
}

#[test]
fn a_listing_can_show_source_lines() {
    let (text, line) =
        (format!("{:#}", listing(|x: &Array| grad(|x| x.sin(), x), &Array::scalar(1.0))), line!());
    let cosine = text.lines().find(|line| line.contains("= cos")).unwrap();
    assert!(
        (line - 1..=line).any(|line| cosine.contains(&format!("{}:{line}:", file!()))),
        "{text}"
    );
}
