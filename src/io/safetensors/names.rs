//! A tensor's name: its keys with dots between them, as in PyTorch.
//!
//! Stored files depend on this spelling, so it is not that of messages, which may change.

use crate::tree::Path;

/// The name of a value that is itself an array.
const WHOLE: &str = "value";

/// A key that could be misread is a JSON string.
pub(super) fn spell(keys: &[String]) -> String {
    let spelled =
        |key: &String| match key.is_empty() || key.contains(['.', '"']) || key == "__metadata__" {
            true => serde_json::Value::from(key.as_str()).to_string(),
            false => key.clone(),
        };
    if keys.is_empty() { WHOLE.into() } else { Vec::from_iter(keys.iter().map(spelled)).join(".") }
}

/// The inverse of [`spell`].
pub(super) fn parse(mut name: &str) -> Option<Path> {
    let mut keys = Vec::new();
    loop {
        let (key, end) = if name.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(name).into_iter::<String>();
            (strings.next()?.ok()?, strings.byte_offset())
        } else {
            let key = name.split('.').next()?;
            (key.into(), key.len())
        };
        keys.push(key);
        if end == name.len() {
            return (keys.len() <= crate::Tree::MOST_DEPTH).then(|| keys.into_iter().collect());
        }
        name = name[end..].strip_prefix('.')?;
    }
}
