//! Small graphs, written here, for what TensorFlow would not export.

use super::{assert_match, load};
use crate::complex::{Single, noise};
use crate::files::{assert_refused, folder};
use covector::operator::tensorflow::Model;
use covector::{Array, Result, checked, grad};
use prost::encoding::encode_varint;
use std::fs;

const FLOAT: i64 = 1;
const INT: i64 = 3;
const COMPLEX: i64 = 8;

/// The fields of a protocol buffer, as they are written.
type Fields = Vec<u8>;

fn number(tag: u64, value: i64) -> Fields {
    let mut bytes = Vec::new();
    [tag << 3, value.cast_unsigned()].into_iter().for_each(|n| encode_varint(n, &mut bytes));
    bytes
}

fn nested(tag: u64, content: impl AsRef<[u8]>) -> Fields {
    let mut bytes = Vec::new();
    let content = content.as_ref();
    [tag << 3 | 2, content.len() as u64].into_iter().for_each(|n| encode_varint(n, &mut bytes));
    [&bytes, content].concat()
}

fn shape(lengths: &[i64]) -> Fields {
    lengths.iter().flat_map(|&length| nested(2, number(1, length))).collect()
}

/// A `NodeDef`, from `name op inputs…`.
fn node(line: &str, attributes: &[(&str, Fields)]) -> Fields {
    let words = line.split(' ').enumerate().map(|(i, word)| nested(3.min(i as u64 + 1), word));
    let entry = |(name, value): &(_, _)| nested(5, [nested(1, name), nested(2, value)].concat());
    words.chain(attributes.iter().map(entry)).flatten().collect()
}

fn placeholder(name: &str, dtype: i64, lengths: &[i64]) -> Fields {
    let attributes = [("dtype", number(6, dtype)), ("shape", nested(7, shape(lengths)))];
    node(&format!("{name} Placeholder"), &attributes)
}

fn input() -> Fields {
    placeholder("input_0", COMPLEX, &[3])
}

fn integers(name: &str, lengths: &[i64], values: &[i64]) -> Fields {
    let listed = values.iter().flat_map(|&value| number(7, value)).collect();
    let tensor = [number(1, INT), nested(2, shape(lengths)), listed].concat();
    node(&format!("{name} Const"), &[("value", nested(8, tensor))])
}

fn call(name: &str, callee: &str, argument: &str) -> Fields {
    node(&format!("{name} PartitionedCall {argument}"), &[("f", nested(10, nested(1, callee)))])
}

/// A function of `x`, whose result is its node `y`.
fn function(name: &str, body: &[Fields]) -> Fields {
    let signature = [nested(1, name), nested(2, nested(1, "x")), nested(3, nested(1, "out"))];
    let result = nested(4, [nested(1, "out"), nested(2, "y:output:0")].concat());
    let body = body.iter().flat_map(|node| nested(3, node)).collect();
    nested(1, [nested(1, signature.concat()), body, result].concat())
}

fn model(purpose: &str, nodes: &[Fields], functions: &[Fields]) -> Result<Model> {
    let folder = folder(&format!("tensorflow/{purpose}"));
    let nodes = nodes.iter().flat_map(|node| nested(1, node)).collect();
    fs::write(folder.join("model.pb"), [nodes, nested(2, functions.concat())].concat()).unwrap();
    load(&folder)
}

/// Each line is a node with no attributes.
fn plain(lines: &[&str]) -> Vec<Fields> {
    [input()].into_iter().chain(lines.iter().map(|line| node(line, &[]))).collect()
}

#[test]
fn a_faulty_graph_is_refused_as_it_loads() {
    let with = |first: Fields| vec![first, node("output_0 Neg input_0", &[])];
    for (nodes, cause) in [
        (plain(&["a Neg output_0", "output_0 Mul a input_0"]), "it is cyclic"),
        (plain(&["output_0 Neg input_0 ^output_0"]), "`output_0` depends on itself"),
        (plain(&["output_0 Neg absent"]), "needs `absent`, which is missing"),
        (plain(&["output_0 Neg input_0", "output_0 Exp input_0"]), "two nodes are named"),
        (plain(&["y Neg input_0"]), "the name `output_0` is missing"),
        (plain(&["output_0 Neg input_0", "output_2 Neg input_0"]), "`output_1` is missing"),
        (plain(&["output_0 Neg input_0", "grad_0 Neg input_0"]), "`grad_ys_0` is missing"),
        (plain(&["w Placeholder", "output_0 Mul input_0 w"]), "not among the model's inputs"),
        (plain(&["w VariableV2", "output_0 Mul input_0 w"]), "no checkpoint restores"),
        (plain(&["a Zeta input_0", "b Dead a", "output_0 Qr a"]), "supported: `Qr`, `Zeta`"),
        (with(placeholder("input_0", FLOAT, &[4, 3])), "its last dimension must be 2"),
        (with(placeholder("input_0", INT, &[2])), "must be complex64 or float32"),
        (with(placeholder("input_0", COMPLEX, &[1 << 40, 1 << 40])), "past the limit"),
        (vec![input(), integers("output_0", &[1 << 20, 1 << 20], &[1])], "past the limit"),
        (vec![input(), integers("output_0", &[2], &[1, 2, 3])], "it lists 3 numbers"),
        (vec![input(), call("output_0", "f", "input_0")], "the function `f`, which is missing"),
    ] {
        assert_refused(model("faulty", &nodes, &[]), "model.pb", cause);
    }
}

#[test]
fn calls_that_never_end_are_refused() {
    let nodes = [input(), call("output_0", "f0", "input_0")];
    let circle = [function("f0", &[call("y", "f1", "x")]), function("f1", &[call("y", "f0", "x")])];
    assert_refused(model("calls", &nodes, &circle), "model.pb", "the function `f0` calls itself");

    // Each level calls the next twice, which makes 2⁴⁰ nodes.
    let level = |i: usize| {
        let next = format!("f{}", i + 1);
        function(&format!("f{i}"), &[call("a", &next, "x"), call("y", &next, "a:output:0")])
    };
    let tower =
        Vec::from_iter((0..40).map(level).chain([function("f40", &[node("y Neg x", &[])])]));
    assert_refused(model("calls", &nodes, &tower), "model.pb", "nodes and edges");
}

#[test]
fn shapes_that_do_not_fit_are_refused_at_the_first_call() {
    let x: Single = noise(1, &[3]).cast();
    for (line, list, cause) in [
        ("output_0 Reshape input_0 list", &[2, 2][..], "(Reshape): it cannot reshape"),
        ("output_0 Tile input_0 list", &[1 << 30], "past the limit"),
        ("output_0 Transpose input_0 list", &[1, 1], "not a permutation"),
        ("output_0 Mul input_0 list", &[1, 2, 3], "it cannot mix complex64 and int32"),
        ("output_0 Neg input_0 list", &[1], "it takes 1 operands, but has 2"),
        ("output_0 Neg input_0:1", &[1], "has no output 1"),
        ("output_0 Real input_0", &[1], "`output_0` is float32 [3], but its last dimension"),
    ] {
        let nodes = [input(), integers("list", &[list.len() as i64], list), node(line, &[])];
        let f = model("misfits", &nodes, &[]).unwrap().single().unwrap();
        assert_refused(checked(|| f(&x)), "model.pb", cause);
    }
}

#[test]
fn equal_extremes_share_the_derivative() {
    let x = Single::new(Array::from([2.0_f32, -1.0, 2.0]), Array::from([0.0_f32, 0.0, 1.0]));
    let mut nodes = plain(&[
        "re Real input_0",
        "im Imag input_0",
        "top Max re axes",
        "bottom Min im axes",
        "output_0 Complex top bottom",
    ]);
    nodes.push(integers("axes", &[1], &[0]));
    let f = model("ties", &nodes, &[]).unwrap().single().unwrap();
    let slopes = grad(|x| (f(x).re() + f(x).im()).sum(), &x);
    assert_eq!([slopes.re().to_vec(), slopes.im().to_vec()], [[0.5, 0.0, 0.5], [0.5, 0.5, 0.0]]);
    assert_eq!([f(&x).re().item(), f(&x).im().item()], [2.0, 0.0]);
}

#[test]
fn a_long_chain_does_not_overflow_the_stack() {
    let link = |i: usize| node(&format!("n{} Neg n{i}", i + 1), &[]);
    let mut nodes = plain(&["n0 Identity input_0", "output_0 Conj n20001"]);
    nodes.extend((0..20_001).rev().map(link));
    let x: Single = noise(1, &[3]).cast();
    let f = model("chain", &nodes, &[]).unwrap().single().unwrap();
    assert_match(&[f(&x)], &[-x.conj()], "an odd number of signs");
}
