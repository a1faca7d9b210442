//! Cutting a recipe down, for as long as it still fails.

use super::recipe::{Name, Recipe, Step, Transform};

/// A recipe that `fails`, none of whose simplifications does.
pub(super) fn shrunk(mut recipe: Recipe, fails: impl Fn(&Recipe) -> bool) -> Recipe {
    while let Some(simpler) = simplifications(&recipe).into_iter().find(&fails) {
        recipe = simpler;
    }
    recipe
}

/// Every recipe that is one change simpler, the largest changes first.
fn simplifications(recipe: &Recipe) -> Vec<Recipe> {
    let mut all = Vec::new();
    let mut add = |change: &dyn Fn(&mut Recipe)| {
        let mut simpler = recipe.clone();
        change(&mut simpler);
        all.extend((simpler != *recipe).then_some(simpler));
    };
    (0..recipe.transforms.len()).for_each(|i| add(&|r| _ = r.transforms.remove(i)));
    (0..recipe.modes.len()).for_each(|i| add(&|r| _ = r.modes.remove(i)));
    (0..recipe.outputs.len()).for_each(|i| add(&|r| _ = r.outputs.remove(i)));
    let steps = flattened(&recipe.steps);
    for step in &steps {
        for operand in step.operands {
            add(&|r| {
                remove(&mut r.steps, step.name, &[]);
                rename(r, step.name, operand);
            });
        }
        // The body takes its place, on its operands.
        add(&|r| {
            remove(&mut r.steps, step.name, &step.body);
            rename(r, step.name + 1, step.operands[1]);
            rename(r, step.name + 2, step.operands[0]);
        });
    }
    add(&|r| r.shapes.truncate(r.shapes.len().max(2) - 1));
    for (input, shape) in recipe.shapes.iter().enumerate() {
        (0..shape.len()).for_each(|axis| add(&|r| _ = r.shapes[input].remove(axis)));
    }

    let mut lengths =
        Vec::from_iter(lengths_of(&mut recipe.clone()).into_iter().map(|length| *length));
    for (position, &length) in lengths.iter().enumerate() {
        smaller(length).for_each(|new| add(&|r| *lengths_of(r)[position] = new));
    }
    // Equal lengths also shrink together, so that axes still match.
    lengths.sort_unstable();
    lengths.dedup();
    for length in lengths {
        let replace = |r: &mut Recipe, new| {
            lengths_of(r).into_iter().filter(|old| **old == length).for_each(|old| *old = new);
        };
        smaller(length).for_each(|new| add(&|r| replace(r, new)));
    }
    for (step, i) in steps.iter().flat_map(|step| (0..step.choices.len()).map(move |i| (step, i))) {
        for new in 0..step.choices[i].min(6) {
            add(&|r| {
                each_step(&mut r.steps, &mut |s| {
                    s.choices[i] = if s.name == step.name { new } else { s.choices[i] }
                })
            });
        }
    }
    all
}

/// A length never shrinks to 0, which would be another case and not a simpler one.
fn smaller(length: usize) -> impl Iterator<Item = usize> {
    [1, length / 2, length.saturating_sub(1)]
        .into_iter()
        .filter(move |new| (1..length).contains(new))
}

fn lengths_of(recipe: &mut Recipe) -> Vec<&mut usize> {
    let mut lengths = Vec::from_iter(recipe.shapes.iter_mut().flatten());
    for transform in &mut recipe.transforms {
        if let Transform::Vmap { rows, .. } = transform {
            lengths.push(rows);
        }
    }
    let mut pending = Vec::from_iter(&mut recipe.steps);
    while let Some(Step { length, body, .. }) = pending.pop() {
        lengths.push(length);
        pending.extend(body);
    }
    lengths
}

fn flattened(steps: &[Step]) -> Vec<&Step> {
    steps.iter().rev().flat_map(|step| [vec![step], flattened(&step.body)].concat()).collect()
}

fn each_step(steps: &mut [Step], f: &mut dyn FnMut(&mut Step)) {
    for step in steps {
        f(step);
        each_step(&mut step.body, f);
    }
}

fn remove(steps: &mut Vec<Step>, name: Name, instead: &[Step]) {
    match steps.iter().position(|step| step.name == name) {
        Some(position) => drop(steps.splice(position..=position, instead.iter().cloned())),
        None => steps.iter_mut().for_each(|step| remove(&mut step.body, name, instead)),
    }
}

fn rename(recipe: &mut Recipe, old: Name, new: Name) {
    let replace = |names: &mut [Name]| {
        names.iter_mut().filter(|name| **name == old).for_each(|name| *name = new);
    };
    replace(&mut recipe.outputs);
    each_step(&mut recipe.steps, &mut |step| replace(&mut step.operands));
}
