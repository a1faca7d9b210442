//! The error for a missing rule, which shows what to write.

use super::item::Class;
use super::operation::list;
use super::registry::{Key, find};
use super::replay::{Replay, lift_rule, lifted_signature};
use super::{Operation, structural};
use crate::error::{Error, fail, user_site};
use crate::ir::{Named, Primitive, Role, Type};

impl Replay<'_> {
    pub fn missing(self, operation: &Operation) -> ! {
        let (name, x) = (operation.name(), operation.operands);
        let class = x.iter().find(|x| x.is_hi()).expect("a plain step needs no rule").class();
        let mut remedy = String::from(if self.in_derivative {
            "A derivative of that line needs it. "
        } else {
            ""
        });
        let uniform = lifted_signature(operation.primitive, x, class);
        let needs_only_lift = lift_rule(class).is_none()
            && (find(&Key::builtin(&name), &uniform).is_some()
                || structural::would_apply(operation));
        remedy += &match (self.inside, operation.primitive) {
            _ if needs_only_lift => format!("It needs only this:\n\n{}", lift_template(class)),
            (Some(call), _) => format!(
                "It is in the body of `{}`, which has no rule either. Write:\n\n{}",
                call.name(),
                template(call, class)
            ),
            (None, Primitive::Host(_)) => {
                "Call it from a `#[primitive]`, and write a rule for that.".into()
            }
            (None, _) => format!("Write one:\n\n{}", template(operation, class)),
        };
        remedy += "\n\nA crate that only holds rules is linked by `use that_crate as _;`";
        let operands = x.iter().map(|x| x.class().to_string()).collect();
        fail(Error::NoRule { operation: name, operands, remedy, at: user_site() })
    }
}

pub(super) fn missing_lift(class: Class) -> ! {
    let remedy =
        format!("A plain array must become a `{class}` here. Write:\n\n{}", lift_template(class));
    let operands = vec![Class::Plain(class.dtype()).to_string()];
    fail(Error::NoRule { operation: "lift".into(), operands, remedy, at: user_site() })
}

fn lift_template(class: Class) -> String {
    let plain = Class::Plain(class.dtype());
    format!("    #[covector::rule]\n    fn lift(x: &{plain}) -> {class} {{ … }}")
}

/// The rule that would serve `operation`, with `class` for its results of that element type.
fn template(operation: &Operation, class: Class) -> String {
    let (name, mut x) = (operation.name(), operation.operands);
    let (mut attribute, mut function) = (String::new(), name.clone());
    if let Primitive::Named(Named { role: Role::Custom(custom), .. }) = operation.primitive {
        x = &x[..custom.arguments];
        (attribute, function) = (format!("(primitive = {name})"), format!("{name}_rule"));
    }
    let mut parameters: Vec<_> = match operation.primitive {
        Primitive::Concat { .. } => vec![format!("parts: &[{class}]")],
        _ => x.iter().zip('a'..).map(|(x, name)| format!("{name}: &{}", x.class())).collect(),
    };
    if !operation.primitive.is_elementwise() {
        parameters.insert(0, "op: &Operation".into());
    }
    let result = |ty: &Type| if ty.dtype == class.dtype() { class } else { Class::Plain(ty.dtype) };
    let results = match operation.results {
        [only] => result(only).to_string(),
        all => format!("({})", list(all.iter().map(result))),
    };
    let parameters = list(parameters);
    format!(
        "    #[covector::rule{attribute}]\n    fn {function}({parameters}) -> {results} {{ … }}"
    )
}
