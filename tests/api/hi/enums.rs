//! Derived enums, whose variant is metadata.

use crate::harness::{check, failure};
use covector::units::*;
use covector::*;

#[derive(HiType)]
enum Shape<E: Float = f64> {
    Circle { radius: Array<E, Metre> },
    Sector(#[hi(static)] f64, Array<E, Metre>, Array<E>),
    Point,
}

fn area(shape: &Shape) -> Area {
    match shape {
        Shape::Circle { radius } => 3.0 * radius.square(),
        Shape::Sector(count, radius, angle) => 0.5 * count * angle * radius.square(),
        Shape::Point => Area::zeros([]),
    }
}

#[test]
fn a_gradient_has_the_variant_of_its_point() {
    let shapes = vec![
        Shape::Circle { radius: 2.0 * M },
        Shape::Sector(2.0, 3.0 * M, 0.5 * RAD),
        Shape::Point,
    ];
    let gradient = grad(|shapes| shapes.iter().map(area).sum::<Area>(), &shapes);
    assert_eq!(format!("{gradient:?}"), "[Circle { radius: 12 m }, Sector(3 m, 9 m²), Point]");
    let ShapeParts::Sector(ShapeParts::Sector(_, mixed), _) =
        hessian(area, &shapes[1]).into_blocks()
    else {
        panic!("another variant")
    };
    check(&mixed, &[6.0]);

    let compiled = jit(area);
    check(&stack(0, shapes.iter().map(compiled)), &[12.0, 4.5, 0.0]);
    with_device(Device::Cpu, || check_hitype(&shapes)).unwrap();
}

#[test]
fn variants_never_mix() {
    let (circle, point): (Shape, Shape) = (Shape::Circle { radius: 2.0 * M }, Shape::Point);
    let message = failure(|| circle.local(&point));
    assert!(
        message.contains("the variant `Circle` and the variant `Point`")
            && message.contains(file!()),
        "{message}"
    );
    assert!(
        failure(|| circle.zero_tangent() + point.zero_tangent()).contains("the variant `Point`")
    );
    assert!(
        failure(|| iterate(|_| (Shape::Point, ()), &circle, 2)).contains("`variant` = Circle and")
    );
}
