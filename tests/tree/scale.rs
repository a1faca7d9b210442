//! Many leaves: dispatches on Vulkan, and work that grows no faster than they do.

use crate::allocator::bytes_requested;
use crate::harness::{assert_near, vulkan};
use crate::values;
use covector::tree::DynArray;
use covector::*;

/// Leaves with a batch of 4, and each with its own number of features, up to `most`.
fn leaves(count: usize, most: usize) -> Tree {
    let leaf = |i: usize| {
        let elements = (0..4 * (1 + i % most)).map(|j| ((i + j) % 13) as f64 / 8.0).collect();
        (format!("{}.{}", i / 10, i % 10), Array::from_vec([4, 1 + i % most], elements))
    };
    Tree::from_entries([4], (0..count).map(leaf)).unwrap()
}

#[test]
fn a_thousand_small_leaves_take_a_handful_of_dispatches() {
    let Some(device) = vulkan() else { return };
    let (t, few, weights) =
        (leaves(1000, 1000), leaves(1000, 7), Array::from([1.0, 2.0, 3.0, 4.0]));
    let loss = |t: &Tree| (t.square() - 0.25).square().combined().sum();
    let adam = |(p, m, v): &(Tree, Tree, Tree)| {
        let g = grad(loss, p);
        let (m, v) = (0.9 * m + 0.1 * &g, 0.99 * v + 0.01 * g.square());
        (p - 0.05 * &m / (v.sqrt() + 1e-8), m, v)
    };
    let total = |x: DynArray| tree! { "total": x };
    let cases: [(&str, u64, &dyn Fn() -> Tree); 13] = [
        ("a function", 1, &|| t.exp()),
        ("two trees", 1, &|| &t * &t.clone()),
        ("an array", 2, &|| &t * &weights),
        ("mixed types", 2, &|| {
            few.map_with_path(|path, x| if path.name() < "5" { x.cast::<f32>() } else { -x })
        }),
        ("in place", 2, &|| {
            let mut own = -&few;
            own += &few;
            own
        }),
        ("jit", 2, &|| jit(|t: &Tree| (t * &weights).tanh() + t.sqrt())(&few)),
        ("jvp", 1, &|| jvp(|t| t.sigmoid() * t, &few, &few).1),
        ("vjp", 3, &|| vjp(|t| t.sigmoid() * t, &few).1.pull(&few)),
        ("vmap", 1, &|| vmap(|t| t.exp() * t, &few)),
        ("vmap of grad", 1, &|| vmap(|t| grad(loss, t), &few)),
        ("value and grad", 6, &|| {
            let (value, gradient) = value_and_grad(loss, &few);
            tree! { "value": value, "gradient": gradient }
        }),
        ("grad of a shared array", 9, &|| {
            total(grad(|w: &Array| loss(&(&few * w)), &weights).into())
        }),
        ("an optimiser's step", 1, &|| jit(adam)(&(few.clone(), few.clone(), few.clone())).0),
    ];
    for (name, most, case) in cases {
        let (result, usage) = with_device(device, || measure(case));
        println!("{name}: {} dispatches", usage.dispatches);
        assert!((1..=most).contains(&usage.dispatches), "{name} takes {}", usage.dispatches);
        with_device(Device::Cpu, || {
            for (path, expected) in case().arrays() {
                assert_near(
                    &values(&result[path]),
                    &values(expected),
                    1e-12,
                    &format!("{name}, at {path}"),
                );
            }
        });
    }
}

#[test]
fn each_step_of_a_loop_over_many_leaves_takes_a_dispatch() {
    let Some(device) = vulkan() else { return };
    let (t, steps) = (leaves(1000, 7), 5);
    let run = || iterate(|t| (0.5 * t + 1.0, ()), &t, steps).0;
    let (result, usage) = with_device(device, || measure(run));
    assert_eq!(usage.dispatches, 2 + steps as u64, "with one to copy the carries in, and one out");
    with_device(Device::Cpu, || assert_eq!(values(&result.combined()), values(&run().combined())));
}

/// The bytes asked of the allocator stand in for time, which a test cannot measure.
#[test]
fn the_work_for_a_hundred_thousand_leaves_is_linear() {
    let work = |count: usize| {
        bytes_requested(|| {
            let mut t = Tree::new([]);
            (0..count)
                .for_each(|i| t.set(format!("{}.{i}", i % 100), Array::from([2.0, 3.0])).unwrap());
            assert!((0..count).step_by(50).all(|i| t.get::<Array>(format!("7.no{i}")).is_err()));
            t += t.flatten_keys("/").unwrap().unflatten_keys("/").unwrap();
            let gradient = grad(|t| t.combined().square().sum(), &t);
            assert_eq!((gradient.len(), values(&gradient["7.107"])), (count, vec![8.0, 12.0]));
        })
    };
    let (small, large) = with_device(Device::Cpu, || (work(10_000), work(100_000)));
    assert!(large < 14 * small, "{small} and then {large} bytes");
}
