//! Mistakes in shapes and in data, and what the user is told.

use crate::harness::{failure, on_every_device, snapshot};
use covector::*;
use std::io::Write;
use std::path::Path;
use std::process::Command;

/// Each message, once it is seen to name the line on which its mistake is written.
macro_rules! messages {
    ($($mistake:expr;)*) => {
        [$({
            let message = failure(|| $mistake);
            let (text, place) = message.rsplit_once(" (at ").unwrap();
            let line: usize = place.strip_prefix(file!()).expect(place).split(':').nth(1).unwrap().parse().unwrap();
            let source: String = include_str!("errors.rs").lines().nth(line - 1).unwrap().split_whitespace().collect();
            assert_eq!(source, concat!(stringify!($mistake), ";").split_whitespace().collect::<String>());
            format!("{text}\n")
        }),*]
    };
}

#[test]
fn a_wrong_shape_names_the_operation_the_shapes_and_the_line() {
    let (a, b, one) = (&<Array>::zeros([2, 3]), &<Array>::zeros([4]), &Array::scalar(1.0));
    let (none, pair) = (&<Array>::zeros([0]), &Array::from([0, 1]));
    let messages = messages! {
        a + b;
        b / a;
        a.pow(b);
        a.less(b);
        a.is_nan() & b.is_nan();
        a.is_nan().select(a, b);
        [a, b].map(|x| x + b);
        a.matmul(b);
        a.matmul(one);
        a.broadcast([2, 2, 3]).matmul(<Array>::zeros([3, 3, 1]));
        a.reshape([4]);
        a.broadcast([3]);
        a.permute([0, 0]);
        a.insert_axis(3);
        a.sum_axis(2);
        a.sum_axes([1, 1]);
        a.slice(s![.., 1..5]);
        a.slice(s![0, 0, 0]);
        a.index_axis(0, 2);
        a.item();
        concat(0, [a, b]);
        concat(0, Vec::<Array>::new());
        stack(0, [a, b]);
        Array::from_vec([2, 2], vec![1.0]);
        <Array>::zeros([1 << 40, 1 << 40]);
        grad(|x| x * 2.0, a);
        hessian(|x| x * 2.0, a);
        grad(|x| (x * b).sum(), a);
        jvp(Array::sin, a, b);
        vjp(Array::sin, a).1.pull(b);
        linearize(Array::sin, a).1.push(b);
        jacfwd(Array::sin, a).apply(b);
        vmap(|(x, _)| x.clone(), &(a.clone(), b.clone()));
        vmap(Array::sin, one);
        scan_map(|c, x| (c + x, ()), one, a);
        iterate(|c| (c.clone(), c.clone()), b, usize::MAX);
        scan_map(|c, ()| (c.clone(), ()), one, &());
        iterate(|_| (vec![], ()), vec![one.clone()], 2);
        fold1(|c, x| c + x, none);
        Along::axis(2).fold1(|c, x| c + x, a);
        Along::axis(0).exclusive().fold1(|c, x| c + x, a);
        reduce(|a, b| a + b, None, none);
        reduce(|a, b| a + b, b, a);
        associative_scan(|a, b| a.outer(b), None, a);
        segment_scan(|a, b| a + b, None, b, &Segments::from_ids(pair, 2));
        cond(&b.is_nan(), || one.clone(), || one.clone());
        cond(&one.is_nan(), || a.clone(), || b.clone());
        while_loop(|x| x.less(1.0), |x| x + b, one);
        while_loop(|x| x.less(1.0), |x| x + 1.0, b);
        vmap(|x| if x.is_nan().item() { one.clone() } else { x.clone() }, b);
        none.max();
        none.take(0, pair);
        b.scatter_add(0, pair, a);
        b.interp(b, a);
        a.inverse();
        a.cross(b);
        a.pad([(1, 1)]);
        einsum("ij,j", (a, b));
        einsum("ijk->i", a);
        einsum("ij->k", a);
        Key::new(0).split_stacked(3).uniform::<f32>([2]);
    };
    snapshot("shape_errors", messages.concat());
}

#[test]
fn wrong_data_are_the_same_error_on_every_device() {
    let (x, ones) = (&Array::from([1.0, 3.0, 2.0]), &<Array>::ones([2, 2]));
    let (lengths, ids) = (
        |n: [i32; 2]| Segments::from_lengths(&n.into()),
        |n: [i32; 3]| Segments::from_ids(&n.into(), 2),
    );
    on_every_device(|| {
        let messages = messages! {
            x.take(0, &Array::from([0, 3]));
            x.take(0, &Array::scalar(-4));
            x.take(0, &Array::scalar(1_i64 << 32));
            x.scatter_add(0, &Array::scalar(5), 1.0);
            grad(|x| x.take(0, &Array::scalar(3)), x);
            fold(|c, i| c + x.take(0, i), x.sum(), &Array::<i32>::arange(4));
            segment_reduce(|a, b| a + b, None, x, &lengths([1, 1]));
            segment_scan(|a, b| a * b, None, x, &lengths([2, 2]));
            segment_scan(|a, b| a * b, None, x, &lengths([4, -1]));
            segment_scan(|a, b| a * b, None, x, &lengths([i32::MAX, i32::MAX]));
            segment_reduce(|a, b| a * b, None, x, &lengths([3, 0]));
            segment_reduce(|a, b| a + b, None, x, &ids([0, -1, 1]));
            ones.solve(ones);
            grad(|a| a.inverse().sum(), ones);
            ones.cholesky();
            x.searchsorted(1.0);
            x.interp(x, x);
            Array::from([1, 2]).remainder(0);
        };
        insta::allow_duplicates!(snapshot("data_errors", messages.concat()));
    });
}

#[test]
#[should_panic = "`add` cannot take shapes [2] and [3]"]
fn outside_checked_it_panics() {
    let _ = <Array>::zeros([2]) + <Array>::zeros([3]);
}

#[test]
fn an_array_too_large_for_the_host_is_an_error() {
    let message = with_device(Device::Cpu, || failure(|| <Array>::ones([1 << 28, 1 << 28]).sin()));
    assert!(message.contains("bytes of host memory"), "{message}");
}

/// Messages differ between versions of Rust, and if the standard library's source is installed.
fn prints_as_recorded() -> bool {
    let rustc =
        |flag| String::from_utf8(Command::new("rustc").arg(flag).output().unwrap().stdout).unwrap();
    let source = Path::new(rustc("--print=sysroot").trim()).join("lib/rustlib/src");
    rustc("--version").starts_with(concat!("rustc ", env!("CARGO_PKG_RUST_VERSION"), "."))
        && !source.exists()
}

#[test]
fn mistakes_that_do_not_compile() {
    if !prints_as_recorded() && std::env::var_os("CI").is_none() {
        _ = writeln!(
            std::io::stderr(),
            "skipped: compiler messages were recorded with another toolchain"
        );
        return;
    }
    let cases = trybuild::TestCases::new();
    // With a passing case, trybuild builds the others instead of only checking them, which the
    // errors from constant evaluation need.
    cases.pass("tests/compile_errors/accepted/*.rs");
    cases.compile_fail("tests/compile_errors/*.rs");
}
