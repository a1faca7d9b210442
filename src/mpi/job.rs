//! The start of a job, and its end, which for all ranks is either good or prompt.

use super::meeting::{Purpose, meet};
use super::transport::Transport;
use super::world::World;
use crate::error::{Error, checked, fail};
use crate::ir::NETWORK;
use mpi::Threading;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use std::cell::Cell;
use std::fmt::Display;
use std::io::{Write, stderr, stdout};
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::OnceLock;

static RANK: OnceLock<usize> = OnceLock::new();

thread_local! {
    /// Whether this is the thread that is inside [`run`].
    static RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `job` as this process's part of an MPI job, and returns its result once every rank has finished.
///
/// If `job` returns an error or panics on any rank, that rank prints the cause, and all processes end
/// with a failure. So they do if one finishes while another waits for it. Without `mpirun` there is one rank.
///
/// # Panics
/// If this process has started MPI before: it can do so only once.
#[track_caller]
pub fn run<T>(job: impl FnOnce(&World) -> Result<T, Box<dyn std::error::Error>>) -> T {
    let at = Location::caller();
    // The CPU back end has threads of its own, but they never communicate.
    let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else {
        let problem = "MPI can be started only once in a process; do all the work in one call";
        fail(Error::Mpi { operation: "mpi::run", rank: rank(), problem: problem.into(), at });
    };
    RANK.get_or_init(|| universe.world().rank() as usize);
    NETWORK.get_or_init(|| &Transport);
    RUNNING.set(true);

    crate::backend::set_rank_on_node(universe.world().split_shared(0).rank() as usize);
    let world = World::new(rank(), universe.world().size() as usize);
    let result = match catch_unwind(AssertUnwindSafe(|| checked(|| job(&world)))) {
        Ok(Ok(Ok(result))) => result,
        Ok(Ok(Err(error))) => give_up(&*error),
        Ok(Err(error)) => give_up(&error),
        // The panic hook has printed its message.
        Err(_) => abort(format_args!("rank {} panicked", rank())),
    };
    meet(&Purpose { operation: "mpi::run", at, action: "has finished".into(), subject: "" });
    RUNNING.set(false);
    result
}

pub(super) fn is_running() -> bool {
    RUNNING.get()
}

pub(super) fn rank() -> usize {
    RANK.get().copied().unwrap_or(0)
}

/// Ends every process, because of an error that this rank alone may know of.
pub(super) fn give_up(error: &dyn std::error::Error) -> ! {
    let mut message = format!("rank {} failed: {error}", rank());
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        message += &format!(": {cause}");
    }
    abort(message)
}

/// Prints why, and ends every process.
pub(super) fn abort(message: impl Display) -> ! {
    // One write keeps the line whole among those of other ranks, and a closed pipe must not panic.
    _ = stdout().flush();
    _ = stderr().write_all(format!("covector is ending the MPI job: {message}\n").as_bytes());
    SimpleCommunicator::world().abort(1)
}
