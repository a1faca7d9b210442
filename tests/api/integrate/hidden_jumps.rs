//! Jumps that are no switches, in a rate or in an integrand.

use super::on_cpu;
use crate::harness::{assert_near, compiled_devices};
use covector::integrate::{DormandPrince, Event, Rodas, Status, Trajectory, quad};
use covector::solve::Bracket;
use covector::*;

/// Whether `x` is past `p`, as 0 or 1.
type Threshold = fn(&Array, &Array) -> Array;

fn number(x: f64) -> Array {
    Array::scalar(x)
}

fn from_zero(rate: impl Fn(&Array, &Array) -> Array) -> Trajectory<Array> {
    DormandPrince::new(number(1e-10)).solve(rate, &number(0.0), &Array::from([0.0, 2.0]))
}

fn slope(f: impl FnOnce(&Array) -> Array, x: f64) -> f64 {
    jvp(f, number(x), &number(1.0)).1.item()
}

fn by_search(x: &Array, p: &Array) -> Array {
    while_loop(|n| (p * (1.0 + 9.0 * n)).less(x), |n| n + 1.0, number(-1.0))
}

fn by_long_loop(x: &Array, p: &Array) -> Array {
    fold(
        |sum, k| sum + (p * k).less(x).cast::<f64>(),
        number(0.0),
        &Array::linspace(991.0, 1.0, 100),
    )
}

#[primitive]
fn by_primitive(x: &Array, p: &Array) -> Array {
    0.5 + 0.5 * (x - p).sign()
}

fn by_sort(x: &Array, p: &Array, length: usize) -> Array {
    let keys = concat(0, [stack(0, [x, p]), <Array>::arange(length - 2) + 9.0]);
    keys.argsort(0).slice(s![0]).cast()
}

fn by_equality(x: &Array, p: &Array) -> Array {
    x.maximum(p * (1.0 + 1e-99 * x)).equal(x).cast()
}

fn on_the_host(x: &Array, p: &Array) -> Array {
    let step = |x: &Array| on_host(|x| x.mapv(|x: f64| f64::from(u8::from(x > 0.0))), x, x);
    custom_jvp(step, |_, _, dx| 0.0 * dx, &(x - p))
}

const THRESHOLDS: [Threshold; 6] = [
    by_search,
    by_long_loop,
    by_primitive,
    |x, p| by_sort(x, p, 3),
    |x, p| by_sort(x, p, 40),
    by_equality,
];

/// The state rises at the speed 1 up to `p`, and at 3 from there, so it ends at `6 − 2p`.
#[test]
fn the_derivative_includes_that_they_move() {
    let end = |is_past: Threshold, p: &Array| from_zero(|_, x| 1.0 + 2.0 * is_past(x, p)).end;
    on_cpu(|| {
        for (case, is_past) in THRESHOLDS.into_iter().enumerate() {
            let area = |p: &Array| quad(|x| x * is_past(x, p), number(0.0), number(2.0));
            let slopes = [slope(|p| end(is_past, p), 0.7), slope(area, 0.7)];
            assert_near(&slopes, &[-2.0, -0.7], 1e-7, &format!("case {case}"));
        }
        let close =
            |p: &Array| from_zero(|t, _| by_search(t, p) + 2.0 * by_search(t, &(p + 1e-9))).end;
        assert_near(&[slope(close, 0.7)], &[-3.0], 1e-7, "two within one step");

        let area = |p: &Array| quad(|x| x * by_search(x, p), number(0.0), number(2.0));
        let both = vmap(|p| grad(|p| end(by_search, p) + area(p), p), &Array::from([0.7, 1.3]));
        assert_near(&both.to_vec(), &[-2.7, -3.3], 1e-7, "in reverse");
    });
    for device in compiled_devices() {
        let found = with_device(device, || slope(|p| end(by_primitive, p), 0.7));
        assert_near(&[found], &[-2.0], 1e-7, "on each device");
    }
}

#[test]
fn a_stiff_equation_has_that_derivative_too() {
    let solver = Rodas::new(number(1e-9));
    let end = |p: &Array| {
        let rate = |t: &Array, x: &Array| {
            stack(0, [1e5 * (by_search(t, p) - x.slice(s![0])), x.slice(s![0])])
        };
        solver.solve(rate, &Array::zeros([2]), &Array::from([0.0, 2.0])).end.slice(s![1])
    };
    on_cpu(|| assert_near(&[slope(end, 0.7)], &[-1.0], 1e-6, "by the time of the jump"));
}

#[test]
fn one_that_cannot_be_followed_is_a_failure_only_if_it_moves() {
    let status = |f: &dyn Fn(&Array) -> Trajectory<Array>, p: &Array| {
        let run = |p: &Array| {
            let run = f(p);
            (run.end, run.report)
        };
        let ((_, report), slope) = value_and_grad_aux(run, p);
        (report.status(), slope)
    };
    on_cpu(|| {
        let (fixed, p) = (number(0.5), number(0.7));
        let (found, by_p) = status(&|p| from_zero(|_, x| 1.0 + on_the_host(x, p)), &p);
        assert!(found == Status::HiddenJump && by_p.item().is_nan(), "{found}: {by_p}");
        let (found, by_p) = status(&|p| from_zero(|t, _| p * on_the_host(t, &fixed)), &p);
        assert_eq!(found, Status::Finished);
        assert_near(&by_p.to_vec(), &[1.5], 1e-7, "by its height");

        // Two jumps at one instant move apart.
        let twins = |p: &Array| {
            from_zero(|t, _| by_primitive(t, &p.slice(s![0])) + by_primitive(t, &p.slice(s![1])))
        };
        assert_eq!(status(&twins, &Array::from([0.7, 0.7])).0, Status::HiddenJump);

        let area = |f: &dyn Fn(&Array) -> Array| quad(f, number(0.0), number(2.0));
        let slopes = [
            slope(|p| area(&|x| on_the_host(x, p)), 0.7),
            slope(|p| area(&|x| p * on_the_host(x, &fixed)), 0.7),
        ];
        assert_near(&slopes, &[f64::NAN, 1.5], 1e-7, "of integrals");

        let stopped = |p: &Array| {
            let (solver, leap) =
                (DormandPrince::new(number(1e-9)), Event::rising(|t, _| by_search(t, p) - 0.5));
            solver
                .solve_with_events(
                    |_, _| number(1.0),
                    &number(0.0),
                    &Array::from([0.0, 2.0]),
                    &[leap],
                )
                .end
        };
        assert!(slope(stopped, 0.7).is_nan());
    });
}

/// Each finds `√(p + t)`, with jumps no higher than its tolerance.
#[test]
fn an_iteration_inside_the_rate_is_no_jump() {
    type Root = fn(&Array) -> Array;
    let roots: [Root; 2] = [
        |a| while_loop(|x| (x * x - a).abs().greater(1e-7), |x| 0.5 * (x + a / x), a),
        |a| Bracket::new(number(0.0), number(9.0)).solve(|x| x * x - a),
    ];
    on_cpu(|| {
        for root in roots {
            let end = |p: &Array| from_zero(|t, _| root(&(p + t))).end;
            let area = |p: &Array| quad(|t| root(&(p + t)), number(0.0), number(2.0));
            assert_near(
                &[slope(end, 2.0), slope(area, 2.0)],
                &[2.0 - 2_f64.sqrt(); 2],
                1e-6,
                "by p",
            );
        }
    });
}
