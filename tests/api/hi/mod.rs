mod arrange;
mod custom;
mod derived;
mod enums;
mod laws;
mod linear_map;
mod metric;
