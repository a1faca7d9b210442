//! A matrix product that is too small or too thin for the back end's routine becomes a sum, which can fuse:
//!
//! ```text
//! matmul(a, b)   →   Σₖ a[i, k, ·] · b[·, k, j]
//! ```
//!
//! On a GPU, one with few entries and many terms is split along the terms, so that more lanes share the work:
//!
//! ```text
//! matmul(a, b)   →   Σₚ matmul(a[·, part p], b[part p, ·])
//! ```

use super::throughout;
use crate::compile::{MatMul, Target, Threshold};
use crate::ir::{Binary, Primitive, Program, Step, Value};

/// The multiplications for each matrix at which the routine is worth calling.
const LARGE_PRODUCT: Threshold = Threshold { usual: 4096, small: 24 };
/// With no more terms than this, a product costs less than storing it.
const FEW_TERMS: Threshold = Threshold { usual: 4, small: 1 };
/// The shortest side for a routine that is slow on thin products.
const LEAST_TILED: Threshold = Threshold { usual: 16, small: 2 };
/// A part of a split product has at least this many terms, which repays storing its entries.
const LEAST_PART: Threshold = Threshold { usual: 512, small: 3 };
/// The entries that one lane of a GPU's routine computes.
const LANE_ENTRIES: usize = 16;

pub(crate) fn expand_small_products(program: &Program, target: &Target) -> Option<Program> {
    throughout(program, &|program| {
        let changes = |step: &Step| {
            let shape = |operand: usize| &program[step.inputs[operand]].shape;
            matches!(step.primitive, Primitive::MatMul { .. })
                && parts(shape(0), shape(1), target) != Some(1)
        };
        program.steps.iter().any(changes).then(|| {
            Program::build(&program.types_of(&program.inputs), |builder, inputs| {
                program.rewrite(builder, inputs, |step, x| match step.primitive {
                    Primitive::MatMul { absorbing } if changes(step) => {
                        vec![product(x[0], x[1], absorbing, target)]
                    }
                    _ => builder.push(step.primitive.clone(), x),
                })
            })
        })
    })
}

fn product<'b>(left: Value<'b>, right: Value<'b>, absorbing: bool, target: &Target) -> Value<'b> {
    let (rows, terms) = (left.rank() - 2, left.shape()[left.rank() - 1]);
    let Some(parts) = parts(&left.shape(), &right.shape(), target) else {
        let op = if absorbing { Binary::MulAbsorbing } else { Binary::Mul };
        return left.insert_axis(rows + 2).binary(op, right.insert_axis(rows)).sum(&[rows + 1]);
    };
    if parts == 1 {
        return left.matmul(right, absorbing);
    }
    let (each, left_over) = (terms / parts, terms % parts);
    let split = |x: Value<'b>, axis: usize| {
        let shape = [&x.shape()[..axis], &[parts, each], &x.shape()[axis + 1..]].concat();
        x.narrow(axis, 0, parts * each).reshape(&shape).move_axis(axis, rows)
    };
    let sum = split(left, rows + 1).matmul(split(right, rows), absorbing).sum(&[rows]);
    let rest = |x: Value<'b>, axis| x.narrow(axis, parts * each, left_over);
    if left_over > 0 {
        sum + product(rest(left, rows + 1), rest(right, rows), absorbing, target)
    } else {
        sum
    }
}

/// The parts in which the routine is to multiply arrays of these shapes, if it is to at all.
fn parts(left: &[usize], right: &[usize], target: &Target) -> Option<usize> {
    let [rows, terms, columns] = MatMul::size_of(left, right);
    if target.thin_products {
        // A routine gains by using each entry several times. With a vector on either side it cannot.
        let is_large = rows.min(columns) > 1
            && terms > FEW_TERMS.get()
            && rows * terms * columns >= LARGE_PRODUCT.get();
        return is_large.then_some(1);
    }
    let entries = left[..left.len() - 1].iter().product::<usize>() * columns;
    (entries > 0 && rows.min(terms).min(columns) >= LEAST_TILED.get()).then(|| {
        let to_keep_busy = (target.lanes * LANE_ENTRIES / entries).min(terms / LEAST_PART.get());
        let most_terms = target
            .lane_instructions
            .map_or(usize::MAX, |most| most / LANE_ENTRIES)
            .min(target.trips);
        to_keep_busy.max(terms.div_ceil(most_terms.max(LEAST_TILED.get())))
    })
}
