mod custom;
mod derived;
mod linear_map;
