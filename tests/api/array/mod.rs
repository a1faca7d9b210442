mod elementary;
mod indexing;
mod integers;
mod linalg;
mod operations;
mod random;
mod reductions;
mod sliding;
