mod geometry;
mod scalars;
mod unit_names;
