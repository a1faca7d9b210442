//! Associative functions, over whole axes and over segments.

use crate::harness::{Random, check, failure, on_every_device};
use covector::units::*;
use covector::*;

/// `x ↦ gain·x + offset`.
#[derive(HiType)]
struct Affine {
    gain: Array,
    offset: Length,
}

fn then(a: &Affine, b: &Affine) -> Affine {
    Affine { gain: &b.gain * &a.gain, offset: &b.gain * &a.offset + &b.offset }
}

/// Maps that append a digit, so that an offset spells out what was combined, in order.
fn digits(values: Array) -> Affine {
    Affine { gain: Array::full(values.shape(), 10.0), offset: values * M }
}

fn identity() -> Affine {
    Affine { gain: Array::scalar(1.0), offset: 0.0 * M }
}

#[test]
fn operands_keep_their_order_from_either_end() {
    on_every_device(|| {
        let xs = digits(Array::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
        let (rows, back) = (Along::axis(1), Along::axis(1).reversed());
        for start in [None, Some(&identity())] {
            check(&reduce(then, start, &xs).offset, &[14.0, 25.0, 36.0]);
            check(&back.reduce(then, start, &xs).offset, &[123.0, 456.0]);
            check(
                &rows.associative_scan(then, start, &xs).offset,
                &[1.0, 12.0, 123.0, 4.0, 45.0, 456.0],
            );
            check(
                &back.associative_scan(then, start, &xs).offset,
                &[123.0, 23.0, 3.0, 456.0, 56.0, 6.0],
            );
        }
        check(
            &back.exclusive().associative_scan(then, &identity(), &xs).offset,
            &[23.0, 3.0, 0.0, 56.0, 6.0, 0.0],
        );
        check(&rows.exclusive().associative_scan(then, None, &xs).offset, &[1.0, 12.0, 4.0, 45.0]);
        let none = digits(Array::zeros([0, 2]));
        check(&reduce(then, &identity(), &none).gain, &[1.0, 1.0]);
        assert_eq!(grad(|xs| reduce(then, &identity(), xs).gain.sum(), &none).gain.shape(), [0, 2]);
    });
}

#[test]
fn segments_by_lengths_and_by_ids_in_any_order() {
    on_every_device(|| {
        let (xs, back) =
            (digits(Array::from([1.0, 2.0, 3.0, 4.0, 5.0])), Along::axis(0).reversed());
        let lengths = Segments::from_lengths(&Array::from([0, 2, 0, 3, 0]));
        check(
            &segment_reduce(then, &identity(), &xs, &lengths).offset,
            &[0.0, 12.0, 0.0, 345.0, 0.0],
        );
        check(
            &back.segment_reduce(then, &identity(), &xs, &lengths).gain,
            &[1.0, 100.0, 1.0, 1000.0, 1.0],
        );
        check(&segment_scan(then, None, &xs, &lengths).offset, &[1.0, 12.0, 3.0, 34.0, 345.0]);

        let ids = Segments::from_ids(&Array::from([1_i64, 0, 1, 1, 0]), 2);
        check(&segment_reduce(then, None, &xs, &ids).offset, &[25.0, 134.0]);
        check(&back.segment_scan(then, None, &xs, &ids).offset, &[134.0, 25.0, 34.0, 4.0, 5.0]);
        let before = Along::axis(0).exclusive().segment_scan(then, &identity(), &xs, &ids);
        check(&before.offset, &[0.0, 0.0, 1.0, 13.0, 2.0]);
        let slopes = grad(|xs| segment_reduce(then, None, xs, &ids).offset.sum(), &xs);
        check(&slopes.offset, &[100.0, 10.0, 10.0, 1.0, 1.0]);

        let empty = Segments::from_lengths(&Array::from([0, 0]));
        check(
            &segment_reduce(then, &identity(), &digits(Array::zeros([0])), &empty).gain,
            &[1.0, 1.0],
        );
    });
}

#[test]
fn segments_are_data() {
    on_every_device(|| {
        let xs = Array::from([1.0, 2.0, 4.0]);
        let totals = |ids: &Array<i32>| {
            segment_reduce(|a, b| a + b, &Array::scalar(0.0), &xs, &Segments::from_ids(ids, 2))
        };
        check(&vmap(totals, &Array::from([[0, 0, 1], [1, 0, 1]])), &[3.0, 4.0, 2.0, 5.0]);
        let peaks =
            jit(|segments: &Segments| segment_reduce(|a, b| a.maximum(b), None, &xs, segments));
        check(&peaks(&Segments::from_lengths(&Array::from([1, 2]))), &[1.0, 4.0]);
        let (again, usage) = measure(|| peaks(&Segments::from_lengths(&Array::from([2, 1]))));
        assert_eq!((again.to_vec(), usage.compilations), (vec![2.0, 4.0], 0));
    });
}

#[test]
fn a_tie_goes_to_the_operand_that_the_function_prefers() {
    let ties = Array::from([1.0, 5.0, 5.0]);
    on_every_device(|| {
        for along in [Along::axis(0), Along::axis(0).reversed()] {
            check(&grad(|x| along.reduce(|a, b| a.maximum(b), None, x), &ties), &[0.0, 1.0, 0.0]);
            check(&grad(|x| along.reduce(|a, b| b.maximum(a), None, x), &ties), &[0.0, 0.0, 1.0]);
        }
    });
}

#[test]
fn associativity_is_checked() {
    let maps = Affine {
        gain: Random(1).array(&[9], -2.0, 2.0),
        offset: Random(2).array(&[9], -1e-20, 1e-20) * M,
    };
    assert_eq!(check_associative(then, &maps), Ok(()));
    assert_eq!(
        check_associative(
            |a, b| a.matmul(b),
            &Random(3).array(&[5, 2, 2], -1.0, 1.0).cast::<f32>()
        ),
        Ok(())
    );
    assert_eq!(check_associative(|a, b| a + b, &Array::from([1e10, -1e10, 1e-5])), Ok(()));

    let wrong = |a: &Affine, b: &Affine| Affine {
        gain: &a.gain * &b.gain,
        offset: &a.gain * &a.offset + &b.offset,
    };
    let message = check_associative(wrong, &maps).unwrap_err().to_string();
    assert!(message.contains("element 0 of array 1 is"), "{message}");
    assert!(check_associative(|a, b| a - b, &Array::from([1_i64 << 60, 1])).is_err());
    let lopsided = |a: &Array, b: &Array| a + b * Array::from([1.0, -1.0]);
    assert!(check_associative(lopsided, &Array::from([[1e9, 1.0], [2e9, 2.0]])).is_err());
    assert!(
        failure(|| check_associative(|a, b| a + b, &Array::from([1.0]))).contains("at least two")
    );
}

#[test]
fn a_pair_from_two_segments_raises_no_error() {
    let (table, lengths) =
        (Array::<i32>::arange(4), Segments::from_lengths(&Array::from([1, 2, 1])));
    on_every_device(|| {
        let sums = segment_scan(
            |a, b| table.take(0, &(a + b)),
            None,
            &Array::from([3, 1, 2, 3]),
            &lengths,
        );
        assert_eq!(sums.to_vec(), [3, 1, 3, 3]);
    });
}
