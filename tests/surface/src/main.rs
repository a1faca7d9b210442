//! Prints the public items in a file of rustdoc's JSON, one a line.

use std::collections::HashSet;
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("give the path of rustdoc's JSON")?;
    let builder = public_api::Builder::from_rustdoc_json(path);
    let api = builder.omit_blanket_impls(true).omit_auto_trait_impls(true).build()?;
    // An impl is listed under each type that it names.
    let mut seen = HashSet::new();
    for line in api.items().map(ToString::to_string).filter(|line| seen.insert(line.clone())) {
        println!("{line}");
    }
    Ok(())
}
