//! `check_hitype` finds each way in which a type can be wrong.

use covector::*;

/// A point on the unit circle, with one of several mistakes in it.
#[derive(Lower)]
struct Circle {
    x: Array,
    y: Array,
    #[hi(static)]
    mistake: &'static str,
}

impl HiType for Circle {
    type Tangent = Array;

    fn retract(&self, step: &Array) -> Self {
        let (cos, sin) = match self.mistake {
            "held projection" => {
                let length = stop_gradient(&step.tan().hypot(1.0));
                (length.recip(), step.tan() / length)
            }
            "no series" => (step.square().sqrt().cos(), step.sin()),
            "kink" => (step.abs().cos(), step.sin()),
            "held base" => {
                let (x, y) = (stop_gradient(&self.x), stop_gradient(&self.y));
                let (cos, sin) = (step.cos() - 1.0, step.sin());
                let (dx, dy) = (&x * &cos - &y * &sin, x * sin + y * cos);
                return Self { x: &self.x + dx, y: &self.y + dy, mistake: self.mistake };
            }
            "offset" => ((step + 0.1).cos(), (step + 0.1).sin()),
            "reads" if step.less(0.0).item() => (step.cos(), -(-step).sin()),
            _ => (step.cos(), step.sin()),
        };
        let (x, y) = (&self.x * &cos - &self.y * &sin, &self.x * sin + &self.y * cos);
        let mistake = if self.mistake == "forgets" { "" } else { self.mistake };
        Self { x, y, mistake }
    }

    fn local(&self, other: &Self) -> Array {
        let (cos, sin) =
            (&self.x * &other.x + &self.y * &other.y, &self.x * &other.y - &self.y * &other.x);
        match self.mistake {
            "sign" => -sin.atan2(cos),
            "half angle" => 0.5 * sin.atan2(cos),
            "acos" => cos.minimum(1.0).acos() * sin.sign(),
            _ => sin.atan2(cos),
        }
    }
}

/// Its `raise` takes its arrays in the wrong order.
struct Swapped(Array, Array);

impl Lower for Swapped {
    type Meta = ();

    fn lower(&self, leaves: &mut Vec<Leaf>) {
        (self.0.clone(), self.1.clone()).lower(leaves);
    }

    fn raise((): &(), leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        let (second, first) = Lower::raise(&((), ()), leaves);
        Self(first, second)
    }
}

impl HiType for Swapped {
    type Tangent = ();

    fn retract(&self, (): &()) -> Self {
        Self(self.0.clone(), self.1.clone())
    }

    fn local(&self, _: &Self) {}
}

/// An angle of many turns, whose chart reaches only half a turn.
#[derive(Lower)]
struct Phase(Array);

impl HiType for Phase {
    type Tangent = Array;

    fn retract(&self, step: &Array) -> Self {
        Self(&self.0 + step)
    }

    fn local(&self, other: &Self) -> Array {
        let turn = &other.0 - &self.0;
        turn.sin().atan2(turn.cos())
    }
}

/// The dual of its dual is not itself.
#[derive(Linear)]
struct Drifting<A>(A, #[hi(static, dual = |rank: &i32| rank + 1)] i32);

#[test]
fn each_broken_law_is_named() {
    let circle =
        |mistake| check_hitype(&Circle { x: Array::scalar(0.6), y: Array::scalar(0.8), mistake });
    with_device(Device::Cpu, || {
        assert_eq!(circle("none"), Ok(()));
        assert_eq!(check_hitype(&Phase(Array::scalar(200.0))), Ok(()));
        let cases = [
            (circle("held projection"), "`retract` must be smooth"),
            (circle("no series"), "`retract` must be smooth"),
            (circle("kink"), "`retract` must be smooth at a zero step, but at second order"),
            (circle("held base"), "must follow the value that they start from"),
            (circle("offset"), "a zero step must lead nowhere"),
            (circle("reads"), "a traced step must be the same step, but cannot read"),
            (circle("forgets"), "`retract` must keep the structure"),
            (circle("sign"), "`local` must undo `retract`"),
            (circle("half angle"), "`local` must undo `retract`"),
            (circle("acos"), "`local` must be smooth"),
            (
                check_hitype(&Swapped(Array::scalar(1.0), Array::scalar(2.0))),
                "`raise` must undo `lower`",
            ),
            (
                check_hitype(&Drifting(Array::scalar(1.0), 0)),
                "the dual of its dual has the metadata",
            ),
        ];
        for (outcome, expected) in cases {
            let message = outcome.expect_err(expected).to_string();
            assert!(
                message.contains(expected) && message.contains(file!()),
                "{expected}: {message}"
            );
        }
        check_hitype(&(7_usize, <Array>::zeros([0]), Array::from([1, 2]))).unwrap();
    });
}
