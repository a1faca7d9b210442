//! Solving with a [compressed](super::jacobian) matrix on the host, and the derivatives of that.

use crate::ir::{Custom, Host, Indexing, Named, Primitive, Program, Role, Rule, Type, Value};
use crate::routines::solve_compressed;
use std::sync::Arc;

const NAME: &str = "sparse_solve";

/// The `x` with `matrix·x = right`, or with its transpose. `table` has the column of each entry, or −1.
pub(super) fn sparse_solve(operands: [Value; 3], transposed: bool) -> Value {
    let builder = operands[0].builder;
    let (site, types) = (builder.source().site, Value::types(&operands));
    let body = builder.nested(&types, |builder, x| {
        let run = move |x| solve_compressed(x, transposed).map(|solution| vec![solution]);
        let host = Host::new(&types[1..2], run).keyed((NAME, transposed));
        builder.push(Primitive::Host(host), x)
    });
    let rule = |given: &[Type], f: for<'b> fn(bool, &[Value<'b>]) -> Vec<Value<'b>>| {
        let inputs = [&types[..], &types[1..2], given].concat();
        Some(Rule::new(move || {
            Ok(Program::build(&inputs, |builder, x| builder.at(site, || f(transposed, x))))
        }))
    };
    let custom = Custom {
        forward: rule(&types[..2], forward),
        backward: rule(&types[1..2], backward),
        ..Custom::new(NAME, 2)
    };
    builder.apply(Primitive::Named(Named::new(Role::Custom(Arc::new(custom)), body)), &operands)
}

/// `dx = A⁻¹·(db − dA·x)`.
fn forward<'b>(transposed: bool, inputs: &[Value<'b>]) -> Vec<Value<'b>> {
    let [matrix, _, table, x, dmatrix, dright] = *inputs else { unreachable!("it has six inputs") };
    let columns = table.maximum(0.0);
    let change = match transposed {
        false => (dmatrix * x.take(0, columns)).sum(&[0]),
        true => {
            let [terms, columns] = [dmatrix * x, columns].map(|both| both.merge_with_next(0));
            terms.scatter(Indexing::along(0), columns, x.ty().len())
        }
    };
    vec![sparse_solve([matrix, dright - change, table], transposed)]
}

/// `b̄ = A⁻ᵀ·x̄` and `Ā = −b̄·xᵀ`.
fn backward<'b>(transposed: bool, inputs: &[Value<'b>]) -> Vec<Value<'b>> {
    let [matrix, _, table, x, cotangent] = *inputs else { unreachable!("it has five inputs") };
    let right = sparse_solve([matrix, cotangent, table], !transposed);
    let (by_row, by_column) = if transposed { (x, right) } else { (right, x) };
    let entries = -by_row * by_column.take(0, table.maximum(0.0));
    vec![entries.unless(table.less(0.0), 0.0), right]
}
