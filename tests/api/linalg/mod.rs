mod factors;
mod maps;
mod peers;
mod refusals;
mod repeated;
mod transforms;
