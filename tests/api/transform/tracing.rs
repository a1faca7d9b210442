//! Traces, reading under them, and the caches.

use crate::harness::{check, compiled_devices, failure, on_every_device};
use covector::*;
use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

#[test]
fn rust_branches_on_a_comparison_under_a_derivative() {
    let f = |x: &Array| {
        let mut y = x.clone();
        while y.less(100.0).item() {
            y = y.square();
        }
        y
    };
    on_every_device(|| {
        check(&grad(f, Array::scalar(2.0)), &[1024.0]);
        check(&hessian(f, Array::scalar(20.0)), &[2.0]);
    });
}

#[test]
fn reading_evaluates_each_ancestor_once() {
    let f =
        |x: &Array| (0..200).fold(x.clone(), |y, _| if y.less(1e9).item() { y + 1.0 } else { y });
    let (_, usage) = with_device(Device::Reference, || measure(|| grad(f, Array::scalar(0.0))));
    assert!(usage.reference_steps < 2000, "{usage:?}");
}

#[test]
fn reading_never_loses_a_derivative_silently() {
    let x = Array::scalar(2.0);
    assert!(failure(|| grad(|x| x * x.item(), &x)).contains("stop_gradient"));
    assert!(failure(|| grad(|a| grad(|b| b * (a * 2.0).item(), &x), &x)).contains("stop_gradient"));
    check(&grad(|x| x * stop_gradient(x).item(), &x), &[2.0]);
}

#[test]
fn arguments_of_jit_vmap_and_loops_cannot_be_read() {
    let (xs, read) = (Array::from([1.0, 2.0]), |x: &Array| x * x.sum().item());
    assert!(failure(|| jit(read)(&xs)).contains("an argument of `jit`"));
    assert!(
        failure(|| vmap(|x| grad(|x| read(&stop_gradient(x)), x), &xs))
            .contains("an argument of `vmap`")
    );
    assert!(failure(|| iterate(|x| (read(x), ()), &xs, 2)).contains("an argument of `iterate`"));
    check(&vmap(|x| x * (&xs * 2.0).sum().item(), &xs), &[6.0, 12.0]);
    vmap(|x| assert_eq!(x.to_string(), "<traced f64>"), &xs);
}

#[test]
fn a_traced_value_cannot_leave_its_trace() {
    let mut escaped = None;
    grad(|x| escaped.insert(x * 2.0).clone(), Array::scalar(1.0));
    let escaped = escaped.unwrap();
    let uses: [&dyn Fn(); 3] =
        [&|| _ = &escaped + 1.0, &|| _ = escaped.item(), &|| _ = jit(Array::sin)(&escaped)];
    for f in uses {
        assert!(failure(f).contains("inside `grad` was used after its trace ended"));
    }
    let on_another_thread =
        |x: &Array| std::thread::scope(|s| s.spawn(|| failure(|| x.sin())).join().unwrap());
    vmap(|x| assert!(on_another_thread(x).contains("another thread")), &Array::from([1.0]));
}

#[test]
fn a_panic_leaves_no_trace_open() {
    let panics = std::panic::catch_unwind(|| {
        checked(|| grad(|_| -> Array { panic!("mine") }, Array::scalar(1.0)))
    });
    assert_eq!(panics.unwrap_err().downcast_ref(), Some(&"mine"));
    let (_, usage) = with_device(Device::Cpu, || measure(|| Array::scalar(1.0).sin()));
    assert_eq!(usage.cpu_kernels, 1);
}

#[test]
fn jit_traces_once_for_each_shape_and_keeps_its_own_cache() {
    let traces = Cell::new(0);
    let scaling = |k: f64| {
        let traces = &traces;
        jit(move |x: &Array| {
            traces.set(traces.get() + 1);
            x * k
        })
    };
    let (double, triple) = (scaling(2.0), scaling(3.0));
    check(&double(&Array::scalar(1.0)), &[2.0]);
    check(&double(&Array::scalar(5.0)), &[10.0]);
    assert_eq!(traces.get(), 1);
    check(&double(&Array::from([1.0, 2.0])), &[2.0, 4.0]);
    check(&triple(&Array::scalar(1.0)), &[3.0]);
    assert_eq!(traces.get(), 3);
    // A transform runs it again, to see whether it now meets a traced value.
    check(&grad(&double, Array::scalar(5.0)), &[2.0]);
    check(&double(&Array::scalar(5.0)), &[10.0]);
    assert_eq!(traces.get(), 4);
}

#[test]
fn jit_sees_a_traced_value_that_has_been_put_in_a_cell() {
    on_every_device(|| {
        let (weight, three) = (RefCell::new(Array::scalar(2.0)), Array::scalar(3.0));
        let inner = jit(|x: &Array| x * weight.borrow().square());
        let layer = jit(|x: &Array| inner(x));
        check(&layer(&three), &[12.0]);
        let loss = |w: &Array| {
            let before = weight.replace(w.clone());
            let result = layer(&three);
            weight.replace(before);
            result + layer(&three)
        };
        let (w, ws) = (Array::scalar(5.0), Array::from([1.0, 2.0]));
        check(&grad(loss, &w), &[30.0]);
        check(&hessian(loss, &w), &[6.0]);
        check(&jvp(loss, &w, &three).1, &[90.0]);
        check(&jit(loss)(&w), &[87.0]);
        check(&vmap(loss, &ws), &[15.0, 24.0]);
        check(&grad(|ws| fold(|sum, w| sum + loss(w), &three, ws), &ws), &[6.0, 12.0]);
        // A concrete value stays as it was at the first call, inside a transform too.
        weight.replace(w);
        check(&grad(&layer, &three), &[4.0]);
    });
}

#[test]
fn a_constant_that_is_first_built_inside_a_transform_stays_usable() {
    let build = || {
        let steps: Array = Array::linspace(0.0, 1.0, 3);
        scan(|sum, x| sum + x, Array::scalar(1.0), &vmap(|x| grad(|x| x * x, x), &steps))
    };
    let (xs, expected) = (Array::from([1.0, 2.0]), [1.0, 2.0, 4.0]);
    type Use<'a> = &'a dyn Fn(&Array) -> Array;
    let transforms: [&dyn Fn(Use); 6] = [
        &|f| _ = grad(f, &xs),
        &|f| _ = jit(f)(&xs),
        &|f| _ = vmap(|x| grad(f, x), &xs),
        &|f| _ = iterate(|x| (f(x), ()), Array::scalar(1.0), 2),
        &|f| _ = overload::<_, types::Unitful>(f, &types::Unitful::from(xs.clone())),
        &|f| _ = failure(|| grad(|x| f(x) * x.reshape([7]), &xs)),
    ];
    on_every_device(|| {
        for transform in transforms {
            let constant = LazyLock::new(build);
            let loss = |x: &Array| x.sum() * constant.sum();
            transform(&loss);
            check(&grad(loss, &xs), &[7.0, 7.0]);
            check(&constant, &expected);
        }
        // Another thread may need it while the first is still tracing.
        let (constant, device) = (LazyLock::new(build), Device::current().unwrap());
        let loss = |x: &Array| {
            let total = constant.sum();
            let read = || with_device(device, || check(&constant, &expected));
            std::thread::scope(|scope| _ = scope.spawn(read));
            x.sum() * (total + constant.sum())
        };
        check(&grad(loss, &xs), &[14.0, 14.0]);
    });
}

#[test]
fn a_constant_of_many_steps_needs_no_deep_stack() {
    let work = || {
        let constant = LazyLock::new(|| (0..30_000).fold(Array::scalar(0.0), |sum, _| sum + 1.0));
        grad(|x| x + &*constant, Array::scalar(1.0));
        constant.item()
    };
    let on_reference = move || with_device(Device::Reference, work);
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(on_reference);
    assert_eq!(thread.unwrap().join().unwrap(), 30_000.0);
}

#[test]
fn new_numbers_and_new_data_reuse_a_compiled_program() {
    let descend = |rate: f64| {
        let data = Array::from([rate; 17]);
        grad(|x| (x * &data * rate).sum(), Array::scalar(rate))
    };
    with_device(Device::Cpu, || {
        descend(0.5);
        let (slope, usage) = measure(|| descend(0.25));
        check(&slope, &[17.0 / 16.0]);
        assert_eq!(usage.compilations, 0);
    });
}

#[test]
fn a_long_program_needs_no_deep_stack() {
    let chain = |x: &Array| (0..100_000).fold(x.clone(), |y, _| y * 1.000_001 + 1e-6);
    let work = move || with_device(Device::Cpu, || grad(chain, Array::scalar(1.0)).item());
    let slope =
        std::thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
    assert!((slope - 1.000_001_f64.powi(100_000)).abs() < 1e-9);
}

#[test]
fn threads_trace_independently_and_share_a_jit() {
    let shared = jit(|x: &Array| grad(|x| x.square().sum(), x));
    for device in compiled_devices() {
        let work = |n: usize| {
            for k in 1..20 {
                let x = Array::full([n], f64::from(k));
                check(&(shared(&x) + grad(|x| x.sum(), &x)), &vec![2.0 * f64::from(k) + 1.0; n]);
            }
        };
        std::thread::scope(|scope| {
            (2..6).for_each(|n| _ = scope.spawn(move || with_device(device, || work(n))))
        });
    }
}

#[test]
fn a_result_of_zeros_takes_no_memory() {
    let x = <Array>::ones([1 << 20, 1 << 20]);
    assert_eq!(covector::grad(|_| Array::scalar(1.0), &x).shape(), x.shape());
}
