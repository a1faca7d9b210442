//! Fits the rate constants of Robertson's reactions, whose time scales span nine decades.
//!
//! ```text
//! A → B        B + B → B + C        B + C → A + C
//! ```
//!
//! With `--json`, it prints the concentrations after 4e5 s for the true constants, and their derivatives by ln k₁.

use clap::Parser;
use covector::integrate::{DormandPrince, Rodas};
use covector::solve::LeastSquares;
use covector::units::*;
use covector::{Array, HiType, Rate, jvp, stack};

type Concentration = Array<f64, Quotient<Mole, Pow<Metre, 3>>>;

#[derive(HiType)]
struct Mixture {
    a: Concentration,
    b: Concentration,
    c: Concentration,
}

fn molar(number: f64) -> Concentration {
    number * MOLE / (M * M * M)
}

/// `logarithms` are those of the three constants, in SI units.
fn reactions(logarithms: &Array, Mixture { a, b, c }: &Mixture) -> Rate<Mixture, Second> {
    let [k1, k2, k3] = [0, 1, 2].map(|i| logarithms.index_axis(0, i).exp() / S);
    let (k2, k3) = (k2 / molar(1.0), k3 / molar(1.0));
    let (r1, r2, r3) = (k1 * a, k2 * b * b, k3 * b * c);
    MixtureParts { a: &r3 - &r1, b: r1 - &r2 - r3, c: r2 }
}

fn start() -> Mixture {
    Mixture { a: molar(1.0), b: molar(0.0), c: molar(0.0) }
}

fn tolerance() -> <Mixture as HiType>::Tangent {
    MixtureParts { a: molar(1e-10), b: molar(1e-15), c: molar(1e-10) }
}

/// A row for each of the `times` but the first, with the concentrations of A, B and C.
fn measured(logarithms: &Array, times: &Time) -> Concentration {
    let solution = Rodas::new(tolerance()).solve(|_, x| reactions(logarithms, x), &start(), times);
    let Mixture { a, b, c } = solution.states;
    stack(1, [a, b, c]).slice_axis(0, 1..)
}

#[derive(Parser)]
#[command(about = "Fits the rate constants of Robertson's reactions")]
struct Arguments {
    /// Print the state after 4e5 s, and its derivatives by ln k₁, as one line of JSON.
    #[arg(long)]
    json: bool,
}

fn main() -> covector::Result<()> {
    let (truth, whole) = (Array::from([0.04, 3e7, 1e4]).log(), Array::from([0.0, 4e5]) * S);
    if Arguments::parse().json {
        let last = |logarithms: &Array| measured(logarithms, &whole) / molar(1.0);
        let (state, slopes) = jvp(last, &truth, &Array::from([1.0, 0.0, 0.0]));
        println!("{}", serde_json::json!({ "state": state.to_vec(), "slopes": slopes.to_vec() }));
        return Ok(());
    }

    let explicit = DormandPrince::new(tolerance()).max_steps(5000);
    let report = explicit.solve(|_, x| reactions(&truth, x), &start(), &whole).report;
    println!(
        "DormandPrince finished: {}; found it stiff: {}",
        report.finished(),
        report.is_stiff()
    );

    // Two measurements in each decade from 1 ms on, each off by about 2%.
    let decades = Array::linspace(-3.0, 5.5, 18);
    let times = covector::concat(0, [Array::zeros([1]), (decades * 10_f64.ln()).exp()]) * S;
    let errors = 0.03 * (<Array>::arange(54) + 1.0).square().sin().reshape([18, 3]);
    let data = measured(&truth, &times) * (1.0 + errors);

    let residuals = |logarithms: &Array| (measured(logarithms, &times) / &data).log();
    let fit = LeastSquares::new().fit(residuals, Array::from([0.1, 1e7, 3e3]).log())?;
    println!("the fit with Rodas converged: {}", fit.report.converged());
    let (constants, shares) = (fit.parameters.exp().to_vec(), fit.standard_errors.to_vec());
    for (i, unit) in ["1/s", "m³/(mol·s)", "m³/(mol·s)"].iter().enumerate() {
        println!("k{} = {:.3e} {unit} ± {:.1}%", i + 1, constants[i], 100.0 * shares[i]);
    }
    Ok(())
}
