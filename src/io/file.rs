//! What all readers and writers share: limits, decoding, whole writes, and errors that name a file.

use crate::error::{Error, Result};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use std::borrow::Cow;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// The most bytes in a header or a mapping.
const LONGEST_TEXT: u64 = 1 << 20;

/// The most words from which an encoding is guessed.
const MOST_SNIFFED: usize = 10_000;

/// Something that can be blamed for its contents.
pub(crate) trait Refusal {
    fn error(&self, problem: impl Display) -> Error;
}

impl Refusal for Path {
    fn error(&self, problem: impl Display) -> Error {
        Error::File { path: self.into(), problem: problem.to_string() }
    }
}

/// For a message: the start of some text from a file, in quotes.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// `bytes` as text: in the encoding of their byte-order mark, or the `stated` one, or chardetng's guess.
pub(super) fn decoded<'b>(
    bytes: &'b [u8],
    stated: Option<&'static Encoding>,
) -> Result<Cow<'b, str>, String> {
    let encoding = stated.unwrap_or_else(|| {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        // The detector is slow, and learns nothing from a word of ASCII.
        let text = if bytes.is_ascii() { &[] } else { bytes };
        let words = text.split_inclusive(|&byte| byte < b'@' || byte == b'[');
        for word in words.filter(|word| !word.is_ascii()).take(MOST_SNIFFED) {
            match *word {
                // It is made for prose, and scores the two bytes of `µm`, `°C` or `‰]` as one Chinese
                // character. Between a letter and a digit, such a sign pairs with nothing.
                [sign @ (0xB0 | 0xB5), b'@'..0x80, ..] | [sign, b']', ..0x80] => {
                    detector.feed(&[b'x', sign, b'0'], false)
                }
                _ => detector.feed(word, false),
            };
        }
        detector.feed(&[], true);
        // The hint is a country's domain, which favours Windows-1252 where there is little to go by.
        detector.guess(Some(b"uk"), Utf8Detection::Allow)
    });
    match encoding.decode(bytes) {
        _ if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xD0\xCF\x11\xE0") => {
            Err("it is a workbook or an archive; save the sheet as CSV".into())
        }
        (text, _, false) if !text.chars().take(4).any(|c| c == '\0') => Ok(text),
        (_, encoding, _) => Err(format!(
            "it is not text in {}; save it as UTF-8, or name its encoding with `Reader::encoding`",
            encoding.name()
        )),
    }
}

/// `path` with more at the end of its name, whatever dots that has.
pub(crate) fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// A regular file that is open for reading.
pub(crate) struct Input {
    pub path: PathBuf,
    pub len: u64,
    file: File,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a pipe would wait for a writer.
        let metadata = fs::metadata(path).map_err(|error| path.error(error))?;
        if !metadata.is_file() {
            return Err(path.error("it is not a regular file"));
        }
        let file = File::open(path).map_err(|error| path.error(error))?;
        Ok(Self { path: path.into(), len: metadata.len(), file })
    }

    /// Refuses a file that is not in `folder` once links are followed.
    pub fn within(folder: &Path, path: &Path) -> Result<Self> {
        let real = |path: &Path| path.canonicalize().map_err(|error| path.error(error));
        if !real(path)?.starts_with(real(&Path::new(".").join(folder))?) {
            return Err(path.error("it leads outside its own folder; copy the file in"));
        }
        Self::open(path)
    }

    /// Nothing is allocated unless the file has that much.
    pub fn bytes(&self, start: u64, len: u64) -> Result<Vec<u8>> {
        if start.checked_add(len).is_none_or(|end| end > self.len) {
            let problem = format!(
                "it is cut short: it has {} bytes, and {len} are needed from {start} on",
                self.len
            );
            return Err(self.path.error(problem));
        }
        let mut bytes = bytemuck::allocation::try_zeroed_vec(len as usize)
            .map_err(|()| Error::OutOfHostMemory { needed: len })?;
        let mut file = &self.file;
        let read = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes));
        read.map_err(|error| self.path.error(error)).map(|()| bytes)
    }

    /// For a format that is read from start to end, or by a library.
    pub(super) fn reader(&self) -> BufReader<&File> {
        BufReader::new(&self.file)
    }

    pub fn whole(&self, limit: u64) -> Result<Vec<u8>> {
        if self.len > limit {
            return Err(self
                .path
                .error(format!("it has {} bytes, and the limit is {limit}", self.len)));
        }
        self.bytes(0, self.len)
    }

    /// Each line that is not blank, trimmed, with its number. A byte-order mark names the encoding.
    pub fn lines(&self) -> Result<Vec<(usize, String)>> {
        let bytes = self.whole(LONGEST_TEXT)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        let lines = (1..).zip(text.split(['\n', '\r']).map(|line| line.trim().to_owned()));
        Ok(lines.filter(|(_, line)| !line.is_empty()).collect())
    }
}

/// A file that has been written in full beside the place that it is meant for.
pub(crate) struct Staged {
    draft: PathBuf,
    /// Where `path` leads, so that a link stays a link.
    target: PathBuf,
    path: PathBuf,
}

impl Staged {
    pub fn new(
        path: PathBuf,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let suffix =
            format!(".{}-{}.part", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let target = path.canonicalize().unwrap_or_else(|_| path.clone());
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(path.error("it is not a regular file"));
        }
        // Renaming asks only the folder's permission, so the file's own is tested here. The
        // superuser could open a read-only file, but the mark is there to keep it.
        if let Some(old) = &old {
            if old.permissions().readonly() {
                return Err(
                    path.error("it is read-only; make it writable, or save to another name")
                );
            }
            File::options().write(true).open(&target).map_err(|error| path.error(error))?;
        }
        let staged = Self { draft: suffixed(&target, &suffix), target, path };
        let written = File::create(&staged.draft).map(BufWriter::new).and_then(|mut file| {
            if let Some(old) = old {
                // Some file systems have no permissions to keep.
                _ = file.get_ref().set_permissions(old.permissions());
            }
            write(&mut file)?;
            // Otherwise a crash could keep the new name and lose the bytes.
            file.into_inner()?.sync_all()
        });
        written.map_err(|error| staged.path.error(error))?;
        Ok(staged)
    }

    pub fn commit(self) -> Result<()> {
        fs::rename(&self.draft, &self.target).map_err(|error| self.path.error(error))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.draft);
    }
}
