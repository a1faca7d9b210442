mod elementary;
mod operations;
