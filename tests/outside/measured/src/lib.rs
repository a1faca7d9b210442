use covector::{Array, ArrayLike, HiType, Linear, Lower, rules};

/// A mean, and the standard deviation of an independent error in it.
#[derive(Clone, Lower)]
pub struct Measured(pub Array, pub Array);
#[derive(Linear)]
#[hi(dual = Sensitivity)]
pub struct Shift<A = Array>(pub A, pub A);
#[derive(Linear)]
#[hi(dual = Shift)]
pub struct Sensitivity<A = Array>(pub A, pub A);

impl HiType for Measured {
    type Tangent = Shift;
    fn retract(&self, step: &Shift) -> Self {
        Self(&self.0 + &step.0, &self.1 * step.1.exp())
    }
    fn local(&self, other: &Self) -> Shift {
        Shift(&other.0 - &self.0, (&other.1 / &self.1).log())
    }
}

impl ArrayLike for Measured {
    type Element = f64;
    const ELEMENTWISE: bool = true;
}

#[rules]
impl Measured {
    pub fn lift(x: &Array) -> Self {
        Self(x.clone(), x.zeros_like())
    }
    pub fn add(&self, other: &Self) -> Self {
        Self(&self.0 + &other.0, self.1.hypot(&other.1))
    }
    pub fn sub(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0, self.1.hypot(&other.1))
    }
    pub fn mul(&self, other: &Self) -> Self {
        Self(&self.0 * &other.0, (&self.1 * &other.0).hypot(&self.0 * &other.1))
    }
    pub fn exp(&self) -> Self {
        Self(self.0.exp(), self.0.exp() * &self.1)
    }
    pub fn log(&self) -> Self {
        Self(self.0.log(), &self.1 / &self.0)
    }
}
