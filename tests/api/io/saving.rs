//! Every writer replaces a file whole, or not at all.

use crate::files::{assert_refused, folder};
use covector::io::{cfl, csv, npy, npz, safetensors};
use covector::{Array, Complex, Error, Result, jit, tree};
use std::fs;
use std::io::Read;
use std::path::Path;

const WRITERS: [fn(&Path, &Array) -> Result<()>; 5] = [
    |path, x| csv::write(path, &tree! { "x": x }),
    |path, x| npy::write(path, x),
    |path, x| npz::write(path, &tree! { "x": x }),
    |path, x| npz::write_compressed(path, &tree! { "x": x }),
    |path, x| safetensors::write(path, x),
];

#[test]
fn the_old_file_is_never_touched_and_nothing_is_left_beside_it() {
    let (folder, x) = (folder("saving/whole"), Array::from([1.0, 2.0]));
    let path = folder.join("a");
    for write in WRITERS {
        fs::write(&path, "old").unwrap();
        jit(|x: &Array| assert!(matches!(write(&path, x), Err(Error::Unreadable { .. }))))(&x);
        assert_refused(write(&folder, &x), "whole", "not a regular file");
        assert_refused(write(&folder.join("none/a"), &x), "none/a", "os error");
        assert_eq!(fs::read(&path).unwrap(), b"old");

        let (mut open, mut seen) = (fs::File::open(&path).unwrap(), String::new());
        write(&path, &x).unwrap();
        open.read_to_string(&mut seen).unwrap();
        assert_eq!(seen, "old");
        assert_ne!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
    // This fails only once the first member has been written.
    assert_refused(npz::write(&path, &tree! { "a.b": x, (["a.b"]): x }), "a", "the same name");
    assert_eq!(safetensors::read_like(&path, &x).unwrap().to_vec(), [1.0, 2.0]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_link_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = folder("saving/links");
    let (path, link) = (folder.join("a"), folder.join("link"));
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&path, &link).unwrap();
    npy::write(&link, &2.5).unwrap();
    assert_eq!(npy::read::<f64>(&path), Ok(2.5));
    assert!(link.is_symlink() && path.metadata().unwrap().permissions().mode() & 0o777 == 0o600);
}

#[test]
fn a_read_only_file_is_kept() {
    let (folder, x) = (folder("saving/read_only"), Array::from([1.0, 2.0]));
    let protect = |name: &str| {
        let path = folder.join(name);
        fs::write(&path, "raw").unwrap();
        let mut permissions = path.metadata().unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(&path, permissions).unwrap();
        path
    };
    let paths = ["a", "b.cfl", "c.hdr"].map(protect);
    for write in WRITERS {
        assert_refused(write(&paths[0], &x), "a", "read-only");
    }
    // Neither file of a pair is written if one cannot be.
    let z = Complex::new(x.cast::<f32>(), 0.0);
    assert_refused(cfl::write(folder.join("b"), &z), "b.cfl", "read-only");
    assert_refused(cfl::write_multi(folder.join("c"), &[z]), "c.hdr", "read-only");
    assert!(paths.iter().all(|path| fs::read(path).unwrap() == b"raw"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), paths.len());
}
