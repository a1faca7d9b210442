//! Programs that a pass is prone to get wrong, with their exact answers and the usual thresholds.

use super::on_every_device;
use crate::*;

#[test]
fn a_loop_adds_a_captured_term_on_every_step() {
    on_every_device(|| {
        let (rows, c) = (Array::from([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]), Array::scalar(100.0));
        let total = |c: &Array, term: fn(Array, &Array) -> Array| {
            fold(|total: &Array, row: &Array| total + term(row.sum(), c), Array::scalar(0.0), &rows)
        };
        assert_eq!(total(&c, |sum, _| sum + 100.0).item(), 321.0);
        assert_eq!(total(&c, |sum, c| c - sum * 2.0).item(), 258.0);
        assert_eq!(total(&c, |sum, c| (sum + c) * c).item(), 32_100.0);
        assert_eq!(total(&c, |sum, c| (sum + c) / 4.0 + c * c).item(), 30_080.25);
        let (value, slope) = value_and_grad(|c| total(c, |sum, c| sum + c), &c);
        assert_eq!((value.item(), slope.item()), (321.0, 3.0));
    });
}

#[test]
fn the_rows_of_a_loop_of_one_step_are_both_returned_and_used() {
    on_every_device(|| {
        let each = |x: &Array| {
            let levels = scan(|level: &Array, x: &Array| level * 0.5 + x, Array::scalar(0.0), x);
            (levels.sum() * 2.0, levels)
        };
        let (doubled, levels) = vmap(each, &Array::from([[2.0]]));
        assert_eq!((doubled.to_vec(), levels.to_vec()), (vec![4.0], vec![2.0]));
    });
}
