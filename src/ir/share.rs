//! Splitting off the work that several groups of a program's outputs have in common.

use super::{Program, Step, Var};

/// Which groups need a value.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    None,
    One(usize),
    Several,
}

impl Need {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, need) | (need, Self::None) => need,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

impl Program {
    /// `None` if these `groups` of positions among the outputs share nothing but views and constants.
    ///
    /// Otherwise the first program computes what they share, and the second takes the inputs and then
    /// those values to the outputs.
    pub fn share_out(&self, groups: &[&[usize]]) -> Option<(Self, Self)> {
        let mut needs = vec![Need::None; self.types.len()];
        for (number, group) in groups.iter().enumerate() {
            for var in group.iter().map(|&output| self.outputs[output].index()) {
                needs[var] = needs[var].and(Need::One(number));
            }
        }
        let mut reached = vec![false; self.types.len()];
        self.outputs.iter().for_each(|var| reached[var.index()] = true);
        let (mut shared, mut rest): (Vec<Var>, Vec<&Step>) = (Vec::new(), Vec::new());
        for step in self.steps.iter().rev() {
            let need = step.outputs.iter().fold(Need::None, |all, var| all.and(needs[var.index()]));
            step.inputs.iter().for_each(|var| needs[var.index()] = needs[var.index()].and(need));
            let wanted = Vec::from_iter(step.outputs.iter().filter(|var| reached[var.index()]));
            if need == Need::Several && !step.primitive.is_view() && !step.primitive.is_generated()
            {
                shared.extend(wanted);
            } else if !wanted.is_empty() {
                step.inputs.iter().for_each(|var| reached[var.index()] = true);
                rest.push(step);
            }
        }
        let (types, inputs) = (&self.types, [&self.inputs[..], &shared].concat());
        (!shared.is_empty()).then(|| {
            (
                Self::extract(types, &self.inputs, &self.steps, &shared).pruned(),
                Self::extract(types, &inputs, rest.into_iter().rev(), &self.outputs),
            )
        })
    }
}
