//! Plots with units on their axes.
