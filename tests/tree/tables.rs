//! Trees that are tables: their cost to read, and their columns of text.

use crate::allocator::{bytes_requested, peak_growth};
use crate::{on_each_device, text};
use covector::io::csv::Reader;
use covector::{Array, Tree, s};
use std::fmt::Write;
use std::time::Instant;

/// The seconds, the peak bytes and the bytes asked for, each per row.
fn cost(rows: usize) -> [f64; 3] {
    let mut text = String::from("site;t [s];x\n");
    (0..rows).for_each(|i| writeln!(text, "north;{i};-{},5", i % 977).unwrap());
    let (mut table, mut peak, start) = (Tree::default(), 0.0, Instant::now());
    let requested =
        bytes_requested(|| peak = peak_growth(|| table = Reader::new().parse(&text).unwrap()));
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(table.batch_shape(), [rows]);
    assert_eq!(table["x"].to_vec()[rows - 1], -((rows - 1) as f64 % 977.0) - 0.5);
    [seconds, peak, requested as f64].map(|total| total / rows as f64)
}

#[test]
fn a_million_rows_load_in_linear_time_and_memory() {
    let (few, many) = (cost(31_250), cost(1_000_000));
    println!("seconds, peak bytes and all bytes for each row: {many:?}");
    // Quadratic work would cost 32 times as much for each row. The margin is for a busy machine.
    assert!(many[0] < 8.0 * few[0], "{few:?} and {many:?}");
    assert!(many[1] < 100.0 && many[2] < 1.2 * few[2], "{few:?} and {many:?}");
}

#[test]
fn a_column_of_text_keeps_to_its_rows() {
    on_each_device(|| {
        let t: Tree = Reader::new().parse("name,x\na,1\nb,2\nc,3").unwrap();
        for (moved, expected) in [
            (t.take(0, Array::from([2, 0, 1])), r#"["c", "a", "b"], x: [3, 1, 2]"#),
            (t.mask(Array::from([true, false, true])), r#"["a", "c"], x: [1, 3]"#),
            (t.slice(s![..;-2]), r#"["c", "a"], x: [3, 1]"#),
            (t.index(1), r#""b", x: 2"#),
            (t.slice(s![2..]).pad([(1, 0)]), r#"["", "c"], x: [0, 3]"#),
            (t.slice(s![2..]).pad_with([(0, 1)], 9.0), r#"["c", ""], x: [3, 9]"#),
            (
                t.slice(s![1..]).repeat_interleave(0, [2]),
                r#"["b", "b", "c", "c"], x: [2, 2, 3, 3]"#,
            ),
            (Tree::concat(0, t.split(0, [1, 2]).iter().rev()), r#"["b", "c", "a"], x: [2, 3, 1]"#),
            (Tree::stack(1, [&t, &t.slice(s![..;-1])]).index(0), r#"["a", "c"], x: [1, 3]"#),
        ] {
            assert_eq!(
                text(&moved).replace("Other(", "").replace(')', ""),
                format!("name: {expected}")
            );
        }
    });
}
