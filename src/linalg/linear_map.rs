//! Factorisations of linear maps, whose blocks have different units.

use crate::array::Array;
use crate::error::wrong_argument;
use crate::hi::{Cotangent, Layout, Linear, LinearMap, Scaled, check_paired, cut, flatten};
use crate::ir::{DType, Solve, Spectrum, Type, Value};
use crate::random::Key;
use crate::run::{Leaf, apply};
use crate::unit::{Inverse, Named, Product, Unit};
use crate::units::Second;

impl<X: Linear> LinearMap<X, Cotangent<X>> {
    /// The lower triangular map `L` for which `L·Lᵀ` is this covariance. It takes a vector of independent
    /// numbers of variance 1 to an `X`.
    ///
    /// # Panics
    /// As [`Array::cholesky`] does, and if the map is empty.
    #[track_caller]
    pub fn cholesky(&self) -> LinearMap<X, Array> {
        let (to, blocks) = (self.range(), self.symmetric_leaves("cholesky"));
        let from = flatten(&<Array>::zeros([to.len()])).0;
        let blocks = apply(&blocks, |builder, blocks| {
            let lower = self.matrix(builder, blocks).cholesky("cholesky", 1).cast(DType::F64);
            cut(lower, &to.types, &from.types).collect()
        });
        LinearMap::from_leaves(to.clone(), from, blocks)
    }

    /// A normal draw with a mean of zero and this covariance. For many, `vmap` over
    /// [`Key::split_stacked`], which factors once. It panics as [`cholesky`](Self::cholesky) does.
    ///
    /// ```
    /// use covector::units::{Length, M, S, Time};
    /// use covector::{Covariance, Key, vmap};
    ///
    /// let covariance = Covariance::<(Length, Time)>::from_deviations(&(2.0 * M, 0.5 * S));
    /// let (lengths, times) = vmap(|key| covariance.draw(key), &Key::new(1).split_stacked(10_000));
    /// assert_eq!(format!("{:.1}, {:.1}", lengths.std(), times.std()), "2.0 m, 0.5 s");
    /// ```
    #[track_caller]
    pub fn draw(&self, key: &Key) -> X {
        let (to, blocks) = (self.range(), self.symmetric_leaves("draw"));
        let white = match self.precision() {
            DType::F32 => key.normal::<f32>([to.len(), 1]).leaf().clone(),
            _ => key.normal::<f64>([to.len(), 1]).leaf().clone(),
        };
        to.raise(apply([&white].into_iter().chain(&blocks), |builder, x| {
            let lower = self.matrix(builder, &x[1..]).cholesky("draw", 1);
            in_arrays(lower.matmul(x[0], false), to, &[])
        }))
    }

    /// The matrix of correlation coefficients, with a row and a column for each number of an `X`, in order.
    #[track_caller]
    pub fn correlations(&self) -> Array {
        Array::from_leaf(
            apply(&self.symmetric_leaves("correlations"), |builder, blocks| {
                let covariance = self.matrix(builder, blocks);
                let deviations = covariance.diagonal().sqrt();
                vec![(covariance / deviations.as_row() / deviations.as_column()).cast(DType::F64)]
            })
            .remove(0),
        )
    }
}

impl<G: Linear, X: Linear> LinearMap<G, X> {
    /// The generalised eigenproblem `self·x = λ·metric·x`, for symmetric maps and a positive definite `metric`.
    /// The eigenvalues have the dimension of the unit that is given, which must be that of `self` over `metric`.
    ///
    /// It gives the eigenvalues in increasing order, and the eigenvectors stacked along a leading axis. In SI
    /// units, each has `xᵀ·metric·x = 1`. Derivatives are as in [`Eigh`](super::Eigh).
    ///
    /// # Panics
    /// If the maps are empty or not finite, or `metric` is not positive definite.
    #[track_caller]
    pub fn eigh<V: Unit>(
        &self,
        metric: &LinearMap<Scaled<G, Inverse<V>>, X>,
        _unit: Named<V>,
    ) -> (Array<f64, V>, X) {
        self.against("eigh", metric)
    }

    /// The small oscillations about an equilibrium: the squares of their angular frequencies, and their shapes.
    ///
    /// This map is the Hessian of the potential energy, and `mass` that of the kinetic energy by the
    /// velocities. The rest is as in [`eigh`](Self::eigh).
    ///
    /// ```
    /// use covector::units::*;
    /// use covector::{Array, hessian};
    ///
    /// // A mass that hangs on a spring, and swings.
    /// let (mass, length) = (2.0 * KG, 0.5 * M);
    /// let potential = |(stretch, angle): &(Length, Array)| {
    ///     4.0 * NEWTON / M * stretch.square() - &mass * constants::STANDARD_GRAVITY * &length * angle.cos()
    /// };
    /// let kinetic = |(speed, spin): &(Velocity, Frequency)| 0.5 * &mass * (speed.square() + (spin * &length).square());
    ///
    /// let stiffness = hessian(potential, &(0.0 * M, Array::scalar(0.0)));
    /// let (squares, (stretches, _)) = stiffness.normal_modes(&hessian(kinetic, &(0.0 * M / S, 0.0 / S)));
    /// assert_eq!(format!("{:.2}", squares.sqrt() * S), "[2.00, 4.43]");
    /// assert_eq!(format!("{:.2}", stretches.abs()), "[0.71, 0.00] m");
    /// ```
    #[track_caller]
    pub fn normal_modes(
        &self,
        mass: &LinearMap<Scaled<G, Second>, Scaled<X, Inverse<Second>>>,
    ) -> (Array<f64, Inverse<Product<Second, Second>>>, X) {
        self.against("normal_modes", mass)
    }

    /// With `metric = L·Lᵀ`, the eigenvectors are `L⁻ᵀ` times those of `L⁻¹·self·L⁻ᵀ`, whose entries have one unit.
    #[track_caller]
    fn against<V: Unit, H: Linear, Y: Linear>(
        &self,
        operation: &'static str,
        metric: &LinearMap<H, Y>,
    ) -> (Array<f64, V>, X) {
        let (own, other) = (self.symmetric_leaves(operation), metric.symmetric_leaves(operation));
        check_paired(operation, &self.domain().types, &metric.domain().types);
        let mut results = apply(own.iter().chain(&other), |builder, blocks| {
            let matrix = self.matrix(builder, &blocks[..own.len()]);
            let lower = metric.matrix(builder, &blocks[own.len()..]).cast(matrix.dtype());
            let lower = lower.cholesky(operation, 1);
            let whitened = lower.solve(lower.solve(matrix, Solve::LOWER).adjoint(), Solve::LOWER);
            let Spectrum { values, left, .. } = whitened.eigh(operation);
            let vectors = lower.solve(left, Solve::LOWER.transpose());
            let vectors = in_arrays(vectors, self.domain(), &[self.domain().len()]);
            [vectors, vec![values.cast(DType::F64)]].concat()
        });
        (Array::from_leaf(results.pop().expect("the eigenvalues")), self.domain().raise(results))
    }

    /// The blocks of a map that could be symmetric, and is not empty.
    #[track_caller]
    fn symmetric_leaves(&self, operation: &'static str) -> Vec<Leaf> {
        check_paired(operation, &self.range().types, &self.domain().types);
        if self.domain().len() == 0 {
            wrong_argument(operation, "got a map that is empty");
        }
        self.leaves(operation)
    }
}

/// The arrays of the vectors that are the `columns` of a matrix, stacked along leading axes of this `shape`.
fn in_arrays<'b, M>(columns: Value<'b>, space: &Layout<M>, shape: &[usize]) -> Vec<Value<'b>> {
    let stack = [Type::new(columns.dtype(), shape)];
    let arrays = cut(columns.adjoint(), &stack, &space.types).zip(&space.types);
    arrays.map(|(array, ty)| array.cast(ty.dtype)).collect()
}
