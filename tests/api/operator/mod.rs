mod combinators;
mod gauss_newton;
mod making;
mod probe;
