//! Where a loop runs: along which axis, and from which end.

use crate::array::AxisIndex;
use crate::error::{wrong_argument, wrong_shape};
use crate::hi::{Lower, flatten, name_of, shared_axis};
use crate::ir::Value;
use crate::run::Leaf;

/// The axis and direction of a fold or a scan. Each of them is also a method of this.
///
/// The plain functions run along axis 0 from its start, and their scans are inclusive. Results stay
/// in the order of the input, and a scan's results run along the same axis.
///
/// ```
/// use covector::{Along, Array};
///
/// let xs = Array::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
/// let later = Along::axis(1).reversed().exclusive().scan(|sum, x| sum + x, &<Array>::zeros([2]), &xs);
/// assert_eq!(later.to_vec(), [5.0, 3.0, 0.0, 11.0, 6.0, 0.0]);
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Along {
    /// It is negative until [`within`](Self::within) has seen the arrays.
    axis: isize,
    pub(super) reverse: bool,
    pub(super) exclusive: bool,
    pub(super) parallel: bool,
}

impl Along {
    /// Along this axis of every array. A negative one counts back from any features, as in
    /// [`Arrange`](crate::Arrange).
    pub fn axis(axis: impl AxisIndex) -> Self {
        Self { axis: axis.signed(), ..Self::default() }
    }

    /// The same, with its axis counted from the front of the arrays of `xs`.
    #[track_caller]
    pub(super) fn within(self, operation: &'static str, xs: &impl Lower) -> Self {
        Self { axis: shared_axis(operation, xs, self.axis, 0) as isize, ..self }
    }

    pub(super) fn position(self) -> usize {
        self.axis.try_into().expect("`within` comes first")
    }

    /// From the last element to the first.
    #[must_use]
    pub fn reversed(self) -> Self {
        Self { reverse: true, ..self }
    }

    /// A scan gives the carry before each element, instead of after it.
    ///
    /// A scan that starts from its first element has no carry before that, so it is one shorter.
    #[must_use]
    pub fn exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    /// A fold or a scan of any function runs in parallel, and so do its derivatives.
    ///
    /// Chunks of rows run side by side from guessed starts, which Newton's method mends until each chunk
    /// starts where the one before it ends, to within rounding. So the last digits may differ from those
    /// of the loop in order. A loop that does not settle, as a chaotic one, goes on in order. So does a short
    /// one, and one whose carry holds integers or more than eight numbers in each lane.
    ///
    /// It changes nothing for the operations that take an associative function.
    ///
    /// ```
    /// use covector::{Along, Array, fold};
    ///
    /// let step = |c: &Array, x: &Array| c + 1e-4 * (x - c).tanh();
    /// let (first, xs) = (Array::scalar(0.0), Array::linspace(0.0, 3.0, 50_000));
    /// let last = Along::axis(0).in_parallel().fold(step, &first, &xs);
    /// assert!((last - fold(step, &first, &xs)).abs().item() < 1e-12);
    /// ```
    #[must_use]
    pub fn in_parallel(self) -> Self {
        Self { parallel: true, ..self }
    }

    /// For a loop that lists no carries.
    #[track_caller]
    pub(super) fn refuse_exclusive(self, operation: &'static str) {
        if self.exclusive {
            wrong_argument(
                operation,
                "cannot be `exclusive`, which is for scans that return their carries",
            );
        }
    }

    /// The element that a loop meets first, and the others.
    pub(super) fn split_first(self, rows: Value) -> (Value, Value) {
        let others = rows.shape()[0] - 1;
        (
            rows.row(if self.reverse { others } else { 0 }),
            rows.narrow(0, usize::from(!self.reverse), others),
        )
    }

    /// The inverse of [`split_first`](Self::split_first).
    pub(super) fn join_first<'b>(self, first: Value<'b>, others: Value<'b>) -> Value<'b> {
        let first = first.insert_axis(0);
        Value::concat(&if self.reverse { [others, first] } else { [first, others] }, 0)
    }

    pub(super) fn to_front<'b>(self, arrays: &[Value<'b>]) -> Vec<Value<'b>> {
        arrays.iter().map(|x| x.move_axis(self.position(), 0)).collect()
    }

    pub(super) fn to_place<'b>(self, arrays: &[Value<'b>]) -> Vec<Value<'b>> {
        arrays.iter().map(|x| x.move_axis(0, self.position())).collect()
    }

    /// The length of the axis, which must have a first element to start from.
    #[track_caller]
    pub(super) fn nonempty_length(
        self,
        operation: &'static str,
        xs: &impl Lower,
        remedy: &str,
    ) -> usize {
        match common_length(operation, xs, self.position()) {
            0 => wrong_shape(
                operation,
                &[flatten(xs).1[0].shape()],
                format!("there is no first element to start from; {remedy}"),
            ),
            length => length,
        }
    }
}

/// The length of an axis, which all arrays of `xs` must share.
#[track_caller]
pub(crate) fn common_length(operation: &'static str, xs: &impl Lower, axis: usize) -> usize {
    shared_length(operation, &flatten(xs).1, axis, &|position| name_of(xs, position))
}

#[track_caller]
fn shared_length(
    operation: &'static str,
    leaves: &[Leaf],
    axis: usize,
    name: &dyn Fn(usize) -> Option<String>,
) -> usize {
    let Some(first) = leaves.first().map(Leaf::shape) else {
        wrong_argument(operation, "needs at least one array to run along")
    };
    let keys = |positions: &[usize]| match Vec::from_iter(positions.iter().filter_map(|&i| name(i)))
    {
        names if names.is_empty() => String::new(),
        names => format!("; see {}", names.join(" and ")),
    };
    for (position, shape) in leaves.iter().map(Leaf::shape).enumerate() {
        if shape.len() <= axis {
            let problem = format!("each array needs an axis {axis}; capture the others");
            wrong_shape(operation, &[shape], problem + &keys(&[position]));
        }
        if shape[axis] != first[axis] {
            let problem = format!("their lengths along axis {axis} differ");
            wrong_shape(operation, &[first, shape], problem + &keys(&[0, position]));
        }
    }
    first[axis]
}
