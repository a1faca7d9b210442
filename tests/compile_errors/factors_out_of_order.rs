use covector::Array;
use covector::units::*;

fn main() {
    let _ = Array::<f64, Si<Seconds<-1>, Metres<1>>>::zeros([]);
}
