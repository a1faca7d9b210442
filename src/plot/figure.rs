//! Panels on a page, and the page as a file.

use super::draw::{Drawn, draw};
use super::panel::Panel;
use crate::error::Result;
use crate::io::file::{Refusal, Staged};
use plotters::coord::Shift;
use plotters::prelude::*;
use std::io::Write;
use std::path::Path;

const SIDES: std::ops::RangeInclusive<u32> = 64..=4096;

/// One or more plots on a page.
#[derive(Debug, Clone)]
#[must_use]
pub struct Figure {
    layout: Layout,
    size: (u32, u32),
}

#[derive(Debug, Clone)]
enum Layout {
    Panel(Box<Panel>),
    /// Side by side or from the top down, each with its share of the room.
    Split {
        is_across: bool,
        parts: Box<[(u32, Layout); 2]>,
    },
}

impl Figure {
    pub(super) fn of(panel: Panel) -> Self {
        Self { layout: Layout::Panel(Box::new(panel)), size: (720, 480) }
    }

    pub(super) fn stacked(parts: [(u32, Self); 2]) -> Self {
        let parts = parts.map(|(share, part)| (share, part.layout)).into();
        Self { layout: Layout::Split { is_across: false, parts }, size: (720, 640) }
    }

    /// This, with `other` to its right. Their widths add up.
    pub fn beside(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        let size = (self.size.0.saturating_add(other.size.0), self.size.1.max(other.size.1));
        let parts = [self, other].map(|part| (part.size.0, part.layout)).into();
        Self { layout: Layout::Split { is_across: true, parts }, size }
    }

    /// This, with `other` below it. Their heights add up.
    pub fn above(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        let size = (self.size.0.max(other.size.0), self.size.1.saturating_add(other.size.1));
        let parts = [self, other].map(|part| (part.size.1, part.layout)).into();
        Self { layout: Layout::Split { is_across: false, parts }, size }
    }

    /// Its size in pixels. That of one plot is 720 by 480 at first.
    pub fn size(self, width: u32, height: u32) -> Self {
        Self { size: (width, height), ..self }
    }

    /// Writes it as the extension of `path` says: `.png` or `.svg`. The file is replaced atomically.
    ///
    /// # Errors
    /// For another extension, for a side that is not from 64 to 4096 pixels, or if writing fails.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, (width, height)) = (path.as_ref(), self.size);
        if !(SIDES.contains(&width) && SIDES.contains(&height)) {
            let (least, most) = (SIDES.start(), SIDES.end());
            return Err(path.error(format!(
                "a figure's sides must be from {least} to {most} pixels, not {width} by {height}"
            )));
        }
        let bytes = match path.extension().map(|end| end.to_ascii_lowercase()) {
            Some(end) if end == "png" => self.png(),
            Some(end) if end == "svg" => self.svg(),
            _ => Err("a figure's name must end in .png or .svg".into()),
        };
        let bytes = bytes.map_err(|problem| path.error(problem))?;
        Staged::new(path.into(), |file| file.write_all(&bytes))?.commit()
    }

    /// It is drawn at twice its size and then averaged, which smooths its edges.
    fn png(&self) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let (width, height) = self.size;
        let (row, mut bytes) = (6 * width as usize, Vec::new());
        let mut large = vec![0; 2 * row * height as usize];
        self.paint(BitMapBackend::with_buffer(&mut large, (2 * width, 2 * height)), 2)?;
        let mean = |at: usize| {
            [0, 3, row, row + 3].iter().map(|i| u16::from(large[at + i])).sum::<u16>() / 4
        };
        let corners = (0..large.len()).step_by(2 * row).flat_map(|top| (top..top + row).step_by(6));
        let pixels = Vec::from_iter(
            corners.flat_map(|at| [0, 1, 2].map(|channel| mean(at + channel) as u8)),
        );

        let mut encoder = png::Encoder::new(&mut bytes, width, height);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        Ok(bytes)
    }

    fn svg(&self) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let mut text = String::new();
        self.paint(SVGBackend::with_string(&mut text, self.size), 1)?;
        Ok(text.into_bytes())
    }

    fn paint<B: DrawingBackend>(&self, backend: B, zoom: u32) -> Result<(), String> {
        let page = backend.into_drawing_area();
        let outcome = page.fill(&WHITE).and_then(|()| self.layout.paint(&page, zoom));
        outcome.and_then(|()| page.present()).map_err(|error| match error {
            DrawingAreaErrorKind::LayoutError => "the figure is too small for its plots".into(),
            error => error.to_string(),
        })
    }
}

impl Layout {
    fn paint<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>, zoom: u32) -> Drawn<B> {
        let (is_across, parts) = match self {
            Self::Panel(panel) => return draw(panel, area, zoom),
            Self::Split { is_across, parts } => (*is_across, parts),
        };
        let (width, height) = area.dim_in_pixel();
        let share = f64::from(parts[0].0) / (f64::from(parts[0].0) + f64::from(parts[1].0));
        let (first, second) = match is_across {
            true => area.split_horizontally((share * f64::from(width)) as u32),
            false => area.split_vertically((share * f64::from(height)) as u32),
        };
        parts[0].1.paint(&first, zoom)?;
        parts[1].1.paint(&second, zoom)
    }
}
