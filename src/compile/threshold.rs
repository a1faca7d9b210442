//! Sizes at which the compiler changes its method.

/// A size that decides how fast a program runs, and never what it computes.
///
/// Tests can switch to its `small` value, so that programs of a few elements take the paths that are
/// meant for large ones.
#[derive(Clone, Copy)]
pub(crate) struct Threshold {
    pub usual: usize,
    #[cfg_attr(not(test), expect(dead_code))]
    pub small: usize,
}

impl Threshold {
    pub fn get(self) -> usize {
        #[cfg(test)]
        if super::Options::current().trial.as_ref().is_some_and(|trial| trial.small_thresholds) {
            return self.small;
        }
        self.usual
    }
}
