use covector::HiType;

#[derive(HiType)]
struct BareFloat {
    gain: f64,
    #[hi(constant)]
    name: String,
}

#[derive(HiType)]
#[hi(static)]
struct Misplaced;

#[derive(HiType)]
enum Choice {}

fn main() {}
