//! The shader for a large matrix product.
//!
//! A workgroup computes a square tile of the result. It copies a strip of each factor to its own memory,
//! from which each invocation multiplies out 4×4 or 8×8 entries in registers, and then moves on to the next strips.

use super::source::{Shader, Signature, Source, WORKGROUP, constant};
use crate::compile::{Affine, MatMul};
use crate::ir::{DType, Literal, strides};

/// The invocations along each side of a tile.
const SIDE: usize = WORKGROUP.isqrt();
/// The terms in a strip. Each invocation copies its vectors at one of them.
const DEPTH: usize = WORKGROUP / SIDE;
/// Large tiles load half as much for each product, but fewer of them than this would leave a GPU partly idle.
const LEAST_LARGE_TILES: usize = 512;

/// The entries along each side of a tile, if each invocation has this many `vectors` of four.
fn tile_side(vectors: usize) -> usize {
    4 * vectors * SIDE
}

fn tiles(MatMul { batch, size: [rows, _, columns], .. }: &MatMul, vectors: usize) -> usize {
    batch.iter().product::<usize>()
        * rows.div_ceil(tile_side(vectors))
        * columns.div_ceil(tile_side(vectors))
}

/// The vectors of four rows, and of four columns, that an invocation has.
pub(super) fn vectors(product: &MatMul) -> usize {
    let [rows, _, columns] = product.size;
    if rows.min(columns) >= tile_side(2) && tiles(product, 2) >= LEAST_LARGE_TILES { 2 } else { 1 }
}

/// A workgroup for each tile of each matrix.
pub(super) fn invocations(product: &MatMul) -> usize {
    tiles(product, vectors(product)) * WORKGROUP
}

pub(super) fn shader(product: &MatMul, signature: &Signature, piece_bytes: usize) -> Shader {
    let MatMul { batch, size: [rows, terms, columns], left, right, absorbing } = product;
    let (dtype, rank, vectors) = (signature.arrays[0].0, batch.len(), vectors(product));
    let (mut w, result) = (Source::default(), signature.operands[2]);
    let bindings = w.declare(signature, dtype == DType::F64, &|array| array == result, piece_bytes);
    w.line(format!(
        "var<workgroup> strips: array<array<vec4<{dtype}>, {}>, 2>;",
        vectors * WORKGROUP
    ));
    // An invocation's vectors are `SIDE` apart. It has a sum for each of its rows, and each vector of its columns.
    let sums = || (0..4 * vectors).flat_map(|row| (0..vectors).map(move |vector| (row, vector)));
    w.main_by_workgroups("tile", |w| {
        let side = tile_side(vectors);
        let (down, across) = (rows.div_ceil(side), columns.div_ceil(side));
        w.line(format!("let number = tile / {}u;", down * across));
        w.line(format!("let corner = {side}u * vec2u(tile / {across}u % {down}u, tile % {across}u);"));
        w.line(format!("let zero = vec4({});", constant(Literal::new(dtype, 0.0))));
        sums().for_each(|(row, vector)| w.line(format!("var sum{row}_{vector} = zero;")));

        // Copies vectors of neighbouring rows of the left factor, or columns of the right, at one term.
        let copy = |w: &mut Source, side: usize, layout: &Affine, extent: usize| {
            let [across, along] = [side, 1 - side].map(|axis| layout.stride(rank + axis));
            let (quotient, remainder) = (format!("local / {SIDE}u"), format!("local % {SIDE}u"));
            // Neighbouring invocations read neighbouring elements.
            let (line, term) = if along.abs() < across.abs() { (quotient, remainder) } else { (remainder, quotient) };
            let matrices = strides(batch).into_iter().zip(batch).enumerate();
            let matrix = matrices.map(|(axis, (stride, length))| {
                format!(" + {}u * (number / {stride}u % {length}u)", layout.stride(axis) as u32)
            });
            let (matrix, along, across) = (String::from_iter(matrix), along as u32, across as u32);
            w.line(format!("let term{side} = first + {term};"));
            w.line(format!("let start{side} = launch.o{side}{matrix} + {along}u * min(term{side}, {}u);", terms - 1));
            for line in (0..vectors).map(|vector| format!("{line} + {}u", vector * SIDE)) {
                let entry = |i: usize| {
                    let line = format!("min(corner[{side}] + 4u * ({line}) + {i}u, {}u)", extent - 1);
                    signature.load(side, &format!("start{side} + {across}u * {line}"))
                };
                w.line(format!(
                    "strips[{side}][({term}) * {}u + {line}] = select(zero, vec4({}), term{side} < {terms}u);",
                    vectors * SIDE,
                    [0, 1, 2, 3].map(entry).join(", ")
                ));
            }
        };
        w.block(format!("for (var first = 0u; first < {terms}u; first += {DEPTH}u)"), |w| {
            copy(w, 0, left, *rows);
            copy(w, 1, right, *columns);
            w.line("workgroupBarrier();");
            for term in 0..DEPTH {
                for vector in 0..vectors {
                    let start = (term * vectors + vector) * SIDE;
                    w.line(format!("let a{term}_{vector} = strips[0][{start}u + local / {SIDE}u];"));
                    w.line(format!("let b{term}_{vector} = strips[1][{start}u + local % {SIDE}u];"));
                }
                for (row, vector) in sums() {
                    let (a, b) = (format!("vec4(a{term}_{}[{}])", row / 4, row % 4), format!("b{term}_{vector}"));
                    let sum = format!("sum{row}_{vector}");
                    let next = format!("fma({a}, {b}, {sum})");
                    w.line(match absorbing {
                        true => format!("{sum} = select({next}, {sum}, ({a} == zero) | ({b} == zero));"),
                        false => format!("{sum} = {next};"),
                    });
                }
            }
            w.line("workgroupBarrier();");
        });

        w.line(format!("let entry = corner + 4u * vec2u(local / {SIDE}u, local % {SIDE}u);"));
        w.line(format!("let at = launch.o2 + (number * {rows}u + entry.x) * {columns}u + entry.y;"));
        for ((row, vector), i) in sums().flat_map(|sum| (0..4).map(move |i| (sum, i))) {
            let (down, across) = (row / 4 * 4 * SIDE + row % 4, vector * 4 * SIDE + i);
            let store = signature.store(2, &format!("at + {}u", down * columns + across), &format!("sum{row}_{vector}[{i}]"));
            w.line(format!("if entry.x + {down}u < {rows}u && entry.y + {across}u < {columns}u {{ {store} }}"));
        }
    });
    Shader::of_routine(w, bindings, dtype)
}
