use covector::HiType;

struct Handle;

#[derive(HiType)]
struct NotDifferentiable {
    handle: Handle,
}

#[derive(HiType)]
struct NotComparable {
    #[hi(static)]
    handle: Handle,
}

fn main() {}
