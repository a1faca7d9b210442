//! ndarray's arrays and dimensioned's quantities.

use crate::harness::failure;
use covector::dimensioned::si::{self, SI};
use covector::ndarray::{Array1, Array2, ArrayD, array};
use covector::typenum::{P14, Z0, tarr};
use covector::units::*;
use covector::{Array, Complex, grad, tree};

#[test]
fn arrays_of_quantities_convert_both_ways() {
    let lengths: Length = Array::from([[1.0, 2.0], [3.0, 4.0]]) * M;
    let inside = array![[1.0, 2.0], [3.0, 4.0]].mapv(si::Meter::new);
    let outside = si::Meter::new(array![[1.0, 2.0], [3.0, 4.0]]);
    assert_eq!(Array::from(&inside), lengths);
    assert_eq!(Array::from(&outside), lengths);
    assert_eq!(Array::from(inside.t()), lengths.transpose());
    assert_eq!(Array2::<si::Meter<f64>>::from(&lengths), inside);
    assert_eq!(si::Meter::<Array2<f64>>::from(&lengths), outside);
    assert_eq!(ArrayD::<f64>::from(lengths.value_in(CM)).sum(), 1000.0);
    let message = failure(|| Array1::<si::Meter<f64>>::from(&lengths));
    assert!(message.contains("[2, 2]") && message.contains("the shape [_]"), "{message}");
}

#[test]
fn an_ndarray_is_an_operand_on_either_side() {
    let (plain, times) = (array![1.0, 2.0], array![2.0 * si::S, 4.0 * si::S]);
    let x = Array::from([6.0, 8.0]) * M;
    assert_eq!((&x * &plain).to_string(), "[6, 16] m");
    assert_eq!((&plain * &x).to_string(), "[6, 16] m");
    assert_eq!((&x / times.view()).to_string(), "[3, 2] m/s");
    assert_eq!((times.clone() / &x).shape(), [2]);
    assert_eq!((&x - si::Meter::new(plain.clone())).to_string(), "[5, 6] m");
    assert_eq!(x.matmul(&plain).to_string(), "22 m");
    assert_eq!(grad(|x| (x * &times).sum(), &x).to_string(), "[2, 4] s");
    assert_eq!((Complex::from(x.clone()) * &plain).re(), &(&x * &plain));
    assert_eq!(tree! { [2]; "x": x } * &plain, tree! { [2]; "x": Array::from([6.0, 16.0]) * M });
    assert_eq!(Array::from([1, 2]) + array![10, 20], Array::from([11, 22]));
}

#[test]
fn generic_code_names_the_unit_of_typenum_exponents() {
    fn doubled<T: Dimensions>(x: SI<f64, T>) -> Array<f64, UnitOf<T>> {
        2.0 * Array::from(x)
    }
    type InMetres<N> = tarr![N, Z0, Z0, Z0, Z0, Z0, Z0];
    fn metres<N: Exponent>() -> Array<f64, UnitOf<InMetres<N>>> {
        1.0 * Named::SI
    }
    let force: Array<f64, UnitOf<si::Newton<f64>>> = doubled(3.0 * si::N);
    assert_eq!(force, 6.0 * NEWTON);
    assert_eq!(metres::<P14>(), (1.0 * M).powi::<14>());
}
