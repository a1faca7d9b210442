//! The stock types compile outside covector, so they use only its public API.

#[path = "../../../src/types/mod.rs"]
pub mod types;

fn main() {
    let area: types::Unitful = "9 m²".parse().unwrap();
    assert_eq!(area.map(covector::Array::sqrt).to_string(), "3 m");
}
