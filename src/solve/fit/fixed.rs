//! Holding the parameters that `fix` selects.

use super::NAME;
use crate::error::Site;
use crate::hi::{HiType, flatten, numbers, tangent_layout};
use crate::solve::space::{columns, jacobian, max_norm, refuse};

/// A function that selects parameters, with the type of its result erased.
pub(super) trait Selector<X> {
    /// Clears the flag in `free` of each parameter that it depends on at the `start`.
    fn hold(&self, start: &X, free: &mut [bool], at: Site);

    /// Refuses a fit in which the free parameters have moved the selection after all.
    ///
    /// The height of a level pose depends on one number of its twist, but on others too once it tilts.
    fn check_held(&self, start: &X, end: &X, at: Site);
}

impl<X: HiType, Y: HiType, F: Fn(&X) -> Y> Selector<X> for F {
    fn hold(&self, start: &X, free: &mut [bool], at: Site) {
        let columns = columns(&jacobian(NAME, self, start), tangent_layout(start).len(), at);
        let selected = columns.first().map_or(0, Vec::len);
        let is_used = |&j: &usize| columns[j].iter().any(|&slope| slope != 0.0);
        let held = Vec::from_iter((0..free.len()).filter(is_used));
        if held.is_empty() || held.len() > selected {
            let problem = format!(
                "needs a function that returns parameters as they are, but its {selected} numbers \
                 depend on {} of them",
                held.len()
            );
            refuse("fix", at, problem);
        }
        held.into_iter().for_each(|j| free[j] = false);
    }

    fn check_held(&self, start: &X, end: &X, at: Site) {
        let (before, after) = (self(start), self(end));
        let arrays = numbers(&before, at).into_iter().zip(numbers(&after, at));
        for ((before, after), ty) in arrays.zip(flatten(&before).0.types) {
            // A step of zero may still round, as when it scales a quaternion to unit length.
            let largest = max_norm(&before);
            let rounding = if ty.dtype.is_float() { ty.dtype.epsilon().powf(0.75) } else { 0.0 };
            let has_moved = |(old, new): &(f64, f64)| (new - old).abs() > rounding * largest;
            if let Some((old, new)) = before.into_iter().zip(after).find(has_moved) {
                let problem = format!(
                    "cannot hold what it selects: steps in the other parameters moved it from {old} \
                     to {new}; select a whole field, or make this a parameter by itself"
                );
                refuse("fix", at, problem);
            }
        }
    }
}
