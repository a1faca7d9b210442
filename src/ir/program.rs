//! A program: a flat list of steps, each of which defines new variables.

use super::{Binary, Builder, DType, Indexing, Primitive, Type, Value, verify};
use crate::error::Site;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::convert::Infallible;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Index;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Var(pub u32);

impl Var {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Step {
    pub primitive: Primitive,
    pub inputs: SmallVec<[Var; 4]>,
    pub outputs: SmallVec<[Var; 4]>,
    /// It is no part of the program's identity.
    pub source: Source,
}

/// The user's line that a step came from, and what the step computes of it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Source {
    pub site: Site,
    pub pass: Pass,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pass {
    Value,
    Tangent,
    Cotangent,
}

impl From<Site> for Source {
    fn from(site: Site) -> Self {
        Self { site, pass: Pass::Value }
    }
}

impl Step {
    /// The operands that its results are computed from. A mark's further operands are not among them.
    pub fn sources(&self) -> &[Var] {
        if let Primitive::Mark(_) = self.primitive { &self.inputs[..1] } else { &self.inputs }
    }

    fn identity(&self) -> (&Primitive, &[Var], &[Var]) {
        (&self.primitive, &self.inputs, &self.outputs)
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Step {}

impl Hash for Step {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// A closed function of tensors. Programs are equal if their structures are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Program {
    fingerprint: u64,
    communicates: bool,
    pub types: Vec<Type>,
    pub inputs: Vec<Var>,
    pub steps: Vec<Step>,
    pub outputs: Vec<Var>,
}

impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.fingerprint);
    }
}

impl Index<Var> for Program {
    type Output = Type;
    fn index(&self, var: Var) -> &Type {
        &self.types[var.index()]
    }
}

impl Program {
    pub(super) fn new(
        types: Vec<Type>,
        inputs: Vec<Var>,
        steps: Vec<Step>,
        outputs: Vec<Var>,
    ) -> Self {
        let fingerprint = FxBuildHasher.hash_one((&types, &inputs, &steps, &outputs));
        let communicates = steps.iter().any(|step| step.primitive.communicates());
        Self { fingerprint, communicates, types, inputs, steps, outputs }
    }

    /// Whether any step, at any depth, is one that all ranks of a job take together.
    pub fn communicates(&self) -> bool {
        self.communicates
    }

    /// The program whose outputs `f` computes from inputs of the given types.
    pub fn build(
        inputs: &[Type],
        f: impl for<'b> FnOnce(&'b Builder, &[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Self {
        let builder = Builder::new();
        let inputs: Vec<_> = inputs.iter().map(|ty| builder.input(ty.clone())).collect();
        let outputs = f(&builder, &inputs).iter().map(|value| value.var).collect();
        builder.finish(outputs)
    }

    pub fn types_of(&self, vars: &[Var]) -> Vec<Type> {
        vars.iter().map(|&var| self[var].clone()).collect()
    }

    /// For each variable, the step that defines it, unless it is an input.
    pub fn origins(&self) -> Vec<Option<&Step>> {
        let mut origins = vec![None; self.types.len()];
        for step in &self.steps {
            step.outputs.iter().for_each(|var| origins[var.index()] = Some(step));
        }
        origins
    }

    /// For each variable, how often it is an operand or an output.
    pub fn readers(&self) -> Vec<usize> {
        let mut readers = vec![0; self.types.len()];
        for var in self.steps.iter().flat_map(|step| &step.inputs).chain(&self.outputs) {
            readers[var.index()] += 1;
        }
        readers
    }

    /// Whether any step, in a loop or not, has a result of this element type.
    pub fn computes_in(&self, dtype: DType) -> bool {
        self.steps.iter().any(|step| match step.primitive.programs() {
            [] => self[step.outputs[0]].dtype == dtype,
            programs => programs.iter().any(|program| program.computes_in(dtype)),
        })
    }

    /// Whether `test` holds for any primitive, at any depth.
    pub fn contains(&self, test: &impl Fn(&Primitive) -> bool) -> bool {
        self.steps.iter().map(|step| &step.primitive).any(|primitive| {
            test(primitive) || primitive.programs().iter().any(|program| program.contains(test))
        })
    }

    /// Whether running it on inputs that it was not meant for could fail, or never end.
    pub fn is_fallible(&self) -> bool {
        self.steps.iter().any(|step| step.primitive.is_fallible())
    }

    /// If all it does is one operation on its two inputs: that, and whether it swaps them.
    pub fn as_binary(&self) -> Option<(Binary, bool)> {
        let ([step], &[a, b]) = (&self.steps[..], &self.inputs[..]) else { return None };
        let Primitive::Binary(op) = step.primitive else { return None };
        let swapped = step.inputs[..] == [b, a];
        (step.outputs[..] == self.outputs && (swapped || step.inputs[..] == [a, b]))
            .then_some((op, swapped))
    }

    /// Interprets the program over any kind of value, dropping each after its last use.
    pub fn try_interpret<T: Clone, E>(
        &self,
        inputs: &[T],
        mut rule: impl FnMut(&Step, &[T]) -> Result<Vec<T>, E>,
    ) -> Result<Vec<T>, E> {
        assert_eq!(inputs.len(), self.inputs.len(), "one value for each input");
        let mut uses = self.readers();
        let mut values: Vec<Option<T>> = vec![None; self.types.len()];
        let mut take = |values: &mut [Option<T>], var: &Var| {
            uses[var.index()] -= 1;
            let value = &mut values[var.index()];
            if uses[var.index()] == 0 { value.take() } else { value.clone() }.expect("defined")
        };
        for (var, value) in self.inputs.iter().zip(inputs) {
            values[var.index()] = Some(value.clone());
        }
        for step in &self.steps {
            let operands: SmallVec<[T; 4]> =
                step.inputs.iter().map(|var| take(&mut values, var)).collect();
            for (var, value) in step.outputs.iter().zip(rule(step, &operands)?) {
                values[var.index()] = Some(value);
            }
        }
        Ok(self.outputs.iter().map(|var| take(&mut values, var)).collect())
    }

    /// Rewrites the program into `builder`. New steps inherit the source of the one they replace.
    pub fn rewrite<T: Clone>(
        &self,
        builder: &Builder,
        inputs: &[T],
        mut rule: impl FnMut(&Step, &[T]) -> Vec<T>,
    ) -> Vec<T> {
        let Ok(outputs) = self.try_interpret(inputs, |step, operands| {
            Ok::<_, Infallible>(builder.at(step.source, || rule(step, operands)))
        });
        outputs
    }

    /// Copies the steps into `builder`.
    pub fn inline<'b>(&self, builder: &'b Builder, inputs: &[Value<'b>]) -> Vec<Value<'b>> {
        self.rewrite(builder, inputs, |step, operands| {
            builder.push(step.primitive.clone(), operands)
        })
    }

    /// For each variable, whether it may depend on one of the flagged inputs.
    pub fn dependents(&self, inputs: &[bool]) -> Vec<bool> {
        let mut depends = vec![false; self.types.len()];
        for (var, &flag) in self.inputs.iter().zip(inputs) {
            depends[var.index()] = flag;
        }
        for step in &self.steps {
            let any = step.inputs.iter().any(|var| depends[var.index()]);
            step.outputs.iter().for_each(|var| depends[var.index()] = any);
        }
        depends
    }

    /// Splits off the work that does not need the inputs flagged `late`.
    ///
    /// The first program maps the other inputs to the first `early` outputs, then to residuals.
    /// The second maps the late inputs, then those residuals, to the remaining outputs. Views and
    /// constants are repeated in the second, since they cost less to make than to keep, unless
    /// they are the table of a gather, which must be in memory with each of its rows in one piece.
    pub fn partition(&self, late: &[bool], early: usize) -> (Program, Program) {
        let depends = self.dependents(late);
        let mut needed = vec![false; self.types.len()];
        self.outputs[early..].iter().for_each(|var| needed[var.index()] = true);
        let mut second_steps = Vec::new();
        // For the table of some gathers, the first axis that any of them indexes.
        let mut first_gathered = vec![usize::MAX; self.types.len()];
        for step in self.steps.iter().rev() {
            if let Primitive::Gather(Indexing { axis, .. }) = step.primitive {
                let first = &mut first_gathered[step.inputs[0].index()];
                *first = (*first).min(axis);
            }
            let first = first_gathered[step.outputs[0].index()];
            let cheap = match &step.primitive {
                Primitive::Permute(axes) => (0..axes.len()).all(|a| a <= first || axes[a] == a),
                other => (other.is_view() || other.is_generated()) && first == usize::MAX,
            };
            if cheap && first < usize::MAX {
                first_gathered[step.inputs[0].index()] = 0;
            }
            let stays = |var: &Var| needed[var.index()] && (cheap || depends[var.index()]);
            if step.outputs.iter().any(stays) {
                step.outputs.iter().for_each(|var| needed[var.index()] = false);
                step.inputs.iter().for_each(|var| needed[var.index()] = true);
                second_steps.push(step);
            }
        }
        let all = (0..self.types.len() as u32).map(Var);
        let residuals: Vec<_> = all.filter(|v| needed[v.index()] && !depends[v.index()]).collect();
        let (late_inputs, early_inputs): (Vec<Var>, Vec<Var>) =
            self.inputs.iter().partition(|var| depends[var.index()]);

        let is_early = |step: &&Step| !step.inputs.iter().any(|var| depends[var.index()]);
        let first_steps = self.steps.iter().filter(is_early);
        let first_outputs = [&self.outputs[..early], &residuals].concat();
        let second_inputs = [late_inputs, residuals].concat();
        let (types, second_steps) = (&self.types, second_steps.into_iter().rev());
        (
            Self::extract(types, &early_inputs, first_steps, &first_outputs).pruned(),
            Self::extract(types, &second_inputs, second_steps, &self.outputs[early..]),
        )
    }

    /// A program of some steps of another, whose variables have `types`, numbered afresh.
    pub fn extract<'a>(
        types: &[Type],
        inputs: &[Var],
        steps: impl IntoIterator<Item = &'a Step>,
        outputs: &[Var],
    ) -> Program {
        let mut names = FxHashMap::default();
        let mut new_types = Vec::new();
        let mut define = |names: &mut FxHashMap<Var, Var>, var: &Var| {
            let name = Var(new_types.len() as u32);
            new_types.push(types[var.index()].clone());
            let is_new = names.insert(*var, name).is_none();
            // Its readers would silently get the later of the two.
            assert!(
                is_new || !verify::is_on(),
                "covector's verifier: variable {} is defined twice",
                var.0
            );
            name
        };
        let inputs = inputs.iter().map(|var| define(&mut names, var)).collect();
        let rename = |step: &Step| Step {
            primitive: step.primitive.clone(),
            inputs: step.inputs.iter().map(|var| names[var]).collect(),
            outputs: step.outputs.iter().map(|var| define(&mut names, var)).collect(),
            source: step.source,
        };
        let steps = steps.into_iter().map(rename).collect();
        let outputs = outputs.iter().map(|var| names[var]).collect();
        Program::new(new_types, inputs, steps, outputs)
    }
}
