//! Plans as text: the slots `s0`, `s1`, …, the tasks, and the kernels `k0`, `k1`, … that those launch.
//! The counters of nested repeats are `n0`, `n1`, …, and a kernel's operands are `$0`, `$1`, ….

use super::{Launch, Place, Plan, Task, Work};
use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

impl Display for Place {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self == Self::start_of(self.slot) {
            true => write!(f, "s{}", self.slot),
            false => {
                write!(f, "s{}[{}..]", self.slot, self.offset.spelled(|axis| format!("n{axis}")))
            }
        }
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (number, slot) in self.slots.iter().enumerate() {
            let role = match number {
                _ if number < self.overwritten => "overwritten",
                _ if number < self.inputs => "input",
                _ if number < self.inputs + self.outputs => "output",
                _ => "scratch",
            };
            writeln!(f, "{role} s{number}: {}[{}]", slot.dtype, slot.len)?;
        }
        let mut printer = Printer { plan: self, f, launched: BTreeSet::new() };
        printer.tasks(&self.tasks, "")?;
        for number in printer.launched {
            self.kernels
                .get(number)
                .iter()
                .try_for_each(|code| writeln!(f, "k{number} = {code}"))?;
            self.mappings.get(number).iter().try_for_each(|mapping| writeln!(f, "{mapping}"))?;
        }
        Ok(())
    }
}

struct Printer<'a, 'f> {
    plan: &'a Plan,
    f: &'a mut Formatter<'f>,
    launched: BTreeSet<usize>,
}

impl Printer<'_, '_> {
    fn tasks(&mut self, tasks: &[Task], indent: &str) -> fmt::Result {
        let swapping = |swaps: &[[usize; 2]]| {
            String::from_iter(swaps.iter().map(|[a, b]| format!(", swapping s{a} and s{b}")))
        };
        tasks.iter().try_for_each(|task| match task {
            Task::Launch(launch) => self.launch(launch, indent),
            Task::Repeat { times, swaps, tasks } => {
                self.block(&format!("repeat {times} times{}", swapping(swaps)), tasks, indent)
            }
            Task::While { flag, swaps, tasks, restore, .. } => {
                self.block(&format!("while {flag}{}", swapping(swaps)), tasks, indent)?;
                self.block("after an odd number of rounds", restore, indent)
            }
            Task::Choose { flag, branches: [then, otherwise] } => {
                self.block(&format!("if {flag}"), then, indent)?;
                self.block("else", otherwise, indent)
            }
        })
    }

    fn block(&mut self, heading: &str, tasks: &[Task], indent: &str) -> fmt::Result {
        writeln!(self.f, "{indent}{heading} {{")?;
        self.tasks(tasks, &format!("{indent}    "))?;
        writeln!(self.f, "{indent}}}")
    }

    fn launch(&mut self, launch: &Launch, indent: &str) -> fmt::Result {
        let listed =
            |places: &[Place]| Vec::from_iter(places.iter().map(Place::to_string)).join(", ");
        let mut calls = Vec::new();
        for (kernel, operands) in launch.kernels() {
            self.launched.insert(kernel);
            calls
                .push(format!("k{kernel}({})", listed(launch.places.get(operands).unwrap_or(&[]))));
        }
        let (f, calls) = (&mut *self.f, calls.join(", "));
        match &launch.work {
            Work::Kernel(_) => writeln!(f, "{indent}{calls}"),
            Work::Bundle(_) => writeln!(f, "{indent}bundle of {calls}"),
            Work::Merged(_) => writeln!(f, "{indent}side by side {calls}"),
            Work::Tiles(tiles) => writeln!(f, "{indent}{} tiles of {calls}", tiles.count),
            _ => {
                writeln!(f, "{indent}{} ({})", self.plan.summary(launch).0, listed(&launch.places))
            }
        }
    }
}
