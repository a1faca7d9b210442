//! Tables that are wrong, ambiguous, too large or damaged.

use crate::files::{assert_refused, contents, folder, survives_mutation};
use covector::io::csv::{self, Reader};
use covector::tree::{FromTree, Record};
use covector::units::*;
use covector::{Array, Error, Tree};

#[track_caller]
fn refuses<T: FromTree>(reader: &Reader, text: impl AsRef<[u8]>, parts: &[&str]) {
    let shown = format!("{:.200}", String::from_utf8_lossy(text.as_ref()));
    let error = reader.parse::<T>(text).err().unwrap_or_else(|| panic!("{shown:?} was read"));
    for part in parts {
        assert!(error.to_string().contains(part), "no {part:?} for {shown:?} in: {error}");
    }
}

#[test]
fn what_is_wrong_or_ambiguous_is_refused_at_its_place() {
    let cases = [
        ("x;y\n1;1,250", "line 2, column 2", "may be a decimal mark or group thousands"),
        ("x\ty\n1.250\t2", "line 2, column 1", "`Reader::decimal_mark('.')`"),
        ("x,y\n\"1,250\",2", "line 2, column 1", "group thousands"),
        ("x;y\n1,5;2\n3;1.250", "line 3, column 2", "\"1,5\" in line 2 has a `,`"),
        ("x;y\n1,5;2\n12.34,5;2", "line 3, column 1", "without grouping"),
        ("x;y\n1 234,5;2", "line 2, column 1", "without grouping"),
        ("x\n1,5", "line 2, column 2", "`Reader::decimal_mark(',')`"),
        ("x,y\n1,2\n1,5,2\n3,4", "line 3, column 3", "has 3 cells"),
        ("x,y,\n1,2,\n1,5,2\n3,4,", "line 3, column 3", "has 3 cells"),
        ("x,y,note\n1,2,a\n1,5,2,\n3,4,b", "line 2, column 3", "line 3 has a number here"),
        ("x,y\n1,2\n3", "line 3, column 2", "the row ends"),
        ("x,y\n1,2\n3,", "line 3, column 2", "the cell is empty; `Reader::missing`"),
        ("x,y\n1,n/a\n3,4", "line 2, column 2", "\"n/a\" is not a number"),
        ("x,y\n1,2\nx,y\n3,4", "line 3, column 1", "is not a number"),
        ("x [m]\n12 m", "line 2, column 1", "is not a number"),
        ("x\n1\n1e999", "line 3, column 1", "outside the range"),
        ("x\n1\n1e-999", "line 3, column 1", "outside the range"),
        ("x,y\n1,2\n3,\"4\"5", "line 3, column 2", "follows its closing quote"),
        ("x,y\n1,a\n2,\"b\n3,c", "line 3, column 2", "not closed"),
        ("x,y\n1,2\n#N/A,4", "line 3, column 1", "a comment or a row"),
        ("x,y,x\n1,2,3", "line 1, column 3", "also the name of column 1"),
        (",x\n0,5", "line 2, column 1", "no name"),
        ("x,T [°C]\n1,2", "line 1, column 2", "has an offset"),
        ("x [furlongs]\n1", "line 1, column 1", "is unknown"),
        ("X [MM]\n1", "line 1, column 1", "`MM` is unknown"),
        ("CURRENT [MA]\n1", "line 1, column 1", "may be `MA` or `mA`"),
        ("STEP,I [MA]\n1,2", "line 1, column 2", "may be `MA` or `mA`"),
        ("x [KM]\n1", "line 1, column 1", "did you mean `km`"),
        ("TIME [S]\n1", "line 1, column 1", "may be `S` or `s`"),
        ("Mass (gm)\n1", "line 1, column 1", "is unknown"),
        ("Count (n)\n1", "line 1, column 1", "is unknown"),
        ("Count (N)\n1", "line 1, column 1", "may mean a count"),
        ("Acidity (pH)\n1", "line 1, column 1", "may mean an acidity"),
        ("t,water\ns,pH\n1,7", "line 1, column 2", "may mean an acidity"),
        ("Humidity (RH)\n1", "line 1, column 1", "may mean an abbreviation"),
        ("Temperature (min)\n1", "line 1, column 1", "may mean a minimum"),
        ("Intensity (AU)\n1", "line 1, column 1", "may mean arbitrary"),
        ("Acceleration (g)\n1", "line 1, column 1", "may mean standard gravity"),
        ("Height (in cm)\n1", "line 1, column 1", "follows the word `in`"),
        ("Lat [deg N]\n1", "line 1, column 1", "may mean a direction"),
        ("Humidity (% RH)\n1", "line 1, column 1", "may mean a percentage"),
        ("Nitrate (mg N/L)\n1", "line 1, column 1", "a chemical element"),
        ("Potassium (K)\n1", "line 1, column 1", "a chemical element"),
        ("Ramp (C/min)\n1", "line 1, column 1", "may mean °C"),
        ("Speed (ms-1)\n1", "line 1, column 1", "may mean metres and seconds"),
        ("Duration (m)\n1", "line 1, column 1", "may mean minutes"),
        ("Wavelength (A)\n1", "line 1, column 1", "may mean ångströms"),
        ("Dose (mrad)\n1", "line 1, column 1", "may mean a dose"),
        ("id\n89014103211118510721", "line 2, column 1", "has no exact f64"),
        ("1 000;2 000\n3 000;4 000", "line 1, column 1", "without grouping"),
        ("p [mb]\n1", "line 1, column 1", "may mean millibars"),
        ("Height [M]\n1", "line 1, column 1", "may mean metres"),
        ("t,T\ns,°C\n1,2", "line 1, column 2", "has an offset"),
        ("t [ns]\n1700000000000000001", "line 2, column 1", "has no exact f64"),
        ("t\n1700000000000000001\nNaN", "line 2, column 1", "has no exact f64"),
        ("t\n0.5\n-9007199254740993", "line 3, column 1", "has no exact f64"),
        ("id\n18446744073709551615", "line 2, column 1", "has no exact f64"),
        ("torque [Nm]\n1", "line 1, column 1", "is unknown"),
        ("v(t)\n1", "line 1, column 1", "a function of time"),
        ("land,2019,2020\nPeru,1,2", "line 1", "a header of years"),
        ("1,2\nx,y\n3,4", "line 2, column 1", "`Reader::header_line`"),
        ("1,2\n3,4\nn/a,n/a", "line 3, column 1", "is not a number"),
        ("#DIV/0!,2\n3,4", "line 1, column 1", "a comment or a row"),
        ("1,\n3,4\n5,6", "line 1, column 2", "the cell is empty"),
        ("a  1.5\nb  2  3\nc  4  5", "line 1, column 3", "the row ends"),
        ("x y z\n1 2\n3 4", "line 2, column 3", "the row ends"),
        ("x;y\n1", "line 1", "`Reader::delimiter`"),
        ("site,rain\nAsh,T\nOak,0.5", "line 2, column 2", "is not a number"),
        ("x,y\n1,2\n\nu [m],v [m],w [m]\n1,2,3\n4,5,6", "line 2", "looks like data"),
        ("n,x,y\na,1,2\nb,3,4\n\nu [m],v [m],w [m]\n1,2,3", "line 3", "looks like data"),
        ("sample,result\nA,pending\nB,failed (h)\nC,3.5", "line 2", "looks like data"),
        ("# site,x [m]\nnorth,n/a\nsouth,2", "line 2, column 2", "is not a number"),
        ("Lab 3, Tuesday\nx,y\n1,2", "line 2, column 1", "`Reader::header_line`"),
        ("x [m]\n1\n\"\"\n3", "line 3, column 1", "the cell is empty"),
        ("x [m]\n1\n####\n3", "line 3, column 1", "a comment or a row"),
        ("name,note\n#1,\nb,dry", "line 2, column 1", "a comment or a row"),
        ("x,note\n1,a\n#DIV/0!,", "line 3, column 1", "a comment or a row"),
        ("# t [s],v [V]\n1,2\n# t [s],v [mV]\n5,6", "line 3, column 2", "with another unit"),
        ("x,name\n1,steel\n2,\"\n3,\"\n4,cork", "line 3, column 2", "ditto mark"),
        ("epoch [a]\n1", "line 1, column 1", "is unknown"),
        ("Air temp (C)\n20", "line 1, column 1", "may mean °C"),
        ("a,b|c;d\n\"1\"", "line 2", "the row ends"),
        ("a|b;c\nd|e;f", "line 1", "`Reader::delimiter`"),
        ("\n \n# nothing\n", "CSV text", "no header and no rows"),
        ("x\0,\0y\0", "CSV text", "`Reader::encoding`"),
        ("PK\u{3}\u{4}", "CSV text", "workbook"),
    ];
    for (text, place, cause) in cases {
        refuses::<Tree>(&Reader::new(), text, &[place, cause]);
    }
    refuses::<Tree>(&Reader::new().encoding("utf-8"), b"x,y\n1,Jos\xE9", &["not text in UTF-8"]);
}

#[derive(Record)]
struct Runs {
    x: Array<f32, Metre>,
    n: Vec<i32>,
    note: Option<Vec<String>>,
}

#[test]
fn a_table_that_does_not_suit_the_struct_is_refused() {
    let cases = [
        ("x [s],n\n1,2", "line 1, column 1", "it is in `s`, but must convert to `m`"),
        ("x,n\n1,2", "line 1, column 1", "it has no unit"),
        ("x [NM],n\n1,2", "line 1, column 1", "is unknown"),
        ("x [nM],n\n1,2", "line 1, column 1", "must convert to `m`"),
        ("x [MM],n\n1,2", "line 1, column 1", "may be"),
        ("x [m],n [%]\n1,2", "line 1, column 2", "a field of i32 has no unit"),
        ("title\nx [m],m\n1,2", "line 2", "no column `n` (it has `x`, `m`)"),
        ("x [m],n,y\n1,2,3", "line 1, column 3", "there is no field for it"),
        ("x [m],N,N\n1,2,3", "line 1, column 3", "also the name of column 2"),
        ("x [m],n\n1,2\n1,2.5", "line 3, column 2", "not a whole number"),
        ("x [m],n\n1,2\n\n1,3000000000", "line 4, column 2", "outside the range of i32"),
        ("x [pc],n\n1,2\n1e30,2", "line 3, column 1", "outside the range of f32"),
        ("x [fm],n\n1e-40,2", "line 2, column 1", "outside the range of f32"),
        ("x [m],n,note\n1,2,a\n1,5,2,", "line 3, column 4", "has 4 cells"),
        ("x [m],n,note\n1,5,2,\n1,2,a", "line 2, column 4", "has 4 cells"),
        ("1,2,\nx [m],n,note\n3,4,a", "line 1", "`Reader::header_line`"),
        ("1,2\n3,4", "line 1", "`Reader::columns`"),
    ];
    for (text, place, cause) in cases {
        refuses::<Runs>(&Reader::new(), text, &[place, cause]);
    }
    #[derive(Record)]
    struct Single {
        x: String,
    }
    refuses::<Single>(&Reader::new(), "x\n1", &["`x` holds one value"]);
    refuses::<Length>(&Reader::new(), "x\n1", &["as a `Tree`, or as a struct"]);
}

#[test]
fn a_setting_that_cannot_apply_is_an_error() {
    let (new, text) = (Reader::new, "x;y\n1.5;2");
    refuses::<Tree>(&new().unit("z", "m"), text, &["no column `z`"]);
    refuses::<Tree>(
        &new().decimal_mark(','),
        text,
        &["line 2, column 1", "the decimal mark is `,`"],
    );
    refuses::<Tree>(&new().header_line(9), text, &["line 9: there is no header"]);
    refuses::<Tree>(&new().line_numbers("x"), text, &["two entries at `x`"]);
    refuses::<Tree>(&new().decimal_mark(';'), text, &["`decimal_mark` takes"]);
    refuses::<Tree>(&new().columns(["a"]), "1;2", &["line 1: it has 2 columns, not 1"]);
    refuses::<Tree>(
        &new().columns(["a", "b"]),
        text,
        &["line 1, column 1", "`Reader::header_line`"],
    );
    refuses::<Tree>(&new().encoding("morse"), text, &["`encoding` knows no"]);
    refuses::<Tree>(&new().delimiter('é'), text, &["`delimiter` cannot"]);
    assert!(matches!(new().unit("x", "cubit").parse::<Tree>(text), Err(Error::Unit { .. })));
}

#[test]
fn the_limits_hold() {
    let (reader, folder) = (Reader::new(), folder("csv/limits"));
    let wide = |columns| Vec::from_iter((0..columns).map(|i| format!("c{i}"))).join(",");
    assert_eq!(reader.parse::<Tree>(wide(16_384)).unwrap().len(), 16_384);
    refuses::<Tree>(&reader, wide(16_385), &["line 1, column 16385", "the limit is 16384"]);
    let long = |bytes| format!("x\n{}\n", "a".repeat(bytes));
    assert_eq!(reader.parse::<Tree>(long(1 << 20)).unwrap().batch_shape(), [1]);
    refuses::<Tree>(&reader, long((1 << 20) + 1), &["line 2", "limit of 1 MiB"]);

    // It is sparse, and refused unread.
    let path = folder.join("huge.csv");
    std::fs::File::create(&path).unwrap().set_len((1 << 30) + 1).unwrap();
    assert_refused(csv::read::<Tree>(&path), "huge.csv", "the limit is 1073741824");
    std::fs::remove_file(&path).unwrap();
    assert_refused(csv::read::<Tree>(&folder), "limits", "not a regular file");
}

#[test]
fn a_mutated_table_is_refused_or_writes_back_as_it_was_read() {
    let clean: [&[u8]; 3] = [
        b"x [km],n,note\n1.5,2,\"a, \"\"b\"\"\"\n-2e3,4,'=c\n",
        "\u{FEFF}Title\r\n# µ\r\nX (KM);N\r\n1,5;2\r\n;\r\n3,25;4\r\n".as_bytes(),
        b"\xFF\xFEa\0\t\0b\0\n\x001\0\t\x002\0",
    ];
    let words = [
        ",", ";", "\t", "\"", "\n", "\r", "#", "[", ")", ".", "'", "é", "1e400", "−", " ", "7",
        "(m)",
    ];
    survives_mutation(&clean, &words, 6000, |bytes| {
        let typed = Reader::new().ignore_other_columns().line_numbers("line").parse::<Runs>(bytes);
        assert!(matches!(typed, Ok(_) | Err(Error::File { .. })));
        let tree: Tree = Reader::new().parse(bytes)?;
        let text = csv::to_string(&tree).unwrap();
        let again = Reader::new().parse(&text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(contents(&again), contents(&tree), "{text:?}");
        Ok(())
    });
}
