//! Scratch folders, and what every reader of files is put through.

use crate::harness::Random;
use covector::tree::Entry;
use covector::{Error, Result, Tree};
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

/// An empty folder for one test.
pub fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("files").join(name);
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug>, file: &str, cause: &str) {
    let error = result.expect_err(cause);
    assert!(matches!(&error, Error::File { path, .. } if path.ends_with(file)), "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}

/// Ways in which people save `clean`, a text in which `#` starts a comment.
pub fn untidy(clean: &str) -> Vec<Vec<u8>> {
    let narrow = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        format!("\n\n{}", clean.replace('\n', "\n \t\n")),
        format!("# 7 coils\n{}", clean.replace('\n', "\n# a comment: 9 9\n")),
        clean.replace('\n', " # 4 more\n"),
        clean.replace(' ', " \t ").replace('\n', "  \n  "),
        clean.replace("# ", "#").trim_end().into(),
    ];
    let wide = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    narrow.into_iter().map(String::into_bytes).chain([wide]).collect()
}

/// Replaces up to three stretches by nothing, a byte, one of the `words`, or all that comes before.
pub fn mutated(clean: &[u8], words: &[&str], random: &mut Random) -> Vec<u8> {
    let mut bytes = clean.to_vec();
    for _ in 0..=random.below(3) {
        let at = random.below(bytes.len() + 1);
        let end = bytes.len().min(at + [0, 1, 1, 5, 200][random.below(5)]);
        let other = match random.below(4) {
            0 => vec![],
            1 => vec![random.bits() as u8],
            2 => words[random.below(words.len())].into(),
            _ => bytes[..at].into(),
        };
        bytes.splice(at..end, other);
    }
    bytes
}

/// A file in `tests/data`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

/// Every entry with all its digits, its type and its unit, on one line.
pub fn contents(tree: &Tree) -> String {
    let entries = tree.iter().map(|(path, entry)| match entry {
        Entry::Array(x) => {
            let elements = if x.is::<f64>() {
                format!("{:?}", x.value_in::<f64>(x.unit()).unwrap().to_vec())
            } else if x.is::<f32>() {
                format!("{:?}f32", x.value_in::<f32>(x.unit()).unwrap().to_vec())
            } else if x.is::<bool>() {
                format!("{:?}", x.value_in::<bool>("").unwrap().to_vec())
            } else {
                format!("{:?}", x.value_in::<i64>("").unwrap().to_vec())
            };
            format!("{path}: {elements} {}", x.unit()).trim_end().into()
        }
        Entry::Other(other) => format!("{path}: {other:?}"),
        _ => unreachable!(),
    });
    entries.collect::<Vec<String>>().join("; ")
}

/// Has `read` open so many seeded mutants of the `clean` files. It must take some, and refuse the rest
/// as files.
pub fn survives_mutation(
    clean: &[&[u8]],
    words: &[&str],
    count: usize,
    read: impl Fn(&[u8]) -> Result<()>,
) {
    let count = std::env::var("COVECTOR_PROGRAMS").map_or(count, |count| count.parse().unwrap());
    let (random, mut accepted) = (&mut Random(8), 0);
    for case in 0..count {
        let mut bytes = clean[case % clean.len()].to_vec();
        // Binary files keep their length more often this way, and so get further.
        if case % 3 == 0 {
            let (at, word) = (random.below(bytes.len()), words[random.below(words.len())]);
            bytes[at..].iter_mut().zip(word.bytes()).for_each(|(own, other)| *own = other);
        } else {
            bytes = mutated(&bytes, words, random);
        }
        match read(&bytes) {
            Ok(()) => accepted += 1,
            Err(error) => assert!(matches!(error, Error::File { .. }), "case {case}: {error}"),
        }
    }
    assert!((count / 100..count * 9 / 10).contains(&accepted), "{accepted} of {count} were read");
}
