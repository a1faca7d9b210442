use crate::harness::{assert_near, failure};
use covector::types::Rotation;
use covector::{Array, Twin};
use nalgebra::{DMatrix, DVector, Matrix2x3, Point3, RowVector2, UnitQuaternion, Vector3};

#[test]
fn matrices_keep_their_rows_and_vectors_have_one_axis() {
    let (matrix, array) = (
        Matrix2x3::new(1.0, 2.0, 3.0, 4.0, 5.0, 6.0),
        Array::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]),
    );
    assert_eq!(Array::from(matrix), array);
    assert_eq!(Array::from(matrix.column(1)), Array::from([2.0, 5.0]));
    assert_eq!(Array::from(RowVector2::new(1.0, 2.0)).shape(), [1, 2]);
    assert_eq!(Matrix2x3::<f64>::from(&array), matrix);
    assert_eq!(DMatrix::<f64>::from(&array), matrix);
    assert_eq!(DVector::<f64>::from(array.flatten())[3], 4.0);
    let message = failure(|| Vector3::<f64>::from(&array));
    assert!(message.contains("the shape [3]"), "{message}");
}

#[test]
fn a_unit_quaternion_turns_vectors_as_its_rotation_does() {
    #[derive(Debug, PartialEq, Twin)]
    struct Camera {
        turn: UnitQuaternion<f64>,
        place: Point3<f64>,
        up: Vector3<f64>,
    }
    let turn = UnitQuaternion::from_euler_angles(0.1, -0.7, 2.0);
    let camera = Camera { turn, place: Point3::new(1.0, 2.0, 3.0), up: Vector3::z() };
    let twin = camera.twin();
    let rotation: &Rotation = &twin.turn;
    assert_near(
        &rotation.apply(&twin.place).to_vec(),
        (turn * camera.place).coords.as_slice(),
        1e-14,
        "turned",
    );
    let back = Camera::from(twin);
    assert!(back.turn.angle_to(&turn) < 1e-7 && (back.place, back.up) == (camera.place, camera.up));
}
