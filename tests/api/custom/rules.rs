//! Primitives and closures with their own rules. A rule here often differs from the true derivative,
//! so that a test can tell which of the two was used.

use crate::harness::{check, failure, on_every_device};
use covector::types::{LogRatio, PerLogRatio, Positive, Rotation};
use covector::units::*;
use covector::*;

/// Each of these is `sin x`, with a body that has no useful slope.
#[primitive(jvp = |x, _, dx| x.cos() * dx)]
fn by_jvp(x: &Array) -> Array {
    stop_gradient(x).sin()
}

#[primitive(vjp = |x, _, g| g * x.cos())]
fn by_vjp(x: &Array) -> Array {
    stop_gradient(x).sin()
}

#[primitive(jvp = |x, _, dx| by_both(&(x + std::f64::consts::FRAC_PI_2)) * dx, vjp = |x, _, g| g * x.cos())]
fn by_both(x: &Array) -> Array {
    stop_gradient(x).sin()
}

fn by_closure(x: &Array) -> Array {
    custom_jvp(|x| stop_gradient(x).sin(), |x, _, dx| x.cos() * dx, x)
}

fn by_reverse_closure(x: &Array) -> Array {
    custom_vjp(|x| stop_gradient(x).sin(), |x, _, g| x.cos() * g, x)
}

/// `f` under each transform, and in each kind of loop and branch.
pub fn everywhere(f: fn(&Array) -> Array, x: &Array) -> Array {
    let (ones, first) = (<Array>::ones([3]), x.index_axis(0, 0));
    let total = |x: &Array| (f(x) * x).sum();
    let looped = |x: &Array| {
        let folded = fold(|c, x| f(&(c + x)), &first, x);
        let counted =
            while_loop(|(_, n)| n.less(2), |(c, n)| (f(c), n + 1), &(x.sum(), Array::scalar(0))).0;
        let branched = vmap(|x| cond(&x.less(0.5), || f(x), || x * x), x).sum();
        folded
            + counted
            + branched
            + checkpoint(|| total(x))
            + reduce(|a, b| a + b * f(&first), None, x)
    };
    let parts = [
        f(x),
        jvp(f, x, &ones).1,
        linearize(f, x).1.push(x),
        vjp(f, x).1.pull(x),
        hessian(total, x).into_blocks(),
        jacrev(|x| grad(total, x), x).into_blocks(),
        grad(|x| grad(|x| grad(total, x).sum(), x).sum(), x),
        grad(|x| vmap(f, x).square().sum(), x),
        vmap(|x| grad(f, x), x),
        grad(looped, x),
        jvp(looped, x, &ones).1,
    ];
    concat(0, parts.map(|part| part.flatten()))
}

#[test]
fn either_rule_gives_both_modes_at_every_order_and_in_every_loop() {
    let x = Array::from([0.3, -1.1, 0.8]);
    let run = |f| jit(|x| everywhere(f, x))(&x);
    let expected = with_device(Device::Reference, || run(Array::sin).to_vec());
    for f in [by_jvp, by_vjp, by_both, by_closure, by_reverse_closure] {
        with_device(Device::Cpu, || check(&run(f), &expected));
    }
    on_every_device(|| check(&run(by_vjp), &expected));
}

#[test]
fn each_mode_prefers_its_own_rule() {
    #[primitive(jvp = |_, _, dx| 2.0 * dx, vjp = |_, _, g| 3.0 * g)]
    fn two_faced(x: &Array) -> Array {
        x.clone()
    }
    let (x, one) = (Array::scalar(5.0), Array::scalar(1.0));
    let twice = |x: &Array| iterate(|c| (two_faced(c), ()), x, 2).0;
    check(&jvp(twice, &x, &one).1, &[4.0]);
    check(&linearize(twice, &x).1.push(&one), &[4.0]);
    check(&jacfwd(twice, &x), &[4.0]);
    check(&grad(twice, &x), &[9.0]);
    check(&vjp(twice, &x).1.pull(&one), &[9.0]);
}

#[test]
fn a_reverse_rule_need_not_be_linear_and_acts_at_each_step_and_row() {
    let clipped = |x: &Array| custom_vjp(Array::clone, |_, _, g| g.clamp(-1.0, 1.0), x);
    let x = Array::scalar(1.0);
    check(&grad(|x| iterate(|c| (4.0 * clipped(c), ()), x, 5).0, &x), &[1.0]);
    let weights = Array::from([0.5, 7.0, 9.0]);
    let shared = |x: &Array| {
        vmap(
            |w| {
                custom_vjp(
                    |(x, w)| x * w,
                    |(_, w), _, g| ((g * w).minimum(1.0), w.zeros_like()),
                    &(x.clone(), w.clone()),
                )
            },
            &weights,
        )
        .sum()
    };
    check(&grad(shared, &x), &[2.5]);
}

#[test]
fn a_mode_that_cannot_follow_names_the_rule_to_add() {
    let x = Array::scalar(1.0);
    let clipped = |x: &Array| custom_vjp(Array::clone, |_, _, g| g.clamp(-1.0, 1.0), x);
    let message = failure(|| jvp(clipped, &x, &x));
    assert!(message.starts_with("`custom_vjp` has no forward-mode derivative"), "{message}");
    assert!(message.contains("a `jvp` rule") && message.contains(file!()), "{message}");

    let rules: [fn(&Array, &Array, &Array) -> Array; 6] = [
        |_, _, dx| dx * dx,
        |x, _, dx| dx + x,
        |x, _, dx| x / dx,
        |_, y, _| y.clone(),
        |_, _, dx| dx.less(0.0).select(dx, 0.0),
        |x, _, dx| iterate(|c| (c * dx, ()), x, 2).0,
    ];
    for rule in rules {
        let f = |x: &Array| custom_jvp(Array::clone, rule, x);
        check(&jvp(f, &x, &(2.0 * &x)).1, &rule(&x, &x, &(2.0 * &x)).to_vec());
        let message = failure(|| grad(f, &x));
        assert!(
            message.contains("no reverse-mode") && message.contains("a `vjp` rule"),
            "{message}"
        );
        // It is no error where the derivative does not need it.
        check(&grad(|x| x * stop_gradient(&f(x)), &x), &[1.0]);
        check(&value_and_grad_aux(|x| (3.0 * x, f(x)), &x).1, &[3.0]);
    }
}

#[test]
fn a_linear_rule_may_loop_branch_solve_and_call_its_own_primitive() {
    /// `a⁻¹·b`, whose rule solves again.
    #[primitive(jvp = |(a, _), x, (da, db)| solved(a, &(db - da.matmul(x))))]
    fn solved(a: &Array, b: &Array) -> Array {
        a.solve(b)
    }
    let point = (Array::from([[3.0, 1.0], [0.5, 2.0]]), Array::from([1.0, -2.0]));
    let loss = |(a, b): &(Array, Array)| solved(a, b).square().sum();
    check_grads(loss, &point).unwrap();
    check_grads(|x| grad(loss, x), &point).unwrap();

    let smooth = |x: &Array| {
        let tail = cond(&x.sum().less(0.0), || x.cumsum(0), || x.take(0, &Array::from([1, 1, 0])));
        scan(|c, x| 0.5 * c + x, Array::scalar(0.0), &tail).exp()
    };
    let f =
        |x: &Array| custom_jvp(|x| smooth(&stop_gradient(x)), |x, _, dx| jvp(smooth, x, dx).1, x);
    check_grads(f, Array::from([0.3, 0.1, 0.7])).unwrap();
    let f = |x: &Array| {
        custom_vjp(|x| smooth(&stop_gradient(x)), |x, _, g| vjp(smooth, x).1.pull(g), x)
    };
    check_grads(f, Array::from([-0.3, 0.1, -0.7])).unwrap();
}

#[test]
fn zeros_and_untaken_branches_stay_clear_of_a_rules_nans() {
    let power = |a: &Array, b: &Array| {
        let rule = |(a, b): &(Array, Array), y: &Array, (da, db): &(Array, Array)| {
            b * y / a * da + y * a.log() * db
        };
        custom_jvp(|(a, b)| a.pow(b), rule, &(a.clone(), b.clone()))
    };
    let (x, two) = (Array::scalar(-3.0), Array::scalar(2.0));
    check(&grad(|x| power(x, &two), &x), &[-6.0]);
    check(&jvp(|x| power(x, &two), &x, &two).1, &[-12.0]);

    let root = |x: &Array| custom_vjp(Array::sqrt, |_, y, g| 0.5 / y * g, x);
    let guarded = |x: &Array| x.greater(0.0).select(root(x), 0.0).sum();
    check(&grad(guarded, Array::from([-1.0, 0.0, 4.0])), &[0.0, 0.0, 0.25]);
}

#[test]
fn an_untaken_branch_stays_clear_of_a_primitive_in_a_rule() {
    #[primitive(jvp = |(_, b), y, (da, db)| (da - y * db) / b)]
    fn ratio(a: &Array, b: &Array) -> Array {
        a / b
    }
    #[primitive(jvp = |_, y, dx| ratio(dx, &(2.0 * y)))]
    fn root(x: &Array) -> Array {
        x.sqrt()
    }
    let (x, f) = (Array::from([-1.0, 4.0]), |x: &Array| x.greater(0.0).select(root(x), 0.0));
    on_every_device(|| {
        check(&grad(|x| f(x).sum(), &x), &[0.0, 0.25]);
        check(&jvp(f, &x, &Array::ones([2])).1, &[0.0, 0.25]);
    });
}

#[test]
fn rules_are_between_tangents_and_have_units() {
    #[primitive(vjp = |(k, x), _, g| (PerLogRatio(0.5 * g * k.value() * x.square()), g * k.value() * x))]
    fn stored(k: &Positive<Quotient<Newton, Metre>>, x: &Length) -> Energy {
        stop_gradient(&(0.5 * k.value() * x.square()))
    }
    let point = (Positive::new(&(4.0 * NEWTON / M)), 3.0 * M);
    let (by_stiffness, force): (PerLogRatio<Energy>, Force) = grad(|(k, x)| stored(k, x), &point);
    assert_eq!(format!("{}, {force}", by_stiffness.0), "18 J, 12 N");
    check(&jvp(|(k, x)| stored(k, x), &point, &(LogRatio(Array::scalar(1.0)), 1.0 * M)).1, &[30.0]);
    check_grads(|x| grad(|(k, x)| stored(k, x), x), &point).unwrap();

    // The derivative of an inverse, in the frame of each: four numbers to three, and back.
    let inverse = |r: &Rotation| {
        custom_jvp(
            |r: &Rotation| stop_gradient(r).inverse(),
            |r, _, v| types::RotationVector(-r.apply(&v.0)),
            r,
        )
    };
    let moved = |r: &Rotation| inverse(r).apply(&Array::from([1.0, 2.0, 3.0])).sin().sum();
    let r = Rotation::from_vector(&Array::from([0.4, -0.9, 0.2]));
    check_grads(moved, &r).unwrap();
    check_grads(|r| grad(moved, r), &r).unwrap();
}

#[test]
fn a_primitive_may_be_a_generic_method_with_constants_and_plain_arguments() {
    #[derive(HiType)]
    struct Filter<E: Float> {
        gain: Array<E>,
    }
    impl<E: Float> Filter<E> {
        #[primitive(jvp = |(f, x, n), _, (df, dx, ())| (&df.gain * x + &f.gain * dx) * taps(*n))]
        fn apply(&self, x: &Array<E>, n: usize) -> Array<E> {
            if n == 0 {
                return x.zeros_like();
            }
            stop_gradient(&(&self.gain * x * taps(n)))
        }
    }
    fn taps<E: Float>(n: usize) -> Array<E> {
        with_device(Device::Cpu, || Array::<E>::arange(n))
    }
    // A short constant is written into the rule, and a long one is a step on the host.
    for n in [3, 100] {
        let point = (Filter { gain: Array::scalar(2.0_f32) }, Array::scalar(5.0_f32));
        let total = (n * (n - 1) / 2) as f32;
        on_every_device(|| {
            let (filter, x) = grad(|(f, x)| f.apply(x, n).sum(), &point);
            assert_eq!((filter.gain.item(), x.item()), (5.0 * total, 2.0 * total));
        });
    }
}

#[test]
fn closures_capture_what_other_transforms_trace() {
    let scaled = |k: &Array, x: &Array| custom_jvp(|x| k * x, |_, _, dx| 2.0 * k * dx, x);
    let (ks, x) = (Array::from([1.0, 10.0]), Array::scalar(3.0));
    check(&vmap(|k| grad(|x| scaled(k, x), &x), &ks), &[2.0, 20.0]);
    check(&grad(|x| vmap(|k| scaled(k, x), &ks).sum(), &x), &[22.0]);
    check(&grad(|x| fold(|c, k| scaled(k, c), x, &ks), &x), &[40.0]);
    // The rule alone may capture a differentiated value: that only matters at second order.
    let weighted =
        |k: &Array| grad(|x| custom_jvp(Array::clone, |_, _, dx| k.square() * dx, x), &x);
    check(&grad(weighted, &x), &[6.0]);
}

#[test]
fn a_rule_that_returns_the_wrong_shape_is_named() {
    #[primitive(jvp = |_, _, dx| dx.sum(), batch = |x| x.sum())]
    fn careless(x: &Array) -> Array {
        x.clone()
    }
    let x = <Array>::ones([2, 3]);
    let message = failure(|| grad(|x| careless(x).sum(), &x));
    assert!(
        message.starts_with(
            "`careless` has a rule that returned arrays of shapes [[]], but a tangent"
        ),
        "{message}"
    );
    let message = failure(|| vmap(careless, &x));
    assert!(
        message.starts_with("`careless` has a `batch` rule that returned the shape []"),
        "{message}"
    );
}

#[test]
fn a_rule_that_needs_itself_is_an_error_and_not_a_crash() {
    #[primitive(jvp = |x, _, dx| jvp(circular, x, dx).1, batch = |x| vmap(circular, x))]
    fn circular(x: &Array) -> Array {
        x.sum()
    }
    let x = <Array>::ones([1; 20]);
    assert!(failure(|| grad(circular, &x)).starts_with("`circular` has a rule that needs itself"));
    assert!(failure(|| vmap(circular, &x)).starts_with("`circular` has a rule that needs itself"));
}

#[test]
fn a_primitive_that_is_applied_to_a_tangent_keeps_its_rule() {
    /// `cos x · v`, with a body that has no slope by `x`.
    #[primitive(jvp = |(x, v), _, (dx, dv)| times_cos(x, dv) - x.sin() * v * dx)]
    fn times_cos(x: &Array, v: &Array) -> Array {
        ((1e15 * x).round() / 1e15).cos() * v
    }
    #[primitive(jvp = |x, _, dx| times_cos(x, dx))]
    fn forward(x: &Array) -> Array {
        x.sin()
    }
    #[primitive(vjp = |x, _, g| times_cos(x, g))]
    fn reverse(x: &Array) -> Array {
        x.sin()
    }
    let x = Array::from([0.3, -1.1, 0.8]);
    let run = |f| with_device(Device::Cpu, || jit(|x| everywhere(f, x))(&x));
    for f in [forward, reverse] {
        check(&run(f), &run(Array::sin).to_vec());
    }
}

#[test]
fn the_macros_take_types_from_other_macros_and_any_names() {
    macro_rules! define {
        ($argument:ty, $field:ty) => {
            #[primitive]
            fn labelled(x: $argument, label: &'static str) -> Array {
                x * label.len() as f64
            }
            #[derive(Linear)]
            struct Step<A>($field);
        };
    }
    define!(&Array, A);
    #[derive(HiType)]
    enum Line {
        Tangent(Array),
        Meta,
        Plain,
        Dual,
    }
    check(&grad(|x| labelled(&x.0, "abc"), Step(Array::scalar(1.0))).0, &[3.0]);
    assert_eq!(
        check_hitype(&[Line::Tangent(Array::scalar(1.0)), Line::Meta, Line::Plain, Line::Dual]),
        Ok(())
    );
}
