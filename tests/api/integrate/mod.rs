//! Differential equations, integrals and splines.
