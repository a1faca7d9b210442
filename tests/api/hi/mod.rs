mod custom;
mod derived;
