//! Saving results as a grey PNG.

use crate::{Real, Result, files};
use covector::concat;
use std::{fs, path::Path};

/// Axis 0 runs down and axis 1 across, and the slices of any others stand side by side. Zero is
/// black. White is the 99th percentile of what is above zero, so a few wild pixels hide nothing.
fn grey_levels(panel: &Real) -> Real {
    let (height, width) = (panel.shape()[0], panel.shape()[1]);
    let slices = panel.reshape([height, width, panel.len() / (height * width)]).swap_axes(1, 2);
    let mut lit = panel.to_vec();
    lit.retain(|&level| level > 0.0);
    lit.sort_by(f32::total_cmp);
    let white = Real::from([*lit.get(lit.len() * 99 / 100).unwrap_or(&1.0)]);
    255.0 * (slices.reshape([height, panel.len() / height]) / white).clamp(0.0, 1.0)
}

fn write(path: &Path, levels: &Real) -> Result<()> {
    let (height, width) = (levels.shape()[0].try_into()?, levels.shape()[1].try_into()?);
    let pixels = Vec::from_iter(levels.to_vec().iter().map(|level| level.round() as u8));
    let mut bytes = Vec::new();
    let mut writer = png::Encoder::new(&mut bytes, width, height).write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(fs::write(path, bytes)?)
}

/// The `panels` have one height, and go from left to right, each on its own scale.
pub fn save(path: &Path, panels: &[Real]) -> Result<()> {
    let levels = concat(1, &Vec::from_iter(panels.iter().map(grey_levels)));
    write(path, &levels).map_err(|error| files::blame(path, error))
}
