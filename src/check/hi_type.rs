//! A test of a user's type against the laws that the transforms rely on.

use super::gradients::{check_grads_at, magnitudes, signs};
use super::largest;
use crate::array::Array;
use crate::control::{cond, fold, while_loop};
use crate::error::{Error, Result, Site, checked};
use crate::hi::{
    Floats, HiType, Layout, Linear, Lower, flatten, map_leaves, numbers, pair, tangent_layout,
};
use crate::ir::Binary;
use crate::random::Key;
use crate::transform::{hvp, jacfwd, jacrev, jit, jvp, vjp, vmap};
use std::panic::Location;

/// The step that is tried, as a share of the value's own size.
const STEP: f64 = 1.0 / 32.0;
/// Whole Jacobians are taken for tangents of up to this many numbers.
const SMALL_SPACE: usize = 256;

/// Tests a type at the value `x`, on the current device.
///
/// | what | must |
/// |---|---|
/// | `raise` | undo `lower` |
/// | the tangent | be floats that add as they are; its dual has the same arrays, and it is the dual of that |
/// | `retract` | stay put on a zero step, and keep the metadata and the shapes |
/// | `local` | undo `retract` |
/// | their first and second derivatives | match finite differences, in both modes |
/// | `jit`, `vmap`, `fold`, `cond` and `while_loop` | give what plain calls give |
///
/// Try a special value, such as the identity, and a general one.
///
/// # Errors
/// The first law that is broken, and how.
///
/// ```
/// use covector::check_hitype;
/// use covector::types::Rotation;
///
/// assert_eq!(check_hitype(&<Rotation>::identity()), Ok(()));
/// ```
#[track_caller]
pub fn check_hitype<X: HiType>(x: &X) -> Result<()> {
    let at = Location::caller();
    let law = |name: &str, test: &dyn Fn() -> Outcome| {
        let Err(problem) = checked(test).map_err(problem).flatten() else { return Ok(()) };
        Err(Error::Disproved {
            operation: "check_hitype",
            problem: format!("{name}, but {problem}"),
            at,
        })
    };
    law("`raise` must undo `lower`", &|| round_trip(x))?;
    law("`local` must be traceable, and give floats", &|| match tangent_layout(x)
        .types
        .iter()
        .find(|ty| !ty.dtype.is_float())
    {
        Some(ty) => Err(format!("the tangent has an array of {ty}")),
        None => Ok(()),
    })?;
    // A chart may be short beside the value, as that of an angle of many turns is.
    let fits = |share| checked(|| Probe::new(x, share, at).inverse()) == Ok(Ok(()));
    let share =
        [1.0, 1.0 / 16.0, 1.0 / 256.0].into_iter().find(|&share| fits(share)).unwrap_or(1.0);
    let probe = checked(|| Probe::new(x, share, at))?;
    law("a tangent must be a vector space", &|| probe.vector_space())?;
    law("a zero step must lead nowhere", &|| probe.zero_step())?;
    law("`retract` must keep the structure and the shapes", &|| probe.structure())?;
    law("`local` must undo `retract`", &|| probe.inverse())?;
    law("`retract` must be smooth at a zero step", &|| probe.smooth_retract())?;
    law("`local` must be smooth between near values", &|| probe.smooth_local())?;
    law("`retract` and `local` must follow the value that they start from", &|| {
        probe.moving_base()
    })?;
    law("the derivative of the identity must be the identity", &|| probe.identity())?;
    law("a traced step must be the same step", &|| probe.traced())
}

type Outcome = Result<(), String>;

fn problem(error: Error) -> String {
    match error {
        Error::Disproved { problem, .. } => problem,
        other => other.to_string(),
    }
}

fn round_trip<X: Lower>(x: &X) -> Outcome {
    let (layout, leaves) = flatten(x);
    // A `raise` that takes too many finds them, and is counted.
    let mut taken = 0;
    let again = X::raise(&layout.meta, &mut leaves.iter().cycle().inspect(|_| taken += 1).cloned());
    let (own, again) = flatten(&again);
    if taken != leaves.len() {
        return Err(format!("it takes {taken} arrays, where `lower` gives {}", leaves.len()));
    }
    if own.meta != layout.meta {
        return Err(format!("the metadata {:?} comes back as {:?}", layout.meta, own.meta));
    }
    match again.len() == leaves.len() && again.iter().zip(&leaves).all(|(a, b)| a.is(b)) {
        true => Ok(()),
        false => Err("other arrays come back, or they do in another order".into()),
    }
}

/// Steps from one value, in coordinates where each number's own size is 1.
struct Probe<'a, X: HiType> {
    x: &'a X,
    tangent: Layout<<X::Tangent as Lower>::Meta>,
    sizes: Floats,
    /// A step of about [`STEP`] in every coordinate.
    direction: Floats,
    tolerance: f64,
    at: Site,
}

impl<'a, X: HiType> Probe<'a, X> {
    fn new(x: &'a X, share: f64, at: Site) -> Self {
        let tangent = tangent_layout(x);
        let sizes = magnitudes(x, at)
            .concat()
            .into_iter()
            .map(|x| if x.is_normal() { share * x } else { share });
        let direction = signs(&Key::new(0), tangent.len()).map(|sign| STEP * sign);
        let [sizes, direction] =
            [tangent.with_numbers::<X::Tangent>(sizes), tangent.with_numbers(direction)]
                .map(|t| Floats::of(&t));
        let floats = flatten(x).0.types.into_iter().chain(tangent.types.clone());
        let epsilon = floats.map(|ty| ty.dtype.epsilon()).fold(f64::EPSILON, f64::max);
        Self { x, tangent, sizes, direction, tolerance: 4.0 * epsilon.sqrt(), at }
    }

    fn step(&self, coordinates: &Floats) -> X::Tangent {
        self.tangent.raise(coordinates.zip(Binary::Mul, &self.sizes).0)
    }

    fn coordinates(&self, step: &impl Lower) -> Floats {
        Floats::of(step).zip(Binary::Div, &self.sizes)
    }

    fn moved(&self, coordinates: &Floats) -> X {
        self.x.retract(&self.step(coordinates))
    }

    /// It should be the identity.
    fn there_and_back(&self, coordinates: &Floats) -> Floats {
        self.coordinates(&self.x.local(&self.moved(coordinates)))
    }

    /// Fails where `got` is further from `expected` than rounding explains, for numbers of size
    /// `scale`, or else of the size of their array.
    fn compare(
        &self,
        what: &str,
        got: &impl Lower,
        expected: &impl Lower,
        scale: Option<f64>,
    ) -> Outcome {
        let (got, expected) = (numbers(got, self.at), numbers(expected, self.at));
        if !got.iter().map(Vec::len).eq(expected.iter().map(Vec::len)) {
            return Err(format!("{what} has arrays of other sizes"));
        }
        for (array, (got, expected)) in got.iter().zip(&expected).enumerate() {
            let allowed = self.tolerance * scale.unwrap_or_else(|| largest(expected));
            let is_near = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= allowed;
            if let Some(i) = got.iter().zip(expected).position(|pair| !is_near(pair)) {
                let (a, b) = (got[i], expected[i]);
                return Err(format!(
                    "in {what}, element {i} of array {array} is {a:e} and not {b:e}"
                ));
            }
        }
        Ok(())
    }

    fn vector_space(&self) -> Outcome {
        let (step, one) = (self.step(&self.direction), <Array>::zeros([]));
        let dual = step.dual(&one);
        self.compare("its dual", &dual, &step, None)?;
        self.compare("the dual of its dual", &dual.dual(&one), &step, None)?;
        let [own, twice] =
            [format!("{:?}", self.tangent.meta), format!("{:?}", flatten(&dual.dual(&one)).0.meta)];
        if own != twice {
            return Err(format!("the dual of its dual has the metadata {twice}, and not {own}"));
        }
        self.compare("a step plus itself", &step.add(&step), &step.scale(2.0), None)?;
        self.compare("a step less its double", &step.sub(&step.scale(2.0)), &step.scale(-1.0), None)
    }

    fn zero_step(&self) -> Outcome {
        let none = self.direction.zero_tangent();
        self.compare("`x.local(x)`", &self.coordinates(&self.x.local(self.x)), &none, Some(STEP))?;
        self.compare("`x.retract(0)`", &self.moved(&none), self.x, None)
    }

    fn structure(&self) -> Outcome {
        let moved = self.moved(&self.direction);
        flatten(self.x).0.expect("retract", &flatten(&moved).0);
        self.tangent.expect("local", &flatten(&self.x.local(&moved)).0);
        Ok(())
    }

    fn inverse(&self) -> Outcome {
        let what = "`x.local(x.retract(step))`, relative to the size of `x`";
        self.compare(what, &self.there_and_back(&self.direction), &self.direction, Some(STEP))
    }

    /// A projection that is held constant has the right slope here, and the wrong one a step away.
    /// So the second derivative is tested against differences of the values, not of the slopes.
    fn smooth_retract(&self) -> Outcome {
        let (origin, along) = (self.direction.zero_tangent(), self.direction.scale(1.0 / STEP));
        let arrays = |coordinates: &Floats| Floats::of(&self.moved(coordinates));
        let slope = |coordinates: &Floats| jvp(arrays, coordinates, &along).1;
        let within = |order, error| format!("{order}: {}", problem(error));
        check_grads_at(arrays, &origin, self.at).map_err(|error| within("at that step", error))?;
        check_grads_at(arrays, &self.direction, self.at)
            .map_err(|error| within("near it", error))?;
        check_grads_at(slope, &origin, self.at).map_err(|error| within("at second order", error))
    }

    fn smooth_local(&self) -> Outcome {
        let (origin, v) = (self.direction.zero_tangent(), &self.direction);
        let slope = |at: &Floats| jvp(|at| self.there_and_back(at), at, v).1;
        let (first, second) = jvp(slope, &origin, v);
        self.compare("its slope", &first, v, Some(STEP))?;
        self.compare(
            "its second derivative along a straight path",
            &second,
            &origin,
            Some(STEP * STEP),
        )?;
        let back = jvp(|at| self.coordinates(&self.moved(at).local(self.x)), &origin, v).1;
        self.compare("its slope by its start", &back, &v.scale(-1.0), Some(STEP))?;

        // Half the squared distance from `x` has the identity for its Hessian.
        let distance = |y: &X| {
            let coordinates = self.coordinates(&self.x.local(y));
            0.5 * pair(&coordinates, &coordinates)
        };
        let curvature = Floats::of(&hvp(distance, self.x, &self.step(v)));
        self.compare("the Hessian of a distance", &self.step(&curvature), v, Some(STEP))
    }

    /// A gradient through an integrator needs these slopes.
    fn moving_base(&self) -> Outcome {
        let (step, end) = (self.step(&self.direction), self.moved(&self.direction));
        let from = |coordinates: &Floats| {
            let start = self.moved(coordinates);
            (Floats::of(&start.retract(&step)), self.coordinates(&start.local(&end)))
        };
        check_grads_at(from, &self.direction.zero_tangent(), self.at).map_err(problem)
    }

    fn identity(&self) -> Outcome {
        let (step, same) = (self.step(&self.direction), |x: &X| map_leaves(x, |array| array));
        let compare = |what, got: Floats| {
            self.compare(what, &self.coordinates(&got), &self.direction, Some(STEP))
        };
        compare("`jvp`", Floats::of(&jvp(same, self.x, &step).1))?;
        let gradient = self.direction.zip(Binary::Div, &self.sizes);
        let gradient = gradient.within(&step).dual(&<Array>::zeros([]));
        let pulled = Floats::of(&vjp(same, self.x).1.pull(&gradient));
        self.compare("`vjp`", &self.step(&pulled), &self.direction, Some(STEP))?;
        if self.tangent.len() <= SMALL_SPACE {
            compare("`jacfwd`", Floats::of(&jacfwd(same, self.x).apply(&step)))?;
            compare("`jacrev`", Floats::of(&jacrev(same, self.x).apply(&step)))?;
        }
        Ok(())
    }

    fn traced(&self) -> Outcome {
        let (start, step) = (|| map_leaves(self.x, |array| array), self.step(&self.direction));
        let compare = |what, got: X| {
            let there = self.coordinates(&self.x.local(&got));
            self.compare(what, &there, &self.direction, Some(STEP))
        };
        let once = |(x, step): &(X, X::Tangent)| x.retract(step);
        let arguments = (start(), map_leaves(&step, |array| array));
        compare("`jit`", jit(once)(&arguments))?;

        // The counter gives a type without arrays something to run along.
        let rows = (
            map_leaves(&arguments, |x| x.broadcast(&x.ty().stacked(2).shape)),
            <Array>::zeros([2]),
        );
        compare("`vmap`", map_leaves(&vmap(|(row, _)| once(row), &rows), |rows| rows.row(1)))?;
        let rows = (map_leaves(&step, |x| x.insert_axis(0)), <Array>::zeros([1]));
        compare("`fold`", fold(|x, (step, _)| x.retract(step), start(), &rows))?;
        compare("`cond`", cond(&Array::scalar(false), start, || self.x.retract(&step)))?;
        let advance = |(x, _): &(X, Array<bool>)| (x.retract(&step), Array::scalar(false));
        compare(
            "`while_loop`",
            while_loop(|(_, go)| go.clone(), advance, &(start(), Array::scalar(true))).0,
        )
    }
}
