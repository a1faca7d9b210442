//! Models that TensorFlow exported.
