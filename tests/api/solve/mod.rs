mod conjugate;
mod least_squares;
