//! What the exchanges compute, for each kind of value.

use crate::harness::{check, failure};
use crate::launch::{on_mixed_devices, passes};
use covector::types::{Positive, Rotation, Unitful};
use covector::units::*;
use covector::*;

#[derive(HiType)]
struct Tally {
    path: Length,
    heat: Array<f32, Joule>,
    count: Array<i32>,
    large: Array<i64>,
    seen: Array<bool>,
    nothing: Array,
    #[hi(static)]
    name: &'static str,
}

fn tally(rank: i32) -> Tally {
    Tally {
        path: Array::from([1.0, f64::from(rank)]) * M,
        heat: Array::scalar(0.5_f32 * rank as f32) * JOULE,
        count: Array::from([rank, -1]),
        large: Array::scalar((1_i64 << 60) + i64::from(rank)),
        seen: Array::from([rank > 0, rank == 2, false]),
        nothing: Array::zeros([0, 2]),
        name: "run",
    }
}

fn shown(x: &Tally) -> String {
    let Tally { path, heat, count, large, seen, nothing, name } = x;
    format!("{path}; {heat}; {count}; {large}; {seen}; {:?}; {name}", nothing.shape())
}

#[test]
fn every_element_type_is_summed_and_broadcast_on_every_device() {
    passes(3, |world| {
        let own = tally(world.rank() as i32);
        on_mixed_devices(world, || {
            let total =
                "[3, 3] m; 1.5 J; [3, -3]; 3458764513820540931; [true, true, false]; [0, 2]; run";
            assert_eq!(shown(&world.sum(&own)), total);
            assert_eq!(shown(&jit(|x| world.broadcast(x, 2))(&own)), shown(&tally(2)));
            assert_eq!(
                shown(&world.all_reduce(|_, next| stop_gradient(next), &own)),
                shown(&tally(2))
            );
        });
    });
}

#[test]
fn any_type_is_combined_in_the_order_of_the_ranks() {
    passes(3, |world| {
        let turn = |rank: usize| Rotation::from_vector(&<Array>::eye(3).slice(s![rank]));
        let all = world.all_reduce(|a, b| a * b, &turn(world.rank()));
        check(&(turn(0) * turn(1) * turn(2)).local(&all).0, &[0.0; 3]);
        check(&turn(1).local(&world.broadcast(&turn(world.rank()), 1)).0, &[0.0; 3]);

        let own = Array::from([[2.0, -0.0, f64::NAN], [5.0, -0.0, 1.0], [3.0, -0.0, 1.0]]);
        let greatest = world.all_reduce(|a, b| a.maximum(b), &own.slice(s![world.rank()]));
        assert_eq!(format!("{:?}", greatest.to_vec()), "[5.0, -0.0, NaN]");

        let distance = "2 km".parse::<Unitful>().unwrap();
        assert_eq!(world.sum(&distance).to_string(), "6 km");
        let wave = Complex::new(&Array::scalar(1.0), &Array::scalar(world.rank() as f64 + 1.0));
        check(world.sum(&wave).im(), &[6.0]);

        let positive = Positive::new(&Array::scalar(2.0));
        for (message, expected) in [
            (failure(|| world.sum(&turn(0))), "whose steps are not additions"),
            (failure(|| world.sum(&(own.clone(), positive))), "with `all_reduce`"),
            (failure(|| world.broadcast(&own, 3)), "a root below the 3 ranks, but got 3"),
        ] {
            assert!(message.contains(expected) && message.contains(file!()), "{message}");
        }
    });
}

#[test]
fn trees_are_paired_by_key() {
    passes(2, |world| {
        let mut entries = [("a", Array::scalar(1.0)), ("b", Array::scalar(10.0))];
        entries.rotate_left(world.rank());
        let tree = Tree::from_entries([], entries).unwrap();
        let sorted =
            Tree::from_entries([], [("a", Array::scalar(1.0)), ("b", Array::scalar(10.0))]);
        let by_leaf = sorted.unwrap().map(|leaf| world.sum(leaf));
        for total in [world.sum(&tree), by_leaf, world.all_reduce(|a, b| a.add(b), &tree)] {
            assert_eq!(format!("{} {}", total["a"], total["b"]), "2 20");
        }
    });
}

#[test]
fn arrays_longer_than_a_message_arrive_whole() {
    passes(2, |world| {
        let (ramp, short) = (<Array>::arange((1 << 20) + 3), <Array>::arange(2));
        assert_eq!(world.sum(&ramp).to_vec(), (2.0 * &ramp).to_vec());
        let (first, second) = world.sum(&(short, ramp.clone()));
        assert_eq!((first.to_vec(), second.to_vec()), (vec![0.0, 2.0], (2.0 * ramp).to_vec()));
    });
}

/// Each rank's program could drop, merge or hoist other exchanges than the rest.
#[test]
fn exchanges_keep_their_places_whatever_a_rank_does_with_them() {
    passes(3, |world| {
        let (rank, zero) = (world.rank(), <Array>::zeros([]));
        let own = |value: Array| if rank == 1 { zero.clone() } else { value };
        on_mixed_devices(world, || {
            let one_of =
                jit(|x: &Array| [1.0, 2.0, 3.0].map(|k| world.sum(&own(k * x)))[rank].clone());
            check(&one_of(&Array::scalar(1.0)), &[2.0 * (rank + 1) as f64]);

            let sums = scan(|_, x| world.sum(&own(x.clone())), &zero, &<Array>::arange(3));
            check(&sums, &[0.0, 2.0, 4.0]);

            let centred = jit(|x: &Array| x - world.sum(&x.sum()) / 3.0);
            check(&centred(&<Array>::arange(rank)), &[-1.0 / 3.0, 2.0 / 3.0][..rank]);
        });
        check(&vmap(|x| world.sum(x), &<Array>::zeros([0, 2])), &[]);
        let (_, usage) = measure(|| (0..3).for_each(|_| drop(world.sum(&<Array>::ones([7])))));
        assert_eq!(usage.compilations, 1);
    });
}

#[test]
fn what_would_run_an_exchange_on_one_rank_alone_is_refused() {
    passes(1, |world| {
        let x = Array::scalar(1.0);
        let reads = |x: &Array| x * world.sum(&Array::scalar(2.0)).item();
        let returns_nothing = |x: &Array| drop(world.sum(x));
        let overloaded = || -> Unitful {
            overload(|x: &Array| world.sum(x), &"1 m".parse::<Unitful>().unwrap())
        };
        let (_, pullback) = vjp(|x| world.sum(x), &x);
        let elsewhere = || failure(|| pullback.pull(&Array::scalar(1.0)));
        for (message, expected) in [
            (
                failure(|| grad(reads, &x)),
                "`grad` cannot read an array that comes from other ranks",
            ),
            (failure(|| jit(returns_nothing)(&x)), "to take and return some array"),
            (failure(|| grad(|()| world.sum(&x), ())), "to take and return some array"),
            (std::thread::scope(|scope| scope.spawn(elsewhere).join().unwrap()), "only the thread"),
            (failure(overloaded), "`overload` has no rule for `mpi_sum`"),
            (failure(|| mpi::run(|_| Ok(()))), "MPI can be started only once"),
        ] {
            assert!(message.contains(expected), "{message}");
        }
        let prints = |x: &Array| {
            assert!(!world.sum(&(123.0 * x)).to_string().contains("123"));
            x.clone()
        };
        check(&grad(prints, &x), &[1.0]);
    });
}
