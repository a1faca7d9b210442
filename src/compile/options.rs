//! Which passes are turned off, and after which the program is printed.

#[cfg(test)]
use super::trial::{self, Trial};
use super::{PIPELINE, Target};
use crate::error::{Error, Result};
use std::fmt::Display;
use std::io::Write;
use std::sync::{Arc, LazyLock};

const DISABLE: &str = "COVECTOR_DISABLE_PASSES";
const PRINT_AFTER: &str = "COVECTOR_PRINT_AFTER";

#[derive(Default)]
pub(crate) struct Options {
    pub disabled: Vec<&'static str>,
    pub print_after: Vec<&'static str>,
    #[cfg(test)]
    pub trial: Option<Trial>,
}

static FROM_ENVIRONMENT: LazyLock<Result<Arc<Options>>> = LazyLock::new(|| {
    static OPTIONAL: LazyLock<String> = LazyLock::new(|| choices(&names(true)));
    static ALL: LazyLock<String> = LazyLock::new(|| choices(&names(false)));
    let disabled = read(DISABLE, names(true), &OPTIONAL)?;
    let print_after = read(PRINT_AFTER, names(false), &ALL)?;
    #[allow(clippy::needless_update, reason = "tests have a further field")]
    Ok(Arc::new(Options { disabled, print_after, ..Options::default() }))
});

/// Fails if the environment names a pass that does not exist, or turns off one that is required.
pub(crate) fn check_environment() -> Result<()> {
    FROM_ENVIRONMENT.as_ref().map(drop).map_err(Error::clone)
}

fn names(only_optional: bool) -> Vec<&'static str> {
    let passes = PIPELINE.iter().filter(|pass| pass.is_optional || !only_optional);
    passes.map(|pass| pass.name).collect()
}

fn choices(names: &[&str]) -> String {
    format!("`all`, or some of these with commas between: {}", names.join(", "))
}

/// The `known` names that a variable lists.
fn read(
    variable: &'static str,
    known: Vec<&'static str>,
    expected: &'static LazyLock<String>,
) -> Result<Vec<&'static str>> {
    let value: String =
        std::env::var_os(variable).unwrap_or_default().to_string_lossy().trim().into();
    if value == "all" {
        return Ok(known);
    }
    let listed = value.split(',').map(str::trim).filter(|name| !name.is_empty());
    let found: Option<_> = listed.map(|name| known.iter().find(|&&k| k == name).copied()).collect();
    found.ok_or_else(|| Error::Environment { variable, value, expected })
}

impl Options {
    pub(super) fn current() -> Arc<Self> {
        #[cfg(test)]
        if let Some(options) = trial::current() {
            return options;
        }
        FROM_ENVIRONMENT.clone().unwrap_or_default()
    }

    pub(super) fn disables(&self, pass: &str) -> bool {
        self.disabled.contains(&pass)
    }

    /// The back end's target, with any changes that a test makes to it.
    pub(super) fn adjusted<'a>(&self, target: &Target<'a>) -> Target<'a> {
        #[cfg(test)]
        if let Some(trial) = &self.trial {
            return trial.adjusted(*target);
        }
        *target
    }

    /// Notes the `result` of a pass, which has changed nothing unless it `has_fired`.
    pub(super) fn report(&self, pass: &'static str, has_fired: bool, result: &dyn Display) {
        let text = self.print_after.contains(&pass).then(|| result.to_string());
        #[cfg(test)]
        if let Some(trial) = &self.trial {
            return trial.record(pass, has_fired, text);
        }
        if let Some(text) = text {
            let remark = if has_fired { "" } else { ", which changed nothing" };
            _ = writeln!(std::io::stderr(), "// after {pass}{remark}\n{}\n", text.trim_end());
        }
    }
}
