//! The operations that all ranks call together.

use super::structure::{Structure, check_additive};
use crate::control::fold1;
use crate::error::{Site, wrong_argument};
use crate::hi::{HiType, Lower, flatten};
use crate::ir::{Collective, Exchange, Value};
use crate::run::apply;
use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::Location;

/// All the processes of a job, as one of them sees it. [`run`](super::run) lends it to one thread.
///
/// Every rank must make the same calls in the same order, on values of one structure: the same shapes,
/// units, keys and static fields. If they do not, the job ends with a message.
///
/// Derivatives are those of the job as one function, from the arguments of all ranks to the results of all
/// ranks. So [`grad`](crate::grad) gives the gradient of the sum of all ranks' losses, by this rank's
/// argument. For one loss of parameters that all ranks share, use [`data_parallel`](Self::data_parallel).
#[derive(Debug)]
pub struct World {
    rank: usize,
    size: usize,
    /// The line of the latest fit across the ranks, for messages.
    pub(super) fitting: Cell<Site>,
    /// Calls from several threads would reach the other ranks in no fixed order.
    one_thread: PhantomData<*const ()>,
}

impl World {
    #[track_caller]
    pub(super) fn new(rank: usize, size: usize) -> Self {
        Self { rank, size, fitting: Cell::new(Location::caller()), one_thread: PhantomData }
    }

    /// The number of this process, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The sum of every rank's `x`, array by array, with the same bits on each. Booleans are joined by "or".
    ///
    /// # Panics
    /// If `x` holds something that does not add, such as a rotation: use [`all_reduce`](Self::all_reduce).
    #[track_caller]
    pub fn sum<X: HiType>(&self, x: &X) -> X {
        check_additive("sum", x);
        exchanged("sum", Exchange::Sum, x, &|x| x)
    }

    /// The `x` of every rank, combined by `f` in the order of the ranks, as by [`fold1`](crate::fold1).
    ///
    /// Each rank holds the values of all for a while, so prefer [`sum`](Self::sum) where that will do.
    #[track_caller]
    pub fn all_reduce<X: Lower>(&self, f: impl FnOnce(&X, &X) -> X, x: &X) -> X {
        let (rank, size) = (self.rank as f64, self.size);
        // Each rank fills its own row. Adding −0 changes no number, not even the sign of a zero.
        let rows = exchanged("all_reduce", Exchange::Sum, x, &|x| {
            let is_own = x.builder.iota(size).equal(rank).align_left(x.rank() + 1);
            is_own.select(x, x.full_like(-0.0))
        });
        fold1(f, &rows)
    }

    /// The `x` of the rank `root`, on every rank. The others pass any value of the same structure.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn broadcast<X: Lower>(&self, x: &X, root: usize) -> X {
        if root >= self.size {
            let problem = format!("needs a root below the {} ranks, but got {root}", self.size);
            wrong_argument("broadcast", problem);
        }
        exchanged("broadcast", Exchange::Broadcast(root), x, &|x| x)
    }

    /// The [`sum`](Self::sum) of every rank's `f(x)`, as a function of one `x` that all ranks share.
    ///
    /// Each rank's `f` captures its own data. Every transform by `x`, and so every minimiser, then gives on
    /// each rank what one process would with all the data. Pass in `x` all that is differentiated.
    ///
    /// The job ends if the ranks' `x` differ in the first half of their digits. All use that of rank 0.
    #[track_caller]
    pub fn data_parallel<X: Lower, Y: HiType>(&self, f: impl FnOnce(&X) -> Y, x: &X) -> Y {
        const NAME: &str = "data_parallel";
        let shared =
            Exchange::Agree("its argument must be the same on every rank, but is not rank 0's");
        let own = f(&exchanged(NAME, shared, x, &|x| x));
        check_additive(NAME, &own);
        exchanged(NAME, Exchange::Sum, &own, &|y| y)
    }
}

/// `x`, with each array first `prepared` and then exchanged.
#[track_caller]
fn exchanged<X: Lower>(
    operation: &'static str,
    exchange: Exchange,
    x: &X,
    prepared: &dyn for<'b> Fn(Value<'b>) -> Value<'b>,
) -> X {
    let (at, (layout, leaves)) = (Location::caller(), flatten(x));
    let Structure { description: subject, order } = Structure::of(x, &leaves);
    let collective = Collective { operation, at, exchange, subject, derivatives: Vec::new() };
    layout.raise(apply(&leaves, |builder, values| {
        let mut values = Vec::from_iter(values.iter().copied().map(prepared));
        let operands = [builder.token()].into_iter().chain(order.iter().map(|&i| values[i]));
        let results = collective.of(&Vec::from_iter(operands));
        order.iter().zip(&results[1..]).for_each(|(&i, &result)| values[i] = result);
        // The token is a result too, so that even a value with no arrays is compared with the others.
        values.push(results[0]);
        values
    }))
}
