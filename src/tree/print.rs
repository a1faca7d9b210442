//! A tree as an indented outline.

use super::{Entry, Tree};
use crate::hi::spelled_key;
use std::fmt::{self, Debug, Display, Formatter};

/// Each array's type, shape and unit. The format `{:#}` gives its numbers instead, and a precision
/// applies to those.
impl Display for Tree {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "tree with batch {:?}", self.batch)?;
        let mut open = Vec::new();
        for (path, entry) in self {
            let keys: Vec<_> = path.keys().collect();
            let shared = open.iter().zip(&keys).take_while(|(a, b)| a == b).count();
            for (depth, key) in keys.iter().enumerate().skip(shared) {
                write!(f, "\n{}{}:", "  ".repeat(depth + 1), spelled_key(key))?;
            }
            let text = match (entry, f.precision()) {
                (Entry::Other(other), _) => format!("{other:?}"),
                (Entry::Array(array), _) if !f.alternate() => array.outline(0),
                (Entry::Array(array), Some(digits)) => format!("{array:.digits$}"),
                (Entry::Array(array), None) => array.to_string(),
            };
            let indent = format!("\n{}", "  ".repeat(keys.len() + 1));
            let start = if text.contains('\n') { &indent } else { " " };
            write!(f, "{start}{}", text.replace('\n', &indent))?;
            open = keys;
        }
        Ok(())
    }
}

impl Debug for Tree {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}
