//! Gathers, scatters, sorts and searches.

use crate::harness::{Random, check, compiled_devices, on_every_device};
use covector::units::*;
use covector::*;

#[test]
fn indices_of_any_shape_along_any_axis() {
    on_every_device(|| {
        let (x, indices) = (<Array>::arange(20).reshape([2, 10]), Array::from([[9, 0], [-1, 3]]));
        let taken = x.take(1, &indices);
        assert_eq!(taken.shape(), [2, 2, 2]);
        check(&taken, &[9.0, 0.0, 9.0, 3.0, 19.0, 10.0, 19.0, 13.0]);
        check(&x.take_along_axis(1, &indices), &[9.0, 0.0, 19.0, 13.0]);
        check(
            &vmap(|(row, own)| row.take(0, own), &(x.clone(), indices.clone())),
            &[9.0, 0.0, 19.0, 13.0],
        );
        check(&vmap(|own| x.take(1, own), &indices), &[9.0, 0.0, 19.0, 10.0, 9.0, 3.0, 19.0, 13.0]);
        assert_eq!(x.take(0, &Array::<i64>::zeros([0])).shape(), [0, 10]);
        assert_eq!(x.less(10.0).take(0, &Array::scalar(1)).to_vec(), [false; 10]);
    });
}

/// The sizes are on either side of where a scatter starts to sort, and a sort starts to merge.
#[test]
fn scatters_and_sorts_match_plain_loops() {
    let mut random = Random(5);
    for (count, length) in [(1, 9), (32, 5), (33, 3000), (1025, 700)] {
        let indices: Vec<_> = (0..2 * count).map(|_| (random.bits() % length) as i32).collect();
        let (mut sums, mut order) = (vec![0.0; 2 * length as usize], Vec::new());
        for (row, own) in indices.chunks(count).enumerate() {
            own.iter()
                .zip(1..)
                .for_each(|(&at, x)| sums[row * length as usize + at as usize] += f64::from(x));
            let mut positions: Vec<_> = (0..count as i64).collect();
            positions.sort_by_key(|&i| own[i as usize]);
            order.extend(positions);
        }
        let indices = Array::from_vec([2, count], indices);
        on_every_device(|| {
            let spread = |own: &Array<i32>| {
                <Array>::zeros([length as usize]).scatter_add(0, own, Array::arange(count) + 1.0)
            };
            assert_eq!(vmap(spread, &indices).to_vec(), sums);
            assert_eq!(indices.transpose().argsort(0).transpose().to_vec(), order);
        });
    }
}

#[test]
fn nan_sorts_last_and_zeros_are_equal() {
    on_every_device(|| {
        for filler in [0, 50] {
            let x = concat(
                0,
                [
                    Array::from([f64::NAN, 0.0, f64::INFINITY, -0.0, -f64::NAN, -1.0]),
                    Array::ones([filler]),
                ],
            );
            let order = x.argsort(0).to_vec();
            assert_eq!([&order[..3], &order[3 + filler..]].concat(), [5, 1, 3, 2, 0, 4]);
        }
    });
}

#[test]
fn indices_never_pass_through_floats() {
    let at = (1 << 24) + 1;
    for device in compiled_devices() {
        with_device(device, || {
            let x = Array::<f32>::zeros([at as usize + 2]).scatter_add(0, &Array::scalar(at), 3.0);
            assert_eq!((x.argmax().item(), x.take(0, &x.argmax()).item()), (at, 3.0));
            let gradient = grad(|x| x.take(0, &x.argmax()), &x);
            assert_eq!(
                (gradient.slice(s![-3..]).to_vec(), gradient.sum().item()),
                (vec![0.0, 1.0, 0.0], 1.0)
            );
        });
    }
}

#[test]
fn searching_and_interpolating() {
    on_every_device(|| {
        let (knots, at) = (
            Array::from([1.0, 2.0, 2.0, 4.0]) * S,
            Array::from([0.0, 1.0, 1.5, 2.0, 4.0, 9.0, f64::NAN]) * S,
        );
        assert_eq!(knots.searchsorted(&at).to_vec(), [0, 0, 1, 1, 3, 4, 4]);
        assert_eq!(knots.searchsorted_right(&at).to_vec(), [0, 1, 1, 3, 4, 4, 4]);
        assert_eq!(Time::zeros([0]).searchsorted(1.0 * S).item(), 0);

        let heights = Array::from([10.0, 20.0, 0.0, 6.0]) * M;
        check(&at.interp(&knots, &heights), &[10.0, 10.0, 15.0, 0.0, 6.0, 6.0, f64::NAN]);
        let speeds: Velocity = grad(|at| at.interp(&knots, &heights).sum(), at.slice(s![..6]));
        check(&speeds, &[0.0, 10.0, 10.0, 3.0, 3.0, 0.0]);
        check(
            &at.slice(s![..3]).interp(&knots.slice(s![..1]), &heights.slice(s![..1])),
            &[10.0; 3],
        );
        let rows = Array::from([[0.0, 1.0], [2.0, f64::INFINITY]]);
        check(
            &Array::from([0.0, 0.75]).interp(&Array::arange(2), &rows),
            &[0.0, 1.0, 1.5, f64::INFINITY],
        );
    });
}

#[test]
fn a_table_is_read_inside_a_loop_of_one_kernel() {
    let (knots, slopes) = (<Array>::arange(100), <Array>::arange(100) * -0.5);
    for device in compiled_devices() {
        let halve = jit(|x: &Array| iterate(|x| (x + x.interp(&knots, &slopes), ()), x, 50).0);
        let (end, usage) = with_device(device, || measure(|| halve(&Array::from(vec![64.0; 20]))));
        assert_eq!(end.to_vec(), [2_f64.powi(-44); 20]);
        assert!(usage.cpu_kernels + usage.dispatches < 10, "{usage:?}");
    }
}

#[test]
fn an_empty_result_needs_no_index_on_any_device() {
    let (none, far) = (<Array>::zeros([0, 3]), Array::from([7]));
    on_every_device(|| {
        assert_eq!(none.take(1, &far).shape(), [0, 1]);
        assert_eq!(none.scatter_add(1, &far, 1.0).shape(), [0, 3]);
    });
}
