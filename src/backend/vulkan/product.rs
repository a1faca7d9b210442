//! The shader for a large matrix product.
//!
//! A workgroup computes a square tile of the result. It copies a strip of each factor to its own memory,
//! from which each invocation multiplies out 4×4 entries in registers, and then moves on to the next strips.

use super::source::{Shader, Signature, Source, WORKGROUP, constant};
use crate::compile::{Affine, MatMul};
use crate::ir::{DType, Literal, strides};

/// The invocations along each side of a tile, and the entries.
const SIDE: usize = WORKGROUP.isqrt();
const TILE: usize = 4 * SIDE;
/// The terms in a strip. Each invocation copies one vector of it.
const DEPTH: usize = WORKGROUP / SIDE;

/// A workgroup for each tile of each matrix.
pub(super) fn invocations(MatMul { batch, size: [rows, _, columns], .. }: &MatMul) -> usize {
    batch.iter().product::<usize>() * rows.div_ceil(TILE) * columns.div_ceil(TILE) * WORKGROUP
}

pub(super) fn shader(product: &MatMul, signature: &Signature, piece_bytes: usize) -> Shader {
    let MatMul { batch, size: [rows, terms, columns], left, right, absorbing } = product;
    let (dtype, rank) = (signature.arrays[0].0, batch.len());
    let (mut w, result) = (Source::default(), signature.operands[2]);
    let bindings = w.declare(signature, dtype == DType::F64, &|array| array == result, piece_bytes);
    w.line(format!("var<workgroup> strips: array<array<vec4<{dtype}>, {WORKGROUP}>, 2>;"));
    w.line(format!("@compute @workgroup_size({WORKGROUP})"));
    let head = "fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, \
                @builtin(local_invocation_index) local: u32)";
    w.block(head, |w| {
        let (down, across) = (rows.div_ceil(TILE), columns.div_ceil(TILE));
        w.line(format!("let tile = launch.first / {WORKGROUP}u + id.x + id.y * grid.x;"));
        w.line(format!("if tile >= launch.lanes / {WORKGROUP}u {{ return; }}"));
        w.line(format!("let number = tile / {}u;", down * across));
        w.line(format!("let corner = {TILE}u * vec2u(tile / {across}u % {down}u, tile % {across}u);"));
        w.line(format!("let zero = vec4({});", constant(Literal::new(dtype, 0.0))));
        (0..4).for_each(|row| w.line(format!("var sum{row} = zero;")));

        // Copies four neighbouring rows of the left factor, or columns of the right, at one term.
        let copy = |w: &mut Source, side: usize, layout: &Affine, extent: usize| {
            let [across, along] = [side, 1 - side].map(|axis| layout.stride(rank + axis));
            let (quotient, remainder) = (format!("local / {SIDE}u"), format!("local % {SIDE}u"));
            // Neighbouring invocations read neighbouring elements.
            let (line, term) =
                if along.abs() < across.abs() { (quotient, remainder) } else { (remainder, quotient) };
            let matrices = strides(batch).into_iter().zip(batch).enumerate();
            let matrix = matrices.map(|(axis, (stride, length))| {
                format!(" + {}u * (number / {stride}u % {length}u)", layout.stride(axis) as u32)
            });
            let (matrix, along, across) = (String::from_iter(matrix), along as u32, across as u32);
            let entry = |i: usize| {
                let line = format!("min(corner[{side}] + 4u * ({line}) + {i}u, {}u)", extent - 1);
                signature.load(side, &format!("start{side} + {across}u * {line}"))
            };
            w.line(format!("let term{side} = first + {term};"));
            w.line(format!(
                "let start{side} = launch.o{side}{matrix} + {along}u * min(term{side}, {}u);",
                terms - 1
            ));
            w.line(format!(
                "strips[{side}][({term}) * {SIDE}u + {line}] = select(zero, vec4({}), term{side} < {terms}u);",
                [0, 1, 2, 3].map(entry).join(", ")
            ));
        };
        w.block(format!("for (var first = 0u; first < {terms}u; first += {DEPTH}u)"), |w| {
            copy(w, 0, left, *rows);
            copy(w, 1, right, *columns);
            w.line("workgroupBarrier();");
            for term in 0..DEPTH {
                let (a, b) = (format!("a{term}"), format!("b{term}"));
                w.line(format!("let {a} = strips[0][{}u + local / {SIDE}u];", term * SIDE));
                w.line(format!("let {b} = strips[1][{}u + local % {SIDE}u];", term * SIDE));
                for row in 0..4 {
                    let (a, sum) = (format!("vec4({a}[{row}])"), format!("sum{row}"));
                    let next = format!("fma({a}, {b}, {sum})");
                    w.line(match absorbing {
                        true => format!("{sum} = select({next}, {sum}, ({a} == zero) | ({b} == zero));"),
                        false => format!("{sum} = {next};"),
                    });
                }
            }
            w.line("workgroupBarrier();");
        });

        w.line(format!("let own = corner + 4u * vec2u(local / {SIDE}u, local % {SIDE}u);"));
        w.line(format!("let at = launch.o2 + (number * {rows}u + own.x) * {columns}u + own.y;"));
        for (row, column) in (0..16).map(|entry| (entry / 4, entry % 4)) {
            let at = format!("at + {}u", row * columns + column);
            let store = signature.store(2, &at, &format!("sum{row}[{column}]"));
            w.line(format!("if own.x + {row}u < {rows}u && own.y + {column}u < {columns}u {{ {store} }}"));
        }
    });
    let (checks, constants, subgroup_size) = Default::default();
    Shader {
        text: w.text,
        checks,
        constants,
        bindings,
        float64: dtype == DType::F64,
        subgroup_size,
    }
}
