//! nalgebra's matrices, points and unit quaternions. A matrix whose type has one column is an array with one axis.

use super::twin::{Separate, Twin, Value, twins};
use crate::array::foreign::{ArrayOf, both_ways, from_foreign, to_foreign};
use crate::array::{Array, Float, ForeignElement};
use crate::types::Rotation;
use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, Matrix, OMatrix, Point, Quaternion, RawStorage, SVector};
use nalgebra::{Scalar, UnitQuaternion};

fn is_vector<Columns: Dim>() -> bool {
    Columns::try_to_usize() == Some(1)
}

both_ways! {
    [C: ForeignElement, Rows: Dim, Columns: Dim, S: RawStorage<C, Rows, Columns>] Matrix<C, Rows, Columns, S>, ArrayOf<C>,
    from: |matrix| {
        let (rows, columns) = matrix.shape();
        let elements = (0..rows * columns).map(|i| &matrix[(i / columns, i % columns)]);
        from_foreign(&[rows, columns][..if is_vector::<Columns>() { 1 } else { 2 }], elements)
    },
}

impl<C: ForeignElement + Scalar, Rows: Dim, Columns: Dim> From<&ArrayOf<C>>
    for OMatrix<C, Rows, Columns>
where
    DefaultAllocator: Allocator<Rows, Columns>,
{
    #[track_caller]
    fn from(array: &ArrayOf<C>) -> Self {
        let lengths = [Rows::try_to_usize(), Columns::try_to_usize()];
        let elements = to_foreign(array, &lengths[..if is_vector::<Columns>() { 1 } else { 2 }]);
        let (rows, columns) = (array.shape()[0], array.shape().get(1).copied().unwrap_or(1));
        Self::from_row_slice_generic(
            Rows::from_usize(rows),
            Columns::from_usize(columns),
            &elements,
        )
    }
}

impl<C: ForeignElement + Scalar, Rows: Dim, Columns: Dim> From<ArrayOf<C>>
    for OMatrix<C, Rows, Columns>
where
    DefaultAllocator: Allocator<Rows, Columns>,
{
    #[track_caller]
    fn from(array: ArrayOf<C>) -> Self {
        Self::from(&array)
    }
}

impl<C: ForeignElement + Scalar, Rows: Dim, Columns: Dim> Twin for OMatrix<C, Rows, Columns>
where
    DefaultAllocator: Allocator<Rows, Columns>,
    ArrayOf<C>: Value,
{
    type Twin = ArrayOf<C>;
    type Lists = Separate;

    fn twin(&self) -> Self::Twin {
        self.into()
    }

    fn from_twin(twin: &Self::Twin) -> Self {
        twin.into()
    }
}

both_ways! {
    [F: Float + Scalar, const N: usize] Point<F, N>, Array<F>,
    from: |point| Self::from(&point.coords),
    into: |array| SVector::<F, N>::from(array).into(),
}

both_ways! {
    [F: Float + Scalar] UnitQuaternion<F>, Rotation<F>,
    from: |rotation| {
        let [i, j, k, w] = rotation.as_ref().coords.data.0[0];
        Self::from_quaternion(&Array::from([w, i, j, k]))
    },
    into: |rotation| {
        let [w, i, j, k] = SVector::<F, 4>::from(rotation.quaternion()).data.0[0];
        Self::new_unchecked(Quaternion::new(w, i, j, k))
    },
}

twins! {
    [F: Float + Scalar, const N: usize] Point<F, N> => Array<F>, Separate, |point| point.into(), |twin| twin.into();
    [F: Float + Scalar] UnitQuaternion<F> => Rotation<F>, Separate, |rotation| rotation.into(), |twin| twin.into();
}
