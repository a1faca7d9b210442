//! Bundle adjustment: the errors of points as cameras see them, and the sparse Jacobian of those.

use super::json::{array, count, to_json};
use super::request::{Request, Result};
use covector::{Array, Element, Lower, concat, cond, grad, jacrev, s, vmap};
use serde_json::{Value, json};

/// A camera is a rotation vector, a centre, a focal length, a principal point and two coefficients
/// of radial distortion.
const CAMERA: usize = 11;
/// An observation depends on a camera, a point and a weight.
const PARAMETERS: usize = CAMERA + 3 + 1;

#[derive(Lower)]
struct Scene {
    cameras: Array,
    points: Array,
    observations: Observation,
}

/// Where a camera saw a point, or a stack of such.
#[derive(Lower)]
struct Observation {
    camera: Array<i32>,
    point: Array<i32>,
    weight: Array,
    feature: Array,
}

/// Rodrigues' formula.
fn rotate(rotation: &Array, point: &Array) -> Array {
    let angle = rotation.norm();
    let turned = || {
        let axis = rotation / &angle;
        let along = &axis * (&axis * point).sum();
        point * angle.cos() + axis.cross(point) * angle.sin() + along * (1.0 - angle.cos())
    };
    cond(&angle.not_equal(0.0), turned, || point + rotation.cross(point))
}

fn project(camera: &Array, point: &Array) -> Array {
    let seen = rotate(&camera.slice(s![..3]), &(point - camera.slice(s![3..6])));
    let flat = seen.slice(s![..2]) / seen.slice(s![2]);
    let r2 = flat.square().sum();
    let distortion = 1.0 + camera.slice(s![9]) * &r2 + camera.slice(s![10]) * r2.square();
    flat * distortion * camera.slice(s![6]) + camera.slice(s![7..9])
}

fn reprojection_error((camera, point, weight): &(Array, Array, Array), feature: &Array) -> Array {
    weight * (project(camera, point) - feature)
}

fn weight_error(weight: &Array) -> Array {
    1.0 - weight.square()
}

impl Scene {
    fn parameters(&self, seen: &Observation) -> (Array, Array, Array) {
        (self.cameras.take(0, &seen.camera), self.points.take(0, &seen.point), seen.weight.clone())
    }

    fn errors(&self) -> (Array, Array) {
        let error = |seen: &Observation| reprojection_error(&self.parameters(seen), &seen.feature);
        (vmap(error, &self.observations), weight_error(&self.observations.weight))
    }

    /// In compressed sparse rows: where each row starts, and each entry's column and value. There
    /// are two rows for each reprojection error, and then one for each weight's error.
    fn jacobian(&self) -> (Array<i32>, Array<i32>, Array) {
        let block = |seen: &Observation| {
            let error = |parameters: &_| reprojection_error(parameters, &seen.feature);
            let (camera, point, weight) = jacrev(error, self.parameters(seen)).into_blocks();
            concat(1, [camera, point, weight.insert_axis(1)])
        };
        let blocks = vmap(block, &self.observations);
        let slopes = vmap(|weight| grad(weight_error, weight), &self.observations.weight);

        let count = slopes.len();
        let range = Array::<i32>::arange;
        let first_point = self.cameras.len() as i32;
        let weight_columns = range(count) + first_point + self.points.len() as i32;
        let block_columns =
            |(seen_camera, seen_point, weight): &(Array<i32>, Array<i32>, Array<i32>)| {
                let camera = seen_camera * CAMERA as i32 + range(CAMERA);
                let point = seen_point * 3 + first_point + range(3);
                concat(0, [camera, point, weight.insert_axis(0)]).broadcast([2, PARAMETERS])
            };
        let Observation { camera, point, .. } = &self.observations;
        let columns = vmap(block_columns, &(camera.clone(), point.clone(), weight_columns.clone()));

        let starts = [range(2 * count) * PARAMETERS as i32, range(count + 1) + blocks.len() as i32];
        (
            concat(0, starts),
            concat(0, [columns.flatten(), weight_columns]),
            concat(0, [blocks.flatten(), slopes]),
        )
    }
}

/// The input has one camera, one point and one observation, and says how often to repeat each.
fn read(input: &Value) -> Result<Scene> {
    let (cameras, points, seen) = (count(input, "n")?, count(input, "m")?, count(input, "p")?);
    let in_turn = |choices: usize| Array::<i32>::arange(seen).remainder(choices as i32);
    Ok(Scene {
        cameras: array(input, "cam")?.broadcast([cameras, CAMERA]),
        points: array(input, "x")?.broadcast([points, 3]),
        observations: Observation {
            camera: in_turn(cameras),
            point: in_turn(points),
            weight: array(input, "w")?.broadcast([seen]),
            feature: array(input, "feat")?.broadcast([seen, 2]),
        },
    })
}

/// The eval checks only as many entries as one block has, and the last.
fn excerpt<E: Element + Into<Value>>(entries: &Array<E>) -> Value {
    let shown = entries.len().min(2 * PARAMETERS);
    to_json(&concat(0, [entries.slice(s![..shown]), entries.slice(s![-1..])]))
}

pub fn evaluate(request: &mut Request) -> Result<Value> {
    let scene = read(request.input)?;
    match request.function {
        "objective" => {
            let (reprojection, weight) = request.run(Scene::errors, &scene);
            let first = |errors: &Array| to_json(&errors.index_axis(0, 0));
            Ok(json!({
                "reproj_error": { "elements": first(&reprojection), "repeated": weight.len() },
                "w_err": { "element": first(&weight), "repeated": weight.len() },
            }))
        }
        "jacobian" => {
            let (starts, columns, values) = request.run(Scene::jacobian, &scene);
            Ok(
                json!({ "rows": excerpt(&starts), "cols": excerpt(&columns), "vals": excerpt(&values) }),
            )
        }
        _ => request.unknown(),
    }
}
