//! Which column fills which field.

use super::header::Header;
use super::heading::loosely;
use super::{Outcome, located};
use crate::io::contents::{dotted, undotted};
use crate::io::file::excerpt;
use crate::tree::{Form, Need, Path, listed};
use std::collections::BTreeMap;

/// The loose names that a header must have.
pub(super) fn required(needs: &[Need]) -> Outcome<Vec<String>> {
    if needs.iter().any(|need| need.path.keys().len() == 0 && !matches!(need.form, Form::Group)) {
        return Err("a table is read as a `Tree`, or as a struct that derives `Record`".into());
    }
    let name = |need: &Need| match need.form {
        Form::Single => Err(format!("{} holds one value, and not a column", need.path.quoted())),
        _ => Ok(loosely(&dotted(&need.path))),
    };
    needs.iter().filter(|need| !need.is_optional).map(name).collect()
}

impl Header<'_> {
    /// The column of exactly this `name`. Failing that, it is the one whose name differs only in its case
    /// or its spaces, and is not one of the `others`.
    pub fn position(&self, name: &str, others: &[String]) -> Outcome<Option<usize>> {
        let all = |test: &dyn Fn(&String) -> bool| {
            Vec::from_iter((0..self.headings.len()).filter(|&at| test(&self.headings[at].name)))
        };
        let (mut found, loose) = (all(&|own| own == name), loosely(name));
        if found.is_empty() {
            found = all(&|own| loosely(own) == loose && !others.contains(own));
        }
        match found[..] {
            [first, second, ..] => Err(self.twice(first, second)),
            _ => Ok(found.pop()),
        }
    }

    /// For each column, where it goes and in what form, if anywhere.
    pub fn assign(&self, needs: &[Need]) -> Outcome<Vec<Option<(Path, Form)>>> {
        let mut places = vec![None; self.headings.len()];
        let (groups, fields): (Vec<_>, Vec<_>) =
            needs.iter().partition(|need| matches!(need.form, Form::Group));
        let names = Vec::from_iter(fields.iter().map(|need| dotted(&need.path)));
        for (need, name) in fields.iter().zip(&names) {
            match self.position(name, &names)? {
                Some(at) if places[at].is_some() => {
                    let problem = format!("it may be `{name}` or another field; spell it exactly");
                    return Err(located(self.line, at, problem));
                }
                Some(at) => places[at] = Some((need.path.clone(), need.form.clone())),
                None if need.is_optional => {}
                None => return Err(self.lacks(name)),
            }
        }
        let mut taken = BTreeMap::new();
        for (at, (heading, place)) in self.headings.iter().zip(&mut places).enumerate() {
            let path = undotted(&heading.name);
            let is_grouped = groups.iter().any(|group| path.starts_with(&group.path));
            if place.is_none() && is_grouped && !heading.name.is_empty() {
                if let Some(first) = taken.insert(&heading.name, at) {
                    return Err(self.twice(first, at));
                }
                *place = Some((path, Form::Group));
            }
        }
        Ok(places)
    }

    /// A `problem` in some `line` of a column.
    pub fn blame(&self, line: usize, column: usize, problem: String) -> String {
        located(line, column, format!("`{:.60}`: {problem}", self.headings[column].name))
    }

    pub fn lacks(&self, name: &str) -> String {
        let names = Vec::from_iter(self.headings.iter().map(|own| Path::from_iter([&own.name])));
        let remedy = "`Reader::header_line` or `Reader::columns` can give other names";
        let (line, names) = (self.line, listed(&names));
        format!("line {line}: there is no column `{name}` (it has {names}); {remedy}")
    }

    fn twice(&self, first: usize, second: usize) -> String {
        let name = excerpt(&self.headings[second].name);
        located(self.line, second, format!("{name} is also the name of column {}", first + 1))
    }
}
