mod geometry;
mod planar;
mod scalars;
mod unit_names;
