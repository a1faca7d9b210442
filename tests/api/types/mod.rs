mod geometry;
mod one_table;
mod planar;
mod scalars;
mod unit_names;
