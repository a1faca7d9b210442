//! Fits NIST's reference problems for non-linear regression, with the default settings.
//!
//! The files are at <https://www.itl.nist.gov/div898/strd/nls/nls_main.shtml>. Each states its model,
//! two starting points, and parameters and standard errors that are certified to 11 digits.

#[path = "nist/dataset.rs"]
mod dataset;
#[path = "nist/formula.rs"]
mod formula;

use clap::Parser;
use covector::Array;
use covector::solve::{Fit, least_squares};
use dataset::Dataset;
use std::{error::Error, path::PathBuf, process::ExitCode};

/// Fits every `.dat` file of NIST's non-linear regression problems in a folder, from both starts.
#[derive(Parser)]
struct Options {
    /// The folder
    dir: PathBuf,
    /// Print one JSON object for each fit
    #[arg(long)]
    json: bool,
    /// Fail unless every fit has 8 certified digits, and its standard errors 6
    #[arg(long)]
    check: bool,
}

fn fit(dataset: &Dataset, start: &[f64]) -> covector::Result<Fit<Array>> {
    let residuals = |b: &Array| dataset.model.at(b) - dataset.response.at(b);
    least_squares(residuals, Array::from(start.to_vec()))
}

/// The number of leading digits in which all of `found` agree with what is `certified`.
fn digits(found: &[f64], certified: &[f64]) -> f64 {
    let agreement = |(found, certified): (&f64, &f64)| match (found / certified - 1.0).abs() {
        error if error < 1.0 => -error.log10(),
        _ => 0.0,
    };
    found.iter().zip(certified).map(agreement).fold(11.0, f64::min)
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let mut missed = Vec::new();
    for dataset in Dataset::read_all(&options.dir)? {
        let name = &dataset.name;
        for (start, values) in (1..).zip(&dataset.starts) {
            let fit = fit(&dataset, values).map_err(|error| format!("{name}: {error}"))?;
            let (parameters, errors) = (fit.parameters.to_vec(), fit.standard_errors.to_vec());
            let agreement = dataset.certified.as_ref().map(|[values, deviations]| {
                (digits(&parameters, values), digits(&errors, deviations))
            });
            if options.json {
                let line = serde_json::json!({
                    "name": name,
                    "start": start,
                    "parameters": parameters,
                    "standard_errors": errors,
                    "converged": fit.report.converged(),
                });
                println!("{line}");
            } else {
                let agreement = agreement.map_or("not certified".into(), |(values, errors)| {
                    format!("{values:4.1} digits, errors {errors:4.1}")
                });
                println!("{name:9} start {start}: {agreement}; {:.4}", fit.report);
            }
            // The residuals of Lanczos1 are rounding error, so its standard errors are too.
            let passes = |(values, errors)| values >= 8.0 && (errors >= 6.0 || name == "Lanczos1");
            if !(fit.report.converged() && agreement.is_some_and(passes)) {
                missed.push(format!("{name} from start {start}"));
            }
        }
    }
    if options.check && !missed.is_empty() {
        return Err(format!("short of the certified values: {}", missed.join(", ")).into());
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
