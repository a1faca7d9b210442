//! Compiling under a test's control, on its own thread.

use super::{Options, Target};
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

type Adjustment = dyn Fn(&mut Target) + Send + Sync;

#[derive(Default)]
pub(crate) struct Trial {
    /// Whether every [`Threshold`](super::threshold::Threshold) has its small value.
    pub small_thresholds: bool,
    /// Changes the back end's target, within what the back end can run.
    pub adjust: Option<Box<Adjustment>>,
    /// If it is given, schedules are picked by this seed, whatever they cost.
    pub seed: Option<AtomicU64>,
    pub log: Mutex<Log>,
}

/// What the passes did, in order.
#[derive(Default)]
pub(crate) struct Log {
    pub fired: Vec<&'static str>,
    pub printed: Vec<(&'static str, String)>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Options>>> = const { RefCell::new(None) };
}

pub(super) fn current() -> Option<Arc<Options>> {
    CURRENT.with_borrow(Clone::clone)
}

impl Trial {
    /// Runs `f`, whose compilations take `options` in place of those of the environment.
    pub fn run<T>(self, options: Options, f: impl FnOnce() -> T) -> (T, Log) {
        struct Restore(Option<Arc<Options>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let options = Arc::new(Options { trial: Some(self), ..options });
        let _restore = Restore(CURRENT.replace(Some(options.clone())));
        let result = f();
        let log = &options.trial.as_ref().expect("set above").log;
        (result, std::mem::take(&mut log.lock().unwrap()))
    }

    pub(super) fn adjusted<'a>(&self, mut target: Target<'a>) -> Target<'a> {
        self.adjust.iter().for_each(|adjust| adjust(&mut target));
        target
    }

    /// A position among this many candidates, unless the cheapest is wanted.
    pub(super) fn pick(&self, count: usize) -> Option<usize> {
        let draw = self.seed.as_ref()?.fetch_add(1, Ordering::Relaxed);
        Some((draw.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize % count)
    }

    pub(super) fn record(&self, pass: &'static str, has_fired: bool, text: Option<String>) {
        let mut log = self.log.lock().unwrap();
        log.fired.extend(has_fired.then_some(pass));
        log.printed.extend(text.map(|text| (pass, text)));
    }
}
