//! What stands for the emitter on processors that it does not write for.

use super::prepared::{Addresses, Blocks};
use crate::compile::{Kernel, Mapping};
use crate::error::Result;
use std::ops::Range;

pub(super) enum Native {}

pub(super) fn widest_vector() -> Option<usize> {
    None
}

pub(super) fn compile(_: &[Kernel], _: &[Mapping]) -> Option<Vec<Option<Native>>> {
    None
}

impl Native {
    pub fn inner_loop(&self) -> (usize, usize) {
        match *self {}
    }
}

impl Blocks for Native {
    fn count(&self) -> usize {
        match *self {}
    }

    fn work(&self) -> usize {
        match *self {}
    }

    fn run(&self, _: Addresses, _: Range<usize>) -> Result<()> {
        match *self {}
    }
}
