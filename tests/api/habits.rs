//! What Rust's users expect of any type, and the plain numbers that stand for scalar arrays.

use crate::harness::{failure, on_every_device};
use covector::integrate::*;
use covector::solve::*;
use covector::tree::DynArray;
use covector::types::*;
use covector::units::*;
use covector::*;
use std::fmt::Debug;

#[derive(Debug, Clone, PartialEq, HiType)]
struct Spring<U: Unit> {
    stretch: Array<f64, U>,
    turns: usize,
    marks: Vec<Array>,
}

/// It is the build that checks these.
const _: () = {
    const fn value<T: Clone + Debug + PartialEq + Send + Sync>() {}
    const fn shared<T: Clone + Debug + Send + Sync>() {}
    const fn settings<T: Clone + Debug>() {}
    type X = Spring<Metre>;
    value::<(
        X,
        Tangent<X>,
        Hessian<X>,
        Complex,
        Tree,
        DynArray,
        Unitful,
        Key,
        Named<Metre>,
        Jacobian<Tree, Tree>,
    )>();
    value::<(
        Pose,
        Pose2,
        Twist,
        Positive,
        Probability,
        Celsius,
        Quantized,
        Vector<u8>,
        FrameChange<u8, u8>,
    )>();
    value::<(
        Fit<X>,
        FitOutcome<X>,
        Solution<X>,
        Outcome<X>,
        Bracket,
        linalg::Lu,
        linalg::Svd,
        Error,
    )>();
    value::<(Trajectory<X>, EventTrajectory<X>, Integral<Length>, CubicSpline<Length>)>();
    shared::<(DormandPrince<Length>, Rodas<Length>, DenseSolution<Length>, Quadrature)>();
    settings::<Event<X>>();
    shared::<(
        Pullback<X, X>,
        Pushforward<X, X>,
        Metric<Length>,
        NoiseModel<Length>,
        operator::Linearization<X, X>,
    )>();
    settings::<(LeastSquares<X>, Lbfgs<X>, Adam<X>, GradientDescent<X>, NewtonRaphson<X>)>();
};

#[test]
fn arrays_are_equal_if_their_shapes_and_elements_are() {
    on_every_device(|| {
        let x = Array::from([1.0, -0.0]) * 2.0;
        assert_eq!(x, Array::from([2.0, 0.0]));
        assert_ne!(x, Array::from([2.0, 1.0]));
        assert_ne!(x, x.insert_axis(0));
        assert_ne!(&x / 0.0, &x / 0.0);
    });
    let parse = |text: &str| text.parse::<DynArray>().unwrap();
    assert!(
        parse("1 km") == parse("1000 m")
            && parse("1 km") != parse("1 m")
            && parse("1 m") != parse("1 s")
    );
    assert_ne!(tree! { "x": 1.0 }, tree! { "y": 1.0 });
    assert!(failure(|| vmap(|x| Array::scalar(x == x), &Array::from([1.0]))).contains("vmap"));
}

#[test]
fn jit_tells_long_static_arrays_apart() {
    #[derive(HiType)]
    struct Table(#[hi(static)] Array);
    let total = jit(|table: &Table| table.0.nansum());
    let with = |middle| Table(<Array>::full([2000], f64::NAN).put(0, &Array::scalar(1000), middle));
    assert_eq!((total(&with(1.0)).item(), total(&with(2.0)).item()), (1.0, 2.0));
}

#[test]
fn a_plain_number_serves_as_a_scalar_array() {
    assert_eq!(grad(|x| x.sin(), 0.0).item(), 1.0);
    assert_eq!(hessian(|x| x.powi::<3>(), 2_f32).item(), 12.0);
    assert_eq!(fold(|sum, x| sum + x, 0.5, &Array::from([1.0, 2.0])).item(), 3.5);
    assert_eq!(while_loop(|x| x.less(5.0), |x| x * 2.0, 1.0).item(), 8.0);
    let fit =
        LeastSquares::new().fit_with_sigma(|x| x - Array::from([1.0, 3.0]), 0.5, 0.0).unwrap();
    assert_eq!(format!("{:.3}", fit.parameters.plus_minus(&fit.standard_errors)), "2.000 ± 0.354");
    assert_eq!(
        format!("{:.6}", Bracket::new(0.0, 2.0).tolerance(1e-9).solve(|x| x.square() - 2.0)),
        "1.414214"
    );
    assert_eq!(format!("{:.6}", NewtonRaphson::new(1.0).solve(|x| x.exp() - 2.0, 0.0)), "0.693147");
    let (by_x, by_y) = grad(|(x, y)| x.sin() * y, (0.0, 3.0));
    assert_eq!((by_x.item(), by_y.item()), (3.0, 0.0));
    assert_eq!(grad(|(x, y, z)| x * y * z, (2_f32, 3.0, 4.0)).2.item(), 6.0);
}

#[test]
#[expect(clippy::needless_borrows_for_generic_args)]
fn a_value_may_be_passed_through_a_reference_or_a_pointer() {
    let (x, f) = (&(3.0 * M), |x: &Length| x.square());
    let slopes = [
        grad(f, &x),
        grad(f, &Box::new(x.clone())),
        grad(f, &mut x.clone()),
        grad(f, 3.0 * dimensioned::si::M),
    ];
    assert_eq!(slopes, [(); 4].map(|()| 6.0 * M));
}

#[test]
fn a_plain_number_serves_as_an_end_or_a_tolerance() {
    let shown = |x: Array| format!("{x:.7}");
    assert_eq!(shown(quad(|x| (-x).exp(), 0.0, f64::INFINITY)), "1.0000000");
    assert_eq!(shown(gauss_legendre(|x| x.square(), 0.0, 3.0, 2)), "9.0000000");
    assert_eq!(shown(grad(|to| quad(|x| x.square(), 0.0, to), 2.0)), "4.0000000");
    let (solver, times) = (DormandPrince::new(1e-10), Array::from([0.0, 1.0]));
    assert_eq!(shown(solver.solve(|_, x| -x, 1.0, &times).end), "0.3678794");
    assert_eq!(shown(solver.solve_dense(|_, x| -x, 1.0, 0.0, 2.0, 50).at(1.0)), "0.3678794");
    assert_eq!(shown(CubicSpline::natural(&times, &(3.0 * &times)).at(0.5)), "1.5000000");
}

#[test]
fn an_f32_goes_with_f32_arrays() {
    let (rate, x): (f32, _) = (0.5, Array::from([2_f32, 0.25]));
    assert_eq!((&x * rate + 1.0).maximum(rate).to_vec(), [2.0, 1.125]);
    assert_eq!((Complex::from(x.clone()) / rate).re().to_vec(), [4.0, 0.5]);
    assert_eq!(x.scale(rate), (2.0 * &x).abs() / 4.0);
}

#[test]
fn zero_goes_with_any_unit() {
    fn rectified<U: Unit>(x: &Array<f64, U>) -> [Array<f64, U>; 3] {
        [x.maximum(ZERO), x.greater(ZERO).select(x, ZERO), x.less_equal(ZERO).select(ZERO, x)]
    }
    let x = Array::from([-2.0, 3.0]) * VOLT;
    assert_eq!(rectified(&x), [(); 3].map(|()| Array::from([0.0, 3.0]) * VOLT));
    assert_eq!(Unitful::from(x.clone()).greater(0.0), x.greater(ZERO));
    assert_eq!(DynArray::from(x.clone()).clamp(ZERO, 1.0 * VOLT).to_string(), "[0, 1] V");
    let fit =
        LeastSquares::new().at_least(Voltage::clone, ZERO).fit(|v| v - &x, Voltage::zeros([2]));
    assert_eq!(format!("{:.1}", fit.unwrap().parameters), "[0.0, 3.0] V");
}

#[test]
fn a_cloned_solver_keeps_its_settings() {
    let solver = LeastSquares::new().fix(|(a, _): &(Array, Array)| a.clone()).max_iterations(50);
    let fit =
        solver.clone().fit(|(a, b)| a + b - 5.0, (Array::scalar(1.0), Array::scalar(0.0))).unwrap();
    assert_eq!(format!("{:.3}", fit.parameters.1), "4.000");
    assert_eq!(format!("{solver:?}"), "LeastSquares { max_iterations: 50, tolerance: 0.0, .. }");
}

#[test]
fn a_difference_of_structure_names_its_field() {
    let spring = |turns, marks: &[usize]| {
        let marks = marks.iter().map(|&length| Array::zeros([length])).collect();
        Spring { stretch: 1.0 * M, turns, marks }
    };
    let (first, yes) = (spring(1, &[1]), Array::scalar(true));
    for (other, field) in
        [(spring(2, &[1]), "`turns`"), (spring(1, &[1, 1]), "`marks"), (spring(1, &[2]), "`marks")]
    {
        for message in [
            failure(|| first.local(&other)),
            failure(|| iterate(|_| (other.clone(), ()), &first, 2)),
            failure(|| cond(&yes, || first.clone(), || other.clone())),
        ] {
            assert!(message.contains(field), "{message}");
        }
    }
}
