//! What must hold of any smooth function: its derivatives match finite differences and each other,
//! `vmap` matches a loop, and every back end matches the reference.

use crate::harness::{Random, assert_near, numbers};
use covector::{Array, Device, Float, Linear, grad, jit, jvp, stack, vjp, vmap, with_device};

/// A function that is written once for both precisions.
pub trait Function {
    fn call<E: Float>(&self, x: &[Array<E>]) -> Array<E>;
}

type Call<'a, E> = &'a dyn Fn(&[Array<E>]) -> Array<E>;

/// A point, a direction there, and weights for the output.
type Probe<E> = (Vec<Array<E>>, Vec<Array<E>>, Array<E>);

const NAMES: [&str; 7] =
    ["value", "jvp", "vjp", "forward over reverse", "reverse over reverse", "vmap", "grad of vmap"];

/// Everything in [`NAMES`], as one program.
fn derivatives<E: Float>(f: Call<E>, (x, t, w): &Probe<E>) -> [Vec<Array<E>>; 7] {
    let call = |x: &Vec<Array<E>>| f(x);
    let gradient = |x: &Vec<Array<E>>| grad(|x| (call(x) * w).sum(), x);
    let along = |g: Vec<Array<E>>| g.iter().zip(t).map(|(g, t)| (g * t).sum()).sum::<Array<E>>();
    // Only the first input is mapped, so that rules meet mapped and shared operands.
    let batch = stack(0, [&x[0], &(&x[0] + 0.001 * &t[0])]);
    let mapped = |batch: &Array<E>| {
        vmap(|first| call(&[std::slice::from_ref(first), &x[1..]].concat()), batch)
    };
    let (value, change) = jvp(call, x, t);
    [
        vec![value],
        vec![change],
        vjp(call, x).1.pull(w),
        jvp(gradient, x, t).1,
        grad(|x| along(gradient(x)), x),
        vec![mapped(&batch)],
        vec![grad(|batch| (mapped(batch) * w).sum(), &batch)],
    ]
}

fn flat<E: Float + Into<f64>>(arrays: &[Array<E>]) -> Vec<f64> {
    arrays.iter().flat_map(numbers).collect()
}

fn evaluate<E: Float + Into<f64>>(f: Call<E>, (x, t, w): &Probe<f64>) -> [Vec<f64>; 7] {
    let cast = |arrays: &[Array]| arrays.iter().map(Array::cast::<E>).collect();
    let probe = with_device(Device::Reference, || (cast(x), cast(t), w.cast()));
    jit(|probe| derivatives(f, probe))(&probe).map(|arrays| flat(&arrays))
}

/// The derivative of `g` at 0, by central differences of fourth order.
fn difference(g: impl Fn(f64) -> Vec<f64>) -> Vec<f64> {
    const STEP: f64 = 1e-4;
    let [a, b, c, d] = [-2.0, -1.0, 1.0, 2.0].map(|k| g(k * STEP));
    (0..a.len()).map(|i| (a[i] - 8.0 * b[i] + 8.0 * c[i] - d[i]) / (12.0 * STEP)).collect()
}

fn check_reference(name: &str, f: Call<f64>, probe: &Probe<f64>) -> [Vec<f64>; 7] {
    let ((x, t, w), results) = (probe, evaluate(f, probe));
    let expect = |which: usize, expected: &[f64], tolerance| {
        assert_near(&results[which], expected, tolerance, &format!("{name}, {}", NAMES[which]));
    };
    let gradient = |x: &Vec<Array>| grad(|x| (f(x) * w).sum(), x);
    let moved = |h: f64| x.add(&t.scale(h));
    // Not to the bit, since the order of ndarray's sums depends on the layout.
    expect(0, &numbers(&f(x)), 1e-14);
    expect(1, &difference(|h| numbers(&f(&moved(h)))), 1e-7);
    expect(3, &difference(|h| flat(&gradient(&moved(h)))), 1e-7);
    expect(4, &results[3], 1e-11);

    // With random directions and weights, ⟨w, Jt⟩ = ⟨Jᵀw, t⟩ pins the transpose.
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    assert_near(&[dot(&results[2], &flat(t))], &[dot(&results[1], &numbers(w))], 1e-11, name);

    let rows = [x.clone(), [&[&x[0] + 0.001 * &t[0]], &x[1..]].concat()];
    expect(5, &flat(&rows.each_ref().map(|x| f(x))), 1e-13);
    expect(6, &flat(&rows.each_ref().map(|x| gradient(x).remove(0))), 1e-13);
    results
}

pub fn check_laws(name: &str, f: &impl Function, x: Vec<Array>, devices: &[Device]) {
    check_both(name, &|x| f.call(x), &|x| f.call(x), x, devices);
}

fn check_both(name: &str, f: Call<f64>, single: Call<f32>, x: Vec<Array>, devices: &[Device]) {
    let random = &mut Random(7);
    let t = x.iter().map(|x| random.array(x.shape(), -1.0, 1.0)).collect();
    let w = random.array(with_device(Device::Reference, || f(&x)).shape(), -1.0, 1.0);
    let probe = (x, t, w);
    let expected = with_device(Device::Reference, || check_reference(name, f, &probe));
    for &device in devices {
        let widths = with_device(device, || {
            [("f64", evaluate(f, &probe), 1e-11), ("f32", evaluate(single, &probe), 2e-4)]
        });
        for (width, results, tolerance) in widths {
            for ((got, expected), what) in results.iter().zip(&expected).zip(NAMES) {
                assert_near(
                    got,
                    expected,
                    tolerance,
                    &format!("{name}, {what}, {width} on {device}"),
                );
            }
        }
    }
}
