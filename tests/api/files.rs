//! Scratch folders, and what every reader of files is put through.

use crate::harness::Random;
use covector::{Error, Result};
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
