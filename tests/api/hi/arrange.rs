//! Indexing and joining whole values.

use crate::harness::{check, failure, on_every_device};
use covector::tree::{Batched, Record};
use covector::types::*;
use covector::units::*;
use covector::*;

#[derive(HiType)]
struct Robots {
    pose: Pose2,
    number: Array<i32>,
    #[hi(static)]
    team: &'static str,
}

fn robots() -> Robots {
    let rotation = Rotation2::from_angle(&Array::from([0.0, 0.1, 0.2]));
    let pose = Pose2::new(rotation, Array::arange(6).reshape([3, 2]) * M);
    Robots { pose, number: Array::from([7, 8, 9]), team: "red" }
}

#[test]
fn every_array_of_a_value_is_indexed_and_joined_alike() {
    on_every_device(|| {
        let all = robots();
        let chosen = all.take(0, &Array::from([[2, 0], [-2, 0]]));
        assert_eq!((chosen.number.to_vec(), chosen.team), (vec![9, 7, 8, 7], "red"));
        check(chosen.slice(s![.., 0]).pose.translation(), &[4.0, 5.0, 2.0, 3.0]);
        check(&chosen.index_axis(1, 0).pose.rotation().angle(), &[0.2, 0.1]);

        let (early, late) = (all.slice_axis(0, ..-1), all.slice_axis(0, 1..));
        assert_eq!(Robots::concat(0, [&late, &all]).number.to_vec(), [8, 9, 7, 8, 9]);
        let pairs = Robots::stack(1, [&early, &late]);
        check(pairs.pose.translation(), &[0.0, 1.0, 2.0, 3.0, 2.0, 3.0, 4.0, 5.0]);
    });
}

#[test]
fn they_work_under_transforms() {
    let (poses, picks) = (robots().pose, Array::from([2, 2, 0]));
    on_every_device(|| {
        let slope = grad(|poses| poses.take(0, &picks).rotation().angle().sum(), &poses);
        check(&slope.rotation, &[1.0, 0.0, 2.0]);
        check(&slope.slice_axis(0, 1..).rotation, &[0.0, 2.0]);
        check(&vmap(|pick| poses.take(0, pick), &picks).rotation().angle(), &[0.2, 0.2, 0.0]);
    });
}

#[test]
fn an_axis_must_be_shared_and_lie_outside_the_items() {
    let turns = Rotation::from_vector(&<Array>::zeros([4, 3]));
    let messages = [
        failure(|| turns.take(1, &Array::from([0]))),
        failure(|| turns.slice(s![.., 1..])),
        failure(|| Rotation::<f64>::identity().index_axis(0, 0)),
        failure(|| Rotation::concat(1, [&turns, &turns])),
        failure(|| Rotation::stack(2, [&turns, &turns])),
    ];
    for message in messages {
        assert!(message.contains("of `quaternion` holds the numbers of one item"), "{message}");
        assert!(message.contains(file!()), "{message}");
    }
    let uneven = Robots { number: Array::from([1, 2]), ..robots() };
    let message = failure(|| uneven.slice_axis(0, ..1));
    assert!(
        message.contains("`pose.rotation.angle` and `number` differ along axis 0"),
        "{message}"
    );
    assert!(failure(|| robots().index_axis(1, 0)).contains("has no axis 1"));
    assert!(failure(|| robots().take(0, &Array::from([3]))).contains("got the index 3"));
    let rivals = Robots { team: "blue", ..robots() };
    assert!(failure(|| Robots::stack(0, [&robots(), &rivals])).contains("one structure"));
    assert!(failure(|| Robots::concat(0, [])).contains("at least one"));
    let message = failure(|| Rotation::stack(0, [&turns, &turns.slice_axis(0, 1..)]));
    assert!(message.contains("must be equal") && message.contains(file!()), "{message}");
}

#[test]
fn other_methods_of_these_names_keep_their_meaning() {
    #[derive(Clone, HiType, Record)]
    #[tree(batched)]
    struct Samples {
        x: Array,
    }
    let mut held = Some(robots());
    assert!(held.take().is_some() && held.is_none());
    let rows = [vec![<Array>::ones([2])], vec![Array::zeros([2])]];
    assert_eq!(rows.concat().into_iter().take(5).count(), 2);
    check(&Samples { x: Array::arange(3) }.take(-1, Array::from([2])).x, &[2.0]);
}
