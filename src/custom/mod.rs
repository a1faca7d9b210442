//! Operations that users add: functions with their own rules, and plain Rust code.

mod closures;
mod differences;
mod function;
mod host;
mod primitive;
mod rules;

#[cfg(feature = "tensorflow")]
pub(crate) use closures::custom_rules;
pub use closures::{custom_jvp, custom_vjp};
pub use differences::on_host_differenced;
pub(crate) use function::ScalarFunction;
pub use host::{Append, HostArguments, HostResults, Lend, Lent, Returned, on_host};
pub use primitive::{Definition, copy};
pub(crate) use rules::closed;
