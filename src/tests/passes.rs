//! Each pass on a small program of its own, with a snapshot of before and after.

use super::program;
use crate::autodiff::{is_unresolved, speculative};
use crate::compile::trial::{Log, Trial};
use crate::compile::{Options, PIPELINE, Target, compile};
use crate::ir::Program;
use crate::*;

const CPU: Target = Target::CPU;
const GPU: Target = Target::GPU;
/// Small arrays take no binding of their own.
const GPU_WITH_SMALL_ARRAYS: Target = Target { bindings_of: &|_| 0, ..GPU };

/// Compiles with small thresholds, and prints after every pass.
fn log(program: &Program, target: &Target, in_place: bool, disabled: &[&'static str]) -> Log {
    let print_after = PIPELINE.iter().map(|pass| pass.name).collect();
    let options = Options { disabled: disabled.into(), print_after, trial: None };
    let trial = Trial { small_thresholds: true, ..Trial::default() };
    trial.run(options, || compile(program, target, in_place)).1
}

/// The form of a derivative that is compiled first.
fn resolved(program: Program) -> Program {
    if is_unresolved(&program) { speculative(&program) } else { program }
}

/// Checks that the pass `name` fires, that it does not when it is turned off, and what it changes.
fn check(name: &'static str, target: &Target, program: &Program) {
    let position = PIPELINE.iter().position(|pass| pass.name == name).unwrap();
    let mut with = log(program, target, name == "in-place", &[]);
    assert!(with.fired.contains(&name));
    let before = if PIPELINE[position].is_optional {
        let mut without = log(program, target, false, &[name]);
        assert!(!without.fired.contains(&name));
        without.printed.remove(position).1
    } else {
        position.checked_sub(1).map_or(program.to_string(), |last| with.printed[last].1.clone())
    };
    let after = with.printed.remove(position).1;
    assert_ne!(before, after);
    insta::with_settings!({ snapshot_path => "../../snapshots/passes", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, format!("// before\n{}\n\n// after\n{after}", before.trim_end()));
    });
}

/// A test for each pass: its target, the shapes of its program's arguments, and that program.
macro_rules! cases {
    ($($test:ident: $name:literal, $target:ident, [$($shape:expr),*], |$x:ident| $results:expr;)*) => {
        $(#[test]
        fn $test() {
            check($name, &$target, &resolved(program(&[$(&$shape),*], |$x| $results)));
        })*

        #[test]
        fn every_pass_has_a_case() {
            assert_eq!(Vec::from_iter(PIPELINE.iter().map(|pass| pass.name)), [$($name),*]);
        }
    };
}

fn gaps(x: &[Array]) -> Array {
    x[0].insert_axis(1) - &x[1]
}

fn products(first: &Array, rows: &Array) -> Array {
    scan(|product: &Array, row: &Array| product * row, first, rows)
}

cases! {
    factorisation_fusion: "factorisation-fusion", CPU, [[3, 1, 1], [1]], |x| vec![x[0].solve(&x[1])];
    simplify: "simplify", CPU, [[3]], |x| vec![x[0].sin() * 1.0 + -(-x[0].sin())];
    one_hot_sums: "one-hot-sums", CPU, [[3], [4]], |x| {
        vec![grad(|centres| (x[0].insert_axis(1) - centres).min_axis(1).sum(), &x[1])]
    };
    sum_factoring: "sum-factoring", CPU, [[3], [4, 3], [3, 2]], |x| {
        vec![grad(|shift| (&x[1] + shift).matmul(&x[2]).square().sum(), &x[0])]
    };
    sum_contraction: "sum-contraction", CPU, [[3], [4, 1]], |x| {
        vec![jacfwd(|centres| (&x[1] - centres).sin().sum_axis(1), &x[0]).into_blocks()]
    };
    multiple_shooting: "multiple-shooting", GPU, [[], [7]], |x| {
        vec![Along::axis(0).in_parallel().fold(|c: &Array, x: &Array| c * c + x, &x[0], &x[1])]
    };
    padding_sinking: "padding-sinking", CPU, [[3], [2]], |x| {
        vec![fold(|total: &Array, row: &Array| total + row.insert_axis(0).pad([(1, 0)]), &x[1], &x[0])]
    };
    in_place_updates: "in-place-updates", CPU, [[5]], |x| {
        vec![fold(|all: &Array, i: &Array<i32>| all.scatter_add(0, i, 1.0), &x[0], &Array::arange(3))]
    };
    expansion: "expansion", CPU, [[5]], |x| vec![x[0].cumsum(0)];
    reduction_sinking: "reduction-sinking", CPU, [[3, 2], []], |x| {
        vec![fold(|total: &Array, row: &Array| total + (row.sum() + &x[1]), Array::scalar(0.0), &x[0])]
    };
    unrolling: "unrolling", CPU, [[3]], |x| {
        vec![iterate(|power: &Array| (power * &x[0], power.sum()), &x[0], 4).1]
    };
    loop_fission: "loop-fission", CPU, [[3, 4], [4]], |x| {
        let add = |(total, state): &(Array, Array), row: &Array| (total + state.sum().sqrt(), state * row);
        vec![fold(add, &(Array::scalar(0.0), x[1].clone()), &x[0]).0]
    };
    index_set_splitting: "index-set-splitting", CPU, [[8]], |x| vec![x[0].roll(0, 1) * &x[0]];
    loop_fusion: "loop-fusion", CPU, [[], [6]], |x| vec![products(&x[0], &-&x[1]).sum()];
    rerolling: "rerolling", GPU_WITH_SMALL_ARRAYS, [[2], [2], [2], [2]], |x| {
        vec![&x[0] + &x[1] + &x[2] + &x[3]]
    };
    small_products: "small-products", CPU, [[2, 3], [3, 2]], |x| vec![x[0].matmul(&x[1])];
    product_transposition: "product-transposition", CPU, [[3, 4], [5, 4]], |x| {
        vec![x[0].matmul(x[1].transpose()).transpose().sin()]
    };
    short_axes: "short-axes", CPU, [[5, 2]], |x| vec![&x[0] / x[0].sum_axis(1).insert_axis(1)];
    copy_insertion: "copy-insertion", CPU, [[], [3]], |x| vec![products(&x[0], &x[1]), x[1].clone()];
    fusion: "fusion", CPU, [[2, 3], [3]], |x| vec![(&x[0] * &x[1]).sqrt().sum_axis(1)];
    rematerialisation: "rematerialisation", GPU, [[3], [8]], |x| {
        let sizes = gaps(&x).abs();
        vec![sizes.sum_axis(1), sizes.transpose()]
    };
    horizontal_fusion: "horizontal-fusion", GPU_WITH_SMALL_ARRAYS, [[2], [2], [2]], |x| {
        x.iter().map(Array::sqrt).collect()
    };
    two_axis_reduction: "two-axis-reduction", CPU, [[9], [8]], |x| {
        let terms = gaps(&x).sqrt().recip();
        vec![terms.sum_axis(0), terms.sum_axis(1)]
    };
    packing: "packing", CPU, [[2, 2], [4, 2]], |x| vec![gaps(&x).sum_axis(2)];
    loop_kernels: "loop-kernels", CPU, [[], [3]], |x| vec![products(&x[0], &x[1])];
    carry_stacking: "carry-stacking", CPU, [[3, 3, 3]], |x| {
        vec![iterate(|u: &Array| (-u.flip(0).flip(1).flip(2), u.clone()), &x[0], 2).1.flip(0)]
    };
    in_place: "in-place", CPU, [[3], [2]], |x| vec![-&x[0], x[1].flip(0)];
    tiling: "tiling", CPU, [[8], [3, 8]], |x| {
        vec![Along::axis(0).reversed().fold(|c: &Array, row: &Array| c / row, &x[0], &products(&x[0], &x[1]))]
    };
    bundling: "bundling", GPU_WITH_SMALL_ARRAYS, [[2], [3]], |x| x.iter().map(Array::sqrt).collect();
    launch_merging: "launch-merging", GPU, [[5, 5], [5]], |x| {
        let step = |(u, v): &(Array, Array)| {
            let product = (u + v).matmul(u);
            ((-&product, v * product.index_axis(0, 0)), ())
        };
        vec![iterate(step, (x[0].clone(), x[1].clone()), 3).0.1]
    };
    buffer_reuse: "buffer-reuse", CPU, [[3, 3]], |x| {
        vec![(0..4).fold(x[0].clone(), |y, _| y.matmul(&x[0]))]
    };
    vectorisation: "vectorisation", CPU, [[3], [40]], |x| vec![gaps(&x)];
    masking: "masking", CPU, [[2, 3]], |x| {
        vec![x[0].greater(0.0).select(x[0].sqrt(), 0.0).sum_axis(1)]
    };
}
