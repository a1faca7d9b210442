//! BART's files.

use crate::complex::{Single, noise};
use crate::files::{assert_refused, folder, mutated, untidy};
use crate::harness::Random;
use covector::io::cfl;
use covector::{Error, jit};
use std::fs;
use std::path::{Path, PathBuf};

/// As BART 0.8 writes them, for a 3×2 array and for `multicfl` of a 2×1×2 and two single numbers.
const PLAIN: &str =
    "# Dimensions\n3 2 1 1 \n# Command\nones 4 3 2 1 1 a \n# Files\n >a\n# Creator\nBART v0.8.00\n";
const MULTI: &str = "# Dimensions\n6 \n# SizesDimensions\n4 1 2 \n# MultiDimensions\n2 1 2 1 \n1 \n1 1 \n# Creator\nBART v0.8.00\n";

/// The six numbers `k − ki`.
fn six() -> Vec<u8> {
    (1..=6_u8).flat_map(|k| [f32::from(k), -f32::from(k)]).flat_map(f32::to_le_bytes).collect()
}

fn pair(folder: &Path, header: impl AsRef<[u8]>, data: &[u8]) -> PathBuf {
    fs::write(folder.join("a.hdr"), header).unwrap();
    fs::write(folder.join("a.cfl"), data).unwrap();
    folder.join("a")
}

fn contents(arrays: &[Single]) -> Vec<(Vec<usize>, Vec<f32>)> {
    let real = |z: &Single| {
        assert_eq!(z.re().to_vec(), Vec::from_iter(z.im().to_vec().iter().map(|x| -x)));
        (z.shape().into(), z.re().to_vec())
    };
    arrays.iter().map(real).collect()
}

#[test]
fn the_first_dimension_varies_fastest() {
    let folder = folder("cfl/order");
    let array = cfl::read(pair(&folder, PLAIN, &six())).unwrap();
    cfl::write(folder.join("b"), &array).unwrap();
    assert_eq!(contents(&[array]), [(vec![3, 2], vec![1.0, 4.0, 2.0, 5.0, 3.0, 6.0])]);
    assert_eq!(fs::read(folder.join("b.cfl")).unwrap(), six());
    assert_eq!(
        fs::read_to_string(folder.join("b.hdr")).unwrap(),
        format!("# Dimensions\n3 2{}\n", " 1".repeat(14))
    );

    let arrays = cfl::read_multi(pair(&folder, MULTI, &six())).unwrap();
    let expected =
        [(vec![2, 1, 2], vec![1.0, 3.0, 2.0, 4.0]), (vec![], vec![5.0]), (vec![], vec![6.0])];
    assert_eq!(contents(&arrays), expected);
    cfl::write_multi(folder.join("b"), &arrays).unwrap();
    assert_eq!(fs::read(folder.join("b.cfl")).unwrap(), six());
}

#[test]
fn arrays_come_back_under_any_spelling_of_their_name() {
    let folder = folder("cfl/round_trips");
    let same = |a: &Single, b: &Single| {
        let bits =
            |z: &Single| Vec::from_iter(z.to_vec().iter().map(|z| [z.re, z.im].map(f32::to_bits)));
        assert_eq!((a.shape(), bits(a)), (b.shape(), bits(b)));
    };
    let mut arrays = Vec::from(
        [&[][..], &[5], &[1, 3, 1, 2], &[40, 3, 37]].map(|shape| noise(1, shape).cast::<f32>()),
    );
    arrays.push(Single::new(covector::Array::from([f32::NAN, -0.0, 1e-45]), f64::INFINITY));
    let names = ["scan.v2", "scan.v2.cfl", "scan.v2.hdr"].map(|name| folder.join(name));
    for (array, written) in arrays.iter().zip(names.iter().cycle()) {
        cfl::write(written, array).unwrap();
        names.iter().for_each(|name| same(&cfl::read(name).unwrap(), array));
        same(&cfl::read_multi(written).unwrap()[0], array);
    }
    cfl::write_multi(&names[1], &arrays).unwrap();
    let read = cfl::read_multi(&names[2]).unwrap();
    assert_eq!(read.len(), arrays.len());
    read.iter().zip(&arrays).for_each(|(a, b)| same(a, b));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn an_untidy_header_reads_as_a_clean_one() {
    let folder = folder("cfl/untidy");
    for clean in [PLAIN, MULTI] {
        let read =
            |header: &[u8]| contents(&cfl::read_multi(pair(&folder, header, &six())).unwrap());
        let expected = read(clean.as_bytes());
        let others = [
            clean.replace("# Creator", "# Later\ntext 1\n# Creator"),
            format!("# data\n# files\n{}", clean.replace("Dimensions\n", "Dimensions\n# data\n")),
        ];
        for header in untidy(clean).into_iter().chain(others.map(String::into_bytes)) {
            assert_eq!(read(&header), expected, "{}", header.escape_ascii());
        }
    }
}

#[test]
fn a_damaged_pair_names_the_file_and_the_cause() {
    let folder = folder("cfl/damaged");
    let multi = |from: &str, to: &str| MULTI.replace(from, to);
    let plain = |numbers: &str| format!("# Dimensions\n{numbers}\n");
    for (header, file, cause) in [
        (String::new(), "a.hdr", "no `# Dimensions`"),
        ("3 2\n".into(), "a.hdr", "no `# Dimensions`"),
        (plain(""), "a.hdr", "no `# Dimensions`"),
        (plain("3 2").repeat(2), "a.hdr", "`# Dimensions` twice"),
        (
            plain("3 two"),
            "a.hdr",
            "line 2: \"two\" under `# Dimensions` is not a positive whole number",
        ),
        (plain("3 0"), "a.hdr", "\"0\""),
        (plain("-3 -2"), "a.hdr", "\"-3\""),
        (plain("3.0 2"), "a.hdr", "\"3.0\""),
        (plain("99999999999999999999"), "a.hdr", "\"99999999999999999999\""),
        (plain("4294967296 4294967296"), "a.hdr", "more elements than any file could"),
        (plain(&format!("{}6", "1 ".repeat(16))), "a.hdr", "over 16 dimensions"),
        (plain(&"1 ".repeat(1 << 20)), "a.hdr", "the limit is"),
        (plain("3 3"), "a.cfl", "it has 48 bytes, but"),
        (plain("5"), "a.cfl", "a.hdr describes 40"),
        (plain("1000000 1000000 1000"), "a.cfl", "describes 8000000000000000"),
        (multi("4 1 2", "4 1 3"), "a.hdr", "do not agree"),
        (multi("4 1 2", "18446744073709551615 8"), "a.hdr", "do not agree"),
        (multi("# MultiDimensions", "# Files"), "a.hdr", "do not agree"),
        (multi("2 1 2 1", "2 1 3 1"), "a.hdr", "do not add up"),
        (MULTI.into(), "a.hdr", "it holds 3 arrays; use `read_multi`"),
    ] {
        assert_refused(cfl::read(pair(&folder, header, &six())), file, cause);
    }
    assert_refused(cfl::read(pair(&folder, PLAIN, &six()[..47])), "a.cfl", "it has 47 bytes");
    assert_refused(cfl::read(folder.join("b")), "b.hdr", "os error 2");
    fs::remove_file(folder.join("a.cfl")).unwrap();
    assert_refused(cfl::read(folder.join("a")), "a.cfl", "os error 2");
    fs::create_dir(folder.join("a.cfl")).unwrap();
    assert_refused(cfl::read(folder.join("a")), "a.cfl", "not a regular file");
}

#[test]
fn a_header_may_name_its_data_within_its_own_folder() {
    let outer = folder("cfl/named_data");
    let inner = outer.join("inner");
    fs::create_dir(&inner).unwrap();
    [&outer, &inner].iter().for_each(|folder| fs::write(folder.join("raw"), six()).unwrap());
    let read = |name: &str| cfl::read(pair(&inner, format!("{PLAIN}# Data\n{name}\n"), &[]));
    assert_eq!(read("raw").unwrap().shape(), [3, 2]);
    assert_refused(read("../raw"), "raw", "outside its own folder");
    assert_refused(read(outer.join("raw").to_str().unwrap()), "raw", "outside its own folder");
}

#[test]
fn a_failed_write_leaves_what_was_there() {
    let folder = folder("cfl/failed_writes");
    let (name, array) = (pair(&folder, PLAIN, &six()), Single::zeros([2]));
    assert_refused(cfl::write(&name, &Single::zeros([2, 0])), "a", "none of them 0");
    assert_refused(
        cfl::write(&name, &array.reshape([&[1; 16][..], &[2]].concat())),
        "a",
        "up to 16 lengths",
    );
    assert_refused(cfl::write_multi(&name, &[]), "a", "at least one array");
    assert_refused(cfl::write(folder.join("none/a"), &array), "none/a.cfl", "os error 2");
    jit(|z: &Single| assert!(matches!(cfl::write(&name, z), Err(Error::Unreadable { .. }))))(
        &array,
    );
    assert_eq!(cfl::read(&name).unwrap().shape(), [3, 2]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_mutated_header_gives_all_the_data_or_an_error() {
    const WORDS: [&str; 8] = ["0", "1", " ", "\n", "#", "-", "4294967296", "\n# Data\n"];
    let (folder, random) = (folder("cfl/mutations"), &mut Random(1));
    let (mut accepted, mut refused) = (0, 0);
    for case in 0..1500 {
        let header = mutated([PLAIN, MULTI][case % 2].as_bytes(), &WORDS, random);
        match cfl::read_multi(pair(&folder, &header, &six())) {
            Ok(arrays) => {
                assert_eq!(arrays.iter().map(Single::len).sum::<usize>(), 6, "case {case}");
                accepted += 1;
            }
            Err(error) => {
                assert!(matches!(error, Error::File { .. }), "case {case}: {error}");
                refused += 1;
            }
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} and {refused}");
}
