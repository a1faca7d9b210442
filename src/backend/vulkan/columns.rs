//! The sizes and strides in a shader's text: literals where all its kernels agree, and otherwise
//! loads from a column with an entry for each.

use crate::compile::Kernel;
use std::cell::RefCell;

pub(super) struct Columns<'a> {
    members: &'a [&'a Kernel],
    /// The columns that come before these, and change from run to run.
    offsets: usize,
    columns: RefCell<Vec<Vec<u32>>>,
}

impl<'a> Columns<'a> {
    pub fn new(members: &'a [&'a Kernel], offsets: usize) -> Self {
        Self { members, offsets, columns: RefCell::default() }
    }

    pub fn is_bundle(&self) -> bool {
        self.members.len() > 1
    }

    /// This member's entry in a column. They lie one before another, ahead of the launch's words.
    pub fn entry(column: usize) -> String {
        format!("table[launch.table - {}u * grid.y + id.y]", column + 1)
    }

    /// A `u32`. A negative number wraps, as the arithmetic on it does.
    pub fn number(&self, of: impl Fn(&Kernel) -> isize) -> String {
        if let Some(shared) = self.shared(&of) {
            return format!("{}u", shared as u32);
        }
        let column: Vec<_> = self.members.iter().map(|member| of(member) as u32).collect();
        let mut columns = self.columns.borrow_mut();
        let position = columns.iter().position(|other| *other == column).unwrap_or_else(|| {
            columns.push(column);
            columns.len() - 1
        });
        Self::entry(self.offsets + position)
    }

    /// What adds a multiple of `variable` to a sum, or without one the number itself.
    pub fn term(&self, factor: impl Fn(&Kernel) -> isize, variable: &str) -> String {
        let shared = self.shared(&factor);
        let sign = if shared.is_some_and(isize::is_negative) { '-' } else { '+' };
        let size = shared.map_or_else(|| self.number(&factor), |own| format!("{}u", own.abs()));
        match (size.as_str(), variable) {
            ("0u", _) => String::new(),
            (_, "") => format!(" {sign} {size}"),
            ("1u", _) => format!(" {sign} {variable}"),
            _ => format!(" {sign} {size} * {variable}"),
        }
    }

    fn shared(&self, of: impl Fn(&Kernel) -> isize) -> Option<isize> {
        let first = of(self.members[0]);
        self.members.iter().all(|member| of(member) == first).then_some(first)
    }

    pub fn finish(self) -> Vec<Vec<u32>> {
        self.columns.into_inner()
    }
}
