//! The typed fronts of the implicit rules, for solvers that users write.

use super::linear::{Solver, System};
use super::root::{AtRoot, Inverse, dense_or_fail, step_to_root};
use crate::array::Array;
use crate::error::{Site, blaming, user_site};
use crate::hi::{
    Cotangent, Floats, HiType, Layout, Linear, Lower, Tangent, flatten, tangent_layout,
};
use crate::ir::{Program, Value};
use crate::run::{Closure, Leaf, apply, is_tracing};
use crate::solve::space::refuse;
use crate::transform::{stop_gradient, trace_function};
use std::sync::Arc;

/// A `root` of `equations` that was found in any way, as a function of whatever they capture.
///
/// The value is that of `root`, and is not checked. Its derivatives of every order come from the implicit
/// function theorem, so whatever found the root is not differentiated, and may be host code.
///
/// ```
/// use covector::solve::custom_root;
/// use covector::{Array, grad, on_host};
///
/// let cube_root = |a: &Array| {
///     let found = on_host(|a| a.mapv(f64::cbrt), a, a);
///     custom_root(|x: &Array| x.powi::<3>() - a, &found)
/// };
/// assert_eq!(format!("{:.4}", grad(cube_root, &Array::scalar(8.0))), "0.0833");
/// ```
///
/// # Panics
/// If there are not as many equations as unknowns. A derivative panics where the Jacobian is singular.
#[track_caller]
pub fn custom_root<X: HiType, R: Linear>(equations: impl Fn(&X) -> R, root: &X) -> X {
    let equations = |x: &X| Floats::of(&equations(x));
    with_derivatives(("custom_root", user_site()), &equations, root, Arc::new(dense_or_fail), &[])
}

/// [`custom_root`] for a Jacobian `J` that is too large to form. `solve` gives `J⁻¹·r` at the root, and
/// `solve_transposed` gives `J⁻ᵀ·g`. They are never differentiated.
#[track_caller]
pub fn custom_root_with<X: HiType, R: Linear>(
    equations: impl Fn(&X) -> R,
    root: &X,
    solve: impl FnOnce(&R) -> Tangent<X>,
    solve_transposed: impl FnOnce(&Cotangent<X>) -> Cotangent<R>,
) -> X {
    let call = ("custom_root", user_site());
    let image = trace_function(call.0, &equations, &flatten(root).0).1;
    let (given, extras) =
        Given::new::<Tangent<X>, R>(call, &tangent_layout(root), &image, solve, solve_transposed);
    let inverse = move |root: &AtRoot, right: &[Leaf]| {
        apply(right.iter().chain(root.extras), |_, values| {
            let (right, extras) = values.split_at(right.len());
            given.apply(root.is_transposed, right, extras)
        })
    };
    with_derivatives(call, &|x| Floats::of(&equations(x)), root, Arc::new(inverse), &extras)
}

/// The `x` for which `linear(x)` is `right`, as `solve` finds it.
///
/// Its derivatives of every order, by `right` and by whatever `linear` captures, are further calls of `solve`
/// and of `solve_transposed`, which inverts the transpose of `linear`. Those two are never differentiated, so
/// they may iterate, keep a factorisation, or run host code.
///
/// ```
/// use covector::solve::custom_linear_solve;
/// use covector::{Array, concat, grad};
///
/// // Differences are undone by a running sum, and their transpose by one from the other end.
/// let total = |gain: &Array| {
///     let linear = |x: &Array| gain * concat(0, [x.slice_axis(0, ..1), x.diff(0)]);
///     let solve = |b: &Array| b.cumsum(0) / gain;
///     let transposed = |g: &Array| g.flip(0).cumsum(0).flip(0) / gain;
///     custom_linear_solve(linear, &Array::from([1.0, 2.0]), solve, transposed).sum()
/// };
/// assert_eq!(grad(total, &Array::scalar(2.0)).item(), -1.0);
/// ```
#[track_caller]
pub fn custom_linear_solve<T: Linear, G: Linear>(
    linear: impl FnOnce(&T) -> G,
    right: &G,
    solve: impl Fn(&G) -> T,
    solve_transposed: impl FnOnce(&Cotangent<T>) -> Cotangent<G>,
) -> T {
    let call @ (name, at) = ("custom_linear_solve", user_site());
    let (image, right) = flatten(right);
    let unknowns = blaming(at, || trace_function(name, &solve, &image).1);
    let linear = |x: &T| Floats(image.leaves_of_vector(name, &linear(x)));
    let (Closure { program, captured }, _) =
        blaming(at, || trace_function(name, linear, &unknowns));
    let (given, extras) = Given::new::<T, G>(call, &unknowns, &image, solve, solve_transposed);
    if unknowns.types.is_empty() || right.is_empty() {
        return unknowns.zeros();
    }
    unknowns.raise(apply(right.iter().chain(&extras).chain(&captured), |builder, values| {
        let (right, rest) = values.split_at(right.len());
        let (extras, captured) = rest.split_at(extras.len());
        let (system, theta) =
            System::new(name, (Arc::new(given), false), builder, &program, captured);
        system.solve(right, &[&theta, extras].concat())
    }))
}

/// A `root` of the `equations`, with the derivatives that an `inverse` gives.
pub(in crate::solve) fn with_derivatives<X: HiType>(
    call @ (name, at): (&'static str, Site),
    equations: &dyn Fn(&X) -> Floats,
    root: &X,
    inverse: Arc<Inverse>,
    extras: &[Leaf],
) -> X {
    let (root, layout) = (stop_gradient(root), tangent_layout(root));
    let moved = |step: &Floats| root.retract(&layout.raise(step.0.iter().cloned()));
    let counted = |step: &Floats| {
        let values = equations(&moved(step));
        let (m, n) = (flatten(&values).0.len(), layout.len());
        if m != n {
            refuse(name, at, format!("needs as many equations as unknowns, but got {m} for {n}"));
        }
        values
    };
    let step = step_to_root(call, &counted, &layout.types, inverse, extras);
    if is_tracing() { moved(&step) } else { root }
}

/// A user's solver and its transpose. Each takes a right side, then its own part of the extras.
struct Given([Program; 2]);

impl Given {
    /// With the extras.
    fn new<T: Linear, G: Linear>(
        (name, at): (&'static str, Site),
        unknowns: &Layout<T::Meta>,
        image: &Layout<G::Meta>,
        solve: impl FnOnce(&G) -> T,
        solve_transposed: impl FnOnce(&Cotangent<T>) -> Cotangent<G>,
    ) -> (Self, Vec<Leaf>) {
        fn dual<V: Linear>(layout: &Layout<V::Meta>) -> Layout<<Cotangent<V> as Lower>::Meta> {
            flatten(&layout.zeros::<V>().dual(&<Array>::zeros([]))).0
        }
        let direct = |right: &G| Floats(unknowns.leaves_of_vector(name, &solve(right)));
        let transposed = |right: &Cotangent<T>| {
            Floats(dual::<G>(image).leaves_of_vector(name, &solve_transposed(right)))
        };
        let direct = blaming(at, || trace_function(name, direct, image).0);
        let transposed = blaming(at, || trace_function(name, transposed, &dual::<T>(unknowns)).0);
        (
            Self([direct.program, transposed.program]),
            [direct.captured, transposed.captured].concat(),
        )
    }

    fn apply<'b>(
        &self,
        is_transposed: bool,
        right: &[Value<'b>],
        extras: &[Value<'b>],
    ) -> Vec<Value<'b>> {
        let program = &self.0[usize::from(is_transposed)];
        let count = program.inputs.len() - right.len();
        let start = if is_transposed { extras.len() - count } else { 0 };
        program.inline(right[0].builder, &[right, &extras[start..][..count]].concat())
    }
}

impl Solver for Given {
    fn solve<'b>(
        &self,
        system: &System,
        right: &[Value<'b>],
        _: &[Value<'b>],
        extras: &[Value<'b>],
    ) -> Vec<Value<'b>> {
        self.apply(system.is_transposed, right, extras)
    }
}
