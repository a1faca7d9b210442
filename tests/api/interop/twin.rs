//! `#[derive(Twin)]`.

use crate::harness::failure;
use covector::dimensioned::si;
use covector::ndarray::{Array1, Array2, array};
use covector::num_complex::Complex64;
use covector::units::*;
use covector::{Array, Complex, Twin, check_hitype, grad, jit, on_host};

#[derive(Debug, Clone, PartialEq, Twin)]
struct Body {
    mass: si::Kilogram<f64>,
    position: [si::Meter<f64>; 3],
}

#[derive(Debug, Clone, PartialEq, Twin)]
enum Drag {
    None,
    Linear(f64),
}

#[derive(Debug, Clone, PartialEq, Twin)]
struct World {
    bodies: Vec<Body>,
    grid: Array2<f64>,
    times: Array1<si::Second<f64>>,
    heights: si::Meter<Array1<f32>>,
    corners: Vec<[f64; 2]>,
    ragged: Vec<Vec<f64>>,
    counts: Array1<i32>,
    gain: Complex64,
    drags: (Drag, Option<Drag>),
    steps: usize,
    #[hi(static)]
    tolerance: f64,
}

fn world() -> World {
    World {
        bodies: vec![Body {
            mass: 2.0 * si::KG,
            position: [1.0 * si::M, 2.0 * si::M, 2.0 * si::M],
        }],
        grid: array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]].reversed_axes(),
        times: array![1.0 * si::S],
        heights: si::Meter::new(array![0.5]),
        corners: vec![[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]],
        ragged: vec![vec![1.0], vec![]],
        counts: array![7],
        gain: Complex64::new(1.0, -1.0),
        drags: (Drag::Linear(0.25), Some(Drag::None)),
        steps: 3,
        tolerance: 1e-9,
    }
}

#[test]
fn a_twin_holds_the_same_numbers_with_their_units() {
    let twin = world().twin();
    let (position, times): (&Length, &Time) = (&twin.bodies[0].position, &twin.times);
    assert_eq!(format!("{position}, {times}, {}", twin.heights), "[1, 2, 2] m, [1] s, [0.5] m");
    assert_eq!(twin.grid, Array::from([[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]));
    assert_eq!(twin.corners, Array::from([[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]]));
    assert_eq!(twin.gain, Complex::new(1.0, -1.0));
    check_hitype(&twin).unwrap();
    assert_eq!(World::from(&twin), world());
    assert_eq!(WorldTwin::from(world()), twin);
}

#[test]
fn a_twin_differentiates() {
    let inertia = |body: &BodyTwin| &body.mass * body.position.square().sum();
    let gradient = grad(inertia, world().bodies[0].twin());
    assert_eq!(gradient.mass, 9.0 * M * M);
    assert_eq!(gradient.position, Array::from([4.0, 8.0, 8.0]) * KG * M);
}

#[test]
fn a_generic_struct_has_a_twin() {
    #[derive(Debug, PartialEq, Twin)]
    struct Pair<T>(T, T);
    let twin: PairTwin<si::Meter<f64>> = Pair(1.0 * si::M, 3.0 * si::M).twin();
    assert_eq!(grad(|pair| &pair.0 * &pair.1, &twin).0, 3.0 * M);
    assert_eq!(Pair::from(twin), Pair(1.0 * si::M, 3.0 * si::M));
}

#[test]
fn a_shape_that_the_struct_cannot_hold_is_refused() {
    let twin = BodyTwin { mass: 1.0 * KG, position: Length::zeros([2]) };
    let message = failure(|| Body::from(&twin));
    assert!(message.contains("[2]") && message.contains("the shape [3]"), "{message}");
    let message = failure(|| on_host(|body: Body| body, &twin, &twin));
    assert!(message.contains("the shape [3]"), "{message}");
}

#[test]
fn host_code_takes_and_returns_the_plain_struct() {
    let heavier = |mut world: World| {
        world.bodies[0].mass *= world.steps as f64;
        world
    };
    let traced = jit(|twin: &WorldTwin| on_host(heavier, twin, twin));
    assert_eq!(World::from(traced(&world().twin())), heavier(world()));
    let emptied = |world: World| World { bodies: Vec::new(), ..world };
    let message = failure(|| on_host(emptied, &world().twin(), &world().twin()));
    assert!(message.contains("arrays, but `like` has"), "{message}");
}
