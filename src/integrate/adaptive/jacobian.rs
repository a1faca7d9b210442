//! The rate's Jacobian `J`, and the matrix `I − γ·h·J` that an implicit method solves with.
//!
//! Columns that share no row have one *colour*, and one tangent finds them all. The result is *compressed*:
//! entry `[colour, row]` belongs to the only column of that colour that the row depends on. In a dense
//! Jacobian each column has a colour of its own.

use super::equation::{Equation, System};
use super::method::Attempt;
use super::sparse::sparse_solve;
use crate::hi::{packed, precision, unpacked};
use crate::integrate::bundle::Bundle;
use crate::integrate::tangents::Directions;
use crate::integrate::vector::{Vector, finite_or};
use crate::ir::{DType, Data, Factors, Program, Stored, Type, Value};
use crate::run::Leaf;
use crate::sparsity::{Graph, Input, Pattern};
use std::iter::repeat_n;

/// A Jacobian with up to this many rows is always dense.
const MOST_DENSE: usize = 32;
/// A sparse Jacobian has at least this many columns for each colour.
const LEAST_COMPRESSION: usize = 4;
/// The search for a pattern gives up once it holds this many dependences for each row, over all the rate's steps.
const MOST_DEPENDENCES: usize = 1024;

/// The arrays of a tangent as one vector, in the highest precision among them.
#[derive(Clone, Copy)]
pub(super) struct Flat<'a>(&'a [Type]);

impl<'a> Flat<'a> {
    pub fn of(equation: &'a Equation) -> Self {
        Self(&equation.tangent)
    }

    pub fn dtype(self) -> DType {
        precision(self.0)
    }

    fn ty(self) -> Type {
        Type::new(self.dtype(), &[self.0.iter().map(Type::len).sum()])
    }

    pub fn join<'b>(self, vector: &[Value<'b>]) -> Value<'b> {
        packed(vector, &[], self.dtype())
    }

    pub fn split(self, flat: Value) -> Vector {
        unpacked(flat, self.0)
    }
}

/// The derivative of the slope in the chart around `state`, along each row of `directions`.
fn products<'b>(
    system: System<'_, 'b>,
    (time, state, modes): (Value<'b>, &[Value<'b>], &[Value<'b>]),
    directions: Value<'b>,
) -> Value<'b> {
    let (builder, flat) = (system.builder, Flat::of(system.equation));
    // Adding −0 changes no number, so the rate's value is the one that has been computed already.
    let step = builder.full(&flat.ty(), -0.0);
    let rate = || flat.join(&system.rate_in_chart(time, (state, &flat.split(step)), modes));
    Directions { builder, count: directions.shape()[0], seeds: vec![(step, directions)] }
        .push(rate)
        .1
}

/// The column that each entry of the compressed Jacobian belongs to, or −1, unless the Jacobian is small or
/// dense. The diagonal is included.
///
/// `arguments` are the types of the time and the state. What is known of the `parameters` may be used as indices.
pub(in crate::integrate) fn sparsity(
    equation: &Equation,
    arguments: &[Type],
    parameters: impl Iterator<Item = (Type, Input)>,
) -> Option<Leaf> {
    let direction = Flat::of(equation).ty();
    let n = direction.len();
    if n <= MOST_DENSE {
        return None;
    }
    let (parameter_types, parameters): (Vec<_>, Vec<_>) = parameters.unzip();
    let types = [&[direction], arguments, &parameter_types].concat();
    let program = Program::build(&types, |builder, inputs| {
        let (point, parameters) = inputs[1..].split_at(arguments.len());
        let (system, (time, state)) =
            (System { builder, equation, parameters }, (point[0], &point[1..]));
        let point = (time, state, &system.own_modes(time, state)[..]);
        vec![products(system, point, inputs[0].insert_axis(0)).row(0) + inputs[0]]
    });
    let columns = Input::Varying((0..n as u32).map(Some).collect());
    let inputs =
        [columns].into_iter().chain(arguments.iter().map(|_| Input::Unknown)).chain(parameters);
    let (blocks, budget) = ((0..=n).collect(), n * n.min(MOST_DEPENDENCES));
    let pattern =
        Pattern::find(&program.pruned(), inputs.collect(), blocks, repeat_n(1, n), budget)?;
    let most = n / LEAST_COMPRESSION;
    if pattern.panels().any(|row| row.blocks.len() > most) {
        return None;
    }

    let colours = Graph::of(&pattern, most).colours(&pattern);
    let count =
        colours.iter().max().map(|&last| last as usize + 1).filter(|&count| count <= most)?;
    let mut table = vec![-1_i32; count * n];
    pattern.for_each_column(|column, rows, _| {
        table[colours[column] as usize * n..][rows].fill(column as i32);
    });
    let table: Data = Stored::wrap(table);
    Some(Leaf::from_data(&[count, n], table))
}

/// `I − γ·h·J`, ready to solve with. A singular one gives numbers that are not finite.
pub(super) struct StageMatrix<'b> {
    /// A power of two for each row, so that pivots are chosen by their share of the tolerance, not by their unit.
    row_scales: Value<'b>,
    matrix: Value<'b>,
    form: Form<'b>,
}

enum Form<'b> {
    Dense(Factors<'b>),
    /// The matrix is compressed, and has this table of columns.
    Sparse(Value<'b>),
}

impl<'b> StageMatrix<'b> {
    /// The matrix at the start of a step, for this product `γ·h`.
    pub fn new(attempt: &Attempt<'_, 'b>, gamma_length: Value<'b>) -> Self {
        let Attempt { system, modes, start, state, allowance, sparsity, .. } = *attempt;
        let flat = Flat::of(system.equation);
        let rows = system.builder.iota(flat.ty().len());
        let identity = sparsity.unwrap_or(rows.insert_axis(1)).equal(rows).cast(flat.dtype());
        // An infinite slope, as that of a root at zero, is left to the error estimate.
        let jacobian = products(system, (start, state, modes), identity);
        let jacobian = finite_or(jacobian, jacobian.full_like(0.0));

        let widest = if flat.dtype() == DType::F32 { 40.0 } else { 300.0 };
        // Under `overload`, only a ratio has an exponent.
        let allowance = flat.join(allowance);
        let exponents =
            (allowance / allowance.max(&[0])).exponent().minimum(widest).maximum(-widest);
        let row_scales = (-exponents).pow2().detached();
        let compressed = (identity - gamma_length * jacobian) * row_scales;
        match sparsity {
            Some(table) => Self { row_scales, matrix: compressed, form: Form::Sparse(table) },
            None => {
                let matrix = compressed.adjoint();
                let [lower, upper, order, _] = matrix.lu(None);
                Self { row_scales, matrix, form: Form::Dense(Factors::Lu { lower, upper, order }) }
            }
        }
    }

    pub fn solve(&self, right: Value<'b>) -> Value<'b> {
        let right = right * self.row_scales;
        match self.form {
            Form::Dense(factors) => right.as_columns(|right| factors.solve(self.matrix, right)),
            Form::Sparse(table) => sparse_solve([self.matrix, right, table], false),
        }
    }
}
