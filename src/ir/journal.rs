//! A record of what a run has received from other ranks, so that this rank can start again by itself.

use super::{Data, Primitive, Program};
use crate::error::Result;
use std::cell::RefCell;
use std::collections::VecDeque;

enum State {
    Recording(VecDeque<Vec<Data>>),
    Replaying(VecDeque<Vec<Data>>),
}

thread_local! {
    static STATE: RefCell<Option<State>> = const { RefCell::new(None) };
}

/// While this lives, the exchanges of this thread are recorded or replayed.
pub(crate) struct Journal {
    outer: Option<State>,
}

impl Journal {
    pub fn record() -> Self {
        Self { outer: STATE.replace(Some(State::Recording(VecDeque::new()))) }
    }

    /// The next exchanges get the results of those so far, and reach no other rank.
    pub fn rewind(&self) {
        if let Some(State::Recording(results)) = STATE.take() {
            STATE.set(Some(State::Replaying(results)));
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        STATE.set(self.outer.take());
    }
}

/// The results of an `exchange` of `arrays`, which is not carried out if it has been already.
pub(super) fn once(
    arrays: Vec<Data>,
    exchange: impl FnOnce(Vec<Data>) -> Result<Vec<Data>>,
) -> Result<Vec<Data>> {
    let replayed = STATE.with_borrow_mut(|state| match state {
        Some(State::Replaying(results)) => results.pop_front(),
        _ => None,
    });
    if let Some(results) = replayed {
        return Ok(results);
    }
    let results = exchange(arrays)?;
    STATE.with_borrow_mut(|state| {
        if let Some(State::Recording(recorded)) = state {
            recorded.push_back(results.clone());
        }
    });
    Ok(results)
}

/// The most bytes that a journal of `program` could hold.
pub(crate) fn exchanged_bytes(program: &Program) -> usize {
    /// What an array takes beside its elements.
    const OVERHEAD: usize = 64;
    let steps = program.steps.iter().filter(|step| step.primitive.communicates());
    let bytes = steps.map(|step| match &step.primitive {
        Primitive::Scan(scan) => exchanged_bytes(&scan.body).saturating_mul(scan.sweep.length),
        Primitive::Host(_) => step.outputs.iter().map(|&var| program[var].bytes() + OVERHEAD).sum(),
        other => other.programs().iter().map(|inner| exchanged_bytes(inner)).max().unwrap_or(0),
    });
    bytes.fold(0, usize::saturating_add)
}
