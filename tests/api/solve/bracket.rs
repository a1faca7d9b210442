//! Roots in a bracket.

use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::solve::Bracket;
use covector::units::*;
use covector::*;

fn between(from: f64, to: f64) -> Bracket {
    Bracket::new(Array::scalar(from), Array::scalar(to))
}

#[test]
fn hard_roots_are_found_to_their_last_digits() {
    type Case = (fn(&Array) -> Array, [f64; 2], f64);
    let cases: [Case; 8] = [
        (|x| x.cos() - x, [1.0, 0.0], 0.739_085_133_215_160_7),
        (|x| x.bessel_j0(), [2.0, 3.0], 2.404_825_557_695_773),
        (|x| (x - 0.3).powi::<9>(), [-5.0, 50.0], 0.3),
        (|x| (x - 2.0).cbrt(), [-1e6, 3.0], 2.0),
        (|x| (x * 1e200).log(), [0.0, 1e100], 1e-200),
        (|x| (x - 0.1) * (-x.square()).exp(), [-10.0, 11.0], 0.1),
        (|x| x.less(0.7).select(-1.0, 1.0), [0.0, 1.0], 0.7),
        (|x| x - 1.0, [1.0, 5.0], 1.0),
    ];
    with_device(Device::Cpu, || {
        for (f, [from, to], expected) in cases {
            let root = between(from, to).solve(f).item();
            assert!((root / expected - 1.0).abs() <= 3.0 * f64::EPSILON, "{root:e}, {expected:e}");
        }
        assert!(between(-1.0, 2.0).solve(Array::sign).item().abs() < 1e-300);
    });
}

#[test]
fn interpolation_and_a_tolerance_save_steps() {
    let steps = |bracket: Bracket, f: fn(&Array) -> Array| {
        let usage = measure(|| bracket.solve(|x| f(x).erf()).item()).1;
        usage.reference_steps
    };
    with_device(Device::Reference, || {
        let bisecting = steps(between(0.0, 1.0), |x| (x * x - 0.3).sign());
        assert!(4 * steps(between(0.0, 1.0), |x| x * x - 0.3) < bisecting);
        let coarse = || between(0.0, 1.0).tolerance(Array::scalar(1e-3));
        assert!(4 * steps(coarse(), |x| (x * x - 0.3).sign()) < bisecting);
        assert!((coarse().solve(|x| (x - 0.3).sign()).item() - 0.3).abs() <= 1e-3);
    });
}

#[test]
fn a_root_has_units_and_derivatives_of_any_order() {
    let side = |area: &Area| Bracket::new(&(0.0 * M), &(area / M)).solve(|x| x.square() - area);
    let area = 4.0 * M * M;
    on_every_device(|| {
        let (length, slope) = jit(|area| value_and_grad(side, area))(&area);
        check(&length, &[2.0]);
        check(&slope, &[0.25]);
        check(&jvp(side, &area, &area).1, &[1.0]);
    });
    with_device(Device::Cpu, || {
        check(&hessian(side, &area), &[-1.0 / 32.0]);
        check(&grad(|a| grad(|a| grad(side, a), a), &area), &[3.0 / 256.0]);
        // The root of one function is a parameter of the next.
        let fourth = |a: &Array| {
            between(0.0, 9.0).solve(|x| between(0.0, 99.0).solve(|y| y - x * x).square() - a)
        };
        check(&grad(fourth, Array::scalar(16.0)), &[1.0 / 32.0]);
    });
}

#[test]
fn a_row_without_a_root_does_not_end_the_others() {
    let bracket = Bracket::new(Array::scalar(0.0_f32), Array::scalar(3.0_f32));
    let squares = Array::from([4.0_f32, -1.0, 0.25, 16.0]);
    on_every_device(|| {
        let roots =
            |shift: &Array<f32>| vmap(|a| bracket.try_solve(|x| x * x - a - shift), &squares);
        let found = roots(&Array::scalar(0.0));
        assert_eq!(found.status.converged().to_vec(), [true, false, true, false]);
        assert_near(&numbers(&found.parameters), &[2.0, 0.0, 0.5, 3.0], 2e-7, "the roots");
        let total = |shift: &Array<f32>| -> Array<f32> {
            let found = roots(shift);
            found.status.converged().select(found.parameters, 0.0).sum()
        };
        let slope = grad(total, Array::scalar(0.0));
        assert_near(&numbers(&slope), &[1.25], 3e-7, "their slope");
    });
}

#[test]
fn failures_are_named() {
    with_device(Device::Cpu, || {
        assert!(failure(|| between(1.0, 2.0).solve(Array::exp)).contains("signs at the two ends"));
        assert!(failure(|| between(-1.0, 2.0).solve(Array::log)).contains("are not NaN"));
        assert!(failure(|| between(1.0, 2.0).solve(Array::tan)).contains("a pole"));
        let gap = |x: &Array| x * (x.square() - 1.0).sqrt();
        assert!(failure(|| between(-2.0, 3.0).solve(gap)).contains("a NaN"));
        assert!(failure(|| between(0.0, f64::INFINITY)).contains("finite ends"));
        assert!(failure(|| between(0.0, 1.0).tolerance(Array::scalar(-1.0))).contains("negative"));
        let pair = <Array>::ones([2]);
        assert!(failure(|| Bracket::new(&pair, &pair)).contains("must be scalars"));
        let message = failure(|| between(0.0, 2.0).solve(|x| x - &pair));
        assert!(message.contains("must give a scalar") && message.contains(file!()), "{message}");
    });
}
