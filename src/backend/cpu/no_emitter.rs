//! What stands for the emitter on processors that it does not write for.

use super::Operands;
use crate::compile::{Kernel, Location, Tiles};
use crate::ir::Data;
use std::borrow::Cow;

pub(super) enum Native {}

pub(super) fn widest_vector() -> Option<usize> {
    None
}

pub(super) fn compile(_: &[Kernel], _: usize) -> Option<Vec<Option<Native>>> {
    None
}

pub(super) fn run_tiles(_: &[&Native], _: &Tiles, _: &mut [Cow<Data>], _: &[Location]) -> bool {
    unreachable!("there is no machine code")
}

impl Native {
    pub fn run(&self, _: &mut Operands) -> bool {
        match *self {}
    }
}
