mod cfl;
mod csv_reading;
mod csv_refusals;
mod csv_writing;
mod numpy;
mod safetensors;
mod saving;
