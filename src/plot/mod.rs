//! Plots with units on their axes, as PNG or SVG. They need the feature `plot`.
//!
//! ```
//! use covector::Array;
//! use covector::plot::Plot;
//! use covector::units::*;
//!
//! let time = Array::linspace(0.0, 2.0, 50) * S;
//! let fall = 0.5 * constants::STANDARD_GRAVITY * time.square();
//! # let path = std::env::temp_dir().join("covector-fall.png");
//! Plot::new(("time", MS), ("fall", M)).line("in a vacuum", &time, &fall).save(path)?;
//! # Ok::<(), covector::Error>(())
//! ```

mod axis;
mod chart;
mod clip;
mod draw;
mod figure;
mod panel;
mod scale;

pub use axis::Axis;
pub use chart::Plot;
pub use figure::Figure;
