use covector::{Array, HiType, Linear};

#[derive(HiType)]
struct BareFloat {
    gain: f64,
    #[hi(constant)]
    name: String,
    #[hi(static, dual = |up| !up)]
    up: bool,
}

#[derive(HiType)]
#[hi(static)]
struct Misplaced;

#[derive(HiType)]
#[hi(tangent = Step)]
struct OwnTangent(Array);

#[derive(HiType)]
enum Empty {}

#[derive(HiType)]
enum Marked {
    #[hi(static)]
    Variant(String),
}

#[derive(HiType)]
union Either {
    bits: u32,
}

#[derive(Linear)]
struct FixedUnit(Array);

#[derive(Linear)]
enum NoSpace<A> {
    One(A),
}

#[derive(Linear)]
#[hi(dual = Step<A>)]
struct Spelled<A>(A);

#[derive(Linear)]
#[hi(dual = Slope)]
struct Step<A>(A);

#[derive(Linear)]
struct Slope<A>(A);

fn main() {}
