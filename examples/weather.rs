//! Assimilates three stations' readings into a forecast on a grid, by 3D-Var: the analysis is the
//! state that best agrees with the forecast, with the readings, and with itself from cell to cell.
//!
//! The fields are the keys of a tree, so a further one would need only its readings and its errors.

use covector::types::Unitful;
use covector::units::*;
use covector::{Array, Result, Tree, iterate, s, tree, vjp};

/// Readings, and the cell of each, counted row by row.
struct Stations {
    cells: Array<i32>,
    readings: Tree,
}

/// The standard errors of the forecast, of a reading, and of the step from one cell to the next.
struct Errors {
    forecast: Tree,
    reading: Tree,
    neighbour: Tree,
}

/// Half the sum of squares of each field, in units of its error.
fn misfit(difference: Tree, error: &Tree) -> Tree {
    0.5 * (difference / error).square().sum()
}

/// A plain number for each term and each field.
fn losses(state: &Tree, forecast: &Tree, stations: &Stations, errors: &Errors) -> Tree {
    let seen = state.reshape([12]).take(0, &stations.cells);
    let south = state.slice(s![1..]) - state.slice(s![..-1]);
    let east = state.slice(s![.., 1..]) - state.slice(s![.., ..-1]);
    tree! {
        "forecast": misfit(state - forecast, &errors.forecast),
        "readings": misfit(seen - &stations.readings, &errors.reading),
        "roughness": misfit(south, &errors.neighbour) + misfit(east, &errors.neighbour),
    }
}

fn main() -> Result<()> {
    let slope = <Array>::arange(4).broadcast([3, 4]);
    let forecast = tree! { [3, 4];
        "pressure": (101_000.0 + 50.0 * slope) * PASCAL,
        "wind": { "velocity": Array::from([4.0, 0.0]).broadcast([3, 4, 2]) * M / S },
    };
    let stations = Stations {
        cells: Array::from([0, 6, 11]),
        readings: tree! { [3];
            "pressure": Unitful::new(Array::from([1008.0, 1010.5, 1013.0]), "hPa")?,
            "wind.velocity": Unitful::new(Array::from([[18.0, 3.6], [21.6, 7.2], [10.8, 0.0]]), "km/h")?,
        },
    };
    let sigma = |pressure: f64, wind: f64| tree! { "pressure": pressure * PASCAL, "wind.velocity": wind * M / S };
    let errors = Errors {
        forecast: sigma(200.0, 2.0),
        reading: sigma(50.0, 0.5),
        neighbour: sigma(100.0, 1.0),
    };
    println!("{forecast}\n");

    // A gradient is in Pa⁻¹ and s/m. Times the forecast's variance, it is a step in Pa and m/s.
    let descend = |state: &Tree| {
        let (terms, pullback) = vjp(|state| losses(state, &forecast, &stations, &errors), state);
        (state - 0.03 * errors.forecast.square() * pullback.pull_ones(), terms)
    };
    let (analysis, history) = iterate(descend, &forecast, 300);

    println!("{:<26}{:>8}{:>8}", "loss", "before", "after");
    for (path, loss) in history.arrays() {
        let loss = loss.value_in::<f64>("")?.to_vec();
        println!("{path:<26}{:>8.3}{:>8.3}", loss[0], loss[loss.len() - 1]);
    }
    let wind: Velocity = analysis.get("wind.velocity")?;
    println!("\npressure\n{:.2}", analysis["pressure"].to("hPa")?);
    println!("\nwind speed\n{:.2}", wind.norm_axis(2));
    Ok(())
}
