//! What every iterative method does between its steps: count them, record them and show them.

use super::{Report, Stop};
use crate::array::Array;
use crate::hi::{Lower, flatten};
use crate::run::Leaf;
use crate::unit::{Named, One, Unit};
use std::cell::{Cell, RefCell};
use std::fmt::{self, Debug, Formatter};
use std::rc::Rc;

/// What a callback sees after each step.
pub struct Iteration<'a, X, U = One> {
    /// The number of steps so far, from 1.
    pub number: usize,
    /// Where the step led.
    pub parameters: &'a X,
    /// The RMS residual of a fit, the loss of a minimiser, or the length of Newton's next step.
    pub value: Array<f64, U>,
    stop: Cell<bool>,
}

impl<X, U> Iteration<'_, X, U> {
    /// Ends the run here, with [`Stop::Interrupted`].
    pub fn stop(&self) {
        self.stop.set(true);
    }
}

/// The clones of a solver share it.
type Callback<'a, X, U> = Rc<RefCell<dyn FnMut(&Iteration<X, U>) + 'a>>;

/// The user's settings.
pub(super) struct Monitor<'a, X, U> {
    pub max_iterations: usize,
    pub callback: Callback<'a, X, U>,
    #[cfg(feature = "progress")]
    pub bar: Option<indicatif::ProgressBar>,
}

impl<X, U> Clone for Monitor<'_, X, U> {
    fn clone(&self) -> Self {
        Self {
            max_iterations: self.max_iterations,
            callback: self.callback.clone(),
            #[cfg(feature = "progress")]
            bar: self.bar.as_ref().map(|_| bar()),
        }
    }
}

impl<X: Debug, U: Unit> Debug for Iteration<'_, X, U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut iteration = f.debug_struct("Iteration");
        iteration.field("number", &self.number).field("parameters", self.parameters);
        iteration.field("value", &self.value).finish_non_exhaustive()
    }
}

/// `Clone` and `Debug` for a solver, whatever its parameters have. A field is cloned `by` a function, and shown if it is
/// among the settings.
macro_rules! clone_and_debug {
    ([$($generics:tt)*] $ty:ty, $name:literal { $($field:ident $(by $copy:path)?),* } showing $($($setting:ident).+),*) => {
        impl<$($generics)*> Clone for $ty {
            fn clone(&self) -> Self {
                Self { $($field: clone_and_debug!(@copy &self.$field $(, $copy)?)),* }
            }
        }

        impl<$($generics)*> std::fmt::Debug for $ty {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.debug_struct($name)
                    $(.field([$(stringify!($setting)),+].last().expect("a field"), &self$(.$setting)+))*
                    .finish_non_exhaustive()
            }
        }
    };
    (@copy $value:expr) => { Clone::clone($value) };
    (@copy $value:expr, $copy:path) => { $copy($value) };
}
pub(super) use clone_and_debug;

impl<X: Lower, U: Unit> Monitor<'_, X, U> {
    pub fn new(max_iterations: usize) -> Self {
        Self {
            max_iterations,
            callback: Rc::new(RefCell::new(|_: &Iteration<X, U>| {})),
            #[cfg(feature = "progress")]
            bar: None,
        }
    }

    /// The progress of a run, whose points have the structure of `start`.
    pub fn watch(&mut self, start: &X) -> Progress<'_> {
        let (layout, max_iterations) = (flatten(start).0, self.max_iterations);
        #[cfg(feature = "progress")]
        self.bar.iter().for_each(|bar| bar.set_length(max_iterations as u64));
        let show = move |number: usize, arrays: &[Leaf], value: f64| {
            let (parameters, value) = (&layout.raise(arrays.iter().cloned()), quantity(value));
            #[cfg(feature = "progress")]
            if let Some(bar) = &self.bar {
                bar.set_position(number as u64);
                bar.set_message(format!("{value:.6}"));
            }
            let iteration = Iteration { number, parameters, value, stop: Cell::new(false) };
            self.callback.borrow_mut()(&iteration);
            !iteration.stop.get()
        };
        Progress { max_iterations, history: Vec::new(), show: Box::new(show) }
    }
}

/// It takes a step's number, the point and the value, and says whether to go on.
type Show<'a> = Box<dyn FnMut(usize, &[Leaf], f64) -> bool + 'a>;

pub(super) struct Progress<'a> {
    pub max_iterations: usize,
    /// The value at the start and after each step.
    history: Vec<f64>,
    show: Show<'a>,
}

impl Progress<'_> {
    pub fn unwatched(max_iterations: usize) -> Self {
        Self { max_iterations, history: Vec::new(), show: Box::new(|_, _, _| true) }
    }

    pub fn begin(&mut self, value: f64) {
        self.history = vec![value];
    }

    pub fn iterations(&self) -> usize {
        self.history.len().saturating_sub(1)
    }

    pub fn is_spent(&self) -> bool {
        self.iterations() >= self.max_iterations
    }

    /// Records a step to a `point`. Returns whether the callback lets the method go on.
    pub fn step(&mut self, point: &[Leaf], value: f64) -> bool {
        self.history.push(value);
        let number = self.iterations();
        (self.show)(number, point, value)
    }

    pub fn history<U: Unit>(&self) -> Array<f64, U> {
        Array::<f64>::from(self.history.clone()).retyped()
    }

    /// A report that names no parameter.
    pub fn report<U: Unit>(&self, stop: Stop, evaluations: usize, value: f64) -> Report<U> {
        let (iterations, value, history) = (self.iterations(), quantity(value), self.history());
        let (undetermined, at_bounds) = (Vec::new(), Vec::new());
        Report { stop, iterations, evaluations, value, history, undetermined, at_bounds }
    }
}

pub(super) fn quantity<U: Unit>(si: f64) -> Array<f64, U> {
    si * Named::<U>::SI
}

/// It draws on standard error, if that is a terminal, and clears itself when it is dropped.
#[cfg(feature = "progress")]
pub(super) fn bar() -> indicatif::ProgressBar {
    use indicatif::{ProgressBar, ProgressStyle};
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len}  {msg}  {elapsed}");
    ProgressBar::no_length().with_style(style.expect("the template is valid"))
}

/// The settings of a method with a `monitor`, for a callback of lifetime `$life` and unit `$unit`.
macro_rules! monitor_settings {
    ($life:lifetime, $unit:ty, $default:literal) => {
        #[doc = concat!("The most steps to take. The default is ", $default, ".")]
        pub fn max_iterations(mut self, steps: usize) -> Self {
            self.monitor.max_iterations = steps;
            self
        }

        /// Calls `f` after each step.
        pub fn on_iteration(
            mut self,
            f: impl FnMut(&crate::solve::Iteration<X, $unit>) + $life,
        ) -> Self {
            self.monitor.callback = std::rc::Rc::new(std::cell::RefCell::new(f));
            self
        }

        /// Shows the steps on standard error, if that is a terminal. It needs the feature `progress`.
        #[cfg(feature = "progress")]
        pub fn progress_bar(mut self) -> Self {
            self.monitor.bar = Some(crate::solve::monitor::bar());
            self
        }
    };
}
pub(super) use monitor_settings;
