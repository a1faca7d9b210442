//! A gradient measures a step, and becomes one through a metric.

use crate::harness::{check, failure, on_every_device};
use covector::types::{PerLogRatio, Positive, Unitful};
use covector::units::*;
use covector::*;

type State = (Length, Positive<Kilogram>, usize);

fn energy((x, mass, _): &State) -> Energy {
    x.square().sum() * mass.value() / (S * S)
}

fn state() -> State {
    (Array::from([1.0, 2.0]) * M, Positive::new(&(3.0 * KG)), 7)
}

#[test]
fn pairing_a_gradient_with_a_step_gives_the_directional_derivative() {
    let step = (Array::from([0.5, -1.0]) * M, types::LogRatio(Array::scalar(2.0)), ());
    on_every_device(|| {
        let (loss, gradient) = value_and_grad(energy, state());
        check(&pair_for(&loss, &gradient, &step), &[21.0]);
        check(&jvp(energy, state(), &step).1, &[21.0]);
    });
    let message = failure(|| pair(&<Array>::ones([3]), &<Array>::ones([1])));
    assert!(message.starts_with("`pair` needs values of one structure"), "{message}");
}

#[test]
fn units_known_at_run_time_are_converted_or_refused() {
    let quantity = |text: &str| text.parse::<Unitful>().unwrap();
    check(&pair(&quantity("2 /km"), &quantity("250 m")), &[0.5]);
    assert_eq!(
        pair_for(&quantity("0 kJ"), &quantity("4 N"), &quantity("1 km")).to_string(),
        "4 kJ"
    );
    assert!(
        failure(|| pair(&quantity("2 /s"), &quantity("1 m")))
            .starts_with("cannot convert `s⁻¹` to `m⁻¹`")
    );
    assert_eq!(
        Metric::from_scales(&quantity("2 km")).step(&quantity("1 /m")).to_string(),
        "4000 km"
    );
}

#[test]
fn each_metric_turns_a_gradient_into_a_step_and_back() {
    let gradient = grad(energy, state());
    let scales = (2.0 * M, types::LogRatio(Array::scalar(0.5)), ());
    on_every_device(|| {
        let metric = Metric::from_scales_for(&(4.0 * JOULE), &scales);
        let step = metric.step(&gradient);
        check(&step.0, &[6.0, 12.0]);
        check(&step.1.0, &[15.0 / 16.0]);
        let (force, PerLogRatio(work), ()) = metric.gradient(&step);
        check(&force, &[6.0, 12.0]);
        check(&work, &[15.0]);
    });
    assert!(
        failure(|| Metric::from_scales_for(&(0.0 * JOULE), &scales).step(&gradient))
            .contains("positive loss")
    );
    assert!(
        failure(|| Metric::from_scales(&<Array>::ones([2])).step(&Array::scalar(1.0)))
            .contains("must broadcast")
    );

    let bowl = |(x, t): &(Length, Time)| (x / M - t / S).square() + (t / S - 3.0).square();
    let start = (10.0 * M, -4.0 * S);
    let (h, gradient) = (hessian(bowl, &start), grad(bowl, &start));
    for metric in [Metric::from_covariance(h.inverse()), Metric::from_hessian(h)] {
        let step = metric.step(&gradient);
        check(&bowl(&start.retract(&step.scale(-1.0))), &[0.0]);
        check(&metric.gradient(&step).1, &crate::harness::numbers(&gradient.1));
    }
}
