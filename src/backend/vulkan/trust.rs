//! Which GPU `auto` may take: one that is hardware, that has passed a test, and whose speeds are known.

use super::instance::devices;
use super::{Compiled, Gpu};
use crate::backend::placement::rank_on_node;
use crate::backend::{Storage, reference};
use crate::compile::Speeds;
use crate::error::Result;
use crate::ir::{DType, Data, Program, Reduction, Type, Unary};
use std::sync::OnceLock;
use std::time::Instant;
use vulkano::device::physical::PhysicalDeviceType;

/// Those of a modest GPU of each kind. Nothing tells the rate of `f64`, so that is the least that any has, until it is measured.
pub(super) fn usual_speeds(kind: PhysicalDeviceType) -> Speeds {
    let (single, memory) = match kind {
        PhysicalDeviceType::DiscreteGpu => (2e12, 1.5e11),
        _ => (2e11, 2e10),
    };
    Speeds {
        launch: 5e-6,
        wait: 5e-5,
        lane: 1e8,
        single,
        double: single / 64.0,
        memory,
        cached: 0.0,
        transfer: 5e9,
    }
}

impl Gpu {
    /// The GPU for `auto`, unless it has been lost. It is only looked for once it `is_wanted`.
    pub fn for_auto(is_wanted: bool) -> Option<&'static Self> {
        static CHOSEN: OnceLock<Option<&Gpu>> = OnceLock::new();
        #[cfg(test)]
        if let Some(gpu) = super::stand_in::HARDWARE.get() {
            return gpu.check_alive().is_ok().then_some(gpu);
        }
        let choose = || {
            let kinds = Vec::from_iter(
                may_have_hardware()
                    .then(devices)?
                    .ok()?
                    .iter()
                    .map(|own| own.properties().device_type),
            );
            let gpu = Self::get(shared_out(&kinds, rank_on_node())?).ok()?;
            gpu.examine().then_some(gpu)
        };
        let chosen = if is_wanted { *CHOSEN.get_or_init(choose) } else { *CHOSEN.get()? };
        chosen.filter(|gpu| gpu.check_alive().is_ok())
    }

    pub fn speeds(&self) -> Speeds {
        let usual = self.abilities.speeds;
        Speeds { double: self.double_rate.get().copied().unwrap_or(usual.double), ..usual }
    }

    /// The time that a driver takes to compile one.
    pub fn shader_seconds(&self) -> f64 {
        self.abilities.shader_seconds
    }

    /// Whether it computes what the reference does. It also measures the rate of `f64`.
    pub(super) fn examine(&'static self) -> bool {
        let mut widths =
            [DType::F32].into_iter().chain(self.abilities.float64.then_some(DType::F64));
        let passes = widths.all(|dtype| self.agrees(dtype).unwrap_or(false));
        if passes
            && self.abilities.float64
            && let Ok(rate) = self.measure_double_rate()
        {
            _ = self.double_rate.set(rate);
        }
        passes
    }

    /// Tries what drivers have got wrong: sums across lanes, division, elementary functions, NaN and products.
    fn agrees(&'static self, dtype: DType) -> Result<bool> {
        let ty = Type::new(dtype, &[33, 301]);
        let program = Program::build(std::slice::from_ref(&ty), |_, x| {
            let (x, logarithm) = (x[0], x[0].unary(Unary::Log));
            let (ratio, gram) = (x.unary(Unary::Exp) / (x * x + 1.0), x.matmul(x.adjoint(), false));
            vec![
                logarithm,
                logarithm.maximum(x),
                ratio.sum(&[0, 1]),
                ratio.reduce(Reduction::Max, &[1]),
                gram,
            ]
        });
        let numbers = (0..ty.len()).map(|i| (i * 37 % 101) as f64 / 32.0 - 0.5);
        let input = Storage::from(Data::from_f64s(dtype, numbers));
        let (got, expected) = (
            Compiled::new(self, &program, false).run(&[&input])?,
            reference::run(&program, &[&input])?,
        );
        let tolerance = if dtype == DType::F32 { 1e-4 } else { 1e-12 };
        let is_near = |(a, b): (f64, f64)| {
            a == b
                || (a - b).abs() <= tolerance * b.abs().max(1.0) && b.is_finite()
                || a.is_nan() && b.is_nan()
        };
        for (got, expected) in got.iter().zip(&expected) {
            let [got, expected] =
                [got.host()?, expected.host()?].map(|data| data.map_literals(|x| x.value()));
            if !got.into_iter().zip(expected).all(is_near) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// It is rounded down to a power of four, so that the noise of the clock seldom changes a choice.
    fn measure_double_rate(&'static self) -> Result<f64> {
        const LANES: usize = 1 << 20;
        const STEPS: usize = 100;
        let program = Program::build(&[], |builder, _| {
            let x = builder.iota(LANES).cast(DType::F64) * 1e-7;
            vec![(0..STEPS).fold(x, |y, _| y * y + x).sum(&[0])]
        });
        let compiled = Compiled::new(self, &program, false);
        let mut least = f64::INFINITY;
        for _ in 0..3 {
            let start = Instant::now();
            compiled.run(&[])?[0].host()?;
            least = least.min(start.elapsed().as_secs_f64());
        }
        let rate = (LANES * STEPS) as f64 / least;
        Ok(4_f64.powf(rate.log(4.0).floor()).min(self.abilities.speeds.single / 2.0))
    }
}

/// The position of the device for a process of this `rank` on its machine. They take turns among those of the best kind,
/// which come first.
pub(super) fn shared_out(kinds: &[PhysicalDeviceType], rank: usize) -> Option<usize> {
    let best = kinds.first().filter(|&&kind| kind != PhysicalDeviceType::Cpu)?;
    Some(rank % kinds.iter().filter(|&kind| kind == best).count())
}

/// Loading the drivers takes tens of milliseconds and megabytes. On Linux a GPU has a device file, so that is spared where there
/// is none, unless the environment names drivers of its own.
fn may_have_hardware() -> bool {
    let files = ["/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu", "/dev/mali0"];
    let variables = ["VK_DRIVER_FILES", "VK_ADD_DRIVER_FILES", "VK_ICD_FILENAMES"];
    // A server's console has a `card` in that folder too, but no render node.
    let mut nodes = std::fs::read_dir("/dev/dri").into_iter().flatten().flatten();
    !cfg!(target_os = "linux")
        || nodes.any(|node| node.file_name().as_encoded_bytes().starts_with(b"renderD"))
        || files.iter().any(|file| std::path::Path::new(file).exists())
        || variables.iter().any(|variable| std::env::var_os(variable).is_some())
}
