//! Moving numbers between the ranks.

use super::job::{abort, give_up, is_running, rank};
use super::meeting::{Purpose, meet};
use crate::error::{Error, Result};
use crate::ir::{
    Collective, DType, Data, Derivative, Exchange, Network, Stored, Type, with_element,
};
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};

/// The most elements in one message. MPI counts them in 32 bits, and a sum needs room for a copy.
const LONGEST: usize = 1 << 20;

pub(super) struct Transport;

impl Network for Transport {
    fn exchange(&self, collective: &Collective, types: &[Type], arrays: &mut [Data]) -> Result<()> {
        let &Collective { operation, at, exchange, ref subject, .. } = collective;
        let error =
            |problem: &str| Error::Mpi { operation, rank: rank(), problem: problem.into(), at };
        if !is_running() {
            return Err(error("only the thread that is inside `mpi::run` can reach other ranks"));
        }
        meet(&Purpose { operation, at, action: action(collective, types), subject });

        let own = matches!(exchange, Exchange::Agree(_)).then(|| arrays.to_vec());
        for dtype in [DType::F32, DType::F64, DType::I32, DType::I64, DType::Bool] {
            with_element!(dtype, T => in_one_buffer::<T>(exchange, arrays));
        }
        match (exchange, own) {
            (Exchange::Agree(problem), Some(own)) if !own.iter().zip(arrays).all(agree) => {
                abort(error(problem))
            }
            _ => Ok(()),
        }
    }

    fn abandon(&self, error: &Error) {
        if is_running() {
            give_up(error);
        }
    }
}

/// All that tells one step from another, but for the user's structure.
fn action(collective: &Collective, types: &[Type]) -> String {
    let derivatives = collective.derivatives.iter().rev().map(|derivative| match derivative {
        Derivative::Forward => "the derivative of ",
        Derivative::Transposed => "the transpose of ",
    });
    let detail = match collective.exchange {
        Exchange::Broadcast(root) | Exchange::Collect(root) => format!(" from rank {root}"),
        Exchange::Agree(_) | Exchange::Mean => "'s argument".into(),
        Exchange::Sum => String::new(),
    };
    let types = Vec::from_iter(types.iter().map(Type::to_string));
    let (derivatives, operation) = (String::from_iter(derivatives), collective.operation);
    format!("is in {derivatives}`{operation}`{detail}, with [{}]", types.join(", "))
}

/// Exchanges all arrays of `T` together, so that many small ones cost one message.
fn in_one_buffer<T: Stored + Equivalence>(exchange: Exchange, arrays: &mut [Data]) {
    let own = arrays.iter_mut().filter(|array| array.dtype() == T::DTYPE);
    match &mut Vec::from_iter(own.map(T::view_mut))[..] {
        [only] => only.chunks_mut(LONGEST).for_each(|part| carry_out(exchange, part)),
        several => {
            let mut all = Vec::from_iter(several.iter().flat_map(|array| array.iter().copied()));
            all.chunks_mut(LONGEST).for_each(|part| carry_out(exchange, part));
            let places = several.iter_mut().flat_map(|array| array.iter_mut());
            places.zip(all).for_each(|(place, number)| *place = number);
        }
    }
}

fn carry_out<T: Stored + Equivalence>(exchange: Exchange, numbers: &mut [T]) {
    let world = SimpleCommunicator::world();
    let broadcast = |root: usize, numbers: &mut [T]| {
        world.process_at_rank(root as i32).broadcast_into(numbers);
    };
    let collect = |root: usize, numbers: &mut [T]| {
        let (process, terms) = (world.process_at_rank(root as i32), numbers.to_vec());
        let add = match T::DTYPE {
            DType::Bool => SystemOperation::logical_or(),
            _ => SystemOperation::sum(),
        };
        if rank() == root {
            process.reduce_into_root(&terms[..], numbers, add);
        } else {
            process.reduce_into(&terms[..], add);
            // The sign tells a derivative that this is a strong zero.
            numbers.fill(T::from_f64(-0.0));
        }
    };
    match exchange {
        Exchange::Broadcast(root) => broadcast(root, numbers),
        Exchange::Agree(_) => broadcast(0, numbers),
        Exchange::Collect(root) => collect(root, numbers),
        // MPI's own all-reduce may round differently on each rank, and then they would branch apart.
        Exchange::Sum | Exchange::Mean => {
            collect(0, numbers);
            broadcast(0, numbers);
        }
    }
    if exchange == Exchange::Mean {
        numbers.iter_mut().for_each(|x| *x = T::from_f64(x.to_f64() / f64::from(world.size())));
    }
}

/// Whether two arrays are equal in the first half of their digits. Unlike processors round unlike.
fn agree((own, first): (&Data, &mut Data)) -> bool {
    if !own.dtype().is_float() {
        return with_element!(own.dtype(), T => T::view(own) == T::view(first));
    }
    let (root_epsilon, own, first) = (own.dtype().epsilon().sqrt(), own.to_f64s(), first.to_f64s());
    let size = first.iter().filter(|x| x.is_finite()).fold(0.0, |size, x| x.abs().max(size));
    let is_near = |(a, b): (&f64, &f64)| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= root_epsilon * size
    };
    own.iter().zip(&first).all(is_near)
}

/// The items of every rank, in order. All have met just before.
pub(super) fn gather<T: Equivalence + Copy + Default>(own: &[T]) -> Vec<Vec<T>> {
    let world = SimpleCommunicator::world();
    let mut lengths = vec![0_usize; world.size() as usize];
    world.all_gather_into(&own.len(), &mut lengths[..]);
    let total: usize = lengths.iter().sum();
    if i32::try_from(total).is_err() {
        abort(format_args!("cannot gather {total} numbers, since MPI counts them in 32 bits"));
    }
    let counts = Vec::from_iter(lengths.iter().map(|&length| length as i32));
    let starts = counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count)));
    let (starts, mut all) = (Vec::from_iter(starts), vec![T::default(); total]);
    world.all_gather_varcount_into(own, &mut PartitionMut::new(&mut all[..], counts, starts));
    let mut all = all.into_iter();
    lengths.iter().map(|&length| all.by_ref().take(length).collect()).collect()
}
