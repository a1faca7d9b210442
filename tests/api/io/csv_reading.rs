//! Tables as people save them.

use crate::files::{contents, folder};
use covector::io::csv::{self, Reader};
use covector::tree::{DynArray, Record};
use covector::types::Unitful;
use covector::units::*;
use covector::{Array, Tree};

const CLEAN: &str = "site,depth [km],load (kg),dry\nAsh Hill,1.5,-2,true\nÆrø,0.25,1250.5,false\n";

#[derive(Record)]
struct Samples {
    site: Vec<String>,
    depth: Length,
    load: Mass,
    dry: Array<bool>,
}

#[track_caller]
fn read(reader: Reader, text: &str) -> String {
    contents(&reader.parse(text).unwrap())
}

fn ways_to_save() -> Vec<Vec<u8>> {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let european = CLEAN.replace(',', ";").replace('.', ",");
    let quoted =
        format!("\"{}\"", CLEAN.trim_end().replace(',', "\" , \"").replace('\n', "\"\n\""));
    let marked = format!("\u{FEFF}{}", CLEAN.replace(',', "\t").replace('\n', "\r\n"));
    let texts = [
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " ,\u{A0}").replace('\n', "  \n "),
        CLEAN.replace('\n', ",\n,,,,\n \t\n"),
        CLEAN.replace("-2", "−2e0").replace("true", "TRUE"),
        CLEAN.replace("(kg)", "（kg）").replace("depth [km]", "depth[ km ]"),
        european.replace(';', "\t"),
        format!("sep=;\n{european}"),
        format!("Cores, wet, dry, and all;;;\n\n{european}"),
        quoted.replace('.', ","),
        format!("\"Deep\" cores\nExported,2024-03-01\nGain,5\n\n{CLEAN}"),
        format!(",place,,state\n{CLEAN}"),
        format!("# it's \"raw\n{header}\n#note\n\"# wet, cold\",,,\n{rows}# 1,2,3,4\n###\n"),
        format!("# made by savetxt\n# {CLEAN}"),
        format!("{header}\n{}", rows.replace('\n', ",\n")),
        CLEAN.replace('\n', "\r\r\n"),
        CLEAN.replace(',', "   "),
        CLEAN.replace("Ash Hill", "\"Ash Hill\"").replace(',', " "),
        CLEAN.replace("1.5", "0.15D+01").replace("1250.5", "\"1,250.5\""),
        european.replace("1250", "1.250"),
        european.replace("1250", "1\u{202F}250"),
        format!("site,depth,load,dry\n,km,kg,\n{rows}"),
        format!("Cores\nsite,depth,load,dry\n-,[km],(kg),-\n{rows}"),
        format!("# site,depth,load,dry\n# ,km,kg,\n{rows}"),
        format!(
            "| {} |\n|---|--:|---|---|\n|{}",
            header.replace(',', " | "),
            rows.replace(',', "|").replace("\n", "|\n|")
        ),
        european,
        quoted,
        marked.clone(),
    ];
    let wide =
        [u16::to_le_bytes, u16::to_be_bytes].map(|f| marked.encode_utf16().flat_map(f).collect());
    let windows =
        encoding_rs::WINDOWS_1252.encode(&format!("Prélèvements\n{CLEAN}")).0.into_owned();
    texts.into_iter().map(String::into_bytes).chain(wide).chain([windows]).collect()
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let path = folder("csv/saved").join("table.csv");
    for bytes in ways_to_save() {
        std::fs::write(&path, &bytes).unwrap();
        println!("{:?}", String::from_utf8_lossy(&bytes));
        let (tree, samples) =
            (csv::read::<Tree>(&path).unwrap(), csv::read::<Samples>(&path).unwrap());
        let rest = r#"dry: [true, false]; load: [-2.0, 1250.5] kg; site: ["Ash Hill", "Ærø"]"#;
        assert_eq!(tree.batch_shape(), [2]);
        assert_eq!(contents(&tree), format!("depth: [1.5, 0.25] km; {rest}"));
        assert_eq!(contents(&samples.to_tree()), format!("depth: [1500.0, 250.0] m; {rest}"));
    }
}

#[test]
fn a_field_takes_its_column_in_any_case_and_order() {
    #[derive(Record)]
    struct Air {
        wind_speed: Velocity,
        pressure: Pressure,
        t: Time,
    }
    for header in
        ["T [S],PRESSURE [KPA],WIND SPEED [KM/H]", "t (sec),Pressure (kpa),Wind-Speed (km/(h))"]
    {
        let air: Air = Reader::new().parse(format!("{header}\n2,101,36")).unwrap();
        assert_eq!(
            contents(&air.to_tree()),
            "pressure: [101000.0] Pa; t: [2.0] s; wind_speed: [10.0] m/s"
        );
    }

    #[derive(Record)]
    #[expect(non_snake_case)]
    struct Both {
        t: Time,
        T: Temperature,
    }
    let both: Both = Reader::new().parse("T [mK],t [Ms]\n1,2").unwrap();
    assert_eq!(contents(&both.to_tree()), "T: [0.001] K; t: [2000000.0] s");
}

#[test]
fn fields_of_every_kind_are_filled() {
    #[derive(Record)]
    struct Point {
        x: Array<f32, Metre>,
    }
    #[derive(Record)]
    struct All {
        line: Vec<i64>,
        id: Vec<String>,
        count: Array<i32>,
        stamp: Vec<i64>,
        share: Vec<f64>,
        seen: Vec<bool>,
        own: Unitful,
        any: DynArray,
        start: Point,
        present: Option<Array<f32>>,
        absent: Option<Length>,
        rest: Tree,
    }
    let text = "id,count,stamp,share [%],seen,own [mi],any [-],start.x [cm],present,rest.a [h],extra\n\n\
                007,1.2e1,9007199254740993,50,1,2,3,25,7.038531e-26,4,?";
    let mut all: All =
        Reader::new().line_numbers("line").ignore_other_columns().parse(text).unwrap();
    all.rest = all.rest.with_batch([]).unwrap();
    assert_eq!(
        contents(&all.to_tree()),
        "any: [3.0]; count: [12]; id: [\"007\"]; line: [3]; own: [2.0] mi; present: [7.038531e-26]f32; \
         rest.a: [4.0] h; seen: [true]; share: [0.5]; stamp: [9007199254740993]; start.x: [0.25]f32 m"
    );
}

#[test]
fn a_tree_finds_the_kind_of_each_column() {
    let cases = [
        ("n\n1\n2", "n: [1.0, 2.0]"),
        ("ns\n1700000000000000001\n2", "ns: [1700000000000000001, 2]"),
        ("x,who\nNaN,Nan\n-inf,Ann", r#"who: ["Nan", "Ann"]; x: [NaN, -inf]"#),
        (
            "day,note\n2024-01-02,\n01.02.2024,",
            r#"day: ["2024-01-02", "01.02.2024"]; note: ["", ""]"#,
        ),
        ("name (full),x\n\"a\r\n\"\"b\"\", c\",1", r#""name (full)": ["a\r\n\"b\", c"]; x: [1.0]"#),
        ("x [m],x.error [mm],No.\n1,2,3", r#""No.": [3.0]; x: [1.0] m; "x.error": [2.0] mm"#),
        ("c [J/(kg K)],s (m s^-1)\n1,2", "c: [1.0] J/(kg·K); s: [2.0] m/s"),
        ("a,b [s]\n", "a: []; b: [] s"),
        ("t, s;x, m\n1,5;2,5", r#""t, s": [1.5]; "x, m": [2.5]"#),
        ("id,note\n1,a;b\n2,c;d", r#"id: [1.0, 2.0]; note: ["a;b", "c;d"]"#),
        ("a;b\n1,250;2\n0,125;3", "a: [1.25, 0.125]; b: [2.0, 3.0]"),
        ("By,Ann\nGain,5\nt [s],x [m]\n1.250,2", "t: [1.25] s; x: [2.0] m"),
        ("A title\nx [m]\n1.250", "x: [1.25] m"),
        ("# x,y\n1.0e+00,2.0e+00", "x: [1.0]; y: [2.0]"),
        ("# x [m]\nnan\n1", "x: [NaN, 1.0] m"),
        ("# name,ok\na,true\nb,false", r#"name: ["a", "b"]; ok: [true, false]"#),
        (
            "# t [s],v [V]\n# run 7, Tuesday\n1,2\n# t [s],v [V]\n3,4",
            "t: [1.0, 3.0] s; v: [2.0, 4.0] V",
        ),
        ("# at noon (h), dry\nx,y\n1,2", "x: [1.0]; y: [2.0]"),
        ("#,t [s]\n1,2", r##""#": [1.0]; t: [2.0] s"##),
        (
            "v[1],w (2019),x [1],Q (C)\n1,2,3,4",
            r#"Q: [4.0] C; "v[1]": [1.0]; "w (2019)": [2.0]; x: [3.0]"#,
        ),
        ("who\n't Hooft\n'12", r#"who: ["'t Hooft", "12"]"#),
    ];
    for (text, expected) in cases {
        assert_eq!(read(Reader::new(), text), expected, "{text:?}");
    }
}

#[test]
fn a_table_is_read_as_it_was_published() {
    let (named, unnamed) =
        ("x: [1.5, 10.0]; y: [2.0, -4.0]", "column_1: [1.5, 10.0]; column_2: [2.0, -4.0]");
    let with_units = "x: [1.5, 10.0] m/s; y: [2.0, -4.0] K";
    let above = [
        ("", unnamed),
        ("# Fixsen et al., units = kJy/sr\n", unnamed),
        ("# Measured at noon by Ann, Tuesday\n", unnamed),
        ("# alpha 0.12\n", unnamed),
        ("A title of some length\n\n", unnamed),
        ("# x,y\n", named),
        ("# Lab notes\n# x,y\n# ------\n", named),
        ("# a remark, with commas, and more\nx,y\n#1,2\n", named),
        ("Operator,Ann\nSite,Hill\n\nx,y\n", named),
        ("x [m s^-1],y (K)\n", with_units),
        ("x,y\nm/s,K\n", with_units),
        ("Wind,Air\nx,y\n[m/s],[K]\n", with_units),
        ("# x,y\n# m/s,K\n", with_units),
        ("Gain,5\nRate,3\nMode,2\nx [m/s],y [K]\n", with_units),
        ("Fall time (s),y\n", r#""Fall time": [1.5, 10.0] s; y: [2.0, -4.0]"#),
    ];
    for (above, expected) in above {
        for delimiter in [",", ";", "\t", "   "] {
            // A comma before a space is part of a sentence.
            let text = format!("{above}1.5,2\n10,-4.0D+00\n").replace(", ", "\0");
            let text = text.replace(',', delimiter).replace('\0', ", ");
            assert_eq!(read(Reader::new(), &text), expected, "{text:?}");
        }
    }
    let cases = [
        ("x y\n--- ---\n 1.5 2\n10\t -4 \n", named),
        ("# x, y\n1.5 2\n10 -4", named),
        ("1,5;2\n10;-4", unnamed),
        ("1,5 2\n10 -4", unnamed),
        ("x\ty\n1.5\t\t2\n10\t-4", named),
        ("1\n2", "column_1: [1.0, 2.0]"),
        ("1993ah\t0.5\nRun 2\t1.5", r#"column_1: ["1993ah", "Run 2"]; column_2: [0.5, 1.5]"#),
        (
            "1993ah 0.5\n10106 1\nP-009 2",
            r#"column_1: ["1993ah", "10106", "P-009"]; column_2: [0.5, 1.0, 2.0]"#,
        ),
        ("sep=;\n1,5;2\n10;-4", unnamed),
        ("```csv\nx,y\n1.5,2\n10,-4\n```\n", named),
        ("1.5 2 # first\n10 -4", unnamed),
        ("# made in Bern, Switzerland\n1.5,2\n10,-4", unnamed),
        ("# time of flight,y\n1,2", r#""time of flight": [1.0]; y: [2.0]"#),
        ("id   n\na    1\nb    2", r#"id: ["a", "b"]; n: [1.0, 2.0]"#),
        ("# id n\na 1\nb 2", r#"id: ["a", "b"]; n: [1.0, 2.0]"#),
        ("id z [m]\na 0.5\nb 1.5", r#"id: ["a", "b"]; z: [0.5, 1.5] m"#),
        ("id x y\na 1 2\nb 3 4", r#"id: ["a", "b"]; x: [1.0, 3.0]; y: [2.0, 4.0]"#),
        ("id  x   y\n    km  s\na   1   2", r#"id: ["a"]; x: [1.0] km; y: [2.0] s"#),
        ("# x y\n# [m/s] [K]\n1.5 2\n10 -4", with_units),
        ("x y\n(m/s) (K)\n1.5 2\n10 -4", with_units),
        ("# Note: heights (km)\n1.5 2\n10 -4", unnamed),
        ("n\n100000000000000000000\n99999999999999991611392", "n: [1e20, 1e23]"),
        ("my label\nrun 1\nrun 2", r#""my label": ["run 1", "run 2"]"#),
        ("Version,2\nid,note\na,b\nc,d", r#"id: ["a", "c"]; note: ["b", "d"]"#),
        ("id\n3D5\n1d2", r#"id: ["3D5", "1d2"]"#),
        ("m [kg]\n1989000000000000000000000000000", "m: [1.989e30] kg"),
    ];
    for (text, expected) in cases {
        assert_eq!(read(Reader::new(), text), expected, "{text:?}");
    }
}

/// Earlier releases wrote these with no quotes.
#[test]
fn one_column_of_text_is_not_cut_at_its_spaces() {
    #[derive(Record)]
    struct Places {
        city: Vec<String>,
    }
    let columns = [
        ["my tool", "Python 3.12", "Rust 1.95"],
        ["group 1", "Well 3", "Well 4"],
        ["a long note", "run 1 2", "no good run"],
        ["a b c", "'1 2 3", "'4 5 6"],
        ["a  b", "'1st  2", "next  3"],
        ["city", "Paris 75", "Lyon 69"],
        ["city", "Mexico City", "New York"],
        ["city", "Zone 1 2", "Zone 3 4"],
    ];
    for lines in columns {
        let (text, name) = (lines.join("\n") + "\n", lines[0]);
        let expected = Vec::from_iter(lines[1..].iter().map(|line| line.trim_start_matches('\'')));
        let table: Tree = Reader::new().parse(&text).unwrap();
        assert_eq!(table.get::<Vec<String>>(name).unwrap(), expected);
        if name == "city" {
            assert_eq!(Reader::new().parse::<Places>(&text).unwrap().city, expected);
        }
    }
    assert_eq!(read(Reader::new(), "sep=,x\na,1"), r#""sep=": ["a"]; x: [1.0]"#);

    #[derive(Record)]
    struct Cut {
        id: Vec<String>,
        z: Vec<f64>,
    }
    assert_eq!(Reader::new().parse::<Cut>("id z\na 0.5\nb 1.5").unwrap().z, [0.5, 1.5]);
}

#[test]
fn columns_are_named_by_position() {
    #[derive(Record)]
    struct Fall {
        time: Time,
        height: Length,
    }
    let reader = Reader::new().columns(["time [ms]", "", "height [km]"]);
    for (reader, above) in [
        (reader.clone(), "# t x h\nThree runs on Tuesday\n"),
        (reader.header_line(2), "1 2 3\nt x h (feet)\n"),
    ] {
        let fall: Fall = reader.parse(format!("{above} 250 a 1\n 500 b 2\n")).unwrap();
        assert_eq!(contents(&fall.to_tree()), "height: [1000.0, 2000.0] m; time: [0.25, 0.5] s");
    }
}

#[test]
fn a_legacy_encoding_is_detected_or_stated() {
    use encoding_rs::{BIG5, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
    let tables = [
        (WINDOWS_1252, "t (µs),U (V)\n5,2\n"),
        (WINDOWS_1252, "Größe [µm];Fläche [m²]\n5;2\n"),
        (WINDOWS_1252, "angle (°),d (Å)\n5,2\n"),
        (WINDOWS_1252, "d [µm],I [µA],T in °C\n5,2,1\n"),
        (WINDOWS_1252, "A [µm²],a [Å],b [°],c [‰]\n5,2,1,3\n"),
        (WINDOWS_1252, "size,x\n5 µm,1\n10 µm,2\n20 µm,3\n"),
        (WINDOWS_1252, "x [m],who\n1,José\n"),
        (WINDOWS_1251, "Время [s],Напряжение [V]\n5,2\n"),
        (BIG5, "時間 [s],電壓 [V],測量結果\n5,2,1\n"),
        (SHIFT_JIS, "時間 [s],センサーの電圧 [V]\n5,2\n"),
    ];
    for (encoding, text) in tables {
        for reader in [Reader::new(), Reader::new().encoding(encoding.name())] {
            let table = reader.parse(encoding.encode(text).0).unwrap();
            assert_eq!(contents(&table), read(Reader::new(), text));
        }
    }
}

#[test]
fn a_word_in_brackets_is_a_unit_where_its_column_says_so() {
    let headings = "Time (min),Height (in),Force (N),Mass (g),Power (MW),p (hPa),L (pH),acid [pH],\
                    Exposure (mAs),conc [M],NaCl (mM),CHARGE [C],L1 [pH],σ (mb),\
                    E (N/C),Rate (ms⁻¹),Torque (N·m),Length (m)";
    for heading in headings.split(',') {
        let table: Tree = Reader::new().parse(format!("{heading}\n1")).unwrap();
        let unit = table.arrays().next().unwrap().1.unit().to_string();
        assert_eq!(Some(&*unit), heading.split(['(', '[', ']', ')']).nth(1));
    }
}

#[test]
fn settings_decide_what_the_file_leaves_open() {
    let new = Reader::new;
    assert_eq!(read(new().decimal_mark(','), "x\n1,250"), "x: [1.25]");
    assert_eq!(read(new().decimal_mark('.'), "x;y\n1.250;2"), "x: [1.25]; y: [2.0]");
    assert_eq!(read(new().decimal_mark('.'), "x;y\n1,250;2.5"), "x: [1250.0]; y: [2.5]");
    assert_eq!(read(new().delimiter(' '), "x y\na 1"), r#"x: ["a"]; y: [1.0]"#);
    assert_eq!(read(new().delimiter(':'), "x:y\n1:2"), "x: [1.0]; y: [2.0]");
    assert_eq!(read(new().header_line(2), "1,2\n400,500\n3,4"), "400: [3.0]; 500: [4.0]");
    assert_eq!(
        read(new().missing(["", "-999"]), "x,y\n,1\n-999,2"),
        "x: [NaN, NaN]; y: [1.0, 2.0]"
    );
    for text in ["x\n1\n-999.0\n3", "x\n1\n\"\"\n3", "x\n1\n\n3\n\n", "x\n1\n#N/A\n3"] {
        assert_eq!(read(new().missing(["", "-999", "#N/A"]), text), "x: [1.0, NaN, 3.0]");
    }
    assert_eq!(
        read(new().missing(["n/a"]), "id,m [g]\nblank (A),n/a\nB,2"),
        r#"id: ["blank (A)", "B"]; m: [NaN, 2.0] g"#
    );
    assert_eq!(read(new().text("ID"), "id\n007\nA1"), r#"id: ["007", "A1"]"#);
    assert_eq!(read(new().unit("x", KM).unit("y", KM), "x,y [m]\n1,2"), "x: [1.0] km; y: [2.0] m");
    assert_eq!(read(new().unit("x", M), "X [KM],Q(t) [C]\n1,2"), r#""Q(t)": [2.0] C; X: [1.0] km"#);
    assert_eq!(read(new().alias("°C", ""), "T [°C]\n20"), "T: [20.0]");
    assert_eq!(read(new().ignore_other_columns(), ",x\n0,5"), "x: [5.0]");
    assert_eq!(
        read(new().line_numbers("line"), "a\r\n\"x\r\ny\"\r\n\r\n# c\rz"),
        r#"a: ["x\r\ny", "z"]; line: [2, 6]"#
    );
}
