//! The algebra of linear maps. Units are in the types, so here each block is a plain matrix.

use super::layout::scale_leaves;
use super::linear_map::{block_type, block_types};
use super::{Cotangent, Layout, Linear, LinearMap, Lower};
use super::{flatten, map_leaves, same_structure, with_starts};
use crate::array::Array;
use crate::composite::equilibrated_solve;
use crate::error::wrong_argument;
use crate::ir::{Binary, Builder, DType, Mark, Type, Value};
use crate::run::{Leaf, apply};
use std::ops::{Add, Mul, Neg, Sub};

impl<To: Linear, From: Linear> LinearMap<To, From> {
    /// The diagonal map that takes `from` to `to`. Their arrays pair up, and divide element-wise.
    #[track_caller]
    pub fn from_diagonal(to: &To, from: &From) -> Self {
        let ((rows, numerators), (columns, denominators)) = (flatten(to), flatten(from));
        check_paired("from_diagonal", &rows.types, &columns.types);
        let blocks = apply(numerators.iter().chain(&denominators), |builder, values| {
            let (to, from) = values.split_at(numerators.len());
            diagonal_blocks(builder, &rows.types, &columns.types, |i| {
                to[i].cast(from[i].dtype()) / from[i]
            })
        });
        Self::from_leaves(rows, columns, blocks)
    }

    /// The image of `x`.
    #[track_caller]
    pub fn apply(&self, x: &From) -> To {
        let (x, blocks) = (self.from.leaves_of_vector("apply", x), self.leaves("apply"));
        self.to.raise(apply(blocks.iter().chain(&x), |builder, values| {
            let (blocks, x) = values.split_at(blocks.len());
            let entry = |(i, ty)| {
                contract(builder, &blocks[i * x.len()..], x.iter().copied(), &self.from.types, ty)
            };
            self.to.types.iter().enumerate().map(entry).collect()
        }))
    }

    /// This map after `first`. The operator `*` does the same.
    #[track_caller]
    pub fn compose<X: Linear>(&self, first: &LinearMap<From, X>) -> LinearMap<To, X> {
        self.from.expect("compose", &first.to);
        let (left, right) = (self.leaves("compose"), first.leaves("compose"));
        let (inner, columns) = (&self.from.types, first.from.types.len());
        let blocks = apply(left.iter().chain(&right), |builder, values| {
            let (left, right) = values.split_at(left.len());
            let block = |(at, ty): (usize, Type)| {
                let column = right.iter().copied().skip(at % columns).step_by(columns);
                contract(builder, &left[at / columns * inner.len()..], column, inner, &ty)
            };
            block_types(&self.to.types, &first.from.types).enumerate().map(block).collect()
        });
        LinearMap::from_leaves(self.to.clone(), first.from.clone(), blocks)
    }

    /// The map between the duals, which takes a gradient at `To` to one at `From`.
    #[track_caller]
    pub fn transpose(&self) -> LinearMap<Cotangent<From>, Cotangent<To>> {
        let (rows, columns) = (&self.to.types, &self.from.types);
        let blocks = apply(&self.leaves("transpose"), |_, blocks| {
            let block = |(at, ty): (usize, Type)| {
                let (j, i) = (at / rows.len(), at % rows.len());
                let matrix =
                    blocks[i * columns.len() + j].reshape(&[rows[i].len(), columns[j].len()]);
                matrix.adjoint().reshape(&ty.shape).cast(ty.dtype)
            };
            block_types(columns, rows).enumerate().map(block).collect()
        });
        LinearMap::from_leaves(dual::<From>(&self.from), dual::<To>(&self.to), blocks)
    }

    /// The diagonal, times `x` element-wise, which gives its entries their units.
    #[track_caller]
    pub fn diagonal(&self, x: &From) -> To {
        check_paired("diagonal", &self.to.types, &self.from.types);
        let (x, blocks) = (self.from.leaves_of_vector("diagonal", x), self.leaves("diagonal"));
        self.to.raise(apply(blocks.iter().chain(&x), |_, values| {
            let (blocks, x) = values.split_at(blocks.len());
            let entry = |(i, ty): (usize, &Type)| {
                (diagonal_of(blocks, &self.to.types, i) * x[i]).cast(ty.dtype)
            };
            self.to.types.iter().enumerate().map(entry).collect()
        }))
    }

    /// The `x` whose image is `y`. Rows and columns are first scaled to like sizes, and the result
    /// is refined once, so it matters little that the blocks' units set them far apart.
    ///
    /// # Panics
    /// If the map is not square, or is singular to working precision.
    #[track_caller]
    pub fn solve(&self, y: &To) -> From {
        let (y, blocks) = (self.to.leaves_of_vector("solve", y), self.square_leaves("solve"));
        self.from.raise(apply(blocks.iter().chain(&y), |builder, values| {
            let (blocks, y) = values.split_at(blocks.len());
            let (matrix, one) = (self.matrix(builder, blocks), [Type::new(DType::F64, &[])]);
            let x = equilibrated_solve(
                "solve",
                matrix,
                joined(builder, y, &self.to.types, &one, matrix.dtype()),
            );
            cut(x, &self.from.types, &one)
                .zip(&self.from.types)
                .map(|(x, ty)| x.cast(ty.dtype))
                .collect()
        }))
    }

    /// The map that undoes this one. It is computed, and panics, as [`solve`](Self::solve) does.
    #[track_caller]
    pub fn inverse(&self) -> LinearMap<From, To> {
        let blocks = apply(&self.square_leaves("inverse"), |builder, blocks| {
            let (matrix, positions) = (self.matrix(builder, blocks), builder.iota(self.to.len()));
            let identity = positions.insert_axis(1).equal(positions).cast(matrix.dtype());
            let (rows, columns) = (&self.from.types, &self.to.types);
            let blocks = cut(equilibrated_solve("inverse", matrix, identity), rows, columns);
            blocks.zip(block_types(rows, columns)).map(|(block, ty)| block.cast(ty.dtype)).collect()
        });
        LinearMap::from_leaves(self.from.clone(), self.to.clone(), blocks)
    }

    #[track_caller]
    fn square_leaves(&self, operation: &'static str) -> Vec<Leaf> {
        let (rows, columns) = (self.to.len(), self.from.len());
        if rows != columns {
            wrong_argument(
                operation,
                format!("needs a square map, but this takes {columns} numbers to {rows}"),
            );
        }
        self.leaves(operation)
    }

    /// The whole map, in its [`precision`](Self::precision).
    pub(crate) fn matrix<'b>(&self, builder: &'b Builder, blocks: &[Value<'b>]) -> Value<'b> {
        joined(builder, blocks, &self.to.types, &self.from.types, self.precision())
    }

    /// The greatest among its arrays.
    pub(crate) fn precision(&self) -> DType {
        let single = self.to.types.iter().chain(&self.from.types).all(|ty| ty.dtype == DType::F32);
        if single { DType::F32 } else { DType::F64 }
    }

    #[track_caller]
    fn zip(&self, operation: &'static str, op: Binary, other: &Self) -> Self {
        self.to.expect(operation, &other.to);
        self.from.expect(operation, &other.from);
        let (left, right) = (self.leaves(operation), other.leaves(operation));
        let blocks = apply(left.iter().chain(&right), |_, values| {
            values.iter().zip(&values[left.len()..]).map(|(a, &b)| a.binary(op, b)).collect()
        });
        Self::from_leaves(self.to.clone(), self.from.clone(), blocks)
    }
}

impl<X: Linear> LinearMap<X, X> {
    /// The identity on a space with the structure and shapes of `like`.
    #[track_caller]
    pub fn identity(like: &X) -> Self {
        let (layout, _) = flatten(like);
        let types = &layout.types;
        let blocks = apply([], |builder, _| {
            diagonal_blocks(builder, types, types, |i| builder.full(&types[i], 1.0))
        });
        Self::from_leaves(layout.clone(), layout, blocks)
    }
}

impl<X: Linear> LinearMap<X, Cotangent<X>> {
    /// The covariance of independent errors with these standard deviations.
    #[track_caller]
    pub fn from_deviations(deviations: &X) -> Self {
        let (layout, leaves) = flatten(deviations);
        let blocks = apply(&leaves, |builder, x| {
            diagonal_blocks(builder, &layout.types, &layout.types, |i| x[i] * x[i])
        });
        Self::from_leaves(layout.clone(), dual::<X>(&layout), blocks)
    }

    /// The covariance with these blocks, of a vector with the structure and shapes of `like`. For
    /// one array, that is one matrix.
    #[track_caller]
    pub fn from_covariances(blocks: X::Blocks<Cotangent<X>>, like: &X) -> Self {
        Self::new(blocks, like, &like.dual(&<Array>::zeros([])))
    }

    /// The standard deviations of a covariance: the roots of its diagonal.
    #[track_caller]
    pub fn deviations(&self) -> X {
        check_paired("deviations", &self.to.types, &self.from.types);
        self.to.raise(apply(&self.leaves("deviations"), |_, blocks| {
            (0..self.to.types.len())
                .map(|i| diagonal_of(blocks, &self.to.types, i).sqrt())
                .collect()
        }))
    }
}

fn dual<X: Linear>(layout: &Layout<X::Meta>) -> Layout<<Cotangent<X> as Lower>::Meta> {
    flatten(&layout.zeros::<X>().dual(&<Array>::zeros([]))).0
}

#[track_caller]
pub(crate) fn check_paired(operation: &'static str, to: &[Type], from: &[Type]) {
    let shapes = |types: &[Type]| types.iter().map(|ty| ty.shape.clone()).collect::<Vec<_>>();
    same_structure(operation, "arrays of shapes", &shapes(to), &shapes(from));
}

/// `Σ left[j] · right[j]`, over the axes of `inner[j]`, as an array of type `result`.
fn contract<'b>(
    builder: &'b Builder,
    left: &[Value<'b>],
    right: impl Iterator<Item = Value<'b>>,
    inner: &[Type],
    result: &Type,
) -> Value<'b> {
    let pairs = left.iter().zip(right).zip(inner).filter(|(_, inner)| inner.len() > 0);
    let terms = pairs.map(|((a, b), inner)| {
        let (dtype, terms) =
            (if a.dtype() == b.dtype() { a.dtype() } else { DType::F64 }, inner.len());
        let a = a.cast(dtype).reshape(&[a.ty().len() / terms, terms]);
        let b = b.cast(dtype).reshape(&[terms, b.ty().len() / terms]);
        // A zero entry of a vector contributes nothing, even where a Jacobian is infinite.
        a.matmul(b, true).mark(Mark::Guard, &[]).reshape(&result.shape).cast(result.dtype)
    });
    terms.reduce(|sum, term| sum + term).unwrap_or_else(|| builder.full(result, 0.0))
}

/// The blocks of a diagonal map, whose array `i` has `entries(i)`.
fn diagonal_blocks<'b>(
    builder: &'b Builder,
    to: &[Type],
    from: &[Type],
    entries: impl Fn(usize) -> Value<'b>,
) -> Vec<Value<'b>> {
    let block = |(at, ty): (usize, Type)| match (at / to.len(), at % to.len()) {
        (i, j) if i != j => builder.full(&ty, 0.0),
        (i, _) => entries(i).reshape(&[to[i].len()]).diag().reshape(&ty.shape),
    };
    block_types(to, from).enumerate().map(block).collect()
}

/// The diagonal of block `(i, i)`, shaped as `types[i]`.
fn diagonal_of<'b>(blocks: &[Value<'b>], types: &[Type], i: usize) -> Value<'b> {
    blocks[i * types.len() + i].reshape(&[types[i].len(); 2]).diagonal().reshape(&types[i].shape)
}

/// The blocks as one matrix.
fn joined<'b>(
    builder: &'b Builder,
    blocks: &[Value<'b>],
    to: &[Type],
    from: &[Type],
    dtype: DType,
) -> Value<'b> {
    if blocks.is_empty() {
        return builder.full(
            &Type::new(dtype, &[to, from].map(|types| types.iter().map(Type::len).sum())),
            0.0,
        );
    }
    let row = |(row, blocks): (&Type, &[Value<'b>])| {
        let parts = blocks
            .iter()
            .zip(from)
            .map(|(x, column)| x.cast(dtype).reshape(&[row.len(), column.len()]));
        Value::concat(&parts.collect::<Vec<_>>(), 1)
    };
    Value::concat(&to.iter().zip(blocks.chunks(from.len())).map(row).collect::<Vec<_>>(), 0)
}

/// The inverse of [`joined`].
pub(crate) fn cut<'b>(
    matrix: Value<'b>,
    to: &[Type],
    from: &[Type],
) -> impl Iterator<Item = Value<'b>> {
    with_starts(to).flat_map(move |(top, row)| {
        with_starts(from).map(move |(left, column)| {
            let block = matrix.narrow(0, top, row.len()).narrow(1, left, column.len());
            block.reshape(&block_type(row, column).shape)
        })
    })
}

macro_rules! operators {
    ($($Left:ty),*) => {$(
        operators!(@with $Left, LinearMap<To, From>, LinearMap<From, X>);
        operators!(@with $Left, &LinearMap<To, From>, &LinearMap<From, X>);

        impl<To: Linear, From: Linear> Neg for $Left {
            type Output = LinearMap<To, From>;
            #[track_caller]
            fn neg(self) -> Self::Output {
                map_leaves::<Self::Output>(&self, |block| -block)
            }
        }

        impl<To: Linear, From: Linear> Mul<$Left> for f64 {
            type Output = LinearMap<To, From>;
            #[track_caller]
            fn mul(self, map: $Left) -> Self::Output {
                let (layout, blocks) = flatten::<Self::Output>(&map);
                layout.raise(scale_leaves("mul", Binary::Mul, &blocks, &self))
            }
        }
    )*};
    (@with $Left:ty, $Same:ty, $First:ty) => {
        operators!(@zip $Left, $Same, Add add);
        operators!(@zip $Left, $Same, Sub sub);

        impl<To: Linear, From: Linear, X: Linear> Mul<$First> for $Left {
            type Output = LinearMap<To, X>;
            #[track_caller]
            fn mul(self, first: $First) -> Self::Output {
                self.compose(&first)
            }
        }
    };
    (@zip $Left:ty, $Right:ty, $op:ident $method:ident) => {
        impl<To: Linear, From: Linear> $op<$Right> for $Left {
            type Output = LinearMap<To, From>;
            #[track_caller]
            fn $method(self, other: $Right) -> Self::Output {
                self.zip(stringify!($method), Binary::$op, &other)
            }
        }
    };
}
operators!(LinearMap<To, From>, &LinearMap<To, From>);
