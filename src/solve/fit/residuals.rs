//! The residuals of a fit as programs, and the arrays that those take.

use super::missing::present;
use super::robust::Part;
use super::whitening::{Whitening, positive};
use super::{NAME, Noise, Robust};
use crate::autodiff::batch;
use crate::backend::lock;
use crate::error::{Result, Site, blaming, checked};
use crate::hi::{Floats, HiType, flatten, unpacked};
use crate::ir::{DType, Program, Type};
use crate::run::{Closure, Leaf, apply};
use crate::solve::bounds::Bounds;
use crate::solve::peers::Peers;
use crate::solve::space::{masked, refuse};
use crate::solve::staged::{Cached, Staged, types_of};
use crate::solve::unknowns::Unknowns;
use crate::transform::{jvp, trace_function, vjp};
use covector_derive::Lower;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};

/// All that a fit does, for any numbers in its [`Given`].
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Residuals {
    pub at: Site,
    /// From the point and the data, to the residuals in units of their noise.
    pub values: Staged,
    /// From a tangent, the point, the data and the flags of what is free, to the change in those.
    pub slopes: Program,
    /// One for each array of residuals.
    pub parts: Vec<Part>,
    pub noise: Noise,
    /// The least precise type in which anything is computed.
    pub precision: DType,
    /// The slopes for several tangents at once, by their number.
    batches: Cached<Mutex<FxHashMap<usize, Arc<Staged>>>>,
    gradient: Cached<Result<Staged>>,
}

#[derive(Clone, Lower)]
pub(super) struct Given {
    pub start: Unknowns,
    /// What the residuals capture.
    pub data: Floats,
    /// 1 for each coordinate that is not fixed, and 0 for the rest. It is empty if none is fixed.
    pub free: Floats,
    /// The same for each residual that is not left out.
    pub present: Floats,
    /// The scale of each part's robust loss.
    pub scales: Floats,
    pub bounds: Bounds,
}

/// What a fit is asked, without its types.
pub(super) struct Request<'a> {
    pub start: Unknowns,
    pub free: Floats,
    pub bounds: Bounds,
    pub residuals: &'a dyn Fn(&Unknowns) -> Floats,
    /// `None` if the noise is to be estimated.
    pub whitenings: Option<Vec<Whitening>>,
    /// For the residuals that have no loss of their own.
    pub robust: Option<(Robust, Leaf)>,
}

impl Request<'_> {
    /// Traces the residuals, once.
    pub fn pose(self, peers: &dyn Peers) -> (Arc<Residuals>, Given) {
        let Self { start, free, bounds, residuals, whitenings, robust } = self;
        let (at, layout) = (start.space.at, flatten(&start).0);
        let (raw, shapes) = trace_function(NAME, residuals, &layout);
        let raw_at = |x: &Unknowns| {
            apply(x.arrays.iter().chain(&raw.captured), |builder, x| raw.program.inline(builder, x))
        };
        let present = blaming(at, || present(&raw, &|| raw_at(&start), at, peers));
        let noise = if whitenings.is_some() { Noise::Given } else { Noise::Estimated };
        let unknown = || vec![Whitening { arrays: shapes.types.len(), ..Whitening::default() }];

        let (mut whiteners, mut scales, mut first) = (Vec::new(), Vec::new(), 0);
        for mut whitening in whitenings.unwrap_or_else(unknown) {
            let range = first..first + whitening.arrays;
            whitening.robust = whitening.robust.or(robust.clone());
            let present = present.as_ref().map(|flags| &flags[range.clone()]);
            let whitener =
                blaming(at, || whitening.prepare(&shapes.types[range.clone()], present, at));
            let scale = robust_scale(whitening.robust.as_ref(), at);
            scales.extend(whitener.parts.iter().map(|_| scale.clone()));
            first = range.end;
            whiteners.push((range, whitener));
        }
        let whitened = |x: &Unknowns| {
            let arrays = raw_at(x);
            Floats(
                whiteners
                    .iter()
                    .flat_map(|(range, noise)| noise.apply(&arrays[range.clone()]))
                    .collect(),
            )
        };
        let (Closure { program, captured }, _) =
            blaming(at, || trace_function(NAME, whitened, &layout));
        let is_single = peers.any(program.computes_in(DType::F32));
        let values = Staged::new(program);

        let space = &start.space;
        let types = [&space.step.types[..], &values.inputs(), &types_of(&free.0)].concat();
        let slopes = Staged::trace(NAME, at, &types, |inputs| {
            let (tangent, rest) = inputs.split_at(space.step.types.len());
            let (point, rest) = rest.split_at(space.point.len());
            let ((data, free), x) = (rest.split_at(captured.len()), start.with(point.to_vec()));
            let (f, tangent) = (
                |x: &Unknowns| Floats(values.call(x.arrays.iter().chain(data))),
                Floats(tangent.to_vec()),
            );
            // A zero among the fixed parameters is a zero of the data.
            match free {
                [] => jvp(f, &x, &tangent).1.0,
                _ => jvp(|step| f(&x.retract(&masked(step, free))), x.zero_tangent(), &tangent).1.0,
            }
        });
        let parts = whiteners.iter().flat_map(|(_, whitener)| whitener.parts.clone()).collect();
        let (slopes, precision) = (slopes.program, if is_single { DType::F32 } else { DType::F64 });
        let residuals = Residuals {
            at,
            values,
            slopes,
            parts,
            noise,
            precision,
            batches: Cached::default(),
            gradient: Cached::default(),
        };
        let (data, present) = (Floats(captured), Floats(present.unwrap_or_default()));
        (Arc::new(residuals), Given { start, data, free, present, scales: Floats(scales), bounds })
    }
}

fn robust_scale(robust: Option<&(Robust, Leaf)>, at: Site) -> Leaf {
    let Some((_, scale)) = robust else { return Leaf::filled(&Type::new(DType::F32, &[]), 1.0) };
    if scale.ty().len() != 1 {
        refuse("robust", at, "needs one scale; give each residual its σ instead");
    }
    positive(std::slice::from_ref(scale), "robust", "a positive, finite scale", at).remove(0)
}

impl Residuals {
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.rows).sum()
    }

    pub fn at(&self, x: &Unknowns, data: &Floats) -> Floats {
        Floats(self.values.call(x.arrays.iter().chain(&data.0)))
    }

    /// From a point `like` this one, the data and the number of a residual, to its gradient. It is an error if the
    /// residuals have no reverse mode.
    pub fn gradient(&self, like: &Unknowns) -> Result<&Staged> {
        let gradient = |inputs: &[Leaf]| {
            let (rest, number) = inputs.split_at(inputs.len() - 1);
            let (point, data) = rest.split_at(like.arrays.len());
            let seed = apply(number, |builder, number| {
                unpacked(builder.iota(self.rows()).equal(number[0]), &self.values.outputs())
            });
            let data = Floats(data.to_vec());
            vjp(|x| self.at(x, &data), like.with(point.to_vec())).1.pull(&Floats(seed)).0
        };
        let types = [self.values.inputs(), vec![Type::new(DType::I32, &[])]].concat();
        let traced =
            self.gradient.get(|| checked(|| Staged::trace(NAME, self.at, &types, gradient)));
        traced.as_ref().map_err(Clone::clone)
    }

    /// The slopes along `size` tangents, each of which moves the coordinates of one colour by 1.
    ///
    /// It takes the first of those colours, and the colour of each coordinate in place of the tangent.
    pub fn by_colours(&self, size: usize, step: &[Type]) -> Arc<Staged> {
        let build = || {
            let colours = step.iter().map(|ty| Type::new(DType::I32, &ty.shape));
            let shared = self.slopes.types_of(&self.slopes.inputs[step.len()..]);
            let types = Vec::from_iter(
                [Type::new(DType::I32, &[])].into_iter().chain(colours).chain(shared),
            );
            Arc::new(Staged::new(Program::build(&types, |builder, inputs| {
                let (wanted, (colours, shared)) =
                    (builder.iota(size) + inputs[0], inputs[1..].split_at(step.len()));
                let seeds = colours.iter().zip(step).map(|(&colours, ty)| {
                    wanted.align_left(1 + colours.rank()).equal(colours).cast(ty.dtype)
                });
                batch(builder, &self.slopes, &Vec::from_iter(seeds), shared, size)
            })))
        };
        lock(self.batches.get(Mutex::default)).entry(size).or_insert_with(build).clone()
    }
}
