//! `bart_config.dat` and `.map` files, which give BART's names to the outputs of nodes.
//!
//! ```text
//! # ArgumentNameMapping
//! serving_default
//! input_0 serving_default_x 0
//! output_0 StatefulPartitionedCall 1 REAL
//! ```

use super::problem::{Outcome, ensure, quoted};
use std::collections::BTreeMap;

const TITLE: &str = "ArgumentNameMapping";

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub node: String,
    pub index: usize,
    pub is_real: bool,
}

/// By BART's name.
pub type Mapping = BTreeMap<String, Entry>;

/// The section for one `signature`, from numbered lines that are trimmed and not blank.
pub fn parse(lines: &[(usize, String)], signature: &str) -> Outcome<Mapping> {
    let mut sections: Vec<(&str, Mapping)> = Vec::new();
    let mut follows_title = false;
    for (number, line) in lines {
        let (content, comment) = line.split_once('#').unwrap_or((line, ""));
        let words: Vec<_> = content.split_whitespace().collect();
        match (&words[..], sections.last_mut()) {
            ([], _) => follows_title |= comment.split('#').next().map(str::trim) == Some(TITLE),
            (&[name], _) if follows_title => {
                let is_new = sections.iter().all(|(earlier, _)| *earlier != name);
                ensure!(is_new, "line {number}: the signature `{name}` has a section already");
                sections.push((name, Mapping::new()));
                follows_title = false;
            }
            _ if follows_title => {
                return Err(format!("line {number}: expected a signature's name"));
            }
            (_, None) => return Err(format!("line {number}: expected `# {TITLE}` first")),
            ([name, rest @ ..], Some((_, section))) => {
                let entry = entry(rest).ok_or_else(|| {
                    format!(
                        "line {number}: expected `NAME NODE INDEX`, then perhaps REAL or COMPLEX"
                    )
                })?;
                let earlier = section.insert((*name).into(), entry.clone());
                let agrees = earlier.is_none_or(|earlier| earlier == entry);
                ensure!(agrees, "line {number}: `{name}` has another meaning above");
            }
        }
    }
    ensure!(!sections.is_empty(), "it has no line `# {TITLE}` with a signature's name below");
    let known = quoted(sections.iter().map(|(name, _)| *name));
    let found = sections.into_iter().find(|(name, _)| *name == signature);
    Ok(found.ok_or_else(|| format!("it has no signature `{signature}`, only {known}"))?.1)
}

fn entry(words: &[&str]) -> Option<Entry> {
    let is_real = match words.get(2..)? {
        [] => false,
        [mark] if mark.eq_ignore_ascii_case("COMPLEX") => false,
        [mark] if mark.eq_ignore_ascii_case("REAL") => true,
        _ => return None,
    };
    Some(Entry { node: words[0].into(), index: words[1].parse().ok()?, is_real })
}
