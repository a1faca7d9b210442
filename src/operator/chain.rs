//! Operators that are applied in turn. Neither calling nor dropping a chain recurses on its length.

use super::Operator;
use std::any::Any;
use std::sync::Arc;

type Erased = dyn Fn(&dyn Any) -> Box<dyn Any> + Send + Sync;

/// A tree, so that chaining copies nothing. Its leaves are the stages, from left to right.
pub(super) enum Chain {
    Stage(Box<Erased>),
    Parts(Vec<Arc<Chain>>),
}

pub(super) fn chained<X: 'static, Y: 'static, Z: 'static>(
    first: &Operator<X, Y>,
    next: &Operator<Y, Z>,
) -> Operator<X, Z> {
    let chain = Arc::new(Chain::Parts(vec![Chain::of(first), Chain::of(next)]));
    let stages = chain.clone();
    let function = move |x: &X| *stages.call(x).downcast().expect("the last stage's type");
    Operator { function: Arc::new(function), chain: Some(chain) }
}

impl Chain {
    fn of<X: 'static, Y: 'static>(operator: &Operator<X, Y>) -> Arc<Self> {
        operator.chain.clone().unwrap_or_else(|| {
            let function = operator.function.clone();
            Arc::new(Self::Stage(Box::new(move |x| {
                Box::new(function(x.downcast_ref().expect("the previous stage's type")))
            })))
        })
    }

    fn call(&self, x: &dyn Any) -> Box<dyn Any> {
        let (mut pending, mut latest) = (vec![self], None);
        while let Some(chain) = pending.pop() {
            match chain {
                Self::Stage(stage) => latest = Some(stage(latest.as_deref().unwrap_or(x))),
                Self::Parts(parts) => pending.extend(parts.iter().rev().map(Arc::as_ref)),
            }
        }
        latest.expect("a chain has a stage")
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        let Self::Parts(pending) = self else { return };
        while let Some(part) = pending.pop() {
            if let Some(Self::Parts(parts)) = &mut Arc::into_inner(part) {
                pending.append(parts);
            }
        }
    }
}
