//! The verifier of plans: every access is in bounds and of its slot's type, no slot is read before it
//! is written, no kernel reads what its other lanes write, inputs are kept, and outputs are written.

use super::{Launch, MatMul, Place, Plan, Scatter, Task, Tiles, Work};
use crate::compile::{Affine, Kernel, Op, Target};
use crate::ir::verify::{Verdict, require};
use crate::ir::{DType, Shape};

impl Plan {
    pub fn verify(&self, target: &Target) -> Verdict {
        for (number, kernel) in self.kernels.iter().enumerate() {
            kernel.verify(target).map_err(|flaw| format!("k{number}: {flaw}"))?;
        }
        let (given, slots) = (self.inputs + self.outputs, 0..self.slots.len());
        require!(self.overwritten <= self.inputs && given <= slots.end, "it has too few slots");
        let is_written = slots.map(|slot| slot < self.inputs).collect();
        let mut verifier = Verifier { plan: self, target, repeats: Shape::new(), is_written };
        verifier.tasks(&self.tasks)?;
        for slot in (self.inputs..given).filter(|&slot| self.slots[slot].len > 0) {
            require!(verifier.is_written[slot], "output s{slot} is never written");
        }
        Ok(())
    }
}

/// The elements of one operand that a launch touches.
struct Footprint<'p> {
    place: &'p Place,
    dtype: DType,
    /// The least and the greatest position, from the start of the operand.
    range: (isize, isize),
    writes: bool,
}

struct Verifier<'a> {
    plan: &'a Plan,
    target: &'a Target<'a>,
    /// The rounds of each enclosing repeat.
    repeats: Shape,
    /// For each slot, whether any of it has been written, whichever branches were taken.
    is_written: Vec<bool>,
}

impl Verifier<'_> {
    fn tasks(&mut self, tasks: &[Task]) -> Verdict {
        tasks.iter().try_for_each(|task| match task {
            Task::Launch(launch) => self.launch(launch),
            Task::Repeat { times, swaps, tasks } => self.repeat(*times, swaps, tasks),
            Task::While { flag, times, swaps, tasks, restore } => {
                self.touch(&dense(flag, DType::Bool, 1, false))?;
                self.repeat(*times, swaps, tasks)?;
                self.tasks(restore)
            }
            Task::Choose { flag, branches: [then, otherwise] } => {
                self.touch(&dense(flag, DType::Bool, 1, false))?;
                let before = self.is_written.clone();
                self.tasks(then)?;
                let after_then = std::mem::replace(&mut self.is_written, before);
                self.tasks(otherwise)?;
                self.is_written.iter_mut().zip(after_then).for_each(|(both, then)| *both &= then);
                Ok(())
            }
        })
    }

    fn repeat(&mut self, times: usize, swaps: &[[usize; 2]], tasks: &[Task]) -> Verdict {
        let Plan { slots, inputs, outputs, .. } = self.plan;
        let mut swapped = swaps.as_flattened().to_vec();
        swapped.sort_unstable();
        require!(swapped.is_sorted_by(|a, b| a < b), "a slot is in two swaps");
        for &[a, b] in swaps {
            let is_scratch = |slot: usize| (inputs + outputs..slots.len()).contains(&slot);
            let are_alike = is_scratch(a) && is_scratch(b) && slots[a].dtype == slots[b].dtype;
            require!(are_alike, "s{a} and s{b} swap, but are not scratch space of one type");
        }
        self.repeats.push(times);
        self.tasks(tasks)?;
        self.repeats.pop();
        Ok(())
    }

    fn launch(&mut self, launch: &Launch) -> Verdict {
        let (places, plan) = (&launch.places, self.plan);
        let slot_of = |place: &Place| plan.slots.get(place.slot);
        require!(
            places.iter().all(|place| slot_of(place).is_some()),
            "a launch has an unknown slot"
        );
        let dtype = || places.first().and_then(slot_of).map_or(DType::Bool, |slot| slot.dtype);
        // The type, the number of elements, and whether it is written, for each operand of a routine.
        let operands = match &launch.work {
            Work::Kernel(_) => return self.kernels(launch, None),
            Work::Bundle(_) | Work::Merged(_) if self.target.bundles => {
                return self.kernels(launch, None);
            }
            Work::Tiles(tiles) if self.target.tiles => return self.kernels(launch, Some(tiles)),
            Work::MatMul(product) => return self.product(product, places, dtype()),
            &Work::Scatter(Scatter { lists, count, outer, length, inner })
                if self.target.scatter_routine =>
            {
                let each = lists * outer * inner;
                let indices = (DType::I32, lists * count, false);
                vec![(dtype(), each * count, false), indices, (dtype(), each * length, true)]
            }
            Work::Argsort { rows, length } if self.target.sort_routine => {
                vec![(dtype(), rows * length, false), (DType::I32, rows * length, true)]
            }
            Work::RadixSort(sort) if self.target.radix_sort => {
                let written = [sort.rows * sort.length].into_iter().chain(sort.scratch());
                [(dtype(), sort.rows * sort.length, false)]
                    .into_iter()
                    .chain(written.map(|len| (DType::I32, len, true)))
                    .collect()
            }
            Work::Fourier(transform) if self.target.fourier_routine => {
                let ty = &plan.transforms[*transform].1;
                [false, false, true, true].map(|writes| (ty.dtype, ty.len(), writes)).into()
            }
            Work::Host(host, sizes) => {
                let first_result = sizes.len() - host.results.len();
                sizes.iter().zip(0..).map(|(s, i)| (s.dtype, s.len, i >= first_result)).collect()
            }
            _ => return Err(format!("the target cannot run the {}", plan.summary(launch).0)),
        };
        require!(operands.len() == places.len(), "a routine has the wrong number of operands");
        let footprints = places.iter().zip(operands).filter(|(_, (_, len, _))| *len > 0);
        let footprint = |(place, (dtype, len, writes))| dense(place, dtype, len, writes);
        self.routine(&Vec::from_iter(footprints.map(footprint)))
    }

    fn product(&mut self, product: &MatMul, places: &[Place], dtype: DType) -> Verdict {
        let MatMul { batch, size: [rows, terms, columns], left, right, .. } = product;
        let [a, b, result] = places else {
            return Err("a product must have three operands".into());
        };
        let factor = |place, layout: &Affine, matrix: [usize; 2]| {
            let range = layout.range(&[batch, &matrix[..]].concat());
            Footprint { place, dtype, range, writes: false }
        };
        let len = batch.iter().product::<usize>() * rows * columns;
        let (a, b) = (factor(a, left, [*rows, *terms]), factor(b, right, [*terms, *columns]));
        self.routine(&[a, b, dense(result, dtype, len, true)])
    }

    /// A routine reads whole slots while it writes others.
    fn routine(&mut self, footprints: &[Footprint]) -> Verdict {
        for written in footprints.iter().filter(|footprint| footprint.writes) {
            let slot = written.place.slot;
            let is_read = footprints.iter().any(|other| !other.writes && other.place.slot == slot);
            require!(!is_read, "a routine reads and writes s{slot}");
        }
        footprints.iter().try_for_each(|footprint| self.touch(footprint))
    }

    fn kernels(&mut self, launch: &Launch, tiles: Option<&Tiles>) -> Verdict {
        let has_steps = |tiles: &Tiles| tiles.steps.len() == launch.places.len();
        let has_workers = |tiles: &Tiles| (1..=tiles.count).contains(&tiles.workers);
        require!(
            tiles.is_none_or(|tiles| has_steps(tiles) && has_workers(tiles)),
            "malformed tiles"
        );
        for (number, operands) in launch.kernels() {
            // How far an operand has moved in the last tile, or for the last worker.
            let further = |operand: usize| {
                tiles.map_or(0, |tiles| match tiles.steps[operands.start + operand] {
                    [step, 0] => (tiles.count - 1) * step,
                    [_, step] => (tiles.workers - 1) * step + Tiles::SLACK,
                })
            };
            match (self.plan.kernels.get(number), launch.places.get(operands.clone())) {
                (Some(kernel), Some(places)) => self.kernel(kernel, places, further),
                _ => Err("the kernel or its operands are missing".into()),
            }
            .map_err(|flaw| format!("a launch of k{number}: {flaw}"))?;
        }
        Ok(())
    }

    fn kernel(
        &mut self,
        kernel: &Kernel,
        places: &[Place],
        further: impl Fn(usize) -> usize,
    ) -> Verdict {
        require!(!kernel.extents().contains(&0), "it has no lanes or no trips");
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for instruction in &kernel.instructions {
            let Some(access) = instruction.op.access() else { continue };
            let Some(place) = places.get(access.operand) else {
                return Err(format!("operand {} is missing", access.operand));
            };
            let (index, extents) = kernel.until_stop(&access.index);
            let mut range = index.range(&extents);
            range.1 += (instruction.op.reach() + further(access.operand)) as isize;
            let writes = instruction.op.writes();
            let footprint = Footprint { place, dtype: instruction.dtype, range, writes };
            if writes { &mut stores } else { &mut loads }.push((footprint, &instruction.op));
        }
        stores.sort_by_key(|(store, _)| store.place.slot);
        for (load, op) in &loads {
            let slot = load.place.slot;
            let first = stores.partition_point(|(store, _)| store.place.slot < slot);
            for (store, other) in stores[first..].iter().take_while(|(s, _)| s.place.slot == slot) {
                let shift = load.place.offset.plus(-1, &store.place.offset);
                let is_same_element = matches!(op, Op::Load(_))
                    && op.index().map(|index| index.shifted(shift.offset)).as_ref()
                        == other.index();
                let is_apart = load.range.1 + shift.offset < store.range.0
                    || store.range.1 < load.range.0 + shift.offset;
                let is_updated = matches!((op, other), (Op::Gather(a, _), Op::Scatter(b, _))
                    if a.operand == b.operand && has_same_lanes(kernel, &a.index, &b.index));
                let is_safe = is_same_element || is_updated || is_apart && self.target.aliasing;
                require!(
                    shift.is_constant() && is_safe,
                    "its lanes read what others write in s{slot}"
                );
            }
        }
        loads.iter().chain(&stores).try_for_each(|(footprint, _)| self.touch(footprint))
    }

    fn touch(&mut self, &Footprint { place, dtype, range, writes }: &Footprint) -> Verdict {
        let (Place { slot: number, offset }, plan) = (place, self.plan);
        let Some(slot) = plan.slots.get(*number) else {
            return Err(format!("s{number} is unknown"));
        };
        require!(slot.dtype == dtype, "s{number} holds {}, not {dtype}", slot.dtype);
        require!(offset.strides().len() <= self.repeats.len(), "{place} moves outside any repeat");
        let starts = offset.range(&self.repeats);
        let (least, greatest) = (starts.0 + range.0, starts.1 + range.1);
        let is_within = least >= 0 && (greatest as usize) < slot.len;
        require!(is_within, "elements {least} to {greatest} are out of bounds in s{number}");
        if writes {
            let is_kept = (plan.overwritten..plan.inputs).contains(number);
            require!(!is_kept, "input s{number} is written");
            self.is_written[*number] = true;
        }
        require!(self.is_written[*number], "s{number} is read before it is written");
        Ok(())
    }
}

/// Whether two accesses move alike along every lane axis, so that each lane keeps to a part of its own.
fn has_same_lanes(kernel: &Kernel, a: &Affine, b: &Affine) -> bool {
    (0..kernel.lanes.len()).all(|axis| a.stride(axis) == b.stride(axis) && a.stride(axis) != 0)
}

fn dense(place: &Place, dtype: DType, len: usize, writes: bool) -> Footprint<'_> {
    Footprint { place, dtype, range: (0, len as isize - 1), writes }
}
