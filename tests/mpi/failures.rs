//! Jobs that must end with a message, and not hang.

use crate::launch::ends;
use covector::types::Unitful;
use covector::*;

fn one() -> Array {
    Array::scalar(1.0)
}

#[test]
fn a_failure_on_one_rank_ends_them_all() {
    ends(&["rank 1 failed: no data"], |world| {
        if world.rank() == 1 {
            return Err("no data".into());
        }
        world.sum(&one());
        Ok(())
    });
    ends(&["the detector is off", "rank 2 panicked"], |world| {
        assert!(world.rank() != 2, "the detector is off");
        Ok(())
    });
    ends(&["rank 0 failed: `add` cannot take shapes [2] and [3]", file!()], |world| {
        world.sum(&(<Array>::ones([2]) + <Array>::ones([if world.rank() == 0 { 3 } else { 2 }])));
        Ok(())
    });
}

/// If rank 1 went on, its second sum would be paired with the others' first.
#[test]
fn an_error_between_exchanges_cannot_be_caught() {
    ends(&["rank 1 failed: `take` got the index 5"], |world| {
        let total = jit(|i: &Array<i32>| world.sum(&<Array>::ones([2]).take(0, i)));
        _ = checked(|| total(&Array::scalar(if world.rank() == 1 { 5 } else { 0 })));
        _ = checked(|| total(&Array::scalar(0)));
        Ok(())
    });
}

#[test]
fn structures_that_differ_are_named() {
    ends(&["rank 2 has `1` as f64[2, 3]", "where rank 0 has `1` as f64[3, 2]", file!()], |world| {
        world.sum(&(one(), <Array>::ones(if world.rank() == 2 { [2, 3] } else { [3, 2] })));
        Ok(())
    });
    ends(&["rank 1 has f64 in m", "rank 0 has f64 in km"], |world| {
        world.sum(&["1 km", "1 m", "1 km"][world.rank()].parse::<Unitful>()?);
        Ok(())
    });
    ends(&["`broadcast` failed", "rank 1 has `mas` as f64", "rank 0 has `mass`"], |world| {
        let key = ["mass", "mas", "mass"][world.rank()];
        world.broadcast(&Tree::from_entries([], [(key, one())])?, 0);
        Ok(())
    });
    ends(&["must pass one structure", "rank 1 has `[0]` as f64"], |world| {
        world.sum(&vec![one(); world.rank()]);
        Ok(())
    });
}

#[test]
fn calls_that_differ_are_named() {
    ends(&["rank 1 has finished", "while rank 0 is in `sum`"], |world| {
        if world.rank() != 1 {
            world.sum(&one());
        }
        Ok(())
    });
    ends(
        &["rank 1 is in `broadcast` from rank 1", "rank 0 is in `broadcast` from rank 0"],
        |world| {
            world.broadcast(&one(), world.rank());
            Ok(())
        },
    );
    ends(
        &["rank 2 is in `sum`", "rank 0 is in the transpose of the derivative of `sum`"],
        |world| {
            let total = |x: &Array| world.sum(x);
            _ = if world.rank() == 2 { total(&total(&one())) } else { grad(total, one()) };
            Ok(())
        },
    );
}

#[test]
fn what_all_ranks_must_share_is_compared() {
    ends(&["`data_parallel` failed on rank 2: its argument must be the same"], |world| {
        let x = Array::scalar([1.0, 1.0 + 1e-14, 1.000_001][world.rank()]);
        world.data_parallel(Array::square, &x);
        Ok(())
    });
    ends(&["`cond` failed on rank 1", "each row of the `vmap` must choose"], |world| {
        let row = |(chosen, x): &(Array<bool>, Array)| cond(chosen, || world.sum(x), || x.clone());
        vmap(row, &(Array::from([true, world.rank() == 1]), <Array>::arange(2)));
        Ok(())
    });
    ends(&["`while_loop` failed on rank 1", "each row of the `vmap` must choose"], |world| {
        let limits = Array::from([if world.rank() == 1 { 2.0 } else { 5.0 }, 20.0]);
        vmap(|limit| while_loop(|x| x.less(limit), |x| world.sum(x), one()), &limits);
        Ok(())
    });
}

/// Each rank would read the others' states at other times than its own, or along other directions.
#[test]
fn solvers_that_communicate_must_keep_in_step() {
    ends(&["`DormandPrince` failed", "every rank must take the same steps", file!()], |world| {
        let (start, times) = (Array::scalar(world.rank() as f64), Array::from([0.0, 1.0]));
        let solver = integrate::DormandPrince::new(Array::scalar(1e-9));
        solver.solve(|_, x| world.sum(x) - 9.0 * x, &start, &times);
        Ok(())
    });
    ends(&["`conjugate_gradient` failed", "all ranks need the same vectors"], |world| {
        let right = Array::from([1.0, world.rank() as f64]);
        solve::ConjugateGradient::new().solve(|x| 9.0 * x + world.sum(x), &right, &(0.0 * &right));
        Ok(())
    });
}
