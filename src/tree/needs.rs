//! What a type takes from a tree, so that the reader of a file knows it beforehand.

use super::{FromTree, Path};
use crate::ir::DType;
use crate::unit::RuntimeUnit;

/// One field of a [`FromTree`] type.
#[derive(Clone)]
pub(crate) struct Need {
    pub path: Path,
    pub form: Form,
    pub is_optional: bool,
}

#[derive(Clone)]
pub(crate) enum Form {
    /// An array. What is `None` may be anything.
    Numbers { dtype: Option<DType>, unit: Option<RuntimeUnit> },
    /// A list of texts.
    Texts,
    /// Any entries under its path.
    Group,
    /// One number, one text, or a static field.
    Single,
}

/// The fields of a type, at every depth.
#[derive(Default)]
pub struct Needs(pub(super) Vec<Need>);

#[expect(missing_docs, reason = "only the macros use these")]
impl Needs {
    pub(crate) fn of<T: FromTree>(at: &Path) -> Vec<Need> {
        let mut needs = Self::default();
        T::describe(at, &mut needs);
        needs.0
    }

    pub(super) fn add(&mut self, at: &Path, form: Form) {
        let is_optional = matches!(form, Form::Group);
        self.0.push(Need { path: at.clone(), form, is_optional });
    }

    pub fn field<T: FromTree>(&mut self, at: &Path, name: &str) {
        T::describe(&at.join([name]), self);
    }

    pub fn other(&mut self, at: &Path, name: &str) {
        self.add(&at.join([name]), Form::Single);
    }
}
