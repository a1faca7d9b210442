mod bracket;
mod conjugate;
mod least_squares;
mod minimize;
mod roots;
mod uncertainty;
mod verdicts;
