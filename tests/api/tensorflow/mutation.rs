//! Whatever is done to a model's files, it is traced or refused, and nothing else panics.

use super::{Arrays, cases, copy_of, load, mapping_in};
use crate::files::mutated;
use crate::harness::Random;
use covector::{checked, listing, vjp};
use std::fs;
use std::path::Path;

/// Whether the model and its adjoint can be traced. A mutant may be too large to run.
fn is_accepted(case: &Path, arrays: &Arrays) -> bool {
    let Ok(model) = load(case) else { return false };
    let adjoint = |inputs: &Vec<_>| {
        let (outputs, pullback) = vjp(&*model.operator(), inputs);
        pullback.pull(&outputs)
    };
    checked(|| listing(adjoint, &arrays.inputs)).is_ok()
}

/// `COVECTOR_PROGRAMS` replaces the `usual` number of mutants of each file.
fn try_mutants(
    case: &Path,
    file: &Path,
    usual: usize,
    mut mutate: impl FnMut(&[u8]) -> Vec<u8>,
) -> usize {
    let count = std::env::var("COVECTOR_PROGRAMS").map_or(usual, |count| count.parse().unwrap());
    let (arrays, clean) = (Arrays::read(case, &load(case).unwrap()), fs::read(file).unwrap());
    let accepted = (0..count).filter(|_| {
        fs::write(file, mutate(&clean)).unwrap();
        is_accepted(case, &arrays)
    });
    let accepted = accepted.count();
    fs::write(file, &clean).unwrap();
    assert!(accepted < count, "no mutant of {} was refused", file.display());
    accepted
}

/// Changing a byte in place keeps the lengths right, so that most of these get past the decoder.
#[test]
fn a_graph_with_other_bytes_causes_no_panic() {
    let (random, mut accepted) = (&mut Random(1), 0);
    for name in [cases("fixtures"), cases("models")].concat() {
        let copy = copy_of(&name, "mutated_graph");
        let mut graphs =
            ["model.pb", "model/saved_model.pb"].into_iter().map(|file| copy.join(file));
        println!("{name}");
        accepted += try_mutants(&copy, &graphs.find(|path| path.exists()).unwrap(), 40, |clean| {
            let mut bytes = clean.to_vec();
            for _ in 0..=random.below(4) {
                let byte = &mut bytes[random.below(clean.len())];
                *byte = [0, 0x7f, *byte ^ 1, *byte ^ 2, random.bits() as u8][random.below(5)];
            }
            bytes
        });
    }
    assert!(accepted > 50, "{accepted}");
}

#[test]
fn files_that_are_cut_and_spliced_cause_no_panic() {
    const WORDS: [&str; 8] = ["0", "1", " ", "\n", "#", "_0", " REAL", "4294967296"];
    let (copy, random) = (copy_of("fixtures/v1_checkpoint", "spliced"), &mut Random(2));
    for file in ["model.pb", "model.index", "model.data-00000-of-00001"] {
        try_mutants(&copy, &copy.join(file), 200, |clean| mutated(clean, &WORDS, random));
    }
    let accepted =
        try_mutants(&copy, &mapping_in(&copy), 400, |clean| mutated(clean, &WORDS, random));
    assert!(accepted > 5, "{accepted}");
}
