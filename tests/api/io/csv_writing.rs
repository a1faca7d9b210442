//! Tables that are written, and read back.

use crate::files::{assert_refused, contents, folder};
use crate::harness::Random;
use covector::io::csv::{self, Reader};
use covector::tree::{DynArray, Other, Record};
use covector::units::*;
use covector::{Array, Tree, tree};

fn texts(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.into()).collect()
}

#[test]
fn numbers_come_back_bit_for_bit() {
    #[derive(Record)]
    struct Numbers {
        wide: Acceleration,
        narrow: Vec<f32>,
        whole: Vec<i64>,
        flags: Vec<bool>,
    }
    let random = &mut Random(3);
    let bits = Vec::from_iter((0..2000).map(|_| random.bits()));
    let edges = [0.0, -0.0, f64::NAN, f64::NEG_INFINITY, f64::MAX, 5e-324, 1.25, 100.0];
    let wide = edges.into_iter().chain(bits.iter().map(|&x| f64::from_bits(x))).take(2000);
    let numbers = Numbers {
        wide: Array::from_vec([2000], wide.collect()) * M / S / S,
        narrow: bits.iter().map(|&x| f32::from_bits(x as u32)).collect(),
        whole: bits.iter().map(|&x| x as i64).collect(),
        flags: bits.iter().map(|&x| x % 2 == 0).collect(),
    };
    let path = folder("csv/numbers").join("numbers.csv");
    csv::write(&path, &numbers).unwrap();
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(text.starts_with("\u{FEFF}wide [m/s²],narrow,whole,flags\n0,"), "{text:.80}");
    assert_eq!(
        contents(&csv::read::<Numbers>(&path).unwrap().to_tree()),
        contents(&numbers.to_tree())
    );
}

#[test]
fn text_stays_text_in_a_spreadsheet_and_comes_back() {
    let risky = [
        "=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1", "007", "1e5", "1/2", "(5)",
        "$5", "TRUE", "nan", "MARCH1", "Sept 2", "# note", "'=1", "'", "\"=1\"", "",
    ];
    let tame = [
        "Ann",
        "a,b",
        "a;b",
        "a\tb",
        "a|b",
        "say \"x\"",
        "two\r\nlines",
        "end ",
        "'t Hooft",
        "Mars 3",
    ];
    for (cells, guard) in [(&risky[..], "'"), (&tame, "")] {
        let table = tree! { [cells.len()]; "=name": texts(cells) };
        let text = csv::to_string(&table).unwrap();
        let mut peer = ::csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
        let seen = Vec::from_iter(peer.records().map(|row| row.unwrap()[0].to_owned()));
        assert_eq!(seen[0], "'=name");
        assert_eq!(seen[1..], Vec::from_iter(cells.iter().map(|cell| format!("{guard}{cell}"))));
        assert_eq!(contents(&Reader::new().parse(text).unwrap()), contents(&table));
    }
    let blanks = tree! { "a": texts(&["", "x", ""]), "b": texts(&["", "", "y"]) };
    assert_eq!(csv::to_string(&blanks).unwrap(), "a,b\n,'\nx,\n,y\n");
}

#[test]
fn seeded_tables_of_awkward_text_come_back() {
    let pieces = [
        "a", "b", "5", ",", ";", "|", "\t", "\"", "'", "\n", "\r", " ", "#", "=", "[m]",
        "\u{FEFF}", "inf",
    ];
    let random = &mut Random(5);
    for _ in 0..1000 {
        let (rows, columns) = (1 + random.below(4), 1 + random.below(3));
        let mut text =
            || String::from_iter((0..random.below(6)).map(|_| pieces[random.below(pieces.len())]));
        let column = |i| {
            (
                [format!("{}{i}", text().trim_start_matches(['\t', '\n', '\r', ' ', '\u{FEFF}']))],
                Vec::from_iter((0..rows).map(|_| text())),
            )
        };
        let table = Tree::from_entries([rows], (0..columns).map(column)).unwrap();
        let text = csv::to_string(&table).unwrap();
        let read = Reader::new().parse(&text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(contents(&read), contents(&table), "{text:?}");
    }
}

#[test]
fn a_heading_reads_back_as_its_name_and_unit() {
    RuntimeUnit::define("smoot", "1.7018 m").unwrap();
    let cases = [
        ("f(x)", "", "f(x) []"),
        ("400", "nm", "'400 [nm]"),
        ("a.b", "km/h", "a.b [km/h]"),
        ("POWER", "MW", "POWER [1e6 kg·m²/s³]"),
        ("bridge", "smoot", "bridge [1.7018e0 m]"),
    ];
    for (name, unit, heading) in cases {
        let column = DynArray::new(Array::from([2.5]), unit).unwrap();
        let text = csv::to_string(&tree! { (name): column }).unwrap();
        assert_eq!(text, format!("{heading}\n2.5\n"));
        let read: Tree = Reader::new().parse(text).unwrap();
        assert_eq!(read[name].value_in::<f64>(unit).unwrap().to_vec(), [2.5]);
    }
}

#[test]
fn what_is_not_a_table_is_refused() {
    let two = <Array>::zeros([2]);
    for (table, cause) in [
        (tree! { "a": two, "b": texts(&["x"]) }, "`b`: it has 1 rows, but `a` has 2"),
        (tree! { "a": <Array>::zeros([2, 3]) }, "`a`: a column has one axis"),
        (tree! { "a": two, "b": "title" }, "`b`: a column of text is a `Vec<String>`"),
        (tree! { "a": Other::new(3) }, "`a`: it is neither"),
        (tree! { " a": two }, "no space at either end"),
        (tree! { "a.b": two, (["a.b"]): two }, "the same name"),
        (tree! { "a": vec!["x".repeat((1 << 20) + 1)] }, "limit of 1 MiB"),
        (tree! {}, "1 to 16384 columns"),
    ] {
        assert_refused(csv::to_string(&table), "CSV text", cause);
    }
}
