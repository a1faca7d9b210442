//! What the example draws.

use crate::OBLIQUITY;
use crate::orbits::System;
use crate::report::Discovery;
use crate::table::Table;
use covector::plot::{Figure, Plot};
use covector::units::*;
use covector::{Array, s};

const URANUS: usize = 2;

/// From ICRF axes to the plane of the ecliptic.
fn in_the_ecliptic(positions: &Length) -> [Length; 2] {
    let [x, y, z] = [0, 1, 2].map(|axis| positions.slice(s![.., axis]));
    let tilt = OBLIQUITY * DEG;
    [x, y * tilt.cos() + z * tilt.sin()]
}

/// How far Uranus is seen ahead of where a `system` has it, along its orbit.
fn lead(system: &System, table: &Table) -> Length {
    let [x, y] = in_the_ecliptic(&table.positions[URANUS]);
    let [behind_x, behind_y] = in_the_ecliptic(&system.residuals(table)[URANUS]);
    (&y * behind_x - &x * behind_y) / x.hypot(&y)
}

pub fn draw(discovery: &Discovery, table: &Table) -> Figure {
    let mut orbits = Plot::new(("x", AU), ("y", AU))
        .title("The fitted orbits, over the table's years")
        .equal_scales();
    let paths = discovery.system.orbits(4 * table.epochs - 3, &(&table.interval / 4.0));
    for (name, path) in ["Jupiter", "Saturn", "Uranus", "the new planet"].iter().zip(&paths) {
        let [x, y] = in_the_ecliptic(path);
        orbits = orbits.line(name, &x, &y);
    }
    let orbits = orbits.points("the Sun", &Length::zeros([1]), &Length::zeros([1]));

    let epochs = &table.start + &table.interval * <Array>::arange(table.epochs);
    let residuals = Plot::new(("epoch", YEAR), ("seen ahead of the fit", KM))
        .title("Uranus's residuals, along its orbit")
        .line("without the new planet", &epochs, &lead(&discovery.without, table))
        .line("with it", &epochs, &lead(&discovery.system, table));
    orbits.size(620, 500).beside(residuals)
}
