//! The rules of every crate in the program, which the linker gathers.

use super::item::Class;
use super::operation::list;
use super::{Item, Operands, Operation};
use crate::error::{Site, scoped, wrong_argument};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::panic::Location;
use std::sync::LazyLock;

/// Rules that call one another this deeply are taken to do so for ever.
const DEEPEST: usize = 32;

/// Each `#[rule]` adds one.
#[linkme::distributed_slice]
pub static RULES: [fn() -> Registration];

/// What a rule is for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(String);

impl Key {
    /// One of covector's own operations.
    pub fn builtin(name: &str) -> Self {
        Self(name.into())
    }

    /// The `#[primitive]` whose type has this name, which includes its generic arguments.
    pub fn primitive(path: &str) -> Self {
        Self(format!("::{path}"))
    }
}

type Function = dyn Fn(&Operation, &[Item]) -> Vec<Item> + Send + Sync;

/// A function, and the operations and operands that it is the rule for.
pub struct Registration {
    keys: Vec<Key>,
    operands: Vec<Class>,
    function: Box<Function>,
    at: Site,
}

impl Registration {
    /// It is written at the caller's line.
    #[track_caller]
    pub fn new<X: Operands + 'static, Y: Operands + 'static>(
        keys: &[Key],
        rule: fn(&Operation, &X) -> Y,
    ) -> Self {
        let mut operands = Vec::new();
        X::classes(&mut operands);
        // Every type's `lift` takes a plain array, so these are told apart by their results.
        if keys == [Key::builtin("lift")] {
            Y::classes(&mut operands);
        }
        let function = Box::new(move |operation: &Operation, mut operands: &[Item]| {
            let mut results = Vec::new();
            rule(operation, &X::take_items(&mut operands).expect("found by their types"))
                .put_items(&mut results);
            results
        });
        Self { keys: keys.to_vec(), operands, function, at: Location::caller() }
    }

    /// Runs it on the first of the operands, which are the `arguments`, and checks its results.
    pub(super) fn call(&self, operation: &Operation, arguments: &[Item]) -> Vec<Item> {
        thread_local! {
            static DEPTH: Cell<usize> = const { Cell::new(0) };
        }
        let refuse = |problem: String| {
            wrong_argument(super::NAME, format!("found that the rule at {} {problem}", self.at))
        };
        if DEPTH.get() == DEEPEST {
            refuse(format!("for `{operation:?}` is written in terms of itself"));
        }
        let results = scoped(&DEPTH, DEPTH.get() + 1, || (self.function)(operation, arguments));
        let types: Vec<_> = results.iter().map(Item::plain_type).collect();
        if types != operation.results {
            let (own, expected) = (list(&types), list(operation.results));
            refuse(format!("gave ({own}) for `{operation:?}`, which gives ({expected})"));
        }
        results
    }
}

/// The rule for operands of these types. It is an error if there are two.
pub(super) fn find(key: &Key, operands: &[Class]) -> Option<&'static Registration> {
    static ALL: LazyLock<Vec<Registration>> = LazyLock::new(|| RULES.iter().map(|f| f()).collect());
    static BY_KEY: LazyLock<FxHashMap<&Key, Vec<&Registration>>> = LazyLock::new(|| {
        let mut rules: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for rule in ALL.iter() {
            rule.keys.iter().for_each(|key| rules.entry(key).or_default().push(rule));
        }
        rules
    });
    let mut found = BY_KEY.get(key)?.iter().copied().filter(|rule| rule.operands == operands);
    let first = found.next()?;
    if let Some(second) = found.next() {
        let (name, operands) = (key.0.trim_start_matches(':'), list(operands));
        let (a, b) = (first.at.min(second.at), first.at.max(second.at));
        let problem = format!("found two rules for `{name}` of ({operands}), at {a} and at {b}");
        wrong_argument(super::NAME, problem);
    }
    Some(first)
}
