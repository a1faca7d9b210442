//! NumPy's files, against those that `tests/data/make_arrays.py` had it write.

use crate::files::{assert_refused, contents, fixture, folder, survives_mutation};
use covector::io::{npy, npz};
use covector::tree::{DynArray, Record};
use covector::units::*;
use covector::{Array, Complex, Tree, tree};
use std::fs;
use std::path::PathBuf;
use zip::write::SimpleFileOptions;

fn theirs(name: &str) -> PathBuf {
    fixture("numpy").join(name)
}

fn ramp(start: i32) -> Vec<f64> {
    (start..start + 24).map(f64::from).collect()
}

#[test]
fn every_type_reads_in_either_order_and_endianness() {
    let all: Tree = npz::read(theirs("ramps.npz")).unwrap();
    assert_eq!(all.len(), (11 + 2 * 2) * 4);
    for (path, array) in all.arrays() {
        let code = path.keys().next().unwrap();
        let start = if code.starts_with('u') || path.name() == "im" { 0 } else { -5 };
        assert_eq!((array.shape(), array.to_vec()), (&[2, 3, 4][..], ramp(start)), "{path}");
        let has_its_type = match code {
            "f2" | "f4" | "c8" => array.is::<f32>(),
            "f8" | "c16" => array.is::<f64>(),
            "i8" | "u4" | "u8" => array.is::<i64>(),
            _ => array.is::<i32>(),
        };
        assert!(has_its_type, "{path}");
    }
    for name in ["rows.npy", "big_columns.npy", "version3.npy"] {
        let array: Array = npy::read(theirs(name)).unwrap();
        assert_eq!((array.shape(), array.to_vec()), (&[2, 3, 4][..], ramp(-5)), "{name}");
    }
    let halves: Vec<f64> = npy::read(theirs("halves.npy")).unwrap();
    assert_eq!(
        halves[..6],
        [0.0, -1.5, 65504.0, 0.5_f64.powi(24), 0.5_f64.powi(14), f64::INFINITY]
    );
    assert!(halves[6].is_nan());
}

#[test]
fn an_array_is_written_as_numpy_writes_it() {
    let path = folder("numpy/bytes").join("a.npy");
    npy::write(&path, &Array::from_vec([2, 3, 4], ramp(-5))).unwrap();
    assert_eq!(fs::read(&path).unwrap(), fs::read(theirs("rows.npy")).unwrap());
    let z: Complex<Array<f32>> = npy::read(theirs("complex.npy")).unwrap();
    assert_eq!((z.re().to_vec()[1], z.im().to_vec()[1]), (-4.0, 1.0));
    npy::write(&path, &z).unwrap();
    assert_eq!(fs::read(&path).unwrap(), fs::read(theirs("complex.npy")).unwrap());
}

#[derive(Record, Debug)]
struct Run {
    gain: Array,
    counts: Vec<i64>,
    valid: Array<bool>,
    none: Array<f32>,
    names: Vec<String>,
    title: String,
}

#[test]
fn an_archive_fills_a_struct_and_comes_back() {
    let run: Run = npz::read(theirs("run.npz")).unwrap();
    let expected = "counts: [3, 9007199254740993]; gain: [2.5]; names: [\"µ-metal\", \"\"]; none: []f32; \
                    title: \"run 7\"; valid: [true, false]";
    assert_eq!((&*contents(&run.to_tree()), run.none.shape()), (expected, &[0, 3][..]));

    let folder = folder("numpy/archives");
    let [plain, packed] = ["plain.npz", "packed.npz"].map(|name| folder.join(name));
    let z = Complex::new(Array::from([1.0, 2.0]), -3.0);
    let all = tree! { "run": run, "z": z, "zeros": <Array>::zeros([1000]) };
    npz::write(&plain, &all).unwrap();
    npz::write_compressed(&packed, &all).unwrap();
    for path in [&plain, &packed] {
        assert_eq!(contents(&npz::read(path).unwrap()), contents(&all));
    }
    let [plain, packed] = [plain, packed].map(|path| fs::read(path).unwrap());
    assert!(packed.len() + 7000 < plain.len() && plain.windows(4).any(|bytes| bytes == b"<c16"));
}

#[test]
fn the_wrong_unit_type_or_key_is_refused() {
    let rows = theirs("rows.npy");
    assert_refused(
        npy::read::<Length>(&rows),
        "rows.npy",
        "it has no unit, but must convert to `m`",
    );
    assert_refused(npy::read::<Array<i32>>(&rows), "rows.npy", "it holds f64, but i32 is needed");
    assert_refused(npy::read::<Vec<f64>>(&rows), "rows.npy", "has the shape [2, 3, 4]");
    assert_refused(npy::read::<Complex>(&rows), "rows.npy", "it lacks `array.re`");
    assert_refused(npz::read::<Tree>(&rows), "rows.npy", "not a whole `.npz`");
    for (name, cause) in [
        ("complex.npy", "it has `array.im`, `array.re`"),
        ("structured.npy", "structured array"),
        ("objects.npy", "pickled"),
        ("huge_unsigned.npy", "9223372036854775808 is outside the range of i64"),
        ("run.npz", "use `npz::read`"),
    ] {
        assert_refused(npy::read::<DynArray>(theirs(name)), name, cause);
    }

    #[derive(Record, Debug)]
    struct Counts {
        counts: Array,
    }
    let path = folder("numpy/wrong").join("a.npz");
    assert_refused(
        npz::read::<Counts>(theirs("run.npz")),
        "run.npz",
        "`counts`: 9007199254740993 has no exact f64",
    );
    npz::write(&path, &tree! { "counts": 1.0, "extra": 2.0 }).unwrap();
    assert_refused(npz::read::<Counts>(&path), "a.npz", "no field for `extra`");
    assert_refused(npz::read::<Run>(&path), "a.npz", "it lacks `gain`");
    assert_refused(
        npz::write(&path, &tree! { "x": 1.0 * KM }),
        "a.npz",
        "`x`: NumPy's files would lose its unit",
    );
    assert_refused(npz::write(&path, &1.0), "a.npz", "needs a name");
    assert_refused(npy::write(&path, &tree! { "x": 1.0 }), "a.npz", "use `npz::write`");
}

#[test]
fn a_header_from_python_2_is_read() {
    let path = folder("numpy/python2").join("a.npy");
    let header = b"{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }\n";
    fs::write(
        &path,
        [&b"\x93NUMPY\x01\x00"[..], &[header.len() as u8, 0], header, &[7, 9]].concat(),
    )
    .unwrap();
    assert_eq!(npy::read::<Array>(&path).unwrap().to_string(), "[[7, 9]]");
}

#[test]
fn an_unreadable_member_does_not_spoil_an_archive() {
    #[derive(Record, Debug)]
    struct Rows {
        rows: DynArray,
    }
    #[derive(Record, Debug)]
    struct Objects {
        objects: Option<DynArray>,
    }
    let path = folder("numpy/unreadable").join("a.npz");
    let mut archive = zip::ZipWriter::new(fs::File::create(&path).unwrap());
    for name in ["objects.npy", "rows.npy", "structured.npy", "huge_unsigned.npy", "run.npz"] {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        std::io::copy(&mut fs::File::open(theirs(name)).unwrap(), &mut archive).unwrap();
    }
    archive.finish().unwrap();
    let rows = npy::read::<DynArray>(theirs("rows.npy")).unwrap().to_string();
    assert_eq!(npz::read::<Rows>(&path).unwrap().rows.to_string(), rows);
    let tree: Tree = npz::read(&path).unwrap();
    assert_eq!((tree.len(), tree["rows"].to_string()), (5, rows));
    assert!(contents(&tree).contains("Unreadable(\"it holds pickled"), "{}", contents(&tree));
    assert_refused(npz::read::<Objects>(&path), "a.npz", "`objects`: it holds pickled");
}

#[test]
fn a_header_cannot_ask_for_more_than_the_limits_or_the_file() {
    let path = folder("numpy/limits").join("a.npy");
    let with_shape =
        |shape: &str| format!("{{'descr': '<f8', 'fortran_order': True, 'shape': ({shape})}}");
    for (header, cause) in [
        (
            with_shape("1000000000000,"),
            "0 bytes of elements, but its header describes 8000000000000",
        ),
        (with_shape("0, 4294967296, 4294967296"), "too many elements"),
        (with_shape(&"1,".repeat(65)), "65 axes"),
        (with_shape(&"(".repeat(4000)), "damaged"),
        (with_shape(&format!("1{}+1.0,", "0".repeat(400))), "damaged"),
        (" ".repeat(10_001), "the limit is 10000"),
    ] {
        let length = (header.len() as u16).to_le_bytes();
        fs::write(&path, [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes()].concat()).unwrap();
        assert_refused(npy::read::<DynArray>(&path), "a.npy", cause);
    }
}

#[test]
fn an_archive_that_is_damaged_or_would_swell_is_refused() {
    let path = folder("numpy/swelling").join("a.npz");
    let mut bytes = fs::read(theirs("ramps.npz")).unwrap();
    // The directory's entry for each member has its expanded size 24 bytes in.
    let entries =
        Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"PK\x01\x02")));
    entries.iter().for_each(|at| bytes[at + 27] = 0xF0);
    fs::write(&path, bytes).unwrap();
    assert_refused(npz::read::<Tree>(&path), "a.npz", "the limit is 4 GiB");

    let mut crowded = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    (0..100_001).for_each(|i| crowded.start_file(i.to_string(), stored).unwrap());
    fs::write(&path, crowded.finish().unwrap().into_inner()).unwrap();
    assert_refused(npz::read::<Tree>(&path), "a.npz", "100001 arrays, and the limit is 100000");

    let mut bytes = fs::read(theirs("run.npz")).unwrap();
    let gain = bytes.windows(8).position(|bytes| bytes == 2.5_f64.to_le_bytes()).unwrap();
    bytes[gain] = 1;
    fs::write(&path, bytes).unwrap();
    assert_refused(npz::read::<Tree>(&path), "a.npz", "`gain`: Invalid checksum");
}

#[test]
fn a_mutated_file_gives_its_arrays_or_an_error() {
    let path = folder("numpy/mutations").join("a");
    let words = [
        "0",
        "9",
        "(",
        ",",
        "'",
        "\\",
        "j",
        ">",
        "U",
        "c",
        "True",
        "4294967296",
        "\u{FF}\u{FF}",
        "\0",
    ];
    let [a, b, stored] =
        ["big_columns.npy", "complex.npy", "run.npz"].map(|name| fs::read(theirs(name)).unwrap());
    survives_mutation(&[&a, &b], &words, 2000, |bytes| {
        fs::write(&path, bytes).unwrap();
        npy::read::<DynArray>(&path).map(drop).or_else(|_| npy::read::<Complex>(&path).map(drop))
    });

    let clean: Tree = npz::read(theirs("run.npz")).unwrap();
    npz::write_compressed(&path, &clean).unwrap();
    let entries = |tree: &Tree| Vec::from_iter(contents(tree).split("; ").map(String::from));
    let values = Vec::from_iter(
        entries(&clean).iter().map(|own| own.split_once(": ").unwrap().1.to_owned()),
    );
    survives_mutation(&[&stored, &fs::read(&path).unwrap()], &words, 2000, |bytes| {
        fs::write(&path, bytes).unwrap();
        // A checksum covers each array, but not its name.
        let read = entries(&npz::read(&path)?);
        assert_eq!(read.len(), values.len());
        assert!(
            read.iter().all(|entry| values.iter().any(|value| entry.ends_with(value))),
            "{read:?}"
        );
        Ok(())
    });
}
