//! The tableaux, against the conditions for their orders.
//!
//! A method has order `p` if `Σ bᵢ·Φᵢ(t) = 1 / t!` for each rooted tree `t` of up to `p` nodes. An interpolant
//! needs `θ^|t| / t!` instead. The weights `Φ` of a Rosenbrock method differ only at nodes with one child.

use super::method::Method;
use super::rosenbrock::Stage;
use super::{DORMAND_PRINCE, RODAS_5P};

#[derive(Clone)]
struct Tree(Vec<Tree>);

impl Tree {
    /// All of this many nodes, some of them more than once.
    fn all(nodes: usize) -> Vec<Self> {
        if nodes == 1 {
            return vec![Self(Vec::new())];
        }
        let mut trees = Vec::new();
        for in_child in 1..nodes {
            for child in Self::all(in_child) {
                let grafted = |Self(others)| Self([others, vec![child.clone()]].concat());
                trees.extend(Self::all(nodes - in_child).into_iter().map(grafted));
            }
        }
        trees
    }

    fn nodes(&self) -> usize {
        1 + self.0.iter().map(Self::nodes).sum::<usize>()
    }

    fn factorial(&self) -> f64 {
        self.nodes() as f64 * self.0.iter().map(Self::factorial).product::<f64>()
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The coefficient of a tree's elementary differential in each stage of the explicit method.
fn explicit_weights(tree: &Tree) -> Vec<f64> {
    let children = Vec::from_iter(tree.0.iter().map(explicit_weights));
    let rows = [&[][..]].into_iter().chain(DORMAND_PRINCE.stages.iter().map(|(_, row)| *row));
    rows.map(|row| children.iter().map(|child| dot(row, child)).product()).collect()
}

/// The same for `kᵢ = γ·(f(x + h·Σ aᵢⱼ·kⱼ) + Σ Cᵢⱼ·kⱼ + h·J·kᵢ)`.
fn rosenbrock_weights(tree: &Tree) -> Vec<f64> {
    let (children, mut weights) =
        (Vec::from_iter(tree.0.iter().map(rosenbrock_weights)), Vec::new());
    for (i, stage) in RODAS_5P.stages.iter().enumerate() {
        let rate: f64 = children.iter().map(|child| dot(stage.state_weights, child)).product();
        let implicit = if let [only] = &children[..] { only[i] } else { 0.0 };
        weights.push(RODAS_5P.gamma * (rate + dot(stage.slope_weights, &weights) + implicit));
    }
    weights
}

/// The order of the solution at the share `theta` of a step, if the stages have these `weights` there.
fn order(stages: fn(&Tree) -> Vec<f64>, weights: &[f64], theta: f64) -> usize {
    let holds = |tree: &Tree| {
        let exact = theta.powi(tree.nodes() as i32) / tree.factorial();
        (dot(weights, &stages(tree)) - exact).abs() < 1e-12
    };
    (1..).take_while(|&nodes| Tree::all(nodes).iter().all(holds)).count()
}

fn interpolated(method: &dyn Method, theta: f64) -> Vec<f64> {
    let powers = [1, 2, 3, 4].map(|power| theta.powi(power));
    method.dense_weights().iter().map(|row| dot(row, &powers)).collect()
}

#[test]
fn dormand_prince_has_its_orders() {
    let result = [DORMAND_PRINCE.stages[5].1, &[0.0]].concat();
    let embedded = Vec::from_iter(result.iter().zip(DORMAND_PRINCE.error).map(|(b, e)| b - e));
    let order = |weights: &[f64], theta| order(explicit_weights, weights, theta);
    assert_eq!([order(&result, 1.0), order(&embedded, 1.0)], [5, 4]);
    let dense = [0.2, 0.7, 1.0].map(|theta| order(&interpolated(&DORMAND_PRINCE, theta), theta));
    assert_eq!(dense, [4, 4, 5]);
    for (share, row) in DORMAND_PRINCE.stages {
        assert!((row.iter().sum::<f64>() - share).abs() < 1e-14, "{share}");
    }
}

#[test]
fn rodas_has_its_orders() {
    let (result, embedded) = (RODAS_5P.result_weights(), RODAS_5P.stages[7].state_weights);
    let order = |weights: &[f64], theta| order(rosenbrock_weights, weights, theta);
    assert_eq!([order(&result, 1.0), order(embedded, 1.0)], [5, 4]);
    let dense = [0.2, 0.7, 1.0].map(|theta| order(&interpolated(&RODAS_5P, theta), theta));
    assert_eq!(dense, [4, 4, 5]);

    // The time must be treated as a number of the state whose rate is 1.
    let clock = rosenbrock_weights(&Tree(Vec::new()));
    for (Stage { share, time_weight, state_weights, .. }, own) in RODAS_5P.stages.iter().zip(&clock)
    {
        assert!((dot(state_weights, &clock) - share).abs() < 1e-13, "{share}");
        assert!((own - time_weight).abs() < 1e-13, "{time_weight}");
    }
}

/// A step multiplies the solution of `dx/dt = λ·x` by `R(λ·h)`, whose only pole is at `1 / γ`.
#[test]
fn rodas_is_l_stable() {
    use num_complex::Complex64;
    let growth = |z: Complex64| {
        let sum = |weights: &[f64], stages: &[Complex64]| {
            weights.iter().zip(stages).map(|(weight, stage)| weight * stage).sum::<Complex64>()
        };
        let mut stages = Vec::new();
        for stage in RODAS_5P.stages {
            let right =
                z * (1.0 + sum(stage.state_weights, &stages)) + sum(stage.slope_weights, &stages);
            stages.push(right / (1.0 / RODAS_5P.gamma - z));
        }
        (1.0 + sum(&RODAS_5P.result_weights(), &stages)).norm()
    };
    for frequency in (-40..=120).map(|tenths| 10_f64.powf(f64::from(tenths) / 20.0)) {
        assert!(growth(Complex64::new(0.0, frequency)) < 1.0 + 1e-12, "{frequency}");
    }
    assert!(growth(Complex64::new(-1e12, 0.0)) < 1e-9);
}
