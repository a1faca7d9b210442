//! What the example prints.

use crate::orbits::System;
use covector::solve::{FitReport, Iteration};
use covector::units::*;
use std::io::{IsTerminal, stderr};

#[cfg_attr(not(feature = "plot"), expect(dead_code, reason = "only the plot reads the systems"))]
pub struct Discovery {
    /// Relative to the Sun, in ICRF axes.
    pub position: Length,
    pub mass: Mass,
    /// The best fit with the new planet, and without.
    pub system: System,
    pub rms: Length,
    pub without: System,
    pub rms_without: Length,
}

/// On a terminal, one line that is rewritten as a fit goes on.
pub fn progress<X>(step: &Iteration<X, Metre>) {
    if stderr().is_terminal() {
        eprint!("\r\x1b[K  step {}: RMS {:.1}", step.number, step.value.display_in(KM));
    }
}

pub fn outcome(report: &FitReport<Metre>) {
    let erase = if stderr().is_terminal() { "\r\x1b[K" } else { "" };
    let FitReport { stop, iterations, rms, .. } = report;
    eprintln!("{erase}  {stop} after {iterations} steps: RMS {:.1}", rms.display_in(KM));
}

impl Discovery {
    pub fn describe(&self, epoch: &Time) -> String {
        let [x, y, z] = [0, 1, 2].map(|axis| self.position.index_axis(0, axis));
        let minutes =
            (y.atan2(&x).value_in(DEG).item() * 4.0).round().rem_euclid(24.0 * 60.0) as u32;
        let declination = z.atan2(x.hypot(&y));
        format!(
            "A fourth planet lowers the RMS error from {:.0} to {:.0}.\n\
             In {:.2}, as seen from the Sun (ICRF), point the telescope at\n  \
             right ascension  {}h {:02}m\n  \
             declination      {:+.1}\n  \
             distance         {:.1}\n  \
             mass             {:.2} ({:.1})\n",
            ((&self.rms_without / (100.0 * KM)).round() * (100.0 * KM)).display_in(KM),
            self.rms.display_in(KM),
            epoch.value_in(YEAR),
            minutes / 60,
            minutes % 60,
            declination.display_in(DEG),
            self.position.norm().display_in(AU),
            self.mass,
            self.mass.display_in(EARTH_MASS),
        )
    }

    pub fn to_json(&self, device: &str, dispatches: u64) -> serde_json::Value {
        serde_json::json!({
            "position_km": self.position.value_in(KM).to_vec(),
            "mass_kg": self.mass.value_in(KG).item(),
            "rms_km": self.rms.value_in(KM).item(),
            "device": device,
            "dispatches": dispatches,
        })
    }
}
