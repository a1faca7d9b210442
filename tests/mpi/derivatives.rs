//! The transforms of functions that communicate, and that differ from rank to rank.

use crate::harness::{Random, assert_near, check, numbers};
use crate::launch::{on_mixed_devices, passes};
use covector::integrate::{DormandPrince, rk4};
use covector::mpi::World;
use covector::solve::ConjugateGradient;
use covector::types::Rotation;
use covector::units::*;
use covector::*;

#[test]
fn a_gradient_is_that_of_the_sum_of_all_ranks_losses() {
    passes(3, |world| {
        let (rank, weight) = (world.rank(), world.rank() as f64 + 1.0);
        let x = Array::from([weight, 1.0]) * M;
        on_mixed_devices(world, || {
            let slope: Length = grad(|x| weight * world.sum(&x.square()).sum(), &x);
            check(&slope, &[12.0 * weight, 12.0]);
            let slope = grad(|x| weight * world.broadcast(x, 1).sum(), &x);
            check(&slope, &[if rank == 1 { 6.0 } else { 0.0 }; 2]);
            check(&jvp(|x| world.broadcast(x, 2), &x, &(2.0 * &x)).1, &[6.0, 2.0]);

            // Only rank 0 has a loss, and only the others have a part in it.
            let lopsided = |x: &Length| {
                let total = world.sum(&if rank == 0 { 0.0 * M } else { x.sum() });
                if rank == 0 { total.square() } else { 0.0 * M * M }
            };
            check(&grad(lopsided, &x), &[if rank == 0 { 0.0 } else { 14.0 }; 2]);
        });
    });
}

/// Every transform of `f` agrees with its differences, where all ranks move at once.
fn obeys_the_laws(world: &World, name: &str, f: &dyn Fn(&Array) -> Array) {
    let mut random = Random(world.rank() as u64);
    let [x, dx, g] = [(); 3].map(|()| random.array(&[2], 0.3, 0.9));
    let near = |got: &Array, expected: &Array, tolerance, law: &str| {
        let what = format!("{law} of {name} on rank {}", world.rank());
        assert_near(&got.to_vec(), &expected.to_vec(), tolerance, &what);
    };
    let difference =
        |f: &dyn Fn(&Array) -> Array| (f(&(&x + 1e-6 * &dx)) - f(&(&x - 1e-6 * &dx))) / 2e-6;
    let loss = |x: &Array| (f(x) * &g).sum();

    let (y, dy) = jvp(f, &x, &dx);
    near(&y, &f(&x), 1e-12, "the value");
    near(&dy, &difference(f), 1e-7, "jvp");
    near(&linearize(f, &x).1.push(&dx), &dy, 1e-12, "linearize");

    let gradient = grad(loss, &x);
    let [pulled, pushed] = [&gradient * &dx, &g * &dy].map(|terms| world.sum(&terms.sum()));
    near(&pulled, &pushed, 1e-12, "the adjoint identity");
    near(&vjp(f, &x).1.pull(&g), &gradient, 1e-12, "vjp");
    near(&hvp(loss, &x, &dx), &difference(&|x| grad(loss, x)), 1e-7, "hvp");

    let rows = stack(0, [&x, &dx]);
    near(&vmap(f, &rows), &stack(0, [y, f(&dx)]), 1e-12, "vmap");
    let gradients = stack(0, [gradient, grad(loss, &dx)]);
    near(&vmap(|x| grad(loss, x), &rows), &gradients, 1e-12, "vmap of grad");
    near(&grad(|rows| vmap(loss, rows).sum(), &rows), &gradients, 1e-12, "grad of vmap");

    let (first, transposed) = (Array::from([1.0, 0.0]), jacrev(f, &x));
    near(&jacfwd(f, &x).slice(s![.., 0]), &jvp(f, &x, &first).1, 1e-12, "jacfwd");
    near(&transposed.slice(s![0]), &vjp(f, &x).1.pull(&first), 1e-12, "jacrev");
}

/// Rank 1 passes a constant, and rank 2 makes no use of what it gets.
fn uneven(world: &World, x: &Array) -> Array {
    let total = world.sum(&if world.rank() == 1 { Array::ones([2]) } else { x.sin() });
    if world.rank() == 2 { 0.5 * x } else { 0.4 * total.cos() * x.flip(0) }
}

#[test]
fn straight_code_obeys_the_laws() {
    passes(3, |world| {
        let twice = |x: &Array| uneven(world, &uneven(world, x));
        let compiled = jit(twice);
        let constant_on_one = |x: &Array| {
            let y = world.broadcast(&x.exp(), 1) * world.broadcast(&x.sin(), 0);
            if world.rank() == 1 { Array::ones([2]) } else { y }
        };
        obeys_the_laws(world, "uneven sums", &twice);
        obeys_the_laws(world, "`jit`", &|x| compiled(&compiled(x)));
        obeys_the_laws(world, "broadcasts", &constant_on_one);
        obeys_the_laws(world, "a product", &|x| world.all_reduce(|a, b| a * b.flip(0).sin(), x));
    });
}

#[test]
fn branches_and_rules_obey_the_laws() {
    passes(3, |world| {
        let branches = |x: &Array| {
            let is_low = world.broadcast(&x.sum(), 0).less(1.3);
            cond(&is_low, || uneven(world, x), || checkpoint(|| world.broadcast(&x.cos(), 2)))
        };
        obeys_the_laws(world, "`cond`", &branches);

        // With the ranks' weights adding up to 3, this solves (1 + 3·k)·v = 1.
        let solved = |k: &Array| {
            let part = |(k, v): &(Array, Array)| world.rank() as f64 * k * v;
            let image = |v: &Array| v + world.data_parallel(part, &(k.clone(), v.clone()));
            ConjugateGradient::new().solve(image, &Array::ones([2]), &Array::zeros([2])).sum()
        };
        let k = Array::from([1.0, 3.0]);
        check(&grad(solved, &k), &[-3.0 / 16.0, -0.03]);
        check(&jacfwd(solved, &k), &[-3.0 / 16.0, -0.03]);

        let own = |x: &Array| if world.rank() == 1 { Array::ones([2]) } else { x.clone() };
        let ruled =
            |x: &Array| custom_vjp(|x| world.sum(x), |_, _, g| 10.0 * world.sum(g), &own(x));
        let slope = grad(|x| ruled(x).sum(), <Array>::ones([2]));
        check(&slope, &[if world.rank() == 1 { 0.0 } else { 30.0 }; 2]);
    });
}

#[test]
fn loops_obey_the_laws() {
    passes(3, |world| {
        // The carry is of another size on each rank, and there are enough steps for checkpoints.
        let long = |x: &Array| {
            let step = |(y, rest): &(Array, Array)| {
                ((0.97 * y + 0.05 * uneven(world, y) + 1e-3 * rest.sum(), 0.5 * rest), ())
            };
            let rest = x.sum() * <Array>::ones([10 * world.rank()]);
            iterate(step, &(x.clone(), rest), 70).0.0
        };
        let until_small = |x: &Array| {
            let is_large = |y: &Array| world.sum(&y.square().sum()).greater(0.01);
            while_loop(is_large, |y| 0.2 * y + 0.5 * uneven(world, y), x)
        };
        obeys_the_laws(world, "a long loop", &long);
        obeys_the_laws(world, "`while_loop`", &until_small);
        obeys_the_laws(world, "`reduce`", &|x| {
            let rows = stack(0, [x.clone(), x.sin(), x.cos()]);
            reduce(|a, b| a + b + world.sum(&(0.0 * a)), &Array::zeros([2]), &rows).square()
        });
    });
}

#[test]
fn reverse_mode_nests_in_itself() {
    passes(3, |world| {
        let [x, dx] = [0, 3].map(|seed| Random(seed + world.rank() as u64).array(&[2], 0.3, 0.9));
        let step = |y: &Array| (checkpoint(|| uneven(world, y)) + world.broadcast(y, 1), ());
        let loss = |x: &Array| iterate(step, x, 3).0.sin().sum();
        let twice_reversed = grad(|x| (grad(loss, x) * &dx).sum(), &x);
        assert_near(&twice_reversed.to_vec(), &hvp(loss, &x, &dx).to_vec(), 1e-12, "the product");
    });
}

/// Each rank's body cools towards the mean of all, so `x = mean + (x₀ − mean)·exp(−k·t)`.
#[test]
fn an_equation_may_couple_the_ranks() {
    passes(3, |world| {
        let (start, times) = (Array::scalar(world.rank() as f64), Array::from([0.0, 1.0]));
        let end = |k: &Array| rk4(|_, x| k * (world.sum(x) / 3.0 - x), &start, &times, 50).end;
        on_mixed_devices(world, || {
            let spread = |k: &Array| world.data_parallel(|k| (end(k) - 1.0).square(), k);
            let (value, slope) = value_and_grad(spread, Array::scalar(0.5));
            let exact = 2.0 * (-1_f64).exp();
            assert_near(&[value.item(), slope.item()], &[exact, -2.0 * exact], 1e-9, "the spread");
        });

        let solver = DormandPrince::new(Array::scalar(1e-11)).relative_tolerance(1e-11);
        let decayed = |k: &Array| {
            let rate = |_: &Array, x: &Array| {
                world.data_parallel(|(k, x)| -k * x * &start, &(k.clone(), x.clone()))
            };
            solver.solve(rate, &Array::scalar(1.0), &times).end
        };
        let slope = grad(decayed, Array::scalar(0.5));
        assert_near(&slope.to_vec(), &[-3.0 * (-1.5_f64).exp()], 1e-9, "with a shared state");
    });
}

/// The state rests under a forcing of zero, until a jump at the time `p[1]`.
#[test]
fn an_equation_that_communicates_has_derivatives_within_its_tolerance() {
    passes(2, |world| {
        let solver = DormandPrince::new(Array::scalar(1e-9));
        let shares = <Array>::ones([world.rank() + 1]) / 3.0;
        let end = |p: &Array| {
            let rate = |t: &Array, _: &Array| {
                let force = world.data_parallel(|p| (p * &shares).sum(), &p.slice(s![0]));
                force * (200.0 * t).cos() + t.greater(p.slice(s![1])).cast::<f64>()
            };
            solver.solve(rate, &Array::scalar(0.0), &Array::from([0.0, 0.1])).end
        };
        let slopes = grad(end, Array::from([0.0, 0.03])).to_vec();
        assert_near(&slopes, &[20_f64.sin() / 200.0, -1.0], 1e-8, "by the force and the time");
    });
}

#[derive(HiType)]
struct Camera {
    attitude: Rotation,
    zoom: Length,
}

#[test]
fn data_parallel_derivatives_are_those_of_one_process() {
    passes(3, |world| {
        let points = Random(5).array(&[5, 3], -1.0, 1.0);
        let own = points.slice_axis(0, [0..4, 4..4, 4..5][world.rank()].clone());
        let misfit = |points: &Array, camera: &Camera| {
            let error =
                |point: &Array| (camera.attitude.apply(point) * &camera.zoom - 0.3 * M).square();
            vmap(error, points).sum()
        };
        let penalty = |camera: &Camera| 0.1 * camera.zoom.square();
        let whole = |x: &Camera| misfit(&points, x) + penalty(x);
        let shared = |x: &Camera| world.data_parallel(|x| misfit(&own, x), x) + penalty(x);
        let attitude = Rotation::from_vector(&Array::from([0.1, 0.2, 0.3]));
        let x = Camera { attitude, zoom: 2.0 * M };

        let results = |f: &dyn Fn(&Camera) -> Area| {
            let ((value, slope), curvature) = (value_and_grad(f, &x), hessian(f, &x));
            let (forward, reverse) = (jacfwd(f, &x), jacrev(f, &x));
            let by_zoom = [&slope.zoom, &forward.zoom, &reverse.zoom].map(numbers).concat();
            [numbers(&value), by_zoom, numbers(&slope.attitude.0), numbers(&curvature.zoom.zoom)]
                .concat()
        };
        assert_near(&results(&shared), &results(&whole), 1e-13, "the derivatives");
    });
}

/// Not every device has `f64`.
#[test]
fn single_precision_stays_single() {
    passes(1, |world| {
        let step = |y: &Array<f32>| (world.data_parallel(|y| y.sin(), y), ());
        let loss = |x: &Array<f32>| iterate(step, x, 3).0.sum();
        let text = listing(|x| hvp(loss, x, x), &Array::from([1.0_f32, 2.0])).to_string();
        assert!(text.contains("mpi_mean") && !text.contains("f64"), "{text}");
    });
}

#[test]
fn strong_zeros_cross_ranks_and_one_rank_may_start_again_alone() {
    passes(3, |world| {
        let rank = world.rank() as f64;
        on_mixed_devices(world, || {
            // Only rank 0 has a zero in its data, and it meets the NaN after two exchanges.
            let (t, one) = (Array::scalar(rank * rank), Array::scalar(1.0));
            let loss = |d: &Array| world.sum(&(world.broadcast(d, 1) * &t).sqrt()).square();
            check(&grad(loss, &one), &[if rank == 1.0 { 27.0 } else { 0.0 }]);

            let x = Array::from([0.0, 4.0]);
            check(&grad(|x: &Array| world.sum(&x.sqrt()).slice(s![1]), &x), &[0.0, 0.75]);
            check(&jvp(|x: &Array| world.sum(x).sqrt(), &x, &x).1, &[0.0, 3_f64.sqrt()]);
            let vanishing = grad(|x: &Array| world.sum(&x.sqrt()).square().sum(), &x).to_vec();
            assert!(vanishing[0].is_nan() && vanishing[1] == 9.0, "{vanishing:?}");
        });
    });
}
