//! A plan as a function of complex arrays, with the derivative that its file supplies.

use super::argument::{Encoding, Feed, Fetch, Signal};
use super::interface::{Backward, Derivative, Interface};
use super::plan::Plan;
use super::problem::{Outcome, caught, ensure};
use super::tensor::Tensor;
use crate::custom::custom_rules;
use crate::error::{or_fail, wrong_argument, wrong_shape};
use crate::io::{cfl::trimmed, file::Refusal};
use crate::ir::Shape;
use crate::operator::Operator;
use crate::transform::vjp;
use std::path::PathBuf;
use std::slice;
use std::sync::Arc;

const OPERATION: &str = "tensorflow::Model";

pub struct Network {
    pub path: PathBuf,
    pub interface: Interface,
    pub plan: Plan,
}

impl Network {
    /// Records the outputs for `given` in the open trace.
    pub fn call(self: &Arc<Self>, given: &[Signal]) -> Vec<Signal> {
        let inputs = self.fitted(given);
        let outputs = self.or_fail(caught(|| Ok(self.with_derivative(&inputs))));
        // Trailing ones would broadcast against inputs that lack them, so they go as the inputs' do.
        let padded = given.iter().filter(|x| x.shape().last() == Some(&1));
        let rank = padded.map(Signal::ndim).max().unwrap_or(0);
        let shaped = |(y, fetch): (&Signal, &Fetch)| {
            let y = y.reshape(&y.shape()[..rank.clamp(trimmed(y.shape()).len(), y.ndim())]);
            if fetch.is_real { y.re().clone().into() } else { y }
        };
        outputs.iter().zip(&self.interface.outputs).map(shaped).collect()
    }

    /// The inputs in the ranks of their placeholders, and without parts that those ignore.
    fn fitted(&self, given: &[Signal]) -> Vec<Signal> {
        let (feeds, file) = (&self.interface.inputs, self.path.display());
        if given.len() != feeds.len() {
            let (given, taken) = (given.len(), feeds.len());
            wrong_argument(OPERATION, format!("got {given} inputs, but {file} takes {taken}"));
        }
        let mut batch = None;
        let fit = |(x, feed): (&Signal, &Feed)| {
            let refuse = |more: &str| -> ! {
                let problem = format!("`{}` of {file} is {}{more}", feed.name, feed.dimensions());
                wrong_shape(OPERATION, &[x.shape()], problem)
            };
            let shape = feed.fit(x.shape()).unwrap_or_else(|| refuse(""));
            for (&length, declared) in shape.iter().zip(feed.shape.iter().flatten()) {
                if declared.is_none() && *batch.get_or_insert(length) != length {
                    refuse(&format!(", and the batch is {} already", batch.unwrap_or(length)));
                }
            }
            let x = x.reshape(shape);
            if feed.encoding == Encoding::Real { x.re().clone().into() } else { x }
        };
        given.iter().zip(feeds).map(fit).collect()
    }

    fn with_derivative(self: &Arc<Self>, inputs: &Vec<Signal>) -> Vec<Signal> {
        let (network, again) = (self.clone(), self.clone());
        let value = move |z: &Signal| network.outputs(slice::from_ref(z)).remove(0);
        let jacobian = move |z: &Signal| again.jacobian(z);
        match &self.interface.derivative {
            Derivative::Absent => self.outputs(inputs),
            Derivative::Jacobian(_) => {
                vec![Operator::from_holomorphic_jacobian(value, jacobian)(&inputs[0])]
            }
            // As an array, `[…, a, b]` is `[a, …]`, with `b` choosing between its parts.
            Derivative::RealJacobian(_) => {
                let blocks = move |z: &Signal| {
                    let rows = jacobian(z);
                    [0, 1].map(|a| [rows.re(), rows.im()].map(|part| part.index_axis(0, a)))
                };
                vec![Operator::from_real_jacobian(value, blocks)(&inputs[0])]
            }
            // The backward pass is linear, so its own adjoint is the derivative.
            Derivative::Backward(backward) => custom_rules(
                "tensorflow",
                |x: &Vec<Signal>| self.outputs(x),
                |x, y, step| vjp(|g| self.adjoint(backward, x, g), zeros_like(y)).1.pull(step),
                |x, _, cotangents| self.adjoint(backward, x, cotangents),
                inputs,
            ),
        }
    }

    fn outputs(&self, inputs: &[Signal]) -> Vec<Signal> {
        self.or_fail(self.fetch(inputs, Vec::new(), &Vec::from_iter(&self.interface.outputs)))
    }

    fn jacobian(&self, z: &Signal) -> Signal {
        let (Derivative::Jacobian(fetch) | Derivative::RealJacobian(fetch)) =
            &self.interface.derivative
        else {
            unreachable!("the file has a Jacobian")
        };
        let fetched = self.fetch(slice::from_ref(z), Vec::new(), &[fetch]);
        self.or_fail(fetched.and_then(|mut fetched| {
            let is_real = matches!(self.interface.derivative, Derivative::RealJacobian(_));
            let has_blocks = !fetch.is_real && fetched[0].shape().first() == Some(&2);
            ensure!(!is_real || has_blocks, "the last dimensions of `{}` must be 2, 2", fetch.name);
            Ok(fetched.remove(0))
        }))
    }

    /// `Σₒ grad_i_o` for each input. Where the file lacks a term, the graph is differentiated.
    fn adjoint(&self, backward: &Backward, x: &Vec<Signal>, cotangents: &[Signal]) -> Vec<Signal> {
        let mut terms = vec![Vec::new(); x.len()];
        let mut is_supplied = vec![vec![false; x.len()]; cotangents.len()];
        let supplied = self.or_fail(self.supplied(backward, x, cotangents));
        for (&([i, o], _), gradient) in backward.gradients.iter().zip(supplied) {
            terms[i].push(gradient);
            is_supplied[o][i] = true;
        }
        let mut pullback = None;
        for (o, row) in is_supplied.iter().enumerate().filter(|(_, row)| row.contains(&false)) {
            let pullback = pullback.get_or_insert_with(|| vjp(|x: &Vec<_>| self.outputs(x), x).1);
            let mut only = zeros_like(cotangents);
            only[o] = cotangents[o].clone();
            for (i, gradient) in pullback.pull(&only).into_iter().enumerate() {
                terms[i].extend((!row[i]).then_some(gradient));
            }
        }
        let sum = |terms: Vec<Signal>| terms.into_iter().reduce(|sum, term| sum + term);
        terms.into_iter().map(|terms| sum(terms).expect("there is an output")).collect()
    }

    /// Each `grad_i_o`, in the shape of its input.
    fn supplied(
        &self,
        backward: &Backward,
        x: &[Signal],
        cotangents: &[Signal],
    ) -> Outcome<Vec<Signal>> {
        let fed = backward.cotangents.iter().map(|(o, feed)| feed.encode(&cotangents[*o]));
        let fetches = Vec::from_iter(backward.gradients.iter().map(|(_, fetch)| fetch));
        let gradients = self.fetch(x, fed.collect::<Outcome<_>>()?, &fetches)?;
        let shaped = backward.gradients.iter().zip(gradients).map(|(([i, _], fetch), gradient)| {
            let (own, wanted) = (gradient.shape(), x[*i].shape());
            let agrees = squeezed(own) == squeezed(wanted);
            ensure!(
                agrees,
                "`{}` has the dimensions {own:?}, but must have {wanted:?}",
                fetch.name
            );
            Ok(gradient.reshape(wanted))
        });
        shaped.collect()
    }

    fn fetch(
        &self,
        inputs: &[Signal],
        cotangents: Vec<Tensor>,
        fetches: &[&Fetch],
    ) -> Outcome<Vec<Signal>> {
        let encoded = self.interface.inputs.iter().zip(inputs).map(|(feed, x)| feed.encode(x));
        let arguments = [encoded.collect::<Outcome<_>>()?, cotangents].concat();
        let wanted = Vec::from_iter(fetches.iter().map(|fetch| fetch.result));
        let tensors = self.plan.run(&arguments, &wanted)?;
        fetches.iter().zip(&tensors).map(|(fetch, tensor)| fetch.decode(tensor)).collect()
    }

    fn or_fail<T>(&self, outcome: Outcome<T>) -> T {
        or_fail(outcome.map_err(|problem| self.path.error(problem)))
    }
}

fn zeros_like(arrays: &[Signal]) -> Vec<Signal> {
    arrays.iter().map(Signal::zeros_like).collect()
}

fn squeezed(shape: &[usize]) -> Shape {
    shape.iter().copied().filter(|&length| length != 1).collect()
}
