//! Scatters and sorts, one element after another.

use super::Operands;
use crate::backend::allocation::{collected, probe};
use crate::backend::{pool, sort_order};
use crate::compile::Scatter;
use crate::error::Result;
use crate::ir::{DType, Data, Stored, with_element};

pub(super) fn scatter(scatter: &Scatter, operands: Operands) -> Result<()> {
    operands.writing([2], |operands, [(result, offset)]| {
        let len = scatter.lists * scatter.outer * scatter.length * scatter.inner;
        match result {
            // Kept in `f64`, so that a count does not stall at 2²⁴.
            Data::F32(result) => {
                let mut wide = pool::take(DType::F64, len)?;
                let sums = f64::view_mut(&mut wide);
                add(scatter, operands, sums, |sum, x: f32| sum + f64::from(x));
                result[offset..].iter_mut().zip(sums).for_each(|(x, sum)| *x = *sum as f32);
            }
            Data::F64(result) => {
                add(scatter, operands, &mut result[offset..][..len], |sum, x: f64| sum + x)
            }
            Data::I32(result) => {
                add(scatter, operands, &mut result[offset..][..len], i32::wrapping_add)
            }
            Data::I64(result) => {
                add(scatter, operands, &mut result[offset..][..len], i64::wrapping_add)
            }
            Data::Bool(_) => unreachable!("a sum is of numbers"),
        }
        Ok(())
    })
}

fn add<S: Stored, T: Stored>(
    scatter: &Scatter,
    operands: &Operands,
    sums: &mut [S],
    plus: impl Fn(S, T) -> S,
) {
    let &Scatter { count, outer, length, inner, .. } = scatter;
    let (updates, lists) = (operands.elements::<T>(0), operands.elements::<i32>(1));
    sums.fill(S::zeroed());
    let parts = sums.chunks_exact_mut(length * inner).zip(updates.chunks_exact(count * inner));
    for (number, (sums, updates)) in parts.enumerate() {
        let list = &lists[number / outer * count..][..count];
        if inner == 1 {
            add_runs(sums, list, updates, &plus);
            continue;
        }
        for (&index, row) in list.iter().zip(updates.chunks_exact(inner)) {
            let sums = sums[index as usize * inner..].iter_mut();
            sums.zip(row).for_each(|(sum, &update)| *sum = plus(*sum, update));
        }
    }
}

/// While the index stays the same, as it does within a segment, the sum stays in a register.
fn add_runs<S: Stored, T: Stored>(
    sums: &mut [S],
    list: &[i32],
    updates: &[T],
    plus: impl Fn(S, T) -> S,
) {
    let (mut at, mut sum) = (list[0], sums[list[0] as usize]);
    for (&index, &update) in list.iter().zip(updates) {
        if index != at {
            sums[at as usize] = sum;
            (at, sum) = (index, sums[index as usize]);
        }
        sum = plus(sum, update);
    }
    sums[at as usize] = sum;
}

pub(super) fn argsort(rows: usize, length: usize, operands: Operands) -> Result<()> {
    operands.writing([1], |operands, [(result, offset)]| {
        let orders = i32::view_mut(result)[offset..].chunks_exact_mut(length).take(rows);
        with_element!(operands.buffers[operands.places[0].0].dtype(), T => {
            for (order, keys) in orders.zip(operands.elements::<T>(0).chunks_exact(length)) {
                let mut pairs = collected(keys.iter().copied().zip(0..length as i32))?;
                // A stable sort takes up to as much memory again.
                probe(size_of_val(&pairs[..]))?;
                pairs.sort_by(|a, b| sort_order(a.0, b.0));
                order.iter_mut().zip(pairs).for_each(|(at, (_, position))| *at = position);
            }
        });
        Ok(())
    })
}
