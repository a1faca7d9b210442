//! What the driver has compiled, kept on disk for later processes: a file for each shader.
//!
//! A file is a checksum, and then the driver's own bytes. Drivers trust those, so a file that fails its
//! checksum is not passed on. No failure here is an error, since the shader can be compiled again.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// The oldest files go once a folder has more bytes than this. Each counts for at least a page.
const MOST_BYTES: u64 = 256 << 20;
const PAGE: u64 = 4096;
const EXTENSION: &str = "pipeline";

pub(super) struct Disk {
    folder: PathBuf,
}

/// Where the environment says to keep the files. A software driver has none unless it is told to.
pub(super) fn chosen_folder(is_software: bool) -> Option<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    if let Some(folder) = variable("COVECTOR_CACHE_DIR") {
        return (folder != "off").then(|| folder.into());
    }
    let in_home = |home: OsString| Path::new(&home).join(".cache");
    let caches = variable("XDG_CACHE_HOME").or_else(|| variable("LOCALAPPDATA")).map(PathBuf::from);
    Some(caches.or_else(|| variable("HOME").map(in_home))?.join("covector"))
        .filter(|_| !is_software)
}

impl Disk {
    pub fn open(folder: PathBuf) -> Self {
        let files = fs::read_dir(&folder).into_iter().flatten().flatten().filter_map(|entry| {
            let (path, metadata) = (entry.path(), entry.metadata().ok()?);
            (path.extension()? == EXTENSION).then_some((
                metadata.modified().ok()?,
                metadata.len(),
                path,
            ))
        });
        let (mut files, mut bytes) = (Vec::from_iter(files), 0);
        files.sort_unstable();
        for (_, len, path) in files.into_iter().rev() {
            bytes += len.max(PAGE);
            if bytes > MOST_BYTES {
                _ = fs::remove_file(path);
            }
        }
        Self { folder }
    }

    fn path(&self, key: u64) -> PathBuf {
        self.folder.join(format!("{key:016x}.{EXTENSION}"))
    }

    pub fn read(&self, key: u64) -> Option<Vec<u8>> {
        let path = Some(self.path(key)).filter(|path| {
            fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= MOST_BYTES)
        })?;
        let bytes = fs::read(path).ok()?;
        let (sum, data) = bytes.split_first_chunk()?;
        (*sum == checksum(key, data)).then(|| data.to_vec())
    }

    /// Other processes see the whole file or none of it.
    pub fn write(&self, key: u64, data: &[u8]) {
        static WRITTEN: AtomicU64 = AtomicU64::new(0);
        let (process, number) = (std::process::id(), WRITTEN.fetch_add(1, Ordering::Relaxed));
        let draft = self.folder.join(format!("draft-{process}-{number}.{EXTENSION}"));
        let outcome = fs::create_dir_all(&self.folder)
            .and_then(|()| fs::write(&draft, [&checksum(key, data), data].concat()))
            .and_then(|()| fs::rename(&draft, self.path(key)));
        if outcome.is_err() {
            _ = fs::remove_file(draft);
        }
    }
}

fn checksum(key: u64, data: &[u8]) -> [u8; 4] {
    crc32c::crc32c_append(crc32c::crc32c(&key.to_le_bytes()), data).to_le_bytes()
}
