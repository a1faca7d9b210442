//! The threads that help whichever thread is running a plan.
//!
//! A kernel may take less time than waking a thread does. So helpers stay awake for a moment after each job,
//! and a caller never waits for one that has not begun. General thread pools do neither.
#![expect(unsafe_code, reason = "helpers borrow from the caller's stack")]

use crate::backend::lock;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long a thread that has nothing to do keeps looking, before it sleeps.
const PATIENCE: Duration = Duration::from_micros(200);

type Work<'a> = dyn Fn(usize) + Sync + 'a;

pub(super) struct Helpers {
    board: Arc<Board>,
    threads: Vec<Thread>,
}

#[derive(Default)]
struct Board {
    /// The latest job. A caller whose job is replaced finishes it with the helpers that it has.
    job: Mutex<Option<Arc<Job>>>,
    posted: AtomicUsize,
}

struct Job {
    /// It is alive for as long as any piece is not done.
    work: *const Work<'static>,
    is_taken: Vec<AtomicBool>,
    left: AtomicUsize,
    threads: usize,
    caller: Thread,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: the pointer is to something that is `Sync`, and every other field is `Send` and `Sync`.
unsafe impl Send for Job {}
// SAFETY: the same.
unsafe impl Sync for Job {}

impl Helpers {
    /// There are fewer if the system refuses to start them.
    pub fn start(count: usize) -> Self {
        let board = Arc::<Board>::default();
        let start = |number: usize| {
            let (board, builder) =
                (board.clone(), thread::Builder::new().name(format!("covector-{number}")));
            Some(builder.spawn(move || board.serve(number)).ok()?.thread().clone())
        };
        Self { threads: (1..=count).map_while(start).collect(), board }
    }

    /// Calls `work` once on the number of each piece.
    pub fn run(&self, pieces: usize, work: &Work) {
        let helpers = &self.threads[..self.threads.len().min(pieces.saturating_sub(1))];
        let job = Arc::new(Job {
            // SAFETY: only the lifetime changes.
            work: unsafe { std::mem::transmute::<*const Work, *const Work<'static>>(work) },
            is_taken: (0..pieces).map(|_| false.into()).collect(),
            left: pieces.into(),
            threads: 1 + helpers.len(),
            caller: thread::current(),
            panic: Mutex::default(),
        });
        *lock(&self.board.job) = Some(job.clone());
        self.board.posted.fetch_add(1, Ordering::Release);
        helpers.iter().for_each(Thread::unpark);
        job.take_pieces(0);
        wait_until(|| job.left.load(Ordering::Acquire) == 0);
        if let Some(panic) = lock(&job.panic).take() {
            resume_unwind(panic);
        }
    }
}

impl Board {
    fn serve(&self, number: usize) {
        let mut seen = 0;
        loop {
            wait_until(|| self.posted.load(Ordering::Acquire) != seen);
            seen = self.posted.load(Ordering::Acquire);
            let job = lock(&self.job).clone();
            job.filter(|job| number < job.threads).iter().for_each(|job| job.take_pieces(number));
        }
    }
}

impl Job {
    /// Each thread starts on a share of its own, which its cache may still hold from the last kernel. It then
    /// takes what the others have left, from the far end.
    fn take_pieces(&self, thread: usize) {
        let pieces = self.is_taken.len();
        let [start, end] = [thread, thread + 1].map(|thread| thread * pieces / self.threads);
        for piece in (start..end).chain((0..start).rev()).chain((end..pieces).rev()) {
            let is_taken = &self.is_taken[piece];
            if is_taken.load(Ordering::Relaxed) || is_taken.swap(true, Ordering::Relaxed) {
                continue;
            }
            // SAFETY: this piece is not done, and `run` neither returns nor unwinds until all are.
            let work = unsafe { &*self.work };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(piece))) {
                lock(&self.panic).get_or_insert(panic);
            }
            if self.left.fetch_sub(1, Ordering::Release) == 1 && thread > 0 {
                self.caller.unpark();
            }
        }
    }
}

/// Whoever makes the condition true must then unpark this thread.
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() < PATIENCE { thread::yield_now() } else { thread::park() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_piece_runs_once_for_many_callers_and_a_panic_reaches_its_own() {
        let helpers = Helpers::start(3);
        let call_often = || {
            for pieces in (0..40).cycle().take(2000) {
                let counts = Vec::from_iter((0..pieces).map(|_| AtomicUsize::new(0)));
                helpers.run(pieces, &|piece| _ = counts[piece].fetch_add(1, Ordering::Relaxed));
                assert!(counts.into_iter().all(|count| count.into_inner() == 1));
            }
        };
        thread::scope(|scope| {
            (0..3).for_each(|_| _ = scope.spawn(call_often));
            let fail = || helpers.run(8, &|piece| assert_ne!(piece, 6));
            assert!(catch_unwind(AssertUnwindSafe(fail)).is_err());
        });
    }
}
